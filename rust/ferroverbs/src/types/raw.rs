//! Requests and completions in the layout of libibverbs.
#![allow(unsafe_code)]

use std::ffi::c_void;

use super::{Linked, Opcode, Refusal, RemoteAddress, SendFlags};

/// One contiguous piece of local memory (`ibv_sge`).
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Element {
    /// The first byte.
    pub address: u64,
    /// The number of bytes.
    pub length: u32,
    /// The local key of the region that holds them.
    pub key: u32,
}

/// A request for the send queue (`ibv_send_wr`). Neither `Send` nor `Sync`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct SendRequest {
    /// Comes back in the completion.
    pub id: u64,
    /// The next request of the list, or null.
    pub next: *const SendRequest,
    /// The first of `element_count` elements.
    pub elements: *const Element,
    /// How many elements there are.
    pub element_count: u32,
    /// An [`Opcode::code`].
    pub opcode: u32,
    /// The bits of [`SendFlags`].
    pub flags: u32,
    /// Immediate data, in network byte order.
    pub immediate: u32,
    /// What the request acts on.
    pub target: Target,
    /// Room that C gives to operations that this library does not offer. No device reads it.
    pub reserved: [u64; 7],
}

/// The remote side of a request. The opcode and the type of queue pair say which field counts.
#[derive(Clone, Copy)]
#[repr(C)]
pub union Target {
    /// For reads and writes.
    pub memory: MemoryTarget,
    /// For compare-and-swap and fetch-and-add.
    pub atomic: AtomicTarget,
    /// For sends on a datagram queue pair.
    pub datagram: DatagramTarget,
}

/// The target of a read or write.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct MemoryTarget {
    /// The first remote byte.
    pub address: u64,
    /// The remote key.
    pub key: u32,
}

/// The target and operands of an atomic operation.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct AtomicTarget {
    /// The remote word, aligned to 8 bytes.
    pub address: u64,
    /// The value to compare with, or to add.
    pub compare_or_add: u64,
    /// The value to swap in.
    pub swap: u64,
    /// The remote key.
    pub key: u32,
}

/// The destination of a datagram.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct DatagramTarget {
    /// From [`AddressHandle::as_raw`](crate::AddressHandle::as_raw).
    pub address_handle: *mut c_void,
    /// The number of the receiving queue pair.
    pub queue_pair: u32,
    /// Its queue key.
    pub queue_key: u32,
}

impl Default for SendRequest {
    fn default() -> Self {
        Self { opcode: Opcode::Send.code(), ..Self::EMPTY }
    }
}

impl SendRequest {
    /// Whether it is a send, write or read that is not inline, so that its lengths need no check.
    #[inline]
    pub(crate) fn is_plain(&self) -> bool {
        let plain = SendFlags::all().difference(SendFlags::INLINE).bits();
        self.flags & !plain == 0 && self.opcode <= Opcode::Read.code()
    }

    /// The remote address and the atomic operands, which are zero where `opcode` has none.
    ///
    /// # Safety
    /// The field of `target` that `opcode` calls for is initialised.
    pub(crate) unsafe fn remote(&self, opcode: Opcode) -> (RemoteAddress, [u64; 2]) {
        if opcode.is_atomic() {
            // SAFETY: the caller's promise.
            let AtomicTarget { address, compare_or_add, swap, key } = unsafe { self.target.atomic };
            (RemoteAddress { address, key }, [compare_or_add, swap])
        } else if opcode.is_send() {
            Default::default()
        } else {
            // SAFETY: the caller's promise.
            let MemoryTarget { address, key } = unsafe { self.target.memory };
            (RemoteAddress { address, key }, [0; 2])
        }
    }
}

/// A request for a receive queue (`ibv_recv_wr`). Neither `Send` nor `Sync`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct ReceiveRequest {
    /// Comes back in the completion.
    pub id: u64,
    /// The next request of the list, or null.
    pub next: *const ReceiveRequest,
    /// The first of `element_count` elements.
    pub elements: *const Element,
    /// How many elements there are.
    pub element_count: u32,
}

/// The outcome of one request (`ibv_wc`).
///
/// After a failure on an adapter, only `id`, `status`, `vendor_error` and `queue_pair` are valid.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Completion {
    /// The request's id.
    pub id: u64,
    /// A [`Status::code`](crate::Status::code).
    pub status: u32,
    /// A [`CompletionOpcode::code`](crate::CompletionOpcode::code).
    pub opcode: u32,
    /// The driver's own detail on a failure.
    pub vendor_error: u32,
    /// The bytes received or read.
    pub byte_len: u32,
    /// Immediate data, in network byte order.
    pub immediate: u32,
    /// The number of the local queue pair.
    pub queue_pair: u32,
    /// The number of the queue pair that sent a datagram.
    pub source_queue_pair: u32,
    /// The bits of [`CompletionFlags`](crate::CompletionFlags).
    pub flags: u32,
    /// The index of a datagram's partition key.
    pub partition_index: u16,
    /// The local identifier of the port that sent a datagram.
    pub source_lid: u16,
    /// A datagram's service level.
    pub service_level: u8,
    /// The path bits of a datagram's destination.
    pub path_bits: u8,
}

/// Where and why a list stopped. The requests before `index` were posted; the others were not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stopped {
    /// The position of the refused request.
    pub index: usize,
    /// Why it was refused.
    pub reason: Refusal,
}
