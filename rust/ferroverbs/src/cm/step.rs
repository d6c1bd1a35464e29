//! The steps of the handshake, and the limits on what a side brings to each.

use super::reporter::Stage::{self, *};
use crate::types::{ConnectionParameters, QueuePairAttributes, Result, Transport, at_most};
use crate::verbs::{Context, check_ranges};

pub(super) struct Step {
    pub(super) verb: &'static str,
    pub(super) from: Stage,
    pub(super) to: Stage,
    /// The most private data on InfiniBand.
    room: u8,
}

pub(super) const CONNECT: Step =
    Step { verb: "connect", from: RouteResolved, to: Connecting, room: 56 };
pub(super) const ACCEPT: Step = Step { verb: "accept", from: Requested, to: Accepting, room: 196 };
pub(super) const REJECT: Step = Step { verb: "reject", from: Requested, to: Ended, room: 148 };

impl Step {
    pub(super) fn check(&self, parameters: &ConnectionParameters, context: Context) -> Result<()> {
        let asked = QueuePairAttributes {
            responder_resources: parameters.responder_resources,
            initiator_depth: parameters.initiator_depth,
            retry_count: Some(parameters.retry_count),
            rnr_retry_count: Some(parameters.rnr_retry_count),
            ..Default::default()
        };
        check_ranges(self.verb, &asked, context)?;
        let (device, len) = (context.attributes(), parameters.private_data.len());
        let room = if device.transport == Transport::Iwarp {
            device.iwarp_private_data
        } else {
            self.room
        };
        let len = len.try_into().unwrap_or(u32::MAX);
        at_most(self.verb, "the length of the private data", len, room.into())
    }
}
