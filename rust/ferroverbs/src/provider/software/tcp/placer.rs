//! Acts on the peer's frames: checks each, finds its payload's place, and completes its message.

use std::sync::atomic::Ordering::SeqCst;

use iwarp::{AtomicRequest, Cause, Frame, ReadRequest, Segment, Tagged};
use zerocopy::IntoBytes;

use super::SINK;
use super::control::Control;
use super::error::{LinkError, Outcome};
use super::sender::{Response, Sender, atomic_id};
use crate::os::Span;
use crate::provider::software::engine::{Request, Violation, WorkQueues};
use crate::types::{Access, CompletionOpcode, Opcode, RemoteAddress, Status};

/// The lengths of the peer's latest writes.
#[derive(Default)]
pub(super) struct Writes {
    /// The bytes so far of the one that is arriving.
    arriving: usize,
    /// The length of the one just before, which immediate data reports.
    ended: usize,
}

/// One frame, and the queues that it acts on.
pub(super) struct Placer<'a> {
    pub(super) frame: &'a Frame,
    pub(super) queues: &'a mut WorkQueues,
}

/// Whether the frame is one of the peer's requests, which must be served in order.
pub(super) fn is_request(frame: &Frame) -> bool {
    use Segment::*;
    !matches!(frame.segment, ReadResponse { .. } | AtomicResponse { .. } | Terminate(_))
        && matches!(Control::of(frame), None | Some(Control::Reserve))
}

/// Takes a receive if the frame needs one, and returns whether it can be served now.
pub(super) fn claim(frame: &Frame, queues: &mut WorkQueues) -> bool {
    let takes_receive = matches!(frame.segment, Segment::Send { .. } | Segment::Immediate { .. })
        || matches!(Control::of(frame), Some(Control::Reserve));
    !takes_receive || queues.receives.claim()
}

