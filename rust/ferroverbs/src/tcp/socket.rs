//! TCP sockets as `tcp0` needs them. No call blocks.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::time::Duration;

use socket2::{Domain, SockAddr, Socket, TcpKeepalive, Type};

pub(super) fn open(address: SocketAddr) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    Ok(socket)
}

/// Connections that have closed must not hold the port, but an id that is only bound must.
pub(super) fn bind(socket: &Socket, address: SocketAddr) -> io::Result<()> {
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

/// The address of this host that the routing table picks for `destination`. Nothing is sent.
pub(super) fn source_for(destination: SocketAddr) -> io::Result<SocketAddr> {
    let any: IpAddr = match destination {
        SocketAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
        SocketAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
    };
    let probe = UdpSocket::bind((any, 0))?;
    probe.connect(destination)?;
    let mut source = probe.local_addr()?;
    source.set_port(0);
    Ok(source)
}

pub(super) fn set_type_of_service(socket: &Socket, value: u8) -> io::Result<()> {
    if socket.local_addr()?.is_ipv6() {
        socket.set_tclass_v6(value.into())?;
    }
    socket.set_tos_v4(value.into())
}

/// Sends at once, and has the kernel give up on a silent peer within `peer_timeout`.
pub(super) fn prepare_for_traffic(socket: &Socket, peer_timeout: Duration) -> io::Result<()> {
    const SECOND: Duration = Duration::from_secs(1);
    const LONGEST_PROBE_INTERVAL: Duration = Duration::from_secs(3600);
    const LONGEST_TIMEOUT: Duration = Duration::from_millis(i32::MAX as u64);
    // The kernel looks only when a probe is due, and its timers run late, so it gets less than all.
    let interval = (peer_timeout / 10).clamp(SECOND, LONGEST_PROBE_INTERVAL);
    let patience = (peer_timeout / 4 * 3).clamp(Duration::from_millis(1), LONGEST_TIMEOUT);
    socket.set_tcp_nodelay(true)?;
    socket
        .set_tcp_keepalive(&TcpKeepalive::new().with_time(interval * 3).with_interval(interval))?;
    socket.set_tcp_user_timeout(Some(patience))
}
