//! The worker: its connections, its memory, and what concerns all of its peers.

use std::fmt;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;
use std::time::Duration;

use ferroverbs::{Context, ProtectionDomain};

use super::{Details, Notice, Outcome, Peer};
use crate::engine::Engine;
use crate::protocol::{Arrived, Identity, Origin, PeerKey, Topic};
use crate::types::space::{self, Space};
use crate::types::{Access, Error, ErrorKind, RequestId, Result, Slice, WorkerOptions};
use crate::waiting::Core;

/// One end of any number of connections, on one device.
///
/// Clones refer to the same worker, and its peers and requests keep it alive. When the last of them is
/// dropped, it is [closed](Self::close). `Send` and `Sync`.
#[derive(Clone)]
pub struct Worker(Arc<Shared>);

struct Shared {
    core: Arc<Core>,
    domain: OnceLock<ProtectionDomain>,
    thread: Option<JoinHandle<()>>,
}

pub(crate) fn timed_out(verb: &'static str, timeout: Option<Duration>) -> Error {
    let timeout = timeout.unwrap_or_default();
    Error::new(ErrorKind::TimedOut, verb, format_args!("it had not finished within {timeout:?}"))
}

impl Worker {
    /// A worker on the device that the `device` setting names, or else on the one that serves its first
    /// listen or connect. It has the [default](Context::open_default) one if that is a wildcard, or if its
    /// [domain](Self::domain) is asked for or memory allocated before.
    pub fn new() -> Result<Self> {
        Self::with_options(&WorkerOptions::default())
    }

    /// A worker that is set up otherwise.
    pub fn with_options(options: &WorkerOptions) -> Result<Self> {
        let core = Core::new(options)?;
        let driven = Arc::clone(&core);
        let drive = move || driven.lock().wait_until(Topic::Closed, None);
        let spawn = || std::thread::Builder::new().name("ferroverbs-worker".into()).spawn(drive);
        let thread = options.progress_thread.then(spawn).transpose();
        let thread =
            thread.map_err(|cause| Error::new(ErrorKind::System, "create worker", cause))?;
        Ok(Self(Arc::new(Shared { core, domain: OnceLock::new(), thread })))
    }

    /// Two new workers with progress threads, connected over the embedded device of this name, for
    /// tests. Each of the two peers is one worker's view of the other.
    pub fn pair(device: &str) -> Result<(Peer, Peer)> {
        let create = || {
            let domain = Some(Context::open(device)?.create_protection_domain()?);
            Self::with_options(&WorkerOptions {
                domain,
                progress_thread: true,
                ..Default::default()
            })
        };
        let server = create()?;
        let to_server = create()?.connect(server.listen((Ipv4Addr::LOCALHOST, 0).into())?)?;
        Ok((to_server, server.accept(None)?.expect("the wait has no limit")))
    }

    #[inline]
    pub(crate) fn core(&self) -> &Core {
        &self.0.core
    }

    #[inline]
    pub(crate) fn peer(&self, identity: Arc<Identity>) -> Peer {
        Peer { worker: self.clone(), identity }
    }

    /// Where to register memory, and map files, for this worker. It stays on that device from then on.
    pub fn domain(&self) -> &ProtectionDomain {
        self.0.domain.get_or_init(|| self.core().lock().keep_device().clone())
    }

    /// Allocates zeroed memory that requests use in place, and that peers may put to and get from once
    /// they have its [`RemoteRegion`](crate::RemoteRegion), which opens all of it.
    pub fn allocate(&self, len: usize) -> Result<Slice> {
        let access = Access::LOCAL_WRITE | Access::REMOTE_READ | Access::REMOTE_WRITE;
        Ok(self.domain().allocate(len, access)?.into_slice())
    }

    /// As [`allocate`](Self::allocate), with no remote rights. Peers reach only the ranges that are
    /// [shared](Slice::share).
    pub fn allocate_private(&self, len: usize) -> Result<Slice> {
        Ok(self.domain().allocate(len, Access::LOCAL_WRITE)?.into_slice())
    }

