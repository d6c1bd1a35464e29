//! Serves the peer's requests, strictly in order. Consuming a request's last frame completes it.

use std::sync::Arc;

use zerocopy::IntoBytes;

use super::direct::Offers;
use super::link::Fault;
use super::requester::{PLACED, SOLICITED};
use super::ring::{Consumer, Corrupt, FRAGMENT, Header, LARGEST_SMALL, Producer};
use super::segment::{Lane, SLOTS};
use super::socket::Socket;
use crate::engine::{Queues, Span, Violation, has_starved};
use crate::{AsyncEventKind, CompletionOpcode, Opcode, RemoteAddress, Status};

/// How many short sends are taken at a time: about what one poll asks for.
const BATCH: usize = 64;

pub(super) struct Responder {
    requests: Consumer,
    server: Server,
    /// For how many ticks the next request has waited for a receive.
    starved: Option<u32>,
    /// The sender has run out of patience, so nothing more is taken.
    deaf: bool,
    /// How many of this side's frames the peer's latest send said that it has consumed.
    pub(super) peer_consumed: u64,
}

struct Server {
    responses: Producer,
    /// The bytes of the current message that were placed, or for a read sent.
    done: usize,
    awaits_room: bool,
    offers: Offers,
    socket: Arc<Socket>,
}

/// How far a frame got.
enum Step {
    Blocked,
    /// Part of its response has left.
    Partial,
    Consumed {
        ends_message: bool,
    },
}

impl Responder {
    pub(super) fn new(requests: Lane, responses: Lane, socket: Arc<Socket>) -> Self {
        let server = Server {
            responses: Producer::new(responses),
            done: 0,
            awaits_room: false,
            offers: Offers::default(),
            socket,
        };
        Self {
            requests: Consumer::new(requests),
            server,
            starved: None,
            deaf: false,
            peer_consumed: 0,
        }
    }

    #[inline]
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

    pub(super) fn tick(&mut self) -> Result<(), Fault> {
        self.starved = self.starved.map(|ticks| ticks.saturating_add(1));
        Ok(self.server.responses.release_if_idle()?)
    }

    #[inline]
    pub(super) fn consumed(&self) -> u64 {
        self.requests.consumed()
    }

    #[inline]
    pub(super) fn has_request(&self) -> bool {
        self.requests.has_frame()
    }

    /// Serves a bounded number of frames, and returns whether there was any. The acknowledgement leaves before
    /// any completion shows, since the receiver may disconnect on seeing a message.
    #[inline]
    pub(super) fn serve(&mut self, queues: &mut Queues) -> Result<bool, Fault> {
        let taken = self.take_short_sends(queues);
        let served = match taken < BATCH && self.has_request() {
            true => self.serve_frames(queues).map(|served| served || taken > 0),
            false => Ok(taken > 0),
        };
        self.requests.acknowledge();
        served
    }

    /// The usual case, kept apart from all that could be in its way. Returns how many there were.
    #[inline(always)]
    fn take_short_sends(&mut self, queues: &mut Queues) -> usize {
        if self.deaf || self.server.done > 0 {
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
    fn serve_frames(&mut self, queues: &mut Queues) -> Result<bool, Fault> {
        for served in 0..SLOTS {
            let Some((header, payload)) = self.requests.peek()?.filter(|_| !self.deaf) else {
                return Ok(served > 0);
            };
            let opcode = Opcode::from_code(header.opcode.into()).ok_or(Fault::Corrupt)?;
            let takes_receive = opcode.is_send() || opcode.has_immediate();
            if takes_receive && !queues.receives.claim() {
                return self.starve(header.rnr_retry).map(|()| served > 0);
            }
            self.starved = None;
            let awaited_room = self.server.awaits_room;
            let ends_message = match self.server.step(queues, opcode, &header, payload)? {
                // Starting to wait is news, since a parked link must ask to be woken for it.
                Step::Blocked => return Ok(served > 0 || !awaited_room),
                Step::Partial => continue,
                Step::Consumed { ends_message } => ends_message,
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
                    let kind = if opcode.is_send() {
                        CompletionOpcode::Receive
                    } else {
                        CompletionOpcode::ReceiveWriteImmediate
                    };
                    let immediate = opcode.has_immediate().then_some(header.immediate);
                    queues.deliver(
                        kind,
                        header.total as usize,
                        immediate,
                        header.flags & SOLICITED != 0,
                    );
                }
            }
        }
        Ok(true)
    }

    #[cold]
    fn starve(&mut self, retries: u16) -> Result<(), Fault> {
        if has_starved(*self.starved.get_or_insert(0), retries.try_into().unwrap_or(0)) {
            (self.starved, self.deaf) = (None, true);
            return Err(Fault::Refusal(Status::ReceiverNotReady));
        }
        Ok(())
    }
}

impl Server {
    #[inline]
    fn step(
        &mut self,
        queues: &mut Queues,
        opcode: Opcode,
        header: &Header,
        payload: Span<'_>,
    ) -> Result<Step, Fault> {
        let total = header.total as usize;
        let left = total.checked_sub(self.done).ok_or(Fault::Corrupt)?;
        if !opcode.fetches() && payload.len() > left {
            return Err(Fault::Corrupt);
        }
        if opcode.is_send() {
            receive(queues, total, self.done, payload)?;
            return Ok(self.advance(payload.len(), total));
        }
        self.step_one_sided(queues, opcode, *header, payload, left)
    }

