//! The exchange of MPA greetings on `tcp0`. Its addresses are the program's, without the port offset.

use std::io;
use std::net::{Shutdown, SocketAddr};
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use iwarp::{Encoder, Greeting, Role};
use socket2::Socket;

use super::link::TcpLink;
use super::mpa::{self, Awaited};
use super::{NAME, Tcp, linger, socket};
use crate::os;
use crate::provider::software::engine::MAX_READ_DEPTH;
use crate::provider::software::handshake::{Addresses, Agreement, Handshake};
use crate::types::{
    ConnectionParameters, During, Error, EventKind, NO_LISTENER, REJECTED_BY_PEER, Report, Result,
    with_port,
};

const NO_MARKERS: &str = "the peer demands MPA markers, which tcp0 does not write";

pub(crate) struct Attempt {
    parameters: ConnectionParameters,
    /// `None` until TCP has connected, and the request has left.
    reply: Option<Awaited>,
}

impl Tcp {
    fn local_address(&self, socket: &Socket) -> io::Result<SocketAddr> {
        Ok(self.for_program(socket::ip_address(&socket.local_addr()?)))
    }

    fn open_bound(&self, address: SocketAddr) -> io::Result<(Socket, SocketAddr)> {
        let socket = socket::open_bound(self.on_wire(address))?;
        self.local_address(&socket).map(|bound| (socket, with_port(address, bound.port())))
    }

    fn agree(
        mut self,
        socket: Arc<Socket>,
        parameters: &ConnectionParameters,
        theirs: Greeting,
        established: Report,
    ) -> Agreement {
        self.crc |= theirs.crc;
        Agreement {
            negotiated: mpa::negotiate(parameters, &theirs),
            established,
            open_link: Box::new(move |it| TcpLink::open(it, socket, &theirs, self)),
        }
    }
}

impl Handshake for Tcp {
    const DEVICE: &str = NAME;
    const MOST_PENDING: usize = 512;

    type Socket = Socket;
    type Partial = (SocketAddr, Awaited);
    type Request = (SocketAddr, Greeting);
    type Attempt = Attempt;

    fn from_settings() -> Result<Self> {
        Self::read()
    }

    fn peer_timeout(&self) -> Duration {
        self.peer_timeout
    }

    fn bind(&self, address: SocketAddr) -> Result<(Socket, SocketAddr)> {
        self.open_bound(address).during("bind").map_err(|error| match error.errno() {
            libc::EADDRINUSE => error.with_remedy(
                "Choose another port. tcp0 shares TCP's, so if the program has a socket of its own on \
                 that one, set tcp.port.offset (FERROVERBS_TCP_PORT_OFFSET) at both ends",
            ),
            _ => error,
        })
    }

    fn route(destination: SocketAddr) -> Result<SocketAddr> {
        let explain = |error: Error| match error.errno() {
            libc::EMFILE | libc::ENFILE => error,
            _ => error.about(destination).with_remedy("Check this host's route to that address"),
        };
        os::source_for(destination).during("resolve address").map_err(explain)
    }

    fn open_client(
        &self,
        source: Option<SocketAddr>,
        routed: SocketAddr,
    ) -> io::Result<(Socket, SocketAddr)> {
        // An unbound socket can share its local port with connections to other destinations.
        source.map_or_else(|| Ok((socket::open(routed)?, routed)), |it| self.open_bound(it))
    }

    fn set_type_of_service(socket: &Socket, value: u8) -> io::Result<()> {
        if socket.local_addr()?.is_ipv6() {
            socket.set_tclass_v6(value.into())?;
        }
        socket.set_tos_v4(value.into())
    }

    fn listen(socket: &Socket) -> io::Result<()> {
        socket.set_reuse_address(true)?;
        socket.listen(libc::SOMAXCONN)
    }

    fn stop_listening(socket: &Socket) {
        let _ = socket.shutdown(Shutdown::Both);
    }

    fn take_client(listener: &Socket) -> io::Result<(Socket, Self::Partial)> {
        let (socket, peer) = listener.accept4(libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK)?;
        Ok((socket, (socket::ip_address(&peer), Awaited::new(Role::Initiator))))
    }

