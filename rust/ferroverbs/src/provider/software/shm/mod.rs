//! `shm0`: reliable connections between one user's processes on one host, over shared memory.
//!
//! A Unix socket in the abstract namespace carries the handshake, doorbells and file descriptors,
//! and its end-of-file is the peer's death. Requests and responses travel through rings in a sealed
//! anonymous file. Nothing appears in the file system, and no lock is shared.

mod direct;
mod doorbell;
mod handshake;
mod link;
mod port;
mod rendezvous;
mod requester;
mod responder;
mod ring;
mod segment;
mod server;
mod socket;
mod wire;

/// The loom tests replace these.
mod sync {
    pub(super) use std::sync::atomic::{AtomicU32, fence};
}

pub(crate) use handshake::Shm;

use crate::provider::software::engine::Medium;
use crate::types::{Capabilities, Transport};

pub(crate) const NAME: &str = "shm0";

pub(crate) static MEDIUM: Medium = Medium {
    name: NAME,
    transport: Transport::InfiniBand,
    capabilities: Capabilities::SEND_WITH_IMMEDIATE
        .union(Capabilities::WRITE_WITH_IMMEDIATE)
        .union(Capabilities::ATOMICS)
        .union(Capabilities::RECEIVER_NOT_READY)
        .union(Capabilities::COMPLETION_MEANS_PLACED)
        .union(Capabilities::OWN_PORT_SPACE),
    shares_memory: true,
    most_scanned: 128,
    polls_per_yield: 512,
    rendezvous: Some(rendezvous::open),
};
