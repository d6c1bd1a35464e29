//! What a request of the send queue does, and how.

use super::{Access, CompletionOpcode};

c_enum! {
    /// What a request of the send queue does (`ibv_wr_opcode`).
    Opcode {
        /// Write to remote memory.
        Write = 0,
        /// Write, then complete one of the peer's receives with immediate data.
        WriteWithImmediate = 1,
        /// Send a message into one of the peer's receives.
        Send = 2,
        /// Send a message with immediate data.
        SendWithImmediate = 3,
        /// Read from remote memory.
        Read = 4,
        /// Compare and swap a remote word.
        CompareAndSwap = 5,
        /// Fetch and add to a remote word.
        FetchAndAdd = 6,
    }
}

impl Opcode {
    pub(crate) fn is_send(self) -> bool {
        matches!(self, Self::Send | Self::SendWithImmediate)
    }

    pub(crate) fn is_atomic(self) -> bool {
        matches!(self, Self::CompareAndSwap | Self::FetchAndAdd)
    }

    pub(crate) fn has_immediate(self) -> bool {
        matches!(self, Self::SendWithImmediate | Self::WriteWithImmediate)
    }

    /// Whether the peer answers with data, which lands in the request's memory.
    pub(crate) fn fetches(self) -> bool {
        self == Self::Read || self.is_atomic()
    }

    /// The right that it needs on the peer's memory.
    pub(crate) fn remote_access(self) -> Access {
        match self {
            Self::Send | Self::SendWithImmediate => Access::empty(),
            Self::Write | Self::WriteWithImmediate => Access::REMOTE_WRITE,
            Self::Read => Access::REMOTE_READ,
            Self::CompareAndSwap | Self::FetchAndAdd => Access::REMOTE_ATOMIC,
        }
    }

    pub(crate) fn completion(self) -> CompletionOpcode {
        match self {
            Self::Write | Self::WriteWithImmediate => CompletionOpcode::Write,
            Self::Send | Self::SendWithImmediate => CompletionOpcode::Send,
            Self::Read => CompletionOpcode::Read,
            Self::CompareAndSwap => CompletionOpcode::CompareAndSwap,
            Self::FetchAndAdd => CompletionOpcode::FetchAndAdd,
        }
    }
}

bitflags::bitflags! {
    /// How a request of the send queue is carried out (`ibv_send_flags`).
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct SendFlags: u32 {
        /// It starts only once earlier reads and atomic operations have finished.
        const FENCE = 1;
        /// It completes visibly even if it succeeds.
        const SIGNALED = 1 << 1;
        /// It wakes a peer that asked only for solicited completions.
        const SOLICITED = 1 << 2;
        /// Its bytes are copied while it is posted.
        const INLINE = 1 << 3;
    }
}
