//! Requests that own their memory.

use std::mem::{forget, replace};

use smallvec::SmallVec;

use crate::types::raw::{self, AtomicTarget, DatagramTarget, MemoryTarget};
use crate::types::{Access, CompletionOpcode, Linked, Opcode, Refusal, RemoteAddress, SendFlags};
use crate::verbs::completion::InFlight;
use crate::verbs::{AddressHandle, ProtectionDomain, Slice, Slices};

/// A request for the send queue. It is signalled and has id 0 until told otherwise. `Send` and `Sync`.
#[derive(Debug)]
#[must_use = "a request does nothing until it is posted"]
pub struct SendRequest {
    id: u64,
    opcode: Opcode,
    flags: SendFlags,
    immediate: u32,
    /// For a datagram, these two are the queue pair's number and its queue key. Every field is one word
    /// at most, which keeps a request in registers.
    address: u64,
    key: u32,
    compare_or_add: u64,
    swap: u64,
    destination: Option<AddressHandle>,
    slices: Slices,
}

impl SendRequest {
    #[inline]
    fn new(opcode: Opcode, slices: impl Into<Slices>, remote: RemoteAddress) -> Self {
        Self {
            id: 0,
            opcode,
            flags: SendFlags::SIGNALED,
            immediate: 0,
            address: remote.address,
            key: remote.key,
            compare_or_add: 0,
            swap: 0,
            destination: None,
            slices: slices.into(),
        }
    }

    /// Sends `from` into the peer's next receive.
    #[inline]
    pub fn send(from: impl Into<Slices>) -> Self {
        Self::new(Opcode::Send, from, RemoteAddress::default())
    }

    /// Sends `from`, with a number that shows in the receive's completion.
    pub fn send_with_immediate(from: impl Into<Slices>, immediate: u32) -> Self {
        Self { opcode: Opcode::SendWithImmediate, immediate, ..Self::send(from) }
    }

    /// Writes `from` to the peer's memory.
    #[inline]
    pub fn write(from: impl Into<Slices>, to: RemoteAddress) -> Self {
        Self::new(Opcode::Write, from, to)
    }

    /// Writes `from`, then completes the peer's next receive with a number.
    pub fn write_with_immediate(
        from: impl Into<Slices>,
        to: RemoteAddress,
        immediate: u32,
    ) -> Self {
        Self { immediate, ..Self::new(Opcode::WriteWithImmediate, from, to) }
    }

    /// Fills `into` from the peer's memory. On an iWARP adapter `into` needs the right to remote writes.
    #[inline]
    pub fn read(into: impl Into<Slices>, from: RemoteAddress) -> Self {
        Self::new(Opcode::Read, into, from)
    }

    /// Replaces the peer's `word` if it equals `expected`. Its earlier value lands in the 8 bytes of `old`.
    pub fn compare_and_swap(old: Slice, word: RemoteAddress, expected: u64, new: u64) -> Self {
        Self { compare_or_add: expected, swap: new, ..Self::new(Opcode::CompareAndSwap, old, word) }
    }

    /// Adds to the peer's `word`. Its earlier value lands in the 8 bytes of `old`.
    pub fn fetch_and_add(old: Slice, word: RemoteAddress, addend: u64) -> Self {
        Self { compare_or_add: addend, ..Self::new(Opcode::FetchAndAdd, old, word) }
    }

    /// Addresses a send on a datagram queue pair.
    pub fn to(self, port: &AddressHandle, queue_pair: u32, queue_key: u32) -> Self {
        Self { destination: Some(port.clone()), address: queue_pair.into(), key: queue_key, ..self }
    }

    /// Sets the id that comes back in the completion.
    #[inline]
    pub fn id(self, id: u64) -> Self {
        Self { id, ..self }
    }

    /// Replaces the flags. Without `SIGNALED`, the slices come back with a later completion.
    #[inline]
    pub fn flags(self, flags: SendFlags) -> Self {
        Self { flags, ..self }
    }

    /// Takes the slices back from a request that was not posted.
    pub fn into_slices(self) -> Slices {
        self.slices
    }

    #[inline]
    pub(super) fn keep_behind_reads(&mut self) {
        if self.opcode != Opcode::Read {
            self.flags |= SendFlags::FENCE;
        }
    }

