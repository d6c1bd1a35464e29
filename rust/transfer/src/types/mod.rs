//! Buffers, layouts, plans, options and the wire format. Nothing here knows of a worker.

#[macro_use]
pub(crate) mod list;

pub(crate) mod buffer;
mod counters;
pub(crate) mod handshake;
mod id;
mod layout;
mod options;
mod parts;
mod plan;
mod remote;
pub(crate) mod run;
pub(crate) mod secret;
pub(crate) mod space;
mod status;
mod transfer;
mod window;
pub(crate) mod wire;

pub use buffer::*;
pub use counters::*;
pub use ferroverbs::{Access, Error, ErrorKind, Result, Share, Slice};
pub use id::*;
pub use layout::*;
pub use options::*;
pub use plan::*;
pub use remote::*;
pub use secret::Secret;
pub use status::*;
pub use transfer::*;
pub use window::*;

pub(crate) fn invalid(verb: &'static str, detail: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::InvalidArgument, verb, detail)
}
