//! The one lock around a worker, and how threads wait on it.

mod judging;
pub(crate) mod spinning;
mod steps;
mod waiters;

use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use ferroverbs::cm::EventChannel;
use ferroverbs::raw;
pub use judging::HOOK_FAILED;
use parking_lot::{Mutex, MutexGuard};
use rustix::event::{EventfdFlags, epoll, eventfd};
pub use steps::{NAP, Step, Waiter};
use waiters::{Waiters, Wakeup};

use crate::engine::{Engine, TIMER, creation_failure, watch};
use crate::protocol::{PeerKey, Topic};
use crate::types::{Admission, Result, WorkerOptions};

/// A program that polls may be keeping its peer from the core, once so many polls have found nothing.
const POLLS_PER_YIELD: u32 = 128;

pub(crate) struct Core {
    state: Mutex<State>,
    /// How many threads wait for the lock. A spinner lets them have it.
    contenders: AtomicU32,
    /// Raised for news that does not come through a channel.
    bell: OwnedFd,
    /// Ready when the bell or the event channel is.
    rare: OwnedFd,
    /// Ready when that or the completion channel is.
    descriptor: Arc<OwnedFd>,
    me: Weak<Self>,
}

/// A binding's table of peers. Each of its threads reads the version that was current before its call.
#[derive(Default)]
pub(crate) struct PeerTable {
    /// By index: the peer there, and the version that first had it.
    pub(crate) peers: Vec<(PeerKey, u64)>,
    pub(crate) version: u64,
}

pub(crate) struct State {
    engine: Engine,
    pub(crate) waiters: Waiters,
    /// `None` unless a binding holds the worker.
    pub(crate) peer_table: Option<PeerTable>,
    /// It may hold the worker, so a close lets go of it.
    pub(crate) hook: Option<Admission>,
    /// Whether the sleeper wakes in time for the protocol's tick.
    is_ticking: bool,
    /// Whether another thread has asked an event loop not to sleep.
    is_woken: bool,
    fruitless_polls: u32,
}

/// Letting go of it wakes those who wait for what was done meanwhile.
pub(crate) struct Locked<'a> {
    core: &'a Core,
    pub(crate) state: ManuallyDrop<MutexGuard<'a, State>>,
}

impl Core {
    pub(crate) fn new(options: &WorkerOptions) -> Result<Arc<Self>> {
        let new_epoll = || epoll::create(epoll::CreateFlags::CLOEXEC).map_err(creation_failure);
        let (events, rare, descriptor) =
            (EventChannel::new()?, new_epoll()?, Arc::new(new_epoll()?));
        let bell =
            eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK).map_err(creation_failure)?;
        watch(&rare, &bell)?;
        watch(&rare, &events)?;
        watch(&descriptor, &rare)?;
        let engine = Engine::new(options, events, Arc::clone(&descriptor))?;
        let state = Mutex::new(State {
            engine,
            waiters: Waiters::default(),
            peer_table: None,
            hook: options.admission.clone(),
            is_ticking: false,
            is_woken: false,
            fruitless_polls: 0,
        });
        let contenders = AtomicU32::new(0);
        Ok(Arc::new_cyclic(|me| Self { state, contenders, bell, rare, descriptor, me: me.clone() }))
    }

    #[inline]
    pub(crate) fn lock(&self) -> Locked<'_> {
        Locked { core: self, state: ManuallyDrop::new(self.guard()) }
    }

    #[inline]
    fn guard(&self) -> MutexGuard<'_, State> {
        self.state.try_lock().unwrap_or_else(|| self.contend())
    }

    #[cold]
    fn contend(&self) -> MutexGuard<'_, State> {
        self.contenders.fetch_add(1, Relaxed);
        let guard = self.state.lock();
        self.contenders.fetch_sub(1, Relaxed);
        guard
    }

    pub(crate) fn descriptor(&self) -> BorrowedFd<'_> {
        self.descriptor.as_fd()
    }

    /// Wakes the thread that sleeps on the descriptors, or the next that does.
    pub(crate) fn ring(&self) {
        // This fails only when the counter is full, and then it is raised already.
        let _ = rustix::io::write(&self.bell, &1u64.to_ne_bytes());
    }

    /// Has the background thread post the packets that are held, unless something else does first.
    fn set_timer(&self) -> Result<()> {
        let me = self.me.clone();
        raw::defer(TIMER, move || {
            let Some(core) = me.upgrade() else { return };
            // That thread must not wait for the lock.
            match core.state.try_lock() {
                Some(state) => {
                    Locked { core: &core, state: ManuallyDrop::new(state) }.answer_timer()
                }
                None => drop(core.set_timer()),
            }
        })
    }
}

