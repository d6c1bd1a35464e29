//! One peer's connection: carries its session's packets and jobs on a queue pair.

mod call;
mod endpoint;
mod gate;
mod one_sided;
mod staging;

use std::sync::Arc;
use std::time::Instant;

pub(crate) use call::{Call, Reply, refusal};
use endpoint::Purpose;
pub(crate) use endpoint::{Endpoint, MOST_COMPLETIONS, WorkId};
use ferroverbs::cm::ConnectionId;
use ferroverbs::{Status, raw};
pub(crate) use gate::{Applicant, Gate, Objection, refused};
pub(crate) use one_sided::{OneSided, PostedWindow, Resources};
pub(crate) use staging::Staging;

use crate::protocol::{Identity, Kind, Protocol, Queue, Session};
use crate::types::wire::Garbled;
use crate::types::{Error, ErrorKind, Limits, RemoteRegion, RequestKey, Result};

/// So many full packets are worth a system call of their own.
const MOST_HELD: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Phase {
    /// The connection manager is at work.
    Connecting,
    /// The caller gives its terms, as iWARP lets it alone speak first. The other side answers with its own.
    Greeting,
    Open,
    /// What the program was told is done must still reach the peer.
    Closing,
    SayingFarewell,
}

/// What a completion has brought.
pub(crate) enum Arrival {
    Messages(u32),
    /// The peer's first packet.
    Greeting,
}

pub(crate) struct Connection {
    // Declared first, so that the device lets go before the staging buffers do.
    pub(crate) endpoint: Endpoint,
    pub(crate) id: ConnectionId,
    pub(crate) one_sided: OneSided,
    pub(crate) peer: Arc<Identity>,
    pub(crate) phase: Phase,
    /// When to give up connecting or closing.
    pub(crate) deadline: Instant,
    pub(crate) next_greeting: Instant,
    /// `None` on the side that was called.
    pub(crate) reply: Option<Reply>,
    /// A byte of the peer's that can be read to learn whether it is alive, and the latest get of it.
    pub(crate) pulse: (RemoteRegion, RequestKey),
    /// Whether it has packets that wait for more to join them.
    pub(crate) is_held: bool,
    /// Why it is about to end. It first takes the completions that tell which packets were lost.
    pub(crate) failure: Option<Error>,
    /// How many of the last packets may not have arrived, once the device has said.
    doubtful: Option<usize>,
    has_parted: bool,
    is_garbled: bool,
}

impl Connection {
    pub(crate) fn new(
        endpoint: Endpoint,
        id: ConnectionId,
        peer: Arc<Identity>,
        deadline: Instant,
    ) -> Self {
        Self {
            endpoint,
            id,
            one_sided: OneSided::default(),
            peer,
            phase: Phase::Connecting,
            deadline,
            next_greeting: Instant::now(),
            reply: None,
            pulse: Default::default(),
            is_held: false,
            failure: None,
            doubtful: None,
            has_parted: false,
            is_garbled: false,
        }
    }

    pub(crate) fn end(self, resources: &mut Resources) {
        self.count_served();
        drop(self.endpoint);
        self.one_sided.give_back_buffers(&mut resources.staging, self.peer.key);
        resources.staging.forget(self.peer.key);
    }

    /// Brings the counters up to what the device has seen of the peer's reads and writes.
    pub(crate) fn count_served(&self) {
        let (peer, Some(served)) = (&self.peer, self.endpoint.served()) else { return };
        peer.add(|it| &it.bytes_read_by_peers, served.read - peer.meters.bytes_read_by_peers.get());
        peer.add(
            |it| &it.bytes_written_by_peers,
            served.written - peer.meters.bytes_written_by_peers.get(),
        );
    }

    /// Whether either side has closed it in good order.
    pub(crate) fn is_orderly(&self, protocol: &mut Protocol) -> bool {
        self.has_parted
            || protocol.sessions.get(self.peer.key).is_some_and(|it| it.has_said_goodbye)
    }

    pub(crate) fn is_closing(&self) -> bool {
        matches!(self.phase, Phase::Closing | Phase::SayingFarewell)
    }

    /// How many of its last packets may not have arrived, now that it has ended.
    ///
    /// Only an embedded device is sure to have flushed just those. An adapter's flush may be late, and on
    /// iWARP a send succeeds once it has left. So there, unless one side has closed in good order, any
    /// packet may be lost that the peer is not known to have read.
    pub(crate) fn doubtful_packets(&self, protocol: &mut Protocol) -> usize {
        self.doubtful
            .filter(|_| self.endpoint.is_embedded || self.is_orderly(protocol))
            .unwrap_or(usize::MAX)
    }

    /// An error ends the link.
    #[inline]
    pub(crate) fn complete(
        &mut self,
        completion: &raw::Completion,
        protocol: &mut Protocol,
        resources: &mut Resources,
    ) -> Result<Arrival> {
        let work = WorkId(completion.id);
        if completion.status != Status::Success.code() {
            return self.hear_failure(work, completion.status);
        }
        let (endpoint, mut messages) = (&mut self.endpoint, 0);
        match work.purpose() {
            // What follows a packet that broke the protocol means nothing.
            Purpose::Receive if self.is_garbled => {}
            // The failure may have been that of an earlier window.
            Purpose::Window if self.failure.is_some() && self.doubtful.is_none() => {}
            Purpose::Receive => {
                let packet = endpoint.next_packet(completion.byte_len as usize);
                messages = protocol
                    .read_packet(&self.peer, packet)
                    .inspect_err(|_| self.is_garbled = true)?;
                if self.phase == Phase::Greeting {
                    let pulse = protocol.sessions.get(self.peer.key).and_then(|it| it.pulse);
                    self.is_garbled = pulse.is_none();
                    self.pulse.0 =
                        RemoteRegion::readable_byte(pulse.ok_or(Garbled("it did not greet"))?);
                    self.phase = Phase::Open;
                    return Ok(Arrival::Greeting);
                }
            }
            Purpose::Packet => endpoint.retire_packets(),
            Purpose::Window => self.one_sided.land(completion.id, endpoint, protocol, resources)?,
            // A receive has finished or a send was revoked meanwhile, and the peer must learn of that.
            Purpose::Farewell
                if protocol.sessions.get(self.peer.key).is_some_and(|it| it.owes_outcome()) =>
            {
                self.phase = Phase::Closing
            }
            Purpose::Farewell => {
                (self.doubtful, self.has_parted) = (Some(0), true);
                return Err(self.peer.closed());
            }
        }
        protocol.sessions.list(self.peer.key);
        Ok(Arrival::Messages(messages))
    }

