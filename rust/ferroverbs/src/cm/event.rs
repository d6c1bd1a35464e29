//! What happens to a connection id.

use std::net::SocketAddr;
use std::{fmt, io};

use super::ConnectionId;
use crate::types::{
    Error, ErrorKind, EventKind, NO_LISTENER, REJECTED_BY_PEER, REMEDY, Report, ResourceId, Result,
};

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
        const REFUSED: i32 = -libc::ECONNREFUSED;
        let error = Error::new(ErrorKind::Connection, "connect", self);
        match (self.kind(), self.status()) {
            (EventKind::Rejected, NO_LISTENER | REFUSED) => error
                .with_errno(libc::ECONNREFUSED)
                .with_remedy("Check that the server is listening, on the same kind of device"),
            (EventKind::Rejected, _) => error.with_errno(libc::ECONNREFUSED),
            (EventKind::AddressError, status) => error.with_errno(status.abs()).with_remedy(REMEDY),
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
