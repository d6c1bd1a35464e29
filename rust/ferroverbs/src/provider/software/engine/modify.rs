//! Changes to a queue pair's state and attributes.

use super::Negotiated;
use super::queue_pair::{Handle, State};
use crate::types::transition::VERB;
use crate::types::{
    Access, During, EventKind, QueuePairAttributes, QueuePairState, Report, Result, Status,
};

impl Handle {
    /// The public layer has checked that the step exists, and has its attributes.
    pub(super) fn apply(&self, change: &QueuePairAttributes) -> Result<()> {
        use QueuePairState::*;
        let wrong_state = |why| crate::types::Error::wrong_state(VERB, why);
        let mut state = self.queue_pair.lock();
        let from = state.queues.state;
        let to = change.state.unwrap_or(from);
        if from == Error && !matches!(to, Reset | Error) {
            return Err(wrong_state("the queue pair has just failed"));
        }
        if self.rendezvous.is_none() && from != to && matches!(to, Init | ReadyToReceive) {
            return Err(wrong_state("its connection id connects this queue pair"));
        }
        let before = state.attributes;
        match to {
            Reset => {
                state.stop_link(true);
                state.reset();
            }
            Error => {
                state.stop_link(false);
                state.queues.fail(Status::Flushed);
                self.queue_pair.work(&mut state);
            }
            _ => {
                state.set(change, to);
                self.queue_pair.work(&mut state);
            }
        }
        drop(state);

        let Some(rendezvous) = &self.rendezvous else { return Ok(()) };
        match (to, change.destination_queue_pair) {
            (ReadyToReceive, Some(peer)) => {
                rendezvous.seek(&self.queue_pair, peer).during(VERB).inspect_err(|_| {
                    let mut state = self.queue_pair.lock();
                    (state.queues.state, state.attributes) = (from, before);
                })
            }
            (Reset | Error, _) => {
                rendezvous.cancel();
                Ok(())
            }
            _ => Ok(()),
        }
    }
}

impl State {
    /// Takes on what the connection manager agreed.
    pub(super) fn adopt(&mut self, negotiated: Negotiated) {
        let agreed = QueuePairAttributes {
            destination_queue_pair: Some(negotiated.peer),
            responder_resources: Some(negotiated.responder_resources),
            initiator_depth: Some(negotiated.initiator_depth),
            rnr_retry_count: Some(negotiated.rnr_retry),
            ..QueuePairAttributes::init(1, Access::REMOTE)
        };
        self.set(&agreed, QueuePairState::ReadyToSend);
    }

    fn set(&mut self, change: &QueuePairAttributes, state: QueuePairState) {
        self.attributes.apply(change);
        let (queues, now) = (&mut self.queues, &self.attributes);
        queues.state = state;
        queues.access = now.access.unwrap_or(queues.access);
        queues.negotiated = Negotiated {
            peer: now.destination_queue_pair.unwrap_or(0),
            responder_resources: now.responder_resources.unwrap_or(0),
            initiator_depth: now.initiator_depth.unwrap_or(0),
            rnr_retry: now.rnr_retry_count.unwrap_or(0),
        };
        queues.sends.initiator_depth = queues.negotiated.initiator_depth;
        queues.sends.paused = state == QueuePairState::SendQueueDrained;
        self.link.iter_mut().for_each(|link| link.reconfigure(queues));
    }

    /// Drops the link and every request, without completions.
    pub(super) fn reset(&mut self) {
        (self.link, self.attributes) = Default::default();
        let queues = &mut self.queues;
        (queues.state, queues.hung_up) = (QueuePairState::Reset, false);
        queues.reset();
        if let Some(reporter) = queues.reporter.take() {
            reporter.report(Report::new(EventKind::Disconnected, 0));
        }
    }
}
