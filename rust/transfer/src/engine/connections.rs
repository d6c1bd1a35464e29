//! Makes a worker's connections, and watches the clock for them.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ferroverbs::cm::{ConnectionId, ConnectionParameters, Event, EventChannel, EventKind};
use ferroverbs::{Access, MemoryRegion};

use super::{Engine, PeerState};
use crate::link::{Connection, Endpoint, Phase};
use crate::protocol::{Entry, Identity, Kind, News, Owner, PeerKey, Topic};
use crate::types::wire::{self, Hello};
use crate::types::{Direction, Error, ErrorKind, Result, TransferOptions};

/// The kernel's Soft-iWARP can miss a connection's first message until another comes.
const GREETING_INTERVAL: Duration = Duration::from_millis(100);

pub(crate) struct Connections {
    pub(super) events: EventChannel,
    listeners: Vec<ConnectionId>,
    /// The peers that have connected, and that `accept` has not given out.
    newcomers: VecDeque<Arc<Identity>>,
    /// How many indices are taken.
    pub(super) count: usize,
    last_serial: u64,
    /// A byte that peers read to learn whether this side is alive. Soft-iWARP garbles an empty read.
    pulse: Option<MemoryRegion>,
    /// Where the byte goes that a closing link reads last.
    sink: Option<MemoryRegion>,
    next_pulse: Instant,
    /// When the next link that is connecting or closing must be looked at.
    next_look: Option<Instant>,
    /// Whether a link may be connecting or closing, and so needs events and the clock.
    pub(super) is_changing: bool,
    /// Whether a sleeper must wake sooner than it has planned to.
    pub(crate) has_new_deadline: bool,
}

/// A call that has no queue pair yet.
pub(super) struct Call {
    /// `None` only while a link is being made of it.
    id: Option<ConnectionId>,
    pub(super) peer: Arc<Identity>,
    deadline: Instant,
}

impl Connections {
    pub(super) fn new(events: EventChannel) -> Self {
        Self {
            events,
            listeners: Vec::new(),
            newcomers: VecDeque::new(),
            count: 0,
            last_serial: 0,
            pulse: None,
            sink: None,
            next_pulse: Instant::now(),
            next_look: None,
            is_changing: false,
            has_new_deadline: false,
        }
    }

    pub(super) fn stop_listening(&mut self) {
        self.listeners.clear();
    }

    pub(super) fn watch_clock(&mut self) {
        (self.is_changing, self.has_new_deadline, self.next_look) =
            (true, true, Some(Instant::now()));
    }

    pub(super) fn has_newcomer(&self) -> bool {
        !self.newcomers.is_empty()
    }

    pub(crate) fn take_newcomer(&mut self) -> Option<Arc<Identity>> {
        self.newcomers.pop_front()
    }
}

fn refusal(address: SocketAddr, why: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Connection, "connect", format_args!("{address}: {why}"))
}

impl Engine {
    fn parameters(&mut self) -> Result<ConnectionParameters> {
        let pulse = match &mut self.connections.pulse {
            Some(pulse) => pulse,
            absent => absent.insert(self.device.domain.register(vec![0], Access::REMOTE_READ)?),
        };
        let (bounds, pulse) = (self.resources.limits.bounds, (&*pulse).into());
        let hello = Hello { budget: bounds.budget, packet_size: bounds.packet_size, pulse };
        let mut parameters = ConnectionParameters::default();
        parameters.private_data = hello.to_bytes();
        Ok(parameters)
    }

    pub(crate) fn listen(&mut self, address: SocketAddr) -> Result<SocketAddr> {
        self.protocol.check_source(None)?;
        let id = self.listening_id(address)?;
        let bound = id.local_address().unwrap_or(address);
        self.connections.listeners.push(id);
        Ok(bound)
    }

    /// Finds a free index, and leaves it free.
    fn new_peer(&mut self, address: SocketAddr) -> Result<Arc<Identity>> {
        let free = self.peers.iter().position(|state| matches!(state, PeerState::Free));
        let (index, most) = (free.unwrap_or(self.peers.len()), self.resources.limits.max_peers);
        if index == most {
            let error = refusal(address, format_args!("this worker has its {most} peers already"));
            return Err(error.with_remedy("Raise its maximum of peers, or close some"));
        } else if free.is_none() {
            self.peers.push(PeerState::Free);
        }
        self.connections.last_serial += 1;
        Ok(Arc::new(Identity::new(PeerKey::new(self.connections.last_serial, index), address)))
    }

    fn set_state(&mut self, index: usize, state: PeerState) {
        self.peers[index] = state;
        self.connections.count += 1;
        self.connections.watch_clock();
    }

    pub(crate) fn call(
        &mut self,
        address: SocketAddr,
        timeout: Option<Duration>,
    ) -> Result<Arc<Identity>> {
        self.protocol.check_source(None)?;
        let (id, peer) = (self.id_for_connecting(address)?, self.new_peer(address)?);
        id.resolve_address(None, address, self.resources.limits.timeout)?;
        let call = Call { id: Some(id), peer: Arc::clone(&peer), deadline: self.deadline(timeout) };
        self.set_state(peer.key.index(), PeerState::Calling(call));
        Ok(peer)
    }

