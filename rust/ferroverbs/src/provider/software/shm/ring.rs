//! Frames through a lane, from one producer to one consumer.
//!
//! The producer fills a slot and then stores its stamp (release); the consumer spins on the stamp
//! (acquire), so a small frame costs one cache line. The consumer's count (release) frees the slot
//! and its payload, and is also the acknowledgement.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use zerocopy::{FromBytes, Immutable, IntoBytes, transmute};

use super::segment::{BULK_AREA, Lane, SLOT_PAYLOAD, SLOTS, SMALL_AREA, span};
use crate::os::Span;

/// The most payload in one frame: small enough for the consumer to copy while the producer goes on.
pub(super) const FRAGMENT: usize = 64 << 10;
pub(super) const LARGEST_SMALL: usize = 2 << 10;
/// Marks a payload's offset as lying in the bulk area.
const IN_BULK: u64 = 1 << 32;

/// The peer wrote something that this library never writes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Corrupt;

#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Header {
    pub(super) stamp: u32,
    /// The payload in this frame.
    pub(super) len: u32,
    pub(super) opcode: u8,
    pub(super) flags: u8,
    /// How often the sender would resend for want of a receive.
    pub(super) rnr_retry: u16,
    /// The length of the whole message.
    pub(super) total: u32,
    pub(super) immediate: u32,
    pub(super) key: u32,
    /// A send has no address, and tells here how many of the peer's frames its side has consumed.
    pub(super) address: u64,
}

/// Hands out payload room in order, and takes it back in order. Positions only grow.
#[derive(Clone, Copy, Default)]
struct Area<const SIZE: usize> {
    head: u64,
    tail: u64,
}

impl<const SIZE: usize> Area<SIZE> {
    /// The position for `len` bytes, which never wrap around the end.
    fn find(&self, len: usize) -> Option<u64> {
        let fits_before_end = self.head as usize % SIZE + len <= SIZE;
        let start =
            if fits_before_end { self.head } else { self.head.next_multiple_of(SIZE as u64) };
        (start + len as u64 - self.tail <= SIZE as u64).then_some(start)
    }

    fn take(&mut self, start: u64, len: usize) {
        self.head = start + len.next_multiple_of(64) as u64;
    }
}

#[derive(Clone, Copy)]
enum Room {
    Slot,
    Small(u64),
    Bulk(u64),
}

pub(super) struct Producer {
    lane: Lane,
    produced: u64,
    /// The consumer's count when it was last read. Reading it takes a cache line from the peer.
    consumed: u64,
    small: Area<SMALL_AREA>,
    bulk: Area<BULK_AREA>,
    /// By slot: the two areas' heads after that frame.
    heads: Box<[(u64, u64); SLOTS]>,
    /// The bulk area's head when it was last released, and when it was last looked at.
    bulk_released: u64,
    bulk_seen: u64,
    /// The number of a burst's first frame, and the word that will publish it.
    burst: Option<(u64, u64)>,
}

impl Producer {
    pub(super) fn new(lane: Lane) -> Self {
        let (small, bulk, heads) = (Area::default(), Area::default(), Box::new([(0, 0); SLOTS]));
        Self {
            lane,
            produced: 0,
            consumed: 0,
            small,
            bulk,
            heads,
            bulk_released: 0,
            bulk_seen: 0,
            burst: None,
        }
    }

    pub(super) fn produced(&self) -> u64 {
        self.produced
    }

    /// Reads how many frames the consumer has finished with.
    pub(super) fn consumed(&mut self) -> Result<u64, Corrupt> {
        self.learn(self.lane.consumed().load(Acquire))
    }

    /// Takes in a count of the consumer's, which may be an old one. Returns the highest so far.
    pub(super) fn learn(&mut self, consumed: u64) -> Result<u64, Corrupt> {
        if consumed > self.consumed {
            if consumed > self.produced {
                return Err(Corrupt);
            }
            (self.small.tail, self.bulk.tail) = self.heads[(consumed - 1) as usize % SLOTS];
            self.consumed = consumed;
        }
        Ok(self.consumed)
    }

    fn find_room(&self, len: usize) -> Option<Room> {
        if self.produced - self.consumed == SLOTS as u64 {
            None
        } else if len <= SLOT_PAYLOAD {
            Some(Room::Slot)
        } else if len <= LARGEST_SMALL
            && let Some(start) = self.small.find(len)
        {
            Some(Room::Small(start))
        } else {
            self.bulk.find(len).map(Room::Bulk)
        }
    }

    /// Up to `count` frames will follow, and none shows until `end_burst`: a consumer at the producer's heels
    /// would have each cache line cross several times. Writing to all their slots now has those lines come
    /// together, and not one after another.
    pub(super) fn begin_burst(&mut self, count: usize) {
        self.burst = Some((self.produced, 0));
        let end = (self.produced + count as u64).min(self.consumed + SLOTS as u64);
        (self.produced + 1..end)
            .for_each(|frame| self.lane.slot(frame).header[1].store(0, Relaxed));
    }

