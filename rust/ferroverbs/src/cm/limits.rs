//! The limits on what each side brings to a connection.

use crate::types::{ConnectionParameters, Result, Transport, at_most};
use crate::verbs::Context;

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
