//! Completion queues.
#![allow(unsafe_code)]

use std::sync::Arc;

use parking_lot::Mutex;

use super::in_flight::{Directory, Tables};
use super::wait_set::Relay;
use super::{Completion, CompletionChannel};
use crate::provider::bound::BoundCompletionQueue;
use crate::provider::{self, CompletionQueuePlan};
use crate::types::{Capabilities, CompletionCell, Error, Notify, ResourceId, Result, at_most, raw};
use crate::verbs::Context;

/// The most completions that one [`CompletionQueue::poll`] takes.
const BATCH: usize = 64;

/// How to create a [`CompletionQueue`].
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct CompletionQueueOptions<'a> {
    /// The least number of completions that it must hold.
    pub capacity: u32,
    /// Where it announces completions once it is armed.
    pub channel: Option<&'a CompletionChannel>,
    /// Which of the device's interrupt vectors announces them.
    pub vector: u32,
    /// Whether it can be added to a [`WaitSet`](super::WaitSet). It is then given no channel.
    pub is_for_wait_set: bool,
}

impl<'a> CompletionQueueOptions<'a> {
    /// Options for a queue that is only polled.
    pub fn new(capacity: u32) -> Self {
        Self { capacity, ..Self::default() }
    }

    /// Lets the queue be waited for on `channel`.
    #[must_use]
    pub fn with_channel(self, channel: &'a CompletionChannel) -> Self {
        Self { channel: Some(channel), ..self }
    }

    /// Lets the queue be waited for in a [`WaitSet`](super::WaitSet).
    #[must_use]
    pub fn for_wait_set(self) -> Self {
        Self { is_for_wait_set: true, ..self }
    }
}

/// Where requests report their outcome (`ibv_cq`). `Send` and `Sync`.
///
/// On an embedded device, the thread that polls also does the device's work.
pub struct CompletionQueue {
    shared: Arc<Shared>,
    bound: Option<BoundCompletionQueue>,
    tables: Tables,
    batch: Box<[raw::Completion; BATCH]>,
}

/// The part that queue pairs keep alive.
pub(crate) struct Shared {
    pub(crate) provider: Box<dyn provider::CompletionQueue>,
    pub(crate) directory: Mutex<Directory>,
    id: ResourceId,
    context: Context,
    /// `None` unless it is for a wait set.
    pub(super) relay: Option<Arc<Relay>>,
    pub(super) channel: Option<CompletionChannel>,
}

impl Shared {
    /// `bound` is its provider's, which the caller keeps one pointer nearer.
    #[inline(always)]
    fn poll(&self, bound: Option<BoundCompletionQueue>, into: &[CompletionCell]) -> Result<usize> {
        let Some(bound) = bound else { return self.provider.poll(into) };
        // SAFETY: the queue exists.
        let polled = unsafe { bound.poll(into) };
        match into.get(..polled as usize) {
            Some(taken @ [_, ..]) if taken.iter().all(CompletionCell::is_success) => {
                Ok(taken.len())
            }
            _ => self.provider.interpret(into, polled),
        }
    }
}

impl Context {
    /// Creates a completion queue (`ibv_create_cq`).
    pub fn create_completion_queue(
        &self,
        options: CompletionQueueOptions<'_>,
    ) -> Result<CompletionQueue> {
        const VERB: &str = "create completion queue";
        let CompletionQueueOptions { capacity, channel, vector, is_for_wait_set } = options;
        let device = self.attributes();
        at_most(VERB, "the capacity", capacity, device.max_completions)?;
        at_most(VERB, "the completion vector", vector, device.completion_vectors.max(1) - 1)?;
        if let Some(channel) = channel {
            self.require_own(VERB, "completion channel", channel.context())?;
        }
        let channel = match (is_for_wait_set, channel) {
            (true, Some(_)) => {
                return Err(Error::invalid(VERB, "a queue for a wait set takes no channel"));
            }
            // An adapter's queue stays with its first channel, so that must be its own.
            (true, None) if !self.supports(Capabilities::EMBEDDED) => {
                Some(self.create_completion_channel()?)
            }
            _ => channel.cloned(),
        };
        let (id, capacity) = (ResourceId::next(), capacity.max(1));
        let announcer = channel.as_ref().map(CompletionChannel::provider);
        let plan = CompletionQueuePlan { id, capacity, channel: announcer, vector };
        let provider = self.device().create_completions(plan)?;
        let (directory, relay) = (Mutex::default(), is_for_wait_set.then(Arc::default));
        let shared = Shared { provider, directory, id, context: *self, relay, channel };
        Ok(CompletionQueue {
            bound: shared.provider.bound(),
            shared: Arc::new(shared),
            tables: Tables::default(),
            batch: Box::new([Default::default(); BATCH]),
        })
    }
}

