//! What two workers say to each other. Numbers are little-endian.
//!
//! Once the handshake is over, each verbs send is a packet: credits, and then any number of frames. A frame
//! is a head, some words and a payload. The handshake's version covers them.

use ferroverbs::RemoteAddress;
use zerocopy::little_endian::{U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::{ANY_TAG, Direction, Id, PeerReport};

/// How many receives each side keeps posted.
pub(crate) const SLOTS: usize = 32;
/// The longest message whose payload travels before it is asked for.
pub(crate) const EAGER: u64 = 64 << 10;
/// How many remote ids may wait for a probe, from one peer.
pub(crate) const NOTICES: u32 = 256;
pub(crate) const LEAST_BUDGET: u32 = 4096;
pub(crate) const LEAST_PACKET: u16 = 256;

/// The peer's bytes break the protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the peer broke the transfer protocol: {0}")]
pub(crate) struct Garbled(pub(crate) &'static str);

impl From<Garbled> for super::Error {
    #[cold]
    fn from(garbled: Garbled) -> Self {
        Self::new(super::ErrorKind::Connection, "transfer", garbled)
    }
}

/// What a side says of itself, in its first frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Terms {
    /// How many bytes of unexpected messages it holds for a peer.
    pub(crate) budget: u32,
    /// The longest packet that it takes.
    pub(crate) packet_size: u16,
    /// A byte that the peer may read to learn whether this side is alive.
    pub(crate) pulse: RemoteAddress,
}

/// How many unexpected messages a side with this budget holds for a peer, with their payloads or without.
pub(crate) fn envelopes(budget: u32) -> u32 {
    (budget / 16).min(16 << 10).max(budget / 64).min(1 << 20)
}

/// What a packet gives back to the side that gets it. With so few bytes, a message of 12 fits one of
/// `shm0`'s cache lines.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Grant {
    pub(crate) slots: u8,
    pub(crate) notices: u8,
    pub(crate) envelopes: U16,
    pub(crate) budget: U32,
}

/// How the payload of an offered message crosses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Payload {
    /// In pieces, at once. It is paid for from the budget.
    Follows,
    /// In pieces, after a `Pull` or a `Push`.
    Waits,
    /// The receiver reads it there, and then says `Done`.
    At(RemoteAddress),
}

/// A `cookie` is the id of a message's send. Frames cross, so either side may get one for a message
/// that it has finished with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Frame {
    /// A caller repeats it until it is answered.
    Greeting(Terms),
    /// Its payload is the message. The cookie is zero unless the sender waits for `Done`.
    Message { tag: u64, cookie: u64 },
    /// A message's envelope.
    Offer { tag: u64, cookie: u64, len: u64, is_synchronous: bool, payload: Payload },
    /// Asks for a payload that waits.
    Pull { cookie: u64 },
    /// A payload that waited comes unasked, and is paid for from the budget.
    Push { cookie: u64, len: u64 },
    /// Its payload is the message's next bytes.
    Piece { cookie: u64 },
    /// Takes back a message of which not every piece has left.
    Revoke { cookie: u64 },
    /// Ends the send.
    Done { cookie: u64, report: PeerReport },
    /// Its payload is the remote id.
    Notice(Direction),
    /// This side is closing, and so has no use for what it has not read.
    Goodbye,
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Head {
    kind: u8,
    words: u8,
    payload_len: U16,
}

mod kind {
    pub(super) const MESSAGE: u8 = 1;
    pub(super) const OFFER: u8 = 2;
    pub(super) const PUT: u8 = 3;
    pub(super) const GOT: u8 = 4;
    pub(super) const RECEIVED: u8 = 5;
    pub(super) const TOO_LONG: u8 = 6;
    pub(super) const PULL: u8 = 7;
    pub(super) const PIECE: u8 = 8;
    pub(super) const PUSH: u8 = 9;
    pub(super) const REVOKE: u8 = 10;
    pub(super) const GOODBYE: u8 = 11;
    pub(super) const GREETING: u8 = 12;
}

/// The bits of an offer's fourth word.
const SYNCHRONOUS: u64 = 1;
const FOLLOWS: u64 = 2;

impl Frame {
    #[inline(always)]
    fn encode<R>(self, with: impl FnOnce(u8, &[u64]) -> R) -> R {
        match self {
            Self::Message { tag, cookie: 0 } => with(kind::MESSAGE, &[tag]),
            Self::Message { tag, cookie } => with(kind::MESSAGE, &[tag, cookie]),
            Self::Offer { tag, cookie, len, is_synchronous, payload } => {
                let bits = if is_synchronous { SYNCHRONOUS } else { 0 };
                match payload {
                    Payload::Follows => with(kind::OFFER, &[tag, cookie, len, bits | FOLLOWS]),
                    Payload::Waits => with(kind::OFFER, &[tag, cookie, len, bits]),
                    Payload::At(at) => {
                        with(kind::OFFER, &[tag, cookie, len, bits, at.address, at.key.into()])
                    }
                }
            }
            Self::Pull { cookie } => with(kind::PULL, &[cookie]),
            Self::Push { cookie, len } => with(kind::PUSH, &[cookie, len]),
            Self::Piece { cookie } => with(kind::PIECE, &[cookie]),
            Self::Revoke { cookie } => with(kind::REVOKE, &[cookie]),
            Self::Done { cookie, report: PeerReport::Received } => with(kind::RECEIVED, &[cookie]),
            Self::Done { cookie, .. } => with(kind::TOO_LONG, &[cookie]),
            Self::Notice(Direction::Put) => with(kind::PUT, &[]),
            Self::Notice(Direction::Get) => with(kind::GOT, &[]),
            Self::Goodbye => with(kind::GOODBYE, &[]),
            Self::Greeting(Terms { budget, packet_size, pulse }) => with(
                kind::GREETING,
                &[budget.into(), packet_size.into(), pulse.address, pulse.key.into()],
            ),
        }
    }

