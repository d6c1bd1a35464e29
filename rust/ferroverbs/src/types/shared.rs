//! Reads lists of requests, and writes completions, in memory that other threads may use meanwhile.
#![allow(unsafe_code)]

use std::ptr::null;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64};

use super::raw::{AtomicTarget, Completion, Element, ReceiveRequest, SendRequest};
use super::{Opcode, Status};

/// One field, read so that another thread may be writing it.
macro_rules! load {
    ($atomic:ty, $place:expr) => {
        <$atomic>::from_ptr((&raw const $place).cast_mut().cast()).load(Relaxed)
    };
}

/// A request that may be followed by others.
pub(crate) trait Linked: Copy {
    const EMPTY: Self;

    /// The fields that a send and a receive have in common.
    fn head(&self) -> ReceiveRequest;

    fn link(&mut self, next: *const Self, elements: *const Element);

    /// Takes the fields of a request for a reliable queue pair, but not its link.
    ///
    /// # Safety
    /// It is valid, though it may be changing.
    unsafe fn load(&mut self, from: *const Self);

    /// # Safety
    /// As `load`.
    #[inline(always)]
    unsafe fn copy_of(from: *const Self) -> Self {
        let mut copy = Self::EMPTY;
        // SAFETY: the caller's promise.
        unsafe { copy.load(from) };
        copy
    }

    fn alone(mut self) -> Self {
        self.link(null(), self.head().elements);
        self
    }

    /// # Safety
    /// The request's elements are valid, and do not change.
    #[inline]
    unsafe fn elements(&self) -> &[Element] {
        match self.head().element_count {
            0 => &[],
            // SAFETY: the caller's promise.
            count => unsafe { std::slice::from_raw_parts(self.head().elements, count as usize) },
        }
    }

    /// Copies the request's elements.
    ///
    /// # Safety
    /// They stay valid, though they may be changing.
    #[inline(always)]
    unsafe fn load_elements(&self) -> impl ExactSizeIterator<Item = Element> {
        let ReceiveRequest { elements, element_count, .. } = self.head();
        // SAFETY: the caller's promise.
        (0..element_count as usize).map(move |index| unsafe {
            let at = elements.add(index);
            let (length, key) = (load!(AtomicU32, (*at).length), load!(AtomicU32, (*at).key));
            Element { address: load!(AtomicU64, (*at).address), length, key }
        })
    }

    /// This request and those that follow it.
    ///
    /// # Safety
    /// They are valid, and do not change, for as long as `self` is borrowed.
    #[inline]
    unsafe fn list(&self) -> impl Iterator<Item = &Self> {
        // SAFETY: the caller's promise.
        unsafe { addresses(self).map(|request| &*request) }
    }
}

/// The address of each request of a list.
///
/// # Safety
/// The list stays valid, though it may be changing.
#[inline(always)]
pub(crate) unsafe fn addresses<R: Linked>(first: *const R) -> impl Iterator<Item = *const R> {
    std::iter::successors(Some(first), |at| {
        // SAFETY: the caller's promise. A send starts as a receive does.
        let next = unsafe { load!(AtomicPtr<R>, (*at.cast::<ReceiveRequest>()).next) };
        (!next.is_null()).then_some(next.cast_const())
    })
}

impl Linked for ReceiveRequest {
    const EMPTY: Self = Self { id: 0, next: null(), elements: null(), element_count: 0 };

    fn head(&self) -> ReceiveRequest {
        *self
    }

    fn link(&mut self, next: *const Self, elements: *const Element) {
        (self.next, self.elements) = (next, elements);
    }

    #[inline(always)]
    unsafe fn load(&mut self, from: *const Self) {
        // SAFETY: the caller's promise.
        unsafe {
            self.id = load!(AtomicU64, (*from).id);
            self.elements = load!(AtomicPtr<Element>, (*from).elements);
            self.element_count = load!(AtomicU32, (*from).element_count);
        }
    }
}

impl Linked for SendRequest {
    // SAFETY: it is numbers and pointers throughout.
    const EMPTY: Self = unsafe { std::mem::zeroed() };

