//! Faults on demand, for tests of a program's own error handling.

use std::time::Duration;

use super::Status;

/// What an embedded device can be told to do wrong, on the queue pairs of one protection domain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// A send, write, read or atomic operation that is yet to be posted is not carried out. As after a
    /// real failure, its queue pair enters the error state. This replaces an earlier one that is pending.
    FailRequest {
        /// Which request, counted from 1 over all the domain's queue pairs.
        nth: u64,
        /// What it ends with.
        status: Status,
    },
    /// The next attempt to connect is rejected, as if by the peer, which hears nothing of it.
    RejectConnection,
    /// Every connection ends at once, with no farewell, as if the link were cut.
    DropConnections,
    /// Completions show only so long after their requests have ended. This also applies to those that are
    /// held already, so zero releases them.
    DelayCompletions(Duration),
}
