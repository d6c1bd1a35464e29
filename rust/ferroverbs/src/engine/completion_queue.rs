//! Completion queues. Polling a queue drives its connections.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};

use super::channel::Channel;
use super::courtesy::Courtesy;
use super::finished::Room;
use super::takeover::Takeover;
use super::{Medium, QueuePair};
use crate::lock::Lock;
use crate::os::Reactor;
use crate::{
    AsyncEventKind, AsyncEvents, Error, Notify, ResourceId, Result, Status, provider, raw,
};

/// How many polls pass between looks for parked connections, when none is active and when some are.
const LOOK_WHEN_IDLE: u32 = 64;
const LOOK_WHEN_ACTIVE: u32 = 1024;
/// How many polls pass between looks at the clock, for the takeover.
const POLLS_PER_GLANCE: u32 = 128;
/// After so many fruitless polls a connection is parked, if it slows down others: when its queue has no
/// more active ones than the medium can scan, and when it has.
const IDLE_IN_COMPANY: u32 = 4096;
const IDLE_IN_A_CROWD: u32 = 8;

pub(super) struct CompletionQueue {
    entries: Lock<Entries>,
    /// Mirrors whether a poll would find anything, so that an empty one takes no lock for it.
    filled: AtomicBool,
    /// Mirrors `Entries::armed`.
    armed: AtomicBool,
    /// How many completions have been taken.
    polled: AtomicU64,
    driver: Lock<Driver>,
    /// Connections that have come to life, for the next poll to take on.
    offered: Lock<Vec<Active>>,
    any_offered: AtomicBool,
    members: AtomicUsize,
    capacity: u32,
    medium: &'static Medium,
    id: ResourceId,
    pub(super) channel: Option<Arc<Channel>>,
    events: Arc<AsyncEvents>,
    reactor: &'static Reactor,
}

#[derive(Default)]
struct Entries {
    waiting: VecDeque<raw::Completion>,
    pushed: u64,
    armed: Option<Notify>,
    overflowed: bool,
}

#[derive(Default)]
struct Driver {
    active: Vec<Active>,
    polls: u32,
    courtesy: Courtesy,
    never_yields: bool,
}

struct Active {
    queue_pair: Arc<QueuePair>,
    /// Which of the queue pair's completion queues this is.
    side: usize,
    idle_polls: u32,
}

impl CompletionQueue {
    /// Takes completions, each with whether it is solicited. Returns the first one's position, which
    /// `polled` passes once it is taken.
    #[inline]
    pub(super) fn push(&self, completions: impl Iterator<Item = (raw::Completion, bool)>) -> u64 {
        let mut entries = self.entries.lock();
        let (position, mut urgent) = (entries.pushed, false);
        for (completion, solicited) in completions {
            entries.pushed += 1;
            urgent |= solicited || completion.status != Status::Success.code();
            if entries.waiting.len() < self.capacity as usize && !entries.overflowed {
                entries.waiting.push_back(completion);
            } else if !std::mem::replace(&mut entries.overflowed, true) {
                // Whoever has the event must find the poll failing.
                self.filled.store(true, Ordering::Release);
                self.events.raise(AsyncEventKind::CompletionQueueError, self.id, None);
            }
        }
        if entries.waiting.len() > self.capacity as usize / 2 {
            crate::portability::warn_of_full_queue(self.capacity / 2);
        }
        self.filled.store(true, Ordering::Release);
        urgent |= entries.overflowed;
        if entries.armed.take_if(|armed| urgent || *armed == Notify::Next).is_some() {
            self.armed.store(false, Ordering::Relaxed);
            if let Some(channel) = &self.channel {
                channel.notifications.push(self.id);
            }
        }
        position
    }

    /// Whether a new completion would neither pass another nor be announced.
    #[inline]
    pub(super) fn can_be_bypassed(&self) -> bool {
        !self.filled.load(Ordering::Relaxed) && !self.is_armed()
    }

    #[inline]
    pub(super) fn polled(&self) -> u64 {
        self.polled.load(Ordering::Acquire)
    }

    #[inline]
    pub(super) fn is_armed(&self) -> bool {
        self.armed.load(Ordering::Relaxed)
    }

    pub(super) fn join(&self) {
        self.members.fetch_add(1, Ordering::Relaxed);
    }

    pub(super) fn leave(&self, queue_pair: &Arc<QueuePair>) {
        self.members.fetch_sub(1, Ordering::Relaxed);
        let mut driver = self.driver.lock();
        self.take_offers(&mut driver);
        driver.active.retain(|active| !Arc::ptr_eq(&active.queue_pair, queue_pair));
    }

    pub(super) fn offer(&self, queue_pair: Arc<QueuePair>, side: usize) {
        let mut offered = self.offered.lock();
        offered.push(Active { queue_pair, side, idle_polls: 0 });
        self.any_offered.store(true, Ordering::Relaxed);
    }

    #[inline]
    fn take_offers(&self, driver: &mut Driver) {
        if self.any_offered.load(Ordering::Relaxed) {
            let mut offered = self.offered.lock();
            self.any_offered.store(false, Ordering::Relaxed);
            driver.active.append(&mut offered);
        }
    }

