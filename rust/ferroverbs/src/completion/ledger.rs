//! Holds what posted requests own, until their completions come.
//!
//! The device sees a ticket in place of the user's id. From the top, its bits are: 1, which raw
//! requests leave clear; whether the queue is shared; 22 for the queue; 40 for the request.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::{Completion, Status};
use crate::fifo::Fifo;
use crate::{AddressHandle, Slices, raw};

const TICKET: u64 = 1 << 63;
const SHARED: u64 = 1 << 62;
const REQUEST_BITS: u32 = 40;
const REQUEST_MASK: u64 = (1 << REQUEST_BITS) - 1;
/// A shared queue is named by its resource id, which needs more bits than its requests do.
const SLOT_BITS: u32 = 24;

/// What one request owns.
#[derive(Default)]
pub(crate) struct Held {
    pub(crate) id: u64,
    /// A `CompletionOpcode::code`.
    pub(crate) opcode: u32,
    pub(crate) slices: Slices,
    pub(crate) destination: Option<AddressHandle>,
}

impl Held {
    /// Leaves it empty.
    #[inline(always)]
    fn complete(&mut self, raw: &raw::Completion, earlier: Slices) -> Completion {
        // Drivers leave the opcode of a failed request undefined.
        let opcode = if raw.status == Status::Success.code() { raw.opcode } else { self.opcode };
        Completion {
            slices: self.release(),
            raw: raw::Completion { id: self.id, opcode, ..*raw },
            earlier,
        }
    }

    #[inline(always)]
    fn release(&mut self) -> Slices {
        self.destination = None;
        std::mem::take(&mut self.slices)
    }
}

/// One work queue's place in a ledger.
#[derive(Clone, Copy)]
pub(crate) struct Line(usize);

/// A work queue's requests, which complete in order.
#[derive(Default)]
struct Outstanding {
    /// The number of the first. It runs on when a line is reused, so old tickets match nothing.
    first: u64,
    requests: Fifo<Held>,
}

/// The requests that will complete on one completion queue.
#[derive(Default)]
pub(crate) struct Ledger {
    lines: Vec<Outstanding>,
    free: Vec<Line>,
    shared: Vec<(u64, Weak<Mutex<SharedLedger>>)>,
    /// Holds a request that is of no line, while it is completed.
    stray: Held,
}

impl Ledger {
    pub(crate) fn open(&mut self) -> Line {
        self.free.pop().unwrap_or_else(|| {
            self.lines.push(Outstanding::default());
            Line(self.lines.len() - 1)
        })
    }

    pub(crate) fn close(&mut self, line: Line) {
        self.free.push(line);
    }

    /// Empties a line, so that its completions are dropped if they still come.
    pub(crate) fn reclaim(&mut self, line: Line) -> Vec<Held> {
        let outstanding = &mut self.lines[line.0];
        outstanding.first += outstanding.requests.len() as u64;
        let mut requests = std::mem::take(&mut outstanding.requests);
        std::iter::from_fn(|| requests.pop().map(std::mem::take)).collect()
    }

    /// Learns of a shared receive queue whose requests may complete here.
    pub(crate) fn refer_to(&mut self, name: u64, shared: &Arc<Mutex<SharedLedger>>) {
        self.shared.retain(|(known, ledger)| *known != name && ledger.strong_count() > 0);
        self.shared.push((name, Arc::downgrade(shared)));
    }

    /// The ticket for the request that follows the next `ahead` ones.
    #[inline]
    pub(crate) fn ticket(&self, line: Line, ahead: usize) -> u64 {
        let Outstanding { first, requests } = &self.lines[line.0];
        let number = first + (requests.len() + ahead) as u64;
        TICKET | (line.0 as u64) << REQUEST_BITS | number & REQUEST_MASK
    }

    /// The empty place for the request with the next ticket.
    #[inline(always)]
    pub(crate) fn hold(&mut self, line: Line) -> &mut Held {
        self.lines[line.0].requests.push()
    }

    /// `None` if the request's queue is gone, and has returned its slices already.
    #[inline(always)]
    pub(super) fn settle(&mut self, raw: &raw::Completion) -> Option<Completion> {
        let (held, earlier) = if raw.id & (TICKET | SHARED) == TICKET {
            let line = self.lines.get_mut(((raw.id & !TICKET) >> REQUEST_BITS) as usize)?;
            let earlier = match (raw.id.wrapping_sub(line.first) & REQUEST_MASK) as usize {
                0 => Slices::default(),
                skipped if skipped < line.requests.len() => line.skip(skipped),
                _ => return None,
            };
            let held = line.requests.pop()?;
            line.first += 1;
            (held, earlier)
        } else {
            (self.find_elsewhere(raw)?, Slices::default())
        };
        Some(held.complete(raw, earlier))
    }

    /// A raw request, which holds nothing, or one of a shared queue.
    #[inline(never)]
    fn find_elsewhere(&mut self, raw: &raw::Completion) -> Option<&mut Held> {
        self.stray = if raw.id & TICKET == 0 {
            Held { id: raw.id, opcode: raw.opcode, ..Held::default() }
        } else {
            let queue = (raw.id & !(TICKET | SHARED)) >> SLOT_BITS;
            let (_, shared) = self.shared.iter().find(|(name, _)| *name == queue)?;
            shared.upgrade()?.lock().take(raw.id)?
        };
        Some(&mut self.stray)
    }
}

impl Outstanding {
    /// Takes the slices of so many unsignalled requests.
    #[inline(never)]
    fn skip(&mut self, count: usize) -> Slices {
        self.first += count as u64;
        let mut slices = Vec::with_capacity(count);
        for _ in 0..count {
            self.requests.pop().map(Held::release).unwrap_or_default().move_to(&mut slices);
        }
        slices.into()
    }
}

/// The requests of a shared receive queue, which complete in any order and on any queue.
#[derive(Default)]
pub(crate) struct SharedLedger {
    slots: Vec<Option<Held>>,
    free: Vec<usize>,
}

impl SharedLedger {
    /// The ticket for the next request to be held.
    pub(crate) fn ticket(&self, name: u64) -> u64 {
        let slot = self.free.last().copied().unwrap_or(self.slots.len());
        assert!(
            slot >> SLOT_BITS == 0,
            "the completions of a shared receive queue are never polled"
        );
        TICKET | SHARED | name << SLOT_BITS | slot as u64
    }

    /// The empty place for the request with the next ticket.
    pub(crate) fn hold(&mut self) -> &mut Held {
        let slot = self.free.pop().unwrap_or_else(|| {
            self.slots.push(None);
            self.slots.len() - 1
        });
        self.slots[slot].insert(Held::default())
    }

    fn take(&mut self, ticket: u64) -> Option<Held> {
        let slot = (ticket & ((1 << SLOT_BITS) - 1)) as usize;
        let held = self.slots.get_mut(slot)?.take()?;
        self.free.push(slot);
        Some(held)
    }

    pub(crate) fn take_all(&mut self) -> impl Iterator<Item = Held> + use<> {
        std::mem::take(self).slots.into_iter().flatten()
    }
}
