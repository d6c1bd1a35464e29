//! Takes the peer's frames from the socket, in pieces of any size.

use std::os::fd::BorrowedFd;

use iwarp::{Cause, Decoder, Frame, Segment};

use super::control::Control;
use super::error::{LinkError, Outcome};
use super::hold_queue::HoldQueue;
use super::inbox::{Inbox, ReadAmount};
use super::placer::{self, Placer, Writes};
use super::sender::Sender;
use crate::provider::software::engine::{WorkQueues, has_starved};

/// A payload goes straight to its place once that saves more than the extra system call costs.
const WORTH_PLACING: usize = 4096;
/// The most system calls in one turn, so that other connections get theirs.
const MOST_READS: usize = 16;

pub(super) struct Receiver {
    inbox: Inbox,
    decoder: Decoder,
    current: Option<Arrival>,
    held: HoldQueue,
    writes: Writes,
    /// The current frame must be held and the budget is spent, so nothing more is read.
    full: bool,
    /// For how many ticks the oldest send has waited for a receive.
    starved: Option<u32>,
    has_heard: bool,
}

struct Arrival {
    frame: Frame,
    /// How much of its payload is in place. `None` until the frame is admitted.
    placed: Option<usize>,
}

/// How many of `left` bytes may be placed while the rest has not come. A write's last word goes in one
/// piece, since programs spin on it.
fn early_part(frame: &Frame, left: usize) -> usize {
    match frame.segment {
        Segment::Write { last: true, .. } => left.saturating_sub(size_of::<u64>()),
        _ => left,
    }
}

impl Receiver {
    pub(super) fn new(crc: bool, hold_budget: usize) -> Self {
        Self {
            inbox: Inbox::new(crc),
            decoder: Decoder::new(crc),
            current: None,
            held: HoldQueue::new(hold_budget),
            writes: Writes::default(),
            full: false,
            starved: None,
            has_heard: false,
        }
    }

    /// Whether any frame has come.
    pub(super) fn has_heard(&self) -> bool {
        self.has_heard
    }

    pub(super) fn starved_ticks(&self) -> Option<u32> {
        self.starved
    }

    pub(super) fn is_starved(&self) -> bool {
        self.starved.is_some()
    }

    pub(super) fn wants_bytes(&self) -> bool {
        !self.full && self.inbox.ended.is_none()
    }

    pub(super) fn is_mid_frame(&self) -> bool {
        self.current.is_some() || !self.inbox.is_empty()
    }

    /// How the stream ended, if it has: with zero, or with an error number.
    pub(super) fn end(&self) -> Option<i32> {
        let mid_frame = self.is_mid_frame();
        self.inbox.ended.map(|errno| if errno == 0 && mid_frame { libc::ECONNRESET } else { errno })
    }

    pub(super) fn tick(&mut self) {
        self.starved = self.starved.map(|ticks| ticks.saturating_add(1));
    }

    /// Drops what is held, and all that is still to come.
    pub(super) fn discard_rest(&mut self) {
        (self.current, self.held, self.starved, self.full) = (None, HoldQueue::new(0), None, false);
        self.inbox.skip(usize::MAX / 2);
    }

    /// Serves what has waited for a receive, and returns whether there was any that it could.
    pub(super) fn catch_up(
        &mut self,
        queues: &mut WorkQueues,
        sender: &mut Sender,
    ) -> Outcome<bool> {
        if self.starved.is_none() {
            return Ok(false);
        }
        let oldest = self.held.oldest().or(self.current.as_ref().map(|it| &it.frame));
        if let Some(frame) = oldest.filter(|frame| !placer::claim(frame, queues)) {
            return starve(&mut self.starved, frame, queues).map(|()| false);
        }
        self.starved = None;
        // An ask may have passed what is served now.
        sender.peer.iter_mut().for_each(|peer| peer.acknowledger.hurry());
        while let Some(frame) = self.held.oldest() {
            if !placer::claim(frame, queues) {
                starve(&mut self.starved, frame, queues)?;
                break;
            }
            let Some((frame, mut payload)) = self.held.pop() else { break };
            let mut placer = Placer { frame: &frame, queues };
            placer.admit(sender)?;
            placer.place(0, &mut payload)?;
            placer.finish(&mut self.writes, sender)?;
        }
        self.digest(queues, sender).map(|()| true)
    }

