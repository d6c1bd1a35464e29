//! Posting and polling. These take only numbers, never call back into Java, and return codes.
//!
//! Every pointer is the address of memory that a prepared call laid out and keeps reachable. Another
//! Java thread may change it meanwhile, but never its counts, its element pointers or its inline
//! flags, and only ever links a request to the next one or to none.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::null;
use std::sync::Arc;

use ferroverbs::raw::{self, Stopped};
use ferroverbs::{
    AddressHandle, CompletionQueue, Notify, QueuePairType, Refusal, SendFlags, SharedReceiveQueue,
};
use jni::EnvUnowned;
use jni::objects::JClass;
use smallvec::SmallVec;

use crate::bindings::io::ferroverbs::internal::{FastPathAPI, FastPathNativeInterface};
use crate::failure::Failure;
use crate::handles::{self, Resource};
use crate::resources::QueuePair;

/// The call failed, and `take_failure` says why.
pub(crate) const FAILED: i32 = -1;
/// A positive result of a post is the refused request's index, shifted by this, plus the reason.
pub(crate) const REASON_BITS: u32 = 8;
/// Reasons that only Java has, numbered past those of `Refusal`.
pub(crate) const INLINE_UNREGISTERED: u32 = 100;
pub(crate) const ADDRESS_HANDLE_CLOSED: u32 = 101;

/// The kinds of list. Plain sends are for a reliable queue pair, and none of them is inline.
pub(crate) const PLAIN_SENDS: i32 = 0;
pub(crate) const CHECKED_SENDS: i32 = 1;
pub(crate) const RECEIVES: i32 = 2;
pub(crate) const SHARED_RECEIVES: i32 = 3;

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

fn refused(index: usize, reason: u32) -> i32 {
    ((index as u32) << REASON_BITS | reason) as i32
}

#[inline]
fn outcome(posted: Result<(), Stopped>) -> i32 {
    posted.map_or_else(|stopped| refused(stopped.index, stopped.reason.code()), |()| 0)
}

/// # Safety
/// `list` is as the module describes, and of this `kind`.
#[inline(never)]
unsafe fn post(kind: i32, queue: i64, list: i64) -> i32 {
    // SAFETY: the caller's promise.
    unsafe {
        match kind {
            PLAIN_SENDS => run(queue, |it: &QueuePair| {
                outcome(it.queue_pair.post_send_raw(&*(list as *const _)))
            }),
            CHECKED_SENDS => run(queue, |it: &QueuePair| post_checked(it, list as *const _)),
            RECEIVES => run(queue, |it: &QueuePair| {
                outcome(it.queue_pair.post_receive_raw(&*(list as *const _)))
            }),
            SHARED_RECEIVES => run(queue, |it: &SharedReceiveQueue| {
                outcome(it.post_receive_raw(&*(list as *const _)))
            }),
            _ => fail_with(|| Failure::Argument("the list is of no known kind".into())),
        }
    }
}

/// # Safety
/// `completions` is as the module describes, with room for `most`.
#[inline(never)]
unsafe fn poll(queue: i64, completions: i64, most: i32) -> i32 {
    // SAFETY: the caller's promise, and any bits are a completion.
    let into = unsafe {
        std::slice::from_raw_parts_mut(completions as *mut raw::Completion, most as usize)
    };
    run(queue, |it: &CompletionQueue| it.poll_raw(into).map_or_else(fail, |polled| polled as i32))
}

impl FastPathNativeInterface for FastPathAPI {
    type Error = Failure;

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

