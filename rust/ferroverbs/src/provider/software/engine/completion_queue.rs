//! Completion queues. Polling a queue drives its connections.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Once, Weak};

use parking_lot::Mutex;

use super::finished::PollBuffer;
use super::scheduler::{Event, List};
use super::takeover::Takeover;
use super::yield_policy::YieldPolicy;
use super::{Device, Medium, QueuePair};
use crate::os::Lock;
use crate::provider::wait_set::WaitSet;
use crate::provider::{self, CompletionQueuePlan, own};
use crate::types::{
    AsyncEventKind, CompletionCell, Error, Notify, ResourceId, Result, Status, raw,
};

/// How many polls pass between looks for parked connections, when none is active and when some are.
const LOOK_WHEN_IDLE: u32 = 64;
const LOOK_WHEN_ACTIVE: u32 = 1024;
/// How many polls pass between looks at whether a takeover round is due.
const POLLS_PER_CLOCK_READ: u32 = 128;
/// How many fruitless polls park one of several active connections: while the medium can scan them all
/// cheaply, and once there are more than that.
const IDLE_AMONG_FEW: u32 = 4096;
const IDLE_AMONG_MANY: u32 = 8;

pub(super) struct CompletionQueue {
    entries: Lock<Entries>,
    /// Mirrors whether a poll would find anything, so that an empty one takes no lock for it.
    filled: AtomicBool,
    /// Mirrors `Entries::armed`.
    armed: AtomicBool,
    /// How many completions have been taken.
    polled: AtomicU64,
    scan: Lock<Scan>,
    /// Connections that have come to life, for the next poll to take on.
    offered: Lock<Vec<Active>>,
    any_offered: AtomicBool,
    /// Its queue pairs by their addresses, and how many those are.
    members: Mutex<HashMap<usize, Weak<QueuePair>>>,
    member_count: AtomicUsize,
    /// How many takeover rounds may pass without a poll.
    patience: AtomicU32,
    capacity: u32,
    device: &'static Device,
    /// The device's, one load nearer.
    medium: &'static Medium,
    id: ResourceId,
}

#[derive(Default)]
struct Entries {
    waiting: VecDeque<raw::Completion>,
    pushed: u64,
    armed: Option<Notify>,
    /// Where it announces completions, and as what.
    channel: Option<(Arc<WaitSet>, u64)>,
    overflowed: bool,
}

/// The connections that each poll drives.
#[derive(Default)]
struct Scan {
    active: Vec<Active>,
    polls: u32,
    yield_policy: YieldPolicy,
    never_yields: bool,
}

struct Active {
    queue_pair: Arc<QueuePair>,
    /// Which of the queue pair's lists this is.
    list: List,
    idle_polls: u32,
}

