//! The one place that names the devices: which there are, and which serves an address.

use std::net::SocketAddr;
use std::sync::Arc;

#[cfg(feature = "hardware")]
use super::hardware;
use super::software::{self, shm, tcp};
use super::{Connector, Device, Reporter};
use crate::types::{Error, ErrorKind, Result, is_local, not_served, require_local};

/// The device for this host, where no adapter serves.
pub(crate) const FALLBACK: &str = shm::NAME;

const NO_ADAPTER: &str = "this host has no RDMA adapter";

pub(crate) fn adapter_names() -> Vec<String> {
    #[cfg(feature = "hardware")]
    return hardware::device_names();
    #[cfg(not(feature = "hardware"))]
    Vec::new()
}

/// The names of all devices: the adapters first, then the embedded ones (`ibv_get_device_list`).
pub fn device_names() -> Vec<String> {
    adapter_names().into_iter().chain([shm::NAME, tcp::NAME].map(str::to_owned)).collect()
}

/// Opens a device for good, by its name in any letter case. Returns its own spelling too.
pub(crate) fn open(name: &str) -> Result<(String, &'static dyn Device)> {
    let (name, names) = (name.trim(), device_names());
    let Some(name) = names.iter().find(|known| known.eq_ignore_ascii_case(name)) else {
        let detail = format!("there is no device {name:?}");
        return Err(Error::new(ErrorKind::NoDevice, "open device", detail)
            .with_remedy(format!("Choose from {}", names.join(", "))));
    };
    let device: &dyn Device = match Family::of(name) {
        #[cfg(feature = "hardware")]
        Family::Hardware => hardware::Device::get(name)?,
        Family::Shm => software::Device::open(&shm::MEDIUM)?,
        Family::Tcp => software::Device::open(&tcp::MEDIUM)?,
    };
    Ok((name.clone(), device))
}

/// A kind of device. Each has a connector of its own.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Family {
    #[cfg(feature = "hardware")]
    Hardware,
    Shm,
    /// Only ever chosen by name: it opens memory to the network, and would hide a broken fabric.
    Tcp,
}

impl Family {
    pub(crate) fn of(name: &str) -> Self {
        match name {
            tcp::NAME => Self::Tcp,
            #[cfg(feature = "hardware")]
            name if name != shm::NAME => Self::Hardware,
            _ => Self::Shm,
        }
    }

    /// Its device, if it has just one.
    pub(crate) fn device(self) -> Option<&'static str> {
        [shm::NAME, tcp::NAME].into_iter().find(|name| Self::of(name) == self)
    }

    /// Where an id listens when it binds `address`.
    pub(crate) fn for_binding(named: Option<&str>, address: SocketAddr) -> Result<Vec<Self>> {
        require_local("bind", "", address)?;
        Ok(match named {
            Some(name) => vec![Self::of(name)],
            None if address.ip().is_unspecified() => {
                Self::adapters().into_iter().chain([Self::Shm]).collect()
            }
            None => vec![Self::of(&local_device("bind", address)?)],
        })
    }

    pub(crate) fn for_destination(named: Option<&str>, address: SocketAddr) -> Result<Self> {
        match named {
            Some(name) => Ok(Self::of(name)),
            None if is_local("resolve address", address)? => {
                local_device("resolve address", address).map(|name| Self::of(&name))
            }
            None => Self::adapters().ok_or_else(|| not_served(NO_ADAPTER, address)),
        }
    }

    pub(crate) fn connector(self, reporter: &Arc<dyn Reporter>) -> Result<Box<dyn Connector>> {
        Ok(match self {
            #[cfg(feature = "hardware")]
            Self::Hardware => Box::new(hardware::Connector::new(reporter)?),
            Self::Shm => Box::new(software::Connector::<shm::Shm>::new(reporter)?),
            Self::Tcp => Box::new(software::Connector::<tcp::Tcp>::new(reporter)?),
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

/// The device that an id takes to reach `destination`, unless one is named.
pub(crate) fn device_for(destination: SocketAddr) -> Result<String> {
    const VERB: &str = "resolve address";
    if is_local(VERB, destination)? {
        return local_device(VERB, destination);
    }
    #[cfg(feature = "hardware")]
    if hardware::manages_connections() {
        let source = crate::os::source_for(destination).ok();
        let Some(name) = source.map(|it| hardware::owner(VERB, it)).transpose()?.flatten() else {
            let why = format!("the route to it leads through no adapter: {}", hardware::survey());
            return Err(not_served(&why, destination));
        };
        return Ok(name);
    }
    Err(not_served(NO_ADAPTER, destination))
}

#[cfg_attr(not(feature = "hardware"), expect(unused_variables))]
fn local_device(verb: &'static str, local: SocketAddr) -> Result<String> {
    #[cfg(feature = "hardware")]
    if let Some(name) = hardware::owner(verb, local)? {
        return Ok(name);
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
    Ok(FALLBACK.to_owned())
}
