//! One request of the send queue, and the copies to and from its memory.
#![allow(unsafe_code)]

use std::sync::atomic::{AtomicU64, Ordering};

use super::{Keys, Violation};
use crate::os::Span;
use crate::provider::mapped::append_inline;
use crate::types::raw::{self, Element};
use crate::types::{Access, Linked, Opcode, RemoteAddress, SendFlags, Status};

/// The engine's own copy of a posted request.
pub(crate) struct Request {
    pub(super) id: u64,
    pub(crate) opcode: Opcode,
    pub(crate) flags: SendFlags,
    /// In network byte order.
    pub(crate) immediate: u32,
    pub(crate) remote: RemoteAddress,
    pub(crate) operands: [u64; 2],
    pub(crate) len: usize,
    /// For the link: the bytes sent so far, or for a read those received.
    pub(crate) moved: usize,
    /// For the link: where in its stream the request lies.
    pub(crate) mark: u64,
    /// The injected status that it fails with, in its turn.
    pub(super) injected_status: Option<Status>,
    elements: Vec<Element>,
    inline: Vec<u8>,
}

impl Default for Request {
    fn default() -> Self {
        Self {
            id: 0,
            opcode: Opcode::Send,
            flags: SendFlags::empty(),
            immediate: 0,
            remote: RemoteAddress::default(),
            operands: [0; 2],
            len: 0,
            moved: 0,
            mark: 0,
            injected_status: None,
            elements: Vec::new(),
            inline: Vec::new(),
        }
    }
}

impl Request {
    /// Takes all but the id, the opcode and the flags, which are set already.
    ///
    /// # Safety
    /// As [`crate::QueuePair::post_send_raw`].
    pub(super) unsafe fn copy(&mut self, posted: &raw::SendRequest, injected: Option<Status>) {
        (self.immediate, self.moved, self.injected_status) = (posted.immediate, 0, injected);
        // SAFETY: the caller's promise.
        unsafe {
            (self.remote, self.operands) = posted.remote(self.opcode);
            self.elements.clear();
            posted.load_elements().for_each(|element| self.elements.push(element));
        }
        self.len = self.elements.iter().map(|element| element.length as usize).sum();
        if self.flags.contains(SendFlags::INLINE) {
            self.inline.clear();
            // SAFETY: the caller promises that an inline request's elements can be read.
            let take = |element| unsafe { append_inline(element, &mut self.inline) }.is_ok();
            match self.elements.iter().all(take) {
                true => self.elements.clear(),
                // Inline data that could not be read fails again, in its turn.
                false => self.flags.remove(SendFlags::INLINE),
            }
        }
    }

    /// Its bytes, if they were copied while it was posted.
    pub(crate) fn inline(&self) -> Option<&[u8]> {
        self.flags.contains(SendFlags::INLINE).then_some(&self.inline)
    }

    pub(crate) fn elements(&self) -> &[Element] {
        &self.elements
    }

    /// Checks all its local memory, so that nothing is sent of a request that cannot finish.
    pub(crate) fn check(&self, keys: &mut Keys) -> Result<(), Violation> {
        let needed = if self.opcode.fetches() { Access::LOCAL_WRITE } else { Access::empty() };
        keys.check(&self.elements, needed)
    }

    /// Fills `into` with its next bytes.
    pub(crate) fn gather(&mut self, keys: &mut Keys, into: Span<'_>) -> Result<(), Violation> {
        self.copy_out(keys, into, |from, to| to.copy_from(from))
    }

    /// As `gather`, into memory that its owner may be watching.
    pub(crate) fn place(&mut self, keys: &mut Keys, into: Span<'_>) -> Result<(), Violation> {
        self.copy_out(keys, into, |from, to| to.place(from))
    }

    fn copy_out(
        &mut self,
        keys: &mut Keys,
        into: Span<'_>,
        copy: impl Fn(Span<'_>, Span<'_>) -> std::io::Result<()>,
    ) -> Result<(), Violation> {
        if self.flags.contains(SendFlags::INLINE) {
            copy(Span::of(&mut self.inline).part(self.moved, into.len()), into)
                .map_err(|_| Violation::File)?;
        } else {
            keys.each_piece(&self.elements, self.moved, into, Access::empty(), copy)?;
        }
        self.moved += into.len();
        Ok(())
    }

    /// Takes the next bytes of its response.
    pub(crate) fn scatter(&mut self, keys: &mut Keys, from: Span<'_>) -> Result<(), Violation> {
        keys.scatter(&self.elements, self.moved, from)?;
        self.moved += from.len();
        Ok(())
    }
}

impl Opcode {
    /// Carries out an atomic operation, and returns the word's earlier value.
    pub(crate) fn apply(self, word: &AtomicU64, [compare_or_add, swap]: [u64; 2]) -> u64 {
        if self == Self::FetchAndAdd {
            return word.fetch_add(compare_or_add, Ordering::SeqCst);
        }
        word.compare_exchange(compare_or_add, swap, Ordering::SeqCst, Ordering::SeqCst)
            .unwrap_or_else(|old| old)
    }
}
