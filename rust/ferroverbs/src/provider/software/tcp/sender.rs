//! Cuts this side's requests, and its responses to the peer's, into frames.
//!
//! A send or write is complete once a `tcp0` peer has acknowledged it. Towards another implementation, it is
//! complete once the socket has taken its last byte.

use std::collections::VecDeque;

use iwarp::{AtomicRequest, Cause, MAX_PAYLOAD, Operation, ReadRequest, Segment, Tagged};

use super::SINK;
use super::acknowledger::Acknowledger;
use super::control::{Control, VERSION};
use super::error::{LinkError, Outcome};
use super::flow_control::{FlowControl, Verdict};
use super::outbox::{Outbox, Payload};
use crate::provider::software::engine::{Keys, Request, Violation, WorkQueues};
use crate::types::raw::Element;
use crate::types::{Access, Opcode, SendFlags, Status};

/// The length of a nudge's frame, which is shorter than any request's that carries something.
pub(super) const NUDGE_LEN: u64 = 20;

pub(super) enum Response {
    Read { request: ReadRequest, done: usize },
    Atomic { id: u32, original: u64 },
}

/// What this side keeps about a peer that is `tcp0` too.
pub(super) struct Tcp0Peer {
    pub(super) flow: FlowControl,
    pub(super) acknowledger: Acknowledger,
}

pub(super) struct Sender {
    pub(super) outbox: Outbox,
    /// What this side owes the peer, in the order of its requests.
    pub(super) responses: VecDeque<Response>,
    /// `None` towards another implementation, and until the peer's first frame.
    pub(super) peer: Option<Tcp0Peer>,
    /// Whether requests wait for the response to `probe`.
    pub(super) is_probing: bool,
    hold_budget: u64,
    /// The most in one frame. Another implementation may refuse a frame that is longer than a TCP segment.
    max_payload: usize,
    wants_ask: bool,
    /// Whether the next frame is a response's, if there is one. The two take turns by whole messages.
    responding: bool,
    mid_message: bool,
}

impl Sender {
    pub(super) fn new(crc: bool, hold_budget: usize, tcp_segment: usize) -> Self {
        Self {
            outbox: Outbox::new(crc),
            responses: VecDeque::new(),
            peer: None,
            is_probing: false,
            hold_budget: hold_budget as u64,
            max_payload: iwarp::payload_within(tcp_segment),
            wants_ask: false,
            responding: false,
            mid_message: false,
        }
    }

    /// Sends an empty write, which changes nothing at the peer but shows that this side is there.
    /// It is for other implementations only: `tcp0` would count it as a request.
    pub(super) fn nudge(&mut self) {
        if self.outbox.is_empty() && !self.mid_message {
            self.outbox.put(&Segment::Write { to: SINK, last: true });
        }
    }

    /// Asks a responder whether it is `tcp0`. Any implementation answers the read, and only `tcp0` says hello first.
    pub(super) fn probe(&mut self) {
        self.say_hello();
        self.outbox.put(&Segment::ReadRequest(ReadRequest { source: SINK, sink: SINK, len: 0 }));
        self.is_probing = true;
    }

    fn say_hello(&mut self) {
        self.outbox.put(&Control::Hello { version: VERSION, budget: self.hold_budget }.segment());
    }

    /// Takes a hello that was the peer's first frame.
    pub(super) fn hear_hello(&mut self, version: u8, budget: u64) -> Outcome {
        let mut flow = FlowControl::new(budget);
        if self.is_probing {
            flow.add(0, false);
        } else if self.outbox.end() == 0 {
            self.say_hello();
        } else {
            // This side has taken it for another implementation, and it has heard no hello.
            return Ok(());
        }
        if version != VERSION {
            return Err(LinkError::other_version(version));
        }
        self.peer = Some(Tcp0Peer { flow, acknowledger: Acknowledger::new(self.hold_budget) });
        self.max_payload = MAX_PAYLOAD;
        Ok(())
    }

    /// Frames as much as one system call should take.
    pub(super) fn fill(&mut self, queues: &mut WorkQueues) -> Outcome {
        while !self.outbox.is_full() {
            let respond = self.responding && !self.responses.is_empty();
            let ended = if respond {
                if !self.mid_message {
                    self.acknowledge();
                    self.ask();
                }
                self.respond(&mut queues.keys)?
            } else if let Some(ended) = self.request(queues) {
                ended
            } else if self.mid_message && self.peer.is_some() && queues.sends.has_failed() {
                // It will never end. Its failure waits for earlier requests, as the peer's may.
                true
            } else if self.responses.is_empty() || self.mid_message {
                break;
            } else {
                true
            };
            self.mid_message = !ended;
            self.responding = if ended { !respond } else { respond };
        }
        if !self.mid_message {
            let awaits_peer = queues.sends.awaits_peer();
            if self.peer.as_mut().is_some_and(|peer| peer.acknowledger.is_due(awaits_peer)) {
                self.acknowledge();
            }
            // A request that is held back may be waiting for those before it.
            self.wants_ask |= !queues.sends.is_all_issued() && !self.outbox.is_full();
            self.ask();
        }
        Ok(())
    }

    /// Tells a `tcp0` peer how far its requests have been served, unless it knows.
    pub(super) fn acknowledge(&mut self) {
        if let Some(served) = self.peer.as_mut().and_then(|peer| peer.acknowledger.take()) {
            self.outbox.put(&Control::Acknowledge(served).segment());
        }
    }

