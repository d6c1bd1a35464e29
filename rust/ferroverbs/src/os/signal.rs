//! A flag that can be waited for, together with another descriptor.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};
use rustix::io::Errno;

/// Readable from `raise` until `clear`.
#[derive(Debug)]
pub(crate) struct Signal(OwnedFd);

impl Signal {
    pub(crate) fn new() -> io::Result<Self> {
        Ok(Self(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?))
    }

    pub(crate) fn raise(&self) {
        // This fails only when the counter is full, and then it is raised already.
        let _ = rustix::io::write(&self.0, &1u64.to_ne_bytes());
    }

    /// Returns whether it was raised.
    pub(crate) fn clear(&self) -> bool {
        rustix::io::read(&self.0, &mut [0; 8]).is_ok()
    }

    /// Calls `take` whenever `source` is readable, until it yields, time is up, or `self` is raised.
    pub(crate) fn wait_for<T>(
        &self,
        source: BorrowedFd<'_>,
        timeout: Option<Duration>,
        take: impl FnMut() -> Option<T>,
    ) -> io::Result<Option<T>> {
        self.wait_by(|own, left| sleep([own, source], left).map(|[own, _]| own), timeout, take)
    }

    /// As `wait_for`, with a way to sleep that tells whether the descriptor that it is given is ready.
    pub(crate) fn wait_by<T>(
        &self,
        sleep: impl Fn(BorrowedFd<'_>, Option<Duration>) -> io::Result<bool>,
        timeout: Option<Duration>,
        mut take: impl FnMut() -> Option<T>,
    ) -> io::Result<Option<T>> {
        let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        loop {
            if let Some(item) = take() {
                return Ok(Some(item));
            }
            let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            if left == Some(Duration::ZERO) || (sleep(self.as_fd(), left)? && self.clear()) {
                return Ok(None);
            }
        }
    }
}

/// Sleeps until any of them is readable, or for less, and tells which are.
pub(crate) fn sleep<const N: usize>(
    descriptors: [BorrowedFd<'_>; N],
    timeout: Option<Duration>,
) -> io::Result<[bool; N]> {
    let mut watched = descriptors.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
    match poll(&mut watched, timeout.and_then(|it| Timespec::try_from(it).ok()).as_ref()) {
        Ok(_) | Err(Errno::INTR) => Ok(watched.map(|it| !it.revents().is_empty())),
        Err(errno) => Err(errno.into()),
    }
}

impl AsFd for Signal {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
