//! The addresses that users give, made regular.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};

use crate::{Error, Result};

/// Whether `address` is a wildcard or one of this host's.
pub(crate) fn is_local(mut address: SocketAddr) -> bool {
    address.set_port(0);
    let ip = address.ip();
    ip.is_loopback()
        || ip.is_unspecified()
        || (!ip.is_multicast() && UdpSocket::bind(address).is_ok())
}

/// Gives an IPv4 address that is written as IPv6 its plain form.
pub(crate) fn canonical(mut address: SocketAddr) -> SocketAddr {
    address.set_ip(address.ip().to_canonical());
    address
}

/// Puts both addresses in one family. As with sockets, a wildcard destination means this host.
pub(super) fn endpoints(
    verb: &'static str,
    source: Option<SocketAddr>,
    destination: SocketAddr,
) -> Result<(Option<SocketAddr>, SocketAddr)> {
    let (mut source, mut destination) = (source.map(canonical), canonical(destination));
    let (any, loopback): (IpAddr, IpAddr) = match destination {
        SocketAddr::V4(_) => (Ipv4Addr::UNSPECIFIED.into(), Ipv4Addr::LOCALHOST.into()),
        SocketAddr::V6(_) => (Ipv6Addr::UNSPECIFIED.into(), Ipv6Addr::LOCALHOST.into()),
    };
    if destination.ip().is_unspecified() {
        destination.set_ip(loopback);
    }
    match &mut source {
        Some(source) if source.ip().is_unspecified() => source.set_ip(any),
        Some(source) if source.is_ipv4() != destination.is_ipv4() => {
            return Err(Error::invalid(
                verb,
                format!("{source} and {destination} are of different families"),
            ));
        }
        Some(source) if !is_local(*source) => {
            let error = Error::invalid(
                verb,
                format!("the source {} is not an address of this host", source.ip()),
            );
            return Err(error.with_errno(libc::EADDRNOTAVAIL));
        }
        _ => {}
    }
    Ok((source, destination))
}
