//! Holds what posted requests own, until their completions come.
//!
//! The device sees a ticket in place of the user's id. From the top, its bits are: 1, which raw
//! requests leave clear; whether the queue is shared; 22 for the queue; 40 for the request.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::Completion;
use crate::os::{Fifo, Lock};
use crate::types::{Status, raw};
use crate::verbs::{AddressHandle, Slices};

const TICKET: u64 = 1 << 63;
const SHARED: u64 = 1 << 62;
const REQUEST_BITS: u32 = 40;
const REQUEST_MASK: u64 = (1 << REQUEST_BITS) - 1;
/// A shared queue is named by its resource id, which needs more bits than its requests do.
const SLOT_BITS: u32 = 24;

/// What one request owns.
#[derive(Default)]
pub(crate) struct InFlight {
    pub(crate) id: u64,
    /// A `CompletionOpcode::code`.
    pub(crate) opcode: u32,
    pub(crate) slices: Slices,
    pub(crate) destination: Option<AddressHandle>,
}

impl InFlight {
    /// Leaves it empty.
    #[inline(always)]
    fn complete(&mut self, raw: &raw::Completion, earlier: Slices) -> Completion {
        // Drivers leave the opcode of a failed request undefined.
        let opcode = if raw.status == Status::Success.code() { raw.opcode } else { self.opcode };
        let raw = raw::Completion { id: self.id, opcode, ..*raw };
        Completion { slices: self.release(), raw, earlier }
    }

    #[inline(always)]
    fn release(&mut self) -> Slices {
        self.destination = None;
        std::mem::take(&mut self.slices)
    }
}

/// One work queue's requests, which complete in order. It is reused once that queue is closed.
#[derive(Default)]
pub(crate) struct InFlightTable {
    /// The upper bits of its tickets.
    prefix: u64,
    /// The number of the first. It runs on when the table is reused, so old tickets match nothing.
    first: u64,
    requests: Fifo<InFlight>,
}

/// Its lock is held across a post, so that tickets reach the device in their order.
pub(crate) type Table = Arc<Lock<InFlightTable>>;

impl InFlightTable {
    /// The ticket for the request that follows the next `ahead` ones.
    #[inline]
    pub(crate) fn ticket(&self, ahead: usize) -> u64 {
        self.prefix | (self.first + (self.requests.len() + ahead) as u64) & REQUEST_MASK
    }

    /// The empty place for the request with the next ticket.
    #[inline(always)]
    pub(crate) fn hold(&mut self) -> &mut InFlight {
        self.requests.push()
    }

    /// Empties it, so that its completions are dropped if they still come.
    pub(crate) fn reclaim(&mut self) -> impl Iterator<Item = InFlight> + use<> {
        self.first += self.requests.len() as u64;
        let mut requests = std::mem::take(&mut self.requests);
        std::iter::from_fn(move || requests.pop().map(std::mem::take))
    }

    #[inline(always)]
    fn settle(&mut self, raw: &raw::Completion) -> Option<Completion> {
        let earlier = match (raw.id.wrapping_sub(self.first) & REQUEST_MASK) as usize {
            0 => Slices::default(),
            skipped if skipped < self.requests.len() => self.skip(skipped),
            _ => return None,
        };
        let request = self.requests.pop()?;
        self.first += 1;
        Some(request.complete(raw, earlier))
    }

    /// Takes the slices of so many unsignalled requests.
    #[inline(never)]
    fn skip(&mut self, count: usize) -> Slices {
        self.first += count as u64;
        let mut slices = Vec::with_capacity(count);
        for _ in 0..count {
            self.requests.pop().map(InFlight::release).unwrap_or_default().move_to(&mut slices);
        }
        slices.into()
    }
}

/// The tables of the work queues that complete on one completion queue. None is ever removed.
#[derive(Default)]
pub(crate) struct Directory {
    tables: Vec<Table>,
    free: Vec<Table>,
    shared: Vec<(u64, Weak<Mutex<SharedTable>>)>,
}

impl Directory {
    pub(crate) fn open(&mut self) -> Table {
        self.free.pop().unwrap_or_else(|| {
            let prefix = TICKET | (self.tables.len() as u64) << REQUEST_BITS;
            let table = Arc::new(Lock::new(InFlightTable { prefix, ..Default::default() }));
            self.tables.push(Arc::clone(&table));
            table
        })
    }

