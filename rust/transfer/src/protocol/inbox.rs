//! Acts on one peer's frames, and trusts nothing in them.

use std::sync::Arc;

use super::delivery::admit;
use super::matcher::Pattern;
use super::message::{Body, Fetch, Holder, Message};
use super::session::Session;
use super::{Arrived, Identity, Kind, MessageKey, OnMatch, Protocol};
use crate::types::wire::{self, EAGER, Frame, Garbled, Payload};
use crate::types::{Error, ErrorKind, Id, NoticeKind, PeerReport, Result};

const UNASKED: Garbled = Garbled("it sent bytes of a message that nobody asked or paid for");

impl Protocol {
    /// Returns how many messages the packet began. An error ends the connection.
    #[inline]
    pub(crate) fn read_packet(&mut self, peer: &Arc<Identity>, packet: &[u8]) -> Result<u32> {
        let (grant, mut frames) = wire::read_grant(packet)?;
        self.sessions.list(peer.key).ok_or(Garbled("it spoke first"))?.note_packet(grant)?;
        let mut messages = 0;
        while !frames.is_empty() {
            let (frame, payload) = Frame::read(&mut frames)?;
            messages += u32::from(matches!(frame, Frame::Message { .. } | Frame::Offer { .. }));
            match frame {
                Frame::Message { tag, cookie } => self.hear_message(peer, tag, cookie, payload)?,
                Frame::Notice(direction) => {
                    self.session(peer).credits.notices.charge(1)?;
                    let (kind, peer) = (NoticeKind::remote(direction), Arc::clone(peer));
                    self.requests.announce(Arrived {
                        kind,
                        id: Id::new(payload)?,
                        peer,
                        error: None,
                    });
                }
                _ => self.hear(peer, frame, payload)?,
            }
            self.settle();
        }
        Ok(messages)
    }

    #[inline]
    fn session(&mut self, peer: &Identity) -> &mut Session {
        self.sessions.get(peer.key).expect("its packet is being read")
    }

    #[inline]
    fn hear_message(
        &mut self,
        peer: &Arc<Identity>,
        tag: u64,
        cookie: u64,
        bytes: &[u8],
    ) -> Result<(), Garbled> {
        let (len, credits) = (bytes.len() as u64, &mut self.session(peer).credits);
        credits.envelopes.charge(1).and_then(|()| credits.budget.charge(len))?;
        let label = Pattern { peer: peer.key, tag };
        let is_discarded = self.is_discarded(label);
        let receive = self.matcher.receive_for(label, None, |_| !is_discarded);
        let fills =
            |it: &_| cookie == 0 && self.requests.table[*it].kind == Kind::Receive(OnMatch::Fill);
        let Some(receive) = receive.filter(fills) else {
            let (bytes, waits) = (bytes.to_vec(), cookie != 0);
            let mut message = Message::new(peer, tag, len, cookie, Body::Whole);
            message.weigh(true);
            let key = self.hold(Message {
                bytes,
                charged: len,
                is_synchronous: waits,
                owes_done: waits,
                ..message
            });
            if is_discarded {
                self.drop_discarded(key);
            }
            return Ok(());
        };
        self.matcher.withdraw(receive);
        let entry = &mut self.requests.table[receive];
        entry.peer.get_or_insert_with(|| Arc::clone(peer));
        let written = admit(entry, tag, len).and_then(|()| entry.buffer.write(0, bytes));
        entry.remaining = if written.is_ok() { 0 } else { len };
        self.requests.end(receive, written.err());
        let credits = &mut self.session(peer).credits;
        credits.envelopes.free(1);
        credits.budget.free(len);
        Ok(())
    }

    fn hold(&mut self, message: Message) -> MessageKey {
        let session = self.session(&message.peer);
        if let Some(limit) = session.credits.envelopes.filled_limit()
            && !std::mem::replace(&mut session.has_warned, true)
        {
            tracing::warn!(
                "{limit} messages from {} wait for a receive, and its further ones now wait behind them. \
                 Receive these, or raise the worker's message budget",
                message.peer.address
            );
        }
        let label = Pattern { peer: message.peer.key, tag: message.tag };
        let key = self.messages.insert(message);
        self.matcher.hold(key, label);
        self.changed.push(key);
        key
    }

