//! The interface between the public types and a device.
//!
//! The public types check arguments, and keep each parent alive for longer than its children, so a
//! provider does neither. It releases a resource when that is dropped.
#![allow(unsafe_code)]
#![cfg_attr(
    not(feature = "hardware"),
    allow(dead_code, reason = "some of it is for drivers alone")
)]

pub(crate) mod bound;
#[cfg(feature = "hardware")]
mod hardware;
pub(crate) mod mapped;
pub(crate) mod registry;
mod software;
pub(crate) mod wait_set;

use std::any::Any;
use std::ffi::c_void;
use std::net::SocketAddr;
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::time::Duration;

use bound::{BoundCompletionQueue, BoundQueuePair};
use wait_set::WaitSet;

use crate::os::{self, Lease};
use crate::types::raw::{self, Stopped};
use crate::types::{
    Access, AddressVector, AsyncEvents, CompletionCell, ConnectionParameters, DeviceAttributes,
    Fault, Gid, GidType, Memory, Notify, PortAttributes, QueueLimits, QueuePairAttributes,
    QueuePairType, Report, ResourceId, Result, Served, SharedReceiveQueueAttributes,
};

pub(crate) trait Device: Send + Sync {
    fn attributes(&self) -> &DeviceAttributes;
    fn events(&self) -> &AsyncEvents;
    fn query_port(&self, port: u8) -> Result<PortAttributes>;
    fn query_gid(&self, port: u8, index: u32) -> Result<Gid>;
    fn create_domain(&'static self) -> Result<Box<dyn Domain>>;
    fn create_channel(&self) -> Result<Box<dyn Channel>>;
    fn create_completions(
        &'static self,
        _: CompletionQueuePlan,
    ) -> Result<Box<dyn CompletionQueue>>;

    /// The type and the interface of a GID.
    fn describe_gid(&self, _port: u8, _index: u32) -> (Option<GidType>, Option<String>) {
        (None, None)
    }

    fn addresses(&self) -> Vec<SocketAddr> {
        os::host_addresses().iter().map(|it| it.address).collect()
    }

    /// Has its asynchronous events come while the result lasts, even with no resource open.
    fn watch_events(&self) -> Result<Option<Lease>> {
        Ok(None)
    }

    /// Whether peers can map allocated memory, which then needs a file behind it.
    fn shares_memory(&self) -> bool {
        false
    }
}

pub(crate) trait Domain: Any + Send + Sync {
    /// # Safety
    /// `memory` stays valid for `access`, and its file open, until the result is deregistered.
    unsafe fn register(&self, memory: &Memory, access: Access) -> Result<Box<dyn Region>>;
    fn create_queue_pair(&self, plan: &QueuePairPlan<'_>) -> Result<Box<dyn QueuePair>>;
    fn create_shared_queue(
        &self,
        id: ResourceId,
        wanted: SharedReceiveQueueAttributes,
    ) -> Result<Box<dyn SharedQueue>>;
    fn create_address_handle(&self, address: &AddressVector) -> Result<Box<dyn AddressHandle>>;

    /// Returns whether the device can do that.
    fn inject(&self, _: Fault) -> bool {
        false
    }
}

pub(crate) trait Region: Send + Sync {
    /// The local key and the remote key.
    fn keys(&self) -> (u32, u32);

    /// Unless this fails, the device no longer touches the memory.
    fn deregister(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}

pub(crate) trait AddressHandle: Send + Sync {
    fn as_raw(&self) -> *mut c_void;
}

pub(crate) trait Channel: Any + Send + Sync {
    fn descriptor(&self) -> BorrowedFd<'_>;
    /// Takes and acknowledges one notification, without waiting.
    fn take(&self) -> Result<Option<ResourceId>>;

    /// As [`crate::CompletionChannel::sleep`].
    fn sleep(&self, other: BorrowedFd<'_>, timeout: Option<Duration>) -> std::io::Result<bool> {
        os::sleep([other, self.descriptor()], timeout).map(|[is_other, _]| is_other)
    }
}

pub(crate) trait CompletionQueue: Any + Send + Sync {
    fn capacity(&self) -> u32;
    /// Fills the front of `into`, and returns how many it filled.
    fn poll(&self, into: &[CompletionCell]) -> Result<usize>;
    fn arm(&self, when: Notify) -> Result<()>;

    fn disarm(&self) {}

    fn never_yield(&self) {}

    fn set_takeover_delay(&self, _milliseconds: u32) {}

    /// For a queue with no channel of its own. An adapter's cannot change where it announces.
    fn announce_to(&self, _: &Arc<WaitSet>, _token: u64) -> std::io::Result<()> {
        Err(std::io::ErrorKind::Unsupported.into())
    }

    /// The driver's function, if there is one.
    fn bound(&self) -> Option<BoundCompletionQueue> {
        None
    }

