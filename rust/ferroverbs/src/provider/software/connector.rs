//! Connection ids on the embedded devices.

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use rustix::event::epoll::EventFlags;

use super::engine::{Handle, QueuePair};
use super::handshake::{Addresses, Agreement, Handshake};
use super::listener::{Client, Listener};
use crate::os::{Deadline, Watch, weakly};
use crate::provider::{self, QueuePairPlan, Reporter, own};
use crate::types::{
    ConnectionParameters, During, Error, ErrorKind, EventKind, Report, Result, with_port,
};

pub(crate) struct Connector<H: Handshake>(Arc<Mutex<Id<H>>>);

struct Id<H: Handshake> {
    medium: H,
    reporter: Arc<dyn Reporter>,
    local: Option<SocketAddr>,
    peer: Option<SocketAddr>,
    type_of_service: Option<u8>,
    queue_pair: Weak<QueuePair>,
    role: Role<H>,
}

enum Role<H: Handshake> {
    /// Without a socket yet, or finished with it: a link has it, or it is closed.
    Idle,
    Open(Arc<H::Socket>),
    Listening {
        _listener: Listener<H>,
    },
    Connecting {
        watch: Watch,
        _deadline: Deadline,
        socket: Arc<H::Socket>,
        attempt: H::Attempt,
    },
    Requested(Client<H>),
}

impl<H: Handshake> Connector<H> {
    pub(crate) fn new(reporter: &Arc<dyn Reporter>) -> Result<Self> {
        Ok(Self::with(H::from_settings()?, Arc::clone(reporter), None, Role::Idle))
    }

    fn with(medium: H, reporter: Arc<dyn Reporter>, at: Option<Addresses>, role: Role<H>) -> Self {
        let (local, peer) = at.map(|it| (it.local, it.peer)).unzip();
        let (type_of_service, queue_pair) = (None, Weak::new());
        let id = Id { medium, reporter, local, peer, type_of_service, queue_pair, role };
        Self(Arc::new(Mutex::new(id)))
    }

    fn callback(&self, action: fn(&mut Id<H>)) -> impl Fn() + use<H> {
        weakly(Arc::downgrade(&self.0), move |id| action(&mut id.lock()))
    }
}

impl<H: Handshake> Id<H> {
    fn socket(&self) -> io::Result<Arc<H::Socket>> {
        match &self.role {
            Role::Open(socket) | Role::Requested(Client { socket, .. }) => Ok(Arc::clone(socket)),
            _ => Err(rustix::io::Errno::NOTCONN.into()),
        }
    }

    fn adopt(&mut self, (socket, local): (H::Socket, SocketAddr)) -> io::Result<()> {
        self.type_of_service.map(|value| H::set_type_of_service(&socket, value)).transpose()?;
        (self.role, self.local) = (Role::Open(Arc::new(socket)), Some(local));
        Ok(())
    }

    fn take_client(&mut self) -> Option<Client<H>> {
        match std::mem::replace(&mut self.role, Role::Idle) {
            Role::Requested(client) => Some(client),
            _ => None,
        }
    }

    /// The queue pair, if it has been neither connected, failed nor closed.
    fn connectable(&self, verb: &'static str) -> Result<Arc<QueuePair>> {
        const GONE: &str = "the id's queue pair was destroyed or has failed";
        let queue_pair = self.queue_pair.upgrade().filter(|it| it.is_connectable());
        queue_pair.ok_or_else(|| Error::wrong_state(verb, GONE))
    }

    fn establish(&mut self, verb: &'static str, agreement: Agreement) -> Result<()> {
        let Agreement { negotiated, established, open_link } = agreement;
        let queue_pair = self.connectable(verb)?;
        // The link watches the socket from here on.
        self.role = Role::Idle;
        queue_pair
            .connect(negotiated, &self.reporter, established, || open_link(&queue_pair))
            .during(verb)
    }

    /// Takes an attempt to connect a step further.
    fn advance(&mut self) {
        let Role::Connecting { watch, socket, attempt, .. } = &mut self.role else { return };
        let outcome = match self.medium.advance(socket, attempt) {
            Ok(Some(agreement)) => self.establish("connect", agreement),
            Ok(None) => watch.set_interest(interest::<H>(attempt)).during("connect"),
            Err(report) => return self.give_up(report),
        };
        if let Err(cause) = outcome {
            self.give_up(Report::aborted(cause));
        }
    }

    fn time_out(&mut self) {
        let cause = match &self.role {
            Role::Connecting { attempt, .. } if !H::has_sent(attempt) => "the host did not answer",
            Role::Connecting { .. } => "the listener neither accepted nor rejected",
            _ => return,
        };
        let cause = format_args!("{cause} within the peer timeout");
        self.give_up(Report::failure(EventKind::Unreachable, libc::ETIMEDOUT, cause));
    }

    /// Ends an attempt to connect. The port is free again before the event shows.
    fn give_up(&mut self, report: Report) {
        self.role = Role::Idle;
        self.queue_pair.upgrade().inspect(|queue_pair| queue_pair.abandon());
        self.reporter.report(report);
    }
}

fn interest<H: Handshake>(attempt: &H::Attempt) -> EventFlags {
    if H::has_sent(attempt) { EventFlags::IN } else { EventFlags::OUT }
}

