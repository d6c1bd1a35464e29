//! Queue depths, counted as an adapter counts them.

use std::collections::VecDeque;
use std::sync::Arc;

use super::completion_queue::CompletionQueue;

/// The places in a work queue. A request keeps its place until a completion that covers it is polled.
pub(super) struct Slots {
    completions: Arc<CompletionQueue>,
    depth: u32,
    free: u32,
    /// Each completion's position in its queue, and the places that it frees.
    covers: VecDeque<(u64, u32)>,
}

impl Slots {
    pub(super) fn new(depth: u32, completions: &Arc<CompletionQueue>) -> Self {
        Self { completions: Arc::clone(completions), depth, free: depth, covers: VecDeque::new() }
    }

    pub(super) fn queue(&self) -> &CompletionQueue {
        &self.completions
    }

    pub(super) fn reset(&mut self) {
        self.free = self.depth;
        self.covers.clear();
    }

    pub(super) fn take(&mut self) -> bool {
        if self.free == 0 {
            self.collect();
        }
        self.free.checked_sub(1).map(|free| self.free = free).is_some()
    }

    #[inline(never)]
    fn collect(&mut self) {
        let polled = self.completions.polled();
        while let Some(&(_, places)) = self.covers.front().filter(|(at, _)| *at < polled) {
            self.free += places;
            self.covers.pop_front();
        }
    }

    pub(super) fn free(&mut self, places: u32) {
        self.free += places;
    }

    /// Frees them once the completion at `position` is polled.
    pub(super) fn free_after(&mut self, position: u64, places: u32) {
        if places > 0 {
            self.covers.push_back((position, places));
        }
    }
}
