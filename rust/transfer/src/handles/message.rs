//! Tagged messages: sending, receiving and looking ahead.

use std::fmt;
use std::time::Duration;

use super::{Peer, Request, Worker};
use crate::engine::{Sent, Work};
use crate::handles::worker::timed_out;
use crate::protocol::{MessageKey, OnMatch, Topic};
use crate::types::{Buffer, RequestKey, Result, SendMode};
use crate::waiting::Locked;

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
    message: MessageKey,
}

impl Claim {
    pub(crate) fn new(peer: Peer, tag: u64, len: u64, message: MessageKey) -> Self {
        Self { envelope: Envelope { peer, tag, len }, message }
    }

    /// What is known of it.
    pub fn envelope(&self) -> &Envelope {
        &self.envelope
    }

    /// Starts to receive it.
    pub fn start_receive(self, into: impl Into<Buffer>) -> Request {
        Request::start(
            &self.envelope.peer.worker,
            Work::ReceiveClaimed(self.message.number()),
            into.into(),
        )
    }

    /// Receives it into a new vector of its length.
    pub fn receive(self) -> Result<Message> {
        self.receive_within(None)
    }

    /// As [`receive`](Self::receive). After `timeout` it is an error, and the claim still holds.
    pub fn receive_within(&self, timeout: Option<Duration>) -> Result<Message> {
        let (Envelope { peer, tag, .. }, topic) =
            (&self.envelope, Topic::Claim(self.message.number()));
        let bytes =
            peer.worker.core().lock().wait_for(topic, timeout, |it| it.take_claimed(self.message));
        let bytes = bytes.ok_or_else(|| timed_out("receive", timeout))??;
        Ok(Message { peer: peer.clone(), tag: *tag, bytes })
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let mut engine = self.envelope.peer.worker.core().lock();
        engine.protocol.discard(self.message);
        engine.flush(false);
    }
}

impl fmt::Debug for Claim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Claim").field(&self.envelope).finish()
    }
}

impl Locked<'_> {
    /// Waits for a request that has no handle. Returns false if it was withdrawn after `timeout`.
    #[inline]
    fn await_or_withdraw(&mut self, request: RequestKey, timeout: Option<Duration>) -> bool {
        let topic = Topic::Request(request.number());
        self.wait_until(topic, timeout);
        self.holds(topic) || !self.withdraw(request)
    }
}

impl Worker {
    /// Starts to receive the oldest message with this tag, or [`ANY_TAG`](crate::ANY_TAG), from any peer.
    ///
    /// It takes only a message that is here whole, so that no one peer can hold it up. A long one is
    /// therefore copied once more than if the receive named its peer. One that is too long fails the
    /// receive, and is consumed.
    #[inline]
    pub fn start_receive(&self, tag: u64, into: impl Into<Buffer>) -> Request {
        Request::start(self, Work::Receive(None, tag), into.into())
    }

    /// Waits up to `timeout` for a message from any peer, and receives it whatever its length. After a
    /// timeout, one that had begun to cross is there for the next receive.
    pub fn receive(&self, tag: u64, timeout: Option<Duration>) -> Result<Message> {
        self.receive_from(None, tag, timeout)
    }

    /// Looks at the message that a receive from any peer would take, or gives `None` after `timeout`.
    pub fn peek(&self, tag: u64, timeout: Option<Duration>) -> Result<Option<Envelope>> {
        self.peek_from(None, tag, timeout)
    }

    /// As [`peek`](Self::peek), and keeps the message for the caller.
    pub fn claim(&self, tag: u64, timeout: Option<Duration>) -> Result<Option<Claim>> {
        self.claim_from(None, tag, timeout)
    }

    #[inline]
    fn look(
        &self,
        engine: &mut Locked<'_>,
        (from, tag, on_match): (Option<&Peer>, u64, OnMatch),
        timeout: Option<Duration>,
    ) -> Result<Option<(Envelope, MessageKey)>> {
        let request =
            engine.start_or_fail(Work::Look(from, tag, on_match, u64::MAX), Buffer::default());
        if !engine.await_or_withdraw(request, timeout) {
            return Ok(None);
        }
        let message = engine.protocol.requests.table[request].message;
        let found = self.take_outcome(engine, request)?;
        Ok(found.peer.map(|peer| (Envelope { peer, tag: found.tag, len: found.len }, message)))
    }

