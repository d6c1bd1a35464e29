//! One thread's wait, as steps between which a binding can park it, or interrupt it.

use std::time::{Duration, Instant};

use super::Locked;
use super::spinning::{PATIENCE, SPIN, TURNS_PER_CLOCK_READ};
use super::waiters::{FollowerKey, Wakeup};
use crate::protocol::Topic;

/// A binding must get its thread back this often, to look for interrupts.
const LONGEST_STEP: Duration = Duration::from_millis(1);
/// How often a wait yields its core to others before it is parked.
const MOST_YIELDS: u64 = 8;
/// How long a relief parks while others drive.
pub const NAP: Duration = Duration::from_micros(250);

/// What a waiting thread does next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Drives for a moment, unless another thread does.
    Spin,
    /// Sleeps on the descriptors.
    Sleep,
    /// Becomes a follower.
    Follow,
    /// Becomes a follower that soon looks again.
    StandBy,
    /// The thread must now park, and then take this step.
    Park,
    /// As `Park`, for no longer than [`NAP`].
    Nap,
    /// The topic holds, or the thread has given up.
    Done,
}

/// One thread's wait.
pub struct Waiter {
    /// What it waits for.
    pub topic: Topic,
    /// What it does next.
    pub step: Step,
    /// Its number while it is a follower.
    pub follower: u64,
    /// A binding's number for it, which the steps that follow need.
    pub token: Option<u64>,
    /// How often it has yielded its core while another thread was the spinner.
    pub yields: u64,
    /// Whether it may block in native code, which a virtual thread may not.
    pub can_sleep: bool,
}

