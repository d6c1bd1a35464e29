//! Finds the oldest receive for a message, and the oldest message for a receive.
//!
//! Only a *head* can match: a peer's oldest message with its tag, or for [`ANY_TAG`] the peer's oldest of
//! all. So one peer's messages never overtake each other, while those of different peers may.

use std::collections::BTreeMap;

use super::{MessageKey, PeerKey};
use crate::types::list::{Lists, index_of, reach};
use crate::types::{ANY_TAG, RequestKey};

/// A message's sender and tag, or those that a receive takes, with wildcards.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Pattern {
    pub(super) peer: PeerKey,
    pub(super) tag: u64,
}

impl Pattern {
    #[inline]
    fn wildcards(self) -> usize {
        usize::from(self.peer == PeerKey::ANY) | usize::from(self.tag == ANY_TAG) << 1
    }

    #[inline]
    pub(super) fn for_any_peer(self) -> Self {
        Self { peer: PeerKey::ANY, ..self }
    }

    /// The pattern with these wildcards that a message fits.
    #[inline]
    fn widened(self, wildcards: usize) -> Self {
        let peer = if wildcards & 1 == 0 { self.peer } else { PeerKey::ANY };
        Self { peer, tag: if wildcards & 2 == 0 { self.tag } else { ANY_TAG } }
    }
}

/// What a head can do for a receive from any peer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Stage {
    Whole,
    /// Its payload is with its sender, and no receive has asked for it.
    Offered,
    /// One has, or it is on its way.
    Coming,
    /// It was too long for a blocking receive.
    Reported,
}

pub(super) const STAGES: [Stage; 4] =
    [Stage::Whole, Stage::Offered, Stage::Coming, Stage::Reported];

#[derive(Clone, Copy)]
struct Place {
    pattern: Pattern,
    order: u64,
    /// Of a message: where it stands among the heads, under its tag and under `ANY_TAG`.
    stages: [Option<Stage>; 2],
}

#[derive(Default)]
pub(super) struct Matcher {
    last_order: u64,
    receives: Lists<Pattern, RequestKey>,
    /// How many receives have each set of wildcards, which spares looking for those that none has.
    posted: [usize; 4],
    receive_places: Vec<Place>,
    by_tag: Lists<Pattern, MessageKey>,
    by_peer: Lists<PeerKey, MessageKey>,
    message_places: Vec<Place>,
    heads: BTreeMap<(Stage, u64, u64), MessageKey>,
}

#[inline]
fn set(places: &mut Vec<Place>, index: usize, place: Place) {
    reach(places, index, || place);
    places[index] = place;
}

impl Matcher {
    #[inline]
    fn new_place(&mut self, pattern: Pattern) -> Place {
        self.last_order += 1;
        Place { pattern, order: self.last_order, stages: [None; 2] }
    }

    /// Gives a receive its pattern and its age, which it keeps whether it is posted or not.
    #[inline]
    pub(super) fn enrol(&mut self, receive: RequestKey, pattern: Pattern) {
        let place = self.new_place(pattern);
        set(&mut self.receive_places, index_of(receive), place);
    }

    #[inline]
    pub(super) fn pattern(&self, receive: RequestKey) -> Pattern {
        self.receive_places[index_of(receive)].pattern
    }

    #[inline]
    pub(super) fn order(&self, receive: RequestKey) -> u64 {
        self.receive_places[index_of(receive)].order
    }

    #[inline]
    pub(super) fn post(&mut self, receive: RequestKey) {
        let Place { pattern, order, .. } = self.receive_places[index_of(receive)];
        self.posted[pattern.wildcards()] += 1;
        if order == self.last_order {
            return self.receives.push(pattern, receive);
        }
        self.receives
            .insert(pattern, receive, |it| self.receive_places[index_of(it)].order > order);
    }

    #[inline]
    pub(super) fn withdraw(&mut self, receive: RequestKey) {
        let pattern = self.pattern(receive);
        self.posted[pattern.wildcards()] -= 1;
        self.receives.remove(pattern, receive);
    }

