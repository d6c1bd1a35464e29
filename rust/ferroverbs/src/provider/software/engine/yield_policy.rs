//! When a spinning poller yields its core, for which its peer may be waiting.

use std::time::{Duration, Instant};

/// A yield that takes longer than this has let another thread run.
const SWITCHED: Duration = Duration::from_micros(2);
/// How much sooner it yields while that keeps happening.
const SHARED_CORE_FACTOR: usize = 16;

#[derive(Default)]
pub(super) struct YieldPolicy {
    /// How many times in a row a connection had nothing.
    fruitless: usize,
    is_core_shared: bool,
}

impl YieldPolicy {
    /// Notes a poll of so many connections. `patience` is how many may be fruitless on a core of its own.
    pub(super) fn is_due(&mut self, was_empty: bool, connections: usize, patience: usize) -> bool {
        let weight = if self.is_core_shared { SHARED_CORE_FACTOR } else { 1 };
        self.fruitless = if was_empty { self.fruitless + connections * weight } else { 0 };
        self.fruitless >= patience
    }

    /// Returns whether another thread wanted the core.
    pub(super) fn yield_core() -> bool {
        let start = Instant::now();
        std::thread::yield_now();
        start.elapsed() > SWITCHED
    }

    pub(super) fn learn(&mut self, is_core_shared: bool) {
        *self = Self { fruitless: 0, is_core_shared };
    }
}
