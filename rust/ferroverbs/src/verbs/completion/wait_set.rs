//! One wait for many completion queues.

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::CompletionQueue;
use crate::os::{Lease, Reactor, Watch};
use crate::provider::wait_set;
use crate::types::{During, Error, Result};

/// Announces completions as a [channel](super::CompletionChannel) does, for queues that may be on different
/// devices, and that can move from one set to another.
///
/// Its descriptor is readable while a notification waits. Until that has been asked for, a notification costs
/// a system call only if a thread sleeps. Clones refer to the same set. `Send` and `Sync`.
#[derive(Clone)]
pub struct WaitSet(Arc<wait_set::WaitSet>);

/// Passes an adapter's notifications on to the set that its queue is in.
pub(super) type Relay = Mutex<Option<Route>>;

pub(super) struct Route {
    set: Arc<wait_set::WaitSet>,
    token: u64,
    _watch: Watch,
    _reactor: Lease,
}

impl WaitSet {
    /// An empty one.
    pub fn new() -> Result<Self> {
        Ok(Self(Reactor::get().and_then(wait_set::WaitSet::new).during("create wait set")?))
    }

    /// Has the queue's notifications come here as `token`, and no longer to the set that it was in. One that
    /// was sent there stays there. The queue was created [for this](super::CompletionQueueOptions::for_wait_set).
    pub fn add(&self, queue: &CompletionQueue, token: u64) -> Result<()> {
        const VERB: &str = "add to a wait set";
        let queue = queue.shared();
        let relay = (queue.relay.as_ref())
            .ok_or_else(|| Error::invalid(VERB, "the queue was not created for a wait set"))?;
        let Some(channel) = queue.channel.clone() else {
            return queue.provider.announce_to(&self.0, token).during(VERB);
        };
        let mut route = relay.lock();
        if let Some(same) = route.as_mut().filter(|it| Arc::ptr_eq(&it.set, &self.0)) {
            same.token = token;
            return Ok(());
        }
        let (source, relay) = (Arc::new(channel.clone()), Arc::downgrade(relay));
        // The route is read late, as the queue may have moved since this was called.
        let pass_on = move |_| {
            while let (Ok(Some(_)), Some(relay)) = (channel.provider().take(), relay.upgrade()) {
                relay.lock().as_ref().map(|it| it.set.notifications.push(it.token));
            }
        };
        let _reactor = Reactor::get().and_then(Reactor::lease).during(VERB)?;
        let _watch = self.0.links.watch(source, pass_on).during(VERB)?;
        *route = Some(Route { set: Arc::clone(&self.0), token, _watch, _reactor });
        Ok(())
    }

    /// Adds a notification of the program's own, which also ends a sleep. Two alike in a row may become one.
    pub fn notify(&self, token: u64) {
        self.0.notifications.push_unless_last(token);
    }

    /// Takes the oldest notification, if there is one.
    #[inline]
    pub fn take(&self) -> Option<u64> {
        self.0.notifications.pop()
    }

    /// Sleeps until a notification waits, `other` is readable or time is up, and perhaps for less. Takes
    /// nothing, and returns whether `other` is readable.
    ///
    /// This is faster than watching the descriptor, since a device then wakes this thread and not the
    /// background one.
    pub fn sleep(&self, other: Option<BorrowedFd<'_>>, timeout: Option<Duration>) -> Result<bool> {
        self.0.sleep(other, timeout).during("wait for a completion")
    }
}

impl AsFd for WaitSet {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.descriptor()
    }
}

impl std::fmt::Debug for WaitSet {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("WaitSet").finish_non_exhaustive()
    }
}
