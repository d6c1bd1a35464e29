//! How to create a queue pair.

use crate::error::at_most;
use crate::provider::QueuePairPlan;
use crate::{
    Capabilities, CompletionQueue, Error, ErrorKind, ProtectionDomain, ResourceId, Result,
    SharedReceiveQueue,
};

pub(super) const VERB: &str = "create queue pair";

c_enum! {
    /// The service that a queue pair gives (`ibv_qp_type`).
    QueuePairType {
        /// Reliable, ordered delivery to one peer (RC).
        Reliable = 2,
        /// Unreliable single packets to any peer (UD).
        Datagram = 4,
    }
}

/// The sizes of a queue pair (`ibv_qp_cap`). Zero is allowed for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct QueueLimits {
    /// The most requests in the send queue. One keeps its place until its completion is polled, or
    /// a later one's if it is unsignalled.
    pub send_depth: u32,
    /// The most requests in the receive queue.
    pub receive_depth: u32,
    /// The most elements in one request of the send queue.
    pub send_elements: u32,
    /// The most elements in one receive.
    pub receive_elements: u32,
    /// The most bytes in one inline request.
    pub inline_bytes: u32,
}

/// Marks a size that may be lowered. No device's limits come near it.
const UP_TO: u32 = 0x8000_0000;

impl QueueLimits {
    /// Stands for `size`, or for the device's limit if that is lower. A plain number is granted or refused.
    /// [`QueuePair::limits`](crate::QueuePair::limits) gives the outcome.
    pub const fn up_to(size: u16) -> u32 {
        UP_TO | size as u32
    }

    /// The size to ask a device for that has this limit.
    pub(crate) fn fit(size: u32, limit: u32) -> u32 {
        u16::try_from(size ^ UP_TO).map_or(size, |size| limit.min(size.into()))
    }
}

impl Default for QueueLimits {
    /// Depths of 128, with [up to](Self::up_to) 4 elements and 64 inline bytes.
    fn default() -> Self {
        Self {
            send_depth: 128,
            receive_depth: 128,
            send_elements: Self::up_to(4),
            receive_elements: Self::up_to(4),
            inline_bytes: Self::up_to(64),
        }
    }
}

/// How to create a [`QueuePair`](crate::QueuePair) (`ibv_qp_init_attr`).
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct QueuePairOptions<'a> {
    /// Its type.
    pub kind: QueuePairType,
    /// Its sizes.
    pub limits: QueueLimits,
    /// Where the send queue's requests complete.
    pub send_completions: &'a CompletionQueue,
    /// Where receives complete.
    pub receive_completions: &'a CompletionQueue,
    /// The queue to take receives from, in place of one of its own.
    pub shared_receive_queue: Option<&'a SharedReceiveQueue>,
    /// Whether every request completes visibly, signalled or not.
    pub signal_all: bool,
    /// Whether the driver may copy a small message into place during the poll, as `mlx5` can. That is
    /// quicker, but checks no key: it suits memory that is no file's, and that stays until it is polled.
    pub may_copy_in_polls: bool,
}

impl<'a> QueuePairOptions<'a> {
    /// Options for a reliable queue pair with default limits, whose requests all complete on one queue.
    pub fn new(completions: &'a CompletionQueue) -> Self {
        Self {
            kind: QueuePairType::Reliable,
            limits: QueueLimits::default(),
            send_completions: completions,
            receive_completions: completions,
            shared_receive_queue: None,
            signal_all: false,
            may_copy_in_polls: false,
        }
    }

    pub(super) fn plan(&self, domain: &ProtectionDomain) -> Result<QueuePairPlan<'a>> {
        let context = domain.context();
        for completions in [self.send_completions, self.receive_completions] {
            context.require_own(VERB, "completion queue", completions.context())?;
        }
        if self.kind == QueuePairType::Datagram {
            context.require(VERB, Capabilities::DATAGRAMS, "a datagram queue pair")?;
        } else {
            context.require(VERB, Capabilities::RELIABLE_CONNECTIONS, "a reliable queue pair")?;
        }
        let mut limits = self.limits;
        if let Some(shared) = self.shared_receive_queue {
            if shared.domain() != domain {
                let detail = "the shared receive queue belongs to another protection domain";
                return Err(Error::new(ErrorKind::Foreign, VERB, detail));
            }
            (limits.receive_depth, limits.receive_elements) = (0, 0);
        }
        let device = context.attributes();
        for (what, size, limit) in [
            ("the send depth", &mut limits.send_depth, device.max_queue_depth),
            ("the receive depth", &mut limits.receive_depth, device.max_queue_depth),
            ("the number of send elements", &mut limits.send_elements, device.max_elements),
            ("the number of receive elements", &mut limits.receive_elements, device.max_elements),
        ] {
            *size = QueueLimits::fit(*size, limit);
            at_most(VERB, what, *size, limit)?;
        }
        let least_inline_bytes = QueueLimits::fit(limits.inline_bytes, 0);
        limits.inline_bytes = QueueLimits::fit(limits.inline_bytes, u32::MAX);
        Ok(QueuePairPlan {
            id: ResourceId::next(),
            kind: self.kind,
            limits,
            least_inline_bytes,
            may_copy_in_polls: self.may_copy_in_polls,
            signal_all: self.signal_all,
            send_queue: &*self.send_completions.shared().provider,
            receive_queue: &*self.receive_completions.shared().provider,
            shared_queue: self.shared_receive_queue.map(SharedReceiveQueue::provider),
        })
    }
}
