//! Connection management, after librdmacm.
//!
//! [`Connection`] and [`Listener`] cover the usual case with blocking calls. [`ConnectionId`] and
//! [`EventChannel`] give every step, for event loops and for shared queues.
//!
//! An id takes its device when it binds or resolves. Unless code or the `device` setting names one,
//! that is the adapter that serves the address, or else `shm0` if the address is this host's. `tcp0`
//! is used only when named.

mod channel;
mod connection;
mod event;
mod id;
mod listener;
mod reporter;
mod step;

pub use channel::EventChannel;
pub use connection::{Connection, ConnectionOptions};
pub use event::Event;
pub use id::{ConnectionId, device_for};
pub use listener::Listener;

pub use crate::types::{ConnectionParameters, EventKind};
