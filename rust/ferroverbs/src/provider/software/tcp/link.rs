//! One connection over TCP: when to use the socket, and how it ends.

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use iwarp::{Greeting, Role, Terminate};
use rustix::event::epoll::EventFlags;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use socket2::Socket;

use super::error::{LinkError, Outcome};
use super::inbox::ReadAmount;
use super::options::Tcp;
use super::outbox::Stuck;
use super::receiver::Receiver;
use super::sender::{NUDGE_LEN, Sender};
use super::{linger, mpa, socket};
use crate::os::{self, Watch};
use crate::provider::software::engine::{Link, QueuePair, TICK, WorkQueues};
use crate::types::Status;

/// The kernel's Soft-iWARP can miss the frame that follows its reply, until another comes. So an
/// initiator that has heard nothing sends one at each power of two of ticks, up to this.
const LAST_REMINDER: u32 = 32;

pub(super) struct TcpLink {
    /// `None` once the connection has ended here.
    socket: Option<Arc<Socket>>,
    /// `None` once the peer has gone, as the socket is then always ready.
    watch: Option<Watch>,
    interest: EventFlags,
    sender: Sender,
    receiver: Receiver,
    /// A request of the peer's that fails once the responses before it have left.
    refusal: Option<Box<LinkError>>,
    role: Role,
    parked: bool,
    /// Whether a parked link has reason to try a read.
    readable: bool,
    /// Why the socket takes no more. What came before may still be read, and may say more.
    broken: Option<i32>,
    /// Since the last tick.
    heard_lately: bool,
    /// How many bytes the peer's host had taken at the last tick.
    delivered: u64,
    ticks: u32,
    /// For how many the peer has neither taken the bytes that wait for it, nor sent any.
    stalled_ticks: u32,
    ticks_without_peer: u32,
    peer_timeout: Duration,
}

impl TcpLink {
    /// `theirs` is the peer's greeting.
    pub(super) fn open(
        queue_pair: &Arc<QueuePair>,
        socket: Arc<Socket>,
        theirs: &Greeting,
        options: Tcp,
    ) -> io::Result<Box<dyn Link>> {
        socket::prepare_for_traffic(&socket, options.peer_timeout)?;
        let mut sender = Sender::new(options.crc, options.hold_budget, socket.tcp_mss()? as usize);
        let role = if theirs.from == Role::Initiator { Role::Responder } else { Role::Initiator };
        match role {
            Role::Initiator if mpa::may_be_tcp0(theirs) => sender.probe(),
            Role::Initiator => sender.nudge(),
            Role::Responder => {}
        }
        Ok(Box::new(Self {
            watch: Some(queue_pair.watch(socket.clone())?),
            socket: Some(socket),
            interest: EventFlags::IN,
            sender,
            receiver: Receiver::new(options.crc, options.hold_budget),
            refusal: None,
            role,
            parked: true,
            readable: false,
            broken: None,
            heard_lately: false,
            delivered: 0,
            ticks: 0,
            stalled_ticks: 0,
            ticks_without_peer: 0,
            peer_timeout: options.peer_timeout,
        }))
    }

    /// MPA lets the responder speak only once the initiator has.
    fn may_send(&self) -> bool {
        (self.role == Role::Initiator || self.receiver.has_heard()) && self.broken.is_none()
    }

    fn send(&mut self, queues: &mut WorkQueues) -> Outcome<bool> {
        let Some(socket) = self.socket.as_ref().filter(|_| self.may_send()) else {
            return Ok(false);
        };
        // Refilling only an empty outbox keeps it from growing; the socket's buffer hides the gap.
        if self.sender.outbox.is_empty() {
            self.sender.fill(queues)?;
        }
        let moved = !self.sender.outbox.is_empty()
            && match self.sender.outbox.flush(socket.as_fd(), &mut queues.keys) {
                Ok(moved) => moved,
                Err(Stuck::Socket(errno)) => self.broken.replace(errno.raw_os_error()).is_none(),
                Err(Stuck::Deregistered(needed)) => return Err(LinkError::torn(needed)),
            };
        self.sender.settle(queues).map(|()| moved)
    }

    fn receive(&mut self, queues: &mut WorkQueues) -> Outcome<bool> {
        let Some(socket) = &self.socket else { return Ok(false) };
        let mut moved = self.receiver.catch_up(queues, &mut self.sender)?;
        let worth_reading = !self.parked || self.readable || self.watch.is_none();
        if worth_reading && self.receiver.wants_bytes() {
            let amount = self.receiver.receive(socket.as_fd(), queues, &mut self.sender)?;
            self.readable = amount == ReadAmount::Plenty;
            moved |= amount != ReadAmount::Nothing;
            self.heard_lately |= amount != ReadAmount::Nothing;
        }
        Ok(moved)
    }

