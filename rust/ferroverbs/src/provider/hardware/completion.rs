//! Completion queues and channels on an adapter.

use std::ffi::c_void;
use std::mem::transmute;
use std::os::fd::{AsFd, BorrowedFd};
use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rdma_sys as sys;

use super::domain::{explain_pinning, with_limit};
use super::vendor::Vendor;
use super::{Descriptor, Native, Owned, check, destroyed, nothing_yet};
use crate::os::Lease;
use crate::provider::bound::{BoundCompletionQueue, PollFunction};
use crate::provider::{self, CompletionQueuePlan, own};
use crate::types::{CompletionCell, Error, Notify, ResourceId, Result};

pub(super) struct Channel {
    owned: Owned<sys::ibv_comp_channel>,
    descriptor: Descriptor,
}

impl Channel {
    pub(super) fn new(context: &Native<sys::ibv_context>) -> Result<Self> {
        const VERB: &str = "create completion channel";
        // SAFETY: the context is open, and the descriptor lives as long as the channel beside it.
        unsafe {
            let native = Native::new(VERB, sys::ibv_create_comp_channel(context.get()))?;
            let destroy = ("destroy completion channel", sys::ibv_destroy_comp_channel as _);
            let owned = Owned { native, destroy };
            Ok(Self { descriptor: Descriptor::new(VERB, (*owned.native.get()).fd)?, owned })
        }
    }
}

impl provider::Channel for Channel {
    fn descriptor(&self) -> BorrowedFd<'_> {
        self.descriptor.as_fd()
    }

    fn take(&self) -> Result<Option<ResourceId>> {
        let (mut queue, mut tag) = (null_mut(), null_mut());
        // SAFETY: destroying a queue waits until its events are acknowledged, so its tag is alive.
        unsafe {
            if sys::ibv_get_cq_event(self.owned.native.get(), &mut queue, &mut tag) == 0 {
                let id = Tag::of(tag).id;
                sys::ibv_ack_cq_events(queue, 1);
                return Ok(Some(id));
            }
        }
        nothing_yet("wait for a completion")
    }
}

/// What a queue's events carry back.
pub(super) struct Tag {
    id: ResourceId,
    /// Drivers report an overflow only as an asynchronous event, which few programs read.
    overflowed: AtomicBool,
}

impl Tag {
    /// # Safety
    /// `context` is that of a queue which exists for `'a`.
    pub(super) unsafe fn of<'a>(context: *mut c_void) -> &'a Self {
        // SAFETY: every queue is created with its tag as its context.
        unsafe { &*context.cast() }
    }

    /// Gives the queue's id the first time only, since drivers report every completion that is lost.
    pub(super) fn overflow(&self) -> Option<ResourceId> {
        (!self.overflowed.swap(true, Ordering::Relaxed)).then_some(self.id)
    }
}

pub(super) struct CompletionQueue {
    pub(super) native: Native<sys::ibv_cq>,
    tag: Arc<Tag>,
    vendor: Vendor,
    /// Set by arming on Intel's driver, where an empty poll can hide completions.
    was_just_armed: AtomicBool,
    /// The reactor takes the adapter's events about it and its queue pairs.
    pub(super) event_lease: Option<Lease>,
}

impl CompletionQueue {
    pub(super) fn new(
        context: &Native<sys::ibv_context>,
        vendor: Vendor,
        CompletionQueuePlan { id, capacity, channel, vector }: CompletionQueuePlan,
    ) -> Result<Self> {
        let tag = Arc::new(Tag { id, overflowed: AtomicBool::new(false) });
        let user = Arc::as_ptr(&tag).cast_mut().cast();
        let channel = channel.map_or(null_mut(), |it| own::<Channel>(it).owned.native.get());
        // SAFETY: the context and the channel are open, and the tag outlives the queue.
        let created = unsafe {
            sys::ibv_create_cq(context.get(), capacity as i32, user, channel, vector as i32)
        };
        let explain = |error: Error| match (vendor, error.errno()) {
            // Its driver gives every failure this number.
            (Vendor::Alibaba, libc::EIO) => with_limit(error),
            _ => explain_pinning(error),
        };
        let native = Native::new("create completion queue", created).map_err(explain)?;
        Ok(Self { native, tag, vendor, was_just_armed: false.into(), event_lease: None })
    }

