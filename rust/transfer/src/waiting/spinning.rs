//! How long a thread spins before it sleeps, and whether it does so at all.

use std::time::{Duration, Instant};

/// About as long as it takes to sleep and be woken.
pub(super) const SPIN: Duration = Duration::from_micros(50);
/// A spinner that has found nothing for so long may be keeping its peer from the core.
pub(super) const PATIENCE: Duration = Duration::from_micros(4);
/// Reading the clock on every turn would show in the latency.
pub(super) const TURNS_PER_CLOCK_READ: u32 = 16;
/// The most waits that pass without spinning, after a spin has been in vain.
const MOST_SKIPS: u32 = 127;

/// A way to wait that is tried only while it has been paying.
#[derive(Default)]
pub(crate) struct Backoff {
    skips: u32,
    backoff: u32,
}

impl Backoff {
    /// After tries in vain, ever more waits go without.
    #[inline]
    pub(crate) fn should_try(&mut self) -> bool {
        let skips = self.skips;
        self.skips = skips.saturating_sub(1);
        skips == 0
    }

    #[inline]
    pub(crate) fn note(&mut self, has_paid: bool) {
        self.backoff =
            if has_paid { self.backoff / 2 } else { MOST_SKIPS.min(2 * self.backoff + 1) };
        self.skips = if has_paid { 0 } else { self.backoff / 2 };
    }
}

/// Repeats `attempt` for a moment, or until it succeeds. Returns whether it did.
#[inline]
pub(crate) fn spin(timeout: Option<Duration>, mut attempt: impl FnMut() -> bool) -> bool {
    let (start, longest) = (Instant::now(), timeout.map_or(SPIN, |it| it.min(SPIN)));
    loop {
        if attempt() {
            return true;
        }
        let idle = start.elapsed();
        if idle >= longest {
            return false;
        } else if idle >= PATIENCE {
            std::thread::yield_now();
        }
    }
}
