//! Protection domains on an adapter, with their regions, address handles and shared queues.

use std::ffi::c_void;
use std::sync::atomic::{AtomicU32, Ordering};

use rdma_sys as sys;
use rustix::process::{Resource, getrlimit};

use super::post::post_receives;
use super::queue_pair::QueuePair;
use super::vendor::Vendor;
use super::{Native, Owned, blank, check, destroyed};
use crate::provider::{self, Post, QueuePairPlan};
use crate::types::raw::{self, Stopped};
use crate::types::{
    Access, AddressVector, Error, Gid, GlobalRoute, Memory, ResourceId, Result,
    SharedReceiveQueueAttributes, WRITABLE_FILES,
};

pub(super) struct Domain {
    pub(super) owned: Owned<sys::ibv_pd>,
    pub(super) vendor: Vendor,
}

impl Domain {
    pub(super) fn new(context: &Native<sys::ibv_context>, vendor: Vendor) -> Result<Self> {
        // SAFETY: the context is open.
        let created = unsafe { sys::ibv_alloc_pd(context.get()) };
        let native = Native::new("create protection domain", created)?;
        let destroy = ("destroy protection domain", sys::ibv_dealloc_pd as _);
        Ok(Self { owned: Owned { native, destroy }, vendor })
    }
}

/// Regions and queues are pinned, and count against a limit that is often tiny.
pub(super) fn explain_pinning(error: Error) -> Error {
    if matches!(error.errno(), libc::ENOMEM | libc::EPERM) { with_limit(error) } else { error }
}

pub(super) fn with_limit(error: Error) -> Error {
    error.with_remedy(match getrlimit(Resource::Memlock).current {
        Some(limit) => format!(
            "The locked-memory limit is {limit} bytes, for all regions and queues together. Raise it with `ulimit -l unlimited`, \
             `memlock` in /etc/security/limits.conf, systemd's LimitMEMLOCK or Docker's `--ulimit memlock=-1`"
        ),
        None => "The locked-memory limit is unlimited, so the driver or the host ran short. Ask for less at a time".to_owned(),
    })
}

impl provider::Domain for Domain {
    unsafe fn register(
        &self,
        memory: &Memory,
        access: Access,
    ) -> Result<Box<dyn provider::Region>> {
        let start = memory.address as *mut c_void;
        // SAFETY: the caller keeps the memory valid.
        let created = unsafe {
            sys::ibv_reg_mr(self.owned.native.get(), start, memory.len, access.bits() as i32)
        };
        let writes_file = memory.is_mapped_file() && access.contains(Access::LOCAL_WRITE);
        let explain = |error: Error| match error.about(format_args!("{} bytes", memory.len)) {
            error if writes_file && error.errno() == libc::EFAULT => {
                error.with_remedy(WRITABLE_FILES)
            }
            error => explain_pinning(error),
        };
        Ok(Box::new(Region(Native::new("register memory", created).map_err(explain)?)))
    }

    fn create_queue_pair(&self, plan: &QueuePairPlan<'_>) -> Result<Box<dyn provider::QueuePair>> {
        Ok(Box::new(QueuePair::create(self, plan, None)?))
    }

    fn create_shared_queue(
        &self,
        id: ResourceId,
        sizes: SharedReceiveQueueAttributes,
    ) -> Result<Box<dyn provider::SharedQueue>> {
        let attr = sys::ibv_srq_attr { max_wr: sizes.depth, max_sge: sizes.elements, srq_limit: 0 };
        let mut wanted = sys::ibv_srq_init_attr { srq_context: id.0 as *mut c_void, attr };
        // SAFETY: the domain exists.
        let created = unsafe { sys::ibv_create_srq(self.owned.native.get(), &mut wanted) };
        let native =
            Native::new("create shared receive queue", created).map_err(explain_pinning)?;
        let owned =
            Owned { native, destroy: ("destroy shared receive queue", sys::ibv_destroy_srq) };
        let (vendor, granted) = (self.vendor, wanted.attr);
        Ok(Box::new(SharedQueue { owned, vendor, granted, limit: AtomicU32::new(0) }))
    }

