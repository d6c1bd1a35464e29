//! A lane so small that a few frames go round it, on memory that the model watches.

use std::ops::Index;
use std::sync::Arc;

use loom::sync::atomic::AtomicU64;

use crate::os::{Bytes, Span};

pub(crate) const SLOTS: usize = 2;
pub(crate) const SLOT_PAYLOAD: usize = 32;
pub(crate) const SMALL_AREA: usize = 128;
pub(crate) const BULK_AREA: usize = 4096;

#[derive(Default)]
pub(crate) struct Slot {
    pub(crate) header: [AtomicU64; 4],
    pub(crate) body: Body,
}

/// The payload, or in its first word where that is.
pub(crate) struct Body([AtomicU64; 1], Bytes);

impl Default for Body {
    fn default() -> Self {
        Self(Default::default(), Bytes::new(SLOT_PAYLOAD))
    }
}

impl Index<usize> for Body {
    type Output = AtomicU64;

    fn index(&self, word: usize) -> &AtomicU64 {
        &self.0[word]
    }
}

pub(crate) fn span(body: &Body) -> Span<'_> {
    body.1.span()
}

#[derive(Clone)]
pub(crate) struct Lane(Arc<(AtomicU64, [Slot; SLOTS], Bytes, Bytes)>);

impl Lane {
    pub(crate) fn new() -> Self {
        let (small, bulk) = (Bytes::new(SMALL_AREA), Bytes::new(BULK_AREA));
        Self(Arc::new((AtomicU64::new(0), Default::default(), small, bulk)))
    }

    pub(crate) fn consumed(&self) -> &AtomicU64 {
        &self.0.0
    }

    pub(crate) fn slot(&self, number: u64) -> &Slot {
        &self.0.1[number as usize % SLOTS]
    }

    pub(crate) fn small_area(&self) -> Span<'_> {
        self.0.2.span()
    }

    pub(crate) fn bulk_area(&self) -> Span<'_> {
        self.0.3.span()
    }

    pub(crate) fn release_bulk_area(&self) -> std::io::Result<()> {
        self.bulk_area().fill(0);
        Ok(())
    }
}
