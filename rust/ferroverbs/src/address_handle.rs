//! Paths to remote ports.

use std::ffi::c_void;
use std::fmt;
use std::sync::Arc;

use crate::error::at_most;
use crate::{Capabilities, Context, Error, Gid, LinkLayer, ProtectionDomain, Result, provider};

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

    pub(crate) fn check(&self, verb: &'static str, context: Context) -> Result<()> {
        at_most(verb, "the service level", self.service_level.into(), 15)?;
        let port = context.query_port(self.port)?;
        match self.route {
            Some(route) => {
                at_most(verb, "the flow label", route.flow_label, (1 << 20) - 1)?;
                context.query_gid(self.port, route.source_index.into()).map(drop)
            }
            None if port.link_layer == LinkLayer::Ethernet => {
                Err(Error::invalid(verb, "an Ethernet port needs a global route")
                    .with_remedy("Give the peer's GID and the index of the local one"))
            }
            None => Ok(()),
        }
    }
}

/// A prepared destination for datagrams (`ibv_ah`).
///
/// Clones refer to the same handle. `Send` and `Sync`.
#[derive(Clone)]
pub struct AddressHandle(Arc<Handle>);

struct Handle {
    provider: Box<dyn provider::AddressHandle>,
    domain: ProtectionDomain,
}

impl ProtectionDomain {
    /// Prepares a destination for datagrams (`ibv_create_ah`).
    pub fn create_address_handle(&self, address: &AddressVector) -> Result<AddressHandle> {
        const VERB: &str = "create address handle";
        self.context().require(VERB, Capabilities::DATAGRAMS, "an address handle")?;
        address.check(VERB, self.context())?;
        let provider = self.provider().create_address_handle(address)?;
        Ok(AddressHandle(Arc::new(Handle { provider, domain: self.clone() })))
    }
}

impl AddressHandle {
    /// The domain that it belongs to.
    pub fn domain(&self) -> &ProtectionDomain {
        &self.0.domain
    }

    /// The `ibv_ah` pointer, for a [`raw::DatagramTarget`](crate::raw::DatagramTarget).
    pub fn as_raw(&self) -> *mut c_void {
        self.0.provider.as_raw()
    }
}

impl fmt::Debug for AddressHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("AddressHandle").field(&self.as_raw()).finish()
    }
}
