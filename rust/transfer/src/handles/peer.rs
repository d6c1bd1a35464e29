//! One worker's view of another, and its puts and gets.

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use super::{Notice, Request, Worker};
use crate::engine::{Identified, Work};
use crate::protocol::{Identity, Topic};
use crate::types::{Buffer, Direction, Error, Id, Plan, RemoteRegion, Result, TransferOptions};

/// A worker's connection to another. Clones refer to the same one, and dropping them leaves it open.
///
/// `Send` and `Sync`.
#[derive(Clone)]
pub struct Peer {
    pub(crate) worker: Worker,
    pub(crate) identity: Arc<Identity>,
}

impl Identified for Peer {
    #[inline]
    fn identity(&self) -> &Arc<Identity> {
        &self.identity
    }
}

impl Peer {
    /// The worker on this side.
    pub fn worker(&self) -> &Worker {
        &self.worker
    }

    /// The other end's address.
    pub fn address(&self) -> SocketAddr {
        self.identity.address
    }

    /// A number that no other peer of this worker has, had or will have.
    pub fn id(&self) -> u64 {
        self.identity.key.serial()
    }

    /// A number below the worker's maximum of peers, for arrays. A later peer may get it once this has gone.
    pub fn index(&self) -> usize {
        self.identity.key.index()
    }

    /// Why the connection has ended, if the worker has noticed that it has.
    pub fn failure(&self) -> Option<Error> {
        self.identity.ended.get().cloned()
    }

    /// Whether the connection was made within `timeout`. It is an error if it never will be.
    pub fn wait_connected(&self, timeout: Option<Duration>) -> Result<bool> {
        let mut engine = self.worker.core().lock();
        engine.wait_until(Topic::Connected(self.identity.key), timeout);
        match self.identity.opened.get() {
            Some(()) => Ok(true),
            None => engine.protocol.check_source(Some(&self.identity)).map(|()| false),
        }
    }

    /// Writes to the peer's memory. It has finished once the buffer can be used again, which on iWARP may
    /// be before the bytes are placed: the remote id is the proof of that.
    #[inline]
    pub fn put(
        &self,
        from: impl Into<Buffer>,
        to: &RemoteRegion,
        transfer: &TransferOptions,
    ) -> Request {
        Request::start(
            &self.worker,
            Work::Transfer(Direction::Put, self, to, transfer),
            from.into(),
        )
    }

    /// Reads the peer's memory. It has finished once the data is in the buffer.
    #[inline]
    pub fn get(
        &self,
        into: impl Into<Buffer>,
        from: &RemoteRegion,
        transfer: &TransferOptions,
    ) -> Request {
        Request::start(
            &self.worker,
            Work::Transfer(Direction::Get, self, from, transfer),
            into.into(),
        )
    }

    /// A put of no bytes: the peer gets `id`, after those of all earlier puts.
    pub fn notify(&self, id: impl Into<Id>) -> Request {
        self.put(Buffer::default(), &RemoteRegion::default(), &TransferOptions::new().remote_id(id))
    }

    /// How a put or get with these arguments would be carried out.
    pub fn explain(
        &self,
        direction: Direction,
        buffer: &Buffer,
        remote: &RemoteRegion,
        transfer: &TransferOptions,
    ) -> Result<Plan> {
        let limits = self.worker.core().lock().resources.limits;
        let (planner, _) = transfer.plan(direction, buffer, remote, &limits)?;
        Ok(Plan { planner, displacement: transfer.displacement })
    }

    /// The next local or remote id of this peer, or `None` after `timeout`. It is an error if the peer has
    /// gone and none is left.
    #[inline]
    pub fn probe(&self, timeout: Option<Duration>) -> Result<Option<Notice>> {
        self.worker.probe_from(Some(&self.identity), timeout)
    }

    /// Starts to close the connection. [`failure`](Self::failure) tells when it has ended.
    pub fn start_close(&self) {
        self.worker.core().lock().begin_close(&self.identity, None);
    }

    /// Ends the connection, once what has finished here has reached the peer, buffered messages included.
    /// It is an error if that takes longer than the worker's timeout, or if any of it may be lost.
    ///
    /// Open requests fail. The peer's messages and ids that the program has not taken are discarded.
    pub fn close(&self) -> Result<()> {
        self.close_within(None)
    }

    /// As [`close`](Self::close), with a timeout in place of the worker's.
    pub fn close_within(&self, timeout: impl Into<Option<Duration>>) -> Result<()> {
        let mut engine = self.worker.core().lock();
        engine.begin_close(&self.identity, timeout.into());
        engine.wait_until(Topic::Ended(self.identity.key), None);
        self.identity.close_outcome()
    }
}

impl PartialEq for Peer {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.identity, &other.identity)
    }
}

impl Eq for Peer {}

impl std::hash::Hash for Peer {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.id().hash(state);
    }
}

impl fmt::Debug for Peer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Peer").field("id", &self.id()).field("address", &self.address()).finish()
    }
}
