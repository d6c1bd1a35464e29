//! A queue pair's life: creation, connection and closing.

use std::io;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Weak};

use smallvec::{SmallVec, smallvec};

use super::completion_queue::{self, CompletionQueue};
use super::finished::Finished;
use super::receive_queue::ReceiveQueue;
use super::scheduler::{Event, Scheduler};
use super::send_queue::SendQueue;
use super::shared_queue::SharedQueue;
use super::watchdog::Watchdog;
use super::{Domain, Keys, Link, Negotiated, Rendezvous, WorkQueues};
use crate::os::{Guard, Lease, Lock, Reactor};
use crate::provider::{self, QueuePairPlan, Reporter, own};
use crate::types::{
    Access, During, QueueLimits, QueuePairAttributes, QueuePairState, Report, Result, Served,
    Status, at_most, settings,
};

const MAX_INLINE: u32 = 1024;
/// Numbers from here up belong to queue pairs that are connected by hand, and are unique on the host.
pub(crate) const FIRST_MANUAL_NUMBER: u32 = 1 << 23;

pub(crate) struct QueuePair {
    state: Lock<State>,
    /// Cleared by pollers, and counted up by the takeover to see whether they are still there.
    pub(super) idle_rounds: AtomicU32,
    /// Its one or two completion queues.
    pub(super) completion_queues: SmallVec<[Arc<CompletionQueue>; 2]>,
    pub(super) me: Weak<Self>,
    pub(crate) reactor: &'static Reactor,
    /// For its timers and its takeover.
    _lease: Lease,
    pub(crate) number: u32,
}

pub(super) struct State {
    pub(super) queues: WorkQueues,
    pub(super) link: Option<Box<dyn Link>>,
    pub(super) scheduler: Scheduler,
    pub(super) watchdog: Watchdog,
    /// What was set, for queries.
    pub(super) attributes: QueuePairAttributes,
}

/// Letting go of it shows the completions that were made meanwhile.
pub(super) struct Locked<'a>(Guard<'a, State>);

impl Drop for Locked<'_> {
    fn drop(&mut self) {
        self.0.queues.finished.publish();
    }
}

impl Deref for Locked<'_> {
    type Target = State;

    fn deref(&self) -> &State {
        &self.0
    }
}

impl DerefMut for Locked<'_> {
    fn deref_mut(&mut self) -> &mut State {
        &mut self.0
    }
}

impl QueuePair {
    pub(super) fn lock(&self) -> Locked<'_> {
        Locked(self.state.lock())
    }

    pub(super) fn lock_if_free(&self) -> Option<Locked<'_>> {
        self.state.try_lock().map(Locked)
    }

    /// Whether it has been neither connected, failed nor closed.
    pub(crate) fn is_connectable(&self) -> bool {
        self.lock().queues.state == QueuePairState::Init
    }

    /// Starts the connection manager's connection, and reports `established` before anything can end it.
    pub(crate) fn connect(
        &self,
        negotiated: Negotiated,
        reporter: &Arc<dyn Reporter>,
        established: Report,
        link: impl FnOnce() -> io::Result<Box<dyn Link>>,
    ) -> io::Result<()> {
        let mut state = self.lock();
        if state.queues.state != QueuePairState::Init {
            return Err(io::Error::other("the queue pair was destroyed or has failed"));
        }
        state.link = Some(link()?);
        state.adopt(negotiated);
        state.queues.reporter = Some(Arc::clone(reporter));
        reporter.report(established);
        self.handle(&mut state, Event::Driven);
        Ok(())
    }

    /// Gives a queue pair that is connected by hand its link, if it still seeks `peer`.
    pub(crate) fn attach(
        &self,
        peer: u32,
        link: impl FnOnce() -> io::Result<Box<dyn Link>>,
    ) -> io::Result<()> {
        let mut state = self.lock();
        let seeking = state.attributes.destination_queue_pair == Some(peer)
            && state.queues.state != QueuePairState::Error;
        if seeking && state.link.is_none() {
            let mut link = link()?;
            link.reconfigure(&state.queues);
            state.link = Some(link);
            self.handle(&mut state, Event::Driven);
        }
        Ok(())
    }

    /// Ends the connection manager's connection, if there is one.
    pub(crate) fn disconnect(&self) {
        let mut state = self.lock();
        if state.queues.is_managed() {
            state.stop_link(true);
            state.queues.hang_up(0);
            state.link = None;
        }
    }

    /// Flushes a queue pair whose attempt to connect has failed.
    pub(crate) fn abandon(&self) {
        self.lock().queues.fail(Status::Flushed);
    }
}

