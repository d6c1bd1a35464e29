//! A completion channel, which also watches the links of its queues.
//!
//! A thread that sleeps on it serves those links itself, and so is woken once. At other times the
//! reactor does.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rustix::event::epoll::EventFlags;

use crate::os::{self, Dispatcher, Mailbox, Poller, Reactor, Watch};
use crate::provider;
use crate::types::{ResourceId, Result};

pub(super) struct Channel {
    pub(super) notifications: Mailbox<ResourceId>,
    pub(super) links: Arc<Poller>,
    by_reactor: Watch,
    sleepers: Mutex<usize>,
}

impl Channel {
    pub(super) fn new(reactor: &'static Reactor) -> io::Result<Arc<Self>> {
        let links = Poller::new()?;
        let served = Arc::clone(&links);
        let serve = move |by| served.dispatch(by, Some(Duration::ZERO));
        let by_reactor = reactor.poller.watch(links.clone(), serve)?;
        let (notifications, sleepers) = (Mailbox::new()?, Mutex::new(0));
        Ok(Arc::new(Self { notifications, links, by_reactor, sleepers }))
    }

    fn count_sleepers(&self, change: isize) -> io::Result<()> {
        let mut sleepers = self.sleepers.lock();
        *sleepers = sleepers.wrapping_add_signed(change);
        let interest = if *sleepers == 0 { EventFlags::IN } else { EventFlags::empty() };
        self.by_reactor.set_interest(interest)
    }
}

impl provider::Channel for Arc<Channel> {
    fn descriptor(&self) -> BorrowedFd<'_> {
        self.notifications.as_fd()
    }

    fn take(&self) -> Result<Option<ResourceId>> {
        Ok(self.notifications.pop())
    }

    fn sleep(&self, other: BorrowedFd<'_>, timeout: Option<Duration>) -> io::Result<bool> {
        let woken = self
            .count_sleepers(1)
            .and_then(|()| os::sleep([other, self.links.as_fd(), self.descriptor()], timeout));
        if let Ok([_, true, _]) = woken {
            self.links.dispatch(Dispatcher::Owner, Some(Duration::ZERO));
        }
        self.count_sleepers(-1).and(woken).map(|[is_other, ..]| is_other)
    }
}
