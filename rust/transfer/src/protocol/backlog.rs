//! Counts and bounds the sends, puts and gets that are open with one peer.

use std::sync::atomic::Ordering::Relaxed;

use super::Identity;
use crate::types::{Backlog, Error, ErrorKind, Result};

impl Backlog {
    /// Each request has the `bytes` of its message, or none.
    #[inline]
    pub(super) fn note_queued(&self, peer: &Identity, bytes: u64) {
        peer.add(|it| &it.queued_requests, 1);
        peer.add(|it| &it.queued_bytes, bytes);
        let meters = &peer.meters;
        if meters.queued_requests.get() >= self.requests || meters.queued_bytes.get() >= self.bytes
        {
            peer.is_full.store(true, Relaxed);
        }
    }

    /// Returns whether the peer has become writable. That waits for half to have left, so that a writer is
    /// woken for more than one request.
    #[inline]
    pub(super) fn note_left(&self, peer: &Identity, bytes: u64) -> bool {
        peer.subtract(|it| &it.queued_requests, 1);
        peer.subtract(|it| &it.queued_bytes, bytes);
        let has_drained = peer.is_full.load(Relaxed)
            && peer.meters.queued_requests.get() <= self.requests / 2
            && peer.meters.queued_bytes.get() <= self.bytes / 2;
        if has_drained {
            peer.is_full.store(false, Relaxed);
        }
        has_drained && peer.is_writable()
    }

    /// The bound is on what is there already, so that a message of any length fits a queue that is not full.
    #[inline]
    pub(crate) fn check_room(&self, peer: &Identity, is_send: bool) -> Result<()> {
        if peer.is_full.load(Relaxed) { self.check_full_queue(peer, is_send) } else { Ok(()) }
    }

    #[cold]
    fn check_full_queue(&self, peer: &Identity, is_send: bool) -> Result<()> {
        let (requests, bytes) = (peer.meters.queued_requests.get(), peer.meters.queued_bytes.get());
        let (held, limit, unit) = if requests >= self.requests {
            (requests, self.requests, "requests")
        } else if is_send && bytes >= self.bytes {
            (bytes, self.bytes, "bytes")
        } else {
            return Ok(());
        };
        let address = peer.address;
        let detail = format!(
            "the queue for {address} is full: {held} {unit} wait, and its limit is {limit}"
        );
        Err(Error::new(ErrorKind::NoSpace, "transfer", detail).with_remedy(format!(
            "Wait until the peer is writable, abort it, or raise the maximum of queued {unit}"
        )))
    }
}
