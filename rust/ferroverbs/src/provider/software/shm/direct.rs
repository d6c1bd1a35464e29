//! One-sided access to the peer's allocated regions.
//!
//! The first request for such a region goes through the ring, and the peer answers it with an offer.
//! Later ones are a single copy, in which the peer has no part. Anything doubtful goes through the
//! ring again, so that errors are the peer's to raise.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::{AtomicU64, Ordering, fence};

use zerocopy::IntoBytes;

use super::socket::Socket;
use super::wire::Offer;
use crate::os::{Mapping, Source, Span, check_sealed};
use crate::provider::software::engine::Grant;
use crate::types::{Access, File, LIVE, RemoteAddress, SHARED_HEADER};

/// The most regions that one connection maps. Requests for further ones use the ring.
const MOST_REGIONS: usize = 4096;

/// A region of the peer's, mapped here.
pub(super) struct PeerRegion {
    mapping: Mapping,
    offer: Offer,
}

impl PeerRegion {
    /// Whether the region is still registered. If it is so after a copy, the copy was whole.
    pub(super) fn is_live(&self) -> bool {
        fence(Ordering::Acquire);
        // SAFETY: the header is mapped and aligned. A relaxed load is allowed on read-only pages.
        unsafe { AtomicU64::from_ptr(self.mapping.at(0, 8).cast()) }.load(Ordering::Relaxed) == LIVE
    }

    #[inline(always)]
    fn span(&self, address: u64, len: usize, needed: Access) -> Option<Span<'_>> {
        let offset = address.checked_sub(self.offer.address)?;
        let allowed = offset.checked_add(len as u64)? <= self.offer.len
            && self.offer.access & needed.bits() != 0;
        // SAFETY: the range lies in a sealed file's mapping, which is writable if the rights allow changes.
        allowed.then(|| unsafe {
            Span::new(self.mapping.at(SHARED_HEADER + offset as usize, len), len, Source::Memory)
        })
    }
}

/// The peer's regions that are mapped here, by key.
#[derive(Default)]
pub(super) struct PeerRegions(BTreeMap<u32, PeerRegion>);

impl PeerRegions {
    pub(super) fn open(&mut self, offer: Offer, file: &OwnedFd) -> io::Result<()> {
        // Doubling keeps the cost of sweeping in proportion.
        if self.0.len().is_power_of_two() {
            self.0.retain(|_, region| region.is_live());
        }
        if self.0.len() < MOST_REGIONS {
            let len = SHARED_HEADER.saturating_add(offer.len as usize);
            check_sealed(file.as_fd(), len)?;
            let writable = offer.access & Access::REMOTE_CHANGE.bits() != 0;
            let mapping = Mapping::file(file.as_fd(), 0, len, writable)?;
            self.0.insert(offer.key, PeerRegion { mapping, offer });
        }
        Ok(())
    }

    #[inline(always)]
    pub(super) fn find(
        &self,
        at: RemoteAddress,
        len: usize,
        needed: Access,
    ) -> Option<(&PeerRegion, Span<'_>)> {
        let region = self.0.get(&at.key).filter(|region| region.is_live())?;
        Some((region, region.span(at.address, len, needed)?))
    }
}

/// This side's regions that the peer was offered, by key.
#[derive(Default)]
pub(super) struct Offers(BTreeMap<u32, std::sync::Weak<OwnedFd>>);

impl Offers {
    /// Offers a region that the peer has just shown the key to, if it can be mapped and was not offered yet.
    pub(super) fn consider(&mut self, Grant { key, access, memory }: &Grant, socket: &Socket) {
        let Some(File::Shared(file)) = &memory.file else { return };
        if self.0.get(key).is_some_and(|offered| offered.strong_count() > 0) {
            return;
        }
        if self.0.len().is_power_of_two() {
            self.0.retain(|_, offered| offered.strong_count() > 0);
        }
        let (address, len) = (memory.address as u64, memory.len as u64);
        let offer = Offer { address, len, key: *key, access: access.bits() };
        // If the socket is full, the next request tries again.
        if socket.send(offer.as_bytes(), Some(file.as_fd())).is_ok() {
            self.0.insert(*key, std::sync::Arc::downgrade(file));
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prop_oneof;

    use super::*;
    use crate::os::sealed_file;

    const LEN: u64 = 4096;

    fn number() -> impl proptest::strategy::Strategy<Value = u64> {
        prop_oneof![0..16_u64, 0..2 * LEN, u64::MAX - 2 * LEN..]
    }

    proptest::proptest! {
        #[test]
        fn no_offer_leads_outside_its_file(
            [address, len, offset, wanted] in [number(), number(), number(), number()],
            access in 0..16_u32,
        ) {
            let file = sealed_file("offered", SHARED_HEADER + LEN as usize).unwrap();
            rustix::io::write(&file, LIVE.as_bytes()).unwrap();
            let mut regions = PeerRegions::default();
            let opened = regions.open(Offer { address, len, key: 1, access }, &file);
            assert_eq!(opened.is_ok(), len <= LEN);
            let at = RemoteAddress { address: address.wrapping_add(offset), key: 1 };
            if let Some((_, span)) = regions.find(at, wanted as usize, Access::REMOTE_WRITE) {
                assert!(offset + wanted <= LEN);
                span.copy_from(Span::of(&mut vec![1; span.len()])).unwrap();
            }
        }
    }
}
