//! What is known of a peer for as long as anything refers to it.

use std::fmt;
use std::net::SocketAddr;
use std::sync::OnceLock;

use parking_lot::Mutex;

use crate::types::{Error, ErrorKind};

/// A number that no other peer of the worker has, above the index that a later one may get.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PeerKey(pub u64);

impl PeerKey {
    /// As the source of a receive or a probe.
    pub const ANY: Self = Self(0);

    /// How many of its bits are the index.
    pub const INDEX_BITS: u32 = u16::BITS;

    pub(crate) fn new(serial: u64, index: usize) -> Self {
        Self(serial << Self::INDEX_BITS | index as u64)
    }

    /// As [`Peer::id`](crate::Peer::id).
    #[inline]
    pub fn serial(self) -> u64 {
        self.0 >> Self::INDEX_BITS
    }

    /// As [`Peer::index`](crate::Peer::index).
    #[inline]
    pub fn index(self) -> usize {
        self.0 as u16 as usize
    }

    #[inline]
    pub(crate) fn of(peer: Option<&Identity>) -> Self {
        peer.map_or(Self::ANY, |peer| peer.key)
    }
}

#[derive(Debug)]
pub(crate) struct Identity {
    pub(crate) key: PeerKey,
    pub(crate) address: SocketAddr,
    pub(crate) opened: OnceLock<()>,
    pub(crate) ended: OnceLock<Error>,
    /// What was lost with the connection, until the program has been told.
    pub(crate) loss: Mutex<Tally>,
}

impl Identity {
    pub(crate) fn new(key: PeerKey, address: SocketAddr) -> Self {
        Self {
            key,
            address,
            opened: OnceLock::new(),
            ended: OnceLock::new(),
            loss: Mutex::default(),
        }
    }

    pub(crate) fn closed(&self) -> Error {
        let detail = format_args!("this side has closed its connection to {}", self.address);
        Error::new(ErrorKind::Closed, "transfer", detail)
    }
}

/// Counts what the program was told is sent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Tally {
    pub(crate) messages: u32,
    pub(crate) ids: u32,
    /// Buffered messages that have not left.
    pub(crate) buffered: u32,
}

impl Tally {
    pub(crate) fn is_empty(self) -> bool {
        self == Self::default()
    }
}

impl std::ops::Add for Tally {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            messages: self.messages + other.messages,
            ids: self.ids + other.ids,
            buffered: self.buffered + other.buffered,
        }
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counts = [
            (self.messages, "message"),
            (self.buffered, "buffered message"),
            (self.ids, "remote id"),
        ];
        let words = counts
            .into_iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, noun)| format!("{count} {noun}{}", if count == 1 { "" } else { "s" }));
        f.write_str(&Vec::from_iter(words).join(" and "))
    }
}
