//! Requests that wait, in order, behind a send that has no receive.

use std::collections::VecDeque;

use iwarp::Frame;

use super::control::FRAME_COST;

type Entry = (Frame, Box<[u8]>);

pub(super) struct HoldQueue {
    frames: VecDeque<Entry>,
    /// What is left of the budget, which counts the entries too: empty messages are not free.
    room: usize,
}

fn cost(frame: &Frame) -> usize {
    const { assert!(size_of::<Entry>() <= FRAME_COST) };
    FRAME_COST + frame.payload_len()
}

impl HoldQueue {
    pub(super) fn new(budget: usize) -> Self {
        Self { frames: VecDeque::new(), room: budget }
    }

    pub(super) fn oldest(&self) -> Option<&Frame> {
        self.frames.front().map(|(frame, _)| frame)
    }

    pub(super) fn has_room_for(&self, frame: &Frame) -> bool {
        cost(frame) <= self.room
    }

    pub(super) fn push(&mut self, frame: Frame, payload: &[u8]) {
        self.room -= cost(&frame);
        self.frames.push_back((frame, payload.into()));
    }

    pub(super) fn pop(&mut self) -> Option<Entry> {
        self.frames.pop_front().inspect(|(frame, _)| self.room += cost(frame))
    }
}
