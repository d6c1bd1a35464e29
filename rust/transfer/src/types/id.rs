//! The ids that name puts and gets.

use std::fmt;
use std::ops::Deref;

use super::{Direction, Result, invalid};

/// Up to 64 bytes that name a put or get. They mean nothing to the library.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Id {
    len: u8,
    bytes: [u8; Self::MAX_LEN],
}

impl Id {
    /// The most bytes in an id.
    pub const MAX_LEN: usize = 64;

    /// An id of these bytes.
    #[inline]
    pub fn new(bytes: &[u8]) -> Result<Self> {
        let mut id = Self { len: bytes.len() as u8, bytes: [0; Self::MAX_LEN] };
        let too_long =
            || invalid("make an id", format!("{} bytes exceed {}", bytes.len(), Self::MAX_LEN));
        id.bytes.get_mut(..bytes.len()).ok_or_else(too_long)?.copy_from_slice(bytes);
        Ok(id)
    }

    /// The number that it was made of, if it has eight bytes.
    pub fn to_u64(&self) -> Option<u64> {
        (**self).try_into().ok().map(u64::from_be_bytes)
    }
}

impl From<u64> for Id {
    /// The number's eight bytes, the highest first.
    #[inline]
    fn from(number: u64) -> Self {
        let mut bytes = [0; Self::MAX_LEN];
        bytes[..8].copy_from_slice(&number.to_be_bytes());
        Self { len: 8, bytes }
    }
}

impl Deref for Id {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.bytes[..self.len.into()]
    }
}

impl fmt::Debug for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Id(\"{}\")", self.escape_ascii())
    }
}

/// What the arrival of an id means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum NoticeKind {
    /// This side's put has finished with its source.
    LocalPut,
    /// This side's get has its data.
    LocalGet,
    /// All the data of the peer's put is in place here.
    RemotePut,
    /// The peer's get has finished with this side's memory.
    RemoteGet,
}

impl NoticeKind {
    /// Whether the id came from the peer.
    pub fn is_remote(self) -> bool {
        matches!(self, Self::RemotePut | Self::RemoteGet)
    }

    pub(crate) fn remote(direction: Direction) -> Self {
        if direction == Direction::Put { Self::RemotePut } else { Self::RemoteGet }
    }
}
