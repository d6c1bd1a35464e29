//! One stream's queue pair, and the memory of its packets. All posting happens here.
//!
//! That memory outlasts the queue pair. A slot is looked at only between its receive's completion and its next
//! post. A packet is filled again only once it has completed, or the peer says that it has read it: a peer that
//! lies garbles only its own bytes.
#![allow(unsafe_code)]

use std::ops::Range;
use std::ptr::null;

use ferroverbs::cm::ConnectionId;
use ferroverbs::raw::{self, Element, MemoryTarget, Stopped};
use ferroverbs::{
    Capabilities, CompletionQueue, CompletionQueueOptions, MemoryRegion, Opcode, QueueLimits,
    QueuePair, QueuePairOptions, RemoteAddress, SendFlags, Status,
};

use super::outbox::stride;
use super::wire::{HEADER, Header, SPARE_SLOTS, Terms, WINDOW};
use crate::types::{Access, Error, ErrorKind, Result};

const SLOTS: usize = WINDOW + SPARE_SLOTS;
/// A send's completion serves only to free places in the send queue, so few ask for one.
const SIGNAL_EVERY: u64 = 64;
const SEND_DEPTH: u64 = SIGNAL_EVERY + SLOTS as u64;
/// The most that can be waiting.
pub(super) const MOST_COMPLETIONS: u32 = SEND_DEPTH as u32 + SLOTS as u32;
/// The bit of an id that marks a send or a probe. The rest is its count, or else a slot.
const OUTGOING: u64 = 1 << 62;
const BATCH: usize = 16;

/// What a completion tells.
pub(super) enum Outcome {
    Packet { slot: usize, len: usize },
    Retired,
    Failed(Status),
}

pub(super) struct Queues {
    // Declared first, so that the device lets go before the memory does.
    queue_pair: QueuePair,
    pub(super) completions: CompletionQueue,
    /// The receives' slots, the ring of outgoing packets, and then the packets that are only headers.
    memory: MemoryRegion,
    /// A byte that the peer's probes read, and one in which this side's land. It has a domain to itself.
    pulse: MemoryRegion,
    pub(super) payload: usize,
    pub(super) is_embedded: bool,
    inline_bytes: usize,
    /// How many requests have been added to the send queue, and how many of those have completed.
    pub(super) sent: u64,
    pub(super) retired: u64,
    /// The count as of the latest probe.
    pub(super) probed: u64,
    /// What the next `submit` posts.
    added: Vec<(raw::SendRequest, Element)>,
    batch: [raw::Completion; BATCH],
    polled: Range<usize>,
}

// SAFETY: the pointers in `added` mean something only within `submit`.
unsafe impl Send for Queues {}

/// Faster than the standard library's copy, for the sizes of packets.
#[inline]
pub(super) fn copy(from: &[u8], to: &mut [u8]) {
    assert_eq!(from.len(), to.len());
    // SAFETY: both ranges are borrowed.
    unsafe { raw::copy(from.as_ptr(), to.as_mut_ptr(), to.len()) }
}

fn refused(Stopped { reason, .. }: Stopped) -> Error {
    Error::new(
        ErrorKind::Request,
        "connect",
        format_args!("the device refused a receive: {reason}"),
    )
}

fn ring_size(payload: usize) -> usize {
    (WINDOW + 1) * stride(payload)
}

impl Queues {
    /// The id has its device. Its receives are then posted.
    pub(super) fn new(id: &ConnectionId, payload: usize) -> Result<Self> {
        let device = id.context().expect("it is resolved, or has come as a request");
        let (domain, is_embedded) =
            (device.create_protection_domain()?, device.supports(Capabilities::EMBEDDED));
        let capacity = CompletionQueueOptions::new(MOST_COMPLETIONS);
        let completions = device.create_completion_queue(capacity.for_wait_set())?;
        completions.never_yield();
        let size = SLOTS * stride(payload) + ring_size(payload) + SEND_DEPTH as usize * HEADER;
        let memory = domain.allocate(size, Access::LOCAL_WRITE)?;
        // On iWARP a read lands only in memory that has remote write access.
        let open = Access::LOCAL_WRITE | Access::REMOTE_READ | Access::REMOTE_WRITE;
        let pulse = domain.register(vec![0; 2], open)?;
        // On an embedded device an inline send is only one more copy.
        let inline_bytes = if is_embedded { 0 } else { 128 };
        let mut options = QueuePairOptions::new(&completions);
        options.limits = QueueLimits {
            send_depth: SEND_DEPTH as u32,
            receive_depth: SLOTS as u32,
            send_elements: 1,
            receive_elements: 1,
            inline_bytes: QueueLimits::up_to(inline_bytes),
        };
        options.may_copy_in_polls = true;
        let queue_pair = id.create_queue_pair(&domain, options)?;
        let queues = Self {
            inline_bytes: queue_pair.limits().inline_bytes.min(inline_bytes.into()) as usize,
            queue_pair,
            completions,
            memory,
            pulse,
            payload,
            is_embedded,
            sent: 0,
            retired: 0,
            probed: 0,
            added: Vec::new(),
            batch: Default::default(),
            polled: 0..0,
        };
        (0..SLOTS).try_for_each(|slot| queues.repost(slot)).map_err(refused)?;
        Ok(queues)
    }

    pub(super) fn terms(&self) -> Terms {
        let pulse = RemoteAddress { address: self.pulse.address(), key: self.pulse.remote_key() };
        Terms::new(self.payload, pulse)
    }

    pub(super) fn ring_size(&self) -> usize {
        ring_size(self.payload)
    }

