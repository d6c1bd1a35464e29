//! Queue pairs: creating, changing and closing them.

mod admission;
mod list;
mod options;
mod post;
mod request;
mod shared_list;

use std::sync::Arc;

use admission::Admission;
pub(crate) use admission::{admit_receive, post_admitted};
pub use options::QueuePairOptions;
pub(crate) use request::{Owning, gather};
pub use request::{ReceiveRequest, SendRequest};

use super::address_handle::check_path;
use crate::provider::bound::BoundQueuePair;
use crate::provider::{self, QueuePairPlan};
use crate::types::{
    Capabilities, QueueLimits, QueuePairAttributes, QueuePairState, QueuePairType, ResourceId,
    Result, Served, at_most, transition,
};
use crate::verbs::completion::{SharedCompletionQueue, Table};
use crate::verbs::{Context, ProtectionDomain, SharedReceiveQueue, Slice};

/// A send queue and a receive queue (`ibv_qp`). Dropping it ends its connection.
///
/// `Send` and `Sync`: any threads may post at once.
pub struct QueuePair {
    // Declared first, so that the device lets go before the slices and the parents do.
    provider: Box<dyn provider::QueuePair>,
    bound: Option<BoundQueuePair>,
    sends: WorkQueue,
    receives: WorkQueue,
    admission: Admission,
    id: ResourceId,
    shared_queue: Option<SharedReceiveQueue>,
    domain: ProtectionDomain,
}

/// Where one work queue's requests are held while they are posted.
struct WorkQueue {
    queue: Arc<SharedCompletionQueue>,
    table: Table,
}

impl WorkQueue {
    fn open(queue: &Arc<SharedCompletionQueue>) -> Self {
        Self { queue: Arc::clone(queue), table: queue.directory.lock().open() }
    }

    /// Only for a queue pair that the device has let go of.
    fn reclaim(&self) -> impl Iterator<Item = Slice> + use<> {
        self.table.lock().reclaim().flat_map(|request| request.slices)
    }
}

impl Drop for WorkQueue {
    fn drop(&mut self) {
        self.reclaim().for_each(drop);
        self.queue.directory.lock().close(Arc::clone(&self.table));
    }
}

impl ProtectionDomain {
    /// Creates a queue pair in the reset state, to be connected with [`QueuePair::modify`] (`ibv_create_qp`).
    ///
    /// Most programs use [`ConnectionId::create_queue_pair`](crate::cm::ConnectionId::create_queue_pair).
    pub fn create_queue_pair(&self, options: QueuePairOptions<'_>) -> Result<QueuePair> {
        QueuePair::create(self, options, |plan| {
            const FEATURE: &str = "a queue pair without a connection id";
            self.context().require(options::VERB, Capabilities::MANUAL_CONNECTION, FEATURE)?;
            self.provider().create_queue_pair(plan)
        })
    }
}

impl QueuePair {
    pub(crate) fn create(
        domain: &ProtectionDomain,
        options: QueuePairOptions<'_>,
        make: impl FnOnce(&QueuePairPlan<'_>) -> Result<Box<dyn provider::QueuePair>>,
    ) -> Result<Self> {
        let plan = options.plan(domain)?;
        let provider = make(&plan)?;
        let shared_queue = options.shared_receive_queue.cloned();
        if let Some(shared_queue) = &shared_queue {
            shared_queue.introduce_to(options.receive_completions.shared());
        }
        Ok(Self {
            admission: Admission::new(domain.context().attributes(), options.kind, &*provider),
            bound: provider.bound(),
            provider,
            sends: WorkQueue::open(options.send_completions.shared()),
            receives: WorkQueue::open(options.receive_completions.shared()),
            id: plan.id,
            shared_queue,
            domain: domain.clone(),
        })
    }

    /// How asynchronous events name it.
    pub fn id(&self) -> ResourceId {
        self.id
    }

    /// How completions and peers name it.
    pub fn number(&self) -> u32 {
        self.provider.number()
    }

    /// Its type.
    pub fn kind(&self) -> QueuePairType {
        self.admission.kind
    }

    /// The limits that the device granted, which may be more than was asked for.
    pub fn limits(&self) -> QueueLimits {
        self.admission.limits
    }

    /// The domain that it belongs to.
    pub fn domain(&self) -> &ProtectionDomain {
        &self.domain
    }

    /// Its present state.
    pub fn state(&self) -> Result<QueuePairState> {
        Ok(self.query()?.state.unwrap_or(QueuePairState::Error))
    }

    /// Its present attributes (`ibv_query_qp`).
    pub fn query(&self) -> Result<QueuePairAttributes> {
        self.provider.query()
    }

    /// How much the peer has read and written through it. No adapter tells that, and `shm0` does not see
    /// a peer that has mapped an [allocated](ProtectionDomain::allocate) region.
    pub fn served(&self) -> Option<Served> {
        self.provider.served()
    }

    /// On an embedded device, frees the pages of the posted receives in which nothing has been placed. They
    /// cost nothing until a message comes. An adapter's stay pinned.
    ///
    /// # Safety
    /// Those receives name only anonymous, private memory, whose present bytes are not needed.
    #[allow(unsafe_code)]
    pub unsafe fn release_receive_pages(&self) {
        // SAFETY: the caller's promise.
        unsafe { self.provider.release_receive_pages() }
    }

    /// Applies the attributes that `change` gives, usually with a new state (`ibv_modify_qp`).
    ///
    /// A refusal names the attributes that the step lacks and those that it forbids.
    pub fn modify(&self, change: &QueuePairAttributes) -> Result<()> {
        let from = self.state()?;
        transition::check(self.kind(), from, change)?;
        check_ranges(transition::VERB, change, self.domain.context())?;
        self.provider.modify(change)
    }

    /// Destroys it, and returns the slices of the requests whose completions were not yet polled. It
    /// returns none if an adapter fails both to destroy it and to stop it.
    pub fn close(self) -> Vec<Slice> {
        let Self { provider, sends, receives, .. } = self;
        match provider.destroy() {
            true => sends.reclaim().chain(receives.reclaim()).collect(),
            false => Vec::new(),
        }
    }
}

debug_by!(QueuePair: number);

pub(crate) fn check_ranges(
    verb: &'static str,
    of: &QueuePairAttributes,
    on: Context,
) -> Result<()> {
    const BITS_24: u32 = (1 << 24) - 1;
    let (served, issued) =
        (on.attributes().max_responder_resources, on.attributes().max_initiator_depth);
    let wide = |value: Option<u8>| value.map(u32::from);
    let ranges = [
        ("the destination", of.destination_queue_pair, BITS_24),
        ("the receive PSN", of.receive_psn, BITS_24),
        ("the send PSN", of.send_psn, BITS_24),
        ("the responder resources", wide(of.responder_resources), served.into()),
        ("the initiator depth", wide(of.initiator_depth), issued.into()),
        ("the minimum RNR timer", wide(of.min_rnr_timer), 31),
        ("the timeout", wide(of.timeout), 31),
        ("the retry count", wide(of.retry_count), 7),
        ("the RNR retry count", wide(of.rnr_retry_count), 7),
    ];
    for (what, value, limit) in ranges {
        at_most(verb, what, value.unwrap_or(0), limit)?;
    }
    of.port.map(|port| on.query_port(port)).transpose()?;
    of.address.map_or(Ok(()), |address| check_path(&address, verb, on))
}
