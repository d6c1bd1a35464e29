//! Which of the waiting threads drives the worker, and which of them are woken.
//!
//! At most one spins and at most one sleeps on the descriptors. The rest *follow*: each is parked until
//! its own topic holds, or until it must *relieve* a driver that has left. If it then finds that another
//! thread has taken over, it naps, and for so long a driver that leaves need wake nobody.

use std::collections::VecDeque;
use std::task::Waker;
use std::thread::Thread;

use foldhash::HashMap;
use slotmap::SlotMap;

use super::spinning::Backoff;
use crate::protocol::{News, Topic};
use crate::types::list::{List, Lists, Neighbours};

numbered_key!(FollowerKey);

/// How to wake a thread or a task.
#[derive(Clone)]
pub(crate) enum Wakeup {
    Thread(Thread),
    Task(Waker),
    /// A binding's number for its thread.
    Token(u64),
}

struct Follower {
    topic: Topic,
    /// `None` once it has been woken.
    alarm: Option<Wakeup>,
    can_sleep: bool,
}

#[derive(Default)]
pub(crate) struct Waiters {
    pub(super) has_spinner: bool,
    /// What the sleeper waits for.
    pub(super) sleeper: Option<Topic>,
    /// Whether the bell would wake the sleeper, or an event loop.
    pub(super) is_bell_wanted: bool,
    /// Counts the waits that have ended while their threads drove.
    pub(super) turns: u64,
    followers: SlotMap<FollowerKey, Follower>,
    /// Those that have not been woken, and of them those that can relieve a driver.
    parked: Lists<Topic, FollowerKey>,
    able: List<FollowerKey>,
    able_links: Neighbours<FollowerKey>,
    /// How many that can drive have been woken and are not back. The last will see to a driver.
    awake: usize,
    /// How many cannot, woken or not.
    unable: usize,
    /// The one that will soon look whether anybody drives, and the turns when that was arranged.
    relief: Option<(FollowerKey, u64)>,
    tasks: HashMap<Topic, Waker>,
    /// To be woken once the lock is let go, and to be handed to a binding.
    pub(super) alarms: Vec<Wakeup>,
    pub(crate) tokens: VecDeque<u64>,
    pub(super) spins: Backoff,
    pub(super) yields: Backoff,
}

impl Waiters {
    #[inline]
    pub(super) fn has_driver(&self) -> bool {
        self.has_spinner || self.sleeper.is_some()
    }

    #[inline]
    pub(crate) fn has_followers(&self) -> bool {
        !self.followers.is_empty()
    }

    /// Whether any follower is a virtual thread, as others may then be waiting for a carrier.
    #[inline]
    pub(super) fn has_virtual_company(&self) -> bool {
        self.unable > 0
    }

    /// Whether any follower has been woken, and may be waiting for a core.
    #[inline]
    pub(super) fn is_crowded(&self) -> bool {
        self.awake > 0
    }

    #[inline]
    pub(super) fn has_listeners(&self) -> bool {
        !self.parked.is_empty() || !self.tasks.is_empty()
    }

    /// Whether there is nobody to wake, whatever has happened.
    #[inline]
    pub(super) fn is_alone(&self) -> bool {
        !self.has_listeners() && !self.is_bell_wanted && self.alarms.is_empty()
    }

    pub(crate) fn register_task(&mut self, topic: Topic, waker: Waker) -> Option<Waker> {
        self.tasks.insert(topic, waker)
    }

    pub(super) fn follow(&mut self, topic: Topic, alarm: Wakeup, can_sleep: bool) -> FollowerKey {
        let key = self.followers.insert(Follower { topic, alarm: Some(alarm), can_sleep });
        self.parked.push(topic, key);
        if can_sleep {
            self.able_links.push(&mut self.able, key);
        }
        self.unable += usize::from(!can_sleep);
        key
    }

    /// Makes a follower the relief, unless there is one. Returns whether so.
    pub(super) fn appoint(&mut self, key: FollowerKey) -> bool {
        self.relief.get_or_insert((key, self.turns)).0 == key
    }

    /// A follower is back. If it was the relief, returns the turns that have passed meanwhile.
    pub(super) fn unfollow(&mut self, key: FollowerKey) -> Option<u64> {
        self.unpark(key);
        *if self.followers.remove(key)?.can_sleep { &mut self.awake } else { &mut self.unable } -=
            1;
        self.relief.take_if(|(relief, _)| *relief == key).map(|(_, turns)| self.turns - turns)
    }

    fn unpark(&mut self, key: FollowerKey) -> Option<Wakeup> {
        let follower = self.followers.get_mut(key)?;
        let alarm = follower.alarm.take()?;
        self.parked.remove(follower.topic, key);
        if follower.can_sleep {
            self.able_links.remove(&mut self.able, key);
            self.awake += 1;
        }
        Some(alarm)
    }

    fn wake(&mut self, key: FollowerKey) {
        match self.unpark(key) {
            Some(Wakeup::Token(token)) => self.tokens.push_back(token),
            alarm => self.alarms.extend(alarm),
        }
    }

    /// Sees that somebody will drive for the followers. If that `is_urgent`, a nap is cut short.
    #[inline]
    pub(crate) fn find_driver(&mut self, is_urgent: bool) {
        if self.parked.is_empty() || self.has_driver() || self.awake > 0 {
            return;
        }
        match (self.relief, self.able.first()) {
            (Some((relief, _)), _) if is_urgent => self.wake(relief),
            (None, Some(first)) => {
                self.appoint(first);
                self.wake(first);
            }
            _ => {}
        }
    }

    pub(super) fn tell(&mut self, news: News, holds: impl Fn(Topic) -> bool) {
        match news {
            News::One(topic) => self.parked.first(topic).into_iter().for_each(|key| self.wake(key)),
            News::All(topic) => {
                while let Some(key) = self.parked.first(topic).filter(|_| holds(topic)) {
                    self.wake(key);
                }
                if !self.tasks.is_empty() {
                    self.alarms.extend(self.tasks.remove(&topic).map(Wakeup::Task));
                }
            }
            News::Closing => {
                let done = self.followers.iter().filter(|(_, follower)| holds(follower.topic));
                Vec::from_iter(done.map(|(key, _)| key)).into_iter().for_each(|key| self.wake(key));
            }
        }
    }
}