    /// The oldest receive that `suits` a message, which is held or would be held next.
    #[inline]
    pub(super) fn receive_for(
        &self,
        label: Pattern,
        message: Option<MessageKey>,
        suits: impl Fn(RequestKey) -> bool,
    ) -> Option<RequestKey> {
        let mut oldest: Option<RequestKey> = None;
        for wildcards in (0..4).filter(|wildcards| self.posted[*wildcards] > 0) {
            let pattern = label.widened(wildcards);
            if self.first(Pattern { peer: label.peer, ..pattern }) == message
                && let Some(receive) = self.receives.iter(pattern).find(|it| suits(*it))
                && oldest.is_none_or(|other| self.order(receive) < self.order(other))
            {
                oldest = Some(receive);
            }
        }
        oldest
    }

    /// The head that a receive from one peer would take.
    #[inline]
    pub(super) fn first(&self, pattern: Pattern) -> Option<MessageKey> {
        match pattern.tag {
            _ if self.by_peer.is_empty() => None,
            ANY_TAG => self.by_peer.first(pattern.peer),
            _ => self.by_tag.first(pattern),
        }
    }

    /// The heads that a receive from any peer could take, oldest first.
    #[inline]
    pub(super) fn heads(&self, stage: Stage, tag: u64) -> impl Iterator<Item = MessageKey> {
        self.heads.range((stage, tag, 0)..=(stage, tag, u64::MAX)).map(|(_, message)| *message)
    }

    #[inline]
    pub(super) fn has_heads(&self) -> bool {
        !self.heads.is_empty()
    }

    pub(super) fn arrival(&self, message: MessageKey) -> u64 {
        self.message_places[index_of(message)].order
    }

    pub(super) fn messages_of(&self, peer: PeerKey) -> Vec<MessageKey> {
        self.by_peer.iter(peer).collect()
    }

    /// All that are held with a tag, which is no wildcard.
    pub(super) fn messages_for(&self, pattern: Pattern) -> Vec<MessageKey> {
        if pattern.peer != PeerKey::ANY {
            return self.by_tag.iter(pattern).collect();
        }
        let heads = STAGES.into_iter().flat_map(|stage| self.heads(stage, pattern.tag));
        heads
            .flat_map(|head| self.by_tag.iter(self.message_places[index_of(head)].pattern))
            .collect()
    }

    pub(super) fn has_receive(&self, pattern: Pattern) -> bool {
        self.receives.first(pattern).is_some()
    }

    /// Takes a message that has just arrived. `rank` it unless it leaves at once.
    #[inline]
    pub(super) fn hold(&mut self, message: MessageKey, label: Pattern) {
        let place = self.new_place(label);
        set(&mut self.message_places, index_of(message), place);
        self.by_tag.push(label, message);
        self.by_peer.push(label.peer, message);
    }

    /// Puts a message back where it was. Returns the heads until now, which must be ranked again.
    pub(super) fn restore(&mut self, message: MessageKey) -> [Option<MessageKey>; 2] {
        let Place { pattern, order, .. } = self.message_places[index_of(message)];
        let earlier = [self.by_tag.first(pattern), self.by_peer.first(pattern.peer)];
        let is_later = |other| self.message_places[index_of(other)].order > order;
        self.by_tag.insert(pattern, message, is_later);
        self.by_peer.insert(pattern.peer, message, is_later);
        earlier
    }

    /// Lets go of a message. Returns the heads from now on, which may be new.
    #[inline]
    pub(super) fn release(&mut self, message: MessageKey) -> [Option<MessageKey>; 2] {
        self.set_stages(message, [None; 2]);
        let label = self.message_places[index_of(message)].pattern;
        [self.by_tag.remove(label, message), self.by_peer.remove(label.peer, message)]
    }

    /// Shows a message to later receives from any peer, as far as it is a head.
    #[inline]
    pub(super) fn rank(&mut self, message: MessageKey, stage: Stage) {
        let label = self.message_places[index_of(message)].pattern;
        let firsts = [self.by_tag.first(label), self.by_peer.first(label.peer)];
        self.set_stages(message, firsts.map(|first| (first == Some(message)).then_some(stage)));
    }

    #[inline]
    fn set_stages(&mut self, message: MessageKey, stages: [Option<Stage>; 2]) {
        let place = &mut self.message_places[index_of(message)];
        let earlier = std::mem::replace(&mut place.stages, stages);
        for ((old, new), tag) in earlier.into_iter().zip(stages).zip([place.pattern.tag, ANY_TAG]) {
            if old != new {
                old.map(|stage| self.heads.remove(&(stage, tag, place.order)));
                new.map(|stage| self.heads.insert((stage, tag, place.order), message));
            }
        }
    }
}
