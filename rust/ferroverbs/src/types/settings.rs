//! Process-wide settings.
//!
//! A setting such as `peer.timeout` takes its value from [`set`], or else from the environment
//! variable `FERROVERBS_PEER_TIMEOUT`. Letter case and surrounding spaces do not matter, and an
//! empty value counts as unset. A change affects the ids and queue pairs created after it.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::time::Duration;

use parking_lot::Mutex;

use super::{Error, Result};

const VERB: &str = "read settings";
const DEVICE: &str = "device";
const PEER_TIMEOUT: &str = "peer.timeout";
const TCP_CRC: &str = "tcp.crc";
const TCP_HOLD_BUDGET: &str = "tcp.hold.budget";
const TCP_PORT_OFFSET: &str = "tcp.port.offset";

/// The names that [`set`] accepts.
pub const NAMES: &[&str] = &[DEVICE, PEER_TIMEOUT, TCP_CRC, TCP_HOLD_BUDGET, TCP_PORT_OFFSET];

static OVERRIDES: Mutex<BTreeMap<&str, String>> = Mutex::new(BTreeMap::new());

/// Overrides the environment's value for one setting. An empty `value` removes the override.
pub fn set(name: &str, value: &str) -> Result<()> {
    let Some(name) = NAMES.iter().find(|known| known.eq_ignore_ascii_case(name.trim())) else {
        return Err(Error::invalid("change settings", format!("there is no setting {name:?}"))
            .with_remedy(format!("Choose from {}", NAMES.join(", "))));
    };
    match value.trim() {
        "" => OVERRIDES.lock().remove(name),
        value => OVERRIDES.lock().insert(name, value.to_owned()),
    };
    Ok(())
}

/// The device that every connection id uses unless code names another.
pub fn device() -> Option<String> {
    text(DEVICE)
}

/// How long an embedded device waits for a peer that does not answer.
pub(crate) fn peer_timeout() -> Result<Duration> {
    let timeout = parsed(PEER_TIMEOUT, "a time such as 30s or 500ms", positive_duration)?;
    Ok(timeout.unwrap_or(Duration::from_secs(30)))
}

/// Whether `tcp0` asks for a CRC on every frame.
pub(crate) fn tcp_crc() -> Result<bool> {
    let switch = |text: &str| match text {
        "on" | "true" | "yes" | "1" => Ok(true),
        "off" | "false" | "no" | "0" => Ok(false),
        _ => Err("that is neither on nor off"),
    };
    Ok(parsed(TCP_CRC, "on or off", switch)?.unwrap_or(false))
}

/// How many bytes a `tcp0` connection holds while a send waits for its receive.
pub(crate) fn tcp_hold_budget() -> Result<usize> {
    let size = |text: &str| parse_size::Config::new().with_binary().parse_size(text);
    let bytes = parsed(TCP_HOLD_BUDGET, "a size such as 64k or 4MiB", size)?.unwrap_or(4 << 20);
    Ok(bytes.try_into().unwrap_or(usize::MAX))
}

/// What `tcp0` adds to a port's number to get TCP's.
pub(crate) fn tcp_port_offset() -> Result<i32> {
    let offset = |text: &str| match text.parse() {
        Ok(offset @ -65_534..=65_534) => Ok(offset),
        _ => Err("that is no distance between two ports"),
    };
    Ok(parsed(TCP_PORT_OFFSET, "a whole number from -65534 to 65534", offset)?.unwrap_or(0))
}

fn positive_duration(text: &str) -> Result<Duration, String> {
    match humantime::parse_duration(text) {
        Ok(Duration::ZERO) => Err("it must be above zero".to_owned()),
        parsed => parsed.map_err(|cause| cause.to_string()),
    }
}

fn variable(name: &str) -> String {
    format!("FERROVERBS_{}", name.replace('.', "_").to_uppercase())
}

fn text(name: &str) -> Option<String> {
    let from_environment =
        || Some(std::env::var_os(variable(name))?.to_string_lossy().into_owned());
    let value = OVERRIDES.lock().get(name).cloned().or_else(from_environment)?;
    Some(value.trim().to_lowercase()).filter(|value| !value.is_empty())
}

fn parsed<T, E: Display>(
    name: &str,
    expected: &str,
    parse: impl Fn(&str) -> Result<T, E>,
) -> Result<Option<T>> {
    let Some(value) = text(name) else { return Ok(None) };
    parse(&value).map(Some).map_err(|cause| {
        Error::invalid(VERB, format!("{name} ({}) is {value:?}: {cause}", variable(name)))
            .with_remedy(format!("Give {expected}"))
    })
}
