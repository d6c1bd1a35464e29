//! Posts lists that other threads may change meanwhile, as a binding's prepared calls are.
//!
//! No reference ever covers such a list. It is copied, and the copy is checked and posted; or, once it
//! has been approved, its address goes straight to the device.
#![allow(unsafe_code)]

use super::QueuePair;
use super::list::{AllElements, post_built};
use crate::types::raw::{self, Element, Stopped};
use crate::types::{
    Linked, QueuePairState, QueuePairType, Refusal, SendFlags, addresses, load_all_flags,
    load_atomic_target,
};
use crate::verbs::{AddressHandle, SharedReceiveQueue};

/// Copies a list up to the first request that `check` refuses, and posts the copy. Returns its length.
///
/// # Safety
/// As [`QueuePair::post_shared_sends`], and `check` leaves the number of elements alone.
#[inline(always)]
unsafe fn post_copy<R: Linked>(
    list: *const R,
    mut check: impl FnMut(*const R, &mut R, &[Element]) -> Result<(), Refusal>,
    post: impl FnOnce(&R) -> Result<(), Stopped>,
) -> Result<usize, Stopped> {
    // SAFETY: the caller's promise, and the count is read once.
    unsafe {
        let mut total = 0;
        let copy = |original, request: &mut R, all: &mut AllElements| {
            request.load(original);
            let (first, count) = (total, request.head().element_count as usize);
            request.load_elements().for_each(|element| all.push(element));
            total += count;
            check(original, request, std::slice::from_raw_parts(all.as_ptr().add(first), count))
        };
        post_built(addresses(list), copy, post)
    }
}

impl QueuePair {
    /// Posts a copy of a list. Inline data must lie in a region of the domain, and each datagram holds a
    /// number that `resolve` turns into its address handle.
    ///
    /// Returns how many requests, all or none, are approved for [`post_approved_sends`](Self::post_approved_sends).
    ///
    /// # Safety
    /// As [`post_send_raw`](Self::post_send_raw), but for inline data and address handles. The list is
    /// initialised throughout, and whatever changes, it stays a valid one. A request's flags are those in
    /// `reserved[1]`; `flags` has the same, but never `INLINE`.
    #[doc(hidden)]
    #[inline]
    pub unsafe fn post_shared_sends(
        &self,
        list: *const raw::SendRequest,
        resolve: impl Fn(u64) -> Option<AddressHandle>,
    ) -> Result<usize, Stopped> {
        let (mut ranges, mut destinations) = (None, Vec::new());
        let mut is_approved = self.admission.kind == QueuePairType::Reliable;
        let check = |original, request: &mut raw::SendRequest, elements: &[Element]| {
            // SAFETY: the caller's promise.
            request.flags = unsafe { load_all_flags(original) };
            if request.flags & SendFlags::INLINE.bits() != 0 {
                // Held until the post has ended, so that no region is deregistered in between.
                let ranges = ranges.get_or_insert_with(|| self.domain.ranges());
                if !elements.iter().all(|element| ranges.cover(element)) {
                    return Err(Refusal::InlineUnregistered);
                }
            }
            if self.admission.kind == QueuePairType::Datagram {
                // SAFETY: the request is initialised throughout, and any bits are a pointer.
                let handle = unsafe {
                    request.target.atomic = load_atomic_target(original);
                    &mut request.target.datagram.address_handle
                };
                let destination = resolve(*handle as u64).ok_or(Refusal::AddressHandleClosed)?;
                if *destination.domain() != self.domain {
                    return Err(Refusal::ForeignDomain);
                }
                *handle = destination.as_raw();
                destinations.push(destination);
            }
            is_approved &= request.is_plain() && !elements.is_empty();
            Ok(())
        };
        // SAFETY: the caller's promise, and `check` sees to what that leaves out.
        let count = unsafe { post_copy(list, check, |copy| self.post_send_raw(copy)) }?;
        Ok(if is_approved && self.can_approve() { count } else { 0 })
    }

    /// Posts a copy of a list, and returns how many requests are approved for
    /// [`post_approved_receives`](Self::post_approved_receives).
    ///
    /// # Safety
    /// As [`post_shared_sends`](Self::post_shared_sends).
    #[doc(hidden)]
    #[inline]
    pub unsafe fn post_shared_receives(
        &self,
        list: *const raw::ReceiveRequest,
    ) -> Result<usize, Stopped> {
        let mut is_approved = true;
        let check = |_, _: &mut _, elements: &[Element]| {
            is_approved &= !elements.is_empty() && elements.iter().all(|it| it.length > 0);
            Ok(())
        };
        // SAFETY: the caller's promise.
        let count = unsafe { post_copy(list, check, |copy| self.post_receive_raw(copy)) }?;
        Ok(if is_approved && self.can_approve() { count } else { 0 })
    }

    /// Gives the device a list as it is. Returns `None`, and posts nothing, if an adapter's queue pair is not
    /// known to be ready. A request stays approved until its opcode changes, a flag changes that is not `FENCE`,
    /// `SIGNALED` or `SOLICITED`, or a receive's element becomes empty.
    ///
    /// # Safety
    /// As [`post_shared_sends`](Self::post_shared_sends), and this queue pair has approved each request. If
    /// such a change races the call, the device has to judge the request.
    #[doc(hidden)]
    #[inline(always)]
    pub unsafe fn post_approved_sends(
        &self,
        list: *const raw::SendRequest,
    ) -> Option<Result<(), Stopped>> {
        // SAFETY: the caller's promise. Only an embedded device approves lists without being bound.
        unsafe {
            let Some(bound) = &self.bound else { return Some(self.provider.post(list)) };
            let posted = bound.post(QueuePairState::ReadyToSend, bound.post_send, list)?;
            Some(posted.or_else(|(errno, refused)| self.provider.interpret(errno, refused)))
        }
    }

    /// # Safety
    /// As [`post_approved_sends`](Self::post_approved_sends).
    #[doc(hidden)]
    #[inline(always)]
    pub unsafe fn post_approved_receives(
        &self,
        list: *const raw::ReceiveRequest,
    ) -> Option<Result<(), Stopped>> {
        // SAFETY: the caller's promise. Only an embedded device approves lists without being bound.
        unsafe {
            let Some(bound) = &self.bound else { return Some(self.provider.post(list)) };
            let posted = bound.post(QueuePairState::Init, bound.post_receive, list)?;
            Some(posted.or_else(|(errno, at)| self.provider.interpret(errno, at.or(Some(0)))))
        }
    }

    #[inline]
    fn can_approve(&self) -> bool {
        self.bound.is_some() || self.admission.is_embedded
    }
}

impl SharedReceiveQueue {
    /// # Safety
    /// As [`QueuePair::post_shared_sends`].
    #[doc(hidden)]
    pub unsafe fn post_shared_receives(
        &self,
        list: *const raw::ReceiveRequest,
    ) -> Result<(), Stopped> {
        // SAFETY: the caller's promise.
        unsafe { post_copy(list, |_, _, _| Ok(()), |copy| self.post_receive_raw(copy)) }.map(drop)
    }
}
