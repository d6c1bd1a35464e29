//! Lets a close wait for the calls that are using a handle, at almost no cost to those calls.

#[cfg(test)]
#[allow(clippy::unwrap_used)]
mod model;
mod protocol;

mod primitives {
    pub(super) use std::sync::atomic::{AtomicI64, fence};
    pub(super) use std::thread::yield_now;
}

use std::cell::Cell;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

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
    taken: AtomicBool,
}

struct Registry {
    records: Vec<&'static HazardRecord>,
    /// Unknown until the first thread comes.
    has_membarrier: Option<bool>,
}

static REGISTRY: Mutex<Registry> =
    Mutex::new(Registry { records: Vec::new(), has_membarrier: None });

thread_local! {
    // Two, because one without a destructor is faster to reach.
    static OWN: Cell<Option<&'static HazardRecord>> = const { Cell::new(None) };
    static GIVE_BACK: GiveBack = const { GiveBack };
}

struct GiveBack;

impl Drop for GiveBack {
    fn drop(&mut self) {
        OWN.take().inspect(|own| own.taken.store(false, Release));
    }
}

#[inline]
pub(crate) fn enter(liveness: &Liveness, handle: i64) -> Option<Guard<'static>> {
    OWN.get().unwrap_or_else(enrol).hazard.enter(liveness, handle)
}

#[cold]
fn enrol() -> &'static HazardRecord {
    let mut registry = REGISTRY.lock();
    let register = || membarrier(MembarrierCommand::RegisterPrivateExpedited).is_ok();
    let hazard = HazardPointer::new(*registry.has_membarrier.get_or_insert_with(register));
    let free = registry.records.iter().copied().find(|free| !free.taken.swap(true, Acquire));
    let own = free.unwrap_or_else(|| {
        let new = &*Box::leak(Box::new(HazardRecord { hazard, taken: AtomicBool::new(true) }));
        registry.records.push(new);
        new
    });
    // If the thread is already ending, its record just stays taken.
    let _ = GIVE_BACK.try_with(|_| ());
    OWN.set(Some(own));
    own
}

/// Returns once no guard for `handle` remains. Its liveness must be shut already.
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
