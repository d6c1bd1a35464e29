//! MPA's request and reply, and what they settle.

use crate::Cause;

const KEY_LEN: usize = 16;
const HEADER_LEN: usize = KEY_LEN + 4;
const ENHANCEMENT_LEN: usize = 4;
const MAX_PRIVATE_DATA: usize = 512;

/// Bits of the flags byte.
const MARKERS: u8 = 0x80;
const CRC: u8 = 0x40;
const REJECTED: u8 = 0x20;
const ENHANCED: u8 = 0x10;

/// Parts of the enhancement's 32 bits, around the ready signals.
const PEER_TO_PEER: u32 = 1 << 31;
const DEPTH_MASK: u16 = 0x3fff;
/// The depth that leaves the matter to the programs.
const NO_DEPTH: u16 = DEPTH_MASK;

/// Which end a greeting comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The end that connects, and greets first.
    Initiator,
    /// The end that listens, and replies.
    Responder,
}

impl Role {
    fn key(self) -> &'static [u8; KEY_LEN] {
        match self {
            Self::Initiator => b"MPA ID Req Frame",
            Self::Responder => b"MPA ID Rep Frame",
        }
    }
}

bitflags::bitflags! {
    /// The empty messages by which an initiator can tell the responder that it may send.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct ReadySignals: u32 {
        /// An empty send.
        const SEND = 1 << 30;
        /// An empty write.
        const WRITE = 1 << 15;
        /// An empty read.
        const READ = 1 << 14;
    }
}

/// What revision 2 adds to a greeting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Enhancement {
    /// How many reads its sender serves at once, if it says.
    pub inbound_reads: Option<u16>,
    /// How many reads its sender issues at once, if it says.
    pub outbound_reads: Option<u16>,
    /// The signals that it can use, if it wants either side to be able to send first.
    pub peer_to_peer: Option<ReadySignals>,
}

impl Enhancement {
    fn from_bits(bits: u32) -> Self {
        let depth = |half: u32| Some(half as u16 & DEPTH_MASK).filter(|depth| *depth != NO_DEPTH);
        Self {
            inbound_reads: depth(bits >> 16),
            outbound_reads: depth(bits),
            peer_to_peer: (bits & PEER_TO_PEER != 0)
                .then(|| ReadySignals::from_bits_truncate(bits)),
        }
    }

    fn bits(self) -> u32 {
        let half = |depth: Option<u16>| u32::from(depth.map_or(NO_DEPTH, |n| n.min(NO_DEPTH - 1)));
        let start = self.peer_to_peer.map_or(0, |signals| PEER_TO_PEER | signals.bits());
        start | half(self.inbound_reads) << 16 | half(self.outbound_reads)
    }
}

/// An MPA request or reply.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Greeting {
    /// Who sends it.
    pub from: Role,
    /// 1 or 2.
    pub revision: u8,
    /// Whether its sender must have markers in what it receives. This crate writes none.
    pub markers: bool,
    /// Whether its sender wants CRCs. They are on, both ways, if either end does.
    pub crc: bool,
    /// Whether a reply refuses the connection.
    pub rejected: bool,
    /// Present only in revision 2.
    pub enhancement: Option<Enhancement>,
    /// The program's own bytes: at most 508 with an enhancement, and otherwise 512.
    pub private_data: Vec<u8>,
}

/// How far the bytes so far go.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Parsed {
    /// At least this many more belong to the greeting, so reading them takes nothing that follows it.
    Needs(usize),
    /// All of it.
    Whole(Greeting),
}

/// Why bytes are no greeting.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum BadGreeting {
    /// The key is wrong.
    #[error("the peer does not speak iWARP")]
    NotIwarp,
    /// The revision is unknown.
    #[error("the peer speaks MPA revision {0}, and this side 1 and 2")]
    Revision(u8),
    /// The private data is too long, or too short to hold the enhancement.
    #[error("the peer's MPA private data has the impossible length {0}")]
    Length(usize),
}

impl Greeting {
    /// A revision 2 request. Once accepted, its sender owes the responder an empty write.
    pub fn request(crc: bool, inbound_reads: u16, outbound_reads: u16) -> Self {
        Self {
            from: Role::Initiator,
            revision: 2,
            markers: false,
            crc,
            rejected: false,
            enhancement: Some(Enhancement {
                inbound_reads: Some(inbound_reads),
                outbound_reads: Some(outbound_reads),
                peer_to_peer: Some(ReadySignals::WRITE),
            }),
            private_data: Vec::new(),
        }
    }

