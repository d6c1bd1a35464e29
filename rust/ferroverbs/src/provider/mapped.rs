//! Registered memory that maps a file. Once that is truncated, touching the memory would raise SIGBUS,
//! so whoever has only an address asks here first.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::RwLock;

use crate::os::{Source, Span, kernel_copy};
use crate::types::raw::Element;
use crate::types::{During, Error, Memory, ResourceId, Result};

const VERB: &str = "copy memory";

static RANGES: RwLock<Ranges> = RwLock::new(Ranges { by_start: BTreeMap::new(), longest: 0 });
/// Spares a process without such memory the lock.
static ANY: AtomicBool = AtomicBool::new(false);

/// They may overlap, as one mapping may be registered twice.
struct Ranges {
    by_start: BTreeMap<(usize, u64), Memory>,
    /// Bounds the search for one that starts earlier.
    longest: usize,
}

/// Lists a range while it lasts.
pub(crate) struct Listing((usize, u64));

impl Listing {
    pub(crate) fn new(memory: &Memory) -> Self {
        let (key, mut ranges) = ((memory.address, ResourceId::next().0), RANGES.write());
        ranges.longest = ranges.longest.max(memory.len);
        ranges.by_start.insert(key, memory.clone());
        ANY.store(true, Relaxed);
        Self(key)
    }
}

impl Drop for Listing {
    fn drop(&mut self) {
        let mut ranges = RANGES.write();
        ranges.by_start.remove(&self.0);
        ANY.store(!ranges.by_start.is_empty(), Relaxed);
    }
}

#[inline(always)]
pub(crate) fn any_mapped_file() -> bool {
    ANY.load(Relaxed)
}

#[inline(never)]
fn find(address: usize, len: usize) -> Option<Memory> {
    let ranges = RANGES.read();
    let near = (address.saturating_sub(ranges.longest), 0)..=(address, u64::MAX);
    let covers = |memory: &&Memory| len <= memory.len.saturating_sub(address - memory.address);
    ranges.by_start.range(near).rev().map(|(_, memory)| memory).find(covers).cloned()
}

/// Whether these bytes lie in a region that [maps a file](crate::MemoryRegion::is_mapped_file).
#[inline]
pub fn is_mapped_file(address: *const u8, len: usize) -> bool {
    any_mapped_file() && len > 0 && find(address as usize, len).is_some()
}

/// An inline element's bytes, whose key counts for nothing, unless they are a file's.
///
/// # Safety
/// The element can be read for `'a`.
#[inline(always)]
pub(crate) unsafe fn inline_span<'a>(element: &Element) -> Option<Span<'a>> {
    let (address, len) = (element.address as *mut u8, element.length as usize);
    // SAFETY: the caller's promise.
    (!is_mapped_file(address, len)).then(|| unsafe { Span::new(address, len, Source::Memory) })
}

/// Copies an inline element's bytes, wherever they are.
///
/// # Safety
/// The element can be read.
#[inline]
pub(crate) unsafe fn append_inline(element: &Element, bytes: &mut Vec<u8>) -> Result<()> {
    let (address, len) = (element.address as *mut u8, element.length as usize);
    // SAFETY: the caller's promise.
    unsafe {
        match inline_span(element) {
            _ if len == 0 => Ok(()),
            Some(memory) => memory.append_to(bytes).during(VERB),
            None => with_span(address, len, |mapped| mapped.append_to(bytes)),
        }
    }
}

/// Copies out of a file's mapping, registered or not. If the file is too short now, that is an error.
///
/// # Safety
/// The range stays mapped, and no exclusive reference covers it.
pub unsafe fn read_mapped(address: *const u8, into: &mut [u8]) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe { with_span(address.cast_mut(), into.len(), |mapped| Span::of(into).copy_from(mapped)) }
}

/// Copies from an address that nobody vouches for. If it cannot be read, that is an error.
pub fn read_anywhere(address: usize, into: &mut [u8]) -> Result<()> {
    let len = into.len();
    // SAFETY: the kernel checks the source and only reads it, as a debugger would. `into` is ours.
    unsafe { kernel_copy(address as *const u8, into.as_mut_ptr(), len) }.map_err(|cause| {
        Error::system(VERB, cause).about(format_args!("{len} bytes at {address:#x} cannot be read"))
    })
}

/// Copies into a file's mapping, registered or not. If the file is too short now, that is an error.
///
/// # Safety
/// The range stays mapped and writable, and no reference covers it.
pub unsafe fn write_mapped(address: *mut u8, bytes: &[u8]) -> Result<()> {
    // SAFETY: the caller's promise, and `bytes` is only ever a source.
    unsafe {
        let bytes = Span::new(bytes.as_ptr().cast_mut(), bytes.len(), Source::Memory);
        with_span(address, bytes.len(), |mapped| mapped.copy_from(bytes))
    }
}

/// # Safety
/// As `Span::new`, for the time of the call.
unsafe fn with_span(
    address: *mut u8,
    len: usize,
    copy: impl FnOnce(Span<'_>) -> std::io::Result<()>,
) -> Result<()> {
    let known = find(address as usize, len);
    let source =
        known.as_ref().map_or(Source::Mapping, |it| it.source(address as usize - it.address));
    // SAFETY: the caller's promise.
    copy(unsafe { Span::new(address, len, source) }).map_err(|cause| {
        let what = format_args!(
            "the file behind {len} bytes at {address:p} was truncated, or cannot be used"
        );
        Error::system(VERB, cause).about(what)
    })
}
