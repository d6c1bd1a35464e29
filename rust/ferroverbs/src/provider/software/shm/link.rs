//! One connection over shared memory: doorbells, and how it ends.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::fence;

use zerocopy::FromBytes;

use super::doorbell::{ACKNOWLEDGEMENTS, FRAMES};
use super::requester::Requester;
use super::responder::Responder;
use super::ring::Corrupt;
use super::segment::{Part, SLOTS, Segment, Side, SideState};
use super::server::Server;
use super::socket::{Received, Socket};
use super::wire::{DOORBELL, Offer};
use crate::os::Watch;
use crate::provider::software::engine::{Issued, Link, QueuePair, SimpleRequest, WorkQueues};
use crate::types::{Access, AsyncEventKind, Status};

/// Values of `ended`. Any other is the status that the peer's oldest request fails with.
const OPEN: u32 = 0;
const DISCONNECTED: u32 = u32::MAX;

/// Why a connection cannot go on.
pub(super) enum LinkError {
    /// This side's oldest request fails.
    Own(Status),
    /// The peer's oldest request is refused, which fails this side too.
    Refusal(Status),
    /// The receive that is being filled cannot take the peer's message.
    BadReceive {
        own: Status,
        theirs: Status,
    },
    Corrupt,
}

impl From<Corrupt> for LinkError {
    fn from(_: Corrupt) -> Self {
        Self::Corrupt
    }
}

pub(super) struct ShmLink {
    requester: Requester,
    responder: Responder,
    own: Part<SideState>,
    peer: Part<SideState>,
    /// Two ends of one socket if the queue pair is its own peer, and otherwise the same.
    outgoing: Arc<Socket>,
    incoming: Arc<Socket>,
    /// `None` once the socket has ended.
    watch: Option<Watch>,
    stopped: bool,
    /// How many frames this side had published when it last rang.
    announced: u64,
    /// The sum of the peer's counters at the last tick.
    peer_activity: u64,
}

impl ShmLink {
    pub(super) fn open(
        queue_pair: &Arc<QueuePair>,
        socket: Arc<Socket>,
        segment: Segment,
        own: Side,
    ) -> io::Result<Box<dyn Link>> {
        let peer = if own == Side::Client { Side::Server } else { Side::Client };
        Self::between(queue_pair, [Arc::clone(&socket), socket], segment, [own, peer])
    }

    pub(super) fn looped(queue_pair: &Arc<QueuePair>) -> io::Result<Box<dyn Link>> {
        let sockets = Socket::pair()?.map(Arc::new);
        Self::between(queue_pair, sockets, Segment::create()?.0, [Side::Client; 2])
    }

    fn between(
        queue_pair: &Arc<QueuePair>,
        [outgoing, incoming]: [Arc<Socket>; 2],
        segment: Segment,
        [own, peer]: [Side; 2],
    ) -> io::Result<Box<dyn Link>> {
        let server = Server::new(segment.responses(own), Arc::clone(&outgoing));
        Ok(Box::new(Self {
            watch: Some(queue_pair.watch(incoming.clone())?),
            requester: Requester::new(segment.requests(own), segment.responses(peer)),
            responder: Responder::new(segment.requests(peer), server),
            own: segment.status(own),
            peer: segment.status(peer),
            outgoing,
            incoming,
            stopped: false,
            announced: 0,
            peer_activity: 0,
        }))
    }

    /// Whether there are frames that it has not rung for. The caller then does.
    fn has_new_frames(&mut self) -> bool {
        let published = self.requester.published() + self.responder.published();
        std::mem::replace(&mut self.announced, published) != published
    }

    fn is_open(&self) -> bool {
        self.peer.ended.load(Relaxed) == OPEN && self.watch.is_some()
    }

    /// Rings if the peer is parked and wants to hear of `news`.
    fn ring(&self, news: u32) {
        if self.peer.doorbell.take(news) {
            self.wake_peer();
        }
    }

    #[cold]
    fn wake_peer(&self) {
        // A full socket will wake the peer anyway, and a closed one shows as its end.
        let _ = self.outgoing.send(&DOORBELL, None);
    }

