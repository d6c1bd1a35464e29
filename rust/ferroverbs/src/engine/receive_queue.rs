//! The receive queue: posted buffers, and the one that is being filled.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use super::shared_queue::SharedQueue;
use super::slots::Slots;
use super::{Keys, QueuePair, Span};
use crate::raw::{self, Element};
use crate::{CompletionFlags, CompletionOpcode, Refusal, Status};

/// Receives in order of posting, stored flat so that posting does not allocate.
#[derive(Default)]
pub(super) struct Posted {
    /// Each one's id and number of elements.
    requests: VecDeque<(u64, usize)>,
    elements: VecDeque<Element>,
}

impl Posted {
    pub(super) fn len(&self) -> usize {
        self.requests.len()
    }

    #[inline]
    pub(super) fn push(&mut self, id: u64, elements: &[Element]) {
        self.requests.push_back((id, elements.len()));
        elements.iter().for_each(|element| self.elements.push_back(*element));
    }

    /// Returns the oldest one's id, and replaces `elements` with its own.
    #[inline]
    pub(super) fn pop(&mut self, elements: &mut Vec<Element>) -> Option<u64> {
        let (id, count) = self.requests.pop_front()?;
        elements.clear();
        elements.extend((0..count).filter_map(|_| self.elements.pop_front()));
        Some(id)
    }
}

pub(crate) struct ReceiveQueue {
    posted: Posted,
    shared: Option<(Arc<SharedQueue>, Weak<QueuePair>)>,
    /// The id of the receive that is being filled.
    claimed: Option<u64>,
    elements: Vec<Element>,
    /// Whether the last claim found none.
    pub(super) starved: bool,
    depth: u32,
    slots: Slots,
}

impl ReceiveQueue {
    pub(super) fn new(
        depth: u32,
        shared: Option<(Arc<SharedQueue>, Weak<QueuePair>)>,
        slots: Slots,
    ) -> Self {
        Self {
            posted: Posted::default(),
            shared,
            claimed: None,
            elements: Vec::new(),
            starved: false,
            depth,
            slots,
        }
    }

    pub(super) fn is_shared(&self) -> bool {
        self.shared.is_some()
    }

    #[inline]
    pub(super) fn push(&mut self, id: u64, elements: &[Element]) -> Result<(), Refusal> {
        self.slots.take().then(|| self.posted.push(id, elements)).ok_or(Refusal::QueueFull)
    }

    /// Makes sure that a receive is being filled, if any is posted. If none is, the link is driven
    /// again once there is.
    #[inline]
    pub(crate) fn claim(&mut self) -> bool {
        if self.claimed.is_none() {
            self.claimed = match &self.shared {
                Some((shared, queue_pair)) => shared.take(&mut self.elements, queue_pair),
                None => self.posted.pop(&mut self.elements),
            };
            self.starved = self.claimed.is_none();
        }
        self.claimed.is_some()
    }

    /// The claimed receive's memory.
    #[inline]
    pub(crate) fn elements(&self) -> &[Element] {
        &self.elements
    }

    /// How many bytes the claimed receive holds.
    #[inline]
    pub(crate) fn capacity(&self) -> usize {
        self.elements.iter().map(|element| element.length as usize).sum()
    }

    #[inline]
    pub(crate) fn place(
        &self,
        keys: &mut Keys,
        offset: usize,
        from: Span<'_>,
    ) -> Result<(), super::Violation> {
        keys.scatter(&self.elements, offset, from)
    }

    /// Completes the claimed receive. `immediate` is in network byte order.
    #[inline]
    pub(crate) fn deliver(
        &mut self,
        opcode: CompletionOpcode,
        len: usize,
        immediate: Option<u32>,
        solicited: bool,
    ) {
        let completion = raw::Completion {
            opcode: opcode.code(),
            byte_len: len as u32,
            immediate: immediate.unwrap_or(0),
            flags: immediate.map_or(0, |_| CompletionFlags::IMMEDIATE.bits()),
            ..Default::default()
        };
        self.finish(completion, solicited);
    }

    /// Fails the claimed receive, if there is one.
    pub(crate) fn fail(&mut self, status: Status) {
        let opcode = CompletionOpcode::Receive.code();
        self.finish(raw::Completion { status: status.code(), opcode, ..Default::default() }, false);
    }

    #[inline]
    fn finish(&mut self, completion: raw::Completion, solicited: bool) {
        let Some(id) = self.claimed.take() else { return };
        let completion = raw::Completion { id, ..completion };
        match self.shared {
            Some(_) => drop(self.slots.report(completion, solicited)),
            None => self.slots.finish(completion, solicited),
        }
    }

    pub(super) fn flush(&mut self) {
        self.fail(Status::Flushed);
        while let Some(id) = self.posted.pop(&mut self.elements) {
            self.claimed = Some(id);
            self.fail(Status::Flushed);
        }
    }

    /// Forgets its own receives, without completions. One from a shared queue is flushed.
    pub(super) fn reset(&mut self) {
        if self.is_shared() {
            self.fail(Status::Flushed);
        }
        (self.posted, self.claimed, self.starved) = Default::default();
        self.slots.reset(self.depth);
    }
}
