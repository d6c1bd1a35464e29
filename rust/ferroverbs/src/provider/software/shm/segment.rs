//! The layout of a connection's shared memory.
//!
//! Each side writes two lanes, its requests and its responses, so that responses can pass a request
//! that waits for a receive. The peer may write anything here at any time, so every word is atomic
//! and every value read is checked.
#![allow(unsafe_code)]

use std::io;
use std::ops::Deref;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use super::doorbell::Doorbell;
use crate::os::{Mapping, Source, Span, check_sealed, sealed_file};
use crate::types::Access;

pub(super) const SLOTS: usize = 256;
/// The payload that fits in a slot, and so arrives in the same cache line as its header.
pub(super) const SLOT_PAYLOAD: usize = 32;
/// A lane's room for small payloads, which stays in the cache.
pub(super) const SMALL_AREA: usize = 16 << 10;
/// A lane's room for the rest, which is given back when idle.
pub(super) const BULK_AREA: usize = 4 << 20;

/// A multiple of every system's page size.
const BULK_START: usize = size_of::<Front>().next_multiple_of(64 << 10);
const SIZE: usize = BULK_START + 4 * BULK_AREA;

/// Which end of the connection a process is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Side {
    Client,
    Server,
}

/// What one side tells the other about itself. It rarely changes, so reading it costs nothing.
#[repr(C, align(128))]
pub(super) struct SideState {
    pub(super) doorbell: Doorbell,
    /// Zero while it takes requests; after that, why it does not.
    pub(super) ended: AtomicU32,
    /// Set before it closes its socket on purpose, which tells that from its death.
    pub(super) closed: AtomicU32,
    /// Advances while it is alive but holds a request back.
    pub(super) heartbeat: AtomicU32,
    /// The remote operations that its queue pair serves.
    pub(super) access: AtomicU32,
}

impl SideState {
    /// The remote operations that may bypass this side.
    pub(super) fn direct_access(&self) -> Access {
        Access::from_bits_retain(self.access.load(Ordering::Relaxed))
    }
}

#[repr(C, align(64))]
pub(super) struct Slot {
    /// The first word's low half is the stamp that publishes the slot.
    pub(super) header: [AtomicU64; 4],
    /// The payload, or where it is.
    pub(super) body: [AtomicU64; SLOT_PAYLOAD / 8],
}

#[repr(C, align(128))]
struct Counter(AtomicU64);

#[repr(C)]
struct Ring {
    consumed: Counter,
    slots: [Slot; SLOTS],
    small: [AtomicU64; SMALL_AREA / 8],
}

#[repr(C)]
struct Front {
    statuses: [SideState; 2],
    rings: [Ring; 4],
}

#[derive(Clone)]
pub(super) struct Segment(Arc<Mapping>);

impl Segment {
    /// Returns the file too, for the peer.
    pub(super) fn create() -> io::Result<(Self, OwnedFd)> {
        let file = sealed_file("ferroverbs-connection", SIZE)?;
        Ok((Self::open(file.as_fd())?, file))
    }

    pub(super) fn open(file: BorrowedFd<'_>) -> io::Result<Self> {
        check_sealed(file, SIZE)?;
        Ok(Self(Arc::new(Mapping::file(file, 0, SIZE, true)?)))
    }

    fn front(&self) -> &Front {
        // SAFETY: the mapping is aligned, cannot shrink, and `Front` is atomic words throughout.
        unsafe { &*self.0.at(0, size_of::<Front>()).cast() }
    }

    pub(super) fn status(&self, side: Side) -> Part<SideState> {
        self.part(|front| &front.statuses[side as usize])
    }

    pub(super) fn requests(&self, from: Side) -> Lane {
        self.lane(from as usize)
    }

    pub(super) fn responses(&self, from: Side) -> Lane {
        self.lane(2 + from as usize)
    }

    fn lane(&self, index: usize) -> Lane {
        Lane { ring: self.part(|front| &front.rings[index]), index }
    }

    fn part<T>(&self, find: impl FnOnce(&Front) -> &T) -> Part<T> {
        Part { at: find(self.front()).into(), segment: self.clone() }
    }
}

/// A part of a segment, which it keeps mapped.
pub(super) struct Part<T> {
    at: NonNull<T>,
    segment: Segment,
}

// SAFETY: it is only a shared reference that owns its referent.
unsafe impl<T: Sync> Send for Part<T> {}

impl<T> Deref for Part<T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: it came from a reference into `segment`, whose pages never move.
        unsafe { self.at.as_ref() }
    }
}

/// One direction of one kind of frame.
pub(super) struct Lane {
    ring: Part<Ring>,
    index: usize,
}

impl Lane {
    /// How many frames the consumer has finished with.
    pub(super) fn consumed(&self) -> &AtomicU64 {
        &self.ring.consumed.0
    }

    pub(super) fn slot(&self, number: u64) -> &Slot {
        &self.ring.slots[number as usize % SLOTS]
    }

    pub(super) fn small_area(&self) -> Span<'_> {
        span(&self.ring.small)
    }

    pub(super) fn bulk_area(&self) -> Span<'_> {
        let start = self.ring.segment.0.at(self.bulk_start(), BULK_AREA);
        // SAFETY: the range lies in the mapping, which is writable, and no reference covers it.
        unsafe { Span::new(start, BULK_AREA, Source::Memory) }
    }

    pub(super) fn release_bulk_area(&self) -> io::Result<()> {
        self.ring.segment.0.release(self.bulk_start(), BULK_AREA)
    }

    fn bulk_start(&self) -> usize {
        BULK_START + self.index * BULK_AREA
    }
}

pub(super) fn span(words: &[AtomicU64]) -> Span<'_> {
    // SAFETY: atomic words may be written through a shared reference.
    unsafe { Span::new(words.as_ptr().cast_mut().cast(), size_of_val(words), Source::Memory) }
}
