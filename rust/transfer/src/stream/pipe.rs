//! The bytes of one connection, in both directions. Nothing here blocks or reads a clock.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::ops::Range;

use ferroverbs::cm::ConnectionId;
use ferroverbs::raw::Stopped;
use ferroverbs::{Notify, Refusal, RemoteAddress, Status};
use rustix::io::Errno;

use super::Ready;
use super::outbox::Outbox;
use super::queues::{MOST_COMPLETIONS, Outcome, Queues};
use super::wire::{CREDITS_WORTH_SENDING, Ends, HEADER, Header, Terms, WINDOW};
use crate::protocol::Account;
use crate::types::wire::Garbled;
use crate::types::{Error, ErrorKind, Result};

/// A long write is posted in lists of about so many bytes, which are then still in the cache.
const WORTH_POSTING: usize = 128 << 10;

pub(super) struct Pipe {
    // Declared first, so that the queue pair goes before its id.
    pub(super) queues: Queues,
    id: ConnectionId,
    peer: SocketAddr,
    pulse: RemoteAddress,
    credits: Account,
    outbox: Outbox,
    /// The slots that have unread bytes, and where those are.
    inbox: VecDeque<(usize, Range<usize>)>,
    /// What the program has ended, what the peer has been told of that, and what the peer has ended.
    own: Ends,
    told: Ends,
    theirs: Ends,
    /// Whether the program has shut the input down.
    discards: bool,
    /// How many packets have come, and how many with bytes have been read and posted.
    pub(super) heard: u64,
    pub(super) read: u64,
    pub(super) posted: u64,
    /// The number of the probe that follows the last packet.
    farewell: Option<u64>,
    /// Why the connection has ended, even if that was in good order.
    ended: Option<Error>,
}

pub(super) fn error(errno: Errno, verb: &'static str, detail: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Connection, verb, detail).with_errno(errno.raw_os_error())
}

impl Pipe {
    /// The id is connected, or about to be.
    pub(super) fn new(queues: Queues, id: ConnectionId, peer: SocketAddr, theirs: Terms) -> Self {
        Self {
            outbox: Outbox::new(queues.ring_size(), queues.payload.min(theirs.payload())),
            queues,
            id,
            peer,
            pulse: theirs.pulse(),
            credits: Account::new(WINDOW as u32, WINDOW as u32),
            inbox: VecDeque::new(),
            own: Ends::empty(),
            told: Ends::empty(),
            theirs: Ends::empty(),
            discards: false,
            heard: 0,
            read: 0,
            posted: 0,
            farewell: None,
            ended: None,
        }
    }

    pub(super) fn id(&self) -> &ConnectionId {
        &self.id
    }

    /// Sends the client's first packet. On iWARP the server may not speak before.
    pub(super) fn greet(&mut self) {
        self.add_packet(None);
        self.submit();
    }

    /// Asks for a sign of life, unless the send queue is full.
    pub(super) fn probe(&mut self) {
        if self.ended.is_none() && self.queues.has_room() {
            self.queues.add_probe(self.pulse);
            self.submit();
        }
    }

    /// Takes what has come, and sends what that allows.
    #[inline]
    pub(super) fn drive(&mut self) {
        if self.ended.is_none() {
            match self.take_completions() {
                Ok(true) => self.flush(),
                Ok(false) => {}
                Err(cause) => self.end(cause),
            }
        }
    }

    /// Returns whether there were any.
    #[inline]
    fn take_completions(&mut self) -> Result<bool> {
        let mut was_busy = false;
        for _ in 0..=MOST_COMPLETIONS {
            let (has_more, mut failure) = (self.queues.poll()?, None);
            while let Some(outcome) = self.queues.next_outcome() {
                was_busy = true;
                match outcome {
                    Outcome::Packet { slot, len } => {
                        self.hear(slot, len).map_err(|it| self.garbled(it))?
                    }
                    Outcome::Retired => {}
                    // A packet may have come behind a send that has failed.
                    Outcome::Failed(status) => failure = failure.or(Some(status)),
                }
            }
            if let Some(status) = failure.filter(|_| self.ended.is_none()) {
                return Err(self.lost(status));
            } else if !has_more {
                return Ok(was_busy);
            }
        }
        // Nothing was sent meanwhile, so a peer that keeps the rules has run out. What is left would wake nobody.
        Err(self.garbled(Garbled("it sends packets without end")))
    }

    #[inline]
    fn hear(&mut self, slot: usize, len: usize) -> Result<(), Garbled> {
        let Header { credits, ends } = Header::read(self.queues.slot(slot, 0..len.min(HEADER)))?;
        self.credits.receive(credits.into())?;
        self.outbox.reclaim(credits.into());
        if len == HEADER {
            // If the connection has ended, the completions say so.
            let _ = self.queues.repost(slot);
        } else if self.theirs.contains(Ends::FINISHED) {
            return Err(Garbled("it wrote after its end"));
        } else {
            self.credits.charge(1)?;
            self.inbox.push_back((slot, HEADER..len));
            if self.discards {
                self.free_slot();
            }
        }
        (self.theirs, self.heard) = (self.theirs | ends, self.heard + 1);
        Ok(())
    }

