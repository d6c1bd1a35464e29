//! Lets a close wait for the calls that are using a handle, at almost no cost to those calls.
//!
//! A caller announces its handle with a plain store, and then checks that the handle is open. A
//! closer marks it closed, has the kernel order every thread's memory accesses, and then waits
//! until nobody announces it. So either the caller sees the close, or the closer sees the caller.

use std::cell::Cell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicI64, compiler_fence, fence};

use parking_lot::Mutex;
use rustix::thread::{MembarrierCommand, membarrier};

const NONE: i64 = 0;

#[repr(align(128))]
struct Announcement {
    handle: AtomicI64,
    /// Whether the closer's system call orders this thread, so that it needs no fence of its own.
    ordered_by_closer: bool,
    taken: AtomicBool,
}

struct Registry {
    /// One for each thread that has made a guarded call, reused after the thread ends.
    announcements: Vec<&'static Announcement>,
    /// Unknown until the first thread comes.
    has_membarrier: Option<bool>,
}

static REGISTRY: Mutex<Registry> =
    Mutex::new(Registry { announcements: Vec::new(), has_membarrier: None });

thread_local! {
    // Two, because one without a destructor is faster to reach.
    static OWN: Cell<Option<&'static Announcement>> = const { Cell::new(None) };
    static GIVE_BACK: GiveBack = const { GiveBack };
}

struct GiveBack;

impl Drop for GiveBack {
    fn drop(&mut self) {
        OWN.take().inspect(|own| own.taken.store(false, Release));
    }
}

/// While it lives, `wait_for_users` of its handle does not return. A thread holds one at a time.
pub(crate) struct Guard(&'static Announcement);

impl Guard {
    /// The caller must check afterwards that the handle is open.
    #[inline]
    pub(crate) fn announce(handle: i64) -> Self {
        let own = OWN.get().unwrap_or_else(enrol);
        debug_assert_eq!(own.handle.load(Relaxed), NONE, "guards do not nest");
        own.handle.store(handle, Relaxed);
        if own.ordered_by_closer {
            compiler_fence(SeqCst)
        } else {
            fence(SeqCst)
        }
        Self(own)
    }
}

impl Drop for Guard {
    #[inline]
    fn drop(&mut self) {
        self.0.handle.store(NONE, Release);
    }
}

#[cold]
fn enrol() -> &'static Announcement {
    let mut registry = REGISTRY.lock();
    let register = || membarrier(MembarrierCommand::RegisterPrivateExpedited).is_ok();
    let ordered_by_closer = *registry.has_membarrier.get_or_insert_with(register);
    let free = registry.announcements.iter().copied().find(|free| !free.taken.swap(true, Acquire));
    let own = free.unwrap_or_else(|| {
        let new = Announcement {
            handle: AtomicI64::new(NONE),
            ordered_by_closer,
            taken: AtomicBool::new(true),
        };
        let new = &*Box::leak(Box::new(new));
        registry.announcements.push(new);
        new
    });
    // If the thread is already ending, its announcement just stays taken.
    let _ = GIVE_BACK.try_with(|_| ());
    OWN.set(Some(own));
    own
}

/// Returns once no guard for `handle` remains. The handle must be marked closed already.
pub(crate) fn wait_for_users(handle: i64) {
    let registry = REGISTRY.lock();
    fence(SeqCst);
    // After registering, this fails only while the kernel is short of memory.
    while registry.has_membarrier == Some(true)
        && membarrier(MembarrierCommand::PrivateExpedited).is_err()
    {
        std::thread::yield_now();
    }
    let is_user = |it: &&Announcement| it.handle.load(Acquire) == handle;
    let mut users: Vec<_> = registry.announcements.iter().copied().filter(is_user).collect();
    drop(registry);
    while !users.is_empty() {
        std::thread::yield_now();
        users.retain(is_user);
    }
}