impl State {
    pub(super) fn stop_link(&mut self, disconnecting: bool) {
        if let Some(link) = &mut self.link {
            link.stop(&mut self.queues, disconnecting);
        }
    }
}

/// The owner of a queue pair. Other references to that outlive it only as an empty shell.
pub(crate) struct Handle {
    pub(crate) queue_pair: Arc<QueuePair>,
    pub(super) rendezvous: Option<Box<dyn Rendezvous>>,
    limits: QueueLimits,
}

impl Handle {
    /// Without a rendezvous it is the connection manager's, and starts ready to take receives.
    pub(crate) fn new(
        domain: &Domain,
        plan: &QueuePairPlan<'_>,
        rendezvous: Option<Box<dyn Rendezvous>>,
    ) -> Result<Self> {
        static CREATED: AtomicU32 = AtomicU32::new(0);
        let limits = plan.limits;
        at_most("create queue pair", "the inline size", limits.inline_bytes, MAX_INLINE)?;
        let watchdog = Watchdog::new(settings::peer_timeout()?);
        let _lease = domain.device.reactor.lease().during("create queue pair")?;
        let number = match &rendezvous {
            Some(rendezvous) => rendezvous.number(),
            None => 1 + CREATED.fetch_add(1, Ordering::Relaxed) % (FIRST_MANUAL_NUMBER - 1),
        };
        let [sends, receives] = [plan.send_queue, plan.receive_queue]
            .map(|queue| &own::<completion_queue::Handle>(queue).0);
        let mut completion_queues: SmallVec<_> = smallvec![Arc::clone(sends), Arc::clone(receives)];
        completion_queues.dedup_by(|a, b| Arc::ptr_eq(a, b));
        let (state, access) = match rendezvous {
            Some(_) => (QueuePairState::Reset, Access::empty()),
            None => (QueuePairState::Init, Access::REMOTE),
        };
        let queue_pair = Arc::new_cyclic(|me: &Weak<QueuePair>| {
            let shared =
                plan.shared_queue.map(|it| (own::<Arc<SharedQueue>>(it).clone(), me.clone()));
            let depths = [limits.send_depth, limits.receive_depth];
            let queues = WorkQueues {
                sends: SendQueue::new(plan.signal_all),
                receives: ReceiveQueue::new(shared),
                finished: Finished::new(depths, [sends, receives], number),
                keys: Keys::new(&domain.keys, plan.id),
                negotiated: Negotiated::default(),
                access,
                state,
                reporter: None,
                hung_up: false,
                served: Served::default(),
                id: plan.id,
                number,
                events: &domain.device.events,
            };
            let (scheduler, attributes) = (Scheduler::NEW, Default::default());
            QueuePair {
                state: Lock::new(State { queues, link: None, scheduler, watchdog, attributes }),
                idle_rounds: AtomicU32::new(1),
                completion_queues,
                me: me.clone(),
                reactor: domain.device.reactor,
                _lease,
                number,
            }
        });
        domain.keys.queue_pairs.lock().insert(plan.id, Arc::downgrade(&queue_pair));
        domain.introduce_faults(&queue_pair);
        queue_pair.completion_queues.iter().for_each(|queue| queue.join(&queue_pair));
        Ok(Self { queue_pair, rendezvous, limits })
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        let mut state = self.queue_pair.lock();
        state.stop_link(true);
        state.reset();
        state.queues.keys.table.queue_pairs.lock().remove(&state.queues.id);
        drop(state);
        self.queue_pair.completion_queues.iter().for_each(|queue| queue.leave(&self.queue_pair));
    }
}

impl provider::QueuePair for Handle {
    fn number(&self) -> u32 {
        self.queue_pair.number
    }

    fn limits(&self) -> QueueLimits {
        self.limits
    }

    fn served(&self) -> Option<Served> {
        Some(self.queue_pair.lock().queues.served)
    }

    #[allow(unsafe_code)]
    unsafe fn release_receive_pages(&self) {
        // SAFETY: the caller's promise, and nothing is placed while the lock is held.
        unsafe { self.queue_pair.lock().queues.receives.release_pages() }
    }

    fn modify(&self, change: &QueuePairAttributes) -> Result<()> {
        self.apply(change)
    }

    fn query(&self) -> Result<QueuePairAttributes> {
        let state = self.queue_pair.lock();
        Ok(QueuePairAttributes { state: Some(state.queues.state), ..state.attributes })
    }
}