    /// A link has had its peer's first packet.
    #[cold]
    pub(super) fn welcome(&mut self, index: usize) {
        let PeerState::Linked(link) = &self.peers[index] else { return };
        link.peer.opened.get_or_init(|| ());
        self.protocol.requests.news.push(News::All(Topic::Connected(link.peer.key)));
        if let (Some(session), false) = (self.protocol.sessions.list(link.peer.key), link.is_caller)
        {
            session.owes_greeting = true;
            let newcomers = &mut self.connections.newcomers;
            // A server that never accepts must not collect its past clients.
            if newcomers.len() >= 2 * self.resources.limits.max_peers {
                newcomers.retain(|earlier| earlier.ended.get().is_none());
            }
            newcomers.push_back(Arc::clone(&link.peer));
            self.protocol.requests.news.push(News::One(Topic::Newcomer));
        }
    }

    /// Has the next progress take connection events, whether their turn has come or not.
    pub(crate) fn look_at_connections(&mut self) {
        self.connections.is_changing = true;
    }

    /// When a sleeper must wake to look at the clock.
    pub(crate) fn longest_sleep(&self) -> Option<Duration> {
        let pulse = (self.connections.count > 0).then_some(self.connections.next_pulse);
        let next = self.connections.next_look.into_iter().chain(pulse).min();
        let until = next.map(|next| next.saturating_duration_since(Instant::now()));
        until.into_iter().chain(self.protocol.tick_interval()).min()
    }

    /// Returns whether anything happened.
    #[cold]
    pub(super) fn attend_to_connections(&mut self) -> bool {
        let mut busy = false;
        while let Ok(Some(event)) = self.connections.events.wait(Some(Duration::ZERO)) {
            busy = true;
            self.handle(event);
        }
        let now = Instant::now();
        self.protocol.tick(now);
        if now >= self.connections.next_pulse {
            self.connections.next_pulse =
                now + self.resources.limits.timeout.max(GREETING_INTERVAL);
            (0..self.peers.len()).for_each(|index| self.take_pulse(index));
        }
        if self.connections.next_look.take_if(|next| *next <= now).is_some() {
            // The answer may have come in time, while nobody drove the worker.
            self.drain_completions();
            (0..self.peers.len()).for_each(|index| busy |= self.check_deadline(index, now));
        }
        self.connections.is_changing = self.connections.next_look.is_some();
        busy
    }

    /// A device gives up on a silent peer only while a request needs an answer, and a wait for the
    /// peer's next frame has none. A peer's device answers this, whether its worker is driven or not.
    fn take_pulse(&mut self, index: usize) {
        // One at a time: a second would tell no more.
        if let PeerState::Linked(link) = &mut self.peers[index]
            && link.phase == Phase::Open
            && !self.protocol.requests.table.contains_key(link.pulse.1)
        {
            let (peer, byte) = (Arc::clone(&link.peer), link.pulse.0);
            let mut entry = Entry::new(Kind::Get, Some(&peer), 0, vec![0].into());
            entry.owner = Owner::Nobody;
            let get = self.protocol.requests.table.insert(entry);
            link.pulse.1 = get;
            if let Err(cause) =
                self.transfer(get, Direction::Get, &peer, &byte, &TransferOptions::new())
            {
                self.protocol.requests.end(get, Some(cause));
            }
        }
    }

    /// Returns whether its time was up.
    fn check_deadline(&mut self, index: usize, now: Instant) -> bool {
        let (peer, deadline, verb) = match &mut self.peers[index] {
            PeerState::Calling(call) => (&call.peer, call.deadline, "connect"),
            PeerState::Linked(link) if link.phase != Phase::Open => {
                if link.phase == Phase::Greeting
                    && link.is_caller
                    && now >= link.next_greeting
                    && let Some(session) = self.protocol.sessions.list(link.peer.key)
                {
                    (session.owes_greeting, link.next_greeting) = (true, now + GREETING_INTERVAL);
                }
                (&link.peer, link.deadline, if link.is_closing() { "close" } else { "connect" })
            }
            _ => return false,
        };
        if now < deadline {
            let next = deadline.min(now + GREETING_INTERVAL);
            self.connections.next_look =
                Some(self.connections.next_look.map_or(next, |it| it.min(next)));
            return false;
        }
        let detail = format!("{} did not answer within the timeout", peer.address);
        let error = Error::new(ErrorKind::TimedOut, verb, detail).with_remedy(
            "A worker answers only while it waits, tests or probes, or has a progress thread",
        );
        match self.peers[index] {
            PeerState::Linked(_) => self.fail_link(index, error),
            _ => self.end_link(index, error),
        }
        true
    }

