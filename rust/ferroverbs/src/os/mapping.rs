//! Memory mappings, and the sealed anonymous files that processes share through them.
#![allow(unsafe_code)]

use std::io;
use std::ops::Range;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::ptr::null_mut;

use rustix::fs::{self, MemfdFlags, SealFlags};
use rustix::mm::{self, Advice, MapFlags, MsyncFlags, ProtFlags};

const READ_WRITE: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);
const ANONYMOUS: MapFlags = MapFlags::PRIVATE.union(MapFlags::NORESERVE);

/// A range of pages, unmapped on drop. It hands out addresses, never references.
#[derive(Debug)]
pub(crate) struct Mapping {
    start: *mut u8,
    len: usize,
}

// SAFETY: a mapping belongs to the process, and whoever dereferences its address answers for that.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

impl Mapping {
    /// Zeroed pages that cost nothing until they are touched.
    pub(crate) fn anonymous(len: usize) -> io::Result<Self> {
        let len = len.max(1);
        // SAFETY: the kernel chooses the address, so nothing existing is replaced.
        let start = unsafe { mm::mmap_anonymous(null_mut(), len, READ_WRITE, ANONYMOUS)? };
        Ok(Self { start: start.cast(), len })
    }

    pub(crate) fn file(
        file: BorrowedFd<'_>,
        offset: u64,
        len: usize,
        writable: bool,
    ) -> io::Result<Self> {
        let len = len.max(1);
        let protection = if writable { READ_WRITE } else { ProtFlags::READ };
        // SAFETY: the kernel chooses the address, so nothing existing is replaced.
        let start =
            unsafe { mm::mmap(null_mut(), len, protection, MapFlags::SHARED, file, offset)? };
        Ok(Self { start: start.cast(), len })
    }

    /// The address of byte `offset`, having checked that `len` bytes follow it.
    #[inline]
    pub(crate) fn at(&self, offset: usize, len: usize) -> *mut u8 {
        assert!(offset <= self.len && len <= self.len - offset, "range outside its mapping");
        self.start.wrapping_add(offset)
    }

    /// Replaces the pages with private zeroes. The addresses stay valid; the old pages are let go.
    pub(crate) fn orphan(&self) -> io::Result<()> {
        let flags = ANONYMOUS | MapFlags::FIXED;
        // SAFETY: the range is this mapping's own, and stays mapped throughout.
        unsafe { mm::mmap_anonymous(self.start.cast(), self.len, READ_WRITE, flags)? };
        Ok(())
    }

    /// Frees the pages behind part of a shared mapping, for every process. They then read as zero.
    pub(crate) fn release(&self, offset: usize, len: usize) -> io::Result<()> {
        // SAFETY: the range lies in this mapping and stays mapped. No reference points into it.
        Ok(unsafe { mm::madvise(self.at(offset, len).cast(), len, Advice::LinuxRemove) }?)
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the range was mapped by a constructor above, and is unmapped only here.
        if let Err(cause) = unsafe { mm::munmap(self.start.cast(), self.len) } {
            tracing::warn!("{} bytes stay mapped: {cause}", self.len);
        }
    }
}

/// Frees the pages that lie wholly within a range of private memory. They then read as zero.
///
/// # Safety
/// The caller owns the range, no reference covers it, and no adapter has it pinned.
pub unsafe fn release_pages(range: Range<usize>) {
    let page = rustix::param::page_size();
    let (start, end) = (range.start.next_multiple_of(page), range.end / page * page);
    if start < end {
        // SAFETY: the caller's promise. Locked pages are refused, and simply stay.
        let _ = unsafe { mm::madvise(start as *mut _, end - start, Advice::LinuxDontNeed) };
    }
}

/// Fails if any page of the range is unmapped, without touching one.
pub(crate) fn check_mapped(address: usize, len: usize) -> io::Result<()> {
    let skew = address % rustix::param::page_size();
    // SAFETY: an asynchronous `msync` only looks the range up.
    unsafe { mm::msync((address - skew) as *mut _, len.saturating_add(skew), MsyncFlags::ASYNC) }
        .map_err(|_| rustix::io::Errno::FAULT.into())
}

/// An anonymous file that nobody can resize, so that mapping it can never raise SIGBUS.
pub(crate) fn sealed_file(name: &str, len: usize) -> io::Result<OwnedFd> {
    let file = fs::memfd_create(name, MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
    fs::ftruncate(&file, len as u64)?;
    fs::fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
    Ok(file)
}

/// Checks that a file from a peer is as `sealed_file` makes them, and holds `len` bytes.
pub(crate) fn check_sealed(file: BorrowedFd<'_>, len: usize) -> io::Result<()> {
    let sealed = fs::fcntl_get_seals(file)?.contains(SealFlags::SHRINK);
    // Huge pages can run out, which a mapping learns through SIGBUS.
    let ordinary_pages = fs::fstatfs(file)?.f_type == libc::TMPFS_MAGIC;
    if sealed && ordinary_pages && fs::fstat(file)?.st_size as u64 >= len as u64 {
        return Ok(());
    }
    Err(io::Error::new(
        io::ErrorKind::InvalidData,
        "the peer's shared memory is unsealed or too small",
    ))
}
