//! The types and sizes of queues.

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

/// The sizes and the limit of a [`SharedReceiveQueue`](crate::SharedReceiveQueue) (`ibv_srq_attr`).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SharedReceiveQueueAttributes {
    /// The most requests that it holds.
    pub depth: u32,
    /// The most elements in one request.
    pub elements: u32,
    /// The limit that is armed, or zero.
    pub limit: u32,
}
