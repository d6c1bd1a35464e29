//! How a side that is parked asks its peer to wake it.
//!
//! One side asks and then looks for work; the other publishes work and then looks whether it was asked.
//! A fence lies between the two steps of each, so at least one of them sees what the other has done.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::sync::{AtomicU32, fence};

/// What there is to be woken for: a new frame, and a frame of one's own that was consumed.
pub(super) const FRAMES: u32 = 1;
pub(super) const ACKNOWLEDGEMENTS: u32 = 2;

#[derive(Default)]
#[repr(transparent)]
pub(super) struct Doorbell(AtomicU32);

impl Doorbell {
    /// For its owner, which then looks for work once more.
    pub(super) fn ask_for(&self, news: u32) {
        self.0.store(news, Relaxed);
        fence(SeqCst);
    }

    pub(super) fn withdraw(&self) {
        self.0.store(0, Relaxed);
    }

    /// For the peer, once it has published `news`: whether it must ring. It is told so once for each ask.
    pub(super) fn take(&self, news: u32) -> bool {
        fence(SeqCst);
        self.0.load(Relaxed) & news != 0 && self.0.swap(0, Relaxed) != 0
    }
}
