//! Listeners. The manager answers their calls, so a client connects whether or not the program is accepting.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ferroverbs::cm::{ConnectionId, Event};
use zerocopy::IntoBytes;

use super::connection::{Connection, Welcome};
use super::pipe::Pipe;
use super::queues::Queues;
use super::socket::{Managed, Role, Selectable, Sequel, Socket, Source, State};
use super::wire::Terms;
use super::{Ready, Stream, StreamOptions};
use crate::link::{Applicant, Gate, Objection, refused};
use crate::types::handshake::Service;
use crate::types::{Error, ErrorKind, Result};

/// How often clients that wait for a place are looked at, in case a silent one has lost its own.
const RETRY: Duration = Duration::from_millis(100);

/// Takes the connections of [`Stream`]s. Dropping it is [`close`](Self::close). `Send` and `Sync`.
pub struct Listener {
    socket: Arc<Socket<Listening>>,
    address: SocketAddr,
}

struct Listening {
    /// `None` once it is closed.
    id: Option<ConnectionId>,
    gate: Gate,
    options: StreamOptions,
    /// The clients that have passed the gate, and wait for a place.
    applicants: VecDeque<Applicant>,
    /// Each client that has a place, and has yet to speak, holds a clone.
    silent: Arc<()>,
    backlog: VecDeque<Stream>,
}

impl Listener {
    /// Listens on `address`, where port 0 has one chosen. A wildcard takes clients on the adapters and on `shm0`.
    pub fn bind(address: SocketAddr, options: &StreamOptions) -> Result<Self> {
        let (options, mut bound) = (options.checked("listen")?, address);
        let socket = Socket::open(|events| {
            let id = options.new_id(events)?;
            id.bind(address)?;
            id.listen(0)?;
            bound = id.local_address().unwrap_or(address);
            let (name, gate) = (id.id(), Gate::new(Service::STREAM, options.secret.clone()));
            let (applicants, silent, backlog) = Default::default();
            Ok((Listening { id: Some(id), gate, options, applicants, silent, backlog }, name))
        })?;
        Ok(Self { socket, address: bound })
    }

    /// Its address, with the port that was chosen.
    pub fn local_address(&self) -> SocketAddr {
        self.address
    }

    /// Takes the oldest connected stream, if there is one.
    pub fn try_accept(&self) -> Result<Option<Stream>> {
        let state = &mut *self.socket.lock();
        if state.role.id.is_none() {
            return Err(Error::new(ErrorKind::Closed, "accept", "the listener is closed"));
        } else if !state.role.applicants.is_empty() {
            self.socket.set_alarm(state, Instant::now());
        }
        Ok(state.role.backlog.pop_front())
    }

    /// Waits for one, and fails as `TimedOut` if none comes in time.
    pub fn accept(&self, timeout: Option<Duration>) -> Result<Stream> {
        self.socket.block(("accept", Ready::READ), timeout, || self.try_accept())
    }

    /// Frees the port, ends the waits of other threads, and resets the streams that were not accepted.
    pub fn close(&self) {
        let mut state = self.socket.lock();
        let Listening { id, gate, applicants, backlog, .. } = &mut state.role;
        let objection = || refused("the listener there has closed", "this listener has closed");
        applicants.drain(..).for_each(|applicant| gate.turn_away(&applicant, objection()));
        let backlog = std::mem::take(backlog);
        *id = None;
        self.socket.forget(&mut state);
        drop(state);
        backlog.iter().for_each(Stream::reset);
    }
}

impl Listening {
    fn has_place(&self) -> bool {
        self.backlog.len() + Arc::strong_count(&self.silent) <= self.options.backlog
    }

    fn equip(&self, applicant: &Applicant) -> Result<(Queues, Terms), Objection> {
        let terms = Terms::read(&applicant.introduction)
            .map_err(|why| refused("the hello is garbled", why))?;
        let device = applicant.id.context().expect("a request has its device");
        let why = "the listener there lacks the locked memory or the queues for one more stream";
        let queues = Queues::new(&applicant.id, self.options.payload(device))
            .map_err(|it| refused(why, it))?;
        self.gate.accept(applicant, queues.terms().as_bytes()).map(|()| (queues, terms))
    }

    /// Connects a client, which joins the backlog once it has spoken.
    fn seat(&mut self, applicant: Applicant, own: &Arc<Socket<Self>>) -> Result<()> {
        let (queues, terms) = match self.equip(&applicant) {
            Ok(equipped) => equipped,
            Err(objection) => {
                self.gate.turn_away(&applicant, objection);
                return Ok(());
            }
        };
        let (own, place) = (Arc::clone(own), Arc::clone(&self.silent));
        let welcome: Welcome = Box::new(move |socket| {
            let (stream, mut state) = (Stream::new(socket), own.lock());
            drop(place);
            if state.role.id.is_some() {
                state.role.backlog.push_back(stream);
                return state.notify();
            }
            drop(state);
            stream.reset();
        });
        let (name, peer) = (applicant.id.id(), applicant.address);
        let pipe = Pipe::new(queues, applicant.id, peer, terms);
        let connection = Connection::accepted(pipe, peer, self.options.clone(), welcome);
        let socket = Socket::open(|_| Ok((connection, name)))?;
        let mut state = socket.lock();
        socket.set_alarm(&mut state, Instant::now());
        state.attach_queue()
    }
}

impl Role for Listening {
    fn ready(&self) -> Ready {
        if self.backlog.is_empty() && self.id.is_some() { Ready::empty() } else { Ready::READ }
    }

    fn is_closed(&self) -> bool {
        self.id.is_none()
    }
}

impl Managed for Listening {
    fn hear(socket: &Arc<Socket<Self>>, mut event: Event) {
        let state = &mut *socket.lock();
        let Listening { id: Some(_), gate, options, applicants, .. } = &mut state.role else {
            return;
        };
        let Some(id) = event.take_request() else { return };
        let mut applicant = Applicant::new(id, &event, Instant::now() + options.timeout);
        let hello = gate.read_hello(event.private_data());
        match hello.and_then(|hello| gate.screen(&mut applicant, hello, applicants.len())) {
            Ok(true) => applicants.push_back(applicant),
            Ok(false) => {}
            Err(objection) => gate.turn_away(&applicant, objection),
        }
        Self::tend(socket, state);
    }

    fn tend(socket: &Arc<Socket<Self>>, state: &mut State<Self>) -> Sequel {
        let (role, now) = (&mut state.role, Instant::now());
        while let Some(applicant) = role.applicants.pop_front() {
            if now >= applicant.deadline {
                let why = "the listener's backlog has been full for the whole timeout";
                role.gate.turn_away(&applicant, refused(why, why));
            } else if !role.has_place() {
                role.applicants.push_front(applicant);
                socket.set_alarm(state, now + RETRY);
                break;
            } else if let Err(cause) = role.seat(applicant, socket) {
                tracing::warn!("a client's stream could not be set up: {cause}");
            }
        }
        None
    }
}

impl Selectable for Listener {
    fn source(&self) -> Source {
        Source(self.socket.clone())
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.close();
    }
}

impl std::fmt::Debug for Listener {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Listener").field("address", &self.address).finish_non_exhaustive()
    }
}