    /// Lets peers connect to `address`, whose port may be 0, and returns where it listens.
    pub fn listen(&self, address: SocketAddr) -> Result<SocketAddr> {
        self.core().lock().listen(address)
    }

    /// The next peer that has connected, or `None` after `timeout`. Peers are served whether this is
    /// called or not: the [options](WorkerOptions::secret) say who may be one.
    pub fn accept(&self, timeout: Option<Duration>) -> Result<Option<Peer>> {
        let mut engine = self.core().lock();
        engine.look_at_connections();
        match engine.wait_for(Topic::Newcomer, timeout, |engine| engine.connections.take_newcomer())
        {
            Some(identity) => Ok(Some(self.peer(identity))),
            None => engine.protocol.check_source(None).map(|()| None),
        }
    }

    /// Connects to a worker that listens.
    pub fn connect(&self, address: SocketAddr) -> Result<Peer> {
        self.connect_within(address, None)
    }

    /// As [`connect`](Self::connect), with a timeout in place of the worker's.
    pub fn connect_within(
        &self,
        address: SocketAddr,
        timeout: impl Into<Option<Duration>>,
    ) -> Result<Peer> {
        let identity = self.core().lock().call(address, timeout.into(), Origin::BlockingCall)?;
        let peer = self.peer(identity);
        peer.wait_connected(None).map(|_| peer)
    }

    /// Starts to connect. The peer can be used once [`Peer::wait_connected`] or its [event](Self::next_event)
    /// says so.
    pub fn start_connect(&self, address: SocketAddr) -> Result<Peer> {
        let identity = self.core().lock().call(address, None, Origin::StartedCall)?;
        Ok(self.peer(identity))
    }

    /// The next local or remote id, of any peer, or `None` after `timeout`.
    #[inline]
    pub fn probe(&self, timeout: Option<Duration>) -> Result<Option<Notice>> {
        self.probe_from(None, timeout)
    }

    #[inline]
    pub(crate) fn probe_from(
        &self,
        from: Option<&Identity>,
        timeout: Option<Duration>,
    ) -> Result<Option<Notice>> {
        let topic = Topic::Notice(PeerKey::of(from));
        let notice = self.core().lock().wait_for(topic, timeout, |engine| engine.take_notice(from));
        let name =
            |Arrived { kind, id, peer, error }| Notice { kind, id, peer: self.peer(peer), error };
        Ok(notice.transpose()?.map(name))
    }

    /// Does what work there is, without waiting, and returns whether there was any.
    #[inline]
    pub fn progress(&self) -> bool {
        self.core().lock().poll()
    }

    /// Makes progress, and appends the outcomes of up to `most` requests that were
    /// [queued](crate::Request::queue). Returns whether there was any work.
    #[inline]
    pub fn poll(&self, into: &mut Vec<Outcome>, most: usize) -> bool {
        let mut engine = self.core().lock();
        let busy = engine.protocol.requests.finished.len() >= most || engine.poll();
        for _ in 0..most {
            let Some(request) = engine.protocol.requests.finished.pop_front() else { break };
            into.push(self.take_outcome(&mut engine, request));
        }
        busy
    }

    /// What can be seen of a request, unless its outcome has been taken and it has ended.
    pub fn details(&self, RequestId(request): RequestId) -> Option<Details> {
        let engine = self.core().lock();
        let peer = engine
            .protocol
            .requests
            .table
            .get(request)?
            .peer
            .clone()
            .map(|identity| self.peer(identity));
        Details::of(&engine, request).map(|details| Details { peer, ..details })
    }

    /// As [`Request::cancel`](crate::Request::cancel), for one that was queued.
    pub fn cancel(&self, request: RequestId) -> bool {
        self.core().lock().cancel(request.0)
    }

    /// Whether every request of a group has finished. Then the first failure among them is given, once.
    pub fn test_group(&self, group: u32) -> Result<bool> {
        let outcome = self.group_outcome(group, Some(Duration::ZERO));
        outcome.transpose().map(|finished| finished.is_some())
    }

