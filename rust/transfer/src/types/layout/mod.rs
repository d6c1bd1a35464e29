//! Which bytes of a buffer or region a transfer means.

mod cursor;

use std::ops::Range;
use std::sync::Arc;

pub(crate) use cursor::Cursor;

use crate::types::{Result, invalid};

const VERB: &str = "describe layout";
const MOST_DEPTH: u8 = 32;

/// Bytes that lie side by side.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    /// Where they start.
    pub offset: u64,
    /// How many there are.
    pub len: u64,
}

impl Block {
    /// The offset just past it.
    #[inline]
    pub fn end(self) -> u64 {
        self.offset + self.len
    }
}

/// A sequence of blocks. It is never flattened, so its size in memory does not depend on their number.
///
/// Clones share their parts. `Send` and `Sync`.
#[derive(Clone, Debug)]
pub struct Layout {
    /// Added to all of the shape's offsets.
    origin: u64,
    size: u64,
    /// `None` is one block.
    nest: Option<Arc<Nest>>,
}

#[derive(Debug)]
struct Nest {
    shape: Shape,
    extent: Range<u64>,
    ascends: bool,
    depth: u8,
}

#[derive(Debug)]
enum Shape {
    Repeat {
        count: u64,
        stride: u64,
        inner: Layout,
    },
    /// Each part comes with the size of those before it. None is empty.
    List(Vec<(u64, Layout)>),
}

fn too_large() -> crate::types::Error {
    invalid(VERB, "it reaches beyond 2^63 bytes")
}

fn bounded(value: Option<u64>) -> Result<u64> {
    value.filter(|value| i64::try_from(*value).is_ok()).ok_or_else(too_large)
}

impl Layout {
    /// The first `len` bytes.
    pub fn contiguous(len: u64) -> Self {
        Self { origin: 0, size: len, nest: None }
    }

    /// `count` blocks of `len` bytes, whose starts are `stride` apart.
    pub fn strided(count: u64, len: u64, stride: u64) -> Result<Self> {
        Self::contiguous(len).repeated(count, stride)
    }

    /// Blocks given as offset and length, in any order.
    pub fn indexed(blocks: impl IntoIterator<Item = (u64, u64)>) -> Result<Self> {
        let block = |(origin, size)| Self { origin, size, nest: None };
        Self::sequence(blocks.into_iter().map(block))
    }

    /// One layout after another. Place each with [`at`](Self::at).
    pub fn sequence(layouts: impl IntoIterator<Item = Self>) -> Result<Self> {
        let (mut parts, mut size) = (Vec::<(u64, Self)>::new(), 0);
        for part in layouts.into_iter().filter(|part| part.size > 0) {
            let (part, before) = (part.at(0)?, size);
            size = bounded(part.size.checked_add(size))?;
            match parts.last_mut() {
                Some((_, last @ Self { nest: None, .. }))
                    if part.nest.is_none() && last.extent().end == part.origin =>
                {
                    last.size += part.size;
                }
                _ => parts.push((before, part)),
            }
        }
        let each = || parts.iter().map(|(_, part)| part);
        let start = each().map(|part| part.extent().start).min().unwrap_or(0);
        let end = each().map(|part| part.extent().end).max().unwrap_or(0);
        let in_order = each().zip(each().skip(1)).all(|(a, b)| a.extent().end <= b.extent().start);
        let ascends = in_order && each().all(Self::ascends);
        let depth = each().map(Self::depth).max().unwrap_or(0) + 1;
        Self::nested(size, Nest { shape: Shape::List(parts), extent: start..end, ascends, depth })
    }

    /// This layout `count` times, each `stride` further on than the last.
    pub fn repeated(&self, count: u64, stride: u64) -> Result<Self> {
        if count == 0 || self.size == 0 {
            return Ok(Self::contiguous(0));
        }
        let Range { start, end } = self.extent();
        let size = bounded(self.size.checked_mul(count))?;
        let last_end = bounded((count - 1).checked_mul(stride).and_then(|it| it.checked_add(end)))?;
        let ascends = self.ascends() && (count == 1 || stride >= end - start);
        let shape = Shape::Repeat { count, stride, inner: self.clone() };
        Self::nested(
            size,
            Nest { shape, extent: start..last_end, ascends, depth: self.depth() + 1 },
        )
    }

    /// This layout, `offset` bytes further on.
    pub fn at(&self, offset: u64) -> Result<Self> {
        let own_end = self.nest.as_ref().map_or(self.size, |nest| nest.extent.end);
        let origin = bounded(self.origin.checked_add(offset))?;
        bounded(origin.checked_add(own_end))?;
        Ok(Self { origin, ..self.clone() })
    }

    fn nested(size: u64, nest: Nest) -> Result<Self> {
        if nest.ascends && nest.extent.end - nest.extent.start == size {
            return Ok(Self { origin: nest.extent.start, size, nest: None });
        } else if nest.depth > MOST_DEPTH {
            return Err(invalid(VERB, format_args!("it is nested more than {MOST_DEPTH} deep")));
        }
        Ok(Self { origin: 0, size, nest: Some(Arc::new(nest)) })
    }

    /// How many bytes it means.
    #[inline]
    pub fn size(&self) -> u64 {
        self.size
    }

    /// From its lowest byte to just past its highest.
    #[inline]
    pub fn extent(&self) -> Range<u64> {
        let own = self.nest.as_ref().map_or(0..self.size, |nest| nest.extent.clone());
        self.origin + own.start..self.origin + own.end
    }

    /// Whether each block starts at or after the end of the one before.
    pub fn ascends(&self) -> bool {
        self.nest.as_ref().is_none_or(|nest| nest.ascends)
    }

    /// Its blocks in order, with those that touch joined.
    pub fn blocks(&self) -> impl Iterator<Item = Block> + use<> {
        Cursor::new(self.clone()).blocks(self.size)
    }

    fn depth(&self) -> u8 {
        self.nest.as_ref().map_or(0, |nest| nest.depth)
    }
}
