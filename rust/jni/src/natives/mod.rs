//! The native methods, a file for each Java class.

mod connections;
mod devices;
pub(crate) mod fast_path;
pub(crate) mod fast_streams;
mod fast_transfers;
mod faults;
mod layouts;
mod memory;
mod queues;
mod requests;
mod runtime;
mod serving;
mod streams;
mod waits;
mod workers;
