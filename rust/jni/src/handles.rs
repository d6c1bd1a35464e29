//! The numbers by which Java holds native objects. A stale or wrong one is an error, never a crash.
//!
//! From the top, a handle's bits are a generation (32), the object's kind (8) and an index (24).
#![allow(unsafe_code)]

use std::any::Any;
use std::ptr::null_mut;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use crate::failure::{Failure, Result};
use crate::guard::{self, Door, wait_for_users};

const INDEX_BITS: u32 = 24;
const CHUNK: usize = 4096;
/// The bit of a kind that allows `with`, and makes `release` wait for it.
pub(crate) const GUARDED: u8 = 0x80;

/// Something that Java can hold.
pub(crate) trait Resource: Any + Send + Sync {
    /// Unique among the implementations, and not zero.
    const KIND: u8;
    const NAME: &'static str;
}

/// What `with` reads, without a lock.
struct Slot {
    door: Door,
    object: AtomicPtr<()>,
}

impl Slot {
    const fn chunk() -> [Self; CHUNK] {
        [const { Self { door: Door::new(), object: AtomicPtr::new(null_mut()) } }; CHUNK]
    }
}

struct Owners {
    objects: Vec<Option<Arc<dyn Any + Send + Sync>>>,
    /// The last handle of each free index.
    free: Vec<i64>,
}

/// Most programs need no more than these, which are one load nearer than the others.
static FIRST_SLOTS: [Slot; CHUNK] = Slot::chunk();
static SLOTS: [OnceLock<Box<[Slot; CHUNK]>>; (1 << INDEX_BITS) / CHUNK] =
    [const { OnceLock::new() }; (1 << INDEX_BITS) / CHUNK];
static OWNERS: Mutex<Owners> = Mutex::new(Owners { objects: Vec::new(), free: Vec::new() });

#[inline]
fn index(handle: i64) -> usize {
    handle as usize & ((1 << INDEX_BITS) - 1)
}

#[inline]
fn kind(handle: i64) -> u8 {
    (handle >> INDEX_BITS) as u8
}

#[inline]
fn slot(handle: i64) -> Option<&'static Slot> {
    let index = index(handle);
    FIRST_SLOTS.get(index).or_else(|| Some(&SLOTS[index / CHUNK].get()?[index % CHUNK]))
}

fn open_slot(handle: i64) -> Option<&'static Slot> {
    slot(handle).filter(|slot| slot.door.admits(handle))
}

pub(crate) fn insert<T: Resource>(object: T) -> Result<i64> {
    let object = Arc::new(object);
    let mut owners = OWNERS.lock();
    let (generation, index) = match owners.free.pop() {
        Some(last) => ((last >> 32) + 1, index(last)),
        None if owners.objects.len() == 1 << INDEX_BITS => return Err(Failure::TooManyHandles),
        None => {
            owners.objects.push(None);
            (0, owners.objects.len() - 1)
        }
    };
    let handle = generation << 32 | i64::from(T::KIND) << INDEX_BITS | index as i64;
    let new_slot = || &SLOTS[index / CHUNK].get_or_init(|| Box::new(Slot::chunk()))[index % CHUNK];
    let slot = slot(handle).unwrap_or_else(new_slot);
    slot.object.store(Arc::as_ptr(&object).cast_mut().cast(), Relaxed);
    slot.door.open(handle);
    owners.objects[index] = Some(object);
    Ok(handle)
}

/// A counted reference, which may be held while blocking.
pub(crate) fn get<T: Resource>(handle: i64) -> Result<Arc<T>> {
    let owners = OWNERS.lock();
    let object = open_slot(handle).and_then(|_| owners.objects[index(handle)].clone());
    object.and_then(|object| object.downcast().ok()).ok_or(Failure::Closed(T::NAME))
}

/// As `get`, where zero means none.
pub(crate) fn get_optional<T: Resource>(handle: i64) -> Result<Option<Arc<T>>> {
    (handle != 0).then(|| get(handle)).transpose()
}

/// Runs `call`, which must neither block nor use `with` again, unless the handle is closed.
#[inline(always)]
pub(crate) fn with<T: Resource, R>(handle: i64, call: impl FnOnce(&T) -> R) -> Option<R> {
    const { assert!(T::KIND & GUARDED != 0) };
    let slot = slot(handle).filter(|_| kind(handle) == T::KIND)?;
    let _guard = guard::enter(&slot.door, handle)?;
    let object = slot.object.load(Relaxed);
    // SAFETY: the handle was open after it was announced, so `release` keeps the object, and its
    // slot, until the guard is gone. The kind in the handle is that of the object.
    Some(call(unsafe { &*object.cast::<T>() }))
}

/// Closes a handle, if it is open. The object is dropped here unless a counted reference remains.
pub(crate) fn release(handle: i64) {
    let mut owners = OWNERS.lock();
    let Some(slot) = open_slot(handle) else { return };
    slot.door.shut();
    let object = owners.objects[index(handle)].take();
    drop(owners);
    if kind(handle) & GUARDED != 0 {
        wait_for_users(handle);
    }
    OWNERS.lock().free.push(handle);
    drop(object);
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicBool;

    use super::*;

    struct Watched(Arc<AtomicBool>);

    impl Resource for Watched {
        const KIND: u8 = GUARDED | 0x7f;
        const NAME: &'static str = "watched object";
    }

    impl Drop for Watched {
        fn drop(&mut self) {
            self.0.store(true, Relaxed);
        }
    }

    #[test]
    fn a_stale_handle_does_not_reach_its_successor() -> Result<()> {
        let stale = insert(Watched(Arc::default()))?;
        release(stale);
        let fresh = insert(Watched(Arc::default()))?;
        release(stale);
        assert!(with(stale, |_: &Watched| ()).is_none() && get::<Watched>(stale).is_err());
        assert!(with(fresh, |_: &Watched| ()).is_some());
        assert!(get::<crate::resources::Domain>(fresh).is_err());
        Ok(())
    }

    #[test]
    fn a_close_waits_for_the_call_that_it_races() -> Result<()> {
        let (dropped, inside) = (Arc::new(AtomicBool::new(false)), std::sync::Barrier::new(2));
        let handle = insert(Watched(Arc::clone(&dropped)))?;
        let dropped_meanwhile = std::thread::scope(|scope| {
            scope.spawn(|| {
                inside.wait();
                release(handle);
            });
            with(handle, |_: &Watched| {
                inside.wait();
                std::thread::sleep(std::time::Duration::from_millis(100));
                dropped.load(Relaxed)
            })
        });
        assert_eq!((dropped_meanwhile, dropped.load(Relaxed)), (Some(false), true));
        Ok(())
    }
}
