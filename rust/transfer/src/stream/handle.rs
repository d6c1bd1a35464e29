//! The public stream.

use std::io::{self, IoSlice};
use std::net::{Shutdown, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use ferroverbs::Context;
use parking_lot::Mutex;

use super::connection::Connection;
use super::queues::copy;
use super::socket::{Role, Selectable, Socket, Source};
use super::{Ready, StreamOptions};
use crate::link::Call;
use crate::types::handshake::Service;
use crate::types::{Error, ErrorKind, Result};

/// One end of an ordered byte stream. Dropping it is [`close`](Self::close).
///
/// [`Read`](io::Read) and [`Write`](io::Write) block, and one thread may read while another writes. What a write
/// has taken is sent with no further call, so `flush` does nothing. `Send` and `Sync`.
pub struct Stream {
    socket: Arc<Socket<Connection>>,
    /// For reads and for writes.
    timeouts: Mutex<[Option<Duration>; 2]>,
}

fn or_would_block(outcome: Result<Option<usize>>) -> io::Result<usize> {
    outcome?.ok_or_else(|| io::ErrorKind::WouldBlock.into())
}

impl Stream {
    pub(super) fn new(socket: Arc<Socket<Connection>>) -> Self {
        Self { socket, timeouts: Mutex::default() }
    }

    /// Connects to a listener, which need not be in its `accept`.
    pub fn connect(address: SocketAddr, options: &StreamOptions) -> Result<Self> {
        let stream = Self::start_connect(None, address, options)?;
        let finish = || Ok(stream.finish_connect()?.then_some(()));
        stream.socket.block(("connect", Ready::WRITE), None, finish).map(|()| stream)
    }

    /// Starts to connect, from `source` if that is given. The stream is writable once that has ended, either way.
    pub fn start_connect(
        source: Option<SocketAddr>,
        address: SocketAddr,
        options: &StreamOptions,
    ) -> Result<Self> {
        let options = options.checked("connect")?;
        let socket = Socket::open(|events| {
            let (id, secret) = (options.new_id(events)?, options.secret.clone());
            let name = id.id();
            let call =
                Call::start(id, (source, address), Service::STREAM, secret, options.timeout)?;
            Ok((Connection::calling(call, address, options), name))
        })?;
        socket.set_alarm(&mut socket.lock(), Instant::now());
        Ok(Self::new(socket))
    }

    /// Whether it has connected. It is an error if it never will.
    pub fn finish_connect(&self) -> Result<bool> {
        Ok(self.socket.lock().role.pipe()?.is_some())
    }

    /// Its own address, once it has connected.
    pub fn local_address(&self) -> Option<SocketAddr> {
        self.socket.lock().role.addresses.0
    }

    /// The other end's address.
    pub fn peer_address(&self) -> SocketAddr {
        self.socket.lock().role.addresses.1
    }

    /// Its device, while it is connected.
    pub fn device(&self) -> Option<Context> {
        self.socket.lock().role.queue().map(|queue| queue.context())
    }

    /// Why it cannot be used any more, once that has been noticed. The peer's orderly close is no failure.
    pub fn failure(&self) -> Option<Error> {
        self.socket.lock().role.pipe().map_or_else(Some, |pipe| pipe?.failure().cloned())
    }

    /// After so long without a byte, a read fails as `TimedOut`, and the stream goes on. The default is no limit.
    pub fn set_read_timeout(&self, timeout: Option<Duration>) {
        self.timeouts.lock()[0] = timeout;
    }

    /// The same, for a write that finds no room.
    pub fn set_write_timeout(&self, timeout: Option<Duration>) {
        self.timeouts.lock()[1] = timeout;
    }

    /// Reads what has come, or fails as `WouldBlock`. Zero is the end of the input.
    pub fn try_read(&self, into: &mut [u8]) -> io::Result<usize> {
        or_would_block(self.read_bytes(into))
    }

    /// Writes what there is room for, or fails as `WouldBlock`.
    pub fn try_write(&self, bytes: &[u8]) -> io::Result<usize> {
        self.try_write_vectored(&[IoSlice::new(bytes)])
    }

    /// The same, for pieces that then leave together.
    pub fn try_write_vectored(&self, pieces: &[IoSlice<'_>]) -> io::Result<usize> {
        or_would_block(self.write_pieces(pieces))
    }

    fn read_bytes(&self, into: &mut [u8]) -> Result<Option<usize>> {
        self.read_with(into.len(), |at, bytes| {
            copy(bytes, &mut into[at..][..bytes.len()]);
            Ok(())
        })
    }

    fn write_pieces(&self, pieces: &[IoSlice<'_>]) -> Result<Option<usize>> {
        let len = pieces.iter().fold(0_usize, |sum, piece| sum.saturating_add(piece.len()));
        let (mut pieces, mut piece) = (pieces.iter(), &[][..]);
        self.write_with(len, false, |_, mut room| {
            while !room.is_empty() {
                if piece.is_empty() {
                    piece = pieces.next().expect("they add up to the length");
                }
                let (from, to, len) = (piece, room, piece.len());
                let (from, to) =
                    (from.split_at(len.min(to.len())), to.split_at_mut(len.min(to.len())));
                copy(from.0, to.0);
                (piece, room) = (from.1, to.1);
            }
            Ok(())
        })
    }

    /// For bindings: gives `take` up to `most` bytes, in pieces, each with its offset. `None` is "would block".
    #[doc(hidden)]
    #[inline]
    pub fn read_with(
        &self,
        most: usize,
        take: impl FnMut(usize, &[u8]) -> Result<()>,
    ) -> Result<Option<usize>> {
        let state = &mut *self.socket.lock();
        if state.role.pipe()?.is_some_and(|pipe| !pipe.has_input()) {
            state.role.drive();
        }
        let read = state.role.pipe()?.map_or(Ok(None), |pipe| pipe.read(most, take));
        if let Ok(Some(_)) = read {
            state.expect_traffic();
        }
        self.socket.note_use(state);
        read
    }

    /// The same, for writing. If `has_more` and all is taken, it may wait for the next call.
    #[doc(hidden)]
    #[inline]
    pub fn write_with(
        &self,
        most: usize,
        has_more: bool,
        fill: impl FnMut(usize, &mut [u8]) -> Result<()>,
    ) -> Result<Option<usize>> {
        let state = &mut *self.socket.lock();
        state.expect_traffic();
        let Some(pipe) = state.role.pipe_for_writing(has_more)? else { return Ok(None) };
        let written = pipe.write(most, fill);
        if !has_more || !matches!(written, Ok(Some(all)) if all == most) {
            pipe.flush();
            self.socket.note_use(state);
        }
        written
    }

    /// Ends the input, whose bytes are then discarded, or the output, whose end the peer reads behind its last byte.
    pub fn shutdown(&self, how: Shutdown) -> Result<()> {
        self.socket.shut_down(how != Shutdown::Write, how != Shutdown::Read)
    }

    /// Ends both directions, and the waits of other threads. It does not wait: what was written is delivered in
    /// the background, and an exit of the process waits up to 10 s for that.
    pub fn close(&self) {
        self.socket.close();
    }

    /// Closes it, and waits until all that was written has reached the peer's process.
    ///
    /// It is an error if some may not have, or if the peer is known to have closed before it had read all. After
    /// a timeout the delivery goes on.
    pub fn close_and_wait(&self, timeout: Option<Duration>) -> Result<()> {
        self.close();
        let deadline = timeout.and_then(|it| Instant::now().checked_add(it));
        self.socket.await_manager(deadline, |it| it.delivery.clone()).unwrap_or_else(|| {
            let detail =
                format!("the last bytes have not arrived within {:?}", timeout.unwrap_or_default());
            Err(Error::new(ErrorKind::TimedOut, "close", detail))
        })
    }

    /// For bindings: how a close has gone, once that is known.
    #[doc(hidden)]
    pub fn delivery(&self) -> Option<Result<()>> {
        self.socket.lock().role.delivery.clone()
    }

    /// Ends the connection at once. The peer's read fails behind the bytes that had reached it.
    pub fn reset(&self) {
        self.socket.reset();
    }
}

impl Selectable for Stream {
    fn source(&self) -> Source {
        Source(self.socket.clone())
    }
}

impl io::Read for &Stream {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let timeout = self.timeouts.lock()[0];
        Ok(self.socket.block(("read", Ready::READ), timeout, || self.read_bytes(into))?)
    }
}

impl io::Write for &Stream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_vectored(&[IoSlice::new(bytes)])
    }

    fn write_vectored(&mut self, pieces: &[IoSlice<'_>]) -> io::Result<usize> {
        let timeout = self.timeouts.lock()[1];
        Ok(self.socket.block(("write", Ready::WRITE), timeout, || self.write_pieces(pieces))?)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl io::Read for Stream {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        (&*self).read(into)
    }
}

impl io::Write for Stream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        (&*self).write(bytes)
    }

    fn write_vectored(&mut self, pieces: &[IoSlice<'_>]) -> io::Result<usize> {
        (&*self).write_vectored(pieces)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.close();
    }
}

impl std::fmt::Debug for Stream {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Stream").field("peer", &self.peer_address()).finish_non_exhaustive()
    }
}
