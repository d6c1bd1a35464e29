//! A queue whose descriptor is readable exactly while it holds something.

use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use parking_lot::Mutex;

use super::Signal;

/// Items are dropped outside its lock, since dropping one may use the mailbox again.
pub(crate) struct Mailbox<T> {
    /// `None` once closed.
    items: Mutex<Option<VecDeque<T>>>,
    filled: Signal,
}

impl<T> Mailbox<T> {
    pub(crate) fn new() -> io::Result<Self> {
        Ok(Self { items: Mutex::new(Some(VecDeque::new())), filled: Signal::new()? })
    }

    /// Returns how many items now wait. A closed mailbox drops the item.
    pub(crate) fn push(&self, item: T) -> usize {
        let mut items = self.items.lock();
        let Some(items) = items.as_mut() else { return 0 };
        if items.is_empty() {
            self.filled.raise();
        }
        items.push_back(item);
        items.len()
    }

    pub(crate) fn pop(&self) -> Option<T> {
        let mut items = self.items.lock();
        let items = items.as_mut()?;
        let item = items.pop_front()?;
        if items.is_empty() {
            self.filled.clear();
        }
        Some(item)
    }

    /// Takes out the items that are `chosen`.
    pub(crate) fn extract(&self, chosen: impl Fn(&T) -> bool) -> VecDeque<T> {
        let mut items = self.items.lock();
        let Some(items) = items.as_mut().filter(|items| items.iter().any(&chosen)) else {
            return VecDeque::new();
        };
        let extracted;
        (extracted, *items) = items.drain(..).partition(chosen);
        if items.is_empty() {
            self.filled.clear();
        }
        extracted
    }

    pub(crate) fn close(&self) {
        let items = self.items.lock().take();
        drop(items);
    }
}

impl<T> AsFd for Mailbox<T> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.filled.as_fd()
    }
}
