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

impl Default for QueueLimits {
    /// Depths of 128, with 4 elements and 64 inline bytes, which common adapters all grant.
    fn default() -> Self {
        Self {
            send_depth: 128,
            receive_depth: 128,
            send_elements: 4,
            receive_elements: 4,
            inline_bytes: 64,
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
        }
    }

    pub(super) fn plan(&self, domain: &ProtectionDomain) -> Result<QueuePairPlan<'a>> {
        let context = domain.context();
        for completions in [self.send_completions, self.receive_completions] {
            context.require_own(VERB, "completion queue", completions.context())?;
        }
        if self.kind == QueuePairType::Datagram {
            context.require(VERB, Capabilities::DATAGRAMS, "a datagram queue pair")?;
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
        at_most(VERB, "the send depth", limits.send_depth, device.max_queue_depth)?;
        at_most(VERB, "the receive depth", limits.receive_depth, device.max_queue_depth)?;
        at_most(VERB, "the number of send elements", limits.send_elements, device.max_elements)?;
        at_most(
            VERB,
            "the number of receive elements",
            limits.receive_elements,
            device.max_elements,
        )?;
        Ok(QueuePairPlan {
            id: ResourceId::next(),
            kind: self.kind,
            limits,
            signal_all: self.signal_all,
            send_queue: &*self.send_completions.shared().provider,
            receive_queue: &*self.receive_completions.shared().provider,
            shared_queue: self.shared_receive_queue.map(SharedReceiveQueue::provider),
        })
    }
}
