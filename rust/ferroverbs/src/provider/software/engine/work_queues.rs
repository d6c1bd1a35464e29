//! The part of a queue pair that its link works on.

use std::sync::Arc;

use super::finished::{Finished, Outcome};
use super::receive_queue::ReceiveQueue;
use super::send_queue::SendQueue;
use super::{Keys, Violation};
use crate::os::Span;
use crate::provider::Reporter;
use crate::types::raw::Element;
use crate::types::{
    Access, AsyncEventKind, AsyncEvents, CompletionOpcode, EventKind, QueuePairState,
    RemoteAddress, Report, ResourceId, Served, Status,
};

/// What the two ends of a connection agreed, as one of them sees it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Negotiated {
    /// The number of the peer's queue pair, where the medium tells it.
    pub(crate) peer: u32,
    pub(crate) responder_resources: u8,
    pub(crate) initiator_depth: u8,
    /// How often this side resends when the peer has no receive.
    pub(crate) rnr_retry: u8,
}

pub(crate) struct WorkQueues {
    pub(crate) sends: SendQueue,
    pub(crate) receives: ReceiveQueue,
    pub(super) finished: Finished,
    pub(crate) keys: Keys,
    pub(crate) negotiated: Negotiated,
    /// The remote operations that the queue pair serves.
    pub(crate) access: Access,
    pub(crate) served: Served,
    pub(super) state: QueuePairState,
    /// Present while the connection manager's connection lasts.
    pub(super) reporter: Option<Arc<dyn Reporter>>,
    /// The connection is over, so its link can go.
    pub(super) hung_up: bool,
    pub(super) id: ResourceId,
    pub(super) number: u32,
    pub(super) events: &'static AsyncEvents,
}

impl WorkQueues {
    /// Whether the connection manager made the connection, and so reports its end.
    pub(crate) fn is_managed(&self) -> bool {
        self.reporter.is_some()
    }

    /// Memory that the peer asks for. An empty range checks nothing.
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

    /// Completes the oldest request of the send queue, if there is one.
    #[inline(always)]
    pub(crate) fn retire(&mut self, status: Status) {
        self.sends.retire(status, &mut self.finished);
    }

    /// Completes the claimed receive. `immediate` is in network byte order.
    #[inline(always)]
    pub(crate) fn deliver(
        &mut self,
        opcode: CompletionOpcode,
        len: usize,
        immediate: Option<u32>,
        solicited: bool,
    ) {
        if let Some(receive) = self.receives.finish(Status::Success) {
            let (opcode, byte_len) = (opcode.code() as u8, len as u32);
            self.finished.push(Outcome { opcode, byte_len, immediate, solicited, ..receive });
        }
    }

    /// Places a whole message and completes its receive, if nothing about either is special.
    #[inline(always)]
    pub(crate) fn try_deliver(&mut self, message: Span<'_>, solicited: bool) -> Option<()> {
        let &[Element { address, length, key }] =
            self.receives.claim().then(|| self.receives.elements())?
        else {
            return None;
        };
        let buffer =
            self.keys.span(key, address, length as usize, Access::LOCAL_WRITE).ok()?.in_memory()?;
        if buffer.len() < message.len() {
            return None;
        }
        buffer.part(0, message.len()).copy_from(message).ok()?;
        self.deliver(CompletionOpcode::Receive, message.len(), None, solicited);
        Some(())
    }

    /// Fails the claimed receive, if there is one.
    pub(crate) fn fail_receive(&mut self, status: Status) {
        self.receives.finish(status).into_iter().for_each(|it| self.finished.push(it));
    }

    /// Flushes every request, and shows that before any event that follows.
    #[cold]
    pub(super) fn flush(&mut self) {
        self.sends.flush(&mut self.finished);
        self.fail_receive(Status::Flushed);
        while self.receives.claim_own() {
            self.fail_receive(Status::Flushed);
        }
        self.finished.publish();
    }

    /// Forgets every request, without completions. A receive from a shared queue is flushed.
    pub(super) fn reset(&mut self) {
        if self.receives.is_shared() {
            self.fail_receive(Status::Flushed);
        }
        self.sends.reset();
        self.receives.reset();
        self.finished.reset();
    }

    /// Enters the error state: the oldest request of the send queue ends with `status`, and all
    /// others are flushed.
    pub(crate) fn fail(&mut self, status: Status) {
        self.retire(status);
        self.flush();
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
