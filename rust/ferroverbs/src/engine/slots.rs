//! Queue depths, counted as an adapter counts them.

use std::collections::VecDeque;
use std::sync::Arc;

use super::completion_queue::CompletionQueue;
use crate::raw;

/// The places in a work queue. A request keeps its place until a completion that covers it is polled.
pub(super) struct Slots {
    completions: Arc<CompletionQueue>,
    queue_pair: u32,
    free: u32,
    /// Finished requests that no completion covers yet.
    uncovered: u32,
    /// Each completion's position in its queue, and the places that it frees.
    covers: VecDeque<(u64, u32)>,
}

impl Slots {
    pub(super) fn new(depth: u32, completions: &Arc<CompletionQueue>, queue_pair: u32) -> Self {
        Self {
            completions: Arc::clone(completions),
            queue_pair,
            free: depth,
            uncovered: 0,
            covers: VecDeque::new(),
        }
    }

    pub(super) fn reset(&mut self, depth: u32) {
        (self.free, self.uncovered) = (depth, 0);
        self.covers.clear();
    }

    #[inline]
    pub(super) fn take(&mut self) -> bool {
        if self.free == 0 {
            let polled = self.completions.polled();
            while let Some(&(_, places)) =
                self.covers.front().filter(|(position, _)| *position < polled)
            {
                self.free += places;
                self.covers.pop_front();
            }
        }
        self.free.checked_sub(1).map(|free| self.free = free).is_some()
    }

    #[inline]
    pub(super) fn finish_silently(&mut self) {
        self.uncovered += 1;
    }

    #[inline]
    pub(super) fn finish(&mut self, completion: raw::Completion, solicited: bool) {
        let position = self.report(completion, solicited);
        self.covers.push_back((position, std::mem::take(&mut self.uncovered) + 1));
    }

    /// Completes a request that holds no place here.
    #[inline]
    pub(super) fn report(&self, completion: raw::Completion, solicited: bool) -> u64 {
        self.completions
            .push(raw::Completion { queue_pair: self.queue_pair, ..completion }, solicited)
    }
}
