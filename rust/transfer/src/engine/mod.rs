//! Runs a worker's protocol on a device. Nothing here blocks, and all of it runs under one lock.

mod admission;
mod batching;
mod calls;
mod closing;
mod connections;
mod counting;
mod device;
mod operations;

use std::os::fd::OwnedFd;
use std::sync::Arc;

use admission::Admission;
pub(crate) use batching::{Batching, TIMER};
use closing::Losses;
use connections::Connections;
use device::{Choice, Device};
pub(crate) use device::{creation_failure, watch};
use ferroverbs::cm::EventChannel;
use ferroverbs::{Context, raw, settings};
pub(crate) use operations::Work;
pub(crate) use operations::{Identified, Sent};

use crate::link::{Arrival, Connection, Phase, Resources, WorkId};
use crate::protocol::{Identity, MessageKey, PeerKey, Protocol, Topic};
use crate::types::{Error, PeerEventKind, RequestKey, Result, WorkerOptions};

const BATCH: usize = 64;
/// Connection events are rare, and a lost peer shows in the completion queue too.
const POLLS_PER_EVENT_CHECK: u32 = 64;

/// The place of a peer that is connected, or about to be.
enum PeerState {
    Free,
    Calling(Box<calls::Calling>),
    Linked(Box<Connection>),
}

impl PeerState {
    fn peer(&self) -> Option<&Arc<Identity>> {
        match self {
            Self::Free => None,
            Self::Calling(call) => Some(&call.peer),
            Self::Linked(link) => Some(&link.peer),
        }
    }
}

pub(crate) struct Engine {
    // Declared first, so that the queue pairs go before the requests' buffers do.
    peers: Vec<PeerState>,
    pub(crate) protocol: Protocol,
    pub(crate) resources: Resources,
    pub(crate) batching: Batching,
    pub(crate) connections: Connections,
    pub(crate) admission: Admission,
    pub(crate) device: Device,
    choice: Choice,
    /// The epoll instance that watches the device's channel.
    descriptor: Arc<OwnedFd>,
    batch: Box<[raw::Completion; BATCH]>,
    /// The indices of the peers whose links are about to end.
    failed: Vec<usize>,
    losses: Losses,
    polls: u32,
}

impl Engine {
    pub(crate) fn new(
        options: &WorkerOptions,
        events: EventChannel,
        descriptor: Arc<OwnedFd>,
    ) -> Result<Self> {
        let default_domain = || Context::open_default()?.create_protection_domain();
        let domain = options.domain.clone().map_or_else(default_domain, Ok)?;
        let (device, resources) = Device::new(domain, options, &descriptor)?;
        let is_named = options.domain.is_some() || settings::device().is_some();
        Ok(Self {
            peers: Vec::new(),
            protocol: Protocol::new(resources.limits.bounds, resources.limits.max_peers),
            resources,
            batching: Batching::default(),
            connections: Connections::new(events, options),
            admission: Admission::new(options),
            device,
            choice: if is_named { Choice::Named } else { Choice::Open(Box::new(options.clone())) },
            descriptor,
            batch: Box::new([Default::default(); BATCH]),
            failed: Vec::new(),
            losses: Losses::default(),
            polls: 0,
        })
    }

    /// Does a bounded amount of work, and returns whether there was any.
    #[inline]
    pub(crate) fn progress(&mut self) -> bool {
        self.polls = self.polls.wrapping_add(1);
        let glance =
            self.polls.is_multiple_of(POLLS_PER_EVENT_CHECK) || self.connections.is_changing;
        let was_holding = self.batching.is_holding();
        if was_holding {
            self.release();
        }
        let busy = (glance && self.attend_to_connections()) | (self.poll() > 0);
        if busy || glance {
            self.flush(false);
        }
        busy || was_holding
    }

    /// Asks for the completion channel to announce the next completion. Returns whether all is quiet.
    pub(crate) fn arm(&mut self) -> Result<bool> {
        self.device.arm()?;
        self.look_at_connections();
        Ok(!self.progress())
    }

    /// Whether a wait for it is over.
    #[inline(always)]
    pub(crate) fn holds(&self, topic: Topic) -> bool {
        let (protocol, requests) = (&self.protocol, &self.protocol.requests);
        let current = |peer: PeerKey| {
            self.peers.get(peer.index()).and_then(PeerState::peer).filter(|it| it.key == peer)
        };
        match topic {
            Topic::Request(number) => {
                requests.table.get(RequestKey::from_number(number)).is_none_or(|it| it.is_finished)
            }
            Topic::Claim(number) => protocol.is_claim_settled(MessageKey::from_number(number)),
            Topic::Group(number) => requests.is_group_finished(number),
            Topic::Notice(peer) => {
                let has_gone = || peer != PeerKey::ANY && current(peer).is_none();
                protocol.has_notice(peer) || protocol.closed.is_some() || has_gone()
            }
            Topic::Newcomer => self.connections.has_newcomer() || protocol.closed.is_some(),
            Topic::Event => !requests.events.is_empty() || self.is_closed(),
            Topic::Progress => requests.is_stirred || self.is_closed(),
            Topic::Connected(peer) => current(peer).is_none_or(|it| it.opened.get().is_some()),
            Topic::Ended(peer) => current(peer).is_none(),
            Topic::Space => requests.space.as_ref().is_none_or(|space| space.messages == 0),
            Topic::Closed => self.is_closed(),
        }
    }