impl Locked<'_> {
    /// Waits until `take` gives something, or time is up. It is tried whenever the topic may hold.
    #[inline]
    pub(crate) fn wait_for<T>(
        &mut self,
        topic: Topic,
        timeout: Option<Duration>,
        mut take: impl FnMut(&mut Engine) -> Option<T>,
    ) -> Option<T> {
        take(self).or_else(|| {
            self.wait_until(topic, timeout);
            take(self)
        })
    }

    /// Waits until the topic holds, or time is up. The worker is driven at least once.
    #[inline]
    pub(crate) fn wait_until(&mut self, topic: Topic, timeout: Option<Duration>) {
        let mut waiter = Waiter {
            topic,
            step: Step::Spin,
            follower: 0,
            token: None,
            yields: 0,
            can_sleep: true,
        };
        let start = timeout.filter(|timeout| !timeout.is_zero()).map(|_| Instant::now());
        let mut left = timeout;
        loop {
            self.advance(&mut waiter, left);
            let longest = match waiter.step {
                Step::Done => return,
                Step::Park => Some(Duration::MAX),
                Step::Nap => Some(NAP),
                _ => None,
            };
            let remaining = || Some(timeout?.saturating_sub(start?.elapsed()));
            if let Some(longest) = longest {
                self.unlocked(|| {
                    std::thread::park_timeout(remaining().unwrap_or(longest).min(longest))
                });
            }
            left = remaining();
        }
    }

    /// Makes progress for a thread that does not wait, and returns whether there was any work.
    #[inline]
    pub(crate) fn poll(&mut self) -> bool {
        let busy = self.progress();
        self.judge_if_due();
        self.state.fruitless_polls = if busy { 0 } else { self.state.fruitless_polls + 1 };
        if self.state.fruitless_polls == POLLS_PER_YIELD {
            self.state.fruitless_polls = 0;
            self.unlocked(std::thread::yield_now);
        }
        busy
    }

    /// Has the descriptor become ready for any news. Returns false if there was some just now.
    pub(crate) fn arm(&mut self) -> bool {
        while let Ok(Some(_)) = self.device.channel.wait(Some(Duration::ZERO)) {}
        let quiet = self.state.engine.arm().unwrap_or_else(|cause| {
            self.shut_down(&cause);
            false
        });
        self.connections.has_new_deadline = false;
        self.publish();
        quiet
    }

    /// As `arm`, for an event loop that watches the descriptor itself.
    pub(crate) fn arm_for_event_loop(&mut self) -> bool {
        self.silence_bell();
        let quiet = self.arm() && !self.admission.awaits_judge();
        self.state.waiters.is_bell_wanted = true;
        !std::mem::take(&mut self.state.is_woken) && quiet
    }

    /// Ends a wait for progress or an event loop's sleep, or else the next.
    pub(crate) fn wake_up(&mut self) {
        // Only a change is news.
        (self.state.is_woken, self.protocol.requests.is_stirred) = (true, false);
        self.protocol.requests.stir();
    }

    fn silence_bell(&self) {
        // This fails only if it is silent already.
        let _ = rustix::io::read(&self.core.bell, &mut [0; 8]);
    }

    /// Sleeps on the descriptors.
    fn sleep_on_descriptors(&mut self, timeout: Option<Duration>) {
        let (core, channel) = (self.core, self.device.channel.clone());
        // Whatever ends the sleep, the caller looks again.
        if self.unlocked(|| channel.sleep(core.rare.as_fd(), timeout)).unwrap_or(true) {
            self.silence_bell();
        }
        self.look_at_connections();
    }

    /// Lets others have the lock, and the core too if `should_yield`.
    #[inline]
    fn give_way(&mut self, should_yield: bool) {
        let contenders = &self.core.contenders;
        if should_yield || contenders.load(Relaxed) > 0 || !self.state.waiters.alarms.is_empty() {
            self.unlocked(|| {
                let is_free = (0..64).any(|_| {
                    std::hint::spin_loop();
                    contenders.load(Relaxed) == 0
                });
                if should_yield || !is_free {
                    std::thread::yield_now();
                }
            });
        }
    }

    #[inline(never)]
    fn unlocked<T>(&mut self, call: impl FnOnce() -> T) -> T {
        let (alarms, contenders) = (self.prepare_to_unlock(), &self.core.contenders);
        let result = MutexGuard::unlocked(&mut self.state, || {
            alarms.sound(self.core);
            let result = call();
            contenders.fetch_add(1, Relaxed);
            result
        });
        contenders.fetch_sub(1, Relaxed);
        result
    }

    /// Finds the followers whose waits are over.
    #[inline(always)]
    pub(crate) fn publish(&mut self) {
        if self.state.waiters.has_listeners() && !self.protocol.requests.news.is_empty() {
            self.tell_news();
        }
        self.protocol.requests.news.clear();
    }

    #[inline(never)]
    fn tell_news(&mut self) {
        let State { engine, waiters, .. } = &mut **self.state;
        let news = &engine.protocol.requests.news;
        news.iter().for_each(|news| waiters.tell(*news, |topic| engine.holds(topic)));
    }

    /// Whether a binding has outcomes or wake-ups to hand on, or a client waits for the hook.
    #[inline]
    pub(crate) fn has_reports(&self) -> bool {
        let is_any =
            !self.protocol.requests.finished.is_empty() || !self.state.waiters.tokens.is_empty();
        (is_any && self.state.peer_table.is_some()) || self.admission.awaits_judge()
    }

    #[inline(never)]
    fn prepare_to_unlock(&mut self) -> Wakeups {
        let has_news = !self.protocol.requests.news.is_empty();
        if self.batching.is_holding()
            && !self.batching.has_timer
            && self.state.waiters.sleeper.is_none()
        {
            self.batching.has_timer = self.core.set_timer().inspect_err(|_| self.release()).is_ok();
        }
        self.publish();
        let waiters = &self.state.waiters;
        let rings = waiters.is_bell_wanted
            && (waiters
                .sleeper
                .map_or(has_news || !self.protocol.requests.finished.is_empty(), |it| {
                    self.holds(it)
                })
                || self.has_reports()
                || self.batching.is_holding()
                || self.connections.has_new_deadline
                || (self.protocol.tick_interval().is_some() && !self.state.is_ticking));
        self.state.waiters.is_bell_wanted &= !rings;
        Wakeups {
            rings,
            alarms: (!self.state.waiters.alarms.is_empty())
                .then(|| std::mem::take(&mut self.state.waiters.alarms)),
        }
    }
}

