//! Counts, at a sender, the messages that are lost if an earlier one is.
//!
//! A short message can arrive whole while an earlier, offered one has not. If the connection ends then, the
//! receiver drops the short one too if both have one tag, so that its program never meets a gap. The sender
//! has reported the short one as sent, and must tell of the loss.

use std::collections::BTreeMap;

use foldhash::HashMap;

/// An offer's tag, and its number among the session's offers.
type Position = (u64, u64);

#[derive(Default)]
pub(super) struct Followers {
    /// For each open offer: the messages with its tag that were sent after it, and before the next such offer.
    counts: BTreeMap<Position, u32>,
    by_cookie: HashMap<u64, Position>,
    offers: u64,
}

impl Followers {
    pub(super) fn note_offer(&mut self, cookie: u64, tag: u64) {
        self.offers += 1;
        self.counts.insert((tag, self.offers), 0);
        self.by_cookie.insert(cookie, (tag, self.offers));
    }

    /// A message has left in one frame.
    #[inline]
    pub(super) fn note_message(&mut self, tag: u64) {
        if !self.counts.is_empty() {
            self.add_before((tag, u64::MAX), 1);
        }
    }

    /// An offer is over, and `is_sent` if its own message counts as sent. Returns how many followed it.
    pub(super) fn close_offer(&mut self, cookie: u64, is_sent: bool) -> u32 {
        let Some(position) = self.by_cookie.remove(&cookie) else { return 0 };
        let count = self.counts.remove(&position).unwrap_or(0);
        self.add_before(position, count.saturating_add(is_sent.into()));
        count
    }

    fn add_before(&mut self, position: Position, more: u32) {
        if let Some((_, count)) = self.counts.range_mut((position.0, 0)..position).next_back() {
            *count = count.saturating_add(more);
        }
    }

    pub(super) fn is_followed(&self, cookie: u64) -> bool {
        self.by_cookie.get(&cookie).is_some_and(|position| self.counts[position] > 0)
    }

    /// How many messages follow an open offer.
    pub(super) fn total(&self) -> u64 {
        self.counts.values().copied().map(u64::from).sum()
    }
}
