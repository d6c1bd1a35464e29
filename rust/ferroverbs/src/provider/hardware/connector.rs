//! Connection ids on an adapter.

use std::ffi::c_int;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::ptr::{from_mut, null, null_mut};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use rdma_sys as sys;
use socket2::SockAddr;

use super::addresses::{no_guid, owner, source_for, survey};
use super::manager::{Id, allows};
use super::queue_pair::QueuePair;
use super::{blank, check};
use crate::provider::{self, QueuePairPlan, Reporter, own};
use crate::types::{
    ConnectionParameters, Error, ErrorKind, EventKind, REMEDY, Report, Result, with_port,
};

/// From `rdma_cma.h`: the level of an id's own options, three of them, and "the device's maximum".
const OPTION_ID: c_int = 0;
const TYPE_OF_SERVICE: c_int = 0;
const REUSE_ADDRESS: c_int = 1;
const ONE_FAMILY: c_int = 2;
const MAXIMUM_DEPTH: u8 = 0xff;

fn milliseconds(timeout: Duration) -> c_int {
    timeout.as_millis().clamp(1, c_int::MAX as u128) as c_int
}

pub(crate) struct Connector {
    id: Arc<Id>,
    reporter: Arc<dyn Reporter>,
    /// A request that was neither accepted nor rejected.
    unanswered: AtomicBool,
    /// While it is bound to a wildcard: an id for the other family's. Not every driver can listen for
    /// both on one.
    twin: Mutex<Option<Box<Self>>>,
}

impl Connector {
    pub(crate) fn new(reporter: &Arc<dyn Reporter>) -> Result<Self> {
        Ok(Self::with(Id::new(Some(Arc::downgrade(reporter)))?, reporter, false))
    }

    pub(super) fn requested(id: Id, reporter: &Arc<dyn Reporter>) -> Self {
        Self::with(id, reporter, true)
    }

    fn with(id: Id, reporter: &Arc<dyn Reporter>, unanswered: bool) -> Self {
        let (id, reporter) = (Arc::new(id), Arc::clone(reporter));
        Self { id, reporter, unanswered: unanswered.into(), twin: Mutex::new(None) }
    }

    fn bind_one_family(&self, address: SocketAddr) -> Result<()> {
        if address.ip().is_unspecified() {
            self.set_option("bind", ONE_FAMILY, 1 as c_int)?;
        }
        // The address is known to be this host's. The kernel answers so when a wildcard holds the port.
        self.id.bind(address).map_err(|error| match error.errno() {
            libc::ENODEV => self.lacks_address(),
            libc::EADDRNOTAVAIL if address.port() != 0 => {
                Error::system("bind", rustix::io::Errno::ADDRINUSE)
            }
            _ => error,
        })
    }

    fn lacks_address(&self) -> Error {
        let device = self.reporter.named_device().unwrap_or("the adapter");
        let detail =
            format!("{device} does not have that address. Of this host's adapters, {}", survey());
        Error::new(ErrorKind::NoDevice, "bind", detail)
    }

    fn bind_twin(&self, own: SocketAddr) -> Result<()> {
        let other: IpAddr =
            if own.is_ipv4() { Ipv6Addr::UNSPECIFIED.into() } else { Ipv4Addr::UNSPECIFIED.into() };
        let twin = Self::new(&self.reporter)?;
        twin.bind_one_family(SocketAddr::new(other, own.port()))?;
        *self.twin.lock() = Some(Box::new(twin));
        Ok(())
    }

    fn set_option<T>(&self, verb: &'static str, option: c_int, mut value: T) -> Result<()> {
        let value = from_mut(&mut value).cast();
        // SAFETY: the value is as long as is claimed.
        let set =
            |id| unsafe { sys::rdma_set_option(id, OPTION_ID, option, value, size_of::<T>()) };
        self.id.call(verb, set)
    }

    fn shake_hands(
        &self,
        verb: &'static str,
        parameters: &ConnectionParameters,
        call: unsafe extern "C" fn(*mut sys::rdma_cm_id, *mut sys::rdma_conn_param) -> c_int,
    ) -> Result<()> {
        // SAFETY: the structure is plain data.
        let mut native: sys::rdma_conn_param = unsafe { blank() };
        native.responder_resources = parameters.responder_resources.unwrap_or(MAXIMUM_DEPTH);
        native.initiator_depth = parameters.initiator_depth.unwrap_or(MAXIMUM_DEPTH);
        (native.retry_count, native.rnr_retry_count) =
            (parameters.retry_count, parameters.rnr_retry_count);
        native.private_data = parameters.private_data.as_ptr().cast();
        native.private_data_len = parameters.private_data.len() as u8;
        // SAFETY: the id has a device, and the private data is copied before the call returns.
        self.id.with(|id| unsafe {
            if (*id).qp.is_null() {
                return Err(Error::wrong_state(verb, "the id's queue pair was destroyed"));
            }
            check(verb, call(id, &mut native))
        })
    }
}

impl provider::Connector for Connector {
    fn device_name(&self) -> Option<String> {
        self.id.device_name()
    }

    fn local_address(&self) -> Option<SocketAddr> {
        self.id.local_address()
    }

    fn bind(&self, address: SocketAddr) -> Result<()> {
        self.bind_one_family(address)?;
        if address.ip().is_unspecified() {
            return self.bind_twin(self.id.local_address().unwrap_or(address));
        }
        match self.id.device_name() {
            None if !address.ip().is_loopback() => Err(no_guid("bind")),
            device if !allows(&*self.reporter, device.as_deref()) => Err(self.lacks_address()),
            _ => Ok(()),
        }
    }

