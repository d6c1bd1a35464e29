//! Where a region's bytes come from, and how they are given back.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;

use rustix::fs::{FallocateFlags, fallocate};

use crate::os::{Mapping, sealed_file};
use crate::provider::mapped::Listing;
use crate::types::{File, LIVE, Memory, SHARED_HEADER};

/// Keeps the addresses of an allocated or mapped region valid after the region is gone.
///
/// They then hold private zeroes. This lets a garbage-collected language hand out views that
/// outlive the region. `Send` and `Sync`.
#[derive(Clone, Debug)]
pub struct Pages(Arc<Mapping>);

/// Owns a region's memory, and releases it on drop.
pub(super) struct Backing {
    pub(super) memory: Memory,
    owner: Owner,
    _listing: Option<Listing>,
}

enum Owner {
    Caller,
    /// Kept only to be freed. Moving a `Vec`, unlike a `Box`, leaves pointers into it valid.
    Heap(#[expect(dead_code)] Vec<u8>),
    Library(Pages),
}

impl Backing {
    fn new(memory: Memory, owner: Owner) -> Self {
        Self { _listing: memory.is_mapped_file().then(|| Listing::new(&memory)), memory, owner }
    }

    pub(super) fn borrowed(address: *mut u8, len: usize, is_mapped_file: bool) -> Self {
        let file = is_mapped_file.then_some(File::Foreign);
        Self::new(Memory { address: address as usize, len, file }, Owner::Caller)
    }

    pub(super) fn heap(mut bytes: Vec<u8>) -> Self {
        let memory = Memory { address: bytes.as_mut_ptr() as usize, len: bytes.len(), file: None };
        Self::new(memory, Owner::Heap(bytes))
    }

    pub(super) fn private(len: usize) -> io::Result<Self> {
        Ok(Self::mapped(Mapping::anonymous(len)?, 0, len, None))
    }

    pub(super) fn shared(len: usize) -> io::Result<Self> {
        let file = sealed_file("ferroverbs-region", SHARED_HEADER.saturating_add(len.max(1)))?;
        rustix::io::pwrite(&file, &LIVE.to_ne_bytes(), 0)?;
        let mapping = Mapping::file(file.as_fd(), SHARED_HEADER as u64, len, true)?;
        Ok(Self::mapped(mapping, 0, len, Some(File::Shared(Arc::new(file)))))
    }

    pub(super) fn file(
        file: BorrowedFd<'_>,
        offset: u64,
        len: usize,
        writable: bool,
    ) -> io::Result<Self> {
        let skew = offset as usize % rustix::param::page_size();
        let mapping = Mapping::file(file, offset - skew as u64, skew + len, writable)?;
        let file = Arc::new(file.try_clone_to_owned()?);
        Ok(Self::mapped(mapping, skew, len, Some(File::Mapped { file, offset })))
    }

    fn mapped(mapping: Mapping, skew: usize, len: usize, file: Option<File>) -> Self {
        let memory = Memory { address: mapping.at(skew, len) as usize, len, file };
        Self::new(memory, Owner::Library(Pages(Arc::new(mapping))))
    }

    /// Borrows a range of it.
    pub(super) fn part(&self, offset: usize, len: usize) -> Self {
        let file = match self.memory.file.clone() {
            Some(File::Mapped { file, offset: start }) => {
                Some(File::Mapped { file, offset: start + offset as u64 })
            }
            // A peer that was given the file could map all of it, and keep it.
            Some(File::Shared(_)) => None,
            other => other,
        };
        Self::new(Memory { address: self.memory.address + offset, len, file }, Owner::Caller)
    }

    pub(super) fn pages(&self) -> Option<Pages> {
        match &self.owner {
            Owner::Library(pages) => Some(pages.clone()),
            Owner::Caller | Owner::Heap(_) => None,
        }
    }

    pub(super) fn is_borrowed(&self) -> bool {
        matches!(self.owner, Owner::Caller)
    }

    fn release(&self) -> io::Result<()> {
        let shared = match &self.memory.file {
            Some(File::Shared(file)) => Some(file),
            _ => None,
        };
        // Peers must learn that the region is gone before they can see its bytes vanish.
        shared.map(|file| rustix::io::pwrite(file, &0u64.to_ne_bytes(), 0)).transpose()?;
        if let Owner::Library(Pages(mapping)) = &self.owner
            && Arc::strong_count(mapping) > 1
        {
            mapping.orphan()?;
        }
        // A peer's mapping would otherwise keep the pages until the peer noticed.
        let hole = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        shared
            .map(|file| fallocate(file, hole, 0, (SHARED_HEADER + self.memory.len) as u64))
            .transpose()?;
        Ok(())
    }
}

impl Drop for Backing {
    fn drop(&mut self) {
        if let Err(cause) = self.release() {
            tracing::warn!("a region's {} bytes were not released: {cause}", self.memory.len);
        }
    }
}
