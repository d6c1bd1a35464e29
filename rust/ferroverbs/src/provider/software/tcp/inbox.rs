//! Bytes from the socket that are not yet understood.

use std::os::fd::BorrowedFd;

use rustix::io::Errno;
use rustix::net::{RecvFlags, recv};

use crate::os::Span;

/// How much to read while it is not known what comes. Part of a large payload may be in it, which is
/// then copied twice.
const BLIND: usize = 16 << 10;
/// How much to read behind a payload that goes straight to its place: the next head, and little more.
const LOOKAHEAD: usize = 256;
/// With CRCs every frame must be here whole, so there is no point in reading little.
const BLIND_WITH_CRC: usize = 2 * iwarp::MAX_FRAME;

pub(super) struct Inbox {
    /// Grows only as far as the traffic needs.
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    /// Bytes that have yet to come, and are of no interest.
    unwanted: usize,
    blind: usize,
    /// Set once the stream has ended: zero, or the error number.
    pub(super) ended: Option<i32>,
}

/// What one system call brought.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ReadAmount {
    Nothing,
    /// All that there was, or the end.
    All,
    /// All that there was room for.
    Plenty,
}

impl Inbox {
    pub(super) fn new(crc: bool) -> Self {
        let blind = if crc { BLIND_WITH_CRC } else { BLIND };
        Self { buffer: Vec::new(), start: 0, end: 0, unwanted: 0, blind, ended: None }
    }

    pub(super) fn bytes(&mut self) -> &mut [u8] {
        &mut self.buffer[self.start..self.end]
    }

    pub(super) fn is_empty(&self) -> bool {
        self.start == self.end
    }

    /// Drops the next `len` bytes, whether they have come or not.
    pub(super) fn skip(&mut self, len: usize) {
        let here = len.min(self.end - self.start);
        (self.start, self.unwanted) = (self.start + here, self.unwanted + len - here);
    }

    pub(super) fn read(&mut self, socket: BorrowedFd<'_>) -> ReadAmount {
        let kept = self.end - self.start;
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, kept);
        }
        let room = self.room(self.blind);
        let read = recv(socket, room, RecvFlags::empty()).map(|(len, _)| len);
        self.account(read, 0, self.blind)
    }

    /// Reads into `place` first, when no bytes are waiting here. Also returns how much that got.
    pub(super) fn read_into(
        &mut self,
        socket: BorrowedFd<'_>,
        place: Span<'_>,
    ) -> (ReadAmount, usize) {
        (self.start, self.end) = (0, 0);
        let read = place.receive(socket, self.room(LOOKAHEAD));
        let placed = read.map_or(0, |len| len.min(place.len()));
        (self.account(read, placed, LOOKAHEAD), placed)
    }

    fn room(&mut self, len: usize) -> &mut [u8] {
        if self.buffer.len() < self.end + len {
            self.buffer.resize(self.end + len, 0);
        }
        &mut self.buffer[self.end..][..len]
    }

    fn account(
        &mut self,
        read: rustix::io::Result<usize>,
        placed: usize,
        room: usize,
    ) -> ReadAmount {
        match read {
            Err(Errno::AGAIN | Errno::INTR) => return ReadAmount::Nothing,
            Err(errno) => self.ended = Some(errno.raw_os_error()),
            Ok(0) => self.ended = Some(0),
            Ok(len) => {
                self.end += len - placed;
                let unwanted = std::mem::take(&mut self.unwanted);
                self.skip(unwanted);
                if len - placed == room {
                    return ReadAmount::Plenty;
                }
            }
        }
        ReadAmount::All
    }
}
