//! Finding and opening devices.

use std::net::SocketAddr;
use std::sync::OnceLock;

use parking_lot::Mutex;

use crate::provider::{self, registry};
use crate::types::{
    AsyncEvents, Capabilities, DeviceAttributes, Error, ErrorKind, Gid, GidEntry, PortAttributes,
    Result,
};

/// An open device (`ibv_context`). A process has one for each device, and it stays open.
///
/// `Copy`, `Send` and `Sync`.
#[derive(Clone, Copy)]
pub struct Context(&'static Opened);

struct Opened {
    name: String,
    device: &'static dyn provider::Device,
    lasting_watch: OnceLock<EventWatch>,
}

/// A device's events, which come at least while this lasts.
#[doc(hidden)]
pub struct EventWatch {
    pub events: &'static AsyncEvents,
    _lease: Option<crate::os::Lease>,
}

impl Context {
    /// Opens the device with this name, in any letter case.
    pub fn open(name: &str) -> Result<Self> {
        static OPEN: Mutex<Vec<Context>> = Mutex::new(Vec::new());
        let mut open = OPEN.lock();
        if let Some(context) = open.iter().find(|it| it.name().eq_ignore_ascii_case(name.trim())) {
            return Ok(*context);
        }
        let (name, device) = registry::open(name)?;
        tracing::debug!("opened {name}");
        device.events().close_at_unload();
        let context =
            Self(Box::leak(Box::new(Opened { name, device, lasting_watch: OnceLock::new() })));
        open.push(context);
        Ok(context)
    }

    /// The device's name.
    pub fn name(&self) -> &'static str {
        &self.0.name
    }

    /// What the device can do, and its limits (`ibv_query_device`).
    pub fn attributes(&self) -> &'static DeviceAttributes {
        self.0.device.attributes()
    }

    /// Whether the device has all of `capabilities`.
    pub fn supports(&self, capabilities: Capabilities) -> bool {
        self.attributes().capabilities.contains(capabilities)
    }

    /// The present state of a port, counted from 1 (`ibv_query_port`).
    pub fn query_port(&self, port: u8) -> Result<PortAttributes> {
        let ports = self.attributes().ports;
        if !(1..=ports).contains(&port) {
            let detail = format!("{} has ports 1 to {ports}, not {port}", self.name());
            return Err(Error::invalid("query port", detail));
        }
        self.0.device.query_port(port)
    }

    /// One entry of a port's address table, all zero if it is unused (`ibv_query_gid`).
    pub fn query_gid(&self, port: u8, index: u32) -> Result<Gid> {
        let entries = self.query_port(port)?.gid_table_len;
        if index >= entries {
            let detail = format!("index {index} is beyond port {port}'s table of {entries}");
            return Err(Error::invalid("query GID", detail));
        }
        self.0.device.query_gid(port, index)
    }

    /// As [`query_gid`](Self::query_gid), with what tells entries of one address apart (`ibv_query_gid_ex`).
    pub fn query_gid_entry(&self, port: u8, index: u32) -> Result<GidEntry> {
        let gid = self.query_gid(port, index)?;
        let (kind, interface) = self.0.device.describe_gid(port, index);
        Ok(GidEntry { gid, kind, interface })
    }

    /// The addresses of this host's interfaces that connection ids can use on it. IPv4 comes first, and
    /// each port is zero.
    pub fn addresses(&self) -> Vec<SocketAddr> {
        self.0.device.addresses()
    }

    /// How many bytes this process may pin in all, for regions and queues. `None` if it has no limit, or
    /// the device pins nothing.
    pub fn locked_memory_limit(&self) -> Option<u64> {
        let held = || rustix::thread::capabilities(None).map(|it| it.effective);
        let is_exempt = self.supports(Capabilities::EMBEDDED)
            || held().is_ok_and(|it| it.contains(rustix::thread::CapabilitySet::IPC_LOCK));
        rustix::process::getrlimit(rustix::process::Resource::Memlock)
            .current
            .filter(|_| !is_exempt)
    }

    /// The device's events that belong to no request.
    pub fn async_events(&self) -> &'static AsyncEvents {
        match self.watch_events() {
            Ok(watch) => drop(self.0.lasting_watch.set(watch)),
            Err(error) => tracing::error!("{error}"),
        }
        self.0.device.events()
    }

    /// As `async_events`, but keeps the background thread running only while the result lives.
    #[doc(hidden)]
    pub fn watch_events(&self) -> Result<EventWatch> {
        Ok(EventWatch { events: self.0.device.events(), _lease: self.0.device.watch_events()? })
    }

    pub(crate) fn device(&self) -> &'static dyn provider::Device {
        self.0.device
    }

    pub(crate) fn require(
        &self,
        verb: &'static str,
        needed: Capabilities,
        feature: &str,
    ) -> Result<()> {
        let refusal = || Error::unsupported(verb, self.name(), feature);
        self.supports(needed).then_some(()).ok_or_else(refusal)
    }

    /// Refuses a `part` that was made on another device.
    pub(crate) fn require_own(&self, verb: &'static str, part: &str, owner: Context) -> Result<()> {
        if owner != *self {
            let detail = format!("the {part} belongs to {}, not to {}", owner.name(), self.name());
            return Err(Error::new(ErrorKind::Foreign, verb, detail));
        }
        Ok(())
    }
}

impl PartialEq for Context {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Eq for Context {}

debug_by!(Context: name);
