//! Put and get with completion, tagged messages and sieved layouts, on any RDMA device.
//!
//! ```
//! use ferroverbs_transfer::{ANY_TAG, Worker};
//!
//! // An adapter, if there is one, does not serve this address.
//! ferroverbs::settings::set("device", "shm0")?;
//! let server = Worker::new()?;
//! let address = server.listen("127.0.0.1:0".parse().unwrap())?;
//! std::thread::spawn(move || Worker::new()?.connect(address)?.send(7, b"hello"));
//!
//! let message = server.receive(ANY_TAG, None)?;
//! assert_eq!((message.tag, &message.bytes[..]), (7, &b"hello"[..]));
//! # Ok::<(), ferroverbs_transfer::Error>(())
//! ```
//!
//! A [`Worker`] has one connection to each [`Peer`]. An operation that does not block gives a
//! [`Request`], which owns its [`Buffer`] until it has finished. A worker does its work inside the
//! calls that wait, test or probe, unless it has a progress thread.
//!
//! For a program that would otherwise use sockets, there are [`stream`]s.

// Imports point one way: handles and stream, waiting, engine, link, protocol, types.
#[macro_use]
mod types;

mod engine;
mod handles;
mod link;
mod protocol;
pub mod stream;
mod waiting;

#[doc(hidden)]
pub use handles::binding;
pub use handles::{
    Claim, Details, Envelope, Failed, Finished, Message, Notice, Outcome, Peer, PeerEvent, Request,
    Worker,
};
pub use types::{
    ANY_TAG, Access, Admission, Block, Buffer, CompletedBy, Counters, Direction, Error, ErrorKind,
    ExternalMemory, Id, Layout, MessageStatus, NoticeKind, Operation, PeerEventKind, PeerReport,
    Plan, RemoteRegion, RequestFlags, RequestId, RequestState, Result, Secret, SendMode, Share,
    Slice, Strategy, TransferOptions, Window, WorkerOptions,
};
