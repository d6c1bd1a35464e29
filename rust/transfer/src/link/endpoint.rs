//! One peer's queue pair, and the memory of its packets. All posting happens here.
//!
//! The memory of a posted request is not dropped until its completion has been polled or the queue pair
//! is gone. Nor is it touched, except that a packet is filled again once the peer says that it has read
//! it. A peer that lies garbles only its own packets.
#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::ptr::null;

use ferroverbs::cm::ConnectionId;
use ferroverbs::raw::{self, Element, MemoryTarget, Stopped};
use ferroverbs::{
    CompletionQueue, MemoryRegion, Opcode, QueueLimits, QueuePair, QueuePairOptions, Refusal,
    RemoteAddress, SendFlags, Served, Transport,
};

use crate::protocol::{Identity, Packets};
use crate::types::wire::SLOTS;
use crate::types::{Access, Direction, Error, ErrorKind, Limits, MOST_REQUESTS, Result, Slice};

/// How many work requests of windows may be in flight.
pub(crate) const DATA_DEPTH: u32 = 4 * MOST_REQUESTS;
/// Windows, packets and the read that precedes a close.
const SEND_DEPTH: u32 = DATA_DEPTH + PACKET_DEPTH as u32 + 1;
/// The most completions that one peer can have waiting.
pub(crate) const MOST_COMPLETIONS: u32 = SEND_DEPTH + SLOTS as u32;

/// A packet's completion serves only to free its place in the send queue, so few ask for one.
const SIGNAL_EVERY: u64 = SLOTS as u64;
const PACKET_DEPTH: u64 = 2 * SLOTS as u64;
/// The bits of an id that count.
const COUNT: u64 = (1 << 30) - 1;

/// A work request's id: the link's place and serial number, what it is for, and a count.
#[derive(Clone, Copy)]
pub(crate) struct WorkId(pub(crate) u64);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Receive,
    Packet,
    Window,
    Farewell,
}

impl WorkId {
    fn of_link(index: usize, serial: u64) -> Self {
        Self((index as u64) << 48 | (serial & 0xffff) << 32)
    }

    #[inline]
    fn with(self, purpose: Purpose, count: u64) -> u64 {
        self.0 | (count & COUNT) << 2 | purpose as u64
    }

    #[inline]
    pub(crate) fn link(self) -> usize {
        (self.0 >> 48) as usize
    }

    #[inline]
    pub(crate) fn purpose(self) -> Purpose {
        [Purpose::Receive, Purpose::Packet, Purpose::Window, Purpose::Farewell][self.0 as usize & 3]
    }
}

pub(crate) struct Endpoint {
    // Declared first, so that the device lets go before the memory does.
    queue_pair: QueuePair,
    base: WorkId,
    peer: SocketAddr,
    pub(super) is_embedded: bool,
    inline_bytes: usize,
    incoming: Vec<Slice>,
    received: usize,
    reposted: usize,
    /// The last is the one that is being filled. Using the latest again keeps the others untouched.
    blank: Vec<Slice>,
    is_filling: bool,
    /// Where the farewell's byte goes, if it must have one.
    sink: Option<Element>,
    unread: VecDeque<Slice>,
    sent: u64,
    retired: u64,
    /// The next `submit` posts the first `count`. Each one's elements follow those of the one before.
    requests: Vec<raw::SendRequest>,
    count: usize,
    elements: Vec<Element>,
    described: usize,
    data_requests: u64,
}

// SAFETY: the pointers in `requests` mean something only within `submit`.
unsafe impl Send for Endpoint {}

#[inline]
fn element(slice: &Slice, len: usize) -> Element {
    Element { address: slice.remote().address, length: len as u32, key: slice.region().local_key() }
}

#[inline]
fn bytes_of(packet: &mut Slice) -> &mut [u8] {
    packet.as_bytes_mut().expect("the region has no remote rights")
}

#[cold]
fn refused(Stopped { reason, .. }: Stopped, peer: SocketAddr) -> Error {
    let (kind, detail) = match reason {
        Refusal::Ended => (ErrorKind::Connection, format!("the connection to {peer} has ended")),
        _ => (ErrorKind::Request, format!("the device refused a request: {reason}")),
    };
    Error::new(kind, "transfer", detail)
}

