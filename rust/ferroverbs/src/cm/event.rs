//! What happens to a connection id.

use std::net::SocketAddr;
use std::{fmt, io};

use super::ConnectionId;
use crate::{Error, ErrorKind, ResourceId, Result};

/// InfiniBand's reason for a rejection when nothing listens on the port.
pub(crate) const NO_LISTENER: i32 = 8;
/// InfiniBand's reason for a rejection by the listening program.
pub(crate) const REJECTED_BY_PEER: i32 = 28;

c_enum! {
    /// The kind of an [`Event`] (`rdma_cm_event_type`).
    EventKind {
        /// The address was resolved.
        AddressResolved = 0,
        /// The address could not be resolved.
        AddressError = 1,
        /// The route was resolved.
        RouteResolved = 2,
        /// The route could not be resolved.
        RouteError = 3,
        /// A peer asks to connect.
        ConnectRequest = 4,
        /// The connection could not be set up.
        ConnectError = 6,
        /// The peer is unreachable.
        Unreachable = 7,
        /// The connection was rejected.
        Rejected = 8,
        /// The connection is established.
        Established = 9,
        /// The connection has ended.
        Disconnected = 10,
        /// The device is being removed.
        DeviceRemoval = 11,
        /// The interface's hardware address changed.
        AddressChange = 14,
    }
}

/// An event as a device gives it.
pub(crate) struct Report {
    pub(crate) kind: EventKind,
    pub(crate) status: i32,
    pub(crate) private_data: Vec<u8>,
    pub(crate) responder_resources: u8,
    pub(crate) initiator_depth: u8,
    /// Says more than `status` can.
    pub(crate) cause: Option<String>,
}

impl Report {
    pub(crate) fn new(kind: EventKind, status: i32) -> Self {
        Self {
            kind,
            status,
            private_data: Vec::new(),
            responder_resources: 0,
            initiator_depth: 0,
            cause: None,
        }
    }

    pub(crate) fn failure(kind: EventKind, errno: i32, cause: impl fmt::Display) -> Self {
        Self { cause: Some(cause.to_string()), ..Self::new(kind, -errno) }
    }
}

/// Something that happened to a connection id (`rdma_cm_event`). `Send` and `Sync`.
///
/// `Display` gives the event, the peer's address and the status, in words.
pub struct Event {
    pub(super) report: Report,
    pub(super) id: ResourceId,
    pub(super) listener: Option<ResourceId>,
    pub(super) peer: Option<SocketAddr>,
    pub(super) request: Option<ConnectionId>,
}

impl Event {
    /// What happened.
    pub fn kind(&self) -> EventKind {
        self.report.kind
    }

    /// The id that it happened to. For a connection request, that is the new id.
    pub fn id(&self) -> ResourceId {
        self.id
    }

    /// The listener that a connection request came to.
    pub fn listener(&self) -> Option<ResourceId> {
        self.listener
    }

    /// Zero, a negated system error number, or InfiniBand's positive reason for a rejection.
    pub fn status(&self) -> i32 {
        self.report.status
    }

    /// The other end's address.
    pub fn peer_address(&self) -> Option<SocketAddr> {
        self.peer
    }

    /// What the peer passed to connect, accept or reject. InfiniBand adapters pad it with zeroes.
    pub fn private_data(&self) -> &[u8] {
        &self.report.private_data
    }

    /// For a request or an acceptance: how many reads the peer wants to have served at once.
    pub fn responder_resources(&self) -> u8 {
        self.report.responder_resources
    }

    /// For a request or an acceptance: how many reads the peer serves at once.
    pub fn initiator_depth(&self) -> u8 {
        self.report.initiator_depth
    }

    /// Takes a connection request's new id. If nobody does, dropping the event rejects the request.
    pub fn take_request(&mut self) -> Option<ConnectionId> {
        self.request.take()
    }

    /// The event if it is of the `expected` kind, or else an error that describes it.
    pub fn require(self, expected: EventKind) -> Result<Self> {
        if self.kind() == expected { Ok(self) } else { Err(self.to_error()) }
    }

    /// The error that this event means to somebody who waited for another.
    pub fn to_error(&self) -> Error {
        let error = Error::new(ErrorKind::Connection, "connect", self);
        match (self.kind(), self.status()) {
            (EventKind::Rejected, status) => {
                let error = error.with_errno(libc::ECONNREFUSED);
                match status == NO_LISTENER || status == -libc::ECONNREFUSED {
                    true => error.with_remedy(
                        "Check that the server is listening, on the same kind of device",
                    ),
                    false => error,
                }
            }
            (EventKind::AddressError, status) => {
                error.with_errno(status.abs()).with_remedy(super::choice::REMEDY)
            }
            (_, status @ ..0) => error.with_errno(-status),
            _ => error,
        }
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({:?}, status {}", self.kind(), self.kind(), self.status())?;
        self.peer.iter().try_for_each(|peer| write!(f, ", peer {peer}"))?;
        match (&self.report.cause, self.status()) {
            (Some(cause), _) => write!(f, "): {cause}"),
            (None, NO_LISTENER) => f.write_str("): nothing listens on that port"),
            (None, REJECTED_BY_PEER) => f.write_str("): the listening program refused"),
            (None, status @ ..0) => write!(f, "): {}", io::Error::from_raw_os_error(-status)),
            (None, _) => f.write_str(")"),
        }
    }
}

impl fmt::Debug for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
