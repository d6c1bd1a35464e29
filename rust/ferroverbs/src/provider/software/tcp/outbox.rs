//! Frames on their way to the socket.
//!
//! Heads, trailers and small payloads are copied. A large payload stays in its registered memory, and
//! its key is checked again for each system call, so that deregistration never waits for the peer.

use std::collections::VecDeque;
use std::os::fd::BorrowedFd;

use iwarp::{Encoder, Segment, Terminate};
use rustix::io::Errno;
use rustix::net::{SendFlags, send};

use crate::provider::software::engine::{Gather, Keys, Violation, locate};
use crate::types::Access;
use crate::types::raw::Element;

/// Copying less than this costs less than another element in the system call.
const WORTH_LENDING: usize = 2048;
/// How much one system call is given. Copied bytes should still be in the cache when it runs.
const MOST_BYTES: usize = 1 << 20;
const MOST_COPIED: usize = 192 << 10;
/// With the bytes between them and one more frame's, that is within the kernel's 1024 elements.
const MOST_LOANS: usize = 480;

pub(super) struct Outbox {
    encoder: Encoder,
    /// Live memory could change under the sum, so with CRCs everything is copied.
    crc: bool,
    copied: Vec<u8>,
    /// How many of the copied bytes have left.
    sent: usize,
    loans: VecDeque<Loan>,
    lent_bytes: usize,
    /// How many bytes the socket has taken, ever.
    written: u64,
}

/// Registered memory that goes in front of the copied byte number `before`.
struct Loan {
    before: usize,
    memory: Element,
    needed: Access,
}

/// Where a frame's payload is.
pub(super) enum Payload<'a> {
    Bytes(&'a [u8]),
    Registered { elements: &'a [Element], offset: usize, len: usize, needed: Access },
}

pub(super) enum Stuck {
    /// Lent memory is gone. It says with what right that was lent.
    Deregistered(Access),
    Socket(Errno),
}

impl Outbox {
    pub(super) fn new(crc: bool) -> Self {
        let (encoder, copied, loans) = (Encoder::new(crc), Vec::new(), VecDeque::new());
        Self { encoder, crc, copied, sent: 0, loans, lent_bytes: 0, written: 0 }
    }

    /// Every frame ends with copied bytes, so those tell.
    pub(super) fn is_empty(&self) -> bool {
        self.copied.is_empty()
    }

    /// Whether another frame should wait until all of these have left.
    pub(super) fn is_full(&self) -> bool {
        self.copied.len() >= MOST_COPIED
            || self.copied.len() + self.lent_bytes > MOST_BYTES
            || self.loans.len() >= MOST_LOANS
    }

    pub(super) fn written(&self) -> u64 {
        self.written
    }

    /// What `written` will be once all has left.
    pub(super) fn end(&self) -> u64 {
        self.written + (self.copied.len() - self.sent + self.lent_bytes) as u64
    }

    pub(super) fn put(&mut self, segment: &Segment) {
        self.encoder.put(segment, &mut self.copied);
    }

    /// On failure, nothing of the frame stays.
    pub(super) fn put_with(
        &mut self,
        segment: &Segment,
        payload: Payload<'_>,
        keys: &mut Keys,
    ) -> Result<(), Violation> {
        let before = (self.copied.len(), self.loans.len(), self.lent_bytes);
        let len = match payload {
            Payload::Bytes(bytes) => bytes.len(),
            Payload::Registered { len, .. } => len,
        };
        let frame = self.encoder.begin(segment, len, &mut self.copied);
        let added = self.add(payload, keys);
        if added.is_ok() {
            frame.close(&mut self.copied);
        } else {
            self.copied.truncate(before.0);
            self.loans.truncate(before.1);
            self.lent_bytes = before.2;
        }
        added
    }

    fn add(&mut self, payload: Payload<'_>, keys: &mut Keys) -> Result<(), Violation> {
        let (elements, mut offset, end, needed) = match payload {
            Payload::Bytes(bytes) => {
                self.copied.extend_from_slice(bytes);
                return Ok(());
            }
            Payload::Registered { elements, offset, len, needed } => {
                (elements, offset, offset + len, needed)
            }
        };
        while offset < end {
            let (element, skipped) = locate(elements, offset)?;
            let len = (element.length as usize - skipped).min(end - offset);
            let address = element.address.wrapping_add(skipped as u64);
            let span = keys.span(element.key, address, len, needed)?;
            if self.crc || len < WORTH_LENDING || span.is_file() {
                span.append_to(&mut self.copied).map_err(|_| Violation::File)?;
            } else {
                let memory = Element { address, length: len as u32, key: element.key };
                self.loans.push_back(Loan { before: self.copied.len(), memory, needed });
                self.lent_bytes += len;
            }
            offset += len;
        }
        Ok(())
    }

    /// Makes one system call, and returns whether the socket took anything.
    pub(super) fn flush(&mut self, socket: BorrowedFd<'_>, keys: &mut Keys) -> Result<bool, Stuck> {
        let sent = if self.loans.is_empty() {
            send(socket, &self.copied[self.sent..], SendFlags::NOSIGNAL)
        } else {
            self.gather(keys)?.send(socket)
        };
        match sent {
            Ok(len) => {
                self.advance(len);
                Ok(true)
            }
            Err(Errno::AGAIN | Errno::INTR) => Ok(false),
            Err(errno) => Err(Stuck::Socket(errno)),
        }
    }

    fn gather<'a>(&'a self, keys: &'a mut Keys) -> Result<Gather<'a>, Stuck> {
        let (mut gather, mut from) = (Gather::new(keys), self.sent);
        for loan in &self.loans {
            gather.push(&self.copied[from..loan.before]);
            (gather.push_registered(loan.memory, loan.needed))
                .map_err(|_| Stuck::Deregistered(loan.needed))?;
            from = loan.before;
        }
        gather.push(&self.copied[from..]);
        Ok(gather)
    }

    fn advance(&mut self, mut len: usize) {
        self.written += len as u64;
        while let Some(loan) = self.loans.front_mut().filter(|loan| self.sent + len > loan.before) {
            len -= loan.before - self.sent;
            self.sent = loan.before;
            let taken = len.min(loan.memory.length as usize);
            loan.memory.address += taken as u64;
            loan.memory.length -= taken as u32;
            (len, self.lent_bytes) = (len - taken, self.lent_bytes - taken);
            if loan.memory.length == 0 {
                self.loans.pop_front();
            }
        }
        self.sent += len;
        if self.sent == self.copied.len() {
            self.sent = 0;
            self.copied.clear();
        }
    }

    /// All that has not left, as bytes that need no region, and then `terminate`.
    pub(super) fn last_words(
        &mut self,
        terminate: Option<&Terminate>,
        keys: &mut Keys,
    ) -> Option<Vec<u8>> {
        let (mut bytes, mut from) = (Vec::new(), self.sent);
        for Loan { before, memory, needed } in &self.loans {
            bytes.extend_from_slice(&self.copied[from..*before]);
            let span = keys.span(memory.key, memory.address, memory.length as usize, *needed);
            span.ok()?.append_to(&mut bytes).ok()?;
            from = *before;
        }
        bytes.extend_from_slice(&self.copied[from..]);
        terminate.inspect(|terminate| self.encoder.terminate(terminate, &mut bytes));
        Some(bytes)
    }
}
