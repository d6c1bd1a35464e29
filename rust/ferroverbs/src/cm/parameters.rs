//! What each side brings to a connection.

use crate::error::at_most;
use crate::{Context, Result, Transport};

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

/// A step of the handshake.
#[derive(Clone, Copy)]
pub(super) enum Step {
    Connect,
    Accept,
    Reject,
}

impl Step {
    pub(super) fn verb(self) -> &'static str {
        match self {
            Self::Connect => "connect",
            Self::Accept => "accept",
            Self::Reject => "reject",
        }
    }

    pub(super) fn check_private_data(self, context: Context, data: &[u8]) -> Result<()> {
        let limit = match (context.attributes().transport, self) {
            (Transport::Iwarp, _) => context.attributes().iwarp_private_data.into(),
            (_, Self::Connect) => 56,
            (_, Self::Accept) => 196,
            (_, Self::Reject) => 148,
        };
        at_most(
            self.verb(),
            "the length of the private data",
            data.len().try_into().unwrap_or(u32::MAX),
            limit,
        )
    }
}

impl ConnectionParameters {
    pub(super) fn check(&self, step: Step, context: Context) -> Result<()> {
        let device = context.attributes();
        let ranges = [
            (
                "the responder resources",
                self.responder_resources.unwrap_or(0),
                device.max_responder_resources,
            ),
            ("the initiator depth", self.initiator_depth.unwrap_or(0), device.max_initiator_depth),
            ("the retry count", self.retry_count, 7),
            ("the RNR retry count", self.rnr_retry_count, 7),
        ];
        for (what, value, limit) in ranges {
            at_most(step.verb(), what, value.into(), limit.into())?;
        }
        step.check_private_data(context, &self.private_data)
    }
}