    /// How many bytes it has before its payload.
    #[inline(always)]
    pub(crate) fn head_len(self) -> usize {
        self.encode(|_, words| size_of::<Head>() + size_of_val(words))
    }

    /// Writes its head, and returns the rest of `room`, which is for its payload.
    #[inline(always)]
    pub(crate) fn write(self, room: &mut [u8]) -> &mut [u8] {
        self.encode(|kind, words| {
            let (first, rest) = room.split_at_mut(size_of::<Head>());
            let (middle, payload) = rest.split_at_mut(size_of_val(words));
            let payload_len = (payload.len() as u16).into();
            first.copy_from_slice(Head { kind, words: words.len() as u8, payload_len }.as_bytes());
            for (to, word) in middle.chunks_exact_mut(8).zip(words) {
                to.copy_from_slice(&word.to_le_bytes());
            }
            payload
        })
    }

    /// Takes the first frame, with its payload, off `bytes`.
    #[inline(always)]
    pub(crate) fn read<'a>(bytes: &mut &'a [u8]) -> Result<(Self, &'a [u8]), Garbled> {
        const CUT: Garbled = Garbled("a frame passes the end of its packet");
        let (head, rest) = Head::read_from_prefix(bytes).map_err(|_| CUT)?;
        let (words, rest) =
            <[U64]>::ref_from_prefix_with_elems(rest, head.words.into()).map_err(|_| CUT)?;
        let payload;
        (payload, *bytes) = rest.split_at_checked(head.payload_len.get().into()).ok_or(CUT)?;
        let done = |cookie: U64, report| Self::Done { cookie: cookie.get(), report };
        let frame = match (head.kind, words, payload.len()) {
            (kind::MESSAGE, &[tag, ref cookie @ ..], _) if tag != ANY_TAG && cookie.len() <= 1 => {
                Self::Message { tag: tag.get(), cookie: cookie.first().map_or(0, |it| it.get()) }
            }
            (kind::OFFER, &[tag, cookie, len, bits, ref source @ ..], 0)
                if tag != ANY_TAG && len > 0 =>
            {
                let payload = match *source {
                    [address, key] => {
                        Payload::At(RemoteAddress { address: address.get(), key: key.get() as u32 })
                    }
                    _ if bits.get() & FOLLOWS != 0 => Payload::Follows,
                    _ => Payload::Waits,
                };
                let [tag, cookie, len, bits] = [tag, cookie, len, bits].map(U64::get);
                Self::Offer { tag, cookie, len, is_synchronous: bits & SYNCHRONOUS != 0, payload }
            }
            (kind::PULL, &[cookie], 0) => Self::Pull { cookie: cookie.get() },
            (kind::PUSH, &[cookie, len], 0) => Self::Push { cookie: cookie.get(), len: len.get() },
            (kind::PIECE, &[cookie], 1..) => Self::Piece { cookie: cookie.get() },
            (kind::REVOKE, &[cookie], 0) => Self::Revoke { cookie: cookie.get() },
            (kind::RECEIVED, &[cookie], 0) => done(cookie, PeerReport::Received),
            (kind::TOO_LONG, &[cookie], 0) => done(cookie, PeerReport::TooLong),
            (kind::PUT, [], ..=Id::MAX_LEN) => Self::Notice(Direction::Put),
            (kind::GOT, [], ..=Id::MAX_LEN) => Self::Notice(Direction::Get),
            (kind::GOODBYE, [], 0) => Self::Goodbye,
            (kind::GREETING, &[budget, packet_size, address, key], 0) => {
                let (budget, packet_size) = (budget.get() as u32, packet_size.get() as u16);
                if budget < LEAST_BUDGET || packet_size < LEAST_PACKET {
                    return Err(Garbled("its terms leave no room for a message"));
                }
                let pulse = RemoteAddress { address: address.get(), key: key.get() as u32 };
                Self::Greeting(Terms { budget, packet_size, pulse })
            }
            _ => return Err(Garbled("a frame is of no known form")),
        };
        Ok((frame, payload))
    }
}

#[inline]
pub(crate) fn read_grant(packet: &[u8]) -> Result<(Grant, &[u8]), Garbled> {
    Grant::read_from_prefix(packet).map_err(|_| Garbled("a packet is too short"))
}
