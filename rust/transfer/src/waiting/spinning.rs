//! How long a thread spins before it sleeps, and whether it does so at all.

use std::time::{Duration, Instant};

/// About as long as it takes to sleep and be woken.
pub(super) const SPIN: Duration = Duration::from_micros(50);
/// A stream's answer often passes through other threads of both programs. gRPC gains an eighth from this, and no
/// more from longer.
const STREAM_SPIN: Duration = Duration::from_micros(100);
/// A spinner that has found nothing for so long may be keeping its peer from the core.
pub(super) const PATIENCE: Duration = Duration::from_micros(4);
/// Reading the clock on every turn would show in the latency.
pub(super) const TURNS_PER_CLOCK_READ: u32 = 16;
/// A yield that takes so long has gone to a thread that computes. A sleeper would have been back sooner.
const TIME_SLICE: Duration = Duration::from_micros(500);
/// There is then no yield for as long again. If that recurs at once, it was no collector's pause, and the ban grows.
const MOST_BAN_PER_LOSS: u32 = 64;
const RECURRENCE: Duration = Duration::from_millis(5);
const LONGEST_BAN: Duration = Duration::from_secs(1);
/// The most waits that pass without spinning, after a spin has been in vain.
const MOST_SKIPS: u32 = 127;

/// A way to wait that is tried only while it has been paying.
#[derive(Default)]
pub(super) struct Backoff {
    skips: u32,
    backoff: u32,
}

impl Backoff {
    /// After tries in vain, ever more waits go without.
    #[inline]
    pub(super) fn should_try(&mut self) -> bool {
        let skips = self.skips;
        self.skips = skips.saturating_sub(1);
        skips == 0
    }

    #[inline]
    pub(super) fn note(&mut self, has_paid: bool) {
        self.backoff =
            if has_paid { self.backoff / 2 } else { MOST_SKIPS.min(2 * self.backoff + 1) };
        self.skips = if has_paid { 0 } else { self.backoff / 2 };
    }
}

/// For a thread that has nothing but its own attempts to go by.
#[derive(Default)]
pub(crate) struct Spinner {
    backoff: Backoff,
    no_yield_until: Option<Instant>,
    ban_per_loss: u32,
    /// Whether another thread took the core at the latest yield. The next then comes at once.
    is_crowded: bool,
}

impl Spinner {
    /// Repeats `attempt` for a moment, while that has been paying. Returns whether it has succeeded.
    #[inline]
    pub(crate) fn spin(
        &mut self,
        timeout: Option<Duration>,
        attempt: impl FnMut() -> bool,
    ) -> bool {
        self.backoff.should_try() && {
            let has_paid =
                self.keep_trying(timeout.map_or(TIME_SLICE, |it| it.min(TIME_SLICE)), attempt);
            self.backoff.note(has_paid);
            has_paid
        }
    }

    /// The time in which other threads have the core is no waste, and does not count: with more threads than
    /// cores, one of them is often making the answer.
    #[inline]
    fn keep_trying(&mut self, longest: Duration, mut attempt: impl FnMut() -> bool) -> bool {
        let (start, mut elapsed, mut spun) = (Instant::now(), Duration::ZERO, Duration::ZERO);
        let may_yield = self.no_yield_until.is_none_or(|until| start >= until);
        while !attempt() {
            let yields = may_yield && (self.is_crowded || spun >= PATIENCE);
            if yields {
                std::thread::yield_now();
            }
            let before = std::mem::replace(&mut elapsed, start.elapsed());
            if yields {
                self.note_yield(start + before, elapsed - before);
            }
            spun += PATIENCE.min(elapsed - before);
            if spun >= STREAM_SPIN || elapsed >= longest {
                return false;
            }
        }
        true
    }

    fn note_yield(&mut self, start: Instant, took: Duration) {
        self.is_crowded = took >= PATIENCE;
        if took >= TIME_SLICE {
            let recurs = self.no_yield_until.is_some_and(|until| start < until + RECURRENCE);
            self.ban_per_loss =
                if recurs { MOST_BAN_PER_LOSS.min(4 * self.ban_per_loss) } else { 1 };
            self.no_yield_until = Some(start + took + LONGEST_BAN.min(took * self.ban_per_loss));
        }
    }
}