    fn receive_from(
        &self,
        from: Option<&Peer>,
        tag: u64,
        timeout: Option<Duration>,
    ) -> Result<Message> {
        let engine = &mut self.core().lock();
        let found = self.look(engine, (from, tag, OnMatch::Whole), timeout)?;
        let (Envelope { peer, tag, .. }, message) =
            found.ok_or_else(|| timed_out("receive", timeout))?;
        Ok(Message { peer, tag, bytes: engine.take_claimed(message).expect("it is whole")? })
    }

    fn peek_from(
        &self,
        from: Option<&Peer>,
        tag: u64,
        timeout: Option<Duration>,
    ) -> Result<Option<Envelope>> {
        let found = self.look(&mut self.core().lock(), (from, tag, OnMatch::Peek), timeout)?;
        Ok(found.map(|(envelope, _)| envelope))
    }

    fn claim_from(
        &self,
        from: Option<&Peer>,
        tag: u64,
        timeout: Option<Duration>,
    ) -> Result<Option<Claim>> {
        let found = self.look(&mut self.core().lock(), (from, tag, OnMatch::Claim), timeout)?;
        Ok(found.map(|(envelope, message)| Claim { envelope, message }))
    }
}

impl Peer {
    /// Starts to send a message. Messages to one peer never overtake each other.
    #[inline]
    pub fn start_send(&self, tag: u64, from: impl Into<Buffer>, mode: SendMode) -> Request {
        Request::start(&self.worker, Work::Send(self, tag, mode), from.into())
    }

    /// Sends `bytes` in the standard mode, and waits until they have left.
    #[inline]
    pub fn send(&self, tag: u64, bytes: &[u8]) -> Result<()> {
        self.send_within(tag, bytes, None)
    }

    /// As [`send`](Self::send). After `timeout` it is an error, and the message is never received.
    #[inline]
    pub fn send_within(&self, tag: u64, bytes: &[u8], timeout: Option<Duration>) -> Result<()> {
        let copy = |room: &mut [u8]| {
            room.copy_from_slice(bytes);
            Ok(())
        };
        let sent =
            self.worker.core().lock().try_send(&self.identity, (tag, bytes.len()), false, copy);
        if let Some(Sent::Posted) = sent {
            Ok(())
        } else {
            self.send_slowly(sent, tag, bytes, timeout)
        }
    }

    #[inline(never)]
    fn send_slowly(
        &self,
        sent: Option<Sent>,
        tag: u64,
        bytes: &[u8],
        timeout: Option<Duration>,
    ) -> Result<()> {
        let copy = if sent.is_none() { bytes.to_vec() } else { Vec::new() };
        let engine = &mut self.worker.core().lock();
        let request = match sent {
            Some(Sent::Held(request)) => request,
            _ => engine.start_or_fail(Work::RevocableSend(self, tag), copy.into()),
        };
        if !engine.await_or_withdraw(request, timeout) {
            return Err(timed_out("send", timeout));
        }
        self.worker.take_outcome(engine, request).map(drop).map_err(Into::into)
    }

    /// As [`Worker::start_receive`], from this peer only. A long message goes straight to the buffer.
    #[inline]
    pub fn start_receive(&self, tag: u64, into: impl Into<Buffer>) -> Request {
        Request::start(&self.worker, Work::Receive(Some(self), tag), into.into())
    }

    /// As [`Worker::receive`], from this peer only.
    pub fn receive(&self, tag: u64, timeout: Option<Duration>) -> Result<Message> {
        self.worker.receive_from(Some(self), tag, timeout)
    }

    /// As [`Worker::peek`], from this peer only. It is an error if the peer has gone and none is left.
    pub fn peek(&self, tag: u64, timeout: Option<Duration>) -> Result<Option<Envelope>> {
        self.worker.peek_from(Some(self), tag, timeout)
    }

    /// As [`Worker::claim`], from this peer only.
    pub fn claim(&self, tag: u64, timeout: Option<Duration>) -> Result<Option<Claim>> {
        self.worker.claim_from(Some(self), tag, timeout)
    }
}