    fn create_address_handle(
        &self,
        address: &AddressVector,
    ) -> Result<Box<dyn provider::AddressHandle>> {
        // SAFETY: the domain exists.
        let created =
            unsafe { sys::ibv_create_ah(self.owned.native.get(), &mut to_native(address)) };
        let native = Native::new("create address handle", created)?;
        Ok(Box::new(Owned { native, destroy: ("destroy address handle", sys::ibv_destroy_ah) }))
    }
}

struct Region(Native<sys::ibv_mr>);

impl provider::Region for Region {
    fn keys(&self) -> (u32, u32) {
        // SAFETY: the region exists.
        unsafe { ((*self.0.get()).lkey, (*self.0.get()).rkey) }
    }

    fn deregister(self: Box<Self>) -> Result<()> {
        let region = self.0.get();
        // SAFETY: the region exists, and has no windows.
        unsafe { destroyed("deregister memory", (*region).context, || sys::ibv_dereg_mr(region)) }
    }
}

pub(super) fn to_native(address: &AddressVector) -> sys::ibv_ah_attr {
    // SAFETY: the structure is plain data.
    let mut native: sys::ibv_ah_attr = unsafe { blank() };
    (native.port_num, native.dlid, native.sl) = (address.port, address.lid, address.service_level);
    if let Some(route) = address.route {
        let header = &mut native.grh;
        (header.dgid.raw, header.sgid_index) = (route.destination.0, route.source_index);
        (header.hop_limit, header.traffic_class, header.flow_label) =
            (route.hop_limit, route.traffic_class, route.flow_label);
        native.is_global = 1;
    }
    native
}

pub(super) fn from_native(native: &sys::ibv_ah_attr) -> AddressVector {
    let sys::ibv_global_route { dgid, sgid_index, hop_limit, traffic_class, flow_label } =
        native.grh;
    // SAFETY: a GID is plain bytes.
    let destination = Gid(unsafe { dgid.raw });
    let route =
        GlobalRoute { destination, source_index: sgid_index, hop_limit, traffic_class, flow_label };
    let route = (native.is_global != 0).then_some(route);
    AddressVector { port: native.port_num, lid: native.dlid, service_level: native.sl, route }
}

impl provider::AddressHandle for Owned<sys::ibv_ah> {
    fn as_raw(&self) -> *mut c_void {
        self.native.get().cast()
    }
}

pub(super) struct SharedQueue {
    pub(super) owned: Owned<sys::ibv_srq>,
    vendor: Vendor,
    /// What is known without asking, for drivers that answer no query.
    granted: sys::ibv_srq_attr,
    limit: AtomicU32,
}

impl Post<raw::ReceiveRequest> for SharedQueue {
    unsafe fn post(&self, first: *const raw::ReceiveRequest) -> Result<(), Stopped> {
        // SAFETY: the caller promises a valid list, which has the C layout and is only read.
        unsafe {
            post_receives(self.vendor, &*first, |list, refused| {
                sys::ibv_post_srq_recv(self.owned.native.get(), list, refused)
            })
        }
    }
}

impl provider::SharedQueue for SharedQueue {
    fn query(&self) -> Result<SharedReceiveQueueAttributes> {
        let mut found =
            sys::ibv_srq_attr { srq_limit: self.limit.load(Ordering::Relaxed), ..self.granted };
        // SAFETY: the queue exists.
        match unsafe { sys::ibv_query_srq(self.owned.native.get(), &mut found) } {
            libc::EOPNOTSUPP => {}
            returned => check("query shared receive queue", returned)?,
        }
        let sys::ibv_srq_attr { max_wr: depth, max_sge: elements, srq_limit: limit } = found;
        Ok(SharedReceiveQueueAttributes { depth, elements, limit })
    }

    fn set_limit(&self, limit: u32) -> Result<()> {
        let mut change = sys::ibv_srq_attr { srq_limit: limit, ..self.granted };
        let mask = sys::ibv_srq_attr_mask::IBV_SRQ_LIMIT.0 as i32;
        // SAFETY: the queue exists.
        check("arm shared receive queue", unsafe {
            sys::ibv_modify_srq(self.owned.native.get(), &mut change, mask)
        })?;
        self.limit.store(limit, Ordering::Relaxed);
        Ok(())
    }
}
