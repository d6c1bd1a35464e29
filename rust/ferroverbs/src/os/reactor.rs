//! The library's one background thread: it runs callbacks for readable descriptors and for timers.
//!
//! It runs only while somebody holds a lease, as every watch does.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::AsFd;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::{Dispatcher, Poller, Signal, Watch, ending};

/// Saves a new thread for a program that soon connects again.
const LINGER: Duration = Duration::from_millis(100);

type Timer = Box<dyn FnOnce() + Send>;
type TimerKey = (Instant, u64);

/// Callbacks run with none of its locks held, may be spurious, and must not block.
pub(crate) struct Reactor {
    pub(crate) poller: Arc<Poller>,
    timers_changed: Arc<Signal>,
    _timers_watch: Watch,
    next_token: AtomicU64,
    timers: Mutex<BTreeMap<TimerKey, Timer>>,
    demand: Mutex<Demand>,
}

#[derive(Default)]
struct Demand {
    leases: usize,
    /// Set while the thread runs.
    running: Option<ending::InUse>,
    idle_since: Option<Instant>,
}

impl Reactor {
    /// A failure is not remembered, so a later call may succeed.
    pub(crate) fn get() -> io::Result<&'static Self> {
        static REACTOR: Mutex<Option<&Reactor>> = Mutex::new(None);
        match &mut *REACTOR.lock() {
            Some(reactor) => Ok(reactor),
            none => Ok(none.insert(Box::leak(Box::new(Self::new()?)))),
        }
    }

    fn new() -> io::Result<Self> {
        let (poller, timers_changed) = (Poller::new()?, Arc::new(Signal::new()?));
        let _timers_watch = poller.watch(timers_changed.clone(), |_| {})?;
        ending::close_at_unload([poller.as_fd(), timers_changed.as_fd()]);
        Ok(Self {
            poller,
            timers_changed,
            _timers_watch,
            next_token: AtomicU64::new(0),
            timers: Mutex::default(),
            demand: Mutex::default(),
        })
    }

    /// Has the thread run until the result is dropped.
    pub(crate) fn lease(&'static self) -> io::Result<Lease> {
        let mut demand = self.demand.lock();
        if demand.running.is_none() {
            super::spawn_shared("ferroverbs", || self.run())?;
            demand.running = Some(ending::InUse::begin());
        }
        (demand.leases, demand.idle_since) = (demand.leases + 1, None);
        Ok(Lease(self))
    }

    /// Calls `callback` while `source` is readable, until the returned watch is dropped.
    pub(crate) fn watch(
        &'static self,
        source: Arc<dyn AsFd + Send + Sync>,
        callback: impl Fn() + Send + Sync + 'static,
    ) -> io::Result<Watch> {
        let mut watch = self.watch_passively(source, callback)?;
        watch._lease = Some(self.lease()?);
        Ok(watch)
    }

    /// As `watch`, for a descriptor that lasts, and that matters only while somebody holds a lease.
    pub(crate) fn watch_passively(
        &'static self,
        source: Arc<dyn AsFd + Send + Sync>,
        callback: impl Fn() + Send + Sync + 'static,
    ) -> io::Result<Watch> {
        self.poller.watch(source, move |by| match by {
            Dispatcher::Owner => callback(),
            Dispatcher::Helper => {}
        })
    }

    /// As `watch_passively`, until `callback` fails. A descriptor that has broken
    /// stays ready, and would keep this thread spinning.
    #[cfg(any(test, feature = "hardware"))]
    pub(crate) fn watch_until_broken<E: std::fmt::Display>(
        &'static self,
        source: Arc<dyn AsFd + Send + Sync>,
        callback: impl Fn() -> Result<(), E> + Send + Sync + 'static,
    ) -> io::Result<()> {
        let shared = Arc::new(Mutex::new(None));
        let (own, mut watch) = (Arc::clone(&shared), shared.lock());
        *watch = Some(self.watch_passively(source, move || {
            if let Err(cause) = callback() {
                tracing::error!("{cause}");
                own.lock().take();
            }
        })?);
        Ok(())
    }

    /// The callback is kept until it is due, so a long delay wants a `deadline`. Neither is a lease.
    pub(crate) fn after(&self, delay: Duration, callback: impl FnOnce() + Send + 'static) {
        self.schedule(delay, Box::new(callback));
    }

    /// As `after`, and keeps the thread running until then.
    pub(crate) fn defer(delay: Duration, job: impl FnOnce() + Send + 'static) -> io::Result<()> {
        let lease = Self::get()?.lease()?;
        lease.0.after(delay, move || {
            job();
            drop(lease);
        });
        Ok(())
    }

    /// Calls `callback` after `delay`, unless the result is dropped before.
    pub(crate) fn deadline(
        &'static self,
        delay: Duration,
        callback: impl FnOnce() + Send + 'static,
    ) -> Deadline {
        Deadline { reactor: self, key: self.schedule(delay, Box::new(callback)) }
    }

    /// `None` for a delay that never ends.
    fn schedule(&self, delay: Duration, timer: Timer) -> Option<TimerKey> {
        let due = Instant::now().checked_add(delay)?;
        let key = (due, self.next_token.fetch_add(1, Ordering::Relaxed));
        let mut timers = self.timers.lock();
        timers.insert(key, timer);
        if timers.first_key_value().is_some_and(|(first, _)| *first == key) {
            self.timers_changed.raise();
        }
        Some(key)
    }

    /// Lets a spinning thread serve the links that are ready, as the reactor may have no core.
    pub(crate) fn help(&self) {
        self.poller.dispatch(Dispatcher::Helper, Some(Duration::ZERO));
    }

    fn run(&self) {
        let survive = |_| {
            tracing::error!("a background task panicked; other connections carry on");
            true
        };
        while catch_unwind(AssertUnwindSafe(|| self.run_round())).unwrap_or_else(survive) {}
    }

    /// Returns whether the thread goes on.
    fn run_round(&self) -> bool {
        let (next_timer, mut demand) = (self.fire_timers(), self.demand.lock());
        let patience = demand.idle_since.map(|since| LINGER.saturating_sub(since.elapsed()));
        if patience == Some(Duration::ZERO) {
            demand.running = None;
            return false;
        }
        drop(demand);
        self.poller.dispatch(Dispatcher::Owner, next_timer.into_iter().chain(patience).min());
        true
    }

    /// Runs the timers that are due, and returns the time until the next.
    fn fire_timers(&self) -> Option<Duration> {
        let now = Instant::now();
        let due =
            || Some(self.timers.lock().first_entry().filter(|it| it.key().0 <= now)?.remove());
        while let Some(timer) = due() {
            timer();
        }
        self.timers_changed.clear();
        let next = self.timers.lock().first_key_value()?.0.0;
        Some(next.saturating_duration_since(Instant::now()))
    }
}

