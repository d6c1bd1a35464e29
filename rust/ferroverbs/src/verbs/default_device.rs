//! Which device a program gets that names none.

use std::sync::Once;

use super::Context;
use crate::os;
use crate::provider::registry;
use crate::types::{Capabilities, PortState, Result, settings};

impl Context {
    /// Opens the device that the `device` setting names. Otherwise it is the first adapter that opens and
    /// has reliable connections and an active port, by preference one with an address, or else `shm0`.
    pub fn open_default() -> Result<Self> {
        if let Some(name) = settings::device() {
            return Self::open(&name);
        }
        let (mut usable, mut unusable) = (Vec::new(), Vec::new());
        for name in &registry::adapter_names() {
            match open_usable(name) {
                Ok(adapter) => usable.push(adapter),
                Err(why) => unusable.push(format!("{name} {why}")),
            }
        }
        // Every Ethernet port has a link-local address, whether it is in use or not.
        let has_address =
            |adapter: &&Context| adapter.addresses().iter().any(|it| !os::is_link_local(it));
        match &usable[..] {
            [only] => Ok(*only),
            [first, ..] => Ok(*usable.iter().find(has_address).unwrap_or(first)),
            [] => {
                static WARNING: Once = Once::new();
                if !unusable.is_empty() {
                    let why = unusable.join("; ");
                    WARNING.call_once(|| tracing::warn!("the default device is shm0: {why}"));
                }
                Self::open(registry::FALLBACK)
            }
        }
    }
}

fn open_usable(name: &str) -> Result<Context, String> {
    let adapter = Context::open(name).map_err(|error| format!("cannot be opened ({error})"))?;
    let is_active = |port| {
        let state = adapter.query_port(port).map(|it| it.state);
        matches!(state, Ok(PortState::Active | PortState::ActiveDefer))
    };
    if !adapter.supports(Capabilities::RELIABLE_CONNECTIONS) {
        Err("has no reliable connections".to_owned())
    } else if !(1..=adapter.attributes().ports).any(is_active) {
        Err("has no active port".to_owned())
    } else {
        Ok(adapter)
    }
}
