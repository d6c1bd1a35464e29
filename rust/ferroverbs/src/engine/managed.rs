//! A connection id's hold on the queue pair that it made.

use std::sync::{Arc, Weak};

use super::{Handle, QueuePair};
use crate::cm::{EventKind, REJECTED_BY_PEER, Report};
use crate::provider::{self, QueuePairPlan, own};
use crate::{Error, ErrorKind, Result};

#[derive(Default)]
pub(crate) struct Managed(Weak<QueuePair>);

impl Managed {
    pub(crate) fn create(
        &mut self,
        domain: &dyn provider::Domain,
        plan: &QueuePairPlan<'_>,
    ) -> Result<Box<dyn provider::QueuePair>> {
        let handle = Handle::new(own(domain), plan, None)?;
        self.0 = Arc::downgrade(&handle.queue_pair);
        Ok(Box::new(handle))
    }

    /// The queue pair, if it has been neither connected, failed nor closed.
    pub(crate) fn connectable(&self, verb: &'static str) -> Result<Arc<QueuePair>> {
        const GONE: &str = "the id's queue pair was destroyed or has failed";
        let queue_pair = self.0.upgrade().filter(|queue_pair| queue_pair.is_connectable());
        queue_pair.ok_or_else(|| Error::new(ErrorKind::WrongState, verb, GONE))
    }

    /// The event that an injected fault puts in place of this attempt to connect.
    pub(crate) fn injected_rejection(&self) -> Option<Report> {
        self.0.upgrade()?.takes_rejection().then(|| Report {
            cause: Some("the rejection was injected".to_owned()),
            ..Report::new(EventKind::Rejected, REJECTED_BY_PEER)
        })
    }

    /// Flushes it, as its attempt to connect has failed.
    pub(crate) fn abandon(&self) {
        self.0.upgrade().inspect(|queue_pair| queue_pair.abandon());
    }

    pub(crate) fn disconnect(&self) {
        self.0.upgrade().inspect(|queue_pair| queue_pair.disconnect());
    }
}
