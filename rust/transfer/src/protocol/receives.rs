//! Pairs receives with messages.
//!
//! A receive with a buffer that names its peer takes a message as soon as that is offered, and the payload
//! goes straight to it. Any other receive that needs the payload takes only a whole message. Until then
//! it can be cancelled at no cost, and a message of another peer's may serve it.

use std::sync::Arc;

use super::matcher::{Pattern, STAGES, Stage};
use super::message::{Body, Holder};
use super::{Entry, Kind, MessageKey, News, OnMatch, PeerKey, Protocol, Topic};
use crate::types::{Error, ErrorKind, RequestKey, RequestState, Result};

#[inline]
fn wish_of(entry: &Entry) -> OnMatch {
    if let Kind::Receive(on_match) = entry.kind {
        on_match
    } else {
        unreachable!("only receives are posted")
    }
}

impl Protocol {
    /// Matches a new receive, or else posts it. It is an error if it would wait for a peer that has gone.
    #[inline]
    pub(crate) fn receive(&mut self, receive: RequestKey) -> Result<()> {
        let entry = &self.requests.table[receive];
        let pattern = Pattern { peer: PeerKey::of(entry.peer.as_deref()), tag: entry.tag };
        self.discards.lift(pattern);
        self.matcher.enrol(receive, pattern);
        self.seek(receive)
    }

    #[inline]
    fn seek(&mut self, receive: RequestKey) -> Result<()> {
        let pattern = self.matcher.pattern(receive);
        let found = match pattern.peer {
            PeerKey::ANY => {
                self.matcher.has_heads().then(|| self.best_head(receive, pattern.tag)).flatten()
            }
            _ => self.matcher.first(pattern),
        };
        match found {
            Some(message) if self.can_take(receive, message) => self.pair(receive, message),
            _ => {
                self.check_source(self.requests.table[receive].peer.as_deref())?;
                self.matcher.post(receive);
                self.requests.tie(receive);
                found.into_iter().for_each(|message| self.want(message));
            }
        }
        self.settle();
        Ok(())
    }

    /// The oldest message that a receive from any peer can take now. It asks for those that it cannot.
    fn best_head(&mut self, receive: RequestKey, tag: u64) -> Option<MessageKey> {
        let on_match = wish_of(&self.requests.table[receive]);
        let usable =
            STAGES[..if on_match == OnMatch::Whole { 3 } else { 4 }].iter().filter_map(|stage| {
                self.matcher.heads(*stage, tag).find(|message| self.can_take(receive, *message))
            });
        let best = usable.min_by_key(|message| self.matcher.arrival(*message));
        if matches!(on_match, OnMatch::Fill | OnMatch::Whole) {
            let reported =
                self.matcher.heads(Stage::Reported, tag).filter(|_| on_match == OnMatch::Fill);
            let offered = self.matcher.heads(Stage::Offered, tag).chain(reported);
            for message in Vec::from_iter(offered.filter(|it| !self.can_take(receive, *it))) {
                self.want(message);
            }
        }
        best
    }

    /// The oldest posted receive that a held message could serve.
    #[inline]
    pub(super) fn posted_for(&self, key: MessageKey) -> Option<RequestKey> {
        let message = &self.messages[key];
        let suits = |receive| {
            let entry = &self.requests.table[receive];
            !(message.is_reported && wish_of(entry) == OnMatch::Whole && entry.peer.is_none())
        };
        self.matcher.receive_for(
            Pattern { peer: message.peer.key, tag: message.tag },
            Some(key),
            suits,
        )
    }

    #[inline]
    fn can_take(&self, receive: RequestKey, key: MessageKey) -> bool {
        let (entry, message) = (&self.requests.table[receive], &self.messages[key]);
        if message.is_whole() {
            return true;
        }
        let has_no_use = message.len > entry.size || message.is_huge;
        let is_content = match wish_of(entry) {
            OnMatch::Fill => entry.peer.is_some() || has_no_use,
            OnMatch::Whole => has_no_use,
            OnMatch::Claim | OnMatch::Peek => true,
        };
        // An older receive may be waiting for it to be whole.
        let order = self.matcher.order(receive);
        is_content && self.posted_for(key).is_none_or(|it| self.matcher.order(it) >= order)
    }

    /// Offers each message that has changed to the posted receives.
    #[inline]
    pub(super) fn settle(&mut self) {
        while !self.changed.is_empty() || self.fetches.has_changed() {
            while let Some(message) = self.changed.pop() {
                self.offer(message);
            }
            self.schedule_fetches();
        }
    }

