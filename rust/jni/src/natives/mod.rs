//! The native methods, a file for each Java class.

mod connections;
mod devices;
pub(crate) mod fast_path;
mod memory;
mod queues;
mod runtime;
mod waits;
