//! Brings offered messages into the worker's own memory, for receives that take only whole ones.
//!
//! That memory is bounded. Beyond the bound one message at a time is fetched, for a receive that waits.
//! Fetches that have stalled stop counting, so that an idle peer holds up nobody else.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::message::{Body, Fetch, Holder, Message};
use super::{Entry, Kind, MessageKey, Owner, Protocol, Queue};
use crate::types::space;
use crate::types::wire::Frame;

/// The fetches under way have stalled if fewer bytes than this come in so long.
const STALL: (u64, Duration) = (64 << 10, Duration::from_millis(20));

#[derive(Default)]
pub(super) struct Fetches {
    /// How many bytes may be fetched and not taken.
    room: u64,
    /// How many are here whole, and how many of those that fit the room are on their way.
    whole: u64,
    coming: u64,
    under_way: usize,
    /// Counts the stalls. A fetch that began before the latest is not among those above.
    era: u32,
    /// Messages that are wanted and wait their turn: those that fit the room, and the others.
    wanted: [VecDeque<MessageKey>; 2],
    has_changed: bool,
    /// When they count as stalled, unless enough bytes come before. The next tick sets it.
    deadline: Option<Instant>,
    bytes: u64,
}

impl Fetches {
    pub(super) fn new(room: u64) -> Self {
        Self { room, ..Self::default() }
    }

    #[inline]
    pub(super) fn has_changed(&self) -> bool {
        self.has_changed
    }

    #[inline]
    pub(super) fn note_bytes(&mut self, count: u64) {
        self.bytes += count;
        if self.bytes >= STALL.0 {
            (self.deadline, self.bytes) = (None, 0);
        }
    }

    fn share(&self, message: &Message) -> u64 {
        if message.len <= self.room { message.len } else { 0 }
    }

    fn begin(&mut self, message: &mut Message) {
        (message.fetch, self.deadline) = (Fetch::Since(self.era), None);
        (self.coming, self.under_way) = (self.coming + self.share(message), self.under_way + 1);
    }

    pub(super) fn note_whole(&mut self, message: &mut Message) {
        if message.fetch != Fetch::None {
            self.forget(message);
            (message.fetch, self.whole) = (Fetch::Done, self.whole + message.len);
        }
    }

    #[inline]
    pub(super) fn forget(&mut self, message: &mut Message) {
        match std::mem::replace(&mut message.fetch, Fetch::None) {
            Fetch::None => return,
            Fetch::Since(era) if era != self.era => {}
            Fetch::Since(_) => {
                (self.coming, self.under_way) =
                    (self.coming - self.share(message), self.under_way - 1)
            }
            Fetch::Done => self.whole -= message.len,
        }
        self.has_changed = true;
    }
}

impl Protocol {
    /// A receive waits for this message to be whole.
    pub(super) fn want(&mut self, key: MessageKey) {
        let message = &mut self.messages[key];
        if matches!(message.body, Body::Waiting(_)) && !message.is_wanted && !message.is_huge {
            (message.is_wanted, self.fetches.has_changed) = (true, true);
            let queue = &mut self.fetches.wanted[usize::from(message.len > self.fetches.room)];
            // Messages that were revoked leave their keys behind.
            if queue.len() > 2 * self.messages.len() {
                queue.retain(|key| self.messages.contains_key(*key));
            }
            queue.push_back(key);
            self.changed.push(key);
        }
    }

    pub(super) fn schedule_fetches(&mut self) {
        self.fetches.has_changed = false;
        for queue in 0..2 {
            while let Some(&key) = self.fetches.wanted[queue].front()
                && self.try_to_fetch(key)
            {
                self.fetches.wanted[queue].pop_front();
            }
        }
    }

    /// Returns false if the message must wait its turn.
    fn try_to_fetch(&mut self, key: MessageKey) -> bool {
        let is_waiting =
            |it: &&Message| it.holder == Holder::Matcher && matches!(it.body, Body::Waiting(_));
        let Some(message) = self.messages.get(key).filter(is_waiting) else { return true };
        let Fetches { room, whole, coming, under_way, .. } = self.fetches;
        let fits = message.len <= room.saturating_sub(whole + coming);
        if !fits && self.posted_for(key).is_none() {
            self.messages[key].is_wanted = false;
            self.changed.push(key);
        } else if fits || under_way == 0 {
            self.start_fetch(key);
        } else {
            return false;
        }
        true
    }

    /// Does nothing unless the message's payload waits at its sender.
    #[inline]
    pub(super) fn start_fetch(&mut self, key: MessageKey) {
        let message = &mut self.messages[key];
        let Body::Waiting(source) = message.body else { return };
        let Some(session) = self.sessions.list(message.peer.key) else { return };
        // A read needs its memory to be initialised, and pieces do not.
        let (len, mut bytes) = (message.len, Vec::new());
        message.is_huge = match source {
            Some(_) => space::allocate("receive", len).map(|zeroed| bytes = zeroed).is_err(),
            None => message.bytes.try_reserve_exact(len as usize).is_err(),
        };
        if message.is_huge {
            return self.changed.push(key);
        } else if source.is_some() {
            let mut entry = Entry::new(Kind::Fetch, Some(&message.peer), 0, bytes.into());
            (entry.owner, entry.message, entry.extra().remote) = (Owner::Nobody, key, source);
            let read = self.requests.table.insert(entry);
            self.requests.tie(read);
            session.place(read, Some(Queue::Job), &mut self.requests);
            message.body = Body::Reading;
        } else {
            session.control.push_back(Frame::Pull { cookie: message.cookie });
            message.body = Body::Coming;
        }
        message.weigh(true);
        self.fetches.begin(message);
    }

    /// How soon `tick` must be called, if at all.
    #[inline]
    pub(crate) fn tick_interval(&self) -> Option<Duration> {
        self.fetches.wanted.iter().any(|queue| !queue.is_empty()).then_some(STALL.1)
    }

    pub(crate) fn tick(&mut self, now: Instant) {
        if self.tick_interval().is_some()
            && now >= *self.fetches.deadline.get_or_insert(now + STALL.1)
        {
            let it = &mut self.fetches;
            (it.era, it.coming, it.under_way, it.bytes) = (it.era.wrapping_add(1), 0, 0, 0);
            (it.deadline, it.has_changed) = (None, true);
            self.settle();
        }
    }
}
