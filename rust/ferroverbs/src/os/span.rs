//! Every byte that an embedded device moves goes through here.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::sync::atomic::{AtomicU8, AtomicU64, Ordering};

use parking_lot::Mutex;
use rustix::io::{Errno, retry_on_intr};

use super::copy;
use super::kernel_copy::{count, kernel_copy};

/// Bytes that stay mapped for `'a`, but that other threads and processes may change at any time.
#[derive(Clone, Copy)]
pub(crate) struct Span<'a> {
    start: *mut u8,
    len: usize,
    source: Source<'a>,
}

/// What is behind a span's addresses. Only the kernel touches a file's, since a truncation makes them fault.
#[derive(Clone, Copy)]
pub(crate) enum Source<'a> {
    Memory,
    /// A file, from this offset on.
    File(BorrowedFd<'a>, u64),
    /// A file that is known only by its mapping.
    Mapping,
}

/// A message of these parts, for `sendmsg` or `recvmsg`.
pub(crate) fn message(parts: &mut [libc::iovec]) -> libc::msghdr {
    // SAFETY: all zeroes is a message with no address and no control data.
    let mut message: libc::msghdr = unsafe { std::mem::zeroed() };
    (message.msg_iov, message.msg_iovlen) = (parts.as_mut_ptr(), parts.len() as _);
    message
}

impl<'a> Span<'a> {
    pub(crate) const EMPTY: Self =
        Self { start: std::ptr::dangling_mut(), len: 0, source: Source::Memory };

    /// # Safety
    /// For `'a` the range is mapped, writable if the span is ever a destination, and covered by no
    /// reference that such use would break.
    #[inline]
    pub(crate) unsafe fn new(start: *mut u8, len: usize, source: Source<'a>) -> Self {
        Self { start, len, source }
    }