    /// The reply that accepts this request, in its revision. Its sender then waits for a first frame.
    pub fn acceptance(&self, crc: bool, inbound_reads: u16, outbound_reads: u16) -> Self {
        // An empty send would have to be kept from the program, so it is never chosen.
        let choose = |offered: ReadySignals| match offered - ReadySignals::SEND {
            ReadySignals::READ => ReadySignals::READ,
            _ => ReadySignals::WRITE,
        };
        let enhancement = self.enhancement.map(|theirs| Enhancement {
            inbound_reads: theirs.outbound_reads.map(|_| inbound_reads),
            outbound_reads: theirs.inbound_reads.map(|served| served.min(outbound_reads)),
            peer_to_peer: theirs.peer_to_peer.map(choose),
        });
        Self {
            from: Role::Responder,
            revision: self.revision,
            markers: false,
            crc: crc || self.crc,
            rejected: false,
            enhancement,
            private_data: Vec::new(),
        }
    }

    /// The reply that refuses this request.
    pub fn rejection(&self) -> Self {
        Self { rejected: true, ..self.acceptance(false, 0, 0) }
    }

    /// Checks the acceptance of a [`request`](Self::request). An error is to be sent as a Terminate.
    pub fn check_acceptance(&self, most_inbound_reads: u16) -> Result<(), Cause> {
        let Some(theirs) = self.enhancement else { return Ok(()) };
        if theirs.outbound_reads.is_some_and(|reads| reads > most_inbound_reads) {
            return Err(Cause::READ_DEPTH);
        }
        match theirs.peer_to_peer {
            Some(signals) if !signals.contains(ReadySignals::WRITE) => Err(Cause::NO_READY_SIGNAL),
            _ => Ok(()),
        }
    }

    /// Reads the greeting that `bytes` starts with.
    pub fn parse(from: Role, bytes: &[u8]) -> Result<Parsed, BadGreeting> {
        if !from.key().starts_with(&bytes[..bytes.len().min(KEY_LEN)]) {
            return Err(BadGreeting::NotIwarp);
        }
        let Some((&[.., flags, revision, high, low], rest)) =
            bytes.split_first_chunk::<HEADER_LEN>()
        else {
            return Ok(Parsed::Needs(HEADER_LEN - bytes.len()));
        };
        let len = usize::from(u16::from_be_bytes([high, low]));
        let enhanced = revision == 2 && flags & ENHANCED != 0;
        if !(1..=2).contains(&revision) {
            return Err(BadGreeting::Revision(revision));
        } else if len > MAX_PRIVATE_DATA || (enhanced && len < ENHANCEMENT_LEN) {
            return Err(BadGreeting::Length(len));
        }
        let Some(data) = rest.get(..len) else { return Ok(Parsed::Needs(len - rest.len())) };
        let (enhancement, private_data) = match data.split_first_chunk().filter(|_| enhanced) {
            Some((bits, own)) => (Some(Enhancement::from_bits(u32::from_be_bytes(*bits))), own),
            None => (None, data),
        };
        Ok(Parsed::Whole(Self {
            from,
            revision,
            markers: flags & MARKERS != 0,
            crc: flags & CRC != 0,
            rejected: from == Role::Responder && flags & REJECTED != 0,
            enhancement,
            private_data: private_data.to_vec(),
        }))
    }

    /// The greeting as it is sent.
    ///
    /// # Panics
    /// If the private data is too long.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut data =
            Vec::from_iter(self.enhancement.iter().flat_map(|it| it.bits().to_be_bytes()));
        data.extend(&self.private_data);
        assert!(data.len() <= MAX_PRIVATE_DATA, "the private data is too long for MPA");
        let bit = |set: bool, bit: u8| if set { bit } else { 0 };
        let flags = bit(self.markers, MARKERS)
            | bit(self.crc, CRC)
            | bit(self.rejected, REJECTED)
            | bit(self.enhancement.is_some(), ENHANCED);
        let len = (data.len() as u16).to_be_bytes();
        [&self.from.key()[..], &[flags, self.revision], &len, &data].concat()
    }
}
