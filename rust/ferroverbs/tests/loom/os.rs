//! Plain memory, a cell for each cache line. The model fails two uses of one that are not ordered.
#![allow(unsafe_code)]

use loom::cell::UnsafeCell;

const LINE: usize = 64;

pub(crate) struct Bytes {
    lines: Vec<UnsafeCell<u8>>,
    len: usize,
}

// SAFETY: that is what the model checks.
unsafe impl Sync for Bytes {}

impl Bytes {
    pub(crate) fn new(len: usize) -> Self {
        Self { lines: (0..len.div_ceil(LINE)).map(|_| 0.into()).collect(), len }
    }

    pub(crate) fn span(&self) -> Span<'_> {
        Span { lines: &self.lines, len: self.len }
    }
}

pub(crate) struct Span<'a> {
    lines: &'a [UnsafeCell<u8>],
    len: usize,
}

impl Span<'_> {
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn part(self, offset: usize, len: usize) -> Self {
        Self { lines: &self.lines[offset / LINE..(offset + len).div_ceil(LINE)], len }
    }

    pub(crate) fn fill(&self, byte: u8) {
        // SAFETY: as above.
        self.lines.iter().for_each(|line| line.with_mut(|it| unsafe { *it = byte }));
    }

    pub(crate) fn is_all(&self, byte: u8) -> bool {
        // SAFETY: as above.
        self.lines.iter().all(|line| line.with(|it| unsafe { *it == byte }))
    }
}