/// What is done only once the lock is free, since a thread that is woken may take the core at once.
struct Wakeups {
    rings: bool,
    alarms: Option<Vec<Wakeup>>,
}

impl Wakeups {
    #[inline(never)]
    fn sound(self, core: &Core) {
        if self.rings {
            core.ring();
        }
        for alarm in self.alarms.into_iter().flatten() {
            match alarm {
                Wakeup::Thread(thread) => thread.unpark(),
                Wakeup::Task(waker) => waker.wake(),
                Wakeup::Token(_) => unreachable!("those are the binding's to hand on"),
            }
        }
    }
}

impl Drop for Locked<'_> {
    #[inline]
    #[allow(unsafe_code)]
    fn drop(&mut self) {
        let wakeups = if self.state.waiters.is_alone() && !self.batching.is_holding() {
            self.protocol.requests.news.clear();
            None
        } else {
            Some(self.prepare_to_unlock())
        };
        // SAFETY: the guard is not used again.
        unsafe { ManuallyDrop::drop(&mut self.state) };
        if let Some(wakeups) = wakeups {
            wakeups.sound(self.core);
        }
    }
}

impl Deref for Locked<'_> {
    type Target = Engine;

    #[inline]
    fn deref(&self) -> &Engine {
        &self.state.engine
    }
}

impl DerefMut for Locked<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Engine {
        &mut self.state.engine
    }
}
