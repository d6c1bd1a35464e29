//! What streams and listeners share: a lock, whom they notify, and how a thread waits for one of them.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use ferroverbs::cm::{Event, EventChannel};
use ferroverbs::{CompletionQueue, Notify, ResourceId, WaitSet};
use parking_lot::{Condvar, Mutex, MutexGuard};
use slotmap::SlotMap;

use super::Ready;
use super::manager::{Manager, Member, Membership};
use crate::types::{Error, ErrorKind, Result};
use crate::waiting::spinning::Spinner;

/// For how long a selector's program may be busy with other members, before a device takes one for forsaken.
const LONGEST_ROUND: Duration = Duration::from_millis(50);

numbered_key!(SeatKey);

/// A selector's members.
pub(super) type Seats = Mutex<SlotMap<SeatKey, Source>>;

/// What is done once the lock is free.
pub(super) type Sequel = Option<Box<dyn FnOnce()>>;

/// What a stream or a listener does by itself.
pub(super) trait Role: Send {
    fn drive(&mut self) {}
    fn ready(&self) -> Ready;
    fn is_closed(&self) -> bool;
    fn queue(&self) -> Option<&CompletionQueue> {
        None
    }
    /// About what `drive` costs, as a multiple of a look into memory.
    fn cost(&self) -> u32 {
        1
    }
}

/// The part of a role that runs on the manager's thread.
pub(super) trait Managed: Role + Sized + 'static {
    fn hear(socket: &Arc<Socket<Self>>, event: Event);
    fn tend(socket: &Arc<Socket<Self>>, state: &mut State<Self>) -> Sequel;
    /// As the member's.
    fn deliver(&mut self, _only_if_closed: bool) -> bool {
        false
    }
}

pub(super) struct Socket<R: ?Sized> {
    pub(super) membership: Membership,
    /// For the threads that wait while another sleeps on the wait set, or for the manager.
    followers: Condvar,
    /// One thread at a time spins.
    spinner: Mutex<Spinner>,
    state: Mutex<State<R>>,
}

pub(super) struct State<R: ?Sized> {
    /// Where its notifications go, and as what.
    set: WaitSet,
    token: u64,
    pub(super) watcher: Watcher,
    is_armed: bool,
    has_sleeper: bool,
    alarm: Option<Instant>,
    pub(super) role: R,
}

/// Whose wait set that is.
pub(super) enum Watcher {
    Manager,
    /// The threads that block on it.
    Callers,
    Selector(Seat),
}

pub(super) struct Seat {
    pub(super) seats: Weak<Seats>,
    pub(super) key: SeatKey,
    /// The program's name for it.
    pub(super) token: u64,
    pub(super) interest: Ready,
    /// Whether the selector looks at it on every turn.
    pub(super) is_active: bool,
}

/// A [`Stream`](super::Stream) or a [`Listener`](super::Listener).
pub trait Selectable {
    #[doc(hidden)]
    fn source(&self) -> Source;
}

/// A stream or a listener, for a selector or for a binding that parks its own threads.
#[doc(hidden)]
#[derive(Clone)]
pub struct Source(pub(super) Arc<Socket<dyn Role>>);

impl<R: Managed> Socket<R> {
    /// `open` gives the role, and the id whose events it takes.
    pub(super) fn open(
        open: impl FnOnce(&EventChannel) -> Result<(R, ResourceId)>,
    ) -> Result<Arc<Self>> {
        Manager::enrol(open, |role, membership| {
            let state = Mutex::new(State {
                set: membership.manager.set.clone(),
                token: membership.key.number(),
                watcher: Watcher::Manager,
                is_armed: false,
                has_sleeper: false,
                alarm: None,
                role,
            });
            Arc::new(Self {
                membership,
                followers: Condvar::new(),
                spinner: Mutex::default(),
                state,
            })
        })
    }
}

impl<R: Managed> Member for Socket<R> {
    fn hear(self: Arc<Self>, event: Event) {
        R::hear(&self, event);
    }

