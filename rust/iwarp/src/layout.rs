//! Frames as they are on the wire: a length, a header, a body or payload, padding and a CRC.

use zerocopy::big_endian::{U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes};

pub(crate) const LENGTH_FIELD: usize = 2;
pub(crate) const CRC_FIELD: usize = 4;

/// Bits of DDP's control byte.
pub(crate) const TAGGED: u8 = 0x80;
pub(crate) const LAST: u8 = 0x40;
pub(crate) const DDP_VERSION_MASK: u8 = 0x03;
pub(crate) const DDP_VERSION: u8 = 0x01;

/// Bits of RDMAP's control byte.
pub(crate) const RDMAP_VERSION_MASK: u8 = 0xc0;
pub(crate) const RDMAP_VERSION: u8 = 0x40;
pub(crate) const OPCODE_MASK: u8 = 0x0f;

pub(crate) mod opcode {
    pub(crate) const WRITE: u8 = 0;
    pub(crate) const READ_REQUEST: u8 = 1;
    pub(crate) const READ_RESPONSE: u8 = 2;
    pub(crate) const SEND: u8 = 3;
    pub(crate) const SEND_INVALIDATE: u8 = 4;
    pub(crate) const SEND_SOLICITED: u8 = 5;
    pub(crate) const SEND_SOLICITED_INVALIDATE: u8 = 6;
    pub(crate) const TERMINATE: u8 = 7;
    pub(crate) const IMMEDIATE: u8 = 8;
    pub(crate) const IMMEDIATE_SOLICITED: u8 = 9;
    pub(crate) const ATOMIC_REQUEST: u8 = 10;
    pub(crate) const ATOMIC_RESPONSE: u8 = 11;
}

pub(crate) const FETCH_ADD: u32 = 0;
pub(crate) const COMPARE_SWAP: u32 = 2;
pub(crate) const OPERATION_MASK: u32 = 0x0f;

/// Bits of a Terminate message that say what it quotes.
pub(crate) const QUOTES_LENGTH_AND_DDP: u16 = 0xc000;
pub(crate) const QUOTES_RDMAP: u16 = 0x2000;

/// Each untagged queue numbers its messages from 1.
pub(crate) const FIRST_SEQUENCE_NUMBERS: [u32; 4] = [1; 4];

/// The untagged queue that carries an opcode.
pub(crate) fn queue_of(opcode: u8) -> usize {
    match opcode {
        opcode::READ_REQUEST | opcode::ATOMIC_REQUEST => 1,
        opcode::TERMINATE => 2,
        opcode::ATOMIC_RESPONSE => 3,
        _ => 0,
    }
}

/// The whole length of a frame whose length field holds `segment_len`.
pub(crate) const fn frame_len(segment_len: usize) -> usize {
    (LENGTH_FIELD + segment_len).next_multiple_of(4) + CRC_FIELD
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Start {
    pub(crate) segment_len: U16,
    pub(crate) ddp: u8,
    pub(crate) rdmap: u8,
}

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Tagged {
    key: U32,
    address: U64,
}

impl From<crate::Tagged> for Tagged {
    fn from(place: crate::Tagged) -> Self {
        Self { key: place.key.into(), address: place.address.into() }
    }
}

impl From<Tagged> for crate::Tagged {
    fn from(place: Tagged) -> Self {
        Self { key: place.key.get(), address: place.address.get() }
    }
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Untagged {
    pub(crate) key_to_invalidate: U32,
    pub(crate) queue: U32,
    pub(crate) sequence_number: U32,
    pub(crate) offset: U32,
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct ReadRequest {
    pub(crate) sink: Tagged,
    pub(crate) len: U32,
    pub(crate) source: Tagged,
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct AtomicRequest {
    pub(crate) operation: U32,
    pub(crate) id: U32,
    pub(crate) target: Tagged,
    pub(crate) add_or_swap: U64,
    pub(crate) add_or_swap_mask: U64,
    pub(crate) compare: U64,
    pub(crate) compare_mask: U64,
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct AtomicResponse {
    pub(crate) id: U32,
    pub(crate) original: U64,
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Terminate {
    pub(crate) cause: U16,
    pub(crate) quotes: U16,
}

pub(crate) const TAGGED_HEAD: usize = size_of::<Start>() + size_of::<Tagged>();
pub(crate) const UNTAGGED_HEAD: usize = size_of::<Start>() + size_of::<Untagged>();
pub(crate) const READ_REQUEST_HEAD: usize = UNTAGGED_HEAD + size_of::<ReadRequest>();
