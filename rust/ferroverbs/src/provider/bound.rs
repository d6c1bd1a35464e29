//! An adapter's own functions, bound to their queues.
//!
//! A driver's call takes only a few nanoseconds, and each pointer that is followed on the way would show.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::ptr::null;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::types::raw::{self};
use crate::types::{CompletionCell, QueuePairState};

/// As `ibv_post_send` and `ibv_post_recv`.
pub(crate) type PostFunction<R> =
    unsafe extern "C" fn(*mut c_void, *const R, *mut *const R) -> c_int;
pub(crate) type PollFunction =
    unsafe extern "C" fn(*mut c_void, c_int, *const CompletionCell) -> c_int;

/// It is valid for as long as its queue pair.
pub(crate) struct BoundQueuePair {
    pub(super) address: usize,
    pub(crate) post_send: PostFunction<raw::SendRequest>,
    pub(crate) post_receive: PostFunction<raw::ReceiveRequest>,
    /// The state that the queue pair is known to have reached.
    pub(super) state: Arc<AtomicU32>,
}

impl BoundQueuePair {
    #[inline(always)]
    pub(crate) fn is_ready(&self) -> bool {
        self.state.load(Relaxed) == QueuePairState::ReadyToSend.code()
    }

    /// Unless all went well, gives what the driver returned, and the request that it named.
    ///
    /// # Safety
    /// The queue pair exists, `function` is its own, and the list is one that a driver may be given.
    #[inline(always)]
    pub(crate) unsafe fn post<R>(
        &self,
        function: PostFunction<R>,
        list: *const R,
    ) -> Result<(), (c_int, *const R)> {
        let mut refused = null();
        // SAFETY: the caller's promise.
        let errno = unsafe { function(self.address as _, list, &mut refused) };
        if errno == 0 && refused.is_null() { Ok(()) } else { Err((errno, refused)) }
    }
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
        // SAFETY: the caller's promise, and `into` has that much room, in the driver's layout.
        unsafe {
            (self.poll)(
                self.address as _,
                into.len().min(c_int::MAX as usize) as c_int,
                into.as_ptr(),
            )
        }
    }
}
