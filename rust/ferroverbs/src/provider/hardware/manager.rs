//! The process's one channel to the kernel's connection manager.
//!
//! The reactor copies and acknowledges each event at once, so no destroy ever waits for the user.
//! librdmacm changes an id and its queue pair while it takes an event, so one lock covers all its calls.

use std::collections::HashMap;
use std::ffi::c_int;
use std::net::SocketAddr;
use std::os::fd::AsFd;
use std::ptr::{NonNull, null_mut};
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;
use rdma_sys as sys;
use socket2::{SockAddr, SockAddrStorage};

use super::addresses::{no_guid, survey};
use super::connector::Connector;
use super::device::{device_names, name_of};
use super::{Descriptor, Native, check, released};
use crate::os::{Lease, Reactor, Watch, close_at_unload};
use crate::provider::Reporter;
use crate::provider::bound::Reached;
use crate::types::{During, EventKind, Report, Result};

const VERB: &str = "open the connection manager";

static MANAGER: Mutex<Option<Manager>> = Mutex::new(None);

type CmId = *mut sys::rdma_cm_id;
/// An id that only probes has no reporter.
type WeakReporter = Option<Weak<dyn Reporter>>;

struct Manager {
    channel: Native<sys::rdma_event_channel>,
    /// Who hears of each id's events, by the id's address.
    reporters: HashMap<usize, (WeakReporter, Reached)>,
    /// Held while there are ids.
    lease: Option<Lease>,
    _watch: Watch,
}

impl Manager {
    fn start() -> Result<Self> {
        // SAFETY: the channel, and so its descriptor, stays open for good.
        let (channel, descriptor) = unsafe {
            let channel = Native::new(VERB, sys::rdma_create_event_channel()).map_err(|error| {
                error.with_remedy("Install librdmacm, and load the kernel module rdma_ucm")
            })?;
            let descriptor = Descriptor::new(VERB, (*channel.get()).fd)?;
            (channel, Arc::new(descriptor))
        };
        let watch = Reactor::get()
            .and_then(|reactor| reactor.watch_passively(descriptor.clone(), pump))
            .during(VERB)?;
        close_at_unload([descriptor.as_fd()]);
        Ok(Self { channel, reporters: HashMap::new(), lease: None, _watch: watch })
    }

    fn with<T>(action: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        match &mut *MANAGER.lock() {
            Some(manager) => action(manager),
            unstarted => action(unstarted.insert(Self::start()?)),
        }
    }
}

/// Whether there are adapters, and a connection manager for them.
pub(crate) fn manages_connections() -> bool {
    static ANY_ADAPTER: OnceLock<bool> = OnceLock::new();
    *ANY_ADAPTER.get_or_init(|| !device_names().is_empty())
        && Manager::with(|_| Ok(()))
            .inspect_err(|error| tracing::warn!("the adapters cannot be used: {error}"))
            .is_ok()
}

/// librdmacm's context for an adapter, which stays open for good.
pub(super) fn context_named(name: &str) -> Option<Native<sys::ibv_context>> {
    let mut count = 0;
    // SAFETY: a list that is not null holds `count` open contexts. It is never freed, which keeps them open.
    unsafe {
        let list = NonNull::new(sys::rdma_get_devices(&mut count))?;
        let contexts = std::slice::from_raw_parts(list.as_ptr(), count as usize);
        let found = contexts.iter().find(|context| name_of((***context).device) == name)?;
        NonNull::new(*found).map(Native)
    }
}

/// An `rdma_cm_id`.
pub(super) struct Id {
    native: Native<sys::rdma_cm_id>,
    /// Its queue pair's.
    pub(super) reached: Reached,
}

impl Id {
    pub(super) fn new(reporter: WeakReporter) -> Result<Self> {
        const VERB: &str = "create connection id";
        Manager::with(|manager| {
            let (mut id, space) = (null_mut(), sys::rdma_port_space::RDMA_PS_TCP);
            let lease = Reactor::get().and_then(Reactor::lease).during(VERB)?;
            // SAFETY: the channel is open.
            check(VERB, unsafe {
                sys::rdma_create_id(manager.channel.get(), &mut id, null_mut(), space)
            })?;
            manager.lease = Some(lease);
            Native::new(VERB, id).map(|id| manager.enter(id, reporter))
        })
    }

