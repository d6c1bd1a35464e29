//! One wait for many streams and listeners.
//!
//! The members that were busy lately are *active*, and each turn polls them. The others are armed, and cost nothing
//! until their notifications come.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use ferroverbs::WaitSet;
use parking_lot::Mutex;

use super::Ready;
use super::socket::{Seat, SeatKey, Seats, Selectable, Source, Watcher};
use crate::types::{Error, ErrorKind, Result};
use crate::waiting::spinning::Spinner;

/// No member has this token.
const WAKE_UP: u64 = 0;
/// About what it costs to arm a member and have it woken, as `Role::cost` counts. An idle one is armed once
/// its fruitless polls have cost as much, unless a whole turn is cheap.
const COST_OF_ARMING: u32 = 512;
const CHEAP_TURN: u32 = 64;
const IDLE_AMONG_FEW: u32 = 4096;

/// Waits until any of its streams and listeners is ready, on whatever devices they are.
///
/// A member is reported for as long as it is ready, and leaves when it is closed. It spins for a moment
/// before it sleeps, while that has been paying. One thread selects at a time. `Send` and `Sync`.
pub struct Selector {
    set: WaitSet,
    seats: Arc<Seats>,
    is_woken: AtomicBool,
    scan: Mutex<Scan>,
}

/// A member that is ready.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Event {
    /// What it was registered as.
    pub token: u64,
    /// That part of its interest which holds.
    pub ready: Ready,
}

#[derive(Default)]
struct Scan {
    active: Vec<Active>,
    /// Of the latest turn.
    cost: u32,
    spinner: Spinner,
}

struct Active {
    source: Source,
    key: SeatKey,
    idle_turns: u32,
}

impl Selector {
    /// One with no member.
    pub fn new() -> Result<Self> {
        let (seats, is_woken, scan) = Default::default();
        Ok(Self { set: WaitSet::new()?, seats, is_woken, scan })
    }

