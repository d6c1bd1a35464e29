//! A set of descriptors, each with a callback for when it is ready.

use std::collections::HashMap;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use rustix::event::Timespec;
use rustix::event::epoll::{self, EventData, EventFlags};

use super::Lease;

/// Who runs a callback.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Dispatcher {
    /// A thread whose job that is.
    Owner,
    /// A spinning thread with work of its own, which must wait for no lock. A descriptor that it leaves
    /// alone stays ready for the owner.
    Helper,
}

type Callback = Arc<dyn Fn(Dispatcher) + Send + Sync>;

/// Its own descriptor is readable while any of theirs is ready. Callbacks run with none of its locks
/// held, may be spurious, and must not block.
pub(crate) struct Poller {
    epoll: OwnedFd,
    next_token: AtomicU64,
    callbacks: Mutex<HashMap<u64, Callback>>,
}

impl Poller {
    pub(crate) fn new() -> io::Result<Arc<Self>> {
        let epoll = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        Ok(Arc::new(Self { epoll, next_token: AtomicU64::new(0), callbacks: Mutex::default() }))
    }

    /// Has `dispatch` call `callback` while `source` is readable, until the result is dropped.
    pub(crate) fn watch(
        self: &Arc<Self>,
        source: Arc<dyn AsFd + Send + Sync>,
        callback: impl Fn(Dispatcher) + Send + Sync + 'static,
    ) -> io::Result<Watch> {
        self.add(source, Arc::new(callback), EventFlags::IN)
    }

    fn add(
        self: &Arc<Self>,
        source: Arc<dyn AsFd + Send + Sync>,
        callback: Callback,
        interest: EventFlags,
    ) -> io::Result<Watch> {
        let token = self.next_token.fetch_add(1, Ordering::Relaxed);
        self.callbacks.lock().insert(token, callback);
        let (poller, bits) = (Arc::clone(self), AtomicU32::new(interest.bits()));
        let watch = Watch { poller, source, token, interest: bits, _lease: None };
        epoll::add(&self.epoll, watch.source.as_fd(), EventData::new_u64(token), interest)?;
        Ok(watch)
    }

    /// Waits for descriptors to be ready, and runs the callbacks of some.
    pub(crate) fn dispatch(&self, by: Dispatcher, timeout: Option<Duration>) {
        // Longer waits need a system call that older kernels lack.
        const LONGEST_WAIT: Duration = Duration::from_secs(24 * 3600);
        let timeout =
            timeout.and_then(|timeout| Timespec::try_from(timeout.min(LONGEST_WAIT)).ok());
        let mut space = [MaybeUninit::uninit(); 64];
        let Ok((events, _)) = epoll::wait(&self.epoll, &mut space, timeout.as_ref()) else {
            return;
        };
        for event in events {
            let callback = self.callbacks.lock().get(&{ event.data }.u64()).cloned();
            if let Some(callback) = callback {
                callback(by);
            }
        }
    }
}

impl AsFd for Poller {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.epoll.as_fd()
    }
}

/// A descriptor's place in a poller. A callback that has begun may outlast it.
pub(crate) struct Watch {
    poller: Arc<Poller>,
    source: Arc<dyn AsFd + Send + Sync>,
    token: u64,
    interest: AtomicU32,
    pub(super) _lease: Option<Lease>,
}

impl Watch {
    /// Chooses which kinds of readiness call back. Errors and hang-ups always do.
    pub(crate) fn set_interest(&self, interest: EventFlags) -> io::Result<()> {
        let token = EventData::new_u64(self.token);
        self.interest.store(interest.bits(), Ordering::Relaxed);
        Ok(epoll::modify(&self.poller.epoll, self.source.as_fd(), token, interest)?)
    }

    /// After a failure it is where it was.
    pub(crate) fn move_to(&mut self, poller: &Arc<Poller>) -> io::Result<()> {
        let callback = self.poller.callbacks.lock().get(&self.token).cloned();
        if let Some(callback) = callback.filter(|_| !Arc::ptr_eq(poller, &self.poller)) {
            let interest = EventFlags::from_bits_retain(*self.interest.get_mut());
            let mut moved = poller.add(Arc::clone(&self.source), callback, interest)?;
            moved._lease = self._lease.take();
            *self = moved;
        }
        Ok(())
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        // This fails only if adding it did.
        let _ = epoll::delete(&self.poller.epoll, self.source.as_fd());
        let callback = self.poller.callbacks.lock().remove(&self.token);
        drop(callback);
    }
}