    fn exchange(&mut self, queues: &mut WorkQueues) -> Result<bool, LinkError> {
        // Read first: whatever the peer did before it ended is then visible below.
        let ended = self.peer.ended.load(Acquire);
        if ended != OPEN || self.watch.is_none() {
            return self.wind_down(queues, ended);
        }
        let mut moved = self.serve(queues)?;
        // Unsignalled requests are retired only in a poll that has no message to deliver.
        if queues.sends.awaits_peer() || (!moved && self.requester.can_settle(queues)) {
            moved |= self.requester.settle(queues, false)?;
            moved |= !queues.sends.is_all_issued() && self.requester.issue(queues, &self.peer)?;
        }
        if moved {
            let news = if self.has_new_frames() { FRAMES } else { ACKNOWLEDGEMENTS };
            self.ring(news);
        }
        Ok(moved)
    }

    /// A sender that runs out of patience fails alone: as on InfiniBand, this side carries on.
    #[inline(always)]
    fn serve(&mut self, queues: &mut WorkQueues) -> Result<bool, LinkError> {
        if !self.responder.has_request() {
            return Ok(false);
        }
        let served = self.responder.serve(queues);
        self.requester.learn(self.responder.peer_consumed)?;
        match served {
            Err(LinkError::Refusal(status @ Status::ReceiverNotReady)) => {
                self.refuse(status.code());
                Ok(true)
            }
            served => served,
        }
    }

    /// Takes what a peer that has ended or died left behind, and then fails what it never will finish.
    #[cold]
    #[inline(never)]
    fn wind_down(&mut self, queues: &mut WorkQueues, ended: u32) -> Result<bool, LinkError> {
        let gone = self.peer.closed.load(Acquire) != 0 || self.watch.is_none();
        let mut moved = false;
        for _ in 0..SLOTS {
            if !self.serve(queues)? {
                break;
            }
            moved = true;
        }
        moved |= self.requester.settle(queues, true)?;
        let refusal = Status::from_code(ended).filter(|status| *status != Status::Success);
        let managed_end = gone && queues.is_managed();
        if !queues.sends.is_empty() && (refusal.is_some() || !managed_end) {
            return Err(LinkError::Own(refusal.unwrap_or(Status::RetriesExceeded)));
        }
        if managed_end {
            self.hang_up(queues);
        }
        Ok(moved || managed_end)
    }

    fn hang_up(&mut self, queues: &mut WorkQueues) {
        let orderly = self.peer.closed.load(Acquire) != 0;
        self.stopped = true;
        queues.hang_up(if orderly { 0 } else { libc::ECONNRESET });
    }

    #[cold]
    fn fail(&mut self, queues: &mut WorkQueues, error: LinkError) {
        let (own, theirs) = match error {
            LinkError::Own(status) => (status, Status::RetriesExceeded),
            LinkError::Refusal(theirs) | LinkError::BadReceive { theirs, .. } => {
                self.settle_last(queues);
                (Status::Flushed, theirs)
            }
            LinkError::Corrupt => {
                let cause = "the connection's shared memory is corrupt";
                queues.raise(AsyncEventKind::QueuePairFatal, cause);
                (Status::BadResponse, Status::RemoteOperationError)
            }
        };
        // The peer learns first, since this side may exit on seeing a completion.
        self.end(theirs.code());
        if let LinkError::BadReceive { own, .. } = error {
            queues.fail_receive(own);
        }
        queues.fail(own);
        if matches!(error, LinkError::Corrupt) && queues.is_managed() {
            queues.hang_up(libc::EPROTO);
        } else {
            self.notice_end(queues);
        }
    }

    fn settle_last(&mut self, queues: &mut WorkQueues) {
        // The queue pair is failing anyway, and a second error would add nothing.
        let _ = self.requester.settle(queues, true);
    }

    /// A failed connection still reports that its peer has gone.
    fn notice_end(&mut self, queues: &mut WorkQueues) {
        if self.watch.is_none() && queues.is_managed() {
            self.hang_up(queues);
        }
    }

    fn end(&mut self, why: u32) {
        self.stopped = true;
        self.refuse(why);
    }

    /// The first reason stands, since the peer may not have read it yet.
    fn refuse(&self, why: u32) {
        let _ = self.own.ended.compare_exchange(OPEN, why, Release, Relaxed);
        self.own.access.store(0, Relaxed);
        // A direct read that sees what the program writes next must see this too.
        fence(Release);
        self.ring(FRAMES);
    }

