//! What a thread can wait for.

use super::PeerKey;

/// Each holds once the call that it stands for would not block, even if that is to fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Topic {
    /// The request of this number has finished.
    Request(u64),
    /// The claimed message of this number is here whole.
    Claim(u64),
    /// No request of the group is unfinished.
    Group(u32),
    /// An id of this peer's, or of any, waits for a probe.
    Notice(PeerKey),
    /// A peer waits to be accepted.
    Newcomer,
    /// A peer's event waits to be taken.
    Event,
    /// There may be something new for the program.
    Progress,
    /// The peer's connection has been made.
    Connected(PeerKey),
    /// The peer's connection has ended.
    Ended(PeerKey),
    /// Every buffered message has left.
    Space,
    /// The worker is closed, and every connection has ended.
    Closed,
}

/// A change that may end waits.
#[derive(Clone, Copy)]
pub(crate) enum News {
    /// For everybody who waits for that.
    All(Topic),
    /// One more thing can be taken, by one of them.
    One(Topic),
    /// For everybody, whatever they wait for.
    Closing,
}