    fn read_request(
        socket: &Socket,
        (peer, awaited): &mut Self::Partial,
    ) -> Poll<Option<Self::Request>> {
        match awaited.read(socket) {
            Ok(None) => return Poll::Pending,
            Ok(Some(request)) if request.markers => {
                tracing::warn!("tcp0 refused {peer}: {NO_MARKERS}");
                // If this cannot be sent, closing the socket says enough.
                let _ = mpa::send(socket, &request.rejection());
            }
            Ok(Some(request)) => return Poll::Ready(Some((*peer, request))),
            // Anybody can reach the port, and must not be able to fill the log.
            Err(cause) => tracing::debug!("tcp0 dropped {peer}: {cause}"),
        }
        Poll::Ready(None)
    }

    fn describe(
        &self,
        socket: &Socket,
        (peer, request): &Self::Request,
    ) -> Option<(Addresses, Report)> {
        let (local, peer) = (self.local_address(socket).ok()?, self.for_program(*peer));
        Some((Addresses { local, peer }, mpa::report(request, EventKind::ConnectRequest, 0)))
    }

    fn accept(
        &self,
        socket: Arc<Socket>,
        (_, request): Self::Request,
        _: u32,
        parameters: &ConnectionParameters,
    ) -> io::Result<Agreement> {
        if os::has_hung_up(&socket) {
            return Err(io::ErrorKind::ConnectionReset.into());
        }
        mpa::send(&socket, &mpa::acceptance(&request, parameters, self.crc))?;
        Ok(self.agree(socket, parameters, request, Report::new(EventKind::Established, 0)))
    }

    fn reject(socket: &Socket, (_, request): Self::Request, private_data: &[u8]) -> io::Result<()> {
        let mut reply = request.rejection();
        reply.private_data = private_data.to_vec();
        mpa::send(socket, &reply)
    }

    fn connect(
        &self,
        socket: &Socket,
        addresses: &mut Addresses,
        _: u32,
        parameters: &ConnectionParameters,
    ) -> Result<Result<Attempt, Report>> {
        let started = socket::connect(socket, self.on_wire(addresses.peer)).and_then(|()| {
            addresses.local = self.local_address(socket)?;
            Ok(Attempt { parameters: parameters.clone(), reply: None })
        });
        Ok(started.map_err(failure))
    }

    fn has_sent(attempt: &Attempt) -> bool {
        attempt.reply.is_some()
    }

    fn advance(
        &self,
        socket: &Arc<Socket>,
        attempt: &mut Attempt,
    ) -> Result<Option<Agreement>, Report> {
        let Some(awaited) = &mut attempt.reply else {
            // Sending also gives the error of a connect that failed.
            match mpa::send(socket, &mpa::request(&attempt.parameters, self.crc)) {
                Ok(()) => attempt.reply = Some(Awaited::new(Role::Responder)),
                Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => {}
                Err(cause) => return Err(failure(cause)),
            }
            return Ok(None);
        };
        let Some(reply) = awaited.read(socket).map_err(failure)? else { return Ok(None) };
        if reply.rejected {
            return Err(mpa::report(&reply, EventKind::Rejected, REJECTED_BY_PEER));
        } else if reply.markers {
            return Err(Report::aborted(NO_MARKERS));
        } else if let Err(cause) = reply.check_acceptance(MAX_READ_DEPTH.into()) {
            let mut terminate = Vec::new();
            Encoder::new(self.crc || reply.crc).terminate(&cause.into(), &mut terminate);
            // It gets a duplicate, as epoll still has the original.
            if let Ok(own) = socket.try_clone() {
                linger::close(Arc::new(own), terminate, self.peer_timeout);
            }
            return Err(Report::aborted(cause));
        }
        let established = mpa::report(&reply, EventKind::Established, 0);
        Ok(Some(self.agree(Arc::clone(socket), &attempt.parameters, reply, established)))
    }
}

/// The event for an attempt that the network or the peer's bytes ended.
fn failure(cause: io::Error) -> Report {
    match cause.raw_os_error() {
        Some(libc::ECONNREFUSED) => Report::new(EventKind::Rejected, NO_LISTENER),
        Some(libc::ECONNRESET | libc::EPIPE) => {
            Report::rejection("the listener closed the connection without an iWARP reply")
        }
        Some(errno @ (libc::ETIMEDOUT | libc::EHOSTUNREACH | libc::ENETUNREACH)) => {
            Report::new(EventKind::Unreachable, -errno)
        }
        errno => Report::failure(EventKind::ConnectError, errno.unwrap_or(libc::EPROTO), cause),
    }
}
