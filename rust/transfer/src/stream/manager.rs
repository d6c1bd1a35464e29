//! The streams' background thread. It takes their connection events, keeps their time, and drives those that no
//! other thread will. It runs only while a stream or a listener exists.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::os::fd::AsFd;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Once};
use std::time::{Duration, Instant};

use ferroverbs::cm::{Event, EventChannel};
use ferroverbs::{ResourceId, WaitSet, raw};
use foldhash::HashMap;
use parking_lot::Mutex;
use slotmap::SlotMap;

use crate::types::{Error, ErrorKind, Result};

/// Saves a new thread for a program that soon connects again.
const LINGER: Duration = Duration::from_millis(100);
/// For how long an exit waits for the last bytes of streams that are closed, and of those that are not.
const LONGEST_EXIT: Duration = Duration::from_secs(10);
const LONGEST_EXIT_IF_OPEN: Duration = Duration::from_secs(1);
/// No member has this token.
const NEW_ALARM: u64 = 0;

static RUNNING: Mutex<Option<Arc<Manager>>> = Mutex::new(None);

numbered_key!(MemberKey);

/// What the thread serves. It calls these with no lock held.
pub(super) trait Member: Send + Sync {
    fn hear(self: Arc<Self>, event: Event);
    /// Its queue has news, or else its alarm for that time has rung.
    fn tend(self: Arc<Self>, alarm: Option<Instant>);
    /// Drives it for a process that is exiting, and returns whether it has bytes that have yet to arrive.
    fn deliver(&self, only_if_closed: bool) -> bool;
}

pub(super) struct Manager {
    pub(super) events: EventChannel,
    pub(super) set: WaitSet,
    /// Taken after a member's own lock, and after `RUNNING`.
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    /// Each with its connection id.
    members: SlotMap<MemberKey, (Arc<dyn Member>, Option<ResourceId>)>,
    by_id: HashMap<ResourceId, MemberKey>,
    alarms: BinaryHeap<Reverse<(Instant, MemberKey)>>,
}

/// A member's place.
pub(super) struct Membership {
    pub(super) manager: Arc<Manager>,
    pub(super) key: MemberKey,
}

