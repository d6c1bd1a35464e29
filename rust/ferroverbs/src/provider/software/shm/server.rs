//! Carries out one frame of the peer's: checks it, and places its bytes or answers it.

use std::io;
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
pub(super) enum Progress {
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
    ) -> Result<Progress, LinkError> {
        let total = header.total as usize;
        let left = total.checked_sub(self.done).ok_or(LinkError::Corrupt)?;
        if !opcode.fetches() && payload.len() > left {
            return Err(LinkError::Corrupt);
        }
        if opcode.is_send() {
            receive(queues, total, self.done, payload)?;
            return Ok(self.advance(payload.len(), total));
        }
        let stepped = self.step_one_sided(queues, opcode, *header, payload);
        stepped.map_err(|problem| problem.refuse(queues, opcode, *header))
    }

    #[inline(never)]
    fn step_one_sided(
        &mut self,
        queues: &mut WorkQueues,
        opcode: Opcode,
        Header { flags, address, key, total, .. }: Header,
        payload: Span<'_>,
    ) -> Result<Progress, Problem> {
        if flags & PLACED != 0 && opcode == Opcode::WriteWithImmediate {
            return Ok(Progress::Consumed { ends_message: true });
        } else if opcode.fetches() && queues.negotiated.responder_resources == 0 {
            return Err(Problem::Invalid("this side's responder resources are zero"));
        }
        let (at, total, needed) =
            (RemoteAddress { address, key }, total as usize, opcode.remote_access());
        if self.done == 0 && total > 0 {
            queues.target(at, total, needed)?;
            self.offers.consider(queues.keys.grant(key)?, &self.socket);
        }
        let target = queues.target(at, total, needed)?;
        match opcode {
            Opcode::Read => self.read(target).inspect(|it| {
                if let Progress::Consumed { .. } = it {
                    queues.served.read += total as u64;
                }
            }),
            _ if opcode.is_atomic() => self.atomic(opcode, target, payload),
            _ => {
                target
                    .part(self.done, payload.len())
                    .place(payload)
                    .map_err(|_| Violation::File)?;
                queues.served.written += payload.len() as u64;
                Ok(self.advance(payload.len(), total))
            }
        }
    }

    fn advance(&mut self, len: usize, total: usize) -> Progress {
        self.done += len;
        Progress::Consumed { ends_message: self.done == total }
    }

    fn read(&mut self, whole: Span<'_>) -> Result<Progress, Problem> {
        let part = whole.part(self.done, FRAGMENT.min(whole.len() - self.done));
        if !self.respond(part.len(), |room| room.copy_from(part))? {
            return Ok(Progress::Blocked);
        }
        self.done += part.len();
        Ok(if self.done < whole.len() {
            Progress::Partial
        } else {
            Progress::Consumed { ends_message: true }
        })
    }

    fn atomic(
        &mut self,
        opcode: Opcode,
        word: Span<'_>,
        given: Span<'_>,
    ) -> Result<Progress, Problem> {
        let mut operands = [0u64; 2];
        if given.len() != size_of_val(&operands) {
            return Err(Problem::Corrupt);
        } else if !word.is_aligned_word() {
            return Err(Problem::Invalid("the address is not a multiple of 8"));
        }
        Span::of(operands.as_mut_bytes()).copy_from(given).map_err(|_| Problem::Corrupt)?;
        // The operation runs only once its response has room, so that it never runs twice.
        let responded = self.respond(8, |room| {
            let mut old = word.operate(|word| opcode.apply(word, operands))?;
            room.copy_from(Span::of(old.as_mut_bytes()))
        })?;
        Ok(if responded { Progress::Consumed { ends_message: true } } else { Progress::Blocked })
    }

    fn respond(
        &mut self,
        len: usize,
        fill: impl FnOnce(Span<'_>) -> io::Result<()>,
    ) -> Result<bool, Problem> {
        let fill = |room: Span<'_>| fill(room).map_err(|_| Problem::Access(Violation::File));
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
    Invalid(&'static str),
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

impl Problem {
    #[cold]
    fn refuse(self, queues: &WorkQueues, opcode: Opcode, header: Header) -> LinkError {
        use AsyncEventKind::{QueuePairAccessError, QueuePairRequestError};
        let (event, status, why) = match self {
            Self::Access(why) => (QueuePairAccessError, Status::RemoteAccessError, why.to_string()),
            Self::Invalid(why) => (QueuePairRequestError, Status::RemoteInvalidRequest, why.into()),
            Self::Corrupt => return LinkError::Corrupt,
        };
        let Header { total, address, .. } = header;
        queues.raise(event, format_args!("{opcode:?} of {total} bytes at {address:#x}: {why}"));
        LinkError::Refusal(status)
    }
}