/// A callback that does not keep its subject alive.
pub(crate) fn weakly<T>(subject: Weak<T>, action: impl Fn(&Arc<T>)) -> impl Fn() {
    move || subject.upgrade().iter().for_each(&action)
}

/// Keeps the thread running.
pub(crate) struct Lease(&'static Reactor);

impl Drop for Lease {
    fn drop(&mut self) {
        let mut demand = self.0.demand.lock();
        demand.leases -= 1;
        if demand.leases == 0 {
            demand.idle_since = Some(Instant::now());
            self.0.timers_changed.raise();
        }
    }
}

/// A timer's place in the reactor. A callback that has begun may outlast it.
#[must_use]
pub(crate) struct Deadline {
    reactor: &'static Reactor,
    key: Option<TimerKey>,
}

impl Drop for Deadline {
    fn drop(&mut self) {
        let timer = self.key.and_then(|key| self.reactor.timers.lock().remove(&key));
        drop(timer);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::{RecvTimeoutError::Disconnected, channel};

    use super::*;

    const PATIENCE: Duration = Duration::from_secs(20);

    #[test]
    fn a_deadline_that_is_dropped_lets_go_of_its_callback() {
        let (sender, called) = channel();
        drop(Reactor::get().unwrap().deadline(2 * PATIENCE, move || sender.send(()).unwrap()));
        assert_eq!(called.recv_timeout(PATIENCE), Err(Disconnected));
    }

    #[test]
    fn a_descriptor_that_has_broken_is_left_alone() {
        let ((sender, called), ready) = (channel(), Signal::new().unwrap());
        ready.raise();
        let fail = move || {
            sender.send(()).unwrap();
            Err("broken")
        };
        let _lease = Reactor::get().unwrap().lease().unwrap();
        Reactor::get().unwrap().watch_until_broken(Arc::new(ready), fail).unwrap();
        assert_eq!([(); 2].map(|()| called.recv_timeout(PATIENCE)), [Ok(()), Err(Disconnected)]);
    }
}
