//! A request, as the table holds it.

use std::sync::Arc;

use ferroverbs::{MemoryRegion, RemoteAddress};

use super::{Identity, MessageKey, Queue};
use crate::types::space::Space;
use crate::types::{
    Buffer, CompletedBy, Error, ErrorKind, Id, MessageStatus, Operation, PeerReport, Planner,
    RequestFlags, RequestState, Result,
};

/// Who is to get a request's outcome.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Owner {
    Handle,
    Queue,
    Nobody,
}

/// What a receive does with the message that it matches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnMatch {
    /// Copies it to its buffer.
    Fill,
    /// Claims it, once all of it is here.
    Whole,
    /// Claims it.
    Claim,
    /// Leaves it.
    Peek,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Put,
    Get,
    Send,
    Receive(OnMatch),
    /// The worker's own read of a message that must be whole before it is taken.
    Fetch,
}

/// All that a receive or a short send needs.
pub(crate) struct Entry {
    // Declared first, so that the device lets go before the buffer does.
    pub(crate) extra: Option<Box<Extra>>,
    pub(crate) buffer: Buffer,
    pub(crate) peer: Option<Arc<Identity>>,
    pub(crate) tag: u64,
    /// Until a receive has matched, the longest message that it takes.
    pub(crate) size: u64,
    pub(crate) remaining: u64,
    pub(crate) attachment: u64,
    /// The message that a receive has claimed, or is getting.
    pub(crate) message: MessageKey,
    pub(crate) error: Option<Error>,
    pub(crate) group: Option<u32>,
    pub(crate) kind: Kind,
    pub(crate) state: RequestState,
    pub(crate) flags: RequestFlags,
    pub(crate) owner: Owner,
    pub(crate) report: Option<PeerReport>,
    /// Which of its session's queues it is in.
    pub(super) queue: Option<Queue>,
    /// Whether it is among those that end with their peer's connection.
    pub(super) is_tied: bool,
    /// Whether it is the worker's own check of a peer's life, which counts for nothing.
    pub(crate) is_pulse: bool,
    pub(crate) is_matched: bool,
    /// Whether the program has tried to cancel it.
    pub(super) is_unwanted: bool,
    /// Whether the program may have its outcome. A buffered send's comes before it has ended.
    pub(crate) is_finished: bool,
}

/// What only a read, a write or a buffered send has.
#[derive(Default)]
pub(crate) struct Extra {
    pub(crate) local_id: Option<Id>,
    pub(crate) remote_id: Option<Id>,
    /// The peer's memory. For a send, it is where the peer may read the message.
    pub(crate) remote: Option<RemoteAddress>,
    /// What opens a send's memory to that read.
    pub(crate) opening: Option<MemoryRegion>,
    /// The plan of a put or get that waits its turn.
    pub(crate) planner: Option<Box<Planner>>,
    /// Where a buffered send's copy is, or was.
    pub(crate) space_offset: Option<usize>,
    pub(crate) wire_bytes: u64,
    pub(crate) work_id: u64,
    pub(crate) completions_owed: u32,
    /// Whether it needs nothing more than its remaining bytes and its notice.
    pub(crate) is_planned: bool,
    pub(crate) owes_notice: bool,
}

impl Entry {
    #[inline(always)]
    pub(crate) fn new(kind: Kind, peer: Option<&Arc<Identity>>, tag: u64, buffer: Buffer) -> Self {
        let size = buffer.len() as u64;
        Self {
            buffer,
            peer: peer.cloned(),
            tag,
            size,
            remaining: size,
            attachment: 0,
            message: MessageKey::default(),
            error: None,
            extra: None,
            group: None,
            kind,
            state: RequestState::Waiting,
            flags: RequestFlags::empty(),
            owner: Owner::Handle,
            report: None,
            queue: None,
            is_tied: false,
            is_pulse: false,
            is_matched: false,
            is_unwanted: false,
            is_finished: false,
        }
    }

    #[inline]
    pub(crate) fn extra(&mut self) -> &mut Extra {
        self.extra.get_or_insert_default()
    }

