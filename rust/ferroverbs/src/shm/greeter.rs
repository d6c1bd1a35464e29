//! Accepts sockets, and hands each on once its greeting has come and been checked.

use std::collections::HashMap;
use std::io;
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rustix::event::epoll::EventFlags;
use zerocopy::IntoBytes;

use super::segment::Segment;
use super::socket::{Received, Socket};
use super::wire::Greeting;
use crate::os::{Reactor, Watch};

/// How long to leave clients in the backlog when this process has no descriptor for them.
const PAUSE: Duration = Duration::from_millis(100);

/// A client whose greeting has come.
pub(super) struct Visitor {
    pub(super) socket: Arc<Socket>,
    pub(super) greeting: Greeting,
    pub(super) segment: Segment,
}

/// Stops when dropped.
pub(super) struct Greeter {
    listener: Arc<Socket>,
    watch: Mutex<Option<Watch>>,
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
            watch: Mutex::new(None),
            silent: Mutex::default(),
            welcome: Box::new(welcome),
            reactor: Reactor::get()?,
        });
        let watch = greeter.reactor.watch(listener.clone(), greeter.callback(Self::accept))?;
        *greeter.watch.lock() = Some(watch);
        Ok(greeter)
    }

    fn callback<F: Fn(&Arc<Self>)>(self: &Arc<Self>, action: F) -> impl Fn() + use<F> {
        let greeter = Arc::downgrade(self);
        move || greeter.upgrade().iter().for_each(&action)
    }

    fn accept(self: &Arc<Self>) {
        let admitted = match self.listener.accept() {
            Ok(socket) => socket.map_or(Ok(()), |socket| self.await_greeting(socket)),
            Err(cause) => {
                self.set_interest(EventFlags::empty());
                self.reactor
                    .after(PAUSE, self.callback(|greeter| greeter.set_interest(EventFlags::IN)));
                Err(cause)
            }
        };
        if let Err(cause) = admitted {
            tracing::warn!("shm0 could not take a client: {cause}");
        }
    }

    fn set_interest(&self, interest: EventFlags) {
        if let Some(Err(cause)) =
            self.watch.lock().as_ref().map(|watch| watch.set_interest(interest))
        {
            tracing::warn!("shm0 could not pause or resume a listener: {cause}");
        }
    }

    fn await_greeting(self: &Arc<Self>, socket: Socket) -> io::Result<()> {
        socket.check_user()?;
        let (key, socket) = (socket.as_fd().as_raw_fd(), Arc::new(socket));
        let mut silent = self.silent.lock();
        let watch =
            self.reactor.watch(socket.clone(), self.callback(move |greeter| greeter.hear(key)))?;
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
