//! The checks that a request passes before any device sees it.
//!
//! Drivers check some of this and not the rest, and never say which check failed.
#![allow(unsafe_code)]

use crate::provider::{self, Post};
use crate::types::raw::{self, Stopped};
use crate::types::{
    Capabilities, DeviceAttributes, Linked, Opcode, QueueLimits, QueuePairType, Refusal, SendFlags,
};

/// What one queue pair takes.
pub(super) struct Admission {
    pub(super) kind: QueuePairType,
    pub(super) limits: QueueLimits,
    /// Whether a request can complete before an earlier read, which would get its slices back too soon.
    pub(super) passes_reads: bool,
    pub(super) is_embedded: bool,
    /// By opcode: one more than the most elements, or zero if the opcode is unsupported.
    element_bounds: [u32; Opcode::ALL.len()],
}

impl Admission {
    pub(super) fn new(
        device: &DeviceAttributes,
        kind: QueuePairType,
        queue_pair: &dyn provider::QueuePair,
    ) -> Self {
        let limits = queue_pair.limits();
        let mut element_bounds = [0; Opcode::ALL.len()];
        for &opcode in Opcode::ALL {
            let (needs, most) = match opcode {
                Opcode::Send | Opcode::Write => (Capabilities::empty(), u32::MAX),
                Opcode::Read => (Capabilities::empty(), device.max_read_elements),
                Opcode::SendWithImmediate => (Capabilities::SEND_WITH_IMMEDIATE, u32::MAX),
                Opcode::WriteWithImmediate => (Capabilities::WRITE_WITH_IMMEDIATE, u32::MAX),
                Opcode::CompareAndSwap | Opcode::FetchAndAdd => (Capabilities::ATOMICS, 1),
            };
            if device.capabilities.contains(needs)
                && (kind == QueuePairType::Reliable || opcode.is_send())
            {
                element_bounds[opcode.code() as usize] = most.min(limits.send_elements) + 1;
            }
        }
        let is_embedded = device.capabilities.contains(Capabilities::EMBEDDED);
        Self { kind, limits, is_embedded, passes_reads: queue_pair.passes_reads(), element_bounds }
    }

    /// # Safety
    /// The request's elements can be read.
    #[inline]
    pub(super) unsafe fn admit_send(&self, request: &raw::SendRequest) -> Result<(), Refusal> {
        let bound = self.element_bounds.get(request.opcode as usize).copied().unwrap_or(0);
        if request.element_count >= bound {
            return Err(if bound == 0 { Refusal::Unsupported } else { Refusal::TooManyElements });
        }
        if request.is_plain() {
            return Ok(());
        }
        // SAFETY: the caller's promise.
        let elements = unsafe { request.elements() };
        self.admit_lengths(request, elements.iter().map(|it| u64::from(it.length)).sum())
    }

    #[inline(never)]
    fn admit_lengths(&self, request: &raw::SendRequest, length: u64) -> Result<(), Refusal> {
        let opcode = Opcode::from_code(request.opcode).ok_or(Refusal::Unsupported)?;
        let flags = SendFlags::from_bits(request.flags).ok_or(Refusal::Malformed)?;
        let inline = flags.contains(SendFlags::INLINE);
        if (inline && opcode.fetches()) || (opcode.is_atomic() && length != 8) {
            return Err(Refusal::Malformed);
        }
        if inline && length > self.limits.inline_bytes.into() {
            return Err(Refusal::InlineTooLong);
        }
        Ok(())
    }
}

#[inline]
pub(crate) fn admit_receive(request: &raw::ReceiveRequest, most: u32) -> Result<(), Refusal> {
    if request.element_count > most { Err(Refusal::TooManyElements) } else { Ok(()) }
}

/// Posts the list up to the first request that `admit` refuses.
///
/// # Safety
/// As [`QueuePair::post_send_raw`](super::QueuePair::post_send_raw), and `admit` enforces the queue's limits.
#[inline(always)]
pub(crate) unsafe fn post_admitted<R: Linked>(
    queue: &(impl Post<R> + ?Sized),
    first: &R,
    admit: impl Fn(&R) -> Result<(), Refusal>,
) -> Result<(), Stopped> {
    // SAFETY: the caller promises a valid list, and only admitted requests are posted.
    unsafe {
        for (index, request) in first.list().enumerate() {
            if let Err(reason) = admit(request) {
                return post_singly(queue, first, index).and(Err(Stopped { index, reason }));
            }
        }
        queue.post(first)
    }
}

/// Posts the first `count` requests as copies, since the caller's list cannot be cut.
#[cold]
unsafe fn post_singly<R: Linked>(
    queue: &(impl Post<R> + ?Sized),
    first: &R,
    count: usize,
) -> Result<(), Stopped> {
    // SAFETY: as in `post_admitted`.
    unsafe {
        first.list().take(count).enumerate().try_for_each(|(index, request)| {
            queue.post(&request.alone()).map_err(|stopped| Stopped { index, ..stopped })
        })
    }
}
