//! A list that is gone through about once a millisecond, for as long as it has members.
//!
//! Any thread may run a round that is due, which puts off the alarm that would have another do it.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::sync::{AtomicU64, Mutex};

/// A poller may run the next round after `DUE`. The alarm rings at `OVERDUE`.
const DUE: Duration = Duration::from_micros(750);
const OVERDUE: Duration = Duration::from_millis(1);
const NEVER: u64 = u64::MAX;

pub(super) trait Clock {
    fn now(&self) -> Duration;
    /// Replaces any earlier alarm.
    fn set_alarm(&self, delay: Duration);
}

pub(super) struct Rounds<T, C> {
    /// `None` while no round is scheduled.
    pub(super) members: Mutex<Option<Vec<T>>>,
    /// In nanoseconds. Whoever changes it to `NEVER` runs that round.
    next: AtomicU64,
    pub(super) clock: C,
}

impl<T, C: Clock> Rounds<T, C> {
    pub(super) fn new(clock: C) -> Self {
        Self { members: Mutex::new(None), next: AtomicU64::new(NEVER), clock }
    }

    pub(super) fn enlist(&self, members: impl IntoIterator<Item = T>) {
        let schedule = || {
            self.next.store((self.clock.now() + DUE).as_nanos() as u64, Relaxed);
            self.clock.set_alarm(OVERDUE);
            Vec::new()
        };
        self.members.lock().get_or_insert_with(schedule).extend(members);
    }

    /// Returns whether a round is due. If so, the caller alone must `run` it.
    pub(super) fn claim(&self) -> bool {
        let due = self.next.load(Relaxed);
        due <= self.clock.now().as_nanos() as u64
            && self.next.compare_exchange(due, NEVER, Relaxed, Relaxed).is_ok()
    }

    /// `stays` runs without the lock, and may enlist.
    pub(super) fn run(&self, stays: impl FnMut(&T) -> bool) {
        let mut members = self.members.lock().take().unwrap_or_default();
        members.retain(stays);
        if !members.is_empty() {
            self.enlist(members);
        }
    }
}