    fn head(&self) -> ReceiveRequest {
        let Self { id, next, elements, element_count, .. } = *self;
        ReceiveRequest { id, next: next.cast(), elements, element_count }
    }

    fn link(&mut self, next: *const Self, elements: *const Element) {
        (self.next, self.elements) = (next, elements);
    }

    #[inline(always)]
    unsafe fn load(&mut self, from: *const Self) {
        // SAFETY: the caller's promise. A send starts as a receive does, and has the target of its opcode.
        unsafe {
            (*std::ptr::from_mut(self).cast::<ReceiveRequest>()).load(from.cast());
            self.opcode = load!(AtomicU32, (*from).opcode);
            self.flags = load!(AtomicU32, (*from).flags);
            self.immediate = load!(AtomicU32, (*from).immediate);
            match Opcode::from_code(self.opcode) {
                Some(opcode) if opcode.is_atomic() => self.target.atomic = load_atomic_target(from),
                Some(opcode) if !opcode.is_send() => {
                    self.target.memory.address = load!(AtomicU64, (*from).target.memory.address);
                    self.target.memory.key = load!(AtomicU32, (*from).target.memory.key);
                }
                _ => {}
            }
        }
    }
}

/// Loads the largest member of `target`, and so all of them.
///
/// # Safety
/// The request is valid, and so much of its target is initialised.
#[inline(always)]
pub(crate) unsafe fn load_atomic_target(from: *const SendRequest) -> AtomicTarget {
    // SAFETY: the caller's promise.
    unsafe {
        AtomicTarget {
            address: load!(AtomicU64, (*from).target.atomic.address),
            compare_or_add: load!(AtomicU64, (*from).target.atomic.compare_or_add),
            swap: load!(AtomicU64, (*from).target.atomic.swap),
            key: load!(AtomicU32, (*from).target.atomic.key),
        }
    }
}

/// All the flags of a binding's request, which it keeps where no driver reads.
///
/// # Safety
/// The request is valid, and initialised throughout.
#[inline(always)]
pub(crate) unsafe fn load_all_flags(from: *const SendRequest) -> u32 {
    // SAFETY: the caller's promise.
    unsafe { load!(AtomicU32, (*from).reserved[1]) }
}

/// A place for a [`Completion`] that other threads may use meanwhile.
#[doc(hidden)]
#[repr(C)]
pub struct CompletionCell(AtomicU64, [AtomicU32; 10]);

impl CompletionCell {
    #[inline]
    pub(crate) fn of(completions: &mut [Completion]) -> &[Self] {
        // SAFETY: the layouts are the same, and the borrow is exclusive. The padding is only ever written.
        unsafe { &*(std::ptr::from_mut(completions) as *const [Self]) }
    }

    #[inline(always)]
    pub(crate) fn set(&self, it: &Completion) {
        let ids = zerocopy::transmute!([it.partition_index, it.source_lid]);
        let levels = u32::from_ne_bytes([it.service_level, it.path_bits, 0, 0]);
        let outcome = [it.status, it.opcode, it.vendor_error, it.byte_len, it.immediate];
        let origin = [it.queue_pair, it.source_queue_pair, it.flags, ids, levels];
        let words: [u32; 10] = zerocopy::transmute!([outcome, origin]);
        self.0.store(it.id, Relaxed);
        self.1.iter().zip(words).for_each(|(word, value)| word.store(value, Relaxed));
    }

    #[inline(always)]
    pub(crate) fn is_success(&self) -> bool {
        self.1[0].load(Relaxed) == Status::Success.code()
    }

    /// After a failure only four fields are valid, and drivers leave an earlier completion's in the
    /// others. The opcode stays, since some get that right.
    #[cfg(feature = "hardware")]
    pub(crate) fn clear_invalid_fields(&self) {
        let [_, _, _, byte_len, immediate, _, rest @ ..] = &self.1;
        [byte_len, immediate].into_iter().chain(rest).for_each(|it| it.store(0, Relaxed));
    }
}
