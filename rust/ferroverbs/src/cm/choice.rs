//! Which kind of device an id takes.

use std::net::SocketAddr;
use std::sync::Arc;

use super::address::endpoints;
use super::{Reporter, is_local};
#[cfg(feature = "hardware")]
use crate::hardware;
use crate::provider::Connector;
use crate::{Context, Error, ErrorKind, Result, settings, shm, tcp};

pub(crate) const REMEDY: &str = "Use an address that an RDMA adapter of this host reaches, or choose iWARP over TCP at both \
    ends with FERROVERBS_DEVICE=tcp0 (in Java also -Dferroverbs.device=tcp0)";

const NO_ADAPTER: &str = "this host has no RDMA adapter";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Family {
    #[cfg(feature = "hardware")]
    Hardware,
    Shm,
    /// Only ever chosen by name: it opens memory to the network, and would hide a broken fabric.
    Tcp,
}

impl Family {
    pub(super) fn of(context: Context) -> Self {
        match context.name() {
            tcp::NAME => Self::Tcp,
            #[cfg(feature = "hardware")]
            name if name != shm::NAME => Self::Hardware,
            _ => Self::Shm,
        }
    }

    /// Where an id listens when it binds `address`.
    pub(super) fn for_binding(named: Option<Context>, address: SocketAddr) -> Result<Vec<Self>> {
        if !is_local("bind", address)? {
            let error =
                Error::invalid("bind", format!("{} is not an address of this host", address.ip()));
            return Err(error.with_errno(libc::EADDRNOTAVAIL));
        }
        Ok(match named {
            Some(context) => vec![Self::of(context)],
            None if address.ip().is_unspecified() => {
                Self::adapters().into_iter().chain([Self::Shm]).collect()
            }
            None => vec![Self::of(local_device("bind", address)?)],
        })
    }

    pub(super) fn for_destination(named: Option<Context>, address: SocketAddr) -> Result<Self> {
        match named {
            Some(context) => Ok(Self::of(context)),
            None if is_local("resolve address", address)? => {
                local_device("resolve address", address).map(Self::of)
            }
            None => Self::adapters().ok_or_else(|| not_served(NO_ADAPTER, address)),
        }
    }

    pub(super) fn connector(self, reporter: &Arc<Reporter>) -> Result<Box<dyn Connector>> {
        Ok(match self {
            #[cfg(feature = "hardware")]
            Self::Hardware => Box::new(hardware::Connector::new(reporter)?),
            Self::Shm => Box::new(shm::Connector::new(reporter)?),
            Self::Tcp => Box::new(tcp::Connector::new(reporter)?),
        })
    }

    fn adapters() -> Option<Self> {
        #[cfg(feature = "hardware")]
        if hardware::manages_connections() {
            return Some(Self::Hardware);
        }
        None
    }
}

/// The device that an id which names none would take to reach `destination`. Nothing is sent.
pub fn device_for(destination: SocketAddr) -> Result<Context> {
    const VERB: &str = "resolve address";
    let (_, destination) = endpoints(VERB, None, destination)?;
    if let Some(name) = settings::device() {
        return Context::open(&name);
    } else if is_local(VERB, destination)? {
        return local_device(VERB, destination);
    }
    #[cfg(feature = "hardware")]
    if hardware::manages_connections() {
        let source = crate::os::source_for(destination).ok();
        let Some(name) = source.map(|it| hardware::owner(VERB, it)).transpose()?.flatten() else {
            let why = format!("the route to it leads through no adapter: {}", hardware::survey());
            return Err(not_served(&why, destination));
        };
        return Context::open(&name);
    }
    Err(not_served(NO_ADAPTER, destination))
}

#[cfg_attr(not(feature = "hardware"), expect(unused_variables))]
fn local_device(verb: &'static str, local: SocketAddr) -> Result<Context> {
    #[cfg(feature = "hardware")]
    if let Some(name) = hardware::owner(verb, local)? {
        return Context::open(&name);
    } else if !local.ip().is_loopback() && hardware::manages_connections() {
        static WARNED: parking_lot::Mutex<Vec<std::net::IpAddr>> =
            parking_lot::Mutex::new(Vec::new());
        let mut warned = WARNED.lock();
        if !warned.contains(&local.ip()) {
            warned.push(local.ip());
            let (ip, adapters) = (local.ip(), hardware::survey());
            tracing::warn!(
                "no adapter has {ip}, so it gets shm0, which no other host reaches: {adapters}"
            );
        }
    }
    Context::open(shm::NAME)
}

pub(crate) fn not_served(why: &str, address: SocketAddr) -> Error {
    let detail = format!("{address} is on another host, and {why}");
    Error::new(ErrorKind::NoDevice, "resolve address", detail).with_remedy(REMEDY)
}