    /// Reads and serves what the socket has. Returns what its last fruitful call brought.
    pub(super) fn receive(
        &mut self,
        socket: BorrowedFd<'_>,
        queues: &mut WorkQueues,
        sender: &mut Sender,
    ) -> Outcome<ReadAmount> {
        let mut amount = ReadAmount::Nothing;
        for _ in 0..MOST_READS {
            amount = match self.read(socket, queues)? {
                ReadAmount::Nothing if amount == ReadAmount::Nothing => break,
                ReadAmount::Nothing => return Ok(ReadAmount::All),
                amount => amount,
            };
            self.digest(queues, sender)?;
            if amount == ReadAmount::All || !self.wants_bytes() {
                break;
            }
        }
        Ok(amount)
    }

    fn read(&mut self, socket: BorrowedFd<'_>, queues: &mut WorkQueues) -> Outcome<ReadAmount> {
        if let Some(Arrival { frame, placed: Some(done) }) = &mut self.current
            && let most @ WORTH_PLACING.. = early_part(frame, frame.payload_len() - *done)
            && self.inbox.is_empty()
        {
            let mut placer = Placer { frame, queues };
            let place = placer.place_of(*done, most)?;
            if place.len() >= WORTH_PLACING && !place.is_file() {
                let (amount, placed) = self.inbox.read_into(socket, place);
                *done += placed;
                return Ok(amount);
            }
        }
        Ok(self.inbox.read(socket))
    }

    /// Uses up the bytes that have come, as far as it can.
    fn digest(&mut self, queues: &mut WorkQueues, sender: &mut Sender) -> Outcome {
        self.full = false;
        loop {
            let Arrival { frame, placed } = match &mut self.current {
                Some(arrival) => arrival,
                vacant => {
                    let decoded = self.decoder.decode(self.inbox.bytes());
                    let Some(frame) = decoded.map_err(LinkError::garbled)? else { return Ok(()) };
                    self.inbox.skip(frame.head_len());
                    if !std::mem::replace(&mut self.has_heard, true)
                        && let Some(Control::Hello { version, budget }) = Control::of(&frame)
                    {
                        sender.hear_hello(version, budget)?;
                    }
                    vacant.insert(Arrival { frame, placed: None })
                }
            };
            let (bytes, len) = (self.inbox.bytes(), frame.payload_len());
            let must_wait = |queues: &mut WorkQueues| match self.held.oldest() {
                Some(_) => placer::is_request(frame),
                None => !placer::claim(frame, queues),
            };
            if placed.is_none() && must_wait(queues) {
                starve(&mut self.starved, self.held.oldest().unwrap_or(frame), queues)?;
                self.full = !self.held.has_room_for(frame);
                let Some(payload) = bytes.get(..len).filter(|_| !self.full) else { return Ok(()) };
                self.held.push(*frame, payload);
                self.inbox.skip(len + frame.trailer_len());
            } else {
                let mut placer = Placer { frame, queues };
                if placed.is_none() {
                    self.starved.take_if(|_| self.held.oldest().is_none());
                    placer.admit(sender)?;
                }
                let done = placed.get_or_insert(0);
                let left = len - *done;
                let most = if bytes.len() >= left { left } else { early_part(frame, left) };
                let now = most.min(bytes.len());
                placer.place(*done, &mut bytes[..now])?;
                *done += now;
                self.inbox.skip(now);
                if now < left {
                    return Ok(());
                }
                self.inbox.skip(frame.trailer_len());
                placer.finish(&mut self.writes, sender)?;
            }
            self.current = None;
        }
    }
}

/// Notes that `frame` has no receive, and fails once it has waited for long enough.
#[cold]
fn starve(ticks: &mut Option<u32>, frame: &Frame, queues: &WorkQueues) -> Outcome {
    if has_starved(*ticks.get_or_insert(0), queues.negotiated.rnr_retry) {
        let why = "no receive was posted in the time that the receiver-not-ready count allows";
        return Err(LinkError::invalid(frame.refuse(Cause::NO_RECEIVE), why));
    }
    Ok(())
}