impl CompletionQueue {
    /// How channels and events name it.
    pub fn id(&self) -> ResourceId {
        self.shared.id
    }

    /// The device that it belongs to.
    pub fn context(&self) -> Context {
        self.shared.context
    }

    /// The channel that it was created with.
    pub fn channel(&self) -> Option<&CompletionChannel> {
        self.shared.channel.as_ref().filter(|_| self.shared.relay.is_none())
    }

    /// How many completions it holds, which may be more than was asked for.
    pub fn capacity(&self) -> u32 {
        self.shared.provider.capacity()
    }

    /// Appends up to 64 waiting completions to `into`, and returns how many (`ibv_poll_cq`).
    #[inline]
    pub fn poll(&mut self, into: &mut impl Extend<Completion>) -> Result<usize> {
        loop {
            let polled = self.shared.poll(self.bound, CompletionCell::of(&mut self.batch[..]))?;
            let mut taken = 0;
            // No lock is held between two, because `extend` may post.
            into.extend(
                self.batch[..polled]
                    .iter()
                    .filter_map(|raw| self.tables.settle(&self.shared.directory, raw))
                    .inspect(|_| taken += 1),
            );
            // A batch of leftovers from closed queue pairs does not mean that the queue is empty.
            if taken > 0 || polled == 0 {
                return Ok(taken);
            }
        }
    }

    /// Takes the oldest completion, if there is one.
    #[inline(always)]
    pub fn poll_one(&mut self) -> Result<Option<Completion>> {
        while self.shared.poll(self.bound, CompletionCell::of(&mut self.batch[..1]))? > 0 {
            if let Some(completion) = self.tables.settle(&self.shared.directory, &self.batch[0]) {
                return Ok(Some(completion));
            }
        }
        Ok(None)
    }

    /// Fills the front of `into` with completions as the device gives them, and returns how many.
    ///
    /// This is for raw requests. Others lose their id this way, and keep their slices until a later
    /// completion or the queue pair's end.
    #[inline]
    pub fn poll_raw(&self, into: &mut [raw::Completion]) -> Result<usize> {
        self.poll_shared(CompletionCell::of(into))
    }

    /// As `poll_raw`, into a binding's memory.
    #[doc(hidden)]
    #[inline(always)]
    pub fn poll_shared(&self, into: &[CompletionCell]) -> Result<usize> {
        self.shared.poll(self.bound, into)
    }

    /// Asks for one notification on the channel, for a completion yet to come (`ibv_req_notify_cq`).
    pub fn arm(&self, when: Notify) -> Result<()> {
        self.shared.provider.arm(when)
    }

    /// Withdraws that request, so that an embedded device is polled at full speed again. An adapter's
    /// notification may still come.
    pub fn disarm(&self) {
        self.shared.provider.disarm();
    }

    /// On an embedded device, a run of empty polls yields the core, in case the peer needs it. This ends
    /// that, for a caller that polls under a lock and yields by itself.
    pub fn never_yield(&self) {
        self.shared.provider.never_yield();
    }

    /// On an embedded device, the background thread takes over a connection that nobody has polled for a
    /// millisecond, and its peer then pays for waking that thread. This sets another time, for a caller that
    /// goes round many queues.
    pub fn set_takeover_delay(&self, delay: std::time::Duration) {
        self.shared.provider.set_takeover_delay(delay.as_millis().try_into().unwrap_or(u32::MAX));
    }

    pub(crate) fn shared(&self) -> &Arc<Shared> {
        &self.shared
    }
}

debug_by!(CompletionQueue: id);
