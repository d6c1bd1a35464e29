//! Rights to memory, and how devices and peers name it.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use crate::os::Source;

pub(crate) const WRITABLE_FILES: &str = "Since Linux 6.5, an adapter can write only to files on tmpfs or \
    hugetlbfs, or with on-demand paging. Register a file on a disk for reading alone";

bitflags::bitflags! {
    /// What may be done to a region (`ibv_access_flags`). The local device may always read it.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Access: u32 {
        /// Receives, reads and atomic results may land in it.
        const LOCAL_WRITE = 1;
        /// Peers may write it. Needs `LOCAL_WRITE`.
        const REMOTE_WRITE = 1 << 1;
        /// Peers may read it.
        const REMOTE_READ = 1 << 2;
        /// Peers may run atomic operations on it. Needs `LOCAL_WRITE`.
        const REMOTE_ATOMIC = 1 << 3;
        /// Memory windows may be bound to it. Accepted, though this library offers no windows.
        const WINDOW_BIND = 1 << 4;
        /// Its pages are not pinned, but faulted in when they are needed.
        const ON_DEMAND = 1 << 6;
    }
}

impl Access {
    pub(crate) const REMOTE: Self = Self::REMOTE_CHANGE.union(Self::REMOTE_READ);
    pub(crate) const REMOTE_CHANGE: Self = Self::REMOTE_WRITE.union(Self::REMOTE_ATOMIC);
}

/// A place in a peer's memory, as the peer's [`Slice::remote`](crate::Slice::remote) gave it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct RemoteAddress {
    /// The address in the peer's process.
    pub address: u64,
    /// The remote key of the region that holds it.
    pub key: u32,
}

impl RemoteAddress {
    /// The place `bytes` further on.
    #[must_use]
    pub fn offset(self, bytes: u64) -> Self {
        Self { address: self.address.wrapping_add(bytes), ..self }
    }

    /// The address and then the key, in network byte order.
    pub fn to_bytes(self) -> [u8; 12] {
        zerocopy::transmute!(
            [(self.address >> 32) as u32, self.address as u32, self.key].map(u32::to_be)
        )
    }

    /// The reverse of [`to_bytes`](Self::to_bytes).
    pub fn from_bytes(bytes: [u8; 12]) -> Self {
        let words: [u32; 3] = zerocopy::transmute!(bytes);
        let [high, low, key] = words.map(u32::from_be);
        Self { address: u64::from(high) << 32 | u64::from(low), key }
    }
}

/// A shared file starts with this many bytes of its own, a whole number of pages on every system.
pub(crate) const SHARED_HEADER: usize = 64 << 10;
/// The first word of a shared file, for as long as its region is registered.
pub(crate) const LIVE: u64 = 1;

/// A range to register.
#[derive(Clone)]
pub(crate) struct Memory {
    pub(crate) address: usize,
    pub(crate) len: usize,
    pub(crate) file: Option<File>,
}

impl Memory {
    #[inline]
    pub(crate) fn is_mapped_file(&self) -> bool {
        matches!(self.file, Some(File::Mapped { .. } | File::Foreign))
    }

    /// What is behind the bytes from `offset` on.
    #[inline(always)]
    pub(crate) fn source(&self, offset: usize) -> Source<'_> {
        match &self.file {
            Some(File::Mapped { file, offset: start }) => {
                Source::File(file.as_fd(), start + offset as u64)
            }
            Some(File::Foreign) => Source::Mapping,
            Some(File::Shared(_)) | None => Source::Memory,
        }
    }
}

/// A file behind registered memory.
#[derive(Clone)]
pub(crate) enum File {
    /// The user's, which may be truncated.
    Mapped { file: Arc<OwnedFd>, offset: u64 },
    /// The same, but somebody else has mapped it.
    Foreign,
    /// The allocator's. A peer may map it.
    Shared(Arc<OwnedFd>),
}
