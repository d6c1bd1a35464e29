//! The lock around a worker's engine, and how threads wait on it.
//!
//! A waiter drives the engine for a moment, and then sleeps. One sleeper watches the descriptor, and
//! the others wait for that one to wake.

use std::ops::{Deref, DerefMut};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use ferroverbs::cm::EventChannel;
use ferroverbs::{CompletionChannel, ProtectionDomain};
use parking_lot::{Condvar, Mutex, MutexGuard};
use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, epoll, eventfd, poll};

use crate::engine::Engine;
use crate::options::Limits;
use crate::{Error, ErrorKind, Result};

/// About as long as it takes to sleep and be woken.
const SPIN: Duration = Duration::from_micros(50);
/// Reading the clock on every turn would show in the latency.
const TURNS_PER_GLANCE: u32 = 64;

pub(crate) struct Core {
    state: Mutex<State>,
    followers: Condvar,
    channel: CompletionChannel,
    /// Raised for news that does not come through a channel.
    bell: OwnedFd,
    /// Ready when the bell or either channel is.
    descriptor: OwnedFd,
}

struct State {
    engine: Engine,
    is_armed: bool,
    has_leader: bool,
}

/// Letting go of it wakes those who wait for what was done meanwhile.
pub(crate) struct Locked<'a> {
    core: &'a Core,
    state: MutexGuard<'a, State>,
}

impl Core {
    pub(crate) fn new(domain: ProtectionDomain, limits: Limits) -> Result<Self> {
        let (channel, events) =
            (domain.context().create_completion_channel()?, EventChannel::new()?);
        let watch = || {
            let bell = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
            let all = epoll::create(epoll::CreateFlags::CLOEXEC)?;
            for source in [bell.as_fd(), channel.as_fd(), events.as_fd()] {
                epoll::add(&all, source, epoll::EventData::new_u64(0), epoll::EventFlags::IN)?;
            }
            Ok((bell, all))
        };
        let (bell, descriptor) = watch().map_err(|errno: rustix::io::Errno| {
            Error::new(ErrorKind::System, "create worker", errno).with_errno(errno.raw_os_error())
        })?;
        let state = State {
            engine: Engine::new(domain, limits, &channel, events)?,
            is_armed: false,
            has_leader: false,
        };
        Ok(Self { state: Mutex::new(state), followers: Condvar::new(), channel, bell, descriptor })
    }

    #[inline]
    pub(crate) fn lock(&self) -> Locked<'_> {
        Locked { core: self, state: self.state.lock() }
    }

    pub(crate) fn descriptor(&self) -> BorrowedFd<'_> {
        self.descriptor.as_fd()
    }

    /// Drives the engine until `ready` gives something, or time is up. It is driven at least once.
    #[inline]
    pub(crate) fn wait<T>(
        &self,
        timeout: Option<Duration>,
        mut ready: impl FnMut(&mut Engine) -> Option<T>,
    ) -> Option<T> {
        let mut found = None;
        self.lock().wait_until(timeout, |engine| {
            found = ready(engine);
            found.is_some()
        });
        found
    }
}

impl Locked<'_> {
    /// As `Core::wait`, for a caller that then takes its result with the lock still held.
    #[inline]
    pub(crate) fn wait_until(
        &mut self,
        timeout: Option<Duration>,
        mut ready: impl FnMut(&mut Engine) -> bool,
    ) -> bool {
        ready(self) || self.drive_until(timeout, ready)
    }

    #[inline]
    fn drive_until(
        &mut self,
        timeout: Option<Duration>,
        mut ready: impl FnMut(&mut Engine) -> bool,
    ) -> bool {
        let (mut clock, mut busy) = (None, false);
        loop {
            for _ in 0..TURNS_PER_GLANCE {
                busy |= self.progress();
                if ready(self) {
                    return true;
                } else if timeout == Some(Duration::ZERO) {
                    return false;
                }
            }
            let now = Instant::now();
            let (start, idle_since) = clock.get_or_insert((now, now));
            let left = timeout.map(|timeout| timeout.saturating_sub(now - *start));
            if left == Some(Duration::ZERO) {
                return false;
            } else if std::mem::take(&mut busy) {
                *idle_since = now;
            }
            // Waking others lets go of the lock, so what this thread waits for may have come meanwhile.
            self.publish();
            if ready(self) {
                return true;
            } else if now - *idle_since >= SPIN {
                self.sleep(left);
            } else {
                MutexGuard::bump(&mut self.state);
            }
            if ready(self) {
                return true;
            }
        }
    }

    /// Has the descriptor become ready for any news. Returns false if there was some just now.
    pub(crate) fn arm(&mut self) -> bool {
        let _ = rustix::io::read(&self.core.bell, &mut [0; 8]);
        while let Ok(Some(_)) = self.core.channel.wait(Some(Duration::ZERO)) {}
        let quiet = self.state.engine.arm().unwrap_or_else(|cause| {
            self.shut_down(&cause);
            false
        });
        self.state.is_armed = true;
        quiet && !self.common.has_news
    }

    fn sleep(&mut self, timeout: Option<Duration>) {
        let core = self.core;
        if self.state.has_leader {
            match timeout {
                Some(timeout) => drop(core.followers.wait_for(&mut self.state, timeout)),
                None => core.followers.wait(&mut self.state),
            }
        } else if self.arm() {
            let timeout = timeout.into_iter().chain(self.longest_sleep()).min();
            let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
            self.state.has_leader = true;
            // Whatever ends the sleep, the caller looks again.
            let sleep =
                || poll(&mut [PollFd::new(&core.descriptor, PollFlags::IN)], timeout.as_ref());
            let _ = MutexGuard::unlocked(&mut self.state, sleep);
            (self.state.has_leader, self.state.is_armed) = (false, false);
            self.look_at_connections();
            core.followers.notify_all();
        }
    }

    #[inline]
    fn publish(&mut self) {
        let has_news = std::mem::take(&mut self.common.has_news);
        if has_news && (self.state.is_armed || !self.common.wakers.is_empty()) {
            self.wake();
        }
    }

    #[inline(never)]
    fn wake(&mut self) {
        if std::mem::take(&mut self.state.is_armed) {
            // This fails only when the counter is full, and then it is raised already.
            let _ = rustix::io::write(&self.core.bell, &1u64.to_ne_bytes());
        }
        if !self.common.wakers.is_empty() {
            let wakers = std::mem::take(&mut self.common.wakers);
            MutexGuard::unlocked(&mut self.state, || {
                wakers.into_iter().for_each(std::task::Waker::wake)
            });
        }
    }
}

impl Drop for Locked<'_> {
    #[inline]
    fn drop(&mut self) {
        self.publish();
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
