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

// Imports point one way: cm, verbs, provider, types, os.
#[macro_use]
mod types;

pub mod cm;
mod os;
mod provider;
mod verbs;

pub use provider::registry::device_names;
pub use types::{
    Access, AddressVector, AsyncEvent, AsyncEventKind, AsyncEvents, Capabilities, CompletionFlags,
    CompletionOpcode, DeviceAttributes, Error, ErrorKind, Fault, Gid, GidEntry, GidType,
    GlobalRoute, LinkLayer, Mtu, Notify, Opcode, PagingOperations, PortAttributes, PortState,
    QueueLimits, QueuePairAttributes, QueuePairState, QueuePairType, Refusal, Refused,
    RemoteAddress, ResourceId, Result, SendFlags, Served, SharedReceiveQueueAttributes, Status,
    Transport, settings,
};
pub use verbs::{
    AddressHandle, Completion, CompletionChannel, CompletionQueue, CompletionQueueOptions, Context,
    MemoryRegion, Pages, ProtectionDomain, QueuePair, QueuePairOptions, ReceiveRequest,
    SendRequest, Share, SharedReceiveQueue, Slice, Slices, WaitSet,
};

/// Requests and completions in the layout of libibverbs, for bindings and for experts.
///
/// They reach an adapter without being copied. See [`QueuePair::post_send_raw`] for the contract.
pub mod raw {
    pub use crate::provider::mapped::{is_mapped_file, read_mapped, write_mapped};
    pub use crate::types::raw::*;
    pub use crate::verbs::defer;
    #[doc(hidden)]
    pub use crate::{
        os::{InUse, at_exit, copy, release_pages, spawn_shared, unload},
        provider::mapped::read_anywhere,
        types::CompletionCell,
        verbs::{EventWatch, warn_of_private_sink},
    };
}
