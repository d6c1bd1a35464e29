//! Finds, round after round, the polled connections that nobody drives any more.
//!
//! A spinning poller runs each round itself. Waking the reactor for that can take the poller's core
//! for as long as a hundred messages need.

use std::io;
use std::os::fd::AsFd;
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::QueuePair;
use super::rounds::{Clock, Rounds};
use crate::os::{self, Alarm, Reactor, Watch};

static TAKEOVER: OnceLock<Takeover> = OnceLock::new();

pub(super) struct Takeover {
    pub(super) rounds: Rounds<Weak<QueuePair>, AlarmClock>,
    /// Held while a round has taken the list.
    running: Mutex<()>,
    _watch: Watch,
}

pub(super) struct AlarmClock(Instant, Arc<Alarm>);

impl Clock for AlarmClock {
    fn now(&self) -> Duration {
        self.0.elapsed()
    }

    fn set_alarm(&self, delay: Duration) {
        self.1.set(delay);
    }
}

impl Takeover {
    /// Sets it up, unless that has been done. Devices are opened one at a time.
    pub(super) fn prepare(reactor: &'static Reactor) -> io::Result<()> {
        if TAKEOVER.get().is_none() {
            let alarm = Arc::new(Alarm::new()?);
            let _watch = reactor.watch_passively(alarm.clone(), || {
                Self::get().rounds.clock.1.silence();
                Self::get().run_if_due();
            })?;
            os::close_at_unload([alarm.as_fd()]);
            let rounds = Rounds::new(AlarmClock(Instant::now(), alarm));
            TAKEOVER.get_or_init(|| Self { rounds, running: Mutex::new(()), _watch });
            os::at_exit(|| Self::get().acknowledge_all());
        }
        Ok(())
    }

    pub(super) fn get() -> &'static Self {
        TAKEOVER.get().expect("opening a device prepares it")
    }

    /// The caller holds none of the engine's locks.
    #[inline(never)]
    pub(super) fn run_if_due(&self) {
        if self.rounds.claim() {
            let _running = self.running.lock();
            self.rounds.run(|it| it.upgrade().is_some_and(|it| it.survives_takeover()));
        }
    }

    /// A program may exit on seeing a message, which must still succeed at its sender.
    fn acknowledge_all(&self) {
        // An exit must not hang, whatever the other threads are doing.
        let deadline = Instant::now() + Duration::from_secs(1);
        let _running = self.running.try_lock_until(deadline);
        let polled = self.rounds.members.try_lock_until(deadline).and_then(|list| list.clone());
        for queue_pair in polled.iter().flatten().filter_map(Weak::upgrade) {
            while queue_pair.lock_if_free().map(|mut state| state.acknowledge()).is_none()
                && Instant::now() < deadline
            {
                std::thread::yield_now();
            }
        }
    }
}
