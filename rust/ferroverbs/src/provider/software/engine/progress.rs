//! Gives the scheduler its events, and carries out what it decides.

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::finished::PollBuffer;
use super::queue_pair::State;
use super::scheduler::{Connection, Event, List};
use super::takeover::Takeover;
use super::{Link, QueuePair, WorkQueues};
use crate::os::{Dispatcher, Poller, Watch, weakly};

/// A queue pair whose lock is held.
struct Parts<'a> {
    queue_pair: &'a QueuePair,
    link: &'a mut Option<Box<dyn Link>>,
    queues: &'a mut WorkQueues,
}

impl Connection for Parts<'_> {
    fn drive(&mut self) -> bool {
        self.link.as_mut().is_some_and(|link| link.drive(self.queues))
    }

    fn park(&mut self) {
        self.link.iter_mut().for_each(|link| link.park(self.queues));
    }

    fn unpark(&mut self) -> bool {
        self.link.as_mut().map(|link| link.unpark()).is_some()
    }

    fn is_armed(&self) -> bool {
        self.queue_pair.completion_queues.iter().any(|queue| queue.is_armed())
    }

    fn delays_acknowledgement(&self) -> bool {
        // The takeover then waits one more round, in which a reply may carry the acknowledgement.
        let delays = self.link.as_ref().is_some_and(|link| link.delays_acknowledgement());
        if delays {
            self.queue_pair.idle_rounds.store(0, Relaxed);
        }
        delays
    }

    fn join(&mut self, list: List) {
        let QueuePair { me, completion_queues, .. } = self.queue_pair;
        match list {
            List::Takeover => Takeover::get().rounds.enlist([me.clone()]),
            List::Reactor => self.queue_pair.later(Duration::ZERO, QueuePair::take_turn),
            List::Sends | List::Receives => {
                if let (Some(queue), Some(me)) =
                    (completion_queues.get(list as usize), me.upgrade())
                {
                    queue.offer(me, list);
                }
            }
        }
    }
}

impl State {
    pub(super) fn acknowledge(&mut self) {
        self.link.iter_mut().for_each(|link| link.acknowledge(&mut self.queues));
    }

    fn drive(&mut self) -> bool {
        self.link.as_mut().is_some_and(|link| link.drive(&mut self.queues))
    }

    #[cold]
    fn drop_link(&mut self) {
        self.link = None;
    }
}

impl QueuePair {
    #[inline(always)]
    fn step(&self, State { scheduler, link, queues, .. }: &mut State, event: Event) {
        scheduler.handle(event, &mut Parts { queue_pair: self, link, queues });
    }

    /// Takes a step, and then sees to a link that has ended or has something to time.
    #[inline(always)]
    pub(super) fn handle(&self, state: &mut State, event: Event) {
        self.step(state, event);
        self.tidy(state);
    }

    #[inline(always)]
    fn tidy(&self, state: &mut State) {
        if state.queues.hung_up {
            state.drop_link();
        }
        self.keep_ticking(state);
    }

    /// Has the link attended to whenever its descriptor is ready.
    pub(crate) fn watch(&self, descriptor: Arc<dyn AsFd + Send + Sync>) -> io::Result<Watch> {
        let me = self.me.clone();
        let wake = move |by| me.upgrade().iter().for_each(|me| me.wake(by));
        self.poller().watch(descriptor, wake)
    }

    /// Follows a completion queue that has moved to another wait set.
    pub(super) fn move_watch(&self) -> io::Result<()> {
        let mut state = self.lock();
        let watch = state.link.as_mut().and_then(|link| link.watch());
        watch.map_or(Ok(()), |watch| watch.move_to(&self.poller()))
    }

    fn poller(&self) -> Arc<Poller> {
        // The receive queue is the last, and the one that programs wait for.
        let channel = self.completion_queues.iter().rev().find_map(|queue| queue.channel());
        Arc::clone(channel.as_ref().map_or(&self.reactor.poller, |it| &it.links))
    }

    fn wake(&self, by: Dispatcher) {
        let locked = if by == Dispatcher::Owner { Some(self.lock()) } else { self.lock_if_free() };
        if let Some(state) = { locked }.as_deref_mut()
            && let Some(link) = &mut state.link
        {
            link.attend(&mut state.queues);
            state.drive();
            self.handle(state, Event::Traffic);
        }
    }

    pub(super) fn work(&self, state: &mut State) {
        state.drive();
        self.handle(state, Event::Driven);
    }

    fn take_turn(&self) {
        let state = &mut *self.lock();
        state.drive();
        self.handle(state, Event::Dropped(List::Reactor));
    }

    /// Drives it for a poller of `list`. Returns whether it stays there, which it does not after more
    /// than `patience` fruitless polls.
    #[inline(always)]
    pub(super) fn poll(
        &self,
        list: List,
        idle: &mut u32,
        patience: u32,
        buffer: &mut PollBuffer<'_>,
    ) -> bool {
        if self.idle_rounds.load(Relaxed) > 0 {
            self.idle_rounds.store(0, Relaxed);
        }
        let Some(mut state) = self.lock_if_free() else { return true };
        self.step(&mut state, Event::Poll);
        if state.drive() {
            *idle = 0;
            state.queues.finished.hand_over(buffer);
            self.step(&mut state, Event::Driven);
        } else {
            *idle = idle.saturating_add(1);
        }
        self.tidy(&mut state);
        let stays = state.link.is_some() && *idle <= patience;
        if !stays {
            self.handle(&mut state, Event::Dropped(list));
        }
        stays
    }

    /// Parks it unless somebody has driven it lately, or is doing so. Returns whether it
    /// stays on the takeover's list.
    pub(super) fn survives_takeover(&self) -> bool {
        let patience = self.completion_queues.iter().map(|queue| queue.patience()).min();
        let is_idle = Some(self.idle_rounds.fetch_add(1, Relaxed)) >= patience;
        let Some(mut state) = is_idle.then(|| self.lock_if_free()).flatten() else { return true };
        state.acknowledge();
        self.handle(&mut state, Event::Dropped(List::Takeover));
        false
    }

    #[cold]
    pub(super) fn later(&self, delay: Duration, action: fn(&Self)) {
        self.reactor.after(delay, weakly(self.me.clone(), move |me| action(me)));
    }
}
