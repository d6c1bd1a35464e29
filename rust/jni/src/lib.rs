//! The native half of the Java library: handles, argument checks, and errors into exceptions.
//!
//! It holds no RDMA logic and is not API. Each file in `natives` implements one Java class of
//! `io.ferroverbs.internal`, through the traits that `./gradlew jniBindgen` writes to `bindings.rs`.
#![deny(clippy::unwrap_used)]

#[allow(unsafe_code, unreachable_pub, dead_code, clippy::all, clippy::undocumented_unsafe_blocks)]
#[rustfmt::skip]
mod bindings;
mod convert;
mod failure;
mod guard;
mod handles;
#[cfg(test)]
mod java_constants;
mod log;
mod natives;
mod records;
mod region;
mod resources;
mod transfer;
mod unload;
