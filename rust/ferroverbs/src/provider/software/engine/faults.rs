//! Carries out injected faults. Until a domain gets one, its queue pairs know nothing of this.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::finished::Outcome;
use super::{Domain, QueuePair};
use crate::types::{Fault, Status};

/// The faults that are pending in one domain.
#[derive(Default)]
pub(super) struct PendingFaults {
    /// How many requests pass before one fails, and its status.
    failure: Option<(u64, Status)>,
    rejects: bool,
    delay: Duration,
}

/// One queue pair's view of its domain's pending faults.
pub(super) struct Faults {
    pending: Arc<Mutex<PendingFaults>>,
    /// The completions that are held back, each with when it was made.
    late: VecDeque<(Instant, Outcome)>,
    has_timer: bool,
    queue_pair: Weak<QueuePair>,
}

impl Domain {
    pub(super) fn carry_out(&self, fault: Fault) {
        let pending = self.pending.get_or_init(Arc::default);
        match (fault, &mut *pending.lock()) {
            (Fault::FailRequest { nth, status }, it) => it.failure = Some((nth - 1, status)),
            (Fault::RejectConnection, it) => it.rejects = true,
            (Fault::DelayCompletions(delay), it) => it.delay = delay,
            (Fault::DropConnections, _) => {}
        }
        for queue_pair in self.keys.queue_pairs() {
            self.introduce_faults(&queue_pair);
            match fault {
                Fault::DropConnections => queue_pair.sever(),
                Fault::DelayCompletions(_) => queue_pair.release_late(),
                _ => {}
            }
        }
    }

    pub(super) fn introduce_faults(&self, queue_pair: &QueuePair) {
        let Some(pending) = self.pending.get() else { return };
        queue_pair.lock().queues.finished.faults.get_or_insert_with(|| {
            let (pending, queue_pair) = (Arc::clone(pending), queue_pair.me.clone());
            Box::new(Faults { pending, late: VecDeque::new(), has_timer: false, queue_pair })
        });
    }
}

impl QueuePair {
    /// Whether its attempt to connect is to be rejected.
    pub(crate) fn takes_rejection(&self) -> bool {
        let faults = &self.lock().queues.finished.faults;
        faults.as_ref().is_some_and(|it| std::mem::take(&mut it.pending.lock().rejects))
    }

    fn sever(&self) {
        let mut state = self.lock();
        if let Some(mut link) = state.link.take() {
            link.sever();
            state.queues.fail(Status::RetriesExceeded);
            state.queues.hang_up(libc::ECONNRESET);
        }
    }

    fn release_late(&self) {
        let finished = &mut self.lock().queues.finished;
        finished.faults.iter_mut().for_each(|faults| faults.has_timer = false);
        finished.publish_all_due();
    }
}

impl Faults {
    /// Counts a request, and returns the status that it is to fail with.
    #[cold]
    pub(super) fn count_request(&self) -> Option<Status> {
        let failure = &mut self.pending.lock().failure;
        let (passing, status) = failure.take()?;
        *failure = passing.checked_sub(1).map(|passing| (passing, status));
        failure.is_none().then_some(status)
    }

    /// Takes in new outcomes, and leaves in their place those that have waited for long enough.
    #[cold]
    pub(super) fn delay(&mut self, outcomes: &mut Vec<Outcome>) {
        let (now, delay) = (Instant::now(), self.pending.lock().delay);
        self.late.extend(outcomes.drain(..).map(|outcome| (now, outcome)));
        let due = self.late.partition_point(|(made, _)| now - *made >= delay);
        outcomes.extend(self.late.drain(..due).map(|(_, outcome)| outcome));
        if let (Some((made, _)), Some(queue_pair)) = (self.late.front(), self.queue_pair.upgrade())
            && !std::mem::replace(&mut self.has_timer, true)
        {
            queue_pair.later(delay - (now - *made), QueuePair::release_late);
        }
    }

    pub(super) fn give_up_late(&mut self) -> impl Iterator<Item = Outcome> {
        self.late.drain(..).map(|(_, outcome)| outcome)
    }
}