    #[inline(never)]
    fn step_one_sided(
        &mut self,
        queues: &mut Queues,
        opcode: Opcode,
        header: Header,
        payload: Span<'_>,
        left: usize,
    ) -> Result<Step, Fault> {
        if header.flags & PLACED != 0 && opcode == Opcode::WriteWithImmediate {
            return Ok(Step::Consumed { ends_message: true });
        }
        let total = header.total as usize;
        let target = Target {
            at: RemoteAddress { address: header.address, key: header.key },
            total,
            opcode,
        };
        if opcode.fetches() && queues.terms.responder_resources == 0 {
            return Err(target.invalid(queues, "this side's responder resources are zero"));
        }
        if self.done == 0 && total > 0 {
            target.span(queues).map(drop).map_err(|violation| target.refuse(queues, violation))?;
            queues
                .keys
                .grant(header.key)
                .into_iter()
                .for_each(|grant| self.offers.consider(grant, &self.socket));
        }
        let stepped = match opcode {
            Opcode::Read => self.read(queues, &target, FRAGMENT.min(left)),
            Opcode::Write | Opcode::WriteWithImmediate => self.write(queues, &target, payload),
            _ => self.atomic(queues, &target, payload),
        };
        stepped.map_err(|problem| match problem {
            Problem::Access(violation) => target.refuse(queues, violation),
            Problem::Unaligned => target.invalid(queues, "the address is not a multiple of 8"),
            Problem::Corrupt => Fault::Corrupt,
        })
    }

    #[inline]
    fn advance(&mut self, len: usize, total: usize) -> Step {
        self.done += len;
        Step::Consumed { ends_message: self.done == total }
    }

    #[inline]
    fn write(
        &mut self,
        queues: &mut Queues,
        target: &Target,
        payload: Span<'_>,
    ) -> Result<Step, Problem> {
        target
            .span(queues)?
            .part(self.done, payload.len())
            .place(payload)
            .map_err(|_| Violation::File)?;
        Ok(self.advance(payload.len(), target.total))
    }

    fn read(&mut self, queues: &mut Queues, target: &Target, len: usize) -> Result<Step, Problem> {
        let source = target.span(queues)?.part(self.done, len);
        if !self.respond(len, |room| Ok(room.copy_from(source).map_err(|_| Violation::File)?))? {
            return Ok(Step::Blocked);
        }
        self.done += len;
        Ok(if self.done == target.total {
            Step::Consumed { ends_message: true }
        } else {
            Step::Partial
        })
    }

    fn atomic(
        &mut self,
        queues: &mut Queues,
        target: &Target,
        payload: Span<'_>,
    ) -> Result<Step, Problem> {
        let mut operands = [0u64; 2];
        if payload.len() != size_of_val(&operands) {
            return Err(Problem::Corrupt);
        }
        Span::of(operands.as_mut_bytes()).copy_from(payload).map_err(|_| Problem::Corrupt)?;
        let word = target.span(queues)?.word().ok_or(Problem::Unaligned)?;
        // The operation runs only once its response has room, so that it never runs twice.
        let responded = self.respond(8, |room| {
            let mut old = target.opcode.apply(word, operands);
            room.copy_from(Span::of(old.as_mut_bytes())).map_err(|_| Problem::Corrupt)
        })?;
        Ok(if responded { Step::Consumed { ends_message: true } } else { Step::Blocked })
    }

    fn respond(
        &mut self,
        len: usize,
        fill: impl FnOnce(Span<'_>) -> Result<(), Problem>,
    ) -> Result<bool, Problem> {
        let pushed = self.responses.push(Header::default(), len, fill)?;
        self.awaits_room = !pushed;
        Ok(pushed)
    }
}

#[inline(always)]
fn receive(
    queues: &mut Queues,
    total: usize,
    offset: usize,
    payload: Span<'_>,
) -> Result<(), Fault> {
    let (own, theirs) = if total > queues.receives.capacity() {
        (Status::LocalLengthError, Status::RemoteInvalidRequest)
    } else if queues.keys.scatter(queues.receives.elements(), offset, payload).is_err() {
        (Status::LocalProtectionError, Status::RemoteOperationError)
    } else {
        return Ok(());
    };
    Err(Fault::BadReceive { own, theirs })
}

/// Why a one-sided request cannot be served.
enum Problem {
    Access(Violation),
    Unaligned,
    Corrupt,
}

impl From<Violation> for Problem {
    fn from(violation: Violation) -> Self {
        Self::Access(violation)
    }
}

impl From<Corrupt> for Problem {
    fn from(_: Corrupt) -> Self {
        Self::Corrupt
    }
}

/// The memory that a one-sided request names.
struct Target {
    at: RemoteAddress,
    total: usize,
    opcode: Opcode,
}

impl Target {
    #[inline]
    fn span<'a>(&self, queues: &'a mut Queues) -> Result<Span<'a>, Violation> {
        queues.target(self.at, self.total, self.opcode.remote_access())
    }

    #[cold]
    fn refuse(&self, queues: &Queues, violation: Violation) -> Fault {
        queues.raise(AsyncEventKind::QueuePairAccessError, format_args!("{self}: {violation}"));
        Fault::Refusal(Status::RemoteAccessError)
    }

    #[cold]
    fn invalid(&self, queues: &Queues, why: &str) -> Fault {
        queues.raise(AsyncEventKind::QueuePairRequestError, format_args!("{self}: {why}"));
        Fault::Refusal(Status::RemoteInvalidRequest)
    }
}

impl std::fmt::Display for Target {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:?} of {} bytes at {:#x}", self.opcode, self.total, self.at.address)
    }
}
