//! Sends plain bytes and registered memory in one system call.
#![allow(unsafe_code)]

use std::os::fd::{AsRawFd, BorrowedFd};

use smallvec::SmallVec;

use super::{Keys, Violation};
use crate::os;
use crate::types::Access;
use crate::types::raw::Element;

/// It borrows the keys, and so holds the lock that deregistration waits for.
pub(crate) struct Gather<'a> {
    keys: &'a mut Keys,
    parts: SmallVec<[libc::iovec; 64]>,
}

impl<'a> Gather<'a> {
    pub(crate) fn new(keys: &'a mut Keys) -> Self {
        Self { keys, parts: SmallVec::new() }
    }

    pub(crate) fn push(&mut self, bytes: &'a [u8]) {
        if !bytes.is_empty() {
            self.parts.push(libc::iovec { iov_base: bytes.as_ptr() as _, iov_len: bytes.len() });
        }
    }

    pub(crate) fn push_registered(&mut self, at: Element, needed: Access) -> Result<(), Violation> {
        let span = self.keys.span(at.key, at.address, at.length as usize, needed)?;
        self.parts.push(span.as_iovec());
        Ok(())
    }

    pub(crate) fn send(mut self, socket: BorrowedFd<'_>) -> rustix::io::Result<usize> {
        let message = os::message(&mut self.parts);
        // SAFETY: the plain bytes are borrowed for `'a`, and the others stay registered for as long.
        os::count(unsafe { libc::sendmsg(socket.as_raw_fd(), &message, libc::MSG_NOSIGNAL) })
    }
}
