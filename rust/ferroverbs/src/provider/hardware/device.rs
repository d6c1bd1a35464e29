//! Listing, opening and querying adapters, and their asynchronous events.

use std::collections::btree_map::{BTreeMap, Entry};
use std::ffi::{CStr, c_char};
use std::net::SocketAddr;
use std::ptr::{null, null_mut};
use std::sync::Arc;

use parking_lot::Mutex;
use rdma_sys as sys;

use super::completion::{Channel, CompletionQueue, Tag};
use super::domain::Domain;
use super::vendor::Vendor;
use super::{Descriptor, Native, addresses, blank, check, manager, nothing_yet};
use crate::os::{self, Lease, Reactor};
use crate::provider::{self, CompletionQueuePlan};
use crate::types::{
    AsyncEvent, AsyncEventKind, AsyncEvents, Capabilities, DeviceAttributes, During, Gid, GidType,
    LinkLayer, Mtu, PagingOperations, PortAttributes, PortState, ResourceId, Result, Transport,
};

const OPEN: &str = "open device";

/// Runs `visit` on the adapters. There are none if the library or the kernel's support is missing.
fn with_devices<T>(visit: impl FnOnce(&[*mut sys::ibv_device]) -> T) -> T {
    let mut count = 0;
    // SAFETY: a list that is not null holds `count` devices until it is freed.
    unsafe {
        let list = sys::ibv_get_device_list(&mut count);
        if list.is_null() {
            return visit(&[]);
        }
        let visited = visit(std::slice::from_raw_parts(list, count as usize));
        sys::ibv_free_device_list(list);
        visited
    }
}

/// # Safety
/// `text` points to a string that ends.
unsafe fn text(text: *const c_char) -> String {
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned()
}

/// # Safety
/// `device` is listed or open.
pub(super) unsafe fn name_of(device: *mut sys::ibv_device) -> String {
    // SAFETY: such a device has a name.
    unsafe { text(sys::ibv_get_device_name(device)) }
}

pub(crate) fn device_names() -> Vec<String> {
    // SAFETY: the devices are listed.
    with_devices(|devices| devices.iter().map(|device| unsafe { name_of(*device) }).collect())
}

/// An adapter. It is never closed.
pub(crate) struct Device {
    context: Native<sys::ibv_context>,
    pub(super) attributes: DeviceAttributes,
    events: Arc<AsyncEvents>,
    _placeholder: Option<CompletionQueue>,
    reactor: &'static Reactor,
}

impl Device {
    /// Opens it, unless it is open.
    pub(crate) fn get(name: &str) -> Result<&'static Self> {
        static OPEN: Mutex<BTreeMap<String, &Device>> = Mutex::new(BTreeMap::new());
        Ok(match OPEN.lock().entry(name.to_owned()) {
            Entry::Occupied(open) => open.get(),
            Entry::Vacant(vacant) => vacant.insert(Box::leak(Box::new(Self::open(name)?))),
        })
    }

    fn open(name: &str) -> Result<Self> {
        let events = Arc::new(AsyncEvents::new()?);
        // Connection ids come with librdmacm's context, and work only with resources made on that.
        let context = manager::context_named(name).map_or_else(|| open_alone(name), Ok)?;
        let attributes = query(&context)?;
        let placeholder = (Vendor::of(attributes.vendor) == Vendor::SoftIwarp)
            .then(|| cover_refused_offset(&context))
            .transpose()?;
        // SAFETY: the context, and so its descriptor, stays open for good.
        let descriptor = unsafe { Descriptor::new(OPEN, (*context.get()).async_fd)? };
        let (source, sink) = (Native(context.0), Arc::clone(&events));
        // The descriptor breaks when the adapter is removed.
        let forward =
            move || take_event(&source).map(|it| it.into_iter().for_each(|it| sink.push(it)));
        let reactor = Reactor::get().during(OPEN)?;
        reactor.watch_until_broken(Arc::new(descriptor), forward).during(OPEN)?;
        Ok(Self { context, attributes, events, _placeholder: placeholder, reactor })
    }
}

fn open_alone(name: &str) -> Result<Native<sys::ibv_context>> {
    // SAFETY: the devices are listed, and an open one outlives the list.
    let opened = with_devices(|devices| unsafe {
        let found = devices.iter().find(|device| name_of(**device) == name);
        Native::new(OPEN, found.map_or(null_mut(), |device| sys::ibv_open_device(*device)))
    });
    opened.map_err(|error| {
        error.about(name).with_remedy("Check that this user may open /dev/infiniband/uverbs*")
    })
}

