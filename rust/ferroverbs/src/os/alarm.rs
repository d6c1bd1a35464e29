//! A timer that any thread can put off, without waking the one that waits for it.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create,
    timerfd_settime,
};

/// Readable from when it rings until it is silenced or set again.
pub(crate) struct Alarm(OwnedFd);

impl Alarm {
    pub(crate) fn new() -> io::Result<Self> {
        let flags = TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK;
        Ok(Self(timerfd_create(TimerfdClockId::Monotonic, flags)?))
    }

    /// Has it ring after `delay`, which is above zero, and not before.
    pub(crate) fn set(&self, delay: Duration) {
        let it_value = delay.try_into().expect("the delay is short");
        let once = Itimerspec { it_value, it_interval: Timespec::default() };
        timerfd_settime(&self.0, TimerfdTimerFlags::empty(), &once).expect("the time is valid");
    }

    pub(crate) fn silence(&self) {
        // This fails only if it is silent already.
        let _ = rustix::io::read(&self.0, &mut [0; 8]);
    }
}

impl AsFd for Alarm {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