    /// Handles a bound poll that was empty, has failed, or has taken a failed completion.
    fn interpret(&self, _: &[CompletionCell], polled: i32) -> Result<usize> {
        Ok(polled as usize)
    }
}

/// Takes lists of one kind of request.
pub(crate) trait Post<Request> {
    /// # Safety
    /// As [`crate::QueuePair::post_send_raw`], and every request is within the queue's limits. An
    /// embedded device also takes a list that is [approved](crate::QueuePair::post_approved_sends).
    unsafe fn post(&self, first: *const Request) -> Result<(), Stopped>;
}

/// Once it is dropped, the device no longer touches the memory of its requests.
pub(crate) trait QueuePair:
    Post<raw::SendRequest> + Post<raw::ReceiveRequest> + Any + Send + Sync
{
    fn number(&self) -> u32;
    /// What was granted, which may be more than was asked for.
    fn limits(&self) -> QueueLimits;
    fn modify(&self, change: &QueuePairAttributes) -> Result<()>;
    fn query(&self) -> Result<QueuePairAttributes>;

    /// `None` if the peer's reads and writes pass unseen.
    fn served(&self) -> Option<Served> {
        None
    }

    /// # Safety
    /// As [`crate::QueuePair::release_receive_pages`].
    unsafe fn release_receive_pages(&self) {}

    /// Whether a request can complete before an earlier read, unless it is fenced.
    fn passes_reads(&self) -> bool {
        false
    }

    /// The driver's functions, if it may be given plain requests directly, of which none is empty.
    fn bound(&self) -> Option<BoundQueuePair> {
        None
    }

    /// Turns a bound post's errno and the position of its `bad_wr` into a result.
    fn interpret(&self, _errno: i32, _refused: Option<usize>) -> Result<(), Stopped> {
        Ok(())
    }

    /// As dropping it, and returns whether the device has let go.
    fn destroy(self: Box<Self>) -> bool {
        true
    }
}

pub(crate) trait SharedQueue: Post<raw::ReceiveRequest> + Any + Send + Sync {
    fn query(&self) -> Result<SharedReceiveQueueAttributes>;
    fn set_limit(&self, limit: u32) -> Result<()>;
}

pub(crate) struct CompletionQueuePlan<'a> {
    pub(crate) id: ResourceId,
    pub(crate) capacity: u32,
    pub(crate) channel: Option<&'a dyn Channel>,
    pub(crate) vector: u32,
}

/// A queue pair to be made, from parts that all belong to one device.
pub(crate) struct QueuePairPlan<'a> {
    pub(crate) id: ResourceId,
    pub(crate) kind: QueuePairType,
    pub(crate) limits: QueueLimits,
    /// How few inline bytes will do, if the driver refuses those of `limits`.
    pub(crate) least_inline_bytes: u32,
    pub(crate) may_copy_in_polls: bool,
    pub(crate) signal_all: bool,
    pub(crate) send_queue: &'a dyn CompletionQueue,
    pub(crate) receive_queue: &'a dyn CompletionQueue,
    pub(crate) shared_queue: Option<&'a dyn SharedQueue>,
}

/// A connection id on one kind of device. It reports through the `Reporter` that it was made with,
/// and is called only in an order that the id's state allows. Dropping it ends its connection.
pub(crate) trait Connector: Send + Sync {
    fn device_name(&self) -> Option<String>;
    fn local_address(&self) -> Option<SocketAddr>;
    fn bind(&self, address: SocketAddr) -> Result<()>;
    fn listen(&self, backlog: u32) -> Result<()>;
    fn resolve_address(
        &self,
        source: Option<SocketAddr>,
        destination: SocketAddr,
        timeout: Duration,
    ) -> Result<()>;
    fn resolve_route(&self, timeout: Duration) -> Result<()>;
    fn set_type_of_service(&self, value: u8) -> Result<()>;
    fn create_queue_pair(
        &self,
        domain: &dyn Domain,
        plan: &QueuePairPlan<'_>,
    ) -> Result<Box<dyn QueuePair>>;
    fn connect(&self, parameters: &ConnectionParameters) -> Result<()>;
    fn accept(&self, parameters: &ConnectionParameters) -> Result<()>;
    fn reject(&self, private_data: &[u8]) -> Result<()>;
    fn disconnect(&self) -> Result<()>;
}

/// Turns what a connector reports into the events of its id.
pub(crate) trait Reporter: Send + Sync {
    /// The device that code or a setting has confined the id to.
    fn named_device(&self) -> Option<&'static str>;
    fn report(&self, report: Report);
    /// The reporter for a request that has come to this listener.
    fn for_request(self: Arc<Self>, peer: Option<SocketAddr>) -> Arc<dyn Reporter>;
    /// Gives a request to its listener. If that is gone, the connector is dropped.
    fn announce(self: Arc<Self>, connector: Box<dyn Connector>, report: Report);
}

/// Recovers a provider's own type from a part that the public layer has matched to its device.
pub(crate) fn own<T: Any>(part: &dyn Any) -> &T {
    part.downcast_ref().expect("the parts were checked to share a device")
}