/// Soft-iWARP's library refuses a queue whose mapping starts at 576 KiB, an offset that it takes for
/// "none". The kernel gives out the lowest free one, so a first queue of 1 MiB keeps all others from it.
fn cover_refused_offset(context: &Native<sys::ibv_context>) -> Result<CompletionQueue> {
    const ENTRY_BYTES: u32 = 32;
    let (id, capacity) = (ResourceId::next(), (1 << 20) / ENTRY_BYTES);
    let plan = CompletionQueuePlan { id, capacity, channel: None, vector: 0 };
    CompletionQueue::new(context, Vendor::SoftIwarp, plan)
}

fn query(context: &Native<sys::ibv_context>) -> Result<DeviceAttributes> {
    // SAFETY: the context is open, and the structure is plain data.
    let (extended, vectors, transport) = unsafe {
        let mut extended: sys::ibv_device_attr_ex = blank();
        let answer = match sys::ibv_query_device_ex(context.get(), null(), &mut extended) {
            // So rdma-core 22 to 27 say that a driver has only the plain query.
            libc::ENOSYS => sys::ibv_query_device(context.get(), &mut extended.orig_attr),
            answer => answer,
        };
        check("query device", answer)?;
        (extended, (*context.get()).num_comp_vectors, (*(*context.get()).device).transport_type)
    };
    let (device, paging) = (&extended.orig_attr, &extended.odp_caps);
    let by_transport = &paging.per_transport_caps;
    let count = |value: i32| value.max(0) as u32;
    let transport = Transport::from_code(transport as u32).unwrap_or(Transport::Unspecified);
    let vendor = Vendor::of(device.vendor_id);
    let mut capabilities = vendor.capabilities(transport, count(device.max_sge));
    capabilities
        .set(Capabilities::ATOMICS, device.atomic_cap != sys::ibv_atomic_cap::IBV_ATOMIC_NONE);
    capabilities.set(Capabilities::SHARED_RECEIVE_QUEUE, device.max_srq > 0);
    capabilities.set(Capabilities::ON_DEMAND_PAGING, paging.general_caps & 1 != 0);
    // librdmacm keeps 255 for "the maximum".
    let depth = |value: i32| value.clamp(0, 254) as u8;
    Ok(DeviceAttributes {
        transport,
        capabilities,
        // SAFETY: libibverbs ends the string within its array.
        firmware: unsafe { text(device.fw_ver.as_ptr()) },
        guid: u64::from_be(device.node_guid),
        vendor: device.vendor_id,
        ports: device.phys_port_cnt,
        completion_vectors: count(vectors),
        max_region_size: device.max_mr_size,
        max_queue_pairs: count(device.max_qp),
        max_queue_depth: count(device.max_qp_wr),
        max_elements: count(device.max_sge),
        max_read_elements: count(device.max_sge_rd).max(1),
        max_completions: count(device.max_cqe),
        max_responder_resources: depth(device.max_qp_rd_atom),
        max_initiator_depth: depth(device.max_qp_init_rd_atom),
        max_shared_queue_depth: count(device.max_srq_wr),
        max_shared_queue_elements: count(device.max_srq_sge),
        reliable_paging: PagingOperations::from_bits_truncate(by_transport.rc_odp_caps),
        datagram_paging: PagingOperations::from_bits_truncate(by_transport.ud_odp_caps),
        iwarp_private_data: vendor.iwarp_private_data(),
    })
}

/// Takes and acknowledges one event, if there is one. One of an unknown kind, or a repeat, is `None`.
fn take_event(context: &Native<sys::ibv_context>) -> Result<Option<AsyncEvent>> {
    use AsyncEventKind::*;
    let mut space = std::mem::MaybeUninit::<sys::ibv_async_event>::zeroed();
    let event = space.as_mut_ptr();
    // SAFETY: the kind says which member of the union is set. A resource cannot be destroyed before
    // its event is acknowledged. The kind is read as a number, since newer libraries add kinds.
    unsafe {
        if sys::ibv_get_async_event(context.get(), event) != 0 {
            return nothing_yet("take an adapter's event");
        }
        let element = &(*event).element;
        let kind = AsyncEventKind::from_code((&raw const (*event).event_type).cast::<u32>().read());
        let described = kind.and_then(|kind| {
            let resource = match kind {
                CompletionQueueError => Some(Tag::of((*element.cq).cq_context).overflow()?),
                SharedQueueError | SharedQueueLimitReached => {
                    Some(ResourceId((*element.srq).srq_context as u64))
                }
                QueuePairFatal
                | QueuePairRequestError
                | QueuePairAccessError
                | CommunicationEstablished
                | SendQueueDrained
                | PathMigrated
                | PathMigrationError
                | LastRequestReached => Some(ResourceId((*element.qp).qp_context as u64)),
                _ => None,
            };
            let port =
                (resource.is_none() && kind != DeviceFatal).then_some(element.port_num as u8);
            Some(AsyncEvent { kind, resource, port, cause: None })
        });
        sys::ibv_ack_async_event(event);
        Ok(described)
    }
}