    fn listen(&self, backlog: u32) -> Result<()> {
        let length = backlog.min(c_int::MAX as u32) as c_int;
        // SAFETY: the id is bound.
        self.id.call("listen", |id| unsafe { sys::rdma_listen(id, length) })?;
        match self.twin.lock().as_ref().map_or(Ok(()), |twin| twin.listen(backlog)) {
            // An iWARP driver listens on a socket, and the kernel may have no IPv6.
            Err(error) if error.errno() == libc::EAFNOSUPPORT => Ok(()),
            listening => listening,
        }
    }

    fn resolve_address(
        &self,
        source: Option<SocketAddr>,
        destination: SocketAddr,
        timeout: Duration,
    ) -> Result<()> {
        const VERB: &str = "resolve address";
        *self.twin.lock() = None;
        let is_specific = |it: &SocketAddr| !it.ip().is_unspecified();
        let source = match (source, self.id.local_address()) {
            (Some(source), _) if is_specific(&source) => {
                owner(VERB, source).map(|_| Some(source))?
            }
            (_, Some(bound)) if is_specific(&bound) => source,
            (_, bound) => {
                let own = source_for(destination, self.reporter.named_device())?
                    .filter(|_| bound.is_none());
                own.map(|own| with_port(own, source.map_or(0, |it| it.port()))).or(source)
            }
        };
        // A rejected id keeps its port until it is destroyed, and programs retry before that.
        if source.is_some_and(|source| source.port() != 0) {
            self.set_option(VERB, REUSE_ADDRESS, 1 as c_int)?;
        }
        let (from, to) = (source.map(SockAddr::from), SockAddr::from(destination));
        let from = from.as_ref().map_or(null_mut(), |from| from.as_ptr().cast_mut().cast());
        // SAFETY: the addresses are only read.
        let resolve = |id| unsafe {
            sys::rdma_resolve_addr(id, from, to.as_ptr().cast_mut().cast(), milliseconds(timeout))
        };
        self.id.call(VERB, resolve).map_err(|error| match error.errno() {
            libc::EADDRINUSE => error.about(source.unwrap_or(destination)),
            _ => {
                let remedy = format!("Of this host's adapters, {}. {}", survey(), REMEDY);
                error.about(destination).with_remedy(remedy)
            }
        })
    }

    fn resolve_route(&self, timeout: Duration) -> Result<()> {
        // SAFETY: the id has resolved its address.
        let resolve = |id| unsafe { sys::rdma_resolve_route(id, milliseconds(timeout)) };
        self.id.call("resolve route", resolve)
    }

    fn set_type_of_service(&self, value: u8) -> Result<()> {
        self.twin.lock().iter().try_for_each(|twin| twin.set_type_of_service(value))?;
        self.set_option("set type of service", TYPE_OF_SERVICE, value)
    }

    fn create_queue_pair(
        &self,
        domain: &dyn provider::Domain,
        plan: &QueuePairPlan<'_>,
    ) -> Result<Box<dyn provider::QueuePair>> {
        match QueuePair::create(own(domain), plan, Some(&self.id)) {
            Ok(queue_pair) => Ok(Box::new(queue_pair)),
            // The kernel gives no event when an unanswered request is withdrawn. If the same queue
            // pair can be made without the id, that is what has happened.
            Err(error)
                if error.errno() == libc::EINVAL
                    && self.unanswered.load(Ordering::Relaxed)
                    && QueuePair::create(own(domain), plan, None).is_ok() =>
            {
                Err(Error::wrong_state(error.verb(), "the client has given up"))
            }
            Err(error) => Err(error),
        }
    }

    fn connect(&self, parameters: &ConnectionParameters) -> Result<()> {
        match self.shake_hands("connect", parameters, sys::rdma_connect) {
            // Soft-iWARP learns this during the call, where adapters report an event.
            Err(error) if error.errno() == libc::ECONNREFUSED => {
                self.reporter.report(Report::new(EventKind::Rejected, -libc::ECONNREFUSED));
                Ok(())
            }
            outcome => outcome,
        }
    }

    fn accept(&self, parameters: &ConnectionParameters) -> Result<()> {
        self.shake_hands("accept", parameters, sys::rdma_accept)?;
        self.unanswered.store(false, Ordering::Relaxed);
        Ok(())
    }

    fn reject(&self, private_data: &[u8]) -> Result<()> {
        self.unanswered.store(false, Ordering::Relaxed);
        let data = if private_data.is_empty() { null() } else { private_data.as_ptr().cast() };
        // SAFETY: the data is copied before the call returns.
        self.id.call("reject", |id| unsafe { sys::rdma_reject(id, data, private_data.len() as u8) })
    }

    fn disconnect(&self) -> Result<()> {
        match self.id.disconnect() {
            // The kernel answers so if the connection has ended already.
            Err(error) if matches!(error.errno(), libc::EINVAL | libc::ECONNRESET) => Ok(()),
            outcome => outcome,
        }
    }
}

impl Drop for Connector {
    /// A queue pair may keep the native id alive, so the peer is told now.
    fn drop(&mut self) {
        use provider::Connector;
        let told = if *self.unanswered.get_mut() { self.reject(&[]) } else { self.disconnect() };
        if let Err(error) = told {
            tracing::debug!("{error}");
        }
    }
}
