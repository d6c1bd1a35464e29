//! Posting and polling. These take only numbers, never call back into Java, and return codes.
//!
//! Every list and array is the address of memory that a prepared call laid out and keeps reachable, as
//! the core asks of a shared list. Other Java threads may change it meanwhile. A handle that comes with
//! its slot is of the kind that the method needs.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};

use ferroverbs::raw::Stopped;
use ferroverbs::{AddressHandle, CompletionQueue, Notify, QueuePair, SharedReceiveQueue};
use jni::EnvUnowned;
use jni::objects::JClass;

use crate::bindings::io::ferroverbs::internal::{FastPathAPI, FastPathNativeInterface};
use crate::failure::Failure;
use crate::handles::{self, Bound, Resource};

/// The call failed, and `take_failure` says why.
pub(crate) const FAILED: i32 = -1;
/// A post that has succeeded answers zero, or this minus the number of requests that are approved.
pub(crate) const APPROVED: i32 = -1;
/// A positive result of a post is the refused request's index, shifted by this, plus the reason.
pub(crate) const REASON_BITS: u32 = 8;

/// The kinds of list.
pub(crate) const SENDS: i32 = 0;
pub(crate) const RECEIVES: i32 = 1;
pub(crate) const SHARED_RECEIVES: i32 = 2;
pub(crate) const APPROVED_RECEIVES: i32 = 3;

thread_local! {
    static LAST_FAILURE: Cell<Option<Failure>> = const { Cell::new(None) };
}

pub(crate) fn take_failure() -> Option<Failure> {
    LAST_FAILURE.take()
}

/// The failure is made in here, so that the fast path needs no room for one.
#[cold]
#[inline(never)]
pub(super) fn fail_with(failure: impl FnOnce() -> Failure) -> i32 {
    LAST_FAILURE.set(Some(failure()));
    FAILED
}

fn fail(error: ferroverbs::Error) -> i32 {
    fail_with(|| error.into())
}

/// Turns a panic into a failure. If `call` is more than one call of a function, its arguments go
/// through memory.
#[inline(always)]
pub(super) fn catch<T: From<i32>>(call: impl FnOnce() -> T) -> T {
    catch_unwind(AssertUnwindSafe(call))
        .unwrap_or_else(|payload| fail_with(move || Failure::from_panic(&*payload)).into())
}

#[inline(always)]
fn run<T: Resource>(handle: i64, call: impl FnOnce(&T) -> i32) -> i32 {
    handles::with(handle, call).unwrap_or_else(|| fail_with(|| Failure::Closed(T::NAME)))
}

#[inline(always)]
fn outcome(posted: Result<usize, Stopped>) -> i32 {
    match posted {
        Ok(0) => 0,
        Ok(approved) => APPROVED - approved as i32,
        Err(Stopped { index, reason }) => ((index as u32) << REASON_BITS | reason.code()) as i32,
    }
}

/// # Safety
/// The arguments are as the module describes, and the list is of this `kind`.
#[inline(never)]
unsafe fn post(kind: i32, queue: i64, list: i64) -> i32 {
    let resolve =
        |handle| handles::get::<AddressHandle>(handle as i64).ok().map(|it| (*it).clone());
    // SAFETY: the caller's promise.
    unsafe {
        match kind {
            SENDS => run(queue, |it: &QueuePair| outcome(it.post_shared_sends(list as _, resolve))),
            RECEIVES => run(queue, |it: &QueuePair| outcome(it.post_shared_receives(list as _))),
            APPROVED_RECEIVES => {
                post_approved(RECEIVES, Bound(queue, handles::slot_of(queue)), list)
            }
            SHARED_RECEIVES => run(queue, |it: &SharedReceiveQueue| {
                outcome(it.post_shared_receives(list as _).map(|()| 0))
            }),
            _ => fail_with(|| Failure::Argument("the list is of no known kind".into())),
        }
    }
}

/// Gives the device a list as it is, or else posts it as one of this `kind`, which finds what is amiss.
///
/// # Safety
/// As `post`, and the list is approved.
#[inline(always)]
unsafe fn post_approved(kind: i32, queue: Bound, list: i64) -> i32 {
    // SAFETY: the caller's promise.
    unsafe {
        let posted = queue.with(|it: &QueuePair| match kind {
            SENDS => it.post_approved_sends(list as _),
            _ => it.post_approved_receives(list as _),
        });
        posted.flatten().map_or_else(|| post(kind, queue.0, list), |it| outcome(it.map(|()| 0)))
    }
}

