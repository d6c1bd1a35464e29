//! How a call and a close find each other.
//!
//! A caller sets its hazard pointer with a plain store, and then checks that the handle is live. A closer
//! retires the handle, has the kernel order every thread's memory accesses, and then waits until no hazard
//! pointer names it. So either the caller sees the close, or the closer sees the caller.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::compiler_fence;

use super::primitives::{AtomicI64, fence, yield_now};

pub(super) const NONE: i64 = 0;

/// The handle that is live in one slot, if any.
#[derive(Default)]
pub(crate) struct Liveness(pub(super) AtomicI64);

impl Liveness {
    pub(crate) fn publish(&self, handle: i64) {
        self.0.store(handle, Release);
    }

    #[inline]
    pub(crate) fn is_live(&self, handle: i64) -> bool {
        self.0.load(Acquire) == handle && handle != NONE
    }

    pub(crate) fn retire(&self) {
        self.0.store(NONE, Relaxed);
    }
}

/// Which handle one thread is using.
pub(super) struct HazardPointer {
    handle: AtomicI64,
    /// Whether the closer's system call orders this thread, so that it needs no fence of its own.
    ordered_by_closer: bool,
}

/// While it lives, `wait_for_users` of its handle does not return. A thread holds one at a time.
pub(crate) struct Guard<'a>(&'a HazardPointer);

impl HazardPointer {
    pub(super) fn new(ordered_by_closer: bool) -> Self {
        Self { handle: AtomicI64::new(NONE), ordered_by_closer }
    }

    #[inline]
    pub(super) fn enter(&self, liveness: &Liveness, handle: i64) -> Option<Guard<'_>> {
        debug_assert_eq!(self.handle.load(Relaxed), NONE, "guards do not nest");
        // A release, since this may be the store in which a closer sees that an earlier call has ended.
        self.handle.store(handle, Release);
        let guard = Guard(self);
        if self.ordered_by_closer {
            compiler_fence(SeqCst)
        } else {
            fence(SeqCst)
        }
        liveness.is_live(handle).then_some(guard)
    }
}

impl Drop for Guard<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.handle.store(NONE, Release);
    }
}

/// The handle is retired already. `gather` orders the threads that rely on that, and gives every hazard pointer.
pub(super) fn wait_for_users<'a>(handle: i64, gather: impl FnOnce() -> Vec<&'a HazardPointer>) {
    fence(SeqCst);
    for hazard in gather() {
        while hazard.handle.load(Acquire) == handle {
            yield_now();
        }
    }
}
