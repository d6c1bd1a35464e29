//! For the JNI crate, and not API: the worker for a language that parks its own threads.
//!
//! Every request is the worker's own, and has a *slot* in the binding. Whichever thread drives takes the
//! outcomes and wake-ups of all, and hands them on.

use std::time::Duration;

use ferroverbs::MemoryRegion;

use super::{Claim, Details, Peer, Worker};
use crate::engine::Sent;
use crate::protocol::{Identity, MessageKey, Origin, Owner};
pub use crate::protocol::{OnMatch, PeerKey, Topic};
use crate::types::list::reach;
use crate::types::{Buffer, Error, ErrorKind, Id, NoticeKind, PeerEventKind, RequestKey, Result};
use crate::waiting::Locked;
pub use crate::waiting::{HOOK_FAILED, NAP, Step, Waiter};

/// What a request is to do.
pub type Work<'a> = crate::engine::Work<'a, Peer>;

/// A peer, which is given only if the caller's version of the table lacks it.
pub struct Name {
    /// [`PeerKey::ANY`] for none.
    pub key: PeerKey,
    /// The peer, if it is new to the caller.
    pub fresh: Option<Peer>,
}

/// How a request has ended.
pub struct Report {
    /// Its number, if it can still be inspected.
    pub request: u64,
    /// Where the binding keeps it.
    pub slot: u64,
    /// The other end.
    pub peer: Name,
    /// A message's tag.
    pub tag: u64,
    /// Its bytes.
    pub len: u64,
    /// The number of the message that it has claimed, if it was to.
    pub claim: u64,
    /// Why it has failed.
    pub error: Option<Error>,
}

/// As [`Notice`](crate::Notice).
pub struct Arrival {
    /// What it means.
    pub kind: NoticeKind,
    /// The id.
    pub id: Id,
    /// The other end.
    pub peer: Name,
    /// Why a local id's request has failed.
    pub error: Option<Error>,
}

/// How far a request has come at its start.
pub enum Started {
    /// It was a send, and is done.
    Sent,
    /// It is done.
    Finished(Report),
    /// It has this number, and its report comes later.
    Open(u64),
}

/// What a binding says of a request besides its work.
#[derive(Clone, Copy)]
pub struct StartOptions {
    /// Where it keeps the request.
    pub slot: u64,
    /// The group to join.
    pub group: Option<u32>,
    /// Whether the starter takes the outcome, if there is one at once.
    pub is_prompt: bool,
}

/// A worker that is locked.
pub struct Binding<'a> {
    worker: &'a Worker,
    locked: Locked<'a>,
    version: u64,
}

impl Worker {
    /// Locks it, for a caller that has this version of the table of peers. The first is zero, and empty.
    #[inline]
    #[doc(hidden)]
    pub fn bind(&self, version: u64) -> Binding<'_> {
        let mut locked = self.core().lock();
        locked.state.peer_table.get_or_insert_default();
        Binding { worker: self, locked, version }
    }

    /// Ends the sleep of the thread that is in [`Step::Sleep`], or of the next.
    #[doc(hidden)]
    pub fn interrupt_sleep(&self) {
        self.core().ring();
    }
}

impl Peer {
    /// Makes a claim whose only use is to discard this message when dropped, unless it has been taken.
    #[doc(hidden)]
    pub fn adopt_claim(&self, claim: u64) -> Claim {
        Claim::new(self.clone(), 0, 0, MessageKey::from_number(claim))
    }

    /// How a close has gone, once the connection has ended.
    #[doc(hidden)]
    pub fn close_outcome(&self) -> Result<()> {
        self.identity.close_outcome()
    }
}