    pub(super) fn end_burst(&mut self) {
        if let Some((first, word)) = self.burst.take().filter(|(first, _)| *first < self.produced) {
            self.lane.slot(first).header[0].store(word, Release);
        }
    }

    /// Publishes a frame whose `len` bytes of payload `fill` writes. Returns whether there was room.
    #[inline(always)]
    pub(super) fn push<E: From<Corrupt>>(
        &mut self,
        header: Header,
        len: usize,
        fill: impl FnOnce(Span<'_>) -> Result<(), E>,
    ) -> Result<bool, E> {
        let mut room = self.find_room(len);
        if room.is_none() || (len <= LARGEST_SMALL && matches!(room, Some(Room::Bulk(_)))) {
            self.consumed()?;
            room = self.find_room(len);
        }
        let slot = self.lane.slot(self.produced);
        match room {
            None => return Ok(false),
            Some(Room::Slot) => fill(span(&slot.body).part(0, len))?,
            Some(Room::Small(start)) => {
                let offset = start as usize % SMALL_AREA;
                fill(self.lane.small_area().part(offset, len))?;
                slot.body[0].store(offset as u64, Relaxed);
                self.small.take(start, len);
            }
            Some(Room::Bulk(start)) => {
                let offset = start as usize % BULK_AREA;
                fill(self.lane.bulk_area().part(offset, len))?;
                slot.body[0].store(IN_BULK | offset as u64, Relaxed);
                self.bulk.take(start, len);
            }
        }
        let words: [u64; 4] =
            transmute!(Header { stamp: stamp(self.produced), len: len as u32, ..header });
        (1..4).for_each(|index| slot.header[index].store(words[index], Relaxed));
        match &mut self.burst {
            Some((first, withheld)) if *first == self.produced => *withheld = words[0],
            _ => slot.header[0].store(words[0], Release),
        }
        self.heads[self.produced as usize % SLOTS] = (self.small.head, self.bulk.head);
        self.produced += 1;
        Ok(true)
    }

    pub(super) fn holds_bulk_pages(&self) -> bool {
        self.bulk.head != self.bulk_released
    }

    /// Gives the bulk area's pages back, if it is empty and was not used since the last call.
    pub(super) fn release_if_idle(&mut self) -> Result<(), Corrupt> {
        self.consumed()?;
        let unused = std::mem::replace(&mut self.bulk_seen, self.bulk.head) == self.bulk.head;
        if unused && self.holds_bulk_pages() && self.bulk.tail == self.bulk.head {
            self.bulk_released = self.bulk.head;
            if let Err(cause) = self.lane.release_bulk_area() {
                tracing::debug!("an idle connection keeps its bulk pages: {cause}");
            }
        }
        Ok(())
    }
}

pub(super) struct Consumer {
    lane: Lane,
    consumed: u64,
    acknowledged: u64,
}

impl Consumer {
    pub(super) fn new(lane: Lane) -> Self {
        Self { lane, consumed: 0, acknowledged: 0 }
    }

    pub(super) fn consumed(&self) -> u64 {
        self.consumed
    }

    pub(super) fn has_frame(&self) -> bool {
        let [found, _]: [u32; 2] =
            transmute!(self.lane.slot(self.consumed).header[0].load(Relaxed));
        found == stamp(self.consumed)
    }

    /// The next frame: a private copy of its header, and its payload.
    #[inline(always)]
    pub(super) fn peek(&self) -> Result<Option<(Header, Span<'_>)>, Corrupt> {
        let slot = self.lane.slot(self.consumed);
        let first = slot.header[0].load(Acquire);
        let [found, _]: [u32; 2] = transmute!(first);
        if found != stamp(self.consumed) {
            return Ok(None);
        }
        let word = |index: usize| slot.header[index].load(Relaxed);
        let header: Header = transmute!([first, word(1), word(2), word(3)]);
        let len = header.len as usize;
        if len <= SLOT_PAYLOAD {
            return Ok(Some((header, span(&slot.body).part(0, len))));
        }
        let place = slot.body[0].load(Relaxed);
        let area =
            if place & IN_BULK == 0 { self.lane.small_area() } else { self.lane.bulk_area() };
        let offset = place as u32 as usize;
        if offset + len > area.len() {
            return Err(Corrupt);
        }
        Ok(Some((header, area.part(offset, len))))
    }

    /// Is done with the frame from `peek`.
    pub(super) fn advance(&mut self) {
        self.consumed += 1;
    }

    /// Frees the frames that it is done with. Each time takes a cache line from a producer that waits.
    pub(super) fn acknowledge(&mut self) {
        if std::mem::replace(&mut self.acknowledged, self.consumed) != self.consumed {
            self.lane.consumed().store(self.consumed, Release);
        }
    }
}

/// Never what the slot held on the lap before, nor the zero that it starts with.
fn stamp(frame: u64) -> u32 {
    (frame + 1) as u32
}
