//! How memory is described to a peer.

use ferroverbs::{MemoryRegion, RemoteAddress};
use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::{Access, Result, Share, Slice, invalid};

const VERSION: u8 = 1;

/// A range of a worker's registered memory, as its peers name it. It grants nothing by itself: the
/// owner's device checks every access against the [`Share`] or the whole region that it was made of.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RemoteRegion {
    pub(crate) start: RemoteAddress,
    len: u64,
    access: Access,
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Serialised {
    version: u8,
    access: u8,
    unused: [u8; 2],
    key: U32,
    address: U64,
    len: U64,
}

impl RemoteRegion {
    /// The length of its serialised form.
    pub const BYTES: usize = size_of::<Serialised>();

    /// Its size in bytes.
    pub fn size(&self) -> u64 {
        self.len
    }

    /// The address of its first byte, in its owner's process.
    pub fn address(&self) -> u64 {
        self.start.address
    }

    /// What peers may do to it.
    pub fn access(&self) -> Access {
        self.access
    }

    pub(crate) fn readable_byte(start: RemoteAddress) -> Self {
        Self { start, len: 1, access: Access::REMOTE_READ }
    }

    /// Its serialised form, which is the same in Java.
    pub fn to_bytes(&self) -> [u8; Self::BYTES] {
        zerocopy::transmute!(Serialised {
            version: VERSION,
            access: self.access.bits() as u8,
            unused: [0; 2],
            key: self.start.key.into(),
            address: self.start.address.into(),
            len: self.len.into(),
        })
    }

    /// The reverse of [`to_bytes`](Self::to_bytes).
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let refuse = |detail| invalid("read a remote region", detail);
        let wrong_length = |_| refuse(format!("it has {} bytes, not {}", bytes.len(), Self::BYTES));
        let Serialised { version, access, key, address, len, .. } =
            Serialised::read_from_bytes(bytes).map_err(wrong_length)?;
        if version != VERSION {
            return Err(refuse(format!(
                "it is of version {version}, and this side reads {VERSION}"
            )));
        }
        let start = RemoteAddress { address: address.get(), key: key.get() };
        Ok(Self { start, len: len.get(), access: Access::from_bits_truncate(access.into()) })
    }
}

impl From<&MemoryRegion> for RemoteRegion {
    fn from(region: &MemoryRegion) -> Self {
        let start = RemoteAddress { address: region.address(), key: region.remote_key() };
        Self { start, len: region.size() as u64, access: region.access() }
    }
}

impl From<&Share> for RemoteRegion {
    fn from(share: &Share) -> Self {
        share.region().into()
    }
}

/// For a slice that covers all of its region. The region's key would open more than a smaller one, so the
/// result then has no key and no rights: [share](Slice::share) such a slice.
impl From<&Slice> for RemoteRegion {
    fn from(slice: &Slice) -> Self {
        let (start, len) = (slice.remote(), slice.len() as u64);
        if slice.len() == slice.region().size() {
            return Self { start, len, access: slice.region().access() };
        }
        tracing::error!(
            "a slice that is only part of its region was described, with no rights. Share it"
        );
        Self { start: RemoteAddress { key: 0, ..start }, len, access: Access::empty() }
    }
}
