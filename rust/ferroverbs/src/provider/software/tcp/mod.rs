//! `tcp0`: iWARP over an ordinary TCP socket.
//!
//! The `iwarp` crate knows the wire. This module moves its frames between a socket and the engine's
//! queues, and adds what programs written for InfiniBand expect: either side may send first, a
//! send may arrive before its receive, and between two `tcp0` ends a completion means "placed".

mod acknowledger;
mod control;
mod error;
mod flow_control;
mod handshake;
mod hold_queue;
mod inbox;
mod linger;
mod link;
mod mpa;
mod options;
mod outbox;
mod placer;
mod receiver;
mod sender;
mod socket;

pub(crate) use options::Tcp;

use crate::provider::software::engine::Medium;
use crate::types::{Capabilities, Transport};

pub(crate) const NAME: &str = "tcp0";

pub(crate) static MEDIUM: Medium = Medium {
    name: NAME,
    transport: Transport::Iwarp,
    capabilities: Capabilities::WRITE_WITH_IMMEDIATE
        .union(Capabilities::ATOMICS)
        .union(Capabilities::RECEIVER_NOT_READY)
        .union(Capabilities::COMPLETION_MEANS_PLACED),
    shares_memory: false,
    most_scanned: 12,
    polls_per_yield: 128,
    rendezvous: None,
};

/// What read responses are addressed to. They go to the oldest read, so the peer need learn no key.
const SINK: iwarp::Tagged = iwarp::Tagged { key: 1, address: 0 };