impl Binding<'_> {
    /// Returns the next version of the table of peers, in which this one takes its index.
    pub fn enrol(&mut self, peer: PeerKey) -> u64 {
        let peer_table = self.locked.state.peer_table.get_or_insert_default();
        reach(&mut peer_table.peers, peer.index(), || (PeerKey::ANY, 0));
        peer_table.version += 1;
        peer_table.peers[peer.index()] = (peer, peer_table.version);
        peer_table.version
    }

    #[inline]
    fn name_of(&mut self, peer: Option<&std::sync::Arc<Identity>>) -> Name {
        let Some(peer) = peer else { return Name { key: PeerKey::ANY, fresh: None } };
        let entry =
            self.locked.state.peer_table.get_or_insert_default().peers.get(peer.key.index());
        let is_known = entry.is_some_and(|&(key, since)| key == peer.key && since <= self.version);
        Name { key: peer.key, fresh: (!is_known).then(|| self.worker.peer(peer.clone())) }
    }

    /// Names a peer.
    pub fn name(&mut self, peer: Option<&Peer>) -> Name {
        self.name_of(peer.map(|peer| &peer.identity))
    }

    /// Starts a request of `len` bytes, which `fill` writes, if it is a send that needs no buffer.
    #[inline]
    pub fn try_send(
        &mut self,
        work: Work<'_>,
        len: usize,
        start_options: StartOptions,
        fill: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Option<Started> {
        let (peer, tag, may_hold) = match work {
            _ if !start_options.is_prompt => return None,
            Work::Send(peer, tag, crate::types::SendMode::Standard) => (peer, tag, true),
            Work::RevocableSend(peer, tag) => (peer, tag, false),
            _ => return None,
        };
        Some(match self.locked.try_send(&peer.identity, (tag, len), may_hold, fill)? {
            Sent::Posted => Started::Sent,
            Sent::Held(request) => self.adopt(request, start_options),
        })
    }

    /// Starts a request. One that is refused for the caller's mistake leaves no trace.
    #[inline]
    pub fn start(
        &mut self,
        work: Work<'_>,
        buffer: Buffer,
        start_options: StartOptions,
    ) -> Result<Started> {
        use ErrorKind::{Closed, Foreign, InvalidArgument, NoSpace, WrongState};

        if self.locked.check_buffer(&buffer, false).is_ok()
            && let Some(started) =
                self.try_send(work, buffer.len(), start_options, |room| buffer.read(0, room))
        {
            return Ok(started);
        }
        // Nobody may be left to take its report.
        self.locked.protocol.check_source(None)?;
        let (request, started) = self.locked.start(work, buffer);
        let requests = &mut self.locked.protocol.requests;
        if let Err(cause) = started {
            let is_spent_claim = cause.kind() == Closed && matches!(work, Work::ReceiveClaimed(_));
            if is_spent_claim
                || matches!(cause.kind(), InvalidArgument | Foreign | NoSpace | WrongState)
            {
                let peer = requests.table.remove(request).and_then(|entry| entry.peer);
                peer.inspect(|it| {
                    it.add(|it| &it.failed_requests, (cause.kind() == NoSpace).into())
                });
                return Err(cause);
            }
            requests.end(request, Some(cause));
        }
        Ok(self.adopt(request, start_options))
    }

    #[inline]
    fn adopt(&mut self, request: RequestKey, start_options: StartOptions) -> Started {
        let requests = &mut self.locked.protocol.requests;
        start_options.group.into_iter().for_each(|group| requests.join_group(request, group));
        let entry = &mut requests.table[request];
        entry.attachment = start_options.slot;
        if entry.is_finished && start_options.is_prompt {
            return Started::Finished(self.report(request));
        }
        requests.disown(request, Owner::Queue);
        Started::Open(request.number())
    }

    #[inline]
    fn report(&mut self, request: RequestKey) -> Report {
        let entry = &mut self.locked.protocol.requests.table[request];
        let (slot, tag, len, claim) =
            (entry.attachment, entry.tag, entry.size, entry.message.number());
        let (error, peer) = (entry.failure(), entry.part_with_peer());
        entry.buffer = Buffer::default();
        self.locked.protocol.requests.disown(request, Owner::Nobody);
        Report {
            request: request.number(),
            slot,
            peer: self.name_of(peer.as_ref()),
            tag,
            len,
            claim,
            error,
        }
    }

    /// The next outcome.
    #[inline]
    pub fn next_report(&mut self) -> Option<Report> {
        self.locked.protocol.requests.finished.pop_front().map(|request| self.report(request))
    }

    /// The token of the next thread to wake.
    #[inline]
    pub fn next_token(&mut self) -> Option<u64> {
        self.locked.publish();
        self.locked.state.waiters.tokens.pop_front()
    }

    /// Whether any outcome or token is left to take.
    #[inline]
    pub fn has_reports(&mut self) -> bool {
        self.locked.publish();
        self.locked.has_reports()
    }

    /// Whether a wait for the topic is over.
    #[inline]
    pub fn holds(&self, topic: Topic) -> bool {
        self.locked.holds(topic)
    }

    /// Whether any thread is parked, or about to be.
    #[inline]
    pub fn has_followers(&self) -> bool {
        self.locked.state.waiters.has_followers()
    }

    /// Takes a waiter's next step. With no time left, it drives once and is done.
    #[inline]
    pub fn advance(&mut self, waiter: &mut Waiter, timeout: Option<Duration>) {
        self.locked.advance(waiter, timeout);
    }

    /// Has another thread drive, as this one has something else to do.
    pub fn step_aside(&mut self) {
        self.locked.state.waiters.find_driver(false);
    }

    /// Makes progress without waiting.
    #[inline]
    pub fn progress(&mut self) {
        self.locked.poll();
    }

    /// The next id of a peer's or of any. It is an error if none is left or can come.
    #[inline]
    pub fn next_notice(&mut self, from: Option<&Peer>) -> Result<Option<Arrival>> {
        let notice = self.locked.take_notice(from.map(|peer| &*peer.identity)).transpose()?;
        Ok(notice.map(|it| Arrival {
            kind: it.kind,
            id: it.id,
            peer: self.name_of(Some(&it.peer)),
            error: it.error,
        }))
    }

    /// A claimed message's bytes. Gives `None`, and asks for them, unless they are here.
    #[inline]
    pub fn take_claimed(&mut self, claim: u64) -> Result<Option<Vec<u8>>> {
        self.locked.take_claimed(MessageKey::from_number(claim)).transpose()
    }

    /// Puts a claimed message back, as it is too long for the heap, and returns the error that says so.
    pub fn restore(&mut self, claim: u64) -> Error {
        let error = self.locked.protocol.restore(MessageKey::from_number(claim));
        self.locked.flush(false);
        error
    }

    /// As [`Request::cancel`](crate::Request::cancel).
    pub fn cancel(&mut self, request: u64) -> bool {
        self.locked.cancel(RequestKey::from_number(request))
    }

    /// As `cancel`, where the request then has no report.
    pub fn withdraw(&mut self, request: u64) -> bool {
        self.locked.withdraw(RequestKey::from_number(request))
    }

    /// As [`Worker::details`].
    pub fn details(&mut self, request: u64) -> Option<(Details, Name)> {
        let request = RequestKey::from_number(request);
        let peer = self.locked.protocol.requests.table.get(request)?.peer.clone();
        Some((Details::of(&self.locked, request)?, self.name_of(peer.as_ref())))
    }

    /// Starts to close the worker, within `timeout` or else its own.
    pub fn start_close(&mut self, timeout: Option<Duration>) {
        self.locked.begin_closing_all(timeout);
    }

    /// How the worker's close has gone, once [`Topic::Closed`] holds.
    pub fn finish_close(&mut self) -> Result<()> {
        self.locked.finish_close()
    }

    /// Starts to close a connection, within `timeout` or else the worker's.
    pub fn start_closing_peer(&mut self, peer: &Peer, timeout: Option<Duration>) {
        self.locked.begin_close(&peer.identity, timeout);
    }

    /// Starts to connect, in the same way. A failure is an event unless the caller `will_wait` for it.
    pub fn start_connect(
        &mut self,
        address: std::net::SocketAddr,
        timeout: Option<Duration>,
        will_wait: bool,
    ) -> Result<Name> {
        let origin = if will_wait { Origin::BlockingCall } else { Origin::StartedCall };
        let peer = self.locked.call(address, timeout, origin)?;
        Ok(self.name_of(Some(&peer)))
    }

    /// Has each client wait for [`judge`](Self::judge) from now on.
    pub fn require_verdicts(&mut self) {
        self.locked.admission.has_hook = true;
    }

    /// Whether a client waits for that, and no thread is at it.
    #[inline]
    pub fn awaits_judge(&self) -> bool {
        self.locked.admission.awaits_judge()
    }

    /// Runs an [admission hook](crate::Admission::new) for the clients that wait, with the lock let go.
    pub fn judge(&mut self, hook: impl FnMut(std::net::SocketAddr, &[u8]) -> Result<(), String>) {
        self.locked.judge(hook);
    }

    /// As [`Worker::wait_progress`], with no progress and no wait.
    pub fn take_progress(&mut self) -> Result<bool> {
        Ok(self.locked.take_progress().transpose()?.is_some())
    }

    /// As [`Worker::next_event`], in the same way.
    pub fn take_event(&mut self) -> Result<Option<(PeerEventKind, Name)>> {
        Ok(self
            .locked
            .take_event()
            .transpose()?
            .map(|(kind, peer)| (kind, self.name_of(Some(&peer)))))
    }

    /// As [`Worker::peers`].
    pub fn peers(&mut self) -> Vec<Name> {
        self.locked.connected_peers().iter().map(|peer| self.name_of(Some(peer))).collect()
    }

    /// Ends the requests whose [raw](Buffer::from_raw) buffers lie in `region`, and drops those buffers.
    /// A request that cannot be cancelled any more ends its connection.
    pub fn abandon_region(&mut self, region: &MemoryRegion) {
        self.locked.abandon(region);
    }
}
