//! A stream's life: connecting, and closing.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ferroverbs::cm::{ConnectionId, Event, EventChannel, EventKind};
use ferroverbs::{CompletionQueue, Transport};
use rustix::io::Errno;
use zerocopy::IntoBytes;

use super::pipe::{Pipe, error};
use super::queues::Queues;
use super::socket::{Managed, Role, Sequel, Socket, State, Watcher};
use super::upkeep::Upkeep;
use super::wire::{Ends, Terms};
use super::{Ready, StreamOptions};
use crate::link::{Call, Reply, refusal};
use crate::types::{Error, ErrorKind, Result};

/// An alarm cannot be withdrawn, so none is set further ahead for a connect.
const FURTHEST_ALARM: Duration = Duration::from_secs(1);
/// Of a system call, as `Role::cost` counts.
const SOCKET_COST: u32 = 16;

/// Takes a stream that a client has made, once that has spoken.
pub(super) type Welcome = Box<dyn FnOnce(Arc<Socket<Connection>>) + Send>;

enum Phase {
    Calling(Box<Call>),
    /// The queue pair is declared first, so that it goes before its id.
    Connecting(Box<(Queues, ConnectionId, Reply)>),
    Open(Box<Pipe>),
    /// It has no connection, or no longer has.
    Ended(Error),
}

pub(super) struct Connection {
    phase: Phase,
    options: StreamOptions,
    pub(super) addresses: (Option<SocketAddr>, SocketAddr),
    cost: u32,
    welcome: Option<Welcome>,
    /// When to give up connecting, or delivering after a close.
    deadline: Instant,
    is_closed: bool,
    /// How the close has gone, once that is known.
    pub(super) delivery: Option<Result<()>>,
    upkeep: Upkeep,
    /// The pipe's count of packets with bytes, which shows whether a close is getting on.
    posted: u64,
    /// Whether the device has been asked for news since the last write.
    is_fresh: bool,
}

fn closed() -> Error {
    Error::new(ErrorKind::Closed, "stream", "the stream is closed")
}

impl Connection {
    fn new(phase: Phase, peer: SocketAddr, options: StreamOptions) -> Self {
        let now = Instant::now();
        Self {
            phase,
            addresses: (None, peer),
            cost: 1,
            welcome: None,
            deadline: now + options.timeout,
            options,
            is_closed: false,
            delivery: None,
            upkeep: Upkeep::new(now),
            posted: 0,
            is_fresh: false,
        }
    }

    pub(super) fn calling(call: Call, peer: SocketAddr, options: StreamOptions) -> Self {
        Self::new(Phase::Calling(Box::new(call)), peer, options)
    }

    pub(super) fn accepted(
        pipe: Pipe,
        peer: SocketAddr,
        options: StreamOptions,
        welcome: Welcome,
    ) -> Self {
        let mut it =
            Self { welcome: Some(welcome), ..Self::new(Phase::Ended(closed()), peer, options) };
        it.open(pipe);
        it
    }

    fn open(&mut self, pipe: Pipe) {
        let is_iwarp = pipe.queues.completions.context().attributes().transport == Transport::Iwarp;
        self.cost = if is_iwarp && pipe.queues.is_embedded { SOCKET_COST } else { 1 };
        self.addresses.0 = pipe.id().local_address();
        self.phase = Phase::Open(Box::new(pipe));
    }

    /// `None` while it is connecting.
    #[inline]
    pub(super) fn pipe(&mut self) -> Result<Option<&mut Pipe>> {
        match &mut self.phase {
            _ if self.is_closed => Err(closed()),
            Phase::Open(pipe) => Ok(Some(pipe)),
            Phase::Ended(cause) => Err(cause.clone()),
            Phase::Calling(_) | Phase::Connecting(_) => Ok(None),
        }
    }

    /// As `pipe`. A writer that does not read must still learn of credits, and of the peer's end.
    #[inline]
    pub(super) fn pipe_for_writing(&mut self, has_more: bool) -> Result<Option<&mut Pipe>> {
        if !self.is_fresh || !self.ready().contains(Ready::WRITE) {
            self.drive();
        }
        self.is_fresh = has_more;
        self.pipe()
    }

