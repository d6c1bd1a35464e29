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
use crate::guard::{self, Liveness, wait_for_users};

const INDEX_BITS: u32 = 24;
const CHUNK: usize = 1024;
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
    liveness: Liveness,
    object: AtomicPtr<()>,
}

type Owner = Mutex<Option<Arc<dyn Any + Send + Sync>>>;

/// A handle is published and retired only under its owner's lock. Those lie apart, so as not to slow `with` down.
struct Chunk {
    slots: [Slot; CHUNK],
    owners: [Owner; CHUNK],
}

impl Chunk {
    const fn new() -> Self {
        Self {
            slots: [const { Slot { liveness: Liveness::new(), object: AtomicPtr::new(null_mut()) } };
                CHUNK],
            owners: [const { Mutex::new(None) }; CHUNK],
        }
    }
}

struct Indices {
    /// How many have ever been used.
    used: usize,
    /// The last handle of each free one.
    free: Vec<i64>,
}

/// Most programs need no more than this, which is one load nearer than the others.
static FIRST_CHUNK: Chunk = Chunk::new();
static CHUNKS: [OnceLock<Box<Chunk>>; (1 << INDEX_BITS) / CHUNK] =
    [const { OnceLock::new() }; (1 << INDEX_BITS) / CHUNK];
static INDICES: Mutex<Indices> = Mutex::new(Indices { used: 0, free: Vec::new() });

#[inline]
fn index(handle: i64) -> usize {
    handle as usize & ((1 << INDEX_BITS) - 1)
}

#[inline]
fn kind(handle: i64) -> u8 {
    (handle >> INDEX_BITS) as u8
}

#[inline]
fn place(handle: i64) -> Option<(&'static Slot, &'static Owner)> {
    let index = index(handle);
    let chunk = if index < CHUNK { &FIRST_CHUNK } else { CHUNKS[index / CHUNK].get()? };
    Some((&chunk.slots[index % CHUNK], &chunk.owners[index % CHUNK]))
}

/// Returns a generation and an index that has its chunk.
fn take_index() -> Result<(i64, usize)> {
    let mut indices = INDICES.lock();
    let index = indices.used;
    if let Some(last) = indices.free.pop() {
        return Ok(((last >> 32) + 1, self::index(last)));
    } else if index >= CHUNK {
        let chunk = CHUNKS.get(index / CHUNK).ok_or(Failure::TooManyHandles)?;
        chunk.get_or_init(|| Box::new(Chunk::new()));
    }
    indices.used += 1;
    Ok((0, index))
}

pub(crate) fn insert<T: Resource>(object: T) -> Result<i64> {
    let (object, (generation, index)) = (Arc::new(object), take_index()?);
    let handle = generation << 32 | i64::from(T::KIND) << INDEX_BITS | index as i64;
    let (slot, owner) = place(handle).ok_or(Failure::TooManyHandles)?;
    let mut owner = owner.lock();
    slot.object.store(Arc::as_ptr(&object).cast_mut().cast(), Relaxed);
    slot.liveness.publish(handle);
    *owner = Some(object);
    Ok(handle)
}

/// A counted reference, which may be held while blocking.
#[inline]
pub(crate) fn get<T: Resource>(handle: i64) -> Result<Arc<T>> {
    let find = || {
        let (slot, owner) = place(handle)?;
        let owner = owner.lock();
        slot.liveness.is_live(handle).then(|| owner.clone())??.downcast().ok()
    };
    match find() {
        Some(object) => Ok(object),
        None => Err(Failure::Closed(T::NAME)),
    }
}

/// As `get`, where zero means none.
pub(crate) fn get_optional<T: Resource>(handle: i64) -> Result<Option<Arc<T>>> {
    (handle != 0).then(|| get(handle)).transpose()
}

/// Runs `call`, which must neither block nor use `with` again, unless the handle is closed.
#[inline(always)]
pub(crate) fn with<T: Resource, R>(handle: i64, call: impl FnOnce(&T) -> R) -> Option<R> {
    let (slot, _) = place(handle).filter(|_| kind(handle) == T::KIND)?;
    // SAFETY: the kind was just checked.
    unsafe { slot.with(handle, call) }
}

/// The address of a handle's slot, which stays valid for good. Zero if there never was such a handle.
pub(crate) fn slot_of(handle: i64) -> i64 {
    place(handle).map_or(0, |(slot, _)| std::ptr::from_ref(slot) as i64)
}

/// A handle, with what `slot_of` has answered for it.
#[derive(Clone, Copy)]
pub(crate) struct Bound(pub(crate) i64, pub(crate) i64);

impl Bound {
    /// As `with`, without the look-up.
    ///
    /// # Safety
    /// The handle was made for a `T`, and the slot is its own.
    #[inline(always)]
    pub(crate) unsafe fn with<T: Resource, R>(self, call: impl FnOnce(&T) -> R) -> Option<R> {
        // SAFETY: the caller's promise.
        unsafe { (*(self.1 as *const Slot)).with(self.0, call) }
    }
}

impl Slot {
    /// # Safety
    /// The handle was made for a `T`.
    #[inline(always)]
    unsafe fn with<T: Resource, R>(&self, handle: i64, call: impl FnOnce(&T) -> R) -> Option<R> {
        const { assert!(T::KIND & GUARDED != 0) };
        // SAFETY: the caller's promise, and no kind is zero.
        unsafe { std::hint::assert_unchecked(handle != 0) };
        let _guard = guard::enter(&self.liveness, handle)?;
        // SAFETY: the handle was live after the hazard pointer was set, so `release` keeps the object,
        // and its slot, until the guard is gone.
        Some(call(unsafe { &*self.object.load(Relaxed).cast::<T>() }))
    }
}

/// Closes a handle, if it is open. The object is dropped here unless a counted reference remains.
pub(crate) fn release(handle: i64) {
    let Some((slot, owner)) = place(handle) else { return };
    let mut owner = owner.lock();
    let Some(object) = owner.take_if(|_| slot.liveness.is_live(handle)) else { return };
    slot.liveness.retire();
    drop(owner);
    if kind(handle) & GUARDED != 0 {
        wait_for_users(handle);
    }
    INDICES.lock().free.push(handle);
    drop(object);
}

/// Drops every object but those of one kind. No handle is used again.
pub(crate) fn drop_all_but<T: Resource>() {
    let used = INDICES.lock().used;
    for (_, owner) in (0..used as i64).filter_map(place) {
        let object = owner.lock().take_if(|object| !object.is::<T>());
        drop(object);
    }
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
    fn handles_beyond_the_first_chunk_each_reach_their_own_object() -> Result<()> {
        let flags = Vec::from_iter((0..3 * CHUNK).map(|_| Arc::<AtomicBool>::default()));
        let handles = flags.iter().map(|flag| insert(Watched(Arc::clone(flag))));
        for (handle, flag) in Result::<Vec<_>>::from_iter(handles)?.into_iter().zip(&flags) {
            assert_eq!(with(handle, |it: &Watched| Arc::ptr_eq(&it.0, flag)), Some(true));
            assert!(Arc::ptr_eq(&get::<Watched>(handle)?.0, flag));
            release(handle);
            assert!(flag.load(Relaxed));
        }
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
