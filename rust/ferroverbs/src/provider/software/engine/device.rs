//! An embedded device and its protection domains.
#![allow(unsafe_code)]

use std::io;
use std::net::Ipv6Addr;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::faults::PendingFaults;
use super::keys::KeyTable;
use super::shared_queue::SharedQueue;
use super::takeover::Takeover;
use super::{Handle, MAX_MESSAGE, Rendezvous, completion_queue};
use crate::os::Reactor;
use crate::provider::wait_set::WaitSet;
use crate::provider::{self, CompletionQueuePlan, QueuePairPlan};
use crate::types::{
    Access, AddressVector, AsyncEvents, Capabilities, DeviceAttributes, During, Error, Fault, Gid,
    LinkLayer, Memory, Mtu, PagingOperations, PortAttributes, PortState, ResourceId, Result,
    SharedReceiveQueueAttributes, Transport,
};

pub(crate) const MAX_READ_DEPTH: u8 = 128;

type OpenRendezvous = fn() -> io::Result<Box<dyn Rendezvous>>;

/// What sets one embedded device apart from another, besides its links.
pub(crate) struct Medium {
    pub(crate) name: &'static str,
    pub(crate) transport: Transport,
    pub(crate) capabilities: Capabilities,
    pub(crate) shares_memory: bool,
    /// How many idle connections can be polled in about the time that it takes to wake a parked one.
    pub(crate) most_scanned: usize,
    /// How many fruitless polls outlast the wait for a peer that has a core.
    pub(crate) polls_per_yield: usize,
    pub(crate) rendezvous: Option<OpenRendezvous>,
}

pub(crate) struct Device {
    pub(super) medium: &'static Medium,
    attributes: DeviceAttributes,
    pub(super) events: AsyncEvents,
    pub(super) reactor: &'static Reactor,
}

impl Device {
    pub(crate) fn open(medium: &'static Medium) -> Result<&'static Self> {
        let mut capabilities = medium.capabilities
            | Capabilities::EMBEDDED
            | Capabilities::SHARED_RECEIVE_QUEUE
            | Capabilities::RELIABLE_CONNECTIONS
            | Capabilities::READS_INTO_PRIVATE_MEMORY;
        capabilities.set(Capabilities::MANUAL_CONNECTION, medium.rendezvous.is_some());
        // The limits are those of common adapters, so that what fits here fits there.
        let attributes = DeviceAttributes {
            transport: medium.transport,
            capabilities,
            firmware: env!("CARGO_PKG_VERSION").to_owned(),
            guid: 0,
            vendor: 0,
            ports: 1,
            completion_vectors: 1,
            max_region_size: 1 << 46,
            max_queue_pairs: 1 << 18,
            max_queue_depth: 1 << 15,
            max_elements: 30,
            max_read_elements: 30,
            max_completions: (1 << 22) - 1,
            max_responder_resources: MAX_READ_DEPTH,
            max_initiator_depth: MAX_READ_DEPTH,
            max_shared_queue_depth: (1 << 15) - 1,
            max_shared_queue_elements: 30,
            reliable_paging: PagingOperations::empty(),
            datagram_paging: PagingOperations::empty(),
            iwarp_private_data: u8::MAX,
        };
        let reactor = Reactor::get().during("open device")?;
        Takeover::prepare(reactor).during("open device")?;
        Ok(Box::leak(Box::new(Self { medium, attributes, events: AsyncEvents::new()?, reactor })))
    }
}

impl provider::Device for Device {
    fn attributes(&self) -> &DeviceAttributes {
        &self.attributes
    }

    fn events(&self) -> &AsyncEvents {
        &self.events
    }

    fn query_port(&self, _: u8) -> Result<PortAttributes> {
        Ok(PortAttributes {
            state: PortState::Active,
            link_layer: LinkLayer::Unspecified,
            max_mtu: Mtu::Bytes4096,
            active_mtu: Mtu::Bytes4096,
            lid: 1,
            gid_table_len: 1,
            max_message_size: MAX_MESSAGE,
        })
    }

    fn query_gid(&self, _: u8, _: u32) -> Result<Gid> {
        Ok(Gid(Ipv6Addr::LOCALHOST.octets()))
    }

    fn create_domain(&'static self) -> Result<Box<dyn provider::Domain>> {
        Ok(Box::new(Domain { device: self, keys: Arc::default(), pending: OnceLock::new() }))
    }

    fn create_channel(&self) -> Result<Box<dyn provider::Channel>> {
        Ok(Box::new(WaitSet::new(self.reactor).during("create completion channel")?))
    }

    fn create_completions(
        &'static self,
        plan: CompletionQueuePlan,
    ) -> Result<Box<dyn provider::CompletionQueue>> {
        Ok(Box::new(completion_queue::Handle::new(self, plan)))
    }

    fn shares_memory(&self) -> bool {
        self.medium.shares_memory
    }
}

pub(crate) struct Domain {
    pub(super) device: &'static Device,
    pub(super) keys: Arc<KeyTable>,
    /// Empty until a fault is injected.
    pub(super) pending: OnceLock<Arc<Mutex<PendingFaults>>>,
}

impl provider::Domain for Domain {
    unsafe fn register(
        &self,
        memory: &Memory,
        access: Access,
    ) -> Result<Box<dyn provider::Region>> {
        // SAFETY: the caller's promise.
        Ok(Box::new(unsafe { self.keys.register(memory, access) }?))
    }

    fn create_queue_pair(&self, plan: &QueuePairPlan<'_>) -> Result<Box<dyn provider::QueuePair>> {
        let rendezvous = self.device.medium.rendezvous.map(|open| open()).transpose();
        Ok(Box::new(Handle::new(self, plan, rendezvous.during("create queue pair")?)?))
    }

    fn create_shared_queue(
        &self,
        id: ResourceId,
        wanted: SharedReceiveQueueAttributes,
    ) -> Result<Box<dyn provider::SharedQueue>> {
        Ok(Box::new(SharedQueue::new(id, wanted, &self.device.events)))
    }

    fn inject(&self, fault: Fault) -> bool {
        self.carry_out(fault);
        true
    }

    fn create_address_handle(&self, _: &AddressVector) -> Result<Box<dyn provider::AddressHandle>> {
        Err(Error::unsupported(
            "create address handle",
            self.device.medium.name,
            "an address handle",
        ))
    }
}