    pub(crate) fn close(&mut self, table: Table) {
        self.free.push(table);
    }

    /// Learns of a shared receive queue whose requests may complete here.
    pub(crate) fn refer_to(&mut self, name: u64, shared: &Arc<Mutex<SharedTable>>) {
        self.shared.retain(|(known, table)| *known != name && table.strong_count() > 0);
        self.shared.push((name, Arc::downgrade(shared)));
    }
}

/// A poller's own copy of a directory's tables, so that it locks only the one that a completion is for.
#[derive(Default)]
pub(super) struct Tables {
    known: Vec<Table>,
    /// Holds a request that is of no work queue's table, while it is completed.
    stray: Table,
}

impl Tables {
    /// `None` if the request's queue is gone, and has returned its slices already.
    #[inline(always)]
    pub(super) fn settle(
        &mut self,
        directory: &Mutex<Directory>,
        raw: &raw::Completion,
    ) -> Option<Completion> {
        // Only a work queue's ticket gives an index that can be in range.
        let index = ((raw.id ^ TICKET) >> REQUEST_BITS) as usize;
        let table =
            if index < self.known.len() { &self.known[index] } else { self.find(directory, raw)? };
        table.lock().settle(raw)
    }

    /// For a raw request, which holds nothing, one of a shared queue, or one of a table that is new.
    #[inline(never)]
    fn find(&mut self, directory: &Mutex<Directory>, raw: &raw::Completion) -> Option<&Table> {
        let index = raw.id & !(TICKET | SHARED);
        let request = match raw.id & (TICKET | SHARED) {
            TICKET => {
                self.known.extend_from_slice(&directory.lock().tables[self.known.len()..]);
                return self.known.get((index >> REQUEST_BITS) as usize);
            }
            0 | SHARED => InFlight { id: raw.id, opcode: raw.opcode, ..InFlight::default() },
            _ => {
                let name = index >> SLOT_BITS;
                let shared = directory.lock().shared.iter().find(|it| it.0 == name)?.1.upgrade();
                shared?.lock().take(raw.id)?
            }
        };
        let mut stray = self.stray.lock();
        (stray.first, *stray.hold()) = (raw.id & REQUEST_MASK, request);
        Some(&self.stray)
    }
}

/// The requests of a shared receive queue, which complete in any order and on any queue.
#[derive(Default)]
pub(crate) struct SharedTable {
    slots: Vec<Option<InFlight>>,
    free: Vec<usize>,
}

impl SharedTable {
    /// The ticket for the next request to be held.
    pub(crate) fn ticket(&self, name: u64) -> u64 {
        let slot = self.free.last().copied().unwrap_or(self.slots.len());
        assert!(slot >> SLOT_BITS == 0, "a shared receive queue's completions are never polled");
        TICKET | SHARED | name << SLOT_BITS | slot as u64
    }

    /// The empty place for the request with the next ticket.
    pub(crate) fn hold(&mut self) -> &mut InFlight {
        let slot = self.free.pop().unwrap_or_else(|| {
            self.slots.push(None);
            self.slots.len() - 1
        });
        self.slots[slot].insert(InFlight::default())
    }

    fn take(&mut self, ticket: u64) -> Option<InFlight> {
        let slot = (ticket & ((1 << SLOT_BITS) - 1)) as usize;
        let held = self.slots.get_mut(slot)?.take()?;
        self.free.push(slot);
        Some(held)
    }

    pub(crate) fn take_all(&mut self) -> impl Iterator<Item = InFlight> + use<> {
        std::mem::take(self).slots.into_iter().flatten()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_post_under_way_keeps_no_other_queue_pair_from_completing() {
        let directory = Mutex::new(Directory::default());
        let [posting, other] = [(); 2].map(|()| directory.lock().open());
        let polled = raw::Completion { id: other.lock().ticket(0), ..Default::default() };
        other.lock().hold().id = 7;
        let (_post, (sender, settled)) = (posting.lock(), std::sync::mpsc::channel());
        std::thread::spawn(move || {
            sender.send(Tables::default().settle(&directory, &polled).map(|it| it.id()))
        });
        assert_eq!(settled.recv_timeout(std::time::Duration::from_secs(20)), Ok(Some(7)));
    }
}
