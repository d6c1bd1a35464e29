//! Walks a layout. It can stop at any byte, and be copied to walk the same stretch again.

use super::{Block, Layout, Shape};

#[derive(Clone, Debug)]
pub(crate) struct Cursor {
    layout: Layout,
    pub(crate) place: Place,
}

/// A position, and the run of evenly spaced blocks that it lies in. When that run ends, the next is
/// found from the top, so no stack is needed.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Place {
    /// How many of the layout's bytes come before it.
    position: u64,
    offset: u64,
    /// What is left of its block. Zero only at the end.
    left: u64,
    block_len: u64,
    stride: u64,
    later_blocks: u64,
    /// The index in the innermost list, whose successor is most likely next.
    part: usize,
}

impl Cursor {
    #[inline]
    pub(crate) fn new(layout: Layout) -> Self {
        let mut cursor = Self { layout, place: Place::default() };
        cursor.seek(0);
        cursor
    }

    #[inline]
    pub(crate) fn position(&self) -> u64 {
        self.place.position
    }

    /// What is left of the current block.
    #[inline]
    pub(crate) fn peek(&self) -> Option<Block> {
        let Place { offset, left, .. } = self.place;
        (left > 0).then_some(Block { offset, len: left })
    }

    #[inline]
    pub(crate) fn skip(&mut self, len: u64) {
        let place = &mut self.place;
        if len < place.left {
            (place.offset, place.left) = (place.offset + len, place.left - len);
        } else if len == place.left && place.later_blocks > 0 {
            place.offset = place.offset + len - place.block_len + place.stride;
            (place.left, place.later_blocks) = (place.block_len, place.later_blocks - 1);
        } else {
            return self.seek(self.place.position + len);
        }
        place.position += len;
    }

    /// Passes the next bytes that lie side by side, up to `most`.
    #[inline]
    pub(crate) fn take(&mut self, most: u64) -> Block {
        let mut taken = Block { offset: self.place.offset, len: 0 };
        while let Some(next) =
            self.peek().filter(|next| taken.len < most && next.offset == taken.end())
        {
            let len = next.len.min(most - taken.len);
            self.skip(len);
            taken.len += len;
        }
        taken
    }

    /// If the blocks from here on repeat with the given `hole` before each, passes those that end by
    /// `limit`, and returns where the last one ends.
    #[inline]
    pub(crate) fn pass_run(&mut self, hole: u64, limit: u64) -> Option<u64> {
        let Place { offset, left, block_len, stride, later_blocks, .. } = self.place;
        if left != block_len || later_blocks == 0 || stride != block_len + hole {
            return None;
        }
        let later = later_blocks.min(limit.checked_sub(offset + left)? / stride);
        self.skip((later + 1) * block_len);
        Some(offset + later * stride + block_len)
    }

    /// If several whole, evenly spaced blocks come next and fit in `most` bytes: how many, and their stride.
    #[inline]
    pub(crate) fn run_within(&self, most: u64) -> Option<(u64, u64)> {
        let Place { left, block_len, stride, later_blocks, .. } = self.place;
        (left == block_len && later_blocks > 0 && stride >= block_len && block_len <= most / 2)
            .then(|| ((most / block_len).min(later_blocks + 1), stride))
    }

    /// The blocks that hold the next `len` bytes.
    pub(crate) fn blocks(mut self, mut len: u64) -> impl Iterator<Item = Block> {
        std::iter::from_fn(move || {
            let block = self.take(len);
            len -= block.len;
            (block.len > 0).then_some(block)
        })
    }

    fn seek(&mut self, position: u64) {
        let mut place = Place { position, part: self.place.part, ..Place::default() };
        let (mut layout, mut within) = (&self.layout, position);
        while within < layout.size {
            place.offset += layout.origin;
            let Some(nest) = &layout.nest else {
                place.offset += within;
                (place.block_len, place.left) = (layout.size, layout.size - within);
                break;
            };
            match &nest.shape {
                Shape::Repeat { count, stride, inner } => {
                    let index = within / inner.size;
                    place.offset += index * stride;
                    (place.stride, place.later_blocks) = (*stride, count - index - 1);
                    (layout, within) = (inner, within % inner.size);
                }
                Shape::List(parts) => {
                    let holds =
                        |(before, part): &(u64, Layout)| within.wrapping_sub(*before) < part.size;
                    place.part = match parts.get(place.part + 1).is_some_and(holds) {
                        true => place.part + 1,
                        false => parts.partition_point(|(before, _)| *before <= within) - 1,
                    };
                    place.later_blocks = 0;
                    (layout, within) = (&parts[place.part].1, within - parts[place.part].0);
                }
            }
        }
        self.place = place;
    }
}
