//! Lets a close wait for the calls that are using a handle, at almost no cost to those calls.
#![allow(unsafe_code)]

#[cfg(test)]
#[allow(clippy::unwrap_used)]
mod model;
mod protocol;

mod primitives {
    pub(super) use std::sync::atomic::{AtomicI64, fence};
    pub(super) use std::thread::yield_now;
}

use std::cell::Cell;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicUsize};

use parking_lot::Mutex;
pub(crate) use protocol::Liveness;
use protocol::{Guard, HazardPointer};
use rustix::thread::{MembarrierCommand, membarrier};

impl Liveness {
    /// It is here because the model's atomics cannot be constants.
    pub(crate) const fn new() -> Self {
        Self(primitives::AtomicI64::new(protocol::NONE))
    }
}

/// One thread's, and another's after that has ended.
#[repr(align(128))]
struct HazardRecord {
    hazard: HazardPointer,
    /// The thread that has it, or zero.
    thread: AtomicUsize,
}

struct Registry {
    records: Vec<&'static HazardRecord>,
    /// Unknown until the first thread comes.
    has_membarrier: Option<bool>,
}

static REGISTRY: Mutex<Registry> =
    Mutex::new(Registry { records: Vec::new(), has_membarrier: None });

/// A record for each hash of a thread. In a shared library a thread-local variable costs a call.
static RECENT: [AtomicPtr<HazardRecord>; 256] = [const { AtomicPtr::new(null_mut()) }; 256];

thread_local! {
    // `OWN` has no destructor, so it can be used while the thread exits. `GIVE_BACK` frees the
    // record.
    static OWN: Cell<Option<&'static HazardRecord>> = const { Cell::new(None) };
    static GIVE_BACK: GiveBack = const { GiveBack };
}

struct GiveBack;

impl Drop for GiveBack {
    fn drop(&mut self) {
        OWN.take().inspect(|own| own.thread.store(0, Release));
    }
}

/// The thread pointer, which no other thread has until this one has ended.
#[inline(always)]
fn this_thread() -> usize {
    let thread: usize;
    // SAFETY: each only reads what the platform's ABI keeps there.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("mov {}, fs:0", out(reg) thread, options(pure, nomem, nostack, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("mrs {}, tpidr_el0", out(reg) thread, options(pure, nomem, nostack, preserves_flags));
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    {
        thread = OWN.with(|own| std::ptr::from_ref(own).addr());
    }
    thread
}

#[inline(always)]
fn hash(thread: usize) -> usize {
    ((thread as u32).wrapping_mul(0x9e37_79b1) >> 24) as usize
}

#[inline(always)]
fn recent(thread: usize) -> Option<&'static HazardRecord> {
    // SAFETY: records are never freed.
    unsafe { RECENT[hash(thread)].load(Acquire).as_ref() }
}

#[inline(always)]
pub(crate) fn enter(liveness: &Liveness, handle: i64) -> Option<Guard<'static>> {
    let thread = this_thread();
    let own = recent(thread).filter(|it| it.thread.load(Relaxed) == thread);
    own.unwrap_or_else(find_record).hazard.enter(liveness, handle)
}

#[cold]
fn find_record() -> &'static HazardRecord {
    let (own, thread) = (OWN.get().unwrap_or_else(enrol), this_thread());
    // Two busy threads with one hash must not pass this cache line back and forth.
    let rival = recent(thread).map_or(0, |it| it.thread.load(Relaxed));
    if rival == 0 || hash(rival) != hash(thread) {
        RECENT[hash(thread)].store(std::ptr::from_ref(own).cast_mut(), Release);
    }
    own
}

fn enrol() -> &'static HazardRecord {
    let mut registry = REGISTRY.lock();
    let register = || membarrier(MembarrierCommand::RegisterPrivateExpedited).is_ok();
    let hazard = HazardPointer::new(*registry.has_membarrier.get_or_insert_with(register));
    let free = registry.records.iter().copied().find(|it| it.thread.load(Acquire) == 0);
    let own = free.unwrap_or_else(|| {
        let new = &*Box::leak(Box::new(HazardRecord { hazard, thread: AtomicUsize::new(0) }));
        registry.records.push(new);
        new
    });
    own.thread.store(this_thread(), Relaxed);
    // If the thread is already ending, its record just stays taken.
    let _ = GIVE_BACK.try_with(|_| ());
    OWN.set(Some(own));
    own
}

/// Returns once no guard for `handle` remains. It must be retired already.
pub(crate) fn wait_for_users(handle: i64) {
    protocol::wait_for_users(handle, || {
        let registry = REGISTRY.lock();
        // After registering, this fails only while the kernel is short of memory.
        while registry.has_membarrier == Some(true)
            && membarrier(MembarrierCommand::PrivateExpedited).is_err()
        {
            std::thread::yield_now();
        }
        registry.records.iter().map(|record| &record.hazard).collect()
    });
}
