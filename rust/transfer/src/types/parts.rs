//! Several buffers that count as one.

use std::ops::Range;

use super::{Buffer, Result};

pub(super) struct Parts {
    buffers: Vec<Buffer>,
    /// Where each one ends in the whole.
    ends: Vec<usize>,
}

impl Parts {
    pub(super) fn new(buffers: Vec<Buffer>) -> Self {
        let ends = buffers.iter().scan(0usize, |end, buffer| {
            *end = end.checked_add(buffer.len()).expect("the parts' sizes overflow");
            Some(*end)
        });
        Self { ends: ends.collect(), buffers }
    }

    pub(super) fn len(&self) -> usize {
        self.ends.last().copied().unwrap_or(0)
    }

    pub(super) fn into_buffers(self) -> Vec<Buffer> {
        self.buffers
    }

    pub(super) fn is_writable(&self) -> bool {
        self.buffers.iter().all(Buffer::is_writable)
    }

    #[inline(never)]
    pub(super) fn read(&self, offset: usize, into: &mut [u8]) -> Result<()> {
        pieces(&self.ends, offset, into.len())
            .try_for_each(|(index, from, piece)| self.buffers[index].read(from, &mut into[piece]))
    }

    #[inline(never)]
    pub(super) fn write(&mut self, offset: usize, from: &[u8]) -> Result<()> {
        pieces(&self.ends, offset, from.len())
            .try_for_each(|(index, to, piece)| self.buffers[index].write(to, &from[piece]))
    }
}

/// Cuts `len` bytes from `offset` on at the parts' ends. Gives each piece's part, its offset in that, and
/// its place among those bytes.
fn pieces(
    ends: &[usize],
    offset: usize,
    len: usize,
) -> impl Iterator<Item = (usize, usize, Range<usize>)> {
    (ends.partition_point(|end| *end <= offset)..ends.len()).map_while(move |index| {
        let start = index.checked_sub(1).map_or(0, |earlier| ends[earlier]);
        let piece = start.saturating_sub(offset)..len.min(ends[index] - offset);
        (piece.start < len).then(|| (index, offset.saturating_sub(start), piece))
    })
}
