//! The arrival of an id.

use super::Peer;
use crate::types::{Error, Id, NoticeKind};

/// An id that has arrived.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Notice {
    /// What it means.
    pub kind: NoticeKind,
    /// The id.
    pub id: Id,
    /// The other end of the put or get.
    pub peer: Peer,
    /// Why the request of a local id failed, if it did.
    pub error: Option<Error>,
}
