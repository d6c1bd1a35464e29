//! What the manager does for an open stream, and when: sends its backlog, frees its idle pages, and asks whether
//! its peer is alive.

use std::time::{Duration, Instant};

use super::pipe::Pipe;

/// How often a stream that has a backlog is driven: at first, and once the program does so too or the peer reads
/// nothing.
const SHORTEST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);
/// On an embedded device, a stream that has been idle for so long gives its pages back.
const IDLE: Duration = Duration::from_secs(1);
/// On an adapter, how often the peer is asked. An embedded device finds out by itself that one has gone.
const KEEP_ALIVE: Duration = Duration::from_secs(10);
/// The kernel's Soft-iWARP can miss a connection's first message until another comes.
const REMINDER: Duration = Duration::from_millis(100);

/// What the next look has been arranged for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Urgency {
    None,
    Idle,
    Backlog,
}

pub(super) struct Upkeep {
    urgency: Urgency,
    pause: Duration,
    next_probe: Instant,
    /// The pipe's, at the last look.
    traffic: u64,
}

/// A number that grows with any use.
fn traffic(pipe: &Pipe) -> u64 {
    pipe.queues.sent + pipe.heard + pipe.read
}

impl Upkeep {
    pub(super) fn new(now: Instant) -> Self {
        Self {
            urgency: Urgency::None,
            pause: SHORTEST_PAUSE,
            next_probe: now + REMINDER,
            traffic: 0,
        }
    }

    pub(super) fn has_backlog(&self) -> bool {
        self.urgency == Urgency::Backlog
    }

    /// Follows a read or a write. Returns how soon it needs a look, if that is sooner than arranged.
    #[inline]
    pub(super) fn note_use(&mut self, pipe: &Pipe) -> Option<Duration> {
        let (urgency, delay) = if pipe.has_backlog() {
            (Urgency::Backlog, SHORTEST_PAUSE)
        } else {
            (Urgency::Idle, IDLE)
        };
        (urgency > self.urgency).then(|| {
            (self.urgency, self.pause) = (urgency, SHORTEST_PAUSE);
            delay
        })
    }

    /// Returns when it next needs a look, if it does.
    pub(super) fn look(
        &mut self,
        pipe: &mut Pipe,
        is_closed: bool,
        now: Instant,
    ) -> Option<Instant> {
        let before = pipe.queues.sent;
        pipe.drive();
        let has_sent = pipe.queues.sent != before;
        self.pause = if has_sent { SHORTEST_PAUSE } else { LONGEST_PAUSE.min(2 * self.pause) };
        let routine = if pipe.has_backlog() || is_closed {
            self.urgency = Urgency::Backlog;
            Some(now + self.pause)
        } else if pipe.queues.is_embedded {
            let is_trimmed = traffic(pipe) == self.traffic && pipe.trim();
            self.urgency = if is_trimmed { Urgency::None } else { Urgency::Idle };
            (!is_trimmed).then_some(now + IDLE)
        } else {
            self.urgency = Urgency::Idle;
            None
        };
        self.traffic = traffic(pipe);
        routine.into_iter().chain(self.keep_alive(pipe, now)).min()
    }

    fn keep_alive(&mut self, pipe: &mut Pipe, now: Instant) -> Option<Instant> {
        if pipe.queues.is_embedded || pipe.has_ended() {
            return None;
        } else if now >= self.next_probe {
            pipe.probe();
            let is_answered = pipe.queues.retired > 0;
            self.next_probe = now + if is_answered { KEEP_ALIVE } else { REMINDER };
        }
        Some(self.next_probe)
    }
}