    /// The member's seat, if it has one here.
    fn seat<'a>(&self, watcher: &'a mut Watcher) -> Option<&'a mut Seat> {
        match watcher {
            Watcher::Selector(seat) if seat.seats.as_ptr() == Arc::as_ptr(&self.seats) => {
                Some(seat)
            }
            _ => None,
        }
    }

    /// Adds a member, or changes its token and interest. It then cannot block, nor join another selector.
    pub fn register(&self, member: &impl Selectable, token: u64, interest: Ready) -> Result<()> {
        let source = member.source();
        let state = &mut *source.0.lock();
        if let Some(seat) = self.seat(&mut state.watcher) {
            (seat.token, seat.interest) = (token, interest);
        } else if matches!(state.watcher, Watcher::Selector(_)) {
            return Err(Error::new(ErrorKind::WrongState, "register", "it has another selector"));
        } else if state.role.is_closed() {
            return Err(Error::new(ErrorKind::Closed, "register", "it is closed"));
        } else {
            let (seats, key) =
                (Arc::downgrade(&self.seats), self.seats.lock().insert(source.clone()));
            let seat = Seat { seats, key, token, interest, is_active: false };
            let moved = state.move_to(&self.set, key.number(), Watcher::Selector(seat));
            moved.inspect_err(|_| drop(self.seats.lock().remove(key)))?;
        }
        state.notify();
        Ok(())
    }

    /// Removes a member, if it is one.
    pub fn deregister(&self, member: &impl Selectable) -> Result<()> {
        self.dismiss(&member.source())
    }

    fn dismiss(&self, Source(socket): &Source) -> Result<()> {
        let state = &mut *socket.lock();
        if self.seat(&mut state.watcher).is_some() { socket.hand_to_manager(state) } else { Ok(()) }
    }

    /// Ends the wait that is under way, or else the next.
    pub fn wake(&self) {
        if !self.is_woken.swap(true, SeqCst) {
            self.set.notify(WAKE_UP);
        }
    }

    /// Replaces `events` with the members that are ready. Waits for any, until a [`wake`](Self::wake) or the timeout.
    pub fn select(&self, events: &mut Vec<Event>, timeout: Option<Duration>) -> Result<()> {
        let scan = &mut *self.scan.lock();
        events.clear();
        if self.turn(scan, events, false) || timeout == Some(Duration::ZERO) {
            return Ok(());
        }
        let deadline = timeout.and_then(|it| Instant::now().checked_add(it));
        // To arm many costs more than a spin. Each goes once it has been idle for long enough.
        while scan.cost > CHEAP_TURN && deadline.is_none_or(|it| Instant::now() < it) {
            if self.turn(scan, events, false) {
                return Ok(());
            }
        }
        let mut spinner = std::mem::take(&mut scan.spinner);
        let has_paid =
            !scan.active.is_empty() && spinner.spin(timeout, || self.turn(scan, events, false));
        scan.spinner = spinner;
        if has_paid {
            return Ok(());
        }
        while !self.turn(scan, events, true) {
            let left = deadline.map(|it| it.saturating_duration_since(Instant::now()));
            if left == Some(Duration::ZERO) {
                break;
            }
            self.set.sleep(None, left)?;
            if self.turn(scan, events, false) {
                break;
            }
        }
        Ok(())
    }

    /// For a binding that parks its own threads: as `select` with no wait. If this returns false, the wait set's
    /// descriptor is readable once there is reason to call again.
    #[doc(hidden)]
    pub fn select_or_arm(&self, events: &mut Vec<Event>) -> bool {
        events.clear();
        self.turn(&mut self.scan.lock(), events, true)
    }

    #[doc(hidden)]
    pub fn wait_set(&self) -> &WaitSet {
        &self.set
    }

    /// Looks at the active members, and arms those that are idle, or all if `will_sleep`. Returns whether the wait
    /// is over.
    #[inline]
    fn turn(&self, scan: &mut Scan, events: &mut Vec<Event>, will_sleep: bool) -> bool {
        let mut is_woken = false;
        while let Some(token) = self.set.take() {
            match token {
                WAKE_UP => is_woken |= self.is_woken.swap(false, SeqCst),
                _ => scan.active.extend(self.activate(SeatKey::from_number(token))),
            }
        }
        let is_cheap = std::mem::take(&mut scan.cost) <= CHEAP_TURN;
        scan.active.retain_mut(|Active { source, key, idle_turns }| {
            let state = &mut *source.0.lock();
            let Some(&mut Seat { token, interest, .. }) =
                self.seat(&mut state.watcher).filter(|it| it.key == *key)
            else {
                return false;
            };
            let cost = state.role.cost();
            let patience = if is_cheap { IDLE_AMONG_FEW } else { COST_OF_ARMING / cost };
            scan.cost += cost;
            let (mut ready, is_idle) =
                (state.role.ready() & interest, will_sleep || *idle_turns >= patience);
            // What it has already is enough for this turn, unless it waits for more.
            if ready.is_empty() && is_idle {
                ready = state.arm() & interest;
            } else if ready != interest & (Ready::READ | Ready::WRITE) || ready.is_empty() {
                state.role.drive();
                ready = state.role.ready() & interest;
            }
            if !ready.is_empty() {
                events.push(Event { token, ready });
                state.disarm();
            }
            *idle_turns = if ready.is_empty() { *idle_turns + 1 } else { 0 };
            let stays = !(ready.is_empty() && is_idle);
            self.seat(&mut state.watcher).into_iter().for_each(|seat| seat.is_active = stays);
            stays
        });
        is_woken || !events.is_empty()
    }

    /// `None` if it has left, or is active already.
    fn activate(&self, key: SeatKey) -> Option<Active> {
        let source = self.seats.lock().get(key)?.clone();
        let mut state = source.0.lock();
        self.seat(&mut state.watcher)
            .filter(|seat| seat.key == key && !seat.is_active)?
            .is_active = true;
        state.disarm();
        drop(state);
        Some(Active { source, key, idle_turns: 0 })
    }
}

impl Drop for Selector {
    fn drop(&mut self) {
        let members = Vec::from_iter(self.seats.lock().values().cloned());
        for cause in members.iter().filter_map(|member| self.dismiss(member).err()) {
            tracing::warn!("a stream stays bound to its closed selector: {cause}");
        }
    }
}

impl std::fmt::Debug for Selector {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Selector").finish_non_exhaustive()
    }
}
