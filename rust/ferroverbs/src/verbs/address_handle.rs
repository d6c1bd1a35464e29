//! Address handles.

use std::ffi::c_void;
use std::sync::Arc;

use super::{Context, ProtectionDomain};
use crate::provider;
use crate::types::{AddressVector, Capabilities, Error, LinkLayer, Result, at_most};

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
        check_path(address, VERB, self.context())?;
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

debug_by!(AddressHandle: as_raw);

pub(super) fn check_path(path: &AddressVector, verb: &'static str, context: Context) -> Result<()> {
    at_most(verb, "the service level", path.service_level.into(), 15)?;
    let port = context.query_port(path.port)?;
    match path.route {
        Some(route) => {
            at_most(verb, "the flow label", route.flow_label, (1 << 20) - 1)?;
            context.query_gid(path.port, route.source_index.into()).map(drop)
        }
        None if port.link_layer == LinkLayer::Ethernet => {
            Err(Error::invalid(verb, "an Ethernet port needs a global route")
                .with_remedy("Give the peer's GID and the index of the local one"))
        }
        None => Ok(()),
    }
}