impl CompletionQueue {
    /// Takes completions, each with whether it is solicited. Returns the first one's position, which
    /// `polled` passes once it is taken.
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
                self.device.events.raise(AsyncEventKind::CompletionQueueError, self.id, None);
            }
        }
        if entries.waiting.len() > self.capacity as usize / 2 {
            warn_of_full_queue(self.capacity / 2);
        }
        self.filled.store(true, Ordering::Release);
        urgent |= entries.overflowed;
        if entries.armed.take_if(|armed| urgent || *armed == Notify::Next).is_some() {
            self.armed.store(false, Ordering::Relaxed);
            if let Some((channel, token)) = &entries.channel {
                channel.notifications.push(*token);
            }
        }
        position
    }

    /// Whether a new completion would neither pass another nor be announced.
    pub(super) fn can_be_bypassed(&self) -> bool {
        !self.filled.load(Ordering::Relaxed) && !self.is_armed()
    }

    pub(super) fn polled(&self) -> u64 {
        self.polled.load(Ordering::Acquire)
    }

    pub(super) fn patience(&self) -> u32 {
        if self.is_armed() { 1 } else { self.patience.load(Ordering::Relaxed) }
    }

    pub(super) fn is_armed(&self) -> bool {
        self.armed.load(Ordering::Relaxed)
    }

    pub(super) fn channel(&self) -> Option<Arc<WaitSet>> {
        self.entries.lock().channel.as_ref().map(|(channel, _)| Arc::clone(channel))
    }

    pub(super) fn join(&self, queue_pair: &Arc<QueuePair>) {
        self.members.lock().insert(Arc::as_ptr(queue_pair).addr(), Arc::downgrade(queue_pair));
        self.member_count.fetch_add(1, Ordering::Relaxed);
    }

    pub(super) fn leave(&self, queue_pair: &Arc<QueuePair>) {
        self.members.lock().remove(&Arc::as_ptr(queue_pair).addr());
        self.member_count.fetch_sub(1, Ordering::Relaxed);
        let mut scan = self.scan.lock();
        self.take_offers(&mut scan);
        scan.active.retain(|active| !Arc::ptr_eq(&active.queue_pair, queue_pair));
    }

    pub(super) fn offer(&self, queue_pair: Arc<QueuePair>, list: List) {
        let mut offered = self.offered.lock();
        offered.push(Active { queue_pair, list, idle_polls: 0 });
        self.any_offered.store(true, Ordering::Relaxed);
    }

    fn take_offers(&self, scan: &mut Scan) {
        if self.any_offered.load(Ordering::Relaxed) {
            let mut offered = self.offered.lock();
            self.any_offered.store(false, Ordering::Relaxed);
            scan.active.append(&mut offered);
        }
    }

    fn drive(&self, buffer: &mut PollBuffer<'_>) {
        let Some(mut scan) = self.scan.try_lock() else { return };
        self.take_offers(&mut scan);
        let mut index = 0;
        loop {
            let patience = match scan.active.len() {
                1 => u32::MAX,
                count if count <= self.medium.most_scanned => IDLE_AMONG_FEW,
                _ => IDLE_AMONG_MANY,
            };
            let Some(Active { queue_pair, list, idle_polls }) = scan.active.get_mut(index) else {
                break;
            };
            if queue_pair.poll(*list, idle_polls, patience, buffer) {
                index += 1;
            } else {
                scan.active.swap_remove(index);
            }
        }

        scan.polls = scan.polls.wrapping_add(1);
        let empty = buffer.filled == 0 && !self.filled.load(Ordering::Relaxed);
        let interval = if scan.active.is_empty() { LOOK_WHEN_IDLE } else { LOOK_WHEN_ACTIVE };
        let look = scan.polls & (interval - 1) == 0
            && self.member_count.load(Ordering::Relaxed) > scan.active.len();
        let yield_core = !scan.never_yields
            && scan.yield_policy.is_due(empty, index.max(1), self.medium.polls_per_yield);
        let reads_clock = scan.polls.is_multiple_of(POLLS_PER_CLOCK_READ);
        drop(scan);
        if reads_clock {
            Takeover::get().run_if_due();
        }
        if look {
            self.device.reactor.help();
        }
        if yield_core {
            self.yield_core();
        }
    }

    #[cold]
    fn yield_core(&self) {
        let was_needed = YieldPolicy::yield_core();
        self.scan.try_lock().iter_mut().for_each(|scan| scan.yield_policy.learn(was_needed));
    }

    fn pop(&self, buffer: &mut PollBuffer<'_>) -> Result<()> {
        if self.filled.load(Ordering::Acquire) { self.pop_some(buffer) } else { Ok(()) }
    }

    #[inline(never)]
    fn pop_some(&self, PollBuffer { into, filled, .. }: &mut PollBuffer<'_>) -> Result<()> {
        let mut entries = self.entries.lock();
        if entries.overflowed && entries.waiting.is_empty() && *filled == 0 {
            return Err(Error::overflow(self.capacity));
        }
        let count = (into.len() - *filled).min(entries.waiting.len());
        into[*filled..].iter().zip(entries.waiting.drain(..count)).for_each(|(to, it)| to.set(&it));
        *filled += count;
        self.polled.store(self.polled.load(Ordering::Relaxed) + count as u64, Ordering::Release);
        self.filled.store(!entries.waiting.is_empty() || entries.overflowed, Ordering::Relaxed);
        Ok(())
    }
}