    /// An error ends the stream.
    fn advance(&mut self, event: &Event, events: &EventChannel) -> Result<()> {
        let peer = self.addresses.1;
        match (&mut self.phase, event.kind()) {
            (_, EventKind::AddressChange) | (Phase::Ended(_), _) => {}
            (Phase::Calling(call), _) => {
                if let Some(id) = call.advance(event, events)? {
                    let device = id.context().expect("its address is resolved");
                    let queues = Queues::new(&id, self.options.payload(device))?;
                    let reply = call.connect(&id, queues.terms().as_bytes())?;
                    self.phase = Phase::Connecting(Box::new((queues, id, reply)));
                }
            }
            (Phase::Connecting(parts), _) => {
                let terms = Terms::read(parts.2.read(event)?).map_err(|why| refusal(peer, why))?;
                if let Phase::Connecting(parts) =
                    std::mem::replace(&mut self.phase, Phase::Ended(closed()))
                {
                    let mut pipe = Pipe::new(parts.0, parts.1, peer, terms);
                    pipe.greet();
                    self.open(pipe);
                }
            }
            // After a disconnect, the flush comes behind what is still to be read.
            (Phase::Open(_), EventKind::Established | EventKind::Disconnected) => {}
            (Phase::Open(pipe), _) => pipe.end(event.to_error()),
        }
        Ok(())
    }

    /// Returns when it next needs a look, if it does.
    fn look(&mut self, now: Instant) -> Option<Instant> {
        let is_due = now >= self.deadline;
        let pipe = match &mut self.phase {
            Phase::Open(pipe) if self.welcome.is_none() => pipe,
            Phase::Ended(_) => return None,
            _ if !is_due => return Some(self.deadline.min(now + FURTHEST_ALARM)),
            _ => {
                let detail = format_args!("{} did not answer within the timeout", self.addresses.1);
                self.phase = Phase::Ended(Error::new(ErrorKind::TimedOut, "connect", detail));
                return None;
            }
        };
        let next = self.upkeep.look(pipe, self.is_closed, now);
        if self.is_closed && std::mem::replace(&mut self.posted, pipe.posted) != pipe.posted {
            self.deadline = now + self.options.linger;
        }
        next
    }

    /// Lets go of a closed stream's connection, once its last bytes have arrived or never will.
    fn settle(&mut self, now: Instant) {
        let outcome = match &self.phase {
            Phase::Open(pipe) => pipe.close_outcome().or_else(|| {
                (now >= self.deadline).then(|| {
                    let (peer, linger) = (self.addresses.1, self.options.linger);
                    let detail =
                        format_args!("{peer} has not taken the last bytes within {linger:?}");
                    let cause = Error::new(ErrorKind::TimedOut, "close", detail);
                    tracing::warn!("{cause}");
                    Err(cause)
                })
            }),
            _ => Some(Ok(())),
        };
        outcome.into_iter().for_each(|outcome| self.finish(outcome));
    }

    fn finish(&mut self, outcome: Result<()>) {
        if let Phase::Open(pipe) = &mut self.phase {
            pipe.end(closed());
        }
        (self.phase, self.is_closed) = (Phase::Ended(closed()), true);
        self.delivery.get_or_insert(outcome);
    }
}

impl Role for Connection {
    #[inline]
    fn drive(&mut self) {
        if let Phase::Open(pipe) = &mut self.phase {
            pipe.drive();
            self.is_fresh = true;
        }
    }

    #[inline]
    fn ready(&self) -> Ready {
        match &self.phase {
            Phase::Open(pipe) if !self.is_closed => pipe.ready(),
            Phase::Calling(_) | Phase::Connecting(_) => Ready::empty(),
            _ => !Ready::END,
        }
    }

    fn is_closed(&self) -> bool {
        self.is_closed
    }

    fn queue(&self) -> Option<&CompletionQueue> {
        match &self.phase {
            Phase::Open(pipe) => Some(&pipe.queues.completions),
            _ => None,
        }
    }

