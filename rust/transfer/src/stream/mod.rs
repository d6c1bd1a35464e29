//! Ordered byte streams, used as TCP's sockets are.
//!
//! ```
//! use std::io::{Read, Write};
//!
//! use ferroverbs_transfer::stream::{Listener, Stream, StreamOptions};
//!
//! // An adapter, if there is one, does not serve this address, so both ends take `shm0`.
//! let options = StreamOptions::default();
//! let listener = Listener::bind("127.0.0.1:0".parse().unwrap(), &options)?;
//! Stream::connect(listener.local_address(), &options)?.write_all(b"hello")?;
//!
//! let mut text = String::new();
//! listener.accept(None)?.read_to_string(&mut text)?;
//! assert_eq!(text, "hello");
//! # Ok::<(), std::io::Error>(())
//! ```
//!
//! A [`Selector`] serves many streams and listeners with one wait. One background thread answers calls,
//! and sends what a program has written and then left.

// Imports point one way: listener, handle and selector, connection, socket, manager, upkeep, pipe, queues, and the rest.
mod connection;
mod handle;
mod listener;
mod manager;
mod options;
mod outbox;
mod pipe;
mod queues;
mod ready;
mod selector;
mod socket;
mod upkeep;
mod wire;

pub use handle::Stream;
pub use listener::Listener;
pub use options::StreamOptions;
pub use ready::Ready;
pub use selector::{Event, Selector};
pub use socket::{Selectable, Source};