    #[inline]
    fn element(&self, at: Range<usize>) -> Element {
        assert!(at.start <= at.end && at.end <= self.memory.size());
        let address = self.memory.address() + at.start as u64;
        Element { address, length: at.len() as u32, key: self.memory.local_key() }
    }

    /// Takes a range from the ring's start on.
    #[inline]
    fn outgoing(&self, at: Range<usize>) -> Element {
        let ring = SLOTS * stride(self.payload);
        self.element(ring + at.start..ring + at.end)
    }

    /// Bytes in a slot whose receive has completed.
    #[inline]
    pub(super) fn slot(&self, slot: usize, at: Range<usize>) -> &[u8] {
        let start = slot * stride(self.payload);
        let Element { address, length, .. } = self.element(start + at.start..start + at.end);
        // SAFETY: the range lies in the region, and the device leaves it alone, as the module says.
        unsafe { std::slice::from_raw_parts(address as *const u8, length as usize) }
    }

    /// Bytes of the ring that no posted packet has.
    #[inline]
    pub(super) fn ring(&mut self, at: Range<usize>) -> &mut [u8] {
        let Element { address, length, .. } = self.outgoing(at);
        // SAFETY: as in `slot`, and the borrow is exclusive.
        unsafe { std::slice::from_raw_parts_mut(address as *mut u8, length as usize) }
    }

    #[inline]
    pub(super) fn repost(&self, slot: usize) -> Result<(), Stopped> {
        let size = stride(self.payload);
        let elements = &self.element(slot * size..(slot + 1) * size);
        let request =
            raw::ReceiveRequest { id: slot as u64, next: null(), elements, element_count: 1 };
        // SAFETY: the slot is next looked at for this receive's completion.
        unsafe { self.queue_pair.post_receive_raw(&request) }
    }

    /// Whether the send queue takes another request.
    #[inline]
    pub(super) fn has_room(&self) -> bool {
        self.sent - self.retired < SEND_DEPTH
    }

    /// Adds a packet of the ring's, or else one that is only the header.
    #[inline]
    pub(super) fn add_packet(&mut self, header: Header, packet: Option<Range<usize>>) {
        let packet = packet.unwrap_or_else(|| {
            let start = self.ring_size() + (self.sent % SEND_DEPTH) as usize * HEADER;
            start..start + HEADER
        });
        self.ring(packet.start..packet.start + HEADER).copy_from_slice(&header.to_bytes());
        let mut flags = SendFlags::empty();
        flags.set(SendFlags::SIGNALED, (self.sent + 1).is_multiple_of(SIGNAL_EVERY));
        flags.set(SendFlags::INLINE, packet.len() <= self.inline_bytes);
        self.add(Opcode::Send, flags, self.outgoing(packet), RemoteAddress::default());
    }

    /// Adds a read of the peer's pulse, whose completion proves on every device that all before it has arrived.
    pub(super) fn add_probe(&mut self, pulse: RemoteAddress) {
        let sink =
            Element { address: self.pulse.address() + 1, length: 1, key: self.pulse.local_key() };
        self.add(Opcode::Read, SendFlags::SIGNALED, sink, pulse);
        self.probed = self.sent;
    }

    #[inline]
    fn add(&mut self, opcode: Opcode, flags: SendFlags, element: Element, remote: RemoteAddress) {
        self.sent += 1;
        let mut request = raw::SendRequest::default();
        (request.id, request.element_count) = (OUTGOING | self.sent, 1);
        (request.opcode, request.flags) = (opcode.code(), flags.bits());
        request.target.memory = MemoryTarget { address: remote.address, key: remote.key };
        self.added.push((request, element));
    }

    /// Posts all that was added, as one list.
    #[inline]
    pub(super) fn submit(&mut self) -> Result<(), Stopped> {
        let mut next = null();
        for (request, element) in self.added.iter_mut().rev() {
            (request.next, request.elements) = (next, element);
            next = request;
        }
        // SAFETY: the requests are linked only to each other and to their own elements, whose memory is left
        // alone as the module says. The completion queue is polled raw.
        let posted =
            unsafe { next.as_ref().map_or(Ok(()), |it| self.queue_pair.post_send_raw(it)) };
        self.added.clear();
        posted
    }

    /// Takes a batch of completions for `next_outcome`, and returns whether more may be waiting.
    #[inline]
    pub(super) fn poll(&mut self) -> Result<bool> {
        self.polled = 0..self.completions.poll_raw(&mut self.batch)?;
        // An adapter's poll can stop before its queue is empty.
        Ok(self.polled.len() >= if self.is_embedded { BATCH } else { 1 })
    }

    #[inline]
    pub(super) fn next_outcome(&mut self) -> Option<Outcome> {
        let raw::Completion { id, status, byte_len, .. } = self.batch[self.polled.next()?];
        Some(if status != Status::Success.code() {
            Outcome::Failed(Status::from_code(status).unwrap_or(Status::GeneralError))
        } else if id & OUTGOING != 0 {
            self.retired = self.retired.max(id & !OUTGOING);
            Outcome::Retired
        } else {
            Outcome::Packet { slot: id as usize, len: byte_len as usize }
        })
    }

    /// Frees the pages of the slots that wait for packets.
    pub(super) fn release_slots(&self) {
        // SAFETY: the region is anonymous and private, and a slot is posted only once it has been read.
        unsafe { self.queue_pair.release_receive_pages() }
    }

    /// Frees the ring's pages. It holds no packet.
    pub(super) fn release_ring(&mut self) {
        let start = self.outgoing(0..0).address as usize;
        if self.is_embedded {
            // SAFETY: the region is anonymous and private, and the borrow is exclusive.
            unsafe { raw::release_pages(start..start + self.ring_size()) }
        }
    }
}