    /// Asks a `tcp0` peer to acknowledge all so far, if anything here waits for that.
    fn ask(&mut self) {
        if std::mem::take(&mut self.wants_ask)
            && self.peer.as_mut().is_some_and(|peer| peer.flow.take_ask())
        {
            self.outbox.put(&Control::Ask.segment());
        }
    }

    /// Frames a part of the next request, and returns whether that was its last. `None` if none may go.
    fn request(&mut self, queues: &mut WorkQueues) -> Option<bool> {
        let request = queues.sends.next().filter(|_| !self.is_probing)?;
        if let (Some(peer), 0) = (&mut self.peer, request.moved) {
            match peer.flow.admit(request) {
                Verdict::Issue => peer.acknowledger.note_request(),
                Verdict::Reserve => {
                    self.outbox.put(&Control::Reserve.segment());
                    return None;
                }
                Verdict::Wait => return None,
            }
            self.acknowledge();
            // Nothing can be said until a long message has ended.
            if request.len > MAX_PAYLOAD {
                self.ask();
            }
        }
        let flow = self.peer.as_mut().map(|peer| &mut peer.flow);
        match issue(request, self.max_payload, &mut self.outbox, flow, &mut queues.keys) {
            Ok(false) => Some(false),
            Ok(true) => {
                let (flags, has_response) = (request.flags, request.opcode.fetches());
                self.wants_ask |= !has_response && queues.sends.is_signaled(flags);
                queues.sends.mark_issued();
                Some(true)
            }
            Err(_) => {
                queues.sends.mark_failed(Status::LocalProtectionError);
                None
            }
        }
    }

    /// Frames the oldest response's next part, and returns whether that was its last.
    fn respond(&mut self, keys: &mut Keys) -> Outcome<bool> {
        let last = match &mut self.responses[0] {
            &mut Response::Atomic { id, original } => {
                self.outbox.put(&Segment::AtomicResponse { id, original });
                true
            }
            Response::Read { request: ReadRequest { source, sink, len: total }, done } => {
                let len = self.max_payload.min(*total as usize - *done);
                let last = *done + len == *total as usize;
                let whole = Element { address: source.address, length: *total, key: source.key };
                let (elements, needed) = (&[whole], Access::REMOTE_READ);
                let payload = Payload::Registered { elements, offset: *done, len, needed };
                let segment = Segment::ReadResponse { to: sink.offset(*done), last };
                self.outbox.put_with(&segment, payload, keys).map_err(|violation| {
                    let read = format_args!("Read of {total} bytes at {:#x}", source.address);
                    LinkError::forbidden(Cause::into, false, read, violation)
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

    /// Completes the sends and writes that are done, up to the first request that awaits a response.
    pub(super) fn settle(&self, queues: &mut WorkQueues) -> Outcome {
        let done = self.peer.as_ref().map_or(self.outbox.written(), |it| it.flow.acknowledged());
        while queues.sends.oldest().is_some_and(|it| !it.opcode.fetches() && it.mark <= done) {
            queues.retire(Status::Success);
        }
        queues.sends.due_failure().map_or(Ok(()), |status| Err(LinkError::own(status)))
    }
}

/// The id that an atomic operation's response must have. No two in flight start at the same byte.
pub(super) fn atomic_id(request: &Request) -> u32 {
    request.mark as u32
}

/// Frames a request's next part, and returns whether that was its last.
fn issue(
    request: &mut Request,
    max_payload: usize,
    outbox: &mut Outbox,
    flow: Option<&mut FlowControl>,
    keys: &mut Keys,
) -> Result<bool, Violation> {
    if request.moved == 0 {
        request.check(keys)?;
    }
    let remote = Tagged { key: request.remote.key, address: request.remote.address };
    if request.opcode.fetches() {
        request.mark = outbox.end();
        outbox.put(&fetch(request, remote));
        flow.into_iter().for_each(|flow| flow.add(0, false));
        return Ok(true);
    }
    let (offset, solicited) = (request.moved, request.flags.contains(SendFlags::SOLICITED));
    let left = request.len - offset;
    // A write's last word must not straddle two frames.
    let len = if left <= max_payload { left } else { max_payload.min(left - size_of::<u64>()) };
    let last = offset + len == request.len;
    let segment = match request.opcode.is_send() {
        true => Segment::Send { offset: offset as u32, last, solicited },
        // The program's own empty write may have any key.
        false if len == 0 && Control::at(remote).is_some() => Segment::Write { to: SINK, last },
        false => Segment::Write { to: remote.offset(offset), last },
    };
    let (elements, needed) = (request.elements(), Access::empty());
    let payload = match request.inline() {
        Some(bytes) => Payload::Bytes(&bytes[offset..][..len]),
        None => Payload::Registered { elements, offset, len, needed },
    };
    outbox.put_with(&segment, payload, keys)?;
    let has_immediate = last && request.opcode.has_immediate();
    if has_immediate {
        let mut data = [0; 8];
        data[..4].copy_from_slice(&request.immediate.to_ne_bytes());
        outbox.put(&Segment::Immediate { data, solicited });
    }
    request.moved = offset + len;
    request.mark = flow.map_or(outbox.end(), |flow| {
        flow.add(len, request.opcode.is_send() && offset == 0);
        if has_immediate {
            flow.add(0, true);
        }
        flow.framed()
    });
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