    /// The pointer is valid, and `action`'s alone.
    pub(super) fn with<T>(&self, action: impl FnOnce(CmId) -> T) -> T {
        let _alone = MANAGER.lock();
        action(self.native.get())
    }

    /// As `with`, for a call that returns -1 if it fails.
    pub(super) fn call(&self, verb: &'static str, call: impl FnOnce(CmId) -> c_int) -> Result<()> {
        self.with(|id| check(verb, call(id)))
    }

    pub(super) fn bind(&self, address: SocketAddr) -> Result<()> {
        let address = SockAddr::from(address);
        // SAFETY: the address is only read.
        self.call("bind", |id| unsafe { sys::rdma_bind_addr(id, address.as_ptr() as _) })
    }

    /// Does nothing before it has a device.
    pub(super) fn disconnect(&self) -> Result<()> {
        // SAFETY: the id is valid, and this call's alone.
        self.with(|id| unsafe { disconnect(id, &self.reached) })
    }

    pub(super) fn device_name(&self) -> Option<String> {
        // SAFETY: an id's context, if it has one, is open.
        self.with(|id| unsafe { (*id).verbs.as_ref().map(|context| name_of(context.device)) })
    }

    pub(super) fn local_address(&self) -> Option<SocketAddr> {
        // SAFETY: the id holds room for any address.
        self.with(|id| unsafe { read_address((&raw const (*id).route.addr.src_addr_union).cast()) })
    }
}

impl Drop for Id {
    fn drop(&mut self) {
        let mut manager = MANAGER.lock();
        if let Some(Manager { reporters, lease, .. }) = &mut *manager {
            reporters.remove(&(self.native.get() as usize));
            lease.take_if(|_| reporters.is_empty());
        }
        // SAFETY: its queue pair keeps it alive, so there is none, and its events are acknowledged.
        released("destroy connection id", unsafe { sys::rdma_destroy_id(self.native.get()) });
    }
}

/// # Safety
/// The id is valid, and the manager's lock is held.
unsafe fn disconnect(id: CmId, reached: &Reached) -> Result<()> {
    // SAFETY: the caller's promise. An id's context, if it has one, is open.
    unsafe {
        let Some(context) = (*id).verbs.as_ref() else { return Ok(()) };
        // iWARP's drivers would take further requests, and never complete them.
        if (*context.device).transport_type == sys::ibv_transport_type::IBV_TRANSPORT_IWARP {
            reached.set(Reached::ENDED);
        }
        check("disconnect", sys::rdma_disconnect(id))
    }
}

/// # Safety
/// `storage` points to a `sockaddr_storage`.
unsafe fn read_address(storage: *const SockAddrStorage) -> Option<SocketAddr> {
    // SAFETY: the caller's promise, and the length is that of the storage.
    let address = unsafe { SockAddr::new(storage.read(), size_of::<SockAddrStorage>() as u32) }
        .as_socket()?;
    Some(crate::types::canonical(address))
}

/// Whether an id may use this device.
pub(super) fn allows(reporter: &dyn Reporter, device: Option<&str>) -> bool {
    reporter.named_device().is_none_or(|named| Some(named) == device)
}

/// An event, copied.
enum Taken {
    Ignored,
    Outcome(Arc<dyn Reporter>, Report),
    Request { reporter: Arc<dyn Reporter>, id: Id, report: Report },
}

fn pump() {
    // Events are delivered outside the manager's lock, but must keep their order.
    static PUMPING: Mutex<()> = Mutex::new(());
    let _in_order = PUMPING.lock();
    let take = || MANAGER.lock().as_mut()?.take_event();
    while let Some(taken) = take() {
        match taken {
            Taken::Ignored => {}
            Taken::Outcome(reporter, mut report) => {
                if report.kind == EventKind::AddressError {
                    let cause = report.cause.take().map_or(String::new(), |it| it + ". ");
                    report.cause = Some(format!("{cause}Of this host's adapters, {}", survey()));
                }
                reporter.report(report);
            }
            Taken::Request { reporter, id, report } => {
                let (device, connector) = (id.device_name(), Connector::requested(id, &reporter));
                match device {
                    None => tracing::warn!("a client was refused: {}", no_guid("accept")),
                    Some(device) if !allows(&*reporter, Some(&device)) => tracing::warn!(
                        "a client was refused: it came through {device}, and another device was named"
                    ),
                    Some(_) => reporter.announce(Box::new(connector), report),
                }
            }
        }
    }
}

