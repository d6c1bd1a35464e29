//! Posting requests: raw ones, and those that own their memory.
#![allow(unsafe_code)]

use std::ptr::null;

use smallvec::SmallVec;

use super::request::{Elements, Owning, describe, gather};
use super::{
    Account, QueuePair, QueuePairType, ReceiveRequest, Refusal, Refused, SendRequest, post_admitted,
};
use crate::raw::{self, Stopped};

/// Lists up to this long are described on the stack.
const SHORT_LIST: usize = 32;

impl QueuePair {
    /// Posts one request to the send queue (`ibv_post_send`).
    #[inline(always)]
    pub fn post_send(&self, mut request: SendRequest) -> Result<(), Refused<SendRequest>> {
        if self.rules.passes_reads {
            request.keep_behind_reads();
        }
        if let Err(reason) = self.check_destination(&request) {
            return Err(self.refused(reason, request));
        }
        // SAFETY: `post_one` describes a request whose slices it then holds until they complete.
        self.post_one(&self.sends, request, |raw| unsafe { self.post_send_raw(raw) })
    }

    /// Posts one buffer to the receive queue (`ibv_post_recv`).
    #[inline(always)]
    pub fn post_receive(&self, request: ReceiveRequest) -> Result<(), Refused<ReceiveRequest>> {
        // SAFETY: as in `post_send`.
        self.post_one(&self.receives, request, |raw| unsafe { self.post_receive_raw(raw) })
    }

    /// Posts a list in one call to the device, and empties it.
    ///
    /// After a refusal, `requests` holds the refused request and those behind it.
    pub fn post_sends(&self, requests: &mut Vec<SendRequest>) -> Result<(), Refused<()>> {
        if self.rules.passes_reads {
            requests.iter_mut().for_each(SendRequest::keep_behind_reads);
        }
        let describe = |request: &SendRequest| self.check_destination(request).and_then(|()| gather(request.slices(), &self.domain));
        // SAFETY: `post_list` describes requests whose slices it then holds until they complete.
        self.post_list(&self.sends, requests, describe, |raw| unsafe { self.post_send_raw(raw) })
    }

    /// Posts a list of receives, as [`post_sends`](Self::post_sends) does.
    pub fn post_receives(&self, requests: &mut Vec<ReceiveRequest>) -> Result<(), Refused<()>> {
        let describe = |request: &ReceiveRequest| gather(request.slices(), &self.domain);
        // SAFETY: as in `post_sends`.
        self.post_list(&self.receives, requests, describe, |raw| unsafe {
            self.post_receive_raw(raw)
        })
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
    #[inline]
    pub unsafe fn post_send_raw(&self, first: &raw::SendRequest) -> Result<(), Stopped> {
        // SAFETY: the caller's promise.
        unsafe { post_admitted(&*self.provider, first, |request| self.rules.admit_send(request)) }
    }

    /// Posts a linked list of receives in the C layout.
    ///
    /// # Safety
    /// As [`post_send_raw`](Self::post_send_raw).
    #[inline]
    pub unsafe fn post_receive_raw(&self, first: &raw::ReceiveRequest) -> Result<(), Stopped> {
        let admit = |request: &raw::ReceiveRequest| match self.shared_queue {
            Some(_) => Err(Refusal::SharedQueue),
            None if request.element_count > self.rules.limits.receive_elements => {
                Err(Refusal::TooManyElements)
            }
            None => Ok(()),
        };
        // SAFETY: the caller's promise.
        unsafe { post_admitted(&*self.provider, first, admit) }
    }

    #[inline]
    fn check_destination(&self, request: &SendRequest) -> Result<(), Refusal> {
        match (request.destination(), self.rules.kind) {
            (Some(port), _) if *port.domain() != self.domain => Err(Refusal::ForeignDomain),
            (None, QueuePairType::Datagram) | (Some(_), QueuePairType::Reliable) => {
                Err(Refusal::Malformed)
            }
            _ => Ok(()),
        }
    }

    /// The ledger stays locked across `post`, so that tickets reach the device in their order.
    #[inline(always)]
    fn post_one<R: Owning>(
        &self,
        account: &Account,
        request: R,
        post: impl FnOnce(&R::Raw) -> Result<(), Stopped>,
    ) -> Result<(), Refused<R>> {
        let (one, many);
        let elements = match request.slices() {
            [slice] if !slice.is_empty() => {
                one = describe(slice, &self.domain);
                one.as_ref().map(std::slice::from_ref)
            }
            slices => {
                many = gather(slices, &self.domain);
                many.as_deref()
            }
        };
        let mut ledger = account.queue.ledger.lock();
        let posted = elements.map_err(|reason| *reason).and_then(|elements| {
            let raw = request.describe(ledger.ticket(account.line, 0), elements, null());
            post(&raw).map_err(|stopped| stopped.reason)
        });
        match posted {
            Ok(()) => {
                ledger.hold(account.line, request.into_held());
                Ok(())
            }
            Err(reason) => Err(self.refused(reason, request)),
        }
    }

    fn post_list<R: Owning>(
        &self,
        account: &Account,
        requests: &mut Vec<R>,
        describe: impl Fn(&R) -> Result<Elements, Refusal>,
        post: impl FnOnce(&R::Raw) -> Result<(), Stopped>,
    ) -> Result<(), Refused<()>> {
        let mut stopped = None;
        let mut elements = SmallVec::<[Elements; SHORT_LIST]>::new();
        for (index, request) in requests.iter().enumerate() {
            match describe(request) {
                Ok(described) => elements.push(described),
                Err(reason) => {
                    stopped = Some(Stopped { index, reason });
                    break;
                }
            }
        }

        let mut ledger = account.queue.ledger.lock();
        let count = elements.len();
        let mut list = SmallVec::<[R::Raw; SHORT_LIST]>::with_capacity(count);
        let first = list.as_mut_ptr();
        for (index, (request, elements)) in requests.iter().zip(&elements).enumerate() {
            let next =
                if index + 1 < count { first.wrapping_add(index + 1).cast_const() } else { null() };
            let raw = request.describe(ledger.ticket(account.line, index), elements, next);
            // SAFETY: `list` has room for `count`. Writing through `first` keeps the links valid.
            unsafe { first.add(index).write(raw) };
        }
        if count > 0 {
            // SAFETY: the loop wrote the first request.
            stopped = post(unsafe { &*first }).err().or(stopped);
        }
        for request in requests.drain(..stopped.map_or(count, |stopped| stopped.index)) {
            ledger.hold(account.line, request.into_held());
        }
        stopped.map_or(Ok(()), |stopped| Err(self.refused(stopped.reason, ())))
    }

    #[inline(always)]
    fn refused<T>(&self, reason: Refusal, request: T) -> Refused<T> {
        Refused { reason, request, device: self.domain.context().name() }
    }
}
