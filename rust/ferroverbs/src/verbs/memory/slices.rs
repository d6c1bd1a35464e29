//! The memory of one request.

use std::iter::Chain;
use std::ops::{Deref, DerefMut};

use super::Slice;

/// The slices of one request, in order. One needs no allocation. `Send` and `Sync`.
#[derive(Debug, Default)]
pub struct Slices(Count);

#[derive(Debug, Default)]
enum Count {
    #[default]
    None,
    One(Slice),
    #[expect(clippy::box_collection, reason = "the whole must fit in two registers")]
    Many(Box<Vec<Slice>>),
}

impl FromIterator<Slice> for Slices {
    fn from_iter<I: IntoIterator<Item = Slice>>(slices: I) -> Self {
        let mut slices = slices.into_iter();
        let Some(first) = slices.next() else { return Self::default() };
        let Some(second) = slices.next() else { return first.into() };
        Vec::from_iter([first, second].into_iter().chain(slices)).into()
    }
}

impl From<Slice> for Slices {
    #[inline]
    fn from(slice: Slice) -> Self {
        Self(Count::One(slice))
    }
}

impl From<Vec<Slice>> for Slices {
    fn from(slices: Vec<Slice>) -> Self {
        Self(Count::Many(Box::new(slices)))
    }
}

impl<const N: usize> From<[Slice; N]> for Slices {
    fn from(slices: [Slice; N]) -> Self {
        slices.into_iter().collect()
    }
}

impl Slices {
    /// Its slice, if it has just one.
    #[inline]
    pub(crate) fn only(&self) -> Option<&Slice> {
        if let Count::One(slice) = &self.0 { Some(slice) } else { None }
    }

    /// Its slices, unless it has just one.
    #[inline]
    pub(crate) fn several(&self) -> &[Slice] {
        if let Count::Many(slices) = &self.0 { slices } else { &[] }
    }

    #[inline]
    pub(crate) fn move_to(self, all: &mut Vec<Slice>) {
        match self.0 {
            Count::None => {}
            Count::One(slice) => all.push(slice),
            Count::Many(mut slices) => all.append(&mut slices),
        }
    }

    /// Removes the last slice.
    #[inline]
    pub fn pop(&mut self) -> Option<Slice> {
        match std::mem::take(&mut self.0) {
            Count::None => None,
            Count::One(slice) => Some(slice),
            Count::Many(mut slices) => {
                let last = slices.pop();
                self.0 = Count::Many(slices);
                last
            }
        }
    }
}

impl IntoIterator for Slices {
    type Item = Slice;
    type IntoIter = Chain<std::option::IntoIter<Slice>, std::vec::IntoIter<Slice>>;

    #[inline]
    fn into_iter(self) -> Self::IntoIter {
        let (one, many) = match self.0 {
            Count::None => (None, Vec::new()),
            Count::One(slice) => (Some(slice), Vec::new()),
            Count::Many(slices) => (None, *slices),
        };
        one.into_iter().chain(many)
    }
}

impl Deref for Slices {
    type Target = [Slice];

    #[inline]
    fn deref(&self) -> &[Slice] {
        match &self.0 {
            Count::None => &[],
            Count::One(slice) => std::slice::from_ref(slice),
            Count::Many(slices) => slices,
        }
    }
}

impl DerefMut for Slices {
    #[inline]
    fn deref_mut(&mut self) -> &mut [Slice] {
        match &mut self.0 {
            Count::None => &mut [],
            Count::One(slice) => std::slice::from_mut(slice),
            Count::Many(slices) => slices,
        }
    }
}