    fn poll<'local>(
        _: EnvUnowned<'local>,
        _: JClass<'local>,
        queue: i64,
        completions: i64,
        most: i32,
    ) -> i32 {
        // SAFETY: see above.
        catch(|| unsafe { poll(queue, completions, most) })
    }

    fn post_and_poll<'local>(
        _: EnvUnowned<'local>,
        _: JClass<'local>,
        kind: i32,
        queue: i64,
        list: i64,
        completion_queue: i64,
        completions: i64,
        most: i32,
    ) -> i64 {
        // SAFETY: see above.
        unsafe {
            match catch(|| post(kind, queue, list)) {
                0 => (catch(|| poll(completion_queue, completions, most)) as u32).into(),
                stopped => i64::from(stopped) << 32,
            }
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

/// As `post_copy`, and quicker for the usual case: one inline request of one element.
///
/// # Safety
/// `first` is as the module describes.
#[inline(never)]
unsafe fn post_checked(target: &QueuePair, first: *const raw::SendRequest) -> i32 {
    // SAFETY: the caller's promise. What is posted is a copy, which leads only to the checked element.
    unsafe {
        let mut request = first.read_volatile();
        if request.next.is_null()
            && request.element_count == 1
            && target.queue_pair.kind() == QueuePairType::Reliable
        {
            let (element, ranges) = (request.elements.read_volatile(), target.domain.ranges.read());
            if ranges.cover(&element) {
                request.elements = &element;
                return outcome(target.queue_pair.post_send_raw(&request));
            }
        }
        post_copy(target, first)
    }
}

/// Posts a list in which the CPU follows addresses with no key check: those of inline data, and of
/// address handles. They are checked on a copy, which Java cannot change afterwards.
///
/// # Safety
/// `next` is as the module describes.
#[inline(never)]
unsafe fn post_copy(target: &QueuePair, mut next: *const raw::SendRequest) -> i32 {
    let mut requests = SmallVec::<[raw::SendRequest; 8]>::new();
    let mut elements = SmallVec::<[raw::Element; 16]>::new();
    let mut ports = SmallVec::<[Arc<AddressHandle>; 8]>::new();
    // Held until the copy is done, so that no region is deregistered in between.
    let ranges = target.domain.ranges.read();
    let mut stopped = 0;
    while !next.is_null() {
        // SAFETY: the caller's promise. A volatile read is one that the compiler cannot repeat.
        let mut request = unsafe { next.read_volatile() };
        let first = elements.len();
        // SAFETY: as above.
        elements.extend(
            (0..request.element_count as usize)
                .map(|index| unsafe { request.elements.add(index).read_volatile() }),
        );
        let inline = request.flags & SendFlags::INLINE.bits() != 0;
        let checked = if inline && !elements[first..].iter().all(|element| ranges.cover(element)) {
            Err(INLINE_UNREGISTERED)
        } else if target.queue_pair.kind() == QueuePairType::Datagram {
            resolve_port(target, &mut request).map(|port| ports.push(port))
        } else {
            Ok(())
        };
        if let Err(reason) = checked {
            stopped = refused(requests.len(), reason);
            break;
        }
        next = request.next;
        requests.push(request);
    }
    if requests.is_empty() {
        return stopped;
    }

    let (count, first, mut own_elements) =
        (requests.len(), requests.as_mut_ptr(), elements.as_ptr());
    // SAFETY: the copies are linked only to each other and to their copied elements, and are checked.
    unsafe {
        for index in 0..count {
            let request = &mut *first.add(index);
            request.next = if index + 1 < count { first.add(index + 1) } else { null() };
            request.elements = own_elements;
            own_elements = own_elements.add(request.element_count as usize);
        }
        match outcome(target.queue_pair.post_send_raw(&*first)) {
            0 => stopped,
            earlier => earlier,
        }
    }
}

/// Swaps the handle that Java stored in a datagram for the pointer that the driver wants.
fn resolve_port(
    target: &QueuePair,
    request: &mut raw::SendRequest,
) -> Result<Arc<AddressHandle>, u32> {
    // SAFETY: Java's memory is initialised throughout, and any bits are a pointer.
    let handle = unsafe { request.target.datagram.address_handle } as i64;
    let port = handles::get::<AddressHandle>(handle).map_err(|_| ADDRESS_HANDLE_CLOSED)?;
    if port.domain() != target.queue_pair.domain() {
        return Err(Refusal::ForeignDomain.code());
    }
    request.target.datagram.address_handle = port.as_raw();
    Ok(port)
}
