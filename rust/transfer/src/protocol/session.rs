//! The protocol's state for one connected peer, and the filling of its packets.

use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::sync::Arc;

use ferroverbs::RemoteAddress;
use foldhash::HashMap;
use zerocopy::IntoBytes;

use super::credits::Credits;
use super::followers::Followers;
use super::{Identity, MessageKey, PeerKey, Requests, Tally};
use crate::types::list::{List, reach};
use crate::types::wire::{Frame, Garbled, Grant, Terms};
use crate::types::{Bounds, RequestKey, Result};

/// Where a session's packets go.
pub(crate) trait Packets {
    /// The memory of the packet that is being filled, or of a new one. Without any, the frames wait.
    fn current(&mut self) -> Option<&mut [u8]>;
    /// That packet is complete, with this length.
    fn seal(&mut self, len: usize);
}

/// What a request waits for. Each queue keeps its order.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Queue {
    /// A send, for an envelope.
    Unsent,
    /// An offered send, for budget or a pull.
    Unpaid,
    /// A send whose pieces are leaving. The short ones go first.
    Short,
    Long,
    /// A put or get, for a notice.
    Notice,
    /// A read or write, for room in the send queue.
    Job,
}

pub(crate) struct Session {
    pub(crate) peer: Arc<Identity>,
    /// The peer's byte that shows its life, once it has greeted.
    pub(crate) pulse: Option<RemoteAddress>,
    pub(crate) has_said_goodbye: bool,
    pub(super) credits: Credits,
    pub(super) control: VecDeque<Frame>,
    /// The peer's messages that are not here whole, by cookie.
    pub(super) offers: HashMap<u64, MessageKey>,
    /// The requests whose last frames are in packets that are not posted.
    pub(super) packed: Vec<RequestKey>,
    /// What the packet that is being filled has of the program's.
    pub(super) tally: Tally,
    pub(super) followers: Followers,
    /// How many messages followed the offers that this packet ends. They are lost if it is.
    pub(super) dependants: u32,
    pub(super) is_listed: bool,
    pub(super) has_warned: bool,
    queues: [List<RequestKey>; 6],
    pub(super) packet_size: usize,
    /// The length of the packet that is being filled, or zero.
    filled: usize,
    /// The tallies and dependants of the packets that the peer is not known to have read, of which the last
    /// are unposted.
    unread: VecDeque<(Tally, u32)>,
    unposted: usize,
}

impl Session {
    pub(super) fn new(peer: Arc<Identity>, bounds: &Bounds) -> Self {
        Self {
            peer,
            pulse: None,
            has_said_goodbye: false,
            credits: Credits::new(bounds.budget),
            control: VecDeque::new(),
            offers: HashMap::default(),
            packed: Vec::new(),
            tally: Tally::default(),
            followers: Followers::default(),
            dependants: 0,
            is_listed: false,
            has_warned: false,
            queues: Default::default(),
            packet_size: bounds.packet_size.into(),
            filled: 0,
            unread: VecDeque::new(),
            unposted: 0,
        }
    }

    /// Has this side's terms leave, unless they still wait to.
    pub(crate) fn greet(&mut self, terms: Terms) {
        if !self.control.contains(&Frame::Greeting(terms)) {
            self.control.push_front(Frame::Greeting(terms));
        }
    }

    pub(super) fn hear_greeting(&mut self, terms: Terms) {
        if self.pulse.is_none() {
            self.pulse = Some(terms.pulse);
            self.packet_size = self.packet_size.min(terms.packet_size.into());
            self.credits.grant(terms.budget);
        }
    }

    #[inline]
    pub(crate) fn first(&self, queue: Queue) -> Option<RequestKey> {
        self.queues[queue as usize].first()
    }

    /// Moves a request from the queue that it is in, if any, to the end of another or to none.
    #[inline]
    pub(crate) fn place(
        &mut self,
        request: RequestKey,
        to: Option<Queue>,
        requests: &mut Requests,
    ) {
        if let Some(from) = std::mem::replace(&mut requests.table[request].queue, to) {
            requests.queued.remove(&mut self.queues[from as usize], request);
        }
        if let Some(to) = to {
            requests.queued.push(&mut self.queues[to as usize], request);
        }
    }

    /// Whether a goodbye must wait: a send of the peer's has yet to be told that it is done, or the peer
    /// would take a revoked message for lost, and drop those that followed it.
    pub(crate) fn owes_outcome(&self) -> bool {
        self.control.iter().any(|frame| match frame {
            Frame::Revoke { cookie } => self.followers.is_followed(*cookie),
            frame => matches!(frame, Frame::Done { .. }),
        })
    }

    /// Adds that frame once, and returns false if no packet can take it yet.
    pub(crate) fn say_goodbye(&mut self, packets: &mut impl Packets) -> bool {
        if !std::mem::replace(&mut self.credits.is_parting, true) {
            self.credits.is_parting = self.put_bare(packets, Frame::Goodbye);
        }
        self.credits.is_parting
    }

    /// Whether no request or frame waits.
    #[inline]
    pub(crate) fn is_drained(&self) -> bool {
        self.control.is_empty() && self.queues.iter().all(List::is_empty)
    }

    /// Whether a packet has been begun that is not posted, or one should go for its credits alone.
    #[inline]
    pub(crate) fn has_packets(&self) -> bool {
        self.filled > 0 || self.unposted > 0 || self.credits.is_due()
    }

    /// How many packets are complete, and not posted.
    #[inline]
    pub(crate) fn unposted(&self) -> usize {
        self.unposted
    }

    /// How many packets are complete, and not known to have been read.
    #[inline]
    pub(crate) fn unread(&self) -> usize {
        self.unread.len()
    }