    #[inline]
    pub(crate) fn of(bytes: &'a mut [u8]) -> Self {
        Self { start: bytes.as_mut_ptr(), len: bytes.len(), source: Source::Memory }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// Whether it is a file's.
    #[inline]
    pub(crate) fn is_file(&self) -> bool {
        !matches!(self.source, Source::Memory)
    }

    /// Itself, unless it is a file's. The compiler then knows that too, and drops the other case.
    #[inline(always)]
    pub(crate) fn in_memory(&self) -> Option<Self> {
        (!self.is_file()).then_some(Self { source: Source::Memory, ..*self })
    }

    #[inline(always)]
    pub(crate) fn part(self, offset: usize, len: usize) -> Self {
        assert!(offset <= self.len && len <= self.len - offset, "range outside its span");
        let source = match self.source {
            Source::File(file, start) => Source::File(file, start + offset as u64),
            other => other,
        };
        Self { start: self.start.wrapping_add(offset), len, source }
    }

    /// Fails only if a file is involved.
    #[inline(always)]
    pub(crate) fn copy_from(self, source: Span<'_>) -> io::Result<()> {
        assert!(self.len == source.len, "spans of different lengths");
        if self.is_file() || source.is_file() {
            let (to, from) = (self.start, source.start);
            return Self::copy_through_kernel(to, self.source, from, source.source, self.len);
        }
        // SAFETY: both ranges are valid for `len` bytes, by `new`.
        unsafe { copy(source.start, self.start, self.len) };
        Ok(())
    }

    #[inline]
    pub(crate) fn append_to(self, bytes: &mut Vec<u8>) -> io::Result<()> {
        bytes.reserve(self.len);
        // SAFETY: the room was just reserved, and counts only once it is filled.
        unsafe {
            Span::new(bytes.as_mut_ptr().add(bytes.len()), self.len, Source::Memory)
                .copy_from(self)?;
            bytes.set_len(bytes.len() + self.len);
        }
        Ok(())
    }

    pub(crate) fn as_iovec(&self) -> libc::iovec {
        libc::iovec { iov_base: self.start.cast(), iov_len: self.len }
    }

    /// Maps the pages of shared memory that is about to be written. A write's fault maps one page, and a
    /// read's all that exist around it.
    #[inline]
    pub(crate) fn fault_in(self) {
        const FAULT_AROUND: usize = 64 << 10;
        for offset in (0..self.len / FAULT_AROUND).map(|it| it * FAULT_AROUND) {
            // SAFETY: the byte is valid by `new`.
            unsafe { copy(self.start.add(offset), &mut 0, 1) };
        }
    }

    /// Fills it from a socket, and `overflow` with what follows. Returns the bytes in both.
    pub(crate) fn receive(
        self,
        socket: BorrowedFd<'_>,
        overflow: &mut [u8],
    ) -> rustix::io::Result<usize> {
        let mut parts = [self.as_iovec(), Span::of(overflow).as_iovec()];
        // SAFETY: the ranges are valid by `new`.
        count(unsafe { libc::recvmsg(socket.as_raw_fd(), &mut message(&mut parts), 0) })
    }

    /// Copies so that the end arrives last and once, as on an adapter: programs spin on that word.
    #[inline(always)]
    pub(crate) fn place(self, source: Span<'_>) -> io::Result<()> {
        if self.is_file() || source.is_file() || self.len == 0 {
            return self.copy_from(source);
        }
        let whole_word = self.len >= 8 && (self.start as usize + self.len).is_multiple_of(8);
        let body = self.len - if whole_word { 8 } else { 1 };
        if body > 0 {
            self.part(0, body).copy_from(source.part(0, body))?;
        }
        let (mut end, to) = ([0; 8], self.part(body, self.len - body));
        Span::of(&mut end[..to.len]).copy_from(source.part(body, to.len))?;
        // SAFETY: `part` checked the range, and `whole_word` the alignment.
        unsafe {
            match whole_word {
                true => AtomicU64::from_ptr(to.start.cast())
                    .store(u64::from_ne_bytes(end), Ordering::Release),
                false => AtomicU8::from_ptr(to.start).store(end[0], Ordering::Release),
            }
        }
        Ok(())
    }

    pub(crate) fn is_aligned_word(&self) -> bool {
        self.len == 8 && self.start.cast::<u64>().is_aligned()
    }

    /// Runs an atomic operation on an aligned word. Fails only if a file is involved.
    ///
    /// The kernel has no such operation for a file's word. There it runs on a copy, and is atomic only
    /// among this process's others, as an adapter's is only among that adapter's.
    #[inline]
    pub(crate) fn operate(self, operation: impl FnOnce(&AtomicU64) -> u64) -> io::Result<u64> {
        static FILE_WORDS: Mutex<()> = Mutex::new(());
        assert!(self.is_aligned_word(), "no aligned word");
        if !self.is_file() {
            // SAFETY: the word is valid by `new`, and aligned.
            return Ok(operation(unsafe { AtomicU64::from_ptr(self.start.cast()) }));
        }
        let (_alone, mut before) = (FILE_WORDS.lock(), [0; 8]);
        Span::of(&mut before).copy_from(self)?;
        let word = AtomicU64::new(u64::from_ne_bytes(before));
        let (result, mut after) = (operation(&word), word.into_inner().to_ne_bytes());
        if after != before {
            self.copy_from(Span::of(&mut after))?;
        }
        Ok(result)
    }

    /// A mapping does not fault in the rest of the page where its file now ends, so the size tells more.
    fn check_size(self) -> io::Result<()> {
        let Source::File(file, offset) = self.source else { return Ok(()) };
        let size = rustix::fs::fstat(file)?.st_size as u64;
        if size < offset + self.len as u64 { Err(Errno::FAULT.into()) } else { Ok(()) }
    }

    /// It takes fields and not spans, so that its callers need not put those on the stack.
    #[cold]
    fn copy_through_kernel(
        to: *mut u8,
        to_source: Source<'_>,
        from: *mut u8,
        from_source: Source<'_>,
        len: usize,
    ) -> io::Result<()> {
        if len == 0 {
            return Ok(());
        } else if let Source::File(file, offset) = from_source {
            let mut done = 0;
            while done < len {
                let (rest, at) = (to.wrapping_add(done).cast(), (offset + done as u64) as _);
                // SAFETY: the range is valid by `new`.
                let read = || count(unsafe { libc::pread(file.as_raw_fd(), rest, len - done, at) });
                match retry_on_intr(read)? {
                    0 => return Err(Errno::FAULT.into()),
                    moved => done += moved,
                }
            }
        } else {
            // A file is written through its mapping, since `pwrite` would grow one that was truncated.
            // SAFETY: the ranges are valid by `new`.
            unsafe { kernel_copy(from, to, len) }?;
        }
        Span { start: to, len, source: to_source }.check_size()
    }
}