    #[cold]
    fn hear_failure(&mut self, work: WorkId, status: u32) -> Result<Arrival> {
        // A refused call flushes its receives too, but only the event that follows names the cause.
        if self.phase == Phase::Connecting {
            return Ok(Arrival::Messages(0));
        }
        let unsent =
            if work.purpose() == Purpose::Packet { self.endpoint.packets_since(work) } else { 0 };
        self.doubtful = self.doubtful.max(Some(unsent));
        let lost = format!("the connection to {} has ended", self.peer.address);
        let detail = match Status::from_code(status).unwrap_or(Status::GeneralError) {
            Status::Flushed => lost,
            status => format!("{lost} ({status:?}): {status}"),
        };
        Err(Error::new(ErrorKind::Connection, "transfer", detail))
    }

    /// Adds a put or get of the entry's whole buffer to the next post, unless it would pass another.
    #[inline]
    pub(crate) fn try_post_unplanned(
        &mut self,
        request: RequestKey,
        protocol: &mut Protocol,
        limits: &Limits,
    ) -> bool {
        let Protocol { sessions, requests, .. } = protocol;
        let Some(session) = sessions.get(self.peer.key) else { return false };
        let entry = &mut requests.table[request];
        let is_added = session.first(Queue::Job).is_none()
            && self.one_sided.try_post_unplanned(request, entry, &mut self.endpoint, limits);
        if is_added && entry.kind == Kind::Put {
            session.announce(request, requests);
        }
        is_added
    }

    /// Whether it has nothing to prepare or post, as after most packets that come.
    #[inline]
    pub(crate) fn is_idle(&self, protocol: &mut Protocol) -> bool {
        let is_quiet = |it: &mut Session| {
            it.is_drained()
                && !it.has_packets()
                && self.endpoint.unposted_receives() < it.slots_until_due()
        };
        self.phase == Phase::Open
            && !self.endpoint.has_more_than(0)
            && protocol.sessions.get(self.peer.key).is_some_and(is_quiet)
    }

    /// Makes all that can leave ready to be posted. An error ends the link.
    #[inline]
    pub(crate) fn prepare(
        &mut self,
        protocol: &mut Protocol,
        resources: &mut Resources,
    ) -> Result<()> {
        let Some(session) = protocol.sessions.get(self.peer.key) else { return Ok(()) };
        // Until they are due, receives are posted again only after a send, so as not to delay an answer.
        session.free_slots(self.endpoint.repost(session.slots_until_due())?);
        self.endpoint.reclaim(session.unread());
        if !session.is_drained()
            && matches!(self.phase, Phase::Greeting | Phase::Open | Phase::Closing)
        {
            if session.first(Queue::Job).is_some() {
                self.one_sided.issue(self.peer.key, &mut self.endpoint, protocol, resources)?;
            }
            protocol.pack(self.peer.key, &mut self.endpoint);
        }
        Ok(())
    }

    /// Whether it has a few packets ready and nothing else, so that others could join them.
    #[inline]
    pub(crate) fn could_wait(&self, protocol: &mut Protocol) -> bool {
        protocol.sessions.get(self.peer.key).is_some_and(|session| {
            let few =
                session.unposted() < MOST_HELD && !self.endpoint.has_more_than(session.unposted());
            self.phase == Phase::Open && session.has_packets() && few
        })
    }

    /// Posts what is ready. It touches no memory of the program's. An error ends the link.
    #[inline]
    pub(crate) fn post(&mut self, protocol: &mut Protocol) -> Result<()> {
        let peer = self.peer.key;
        let may_part = self.phase == Phase::Closing
            && protocol.requests.buffered_for(peer) == 0
            && !self.one_sided.is_reading_a_message(protocol);
        let Some(session) = protocol.sessions.get(peer) else { return Ok(()) };
        if matches!(self.phase, Phase::Connecting | Phase::SayingFarewell) {
            return Ok(());
        }
        let parts = may_part
            && !session.owes_outcome()
            && !self.one_sided.awaits_buffer(session.first(Queue::Job));
        // With every slot returned, the peer knows just which of its packets were read. On an adapter it
        // has nothing else to go by.
        if parts || !self.endpoint.is_embedded {
            session.free_slots(self.endpoint.repost(1)?);
        }
        let parts = parts && session.say_goodbye(&mut self.endpoint);
        session.close_packets(&mut self.endpoint);
        if parts {
            self.endpoint.push_farewell(self.pulse.0.start);
            self.phase = Phase::SayingFarewell;
        }
        if self.endpoint.submit()? {
            session.free_slots(self.endpoint.repost(1)?);
            self.endpoint.reclaim(session.unread());
            protocol.note_posted(peer);
            // That may have been the last buffered message.
            if self.phase == Phase::Closing {
                protocol.sessions.list(peer);
            }
        }
        Ok(())
    }
}