    /// Whether one packet can hold a frame and so much payload.
    #[inline]
    pub(super) fn fits(&self, frame: Frame, len: u64) -> bool {
        len <= (self.packet_size - size_of::<Grant>() - frame.head_len()) as u64
    }

    /// Adds a frame with as long a payload as there is room for, and returns that length. Gives `None` if
    /// no packet can take it now. After an error, nothing of it stays.
    #[inline(always)]
    pub(super) fn put(
        &mut self,
        packets: &mut impl Packets,
        frame: Frame,
        len: RangeInclusive<usize>,
        fill: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Option<Result<usize>> {
        if self.filled + frame.head_len() + len.start() > self.packet_size {
            self.seal(packets);
        }
        let (start, bytes) = (self.filled.max(size_of::<Grant>()), self.packet(packets)?);
        let len = (self.packet_size - start - frame.head_len()).min(*len.end());
        let end = start + frame.head_len() + len;
        let outcome = fill(frame.write(&mut bytes[start..end]));
        self.filled = if outcome.is_ok() { end } else { start };
        Some(outcome.map(|()| len))
    }

    /// Adds a frame that has no payload, and returns whether a packet could take it.
    pub(super) fn put_bare(&mut self, packets: &mut impl Packets, frame: Frame) -> bool {
        self.put(packets, frame, 0..=0, |_| Ok(())).is_some()
    }

    #[inline]
    fn packet<'a>(&self, packets: &'a mut impl Packets) -> Option<&'a mut [u8]> {
        (self.filled > 0 || self.credits.has_slot()).then(|| packets.current())?
    }

    /// Completes the packet that is being filled, or an empty one if that is due.
    #[inline]
    pub(crate) fn close_packets(&mut self, packets: &mut impl Packets) {
        while (self.filled > 0 || self.credits.is_due()) && self.seal(packets) {
            if !self.control.is_empty() {
                break;
            }
        }
    }

    #[inline]
    fn seal(&mut self, packets: &mut impl Packets) -> bool {
        let Some(bytes) = self.packet(packets) else { return false };
        // Each envelope can cost a control frame, so none comes back while those pile up.
        let grant = self.credits.spend_slot(self.control.is_empty());
        bytes[..size_of::<Grant>()].copy_from_slice(grant.as_bytes());
        packets.seal(std::mem::take(&mut self.filled).max(size_of::<Grant>()));
        self.unread
            .push_back((std::mem::take(&mut self.tally), std::mem::take(&mut self.dependants)));
        self.unposted += 1;
        true
    }

    #[inline]
    pub(super) fn note_posted(&mut self) {
        self.unposted = 0;
    }

    #[inline]
    pub(super) fn note_packet(&mut self, grant: Grant) -> Result<(), Garbled> {
        self.credits.note_packet(grant)?;
        if usize::from(grant.slots) > self.unread.len() - self.unposted {
            return Err(Garbled("it returned credits that it never got"));
        }
        self.unread.drain(..usize::from(grant.slots));
        Ok(())
    }

    /// After so many more packets, the peer may be waiting for their slots.
    #[inline]
    pub(crate) fn slots_until_due(&self) -> usize {
        self.credits.slots_until_due()
    }

    /// So many receives have been posted again.
    #[inline]
    pub(crate) fn free_slots(&mut self, count: usize) {
        self.credits.slots.free(count as u64);
    }

    /// The most that is lost of what was reported as sent, if the connection ends now and the last `doubtful`
    /// complete packets have not arrived.
    pub(super) fn tally_of_loss(&self, doubtful: usize) -> Tally {
        let last = self.unread.iter().rev().take(doubtful.max(self.unposted));
        let dependants = last.clone().map(|(_, dependants)| *dependants).chain([self.dependants]);
        let dropped = self.followers.total() + dependants.map(u64::from).sum::<u64>();
        let mut lost = last.skip(self.unposted).fold(Tally::default(), |sum, it| sum + it.0);
        lost.messages = lost.messages.saturating_add(dropped.try_into().unwrap_or(u32::MAX));
        lost
    }
}

/// The sessions, by their peers' indices.
#[derive(Default)]
pub(crate) struct Sessions {
    slots: Vec<Option<Box<Session>>>,
    /// The peers that may have something to be sent.
    listed: Vec<PeerKey>,
}

impl Sessions {
    pub(super) fn insert(&mut self, session: Session) {
        let index = session.peer.key.index();
        reach(&mut self.slots, index, || None);
        self.slots[index] = Some(Box::new(session));
    }

    pub(super) fn remove(&mut self, peer: PeerKey) -> Option<Box<Session>> {
        self.slots.get_mut(peer.index())?.take_if(|session| session.peer.key == peer)
    }

    /// `None` unless the peer is connected.
    #[inline]
    pub(crate) fn get(&mut self, peer: PeerKey) -> Option<&mut Session> {
        self.slots.get_mut(peer.index())?.as_deref_mut().filter(|session| session.peer.key == peer)
    }

    /// As `get`, for a change that may leave something to be sent.
    #[inline]
    pub(crate) fn list(&mut self, peer: PeerKey) -> Option<&mut Session> {
        let session = self.slots.get_mut(peer.index())?.as_deref_mut()?;
        if session.peer.key == peer && !std::mem::replace(&mut session.is_listed, true) {
            self.listed.push(peer);
        }
        Some(session).filter(|session| session.peer.key == peer)
    }

    #[inline]
    pub(crate) fn next_listed(&mut self) -> Option<PeerKey> {
        let peer = self.listed.pop()?;
        self.get(peer).into_iter().for_each(|session| session.is_listed = false);
        Some(peer)
    }
}
