//! The addresses that users give, made regular.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV6};

use super::{During, Error, ErrorKind, Result};
use crate::os;

/// Whether `address` is a wildcard or one of this host's.
pub(crate) fn is_local(verb: &'static str, address: SocketAddr) -> Result<bool> {
    if address.ip().is_loopback() || address.ip().is_unspecified() {
        return Ok(true);
    }
    os::is_routed_locally(address).during(verb)
}

pub(crate) fn require_local(verb: &'static str, role: &str, address: SocketAddr) -> Result<()> {
    let detail = format_args!("{role}{} is not an address of this host", address.ip());
    let refusal = || Error::invalid(verb, detail).with_errno(libc::EADDRNOTAVAIL);
    is_local(verb, address)?.then_some(()).ok_or_else(refusal)
}

/// Gives an IPv4 address that is written as IPv6 its plain form, and keeps a scope only where it has
/// a meaning.
pub(crate) fn canonical(address: SocketAddr) -> SocketAddr {
    match address {
        SocketAddr::V6(six) if six.ip().is_unicast_link_local() => {
            SocketAddrV6::new(*six.ip(), six.port(), 0, six.scope_id()).into()
        }
        _ => SocketAddr::new(address.ip().to_canonical(), address.port()),
    }
}

/// An address as a user gave it, made canonical. Without its scope, a link-local one names no host.
pub(crate) fn checked(verb: &'static str, address: SocketAddr) -> Result<SocketAddr> {
    match address {
        SocketAddr::V6(six) if six.ip().is_unicast_link_local() && six.scope_id() == 0 => {
            Err(Error::invalid(verb, format!("{} is link-local, and has no scope", six.ip()))
                .with_remedy("Add its interface, as in fe80::1%2"))
        }
        _ => Ok(canonical(address)),
    }
}

/// `address` with its scope, and another port.
pub(crate) fn with_port(mut address: SocketAddr, port: u16) -> SocketAddr {
    address.set_port(port);
    address
}

/// Puts both addresses in one family. As with sockets, a wildcard destination means this host.
pub(crate) fn endpoints(
    verb: &'static str,
    source: Option<SocketAddr>,
    destination: SocketAddr,
) -> Result<(Option<SocketAddr>, SocketAddr)> {
    let (mut source, mut destination) =
        (source.map(|it| checked(verb, it)).transpose()?, checked(verb, destination)?);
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
            let detail = format!("{source} and {destination} are of different families");
            return Err(Error::invalid(verb, detail));
        }
        Some(source) => require_local(verb, "the source ", *source)?,
        None => {}
    }
    Ok((source, destination))
}

pub(crate) const REMEDY: &str = "Use an address that an RDMA adapter of this host reaches, or choose iWARP over TCP at both \
    ends with FERROVERBS_DEVICE=tcp0 (in Java also -Dferroverbs.device=tcp0)";

pub(crate) fn not_served(why: &str, address: SocketAddr) -> Error {
    let detail = format!("{address} is on another host, and {why}");
    Error::new(ErrorKind::NoDevice, "resolve address", detail).with_remedy(REMEDY)
}