    #[inline(never)]
    fn hear(&mut self, peer: &Arc<Identity>, frame: Frame, bytes: &[u8]) -> Result<(), Garbled> {
        let session = self.sessions.get(peer.key).expect("its packet is being read");
        match frame {
            Frame::Offer { tag, cookie, len, is_synchronous, payload } => {
                session.credits.envelopes.charge(1)?;
                if session.offers.contains_key(&cookie) {
                    return Err(Garbled("it offered a message twice"));
                }
                let source = if let Payload::At(source) = payload { Some(source) } else { None };
                let message = Message::new(peer, tag, len, cookie, Body::Waiting(source));
                let owes_done = is_synchronous || source.is_some();
                let key = self.hold(Message { is_synchronous, owes_done, ..message });
                self.session(peer).offers.insert(cookie, key);
                if self.is_discarded(Pattern { peer: peer.key, tag }) {
                    self.drop_discarded(key);
                }
                if payload == Payload::Follows {
                    return self.hear(peer, Frame::Push { cookie, len }, &[]);
                }
            }
            Frame::Push { cookie, len } => {
                session.credits.budget.charge(len)?;
                let Some(&key) = session.offers.get(&cookie) else {
                    session.credits.budget.free(len);
                    return Ok(());
                };
                let message = &mut self.messages[key];
                let is_in_pieces = matches!(message.body, Body::Waiting(None) | Body::Coming);
                if !is_in_pieces || message.charged > 0 || message.len != len || len > EAGER {
                    return Err(UNASKED);
                }
                (message.body, message.charged) = (Body::Coming, len);
                message.weigh(!matches!(message.holder, Holder::Receive(_)));
                self.changed.push(key);
            }
            Frame::Piece { cookie } => {
                if let Some(&key) = session.offers.get(&cookie) {
                    self.hear_piece(key, bytes)?;
                }
            }
            Frame::Revoke { cookie } => {
                if let Some(&key) = session.offers.get(&cookie) {
                    self.hear_revoke(key)?;
                }
            }
            Frame::Greeting(terms) => session.hear_greeting(terms),
            Frame::Goodbye => session.has_said_goodbye = true,
            Frame::Pull { cookie } => session.hear_pull(cookie, &mut self.requests)?,
            Frame::Done { cookie, report } => {
                session.hear_done(cookie, report, &mut self.requests)?
            }
            Frame::Message { .. } | Frame::Notice(_) => unreachable!("`read_packet` takes those"),
        }
        Ok(())
    }

    fn hear_piece(&mut self, key: MessageKey, bytes: &[u8]) -> Result<(), Garbled> {
        let message = &mut self.messages[key];
        if !matches!(message.body, Body::Coming)
            || bytes.len() as u64 > message.len - message.filled
        {
            return Err(UNASKED);
        }
        message.filled += bytes.len() as u64;
        if message.fetch != Fetch::None {
            self.fetches.note_bytes(bytes.len() as u64);
        }
        if let Holder::Receive(receive) = message.holder {
            self.place(receive, key, bytes);
            return Ok(());
        }
        message.bytes.reserve_exact(message.len as usize - message.bytes.len());
        message.bytes.extend_from_slice(bytes);
        if message.filled == message.len {
            self.complete(key);
        }
        Ok(())
    }

    fn hear_revoke(&mut self, key: MessageKey) -> Result<(), Garbled> {
        let message = &self.messages[key];
        if !matches!(message.body, Body::Waiting(None) | Body::Coming) {
            return Err(Garbled("it revoked a message that may be being read"));
        }
        let detail = format_args!("{} has taken its message back", message.peer.address);
        self.lose(key, Error::new(ErrorKind::Cancelled, "receive", detail), true);
        Ok(())
    }

    /// A message will never be whole. Its receive waits again if it `may_rewind`.
    pub(super) fn lose(&mut self, key: MessageKey, cause: Error, may_rewind: bool) {
        let message = &mut self.messages[key];
        message.owes_done = false;
        if message.holder == Holder::Claim {
            self.fetches.forget(message);
            self.sessions.get(message.peer.key).map(|it| it.offers.remove(&message.cookie));
            (message.body, message.bytes) = (Body::Lost(cause), Vec::new());
            message.weigh(false);
            return self.requests.settle_claim(key);
        }
        let holder = message.holder;
        self.retire(key, PeerReport::TooLong);
        if let (Holder::Receive(receive), true) = (holder, may_rewind) {
            self.rewind(receive, cause);
        }
    }
}