    /// Posts the oldest slot again, for which the peer is then owed a credit.
    #[inline]
    fn free_slot(&mut self) {
        if let Some((slot, _)) = self.inbox.pop_front() {
            // As above.
            let _ = self.queues.repost(slot);
            self.credits.free(1);
            self.read += 1;
        }
    }

    /// Posts all that can leave.
    #[inline]
    pub(super) fn flush(&mut self) {
        if self.ended.is_some() {
            return;
        }
        let is_wanted = !self.theirs.contains(Ends::CLOSED);
        while is_wanted
            && self.queues.has_room()
            && self.credits.has(1)
            && let Some(packet) = self.outbox.take_unposted()
        {
            self.credits.spend(1);
            self.posted += 1;
            self.add_packet(Some(packet));
        }
        let owes_credits = self.credits.owed() as usize >= CREDITS_WORTH_SENDING;
        if (owes_credits || self.tellable() != self.told) && self.queues.has_room() {
            self.add_packet(None);
        }
        if self.told.is_all() && self.farewell.is_none() && self.queues.has_room() {
            self.queues.add_probe(self.pulse);
            self.farewell = Some(self.queues.sent);
        }
        self.submit();
    }

    /// The end of the output comes behind its last bytes, unless the peer wants none of them.
    #[inline]
    fn tellable(&self) -> Ends {
        let has_more = self.outbox.has_unposted() && !self.theirs.contains(Ends::CLOSED);
        if has_more { self.own - Ends::FINISHED } else { self.own }
    }

    #[inline]
    fn add_packet(&mut self, packet: Option<Range<usize>>) {
        self.told = self.tellable();
        let credits = self.credits.repay(u8::MAX.into()) as u8;
        self.queues.add_packet(Header { credits, ends: self.told }, packet);
    }

    #[inline]
    fn submit(&mut self) {
        match self.queues.submit() {
            Ok(()) => {}
            Err(Stopped { reason: Refusal::Ended, .. }) => self.end(self.lost(Status::Flushed)),
            Err(Stopped { reason, .. }) => {
                let detail = format_args!("the device refused a request: {reason}");
                self.end(Error::new(ErrorKind::Request, "stream", detail));
            }
        }
    }

    #[cold]
    fn lost(&self, status: Status) -> Error {
        let reset = format!("the connection to {} was reset", self.peer);
        let detail = match status {
            Status::Flushed => format!("{reset}: the peer has ended without closing it"),
            status => format!("{reset} ({status:?}): {status}"),
        };
        error(Errno::CONNRESET, "stream", detail)
    }

    #[cold]
    fn garbled(&self, Garbled(why): Garbled) -> Error {
        error(
            Errno::PROTO,
            "stream",
            format_args!("{} broke the stream protocol: {why}", self.peer),
        )
    }

    /// Disconnects, and keeps what had arrived.
    #[cold]
    pub(super) fn end(&mut self, cause: Error) {
        if self.ended.is_some() {
            return;
        }
        // What follows a packet that broke the protocol means nothing.
        let is_trusted = cause.errno() != Errno::PROTO.raw_os_error();
        self.ended = Some(cause);
        // It may be disconnected already.
        let _ = self.id.disconnect();
        if is_trusted {
            // On some adapters only an armed queue is sure to be empty when a poll finds nothing.
            let _ = self.queues.completions.arm(Notify::Next);
            self.ended = self.take_completions().err().or(self.ended.take());
        }
    }

    pub(super) fn has_ended(&self) -> bool {
        self.ended.is_some()
    }

    /// A peer that has finished and closed is free to go.
    #[inline]
    pub(super) fn failure(&self) -> Option<&Error> {
        self.ended.as_ref().filter(|_| !self.theirs.is_all())
    }

    #[inline]
    fn is_at_end(&self) -> bool {
        self.discards || (self.inbox.is_empty() && self.theirs.contains(Ends::FINISHED))
    }

    #[inline]
    pub(super) fn ready(&self) -> Ready {
        let mut ready = if self.failure().is_some() { !Ready::END } else { Ready::empty() };
        if self.is_at_end() {
            ready |= Ready::READ | Ready::END;
        } else if !self.inbox.is_empty() {
            ready |= Ready::READ;
        }
        if self.outbox.room().is_some()
            || !self.own.is_empty()
            || self.theirs.contains(Ends::CLOSED)
        {
            ready |= Ready::WRITE;
        }
        ready
    }

    #[inline]
    pub(super) fn has_input(&self) -> bool {
        !self.inbox.is_empty()
    }

