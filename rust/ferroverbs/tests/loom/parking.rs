//! Parking, the doorbell and the takeover: however a program stops polling, its peer's frames are taken.

use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::time::Duration;

use loom::sync::atomic::{AtomicBool, AtomicU32};

use crate::doorbell::{ACKNOWLEDGEMENTS, Doorbell, FRAMES};
use crate::rounds::{Clock, Rounds};
use crate::scheduler::{Connection, Event, List, Scheduler};
use crate::sync::Mutex;

#[derive(Default)]
struct Timer {
    /// Time is not the model's to reorder.
    now: std::sync::Mutex<Duration>,
    due: std::sync::Mutex<Duration>,
    is_set: AtomicBool,
}

impl Clock for Timer {
    fn now(&self) -> Duration {
        *self.now.lock().unwrap()
    }

    fn set_alarm(&self, delay: Duration) {
        *self.due.lock().unwrap() = self.now() + delay;
        self.is_set.swap(true, AcqRel);
    }
}

impl Timer {
    fn reach_alarm(&self) {
        *self.now.lock().unwrap() = *self.due.lock().unwrap();
    }
}

#[derive(Default)]
struct Queues {
    consumed: u32,
    is_armed: bool,
    is_polled: bool,
    has_turn: bool,
}

struct World {
    published: AtomicU32,
    doorbell: Doorbell,
    is_rung: AtomicBool,
    was_driven: AtomicBool,
    state: Mutex<(Scheduler, Queues)>,
    takeover: Rounds<(), Timer>,
}

struct Link<'a>(&'a World, &'a mut Queues);

impl Connection for Link<'_> {
    fn drive(&mut self) -> bool {
        // A link does a bounded amount at a time.
        let has_frame = self.1.consumed < self.0.published.load(Acquire);
        self.1.consumed += u32::from(has_frame);
        has_frame
    }

    fn park(&mut self) {
        self.0.doorbell.ask_for(FRAMES | ACKNOWLEDGEMENTS);
    }

    fn unpark(&mut self) -> bool {
        self.0.doorbell.withdraw();
        true
    }

    fn is_armed(&self) -> bool {
        self.1.is_armed
    }

    fn delays_acknowledgement(&self) -> bool {
        false
    }

    fn join(&mut self, list: List) {
        match list {
            List::Takeover => self.0.takeover.enlist([()]),
            List::Reactor => self.1.has_turn = true,
            List::Sends => self.1.is_polled = true,
            List::Receives => {}
        }
    }
}

impl World {
    /// A connection that has had traffic, and then so many polls.
    fn after_polls(polls: u32) -> Self {
        let world = Self {
            published: AtomicU32::new(0),
            doorbell: Doorbell::default(),
            is_rung: AtomicBool::new(false),
            was_driven: AtomicBool::new(false),
            state: Mutex::new((Scheduler::NEW, Queues::default())),
            takeover: Rounds::new(Timer::default()),
        };
        world.handle(&mut world.state.lock(), Event::Traffic);
        (0..polls).for_each(|_| world.poll());
        world.was_driven.store(false, Relaxed);
        world
    }

    fn handle(&self, (scheduler, queues): &mut (Scheduler, Queues), event: Event) {
        scheduler.handle(event, &mut Link(self, queues));
    }

    fn publish(&self, frames: u32) {
        self.published.store(frames, Release);
        if self.doorbell.take(FRAMES) {
            self.is_rung.swap(true, AcqRel);
        }
    }

    fn poll(&self) {
        self.was_driven.store(true, Relaxed);
        let Some(mut state) = self.state.try_lock() else { return };
        self.handle(&mut state, Event::Poll);
        if Link(self, &mut state.1).drive() {
            self.handle(&mut state, Event::Driven);
        }
    }

    fn arm(&self) {
        let mut state = self.state.lock();
        state.1.is_armed = true;
        if std::mem::take(&mut state.1.is_polled) {
            self.handle(&mut state, Event::Dropped(List::Sends));
        }
    }

    fn run_round_if_due(&self) {
        let survives = |(): &()| {
            let is_idle = !self.was_driven.swap(false, Relaxed);
            let state = is_idle.then(|| self.state.try_lock()).flatten();
            state.map(|mut it| self.handle(&mut it, Event::Dropped(List::Takeover))).is_none()
        };
        if self.takeover.claim() {
            self.takeover.run(survives);
        }
    }

    /// Each of the reactor's jobs returns whether there was anything to do.
    fn answer_alarm(&self) -> bool {
        let rings = self.takeover.clock.is_set.swap(false, AcqRel);
        if rings {
            self.takeover.clock.reach_alarm();
            self.run_round_if_due();
        }
        rings
    }

    fn answer_link(&self) -> bool {
        let (is_rung, mut state) = (self.is_rung.swap(false, AcqRel), self.state.lock());
        let has_turn = std::mem::take(&mut state.1.has_turn);
        for (is_due, event) in
            [(is_rung, Event::Traffic), (has_turn, Event::Dropped(List::Reactor))]
        {
            if is_due {
                Link(self, &mut state.1).drive();
                self.handle(&mut state, event);
            }
        }
        is_rung || has_turn
    }
}

/// Races two threads. Afterwards only what they have left pending makes the reactor do anything.
fn check(polls: u32, threads: [fn(&World); 2], has_takeover: bool) {
    crate::model(move || {
        let world = Arc::new(World::after_polls(polls));
        let other = Arc::clone(&world);
        let racing = loom::thread::spawn(move || threads[0](&other));
        threads[1](&world);
        racing.join().unwrap();
        while world.answer_link() || (has_takeover && world.answer_alarm()) {}
        let (scheduler, queues) = &*world.state.lock();
        assert!(scheduler.is_parked(), "nobody drives it");
        assert_eq!(queues.consumed, world.published.load(Relaxed), "a frame is stranded");
    });
}

const PEER: fn(&World) = |world| [1, 5].into_iter().for_each(|frames| world.publish(frames));
/// After so many polls a connection is about to be unparked, and has been.
const ALMOST_POLLED: u32 = 4;
const POLLED: u32 = 5;

#[test]
fn a_frame_that_races_the_answer_to_an_earlier_doorbell_is_taken() {
    check(0, [PEER, |world| _ = world.answer_link()], false);
}

#[test]
fn arming_parks_a_polled_connection_without_waiting_for_the_takeover() {
    check(POLLED, [PEER, World::arm], false);
}

#[test]
fn a_program_may_stop_with_the_poll_that_unparks() {
    check(ALMOST_POLLED, [PEER, World::poll], true);
}

#[test]
fn a_frame_that_races_the_takeover_is_taken() {
    check(POLLED, [PEER, |world| _ = world.answer_alarm()], true);
}

#[test]
fn no_round_is_lost_between_a_poller_and_the_reactor() {
    let poller = |world: &World| {
        world.takeover.clock.reach_alarm();
        world.run_round_if_due();
        (0..POLLED).for_each(|_| world.poll());
    };
    check(POLLED, [|world| _ = world.answer_alarm(), poller], true);
}
