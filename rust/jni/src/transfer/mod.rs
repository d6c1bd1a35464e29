//! How the transfer layer's objects and structs cross to Java.

/// The variant that Java knows by this number.
macro_rules! variant {
    ($code:expr, $type:ident [$($name:ident),+]) => {
        [$($type::$name),+].into_iter().find(|it| *it as i64 == $code)
    };
}

pub(crate) mod exchange;
mod heap_array;
mod order;
pub(crate) mod reports;

use std::sync::atomic::AtomicI64;
use std::time::Duration;

use ferroverbs_transfer::{Peer, Window, Worker};
use parking_lot::Mutex;

pub(crate) use self::exchange::Exchange;
pub(crate) use self::order::gather;
#[cfg(test)]
pub(crate) use self::{
    exchange::{Collect, Header, TopicKind},
    order::{Job, Order},
    reports::{Arrival, Finished, Name},
};
use crate::failure::{Failure, Result};
use crate::handles::{self, Resource};

/// What has come of an attempt to cancel a request.
pub(crate) enum Cancellation {
    Done,
    /// It goes on.
    TooLate,
    /// It has its outcome.
    Ended,
}

/// A worker that Java holds.
pub(crate) struct BoundWorker {
    pub(crate) worker: Worker,
    /// How often a thread was interrupted that slept on the worker, or was about to.
    pub(crate) interrupts: AtomicI64,
}

impl BoundWorker {
    pub(crate) fn new(worker: Worker) -> Self {
        // From here on the worker knows that its outcomes are Java's to take.
        drop(worker.bind(0));
        Self { worker, interrupts: AtomicI64::new(0) }
    }
}

impl Drop for BoundWorker {
    /// Java lets go of the requests' memory after this, though its peers may keep the worker longer.
    fn drop(&mut self) {
        // Each loss was logged when it was found.
        let _ = self.worker.close();
        self.worker.poll(&mut Vec::new(), usize::MAX);
    }
}

pub(crate) struct Windows(pub(crate) Mutex<Box<dyn Iterator<Item = Window> + Send>>);

/// The greatest number is no limit, or for connecting and closing the worker's own.
#[inline]
pub(crate) fn timeout(nanos: i64) -> Option<Duration> {
    (nanos != i64::MAX).then(|| Duration::from_nanos(nanos as u64))
}

/// Runs a call that does not sleep on a worker or a peer.
#[inline]
pub(crate) fn on<T: Resource, R>(handle: i64, call: impl FnOnce(&T) -> Result<R>) -> Result<R> {
    handles::with(handle, call).unwrap_or_else(|| Err(Failure::Closed("worker")))
}

/// As `on`, for what can come from one peer or, if that is zero, from any.
#[inline]
pub(crate) fn on_source<R>(
    worker: i64,
    peer: i64,
    call: impl FnOnce(&Worker, Option<&Peer>) -> Result<R>,
) -> Result<R> {
    match peer {
        0 => on(worker, |held: &BoundWorker| call(&held.worker, None)),
        _ => on(peer, |peer: &Peer| call(peer.worker(), Some(peer))),
    }
}
