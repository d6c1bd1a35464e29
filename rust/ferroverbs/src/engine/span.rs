//! Every byte that the engine moves goes through here.
#![allow(unsafe_code)]

use std::io::{self, IoSliceMut};
use std::os::fd::BorrowedFd;
use std::sync::atomic::{AtomicU8, AtomicU64, Ordering};

use rustix::io::{pread, pwrite, retry_on_intr};
use rustix::net::{RecvAncillaryBuffer, RecvFlags, recvmsg};

/// Bytes that stay mapped for `'a`, but that other threads and processes may change at any time.
#[derive(Clone, Copy)]
pub(crate) struct Span<'a> {
    start: *mut u8,
    len: usize,
    file: InFile<'a>,
}

/// The file and offset to use in place of an address, where a truncation would make that fault.
type InFile<'a> = Option<(BorrowedFd<'a>, u64)>;

/// As `std::ptr::copy`. For a few bytes, the call to that would cost more than the copy.
///
/// # Safety
/// As there.
#[inline(always)]
unsafe fn copy(from: *const u8, to: *mut u8, len: usize) {
    /// Copies the first and the last `T`, which cover all between them.
    #[inline(always)]
    unsafe fn ends<T>(from: *const u8, to: *mut u8, len: usize) {
        // SAFETY: `len` is at least the size of `T`.
        unsafe {
            let places = [0, len - size_of::<T>()];
            let [first, last] = places.map(|at| from.add(at).cast::<T>().read_unaligned());
            to.cast::<T>().write_unaligned(first);
            to.add(places[1]).cast::<T>().write_unaligned(last);
        }
    }
    // SAFETY: the caller's promise.
    unsafe {
        match len {
            8..=16 => ends::<u64>(from, to, len),
            17..=32 => ends::<u128>(from, to, len),
            _ => to.copy_from(from, len),
        }
    }
}

impl<'a> Span<'a> {
    pub(crate) const EMPTY: Self = Self { start: std::ptr::dangling_mut(), len: 0, file: None };

    /// # Safety
    /// For `'a` the range is mapped, writable if the span is ever a destination, and covered by no
    /// reference that such use would break.
    #[inline]
    pub(crate) unsafe fn new(start: *mut u8, len: usize, file: InFile<'a>) -> Self {
        Self { start, len, file }
    }

    #[inline]
    pub(crate) fn of(bytes: &'a mut [u8]) -> Self {
        Self { start: bytes.as_mut_ptr(), len: bytes.len(), file: None }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// Whether it must be copied through its file, and not by its address.
    #[inline]
    pub(crate) fn is_file(&self) -> bool {
        self.file.is_some()
    }

    /// Itself, unless it is a file's. The compiler then knows that too, and drops the other case.
    #[inline(always)]
    pub(crate) fn in_memory(&self) -> Option<Self> {
        self.file.is_none().then_some(Self { start: self.start, len: self.len, file: None })
    }

    #[inline(always)]
    pub(crate) fn part(self, offset: usize, len: usize) -> Self {
        assert!(offset <= self.len && len <= self.len - offset, "range outside its span");
        let file = self.file.map(|(file, start)| (file, start + offset as u64));
        Self { start: self.start.wrapping_add(offset), len, file }
    }

    /// Fails only if a file is involved.
    #[inline(always)]
    pub(crate) fn copy_from(self, source: Span<'_>) -> io::Result<()> {
        assert!(self.len == source.len, "spans of different lengths");
        if self.file.is_some() || source.file.is_some() {
            return Self::copy_through_file(
                self.start,
                self.file,
                source.start,
                source.file,
                self.len,
            );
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
            Span::new(bytes.as_mut_ptr().add(bytes.len()), self.len, None).copy_from(self)?;
            bytes.set_len(bytes.len() + self.len);
        }
        Ok(())
    }

    /// Fills it from a socket, and `overflow` with what follows. Returns the bytes in both.
    pub(crate) fn receive(
        self,
        socket: BorrowedFd<'_>,
        overflow: &mut [u8],
    ) -> rustix::io::Result<usize> {
        // SAFETY: the range is valid by `new`, and only the kernel uses the slice.
        let own = unsafe { std::slice::from_raw_parts_mut(self.start, self.len) };
        let parts = &mut [IoSliceMut::new(own), IoSliceMut::new(overflow)];
        Ok(recvmsg(socket, parts, &mut RecvAncillaryBuffer::default(), RecvFlags::empty())?.bytes)
    }

    /// Copies so that the end arrives last and once, as on an adapter: programs spin on that word.
    #[inline(always)]
    pub(crate) fn place(self, source: Span<'_>) -> io::Result<()> {
        if self.file.is_some() || source.file.is_some() || self.len == 0 {
            return self.copy_from(source);
        }
        let whole_word = self.len >= 8 && (self.start as usize + self.len).is_multiple_of(8);
        let body = self.len - if whole_word { 8 } else { 1 };
        if body > 0 {
            self.part(0, body).copy_from(source.part(0, body))?;
        }
        let (to, from) =
            (self.part(body, self.len - body).start, source.part(body, self.len - body).start);
        // SAFETY: `part` checked both ends, and `whole_word` the alignment.
        unsafe {
            match whole_word {
                true => AtomicU64::from_ptr(to.cast())
                    .store(from.cast::<u64>().read_unaligned(), Ordering::Release),
                false => AtomicU8::from_ptr(to).store(from.read(), Ordering::Release),
            }
        }
        Ok(())
    }

    /// The span as one word, or `None` if it is not aligned or its file is now too short.
    pub(crate) fn word(self) -> Option<&'a AtomicU64> {
        let usable =
            self.len == 8 && self.start.cast::<u64>().is_aligned() && self.check_file().is_ok();
        // SAFETY: the word is valid by `new`, and aligned.
        usable.then(|| unsafe { AtomicU64::from_ptr(self.start.cast()) })
    }

    fn check_file(self) -> io::Result<()> {
        match self.file {
            Some((file, offset))
                if (rustix::fs::fstat(file)?.st_size as u64) < offset + self.len as u64 =>
            {
                Err(io::ErrorKind::UnexpectedEof.into())
            }
            _ => Ok(()),
        }
    }

    /// It takes the spans in pieces, or they could not stay in registers where it is not called.
    #[cold]
    fn copy_through_file(
        to: *mut u8,
        to_file: InFile<'_>,
        from: *mut u8,
        from_file: InFile<'_>,
        len: usize,
    ) -> io::Result<()> {
        let (target, source) =
            (Span { start: to, len, file: to_file }, Span { start: from, len, file: from_file });
        // Writing would silently grow a file that was truncated.
        target.check_file()?;
        let mut done = 0;
        while done < len {
            let (to, from) = (target.part(done, len - done), source.part(done, len - done));
            // SAFETY: the ranges are valid by `new`, and only the kernel uses the slices.
            let moved = retry_on_intr(|| unsafe {
                match (to.file, from.file) {
                    (Some((file, offset)), _) => {
                        pwrite(file, std::slice::from_raw_parts(from.start, from.len), offset)
                    }
                    (_, Some((file, offset))) => {
                        pread(file, std::slice::from_raw_parts_mut(to.start, to.len), offset)
                    }
                    (None, None) => unreachable!("one side is a file"),
                }
            })?;
            if moved == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            done += moved;
        }
        Ok(())
    }
}
