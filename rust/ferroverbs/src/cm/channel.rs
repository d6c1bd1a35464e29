//! Event channels.

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::time::Duration;

use super::Event;
use crate::os::{Mailbox, Signal};
use crate::types::{During, Error, Result};

/// Delivers the events of connection ids, from every device (`rdma_event_channel`).
///
/// Its descriptor is readable while an event waits. Dropping it leaves connections open, discards
/// their later events, and rejects new requests. `Send` and `Sync`.
pub struct EventChannel {
    pub(super) events: Arc<Mailbox<Event>>,
    woken: Signal,
}

impl EventChannel {
    /// Creates a channel (`rdma_create_event_channel`).
    pub fn new() -> Result<Self> {
        const VERB: &str = "create event channel";
        let events = Arc::new(Mailbox::new().during(VERB)?);
        Ok(Self { events, woken: Signal::new().during(VERB)? })
    }

    /// Takes the oldest event, which needs no acknowledgement (`rdma_get_cm_event`).
    ///
    /// Gives `None` after `timeout` or a [`wake`](Self::wake).
    pub fn wait(&self, timeout: Option<Duration>) -> Result<Option<Event>> {
        self.woken.wait_for(self.as_fd(), timeout, || self.events.pop()).during("wait for an event")
    }

    /// As `wait`, for a caller that fails without an event.
    pub(super) fn expect(&self, verb: &'static str, timeout: Option<Duration>) -> Result<Event> {
        self.wait(timeout)?.ok_or_else(|| Error::timed_out(verb, timeout.unwrap_or_default()))
    }

    /// Ends one wait that is under way, or else the next that would block.
    pub fn wake(&self) {
        self.woken.raise();
    }
}

impl Drop for EventChannel {
    fn drop(&mut self) {
        self.events.close();
    }
}

impl AsFd for EventChannel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.events.as_fd()
    }
}

debug_by!(EventChannel: as_fd);
