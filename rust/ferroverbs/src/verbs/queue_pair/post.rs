//! Posting requests: raw ones, and those that own their memory.
#![allow(unsafe_code)]

use std::mem::ManuallyDrop;
use std::ptr::null;

use smallvec::SmallVec;

use super::request::{Elements, Owning, describe, gather};
use super::{QueuePair, ReceiveRequest, SendRequest, WorkQueue, post_admitted};
use crate::types::raw::{self, Stopped};
use crate::types::{QueuePairType, Refusal, Refused};
use crate::verbs::portability;

/// Lists up to this long are described on the stack.
const SHORT_LIST: usize = 32;

/// Which work queue takes a kind of request.
trait Route: Owning {
    fn work_queue(queue_pair: &QueuePair) -> &WorkQueue;

    /// # Safety
    /// As [`QueuePair::post_send_raw`].
    unsafe fn post(queue_pair: &QueuePair, first: &Self::Raw) -> Result<(), Stopped>;
}

macro_rules! route {
    ($($request:ty: $work_queue:ident, $post:ident;)+) => {$(
        impl Route for $request {
            #[inline(always)]
            fn work_queue(queue_pair: &QueuePair) -> &WorkQueue {
                &queue_pair.$work_queue
            }

            #[inline(always)]
            unsafe fn post(queue_pair: &QueuePair, first: &Self::Raw) -> Result<(), Stopped> {
                // SAFETY: the caller's promise.
                unsafe { queue_pair.$post(first) }
            }
        }
    )+};
}

route! {
    SendRequest: sends, post_send_raw;
    ReceiveRequest: receives, post_receive_raw;
}

impl QueuePair {
    /// Posts one request to the send queue (`ibv_post_send`).
    #[inline(always)]
    pub fn post_send(&self, mut request: SendRequest) -> Result<(), Refused<SendRequest>> {
        if self.admission.passes_reads {
            request.keep_behind_reads();
        }
        match self.check_send(&request) {
            Ok(()) => self.post_one(request),
            Err(reason) => Err(self.refused(reason, request)),
        }
    }

    /// Posts one buffer to the receive queue (`ibv_post_recv`).
    #[inline(always)]
    pub fn post_receive(&self, request: ReceiveRequest) -> Result<(), Refused<ReceiveRequest>> {
        self.post_one(request)
    }

    /// Posts a list in one call to the device, and empties it.
    ///
    /// After a refusal, `requests` holds the refused request and those behind it.
    pub fn post_sends(&self, requests: &mut Vec<SendRequest>) -> Result<(), Refused<()>> {
        if self.admission.passes_reads {
            requests.iter_mut().for_each(SendRequest::keep_behind_reads);
        }
        self.post_list(requests, |request| self.check_send(request))
    }

    /// Posts a list of receives, as [`post_sends`](Self::post_sends) does.
    pub fn post_receives(&self, requests: &mut Vec<ReceiveRequest>) -> Result<(), Refused<()>> {
        self.post_list(requests, |_| Ok(()))
    }

    /// Posts a linked list of requests in the C layout. The list is free again when this returns.
    ///
    /// # Safety
    /// - Every `next` and `elements` pointer of the list is valid, and the list ends.
    /// - The field of `target` that the opcode calls for is initialised. On a datagram queue pair it
    ///   holds a live address handle of this domain.
    /// - An inline request's elements can be read, since no key is checked for them.
    /// - Until a request ends, no Rust reference covers memory that it writes, and no exclusive one
    ///   covers memory that it reads.
    /// - Ids are below 2⁶³ if the completion queue is polled other than by `poll_raw`.
    #[inline(always)]
    pub unsafe fn post_send_raw(&self, first: &raw::SendRequest) -> Result<(), Stopped> {
        // SAFETY: the caller's promise.
        unsafe {
            post_admitted(&*self.provider, first, |request| self.admission.admit_send(request))
        }
    }