    fn absorb(&mut self, queues: &mut WorkQueues, outcome: Result<bool, LinkError>) -> bool {
        outcome.unwrap_or_else(|error| {
            self.fail(queues, error);
            true
        })
    }
}

impl Link for ShmLink {
    fn begin_list(&mut self, count: usize) {
        // A corrupt count is met again when the list is settled.
        let _ = self.requester.begin_list(count);
    }

    fn issue_directly(&mut self, request: &SimpleRequest<'_>) -> Option<Issued> {
        let (direct, consumed) = (self.peer.direct_access(), self.responder.consumed());
        self.is_open().then(|| self.requester.issue_directly(request, direct, consumed))?
    }

    fn transmit(&mut self, queues: &mut WorkQueues) {
        self.requester.end_list();
        if !self.is_open() {
            self.drive(queues);
            return;
        }
        let outcome = match queues.sends.is_all_issued() {
            true => Ok(false),
            false => self.requester.issue(queues, &self.peer),
        };
        if self.has_new_frames() {
            self.ring(FRAMES);
        }
        self.absorb(queues, outcome);
    }

    fn drive(&mut self, queues: &mut WorkQueues) -> bool {
        if self.stopped {
            return false;
        }
        let outcome = self.exchange(queues);
        self.absorb(queues, outcome)
    }

    fn park(&mut self, queues: &WorkQueues) {
        let waiting = queues.sends.awaits_peer() || self.responder.awaits_room();
        self.own.doorbell.ask_for(if waiting { FRAMES | ACKNOWLEDGEMENTS } else { FRAMES });
    }

    fn unpark(&mut self) {
        self.own.doorbell.withdraw();
    }

    fn reconfigure(&mut self, queues: &WorkQueues) {
        if self.own.ended.load(Relaxed) == OPEN {
            let serves_reads = queues.negotiated.responder_resources > 0;
            let fetching = if serves_reads { Access::all() } else { Access::REMOTE_WRITE };
            self.own.access.store((queues.access & fetching).bits(), Relaxed);
        }
    }

    fn watch(&mut self) -> Option<&mut Watch> {
        self.watch.as_mut()
    }

    fn attend(&mut self, queues: &mut WorkQueues) {
        const MOST_MESSAGES: usize = 64;
        let mut buffer = [0; size_of::<Offer>()];
        for _ in 0..MOST_MESSAGES {
            match self.incoming.receive(&mut buffer) {
                // Whatever follows a doorbell keeps the socket ready, and usually nothing does.
                Received::Nothing | Received::Message(&[_], None) => break,
                Received::End => {
                    self.watch = None;
                    break;
                }
                Received::Message(bytes, file) => {
                    if let (Ok(offer), Some(file)) = (Offer::read_from_bytes(bytes), file)
                        && let Err(cause) = self.requester.regions.open(offer, &file)
                    {
                        tracing::debug!("a region of the peer's stays unmapped: {cause}");
                    }
                }
            }
        }
        if self.stopped {
            self.notice_end(queues);
        }
    }

    fn stop(&mut self, queues: &mut WorkQueues, disconnecting: bool) {
        if !self.stopped {
            self.settle_last(queues);
        }
        self.own.closed.store(disconnecting.into(), Release);
        self.end(if disconnecting { DISCONNECTED } else { Status::RetriesExceeded.code() });
    }

    fn needs_tick(&self) -> bool {
        !self.stopped && (self.requester.holds_bulk_pages() || self.responder.needs_tick())
    }

    fn tick(&mut self, queues: &mut WorkQueues) -> bool {
        if self.stopped {
            return false;
        }
        if self.responder.is_starved() {
            self.own.heartbeat.fetch_add(1, Relaxed);
        }
        let outcome = self.responder.tick().and(self.requester.tick(queues));
        let activity = outcome
            .as_ref()
            .map_or(0, |consumed| consumed + u64::from(self.peer.heartbeat.load(Relaxed)));
        self.absorb(queues, outcome.map(|_| true));
        self.ring(ACKNOWLEDGEMENTS);
        std::mem::replace(&mut self.peer_activity, activity) != activity
    }
}
