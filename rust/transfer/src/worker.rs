//! The worker: its connections, its memory, and what concerns all of its peers.

use std::fmt;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use ferroverbs::{Context, ProtectionDomain};

use crate::engine::{Arrived, Engine};
use crate::link::Identity;
use crate::options::Limits;
use crate::space::{self, Space};
use crate::waiting::Core;
use crate::{
    Access, Details, Error, ErrorKind, Notice, Outcome, Peer, RequestId, Result, Slice,
    WorkerOptions,
};

/// One end of any number of connections, on one device.
///
/// Clones refer to the same worker, and its peers and requests keep it alive. When the last of them is
/// dropped, it is [closed](Self::close). `Send` and `Sync`.
#[derive(Clone)]
pub struct Worker(Arc<Shared>);

struct Shared {
    core: Arc<Core>,
    domain: ProtectionDomain,
    thread: Option<JoinHandle<()>>,
}

pub(crate) fn timed_out(verb: &'static str, timeout: Option<Duration>) -> Error {
    let detail = format_args!("it had not finished within {:?}", timeout.unwrap_or_default());
    Error::new(ErrorKind::TimedOut, verb, detail)
}

impl Worker {
    /// A worker on the device that the `device` setting names, or else on the first adapter, or `shm0`.
    pub fn new() -> Result<Self> {
        Self::with_options(&WorkerOptions::default())
    }