    fn exchange(&mut self, queues: &mut WorkQueues) -> Outcome<bool> {
        let mut moved = self.receive(queues).or_else(|error| self.put_off(error))?;
        moved |= self.send(queues)?;
        let is_answered =
            |_: &mut _| self.sender.responses.is_empty() || !self.receiver.wants_bytes();
        if let Some(refusal) = self.refusal.take_if(is_answered) {
            return Err(refusal);
        }
        if !self.receiver.wants_bytes() {
            moved |= self.wind_down(queues);
        }
        Ok(moved)
    }

    /// A Terminate fails the peer's oldest request, so a refusal waits for the responses to earlier ones.
    #[cold]
    fn put_off(&mut self, error: Box<LinkError>) -> Outcome<bool> {
        if !error.is_refusal || self.sender.peer.is_none() {
            return Err(error);
        }
        self.receiver.discard_rest();
        self.refusal = Some(error);
        Ok(true)
    }

    /// Hangs up if the peer has gone. Another implementation's held sends have completed there, so they first get
    /// the peer timeout to find receives, unless this side is waiting for the peer.
    #[cold]
    fn wind_down(&mut self, queues: &mut WorkQueues) -> bool {
        let end = self.receiver.end();
        if end.is_some() {
            self.watch = None;
        }
        let errno = end.filter(|errno| *errno != 0).or(self.broken).or(end);
        let is_cut_off =
            matches!(errno, Some(libc::ETIMEDOUT | libc::EHOSTUNREACH | libc::ENETUNREACH));
        let out_of_time = is_cut_off || TICK * self.ticks_without_peer >= self.peer_timeout;
        let awaits_response = queues.sends.oldest().is_some_and(|it| it.opcode.fetches());
        let waiting = awaits_response || (self.broken.is_some() && !queues.sends.is_empty());
        let holds_completed = self.receiver.is_starved() && self.sender.peer.is_none();
        if self.watch.is_some() || (holds_completed && !waiting && !out_of_time) {
            return false;
        }
        self.socket = None;
        if is_cut_off {
            queues.fail(Status::RetriesExceeded);
        }
        // Sending to a peer that has closed in good order gives a broken pipe, and is nobody's fault.
        queues.hang_up(match errno {
            Some(0 | libc::EPIPE) if !holds_completed => 0,
            None | Some(0 | libc::EPIPE) => libc::ECONNRESET,
            Some(errno) => errno,
        });
        true
    }

    fn absorb(&mut self, queues: &mut WorkQueues, outcome: Outcome<bool>) -> bool {
        match outcome {
            Ok(moved) => {
                self.update_interest();
                moved
            }
            Err(error) => {
                self.fail(queues, *error);
                true
            }
        }
    }

    #[cold]
    fn fail(&mut self, queues: &mut WorkQueues, error: LinkError) {
        // The peer learns first, since this side may exit on seeing a completion.
        match &error.terminate {
            Some(terminate) => self.close(queues, Some(terminate)),
            None => self.abort(),
        }
        if let Some((kind, cause)) = error.event {
            queues.raise(kind, cause);
        }
        queues.fail_receive(error.receive);
        queues.fail(error.request);
        queues.hang_up(libc::ECONNABORTED);
    }

    fn close(&mut self, queues: &mut WorkQueues, terminate: Option<&Terminate>) {
        self.sender.acknowledge();
        let Some(last_words) = self.sender.outbox.last_words(terminate, &mut queues.keys) else {
            return self.abort();
        };
        self.watch = None;
        if let Some(socket) = self.socket.take() {
            linger::close(socket, last_words, self.peer_timeout);
        }
    }

    fn abort(&mut self) {
        self.watch = None;
        self.socket.take().inspect(|socket| linger::abort(socket));
    }

    fn update_interest(&mut self) {
        let mut wanted = EventFlags::empty();
        if self.parked {
            wanted.set(EventFlags::IN, self.receiver.wants_bytes());
            wanted.set(EventFlags::OUT, !self.sender.outbox.is_empty() && self.may_send());
        }
        if std::mem::replace(&mut self.interest, wanted) != wanted
            && let Some(Err(cause)) = self.watch.as_ref().map(|watch| watch.set_interest(wanted))
        {
            tracing::warn!("tcp0 could not watch a socket: {cause}");
        }
    }

    fn owes_reminder(&self) -> bool {
        let is_unheard = self.role == Role::Initiator && !self.receiver.has_heard();
        is_unheard && !self.sender.is_probing && self.ticks < LAST_REMINDER
    }