    /// Posts a linked list of receives in the C layout.
    ///
    /// # Safety
    /// As [`post_send_raw`](Self::post_send_raw).
    #[inline]
    pub unsafe fn post_receive_raw(&self, first: &raw::ReceiveRequest) -> Result<(), Stopped> {
        let admit = |request: &raw::ReceiveRequest| match self.shared_queue {
            Some(_) => Err(Refusal::SharedQueue),
            None if request.element_count > self.admission.limits.receive_elements => {
                Err(Refusal::TooManyElements)
            }
            None => Ok(()),
        };
        // SAFETY: the caller's promise.
        unsafe { post_admitted(&*self.provider, first, admit) }
    }

    #[inline]
    fn check_send(&self, request: &SendRequest) -> Result<(), Refusal> {
        if request.reads_into_private_memory() {
            portability::warn_of_private_sink(self.domain.context());
        }
        match (request.destination(), self.admission.kind) {
            (Some(port), _) if *port.domain() != self.domain => Err(Refusal::ForeignDomain),
            (None, QueuePairType::Datagram) | (Some(_), QueuePairType::Reliable) => {
                Err(Refusal::Malformed)
            }
            _ => Ok(()),
        }
    }

    /// Nothing here passes the request's address on, or drops it on a panic, so that it stays in registers.
    #[inline(always)]
    fn post_one<R: Route>(&self, request: R) -> Result<(), Refused<R>> {
        let (request, work_queue) = (ManuallyDrop::new(request), R::work_queue(self));
        let (one, several);
        let elements = match request.slices().only().map(|slice| describe(slice, &self.domain)) {
            Some(Ok(element)) => {
                one = [element];
                Ok(&one[..usize::from(element.length > 0)])
            }
            Some(Err(reason)) => Err(reason),
            None => {
                several = gather(request.slices().several(), &self.domain);
                several.as_deref().map_err(|reason| *reason)
            }
        };
        let reason = match elements {
            Ok(elements) => {
                let mut table = work_queue.table.lock();
                let raw = request.describe(table.ticket(0), elements, null());
                // SAFETY: the table then holds the request's slices until they complete.
                let Err(stopped) = (unsafe { R::post(self, &raw) }) else {
                    let place = table.hold();
                    ManuallyDrop::into_inner(request).move_to(place);
                    return Ok(());
                };
                stopped.reason
            }
            Err(reason) => reason,
        };
        Err(self.refused(reason, ManuallyDrop::into_inner(request)))
    }

    fn post_list<R: Route>(
        &self,
        requests: &mut Vec<R>,
        check: impl Fn(&R) -> Result<(), Refusal>,
    ) -> Result<(), Refused<()>> {
        let work_queue = R::work_queue(self);
        let mut stopped = None;
        let mut elements = SmallVec::<[Elements; SHORT_LIST]>::new();
        for (index, request) in requests.iter().enumerate() {
            match check(request).and_then(|()| gather(request.slices(), &self.domain)) {
                Ok(described) => elements.push(described),
                Err(reason) => {
                    stopped = Some(Stopped { index, reason });
                    break;
                }
            }
        }

        let mut table = work_queue.table.lock();
        let count = elements.len();
        let mut list = SmallVec::<[R::Raw; SHORT_LIST]>::with_capacity(count);
        let first = list.as_mut_ptr();
        for (index, (request, elements)) in requests.iter().zip(&elements).enumerate() {
            let next =
                if index + 1 < count { first.wrapping_add(index + 1).cast_const() } else { null() };
            let raw = request.describe(table.ticket(index), elements, next);
            // SAFETY: `list` has room for `count`. Writing through `first` keeps the links valid.
            unsafe { first.add(index).write(raw) };
        }
        if count > 0 {
            // SAFETY: the loop wrote the list, and the table then holds the slices until they complete.
            stopped = unsafe { R::post(self, &*first) }.err().or(stopped);
        }
        for request in requests.drain(..stopped.map_or(count, |stopped| stopped.index)) {
            request.move_to(table.hold());
        }
        stopped.map_or(Ok(()), |stopped| Err(self.refused(stopped.reason, ())))
    }

    #[inline(always)]
    fn refused<T>(&self, reason: Refusal, request: T) -> Refused<T> {
        Refused { reason, request, device: self.domain.context().name() }
    }
}
