//! The local memory of a request.
#![allow(unsafe_code)]

use std::fmt;
use std::sync::Arc;

use ferroverbs::{Capabilities, MemoryRegion, ProtectionDomain, raw};

use super::parts::Parts;
use super::{Access, Result, Slice, Window, invalid};

/// Memory that is reached only by copying, such as an array that a collector may move.
pub trait ExternalMemory: Send + Sync {
    /// Its size in bytes, which must not change.
    fn size(&self) -> usize;
    /// Copies bytes out, from `offset` on. The range is within its size.
    fn read(&self, offset: usize, into: &mut [u8]);
    /// Copies bytes in, from `offset` on. The range is within its size.
    fn write(&mut self, offset: usize, bytes: &[u8]);
}

/// Memory that a request owns until it has finished. `Send` and `Sync`.
///
/// An adapter uses a registered [`Slice`] in place, and anything else through a staging buffer. The
/// embedded devices use a vector in place too.
pub struct Buffer {
    /// Zero for external memory.
    address: usize,
    len: usize,
    owner: Owner,
}

/// What keeps the memory. While it is in a buffer, that is reached only by its address.
enum Owner {
    Bytes(Vec<u8>),
    Registered(Slice),
    Raw { is_mapped_file: bool, region: Option<Arc<dyn AsRef<MemoryRegion> + Send + Sync>> },
    External(Box<dyn ExternalMemory>),
    Gathered(Box<Parts>),
}

impl Buffer {
    /// Memory that is reached through its own methods. They run with the worker locked.
    pub fn external(memory: impl ExternalMemory + 'static) -> Self {
        Self { address: 0, len: memory.size(), owner: Owner::External(Box::new(memory)) }
    }

    /// Several buffers as one, in this order: a send or put gathers them, and a receive or get fills them in
    /// turn. They are copied to and from the worker's own memory, and never used in place.
    pub fn gather(parts: impl IntoIterator<Item = Buffer>) -> Self {
        let parts = Box::new(Parts::new(parts.into_iter().collect()));
        Self { address: 0, len: parts.len(), owner: Owner::Gathered(parts) }
    }

    /// Memory by its address, for bindings. With a `region`, any device uses it in place.
    ///
    /// # Safety
    /// While a request has the buffer, the range stays mapped, and writable if the request writes it.
    /// No Rust reference covers it meanwhile. If a region is given, the range lies within it.
    #[inline]
    pub unsafe fn from_raw(
        address: *mut u8,
        len: usize,
        region: Option<Arc<dyn AsRef<MemoryRegion> + Send + Sync>>,
    ) -> Self {
        let is_mapped_file = region.as_deref().is_some_and(|it| it.as_ref().is_mapped_file());
        Self { address: address as usize, len, owner: Owner::Raw { is_mapped_file, region } }
    }

    /// As [`from_raw`](Self::from_raw) with no region, for part of a file's mapping. If the file is
    /// truncated, the request fails.
    ///
    /// # Safety
    /// As there.
    pub unsafe fn from_raw_mapping(address: *mut u8, len: usize) -> Self {
        Self {
            address: address as usize,
            len,
            owner: Owner::Raw { is_mapped_file: true, region: None },
        }
    }

    /// Its size in bytes.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has no bytes.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Its bytes: the vector that it was made of, or else a copy.
    ///
    /// # Panics
    /// If they are a file's, and that has been truncated.
    pub fn into_vec(self) -> Vec<u8> {
        if let Owner::Bytes(bytes) = self.owner {
            return bytes;
        }
        let mut bytes = vec![0; self.len];
        self.read(0, &mut bytes).unwrap_or_else(|cause| panic!("{cause}"));
        bytes
    }

    /// The slice that it was made of, if it was.
    #[inline]
    pub fn into_slice(self) -> Option<Slice> {
        match self.owner {
            Owner::Registered(slice) => Some(slice),
            _ => None,
        }
    }

    /// The buffers that it has gathered, or else itself alone.
    pub fn into_parts(self) -> Vec<Buffer> {
        match self.owner {
            Owner::Gathered(parts) => parts.into_buffers(),
            _ => vec![self],
        }
    }

    #[inline]
    pub(crate) fn region(&self) -> Option<&MemoryRegion> {
        match &self.owner {
            Owner::Registered(slice) => Some(slice.region()),
            Owner::Raw { region, .. } => region.as_deref().map(AsRef::as_ref),
            _ => None,
        }
    }

    #[inline]
    fn is_mapped_file(&self) -> bool {
        match &self.owner {
            Owner::Registered(slice) => slice.region().is_mapped_file(),
            owner => matches!(owner, Owner::Raw { is_mapped_file: true, .. }),
        }
    }

    /// Whether the CPU may use it by its address, and so an embedded device may.
    #[inline]
    fn is_plain(&self) -> bool {
        !matches!(self.owner, Owner::External(_) | Owner::Gathered(_)) && !self.is_mapped_file()
    }

