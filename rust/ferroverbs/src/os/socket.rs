//! Questions about a socket that no safe wrapper asks.
#![allow(unsafe_code)]

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};

/// The user at the other end of a Unix socket.
///
/// `rustix` cannot give it: a peer in another PID namespace has the process id 0, which its type excludes.
pub(crate) fn peer_user(socket: BorrowedFd<'_>) -> io::Result<libc::uid_t> {
    let mut peer = libc::ucred { pid: 0, uid: libc::uid_t::MAX, gid: 0 };
    let (into, mut len) = ((&raw mut peer).cast(), size_of_val(&peer) as libc::socklen_t);
    // SAFETY: the kernel writes at most `len` bytes.
    let result = unsafe {
        libc::getsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, libc::SO_PEERCRED, into, &mut len)
    };
    if result == 0 { Ok(peer.uid) } else { Err(io::Error::last_os_error()) }
}

/// How many bytes a TCP socket has taken that the peer's host has not acknowledged (`SIOCOUTQ`).
pub(crate) fn unacknowledged_bytes(socket: BorrowedFd<'_>) -> io::Result<u64> {
    let mut bytes: libc::c_int = 0;
    // SAFETY: this request writes one `int`.
    let result = unsafe { libc::ioctl(socket.as_raw_fd(), libc::TIOCOUTQ, &raw mut bytes) };
    if result == 0 { Ok(bytes as u64) } else { Err(io::Error::last_os_error()) }
}

/// Whether the peer has closed its sending half, even if bytes of its own still wait.
pub(crate) fn has_hung_up(socket: &impl AsFd) -> bool {
    poll(&mut [PollFd::new(socket, PollFlags::RDHUP)], Some(&Timespec::default())) == Ok(1)
}
