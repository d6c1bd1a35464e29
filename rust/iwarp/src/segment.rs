//! What a frame can say.

use crate::layout::{self, READ_REQUEST_HEAD, TAGGED_HEAD, UNTAGGED_HEAD};
use crate::{Cause, Operation};

/// A place in registered memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tagged {
    /// The steering tag, which verbs calls the remote key.
    pub key: u32,
    /// The tagged offset, which verbs calls the remote address.
    pub address: u64,
}

impl Tagged {
    /// The place `bytes` further on.
    pub fn offset(self, bytes: usize) -> Self {
        Self { address: self.address.wrapping_add(bytes as u64), ..self }
    }
}

/// Asks the peer for some of its memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReadRequest {
    /// Where the bytes are.
    pub source: Tagged,
    /// What the response is to be addressed to.
    pub sink: Tagged,
    /// How many bytes.
    pub len: u32,
}

/// Asks the peer to change a word of its memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AtomicRequest {
    /// Comes back in the response.
    pub id: u32,
    /// Where the word is.
    pub target: Tagged,
    /// What to do to it.
    pub operation: Operation,
}

/// One frame's part of a message. The first three kinds have a payload, and may take many frames.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Segment {
    /// Bytes for the peer's next receive.
    Send {
        /// How many bytes of the message came before.
        offset: u32,
        /// Whether the message ends here.
        last: bool,
        /// Whether it asks for a notification.
        solicited: bool,
    },
    /// Bytes for the peer's memory.
    Write {
        /// Where these bytes go.
        to: Tagged,
        /// Whether the message ends here.
        last: bool,
    },
    /// Bytes that the oldest unanswered read asked for.
    ReadResponse {
        /// Where these bytes go.
        to: Tagged,
        /// Whether the message ends here.
        last: bool,
    },
    /// A read.
    ReadRequest(ReadRequest),
    /// Eight bytes that complete the peer's next receive, without filling it.
    Immediate {
        /// The bytes.
        data: [u8; 8],
        /// Whether it asks for a notification.
        solicited: bool,
    },
    /// An atomic operation.
    AtomicRequest(AtomicRequest),
    /// The answer to the oldest unanswered atomic operation.
    AtomicResponse {
        /// The request's id.
        id: u32,
        /// What the word held before.
        original: u64,
    },
    /// The sender's last message. Any payload quotes the header that it objects to.
    Terminate(Cause),
}

/// A Terminate message to send, with the header that it objects to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{cause}")]
pub struct Terminate {
    /// Why the stream ends.
    pub cause: Cause,
    pub(crate) culprit: Option<Quotable>,
}

impl From<Cause> for Terminate {
    fn from(cause: Cause) -> Self {
        Self { cause, culprit: None }
    }
}

impl Terminate {
    /// The bits that say what is quoted, and the quotation.
    pub(crate) fn quotation(&self) -> (u16, &[u8]) {
        let Some(Quotable(head)) = self.culprit.as_ref().filter(|_| self.cause.quotes_header())
        else {
            return (0, &[]);
        };
        let [_, _, ddp, rdmap, ..] = *head;
        let is_read = rdmap & layout::OPCODE_MASK == layout::opcode::READ_REQUEST;
        if ddp & layout::TAGGED != 0 {
            (layout::QUOTES_LENGTH_AND_DDP, &head[..TAGGED_HEAD])
        } else if is_read && self.cause.is_from_rdmap() {
            (layout::QUOTES_LENGTH_AND_DDP | layout::QUOTES_RDMAP, head)
        } else {
            (layout::QUOTES_LENGTH_AND_DDP, &head[..UNTAGGED_HEAD])
        }
    }
}

/// As much of a frame's head as a Terminate message can quote.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Quotable([u8; READ_REQUEST_HEAD]);

impl Quotable {
    #[inline]
    pub(crate) fn of(head: &[u8]) -> Self {
        let mut kept = [0; READ_REQUEST_HEAD];
        let len = head.len().min(kept.len());
        kept[..len].copy_from_slice(&head[..len]);
        Self(kept)
    }
}