/// # Safety
/// The arguments are as the module describes, and `completions` has room for `most`.
#[inline(always)]
unsafe fn poll(queue: Bound, completions: i64, most: i32) -> i32 {
    // SAFETY: the caller's promise, and cells may be shared.
    let polled = unsafe {
        let into = std::slice::from_raw_parts(completions as _, (most & i32::MAX) as usize);
        queue.with(|it: &CompletionQueue| it.poll_shared(into).map_or_else(fail, |it| it as i32))
    };
    polled.unwrap_or_else(|| fail_with(|| Failure::Closed(CompletionQueue::NAME)))
}

/// Puts the post's answer in the high half. If the list was posted, the poll's goes in the low one.
///
/// # Safety
/// As `poll`.
#[inline(always)]
unsafe fn then_poll(posted: i32, queue: Bound, completions: i64, most: i32) -> i64 {
    if posted > 0 || posted == FAILED {
        return i64::from(posted) << 32;
    }
    // SAFETY: the caller's promise.
    let polled = catch(|| unsafe { poll(queue, completions, most) });
    i64::from(posted) << 32 | i64::from(polled as u32)
}

impl FastPathNativeInterface for FastPathAPI {
    type Error = Failure;

    fn slot_of<'local>(_: EnvUnowned<'local>, _: JClass<'local>, handle: i64) -> i64 {
        handles::slot_of(handle)
    }

    fn post<'local>(
        _: EnvUnowned<'local>,
        _: JClass<'local>,
        kind: i32,
        queue: i64,
        list: i64,
    ) -> i32 {
        // SAFETY: see above.
        catch(|| unsafe { post(kind, queue, list) })
    }

    fn post_approved_sends<'local>(
        _: EnvUnowned<'local>,
        _: JClass<'local>,
        queue: i64,
        slot: i64,
        list: i64,
    ) -> i32 {
        // SAFETY: see above.
        catch(|| unsafe { post_approved(SENDS, Bound(queue, slot), list) })
    }

    fn post_approved_receives<'local>(
        _: EnvUnowned<'local>,
        _: JClass<'local>,
        queue: i64,
        slot: i64,
        list: i64,
    ) -> i32 {
        // SAFETY: see above.
        catch(|| unsafe { post_approved(RECEIVES, Bound(queue, slot), list) })
    }

    fn poll<'local>(
        _: EnvUnowned<'local>,
        _: JClass<'local>,
        queue: i64,
        slot: i64,
        completions: i64,
        most: i32,
    ) -> i32 {
        // SAFETY: see above.
        catch(|| unsafe { poll(Bound(queue, slot), completions, most) })
    }

    fn post_and_poll<'local>(
        _: EnvUnowned<'local>,
        _: JClass<'local>,
        kind: i32,
        queue: i64,
        list: i64,
        polled: i64,
        polled_slot: i64,
        completions: i64,
        most: i32,
    ) -> i64 {
        // SAFETY: see above.
        unsafe {
            then_poll(
                catch(|| post(kind, queue, list)),
                Bound(polled, polled_slot),
                completions,
                most,
            )
        }
    }

    fn post_approved_sends_and_poll<'local>(
        _: EnvUnowned<'local>,
        _: JClass<'local>,
        queue: i64,
        slot: i64,
        list: i64,
        polled: i64,
        polled_slot: i64,
        completions: i64,
        most: i32,
    ) -> i64 {
        // SAFETY: see above.
        unsafe {
            let posted = catch(|| post_approved(SENDS, Bound(queue, slot), list));
            then_poll(posted, Bound(polled, polled_slot), completions, most)
        }
    }

    fn arm<'local>(
        _: EnvUnowned<'local>,
        _: JClass<'local>,
        queue: i64,
        solicited_only: bool,
    ) -> i32 {
        let when = if solicited_only { Notify::Solicited } else { Notify::Next };
        catch(|| run(queue, |it: &CompletionQueue| it.arm(when).map_or_else(fail, |()| 0)))
    }
}
