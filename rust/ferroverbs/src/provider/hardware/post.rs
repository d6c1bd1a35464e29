//! Posting on an adapter. A list goes to the driver as it is, unless a driver could get it wrong.

use std::ffi::c_int;
use std::ptr::null;

use rdma_sys as sys;
use smallvec::SmallVec;

use super::queue_pair::QueuePair;
use super::vendor::Vendor;
use crate::provider::bound::post_list;
use crate::provider::mapped::{any_mapped_file, append_inline, inline_span};
use crate::provider::{Post, QueuePair as _};
use crate::types::raw::{self, Element, Stopped};
use crate::types::{Linked, Opcode, QueuePairState, Refusal, SendFlags};

/// Where an empty list points, since several drivers read its first element all the same.
static NOTHING: Element = Element { address: 0, length: 0, key: 0 };

#[cold]
pub(super) fn stopped(errno: c_int, refused: Option<usize>) -> Stopped {
    let reason = match errno.abs() {
        0 | libc::ENOMEM | libc::ENOSPC => Refusal::QueueFull,
        libc::EOPNOTSUPP => Refusal::Unsupported,
        libc::ENOTCONN => Refusal::WrongState,
        errno => {
            let cause = std::io::Error::from_raw_os_error(errno);
            tracing::debug!("the driver refused a request: {cause}");
            Refusal::Driver
        }
    };
    Stopped { index: refused.unwrap_or(0), reason }
}

impl Post<raw::SendRequest> for QueuePair {
    unsafe fn post(&self, first: *const raw::SendRequest) -> Result<(), Stopped> {
        self.require(QueuePairState::ReadyToSend)?;
        // SAFETY: the caller's promise. Each copy outlasts the post, which is all that inline data needs.
        unsafe {
            let (first, native) = (&*first, self.native.get());
            let post = |list| {
                post_list(list, |list, refused| sys::ibv_post_send(native, list, refused))
                    .or_else(|(errno, refused)| self.interpret(errno, refused))
            };
            let needs_copy = |it: &raw::SendRequest| it.element_count == 0 || inlines_file(it);
            let is_fused = self.vendor == Vendor::Chelsio && would_lose_flags(first);
            match is_fused || first.list().any(needs_copy) {
                true => post_copies(first, self.vendor, is_fused, post),
                false => post(first),
            }
        }
    }
}

/// # Safety
/// The list is valid.
#[cold]
unsafe fn post_copies(
    first: &raw::SendRequest,
    vendor: Vendor,
    singly: bool,
    post: impl Fn(*const raw::SendRequest) -> Result<(), Stopped>,
) -> Result<(), Stopped> {
    // SAFETY: the caller's promise.
    let mut copies =
        SmallVec::<[SendCopy; 2]>::from_iter(unsafe { first.list() }.map(SendCopy::of));
    let mut next = null();
    for copy in copies.iter_mut().rev() {
        // SAFETY: as above.
        unsafe { copy.mend(vendor) };
        (copy.request.next, next) = (if singly { null() } else { next }, &raw const copy.request);
    }
    let lists = if singly { &copies[..] } else { &copies[..1] };
    lists.iter().enumerate().try_for_each(|(before, list)| {
        post(&list.request).map_err(|it| Stopped { index: before + it.index, ..it })
    })
}

/// What a driver gets in place of a request. Once mended, it points into itself and must not move.
struct SendCopy {
    request: raw::SendRequest,
    inline: Vec<u8>,
    element: Element,
}

impl SendCopy {
    fn of(posted: &raw::SendRequest) -> Self {
        Self { request: posted.alone(), inline: Vec::new(), element: NOTHING }
    }

    /// # Safety
    /// The request is valid.
    unsafe fn mend(&mut self, vendor: Vendor) {
        let Self { request, inline, element } = self;
        // SAFETY: the caller's promise.
        unsafe {
            if request.element_count == 0 {
                // Soft-iWARP would give such a read an earlier request's length.
                let is_read = request.opcode == Opcode::Read.code();
                request.element_count = (is_read && vendor == Vendor::SoftIwarp).into();
                request.elements = &NOTHING;
            } else if inlines_file(request) {
                if request.elements().iter().all(|it| append_inline(it, inline).is_ok()) {
                    (element.address, element.length) =
                        (inline.as_ptr() as u64, inline.len() as u32);
                    (request.elements, request.element_count) = (element, 1);
                } else {
                    request.flags &= !SendFlags::INLINE.bits();
                }
            }
        }
    }
}

/// A driver copies inline data with the CPU, which a truncated file would kill. So it gets a copy or,
/// if none can be made, a request for the pages that the adapter has pinned.
///
/// # Safety
/// The request is valid.
#[inline(always)]
unsafe fn inlines_file(request: &raw::SendRequest) -> bool {
    request.flags & SendFlags::INLINE.bits() != 0
        && any_mapped_file()
        // SAFETY: the caller's promise.
        && unsafe { request.elements().iter().any(|it| inline_span(it).is_none()) }
}

/// Chelsio's driver fuses a list of just a write and a send of 16 bytes, and forgets their flags.
///
/// # Safety
/// The list is valid.
unsafe fn would_lose_flags(write: &raw::SendRequest) -> bool {
    // SAFETY: the caller's promise.
    unsafe { write.next.as_ref() }.is_some_and(|send| {
        (write.opcode, send.opcode) == (Opcode::Write.code(), Opcode::Send.code())
            && send.next.is_null()
            && (write.flags | send.flags) & !SendFlags::SIGNALED.bits() != 0
            // SAFETY: as above.
            && matches!(unsafe { send.elements() }, [Element { length: 16, .. }, ..])
    })
}

impl Post<raw::ReceiveRequest> for QueuePair {
    unsafe fn post(&self, first: *const raw::ReceiveRequest) -> Result<(), Stopped> {
        self.require(QueuePairState::Init)?;
        // SAFETY: as for sends.
        let posted = unsafe {
            post_receives(self.vendor, &*first, |list, refused| {
                sys::ibv_post_recv(self.native.get(), list, refused)
            })
        };
        posted.map_err(|stopped| self.explain(stopped))
    }
}

/// Leaves out empty elements, which `mlx5` takes for 2 GiB in a shared queue.
///
/// # Safety
/// The list is valid, and `post` is one of the verbs that post receives.
pub(super) unsafe fn post_receives(
    vendor: Vendor,
    first: &raw::ReceiveRequest,
    post: impl Fn(*mut sys::ibv_recv_wr, *mut *mut sys::ibv_recv_wr) -> c_int,
) -> Result<(), Stopped> {
    let is_filled = |it: &Element| it.length > 0;
    // SAFETY: the caller's promise.
    unsafe {
        let post =
            |list| post_list(list, &post).map_err(|(errno, refused)| stopped(errno, refused));
        if first.list().all(|it| it.element_count > 0 && it.elements().iter().all(is_filled)) {
            return post(first as *const _);
        }
        first.list().enumerate().try_for_each(|(index, posted)| {
            let filled = posted.elements().iter().copied().filter(is_filled);
            let mut elements = SmallVec::<[Element; 4]>::from_iter(filled);
            // Soft-iWARP refuses a receive with no element, but takes one with an empty element.
            let element_count = (elements.len() as u32).max((vendor == Vendor::SoftIwarp).into());
            elements.push(NOTHING);
            let elements = elements.as_ptr();
            let request = raw::ReceiveRequest { elements, element_count, ..posted.alone() };
            post(&request).map_err(|stop| Stopped { index, ..stop })
        })
    }
}
