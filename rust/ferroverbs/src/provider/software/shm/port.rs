//! Ports. Each is the name of a socket, so the kernel keeps it unique and frees it with its process.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};

use super::socket::{Socket, namespace};
use crate::types::with_port;

const FIRST_EPHEMERAL: u16 = 32768;

/// Either wildcard covers IPv4 and IPv6, so the two have one name.
fn name(address: SocketAddr) -> String {
    format!("port/{}", if address.ip().is_unspecified() { wildcard(address) } else { address })
}

fn wildcard(address: SocketAddr) -> SocketAddr {
    (Ipv4Addr::UNSPECIFIED, address.port()).into()
}

/// Opens a socket at `address`, choosing a port if that is 0.
///
/// The kernel knows only equal names. `thorough` also looks for wildcards that overlap, which is
/// too slow for every client.
pub(super) fn bind(address: SocketAddr, thorough: bool) -> io::Result<(Socket, SocketAddr)> {
    let socket = Socket::new()?;
    let taken = if thorough { taken() } else { Vec::new() };
    let free_name = |address: SocketAddr| match taken.iter().any(|other| overlap(address, *other)) {
        true => Err(rustix::io::Errno::ADDRINUSE.into()),
        false => Ok(name(address)),
    };
    if address.port() != 0 {
        return socket.bind(&free_name(address)?).map(|()| (socket, address));
    }
    let ephemeral = |random: u32| with_port(address, random as u16 | FIRST_EPHEMERAL);
    socket.bind_any(|random| free_name(ephemeral(random))).map(|it| (socket, ephemeral(it)))
}

/// Connects to the listener for `address`, and returns whether there is one.
pub(super) fn connect(socket: &Socket, address: SocketAddr) -> io::Result<bool> {
    Ok(socket.connect(&name(address))? || socket.connect(&name(wildcard(address)))?)
}

fn overlap(one: SocketAddr, other: SocketAddr) -> bool {
    let has_wildcard = one.ip().is_unspecified() || other.ip().is_unspecified();
    one == other || (has_wildcard && one.port() == other.port())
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
