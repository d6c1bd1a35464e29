//! Gives a matched message's bytes to the program, and its credits back to its sender.

use std::sync::Arc;

use super::message::{Body, Holder, Message};
use super::{Entry, Kind, MessageKey, News, PeerKey, Protocol, Queue, Topic};
use crate::types::wire::Frame;
use crate::types::{Error, ErrorKind, PeerReport, RequestKey, RequestState, Result};

/// Notes in a receive which message it has. It is an error if that does not fit.
#[inline]
pub(super) fn admit(entry: &mut Entry, tag: u64, len: u64) -> Result<()> {
    let room = std::mem::replace(&mut entry.size, len);
    (entry.tag, entry.remaining, entry.is_matched) = (tag, len, true);
    if len <= room {
        return Ok(());
    }
    let detail = format_args!("the message has {len} bytes, and the buffer room for {room}");
    Err(Error::new(ErrorKind::Truncated, "receive", detail)
        .with_remedy("Probe for a message's length before receiving it"))
}

impl Protocol {
    /// Begins to fill a receive from the message that it has been given.
    pub(super) fn fill(&mut self, receive: RequestKey, key: MessageKey) {
        let (entry, message) = (&mut self.requests.table[receive], &mut self.messages[key]);
        entry.peer.get_or_insert_with(|| Arc::clone(&message.peer));
        let so_far = match &message.body {
            Body::Lost(cause) => Err(cause.clone()),
            _ => admit(entry, message.tag, message.len),
        };
        if let Err(cause) = so_far {
            self.refuse(key);
            return self.requests.end(receive, Some(cause));
        }
        (entry.state, entry.message) = (RequestState::Moving, key);
        let (bytes, peer) = (std::mem::take(&mut message.bytes), message.peer.key);
        if !message.is_whole() {
            self.requests.tie(receive);
        }
        match (&message.body, self.sessions.list(peer)) {
            (&Body::Waiting(Some(source)), Some(session)) => {
                message.body = Body::Reading;
                self.requests.table[receive].extra().remote = Some(source);
                session.place(receive, Some(Queue::Job), &mut self.requests);
            }
            (Body::Waiting(None), Some(session)) => {
                message.body = Body::Coming;
                session.control.push_back(Frame::Pull { cookie: message.cookie });
            }
            _ => self.place(receive, key, &bytes),
        }
    }

    /// Copies a message's next bytes to its receive, which ends with the last.
    #[inline]
    pub(super) fn place(&mut self, receive: RequestKey, key: MessageKey, bytes: &[u8]) {
        let entry = &mut self.requests.table[receive];
        let written = entry.buffer.write((entry.size - entry.remaining) as usize, bytes);
        entry.remaining -= bytes.len() as u64;
        match written {
            Ok(()) if entry.remaining > 0 => return,
            Ok(()) => drop(self.retire(key, PeerReport::Received)),
            Err(_) => self.refuse(key),
        }
        self.requests.end(receive, written.err());
    }

    /// Drops a message that the program will not have, and releases its sender.
    pub(super) fn refuse(&mut self, key: MessageKey) {
        let message = &mut self.messages[key];
        message.owes_done |= !message.is_whole();
        // The sender would close its memory under the read.
        if matches!(message.body, Body::Reading) {
            return self.unhold(key, Holder::Nobody);
        }
        self.retire(key, PeerReport::TooLong);
    }

    /// Forgets a message, and tells its sender of that if it waits.
    #[inline]
    pub(super) fn retire(&mut self, key: MessageKey, report: PeerReport) -> Message {
        self.unhold(key, Holder::Nobody);
        let mut message = self.messages.remove(key).expect("it was just found");
        self.fetches.forget(&mut message);
        message.weigh(false);
        match self.sessions.list(message.peer.key) {
            Some(session) => {
                session.credits.envelopes.free(1);
                session.credits.budget.free(message.charged);
                if !matches!(message.body, Body::Whole | Body::Lost(_)) {
                    session.offers.remove(&message.cookie);
                }
                if message.owes_done {
                    session.control.push_back(Frame::Done { cookie: message.cookie, report });
                }
            }
            None => self.leftovers -= message.left,
        }
        message
    }

