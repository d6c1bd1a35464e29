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

#[derive(Default)]
pub(super) struct Placer {
    /// The bytes so far of the write that is arriving.
    writing: usize,
    /// The length of the write just before, which immediate data reports.
    written: usize,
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

/// Checks the whole of a frame's payload against its place, before a byte of it goes there.
pub(super) fn admit(frame: &Frame, queues: &mut WorkQueues, sender: &Sender) -> Outcome {
    let len = frame.payload_len();
    match frame.segment {
        Segment::Send { offset, .. } if offset as usize + len > queues.receives.capacity() => {
            Err(LinkError::bad_receive(frame.refuse(Cause::TOO_LONG), Status::LocalLengthError))
        }
        Segment::Write { to, .. } => target(frame, queues, to, len, Opcode::Write).map(drop),
        Segment::ReadResponse { last: true, .. } if sender.is_probing && len == 0 => Ok(()),
        Segment::ReadResponse { to, last } => {
            let read = answered(frame, queues, sender, |opcode| opcode == Opcode::Read)?;
            let left = read.len - read.moved;
            if len > 0 && to.key != SINK.key {
                Err(LinkError::bad_response(frame, Cause::SINK_KEY))
            } else if len > left
                || (last && len < left)
                || (len > 0 && to != SINK.offset(read.moved))
            {
                Err(LinkError::bad_response(frame, Cause::SINK_BOUNDS))
            } else {
                Ok(())
            }
        }
        Segment::Terminate(cause) => Err(LinkError::terminated(cause)),
        _ => Ok(()),
    }
}

/// Where an admitted frame's payload goes from byte `done` on: one piece, of at most `most` bytes.
pub(super) fn place_of<'a>(
    frame: &Frame,
    queues: &'a mut WorkQueues,
    done: usize,
    most: usize,
) -> Outcome<Span<'a>> {
    let found = match frame.segment {
        Segment::Write { to, .. } => {
            return target(frame, queues, to.offset(done), most, Opcode::Write);
        }
        Segment::Send { offset, .. } => {
            queues.keys.piece(queues.receives.elements(), offset as usize + done, most)
        }
        _ => match queues.sends.oldest() {
            Some(read) => queues.keys.piece(read.elements(), read.moved + done, most),
            None => Err(Violation::OutOfBounds),
        },
    };
    found.map_err(|violation| unplaceable(frame, violation))
}

/// Copies the next of an admitted frame's payload to its place.
pub(super) fn place(
    frame: &Frame,
    queues: &mut WorkQueues,
    done: usize,
    bytes: &mut [u8],
) -> Outcome {
    let (source, mut copied) = (Span::of(bytes), 0);
    while copied < source.len() {
        let to = place_of(frame, queues, done + copied, source.len() - copied)?;
        let from = source.part(copied, to.len());
        let is_write = matches!(frame.segment, Segment::Write { .. });
        let outcome = if is_write { to.place(from) } else { to.copy_from(from) };
        outcome.map_err(|_| unplaceable(frame, Violation::File))?;
        copied += from.len();
    }
    Ok(())
}

#[cold]
fn unplaceable(frame: &Frame, violation: Violation) -> Box<LinkError> {
    match frame.segment {
        Segment::Write { to, .. } => {
            forbidden(frame, to, frame.payload_len(), Opcode::Write, violation)
        }
        Segment::Send { .. } => {
            LinkError::bad_receive(Cause::PLACEMENT_FAILURE.into(), Status::LocalProtectionError)
        }
        _ => LinkError::own(Status::LocalProtectionError),
    }
}

impl Placer {
    /// Does what is left to do for a frame whose payload is in place.
    pub(super) fn finish(
        &mut self,
        frame: &Frame,
        queues: &mut WorkQueues,
        sender: &mut Sender,
    ) -> Outcome {
        let len = frame.payload_len();
        match Control::of(frame) {
            None => self.finish_message(frame, queues, sender)?,
            Some(Control::Reserve) => {}
            Some(control) => return obey(control, frame, queues, sender),
        }
        if let Some(peer) = sender.peer.as_mut().filter(|_| is_request(frame)) {
            peer.acknowledger.note_served(len);
        }
        Ok(())
    }

    fn finish_message(
        &mut self,
        frame: &Frame,
        queues: &mut WorkQueues,
        sender: &mut Sender,
    ) -> Outcome {
        let len = frame.payload_len();
        match frame.segment {
            Segment::Send { offset, last: true, solicited } => {
                self.written = 0;
                let total = offset as usize + len;
                queues.deliver(CompletionOpcode::Receive, total, None, solicited);
            }
            Segment::Write { last, .. } => {
                self.writing = self.writing.wrapping_add(len);
                if last {
                    self.written = std::mem::take(&mut self.writing);
                }
            }
            Segment::Immediate { data: [a, b, c, d, ..], solicited } => {
                let (len, value) =
                    (std::mem::take(&mut self.written), u32::from_ne_bytes([a, b, c, d]));
                let opcode = CompletionOpcode::ReceiveWriteImmediate;
                queues.deliver(opcode, len, Some(value), solicited);
            }
            Segment::ReadResponse { .. } if sender.is_probing => sender.is_probing = false,
            Segment::ReadResponse { last: true, .. } => return complete_oldest(queues, sender),
            Segment::ReadResponse { .. } => {
                queues.sends.oldest().into_iter().for_each(|read| read.moved += len);
            }
            Segment::ReadRequest(request) => return serve_read(frame, request, queues, sender),
            Segment::AtomicRequest(request) => return serve_atomic(frame, request, queues, sender),
            Segment::AtomicResponse { id, original } => {
                return take_original(frame, id, original, queues, sender);
            }
            _ => {}
        }
        Ok(())
    }
}