    #[inline]
    pub(super) fn reads_into_private_memory(&self) -> bool {
        let is_private = |it: &Slice| !it.region().access().contains(Access::REMOTE_WRITE);
        self.opcode == Opcode::Read && self.slices.iter().any(is_private)
    }

    #[inline]
    pub(super) fn destination(&self) -> Option<&AddressHandle> {
        self.destination.as_ref()
    }
}

/// A buffer for the next message to arrive. It has id 0 until told otherwise. `Send` and `Sync`.
#[derive(Debug)]
#[must_use = "a request does nothing until it is posted"]
pub struct ReceiveRequest {
    id: u64,
    slices: Slices,
}

impl ReceiveRequest {
    /// Receives into `slices`, filling them in order.
    #[inline]
    pub fn new(slices: impl Into<Slices>) -> Self {
        Self { id: 0, slices: slices.into() }
    }

    /// Sets the id that comes back in the completion.
    #[inline]
    pub fn id(self, id: u64) -> Self {
        Self { id, ..self }
    }

    /// Takes the slices back from a request that was not posted.
    pub fn into_slices(self) -> Slices {
        self.slices
    }
}

/// A request that owns its memory, and can be described to a device.
pub(crate) trait Owning {
    type Raw: Linked;

    fn slices(&self) -> &Slices;
    fn describe(&self, id: u64, elements: &[raw::Element]) -> Self::Raw;
    fn move_to(self, empty: &mut InFlight);
}

impl Owning for SendRequest {
    type Raw = raw::SendRequest;

    fn slices(&self) -> &Slices {
        &self.slices
    }

    #[inline(always)]
    fn describe(&self, id: u64, elements: &[raw::Element]) -> Self::Raw {
        let mut raw = raw::SendRequest {
            id,
            elements: elements.as_ptr(),
            element_count: elements.len() as u32,
            opcode: self.opcode.code(),
            flags: self.flags.bits(),
            immediate: self.immediate.to_be(),
            ..Default::default()
        };
        let Self { address, key, compare_or_add, swap, .. } = *self;
        match &self.destination {
            Some(port) => {
                let (address_handle, queue_pair) = (port.as_raw(), address as u32);
                raw.target.datagram = DatagramTarget { address_handle, queue_pair, queue_key: key };
            }
            None if self.opcode.is_atomic() => {
                raw.target.atomic = AtomicTarget { address, compare_or_add, swap, key }
            }
            None => raw.target.memory = MemoryTarget { address, key },
        }
        raw
    }

    #[inline(always)]
    fn move_to(self, empty: &mut InFlight) {
        let Self { id, opcode, slices, destination, .. } = self;
        let opcode = opcode.completion().code();
        // Dropping what is empty anyway would only cost a look at it.
        forget(replace(empty, InFlight { id, opcode, slices, destination }));
    }
}

impl Owning for ReceiveRequest {
    type Raw = raw::ReceiveRequest;

    fn slices(&self) -> &Slices {
        &self.slices
    }

    #[inline(always)]
    fn describe(&self, id: u64, elements: &[raw::Element]) -> Self::Raw {
        let (elements, element_count) = (elements.as_ptr(), elements.len() as u32);
        raw::ReceiveRequest { id, next: std::ptr::null(), elements, element_count }
    }

    #[inline(always)]
    fn move_to(self, empty: &mut InFlight) {
        let (Self { id, slices }, opcode) = (self, CompletionOpcode::Receive.code());
        forget(replace(empty, InFlight { id, opcode, slices, destination: None }));
    }
}

type Elements = SmallVec<[raw::Element; 4]>;

/// Describes `slices`, leaving out empty ones: some adapters take a length of zero to mean 2 GiB.
pub(crate) fn gather(slices: &[Slice], domain: &ProtectionDomain) -> Result<Elements, Refusal> {
    slices.iter().filter(|slice| !slice.is_empty()).map(|slice| describe(slice, domain)).collect()
}

#[inline]
pub(super) fn describe(slice: &Slice, domain: &ProtectionDomain) -> Result<raw::Element, Refusal> {
    if slice.region().domain() != domain {
        return Err(Refusal::ForeignDomain);
    }
    slice.element().ok_or(Refusal::Malformed)
}
