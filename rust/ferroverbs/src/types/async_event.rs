//! Events that belong to no request: errors on resources, and changes to ports.

use std::fmt;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use super::{During, ResourceId, Result};
use crate::os::{Mailbox, Signal};

/// Most programs never read these events, so the oldest give way.
const KEPT: usize = 4096;

c_enum! {
    /// What an [`AsyncEvent`] reports (`ibv_event_type`).
    AsyncEventKind {
        /// A completion queue overflowed.
        CompletionQueueError = 0,
        /// A queue pair failed.
        QueuePairFatal = 1,
        /// A queue pair received an invalid request.
        QueuePairRequestError = 2,
        /// A queue pair received a request that its keys or rights forbid.
        QueuePairAccessError = 3,
        /// A queue pair received its first packet before it was ready to send.
        CommunicationEstablished = 4,
        /// A send queue has drained.
        SendQueueDrained = 5,
        /// A connection moved to its alternate path.
        PathMigrated = 6,
        /// A connection could not move to its alternate path.
        PathMigrationError = 7,
        /// The device failed.
        DeviceFatal = 8,
        /// A port became active.
        PortActive = 9,
        /// A port went down.
        PortError = 10,
        /// A port's local identifier changed.
        LidChanged = 11,
        /// A port's partition table changed.
        PartitionKeyChanged = 12,
        /// A port's subnet manager changed.
        SubnetManagerChanged = 13,
        /// A shared receive queue failed.
        SharedQueueError = 14,
        /// A shared receive queue fell below its limit.
        SharedQueueLimitReached = 15,
        /// A failed queue pair will take no more from its shared receive queue.
        LastRequestReached = 16,
        /// The subnet manager asks clients to register again.
        ClientReregister = 17,
        /// A port's GID table changed.
        GidChanged = 18,
    }
}

/// Something that happened outside any request. Its `Display` says what, in words.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct AsyncEvent {
    /// What happened.
    pub kind: AsyncEventKind,
    /// The queue pair, completion queue or shared receive queue that it happened to.
    pub resource: Option<ResourceId>,
    /// The port that it happened to.
    pub port: Option<u8>,
    /// The particular cause, which only the embedded devices know.
    pub cause: Option<String>,
}

impl fmt::Display for AsyncEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.kind)?;
        self.port.iter().try_for_each(|port| write!(f, " (port {port})"))?;
        self.cause.iter().try_for_each(|cause| write!(f, ": {cause}"))
    }
}

/// One device's [`AsyncEvent`]s, acknowledged already. The latest 4096 are kept.
///
/// Its descriptor is readable while one waits. `Send` and `Sync`.
pub struct AsyncEvents {
    events: Mailbox<AsyncEvent>,
    woken: Signal,
}

impl AsyncEvents {
    pub(crate) fn new() -> Result<Self> {
        const VERB: &str = "open device";
        Ok(Self { events: Mailbox::new().during(VERB)?, woken: Signal::new().during(VERB)? })
    }

    /// For those of a device that stays open.
    pub(crate) fn close_at_unload(&self) {
        crate::os::close_at_unload([self.events.as_fd(), self.woken.as_fd()]);
    }

    /// Takes the oldest event (`ibv_get_async_event`). Gives `None` after `timeout` or a [`wake`](Self::wake).
    pub fn wait(&self, timeout: Option<Duration>) -> Result<Option<AsyncEvent>> {
        self.woken.wait_for(self.as_fd(), timeout, || self.events.pop()).during("wait for an event")
    }

    /// Ends one wait that is under way, or else the next that would block.
    pub fn wake(&self) {
        self.woken.raise();
    }

    pub(crate) fn push(&self, event: AsyncEvent) {
        use AsyncEventKind::*;
        match event.kind {
            CompletionQueueError
            | QueuePairFatal
            | QueuePairRequestError
            | QueuePairAccessError
            | DeviceFatal
            | PortError
            | SharedQueueError => tracing::warn!("{event}"),
            _ => tracing::debug!("{event}"),
        }
        if self.events.push(event) > KEPT {
            self.events.pop();
        }
    }

    pub(crate) fn raise(&self, kind: AsyncEventKind, resource: ResourceId, cause: Option<String>) {
        self.push(AsyncEvent { kind, resource: Some(resource), port: None, cause });
    }
}

impl AsFd for AsyncEvents {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.events.as_fd()
    }
}

debug_by!(AsyncEvents);
