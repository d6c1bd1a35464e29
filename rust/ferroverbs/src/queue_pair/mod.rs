//! Queue pairs: creating, changing and closing them.

mod admission;
mod attributes;
mod opcode;
mod options;
mod post;
mod refusal;
mod request;
mod transition;

use std::fmt;
use std::sync::Arc;

use admission::Rules;
pub(crate) use admission::post_admitted;
pub use attributes::{QueuePairAttributes, QueuePairState};
pub use opcode::{Opcode, SendFlags};
pub use options::{QueueLimits, QueuePairOptions, QueuePairType};
pub use refusal::{Refusal, Refused};
pub(crate) use request::{Owning, gather};
pub use request::{ReceiveRequest, SendRequest};
#[cfg(feature = "hardware")]
pub(crate) use transition::Given;

use crate::completion::{Line, SharedCompletionQueue};
use crate::provider::{self, QueuePairPlan};
use crate::{ProtectionDomain, ResourceId, Result, SharedReceiveQueue, Slice, dispatch};

/// A send queue and a receive queue (`ibv_qp`). Dropping it ends its connection.
///
/// `Send` and `Sync`: any threads may post at once.
pub struct QueuePair {
    // Declared first, so that the device lets go before the slices and the parents do.
    provider: dispatch::QueuePair,
    sends: Account,
    receives: Account,
    rules: Rules,
    id: ResourceId,
    shared_queue: Option<SharedReceiveQueue>,
    domain: ProtectionDomain,
}

/// Where one work queue's requests are held while they are posted.
struct Account {
    queue: Arc<SharedCompletionQueue>,
    line: Line,
}

impl Account {
    fn open(queue: &Arc<SharedCompletionQueue>) -> Self {
        Self { queue: Arc::clone(queue), line: queue.ledger.lock().open() }
    }

    /// Only for a queue pair that the device has let go of.
    fn reclaim(&self) -> impl Iterator<Item = Slice> + use<> {
        let held = self.queue.ledger.lock().reclaim(self.line);
        held.into_iter().flat_map(|held| held.slices)
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        self.reclaim().for_each(drop);
        self.queue.ledger.lock().close(self.line);
    }
}

impl ProtectionDomain {
    /// Creates a queue pair in the reset state, to be connected with [`QueuePair::modify`] (`ibv_create_qp`).
    ///
    /// Most programs use [`ConnectionId::create_queue_pair`](crate::cm::ConnectionId::create_queue_pair).
    pub fn create_queue_pair(&self, options: QueuePairOptions<'_>) -> Result<QueuePair> {
        QueuePair::create(self, options, |plan| self.provider().create_queue_pair(plan))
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
            rules: Rules::new(domain.context().attributes(), options.kind, provider.limits()),
            provider: provider.into(),
            sends: Account::open(options.send_completions.shared()),
            receives: Account::open(options.receive_completions.shared()),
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
        self.rules.kind
    }

    /// The limits that the device granted, which may be more than was asked for.
    pub fn limits(&self) -> QueueLimits {
        self.rules.limits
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

    /// Applies the attributes that `change` gives, usually with a new state (`ibv_modify_qp`).
    ///
    /// A refusal names the attributes that the step lacks and those that it forbids.
    pub fn modify(&self, change: &QueuePairAttributes) -> Result<()> {
        let from = self.state()?;
        transition::check(self.kind(), from, change)?;
        change.check_ranges(self.domain.context())?;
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

impl fmt::Debug for QueuePair {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("QueuePair").field("number", &self.number()).finish_non_exhaustive()
    }
}
