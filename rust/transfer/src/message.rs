//! Tagged messages: sending, receiving and looking ahead.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::link::{Identity, Unexpected};
use crate::matching::Pattern;
use crate::worker::timed_out;
use crate::{Buffer, Peer, Request, Result, Worker, space};

/// When a send has finished.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum SendMode {
    /// Once its buffer can be used again. Above 4 KiB, that is once a receive has taken it.
    #[default]
    Standard,
    /// Once a receive has matched it.
    Synchronous,
    /// At once, as it is copied into the [attached](Worker::attach_send_space) space. It fails if that has no room.
    Buffered,
}

/// What is known of a message before it is received.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Envelope {
    /// Its sender.
    pub peer: Peer,
    /// Its tag.
    pub tag: u64,
    /// Its length in bytes.
    pub len: u64,
}

/// A message that was received whole.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Message {
    /// Its sender.
    pub peer: Peer,
    /// Its tag.
    pub tag: u64,
    /// What it says.
    pub bytes: Vec<u8>,
}

/// A message that no other receive can take. Dropping it discards the message, and releases its sender.
///
/// `Send` and `Sync`.
pub struct Claim {
    envelope: Envelope,
    message: Option<Unexpected>,
}

impl Claim {
    /// What is known of it.
    pub fn envelope(&self) -> &Envelope {
        &self.envelope
    }

    /// Starts to receive it.
    pub fn start_receive(mut self, into: impl Into<Buffer>) -> Request {
        let (message, buffer) = (self.message.take().expect("only this takes it"), into.into());
        Request::start(&self.envelope.peer.worker, |engine| {
            engine.receive_claimed(&message, buffer)
        })
    }

    /// Receives it into a new vector of its length.
    pub fn receive(self) -> Result<Message> {
        let Envelope { peer, tag, len } = self.envelope.clone();
        let received = self.start_receive(space::allocate("receive", len)?).finish()?;
        Ok(Message { peer, tag, bytes: received.buffer.into_vec() })
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.message
            .take()
            .inspect(|message| self.envelope.peer.worker.core().lock().discard(message));
    }
}

impl fmt::Debug for Claim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Claim").field(&self.envelope).finish()
    }
}

impl Worker {
    /// Starts to receive the oldest message with this tag, or [`ANY_TAG`](crate::ANY_TAG), from any peer.
    ///
    /// A message that is too long fails the receive, and is consumed.
    #[inline]
    pub fn start_receive(&self, tag: u64, into: impl Into<Buffer>) -> Request {
        let buffer = into.into();
        Request::start(self, |engine| engine.receive(None, tag, buffer))
    }

    /// Waits up to `timeout` for a message from any peer, and receives it whatever its length. A long
    /// message that has begun to cross is awaited whole.
    pub fn receive(&self, tag: u64, timeout: Option<Duration>) -> Result<Message> {
        self.claim(tag, timeout)?.ok_or_else(|| timed_out("receive", timeout))?.receive()
    }

    /// Looks at the message that a receive from any peer would take, or gives `None` after `timeout`.
    pub fn peek(&self, tag: u64, timeout: Option<Duration>) -> Result<Option<Envelope>> {
        self.peek_from(None, tag, timeout)
    }

    /// As [`peek`](Self::peek), and keeps the message for the caller.
    pub fn claim(&self, tag: u64, timeout: Option<Duration>) -> Result<Option<Claim>> {
        self.claim_from(None, tag, timeout)
    }

    fn envelope(&self, Unexpected { peer, message }: &Unexpected) -> Envelope {
        Envelope { peer: self.peer(Arc::clone(peer)), tag: message.tag, len: message.len }
    }

    fn peek_from(
        &self,
        from: Option<&Identity>,
        tag: u64,
        timeout: Option<Duration>,
    ) -> Result<Option<Envelope>> {
        let pattern = Pattern { peer: from.map(|peer| peer.serial), tag };
        self.wait_for(from, timeout, |engine| {
            engine.common.matcher.peek(pattern).map(|it| self.envelope(it))
        })
    }

    fn claim_from(
        &self,
        from: Option<&Identity>,
        tag: u64,
        timeout: Option<Duration>,
    ) -> Result<Option<Claim>> {
        let pattern = Pattern { peer: from.map(|peer| peer.serial), tag };
        let message =
            self.wait_for(from, timeout, |engine| engine.common.matcher.take_message(pattern))?;
        Ok(message
            .map(|message| Claim { envelope: self.envelope(&message), message: Some(message) }))
    }
}

impl Peer {
    /// Starts to send a message. Messages to one peer never overtake each other.
    #[inline]
    pub fn start_send(&self, tag: u64, from: impl Into<Buffer>, mode: SendMode) -> Request {
        let buffer = from.into();
        Request::start(&self.worker, |engine| engine.send(&self.identity, tag, buffer, mode))
    }

    /// Sends a copy of `bytes` in the standard mode, and waits until that has finished.
    pub fn send(&self, tag: u64, bytes: &[u8]) -> Result<()> {
        self.start_send(tag, bytes.to_vec(), SendMode::Standard).wait(None)
    }

    /// As [`Worker::start_receive`], from this peer only.
    #[inline]
    pub fn start_receive(&self, tag: u64, into: impl Into<Buffer>) -> Request {
        let buffer = into.into();
        Request::start(&self.worker, |engine| engine.receive(Some(&self.identity), tag, buffer))
    }

    /// As [`Worker::receive`], from this peer only.
    pub fn receive(&self, tag: u64, timeout: Option<Duration>) -> Result<Message> {
        self.claim(tag, timeout)?.ok_or_else(|| timed_out("receive", timeout))?.receive()
    }

    /// As [`Worker::peek`], from this peer only. It is an error if the peer has gone and none is left.
    pub fn peek(&self, tag: u64, timeout: Option<Duration>) -> Result<Option<Envelope>> {
        self.worker.peek_from(Some(&self.identity), tag, timeout)
    }

    /// As [`Worker::claim`], from this peer only.
    pub fn claim(&self, tag: u64, timeout: Option<Duration>) -> Result<Option<Claim>> {
        self.worker.claim_from(Some(&self.identity), tag, timeout)
    }
}
