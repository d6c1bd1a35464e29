//! A queue whose descriptor is readable exactly while it holds something, for whoever watches that.

use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use parking_lot::Mutex;

use super::Signal;

/// Items are dropped outside its lock, since dropping one may use the mailbox again.
pub(crate) struct Mailbox<T> {
    contents: Mutex<Contents<T>>,
    filled: Signal,
}

struct Contents<T> {
    items: VecDeque<T>,
    is_closed: bool,
    is_raised: bool,
    watchers: usize,
}

impl<T> Mailbox<T> {
    pub(crate) fn new() -> io::Result<Self> {
        Self::unwatched().inspect(|it| it.count_watchers(1))
    }

    /// It makes no system call until it has a watcher.
    pub(crate) fn unwatched() -> io::Result<Self> {
        let contents =
            Contents { items: VecDeque::new(), is_closed: false, is_raised: false, watchers: 0 };
        Ok(Self { contents: Mutex::new(contents), filled: Signal::new()? })
    }

    #[inline]
    fn change<R>(&self, change: impl FnOnce(&mut Contents<T>) -> R) -> R {
        let contents = &mut *self.contents.lock();
        let result = change(contents);
        if contents.items.is_empty() {
            if std::mem::take(&mut contents.is_raised) {
                self.filled.clear();
            }
        } else if contents.watchers > 0 && !std::mem::replace(&mut contents.is_raised, true) {
            self.filled.raise();
        }
        result
    }

    pub(crate) fn count_watchers(&self, change: isize) {
        self.change(|it| it.watchers = it.watchers.wrapping_add_signed(change));
    }

    /// Returns how many items now wait. A closed mailbox drops the item.
    pub(crate) fn push(&self, item: T) -> usize {
        let mut item = Some(item);
        self.change(|it| {
            it.items.extend(item.take_if(|_| !it.is_closed));
            it.items.len()
        })
    }

    pub(crate) fn push_unless_last(&self, item: T)
    where
        T: Copy + PartialEq,
    {
        self.change(|it| it.items.extend((it.items.back() != Some(&item)).then_some(item)));
    }

    #[inline]
    pub(crate) fn pop(&self) -> Option<T> {
        self.change(|it| it.items.pop_front())
    }

    /// Takes out the items that are `chosen`.
    pub(crate) fn extract(&self, chosen: impl Fn(&T) -> bool) -> VecDeque<T> {
        self.change(|it| {
            let mut extracted = VecDeque::new();
            if it.items.iter().any(&chosen) {
                (extracted, it.items) = it.items.drain(..).partition(chosen);
            }
            extracted
        })
    }

    pub(crate) fn close(&self) {
        drop(self.change(|it| {
            it.is_closed = true;
            std::mem::take(&mut it.items)
        }));
    }
}

impl<T> AsFd for Mailbox<T> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.filled.as_fd()
    }
}
