//! Which adapter serves which of this host's addresses. Only the connection manager knows, and it answers
//! by letting an id bind.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::device::{Device, device_names};
use super::manager::{Id, manages_connections};
use crate::os;
use crate::types::{Capabilities, Error, ErrorKind, Result};

/// The adapter that has a local address. It is an error if that one cannot make connections.
pub(crate) fn owner(verb: &'static str, mut local: SocketAddr) -> Result<Option<String>> {
    if local.ip().is_loopback() || local.ip().is_unspecified() || !manages_connections() {
        return Ok(None);
    }
    local.set_port(0);
    let probe = Id::new(None)?;
    match probe.bind(local) {
        Ok(()) => probe.device_name().map(Some).ok_or_else(|| no_guid(verb).about(local.ip())),
        Err(_) => Ok(None),
    }
}

/// librdmacm gives an id on such an adapter no device, and older releases then follow that null pointer.
pub(super) fn no_guid(verb: &'static str) -> Error {
    let detail = "the adapter's node GUID is zero, so librdmacm cannot use it";
    Error::new(ErrorKind::NoDevice, verb, detail).with_remedy(
        "Give the virtual function a GUID or a MAC address, as with `ip link set PARENT vf N node_guid …` \
         or `… mac …`, and bind its driver again",
    )
}

pub(super) fn serves(adapter: &str, local: SocketAddr) -> bool {
    matches!(owner("bind", local), Ok(Some(owner)) if owner == adapter)
}

/// Each adapter with its addresses, for a message. A host may have thousands to try, and failures come
/// in runs, so the answer is kept for a while.
pub(crate) fn survey() -> String {
    const FRESH: Duration = Duration::from_secs(10);
    static LATEST: Mutex<Option<(Instant, String)>> = Mutex::new(None);
    let mut latest = LATEST.lock();
    latest.take_if(|(taken, _)| taken.elapsed() > FRESH);
    latest.get_or_insert_with(|| (Instant::now(), describe_adapters())).1.clone()
}

fn describe_adapters() -> String {
    let routable = os::host_addresses().into_iter().filter(|it| !os::is_link_local(&it.address));
    let served =
        Vec::from_iter(routable.filter_map(|it| Some((it, owner("bind", it.address).ok()??))));
    let describe = |name: String| {
        let own = served.iter().filter(|(_, owner)| *owner == name);
        let own = Vec::from_iter(own.map(|(it, _)| it.address.ip().to_string()));
        match Device::get(&name).map(|it| &it.attributes) {
            Err(_) => format!("{name} cannot be opened"),
            Ok(it) if !it.capabilities.contains(Capabilities::RELIABLE_CONNECTIONS) => {
                format!("{name} has no reliable connections")
            }
            Ok(it) if it.guid == 0 => format!("{name} has no node GUID"),
            Ok(_) if own.is_empty() => format!("{name} has no address"),
            Ok(_) => format!("{name} has {}", own.join(" and ")),
        }
    };
    Vec::from_iter(device_names().into_iter().map(describe)).join("; ")
}

/// The address from which an id must resolve `destination`, where the kernel's own choice will not do.
pub(super) fn source_for(
    destination: SocketAddr,
    named: Option<&str>,
) -> Result<Option<SocketAddr>> {
    const VERB: &str = "resolve address";
    let adapters = device_names();
    let lacks_guid = |name: &String| Device::get(name).is_ok_and(|it| it.attributes.guid == 0);
    let any_lacks_guid = adapters.iter().any(lacks_guid);
    if !any_lacks_guid && (adapters.len() == 1 || named.is_none()) {
        return Ok(None);
    } else if any_lacks_guid && destination.ip().is_loopback() {
        // The kernel would take any adapter for that.
        return Err(no_guid(VERB));
    }
    let Ok(routed) = os::source_for(destination) else { return Ok(None) };
    let chosen = owner(VERB, routed);
    // Of two adapters on one subnet, the routing table knows only the first.
    if let Some(named) = named
        && !matches!(&chosen, Ok(Some(chosen)) if chosen == named)
        && let Some(own) = os::host_addresses()
            .into_iter()
            .find(|own| own.shares_subnet(routed.ip()) && serves(named, own.address))
    {
        return Ok(Some(own.address));
    }
    chosen.map(|_| None)
}
