//! The Unix socket beside each connection. No call blocks.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::io::Errno;
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketAddrUnix, SocketFlags, SocketType,
};
use rustix::process::geteuid;

const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);

pub(crate) struct Socket(OwnedFd);

/// What a socket had waiting.
pub(super) enum Received<'a> {
    Nothing,
    Message(&'a [u8], Option<OwnedFd>),
    End,
}

/// Where this user's names start. Each user has ports of their own.
pub(super) fn namespace() -> String {
    format!("ferroverbs/shm0/{}/", geteuid().as_raw())
}

fn address(name: &str) -> io::Result<SocketAddrUnix> {
    Ok(SocketAddrUnix::new_abstract_name((namespace() + name).as_bytes())?)
}

impl Socket {
    pub(super) fn new() -> io::Result<Self> {
        Ok(Self(net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, FLAGS, None)?))
    }

    pub(super) fn pair() -> io::Result<[Self; 2]> {
        let ends = net::socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, FLAGS, None)?;
        Ok([Self(ends.0), Self(ends.1)])
    }

    pub(super) fn bind(&self, name: &str) -> io::Result<()> {
        Ok(net::bind(&self.0, &address(name)?)?)
    }

    /// Binds the first free name that `name` makes of a random number, and returns that number.
    pub(super) fn bind_any(&self, name: impl Fn(u32) -> io::Result<String>) -> io::Result<u32> {
        const ATTEMPTS: usize = 1000;
        for _ in 0..ATTEMPTS {
            let number = crate::os::random()?;
            match name(number).and_then(|name| self.bind(&name)) {
                Err(cause) if cause.kind() == io::ErrorKind::AddrInUse => continue,
                bound => return bound.map(|()| number),
            }
        }
        Err(Errno::ADDRINUSE.into())
    }

    pub(super) fn listen(&self) -> io::Result<()> {
        Ok(net::listen(&self.0, libc::SOMAXCONN)?)
    }

    /// Returns whether anybody listens under that name.
    pub(super) fn connect(&self, name: &str) -> io::Result<bool> {
        match net::connect(&self.0, &address(name)?) {
            Err(Errno::CONNREFUSED) => Ok(false),
            connected => {
                connected.map_err(io::Error::from).and_then(|()| self.check_user()).map(|()| true)
            }
        }
    }

    pub(super) fn accept(&self) -> io::Result<Self> {
        Ok(Self(net::accept_with(&self.0, FLAGS)?))
    }

    /// Abstract names have no permissions, so anybody could be at the other end.
    pub(super) fn check_user(&self) -> io::Result<()> {
        let peer = crate::os::peer_user(self.as_fd())?;
        if peer != geteuid().as_raw() {
            let complaint =
                format!("the peer runs as user {peer}, and shm0 joins only one user's processes");
            return Err(io::Error::new(io::ErrorKind::PermissionDenied, complaint));
        }
        Ok(())
    }

    pub(super) fn send(&self, message: &[u8], file: Option<BorrowedFd<'_>>) -> io::Result<()> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if file.is_some() {
            control.push(SendAncillaryMessage::ScmRights(file.as_slice()));
        }
        net::sendmsg(&self.0, &[IoSlice::new(message)], &mut control, SendFlags::NOSIGNAL)?;
        Ok(())
    }

    pub(super) fn receive<'a>(&self, buffer: &'a mut [u8]) -> Received<'a> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let parts = &mut [IoSliceMut::new(buffer)];
        match net::recvmsg(&self.0, parts, &mut control, RecvFlags::CMSG_CLOEXEC) {
            Err(Errno::AGAIN | Errno::INTR) => Received::Nothing,
            Ok(message) if message.bytes > 0 => {
                let file = control.drain().find_map(|message| match message {
                    RecvAncillaryMessage::ScmRights(mut files) => files.next(),
                    _ => None,
                });
                Received::Message(&buffer[..message.bytes], file)
            }
            _ => Received::End,
        }
    }
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
