//! MPA greetings, and what they settle.

use std::io::{self, Read};

use iwarp::{Greeting, Parsed, ReadySignals, Role};
use socket2::Socket;

use crate::provider::software::engine::{MAX_READ_DEPTH, Negotiated};
use crate::types::{ConnectionParameters, EventKind, Report};

/// What `tcp0` replies to a request that offers an empty write, as its own does. It takes either signal,
/// and the other implementations that we know name only the one that they choose.
const SIGNALS_OF_TCP0: ReadySignals = ReadySignals::WRITE.union(ReadySignals::READ);

/// A greeting that is arriving.
pub(crate) struct Awaited {
    from: Role,
    bytes: Vec<u8>,
}

impl Awaited {
    pub(super) fn new(from: Role) -> Self {
        Self { from, bytes: Vec::new() }
    }

    /// Reads what has come of it, and nothing that follows it.
    pub(super) fn read(&mut self, socket: &Socket) -> io::Result<Option<Greeting>> {
        loop {
            let garbled = |cause| io::Error::new(io::ErrorKind::InvalidData, cause);
            let (more, before) = match Greeting::parse(self.from, &self.bytes).map_err(garbled)? {
                Parsed::Whole(greeting) => return Ok(Some(greeting)),
                Parsed::Needs(more) => (more, self.bytes.len()),
            };
            match socket.take(more as u64).read_to_end(&mut self.bytes) {
                Ok(0) => return Err(rustix::io::Errno::CONNRESET.into()),
                Err(cause) if cause.kind() != io::ErrorKind::WouldBlock => return Err(cause),
                _ if self.bytes.len() == before => return Ok(None),
                _ => {}
            }
        }
    }
}

/// A greeting always fits in the buffer of a socket that has sent nothing.
pub(super) fn send(socket: &Socket, greeting: &Greeting) -> io::Result<()> {
    let bytes = greeting.to_bytes();
    let sent = socket.send_with_flags(&bytes, libc::MSG_NOSIGNAL)?;
    if sent == bytes.len() { Ok(()) } else { Err(io::ErrorKind::WriteZero.into()) }
}

pub(super) fn request(parameters: &ConnectionParameters, crc: bool) -> Greeting {
    let (inbound, outbound) = depths(parameters);
    let mut request = Greeting::request(crc, inbound.into(), outbound.into());
    request.private_data.clone_from(&parameters.private_data);
    request
}

pub(super) fn acceptance(
    request: &Greeting,
    parameters: &ConnectionParameters,
    crc: bool,
) -> Greeting {
    let (inbound, outbound) = depths(parameters);
    let mut reply = request.acceptance(crc, inbound.into(), outbound.into());
    reply.private_data.clone_from(&parameters.private_data);
    if let (Some(ReadySignals::WRITE), Some(own)) = (signals(request), &mut reply.enhancement) {
        own.peer_to_peer = Some(SIGNALS_OF_TCP0);
    }
    reply
}

/// Whether the responder is worth probing. Not every one is: Soft-iWARP can garble an empty read.
pub(super) fn may_be_tcp0(reply: &Greeting) -> bool {
    signals(reply) == Some(SIGNALS_OF_TCP0)
}

fn signals(greeting: &Greeting) -> Option<ReadySignals> {
    greeting.enhancement?.peer_to_peer
}

/// The event that a greeting causes where it arrives.
pub(super) fn report(theirs: &Greeting, kind: EventKind, status: i32) -> Report {
    let (inbound, outbound) = stated_depths(theirs);
    Report {
        private_data: theirs.private_data.clone(),
        responder_resources: outbound.unwrap_or(MAX_READ_DEPTH),
        initiator_depth: inbound.unwrap_or(MAX_READ_DEPTH),
        ..Report::new(kind, status)
    }
}

/// What holds for the side that gave `parameters` and got `theirs`.
pub(super) fn negotiate(parameters: &ConnectionParameters, theirs: &Greeting) -> Negotiated {
    let ((inbound, outbound), (served, issued)) = (depths(parameters), stated_depths(theirs));
    // RFC 6581 has the initiator make room for what the responder says that it will issue.
    let owed = issued.filter(|_| theirs.from == Role::Responder).unwrap_or(0);
    Negotiated {
        peer: 0,
        responder_resources: inbound.max(owed),
        initiator_depth: outbound.min(served.unwrap_or(outbound)),
        // iWARP has no retries, so the side that lacks the receive does the counting.
        rnr_retry: parameters.rnr_retry_count,
    }
}

/// How many reads this side serves, and how many it issues.
fn depths(parameters: &ConnectionParameters) -> (u8, u8) {
    let depth = |asked: Option<u8>| asked.unwrap_or(MAX_READ_DEPTH);
    (depth(parameters.responder_resources), depth(parameters.initiator_depth))
}

fn stated_depths(greeting: &Greeting) -> (Option<u8>, Option<u8>) {
    let depth = |stated: Option<u16>| Some(stated?.min(MAX_READ_DEPTH.into()) as u8);
    greeting
        .enhancement
        .map_or((None, None), |it| (depth(it.inbound_reads), depth(it.outbound_reads)))
}