    #[inline]
    fn drive(&self, room: &mut Room<'_>) {
        let Some(mut driver) = self.driver.try_lock() else { return };
        self.take_offers(&mut driver);
        let mut index = 0;
        loop {
            let patience = match driver.active.len() {
                1 => u32::MAX,
                count if count <= self.medium.most_scanned => IDLE_IN_COMPANY,
                _ => IDLE_IN_A_CROWD,
            };
            let Some(Active { queue_pair, side, idle_polls }) = driver.active.get_mut(index) else {
                break;
            };
            if queue_pair.poll(*side, idle_polls, patience, room) {
                index += 1;
            } else {
                driver.active.swap_remove(index);
            }
        }

        driver.polls = driver.polls.wrapping_add(1);
        let empty = room.filled == 0 && !self.filled.load(Ordering::Relaxed);
        let interval = if driver.active.is_empty() { LOOK_WHEN_IDLE } else { LOOK_WHEN_ACTIVE };
        let look = driver.polls & (interval - 1) == 0
            && self.members.load(Ordering::Relaxed) > driver.active.len();
        let give_way = !driver.never_yields
            && driver.courtesy.is_due(empty, index.max(1), self.medium.polls_per_yield);
        let glance = driver.polls.is_multiple_of(POLLS_PER_GLANCE);
        drop(driver);
        if glance {
            Takeover::get().run_if_due();
        }
        if look {
            self.reactor.help();
        }
        if give_way {
            self.give_way();
        }
    }

    #[cold]
    fn give_way(&self) {
        let was_needed = Courtesy::give_way();
        self.driver.try_lock().iter_mut().for_each(|driver| driver.courtesy.learn(was_needed));
    }

    #[inline]
    fn pop(&self, room: &mut Room<'_>) -> Result<()> {
        if self.filled.load(Ordering::Acquire) { self.pop_some(room) } else { Ok(()) }
    }

    #[inline(never)]
    fn pop_some(&self, Room { into, filled, .. }: &mut Room<'_>) -> Result<()> {
        let mut entries = self.entries.lock();
        if entries.overflowed && entries.waiting.is_empty() && *filled == 0 {
            return Err(Error::overflow(self.capacity));
        }
        let count = (into.len() - *filled).min(entries.waiting.len());
        into[*filled..][..count].fill_with(|| entries.waiting.pop_front().unwrap_or_default());
        *filled += count;
        self.polled.store(self.polled.load(Ordering::Relaxed) + count as u64, Ordering::Release);
        self.filled.store(!entries.waiting.is_empty() || entries.overflowed, Ordering::Relaxed);
        Ok(())
    }
}

/// The owner of a completion queue.
pub(super) struct Handle(pub(super) Arc<CompletionQueue>);

impl Handle {
    pub(super) fn new(
        id: ResourceId,
        medium: &'static Medium,
        requested: u32,
        channel: Option<Arc<Channel>>,
        events: &Arc<AsyncEvents>,
        reactor: &'static Reactor,
    ) -> Self {
        Self(Arc::new(CompletionQueue {
            entries: Lock::default(),
            filled: AtomicBool::new(false),
            armed: AtomicBool::new(false),
            polled: AtomicU64::new(0),
            driver: Lock::default(),
            offered: Lock::default(),
            any_offered: AtomicBool::new(false),
            members: AtomicUsize::new(0),
            // One poll can complete both work queues at once, where an adapter's poller would have
            // been draining the queue meanwhile.
            capacity: requested * 2,
            medium,
            id,
            channel,
            events: Arc::clone(events),
            reactor,
        }))
    }
}

impl provider::CompletionQueue for Handle {
    fn capacity(&self) -> u32 {
        self.0.capacity
    }

    fn poll(&self, into: &mut [raw::Completion]) -> Result<usize> {
        let queue = &*self.0;
        let mut room = Room { queue, into, filled: 0 };
        // A backlog goes first, or a fast sender would keep every completion from going straight here.
        queue.pop(&mut room)?;
        if room.filled == 0 || room.filled < room.into.len() {
            queue.drive(&mut room);
            queue.pop(&mut room)?;
        }
        Ok(room.filled)
    }

    fn arm(&self, when: Notify) -> Result<()> {
        let queue = &*self.0;
        let mut entries = queue.entries.lock();
        // As on an adapter, the wider of two requests holds.
        entries.armed = entries.armed.filter(|armed| *armed == Notify::Next).or(Some(when));
        queue.armed.store(true, Ordering::Relaxed);
        drop(entries);

        let mut driver = queue.driver.lock();
        queue.take_offers(&mut driver);
        for Active { queue_pair, side, .. } in driver.active.drain(..) {
            queue_pair.unlist(&mut queue_pair.lock(), side);
        }
        Ok(())
    }

    fn never_yield(&self) {
        self.0.driver.lock().never_yields = true;
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        if let Some(channel) = &self.0.channel {
            channel.notifications.extract(|id| *id == self.0.id);
        }
    }
}