impl Manager {
    fn enter(&mut self, native: Native<sys::rdma_cm_id>, reporter: WeakReporter) -> Id {
        let reached = Reached::default();
        self.reporters.insert(native.get() as usize, (reporter, reached.clone()));
        Id { native, reached }
    }

    fn take_event(&mut self) -> Option<Taken> {
        let mut event = null_mut();
        // SAFETY: the event and its ids are valid until it is acknowledged, and the lock is held.
        unsafe {
            if sys::rdma_get_cm_event(self.channel.get(), &mut event) != 0 {
                return None;
            }
            let (id, is_request) =
                ((*event).id, (*event).event == EventKind::ConnectRequest.code());
            let taken = self.interpret(&*event);
            sys::rdma_ack_cm_event(event);
            if is_request && matches!(taken, Taken::Ignored) {
                released("reject", sys::rdma_destroy_id(id));
            }
            Some(taken)
        }
    }

    /// # Safety
    /// `event` is not yet acknowledged.
    unsafe fn interpret(&mut self, event: &sys::rdma_cm_event) -> Taken {
        // The end of the time-wait state is left out: programs take any extra event for a failure.
        let Some(kind) = EventKind::from_code(event.event) else { return Taken::Ignored };
        let owner = if kind == EventKind::ConnectRequest { event.listen_id } else { event.id };
        let Some((reporter, reached)) = self.reporters.get(&(owner as usize)) else {
            return Taken::Ignored;
        };
        let reporter = reporter.as_ref().and_then(Weak::upgrade);
        // SAFETY: the caller's promise. An id's context, if it has one, is open.
        unsafe {
            // InfiniBand leaves it to the second side to flush its queue pair and answer the first.
            // A connection whose id was dropped meanwhile has nobody to end it.
            if kind == EventKind::Disconnected
                || (kind == EventKind::Established && reporter.is_none())
            {
                let _ = disconnect(event.id, reached);
            }
            let Some(reporter) = reporter else { return Taken::Ignored };
            let report = copy(kind, event);
            match (kind, NonNull::new(event.id)) {
                (EventKind::ConnectRequest, Some(id)) => {
                    let request = reporter.for_request(read_address(
                        (&raw const (*event.id).route.addr.dst_addr_union).cast(),
                    ));
                    let id = self.enter(Native(id), Some(Arc::downgrade(&request)));
                    Taken::Request { reporter: request, id, report }
                }
                (EventKind::AddressResolved, _) => {
                    let cause = match (*event.id).verbs.as_ref().map(|it| name_of(it.device)) {
                        None => no_guid("resolve address").detail().to_owned(),
                        Some(device) if !allows(&*reporter, Some(&device)) => {
                            format!("{device} reaches it, which is not the device that was named")
                        }
                        Some(_) => return Taken::Outcome(reporter, report),
                    };
                    let failure = Report::failure(EventKind::AddressError, libc::ENODEV, cause);
                    Taken::Outcome(reporter, failure)
                }
                _ => Taken::Outcome(reporter, report),
            }
        }
    }
}

/// # Safety
/// `event` is not yet acknowledged, and is of the TCP port space.
unsafe fn copy(kind: EventKind, event: &sys::rdma_cm_event) -> Report {
    // SAFETY: that port space uses this member, whose private data the event owns.
    unsafe {
        let sent = &event.param.conn;
        let len = if sent.private_data.is_null() { 0 } else { sent.private_data_len.into() };
        Report {
            private_data: (0..len).map(|at| *sent.private_data.cast::<u8>().add(at)).collect(),
            responder_resources: sent.responder_resources,
            initiator_depth: sent.initiator_depth,
            ..Report::new(kind, event.status)
        }
    }
}
