//! Opens a range of a region to peers, under a key of its own.
#![allow(unsafe_code)]

use std::mem::ManuallyDrop;
use std::ops::{Bound, RangeBounds};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};

use super::{MemoryRegion, Slice};
use crate::types::{Access, Error, Result};

const VERB: &str = "share memory";

/// A range that peers may use until this is dropped. Its key opens nothing else, whatever address a
/// peer gives with it.
///
/// It keeps the memory alive. `Send` and `Sync`.
#[derive(Debug)]
pub struct Share {
    /// `None` once it has been revoked.
    part: Option<MemoryRegion>,
    /// Let go of only once the device has.
    whole: ManuallyDrop<Arc<MemoryRegion>>,
}

impl Slice {
    /// Opens a range of its bytes to peers, with these remote rights. The region needs none of its own.
    ///
    /// While any share of a region lasts, its slices have only the copying accessors.
    pub fn share(&mut self, range: impl RangeBounds<usize>, access: Access) -> Result<Share> {
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&last) => last.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => self.len(),
        };
        if start > end || end > self.len() {
            let detail = format_args!("{start}..{end} is no range within {} bytes", self.len());
            return Err(Error::invalid(VERB, detail));
        }
        let whole = self.owner();
        let offset = (self.remote().address - whole.address()) as usize + start;
        // SAFETY: the share keeps the region. The exclusive borrow shows that no reference covers the
        // range, and the count prevents new ones.
        let part = unsafe { whole.register_part(offset, end - start, access)? };
        whole.shares.fetch_add(1, Relaxed);
        Ok(Share { part: Some(part), whole: ManuallyDrop::new(Arc::clone(whole)) })
    }
}

impl MemoryRegion {
    /// As [`Slice::share`], for bindings: registers `len` bytes from `offset` on a second time.
    ///
    /// # Safety
    /// As for [`register_raw`](crate::ProtectionDomain::register_raw), where this region is what keeps
    /// the range mapped.
    pub unsafe fn register_part(&self, offset: usize, len: usize, access: Access) -> Result<Self> {
        let (writes, size) = (access.intersects(Access::REMOTE_CHANGE), self.size());
        let rights = access.difference(Access::LOCAL_WRITE);
        let complaint = if offset > size || len > size - offset {
            format!("{len} bytes from offset {offset} pass the region's end at {size}")
        } else if rights.is_empty() || !Access::REMOTE.contains(rights) {
            format!("the rights are {:#x}, and must be remote read, write or atomic", access.bits())
        } else if writes && !self.access().contains(Access::LOCAL_WRITE) {
            "peers cannot change a region that lacks local write access".to_owned()
        } else {
            let local = if writes { Access::LOCAL_WRITE } else { Access::empty() };
            return self.adopt_part(
                offset,
                len,
                rights | local | self.access() & Access::ON_DEMAND,
            );
        };
        Err(Error::invalid(VERB, complaint))
    }
}

impl Share {
    /// The range's address, size, rights and key.
    pub fn region(&self) -> &MemoryRegion {
        self.part.as_ref().expect("only its end takes that")
    }

    /// As dropping it, with the outcome. Once this has succeeded, no peer reads or changes the range
    /// through this share. After a failure they may go on, so the memory is never freed.
    pub fn revoke(mut self) -> Result<()> {
        self.release()
    }

    fn release(&mut self) -> Result<()> {
        let Some(part) = self.part.take() else { return Ok(()) };
        part.deregister()?;
        self.whole.shares.fetch_sub(1, Release);
        // SAFETY: this is reached once, and only by callers that then let go of the share.
        unsafe { ManuallyDrop::drop(&mut self.whole) };
        Ok(())
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        // A failure has been logged.
        let _ = self.release();
    }
}
