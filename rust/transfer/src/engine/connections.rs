//! What calls in both directions share: places, queues, greetings, events and the clock.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ferroverbs::cm::{ConnectionId, Event, EventChannel, EventKind};
use ferroverbs::{Access, MemoryRegion};

use super::{Engine, PeerState};
use crate::link::{Endpoint, Phase, refusal};
use crate::protocol::{Entry, Identity, Kind, News, Origin, Owner, PeerKey, Topic};
use crate::types::wire::Terms;
use crate::types::{
    Bounds, Direction, Error, ErrorKind, PeerEventKind, RemoteRegion, Result, Secret,
    TransferOptions, WorkerOptions,
};

/// The kernel's Soft-iWARP can miss a connection's first message until another comes.
const GREETING_INTERVAL: Duration = Duration::from_millis(100);

pub(crate) struct Connections {
    pub(super) events: EventChannel,
    pub(super) listeners: Vec<ConnectionId>,
    pub(super) secret: Option<Secret>,
    pub(super) introduction: Vec<u8>,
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

impl Connections {
    pub(super) fn new(events: EventChannel, options: &WorkerOptions) -> Self {
        Self {
            events,
            listeners: Vec::new(),
            secret: options.secret.clone(),
            introduction: options.introduction.clone(),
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

    fn terms(&self, &Bounds { budget, packet_size, .. }: &Bounds) -> Terms {
        let pulse = self.pulse.as_ref().map(RemoteRegion::from).expect("a link has made it").start;
        Terms { budget, packet_size, pulse }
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

impl Engine {
    pub(crate) fn listen(&mut self, address: SocketAddr) -> Result<SocketAddr> {
        self.protocol.check_source(None)?;
        let id = self.listening_id(address)?;
        let bound = id.local_address().unwrap_or(address);
        self.connections.listeners.push(id);
        Ok(bound)
    }

    /// Finds a free index, and leaves it free.
    pub(super) fn new_peer(
        &mut self,
        address: SocketAddr,
        origin: Origin,
    ) -> Result<Arc<Identity>> {
        let free = self.peers.iter().position(|state| matches!(state, PeerState::Free));
        let (index, most) = (free.unwrap_or(self.peers.len()), self.resources.limits.max_peers);
        if index == most {
            let error = refusal(address, format_args!("this worker has its {most} peers already"));
            return Err(error.with_remedy("Raise its maximum of peers, or close some"));
        } else if free.is_none() {
            self.peers.push(PeerState::Free);
        }
        self.connections.last_serial += 1;
        let key = PeerKey::new(self.connections.last_serial, index);
        Ok(Arc::new(Identity::new(key, address, origin, &self.protocol.totals)))
    }

    pub(super) fn set_state(&mut self, index: usize, state: PeerState) {
        self.peers[index] = state;
        self.connections.count += 1;
        self.connections.watch_clock();
    }

    /// A link has had its peer's first packet.
    #[cold]
    pub(super) fn welcome(&mut self, index: usize) {
        let PeerState::Linked(link) = &self.peers[index] else { return };
        link.peer.opened.get_or_init(|| ());
        self.protocol.requests.news.push(News::All(Topic::Connected(link.peer.key)));
        self.protocol.requests.tell(PeerEventKind::Connected, &link.peer);
        link.peer.add(|it| &it.connected_peers, 1);
        let terms = self.connections.terms(&self.protocol.bounds);
        if let (Some(session), true) =
            (self.protocol.sessions.list(link.peer.key), link.peer.is_client())
        {
            session.greet(terms);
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
        self.seat_admitted();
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
            (entry.owner, entry.is_pulse) = (Owner::Nobody, true);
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
                    && !link.peer.is_client()
                    && now >= link.next_greeting
                    && let terms = self.connections.terms(&self.protocol.bounds)
                    && let Some(session) = self.protocol.sessions.list(link.peer.key)
                {
                    session.greet(terms);
                    link.next_greeting = now + GREETING_INTERVAL;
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
            "A worker answers only while its program waits or calls progress, or with a progress thread",
        );
        match self.peers[index] {
            PeerState::Linked(_) => self.fail_link(index, error),
            _ => self.end_link(index, error),
        }
        true
    }

    fn handle(&mut self, mut event: Event) {
        if let Some(id) = event.take_request() {
            return self.hear_call(id, &event);
        }
        let is_its = |state: &PeerState| match state {
            PeerState::Calling(call) => call.state.id() == Some(event.id()),
            PeerState::Linked(link) => link.id.id() == event.id(),
            PeerState::Free => false,
        };
        let Some(index) = self.peers.iter().position(is_its) else { return };
        if let Err(cause) = self.advance(index, &event) {
            self.end_link(index, cause);
        }
    }

    pub(super) fn new_queues(&mut self, id: &ConnectionId, peer: &Identity) -> Result<Endpoint> {
        let limits = &self.resources.limits;
        if !limits.is_embedded {
            self.resources.staging.reserve()?;
        }
        let queue = self.device.queue_for(peer.key.index(), limits.max_peers)?;
        // A sleeper has not armed a queue that is new.
        self.connections.watch_clock();
        if self.connections.pulse.is_none() {
            self.connections.pulse =
                Some(self.device.domain.register(vec![0], Access::REMOTE_READ)?);
        }
        let sink = match &mut self.connections.sink {
            Some(sink) => sink,
            absent => absent.insert(self.device.domain.register(vec![0], limits.sink_access)?),
        };
        Endpoint::new(id, peer, (&self.device.queues[queue].0, sink), limits)
    }

    fn advance(&mut self, index: usize, event: &Event) -> Result<()> {
        let PeerState::Linked(link) = &mut self.peers[index] else {
            return self.advance_call(index, event);
        };
        match (event.kind(), &link.reply) {
            (EventKind::Established | EventKind::Rejected, Some(reply)) => {
                reply.read(event)?;
                link.phase = Phase::Greeting;
                self.protocol.open(&link.peer);
                // Its first greeting is due.
                self.connections.watch_clock();
                Ok(())
            }
            (EventKind::Established | EventKind::AddressChange, _) => Ok(()),
            // What arrived before is still to be read, and the flush behind it then ends the link.
            (EventKind::Disconnected, _) => Ok(()),
            _ => Err(event.to_error()),
        }
    }
}
