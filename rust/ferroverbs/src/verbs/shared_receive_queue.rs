//! One receive queue for many queue pairs.
#![allow(unsafe_code)]

use std::sync::Arc;

use parking_lot::Mutex;

use super::{ProtectionDomain, ReceiveRequest, Slice};
use crate::provider;
use crate::types::raw::{self, Stopped};
use crate::types::{
    Capabilities, Refused, ResourceId, Result, SharedReceiveQueueAttributes, at_most,
};
use crate::verbs::completion::{SharedCompletionQueue, SharedTable};
use crate::verbs::queue_pair::{Owning, admit_receive, gather, post_admitted};

/// Receives that any of several queue pairs may consume (`ibv_srq`).
///
/// Clones refer to the same queue. `Send` and `Sync`.
#[derive(Clone)]
pub struct SharedReceiveQueue(Arc<Queue>);

struct Queue {
    // Declared first, so that the device lets go before the slices do.
    provider: Box<dyn provider::SharedQueue>,
    table: Arc<Mutex<SharedTable>>,
    granted: SharedReceiveQueueAttributes,
    id: ResourceId,
    domain: ProtectionDomain,
}

impl ProtectionDomain {
    /// Creates a queue for `depth` receives of up to `elements` elements each (`ibv_create_srq`).
    pub fn create_shared_receive_queue(
        &self,
        depth: u32,
        elements: u32,
    ) -> Result<SharedReceiveQueue> {
        const VERB: &str = "create shared receive queue";
        let (context, device) = (self.context(), self.context().attributes());
        context.require(VERB, Capabilities::SHARED_RECEIVE_QUEUE, "a shared receive queue")?;
        at_most(VERB, "the depth", depth, device.max_shared_queue_depth)?;
        at_most(VERB, "the number of elements", elements, device.max_shared_queue_elements)?;
        let (id, depth, elements) = (ResourceId::next(), depth.max(1), elements.max(1));
        let wanted = SharedReceiveQueueAttributes { depth, elements, limit: 0 };
        let provider = self.provider().create_shared_queue(id, wanted)?;
        let (granted, table, domain) = (provider.query()?, Arc::default(), self.clone());
        Ok(SharedReceiveQueue(Arc::new(Queue { provider, table, granted, id, domain })))
    }
}

impl SharedReceiveQueue {
    /// How asynchronous events name it.
    pub fn id(&self) -> ResourceId {
        self.0.id
    }

    /// The domain that it belongs to.
    pub fn domain(&self) -> &ProtectionDomain {
        &self.0.domain
    }

    /// Its granted sizes and its present limit (`ibv_query_srq`).
    pub fn query(&self) -> Result<SharedReceiveQueueAttributes> {
        self.0.provider.query()
    }

    /// Asks for one asynchronous event when fewer than `limit` receives remain (`ibv_modify_srq`).
    pub fn arm_limit(&self, limit: u32) -> Result<()> {
        at_most("arm shared receive queue", "the limit", limit, self.0.granted.depth)?;
        self.0.provider.set_limit(limit)
    }

    /// Posts one buffer (`ibv_post_srq_recv`).
    pub fn post_receive(&self, request: ReceiveRequest) -> Result<(), Refused<ReceiveRequest>> {
        let mut table = self.0.table.lock();
        let posted = gather(request.slices(), self.domain()).and_then(|elements| {
            let raw = request.describe(table.ticket(self.0.id.0), &elements);
            // SAFETY: the table holds the slices until they complete or the queue is destroyed.
            unsafe { self.post_receive_raw(&raw) }.map_err(|stopped| stopped.reason)
        });
        match posted {
            Ok(()) => {
                request.move_to(table.hold());
                Ok(())
            }
            Err(reason) => Err(Refused { reason, request, device: self.domain().context().name() }),
        }
    }

    /// Posts a linked list of receives in the C layout.
    ///
    /// # Safety
    /// As [`QueuePair::post_send_raw`](crate::QueuePair::post_send_raw).
    #[inline]
    pub unsafe fn post_receive_raw(&self, first: &raw::ReceiveRequest) -> Result<(), Stopped> {
        let admit = |request: &_| admit_receive(request, self.0.granted.elements);
        // SAFETY: the caller's promise.
        unsafe { post_admitted(&*self.0.provider, first, admit) }
    }

    /// Destroys it, and returns the slices of the receives whose completions were not yet polled.
    ///
    /// Gives the queue back if a clone or a queue pair still uses it.
    pub fn close(self) -> Result<Vec<Slice>, Self> {
        let Queue { provider, table, .. } = Arc::try_unwrap(self.0).map_err(Self)?;
        drop(provider);
        let held = table.lock().take_all();
        Ok(held.flat_map(|held| held.slices).collect())
    }

    pub(crate) fn provider(&self) -> &dyn provider::SharedQueue {
        &*self.0.provider
    }

    /// Tells a completion queue where to find the slices of this queue's receives.
    pub(crate) fn introduce_to(&self, completions: &SharedCompletionQueue) {
        completions.directory.lock().refer_to(self.0.id.0, &self.0.table);
    }
}

debug_by!(SharedReceiveQueue: id);
