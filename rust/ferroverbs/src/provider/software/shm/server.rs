//! Carries out one frame of the peer's: checks it, and places its bytes or answers it.

use std::sync::Arc;

use zerocopy::IntoBytes;

use super::direct::Offers;
use super::link::LinkError;
use super::requester::PLACED;
use super::ring::{Corrupt, FRAGMENT, Header, Producer};
use super::segment::Lane;
use super::socket::Socket;
use crate::os::Span;
use crate::provider::software::engine::{Violation, WorkQueues};
use crate::types::{AsyncEventKind, Opcode, RemoteAddress, Status};

pub(super) struct Server {
    pub(super) responses: Producer,
    /// The bytes of the current message that were placed, or for a read sent.
    pub(super) done: usize,
    pub(super) awaits_room: bool,
    offers: Offers,
    socket: Arc<Socket>,
}

/// How far a frame got.
pub(super) enum Step {
    Blocked,
    /// Part of its response has left.
    Partial,
    Consumed {
        ends_message: bool,
    },
}

impl Server {
    pub(super) fn new(responses: Lane, socket: Arc<Socket>) -> Self {
        let (responses, offers) = (Producer::new(responses), Offers::default());
        Self { responses, done: 0, awaits_room: false, offers, socket }
    }

    pub(super) fn step(
        &mut self,
        queues: &mut WorkQueues,
        opcode: Opcode,
        header: &Header,
        payload: Span<'_>,
    ) -> Result<Step, LinkError> {
        let total = header.total as usize;
        let left = total.checked_sub(self.done).ok_or(LinkError::Corrupt)?;
        if !opcode.fetches() && payload.len() > left {
            return Err(LinkError::Corrupt);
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
        queues: &mut WorkQueues,
        opcode: Opcode,
        header: Header,
        payload: Span<'_>,
        left: usize,
    ) -> Result<Step, LinkError> {
        if header.flags & PLACED != 0 && opcode == Opcode::WriteWithImmediate {
            return Ok(Step::Consumed { ends_message: true });
        }
        let total = header.total as usize;
        let target = Target {
            at: RemoteAddress { address: header.address, key: header.key },
            total,
            opcode,
        };
        if opcode.fetches() && queues.negotiated.responder_resources == 0 {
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
            Problem::Corrupt => LinkError::Corrupt,
        })
    }

    fn advance(&mut self, len: usize, total: usize) -> Step {
        self.done += len;
        Step::Consumed { ends_message: self.done == total }
    }

    fn write(
        &mut self,
        queues: &mut WorkQueues,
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

    fn read(
        &mut self,
        queues: &mut WorkQueues,
        target: &Target,
        len: usize,
    ) -> Result<Step, Problem> {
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
        queues: &mut WorkQueues,
        target: &Target,
        payload: Span<'_>,
    ) -> Result<Step, Problem> {
        let mut operands = [0u64; 2];
        if payload.len() != size_of_val(&operands) {
            return Err(Problem::Corrupt);
        }
        Span::of(operands.as_mut_bytes()).copy_from(payload).map_err(|_| Problem::Corrupt)?;
        let word =
            Some(target.span(queues)?).filter(Span::is_aligned_word).ok_or(Problem::Unaligned)?;
        // The operation runs only once its response has room, so that it never runs twice.
        let responded = self.respond(8, |room| {
            let operated = word.operate(|word| target.opcode.apply(word, operands));
            let mut old = operated.map_err(|_| Violation::File)?;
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
    queues: &mut WorkQueues,
    total: usize,
    offset: usize,
    payload: Span<'_>,
) -> Result<(), LinkError> {
    let (own, theirs) = if total > queues.receives.capacity() {
        (Status::LocalLengthError, Status::RemoteInvalidRequest)
    } else if queues.keys.scatter(queues.receives.elements(), offset, payload).is_err() {
        (Status::LocalProtectionError, Status::RemoteOperationError)
    } else {
        return Ok(());
    };
    Err(LinkError::BadReceive { own, theirs })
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
    fn span<'a>(&self, queues: &'a mut WorkQueues) -> Result<Span<'a>, Violation> {
        queues.target(self.at, self.total, self.opcode.remote_access())
    }

    #[cold]
    fn refuse(&self, queues: &WorkQueues, violation: Violation) -> LinkError {
        queues.raise(AsyncEventKind::QueuePairAccessError, format_args!("{self}: {violation}"));
        LinkError::Refusal(Status::RemoteAccessError)
    }

    #[cold]
    fn invalid(&self, queues: &WorkQueues, why: &str) -> LinkError {
        queues.raise(AsyncEventKind::QueuePairRequestError, format_args!("{self}: {why}"));
        LinkError::Refusal(Status::RemoteInvalidRequest)
    }
}

impl std::fmt::Display for Target {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:?} of {} bytes at {:#x}", self.opcode, self.total, self.at.address)
    }
}