impl Placer<'_> {
    /// Checks the whole payload against its place, before a byte of it goes there.
    pub(super) fn admit(&mut self, sender: &Sender) -> Outcome {
        let (frame, len) = (self.frame, self.frame.payload_len());
        match frame.segment {
            Segment::Send { offset, .. }
                if offset as usize + len > self.queues.receives.capacity() =>
            {
                Err(LinkError::bad_receive(frame.refuse(Cause::TOO_LONG), Status::LocalLengthError))
            }
            Segment::Write { to, .. } => self.target(to, len, Opcode::Write).map(drop),
            Segment::ReadResponse { last: true, .. } if sender.is_probing && len == 0 => Ok(()),
            Segment::ReadResponse { to, last } => {
                let read = self.answered(sender, |opcode| opcode == Opcode::Read)?;
                let (left, expected) = (read.len - read.moved, SINK.offset(read.moved));
                if len > 0 && to.key != SINK.key {
                    Err(LinkError::bad_response(frame, Cause::SINK_KEY))
                } else if len > left || (last && len < left) || (len > 0 && to != expected) {
                    Err(LinkError::bad_response(frame, Cause::SINK_BOUNDS))
                } else {
                    Ok(())
                }
            }
            Segment::Terminate(cause) => Err(LinkError::terminated(cause)),
            _ => Ok(()),
        }
    }

    /// Where an admitted payload goes from byte `done` on: one piece, of at most `most` bytes.
    pub(super) fn place_of(&mut self, done: usize, most: usize) -> Outcome<Span<'_>> {
        if let Segment::Write { to, .. } = self.frame.segment {
            return self.target(to.offset(done), most, Opcode::Write);
        }
        let WorkQueues { sends, receives, keys, .. } = self.queues;
        let (elements, start) = match self.frame.segment {
            Segment::Send { offset, .. } => (receives.elements(), offset as usize + done),
            _ => sends.oldest().map_or((&[][..], 0), |read| (read.elements(), read.moved + done)),
        };
        let found = keys.piece(elements, start..start + most, Access::LOCAL_WRITE);
        found.map_err(|violation| unplaceable(self.frame, violation))
    }

    /// Copies the next of an admitted payload to its place.
    pub(super) fn place(&mut self, done: usize, bytes: &mut [u8]) -> Outcome {
        let (frame, source, mut copied) = (self.frame, Span::of(bytes), 0);
        while copied < source.len() {
            let to = self.place_of(done + copied, source.len() - copied)?;
            let from = source.part(copied, to.len());
            let is_write = matches!(frame.segment, Segment::Write { .. });
            let outcome = if is_write { to.place(from) } else { to.copy_from(from) };
            outcome.map_err(|_| unplaceable(frame, Violation::File))?;
            copied += from.len();
        }
        Ok(())
    }

    /// Does what is left to do once the payload is in place.
    pub(super) fn finish(&mut self, writes: &mut Writes, sender: &mut Sender) -> Outcome {
        match Control::of(self.frame) {
            None => self.finish_message(writes, sender)?,
            Some(Control::Reserve) => {}
            Some(control) => return self.obey(control, sender),
        }
        if let Some(peer) = sender.peer.as_mut().filter(|_| is_request(self.frame)) {
            peer.acknowledger.note_served(self.frame.payload_len());
        }
        Ok(())
    }

    fn finish_message(&mut self, writes: &mut Writes, sender: &mut Sender) -> Outcome {
        let (queues, len) = (&mut *self.queues, self.frame.payload_len());
        match self.frame.segment {
            Segment::Send { offset, last: true, solicited } => {
                writes.ended = 0;
                queues.deliver(CompletionOpcode::Receive, offset as usize + len, None, solicited);
            }
            Segment::Write { last, .. } => {
                queues.served.written += len as u64;
                writes.arriving = writes.arriving.wrapping_add(len);
                if last {
                    writes.ended = std::mem::take(&mut writes.arriving);
                }
            }
            Segment::Immediate { data: [a, b, c, d, ..], solicited } => {
                let (len, value) = (std::mem::take(&mut writes.ended), [a, b, c, d]);
                let opcode = CompletionOpcode::ReceiveWriteImmediate;
                queues.deliver(opcode, len, Some(u32::from_ne_bytes(value)), solicited);
            }
            Segment::ReadResponse { .. } if sender.is_probing => sender.is_probing = false,
            Segment::ReadResponse { last: true, .. } => self.complete_oldest(sender)?,
            Segment::ReadResponse { .. } => {
                queues.sends.oldest().into_iter().for_each(|read| read.moved += len);
            }
            Segment::ReadRequest(request) => self.serve_read(request, sender)?,
            Segment::AtomicRequest(request) => self.serve_atomic(request, sender)?,
            Segment::AtomicResponse { id, original } => self.take_original(id, original, sender)?,
            _ => {}
        }
        Ok(())
    }

    /// From another implementation, these are the empty writes that they look like.
    fn obey(&mut self, control: Control, sender: &mut Sender) -> Outcome {
        match (control, &mut sender.peer) {
            (Control::Ask, Some(peer)) => peer.acknowledger.note_ask(),
            (Control::Acknowledge(served), Some(peer)) => {
                if !peer.flow.acknowledge(served) {
                    return Err(LinkError::bad_response(self.frame, Cause::BAD_OPERATION));
                }
                return sender.settle(self.queues);
            }
            _ => {}
        }
        Ok(())
    }

    fn serve_read(&mut self, request: ReadRequest, sender: &mut Sender) -> Outcome {
        // An empty read may be the peer's ready signal, which needs no resources.
        self.check_depth(sender, request.len == 0)?;
        self.target(request.source, request.len as usize, Opcode::Read)?;
        self.queues.served.read += u64::from(request.len);
        sender.responses.push_back(Response::Read { request, done: 0 });
        Ok(())
    }

    /// The operation runs now, so that the peer's later requests see its effect.
    fn serve_atomic(&mut self, request: AtomicRequest, sender: &mut Sender) -> Outcome {
        let (AtomicRequest { id, target: at, operation }, frame) = (request, self.frame);
        self.check_depth(sender, false)?;
        let is_add = matches!(operation, iwarp::Operation::FetchAdd { .. });
        let opcode = if is_add { Opcode::FetchAndAdd } else { Opcode::CompareAndSwap };
        let word = self.target(at, 8, opcode)?;
        if !word.is_aligned_word() {
            let why =
                format!("{opcode:?} at {:#x}: the address is not a multiple of 8", at.address);
            return Err(LinkError::invalid(frame.refuse(Cause::BAD_OPERATION), why));
        }
        let apply = |old| Some(operation.apply(old));
        let operated =
            word.operate(|it| it.fetch_update(SeqCst, SeqCst, apply).unwrap_or_else(|old| old));
        let original = operated.map_err(|_| forbidden(frame, at, 8, opcode, Violation::File))?;
        sender.responses.push_back(Response::Atomic { id, original });
        Ok(())
    }

    fn check_depth(&self, sender: &Sender, is_free: bool) -> Outcome {
        let most = self.queues.negotiated.responder_resources;
        if sender.responses.len() >= most.max(is_free.into()).into() {
            let why = format!("a read or atomic operation exceeds the {most} responder resources");
            return Err(LinkError::invalid(self.frame.refuse(Cause::BAD_OPERATION), why));
        }
        Ok(())
    }

    fn take_original(&mut self, id: u32, mut original: u64, sender: &Sender) -> Outcome {
        if atomic_id(self.answered(sender, Opcode::is_atomic)?) != id {
            return Err(LinkError::bad_response(self.frame, Cause::BAD_OPERATION));
        }
        self.place(0, original.as_mut_bytes())?;
        self.complete_oldest(sender)
    }

    /// The request that a response answers: the oldest, if it is of the right kind and has been sent.
    fn answered(&mut self, sender: &Sender, fits: fn(Opcode) -> bool) -> Outcome<&mut Request> {
        (self.queues.sends.oldest())
            .filter(|request| fits(request.opcode) && request.mark < sender.outbox.written())
            .ok_or_else(|| LinkError::bad_response(self.frame, Cause::UNEXPECTED_OPCODE))
    }

    fn complete_oldest(&mut self, sender: &Sender) -> Outcome {
        self.queues.retire(Status::Success);
        sender.settle(self.queues)
    }

    fn target(&mut self, at: Tagged, len: usize, opcode: Opcode) -> Outcome<Span<'_>> {
        let remote = RemoteAddress { address: at.address, key: at.key };
        let found = self.queues.target(remote, len, opcode.remote_access());
        found.map_err(|violation| forbidden(self.frame, at, len, opcode, violation))
    }
}

#[cold]
fn unplaceable(frame: &Frame, why: Violation) -> Box<LinkError> {
    let status = Status::LocalProtectionError;
    match frame.segment {
        Segment::Write { to, .. } => forbidden(frame, to, frame.payload_len(), Opcode::Write, why),
        Segment::Send { .. } => LinkError::bad_receive(Cause::PLACEMENT_FAILURE.into(), status),
        _ => LinkError::own(status),
    }
}

#[cold]
fn forbidden(frame: &Frame, at: Tagged, len: usize, by: Opcode, why: Violation) -> Box<LinkError> {
    let request = format_args!("{by:?} of {len} bytes at {:#x}", at.address);
    LinkError::forbidden(|cause| frame.refuse(cause), by == Opcode::Write, request, why)
}