    /// The last of a message's bytes have come to the worker's own memory.
    pub(super) fn complete(&mut self, key: MessageKey) {
        let message = &mut self.messages[key];
        self.fetches.note_whole(message);
        message.body = Body::Whole;
        if let Some(session) = self.sessions.list(message.peer.key) {
            session.offers.remove(&message.cookie);
            if message.owes_done && !message.is_synchronous && message.holder != Holder::Nobody {
                let report = PeerReport::Received;
                session.control.push_back(Frame::Done { cookie: message.cookie, report });
                message.owes_done = false;
            }
        }
        match message.holder {
            Holder::Matcher => self.changed.push(key),
            Holder::Claim => self.requests.settle_claim(key),
            Holder::Receive(receive) => {
                let bytes = std::mem::take(&mut message.bytes);
                self.place(receive, key, &bytes);
            }
            Holder::Nobody => drop(self.retire(key, PeerReport::TooLong)),
        }
    }

    /// Accounts for the `bytes` that a completed read or write of a request has moved.
    #[inline]
    pub(crate) fn note_moved(&mut self, request: RequestKey, bytes: u64) {
        let entry = &self.requests.table[request];
        match (entry.kind, entry.remaining) {
            (Kind::Put, _) => self.requests.settle(request),
            (Kind::Get, 0) => {
                let session = self.sessions.get(PeerKey::of(entry.peer.as_deref()));
                session.into_iter().for_each(|it| it.announce(request, &mut self.requests));
                self.requests.settle(request);
            }
            (_, 0) => self.note_read(request),
            (Kind::Fetch, _) => self.fetches.note_bytes(bytes),
            _ => {}
        }
    }

    /// The device has read all of a message, for its receive or for a fetch.
    fn note_read(&mut self, request: RequestKey) {
        let entry = &mut self.requests.table[request];
        let key = entry.message;
        match self.messages.get_mut(key) {
            Some(message) if message.holder == Holder::Receive(request) => {
                self.retire(key, PeerReport::Received);
            }
            Some(message) => {
                message.bytes = std::mem::take(&mut entry.buffer).into_vec();
                self.complete(key);
            }
            None => {}
        }
        self.requests.end(request, None);
        self.settle();
    }

    /// A claimed message's bytes, or `None` while they are on their way.
    #[inline]
    pub(crate) fn take_claimed(&mut self, claim: MessageKey) -> Result<Option<Vec<u8>>> {
        if !self.fetch_claimed(claim)? {
            return Ok(None);
        }
        let Message { peer, len, bytes, .. } = self.retire(claim, PeerReport::Received);
        peer.count_received(len);
        self.settle();
        Ok(Some(bytes))
    }

    /// Returns whether a claimed message is here whole, and otherwise asks for it.
    #[inline]
    pub(crate) fn fetch_claimed(&mut self, claim: MessageKey) -> Result<bool> {
        self.claimed(claim)?;
        self.start_fetch(claim);
        match &self.messages[claim] {
            Message { body: Body::Lost(cause), .. } => Err(cause.clone()),
            message if message.is_huge => Err(message.too_long()),
            message => Ok(message.is_whole()),
        }
    }

    /// Whether `take_claimed` would do more than wait.
    pub(crate) fn is_claim_settled(&self, claim: MessageKey) -> bool {
        self.messages.get(claim).is_none_or(|message| {
            message.holder != Holder::Claim || matches!(message.body, Body::Whole | Body::Lost(_))
        })
    }

    /// Drops a claimed message, unless it has been taken.
    pub(crate) fn discard(&mut self, claim: MessageKey) {
        if self.claimed(claim).is_ok() {
            self.refuse(claim);
            self.requests.news.push(News::All(Topic::Claim(claim.number())));
            self.settle();
        }
    }
}
