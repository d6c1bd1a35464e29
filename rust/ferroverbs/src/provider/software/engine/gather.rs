//! Sends plain bytes and registered memory in one system call.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::BorrowedFd;

use rustix::net::{SendAncillaryBuffer, SendFlags, sendmsg};
use smallvec::SmallVec;

use super::{Keys, Violation};
use crate::types::Access;
use crate::types::raw::Element;

/// It borrows the keys, and so holds the lock that deregistration waits for.
pub(crate) struct Gather<'a> {
    keys: &'a mut Keys,
    parts: SmallVec<[io::IoSlice<'a>; 64]>,
}

impl<'a> Gather<'a> {
    pub(crate) fn new(keys: &'a mut Keys) -> Self {
        Self { keys, parts: SmallVec::new() }
    }

    pub(crate) fn push(&mut self, bytes: &'a [u8]) {
        if !bytes.is_empty() {
            self.parts.push(io::IoSlice::new(bytes));
        }
    }

    pub(crate) fn push_registered(&mut self, at: Element, needed: Access) -> Result<(), Violation> {
        let span = self.keys.span(at.key, at.address, at.length as usize, needed)?;
        // SAFETY: the range stays registered for `'a`, and only the kernel reads it.
        let bytes = unsafe { std::slice::from_raw_parts(at.address as *const u8, span.len()) };
        self.push(bytes);
        Ok(())
    }

    pub(crate) fn send(self, socket: BorrowedFd<'_>) -> rustix::io::Result<usize> {
        sendmsg(socket, &self.parts, &mut SendAncillaryBuffer::default(), SendFlags::NOSIGNAL)
    }
}
