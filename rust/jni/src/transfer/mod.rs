//! How the transfer layer's objects and structs cross to Java.

mod heap_array;
mod order;
mod reports;

use ferroverbs_transfer::{Claim, Outcome, Peer, Window, Worker};
use parking_lot::Mutex;

pub(crate) use self::order::{Order, Work};
#[cfg(test)]
pub(crate) use self::reports::{Arrival, Envelope, Finished, Name};
pub(crate) use self::reports::{Reporter, window};
use crate::failure::{Failure, Result};
use crate::handles::{self, Resource};

/// A worker that Java holds.
pub(crate) struct HeldWorker {
    pub(crate) worker: Worker,
    pub(crate) reporter: Mutex<Reporter>,
    /// Kept for its capacity.
    pub(crate) outcomes: Mutex<Vec<Outcome>>,
}

impl HeldWorker {
    pub(crate) fn new(worker: Worker) -> Self {
        Self { worker, reporter: Mutex::default(), outcomes: Mutex::default() }
    }
}

impl Drop for HeldWorker {
    /// Java lets go of the requests' memory after this, though its peers may keep the worker longer.
    fn drop(&mut self) {
        self.worker.close();
        self.worker.poll(&mut Vec::new(), usize::MAX);
    }
}

/// Empty once a receive has taken it.
pub(crate) struct HeldClaim(pub(crate) Mutex<Option<Claim>>);

pub(crate) struct Windows(pub(crate) Mutex<Box<dyn Iterator<Item = Window> + Send>>);

/// Runs a call that does not block on a worker or a peer.
#[inline]
pub(crate) fn on<T: Resource, R>(handle: i64, call: impl FnOnce(&T) -> Result<R>) -> Result<R> {
    handles::with(handle, call).unwrap_or_else(|| Err(Failure::Closed("worker")))
}

/// As `on`, for what can come from one peer or, if that is zero, from any.
#[inline]
pub(crate) fn on_source<R>(
    worker: i64,
    peer: i64,
    call: impl FnOnce(&HeldWorker, Option<&Peer>) -> Result<R>,
) -> Result<R> {
    let peer = handles::get_optional::<Peer>(peer).map_err(|_| Failure::Closed("worker"))?;
    on(worker, |held| call(held, peer.as_deref()))
}
