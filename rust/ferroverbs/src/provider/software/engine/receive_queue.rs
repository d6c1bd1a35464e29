//! The receive queue: posted buffers, and the one that is being filled.
#![allow(unsafe_code)]

use std::sync::{Arc, Weak};

use super::QueuePair;
use super::finished::{Origin, Outcome};
use super::shared_queue::SharedQueue;
use crate::os::{self, Fifo};
use crate::types::raw::{self, Element};
use crate::types::{CompletionOpcode, Linked, Status};

#[derive(Default)]
pub(super) struct Receive {
    id: u64,
    /// Nearly every receive has one element. Otherwise they are in `list`.
    only: Option<Element>,
    list: Vec<Element>,
}

impl Receive {
    /// # Safety
    /// As [`Linked::load`].
    #[inline(always)]
    pub(super) unsafe fn load(&mut self, posted: *const raw::ReceiveRequest) {
        // SAFETY: the caller's promise.
        unsafe {
            let posted = raw::ReceiveRequest::copy_of(posted);
            self.set(posted.id, posted.load_elements());
        }
    }

    #[inline(always)]
    fn set(&mut self, id: u64, mut elements: impl ExactSizeIterator<Item = Element>) {
        (self.id, self.only) = (id, (elements.len() == 1).then(|| elements.next()).flatten());
        if self.only.is_none() {
            self.list.clear();
            self.list.extend(elements);
        }
    }

    pub(super) fn copy_to(&self, other: &mut Self) {
        other.set(self.id, self.elements().iter().copied());
    }

    fn elements(&self) -> &[Element] {
        self.only.as_ref().map_or(&self.list, std::slice::from_ref)
    }
}

pub(crate) struct ReceiveQueue {
    /// With a shared queue, this holds only the one that was taken from there.
    posted: Fifo<Receive>,
    shared: Option<(Arc<SharedQueue>, Weak<QueuePair>)>,
    /// Whether the first is being filled.
    is_claimed: bool,
    /// Whether the last claim found none.
    pub(super) starved: bool,
}

impl ReceiveQueue {
    pub(super) fn new(shared: Option<(Arc<SharedQueue>, Weak<QueuePair>)>) -> Self {
        Self { posted: Fifo::default(), shared, is_claimed: false, starved: false }
    }

    pub(super) fn is_shared(&self) -> bool {
        self.shared.is_some()
    }

    /// # Safety
    /// As [`Linked::load`].
    #[inline(always)]
    pub(super) unsafe fn push(&mut self, posted: *const raw::ReceiveRequest) {
        // SAFETY: the caller's promise.
        unsafe { self.posted.push().load(posted) }
    }

    /// Makes sure that a receive is being filled, if any is posted. If none is, the link is driven
    /// again once there is.
    pub(crate) fn claim(&mut self) -> bool {
        if self.posted.is_empty() {
            self.take_shared();
        }
        self.starved = !self.claim_own();
        self.is_claimed
    }

    #[inline(never)]
    fn take_shared(&mut self) {
        if let Some((shared, queue_pair)) = &self.shared {
            shared.take(&mut self.posted, queue_pair);
        }
    }

    pub(super) fn claim_own(&mut self) -> bool {
        self.is_claimed = !self.posted.is_empty();
        self.is_claimed
    }

    /// The claimed receive's memory.
    pub(crate) fn elements(&self) -> &[Element] {
        self.posted.front().map_or(&[], Receive::elements)
    }

    /// How many bytes the claimed receive holds.
    pub(crate) fn capacity(&self) -> usize {
        match self.elements() {
            [one] => one.length as usize,
            elements => elements.iter().map(|element| element.length as usize).sum(),
        }
    }

    /// Ends the claimed receive, if there is one, as if it had got nothing.
    #[inline(always)]
    pub(super) fn finish(&mut self, status: Status) -> Option<Outcome> {
        let receive = std::mem::take(&mut self.is_claimed).then(|| self.posted.pop())??;
        let outcome = Outcome::new(Origin::Receives, receive.id, CompletionOpcode::Receive, status);
        Some(Outcome { places: (!self.is_shared()).into(), ..outcome })
    }

    /// Frees the pages that lie wholly in receives which have got nothing yet.
    ///
    /// # Safety
    /// As [`crate::QueuePair::release_receive_pages`].
    pub(super) unsafe fn release_pages(&mut self) {
        let mut ranges = Vec::new();
        for index in usize::from(self.is_claimed)..self.posted.len() {
            let elements = self.posted.get_mut(index).map_or(&[][..], |it| it.elements());
            ranges.extend(elements.iter().map(|it| it.address..it.address + u64::from(it.length)));
        }
        ranges.sort_unstable_by_key(|range| range.start);
        for run in ranges.chunk_by(|one, next| one.end == next.start) {
            // SAFETY: the caller's promise.
            unsafe { os::release_pages(run[0].start as usize..run[run.len() - 1].end as usize) };
        }
    }

    pub(super) fn reset(&mut self) {
        *self = Self::new(self.shared.take());
    }
}
