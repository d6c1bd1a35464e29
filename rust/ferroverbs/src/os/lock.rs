//! The lock of posting and polling.
//!
//! It costs one atomic swap, where a lock that wakes its waiters costs two. So a waiter must watch
//! it, and only one does: the others sleep in line behind that one, and newcomers join the line.
#![allow(unsafe_code)]

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Duration;

use parking_lot::lock_api::{self, GuardNoSend, RawMutex};

const SPINS: u32 = 64;
const YIELDS: u32 = 16;
/// A holder that outlasts those is in a long copy, or has lost its core.
const NAP: Duration = Duration::from_micros(50);

pub(crate) type Lock<T> = lock_api::Mutex<RawLock, T>;
pub(crate) type Guard<'a, T> = lock_api::MutexGuard<'a, RawLock, T>;

pub(crate) struct RawLock {
    held: AtomicBool,
    waiters: AtomicU32,
    line: parking_lot::Mutex<()>,
}

// SAFETY: only the swap that finds `held` clear takes the lock, and it pairs with the store in `unlock`.
unsafe impl RawMutex for RawLock {
    const INIT: Self = Self {
        held: AtomicBool::new(false),
        waiters: AtomicU32::new(0),
        line: parking_lot::Mutex::new(()),
    };

    type GuardMarker = GuardNoSend;

    /// Fails while anybody waits, so that a spinning poller cannot keep others out.
    #[inline]
    fn try_lock(&self) -> bool {
        self.waiters.load(Relaxed) == 0 && !self.held.swap(true, Acquire)
    }

    #[inline]
    fn lock(&self) {
        if !self.try_lock() {
            self.wait();
        }
    }

    #[inline]
    unsafe fn unlock(&self) {
        self.held.store(false, Release);
    }
}

impl RawLock {
    #[cold]
    fn wait(&self) {
        self.waiters.fetch_add(1, Relaxed);
        let _first = self.line.lock();
        let mut tries = 0_u32;
        while self.held.load(Relaxed) || self.held.swap(true, Acquire) {
            tries = tries.saturating_add(1);
            match tries.checked_sub(SPINS) {
                None => std::hint::spin_loop(),
                Some(..YIELDS) => std::thread::yield_now(),
                Some(_) => std::thread::sleep(NAP),
            }
        }
        self.waiters.fetch_sub(1, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_update_is_lost_among_many_threads() {
        let count = Lock::new(0);
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| (0..20_000).for_each(|_| *count.lock() += 1));
            }
        });
        assert_eq!(count.into_inner(), 160_000);
    }
}