    fn tend(self: Arc<Self>, alarm: Option<Instant>) {
        let mut state = self.lock();
        // An alarm that an earlier one has replaced still rings.
        if alarm.is_none() || state.alarm.take_if(|due| Some(*due) == alarm).is_some() {
            let sequel = R::tend(&self, &mut state);
            drop(state);
            sequel.into_iter().for_each(|sequel| sequel());
        }
    }

    fn deliver(&self, only_if_closed: bool) -> bool {
        // A JVM that exits may have stopped the thread that has the lock.
        let state = self.state.try_lock_for(Duration::from_millis(100));
        state.is_some_and(|mut state| state.role.deliver(only_if_closed))
    }
}

impl<R: Role + ?Sized> State<R> {
    /// Has whoever waits look again.
    pub(super) fn notify(&self) {
        self.set.notify(self.token);
    }

    /// Has its queue, which is new, announce to its set.
    pub(super) fn attach_queue(&mut self) -> Result<()> {
        self.set_takeover_delay(&self.watcher);
        self.role.queue().map_or(Ok(()), |queue| self.set.add(queue, self.token))
    }

    fn set_takeover_delay(&self, watcher: &Watcher) {
        let delay =
            if matches!(watcher, Watcher::Selector(_)) { LONGEST_ROUND } else { Duration::ZERO };
        self.role.queue().into_iter().for_each(|queue| queue.set_takeover_delay(delay));
    }

    /// Whoever waited until now is told. After a failure, nothing has changed.
    pub(super) fn move_to(&mut self, set: &WaitSet, token: u64, watcher: Watcher) -> Result<()> {
        if let Some(Err(cause)) = self.role.queue().map(|queue| set.add(queue, token)) {
            let _ = self.attach_queue();
            return Err(cause);
        }
        self.set_takeover_delay(&watcher);
        match std::mem::replace(&mut self.watcher, watcher) {
            Watcher::Manager => {}
            Watcher::Callers => self.notify(),
            Watcher::Selector(Seat { seats, key, .. }) => {
                seats.upgrade().map(|seats| seats.lock().remove(key));
                self.notify();
            }
        }
        (self.set, self.token) = (set.clone(), token);
        Ok(())
    }

    /// Asks for a notification of any change, and tells what it is ready for.
    pub(super) fn arm(&mut self) -> Ready {
        // A device that cannot arm has failed, which its poll then shows.
        self.is_armed = self.role.queue().is_some_and(|queue| queue.arm(Notify::Next).is_ok());
        self.role.drive();
        self.role.ready()
    }

    /// It is about to be polled for a while.
    pub(super) fn disarm(&mut self) {
        if std::mem::take(&mut self.is_armed) {
            self.role.queue().into_iter().for_each(CompletionQueue::disarm);
        }
    }

    /// The program is using it, so a selector is to look at it again, and out for more.
    #[inline]
    pub(super) fn expect_traffic(&mut self) {
        if self.is_armed && matches!(self.watcher, Watcher::Selector(_)) {
            self.disarm();
            self.notify();
        }
    }

    fn own_set(&mut self) -> Result<WaitSet> {
        match self.watcher {
            Watcher::Callers => {}
            Watcher::Manager => self.move_to(&WaitSet::new()?, 0, Watcher::Callers)?,
            Watcher::Selector(_) => {
                let detail = "it is registered with a selector, and so cannot block";
                return Err(Error::new(ErrorKind::WrongState, "wait", detail));
            }
        }
        Ok(self.set.clone())
    }
}

