//! The exchange of greetings on `shm0`. The client's brings the shared memory.

use std::io;
use std::net::SocketAddr;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use zerocopy::IntoBytes;

use super::link::ShmLink;
use super::segment::{Segment, Side};
use super::socket::{Received, Socket};
use super::wire::{ACCEPT, CONNECT, Greeting};
use super::{NAME, port};
use crate::provider::software::handshake::{Addresses, Agreement, Handshake};
use crate::types::{
    ConnectionParameters, During, EventKind, NO_LISTENER, REJECTED_BY_PEER, Report, Result,
    is_local, not_served, settings, with_port,
};

#[derive(Clone, Copy)]
pub(crate) struct Shm {
    peer_timeout: Duration,
}

/// A client's greeting, and the memory that it offers.
pub(crate) struct Request {
    pub(super) greeting: Greeting,
    pub(super) segment: Segment,
}

impl Handshake for Shm {
    const DEVICE: &str = NAME;
    /// Only this user's processes can connect.
    const MOST_PENDING: usize = usize::MAX;

    type Socket = Socket;
    type Partial = ();
    type Request = Request;
    type Attempt = Request;

    fn from_settings() -> Result<Self> {
        Ok(Self { peer_timeout: settings::peer_timeout()? })
    }

    fn peer_timeout(&self) -> Duration {
        self.peer_timeout
    }

    fn bind(&self, address: SocketAddr) -> Result<(Socket, SocketAddr)> {
        port::bind(address, true).during("bind")
    }

    fn route(destination: SocketAddr) -> Result<SocketAddr> {
        match is_local("resolve address", destination)? {
            true => Ok(with_port(destination, 0)),
            false => Err(not_served("shm0 reaches only this one", destination)),
        }
    }

    fn open_client(
        &self,
        source: Option<SocketAddr>,
        routed: SocketAddr,
    ) -> io::Result<(Socket, SocketAddr)> {
        let port = source.map_or(0, |it| it.port());
        let local = source.filter(|it| !it.ip().is_unspecified()).unwrap_or(routed);
        port::bind(with_port(local, port), port != 0)
    }

    fn listen(socket: &Socket) -> io::Result<()> {
        socket.listen()
    }

    fn take_client(listener: &Socket) -> io::Result<(Socket, ())> {
        let socket = listener.accept()?;
        socket
            .check_user()
            .inspect_err(|cause| tracing::warn!("shm0 refused a client: {cause}"))?;
        Ok((socket, ()))
    }

    fn read_request(socket: &Socket, (): &mut ()) -> Poll<Option<Request>> {
        const NO_FILE: &str =
            "its shared memory did not arrive; this process may be out of descriptors";
        let mut buffer = [0; size_of::<Greeting>()];
        let (bytes, file) = match socket.receive(&mut buffer) {
            Received::Nothing => return Poll::Pending,
            Received::End => return Poll::Ready(None),
            Received::Message(bytes, file) => (bytes, file),
        };
        let request = Greeting::parse(bytes).map_err(io::Error::other).and_then(|greeting| {
            let file = file.ok_or_else(|| io::Error::other(NO_FILE))?;
            Ok(Request { greeting, segment: Segment::open(file.as_fd())? })
        });
        if let Err(cause) = &request {
            tracing::warn!("shm0 refused a client: {cause}");
            // The reply shows our version. If it cannot be sent, closing the socket says enough.
            let _ = socket.send(Greeting::rejection(&[]).as_bytes(), None);
        }
        Poll::Ready(request.ok())
    }

    fn describe(&self, _: &Socket, request: &Request) -> Option<(Addresses, Report)> {
        let greeting = Some(&request.greeting).filter(|it| it.kind == CONNECT)?;
        let (local, peer) = (greeting.destination.into(), greeting.source.into());
        Some((Addresses { local, peer }, greeting.report(EventKind::ConnectRequest, 0)))
    }

    fn accept(
        &self,
        socket: Arc<Socket>,
        request: Request,
        number: u32,
        parameters: &ConnectionParameters,
    ) -> io::Result<Agreement> {
        let answer = Greeting::new(ACCEPT, number, parameters);
        socket.send(answer.as_bytes(), None)?;
        Ok(Agreement {
            negotiated: answer.negotiate(&request.greeting),
            established: Report::new(EventKind::Established, 0),
            open_link: Box::new(|it| ShmLink::open(it, socket, request.segment, Side::Server)),
        })
    }

    fn reject(socket: &Socket, _: Request, private_data: &[u8]) -> io::Result<()> {
        socket.send(Greeting::rejection(private_data).as_bytes(), None)
    }

    fn connect(
        &self,
        socket: &Socket,
        addresses: &mut Addresses,
        number: u32,
        parameters: &ConnectionParameters,
    ) -> Result<Result<Request, Report>> {
        let mut greeting = Greeting::new(CONNECT, number, parameters);
        (greeting.source, greeting.destination) = (addresses.local.into(), addresses.peer.into());
        let (segment, file) = Segment::create().during("connect")?;
        let greet = || socket.send(greeting.as_bytes(), Some(file.as_fd()));
        let greeted =
            port::connect(socket, addresses.peer).and_then(|it| it.then(greet).transpose());
        let errno = |cause: &io::Error| cause.raw_os_error().unwrap_or(libc::EACCES);
        Ok(match greeted {
            Ok(Some(())) => Ok(Request { greeting, segment }),
            Ok(None) => Err(Report::new(EventKind::Rejected, NO_LISTENER)),
            Err(cause) => Err(Report::failure(EventKind::Rejected, errno(&cause), cause)),
        })
    }

    fn advance(
        &self,
        socket: &Arc<Socket>,
        sent: &mut Request,
    ) -> Result<Option<Agreement>, Report> {
        let answer = match socket.receive(&mut [0; size_of::<Greeting>()]) {
            Received::Nothing => return Ok(None),
            Received::End => return Err(Report::new(EventKind::Rejected, REJECTED_BY_PEER)),
            Received::Message(bytes, _) => Greeting::parse(bytes)
                .map_err(|cause| Report::failure(EventKind::ConnectError, libc::EPROTO, cause))?,
        };
        if answer.kind != ACCEPT {
            return Err(answer.report(EventKind::Rejected, REJECTED_BY_PEER));
        }
        let (socket, segment) = (Arc::clone(socket), sent.segment.clone());
        Ok(Some(Agreement {
            negotiated: sent.greeting.negotiate(&answer),
            established: answer.report(EventKind::Established, 0),
            open_link: Box::new(|it| ShmLink::open(it, socket, segment, Side::Client)),
        }))
    }
}