    /// Intel's driver ends a poll at each entry that flushes an empty queue, whatever lies behind that.
    #[cold]
    #[inline(never)]
    fn poll_past_flushes(&self, into: &[CompletionCell]) -> Result<usize> {
        const ATTEMPTS: usize = 64;
        self.was_just_armed.store(false, Ordering::Relaxed);
        let mut polls = (0..ATTEMPTS).map(|_| provider::CompletionQueue::poll(self, into));
        let found = polls.find(|polled| !matches!(polled, Ok(0)));
        self.was_just_armed.fetch_or(found.is_some(), Ordering::Relaxed);
        found.unwrap_or(Ok(0))
    }
}

impl provider::CompletionQueue for CompletionQueue {
    fn capacity(&self) -> u32 {
        // SAFETY: the queue exists.
        unsafe { (*self.native.get()).cqe as u32 }
    }

    fn poll(&self, into: &[CompletionCell]) -> Result<usize> {
        // SAFETY: the queue exists.
        self.interpret(into, self.bound().map_or(-1, |bound| unsafe { bound.poll(into) }))
    }

    fn bound(&self) -> Option<BoundCompletionQueue> {
        // SAFETY: the queue and its context exist, and the function's types have the same layouts.
        let poll: PollFunction = unsafe { transmute((*(*self.native.get()).context).ops.poll_cq?) };
        Some(BoundCompletionQueue { address: self.native.get() as usize, poll })
    }

    fn interpret(&self, into: &[CompletionCell], polled: i32) -> Result<usize> {
        match polled {
            0 if self.tag.overflowed.load(Ordering::Relaxed) => {
                Err(Error::overflow(self.capacity()))
            }
            0 if self.was_just_armed.load(Ordering::Relaxed) => self.poll_past_flushes(into),
            polled @ 0.. => {
                let failed = into.iter().take(polled as usize).filter(|it| !it.is_success());
                failed.for_each(CompletionCell::clear_invalid_fields);
                Ok(polled as usize)
            }
            // The number is the driver's own, and need not be an error number.
            _ => Err(Error::system("poll", rustix::io::Errno::IO)),
        }
    }

    fn arm(&self, when: Notify) -> Result<()> {
        self.was_just_armed.store(self.vendor == Vendor::Intel, Ordering::Relaxed);
        // SAFETY: the queue exists.
        check("request notification", unsafe {
            sys::ibv_req_notify_cq(self.native.get(), (when == Notify::Solicited).into())
        })
    }
}

impl Drop for CompletionQueue {
    fn drop(&mut self) {
        // SAFETY: its queue pairs keep it alive, so none is left, and its events are acknowledged.
        let outcome = unsafe {
            let queue = self.native.get();
            destroyed("destroy completion queue", (*queue).context, || sys::ibv_destroy_cq(queue))
        };
        if let Err(error) = outcome {
            tracing::warn!("{error}");
            // Its events may still come.
            std::mem::forget(Arc::clone(&self.tag));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::mem::ManuallyDrop;
    use std::ptr::NonNull;

    use super::*;
    use crate::provider::hardware::blank;
    use crate::types::{Status, raw};

    /// A driver that writes no more than the manual page promises.
    unsafe extern "C" fn flush_one(_: *mut sys::ibv_cq, _: i32, into: *mut sys::ibv_wc) -> i32 {
        // SAFETY: the caller has room for one.
        unsafe { ((*into).wr_id, (*into).status) = (7, Status::Flushed.code()) };
        1
    }

    #[test]
    fn a_failed_completion_shows_nothing_of_an_earlier_one() {
        // SAFETY: both are plain data.
        let (mut context, mut native): (sys::ibv_context, sys::ibv_cq) =
            unsafe { (blank(), blank()) };
        context.ops.poll_cq = Some(flush_one);
        native.context = &raw mut context;
        let tag = Arc::new(Tag { id: ResourceId::next(), overflowed: false.into() });
        let queue = ManuallyDrop::new(CompletionQueue {
            native: Native(NonNull::from(&mut native)),
            tag,
            vendor: Vendor::Other,
            was_just_armed: false.into(),
            event_lease: None,
        });
        let mut polled = [raw::Completion { byte_len: 8, flags: u32::MAX, ..Default::default() }];
        assert_eq!(
            provider::CompletionQueue::poll(&*queue, CompletionCell::of(&mut polled)).unwrap(),
            1
        );
        assert_eq!((polled[0].id, polled[0].byte_len, polled[0].flags), (7, 0, 0));
    }
}
