//! What is known of a peer for as long as anything refers to it.

use std::fmt;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use crate::types::{Error, ErrorKind, Meter, Meters};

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

/// How a connection came about.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    /// The peer has called, with this introduction.
    Client(Vec<u8>),
    /// This side has, and throws if that fails.
    BlockingCall,
    /// This side has, and the program has the peer meanwhile.
    StartedCall,
}

/// Its flags and meters change only under the worker's lock.
#[derive(Debug)]
pub(crate) struct Identity {
    pub(crate) key: PeerKey,
    pub(crate) address: SocketAddr,
    pub(crate) origin: Origin,
    pub(crate) opened: OnceLock<()>,
    pub(crate) ended: OnceLock<Error>,
    /// What was lost with the connection, until the program has been told.
    pub(crate) loss: Mutex<Tally>,
    pub(crate) meters: Meters,
    /// The worker's.
    pub(super) totals: Arc<Meters>,
    pub(crate) is_closing: AtomicBool,
    pub(super) is_full: AtomicBool,
    pub(super) has_writable_event: AtomicBool,
    /// Whether the program has taken one of its events, and so must get the last.
    pub(super) is_announced: AtomicBool,
}

impl Identity {
    pub(crate) fn new(
        key: PeerKey,
        address: SocketAddr,
        origin: Origin,
        totals: &Arc<Meters>,
    ) -> Self {
        Self {
            key,
            address,
            origin,
            opened: OnceLock::new(),
            ended: OnceLock::new(),
            loss: Mutex::default(),
            meters: Meters::default(),
            totals: Arc::clone(totals),
            is_closing: false.into(),
            is_full: false.into(),
            has_writable_event: false.into(),
            is_announced: false.into(),
        }
    }

    pub(crate) fn is_client(&self) -> bool {
        matches!(self.origin, Origin::Client(_))
    }

    pub(crate) fn introduction(&self) -> &[u8] {
        if let Origin::Client(introduction) = &self.origin { introduction } else { &[] }
    }

    pub(crate) fn is_connected(&self) -> bool {
        self.opened.get().is_some() && self.ended.get().is_none()
    }

    pub(crate) fn is_writable(&self) -> bool {
        self.is_connected() && !self.is_closing.load(Relaxed) && !self.is_full.load(Relaxed)
    }

    /// Counts for the peer and for its worker.
    #[inline]
    pub(crate) fn add(&self, meter: impl Fn(&Meters) -> &Meter, amount: u64) {
        meter(&self.meters).add(amount);
        meter(&self.totals).add(amount);
    }

    #[inline]
    pub(crate) fn subtract(&self, meter: impl Fn(&Meters) -> &Meter, amount: u64) {
        self.add(meter, amount.wrapping_neg());
    }

    #[inline]
    pub(crate) fn count_sent(&self, bytes: u64) {
        self.add(|it| &it.messages_sent, 1);
        self.add(|it| &it.bytes_sent, bytes);
    }

    #[inline]
    pub(super) fn count_received(&self, bytes: u64) {
        self.add(|it| &it.messages_received, 1);
        self.add(|it| &it.bytes_received, bytes);
    }

    pub(crate) fn closed_by_peer(&self) -> Error {
        let detail =
            format_args!("the connection to {} has ended: the peer has closed it", self.address);
        Error::new(ErrorKind::Connection, "transfer", detail)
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
