//! Completions, their queues, and the channels that announce them.

mod channel;
mod in_flight;
mod queue;
mod wait_set;

pub use channel::CompletionChannel;
pub(crate) use in_flight::{InFlight, SharedTable, Table};
pub(crate) use queue::Shared as SharedCompletionQueue;
pub use queue::{CompletionQueue, CompletionQueueOptions};
pub use wait_set::WaitSet;

use crate::types::{CompletionFlags, CompletionOpcode, Error, ErrorKind, Result, Status, raw};
use crate::verbs::{Slice, Slices};

/// The outcome of one request, with the slices that it held. `Send` and `Sync`.
#[derive(Debug)]
pub struct Completion {
    raw: raw::Completion,
    slices: Slices,
    earlier: Slices,
}

impl Completion {
    /// The id that the request was given.
    #[inline]
    pub fn id(&self) -> u64 {
        self.raw.id
    }

    /// How the request ended.
    #[inline]
    pub fn status(&self) -> Status {
        Status::from_code(self.raw.status).unwrap_or(Status::GeneralError)
    }

    /// An error that explains the status, unless that is success.
    #[inline]
    pub fn check(&self) -> Result<()> {
        match self.status() {
            Status::Success => Ok(()),
            status => Err(failure(self.id(), self.queue_pair(), status)),
        }
    }

    /// What kind of request it was. For a raw request that failed on an adapter, this is a guess.
    #[inline]
    pub fn opcode(&self) -> CompletionOpcode {
        CompletionOpcode::from_code(self.raw.opcode).unwrap_or(CompletionOpcode::Send)
    }

    /// The bytes received or read. A datagram's count includes 40 bytes of routing header.
    #[inline]
    pub fn byte_len(&self) -> usize {
        self.raw.byte_len as usize
    }

    /// The immediate data that came with a message, in host byte order.
    #[inline]
    pub fn immediate(&self) -> Option<u32> {
        let present = self.raw.flags & CompletionFlags::IMMEDIATE.bits() != 0;
        (present && self.status() == Status::Success).then(|| u32::from_be(self.raw.immediate))
    }

    /// The number of the queue pair that the request ran on.
    #[inline]
    pub fn queue_pair(&self) -> u32 {
        self.raw.queue_pair
    }

    /// Every field, including those that describe a datagram's sender.
    #[inline]
    pub fn as_raw(&self) -> &raw::Completion {
        &self.raw
    }

    /// The request's slices.
    #[inline]
    pub fn slices(&self) -> &[Slice] {
        &self.slices
    }

    /// Takes the request's slices back.
    #[inline]
    pub fn into_slices(self) -> Slices {
        self.slices
    }

    /// Takes back the slices of the unsignalled requests before this one, oldest first.
    #[inline]
    pub fn take_unsignalled(&mut self) -> Slices {
        std::mem::take(&mut self.earlier)
    }
}

#[cold]
fn failure(id: u64, queue_pair: u32, status: Status) -> Error {
    let detail = format!("request {id} on queue pair {queue_pair} ended with {status:?}. {status}");
    Error::new(ErrorKind::Request, "complete request", detail)
}