    /// A peer whose requests wait here, are still arriving, or are behind its responses must not take
    /// this side for dead.
    fn show_life(&mut self, queues: &mut WorkQueues) {
        let starved_ticks = self.receiver.starved_ticks();
        if let Some(peer) = &mut self.sender.peer {
            let fetches = queues.sends.oldest().is_some_and(|it| it.opcode.fetches());
            let is_arriving = self.heard_lately && (fetches || self.receiver.is_mid_frame());
            if starved_ticks.is_some() || is_arriving || peer.acknowledger.is_behind() {
                peer.acknowledger.repeat();
            }
            return;
        }
        // Another implementation is told seldom, since bytes for a peer that has exited make its kernel drop
        // what it has yet to send.
        let interval = ((self.peer_timeout / 3).div_duration_f64(TICK) as u32).max(1);
        let reassure = starved_ticks.is_some_and(|it| it.is_multiple_of(interval));
        let remind = self.owes_reminder() && (self.ticks + 1).is_power_of_two();
        if remind || (reassure && self.watch.is_some()) {
            self.sender.nudge();
        }
    }

    /// Returns how many bytes the peer's host has taken since the last call.
    fn measure_delivery(&mut self) -> u64 {
        let queued = self.socket.as_ref().and_then(|it| os::unacknowledged_bytes(it.as_fd()).ok());
        let delivered = self.sender.outbox.written().saturating_sub(queued.unwrap_or(0));
        delivered.saturating_sub(std::mem::replace(&mut self.delivered, delivered))
    }

    fn has_undelivered(&self) -> bool {
        self.delivered < self.sender.outbox.end() && self.watch.is_some()
    }
}

impl Link for TcpLink {
    fn transmit(&mut self, queues: &mut WorkQueues) {
        let outcome = self.send(queues);
        self.absorb(queues, outcome);
    }

    fn drive(&mut self, queues: &mut WorkQueues) -> bool {
        // iWARP has no connection without a working queue pair.
        if self.socket.is_none() {
            queues.hang_up(libc::ECONNABORTED);
            return false;
        }
        let outcome = self.exchange(queues);
        self.absorb(queues, outcome)
    }

    fn park(&mut self, _: &WorkQueues) {
        self.parked = true;
        self.update_interest();
    }

    fn unpark(&mut self) {
        self.parked = false;
        self.update_interest();
    }

    fn reconfigure(&mut self, _: &WorkQueues) {}

    fn watch(&mut self) -> Option<&mut Watch> {
        self.watch.as_mut()
    }

    fn attend(&mut self, _: &mut WorkQueues) {
        self.readable = true;
        // An error calls back whatever the interest, and only a read would otherwise find it.
        if let Some(socket) = self.socket.as_ref().filter(|_| !self.receiver.wants_bytes()) {
            let failed = [PollFd::new(socket, PollFlags::empty())];
            self.watch.take_if(|_| poll(&mut { failed }, Some(&Timespec::default())) == Ok(1));
        }
    }

    fn stop(&mut self, queues: &mut WorkQueues, _: bool) {
        // An acknowledgement may be waiting in the socket.
        if self.sender.peer.is_some() && queues.sends.in_flight() > 0 {
            self.readable = true;
            if let Err(error) = self.receive(queues) {
                return self.fail(queues, *error);
            }
        }
        self.close(queues, None);
    }

    fn delays_acknowledgement(&self) -> bool {
        self.sender.peer.as_ref().is_some_and(|peer| peer.acknowledger.awaits_answer())
    }

    fn acknowledge(&mut self, queues: &mut WorkQueues) {
        if let Some(peer) = self.sender.peer.as_mut().filter(|it| it.acknowledger.awaits_answer()) {
            peer.acknowledger.hurry();
            self.transmit(queues);
        }
    }

    fn sever(&mut self) {
        self.abort();
    }

    fn needs_tick(&self) -> bool {
        self.socket.is_some()
            && (self.has_undelivered()
                || self.receiver.is_starved()
                || self.owes_reminder()
                || self.sender.peer.as_ref().is_some_and(|peer| {
                    peer.acknowledger.is_behind()
                        || self.heard_lately && self.receiver.is_mid_frame()
                }))
    }

    fn tick(&mut self, queues: &mut WorkQueues) -> bool {
        self.receiver.tick();
        self.show_life(queues);
        self.ticks = self.ticks.saturating_add(1);
        self.ticks_without_peer += u32::from(self.watch.is_none());

        let (heard, taken) = (std::mem::take(&mut self.heard_lately), self.measure_delivery());
        let is_stalled = self.has_undelivered() && taken == 0 && !heard;
        self.stalled_ticks = if is_stalled { self.stalled_ticks + 1 } else { 0 };
        if TICK * self.stalled_ticks > self.peer_timeout {
            tracing::warn!(
                "tcp0 gives up on a peer that has taken no byte within the peer timeout"
            );
            self.abort();
            queues.fail(Status::RetriesExceeded);
            queues.hang_up(libc::ETIMEDOUT);
        }
        // A stopped peer's kernel takes bytes too, but another implementation may have nothing to say.
        heard || (self.sender.peer.is_none() && taken > NUDGE_LEN)
    }
}
