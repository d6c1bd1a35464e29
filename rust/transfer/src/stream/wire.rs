//! What two streams say to each other. The handshake's version covers this too.
//!
//! Each send is one packet: a header, and then bytes of the stream. A packet with bytes needs a credit, which
//! comes back once they have been read. One without needs none, since so few of those can be under way.

use std::ops::RangeInclusive;

use ferroverbs::RemoteAddress;
use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::types::wire::Garbled;

/// How many packets with bytes may be unread.
pub(super) const WINDOW: usize = 32;
/// So many credits are worth a packet of their own.
pub(super) const CREDITS_WORTH_SENDING: usize = WINDOW / 4;
/// For packets without bytes: those that return a whole window's credits, the client's first, and one for each flag.
pub(super) const SPARE_SLOTS: usize = WINDOW / CREDITS_WORTH_SENDING + 3;
/// What a side may give as the most bytes in a packet.
pub(super) const PAYLOADS: RangeInclusive<usize> = 1 << 10..=2 << 20;
pub(super) const HEADER: usize = 4;

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub(super) struct Ends: u8 {
        /// No byte follows this packet's.
        const FINISHED = 1;
        /// The sender reads no more.
        const CLOSED = 1 << 1;
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Header {
    pub(super) credits: u8,
    pub(super) ends: Ends,
}

impl Header {
    #[inline]
    pub(super) fn to_bytes(self) -> [u8; HEADER] {
        [self.credits, self.ends.bits(), 0, 0]
    }

    #[inline]
    pub(super) fn read(packet: &[u8]) -> Result<Self, Garbled> {
        match *packet {
            [credits, ends, 0, 0, ..] => Ends::from_bits(ends).map(|ends| Self { credits, ends }),
            _ => None,
        }
        .ok_or(Garbled("a packet has no header"))
    }
}

/// What a side says of itself in the handshake.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Terms {
    payload: U32,
    /// A byte that can be read to learn that all before has arrived.
    pulse_key: U32,
    pulse_address: U64,
}

impl Terms {
    pub(super) fn new(payload: usize, pulse: RemoteAddress) -> Self {
        let payload = (payload as u32).into();
        Self { payload, pulse_key: pulse.key.into(), pulse_address: pulse.address.into() }
    }

    /// Adapters pad private data, so more may follow.
    pub(super) fn read(bytes: &[u8]) -> Result<Self, Garbled> {
        (Self::read_from_prefix(bytes).ok().map(|(terms, _)| terms))
            .filter(|terms| PAYLOADS.contains(&terms.payload()))
            .ok_or(Garbled("its terms are of no known form"))
    }

    /// The most bytes that it takes in a packet.
    pub(super) fn payload(&self) -> usize {
        self.payload.get() as usize
    }

    pub(super) fn pulse(&self) -> RemoteAddress {
        RemoteAddress { address: self.pulse_address.get(), key: self.pulse_key.get() }
    }
}
