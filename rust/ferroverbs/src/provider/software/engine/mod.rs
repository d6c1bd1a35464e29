//! The software adapter behind the embedded devices: queues, keys, ordering, completions, errors.
//!
//! A [`Link`] carries a connection's requests, and decides when each is complete.
//! `scheduler` says which thread does the work.
//!
//! # Locks
//! In order: a completion queue's list of connections, one queue pair, then any one of the rest.

mod completion_queue;
mod device;
mod faults;
mod finished;
mod gather;
mod keys;
mod link;
mod modify;
mod post;
mod progress;
mod queue_pair;
mod receive_queue;
mod request;
mod rounds;
mod scheduler;
mod send_queue;
mod shared_queue;
mod slots;
mod takeover;
mod watchdog;
mod work_queues;
mod yield_policy;

/// The loom tests replace these.
mod sync {
    pub(super) use std::sync::atomic::AtomicU64;

    pub(super) use parking_lot::Mutex;
}

use device::Domain;
pub(crate) use device::{Device, MAX_READ_DEPTH, Medium};
pub(crate) use gather::Gather;
pub(crate) use keys::{Grant, Keys, Violation, locate};
pub(crate) use link::{Issued, Link, Rendezvous, SimpleRequest, TICK, has_starved};
pub(crate) use queue_pair::{FIRST_MANUAL_NUMBER, Handle, QueuePair};
pub(crate) use request::Request;
pub(crate) use work_queues::{Negotiated, WorkQueues};

/// The longest message, as on InfiniBand.
pub(crate) const MAX_MESSAGE: u32 = 1 << 31;