    fn cost(&self) -> u32 {
        self.cost
    }
}

impl Managed for Connection {
    fn hear(socket: &Arc<Socket<Self>>, event: Event) {
        let state = &mut *socket.lock();
        let was_open = state.role.queue().is_some();
        let advanced = state.role.advance(&event, &socket.membership.manager.events);
        if let Err(cause) =
            advanced.and_then(|()| if was_open { Ok(()) } else { state.attach_queue() })
        {
            state.role.phase = Phase::Ended(cause);
        }
        match &state.role.phase {
            Phase::Calling(call) => socket.membership.set_id(call.id()),
            Phase::Connecting(_) => {}
            Phase::Open(_) | Phase::Ended(_) => {
                state.notify();
                socket.set_alarm(state, Instant::now());
            }
        }
    }

    fn tend(socket: &Arc<Socket<Self>>, state: &mut State<Self>) -> Sequel {
        let (now, before) = (Instant::now(), state.role.ready());
        let Connection { welcome, is_closed, upkeep, .. } = &state.role;
        let is_awaited = welcome.is_some() || *is_closed || upkeep.has_backlog();
        if is_awaited && matches!(state.watcher, Watcher::Manager) {
            state.arm();
        }
        let role = &mut state.role;
        let has_spoken = matches!(&role.phase, Phase::Open(pipe) if pipe.heard > 0);
        let welcome = role.welcome.take_if(|_| has_spoken);
        let next = role.look(now);
        if role.welcome.is_some() && role.ready().contains(Ready::FAILED) {
            role.finish(Ok(()));
        } else if role.is_closed {
            role.settle(now);
        }
        if role.delivery.is_some() {
            let unused = role.welcome.take();
            socket.forget(state);
            return unused.map(|it| Box::new(|| drop(it)) as _);
        }
        if role.ready() != before {
            state.notify();
        }
        next.into_iter().for_each(|next| socket.set_alarm(state, next));
        let socket = Arc::clone(socket);
        welcome.map(|welcome| Box::new(|| welcome(socket)) as _)
    }

    fn deliver(&mut self, only_if_closed: bool) -> bool {
        match &mut self.phase {
            Phase::Open(pipe) if self.is_closed || !only_if_closed => pipe.deliver(),
            _ => false,
        }
    }
}

impl Socket<Connection> {
    /// Follows each read and write, which may leave the manager something to do.
    #[inline]
    pub(super) fn note_use(&self, state: &mut State<Connection>) {
        let Phase::Open(pipe) = &state.role.phase else { return };
        if let Some(delay) = state.role.upkeep.note_use(pipe) {
            self.set_alarm(state, Instant::now() + delay);
        }
    }

    pub(super) fn shut_down(&self, input: bool, output: bool) -> Result<()> {
        let state = &mut *self.lock();
        let not_connected = || error(Errno::NOTCONN, "shut down", "the stream is still connecting");
        let pipe = state.role.pipe()?.ok_or_else(not_connected)?;
        input.then(|| pipe.shut_input());
        output.then(|| pipe.shut(Ends::FINISHED));
        state.notify();
        self.note_use(state);
        Ok(())
    }

    /// The manager then delivers what was written.
    pub(super) fn close(&self) {
        let (state, now) = (&mut *self.lock(), Instant::now());
        if std::mem::replace(&mut state.role.is_closed, true) {
            return;
        }
        state.role.deadline = now + state.role.options.linger;
        if let Phase::Open(pipe) = &mut state.role.phase {
            pipe.drive();
            pipe.shut(Ends::all());
        }
        state.role.settle(now);
        if state.role.delivery.is_some() {
            return self.forget(state);
        }
        // If it cannot move, the alarms alone must do.
        let _ = self.hand_to_manager(state).inspect_err(|_| state.notify());
        self.set_alarm(state, now);
    }

    pub(super) fn reset(&self) {
        let state = &mut *self.lock();
        state.role.finish(Err(error(
            Errno::CONNABORTED,
            "close",
            "this side has reset the stream",
        )));
        self.forget(state);
    }
}
