//! Drops the messages with tags that the program has given up on.

use std::collections::{BTreeMap, VecDeque};

use super::matcher::Pattern;
use super::{MessageKey, PeerKey, Protocol};
use crate::types::{ANY_TAG, Result, invalid};

/// So many of the latest discards hold. Nothing tells when a tag's last message has come.
const MOST_DISCARDS: usize = 1 << 16;

#[derive(Default)]
pub(super) struct Discards {
    /// By tag and peer, each with the number of the call that made it.
    marks: BTreeMap<(u64, u64), u64>,
    latest: VecDeque<(u64, u64)>,
    calls: u64,
}

fn key(pattern: Pattern) -> (u64, u64) {
    (pattern.tag, pattern.peer.0)
}

impl Discards {
    fn mark(&mut self, pattern: Pattern) {
        if self.latest.len() == MOST_DISCARDS
            && let Some(oldest) = self.latest.pop_front()
            && self.marks.get(&oldest) == Some(&(self.calls - MOST_DISCARDS as u64))
        {
            self.marks.remove(&oldest);
        }
        self.marks.insert(key(pattern), self.calls);
        self.latest.push_back(key(pattern));
        self.calls += 1;
    }

    /// A new receive wants these messages after all.
    #[inline]
    pub(super) fn lift(&mut self, pattern: Pattern) {
        if !self.marks.is_empty() {
            self.remove_all_for(pattern);
        }
    }

    fn remove_all_for(&mut self, pattern: Pattern) {
        let last = if pattern.peer == PeerKey::ANY { u64::MAX } else { pattern.peer.0 };
        self.marks.remove(&key(pattern.for_any_peer()));
        while let Some((&found, _)) = self.marks.range(key(pattern)..=(pattern.tag, last)).next() {
            self.marks.remove(&found);
        }
    }
}

impl Protocol {
    pub(crate) fn discard_tag(&mut self, peer: PeerKey, tag: u64) -> Result<()> {
        if tag == ANY_TAG {
            return Err(invalid(
                "discard",
                "the tag is ANY_TAG. Close or abort the peer to drop all its messages",
            ));
        }
        self.discards.mark(Pattern { peer, tag });
        for message in self.matcher.messages_for(Pattern { peer, tag }) {
            if self.is_discarded(Pattern { peer: self.messages[message].peer.key, tag }) {
                self.drop_discarded(message);
            }
        }
        self.settle();
        Ok(())
    }

    /// A receive that names the tag, and is still open, gets its message.
    #[inline]
    pub(super) fn is_discarded(&self, label: Pattern) -> bool {
        let (marks, patterns) = (&self.discards.marks, [label, label.for_any_peer()]);
        !marks.is_empty()
            && patterns.iter().any(|it| marks.contains_key(&key(*it)))
            && !patterns.iter().any(|it| self.matcher.has_receive(*it))
    }

    #[cold]
    pub(super) fn drop_discarded(&mut self, message: MessageKey) {
        self.messages[message].peer.add(|it| &it.discarded_messages, 1);
        self.refuse(message);
    }
}
