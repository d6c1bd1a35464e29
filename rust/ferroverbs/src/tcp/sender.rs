//! Cuts this side's requests, and its responses to the peer's, into frames.
//!
//! A send or write is complete once the socket has taken its last byte.

use std::collections::VecDeque;

use iwarp::{AtomicRequest, Cause, MAX_PAYLOAD, Operation, ReadRequest, Segment, Tagged};

use super::SINK;
use super::fault::{Fault, Outcome};
use super::outbox::{Outbox, Payload};
use crate::engine::{Keys, Queues, Request, Violation};
use crate::raw::Element;
use crate::{Access, Opcode, SendFlags, Status};

/// The length of a nudge's frame, which is shorter than any request's that carries something.
pub(super) const NUDGE_LEN: u64 = 20;

/// What this side owes the peer, in the order of its requests.
pub(super) type Responses = VecDeque<Response>;

pub(super) enum Response {
    Read { request: ReadRequest, done: usize },
    Atomic { id: u32, original: u64 },
}

pub(super) struct Sender {
    pub(super) outbox: Outbox,
    pub(super) responses: Responses,
    /// Whether the next frame is a response's, if there is one. The two take turns by whole messages.
    responding: bool,
    mid_message: bool,
}

impl Sender {
    pub(super) fn new(crc: bool) -> Self {
        let (outbox, responses) = (Outbox::new(crc), VecDeque::new());
        Self { outbox, responses, responding: false, mid_message: false }
    }

    /// Sends an empty write, which changes nothing at the peer but shows that this side is there.
    pub(super) fn nudge(&mut self) {
        if self.outbox.is_empty() && !self.mid_message {
            self.outbox.put(&Segment::Write { to: SINK, last: true });
        }
    }

    /// Frames as much as one system call should take.
    #[inline]
    pub(super) fn fill(&mut self, queues: &mut Queues) -> Outcome {
        while !self.outbox.is_full() {
            let respond = self.responding && !self.responses.is_empty();
            let ended = if respond {
                self.respond(&mut queues.keys)?
            } else if let Some(request) = queues.sends.next() {
                match issue(request, &mut self.outbox, &mut queues.keys) {
                    Ok(ended) => ended.then(|| queues.sends.mark_issued()).is_some(),
                    Err(_) => {
                        queues.sends.mark_failed(Status::LocalProtectionError);
                        continue;
                    }
                }
            } else if self.responses.is_empty() || self.mid_message {
                break;
            } else {
                true
            };
            self.mid_message = !ended;
            self.responding = if ended { !respond } else { respond };
        }
        Ok(())
    }

    /// Frames the oldest response's next part, and returns whether that was its last.
    fn respond(&mut self, keys: &mut Keys) -> Outcome<bool> {
        let last = match &mut self.responses[0] {
            &mut Response::Atomic { id, original } => {
                self.outbox.put(&Segment::AtomicResponse { id, original });
                true
            }
            Response::Read { request: ReadRequest { source, sink, len: total }, done } => {
                let len = MAX_PAYLOAD.min(*total as usize - *done);
                let last = *done + len == *total as usize;
                let elements =
                    &[Element { address: source.address, length: *total, key: source.key }];
                let payload = Payload::Registered {
                    elements,
                    offset: *done,
                    len,
                    needed: Access::REMOTE_READ,
                };
                let segment = Segment::ReadResponse { to: sink.offset(*done), last };
                self.outbox.put_with(&segment, payload, keys).map_err(|violation| {
                    let read = format_args!("Read of {total} bytes at {:#x}", source.address);
                    Fault::forbidden(Cause::into, false, read, violation)
                })?;
                *done += len;
                last
            }
        };
        if last {
            self.responses.pop_front();
        }
        Ok(last)
    }

    /// Completes the sends and writes that have left, up to the first request that awaits a response.
    #[inline]
    pub(super) fn settle(&self, queues: &mut Queues) -> Outcome {
        let has_left = |it: &mut Request| !it.opcode.fetches() && it.mark <= self.outbox.written();
        while queues.sends.oldest().is_some_and(has_left) {
            queues.retire(Status::Success);
        }
        queues.sends.due_failure().map_or(Ok(()), |status| Err(Fault::own(status)))
    }
}

/// The id that an atomic operation's response must have. No two in flight start at the same byte.
pub(super) fn atomic_id(request: &Request) -> u32 {
    request.mark as u32
}

/// Frames a request's next part, and returns whether that was its last.
#[inline]
fn issue(request: &mut Request, outbox: &mut Outbox, keys: &mut Keys) -> Result<bool, Violation> {
    if request.moved == 0 {
        request.check(keys)?;
    }
    let remote = Tagged { key: request.remote.key, address: request.remote.address };
    if request.opcode.fetches() {
        request.mark = outbox.end();
        outbox.put(&fetch(request, remote));
        return Ok(true);
    }
    let (offset, solicited) = (request.moved, request.flags.contains(SendFlags::SOLICITED));
    let left = request.len - offset;
    // A write's last word must not straddle two frames.
    let len = if left <= MAX_PAYLOAD { left } else { MAX_PAYLOAD.min(left - size_of::<u64>()) };
    let last = offset + len == request.len;
    let segment = match request.opcode.is_send() {
        true => Segment::Send { offset: offset as u32, last, solicited },
        false => Segment::Write { to: remote.offset(offset), last },
    };
    let payload = match request.inline() {
        Some(bytes) => Payload::Bytes(&bytes[offset..][..len]),
        None => Payload::Registered {
            elements: request.elements(),
            offset,
            len,
            needed: Access::empty(),
        },
    };
    outbox.put_with(&segment, payload, keys)?;
    if last && request.opcode.has_immediate() {
        let mut data = [0; 8];
        data[..4].copy_from_slice(&request.immediate.to_ne_bytes());
        outbox.put(&Segment::Immediate { data, solicited });
    }
    (request.moved, request.mark) = (offset + len, outbox.end());
    Ok(last)
}

fn fetch(request: &Request, remote: Tagged) -> Segment {
    let [compare_or_add, swap] = request.operands;
    let operation = match request.opcode {
        Opcode::FetchAndAdd => Operation::fetch_add(compare_or_add),
        Opcode::CompareAndSwap => Operation::compare_swap(compare_or_add, swap),
        _ => {
            let len = request.len as u32;
            return Segment::ReadRequest(ReadRequest { source: remote, sink: SINK, len });
        }
    };
    Segment::AtomicRequest(AtomicRequest { id: atomic_id(request), target: remote, operation })
}
