//! Closes a socket without losing what was sent.
//!
//! Closing one that has unread bytes resets the connection, and the kernel then drops all that it has
//! not yet delivered: requests that have completed here, or the Terminate that says what went wrong.

use std::io;
use std::net::Shutdown;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rustix::event::epoll::EventFlags;
use socket2::Socket;

use crate::os::{Deadline, Reactor, Watch, weakly};

struct Closing {
    socket: Arc<Socket>,
    /// `None` once all has left, and the sending half is shut.
    unsent: Option<Vec<u8>>,
    peer_has_closed: bool,
    /// Its callback owns this, so dropping it closes the socket.
    watch: Option<Watch>,
    deadline: Option<Deadline>,
}

/// Sends `last_words`, and then discards what comes until the peer closes too, or `patience` is up.
pub(super) fn close(socket: Arc<Socket>, last_words: Vec<u8>, patience: Duration) {
    let Ok(reactor) = Reactor::get() else { return };
    let (unsent, watch, deadline) = (Some(last_words), None, None);
    let closing = Closing { socket, unsent, peer_has_closed: false, watch, deadline };
    let shared = Arc::new(Mutex::new(closing));
    let (owner, weak) = (Arc::clone(&shared), Arc::downgrade(&shared));
    let mut closing = shared.lock();
    closing.watch = reactor.watch(closing.socket.clone(), move || owner.lock().advance()).ok();
    closing.advance();
    if closing.watch.is_some() {
        let give_up = weakly(weak, |it| it.lock().watch = None);
        closing.deadline = Some(reactor.deadline(patience, give_up));
    }
}

/// Resets the connection once the socket is dropped, so that the peer takes nothing for an orderly end.
pub(super) fn abort(socket: &Socket) {
    // It fails only on a socket that has ended already.
    let _ = socket.set_linger(Some(Duration::ZERO));
}

impl Closing {
    fn advance(&mut self) {
        let interest = self.exchange().unwrap_or(EventFlags::empty());
        self.watch.take_if(|watch| interest.is_empty() || watch.set_interest(interest).is_err());
    }

    /// Returns what is still to be waited for.
    fn exchange(&mut self) -> io::Result<EventFlags> {
        const DISCARDED_AT_ONCE: usize = 64 * 1024;
        if let Some(unsent) = &mut self.unsent {
            let sent = unless_blocked(self.socket.send_with_flags(unsent, libc::MSG_NOSIGNAL))?;
            unsent.drain(..sent.unwrap_or(0));
            if unsent.is_empty() {
                self.unsent = None;
                self.socket.shutdown(Shutdown::Write)?;
            }
        }
        let mut discarded = Vec::with_capacity(DISCARDED_AT_ONCE);
        self.peer_has_closed |=
            unless_blocked(self.socket.recv(discarded.spare_capacity_mut()))? == Some(0);
        let mut interest = EventFlags::empty();
        interest.set(EventFlags::OUT, self.unsent.is_some());
        interest.set(EventFlags::IN, !self.peer_has_closed);
        Ok(interest)
    }
}

fn unless_blocked(moved: io::Result<usize>) -> io::Result<Option<usize>> {
    match moved {
        Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => Ok(None),
        moved => moved.map(Some),
    }
}
