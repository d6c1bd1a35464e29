//! One step of a plan: its work requests, and the copies to and from its staging buffer.

use std::ops::Range;

use super::{Block, Cursor, Direction, Layout, Result, Strategy};
use crate::types::run::{self, Run};

/// A stretch of a transfer that crosses in one way. `Send` and `Sync`.
#[derive(Clone, Debug)]
pub struct Window {
    /// How it crosses.
    pub strategy: Strategy,
    /// Its lowest remote byte, counted from the plan's displacement.
    pub remote_offset: u64,
    /// From there to just past its highest, holes included.
    pub span: u64,
    /// Which of the transfer's bytes it moves, counted without holes.
    pub wanted: Range<u64>,
    /// How many work requests it takes. A sieved put with holes takes as many again, to read first.
    pub requests: u32,
    /// Whether it goes through an intermediate buffer.
    pub staged: bool,
    pub(crate) elements: u32,
    pub(crate) local: Cursor,
    pub(crate) remote: Cursor,
}

impl Window {
    /// Replays the remote blocks that it wants.
    pub fn blocks(&self) -> impl Iterator<Item = Block> + use<> {
        self.remote.clone().blocks(self.len())
    }

    #[inline]
    pub(crate) fn len(&self) -> u64 {
        self.wanted.end - self.wanted.start
    }

    /// How many bytes its requests move, which is also what it needs of a staging buffer.
    #[inline]
    pub(crate) fn wire_len(&self) -> u64 {
        if self.strategy == Strategy::Sieve { self.span } else { self.len() }
    }

    #[inline]
    pub(crate) fn must_read_first(&self, direction: Direction) -> bool {
        direction == Direction::Put && self.wire_len() > self.len()
    }

    /// Describes each work request: its pieces, of the staging buffer if it is staged and otherwise of
    /// the local memory, and then the remote offset that they go with.
    #[inline]
    pub(crate) fn describe(&self, mut part: impl FnMut(Part)) {
        if self.strategy == Strategy::Sieve {
            part(Part::Piece(Block { offset: 0, len: self.span }));
            return part(Part::Request(self.remote_offset));
        }
        let (mut remote, mut left) = (self.remote.clone(), self.len());
        let mut local =
            if self.staged { Cursor::new(Layout::contiguous(left)) } else { self.local.clone() };
        while left > 0 {
            let range = next_request(&mut local, &mut remote, left, self.elements, |it| {
                part(Part::Piece(it))
            });
            part(Part::Request(range.offset));
            left -= range.len;
        }
    }

    /// Gives each stretch of local memory, by its offset, with its places in the staging buffer.
    #[inline]
    pub(crate) fn replay(&self, mut copy: impl FnMut(usize, Run) -> Result<()>) -> Result<()> {
        let (mut staged, base) = match self.strategy {
            Strategy::Sieve => (self.remote.clone(), self.remote_offset),
            _ => (Cursor::new(Layout::contiguous(self.len())), 0),
        };
        let (mut local, mut left) = (self.local.clone(), self.len());
        while let (Some(here), Some(there), 1..) = (local.peek(), staged.peek(), left) {
            let room = here.len.min(left);
            let len = there.len.min(room);
            let run = staged.run_within(room.min(run::MOST_BYTES as u64));
            let (count, stride) = run.filter(|_| len <= run::LONGEST_BLOCK).unwrap_or((1, len));
            let [start, count, stride, len] =
                [there.offset - base, count, stride, len].map(|it| it as usize);
            copy(here.offset as usize, Run { start, count, stride, len })?;
            let passed = (count * len) as u64;
            local.skip(passed);
            staged.skip(passed);
            left -= passed;
        }
        Ok(())
    }
}

/// What `Window::describe` tells.
pub(crate) enum Part {
    Piece(Block),
    Request(u64),
}

/// Passes one contiguous remote range of at most `most` bytes, as far as `elements` local pieces go.
#[inline]
pub(crate) fn next_request(
    local: &mut Cursor,
    remote: &mut Cursor,
    most: u64,
    elements: u32,
    mut piece: impl FnMut(Block),
) -> Block {
    let before = remote.place;
    let (range, mut len) = (remote.take(most), 0);
    for _ in 0..elements {
        let taken = local.take(range.len - len);
        piece(taken);
        len += taken.len;
        if len == range.len {
            return range;
        }
    }
    remote.place = before;
    remote.skip(len);
    Block { len, ..range }
}