    #[inline]
    pub(crate) fn remote(&self) -> Option<RemoteAddress> {
        self.extra.as_ref()?.remote
    }

    #[inline]
    pub(crate) fn space_offset(&self) -> Option<usize> {
        self.extra.as_ref()?.space_offset
    }

    #[inline]
    pub(crate) fn has_ended(&self) -> bool {
        matches!(self.state, RequestState::Succeeded | RequestState::Failed)
    }

    #[inline]
    pub(crate) fn is_synchronous(&self) -> bool {
        self.flags.contains(RequestFlags::SYNCHRONOUS)
    }

    /// What it adds to its peer's queued bytes, if it counts among the queued requests.
    #[inline]
    pub(super) fn queued_bytes(&self) -> Option<u64> {
        match self.kind {
            Kind::Send => Some(self.size),
            Kind::Put | Kind::Get if !self.is_pulse => Some(0),
            _ => None,
        }
    }

    /// Counts its end.
    #[inline]
    pub(super) fn count(&self) {
        let Some(peer) = self.peer.as_deref().filter(|_| !self.is_pulse) else { return };
        match (self.kind, &self.error) {
            (Kind::Send, None) => peer.count_sent(self.size),
            (Kind::Receive(OnMatch::Fill), None) => peer.count_received(self.size),
            (Kind::Put, None) => peer.add(|it| &it.bytes_put, self.size),
            (Kind::Get, None) => peer.add(|it| &it.bytes_got, self.size),
            (Kind::Fetch, _) | (_, None) => {}
            (_, Some(cause)) => {
                peer.add(|it| &it.failed_requests, (cause.kind() != ErrorKind::Cancelled).into())
            }
        }
    }

    /// Whether its end is news for an event loop. A loop's own look at the messages is not.
    #[inline]
    pub(super) fn is_news(&self) -> bool {
        self.kind == Kind::Receive(OnMatch::Fill) || self.queued_bytes().is_some()
    }

    /// The failure in its outcome. A buffered send's outcome was settled when it was copied.
    #[inline]
    pub(crate) fn failure(&self) -> Option<Error> {
        self.error.as_ref().filter(|_| self.space_offset().is_none()).cloned()
    }

    /// Its peer, for its outcome. A buffered send may still need that.
    #[inline]
    pub(crate) fn part_with_peer(&mut self) -> Option<Arc<Identity>> {
        if self.has_ended() { self.peer.take() } else { self.peer.clone() }
    }

    pub(crate) fn operation(&self) -> Operation {
        match self.kind {
            Kind::Put => Operation::Put,
            Kind::Get | Kind::Fetch => Operation::Get,
            Kind::Send => Operation::Send,
            Kind::Receive(_) => Operation::Receive,
        }
    }

    pub(crate) fn completed_by(&self) -> CompletedBy {
        if self.kind == Kind::Send && (self.is_synchronous() || self.remote().is_some()) {
            CompletedBy::Acknowledgement
        } else {
            CompletedBy::LocalEvent
        }
    }

    #[inline]
    pub(crate) fn message_status(&self) -> Option<MessageStatus> {
        let valid = match self.kind {
            Kind::Send => true,
            Kind::Receive(_) => self.is_matched,
            Kind::Put | Kind::Get | Kind::Fetch => return None,
        };
        let (error, offset) = (self.error.as_ref().map(Error::kind), self.space_offset());
        Some(MessageStatus {
            offset: offset.map(|offset| offset as u64),
            size: if valid { self.size } else { 0 },
            error,
            valid: valid && error != Some(ErrorKind::Cancelled),
            outstanding: valid && !self.has_ended(),
            holds_space: offset.is_some() && !self.has_ended(),
        })
    }

    /// Copies out the first of a send's bytes that have not left.
    #[inline]
    pub(super) fn read_next(&self, space: Option<&Space>, into: &mut [u8]) -> Result<()> {
        let done = (self.size - self.remaining) as usize;
        match (self.space_offset(), space) {
            (Some(start), Some(space)) => {
                into.copy_from_slice(&space.bytes[start + done..][..into.len()]);
                Ok(())
            }
            _ => self.buffer.read(done, into),
        }
    }
}