impl Locked<'_> {
    /// Takes a waiter's next step. With no time left, it drives once and gives up.
    #[inline]
    pub(crate) fn advance(&mut self, waiter: &mut Waiter, timeout: Option<Duration>) {
        let (step, topic) = (waiter.step, waiter.topic);
        let turns = matches!(step, Step::Park | Step::Nap)
            .then(|| self.state.waiters.unfollow(FollowerKey::from_number(waiter.follower)));
        waiter.step = match step {
            _ if self.holds(topic) => Step::Done,
            _ if timeout == Some(Duration::ZERO) => {
                self.poll();
                Step::Done
            }
            Step::Spin => {
                self.judge_if_due();
                self.spin(waiter, timeout)
            }
            Step::Sleep => self.sleep(topic, timeout),
            Step::Follow | Step::StandBy => self.follow(waiter),
            Step::Park => self
                .after_relief(turns.flatten().map(|it| it > 0 || self.state.waiters.has_driver())),
            Step::Nap => self.after_relief(turns.flatten().map(|it| it > 1)),
            Step::Done => Step::Done,
        };
        if waiter.step == Step::Done {
            self.state.waiters.turns += u64::from(matches!(step, Step::Spin | Step::Sleep));
            self.publish();
            self.state.waiters.find_driver(false);
        }
    }

    fn after_relief(&self, do_others_drive: Option<bool>) -> Step {
        if do_others_drive == Some(true) { Step::StandBy } else { Step::Spin }
    }

    /// What a thread does once its topic holds, or it has something else to do first.
    #[inline]
    fn interruption(&mut self, waiter: &Waiter) -> Option<Step> {
        if self.holds(waiter.topic) {
            return Some(Step::Done);
        }
        self.publish();
        self.has_reports().then_some(Step::Spin)
    }

    #[inline]
    fn spin(&mut self, waiter: &mut Waiter, timeout: Option<Duration>) -> Step {
        let waiters = &self.state.waiters;
        // Held packets wake the sleeper, and more sends join them until then.
        let is_covered =
            waiters.has_spinner || (waiters.sleeper.is_some() && self.batching.is_holding());
        if !waiter.can_sleep && (is_covered || waiters.has_virtual_company()) {
            return Step::Follow;
        } else if is_covered {
            return self.take_turns(waiter);
        }
        self.progress();
        if let Some(next) = self.interruption(waiter) {
            return next;
        }
        if self.state.waiters.spins.should_try() {
            self.state.waiters.has_spinner = true;
            let next = self.keep_spinning(waiter, timeout);
            self.state.waiters.has_spinner = false;
            self.state.waiters.spins.note(next.is_some());
            if let Some(next) = next {
                return next;
            }
        }
        if waiter.can_sleep && self.state.waiters.sleeper.is_none() {
            Step::Sleep
        } else {
            Step::Follow
        }
    }

    /// With more threads than cores, an answer often comes while the others have their turns. To yield
    /// until then costs a fraction of being parked and woken.
    #[inline(never)]
    fn take_turns(&mut self, waiter: &mut Waiter) -> Step {
        if waiter.yields == 0 && !self.state.waiters.yields.should_try() {
            waiter.yields = MOST_YIELDS;
        }
        while waiter.yields < MOST_YIELDS {
            waiter.yields += 1;
            // Beside threads that compute, a yield costs a whole time slice.
            let is_quick = self.unlocked(|| {
                let start = Instant::now();
                std::thread::yield_now();
                start.elapsed() < LONGEST_STEP
            });
            if !self.holds(waiter.topic) {
                self.progress();
            }
            let next = self.interruption(waiter);
            if !is_quick {
                waiter.yields = MOST_YIELDS;
            }
            if next == Some(Step::Done) || waiter.yields == MOST_YIELDS {
                self.state.waiters.yields.note(is_quick && next == Some(Step::Done));
            }
            if let Some(next) = next {
                return next;
            }
        }
        Step::Follow
    }

    /// Gives `None` once nothing has come for too long.
    #[inline]
    fn keep_spinning(&mut self, waiter: &Waiter, timeout: Option<Duration>) -> Option<Step> {
        let (mut clock, mut idle) = (None, Duration::ZERO);
        loop {
            let mut busy = false;
            for turn in 0..TURNS_PER_CLOCK_READ {
                self.give_way(turn == 0 && (idle >= PATIENCE || self.state.waiters.is_crowded()));
                busy |= self.progress();
                if let Some(next) = self.interruption(waiter) {
                    return Some(next);
                }
            }
            let now = Instant::now();
            let (start, idle_since) = clock.get_or_insert((now, now));
            if busy {
                *idle_since = now;
            }
            idle = now - *idle_since;
            if idle >= SPIN {
                return None;
            } else if now - *start >= timeout.map_or(LONGEST_STEP, |it| it.min(LONGEST_STEP)) {
                return Some(Step::Spin);
            }
        }
    }

    fn sleep(&mut self, topic: Topic, timeout: Option<Duration>) -> Step {
        if self.state.waiters.has_driver() {
            return Step::Follow;
        } else if !self.arm() || self.holds(topic) || self.has_reports() {
            return Step::Spin;
        }
        let (turns, timeout) =
            (self.state.waiters.turns, timeout.into_iter().chain(self.longest_sleep()).min());
        (self.state.waiters.sleeper, self.state.waiters.is_bell_wanted) = (Some(topic), true);
        self.state.is_ticking = self.protocol.tick_interval().is_some();
        self.sleep_on_descriptors(timeout);
        (self.state.waiters.sleeper, self.state.waiters.is_bell_wanted) = (None, false);
        self.progress();
        let waiters = &self.state.waiters;
        match self.holds(topic) {
            true => Step::Done,
            false => self.after_relief(Some(waiters.has_spinner || waiters.turns != turns)),
        }
    }

    fn follow(&mut self, waiter: &mut Waiter) -> Step {
        self.publish();
        let waiters = &mut self.state.waiters;
        if waiter.step == Step::Follow && waiter.can_sleep && !waiters.has_driver() {
            return Step::Spin;
        }
        let alarm =
            waiter.token.map_or_else(|| Wakeup::Thread(std::thread::current()), Wakeup::Token);
        let follower = waiters.follow(waiter.topic, alarm, waiter.can_sleep);
        waiter.follower = follower.number();
        if waiter.step == Step::StandBy && waiters.appoint(follower) {
            return Step::Nap;
        }
        waiters.find_driver(!waiter.can_sleep);
        Step::Park
    }
}
