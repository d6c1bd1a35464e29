//! Accepts sockets, and hands each on once its MPA request has come.

use std::collections::BTreeMap;
use std::io;
use std::net::{Shutdown, SocketAddr};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use iwarp::{Greeting, Role};
use parking_lot::Mutex;
use socket2::Socket;

use super::handshake::{self, Awaited, NO_MARKERS};
use super::socket::ip_address;
use crate::os::{Acceptor, Deadline, Reactor, Watch};

/// The most clients that are neither accepted nor rejected. Further ones push out those that have
/// not greeted within `GRACE`, or else wait in the kernel's backlog.
const MOST_PENDING: usize = 512;
const GRACE: Duration = Duration::from_secs(1);

/// A client whose request has come.
pub(super) struct Visitor {
    pub(super) socket: Arc<Socket>,
    pub(super) peer: SocketAddr,
    pub(super) request: Greeting,
    /// Counts it as pending.
    _seat: Arc<()>,
}

/// Stops when dropped.
pub(super) struct Listener {
    lobby: Arc<Lobby>,
    _acceptor: Acceptor,
}

struct Lobby {
    socket: Arc<Socket>,
    /// The clients that have yet to greet, oldest first.
    silent: Mutex<BTreeMap<u64, Silent>>,
    arrivals: AtomicU64,
    seats: Arc<()>,
    deadline: Duration,
    welcome: Box<dyn Fn(Visitor) + Send + Sync>,
    reactor: &'static Reactor,
}

struct Silent {
    _watch: Watch,
    _deadline: Deadline,
    socket: Arc<Socket>,
    peer: SocketAddr,
    request: Awaited,
    seat: Arc<()>,
    since: Instant,
}

impl Listener {
    /// A client has until `deadline` to greet.
    pub(super) fn start(
        socket: &Arc<Socket>,
        deadline: Duration,
        welcome: impl Fn(Visitor) + Send + Sync + 'static,
    ) -> io::Result<Self> {
        socket.set_reuse_address(true)?;
        socket.listen(libc::SOMAXCONN)?;
        let lobby = Arc::new(Lobby {
            socket: Arc::clone(socket),
            silent: Mutex::default(),
            arrivals: AtomicU64::new(0),
            seats: Arc::default(),
            deadline,
            welcome: Box::new(welcome),
            reactor: Reactor::get()?,
        });
        let weak = Arc::downgrade(&lobby);
        let take = move || weak.upgrade().is_none_or(|lobby| lobby.take());
        Ok(Self { lobby, _acceptor: Acceptor::start(socket.clone(), take)? })
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        // A callback may keep the socket open a little longer, and the port must be free now.
        let _ = self.lobby.socket.shutdown(Shutdown::Both);
    }
}

impl Lobby {
    /// Returns whether there is room for more.
    fn take(self: &Arc<Self>) -> bool {
        if Arc::strong_count(&self.seats) > MOST_PENDING && !self.evict_oldest() {
            return false;
        }
        let accepted = self.socket.accept4(libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK);
        let seated = accepted
            .and_then(|(socket, peer)| self.await_request(Arc::new(socket), ip_address(&peer)));
        match seated.as_ref().map_err(io::Error::raw_os_error) {
            Err(Some(
                libc::EMFILE | libc::ENFILE | libc::ENOMEM | libc::ENOBUFS | libc::ENOSPC,
            )) => {
                tracing::warn!("tcp0 could not take a client: {}", seated.unwrap_err());
                false
            }
            // The other errors belong to one client, which is gone.
            _ => true,
        }
    }

    /// Drops the oldest silent client, if that has had its chance.
    fn evict_oldest(&self) -> bool {
        let mut silent = self.silent.lock();
        silent
            .first_entry()
            .filter(|oldest| oldest.get().since.elapsed() >= GRACE)
            .map(|it| it.remove())
            .is_some()
    }

    fn await_request(self: &Arc<Self>, socket: Arc<Socket>, peer: SocketAddr) -> io::Result<()> {
        let number = self.arrivals.fetch_add(1, Ordering::Relaxed);
        let callback = |action: fn(&Self, u64)| {
            let lobby: Weak<Self> = Arc::downgrade(self);
            move || lobby.upgrade().iter().for_each(|lobby| action(lobby, number))
        };
        let mut silent = self.silent.lock();
        let watch = self.reactor.watch(socket.clone(), callback(Self::hear))?;
        let (request, seat) = (Awaited::new(Role::Initiator), Arc::clone(&self.seats));
        let _deadline = self.reactor.deadline(self.deadline, callback(Self::expire));
        silent.insert(
            number,
            Silent { _watch: watch, _deadline, socket, peer, request, seat, since: Instant::now() },
        );
        Ok(())
    }

    fn expire(&self, number: u64) {
        if let Some(Silent { peer, .. }) = self.silent.lock().remove(&number) {
            tracing::debug!("tcp0 dropped {peer}, which sent no request within the peer timeout");
        }
    }

    fn hear(&self, number: u64) {
        let mut silent = self.silent.lock();
        let heard = silent.get_mut(&number).and_then(|it| it.request.hear(&it.socket).transpose());
        let Some(heard) = heard else { return };
        let Some(Silent { _watch: watch, socket, peer, seat, .. }) = silent.remove(&number) else {
            return;
        };
        drop((silent, watch));
        match heard {
            Ok(request) if request.markers => {
                tracing::warn!("tcp0 refused {peer}: {NO_MARKERS}");
                // If this cannot be sent, closing the socket says enough.
                let _ = handshake::send(&socket, &request.rejection());
            }
            Ok(request) => (self.welcome)(Visitor { socket, peer, request, _seat: seat }),
            // Anybody can reach the port, and must not be able to fill the log.
            Err(cause) => tracing::debug!("tcp0 dropped {peer}: {cause}"),
        }
    }
}