    /// Waits until every request of a group has finished, and gives the first failure among them.
    pub fn wait_group(&self, group: u32, timeout: Option<Duration>) -> Result<()> {
        self.group_outcome(group, timeout)
            .unwrap_or_else(|| Err(timed_out("wait for a group", timeout)))
    }

    fn group_outcome(&self, group: u32, timeout: Option<Duration>) -> Option<Result<()>> {
        let take = |engine: &mut Engine| engine.protocol.requests.group_outcome(group);
        self.core().lock().wait_for(Topic::Group(group), timeout, take)
    }

    /// Sets `len` bytes aside for buffered sends. Each takes its own length until it has left.
    pub fn attach_send_space(&self, len: usize) -> Result<()> {
        let bytes = space::allocate("attach space", len as u64)?;
        let mut engine = self.core().lock();
        let space = &mut engine.protocol.requests.space;
        if space.is_some() {
            return Err(Error::new(
                ErrorKind::WrongState,
                "attach space",
                "space is attached already",
            ));
        }
        *space = Some(Space::new(bytes));
        Ok(())
    }

    /// Waits until every buffered message has left, and frees the space. Gives the cause if one was
    /// lost, and `false` after `timeout`, when the space stays attached.
    pub fn detach_send_space(&self, timeout: Option<Duration>) -> Result<bool> {
        let outcome = self.core().lock().wait_for(Topic::Space, timeout, Engine::try_detach);
        outcome.transpose().map(|detached| detached.is_some())
    }

    /// For an event loop: has the worker's descriptor become readable when there is work, and returns how
    /// long the loop may sleep on it. That is zero if there is work now, and `None` for no limit.
    ///
    /// No thread may be blocked in one of the worker's waits meanwhile.
    pub fn arm(&self) -> Option<Duration> {
        let mut engine = self.core().lock();
        if !engine.arm_for_event_loop() || !engine.protocol.requests.finished.is_empty() {
            return Some(Duration::ZERO);
        }
        engine.longest_sleep()
    }

    /// Closes every connection as [`Peer::close`] does, and then fails the requests that are still open.
    ///
    /// It is an error if anything that was reported as sent may be lost, with these connections or with
    /// earlier ones, unless another error has told of that. The worker is closed either way.
    pub fn close(&self) -> Result<()> {
        close_within(self.core(), None)
    }

    /// As [`close`](Self::close), with a timeout in place of the worker's.
    pub fn close_within(&self, timeout: Duration) -> Result<()> {
        close_within(self.core(), Some(timeout))
    }

    /// For an event loop: takes [`close`](Self::close) as far as it goes without waiting, and returns
    /// whether it is complete. That call then gives the outcome at once.
    pub fn try_close(&self) -> bool {
        let mut engine = self.core().lock();
        engine.begin_closing_all(None);
        engine.wait_until(Topic::Closed, Some(Duration::ZERO));
        engine.holds(Topic::Closed)
    }
}

fn close_within(core: &Core, timeout: Option<Duration>) -> Result<()> {
    let mut engine = core.lock();
    engine.begin_closing_all(timeout);
    engine.wait_until(Topic::Closed, None);
    let (outcome, hook) = (engine.finish_close(), engine.state.hook.take());
    // What the hook holds may take the lock when it is dropped.
    drop((engine, hook));
    outcome
}

impl Drop for Shared {
    fn drop(&mut self) {
        // Each loss was logged when it was found.
        let _ = close_within(&self.core, None);
        // A waker that held the last handle is dropped on that very thread.
        if let Some(thread) =
            self.thread.take().filter(|it| it.thread().id() != std::thread::current().id())
        {
            let _ = thread.join();
        }
    }
}

impl AsFd for Worker {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.core().descriptor()
    }
}

impl PartialEq for Worker {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Worker {}

impl fmt::Debug for Worker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Worker").finish_non_exhaustive()
    }
}
