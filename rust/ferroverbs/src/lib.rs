//! RDMA verbs and connection management, on adapters and on embedded devices that need none.
//!
//! ```
//! use ferroverbs::cm::{Connection, ConnectionOptions};
//! use ferroverbs::{Access, ReceiveRequest, SendRequest};
//!
//! let (mut client, mut server) = Connection::pair("shm0", &ConnectionOptions::default())?;
//!
//! let inbox = server.domain.allocate(64, Access::LOCAL_WRITE)?.into_slice();
//! server.queue_pair.post_receive(ReceiveRequest::new(inbox))?;
//!
//! let greeting = client.domain.register(b"hello".to_vec(), Access::empty())?.into_slice();
//! client.queue_pair.post_send(SendRequest::send(greeting))?;
//! client.next_completion(None)?.check()?;
//!
//! let received = server.next_completion(None)?;
//! assert_eq!(received.slices()[0].to_vec()[..received.byte_len()], *b"hello");
//! # Ok::<(), ferroverbs::Error>(())
//! ```
//!
//! Start from [`cm::Connection`], or build the same from a [`Context`] and a [`cm::ConnectionId`].
//!
//! Children keep their parents alive, so resources may be dropped in any order. A request owns its
//! [`Slice`]s until they come back, which is why posting needs no `unsafe`; [`raw`] is the layer below.

#[macro_use]
mod c_enum;

mod address_handle;
pub mod cm;
mod completion;
mod device;
mod dispatch;
mod domain;
mod engine;
mod error;
mod fault;
mod fifo;
#[cfg(feature = "hardware")]
mod hardware;
mod lock;
mod memory;
mod os;
mod portability;
mod provider;
mod queue_pair;
pub mod raw;
mod resource_id;
pub mod settings;
mod shared_receive_queue;
mod shm;
mod tcp;

pub use address_handle::{AddressHandle, AddressVector, GlobalRoute};
pub use completion::{
    Completion, CompletionChannel, CompletionFlags, CompletionOpcode, CompletionQueue,
    CompletionQueueOptions, Notify, Status,
};
pub use device::{
    AsyncEvent, AsyncEventKind, AsyncEvents, Capabilities, Context, DeviceAttributes, Gid,
    GidEntry, GidType, LinkLayer, Mtu, PagingOperations, PortAttributes, PortState, Transport,
    device_names,
};
pub use domain::ProtectionDomain;
pub use error::{Error, ErrorKind, Result};
pub use fault::Fault;
pub use memory::{Access, MemoryRegion, Pages, RemoteAddress, Slice, Slices};
pub use queue_pair::{
    Opcode, QueueLimits, QueuePair, QueuePairAttributes, QueuePairOptions, QueuePairState,
    QueuePairType, ReceiveRequest, Refusal, Refused, SendFlags, SendRequest,
};
pub use resource_id::ResourceId;
pub use shared_receive_queue::{SharedReceiveQueue, SharedReceiveQueueAttributes};
