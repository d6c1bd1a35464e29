//! Who drives a connection, as a state machine with no I/O, clock or lock.
//!
//! | State | Driven by | Becomes the other when |
//! |---|---|---|
//! | `Parked` | whoever its descriptor wakes, and any poller | a thread keeps polling it |
//! | `Polled` | only the threads that post and poll | a completion queue or the takeover drops it |
//!
//! A polled connection is on the lists of all its completion queues and on the takeover's, so arming
//! either queue parks it, and so does a round in which nobody has driven it.

/// A thread that was woken polls about so often before it sleeps again. Unparking for that would cost
/// more than it saves.
const POLLS_WHILE_PARKED: u32 = 4;

/// Where a connection can wait to be driven.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum List {
    /// The pollers of its send queue's completions.
    Sends,
    /// The pollers of its receive queue's, if those go to another queue.
    Receives,
    Takeover,
    /// The reactor's next turn.
    Reactor,
}

#[derive(Clone, Copy)]
pub(super) enum Event {
    /// A poller is about to drive it.
    Poll,
    /// It has been driven, which may have changed what it must be woken for.
    Driven,
    /// As `Driven`, after a post or a wake-up. More is likely to follow.
    Traffic,
    /// It has been taken off a list.
    Dropped(List),
}

/// What the state machine acts on.
pub(super) trait Connection {
    /// Does what can be done, and returns whether there was anything.
    fn drive(&mut self) -> bool;
    /// Arms the link's descriptor, so that later work makes it readable.
    fn park(&mut self);
    /// Ends that. Returns false if it has no link.
    fn unpark(&mut self) -> bool;
    fn is_armed(&self) -> bool;
    fn delays_acknowledgement(&self) -> bool;
    fn join(&mut self, list: List);
}

enum State {
    Parked { polls: u32 },
    Polled,
}

pub(super) struct Scheduler {
    state: State,
    /// By list: whether the connection is on it.
    is_listed: [bool; 4],
}

impl Scheduler {
    pub(super) const NEW: Self = Self { state: State::Parked { polls: 0 }, is_listed: [false; 4] };

    pub(super) fn is_parked(&self) -> bool {
        matches!(self.state, State::Parked { .. })
    }

    #[inline(always)]
    pub(super) fn handle(&mut self, event: Event, connection: &mut impl Connection) {
        if let Event::Dropped(list) = event {
            self.is_listed[list as usize] = false;
        }
        match (&mut self.state, event) {
            (State::Polled, Event::Poll | Event::Driven | Event::Traffic) => {}
            (State::Polled, Event::Dropped(List::Reactor)) => {}
            (State::Polled, Event::Dropped(_)) => {
                self.state = State::Parked { polls: 0 };
                self.park(connection);
            }
            (State::Parked { .. }, Event::Poll) if connection.is_armed() => {}
            (State::Parked { polls: polls @ ..POLLS_WHILE_PARKED }, Event::Poll) => *polls += 1,
            (State::Parked { .. }, Event::Poll) => {
                if connection.unpark() {
                    self.state = State::Polled;
                    self.join(&[List::Sends, List::Receives, List::Takeover], connection);
                }
            }
            (State::Parked { .. }, Event::Traffic) => {
                self.join(&[List::Sends, List::Receives], connection);
                self.park(connection);
            }
            (State::Parked { polls }, Event::Dropped(List::Sends | List::Receives)) => *polls = 0,
            (State::Parked { .. }, Event::Driven | Event::Dropped(_)) => self.park(connection),
        }
    }

    /// Work that came just before the link was parked wakes nobody, so it is driven after that.
    #[inline(never)]
    fn park(&mut self, connection: &mut impl Connection) {
        let is_quiet = (0..2).any(|_| {
            connection.park();
            !connection.drive()
        });
        // A stream that never pauses must not keep this thread from its other work.
        if !is_quiet {
            self.join(&[List::Reactor], connection);
        }
        if connection.delays_acknowledgement() {
            self.join(&[List::Takeover], connection);
        }
    }

    #[inline(never)]
    fn join(&mut self, lists: &[List], connection: &mut impl Connection) {
        for &list in lists {
            if !std::mem::replace(&mut self.is_listed[list as usize], true) {
                connection.join(list);
            }
        }
    }
}
