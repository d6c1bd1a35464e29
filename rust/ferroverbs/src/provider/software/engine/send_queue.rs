//! The send queue: requests wait, are issued in order, and complete in order.
#![allow(unsafe_code)]

use super::finished::{Finished, Origin, Outcome};
use super::{MAX_MESSAGE, Request};
use crate::os::Fifo;
use crate::types::{Opcode, SendFlags, Status, raw};

/// What a request's completion needs of it: its id, opcode, flags and length.
pub(super) type Summary = (u64, Opcode, SendFlags, usize);

#[derive(Default)]
pub(crate) struct SendQueue {
    requests: Fifo<Request>,
    /// How many at the front the link has issued whole.
    issued: usize,
    /// How many of those are reads or atomic operations.
    fetching: usize,
    signaled: usize,
    /// Why the first unissued request never will be. It fails once those before it have completed.
    failure: Option<Status>,
    pub(super) initiator_depth: u8,
    pub(super) paused: bool,
    signal_all: bool,
    /// Finished requests that no completion covers yet.
    uncovered: u32,
}

impl SendQueue {
    pub(super) fn new(signal_all: bool) -> Self {
        Self { signal_all, ..Self::default() }
    }

    /// # Safety
    /// As [`crate::QueuePair::post_send_raw`].
    pub(super) unsafe fn push(
        &mut self,
        opcode: Opcode,
        posted: &raw::SendRequest,
        injected_status: Option<Status>,
    ) {
        let request = self.append(posted.id, opcode, SendFlags::from_bits_retain(posted.flags));
        // SAFETY: the caller's promise.
        unsafe { request.copy(posted, injected_status) }
    }

    /// Notes a send or write that the link has issued already.
    pub(super) fn push_issued(&mut self, (id, opcode, flags, len): Summary, mark: u64) {
        let request = self.append(id, opcode, flags);
        (request.len, request.mark) = (len, mark);
        self.issued += 1;
    }

    #[inline(always)]
    fn append(&mut self, id: u64, opcode: Opcode, flags: SendFlags) -> &mut Request {
        self.signaled += usize::from(self.is_signaled(flags));
        let request = self.requests.push();
        (request.id, request.opcode, request.flags) = (id, opcode, flags);
        request
    }

    pub(crate) fn is_signaled(&self, flags: SendFlags) -> bool {
        self.signal_all || flags.contains(SendFlags::SIGNALED)
    }

    /// Whether nothing would hold back a send or write that is posted now.
    pub(super) fn would_issue_next(&self, flags: SendFlags) -> bool {
        self.is_all_issued() && (self.fetching == 0 || !flags.contains(SendFlags::FENCE))
    }

    pub(crate) fn is_all_issued(&self) -> bool {
        self.issued == self.requests.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.requests.is_empty()
    }

    /// How many requests are issued and not yet complete.
    pub(crate) fn in_flight(&self) -> usize {
        self.issued
    }

    /// Whether a request that the peer finishes would have any visible effect here.
    pub(crate) fn awaits_peer(&self) -> bool {
        self.signaled > 0 || self.fetching > 0 || !self.is_all_issued()
    }

    /// The request to issue now, unless a fence, the read depth or a failure holds it back.
    pub(crate) fn next(&mut self) -> Option<&mut Request> {
        let request = self.requests.get_mut(self.issued).filter(|_| self.failure.is_none())?;
        if request.injected_status.is_some() {
            self.failure = request.injected_status;
        } else if request.len > MAX_MESSAGE as usize {
            self.failure = Some(Status::LocalLengthError);
        } else if request.opcode.fetches() && self.initiator_depth == 0 {
            self.failure = Some(Status::LocalOperationError);
        }
        let fenced = request.flags.contains(SendFlags::FENCE) && self.fetching > 0;
        let too_deep = request.opcode.fetches() && self.fetching >= self.initiator_depth.into();
        let paused = self.paused && request.moved == 0;
        (self.failure.is_none() && !fenced && !too_deep && !paused).then_some(request)
    }

    /// The request from `next` has left whole.
    pub(crate) fn mark_issued(&mut self) {
        self.fetching +=
            usize::from(self.requests.get_mut(self.issued).is_some_and(|it| it.opcode.fetches()));
        self.issued += 1;
    }

    /// The request from `next` cannot be issued.
    pub(crate) fn mark_failed(&mut self, status: Status) {
        self.failure = Some(status);
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.failure.is_some()
    }

    /// The status that the oldest request must now fail with.
    pub(crate) fn due_failure(&self) -> Option<Status> {
        self.failure.filter(|_| self.issued == 0)
    }

    /// The oldest request, if it is issued.
    pub(crate) fn oldest(&mut self) -> Option<&mut Request> {
        self.requests.get_mut(0).filter(|_| self.issued > 0)
    }

    #[inline(always)]
    pub(super) fn retire(&mut self, status: Status, finished: &mut Finished) {
        let Some(&mut Request { id, opcode, flags, len, .. }) = self.requests.pop() else { return };
        if self.issued > 0 {
            self.issued -= 1;
            self.fetching -= usize::from(opcode.fetches());
        }
        self.signaled -= usize::from(self.is_signaled(flags));
        self.report((id, opcode, flags, len), status, finished);
    }

    /// Accounts for a request that has ended, and that is not in the queue.
    #[inline(always)]
    pub(super) fn report(&mut self, request: Summary, status: Status, finished: &mut Finished) {
        let (id, opcode, flags, len) = request;
        self.uncovered += 1;
        if self.is_signaled(flags) || status != Status::Success {
            let outcome = Outcome::new(Origin::Sends, id, opcode.completion(), status);
            let places = std::mem::take(&mut self.uncovered);
            finished.push(Outcome { byte_len: len as u32, places, ..outcome });
        }
    }

    pub(super) fn flush(&mut self, finished: &mut Finished) {
        while !self.is_empty() {
            self.retire(Status::Flushed, finished);
        }
        self.failure = None;
    }

    pub(super) fn reset(&mut self) {
        *self = Self { initiator_depth: self.initiator_depth, ..Self::new(self.signal_all) };
    }
}
