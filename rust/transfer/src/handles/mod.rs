//! The public handles, and their counterpart for bindings.

pub mod binding;
mod details;
mod message;
mod notice;
mod peer;
mod request;
mod serving;
mod worker;

pub use details::Details;
pub use message::{Claim, Envelope, Message};
pub use notice::Notice;
pub use peer::Peer;
pub use request::{Failed, Finished, Outcome, Request};
pub use serving::PeerEvent;
pub use worker::Worker;