    /// The local key with which the device uses it in place, given any key for the whole address space.
    #[inline]
    pub(crate) fn key(&self, any_memory: Option<u32>) -> Option<u32> {
        self.region().map(MemoryRegion::local_key).or(any_memory.filter(|_| self.is_plain()))
    }

    /// Lets peers read it and nothing beside it, if the device can use it in place.
    ///
    /// # Safety
    /// The result is dropped before the buffer is, or is taken apart.
    pub(crate) unsafe fn open(&self, domain: &ProtectionDomain) -> Option<MemoryRegion> {
        let (address, len, access) = (self.address, self.len, Access::REMOTE_READ);
        // SAFETY: the caller's promise. The result is only read, and makes no slice.
        let opened = unsafe {
            match self.region() {
                // A truncation under the peer's read ends the connection, which only a file that is open risks anyway.
                Some(region) if self.is_plain() || region.access().contains(access) => {
                    region.register_part(address - region.address() as usize, len, access)
                }
                None if self.is_plain() && domain.context().supports(Capabilities::EMBEDDED) => {
                    domain.register_raw(address as *mut u8, len, access)
                }
                _ => return None,
            }
        };
        opened.ok()
    }

    #[inline]
    pub(crate) fn is_writable(&self) -> bool {
        match &self.owner {
            Owner::Gathered(parts) => parts.is_writable(),
            _ => self.region().is_none_or(|region| region.access().contains(Access::LOCAL_WRITE)),
        }
    }

    /// Zero for external memory.
    #[inline]
    pub(crate) fn address(&self) -> u64 {
        self.address as u64
    }

    #[inline]
    fn at(&self, offset: usize, len: usize) -> *mut u8 {
        assert!(offset <= self.len && len <= self.len - offset);
        (self.address + offset) as *mut u8
    }

    /// Like every copy below, it fails only for a file that was truncated.
    #[inline]
    pub(crate) fn read(&self, offset: usize, into: &mut [u8]) -> Result<()> {
        let from = self.at(offset, into.len());
        match &self.owner {
            Owner::External(memory) => memory.read(offset, into),
            Owner::Gathered(parts) => parts.read(offset, into)?,
            // SAFETY: the range lies in memory that its owner keeps, and that no reference covers.
            _ if self.is_mapped_file() => unsafe { raw::read_mapped(from, into)? },
            // SAFETY: as above.
            _ => unsafe { into.as_mut_ptr().copy_from(from, into.len()) },
        }
        Ok(())
    }

    /// The request was checked to be able to write it.
    #[inline(always)]
    pub(crate) fn write(&mut self, offset: usize, from: &[u8]) -> Result<()> {
        let (to, is_mapped_file) = (self.at(offset, from.len()), self.is_mapped_file());
        match &mut self.owner {
            Owner::External(memory) => memory.write(offset, from),
            Owner::Gathered(parts) => parts.write(offset, from)?,
            // SAFETY: the range lies in writable memory that its owner keeps, and that no reference covers.
            _ if is_mapped_file => unsafe { raw::write_mapped(to, from)? },
            // SAFETY: as above.
            _ => unsafe { to.copy_from(from.as_ptr(), from.len()) },
        }
        Ok(())
    }

    /// Copies a window's bytes to their places in its staging buffer.
    pub(crate) fn stage(&self, window: &Window, staging: &mut [u8]) -> Result<()> {
        window.replay(|offset, run| run.stage(self, offset, staging))
    }

    /// Picks a window's bytes out of its staging buffer.
    pub(crate) fn unstage(&mut self, window: &Window, staging: &[u8]) -> Result<()> {
        window.replay(|offset, run| run.unstage(staging, self, offset))
    }
}

/// A key for all of the process's memory, where the device has one.
pub(crate) fn address_space(domain: &ProtectionDomain) -> Result<Option<MemoryRegion>> {
    // SAFETY: it makes no slice, and its key goes only with plain buffers, which their requests keep.
    let register = || unsafe { domain.register_address_space() };
    domain.context().supports(Capabilities::EMBEDDED).then(register).transpose()
}

impl Default for Buffer {
    #[inline]
    fn default() -> Self {
        Vec::new().into()
    }
}

impl From<Vec<u8>> for Buffer {
    #[inline]
    fn from(mut bytes: Vec<u8>) -> Self {
        Self { address: bytes.as_mut_ptr() as usize, len: bytes.len(), owner: Owner::Bytes(bytes) }
    }
}

impl From<Slice> for Buffer {
    #[inline]
    fn from(slice: Slice) -> Self {
        Self {
            address: slice.remote().address as usize,
            len: slice.len(),
            owner: Owner::Registered(slice),
        }
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Buffer").field("len", &self.len()).field("region", &self.region()).finish()
    }
}

#[inline]
pub(crate) fn check_writable(buffer: &Buffer) -> Result<()> {
    let detail = "the buffer is registered without local write access";
    buffer.is_writable().then_some(()).ok_or_else(|| invalid("transfer", detail))
}