    /// Gives `take` up to `most` bytes, in pieces, each with its offset. Returns how many: zero at the end of
    /// the input, and `None` if none has come.
    #[inline]
    pub(super) fn read(
        &mut self,
        most: usize,
        mut take: impl FnMut(usize, &[u8]) -> Result<()>,
    ) -> Result<Option<usize>> {
        let mut done = 0;
        while let Some((slot, unread)) = self.inbox.front_mut().filter(|_| done < most) {
            let len = unread.len().min(most - done);
            match take(done, self.queues.slot(*slot, unread.start..unread.start + len)) {
                Err(cause) if done == 0 => return Err(cause),
                Err(_) => break,
                Ok(()) => (done, unread.start) = (done + len, unread.start + len),
            }
            if unread.start == unread.end {
                self.free_slot();
            }
        }
        if self.credits.owed() as usize >= CREDITS_WORTH_SENDING {
            self.flush();
        }
        if done > 0 || most == 0 || self.is_at_end() {
            return Ok(Some(done));
        }
        self.failure().cloned().map_or(Ok(None), Err)
    }

    /// Has `fill` give up to `most` bytes, in pieces, each with its offset. Returns how many, or `None` if there is
    /// no room. The last may wait for `flush`.
    #[inline]
    pub(super) fn write(
        &mut self,
        most: usize,
        mut fill: impl FnMut(usize, &mut [u8]) -> Result<()>,
    ) -> Result<Option<usize>> {
        if self.ended.is_some() || !(self.own | (self.theirs - Ends::FINISHED)).is_empty() {
            self.check_output()?;
        }
        let (mut done, mut posted) = (0, 0);
        while let Some(room) = self.outbox.room().filter(|_| done < most) {
            let room = room.start..room.end.min(room.start + most - done);
            match fill(done, self.queues.ring(room.clone())) {
                Err(cause) if done == 0 => return Err(cause),
                Err(_) => break,
                Ok(()) => done += room.len(),
            }
            self.outbox.commit(room);
            if done - posted >= WORTH_POSTING {
                posted = done;
                self.flush();
            }
        }
        Ok((done > 0 || most == 0).then_some(done))
    }

    /// A program may answer what it has yet to read to its end. To fail that answer would cost it the rest, so
    /// writes to a peer that has closed go on until the input is read or the ring is full.
    #[cold]
    fn check_output(&self) -> Result<()> {
        let why = if !self.own.is_empty() {
            "this side has shut its output down".to_owned()
        } else if let Some(cause) = self.failure() {
            return Err(cause.clone());
        } else if self.is_at_end() || self.outbox.room().is_none() {
            format!("{} has closed the stream", self.peer)
        } else {
            return Ok(());
        };
        Err(error(Errno::PIPE, "write", why))
    }

    pub(super) fn shut_input(&mut self) {
        self.discards = true;
        (0..self.inbox.len()).for_each(|_| self.free_slot());
        self.flush();
    }

    pub(super) fn shut(&mut self, ends: Ends) {
        self.own |= ends;
        self.flush();
    }

    /// Whether it has something to send that only a completion can free: bytes, an end, or the credits for what it
    /// discards.
    #[inline]
    pub(super) fn has_backlog(&self) -> bool {
        let owes = self.discards && !self.theirs.contains(Ends::FINISHED);
        let is_held =
            self.outbox.has_unposted() || self.own != self.told || !self.queues.has_room();
        self.ended.is_none() && (owes || (is_held && !self.theirs.contains(Ends::CLOSED)))
    }

    /// Drives it, and returns whether anything that the peer wants is not yet known to have arrived.
    pub(super) fn deliver(&mut self) -> bool {
        self.drive();
        let is_held = self.outbox.has_unposted() || self.own != self.told;
        if !is_held && self.queues.probed < self.queues.sent {
            self.probe();
        }
        let is_wanted = self.ended.is_none() && !self.theirs.contains(Ends::CLOSED);
        is_wanted && (is_held || self.queues.retired < self.queues.sent)
    }

    /// How a close has gone, once that is known.
    pub(super) fn close_outcome(&self) -> Option<Result<()>> {
        let has_arrived = self.farewell.is_some_and(|it| it <= self.queues.retired);
        if !has_arrived && self.ended.is_none() {
            return None;
        }
        let is_all_read = !self.outbox.has_unposted() && self.credits.has(WINDOW as u64);
        let (errno, detail) = match &self.ended {
            _ if is_all_read => return Some(Ok(())),
            _ if self.theirs.contains(Ends::CLOSED) => {
                (Errno::PIPE, format!("{} has closed the stream before it had read all", self.peer))
            }
            Some(cause) if !has_arrived => (
                Errno::from_raw_os_error(cause.errno()),
                format!("the last bytes may not have arrived: {}", cause.detail()),
            ),
            _ => return Some(Ok(())),
        };
        Some(Err(error(errno, "close", detail)))
    }

    /// Frees the pages that hold nothing. Returns false if that needs another call, once the device has answered.
    pub(super) fn trim(&mut self) -> bool {
        self.queues.release_slots();
        if self.queues.retired == self.queues.sent {
            self.outbox.forget_posted();
        }
        if self.outbox.is_empty() {
            self.queues.release_ring();
        } else if !self.outbox.has_unposted() && self.ended.is_none() {
            self.probe();
            return false;
        }
        true
    }
}