    fn offer(&mut self, key: MessageKey) {
        while let Some(message) = self.messages.get(key).filter(|it| it.holder == Holder::Matcher) {
            let stage = match message.body {
                _ if message.is_reported => Stage::Reported,
                Body::Whole => Stage::Whole,
                Body::Waiting(_) if !message.is_wanted && !message.is_huge => Stage::Offered,
                _ => Stage::Coming,
            };
            match self.posted_for(key) {
                Some(receive) if self.can_take(receive, key) => {
                    self.matcher.withdraw(receive);
                    self.pair(receive, key);
                }
                waiting => {
                    self.matcher.rank(key, stage);
                    self.requests.stir();
                    return waiting.into_iter().for_each(|_| self.want(key));
                }
            }
        }
    }

    /// The receive is not posted, and the message is held.
    #[inline]
    fn pair(&mut self, receive: RequestKey, key: MessageKey) {
        let (entry, message) = (&mut self.requests.table[receive], &mut self.messages[key]);
        let (on_match, is_too_long) = (wish_of(entry), message.len > entry.size || message.is_huge);
        if on_match == OnMatch::Fill {
            self.unhold(key, Holder::Receive(receive));
            return self.fill(receive, key);
        }
        (entry.tag, entry.size, entry.is_matched) = (message.tag, message.len, true);
        entry.peer.get_or_insert_with(|| Arc::clone(&message.peer));
        if on_match == OnMatch::Whole && is_too_long {
            message.is_reported = true;
            self.changed.push(key);
            return self.requests.end(receive, Some(message.too_long()));
        } else if on_match != OnMatch::Peek {
            entry.message = key;
            self.unhold(key, Holder::Claim);
        }
        self.requests.end(receive, None);
    }

    #[inline]
    pub(super) fn unhold(&mut self, key: MessageKey, holder: Holder) {
        if std::mem::replace(&mut self.messages[key].holder, holder) == Holder::Matcher {
            let [by_tag, by_peer] = self.matcher.release(key);
            // The oldest is offered first, and so pushed last.
            self.changed
                .extend([by_tag.filter(|_| by_tag != by_peer), by_peer].into_iter().flatten());
        }
    }

    /// Has a receive whose message was revoked wait again, at its old place. One from a claim fails,
    /// as does one that the program has tried to cancel.
    pub(super) fn rewind(&mut self, receive: RequestKey, cause: Error) {
        let pattern = self.matcher.pattern(receive);
        self.requests.untie(receive);
        let entry = &mut self.requests.table[receive];
        if pattern == Self::CLAIMED || entry.is_unwanted {
            return self.requests.end(receive, Some(cause));
        }
        entry.peer = entry.peer.take().filter(|_| pattern.peer != PeerKey::ANY);
        (entry.size, entry.remaining) = (entry.buffer.len() as u64, entry.buffer.len() as u64);
        (entry.tag, entry.state, entry.is_matched) = (pattern.tag, RequestState::Waiting, false);
        if let Err(cause) = self.seek(receive) {
            self.requests.end(receive, Some(cause));
        }
    }

    /// The pattern of a receive that was given its message, which fits no other.
    const CLAIMED: Pattern = Pattern { peer: PeerKey(u64::MAX), tag: 0 };

    /// Gives a claimed message to a new receive.
    pub(crate) fn receive_claimed(&mut self, receive: RequestKey, claim: MessageKey) -> Result<()> {
        self.claimed(claim)?;
        self.matcher.enrol(receive, Self::CLAIMED);
        self.messages[claim].holder = Holder::Receive(receive);
        self.requests.news.push(News::All(Topic::Claim(claim.number())));
        self.fill(receive, claim);
        self.settle();
        Ok(())
    }

    /// It is an error unless the message is there, and is a claim's.
    #[inline]
    pub(super) fn claimed(&self, claim: MessageKey) -> Result<()> {
        let closed = || Error::new(ErrorKind::Closed, "receive", "the claim is closed");
        self.messages
            .get(claim)
            .filter(|it| it.holder == Holder::Claim)
            .map(drop)
            .ok_or_else(closed)
    }

    /// Puts a claimed message back, as it is too long for its taker, and returns the error that says so.
    pub(crate) fn restore(&mut self, claim: MessageKey) -> Error {
        if let Err(cause) = self.claimed(claim) {
            return cause;
        }
        let message = &mut self.messages[claim];
        let error = message.too_long();
        (message.holder, message.is_reported) = (Holder::Matcher, true);
        self.changed.extend(self.matcher.restore(claim).into_iter().flatten().chain([claim]));
        self.settle();
        error
    }
}
