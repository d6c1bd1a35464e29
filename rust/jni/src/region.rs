//! A region that Java holds, and the shares that end with it.
#![allow(unsafe_code)]

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ferroverbs::{Access, MemoryRegion, Result};
use ferroverbs_transfer::RemoteRegion;
use parking_lot::Mutex;

use crate::resources::Domain;

/// A share's serialised remote region, which has its key.
type Remote = [u8; RemoteRegion::BYTES];

pub(crate) struct Region {
    // Declared first, so that they go before their memory does.
    shares: Mutex<HashMap<Remote, MemoryRegion>>,
    /// Whether the device has failed to let go of one.
    is_stuck: AtomicBool,
    pub(crate) region: MemoryRegion,
    pub(crate) domain: Arc<Domain>,
}

impl Region {
    pub(crate) fn new(region: MemoryRegion, domain: Arc<Domain>) -> Self {
        Self { shares: Mutex::default(), is_stuck: false.into(), region, domain }
    }

    pub(crate) fn share(&self, offset: usize, len: usize, access: Access) -> Result<Remote> {
        // SAFETY: the part goes before the region, or else that is never freed. Neither makes a slice.
        let part = unsafe { self.region.register_part(offset, len, access)? };
        let remote = RemoteRegion::from(&part).to_bytes();
        self.shares.lock().insert(remote, part);
        Ok(remote)
    }

    pub(crate) fn revoke(&self, remote: &Remote) -> Result<()> {
        let part = self.shares.lock().remove(remote);
        part.map_or(Ok(()), MemoryRegion::deregister)
            .inspect_err(|_| self.is_stuck.store(true, Relaxed))
    }

    /// Returns whether the device has let go. Its handle is released already, so that it gets no new users.
    pub(crate) fn close(mut self: Arc<Self>) -> bool {
        let Self { shares, is_stuck, region, .. } = loop {
            self = match Arc::try_unwrap(self) {
                Ok(own) => break own,
                Err(used) => used,
            };
            self.domain.abandon(&self.region);
            std::thread::yield_now();
        };
        let stuck =
            shares.into_inner().into_values().filter_map(|it| it.deregister().err()).count();
        if stuck > 0 || is_stuck.into_inner() {
            std::mem::forget(region);
            return false;
        }
        region.deregister().is_ok()
    }
}

impl AsRef<MemoryRegion> for Region {
    fn as_ref(&self) -> &MemoryRegion {
        &self.region
    }
}
