//! Takes posted lists into the work queues.
#![allow(unsafe_code)]

use super::finished::Origin;
use super::queue_pair::{Handle, State};
use super::scheduler::Event;
use super::{Issued, SimpleRequest, WorkQueues};
use crate::provider::Post;
use crate::provider::mapped::inline_span;
use crate::types::raw::{self, Stopped};
use crate::types::{Access, Linked, Opcode, QueuePairState, Refusal, SendFlags, Status, addresses};

const TOO_EARLY: Stopped = Stopped { index: 0, reason: Refusal::WrongState };

impl Post<raw::SendRequest> for Handle {
    unsafe fn post(&self, first: *const raw::SendRequest) -> Result<(), Stopped> {
        use QueuePairState::*;
        let state = &mut *self.queue_pair.lock();
        if matches!(state.queues.state, Reset | Init | ReadyToReceive) {
            return Err(TOO_EARLY);
        }
        // SAFETY: the caller's promise.
        let count = unsafe { addresses(first) }.count();
        if count > 1
            && let (ReadyToSend, Some(link)) = (state.queues.state, &mut state.link)
        {
            link.begin_list(count);
        }
        // SAFETY: the caller's promise.
        let posted = unsafe { addresses(first) }.enumerate().try_for_each(|(index, request)| {
            // SAFETY: the caller's promise.
            unsafe { state.take_send(&Linked::copy_of(request)) }
                .map_err(|reason| Stopped { index, reason })
        });
        if state.queues.state == Error {
            state.queues.flush();
        } else {
            state.link.iter_mut().for_each(|link| link.transmit(&mut state.queues));
            self.queue_pair.handle(state, Event::Traffic);
        }
        posted
    }
}

impl State {
    /// # Safety
    /// As [`crate::QueuePair::post_send_raw`].
    #[inline(always)]
    unsafe fn take_send(&mut self, posted: &raw::SendRequest) -> Result<(), Refusal> {
        let opcode = Opcode::from_code(posted.opcode).ok_or(Refusal::Unsupported)?;
        if !self.queues.finished.slots(Origin::Sends).take() {
            return Err(Refusal::QueueFull);
        }
        let injected_status =
            self.queues.finished.faults.as_ref().and_then(|faults| faults.count_request());
        // SAFETY: the caller's promise.
        unsafe {
            if injected_status.is_some() || self.issue_directly(opcode, posted).is_none() {
                self.queues.sends.push(opcode, posted, injected_status);
            }
        }
        Ok(())
    }

    /// Gives the link a simple request directly, without queueing it. A request that fails any check here
    /// is queued, and gets its status from there.
    ///
    /// # Safety
    /// As `take_send`.
    #[inline(always)]
    unsafe fn issue_directly(&mut self, opcode: Opcode, posted: &raw::SendRequest) -> Option<()> {
        let WorkQueues { sends, finished, keys, negotiated, state, .. } = &mut self.queues;
        let flags = SendFlags::from_bits_retain(posted.flags);
        // SAFETY: the caller's promise.
        let (element, (remote, _)) =
            unsafe { (posted.load_elements().next()?, posted.remote(opcode)) };
        let is_simple = posted.element_count == 1 && !opcode.fetches();
        if !is_simple || *state != QueuePairState::ReadyToSend || !sends.would_issue_next(flags) {
            return None;
        }
        let payload = match flags.contains(SendFlags::INLINE) {
            // SAFETY: the caller promises that an inline request's elements can be read.
            true => unsafe { inline_span(&element) },
            false => keys
                .span(element.key, element.address, element.length as usize, Access::empty())
                .ok(),
        };
        let simple = SimpleRequest {
            opcode,
            solicited: flags.contains(SendFlags::SOLICITED),
            immediate: posted.immediate,
            remote,
            payload: payload?.in_memory()?,
            is_alone: sends.is_empty(),
            rnr_retry: negotiated.rnr_retry,
        };
        let issued = self.link.as_mut()?.issue_directly(&simple)?;
        let summary = (posted.id, opcode, flags, element.length as usize);
        match issued {
            Issued::Pending { mark } => sends.push_issued(summary, mark),
            Issued::Done => sends.report(summary, Status::Success, finished),
        }
        Some(())
    }
}

impl Post<raw::ReceiveRequest> for Handle {
    unsafe fn post(&self, first: *const raw::ReceiveRequest) -> Result<(), Stopped> {
        let state = &mut *self.queue_pair.lock();
        let queues = &mut state.queues;
        if queues.state == QueuePairState::Reset {
            return Err(TOO_EARLY);
        }
        // SAFETY: the caller's promise.
        let posted = unsafe { addresses(first) }.enumerate().try_for_each(|(index, request)| {
            if !queues.finished.slots(Origin::Receives).take() {
                return Err(Stopped { index, reason: Refusal::QueueFull });
            }
            // SAFETY: the caller's promise.
            unsafe { queues.receives.push(request) };
            Ok(())
        });
        if queues.state == QueuePairState::Error {
            queues.flush();
        } else if queues.receives.starved && state.scheduler.is_parked() {
            // A message waits for this receive. A poller would place it sooner than this thread.
            self.queue_pair.work(state);
        }
        posted
    }
}