impl Endpoint {
    /// `sink` is a byte that the device can read into, and that outlasts the queue pair.
    pub(crate) fn new(
        id: &ConnectionId,
        peer: &Identity,
        (completions, sink): (&CompletionQueue, &MemoryRegion),
        limits: &Limits,
    ) -> Result<Self> {
        let (domain, packet_size) = (sink.domain(), limits.bounds.packet_size.into());
        let mut memory =
            domain.allocate(limits.bounds.packet_memory(), Access::LOCAL_WRITE)?.into_slice();
        let mut slots = || Vec::from_iter((0..SLOTS).map(|_| memory.split_to(packet_size)));
        // On an embedded device an inline send is only one more copy.
        let inline_bytes = if limits.is_embedded { 0 } else { 64 };
        let mut options = QueuePairOptions::new(completions);
        options.limits = QueueLimits {
            send_depth: SEND_DEPTH,
            receive_depth: SLOTS as u32,
            send_elements: limits.elements[Direction::Put as usize],
            receive_elements: 1,
            inline_bytes: QueueLimits::up_to(inline_bytes),
        };
        options.may_copy_in_polls = true;
        let queue_pair = id.create_queue_pair(domain, options)?;
        // Soft-iWARP garbles an empty read, which needs nothing of the peer elsewhere.
        let is_iwarp = domain.context().attributes().transport == Transport::Iwarp;
        let sink = Element { address: sink.address(), length: 1, key: sink.local_key() };
        let endpoint = Self {
            base: WorkId::of_link(peer.key.index(), peer.key.serial()),
            peer: peer.address,
            is_embedded: limits.is_embedded,
            inline_bytes: queue_pair.limits().inline_bytes.min(inline_bytes.into()) as usize,
            queue_pair,
            incoming: slots(),
            received: 0,
            reposted: 0,
            blank: slots(),
            sink: is_iwarp.then_some(sink),
            is_filling: false,
            unread: VecDeque::new(),
            sent: 0,
            retired: 0,
            requests: Vec::new(),
            count: 0,
            elements: Vec::new(),
            described: 0,
            data_requests: 0,
        };
        (0..SLOTS).try_for_each(|slot| endpoint.post_receive(slot))?;
        Ok(endpoint)
    }

    pub(super) fn served(&self) -> Option<Served> {
        self.queue_pair.served()
    }

    /// Whether a completion is this queue pair's, and not that of an earlier one in its place.
    #[inline]
    pub(crate) fn owns(&self, work: WorkId) -> bool {
        work.0 >> 32 == self.base.0 >> 32
    }

    #[inline]
    fn post_receive(&self, slot: usize) -> Result<()> {
        let (id, memory) = (self.base.with(Purpose::Receive, 0), &self.incoming[slot]);
        let elements = &element(memory, memory.len());
        let request = raw::ReceiveRequest { id, next: null(), elements, element_count: 1 };
        // SAFETY: the slot is next looked at in `next_packet`, for this receive's completion.
        unsafe { self.queue_pair.post_receive_raw(&request) }.map_err(|it| refused(it, self.peer))
    }

    /// The packet that a receive's completion announces. Receives complete in order.
    #[inline]
    pub(crate) fn next_packet(&mut self, len: usize) -> &[u8] {
        self.received += 1;
        let bytes = bytes_of(&mut self.incoming[(self.received - 1) % SLOTS]);
        &bytes[..len.min(bytes.len())]
    }

    #[inline]
    pub(crate) fn unposted_receives(&self) -> usize {
        self.received - self.reposted
    }

    /// Posts again the receives of the packets that were read, if there are `least`. Returns how many.
    #[inline]
    pub(crate) fn repost(&mut self, least: usize) -> Result<usize> {
        if self.unposted_receives() < least {
            return Ok(0);
        }
        let due = std::mem::replace(&mut self.reposted, self.received)..self.received;
        due.clone().try_for_each(|count| self.post_receive(count % SLOTS))?;
        Ok(due.len())
    }

    /// Takes back the memory of all but the last so many packets.
    #[inline]
    pub(crate) fn reclaim(&mut self, unread: usize) {
        // One that is being filled must stay the last.
        let at = self.blank.len() - usize::from(self.is_filling);
        while self.unread.len() > unread {
            self.unread.pop_front().into_iter().for_each(|packet| self.blank.insert(at, packet));
        }
    }

