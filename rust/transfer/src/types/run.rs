//! Copies between one stretch of local memory and evenly spaced blocks of a staging buffer.
//!
//! Short blocks are packed on the stack, so that the local memory is called once for many of them.

use super::{Buffer, Result};

/// The most bytes in a run of several blocks.
pub(crate) const MOST_BYTES: usize = 2048;
/// A longer block costs more to copy twice than to copy by itself.
pub(crate) const LONGEST_BLOCK: u64 = 64;

/// `count` blocks of `len` bytes, whose starts are `stride` apart.
pub(crate) struct Run {
    pub(crate) start: usize,
    pub(crate) count: usize,
    pub(crate) stride: usize,
    pub(crate) len: usize,
}

impl Run {
    #[inline]
    pub(crate) fn stage(&self, from: &Buffer, offset: usize, staging: &mut [u8]) -> Result<()> {
        let blocks = &mut staging[self.start..];
        if self.count == 1 {
            return from.read(offset, &mut blocks[..self.len]);
        }
        let packed = &mut [0; MOST_BYTES][..self.count * self.len];
        from.read(offset, packed)?;
        copy_blocks(self.len, blocks.chunks_mut(self.stride).zip(packed.chunks_exact(self.len)));
        Ok(())
    }

    #[inline]
    pub(crate) fn unstage(&self, staging: &[u8], into: &mut Buffer, offset: usize) -> Result<()> {
        let blocks = &staging[self.start..];
        if self.count == 1 {
            return into.write(offset, &blocks[..self.len]);
        }
        let packed = &mut [0; MOST_BYTES][..self.count * self.len];
        copy_blocks(self.len, packed.chunks_exact_mut(self.len).zip(blocks.chunks(self.stride)));
        into.write(offset, packed)
    }
}

/// A length that the compiler knows is a move, where any other is a call.
#[inline]
fn copy_blocks<'a>(len: usize, pairs: impl Iterator<Item = (&'a mut [u8], &'a [u8])>) {
    match len {
        4 => pairs.for_each(|(to, from)| to[..4].copy_from_slice(&from[..4])),
        8 => pairs.for_each(|(to, from)| to[..8].copy_from_slice(&from[..8])),
        16 => pairs.for_each(|(to, from)| to[..16].copy_from_slice(&from[..16])),
        _ => pairs.for_each(|(to, from)| to[..len].copy_from_slice(&from[..len])),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_of_every_length_go_out_and_come_back() {
        for (len, count) in (1..=20).flat_map(|len| [(len, 1), (len, 7)]) {
            let run = Run { start: 3, count, stride: len + 2, len };
            let bytes = Vec::from_iter(1..=(count * len) as u8);
            let mut staging = vec![0; 3 + count * run.stride - 2];
            run.stage(&[&[9], &bytes[..]].concat().into(), 1, &mut staging).unwrap();
            let spread: Vec<_> = bytes.chunks(len).collect();
            assert_eq!(staging, [&[0; 3], &spread.join(&[0, 0][..])[..]].concat());
            let mut back = vec![0; 1 + bytes.len()].into();
            run.unstage(&staging, &mut back, 1).unwrap();
            assert_eq!(back.into_vec()[1..], bytes);
        }
    }
}
