//! TCP sockets as `tcp0` needs them. No call blocks.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use socket2::{Domain, SockAddr, Socket, TcpKeepalive, Type};

pub(super) fn open(address: SocketAddr) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    Ok(socket)
}

/// A new socket that is bound. Either wildcard takes IPv4 and, where the kernel has it, IPv6.
pub(super) fn open_bound(address: SocketAddr) -> io::Result<Socket> {
    let attempt = |address| open(address).and_then(|it| bind(&it, address).map(|()| it));
    if !address.ip().is_unspecified() {
        return attempt(address);
    }
    match attempt((Ipv6Addr::UNSPECIFIED, address.port()).into()) {
        Err(cause) if cause.raw_os_error() == Some(libc::EAFNOSUPPORT) => {
            attempt((Ipv4Addr::UNSPECIFIED, address.port()).into())
        }
        bound => bound,
    }
}

/// Connections that have closed must not hold the port, but an id that is only bound must.
fn bind(socket: &Socket, address: SocketAddr) -> io::Result<()> {
    match socket.bind(&address.into()) {
        Err(cause) if cause.kind() == io::ErrorKind::AddrInUse => {
            socket.set_reuse_address(true)?;
            socket.bind(&address.into())
        }
        bound => bound,
    }
}

/// Starts to connect. The socket is writable once that has ended, either way.
pub(super) fn connect(socket: &Socket, mut to: SocketAddr) -> io::Result<()> {
    if let (IpAddr::V4(ip), true) = (to.ip(), socket.local_addr()?.is_ipv6()) {
        to.set_ip(ip.to_ipv6_mapped().into());
    }
    socket.set_reuse_address(true)?;
    match socket.connect(&to.into()) {
        Err(cause) if cause.raw_os_error() == Some(libc::EINPROGRESS) => Ok(()),
        started => started,
    }
}

pub(super) fn ip_address(address: &SockAddr) -> SocketAddr {
    address.as_socket().expect("a TCP socket has IP addresses")
}

/// Sends at once, and has the kernel give up on an idle connection whose host is silent for
/// `peer_timeout`. The kernel's limit for a busy one would also end a live peer whose window is closed.
pub(super) fn prepare_for_traffic(socket: &Socket, peer_timeout: Duration) -> io::Result<()> {
    const IDLE_INTERVALS: u64 = 3;
    // The kernel counts whole seconds, and has limits of its own.
    let interval = (peer_timeout.as_secs() / 10).clamp(1, 3600);
    let intervals = peer_timeout.div_duration_f64(Duration::from_secs(interval)).ceil() as u64;
    let probes = TcpKeepalive::new()
        .with_time(Duration::from_secs(IDLE_INTERVALS * interval))
        .with_interval(Duration::from_secs(interval))
        .with_retries(intervals.saturating_sub(IDLE_INTERVALS).clamp(1, 127) as u32);
    socket.set_tcp_nodelay(true)?;
    socket.set_tcp_keepalive(&probes)
}
