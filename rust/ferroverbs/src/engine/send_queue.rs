//! The send queue: requests wait, are issued in order, and complete in order.
#![allow(unsafe_code)]

use std::sync::atomic::{AtomicU64, Ordering};

use super::finished::{Finished, Origin, Outcome};
use super::{Keys, MAX_MESSAGE, Span, Violation};
use crate::fifo::Fifo;
use crate::raw::{self, Element, Linked};
use crate::{Access, Opcode, RemoteAddress, SendFlags, Status};

/// The engine's own copy of a posted request.
pub(crate) struct Request {
    id: u64,
    pub(crate) opcode: Opcode,
    pub(crate) flags: SendFlags,
    /// In network byte order.
    pub(crate) immediate: u32,
    pub(crate) remote: RemoteAddress,
    pub(crate) operands: [u64; 2],
    pub(crate) len: usize,
    /// For the link: the bytes sent so far, or for a read those received.
    pub(crate) moved: usize,
    /// For the link: where in its stream the request lies.
    pub(crate) mark: u64,
    /// The injected status that it fails with, in its turn.
    doom: Option<Status>,
    elements: Vec<Element>,
    inline: Vec<u8>,
}

impl Default for Request {
    fn default() -> Self {
        Self {
            id: 0,
            opcode: Opcode::Send,
            flags: SendFlags::empty(),
            immediate: 0,
            remote: RemoteAddress::default(),
            operands: [0; 2],
            len: 0,
            moved: 0,
            mark: 0,
            doom: None,
            elements: Vec::new(),
            inline: Vec::new(),
        }
    }
}

impl Request {
    /// # Safety
    /// The elements can be read.
    #[inline]
    unsafe fn take_inline(
        &mut self,
        elements: &[Element],
        keys: &mut Keys,
    ) -> Result<(), Violation> {
        self.inline.clear();
        for element in elements.iter().filter(|element| element.length > 0) {
            // SAFETY: the caller's promise.
            unsafe { keys.unkeyed(element) }?
                .append_to(&mut self.inline)
                .map_err(|_| Violation::File)?;
        }
        Ok(())
    }

    /// Its bytes, if they were copied while it was posted.
    #[inline]
    pub(crate) fn inline(&self) -> Option<&[u8]> {
        self.flags.contains(SendFlags::INLINE).then_some(&self.inline)
    }

    #[inline]
    pub(crate) fn elements(&self) -> &[Element] {
        &self.elements
    }

    /// Checks all its local memory, so that nothing is sent of a request that cannot finish.
    pub(crate) fn check(&self, keys: &mut Keys) -> Result<(), Violation> {
        keys.check(
            &self.elements,
            if self.opcode.fetches() { Access::LOCAL_WRITE } else { Access::empty() },
        )
    }

    /// Fills `into` with its next bytes.
    #[inline]
    pub(crate) fn gather(&mut self, keys: &mut Keys, into: Span<'_>) -> Result<(), Violation> {
        self.copy_out(keys, into, |from, to| to.copy_from(from))
    }

    /// As `gather`, into memory that its owner may be watching.
    #[inline]
    pub(crate) fn place(&mut self, keys: &mut Keys, into: Span<'_>) -> Result<(), Violation> {
        self.copy_out(keys, into, |from, to| to.place(from))
    }

    #[inline]
    fn copy_out(
        &mut self,
        keys: &mut Keys,
        into: Span<'_>,
        copy: impl Fn(Span<'_>, Span<'_>) -> std::io::Result<()>,
    ) -> Result<(), Violation> {
        if self.flags.contains(SendFlags::INLINE) {
            copy(Span::of(&mut self.inline).part(self.moved, into.len()), into)
                .map_err(|_| Violation::File)?;
        } else {
            keys.each_piece(&self.elements, self.moved, into, Access::empty(), copy)?;
        }
        self.moved += into.len();
        Ok(())
    }

    /// Takes the next bytes of its response.
    #[inline]
    pub(crate) fn scatter(&mut self, keys: &mut Keys, from: Span<'_>) -> Result<(), Violation> {
        keys.scatter(&self.elements, self.moved, from)?;
        self.moved += from.len();
        Ok(())
    }
}