impl<R: Role + ?Sized> Socket<R> {
    #[inline]
    pub(super) fn lock(&self) -> MutexGuard<'_, State<R>> {
        self.state.lock()
    }

    /// Has the manager tend it then, unless it will before.
    pub(super) fn set_alarm(&self, state: &mut State<R>, due: Instant) {
        if state.alarm.is_none_or(|earlier| due < earlier) {
            state.alarm = Some(due);
            self.membership.set_alarm(due);
        }
    }

    pub(super) fn hand_to_manager(&self, state: &mut State<R>) -> Result<()> {
        state.move_to(&self.membership.manager.set, self.membership.key.number(), Watcher::Manager)
    }

    #[inline]
    fn poll(&self, interest: Ready) -> bool {
        let mut state = self.lock();
        state.role.drive();
        state.role.ready().intersects(interest)
    }

    /// Polls it for a moment, while that has been paying. Returns whether it is then ready.
    fn spin(&self, interest: Ready, timeout: Option<Duration>) -> bool {
        let has_queue = self.lock().role.queue().is_some();
        has_queue
            && self
                .spinner
                .try_lock()
                .is_some_and(|mut it| it.spin(timeout, || self.poll(interest)))
    }

    /// Returns false once time is up.
    fn follow(&self, state: &mut MutexGuard<'_, State<R>>, deadline: Option<Instant>) -> bool {
        match deadline {
            Some(deadline) => !self.followers.wait_until(state, deadline).timed_out(),
            None => {
                self.followers.wait(state);
                true
            }
        }
    }

    /// Waits for what it has by the time that it leaves the manager.
    pub(super) fn await_manager<T>(
        &self,
        deadline: Option<Instant>,
        take: impl Fn(&R) -> Option<T>,
    ) -> Option<T> {
        let mut state = self.lock();
        while take(&state.role).is_none() && self.follow(&mut state, deadline) {}
        take(&state.role)
    }

    /// It has no queue any more, and nothing left to do.
    pub(super) fn forget(&self, state: &mut State<R>) {
        // With no queue to move, this cannot fail.
        let _ = self.hand_to_manager(state);
        self.membership.leave();
        self.followers.notify_all();
    }

    /// Sleeps until it is ready, and returns false if time was up before.
    fn wait(&self, interest: Ready, deadline: Option<Instant>) -> Result<bool> {
        let mut state = self.lock();
        while !state.role.ready().intersects(interest) {
            let left = deadline.map(|it| it.saturating_duration_since(Instant::now()));
            if left == Some(Duration::ZERO) {
                return Ok(false);
            } else if state.has_sleeper {
                self.follow(&mut state, deadline);
                continue;
            }
            let set = state.own_set()?;
            while set.take().is_some() {}
            let mut slept = Ok(false);
            if !state.arm().intersects(interest) {
                state.has_sleeper = true;
                slept = MutexGuard::unlocked(&mut state, || set.sleep(None, left));
                state.has_sleeper = false;
                state.role.drive();
            }
            self.followers.notify_all();
            slept?;
        }
        Ok(true)
    }

    /// Repeats `attempt` whenever it is ready for `interest`, until that gives something.
    #[inline]
    pub(super) fn block<T>(
        &self,
        (verb, interest): (&'static str, Ready),
        timeout: Option<Duration>,
        mut attempt: impl FnMut() -> Result<Option<T>>,
    ) -> Result<T> {
        let mut deadline = None;
        loop {
            if let Some(outcome) = attempt()? {
                return Ok(outcome);
            }
            let deadline = *deadline.get_or_insert_with(|| Instant::now().checked_add(timeout?));
            if !self.spin(interest, timeout) && !self.wait(interest, deadline)? {
                let detail = format!("it could not go on within {:?}", timeout.unwrap_or_default());
                return Err(Error::new(ErrorKind::TimedOut, verb, detail));
            }
        }
    }
}

impl Source {
    /// Polls it for a moment, and returns whether it is then ready.
    pub fn spin(&self, interest: Ready) -> bool {
        self.0.spin(interest, None)
    }

    /// What threads that wait for it sleep on, until it is next registered with a selector.
    pub fn wait_set(&self) -> Result<WaitSet> {
        self.0.lock().own_set()
    }

    /// Prepares one thread at a time to sleep on that. Returns false if it is ready, or if anything has
    /// changed for which other threads may be waiting.
    pub fn arm(&self, interest: Ready) -> bool {
        let mut state = self.0.lock();
        let before = state.role.ready();
        matches!(state.watcher, Watcher::Callers)
            && std::iter::from_fn(|| state.set.take()).count() == 0
            && state.arm() == before
            && !before.intersects(interest)
    }

    /// Whether it is ready now.
    pub fn poll(&self, interest: Ready) -> bool {
        self.0.poll(interest)
    }
}

impl Selectable for Source {
    fn source(&self) -> Source {
        self.clone()
    }
}