    /// How many packets there are from the one with this id on.
    pub(crate) fn packets_since(&self, work: WorkId) -> usize {
        (self.sent.wrapping_sub(work.0 >> 2) & COUNT) as usize
    }

    #[inline]
    pub(crate) fn retire_packets(&mut self) {
        self.retired += SIGNAL_EVERY;
    }

    /// Adds an element to the next `push_data`.
    ///
    /// # Safety
    /// The memory is registered, and is left alone as the module says.
    #[inline]
    pub(crate) unsafe fn push_element(&mut self, element: Element) {
        self.elements.push(element);
    }

    /// Adds a read or write of the elements since the last request, and returns its id.
    #[inline]
    pub(crate) fn push_data(
        &mut self,
        opcode: Opcode,
        remote: RemoteAddress,
        signaled: bool,
    ) -> u64 {
        self.data_requests += 1;
        let id = self.base.with(Purpose::Window, self.data_requests);
        self.push(
            id,
            opcode,
            if signaled { SendFlags::SIGNALED } else { SendFlags::empty() },
            remote,
        );
        id
    }

    /// Adds a read, whose answer proves that all before it has arrived.
    pub(crate) fn push_farewell(&mut self, pulse: RemoteAddress) {
        self.elements.extend(self.sink);
        let source = if self.sink.is_some() { pulse } else { RemoteAddress::default() };
        self.push(self.base.with(Purpose::Farewell, 0), Opcode::Read, SendFlags::SIGNALED, source);
    }

    #[inline]
    fn push(&mut self, id: u64, opcode: Opcode, flags: SendFlags, remote: RemoteAddress) {
        let first = std::mem::replace(&mut self.described, self.elements.len());
        if self.count == self.requests.len() {
            self.requests.push(raw::SendRequest::default());
        }
        let request = &mut self.requests[self.count];
        (request.id, request.element_count) = (id, (self.described - first) as u32);
        (request.opcode, request.flags) = (opcode.code(), flags.bits());
        request.target.memory = MemoryTarget { address: remote.address, key: remote.key };
        self.count += 1;
    }

    /// Whether anything but so many packets has been added, and not posted.
    #[inline]
    pub(crate) fn has_more_than(&self, packets: usize) -> bool {
        self.count > packets
    }

    /// Posts all that was added, as one list, and returns whether there was any.
    #[inline]
    pub(crate) fn submit(&mut self) -> Result<bool> {
        let (count, first) = (std::mem::take(&mut self.count), self.requests.as_mut_ptr());
        if count == 0 {
            return Ok(false);
        }
        let mut elements = self.elements.as_ptr();
        // SAFETY: the requests are linked only to each other and to their own elements, whose memory
        // is left alone as the module says. The completion queue is polled raw.
        let posted = unsafe {
            for index in 0..count {
                let request = &mut *first.add(index);
                request.next = if index + 1 < count { first.add(index + 1) } else { null() };
                request.elements = elements;
                elements = elements.add(request.element_count as usize);
            }
            self.queue_pair.post_send_raw(&*first)
        };
        self.elements.clear();
        self.described = 0;
        posted.map(|()| true).map_err(|it| refused(it, self.peer))
    }
}

impl Packets for Endpoint {
    #[inline]
    fn current(&mut self) -> Option<&mut [u8]> {
        let packet = self.blank.last_mut().filter(|_| self.sent - self.retired < PACKET_DEPTH)?;
        self.is_filling = true;
        Some(bytes_of(packet))
    }

    #[inline]
    fn seal(&mut self, len: usize) {
        let packet = self.blank.pop().expect("it was being filled");
        self.elements.push(element(&packet, len));
        self.unread.push_back(packet);
        let id = self.base.with(Purpose::Packet, self.sent);
        (self.sent, self.is_filling) = (self.sent + 1, false);
        let mut flags = SendFlags::empty();
        flags.set(SendFlags::SIGNALED, self.sent.is_multiple_of(SIGNAL_EVERY));
        flags.set(SendFlags::INLINE, len <= self.inline_bytes);
        self.push(id, Opcode::Send, flags, RemoteAddress::default());
    }
}