/// From another implementation, these are the empty writes that they look like.
fn obey(control: Control, frame: &Frame, queues: &mut WorkQueues, sender: &mut Sender) -> Outcome {
    match (control, &mut sender.peer) {
        (Control::Ask, Some(peer)) => peer.acknowledger.note_ask(),
        (Control::Acknowledge(served), Some(peer)) => {
            if !peer.flow.acknowledge(served) {
                return Err(LinkError::bad_response(frame, Cause::BAD_OPERATION));
            }
            return sender.settle(queues);
        }
        _ => {}
    }
    Ok(())
}

fn serve_read(
    frame: &Frame,
    request: ReadRequest,
    queues: &mut WorkQueues,
    sender: &mut Sender,
) -> Outcome {
    // An empty read may be the peer's ready signal, which needs no resources.
    check_depth(frame, queues, sender, request.len == 0)?;
    target(frame, queues, request.source, request.len as usize, Opcode::Read)?;
    sender.responses.push_back(Response::Read { request, done: 0 });
    Ok(())
}

/// The operation runs now, so that the peer's later requests see its effect.
fn serve_atomic(
    frame: &Frame,
    AtomicRequest { id, target: at, operation }: AtomicRequest,
    queues: &mut WorkQueues,
    sender: &mut Sender,
) -> Outcome {
    check_depth(frame, queues, sender, false)?;
    let opcode = match operation {
        iwarp::Operation::FetchAdd { .. } => Opcode::FetchAndAdd,
        _ => Opcode::CompareAndSwap,
    };
    let word = target(frame, queues, at, 8, opcode)?;
    if !word.is_aligned_word() {
        let why =
            format_args!("{opcode:?} at {:#x}: the address is not a multiple of 8", at.address);
        return Err(LinkError::invalid(frame.refuse(Cause::BAD_OPERATION), why));
    }
    let operated = word.operate(|word| {
        word.fetch_update(SeqCst, SeqCst, |old| Some(operation.apply(old)))
            .unwrap_or_else(|old| old)
    });
    let original = operated.map_err(|_| forbidden(frame, at, 8, opcode, Violation::File))?;
    sender.responses.push_back(Response::Atomic { id, original });
    Ok(())
}

fn check_depth(frame: &Frame, queues: &WorkQueues, sender: &Sender, is_free: bool) -> Outcome {
    let most = queues.negotiated.responder_resources;
    if sender.responses.len() >= most.max(is_free.into()).into() {
        let why = format_args!("a read or atomic operation exceeds the {most} responder resources");
        return Err(LinkError::invalid(frame.refuse(Cause::BAD_OPERATION), why));
    }
    Ok(())
}

fn take_original(
    frame: &Frame,
    id: u32,
    mut original: u64,
    queues: &mut WorkQueues,
    sender: &Sender,
) -> Outcome {
    if atomic_id(answered(frame, queues, sender, Opcode::is_atomic)?) != id {
        return Err(LinkError::bad_response(frame, Cause::BAD_OPERATION));
    }
    place(frame, queues, 0, original.as_mut_bytes())?;
    complete_oldest(queues, sender)
}

/// The request that a response answers: the oldest, if it is of the right kind and has been sent.
fn answered<'a>(
    frame: &Frame,
    queues: &'a mut WorkQueues,
    sender: &Sender,
    fits: fn(Opcode) -> bool,
) -> Outcome<&'a mut Request> {
    let oldest = queues.sends.oldest();
    oldest
        .filter(|request| fits(request.opcode) && request.mark < sender.outbox.written())
        .ok_or_else(|| LinkError::bad_response(frame, Cause::UNEXPECTED_OPCODE))
}

fn complete_oldest(queues: &mut WorkQueues, sender: &Sender) -> Outcome {
    queues.retire(Status::Success);
    sender.settle(queues)
}

fn target<'a>(
    frame: &Frame,
    queues: &'a mut WorkQueues,
    at: Tagged,
    len: usize,
    opcode: Opcode,
) -> Outcome<Span<'a>> {
    let needed: Access = opcode.remote_access();
    (queues.target(RemoteAddress { address: at.address, key: at.key }, len, needed))
        .map_err(|violation| forbidden(frame, at, len, opcode, violation))
}

#[cold]
fn forbidden(
    frame: &Frame,
    at: Tagged,
    len: usize,
    opcode: Opcode,
    violation: Violation,
) -> Box<LinkError> {
    let request = format_args!("{opcode:?} of {len} bytes at {:#x}", at.address);
    LinkError::forbidden(|cause| frame.refuse(cause), opcode == Opcode::Write, request, violation)
}
