//! Everything that a worker keeps for one peer.

mod credits;
mod inbox;
mod lender;
mod mover;
mod outbox;
mod queues;

use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use credits::Credits;
use ferroverbs::{RemoteAddress, Status, raw};
pub(crate) use inbox::{Unexpected, deliver};
use lender::Lender;
use mover::Mover;
pub(crate) use mover::{Errand, Job};
use outbox::Outbox;
use queues::Purpose;
pub(crate) use queues::{MOST_COMPLETIONS, MOST_ELEMENTS, Queues, WorkId};

use crate::engine::{Common, Entry};
use crate::{Error, ErrorKind, RequestKey, Result};

/// Receives are posted again after the next send, so as not to delay an answer, or once so many are due.
const REPOST_BATCH: usize = 8;

/// What is known of a peer for as long as anything refers to it.
#[derive(Debug)]
pub(crate) struct Identity {
    pub(crate) index: usize,
    pub(crate) serial: u64,
    pub(crate) address: SocketAddr,
    pub(crate) opened: OnceLock<()>,
    pub(crate) ended: OnceLock<Error>,
}

impl Identity {
    pub(crate) fn closed(&self) -> Error {
        let detail = format_args!("this side has closed its connection to {}", self.address);
        Error::new(ErrorKind::Closed, "transfer", detail)
    }

    /// Only for a peer that has gone.
    pub(crate) fn failure(&self) -> Error {
        self.ended.get().expect("a link ends with a cause").clone()
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Phase {
    /// The connection manager is at work.
    Connecting,
    /// The caller sends an empty packet, as iWARP lets it alone speak first. The other side answers.
    Greeting,
    Open,
    /// What the program was told is done must still reach the peer.
    Closing,
    SayingFarewell,
}

pub(crate) struct Link {
    // Declared first, so that the device lets go before the staging buffers do.
    pub(crate) queues: Queues,
    pub(crate) traffic: Traffic,
    pub(crate) peer: Arc<Identity>,
    pub(crate) phase: Phase,
    pub(crate) is_caller: bool,
    /// When to give up connecting or closing.
    pub(crate) deadline: Instant,
    pub(crate) next_greeting: Instant,
    /// Whether it is listed to be flushed.
    pub(crate) is_listed: bool,
}

/// What is on its way to and from the peer.
pub(crate) struct Traffic {
    pub(crate) credits: Credits,
    pub(crate) outbox: Outbox,
    pub(crate) mover: Mover,
    pub(crate) lender: Lender,
    /// How many of the peer's messages and notices wait for the program.
    pub(crate) held: usize,
}

impl Traffic {
    /// Whether taking something that the peer sent has left anything to tell it.
    #[inline]
    pub(crate) fn has_news(&self) -> bool {
        self.credits.is_due() || self.outbox.has_control() || self.mover.has_jobs()
    }
}

impl Link {
    pub(crate) fn new(
        queues: Queues,
        peer: Arc<Identity>,
        is_caller: bool,
        budget: u32,
        deadline: Instant,
    ) -> Self {
        let traffic = Traffic {
            credits: Credits::new(budget),
            outbox: Outbox::default(),
            mover: Mover::default(),
            lender: Lender::default(),
            held: 0,
        };
        let (phase, next_greeting) = (Phase::Connecting, Instant::now());
        Self { queues, traffic, peer, phase, is_caller, deadline, next_greeting, is_listed: false }
    }

    /// An error ends the link.
    #[inline]
    pub(crate) fn complete(
        &mut self,
        completion: &raw::Completion,
        common: &mut Common,
    ) -> Result<()> {
        if completion.status != Status::Success.code() {
            // A refused call flushes its receives too, but only the event that follows names the cause.
            let is_calling = self.phase == Phase::Connecting;
            return if is_calling { Ok(()) } else { Err(self.failure(completion.status)) };
        }
        let Self { queues, traffic, .. } = self;
        match WorkId(completion.id).purpose() {
            Purpose::Receive => {
                traffic.read_packet(
                    queues.next_packet(completion.byte_len as usize),
                    &self.peer,
                    common,
                )?;
                if self.phase == Phase::Greeting {
                    self.phase = Phase::Open;
                    self.peer.opened.get_or_init(|| ());
                    traffic.outbox.owes_greeting = !self.is_caller;
                    if !self.is_caller {
                        common.introduce(&self.peer);
                    }
                }
            }
            Purpose::Packet => queues.retire_packets(),
            Purpose::Window => {
                traffic.mover.land(completion.id, queues, &mut traffic.outbox, common)?
            }
            // A receive has finished meanwhile, and its sender must learn of that.
            Purpose::Farewell if traffic.outbox.has_control() => self.phase = Phase::Closing,
            Purpose::Farewell => return Err(self.peer.closed()),
        }
        Ok(())
    }

    /// Adds a put or get of the entry's whole buffer to the next flush, unless it would pass another.
    #[inline]
    pub(crate) fn try_hop(
        &mut self,
        request: RequestKey,
        entry: &mut Entry,
        remote: RemoteAddress,
    ) -> bool {
        let Traffic { mover, outbox, .. } = &mut self.traffic;
        mover.try_hop(request, entry, remote, &mut self.queues, outbox)
    }

    /// Posts all that can be posted. An error ends the link.
    #[inline]
    pub(crate) fn flush(&mut self, common: &mut Common) -> Result<()> {
        let Self { queues, traffic: Traffic { credits, outbox, mover, lender, .. }, .. } = self;
        credits.free_slots(queues.repost(REPOST_BATCH)?);
        match self.phase {
            Phase::Greeting if self.is_caller && outbox.owes_greeting => {}
            Phase::Connecting | Phase::Greeting | Phase::SayingFarewell => return Ok(()),
            Phase::Open | Phase::Closing => {}
        }
        lender.lend(outbox, common)?;
        if mover.has_jobs() {
            mover.issue(queues, outbox, common)?;
        }
        outbox.pack(queues, credits, common);
        if self.phase == Phase::Closing
            && !outbox.has_control()
            && !mover.is_fetching_a_message()
            && !common.has_buffered_for(&self.peer)
        {
            queues.push_farewell();
            self.phase = Phase::SayingFarewell;
        }
        if queues.submit()? {
            credits.free_slots(queues.repost(1)?);
        }
        Ok(())
    }

    #[cold]
    fn failure(&self, status: u32) -> Error {
        let lost = format!("the connection to {} has ended", self.peer.address);
        match Status::from_code(status).unwrap_or(Status::GeneralError) {
            Status::Flushed => Error::new(ErrorKind::Connection, "transfer", lost),
            status => Error::new(
                ErrorKind::Connection,
                "transfer",
                format_args!("{lost} ({status:?}): {status}"),
            ),
        }
    }
}
