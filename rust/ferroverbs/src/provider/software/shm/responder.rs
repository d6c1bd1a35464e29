//! Takes the peer's requests, strictly in order. Consuming a request's last frame completes it.

use super::link::LinkError;
use super::requester::SOLICITED;
use super::ring::{Consumer, LARGEST_SMALL};
use super::segment::{Lane, SLOTS};
use super::server::{Progress, Server};
use crate::provider::software::engine::{WorkQueues, has_starved};
use crate::types::{CompletionOpcode, Opcode, Status};

/// How many short sends are taken at a time: about what one poll asks for.
const BATCH: usize = 64;

pub(super) struct Responder {
    requests: Consumer,
    server: Server,
    /// For how many ticks the next request has waited for a receive.
    starved: Option<u32>,
    /// The sender has run out of patience, so nothing more is taken.
    has_given_up: bool,
    /// How many of this side's frames the peer's latest send said that it has consumed.
    pub(super) peer_consumed: u64,
}

impl Responder {
    pub(super) fn new(requests: Lane, server: Server) -> Self {
        let requests = Consumer::new(requests);
        Self { requests, server, starved: None, has_given_up: false, peer_consumed: 0 }
    }

    pub(super) fn published(&self) -> u64 {
        self.server.responses.produced()
    }

    pub(super) fn awaits_room(&self) -> bool {
        self.server.awaits_room
    }

    pub(super) fn is_starved(&self) -> bool {
        self.starved.is_some()
    }

    pub(super) fn needs_tick(&self) -> bool {
        self.is_starved() || self.server.responses.holds_bulk_pages()
    }

    pub(super) fn tick(&mut self) -> Result<(), LinkError> {
        self.starved = self.starved.map(|ticks| ticks.saturating_add(1));
        Ok(self.server.responses.release_if_idle()?)
    }

    pub(super) fn consumed(&self) -> u64 {
        self.requests.consumed()
    }

    pub(super) fn has_request(&self) -> bool {
        self.requests.has_frame()
    }

    /// Serves a bounded number of frames, and returns whether there was any. The acknowledgement leaves before
    /// any completion shows, since the receiver may disconnect on seeing a message.
    pub(super) fn serve(&mut self, queues: &mut WorkQueues) -> Result<bool, LinkError> {
        let taken = self.take_short_sends(queues);
        let served = match taken < BATCH && self.has_request() {
            true => self.serve_frames(queues).map(|served| served || taken > 0),
            false => Ok(taken > 0),
        };
        self.requests.acknowledge();
        served
    }

    /// Delivers the sends that fit one frame and one element, which is the usual case. Returns how many there were.
    #[inline(always)]
    fn take_short_sends(&mut self, queues: &mut WorkQueues) -> usize {
        if self.has_given_up || self.server.done > 0 {
            return 0;
        }
        let mut taken = 0;
        while taken < BATCH
            && let Ok(Some((header, message))) = self.requests.peek()
            && u32::from(header.opcode) == Opcode::Send.code()
            && header.len == header.total
            && message.len() <= LARGEST_SMALL
            && queues.try_deliver(message, header.flags & SOLICITED != 0).is_some()
        {
            (self.peer_consumed, self.starved) = (header.address, None);
            self.requests.advance();
            taken += 1;
        }
        taken
    }

    #[inline(never)]
    fn serve_frames(&mut self, queues: &mut WorkQueues) -> Result<bool, LinkError> {
        for served in 0..SLOTS {
            let Some((header, payload)) = self.requests.peek()?.filter(|_| !self.has_given_up)
            else {
                return Ok(served > 0);
            };
            let opcode = Opcode::from_code(header.opcode.into()).ok_or(LinkError::Corrupt)?;
            let takes_receive = opcode.is_send() || opcode.has_immediate();
            if takes_receive && !queues.receives.claim() {
                return self.starve(header.rnr_retry).map(|()| served > 0);
            }
            self.starved = None;
            let awaited_room = self.server.awaits_room;
            let ends_message = match self.server.step(queues, opcode, &header, payload)? {
                // Starting to wait is news, since a parked link must ask to be woken for it.
                Progress::Blocked => return Ok(served > 0 || !awaited_room),
                Progress::Partial => continue,
                Progress::Consumed { ends_message } => ends_message,
            };
            self.requests.advance();
            if header.len as usize > LARGEST_SMALL {
                self.requests.acknowledge();
            }
            if opcode.is_send() {
                self.peer_consumed = header.address;
            }
            if ends_message {
                self.server.done = 0;
                if takes_receive {
                    use CompletionOpcode::{Receive, ReceiveWriteImmediate};
                    let kind = if opcode.is_send() { Receive } else { ReceiveWriteImmediate };
                    let immediate = opcode.has_immediate().then_some(header.immediate);
                    let solicited = header.flags & SOLICITED != 0;
                    queues.deliver(kind, header.total as usize, immediate, solicited);
                }
            }
        }
        Ok(true)
    }

    #[cold]
    fn starve(&mut self, retries: u16) -> Result<(), LinkError> {
        if has_starved(*self.starved.get_or_insert(0), retries.try_into().unwrap_or(0)) {
            (self.starved, self.has_given_up) = (None, true);
            return Err(LinkError::Refusal(Status::ReceiverNotReady));
        }
        Ok(())
    }
}
