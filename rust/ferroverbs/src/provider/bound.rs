//! An adapter's own functions, bound to their queues.
//!
//! A driver's call takes only a few nanoseconds, and each pointer that is followed on the way would show.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::types::{CompletionCell, Linked, QueuePairState, addresses, raw};

/// The state that a queue pair was last seen in. Drivers queue a request that comes too early, or
/// on iWARP too late, and may never say so.
#[derive(Clone, Default)]
pub(super) struct Reached(Arc<AtomicU32>);

impl Reached {
    /// Its connection has ended. That is past every state, and final.
    pub(super) const ENDED: u32 = u32::MAX;

    pub(super) fn has_ended(&self) -> bool {
        self.0.load(Relaxed) == Self::ENDED
    }

    /// Does nothing once it has ended.
    pub(super) fn set(&self, state: u32) {
        let _ = self.0.fetch_update(Relaxed, Relaxed, |old| (old != Self::ENDED).then_some(state));
    }

    #[inline(always)]
    pub(super) fn allows(&self, needed: QueuePairState) -> bool {
        (needed.code()..Self::ENDED).contains(&self.0.load(Relaxed))
    }
}

/// As `ibv_post_send` and `ibv_post_recv`.
pub(crate) type PostFunction<R> = unsafe extern "C" fn(*mut c_void, *mut R, *mut *mut R) -> c_int;
pub(crate) type PollFunction =
    unsafe extern "C" fn(*mut c_void, c_int, *const CompletionCell) -> c_int;

/// It is valid for as long as its queue pair.
pub(crate) struct BoundQueuePair {
    pub(super) address: usize,
    pub(crate) post_send: PostFunction<raw::SendRequest>,
    pub(crate) post_receive: PostFunction<raw::ReceiveRequest>,
    pub(super) reached: Reached,
}

impl BoundQueuePair {
    /// `None` unless the queue pair is known to have reached the state that is `needed`.
    ///
    /// # Safety
    /// As `post_list`, the queue pair exists, and `function` is its own.
    #[inline(always)]
    pub(crate) unsafe fn post<R: Linked>(
        &self,
        needed: QueuePairState,
        function: PostFunction<R>,
        list: *const R,
    ) -> Option<Result<(), PostError>> {
        // SAFETY: the caller's promise.
        let post =
            || unsafe { post_list(list, |list, bad| function(self.address as _, list, bad)) };
        self.reached.allows(needed).then(post)
    }
}

/// What a driver has returned, and the position of the request that it named as `bad_wr`, if any.
pub(crate) type PostError = (c_int, Option<usize>);

/// # Safety
/// The list is one that a driver may be given, and `post` is a verb that takes its kind.
#[inline(always)]
pub(super) unsafe fn post_list<R: Linked, C>(
    list: *const R,
    post: impl Fn(*mut C, *mut *mut C) -> c_int,
) -> Result<(), PostError> {
    let mut refused = null_mut();
    let errno = post(list.cast_mut().cast(), &mut refused);
    if errno == 0 && refused.is_null() {
        return Ok(());
    }
    // SAFETY: the caller's promise.
    let position = || unsafe { addresses(list) }.position(|it| it == refused.cast()).unwrap_or(0);
    Err((errno, (!refused.is_null()).then(position)))
}

/// It is valid for as long as its completion queue.
#[derive(Clone, Copy)]
pub(crate) struct BoundCompletionQueue {
    pub(super) address: usize,
    pub(super) poll: PollFunction,
}

impl BoundCompletionQueue {
    /// Returns what the driver does.
    ///
    /// # Safety
    /// The completion queue exists.
    #[inline(always)]
    pub(crate) unsafe fn poll(&self, into: &[CompletionCell]) -> c_int {
        let room = into.len().min(c_int::MAX as usize) as c_int;
        // SAFETY: the caller's promise, and `into` has that much room, in the driver's layout.
        unsafe { (self.poll)(self.address as _, room, into.as_ptr()) }
    }
}
