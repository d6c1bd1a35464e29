//! Protection domains.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::{RwLock, RwLockReadGuard};

use super::{Context, MemoryRegion};
use crate::provider;
use crate::types::raw::Element;
use crate::types::{Error, Fault, Result, Status};

/// A set of regions and queue pairs that may be used together (`ibv_pd`).
///
/// Clones refer to the same domain. `Send` and `Sync`.
#[derive(Clone)]
pub struct ProtectionDomain(Arc<Domain>);

struct Domain {
    provider: Box<dyn provider::Domain>,
    context: Context,
    ranges: RwLock<Ranges>,
}

/// Each region's start, end and key. No device checks inline data, so a binding's is checked against these.
#[derive(Default)]
pub(super) struct Ranges {
    all: BTreeSet<(u64, u64, u32)>,
    bytes: u64,
}

impl Ranges {
    pub(super) fn cover(&self, element: &Element) -> bool {
        let end = element.address.saturating_add(element.length.into());
        let earlier = self.all.range(..=(element.address, u64::MAX, u32::MAX));
        element.length == 0 || earlier.rev().any(|range| range.1 >= end)
    }
}

impl Context {
    /// Creates a protection domain (`ibv_alloc_pd`).
    pub fn create_protection_domain(&self) -> Result<ProtectionDomain> {
        let (provider, ranges) = (self.device().create_domain()?, RwLock::default());
        Ok(ProtectionDomain(Arc::new(Domain { provider, context: *self, ranges })))
    }
}

impl ProtectionDomain {
    /// The device that it belongs to.
    pub fn context(&self) -> Context {
        self.0.context
    }

    /// The sum of its regions' sizes. A range that is registered twice counts twice, as it does
    /// against the locked-memory limit.
    pub fn registered_bytes(&self) -> u64 {
        self.ranges().bytes
    }

    /// Injects a fault. Other domains are not affected, so tests may run side by side. An adapter answers
    /// that this is unsupported.
    ///
    /// ```
    /// # use ferroverbs::{Fault, SendRequest, Status, cm::Connection};
    /// let (mut client, _server) = Connection::pair("shm0", &Default::default())?;
    /// client.domain.inject(Fault::FailRequest { nth: 1, status: Status::RetriesExceeded })?;
    /// client.queue_pair.post_send(SendRequest::send([]))?;
    /// assert_eq!(client.next_completion(None)?.status(), Status::RetriesExceeded);
    /// # Ok::<(), ferroverbs::Error>(())
    /// ```
    pub fn inject(&self, fault: Fault) -> Result<()> {
        const VERB: &str = "inject fault";
        let mistake = match fault {
            Fault::FailRequest { nth: 0, .. } => "requests are counted from 1",
            Fault::FailRequest { status: Status::Success, .. } => {
                "a request cannot fail with success"
            }
            _ if self.provider().inject(fault) => return Ok(()),
            _ => return Err(Error::unsupported(VERB, self.context().name(), "fault injection")),
        };
        Err(Error::invalid(VERB, mistake))
    }

    /// While this is held, no region is deregistered.
    pub(super) fn ranges(&self) -> RwLockReadGuard<'_, Ranges> {
        self.0.ranges.read()
    }

    pub(super) fn set_listed(&self, region: &MemoryRegion, is_listed: bool) {
        let range = (region.address(), region.address() + region.size() as u64, region.local_key());
        let ranges = &mut *self.0.ranges.write();
        // The region of the whole address space does not prove that an address is mapped.
        if is_listed && range.0 > 0 {
            ranges.all.insert(range);
            ranges.bytes += region.size() as u64;
        } else if ranges.all.remove(&range) {
            ranges.bytes -= region.size() as u64;
        }
    }

    pub(crate) fn provider(&self) -> &dyn provider::Domain {
        &*self.0.provider
    }
}

impl PartialEq for ProtectionDomain {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for ProtectionDomain {}

debug_by!(ProtectionDomain: context);