impl<H: Handshake> provider::Connector for Connector<H> {
    fn device_name(&self) -> Option<String> {
        let id = self.0.lock();
        let is_specific = id.local.is_some_and(|local| !local.ip().is_unspecified());
        (is_specific || id.reporter.named_device().is_some()).then(|| H::DEVICE.to_owned())
    }

    fn local_address(&self) -> Option<SocketAddr> {
        self.0.lock().local
    }

    fn bind(&self, address: SocketAddr) -> Result<()> {
        let id = &mut *self.0.lock();
        id.adopt(id.medium.bind(address)?).during("bind")
    }

    fn listen(&self, _: u32) -> Result<()> {
        let mut id = self.0.lock();
        let (medium, listener) = (id.medium, Arc::clone(&id.reporter));
        let announce = move |client: Client<H>| {
            if let Some((addresses, report)) = medium.describe(&client.socket, &client.request) {
                let reporter = Arc::clone(&listener).for_request(Some(addresses.peer));
                let role = Role::Requested(client);
                let request = Self::with(medium, Arc::clone(&reporter), Some(addresses), role);
                reporter.announce(Box::new(request), report);
            }
        };
        let socket = id.socket().during("listen")?;
        let started = H::listen(&socket).and_then(|()| Listener::start(medium, &socket, announce));
        id.role = Role::Listening { _listener: started.during("listen")? };
        Ok(())
    }

    fn resolve_address(
        &self,
        source: Option<SocketAddr>,
        destination: SocketAddr,
        _: Duration,
    ) -> Result<()> {
        let (routed, mut id) = (H::route(destination)?, self.0.lock());
        if id.local.is_none() {
            let opened = id.medium.open_client(source, routed).and_then(|it| id.adopt(it));
            let about =
                |it: Error| it.about(format_args!("the source {}", source.unwrap_or(routed)));
            opened.during("resolve address").map_err(about)?;
        }
        if let Some(local) = id.local.as_mut().filter(|it| it.ip().is_unspecified()) {
            *local = with_port(routed, local.port());
        }
        id.peer = Some(destination);
        id.reporter.report(Report::new(EventKind::AddressResolved, 0));
        Ok(())
    }

    fn resolve_route(&self, _: Duration) -> Result<()> {
        self.0.lock().reporter.report(Report::new(EventKind::RouteResolved, 0));
        Ok(())
    }

    fn set_type_of_service(&self, value: u8) -> Result<()> {
        let mut id = self.0.lock();
        id.type_of_service = Some(value);
        let Ok(socket) = id.socket() else { return Ok(()) };
        H::set_type_of_service(&socket, value).during("set type of service")
    }

    fn create_queue_pair(
        &self,
        domain: &dyn provider::Domain,
        plan: &QueuePairPlan<'_>,
    ) -> Result<Box<dyn provider::QueuePair>> {
        let handle = Handle::new(own(domain), plan, None)?;
        self.0.lock().queue_pair = Arc::downgrade(&handle.queue_pair);
        Ok(Box::new(handle))
    }

    fn connect(&self, parameters: &ConnectionParameters) -> Result<()> {
        const VERB: &str = "connect";
        let mut id = self.0.lock();
        let queue_pair = id.connectable(VERB)?;
        if queue_pair.takes_rejection() {
            id.give_up(Report::rejection("the rejection was injected"));
            return Ok(());
        }
        let (local, peer) = id.local.zip(id.peer).expect("the id has resolved its address");
        let (socket, mut addresses) = (id.socket().during(VERB)?, Addresses { local, peer });
        let started = id.medium.connect(&socket, &mut addresses, queue_pair.number, parameters)?;
        id.local = Some(addresses.local);
        let (reactor, timeout) = (queue_pair.reactor, id.medium.peer_timeout());
        let connecting = started.and_then(|attempt| {
            let watch = (reactor.watch(socket.clone(), self.callback(Id::advance)))
                .and_then(|watch| watch.set_interest(interest::<H>(&attempt)).map(|()| watch))
                .map_err(Report::aborted)?;
            let _deadline = reactor.deadline(timeout, self.callback(Id::time_out));
            Ok(Role::Connecting { watch, _deadline, socket, attempt })
        });
        connecting.map(|role| id.role = role).unwrap_or_else(|report| id.give_up(report));
        Ok(())
    }

    fn accept(&self, parameters: &ConnectionParameters) -> Result<()> {
        const VERB: &str = "accept";
        let mut id = self.0.lock();
        let number = id.connectable(VERB)?.number;
        let answer = id
            .take_client()
            .and_then(|it| id.medium.accept(it.socket, it.request, number, parameters).ok());
        let gone = || Error::new(ErrorKind::Connection, VERB, "the client has given up");
        id.establish(VERB, answer.ok_or_else(|| gone().with_errno(libc::ECONNRESET))?)
    }

    fn reject(&self, private_data: &[u8]) -> Result<()> {
        if let Some(client) = self.0.lock().take_client() {
            // A client that has gone needs no answer.
            let _ = H::reject(&client.socket, client.request, private_data);
        }
        Ok(())
    }

    fn disconnect(&self) -> Result<()> {
        self.0.lock().queue_pair.upgrade().inspect(|queue_pair| queue_pair.disconnect());
        Ok(())
    }
}

impl<H: Handshake> Drop for Connector<H> {
    /// `reject` also closes a listening or connecting socket. Neither call can fail.
    fn drop(&mut self) {
        use provider::Connector;
        let _ = self.reject(&[]).and(self.disconnect());
    }
}
