//! How to create a queue pair.

use crate::provider::QueuePairPlan;
use crate::types::{
    Capabilities, Error, ErrorKind, QueueLimits, QueuePairType, ResourceId, Result, at_most,
};
use crate::verbs::{CompletionQueue, ProtectionDomain, SharedReceiveQueue};

pub(super) const VERB: &str = "create queue pair";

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