impl Manager {
    /// Adds a member. No event is handed out between `open`, which gives its id, and the end of this call.
    pub(super) fn enrol<T, M: Member + 'static>(
        open: impl FnOnce(&EventChannel) -> Result<(T, ResourceId)>,
        make: impl FnOnce(T, Membership) -> Arc<M>,
    ) -> Result<Arc<M>> {
        let mut running = RUNNING.lock();
        let manager = match &*running {
            Some(manager) => Arc::clone(manager),
            None => Arc::clone(running.insert(Self::start()?)),
        };
        let table = &mut *manager.table.lock();
        drop(running);
        let (opened, id) = open(&manager.events)?;
        let mut made = None;
        let key = table.members.insert_with_key(|key| {
            let member = make(opened, Membership { manager: Arc::clone(&manager), key });
            (Arc::clone(made.insert(member)) as Arc<dyn Member>, Some(id))
        });
        table.by_id.insert(id, key);
        static AT_EXIT: Once = Once::new();
        AT_EXIT.call_once(|| raw::at_exit(Self::deliver));
        Ok(made.expect("it was just made"))
    }

    fn start() -> Result<Arc<Self>> {
        let (events, set, table) = (EventChannel::new()?, WaitSet::new()?, Mutex::default());
        let (manager, in_use) = (Arc::new(Self { events, set, table }), raw::InUse::begin());
        let own = Arc::clone(&manager);
        let survive = |_| {
            tracing::error!("a stream's background task panicked; other streams carry on");
            true
        };
        let run = move || {
            let mut idle_since = None;
            while catch_unwind(AssertUnwindSafe(|| own.round(&mut idle_since)))
                .unwrap_or_else(survive)
            {}
            drop((own, in_use));
        };
        match ferroverbs::raw::spawn_shared("ferroverbs-stream", run) {
            Ok(()) => Ok(manager),
            Err(cause) => Err(Error::new(ErrorKind::System, "start the streams' thread", cause)),
        }
    }

    /// Returns whether the thread goes on.
    fn round(&self, idle_since: &mut Option<Instant>) -> bool {
        // Bounded, so that a flood of calls does not stop the clock.
        for event in std::iter::from_fn(|| self.events.wait(Some(Duration::ZERO)).ok()?).take(64) {
            let key = self.table.lock().by_id.get(&event.listener().unwrap_or(event.id())).copied();
            if let Some(member) = key.and_then(|key| self.member(key)) {
                member.hear(event);
            }
        }
        for token in std::iter::from_fn(|| self.set.take()).take(1024) {
            self.member(MemberKey::from_number(token)).into_iter().for_each(|it| it.tend(None));
        }
        let now = Instant::now();
        while let Some((due, key)) = self.next_alarm(now) {
            self.member(key).into_iter().for_each(|it| it.tend(Some(due)));
        }

        let (mut running, table) = (RUNNING.lock(), self.table.lock());
        *idle_since = table.members.is_empty().then(|| idle_since.unwrap_or(now));
        let alarm = table.alarms.peek().map(|Reverse((due, _))| *due);
        let next = idle_since.map(|since| since + LINGER).or(alarm);
        if idle_since.is_some_and(|since| now >= since + LINGER) {
            *running = None;
            return false;
        }
        drop((running, table));
        let timeout = next.map(|next| next.saturating_duration_since(Instant::now()));
        if let Err(cause) = self.set.sleep(Some(self.events.as_fd()), timeout) {
            tracing::error!("{cause}");
            std::thread::sleep(LINGER);
        }
        true
    }

    fn member(&self, key: MemberKey) -> Option<Arc<dyn Member>> {
        self.table.lock().members.get(key).map(|(member, _)| Arc::clone(member))
    }

    fn next_alarm(&self, now: Instant) -> Option<(Instant, MemberKey)> {
        let alarms = &mut self.table.lock().alarms;
        alarms.peek().filter(|Reverse((due, _))| *due <= now)?;
        alarms.pop().map(|Reverse(alarm)| alarm)
    }

    /// A kernel would send what a process has written before it exits.
    fn deliver() {
        let start = Instant::now();
        let deadline = start + LONGEST_EXIT;
        let Some(manager) = RUNNING.try_lock_until(deadline).and_then(|it| it.clone()) else {
            return;
        };
        let Some(table) = manager.table.try_lock_until(deadline) else { return };
        let mut members = Vec::from_iter(table.members.values().map(|(it, _)| Arc::clone(it)));
        drop(table);
        loop {
            let only_if_closed = start.elapsed() >= LONGEST_EXIT_IF_OPEN;
            members.retain(|member| member.deliver(only_if_closed));
            if members.is_empty() || Instant::now() >= deadline {
                return;
            }
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}

impl Membership {
    pub(super) fn set_alarm(&self, due: Instant) {
        let alarms = &mut self.manager.table.lock().alarms;
        if alarms.peek().is_none_or(|Reverse((first, _))| due < *first) {
            self.manager.set.notify(NEW_ALARM);
        }
        alarms.push(Reverse((due, self.key)));
    }

    /// Its events now come under another id.
    pub(super) fn set_id(&self, id: Option<ResourceId>) {
        let Table { members, by_id, .. } = &mut *self.manager.table.lock();
        if let Some((_, known)) = members.get_mut(self.key) {
            std::mem::replace(known, id).map(|old| by_id.remove(&old));
            by_id.extend(id.map(|id| (id, self.key)));
        }
    }

    /// The caller still holds the member.
    pub(super) fn leave(&self) {
        self.set_id(None);
        let members = &mut self.manager.table.lock().members;
        if members.remove(self.key).is_some() && members.is_empty() {
            self.manager.set.notify(NEW_ALARM);
        }
    }
}