    fn handle(&mut self, mut event: Event) {
        if let Some(id) = event.take_request() {
            return self
                .admit(id, &event)
                .unwrap_or_else(|cause| tracing::warn!("a client was refused: {cause}"));
        }
        let is_its = |state: &PeerState| match state {
            PeerState::Calling(call) => call.id.as_ref().is_some_and(|id| id.id() == event.id()),
            PeerState::Linked(link) => link.id.id() == event.id(),
            PeerState::Free => false,
        };
        let Some(index) = self.peers.iter().position(is_its) else { return };
        if let Err(cause) = self.advance(index, &event) {
            self.end_link(index, cause);
        }
    }

    fn admit(&mut self, id: ConnectionId, request: &Event) -> Result<()> {
        self.protocol.check_source(None)?;
        let address = request.peer_address().expect("a request has a source");
        // A peer that has just left may still have its index.
        if self.connections.count == self.resources.limits.max_peers {
            self.drain_completions();
            self.flush(false);
        }
        // Each refusal has its words for the client, beside the error for this side's log.
        let refuse = |for_client: &str, cause: Error| {
            let _ = id.reject(&wire::rejection(for_client));
            cause
        };
        let hello = Hello::from_bytes(request.private_data())
            .map_err(|why| refuse("the hello is garbled", refusal(address, why)))?;
        let leftovers = self.protocol.leftovers;
        if id.context() != Some(self.context()) {
            let why = self.whereabouts();
            return Err(refuse(
                &why,
                refusal(address, format_args!("it came through another device: {why}")),
            ));
        } else if leftovers >= self.resources.limits.most_leftovers {
            let cause =
                refusal(address, format_args!("departed peers have left {leftovers} bytes here"))
                    .with_remedy(
                        "Receive their messages and probe for their ids, or close those peers",
                    );
            return Err(refuse(
                "the worker there has yet to take what its departed peers have left",
                cause,
            ));
        }
        let peer = self.new_peer(address).map_err(|cause| {
            refuse("the worker there has all the peers that it may have", cause)
        })?;
        let equipped = self.parameters().and_then(|it| Ok((it, self.new_queues(&id, &peer)?)));
        let (parameters, endpoint) = equipped.map_err(|cause| {
            refuse(
                "the worker there lacks the locked memory or the queues for one more peer",
                cause,
            )
        })?;
        let mut link = Box::new(Connection::new(endpoint, id, peer, false, self.deadline(None)));
        link.id.accept(&parameters)?;
        // The client's greeting may overtake the event that says that the connection is up.
        (link.phase, link.pulse.0) = (Phase::Greeting, hello.pulse);
        self.protocol.open(&link.peer, &hello);
        self.set_state(link.peer.key.index(), PeerState::Linked(link));
        Ok(())
    }

    fn new_queues(&mut self, id: &ConnectionId, peer: &Identity) -> Result<Endpoint> {
        let limits = &self.resources.limits;
        if !limits.is_embedded {
            self.resources.staging.reserve()?;
        }
        let queue = self.device.queue_for(peer.key.index(), limits.max_peers)?;
        // A sleeper has not armed a queue that is new.
        self.connections.watch_clock();
        let sink = match &mut self.connections.sink {
            Some(sink) => sink,
            absent => absent.insert(self.device.domain.register(vec![0], limits.sink_access)?),
        };
        Endpoint::new(id, peer, (&self.device.queues[queue].0, sink), limits)
    }

    fn advance(&mut self, index: usize, event: &Event) -> Result<()> {
        let timeout = self.resources.limits.timeout;
        match (event.kind(), &mut self.peers[index]) {
            (EventKind::AddressResolved, PeerState::Calling(Call { id: Some(id), .. })) => {
                id.resolve_route(timeout)
            }
            (EventKind::RouteResolved, PeerState::Calling(_)) => self.connect(index),
            (EventKind::Established, PeerState::Linked(link)) if link.is_caller => {
                let hello = Hello::from_bytes(event.private_data())
                    .map_err(|why| refusal(link.peer.address, why))?;
                (link.phase, link.pulse.0) = (Phase::Greeting, hello.pulse);
                self.protocol.open(&link.peer, &hello);
                // Its first greeting is due.
                self.connections.watch_clock();
                Ok(())
            }
            (EventKind::Established | EventKind::AddressChange, _) => Ok(()),
            // What arrived before is still to be read, and the flush behind it then ends the link.
            (EventKind::Disconnected, PeerState::Linked(_)) => Ok(()),
            (EventKind::Rejected, PeerState::Linked(link)) => {
                let why = wire::read_rejection(event.private_data());
                Err(why.map_or_else(|| event.to_error(), |why| refusal(link.peer.address, why)))
            }
            _ => Err(event.to_error()),
        }
    }

    fn connect(&mut self, index: usize) -> Result<()> {
        let PeerState::Calling(call) = &mut self.peers[index] else { return Ok(()) };
        let (Some(id), peer, deadline) = (call.id.take(), Arc::clone(&call.peer), call.deadline)
        else {
            return Ok(());
        };
        let link =
            Box::new(Connection::new(self.new_queues(&id, &peer)?, id, peer, true, deadline));
        link.id.connect(&self.parameters()?)?;
        self.peers[index] = PeerState::Linked(link);
        Ok(())
    }
}