    /// Whether it takes no more, and every connection has ended.
    #[inline]
    fn is_closed(&self) -> bool {
        self.protocol.closed.is_some() && self.connections.count == 0
    }

    /// Gives `None` unless there may be something new for the program. It is an error if nothing more can come.
    pub(crate) fn take_progress(&mut self) -> Option<Result<()>> {
        let is_stirred = std::mem::take(&mut self.protocol.requests.is_stirred);
        if is_stirred { Some(Ok(())) } else { self.check_open().err().map(Err) }
    }

    /// The next event of any peer. It is an error if none is left or can come.
    pub(crate) fn take_event(&mut self) -> Option<Result<(PeerEventKind, Arc<Identity>)>> {
        self.protocol.requests.events.take().map(Ok).or_else(|| self.check_open().err().map(Err))
    }

    fn check_open(&self) -> Result<()> {
        if self.is_closed() { self.protocol.check_source(None) } else { Ok(()) }
    }

    /// Returns how many completions there were.
    #[inline]
    fn poll(&mut self) -> usize {
        let count = (0..self.device.queues.len()).map(|queue| self.poll_queue(queue)).sum();
        self.resources.staging.wake(&mut self.protocol);
        count
    }

    #[inline]
    fn poll_queue(&mut self, queue: usize) -> usize {
        let count = match self.device.queues[queue].0.poll_raw(&mut self.batch[..]) {
            Ok(count) => count,
            Err(_) if self.protocol.closed.is_some() => 0,
            Err(error) => {
                self.shut_down(&error);
                return 1;
            }
        };
        for index in 0..count {
            let (completion, work) = (&self.batch[index], WorkId(self.batch[index].id));
            let Some(PeerState::Linked(link)) = self.peers.get_mut(work.link()) else { continue };
            if link.endpoint.owns(work) {
                match link.complete(completion, &mut self.protocol, &mut self.resources) {
                    Ok(Arrival::Messages(count)) => self.batching.note_arrivals(count),
                    Ok(Arrival::Greeting) => self.welcome(work.link()),
                    Err(cause) => self.fail_link(work.link(), cause),
                }
            }
        }
        count
    }

    /// Sends what can be sent. If `may_hold`, packets wait while more sends are expected.
    #[inline]
    pub(crate) fn flush(&mut self, may_hold: bool) {
        loop {
            while let Some(peer) = self.protocol.sessions.next_listed() {
                if working_link(&mut self.peers, peer)
                    .is_some_and(|it| !it.is_idle(&mut self.protocol))
                {
                    self.flush_link(peer, may_hold);
                }
            }
            if self.failed.is_empty() {
                return;
            }
            self.end_failed_links();
        }
    }

    #[inline(never)]
    fn flush_link(&mut self, peer: PeerKey, may_hold: bool) {
        let Some(link) = working_link(&mut self.peers, peer) else { return };
        let may_hold =
            may_hold && self.resources.limits.is_embedded && self.batching.expects_more();
        let outcome = link.prepare(&mut self.protocol, &mut self.resources);
        if outcome.is_ok() && may_hold && link.could_wait(&mut self.protocol) {
            self.batching
                .held
                .extend((!std::mem::replace(&mut link.is_held, true)).then_some(peer));
            if self.batching.is_over() {
                self.release();
            }
        } else if let Err(cause) = outcome.and_then(|()| link.post(&mut self.protocol)) {
            self.fail_link(peer.index(), cause);
        }
    }

    /// Posts the packets that were held. A link that this fails ends with the next flush.
    #[inline(never)]
    pub(crate) fn release(&mut self) {
        while let Some(peer) = self.batching.held.pop() {
            if let Some(link) = working_link(&mut self.peers, peer) {
                link.is_held = false;
                link.post(&mut self.protocol)
                    .unwrap_or_else(|cause| self.fail_link(peer.index(), cause));
            }
        }
        self.batching.note_release();
    }

    /// Runs on the background thread, and so touches no memory of the program's.
    pub(crate) fn answer_timer(&mut self) {
        self.batching.note_timer();
        self.release();
    }

    #[cold]
    fn fail_link(&mut self, index: usize, cause: Error) {
        if let PeerState::Linked(link) = &mut self.peers[index]
            && link.failure.is_none()
        {
            link.failure = Some(cause);
            self.failed.push(index);
            self.connections.is_changing = true;
        }
    }
}

/// The peer's link, unless that has ended or is about to.
#[inline]
fn working_link(peers: &mut [PeerState], peer: PeerKey) -> Option<&mut Connection> {
    match peers.get_mut(peer.index())? {
        PeerState::Linked(link) if link.peer.key == peer && link.failure.is_none() => Some(link),
        _ => None,
    }
}

/// The link, if it takes new requests.
#[inline]
fn open_link<'a>(peers: &'a mut [PeerState], peer: &Identity) -> Result<&'a mut Connection> {
    match &mut peers[peer.key.index()] {
        PeerState::Linked(link) if link.peer.key == peer.key && link.is_closing() => {
            Err(peer.closed())
        }
        PeerState::Linked(link) if link.peer.key == peer.key && link.phase == Phase::Open => {
            Ok(link)
        }
        _ => Err(peer.ended.get().cloned().unwrap_or_else(|| {
            let detail = format_args!("{} is still connecting", peer.address);
            Error::new(crate::types::ErrorKind::WrongState, "transfer", detail)
        })),
    }
}
