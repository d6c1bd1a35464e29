//! This side's requests that a `tcp0` peer has yet to acknowledge, counted by their cost.
//!
//! The peer never gets more than it can hold behind a send that lacks its receive. So it never has to
//! stop reading, and its own requests' acknowledgements always reach it.

use iwarp::MAX_PAYLOAD;

use super::control::cost;
use crate::provider::software::engine::Request;

pub(super) struct FlowControl {
    /// The most that the peer holds.
    budget: u64,
    framed: u64,
    acknowledged: u64,
    /// Just past the latest frame that may find no receive.
    needs_receive: u64,
    /// Whether the next send has a receive kept for it, or will once all is acknowledged.
    is_reserved: bool,
    /// What had been framed at the latest ask.
    asked: u64,
}

/// What to do about a request that has not begun.
pub(super) enum Verdict {
    Issue,
    /// It is a send that is too long to be held. A reservation goes first.
    Reserve,
    Wait,
}

impl FlowControl {
    pub(super) fn new(budget: u64) -> Self {
        Self { budget, framed: 0, acknowledged: 0, needs_receive: 0, is_reserved: false, asked: 0 }
    }

    pub(super) fn framed(&self) -> u64 {
        self.framed
    }

    pub(super) fn acknowledged(&self) -> u64 {
        self.acknowledged
    }

    pub(super) fn admit(&mut self, request: &Request) -> Verdict {
        let payload = if request.opcode.fetches() { 0 } else { request.len };
        // One frame for the rest, one if the last word would straddle two, and one for immediate data.
        let most = payload as u64 + cost(0) * (payload / MAX_PAYLOAD + 3) as u64;
        if self.needs_receive > self.acknowledged {
            if self.framed - self.acknowledged + most > self.budget {
                return Verdict::Wait;
            }
        } else if request.opcode.is_send() && most > self.budget && !self.is_reserved {
            self.add(0, true);
            self.is_reserved = true;
            return Verdict::Reserve;
        }
        Verdict::Issue
    }

    /// Counts a frame. `takes_receive` is for the first frame of a message that needs one.
    pub(super) fn add(&mut self, payload_len: usize, takes_receive: bool) {
        self.framed += cost(payload_len);
        if takes_receive && !std::mem::take(&mut self.is_reserved) {
            self.needs_receive = self.framed;
        }
    }

    /// Returns whether the peer could have served so much.
    pub(super) fn acknowledge(&mut self, served: u64) -> bool {
        let is_possible = (self.acknowledged..=self.framed).contains(&served);
        if is_possible {
            self.acknowledged = served;
        }
        is_possible
    }

    /// Whether an ask would cover anything that no earlier one does. The caller then sends it.
    pub(super) fn take_ask(&mut self) -> bool {
        std::mem::replace(&mut self.asked, self.framed).max(self.acknowledged) < self.framed
    }
}