/// The owner of a completion queue.
pub(super) struct Handle(pub(super) Arc<CompletionQueue>);

impl Handle {
    pub(super) fn new(device: &'static Device, plan: CompletionQueuePlan) -> Self {
        let channel = plan.channel.map(|it| (Arc::clone(own::<Arc<WaitSet>>(it)), plan.id.into()));
        Self(Arc::new(CompletionQueue {
            entries: Lock::new(Entries { channel, ..Entries::default() }),
            filled: AtomicBool::new(false),
            armed: AtomicBool::new(false),
            polled: AtomicU64::new(0),
            scan: Lock::default(),
            offered: Lock::default(),
            any_offered: AtomicBool::new(false),
            members: Mutex::default(),
            member_count: AtomicUsize::new(0),
            patience: AtomicU32::new(1),
            // One poll can complete both work queues at once, where an adapter's poller would have
            // been draining the queue meanwhile.
            capacity: plan.capacity * 2,
            device,
            medium: device.medium,
            id: plan.id,
        }))
    }
}

impl provider::CompletionQueue for Handle {
    fn capacity(&self) -> u32 {
        self.0.capacity
    }

    fn poll(&self, into: &[CompletionCell]) -> Result<usize> {
        let queue = &*self.0;
        let mut buffer = PollBuffer { queue, into, filled: 0 };
        // A backlog goes first, or a fast sender would keep every completion from going straight here.
        queue.pop(&mut buffer)?;
        if buffer.filled == 0 || buffer.filled < buffer.into.len() {
            queue.drive(&mut buffer);
            queue.pop(&mut buffer)?;
        }
        Ok(buffer.filled)
    }

    fn arm(&self, when: Notify) -> Result<()> {
        let queue = &*self.0;
        let mut entries = queue.entries.lock();
        // As on an adapter, the wider of two requests holds.
        entries.armed = entries.armed.filter(|armed| *armed == Notify::Next).or(Some(when));
        queue.armed.store(true, Ordering::Relaxed);
        drop(entries);

        let mut scan = queue.scan.lock();
        queue.take_offers(&mut scan);
        for Active { queue_pair, list, .. } in scan.active.drain(..) {
            queue_pair.handle(&mut queue_pair.lock(), Event::Dropped(list));
        }
        Ok(())
    }

    fn disarm(&self) {
        let mut entries = self.0.entries.lock();
        entries.armed = None;
        self.0.armed.store(false, Ordering::Relaxed);
    }

    fn announce_to(&self, set: &Arc<WaitSet>, token: u64) -> io::Result<()> {
        // A link that is made from now on finds the new set by itself.
        let _earlier = self.0.entries.lock().channel.replace((Arc::clone(set), token));
        let members = Vec::from_iter(self.0.members.lock().values().filter_map(Weak::upgrade));
        members.iter().try_for_each(|queue_pair| queue_pair.move_watch())
    }

    fn set_takeover_delay(&self, milliseconds: u32) {
        self.0.patience.store(milliseconds.max(1), Ordering::Relaxed);
    }

    fn never_yield(&self) {
        self.0.scan.lock().never_yields = true;
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        let announced = self.0.entries.lock().channel.take();
        if let Some((channel, own)) = announced {
            channel.notifications.extract(|token| *token == own);
        }
    }
}

#[cold]
fn warn_of_full_queue(asked: u32) {
    static WARNING: Once = Once::new();
    WARNING.call_once(|| {
        tracing::warn!(
            "a completion queue holds more than the {asked} entries that were asked for, and on an adapter \
             could have overflowed. Give it room for every request that can be outstanding"
        )
    });
}
