//! Notifications, and the descriptors that lead to them. It is an embedded device's completion channel too.
//!
//! A thread that sleeps on it serves those descriptors itself, and so is woken once. At other times the
//! reactor does.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Arc, Once};
use std::time::Duration;

use parking_lot::Mutex;
use rustix::event::epoll::EventFlags;

use crate::os::{self, Dispatcher, Mailbox, Poller, Reactor, Watch};
use crate::types::{ResourceId, Result};

pub(crate) struct WaitSet {
    pub(crate) notifications: Mailbox<u64>,
    /// Embedded devices' links, and adapters' completion channels.
    pub(crate) links: Arc<Poller>,
    by_reactor: Watch,
    sleepers: Mutex<usize>,
    /// Done once the descriptor has been given out.
    watched: Once,
}

impl WaitSet {
    pub(crate) fn new(reactor: &'static Reactor) -> io::Result<Arc<Self>> {
        let links = Poller::new()?;
        let served = Arc::clone(&links);
        let serve = move |by| served.dispatch(by, Some(Duration::ZERO));
        let by_reactor = reactor.poller.watch(links.clone(), serve)?;
        let (notifications, sleepers) = (Mailbox::unwatched()?, Mutex::new(0));
        Ok(Arc::new(Self { notifications, links, by_reactor, sleepers, watched: Once::new() }))
    }

    pub(crate) fn descriptor(&self) -> BorrowedFd<'_> {
        self.watched.call_once(|| self.notifications.count_watchers(1));
        self.notifications.as_fd()
    }

    /// Returns whether `other` is readable.
    pub(crate) fn sleep(
        &self,
        other: Option<BorrowedFd<'_>>,
        timeout: Option<Duration>,
    ) -> io::Result<bool> {
        let (links, notifications) = (self.links.as_fd(), self.notifications.as_fd());
        self.notifications.count_watchers(1);
        let woken = self.count_sleepers(1).and_then(|()| match other {
            Some(other) => os::sleep([links, notifications, other], timeout),
            None => os::sleep([links, notifications], timeout).map(|[a, b]| [a, b, false]),
        });
        self.notifications.count_watchers(-1);
        if let Ok([true, ..]) = woken {
            self.links.dispatch(Dispatcher::Owner, Some(Duration::ZERO));
        }
        self.count_sleepers(-1).and(woken).map(|[.., is_other]| is_other)
    }

    fn count_sleepers(&self, change: isize) -> io::Result<()> {
        let mut sleepers = self.sleepers.lock();
        *sleepers = sleepers.wrapping_add_signed(change);
        let interest = if *sleepers == 0 { EventFlags::IN } else { EventFlags::empty() };
        self.by_reactor.set_interest(interest)
    }
}

impl super::Channel for Arc<WaitSet> {
    fn descriptor(&self) -> BorrowedFd<'_> {
        WaitSet::descriptor(self)
    }

    fn take(&self) -> Result<Option<ResourceId>> {
        Ok(self.notifications.pop().map(ResourceId))
    }

    fn sleep(&self, other: BorrowedFd<'_>, timeout: Option<Duration>) -> io::Result<bool> {
        WaitSet::sleep(self, Some(other), timeout)
    }
}
