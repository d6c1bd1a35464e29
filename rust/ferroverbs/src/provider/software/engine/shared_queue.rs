//! Shared receive queues.
#![allow(unsafe_code)]

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use super::QueuePair;
use super::receive_queue::Receive;
use crate::os::{Fifo, Lock};
use crate::provider::{self, Post};
use crate::types::raw::{self, Stopped};
use crate::types::{
    AsyncEventKind, AsyncEvents, Refusal, ResourceId, Result, SharedReceiveQueueAttributes,
    addresses,
};

pub(super) struct SharedQueue {
    id: ResourceId,
    events: &'static AsyncEvents,
    state: Lock<State>,
}

struct State {
    posted: Fifo<Receive>,
    attributes: SharedReceiveQueueAttributes,
    /// The queue pairs that hold a message back for want of a receive, by address.
    starved: HashMap<usize, Weak<QueuePair>>,
}

impl SharedQueue {
    pub(super) fn new(
        id: ResourceId,
        attributes: SharedReceiveQueueAttributes,
        events: &'static AsyncEvents,
    ) -> Arc<Self> {
        let state = State { posted: Fifo::default(), attributes, starved: HashMap::new() };
        Arc::new(Self { id, events, state: Lock::new(state) })
    }

    /// Moves the oldest receive. If there is none, `taker` is woken by the next post.
    pub(super) fn take(&self, into: &mut Fifo<Receive>, taker: &Weak<QueuePair>) {
        let mut state = self.state.lock();
        let Some(receive) = state.posted.pop() else {
            state.starved.entry(taker.as_ptr() as usize).or_insert_with(|| taker.clone());
            return;
        };
        receive.copy_to(into.push());
        if state.posted.len() < state.attributes.limit as usize {
            state.attributes.limit = 0;
            self.events.raise(AsyncEventKind::SharedQueueLimitReached, self.id, None);
        }
    }
}

impl Post<raw::ReceiveRequest> for Arc<SharedQueue> {
    unsafe fn post(&self, first: *const raw::ReceiveRequest) -> Result<(), Stopped> {
        let mut state = self.state.lock();
        // SAFETY: the caller promises a valid list.
        let posted = unsafe { addresses(first) }.enumerate().try_for_each(|(index, request)| {
            if state.posted.len() >= state.attributes.depth as usize {
                return Err(Stopped { index, reason: Refusal::QueueFull });
            }
            // SAFETY: as above.
            unsafe { state.posted.push().load(request) };
            Ok(())
        });
        let starved: Vec<_> =
            state.starved.drain().filter_map(|(_, taker)| taker.upgrade()).collect();
        drop(state);
        starved.iter().for_each(|queue_pair| queue_pair.work(&mut queue_pair.lock()));
        posted
    }
}

impl provider::SharedQueue for Arc<SharedQueue> {
    fn query(&self) -> Result<SharedReceiveQueueAttributes> {
        Ok(self.state.lock().attributes)
    }

    fn set_limit(&self, limit: u32) -> Result<()> {
        self.state.lock().attributes.limit = limit;
        Ok(())
    }
}
