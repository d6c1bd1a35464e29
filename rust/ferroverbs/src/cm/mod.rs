//! Connection management, after librdmacm.
//!
//! [`Connection`] and [`Listener`] cover the usual case with blocking calls. [`ConnectionId`] and
//! [`EventChannel`] give every step, for event loops and for shared queues.
//!
//! An id takes its device when it binds or resolves. Unless code or the `device` setting names one,
//! that is the adapter that serves the address, or else `shm0` if the address is this host's. `tcp0`
//! is used only when named.

mod address;
mod channel;
mod choice;
mod connection;
mod event;
mod id;
mod listener;
mod parameters;
mod reporter;

pub(crate) use address::{canonical, is_local, with_port};
pub use channel::EventChannel;
#[cfg(feature = "hardware")]
pub(crate) use choice::REMEDY;
pub use choice::device_for;
pub(crate) use choice::not_served;
pub use connection::{Connection, ConnectionOptions};
pub use event::{Event, EventKind};
pub(crate) use event::{NO_LISTENER, REJECTED_BY_PEER, Report};
pub use id::ConnectionId;
pub use listener::Listener;
pub use parameters::ConnectionParameters;
pub(crate) use reporter::Reporter;
