//! Ports. Each is the name of a socket, so the kernel keeps it unique and frees it with its process.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use super::socket::{Socket, namespace};

const FIRST_EPHEMERAL: u16 = 32768;

fn name(address: SocketAddr) -> String {
    format!("port/{}", SocketAddr::new(address.ip(), address.port()))
}

/// Binds `socket` to `address`, choosing a port if that is 0.
///
/// The kernel knows only equal names. `thorough` also looks for wildcards that overlap, which is
/// too slow for every client.
pub(super) fn bind(socket: &Socket, address: SocketAddr, thorough: bool) -> io::Result<SocketAddr> {
    let taken = if thorough { taken() } else { Vec::new() };
    let free_name = |address: SocketAddr| match taken.iter().any(|other| overlap(address, *other)) {
        true => Err(rustix::io::Errno::ADDRINUSE.into()),
        false => Ok(name(address)),
    };
    if address.port() != 0 {
        return socket.bind(&free_name(address)?).map(|()| address);
    }
    let with_port = |random: u32| SocketAddr::new(address.ip(), random as u16 | FIRST_EPHEMERAL);
    socket.bind_any(|random| free_name(with_port(random))).map(with_port)
}

/// Connects to the listener for `address`, and returns whether there is one.
pub(super) fn connect(socket: &Socket, address: SocketAddr) -> io::Result<bool> {
    let candidates = [address.ip(), Ipv4Addr::UNSPECIFIED.into(), Ipv6Addr::UNSPECIFIED.into()];
    for ip in candidates.into_iter().filter(|ip| covers(*ip, address.ip())) {
        if socket.connect(&name(SocketAddr::new(ip, address.port())))? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// As with sockets, the IPv6 wildcard covers IPv4 too.
fn covers(bound: IpAddr, ip: IpAddr) -> bool {
    bound == ip || (bound.is_unspecified() && (bound.is_ipv6() || ip.is_ipv4()))
}

fn overlap(one: SocketAddr, other: SocketAddr) -> bool {
    one.port() == other.port() && (covers(one.ip(), other.ip()) || covers(other.ip(), one.ip()))
}

/// The addresses that are bound or listened on. Accepted sockets show their listener's name, so
/// connected ones are left out.
fn taken() -> Vec<SocketAddr> {
    const UNCONNECTED: &str = "01";
    let prefix = format!("@{}port/", namespace());
    let table = std::fs::read("/proc/net/unix").unwrap_or_default();
    let address = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, _, _, _, _, UNCONNECTED, _, name] => name.strip_prefix(&prefix)?.parse().ok(),
        _ => None,
    };
    String::from_utf8_lossy(&table).lines().filter_map(address).collect()
}
