//! A request's name, kind and state.

use super::ErrorKind;

numbered_key!(RequestKey);

/// A request's name within its worker. `Send` and `Sync`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RequestId(pub(crate) RequestKey);

#[doc(hidden)]
impl RequestId {
    /// How frames name it.
    pub fn number(self) -> u64 {
        self.0.number()
    }
}

/// What a request does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Operation {
    /// Writes a peer's memory.
    Put,
    /// Reads a peer's memory.
    Get,
    /// Sends a message.
    Send,
    /// Receives a message.
    Receive,
}

/// How far a request has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RequestState {
    /// Nothing of it is posted, or a receive has not matched. It can be cancelled.
    Waiting,
    /// Its bytes are crossing.
    Moving,
    /// A message has left or been offered, and its receiver has not answered.
    AwaitingPeer,
    /// It has ended well.
    Succeeded,
    /// It has failed, or was cancelled.
    Failed,
}

/// What ends a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CompletedBy {
    /// Something on this side: a work completion, or a copy.
    LocalEvent,
    /// A frame from the peer.
    Acknowledgement,
}

/// What a receiver says of a message whose sender waits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PeerReport {
    /// A receive took it.
    Received,
    /// It was too long for its receive, which failed. The send still succeeds.
    TooLong,
}

bitflags::bitflags! {
    /// How a request was asked for.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct RequestFlags: u8 {
        /// The device can use its buffer in place.
        const REGISTERED = 1;
        /// It is a synchronous send.
        const SYNCHRONOUS = 1 << 1;
        /// It is a buffered send.
        const BUFFERED = 1 << 2;
        /// Its caller declared exclusive use of the remote span.
        const EXCLUSIVE = 1 << 3;
    }
}

/// Where a message stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MessageStatus {
    /// Where a buffered message lies, or lay, in the attached space.
    pub offset: Option<u64>,
    /// Its true length, even if that was too long for its receive.
    pub size: u64,
    /// Why it failed, if it did.
    pub error: Option<ErrorKind>,
    /// Whether there is a message: not before a receive has matched, nor after a cancel.
    pub valid: bool,
    /// Whether it has yet to be received, as far as this side can know. A standard or buffered message
    /// that the receiver does not read is not acknowledged, and counts as received once it has left.
    pub outstanding: bool,
    /// Whether it holds attached space.
    pub holds_space: bool,
}

impl MessageStatus {
    /// `valid`, `outstanding` and `holds_space` as the lowest three bits of a byte.
    pub fn bits(&self) -> u8 {
        u8::from(self.valid) | u8::from(self.outstanding) << 1 | u8::from(self.holds_space) << 2
    }
}

/// When a send has finished.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum SendMode {
    /// Once its buffer can be used again. Above 64 KiB, or past the receiver's budget, that needs a receive.
    #[default]
    Standard,
    /// Once a receive has matched it.
    Synchronous,
    /// At once, as it is copied into the [attached](crate::Worker::attach_send_space) space. It fails if that has no room.
    Buffered,
}

/// What has happened to a peer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PeerEventKind {
    /// Its connection has been made, whichever side has called.
    Connected,
    /// Its queue was full, and half has left.
    Writable,
    /// One side has closed the connection in good order.
    Closed,
    /// The connection has broken, timed out or been aborted, or one that was started could not be made.
    Lost,
}

/// As the tag of a receive or a probe, it fits every message. No message can have it.
pub const ANY_TAG: u64 = u64::MAX;
