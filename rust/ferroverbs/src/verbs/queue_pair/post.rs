//! Posting requests: raw ones, and those that own their memory.
#![allow(unsafe_code)]

use std::mem::ManuallyDrop;

use super::list::{AllElements, post_built};
use super::request::{Owning, describe, gather};
use super::{QueuePair, ReceiveRequest, SendRequest, admit_receive, post_admitted};
use crate::types::raw::{self, Stopped};
use crate::types::{QueuePairType, Refusal, Refused};
use crate::verbs::completion::Table;
use crate::verbs::portability;

/// A work queue's table, and the raw call that posts to it.
type Poster<'a, R> = (&'a Table, unsafe fn(&QueuePair, &R) -> Result<(), Stopped>);

impl QueuePair {
    /// Posts one request to the send queue (`ibv_post_send`).
    #[inline(always)]
    pub fn post_send(&self, mut request: SendRequest) -> Result<(), Refused<SendRequest>> {
        if self.admission.passes_reads {
            request.keep_behind_reads();
        }
        self.check_sink(&request);
        match self.check_send(&request) {
            Ok(()) => self.post_one(request, (&self.sends.table, Self::post_send_raw)),
            Err(reason) => Err(self.refused(reason, request)),
        }
    }

    /// Posts one buffer to the receive queue (`ibv_post_recv`).
    #[inline(always)]
    pub fn post_receive(&self, request: ReceiveRequest) -> Result<(), Refused<ReceiveRequest>> {
        self.post_one(request, (&self.receives.table, Self::post_receive_raw))
    }

    /// Posts a list in one call to the device, and empties it.
    ///
    /// After a refusal, `requests` holds the refused request and those behind it.
    pub fn post_sends(&self, requests: &mut Vec<SendRequest>) -> Result<(), Refused<()>> {
        if self.admission.passes_reads {
            requests.iter_mut().for_each(SendRequest::keep_behind_reads);
        }
        requests.iter().for_each(|request| self.check_sink(request));
        self.post_list(requests, (&self.sends.table, Self::post_send_raw), |it| self.check_send(it))
    }

    /// Posts a list of receives, as [`post_sends`](Self::post_sends) does.
    pub fn post_receives(&self, requests: &mut Vec<ReceiveRequest>) -> Result<(), Refused<()>> {
        self.post_list(requests, (&self.receives.table, Self::post_receive_raw), |_| Ok(()))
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
        unsafe { post_admitted(&*self.provider, first, |it| self.admission.admit_send(it)) }
    }

    /// Posts a linked list of receives in the C layout.
    ///
    /// # Safety
    /// As [`post_send_raw`](Self::post_send_raw).
    #[inline]
    pub unsafe fn post_receive_raw(&self, first: &raw::ReceiveRequest) -> Result<(), Stopped> {
        let admit = |request: &raw::ReceiveRequest| match self.shared_queue {
            Some(_) => Err(Refusal::SharedQueue),
            None => admit_receive(request, self.admission.limits.receive_elements),
        };
        // SAFETY: the caller's promise.
        unsafe { post_admitted(&*self.provider, first, admit) }
    }

    #[inline]
    fn check_sink(&self, request: &SendRequest) {
        if request.reads_into_private_memory() {
            portability::warn_of_private_sink(self.domain.context());
        }
    }

    #[inline]
    fn check_send(&self, request: &SendRequest) -> Result<(), Refusal> {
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
    fn post_one<R: Owning>(&self, request: R, via: Poster<R::Raw>) -> Result<(), Refused<R>> {
        let (request, (table, post)) = (ManuallyDrop::new(request), via);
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
                let mut table = table.lock();
                let raw = request.describe(table.ticket(0), elements);
                // SAFETY: the table then holds the request's slices until they complete.
                let Err(stopped) = (unsafe { post(self, &raw) }) else {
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

    fn post_list<R: Owning>(
        &self,
        requests: &mut Vec<R>,
        (table, post): Poster<R::Raw>,
        check: impl Fn(&R) -> Result<(), Refusal>,
    ) -> Result<(), Refused<()>> {
        let mut table = table.lock();
        let build = |(index, request): (usize, &R), raw: &mut R::Raw, all: &mut AllElements| {
            let own = check(request).and_then(|()| gather(request.slices(), &self.domain))?;
            all.extend_from_slice(&own);
            *raw = request.describe(table.ticket(index), &own);
            Ok(())
        };
        // SAFETY: each request counts the elements that were appended for it, and is linked to those.
        // The table then holds the slices until they complete.
        let posted = unsafe { post_built(requests.iter().enumerate(), build, |it| post(self, it)) };
        for request in requests.drain(..posted.unwrap_or_else(|stopped| stopped.index)) {
            request.move_to(table.hold());
        }
        posted.map(drop).map_err(|stopped| self.refused(stopped.reason, ()))
    }

    #[inline(always)]
    fn refused<T>(&self, reason: Refusal, request: T) -> Refused<T> {
        Refused { reason, request, device: self.domain.context().name() }
    }
}