impl Opcode {
    /// Carries out an atomic operation, and returns the word's earlier value.
    pub(crate) fn apply(self, word: &AtomicU64, [compare_or_add, swap]: [u64; 2]) -> u64 {
        if self == Self::FetchAndAdd {
            return word.fetch_add(compare_or_add, Ordering::SeqCst);
        }
        word.compare_exchange(compare_or_add, swap, Ordering::SeqCst, Ordering::SeqCst)
            .unwrap_or_else(|old| old)
    }
}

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
        Self {
            requests: Fifo::default(),
            issued: 0,
            fetching: 0,
            signaled: 0,
            failure: None,
            initiator_depth: 0,
            paused: false,
            signal_all,
            uncovered: 0,
        }
    }

    /// # Safety
    /// As [`crate::QueuePair::post_send_raw`].
    pub(super) unsafe fn push(
        &mut self,
        opcode: Opcode,
        posted: &raw::SendRequest,
        doom: Option<Status>,
        keys: &mut Keys,
    ) {
        let request = self.append(posted.id, opcode, SendFlags::from_bits_retain(posted.flags));
        (request.immediate, request.moved, request.doom) = (posted.immediate, 0, doom);
        // SAFETY: the caller's promise.
        let elements = unsafe {
            (request.remote, request.operands) = posted.remote(opcode);
            posted.elements()
        };
        request.elements.clear();
        let is_inline = request.flags.contains(SendFlags::INLINE);
        // SAFETY: the caller promises that an inline request's elements can be read.
        if is_inline && unsafe { request.take_inline(elements, keys) }.is_ok() {
            request.len = request.inline.len();
        } else {
            // Inline data that could not be read fails again, in its turn.
            request.flags.remove(SendFlags::INLINE);
            elements.iter().for_each(|element| request.elements.push(*element));
            request.len = request.elements.iter().map(|element| element.length as usize).sum();
        }
    }

    /// Notes a send or write that the link has issued already.
    #[inline]
    pub(super) fn push_issued(
        &mut self,
        id: u64,
        opcode: Opcode,
        flags: SendFlags,
        len: usize,
        mark: u64,
    ) {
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

    #[inline]
    fn is_signaled(&self, flags: SendFlags) -> bool {
        self.signal_all || flags.contains(SendFlags::SIGNALED)
    }

    /// Whether nothing would hold back a send or write that is posted now.
    #[inline]
    pub(super) fn would_issue_next(&self, flags: SendFlags) -> bool {
        self.is_all_issued() && (self.fetching == 0 || !flags.contains(SendFlags::FENCE))
    }

    #[inline]
    pub(crate) fn is_all_issued(&self) -> bool {
        self.issued == self.requests.len()
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.requests.is_empty()
    }

    /// How many requests are issued and not yet complete.
    #[inline]
    pub(crate) fn in_flight(&self) -> usize {
        self.issued
    }

    /// Whether a request that the peer finishes would have any visible effect here.
    #[inline]
    pub(crate) fn awaits_peer(&self) -> bool {
        self.signaled > 0 || self.fetching > 0 || !self.is_all_issued()
    }

    /// The request to issue now, unless a fence, the read depth or a failure holds it back.
    #[inline]
    pub(crate) fn next(&mut self) -> Option<&mut Request> {
        let request = self.requests.get_mut(self.issued).filter(|_| self.failure.is_none())?;
        if request.doom.is_some() {
            self.failure = request.doom;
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
    #[inline]
    pub(crate) fn mark_issued(&mut self) {
        self.fetching +=
            usize::from(self.requests.get_mut(self.issued).is_some_and(|it| it.opcode.fetches()));
        self.issued += 1;
    }

    /// The request from `next` cannot be issued.
    pub(crate) fn mark_failed(&mut self, status: Status) {
        self.failure = Some(status);
    }

    /// The status that the oldest request must now fail with.
    #[inline]
    pub(crate) fn due_failure(&self) -> Option<Status> {
        self.failure.filter(|_| self.issued == 0)
    }

    /// The oldest request, if it is issued.
    #[inline]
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
        self.report(id, opcode, flags, len, status, finished);
    }

    /// Accounts for a request that has ended, and that is not in the queue.
    #[inline(always)]
    pub(super) fn report(
        &mut self,
        id: u64,
        opcode: Opcode,
        flags: SendFlags,
        len: usize,
        status: Status,
        finished: &mut Finished,
    ) {
        self.uncovered += 1;
        if self.is_signaled(flags) || status != Status::Success {
            finished.push(Outcome {
                id,
                status: status.code() as u8,
                opcode: opcode.completion().code() as u8,
                origin: Origin::Sends,
                solicited: false,
                byte_len: len as u32,
                immediate: None,
                places: std::mem::take(&mut self.uncovered),
            });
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