impl provider::Device for Device {
    fn attributes(&self) -> &DeviceAttributes {
        &self.attributes
    }

    fn events(&self) -> &AsyncEvents {
        &self.events
    }

    fn query_port(&self, number: u8) -> Result<PortAttributes> {
        // SAFETY: the context is open, and the structure is plain data.
        let port = unsafe {
            let mut port: sys::ibv_port_attr = blank();
            check("query port", sys::ibv_query_port(self.context.get(), number, &mut port))?;
            port
        };
        let mtu = |code| Mtu::from_code(code).unwrap_or(Mtu::Bytes256);
        Ok(PortAttributes {
            state: PortState::from_code(port.state).unwrap_or(PortState::Down),
            link_layer: LinkLayer::from_code(port.link_layer.into())
                .unwrap_or(LinkLayer::Unspecified),
            max_mtu: mtu(port.max_mtu),
            active_mtu: mtu(port.active_mtu),
            lid: port.lid,
            gid_table_len: port.gid_tbl_len as u32,
            max_message_size: port.max_msg_sz,
        })
    }

    fn query_gid(&self, port: u8, index: u32) -> Result<Gid> {
        let mut gid = sys::ibv_gid { raw: [0; 16] };
        // SAFETY: the context is open, and a GID is plain bytes.
        unsafe {
            let answer = sys::ibv_query_gid(self.context.get(), port, index as i32, &mut gid);
            check("query GID", answer).map(|()| Gid(gid.raw))
        }
    }

    /// Read from sysfs, since `ibv_query_gid_ex` needs rdma-core 32.
    fn describe_gid(&self, port: u8, index: u32) -> (Option<GidType>, Option<String>) {
        // SAFETY: the context is open, and libibverbs ends the path within its array.
        let folder = unsafe { text((*(*self.context.get()).device).ibdev_path.as_ptr()) };
        let read = |table| {
            let line =
                std::fs::read_to_string(format!("{folder}/ports/{port}/gid_attrs/{table}/{index}"));
            line.ok().map(|line| line.trim().to_owned())
        };
        let is_ethernet =
            self.query_port(port).is_ok_and(|it| it.link_layer == LinkLayer::Ethernet);
        let kind = read("types").map(|name| match name.as_str() {
            "RoCE v2" => GidType::RoceV2,
            _ if is_ethernet => GidType::RoceV1,
            _ => GidType::InfiniBand,
        });
        (kind.filter(|_| self.attributes.transport == Transport::InfiniBand), read("ndevs"))
    }

    fn addresses(&self) -> Vec<SocketAddr> {
        // SAFETY: the context is open.
        let name = unsafe { name_of((*self.context.get()).device) };
        let all = os::host_addresses().into_iter().map(|it| it.address);
        all.filter(|it| addresses::serves(&name, *it)).collect()
    }

    fn create_domain(&'static self) -> Result<Box<dyn provider::Domain>> {
        Ok(Box::new(Domain::new(&self.context, Vendor::of(self.attributes.vendor))?))
    }

    fn create_channel(&self) -> Result<Box<dyn provider::Channel>> {
        Ok(Box::new(Channel::new(&self.context)?))
    }

    fn create_completions(
        &self,
        plan: CompletionQueuePlan,
    ) -> Result<Box<dyn provider::CompletionQueue>> {
        let mut queue =
            CompletionQueue::new(&self.context, Vendor::of(self.attributes.vendor), plan)?;
        queue.event_lease = Some(self.reactor.lease().during("create completion queue")?);
        Ok(Box::new(queue))
    }

    fn watch_events(&self) -> Result<Option<Lease>> {
        self.reactor.lease().map(Some).during("watch events")
    }
}
