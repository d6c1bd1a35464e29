//! Owned pieces of a region.
#![allow(unsafe_code)]

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use super::MemoryRegion;
use crate::os;
use crate::provider::mapped::{read_mapped, write_mapped};
use crate::types::{RemoteAddress, Result, raw};

/// The sole owner of a range of a region. Posting a request moves it there until the request ends.
///
/// Requests use its first [`len`](Self::len) bytes, which can be set anywhere up to its
/// [`capacity`](Self::capacity). The accessors panic outside `len`, as indexing does.
/// `Send` and `Sync`.
#[derive(Debug)]
pub struct Slice(Box<Piece>);

/// It is boxed so that a slice moves through requests and completions in one register.
#[derive(Debug)]
struct Piece {
    region: Arc<MemoryRegion>,
    address: usize,
    len: usize,
    capacity: usize,
}

impl Slice {
    pub(super) fn whole(region: MemoryRegion) -> Self {
        let (address, len) = (region.address() as usize, region.size());
        Self(Box::new(Piece { region: Arc::new(region), address, len, capacity: len }))
    }

    /// The region that it is a piece of.
    #[inline]
    pub fn region(&self) -> &MemoryRegion {
        &self.0.region
    }

    pub(super) fn owner(&self) -> &Arc<MemoryRegion> {
        &self.0.region
    }

    /// How a peer names its first byte. The key is the whole region's: [`share`](Self::share) opens less.
    #[inline]
    pub fn remote(&self) -> RemoteAddress {
        RemoteAddress { address: self.0.address as u64, key: self.0.region.remote_key() }
    }

    /// The number of bytes in use.
    #[inline]
    pub fn len(&self) -> usize {
        self.0.len
    }

    /// Whether no bytes are in use.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.len == 0
    }

    /// The number of bytes that it owns.
    pub fn capacity(&self) -> usize {
        self.0.capacity
    }

    /// Sets the number of bytes in use, without changing any.
    ///
    /// # Panics
    /// If `len` exceeds the capacity.
    pub fn set_len(&mut self, len: usize) {
        assert!(len <= self.0.capacity, "length {len} exceeds the capacity of {}", self.0.capacity);
        self.0.len = len;
    }

    /// Takes the first `len` bytes away, as a slice of their own.
    ///
    /// # Panics
    /// If there are fewer.
    #[must_use = "the bytes that were split off are lost otherwise"]
    pub fn split_to(&mut self, len: usize) -> Slice {
        let address = self.at(0, len) as usize;
        self.0.address += len;
        self.0.len -= len;
        self.0.capacity -= len;
        Self(Box::new(Piece { region: Arc::clone(&self.0.region), address, len, capacity: len }))
    }

    /// Appends the slice that directly follows this one in their region, or gives it back.
    pub fn join(&mut self, next: Slice) -> Result<(), Slice> {
        if !Arc::ptr_eq(&self.0.region, &next.0.region)
            || self.0.address + self.0.capacity != next.0.address
        {
            return Err(next);
        }
        self.0.len = self.0.capacity + next.0.len;
        self.0.capacity += next.0.capacity;
        Ok(())
    }

    /// The bytes, unless a peer or a file shares them. Then only the copying accessors apply.
    #[inline]
    pub fn as_bytes(&self) -> Option<&[u8]> {
        let allowed = self.0.region.is_private();
        // SAFETY: no other slice overlaps, no request holds this one, and no peer has a right to it.
        allowed.then(|| unsafe { std::slice::from_raw_parts(self.at(0, 0), self.0.len) })
    }

    /// The bytes, unless a peer or a file shares them, or they are read-only.
    #[inline]
    pub fn as_bytes_mut(&mut self) -> Option<&mut [u8]> {
        let allowed = self.0.region.is_private() && self.0.region.is_writable();
        // SAFETY: as in `as_bytes`, and the borrow is exclusive.
        allowed.then(|| unsafe { std::slice::from_raw_parts_mut(self.at(0, 0), self.0.len) })
    }

    /// Copies bytes out, from `offset` on. A peer that writes them meanwhile may be seen in part.
    ///
    /// # Panics
    /// Also where [`try_read`](Self::try_read) fails.
    #[inline]
    pub fn read(&self, offset: usize, into: &mut [u8]) {
        self.try_read(offset, into).unwrap_or_else(|cause| panic!("{cause}"));
    }

    /// As [`read`](Self::read). It is an error if the bytes are a file's, and that has been truncated.
    #[inline]
    pub fn try_read(&self, offset: usize, into: &mut [u8]) -> Result<()> {
        let from = self.at(offset, into.len());
        // SAFETY: `at` checks the range, and an exclusive reference cannot point into this slice.
        unsafe {
            if self.0.region.is_mapped_file() {
                return read_mapped(from, into);
            }
            os::copy(from, into.as_mut_ptr(), into.len());
        }
        Ok(())
    }

    /// Copies bytes in, from `offset` on.
    ///
    /// # Panics
    /// Also if the memory is read-only, and where [`try_write`](Self::try_write) fails.
    #[inline]
    pub fn write(&mut self, offset: usize, bytes: &[u8]) {
        self.try_write(offset, bytes).unwrap_or_else(|cause| panic!("{cause}"));
    }

    /// As [`write`](Self::write). It is an error if the bytes are a file's, and that has been truncated.
    #[inline]
    pub fn try_write(&mut self, offset: usize, bytes: &[u8]) -> Result<()> {
        assert!(self.0.region.is_writable(), "the region is read-only");
        let to = self.at(offset, bytes.len());
        // SAFETY: `at` checks the range, and no reference points into an exclusively borrowed slice.
        unsafe {
            if self.0.region.is_mapped_file() {
                return write_mapped(to, bytes);
            }
            os::copy(bytes.as_ptr(), to, bytes.len());
        }
        Ok(())
    }

    /// A copy of the bytes in use.
    pub fn to_vec(&self) -> Vec<u8> {
        let mut bytes = vec![0; self.0.len];
        self.read(0, &mut bytes);
        bytes
    }

    /// The word at `offset`, for watching or changing it while peers do.
    ///
    /// # Panics
    /// Also if the word's address is not a multiple of 8, or the memory is read-only or a file's. A file's
    /// word would raise SIGBUS after a truncation, and would not be atomic with what peers do.
    pub fn atomic(&mut self, offset: usize) -> &AtomicU64 {
        let word = self.at(offset, 8).cast::<u64>();
        assert!(word.is_aligned(), "offset {offset} is not aligned to 8 bytes");
        assert!(self.0.region.is_writable(), "the region is read-only");
        assert!(
            !self.0.region.is_mapped_file(),
            "a mapped file has no atomic words: allocate them"
        );
        // SAFETY: the word is valid and aligned, and the exclusive borrow keeps plain accesses away.
        unsafe { AtomicU64::from_ptr(word) }
    }

    /// `None` if it is too long for one element.
    #[inline]
    pub(crate) fn element(&self) -> Option<raw::Element> {
        let (address, key) = (self.0.address as u64, self.0.region.local_key());
        Some(raw::Element { address, length: self.0.len.try_into().ok()?, key })
    }

    #[inline]
    #[track_caller]
    fn at(&self, offset: usize, len: usize) -> *mut u8 {
        let inside = offset <= self.0.len && len <= self.0.len - offset;
        assert!(inside, "{len} bytes at offset {offset} pass the slice's end at {}", self.0.len);
        (self.0.address + offset) as *mut u8
    }
}
