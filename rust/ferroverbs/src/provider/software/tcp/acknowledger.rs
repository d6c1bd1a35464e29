//! When to tell a `tcp0` peer how far its requests have been served.
//!
//! That goes in front of any message. It goes alone once the peer asks, and before the completions show,
//! except in a ping-pong: there it waits a moment for the answer, which saves a system call.

use super::control::cost;

/// So many asks in a row, each followed by a request of this side's, make a ping-pong.
const PING_PONG: u32 = 16;
/// For how many turns of the link an acknowledgement waits for an answer.
const MOST_TURNS: u32 = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Due {
    No,
    WithAnswer { turns: u32 },
    Now,
}

pub(super) struct Acknowledger {
    served: u64,
    told: u64,
    /// So much is told unasked, to keep the peer's window open.
    step: u64,
    due: Due,
    /// Whether this side has issued a request since the latest ask.
    has_answered: bool,
    streak: u32,
}

impl Acknowledger {
    pub(super) fn new(own_budget: u64) -> Self {
        let step = own_budget / 4;
        Self { served: 0, told: 0, step, due: Due::No, has_answered: false, streak: 0 }
    }

    pub(super) fn note_served(&mut self, payload_len: usize) {
        self.served += cost(payload_len);
        if self.served - self.told >= self.step {
            self.due = Due::Now;
        }
    }

    pub(super) fn note_request(&mut self) {
        self.has_answered = true;
    }

    pub(super) fn note_ask(&mut self) {
        let in_turn = std::mem::take(&mut self.has_answered);
        self.streak = if in_turn { PING_PONG.min(self.streak + 1) } else { 0 };
        if self.is_behind() {
            let may_wait = self.streak == PING_PONG && self.due == Due::No;
            self.due = if may_wait { Due::WithAnswer { turns: 0 } } else { Due::Now };
        }
    }

    /// Has the next turn acknowledge. If that was waiting for an answer, this is no ping-pong.
    pub(super) fn hurry(&mut self) {
        if self.awaits_answer() {
            self.streak = 0;
        }
        self.repeat();
    }

    /// Has the next turn acknowledge, even if there is nothing new.
    pub(super) fn repeat(&mut self) {
        self.due = Due::Now;
    }

    pub(super) fn is_behind(&self) -> bool {
        self.served > self.told
    }

    pub(super) fn awaits_answer(&self) -> bool {
        matches!(self.due, Due::WithAnswer { .. })
    }

    /// Counts a turn of the link, and returns whether an acknowledgement must go alone. A side that
    /// itself waits for the peer is not about to answer.
    pub(super) fn is_due(&mut self, awaits_peer: bool) -> bool {
        match &mut self.due {
            Due::No => return false,
            Due::WithAnswer { .. } if awaits_peer => {}
            Due::WithAnswer { turns: turns @ ..MOST_TURNS } => {
                *turns += 1;
                return false;
            }
            _ => self.hurry(),
        }
        true
    }

    /// What to acknowledge now, if anything.
    pub(super) fn take(&mut self) -> Option<u64> {
        let is_due = std::mem::replace(&mut self.due, Due::No) != Due::No;
        (is_due || self.is_behind()).then(|| {
            self.told = self.served;
            self.served
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Serves a message that is asked about, and returns whether its acknowledgement goes alone.
    fn hear(acknowledger: &mut Acknowledger) -> bool {
        acknowledger.note_served(8);
        acknowledger.note_ask();
        acknowledger.is_due(false)
    }

    fn in_ping_pong() -> Acknowledger {
        let mut acknowledger = Acknowledger::new(1 << 20);
        for _ in 0..PING_PONG {
            assert!(hear(&mut acknowledger));
            acknowledger.take();
            acknowledger.note_request();
        }
        assert!(!hear(&mut acknowledger));
        acknowledger
    }

    #[test]
    fn a_side_that_never_answers_acknowledges_at_once() {
        let mut acknowledger = Acknowledger::new(1 << 20);
        for count in 1..100 {
            assert!(hear(&mut acknowledger));
            assert_eq!(acknowledger.take(), Some(count * cost(8)));
        }
    }

    #[test]
    fn an_answer_that_does_not_come_ends_the_ping_pong() {
        let mut acknowledger = in_ping_pong();
        assert_eq!((1..100).find(|_| acknowledger.is_due(false)), Some(MOST_TURNS));
        acknowledger.take();
        acknowledger.note_request();
        assert!(hear(&mut acknowledger));
    }

    #[test]
    fn a_second_ask_or_a_wait_for_the_peer_ends_the_delay() {
        assert!(hear(&mut in_ping_pong()));
        assert!(in_ping_pong().is_due(true));
    }
}
