//! Ticks while a connection has something to time, and fails it once its peer has been silent for too long.

use std::time::Duration;

use super::queue_pair::State;
use super::{QueuePair, TICK};
use crate::types::Status;

/// It counts ticks, so that time for which this process was stopped is not held against the peer.
pub(super) struct Watchdog {
    is_scheduled: bool,
    silent_ticks: u32,
    most_ticks: u32,
}

impl Watchdog {
    pub(super) fn new(peer_timeout: Duration) -> Self {
        let most_ticks = peer_timeout.div_duration_f64(TICK).ceil() as u32;
        Self { is_scheduled: false, silent_ticks: 0, most_ticks }
    }
}

impl QueuePair {
    #[inline(always)]
    pub(super) fn keep_ticking(&self, State { watchdog, queues, link, .. }: &mut State) {
        if !watchdog.is_scheduled
            && (!queues.sends.is_empty() || link.as_ref().is_some_and(|link| link.needs_tick()))
        {
            watchdog.is_scheduled = true;
            self.later(TICK, Self::tick);
        }
    }

    fn tick(&self) {
        let state = &mut *self.lock();
        let is_alive = state.link.as_mut().is_some_and(|link| link.tick(&mut state.queues));
        let (sends, watchdog) = (&state.queues.sends, &mut state.watchdog);
        let is_waiting = !sends.is_empty() && (!sends.paused || sends.in_flight() > 0);
        watchdog.silent_ticks = if is_waiting && !is_alive { watchdog.silent_ticks + 1 } else { 0 };
        watchdog.is_scheduled = false;
        if watchdog.silent_ticks > watchdog.most_ticks {
            let number = self.number;
            tracing::warn!(
                "the peer of queue pair {number} has not answered within the peer timeout"
            );
            state.stop_link(false);
            state.queues.fail(Status::RetriesExceeded);
        }
        self.work(state);
    }
}
