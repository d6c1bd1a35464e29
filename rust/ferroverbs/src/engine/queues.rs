//! The part of a queue pair that its link works on.

use std::sync::Arc;

use super::receive_queue::ReceiveQueue;
use super::send_queue::SendQueue;
use super::{Keys, Span, Violation};
use crate::cm::{EventKind, Report, Reporter};
use crate::{
    Access, AsyncEventKind, AsyncEvents, QueuePairState, RemoteAddress, ResourceId, Status,
};

/// What the two ends of a connection agreed, as one of them sees it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Terms {
    /// The number of the peer's queue pair, where the medium tells it.
    pub(crate) peer: u32,
    pub(crate) responder_resources: u8,
    pub(crate) initiator_depth: u8,
    /// How often this side resends when the peer has no receive.
    pub(crate) rnr_retry: u8,
}

pub(crate) struct Queues {
    pub(crate) sends: SendQueue,
    pub(crate) receives: ReceiveQueue,
    pub(crate) keys: Keys,
    pub(crate) terms: Terms,
    /// The remote operations that the queue pair serves.
    pub(crate) access: Access,
    pub(super) state: QueuePairState,
    /// Present while the connection manager's connection lasts.
    pub(super) reporter: Option<Arc<Reporter>>,
    /// The connection is over, so its link can go.
    pub(super) hung_up: bool,
    pub(super) id: ResourceId,
    pub(super) number: u32,
    pub(super) events: Arc<AsyncEvents>,
}

impl Queues {
    /// Whether the connection manager made the connection, and so reports its end.
    pub(crate) fn is_managed(&self) -> bool {
        self.reporter.is_some()
    }

    /// Memory that the peer asks for. An empty range checks nothing.
    #[inline]
    pub(crate) fn target(
        &mut self,
        at: RemoteAddress,
        len: usize,
        needed: Access,
    ) -> Result<Span<'_>, Violation> {
        if len > 0 && !self.access.contains(needed) {
            return Err(Violation::NoRight);
        }
        self.keys.span(at.key, at.address, len, needed)
    }

    pub(crate) fn raise(&self, kind: AsyncEventKind, cause: impl std::fmt::Display) {
        self.events.raise(kind, self.id, Some(format!("queue pair {}: {cause}", self.number)));
    }

    /// Enters the error state: the oldest request of the send queue ends with `status`, and all
    /// others are flushed.
    pub(crate) fn fail(&mut self, status: Status) {
        self.sends.retire(status);
        self.sends.flush();
        self.receives.flush();
        let before = std::mem::replace(&mut self.state, QueuePairState::Error);
        if before != QueuePairState::Error && self.receives.is_shared() {
            self.events.raise(AsyncEventKind::LastRequestReached, self.id, None);
        }
    }

    /// Ends the connection. `errno` is zero if that was orderly.
    pub(crate) fn hang_up(&mut self, errno: i32) {
        self.fail(Status::Flushed);
        self.hung_up = true;
        if let Some(reporter) = self.reporter.take() {
            reporter.report(Report::new(EventKind::Disconnected, -errno));
        }
    }
}
