//! The embedded devices: one engine and one connector, over the media `shm` and `tcp`.

mod connector;
mod engine;
mod handshake;
mod listener;
pub(super) mod shm;
pub(super) mod tcp;

pub(super) use connector::Connector;
pub(super) use engine::Device;
