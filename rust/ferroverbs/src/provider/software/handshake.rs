//! What the connector needs from a medium: sockets, and the messages that set a connection up.

use std::io;
use std::net::SocketAddr;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use super::engine::{Link, Negotiated, QueuePair};
use crate::types::{ConnectionParameters, Report, Result};

/// The two ends of a connection, as one of them sees it.
#[derive(Clone, Copy)]
pub(crate) struct Addresses {
    pub(super) local: SocketAddr,
    pub(super) peer: SocketAddr,
}

type OpenLink = Box<dyn FnOnce(&Arc<QueuePair>) -> io::Result<Box<dyn Link>>>;

/// The outcome of a handshake that has succeeded.
pub(crate) struct Agreement {
    pub(super) negotiated: Negotiated,
    pub(super) established: Report,
    pub(super) open_link: OpenLink,
}

/// A value holds the settings of one id. No method blocks.
pub(crate) trait Handshake: Copy + Send + Sync + 'static {
    const DEVICE: &str;
    /// The most clients of a listener that are neither accepted nor rejected.
    const MOST_PENDING: usize;

    type Socket: AsFd + Send + Sync;
    /// What has come of a client's request so far.
    type Partial: Send;
    type Request: Send;
    /// A client's side of a handshake that is under way.
    type Attempt: Send;

    fn from_settings() -> Result<Self>;

    fn peer_timeout(&self) -> Duration;

    /// Returns the address too, with the port that was chosen.
    fn bind(&self, address: SocketAddr) -> Result<(Self::Socket, SocketAddr)>;

    /// The local address that reaches `destination`, with port zero.
    fn route(destination: SocketAddr) -> Result<SocketAddr>;

    /// As `bind`, for a client that may have asked for a `source`.
    fn open_client(
        &self,
        source: Option<SocketAddr>,
        routed: SocketAddr,
    ) -> io::Result<(Self::Socket, SocketAddr)>;

    fn set_type_of_service(_: &Self::Socket, _: u8) -> io::Result<()> {
        Ok(())
    }

    fn listen(socket: &Self::Socket) -> io::Result<()>;

    /// Frees the port now, though a callback may keep the socket open a little longer.
    fn stop_listening(_: &Self::Socket) {}

    fn take_client(listener: &Self::Socket) -> io::Result<(Self::Socket, Self::Partial)>;

    /// Ends with `None` for a client that has gone or been refused.
    fn read_request(
        socket: &Self::Socket,
        partial: &mut Self::Partial,
    ) -> Poll<Option<Self::Request>>;

    /// What a request is announced with, or `None` if it is not to be.
    fn describe(
        &self,
        socket: &Self::Socket,
        request: &Self::Request,
    ) -> Option<(Addresses, Report)>;

    /// Answers for the queue pair with this `number`. Fails if the client has gone.
    fn accept(
        &self,
        socket: Arc<Self::Socket>,
        request: Self::Request,
        number: u32,
        parameters: &ConnectionParameters,
    ) -> io::Result<Agreement>;

    fn reject(socket: &Self::Socket, request: Self::Request, private_data: &[u8])
    -> io::Result<()>;

    /// Starts to connect, which may choose the local port. An outer error leaves the id usable, and
    /// an inner one ends it with that event.
    fn connect(
        &self,
        socket: &Self::Socket,
        addresses: &mut Addresses,
        number: u32,
        parameters: &ConnectionParameters,
    ) -> Result<Result<Self::Attempt, Report>>;

    /// Whether the request has left, so that the attempt waits to read and not to write.
    fn has_sent(_: &Self::Attempt) -> bool {
        true
    }

    /// The socket may be ready. Gives `None` while the attempt goes on.
    fn advance(
        &self,
        socket: &Arc<Self::Socket>,
        attempt: &mut Self::Attempt,
    ) -> Result<Option<Agreement>, Report>;
}
