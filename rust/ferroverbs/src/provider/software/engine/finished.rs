//! Completions that a queue pair holds until its lock is let go.
//!
//! So a link can acknowledge a whole batch before any of it shows, the completion queue is locked
//! once for all of it, and a poller can take its own without that queue.

use std::sync::Arc;

use super::completion_queue::CompletionQueue;
use super::faults::Faults;
use super::slots::Slots;
use crate::types::{CompletionCell, CompletionFlags, CompletionOpcode, Status, raw};

/// Which work queue.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    Sends,
    Receives,
}

#[derive(Clone, Copy)]
pub(super) struct Outcome {
    pub(super) id: u64,
    pub(super) status: u8,
    pub(super) opcode: u8,
    pub(super) origin: Origin,
    pub(super) solicited: bool,
    pub(super) byte_len: u32,
    /// In network byte order.
    pub(super) immediate: Option<u32>,
    /// How many places in the work queue it frees, once it is polled.
    pub(super) places: u32,
}

impl Outcome {
    #[inline(always)]
    pub(super) fn new(origin: Origin, id: u64, opcode: CompletionOpcode, status: Status) -> Self {
        let (status, opcode, solicited) = (status.code() as u8, opcode.code() as u8, false);
        Self { id, status, opcode, origin, solicited, byte_len: 0, immediate: None, places: 0 }
    }

    fn completion(&self, queue_pair: u32) -> raw::Completion {
        raw::Completion {
            id: self.id,
            status: self.status.into(),
            opcode: self.opcode.into(),
            byte_len: self.byte_len,
            immediate: self.immediate.unwrap_or(0),
            flags: self.immediate.map_or(0, |_| CompletionFlags::IMMEDIATE.bits()),
            queue_pair,
            ..Default::default()
        }
    }
}

/// A poller's array, and how much of it is filled.
pub(super) struct PollBuffer<'a> {
    pub(super) queue: &'a CompletionQueue,
    pub(super) into: &'a [CompletionCell],
    pub(super) filled: usize,
}

pub(super) struct Finished {
    outcomes: Vec<Outcome>,
    /// By origin.
    slots: [Slots; 2],
    queue_pair: u32,
    pub(super) faults: Option<Box<Faults>>,
}

impl Finished {
    pub(super) fn new(depths: [u32; 2], queues: [&Arc<CompletionQueue>; 2], number: u32) -> Self {
        let slots = [0, 1].map(|origin| Slots::new(depths[origin], queues[origin]));
        Self { outcomes: Vec::new(), slots, queue_pair: number, faults: None }
    }

    pub(super) fn slots(&mut self, origin: Origin) -> &mut Slots {
        &mut self.slots[origin as usize]
    }

    pub(super) fn push(&mut self, outcome: Outcome) {
        self.outcomes.push(outcome);
    }

    /// Gives a poller the oldest, for as long as they are its own and pass none in its queue.
    pub(super) fn hand_over(&mut self, buffer: &mut PollBuffer<'_>) {
        if self.outcomes.is_empty() || self.faults.is_some() || !buffer.queue.can_be_bypassed() {
            return;
        }
        let mut given = 0;
        for (outcome, place) in self.outcomes.iter().zip(&buffer.into[buffer.filled..]) {
            let slots = &mut self.slots[outcome.origin as usize];
            if !std::ptr::eq(slots.queue(), buffer.queue) {
                break;
            }
            place.set(&outcome.completion(self.queue_pair));
            slots.free(outcome.places);
            given += 1;
        }
        buffer.filled += given;
        if given == self.outcomes.len() {
            self.outcomes.clear();
        } else {
            self.outcomes.drain(..given);
        }
    }

    /// Moves all to their completion queues.
    pub(super) fn publish(&mut self) {
        if !self.outcomes.is_empty() {
            self.publish_all_due();
        }
    }

    #[inline(never)]
    pub(super) fn publish_all_due(&mut self) {
        if let Some(faults) = &mut self.faults {
            faults.delay(&mut self.outcomes);
        }
        self.push_to_queues();
    }

    fn push_to_queues(&mut self) {
        for run in self.outcomes.chunk_by(|one, next| one.origin == next.origin) {
            let slots = &mut self.slots[run[0].origin as usize];
            let completions = run.iter().map(|it| (it.completion(self.queue_pair), it.solicited));
            let first = slots.queue().push(completions);
            (first..).zip(run).for_each(|(position, it)| slots.free_after(position, it.places));
        }
        self.outcomes.clear();
    }

    /// Publishes what there is, and frees every place.
    pub(super) fn reset(&mut self) {
        self.outcomes.splice(..0, self.faults.iter_mut().flat_map(|faults| faults.give_up_late()));
        self.push_to_queues();
        self.slots.iter_mut().for_each(Slots::reset);
    }
}
