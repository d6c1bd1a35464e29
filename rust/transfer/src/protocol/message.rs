//! A peer's message, from its envelope's arrival until the program has it.

use std::sync::Arc;

use ferroverbs::RemoteAddress;

use super::Identity;
use crate::types::{Error, ErrorKind, RequestKey};

numbered_key!(MessageKey);

/// Where a message's payload is.
pub(super) enum Body {
    /// With its sender, who must be asked unless it can be read there.
    Waiting(Option<RemoteAddress>),
    /// On its way in pieces.
    Coming,
    /// Being read.
    Reading,
    Whole,
    /// It will never come, and a claim has yet to learn that.
    Lost(Error),
}

/// How far a fetch of it has come.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fetch {
    None,
    /// It began after so many stalls.
    Since(u32),
    Done,
}

/// Who has a message.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Holder {
    Matcher,
    Claim,
    Receive(RequestKey),
    /// It was refused, and its sender is told once the read of it has ended.
    Nobody,
}

pub(crate) struct Message {
    pub(crate) peer: Arc<Identity>,
    pub(crate) tag: u64,
    pub(crate) len: u64,
    pub(super) cookie: u64,
    pub(super) body: Body,
    pub(super) holder: Holder,
    /// What has come, unless that went straight to a receive.
    pub(super) bytes: Vec<u8>,
    pub(super) filled: u64,
    /// How much of its sender's budget it takes.
    pub(super) charged: u64,
    /// How much it counts among its sender's unexpected bytes.
    pub(super) weight: u64,
    pub(super) fetch: Fetch,
    /// How much it counts among what departed peers have left.
    pub(super) left: u64,
    pub(super) is_synchronous: bool,
    /// Whether its sender waits for `Done`, even after the last piece.
    pub(super) owes_done: bool,
    /// Whether a receive waits for it to be whole.
    pub(super) is_wanted: bool,
    /// Whether the worker cannot hold all of it.
    pub(super) is_huge: bool,
    /// Whether a blocking receive has said that it is too long. Those from any peer then pass it by.
    pub(super) is_reported: bool,
}

impl Message {
    #[inline]
    pub(super) fn new(peer: &Arc<Identity>, tag: u64, len: u64, cookie: u64, body: Body) -> Self {
        Self {
            peer: Arc::clone(peer),
            tag,
            len,
            cookie,
            body,
            holder: Holder::Matcher,
            bytes: Vec::new(),
            filled: 0,
            charged: 0,
            weight: 0,
            fetch: Fetch::None,
            left: 0,
            is_synchronous: false,
            owes_done: false,
            is_wanted: false,
            is_huge: false,
            is_reported: false,
        }
    }

    #[inline]
    pub(super) fn is_whole(&self) -> bool {
        matches!(self.body, Body::Whole)
    }

    /// Notes whether the worker's own memory holds its payload, or is about to.
    #[inline]
    pub(super) fn weigh(&mut self, is_here: bool) {
        let weight = if is_here { self.len } else { 0 };
        self.peer.add(
            |it| &it.unexpected_bytes,
            weight.wrapping_sub(std::mem::replace(&mut self.weight, weight)),
        );
    }

    #[cold]
    pub(super) fn too_long(&self) -> Error {
        let (len, tag, from) = (self.len, self.tag, self.peer.address);
        let detail = format_args!(
            "a message of {len} bytes with tag {tag} from {from} is too long for the heap"
        );
        Error::new(ErrorKind::NoSpace, "receive", detail).with_remedy(
            "It stays. Claim it, and discard it or receive it into a region with a request",
        )
    }
}
