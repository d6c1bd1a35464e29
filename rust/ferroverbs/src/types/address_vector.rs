//! Paths to remote ports.

use super::Gid;

/// The way to a remote port (`ibv_ah_attr`).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct AddressVector {
    /// The local port to leave by.
    pub port: u8,
    /// The remote port's InfiniBand local identifier.
    pub lid: u16,
    /// The service level, from 0 to 15.
    pub service_level: u8,
    /// The global route. Ethernet needs one.
    pub route: Option<GlobalRoute>,
}

/// The part of an [`AddressVector`] that crosses subnets (`ibv_global_route`).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GlobalRoute {
    /// The remote port's address.
    pub destination: Gid,
    /// Which of the local port's addresses to send from.
    pub source_index: u8,
    /// How many routers a packet may pass.
    pub hop_limit: u8,
    /// The traffic class.
    pub traffic_class: u8,
    /// The flow label, of 20 bits.
    pub flow_label: u32,
}

impl GlobalRoute {
    /// A route to `destination` with a hop limit of 64.
    pub fn new(destination: Gid, source_index: u8) -> Self {
        Self { destination, source_index, hop_limit: 64, traffic_class: 0, flow_label: 0 }
    }
}

impl AddressVector {
    /// The way from `port` to the port with local identifier `lid`, along `route` if there is one.
    pub fn new(port: u8, lid: u16, route: Option<GlobalRoute>) -> Self {
        Self { port, lid, service_level: 0, route }
    }
}
