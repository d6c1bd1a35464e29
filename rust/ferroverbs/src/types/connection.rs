//! What the two sides bring to a connection, and what becomes of it.

use std::fmt;

/// What one side asks of a connection (`rdma_conn_param`).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ConnectionParameters {
    /// The most incoming reads and atomic operations at once. `None` is the device's maximum.
    pub responder_resources: Option<u8>,
    /// The most outgoing reads and atomic operations at once; further ones wait. `None` is the
    /// device's maximum.
    pub initiator_depth: Option<u8>,
    /// How often to resend after a timeout, up to 7.
    pub retry_count: u8,
    /// How often the peer resends when this side has no receive posted. 7 means without limit.
    pub rnr_retry_count: u8,
    /// Bytes for the peer's event. InfiniBand carries 56 with connect and 196 with accept; iWARP 255.
    pub private_data: Vec<u8>,
}

impl Default for ConnectionParameters {
    fn default() -> Self {
        Self {
            responder_resources: None,
            initiator_depth: None,
            retry_count: 7,
            rnr_retry_count: 7,
            private_data: Vec::new(),
        }
    }
}

/// InfiniBand's reason for a rejection when nothing listens on the port.
pub(crate) const NO_LISTENER: i32 = 8;
/// InfiniBand's reason for a rejection by the listening program.
pub(crate) const REJECTED_BY_PEER: i32 = 28;

c_enum! {
    /// The kind of an [`Event`](crate::cm::Event) (`rdma_cm_event_type`).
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
        let (private_data, cause) = (Vec::new(), None);
        Self { kind, status, private_data, responder_resources: 0, initiator_depth: 0, cause }
    }

    pub(crate) fn rejection(cause: &str) -> Self {
        Self { cause: Some(cause.to_owned()), ..Self::new(EventKind::Rejected, REJECTED_BY_PEER) }
    }

    pub(crate) fn aborted(cause: impl fmt::Display) -> Self {
        Self::failure(EventKind::ConnectError, libc::ECONNABORTED, cause)
    }

    pub(crate) fn failure(kind: EventKind, errno: i32, cause: impl fmt::Display) -> Self {
        Self { cause: Some(cause.to_string()), ..Self::new(kind, -errno) }
    }
}
