//! What handles stand for.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use ferroverbs::cm::{ConnectionId, EventChannel};
use ferroverbs::raw::EventWatch;
use ferroverbs::{
    AddressHandle, CompletionChannel, CompletionQueue, MemoryRegion, Pages, ProtectionDomain,
    QueuePair, SharedReceiveQueue, WaitSet,
};
use ferroverbs_transfer::stream::{Event, Listener, Selector, Stream};
use ferroverbs_transfer::{Claim, Layout, Peer, Plan, Window};
use parking_lot::Mutex;

use crate::handles::{self, GUARDED, Resource};
use crate::region::Region;
use crate::transfer::{BoundWorker, Windows};

macro_rules! resources {
    ($($type:ty: $kind:expr, $name:literal;)+) => {
        $(impl Resource for $type {
            const KIND: u8 = $kind;
            const NAME: &'static str = $name;
        })+
    };
}

resources! {
    Domain: 1, "protection domain";
    Region: 2, "memory region";
    Pages: 3, "memory window";
    AddressHandle: 4, "address handle";
    ConnectionId: 5, "connection id";
    Channel: 6, "channel";
    Waker: 7, "waker";
    Layout: 8, "layout";
    Plan: 9, "plan";
    Windows: 10, "plan";
    Claim: 11, "claim";
    ferroverbs::Error: 12, "failure";
    Poller: 13, "poller";
    BoundSelector: 14, "selector";
    Window: 15, "window";
    QueuePair: GUARDED | 1, "queue pair";
    CompletionQueue: GUARDED | 2, "completion queue";
    SharedReceiveQueue: GUARDED | 3, "shared receive queue";
    BoundWorker: GUARDED | 4, "worker";
    Peer: GUARDED | 5, "peer";
    Stream: GUARDED | 6, "stream";
    Listener: GUARDED | 7, "listener";
}

pub(crate) struct Domain {
    pub(crate) domain: ProtectionDomain,
    /// The handles of its workers, some of which may be closed.
    workers: Mutex<Vec<i64>>,
}

impl Domain {
    pub(crate) fn new(domain: ProtectionDomain) -> Self {
        Self { domain, workers: Mutex::default() }
    }

    pub(crate) fn add_worker(&self, handle: i64) {
        let mut workers = self.workers.lock();
        workers.retain(|worker| handles::get::<BoundWorker>(*worker).is_ok());
        workers.push(handle);
    }

    /// Ends its workers' requests that use the region.
    pub(crate) fn abandon(&self, region: &MemoryRegion) {
        let workers = self.workers.lock().clone();
        for held in workers.into_iter().flat_map(handles::get::<BoundWorker>) {
            held.worker.bind(0).abandon_region(region);
        }
    }
}

/// With room for its events.
pub(crate) struct BoundSelector(pub(crate) Selector, pub(crate) Mutex<Vec<Event>>);

/// Anything that a Java thread can wait on.
pub(crate) enum Channel {
    Connections(EventChannel),
    Completions(CompletionChannel),
    Device(EventWatch),
    Streams(WaitSet),
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        match self {
            Self::Connections(channel) => channel.as_fd(),
            Self::Completions(channel) => channel.as_fd(),
            Self::Device(watch) => watch.events.as_fd(),
            Self::Streams(set) => set.as_fd(),
        }
    }
}

/// An event descriptor that ends one thread's wait.
pub(crate) struct Waker(pub(crate) OwnedFd);

/// The epoll instance that watches the channels of virtual threads.
pub(crate) struct Poller(pub(crate) OwnedFd);
