//! Accepts sockets, and hands each on once its request has come.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::Poll;
use std::time::{Duration, Instant};

use libc::{EACCES, EMFILE, ENFILE, ENOBUFS, ENOMEM, ENOSPC, EPERM};
use parking_lot::Mutex;
use rustix::event::epoll::EventFlags;

use super::handshake::Handshake;
use crate::os::{Deadline, Reactor, Watch, weakly};

/// The most clients that have connected, and have yet to send their requests.
const MOST_SILENT: usize = 512;
/// A full listener drops a client that has been silent for so long. Otherwise new ones wait in the
/// kernel's backlog.
const GRACE: Duration = Duration::from_secs(1);
/// How long to leave clients in the backlog when this process has no room for them.
const PAUSE: Duration = Duration::from_millis(100);

/// A client whose request has come.
pub(super) struct Client<H: Handshake> {
    pub(super) socket: Arc<H::Socket>,
    pub(super) request: H::Request,
    _pending: Arc<()>,
}

/// Stops when dropped.
pub(super) struct Listener<H: Handshake>(Arc<Backlog<H>>);

struct Backlog<H: Handshake> {
    socket: Arc<H::Socket>,
    watch: Mutex<Option<Watch>>,
    /// The clients whose requests have yet to come, oldest first.
    silent: Mutex<BTreeMap<u64, Silent<H>>>,
    arrivals: AtomicU64,
    /// Each client holds a clone until it is answered, which counts them.
    pending: Arc<()>,
    timeout: Duration,
    on_request: Box<dyn Fn(Client<H>) + Send + Sync>,
    reactor: &'static Reactor,
}

struct Silent<H: Handshake> {
    watch: Watch,
    _deadline: Deadline,
    socket: Arc<H::Socket>,
    partial: H::Partial,
    pending: Arc<()>,
    since: Instant,
}

impl<H: Handshake> Listener<H> {
    /// The socket listens already. A client has the peer timeout to send its request.
    pub(super) fn start(
        medium: H,
        socket: &Arc<H::Socket>,
        on_request: impl Fn(Client<H>) + Send + Sync + 'static,
    ) -> io::Result<Self> {
        let backlog = Arc::new(Backlog {
            socket: Arc::clone(socket),
            watch: Mutex::default(),
            silent: Mutex::default(),
            arrivals: AtomicU64::new(0),
            pending: Arc::default(),
            timeout: medium.peer_timeout(),
            on_request: Box::new(on_request),
            reactor: Reactor::get()?,
        });
        let accept = weakly(Arc::downgrade(&backlog), Backlog::accept);
        backlog.watch.lock().replace(backlog.reactor.watch(socket.clone(), accept)?);
        Ok(Self(backlog))
    }
}

impl<H: Handshake> Drop for Listener<H> {
    fn drop(&mut self) {
        H::stop_listening(&self.0.socket);
        *self.0.watch.lock() = None;
    }
}

impl<H: Handshake> Backlog<H> {
    fn accept(self: &Arc<Self>) {
        if !self.take() {
            self.set_interest(EventFlags::empty());
            let resume = weakly(Arc::downgrade(self), |it| it.set_interest(EventFlags::IN));
            self.reactor.after(PAUSE, resume);
        }
    }

    fn set_interest(&self, interest: EventFlags) {
        if let Some(Err(cause)) = self.watch.lock().as_ref().map(|it| it.set_interest(interest)) {
            tracing::warn!("a listener could not pause or resume: {cause}");
        }
    }

    /// Returns whether there is room for more.
    fn take(self: &Arc<Self>) -> bool {
        let is_full = Arc::strong_count(&self.pending) > H::MOST_PENDING
            || self.silent.lock().len() >= MOST_SILENT;
        if is_full && !self.evict_oldest() {
            return false;
        }
        let taken = H::take_client(&self.socket).and_then(|it| self.await_request(it));
        // These leave the client in the backlog. Others belong to one that is gone.
        const LASTING: [i32; 7] = [EMFILE, ENFILE, ENOMEM, ENOBUFS, ENOSPC, EACCES, EPERM];
        let lasting = taken.err().filter(|it| LASTING.contains(&it.raw_os_error().unwrap_or(0)));
        lasting
            .inspect(|it| tracing::warn!("{} could not take a client: {it}", H::DEVICE))
            .is_none()
    }

    fn evict_oldest(&self) -> bool {
        let mut silent = self.silent.lock();
        let oldest = silent.first_entry().filter(|it| it.get().since.elapsed() >= GRACE);
        oldest.map(|it| it.remove()).is_some()
    }

    fn await_request(
        self: &Arc<Self>,
        (socket, partial): (H::Socket, H::Partial),
    ) -> io::Result<()> {
        let (socket, number) = (Arc::new(socket), self.arrivals.fetch_add(1, Ordering::Relaxed));
        let callback =
            |act: fn(&Self, u64)| weakly(Arc::downgrade(self), move |it| act(it, number));
        let mut silent = self.silent.lock();
        let watch = self.reactor.watch(socket.clone(), callback(Self::read))?;
        let _deadline = self.reactor.deadline(self.timeout, callback(Self::expire));
        let (pending, since) = (Arc::clone(&self.pending), Instant::now());
        silent.insert(number, Silent { watch, _deadline, socket, partial, pending, since });
        Ok(())
    }

    fn expire(&self, number: u64) {
        if self.silent.lock().remove(&number).is_some() {
            tracing::debug!("{} dropped a client that sent no request in time", H::DEVICE);
        }
    }

    fn read(&self, number: u64) {
        let mut silent = self.silent.lock();
        let read = silent.get_mut(&number).map(|it| H::read_request(&it.socket, &mut it.partial));
        if let Some(Poll::Ready(request)) = read
            && let Some(Silent { watch, socket, pending, .. }) = silent.remove(&number)
            && let Some(request) = request
        {
            drop((silent, watch));
            (self.on_request)(Client { socket, request, _pending: pending });
        }
    }
}
