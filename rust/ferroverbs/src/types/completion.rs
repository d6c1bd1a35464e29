//! The vocabulary of a completion.

c_enum! {
    /// How a request ended (`ibv_wc_status`). `Display` explains it.
    Status {
        /// The request succeeded.
        Success = 0,
        /// The message is longer than the receive that was posted for it, or than the device allows.
        LocalLengthError = 1,
        /// The request does not suit its queue pair, such as a read when the initiator depth is zero.
        LocalOperationError = 2,
        /// The request does not suit its end-to-end context.
        LocalContextError = 3,
        /// A local element has a wrong key, lies outside its region, or lacks local write access.
        LocalProtectionError = 4,
        /// The queue pair is in the error state, so the request was dropped. An earlier
        /// failure or a disconnect is the cause.
        Flushed = 5,
        /// A memory window could not be bound.
        WindowBindError = 6,
        /// The peer's response does not fit the request.
        BadResponse = 7,
        /// The peer's write with immediate data broke the protection of local memory.
        LocalAccessError = 8,
        /// The peer found the request invalid: its receive was too short, an atomic address
        /// was unaligned, or it serves no reads.
        RemoteInvalidRequest = 9,
        /// The remote key is wrong, the range lies outside the remote region, or that region
        /// lacks the right.
        RemoteAccessError = 10,
        /// The peer could not carry the request out, as when its receive names memory that it may not write.
        RemoteOperationError = 11,
        /// The peer did not answer: it is gone, stopped, unreachable, or in the error state.
        RetriesExceeded = 12,
        /// The peer posted no receive in the time that the receiver-not-ready count allows.
        ReceiverNotReady = 13,
        /// The request crosses reliable datagram domains.
        LocalDomainViolation = 14,
        /// The peer found the reliable datagram request invalid.
        RemoteInvalidDatagramRequest = 15,
        /// The peer aborted the operation.
        RemoteAborted = 16,
        /// The end-to-end context's number is invalid.
        InvalidContextNumber = 17,
        /// The end-to-end context's state is invalid.
        InvalidContextState = 18,
        /// The device failed.
        Fatal = 19,
        /// The peer's response did not come in time.
        ResponseTimeout = 20,
        /// The device reports an error that has no name of its own.
        GeneralError = 21,
    }
}

c_enum! {
    /// What kind of request a completion ends (`ibv_wc_opcode`).
    CompletionOpcode {
        /// A send.
        Send = 0,
        /// A write.
        Write = 1,
        /// A read.
        Read = 2,
        /// A compare-and-swap.
        CompareAndSwap = 3,
        /// A fetch-and-add.
        FetchAndAdd = 4,
        /// A receive.
        Receive = 128,
        /// A receive that a write with immediate data consumed.
        ReceiveWriteImmediate = 129,
    }
}

bitflags::bitflags! {
    /// What else a completion carries (`ibv_wc_flags`).
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct CompletionFlags: u32 {
        /// The first 40 bytes of the datagram's buffer hold a routing header.
        const ROUTING_HEADER = 1;
        /// Immediate data is present.
        const IMMEDIATE = 1 << 1;
    }
}

/// Which completion an armed queue announces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Notify {
    /// The next one.
    Next,
    /// The next that failed, or that received a message sent as solicited.
    Solicited,
}
