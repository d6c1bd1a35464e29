//! The addresses of this host's interfaces.

use std::net::{IpAddr, SocketAddr, SocketAddrV6};

use if_addrs::{IfAddr, Interface};

#[derive(Clone, Copy)]
pub(crate) struct HostAddress {
    /// With no port, and with a scope if it is link-local.
    pub(crate) address: SocketAddr,
    #[cfg_attr(not(feature = "hardware"), expect(dead_code))]
    prefix_len: u8,
}

/// IPv4 comes first. There are none where a sandbox hides them.
pub(crate) fn host_addresses() -> Vec<HostAddress> {
    let describe = |Interface { addr, index, .. }| match addr {
        IfAddr::V4(it) => HostAddress { address: (it.ip, 0).into(), prefix_len: it.prefixlen },
        IfAddr::V6(it) => {
            let scope = index.filter(|_| it.ip.is_unicast_link_local()).unwrap_or(0);
            let address = SocketAddrV6::new(it.ip, 0, 0, scope).into();
            HostAddress { address, prefix_len: it.prefixlen }
        }
    };
    let mut all = Vec::from_iter(if_addrs::get_if_addrs().into_iter().flatten().map(describe));
    all.sort_by_key(|it| (it.address.is_ipv6(), is_link_local(&it.address)));
    all
}

pub(crate) fn is_link_local(address: &SocketAddr) -> bool {
    matches!(address.ip(), IpAddr::V6(ip) if ip.is_unicast_link_local())
}

impl HostAddress {
    /// A link-local address belongs to its own interface alone.
    #[cfg(feature = "hardware")]
    pub(crate) fn shares_subnet(&self, other: IpAddr) -> bool {
        use IpAddr::{V4, V6};
        let common_bits = match (self.address.ip(), other) {
            (V4(own), V4(other)) => (own.to_bits() ^ other.to_bits()).leading_zeros(),
            (V6(own), V6(other)) => (own.to_bits() ^ other.to_bits()).leading_zeros(),
            _ => return false,
        };
        !is_link_local(&self.address) && common_bits >= self.prefix_len.into()
    }
}