    /// A worker that is set up otherwise.
    pub fn with_options(options: &WorkerOptions) -> Result<Self> {
        let default_domain = || Context::open_default()?.create_protection_domain();
        let domain = options.domain.clone().map_or_else(default_domain, Ok)?;
        let core = Arc::new(Core::new(domain.clone(), Limits::new(options, domain.context())?)?);
        let driven = Arc::clone(&core);
        let drive = move || driven.wait(None, |engine| is_over(engine).then_some(())).unwrap_or(());
        let spawn = || std::thread::Builder::new().name("ferroverbs-worker".into()).spawn(drive);
        let thread = options.progress_thread.then(spawn).transpose();
        let thread =
            thread.map_err(|cause| Error::new(ErrorKind::System, "create worker", cause))?;
        Ok(Self(Arc::new(Shared { core, domain, thread })))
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

    /// Where to register memory, and map files, for this worker.
    pub fn domain(&self) -> &ProtectionDomain {
        &self.0.domain
    }

    /// Allocates zeroed memory that requests use in place, and that peers may put to and get from once
    /// they have its [`RemoteRegion`](crate::RemoteRegion).
    pub fn allocate(&self, len: usize) -> Result<Slice> {
        let access = Access::LOCAL_WRITE | Access::REMOTE_READ | Access::REMOTE_WRITE;
        Ok(self.domain().allocate(len, access)?.into_slice())
    }

    /// Lets peers connect to `address`, whose port may be 0, and returns where it listens.
    pub fn listen(&self, address: SocketAddr) -> Result<SocketAddr> {
        self.core().lock().listen(address)
    }

    /// The next peer that has connected, or `None` after `timeout`. Peers are served whether this is
    /// called or not.
    pub fn accept(&self, timeout: Option<Duration>) -> Result<Option<Peer>> {
        self.core().lock().look_at_connections();
        let take = |engine: &mut Engine| engine.common.newcomers.pop_front();
        Ok(self.wait_for(None, timeout, take)?.map(|identity| self.peer(identity)))
    }

    /// Connects to a worker that listens.
    pub fn connect(&self, address: SocketAddr) -> Result<Peer> {
        let peer = self.start_connect(address)?;
        peer.wait_connected(None).map(|_| peer)
    }

    /// Starts to connect. The peer can be used once [`Peer::wait_connected`] says so.
    pub fn start_connect(&self, address: SocketAddr) -> Result<Peer> {
        let identity = self.core().lock().call(address)?;
        Ok(self.peer(identity))
    }

    /// Waits for something that `from`, or any peer, may bring. It is an error if nothing more can come.
    #[inline]
    pub(crate) fn wait_for<T>(
        &self,
        from: Option<&Identity>,
        timeout: Option<Duration>,
        mut take: impl FnMut(&mut Engine) -> Option<T>,
    ) -> Result<Option<T>> {
        let ready = |engine: &mut Engine| {
            take(engine).map(Ok).or_else(|| engine.check_source(from).err().map(Err))
        };
        self.core().wait(timeout, ready).transpose()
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
        let mut engine = self.core().lock();
        let is_decided = |engine: &mut Engine| {
            engine.find_notice(from).is_some() || engine.check_source(from).is_err()
        };
        engine.wait_until(timeout, is_decided);
        let Some(Arrived { kind, id, peer, error, .. }) = engine.take_notice(from) else {
            return engine.check_source(from).map(|()| None);
        };
        Ok(Some(Notice { kind, id, peer: self.peer(peer), error }))
    }

    /// Does what work there is, without waiting, and returns whether there was any.
    #[inline]
    pub fn progress(&self) -> bool {
        self.core().lock().progress()
    }

    /// Makes progress, and appends the outcomes of up to `most` requests that were
    /// [queued](crate::Request::queue). Returns whether there was any work.
    #[inline]
    pub fn poll(&self, into: &mut Vec<Outcome>, most: usize) -> bool {
        let mut engine = self.core().lock();
        let busy = engine.common.finished.len() >= most || engine.progress();
        for _ in 0..most {
            let Some(request) = engine.common.finished.pop_front() else { break };
            into.push(self.take_outcome(&mut engine, request));
        }
        busy
    }

    /// What can be seen of a request, unless its outcome has been taken and it has ended.
    pub fn details(&self, RequestId(request): RequestId) -> Option<Details> {
        let mut engine = self.core().lock();
        let peer =
            engine.common.table.get(request)?.peer.clone().map(|identity| self.peer(identity));
        engine.details(request).map(|details| Details { peer, ..details })
    }

    /// As [`Request::cancel`](crate::Request::cancel), for one that was queued.
    pub fn cancel(&self, request: RequestId) -> bool {
        self.core().lock().cancel(request.0)
    }

    /// Whether every request of a group has finished. Then the first failure among them is given, once.
    pub fn test_group(&self, group: u32) -> Result<bool> {
        let outcome =
            self.core().wait(Some(Duration::ZERO), |engine| engine.common.group_outcome(group));
        outcome.transpose().map(|finished| finished.is_some())
    }

    /// Waits until every request of a group has finished, and gives the first failure among them.
    pub fn wait_group(&self, group: u32, timeout: Option<Duration>) -> Result<()> {
        let outcome = self.core().wait(timeout, |engine| engine.common.group_outcome(group));
        outcome.unwrap_or_else(|| Err(timed_out("wait for a group", timeout)))
    }

    /// Sets `len` bytes aside for buffered sends. Each takes its own length until it has left.
    pub fn attach_send_space(&self, len: usize) -> Result<()> {
        let bytes = space::allocate("attach space", len as u64)?;
        let space = &mut self.core().lock().common.space;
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
        let take = |engine: &mut Engine| {
            let space = &mut engine.common.space;
            space.as_ref().is_none_or(|space| space.messages == 0).then(|| space.take()?.failure)
        };
        let Some(lost) = self.core().wait(timeout, take) else { return Ok(false) };
        lost.map_or(Ok(true), Err)
    }

    /// For an event loop: has the worker's descriptor become readable when there is work, and returns how
    /// long the loop may sleep on it. That is zero if there is work now, and `None` for no limit.
    ///
    /// No thread may be blocked in one of the worker's waits meanwhile.
    pub fn arm(&self) -> Option<Duration> {
        let mut engine = self.core().lock();
        if !engine.arm() || !engine.common.finished.is_empty() {
            return Some(Duration::ZERO);
        }
        engine.longest_sleep()
    }

    /// Closes every connection as [`Peer::close`] does, and then fails the requests that are still open.
    pub fn close(&self) {
        close_within(self.core(), None);
    }

    /// For an event loop: takes [`close`](Self::close) as far as it goes without waiting, and returns
    /// whether it is complete.
    pub fn try_close(&self) -> bool {
        close_within(self.core(), Some(Duration::ZERO))
    }
}

fn is_over(engine: &Engine) -> bool {
    engine.closed.is_some() && !engine.has_links()
}

fn close_within(core: &Core, timeout: Option<Duration>) -> bool {
    let cause = Error::new(ErrorKind::Closed, "transfer", "the worker is closed");
    core.lock().begin_closing_all(cause.clone());
    core.wait(timeout, |engine| is_over(engine).then(|| engine.shut_down(&cause))).is_some()
}

impl Drop for Shared {
    fn drop(&mut self) {
        close_within(&self.core, None);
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
        f.debug_tuple("Worker").field(&self.domain().context().name()).finish()
    }
}
