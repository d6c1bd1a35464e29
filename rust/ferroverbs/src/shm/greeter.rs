//! Accepts sockets, and hands each on once its greeting has come and been checked.

use std::collections::HashMap;
use std::io;
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use zerocopy::IntoBytes;

use super::segment::Segment;
use super::socket::{Received, Socket};
use super::wire::Greeting;
use crate::os::{Acceptor, Reactor, Watch};

/// A client whose greeting has come.
pub(super) struct Visitor {
    pub(super) socket: Arc<Socket>,
    pub(super) greeting: Greeting,
    pub(super) segment: Segment,
}

/// Stops when dropped.
pub(super) struct Greeter {
    listener: Arc<Socket>,
    acceptor: OnceLock<Acceptor>,
    /// The clients that have yet to greet.
    silent: Mutex<HashMap<RawFd, (Arc<Socket>, Watch)>>,
    welcome: Box<dyn Fn(Visitor) + Send + Sync>,
    reactor: &'static Reactor,
}

impl Greeter {
    pub(super) fn start(
        listener: &Arc<Socket>,
        welcome: impl Fn(Visitor) + Send + Sync + 'static,
    ) -> io::Result<Arc<Self>> {
        let greeter = Arc::new(Self {
            listener: Arc::clone(listener),
            acceptor: OnceLock::new(),
            silent: Mutex::default(),
            welcome: Box::new(welcome),
            reactor: Reactor::get()?,
        });
        let weak = Arc::downgrade(&greeter);
        let take = move || weak.upgrade().is_none_or(|greeter| greeter.take());
        let acceptor = Acceptor::start(listener.clone(), take)?;
        greeter.acceptor.get_or_init(|| acceptor);
        Ok(greeter)
    }

    /// Returns whether there is room for more.
    fn take(self: &Arc<Self>) -> bool {
        let accepted = self.listener.accept();
        let has_room = accepted.is_ok();
        if let Err(cause) = accepted.and_then(|it| it.map_or(Ok(()), |it| self.await_greeting(it)))
        {
            tracing::warn!("shm0 could not take a client: {cause}");
        }
        has_room
    }

    fn await_greeting(self: &Arc<Self>, socket: Socket) -> io::Result<()> {
        socket.check_user()?;
        let (key, socket) = (socket.as_fd().as_raw_fd(), Arc::new(socket));
        let mut silent = self.silent.lock();
        let greeter = Arc::downgrade(self);
        let hear = move || greeter.upgrade().iter().for_each(|greeter| greeter.hear(key));
        let watch = self.reactor.watch(socket.clone(), hear)?;
        silent.insert(key, (socket, watch));
        Ok(())
    }

    fn hear(&self, key: RawFd) {
        let mut buffer = [0; size_of::<Greeting>()];
        let mut silent = self.silent.lock();
        let received =
            silent.get(&key).map_or(Received::Nothing, |(socket, _)| socket.receive(&mut buffer));
        if matches!(received, Received::Nothing) {
            return;
        }
        let socket = silent.remove(&key).map(|(socket, _watch)| socket);
        drop(silent);
        let (Some(socket), Received::Message(bytes, file)) = (socket, received) else { return };
        let opened = Greeting::parse(bytes).map_err(io::Error::other).and_then(|greeting| {
            let file = file.ok_or_else(|| {
                io::Error::other(
                    "its shared memory did not arrive; this process may be out of descriptors",
                )
            })?;
            Ok((greeting, Segment::open(file.as_fd())?))
        });
        match opened {
            Ok((greeting, segment)) => (self.welcome)(Visitor { socket, greeting, segment }),
            Err(cause) => {
                tracing::warn!("shm0 refused a client: {cause}");
                // The reply shows our version. If it cannot be sent, closing the socket says enough.
                let _ = socket.send(Greeting::rejection(&[]).as_bytes(), None);
            }
        }
    }
}
