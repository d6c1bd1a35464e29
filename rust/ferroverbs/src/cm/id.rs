//! Connection ids.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::reporter::{Reporter, Stage, wrong_stage};
use super::step::{self, Step};
use super::{ConnectionParameters, EventChannel};
use crate::provider::registry::{self, Family};
use crate::provider::{Connector, Reporter as _};
use crate::types::{Error, QueuePairType, ResourceId, Result, checked, endpoints, settings};
use crate::verbs::{Context, ProtectionDomain, QueuePair, QueuePairOptions};

/// One end of a connection, or a listener (`rdma_cm_id`). No call blocks; outcomes come as events.
///
/// Dropping it ends its connection, and withdraws its events. `Send` and `Sync`.
pub struct ConnectionId {
    reporter: Arc<Reporter>,
    attachment: Mutex<Attachment>,
}

type Connectors = Vec<(Family, Box<dyn Connector>)>;

#[derive(Default)]
struct Attachment {
    /// None at first, and several only while bound to a wildcard.
    connectors: Connectors,
    type_of_service: Option<u8>,
    has_queue_pair: bool,
}

impl Attachment {
    fn connector(&self) -> Option<&dyn Connector> {
        if let [(_, only)] = &self.connectors[..] { Some(&**only) } else { None }
    }

    fn on_device(&self) -> Option<(&dyn Connector, Context)> {
        let context = Context::open(&self.connector()?.device_name()?);
        self.connector().zip(context.inspect_err(|error| tracing::warn!("{error}")).ok())
    }

    fn new_connector(
        &self,
        family: Family,
        reporter: &Arc<Reporter>,
    ) -> Result<Box<dyn Connector>> {
        family.device().map(Context::open).transpose()?;
        let connector = family.connector(&(Arc::clone(reporter) as _))?;
        self.type_of_service.map(|value| connector.set_type_of_service(value)).transpose()?;
        Ok(connector)
    }
}

impl ConnectionId {
    /// Creates an id whose device will be chosen for it (`rdma_create_id`).
    pub fn new(channel: &EventChannel) -> Result<Self> {
        let named = settings::device().map(|name| Context::open(&name)).transpose()?;
        Ok(Self { reporter: Reporter::new(&channel.events, named), attachment: Mutex::default() })
    }

    /// Creates an id that uses only this device.
    pub fn on_device(channel: &EventChannel, device: Context) -> Self {
        let reporter = Reporter::new(&channel.events, Some(device));
        Self { reporter, attachment: Mutex::default() }
    }

    pub(super) fn requested(reporter: Arc<Reporter>, connector: Box<dyn Connector>) -> Self {
        let connectors =
            Vec::from_iter(connector.device_name().map(|name| (Family::of(&name), connector)));
        Self { reporter, attachment: Mutex::new(Attachment { connectors, ..Default::default() }) }
    }

    /// How events name it.
    pub fn id(&self) -> ResourceId {
        self.reporter.id
    }

    /// Its device, once it has bound a specific address, resolved one, or come as a request.
    pub fn context(&self) -> Option<Context> {
        self.reporter.named.or_else(|| Some(self.attachment.lock().on_device()?.1))
    }

    /// Its own address, with the port that was chosen if it asked for port 0.
    pub fn local_address(&self) -> Option<SocketAddr> {
        self.attachment.lock().connectors.first()?.1.local_address()
    }

    /// The other end's address.
    pub fn peer_address(&self) -> Option<SocketAddr> {
        self.reporter.peer()
    }

    /// Sends its events, waiting and future, to another channel (`rdma_migrate_id`).
    pub fn migrate(&self, channel: &EventChannel) {
        self.reporter.migrate(&channel.events);
    }

    /// Sets the IP type of service, or InfiniBand's class of service. Call it before resolving the route.
    pub fn set_type_of_service(&self, value: u8) -> Result<()> {
        let mut attachment = self.attachment.lock();
        attachment.connectors.iter().try_for_each(|(_, it)| it.set_type_of_service(value))?;
        attachment.type_of_service = Some(value);
        Ok(())
    }

    /// Takes a local address (`rdma_bind_addr`). Either wildcard covers IPv4 and IPv6, on the adapters
    /// and `shm0`.
    pub fn bind(&self, address: SocketAddr) -> Result<()> {
        // A free port on the adapters may be taken on `shm0`.
        const ATTEMPTS: usize = 8;
        let address = checked("bind", address)?;
        let mut attachment = self.attachment.lock();
        self.reporter.advance("bind", &[Stage::New], Stage::Bound, || {
            let families = Family::for_binding(self.reporter.named_device(), address)?;
            let bind_all = || {
                let mut address = address;
                Result::<Connectors>::from_iter(families.iter().map(|&family| {
                    let connector = attachment.new_connector(family, &self.reporter)?;
                    connector.bind(address)?;
                    address = connector.local_address().unwrap_or(address);
                    Ok((family, connector))
                }))
            };
            let may_retry =
                |error: &Error| address.port() == 0 && error.errno() == libc::EADDRINUSE;
            let bound =
                (1..ATTEMPTS).map(|_| bind_all()).find(|it| !it.as_ref().is_err_and(may_retry));
            attachment.connectors =
                bound.unwrap_or_else(bind_all).map_err(|it| it.about(address))?;
            Ok(())
        })
    }

    /// Starts to take connection requests (`rdma_listen`). A backlog of zero means the default.
    pub fn listen(&self, backlog: u32) -> Result<()> {
        let attachment = self.attachment.lock();
        self.reporter.advance("listen", &[Stage::Bound], Stage::Listening, || {
            attachment.connectors.iter().try_for_each(|(_, connector)| connector.listen(backlog))
        })
    }

    /// Finds the device that reaches `destination` (`rdma_resolve_addr`), and reports `AddressResolved`.
    pub fn resolve_address(
        &self,
        source: Option<SocketAddr>,
        destination: SocketAddr,
        timeout: Duration,
    ) -> Result<()> {
        const VERB: &str = "resolve address";
        let (source, destination) = endpoints(VERB, source, destination)?;
        let mut attachment = self.attachment.lock();
        self.reporter.advance(VERB, &[Stage::New, Stage::Bound], Stage::ResolvingAddress, || {
            self.reporter.set_peer(Some(destination));
            if let Some(bound) = attachment.connector() {
                return bound.resolve_address(None, destination, timeout);
            }
            let family = Family::for_destination(self.reporter.named_device(), destination)?;
            if !attachment.connectors.is_empty() {
                attachment.connectors.retain(|(bound, _)| *bound == family);
                let bound = attachment.connector().ok_or_else(|| self.refusal(VERB))?;
                return bound.resolve_address(None, destination, timeout);
            }
            let connector = attachment.new_connector(family, &self.reporter)?;
            connector.resolve_address(source, destination, timeout)?;
            attachment.connectors.push((family, connector));
            Ok(())
        })
    }

    /// Finds the path to the resolved address (`rdma_resolve_route`), and reports `RouteResolved`.
    pub fn resolve_route(&self, timeout: Duration) -> Result<()> {
        const VERB: &str = "resolve route";
        let attachment = self.attachment.lock();
        self.reporter.advance(VERB, &[Stage::AddressResolved], Stage::ResolvingRoute, || {
            attachment.connector().ok_or_else(|| self.refusal(VERB))?.resolve_route(timeout)
        })
    }

    /// Creates the id's one queue pair, ready for receives to be posted (`rdma_create_qp`).
    pub fn create_queue_pair(
        &self,
        domain: &ProtectionDomain,
        options: QueuePairOptions<'_>,
    ) -> Result<QueuePair> {
        const VERB: &str = "create queue pair";
        let mut attachment = self.attachment.lock();
        if let stage @ (Stage::Listening | Stage::ResolvingAddress | Stage::Ended) = self.stage() {
            return Err(wrong_stage(VERB, stage));
        } else if attachment.has_queue_pair {
            return Err(Error::wrong_state(VERB, "the connection id has had its queue pair"));
        }
        let (connector, context) = attachment.on_device().ok_or_else(|| self.refusal(VERB))?;
        context.require_own(VERB, "protection domain", domain.context())?;
        if options.kind != QueuePairType::Reliable {
            let feature = "a datagram queue pair with a connection id";
            return Err(Error::unsupported(VERB, context.name(), feature));
        }
        let made = QueuePair::create(domain, options, |plan| {
            connector.create_queue_pair(domain.provider(), plan)
        })?;
        attachment.has_queue_pair = true;
        Ok(made)
    }

    /// Asks the resolved peer for a connection (`rdma_connect`), and reports `Established` or why not.
    pub fn connect(&self, parameters: &ConnectionParameters) -> Result<()> {
        self.shake_hands(step::CONNECT, parameters, |connector| connector.connect(parameters))
    }

    /// Accepts the request that this id came as (`rdma_accept`), and reports `Established`.
    pub fn accept(&self, parameters: &ConnectionParameters) -> Result<()> {
        self.shake_hands(step::ACCEPT, parameters, |connector| connector.accept(parameters))
    }

    /// Refuses the request that this id came as (`rdma_reject`), with up to 148 bytes for the peer.
    pub fn reject(&self, private_data: &[u8]) -> Result<()> {
        let parameters =
            ConnectionParameters { private_data: private_data.to_vec(), ..Default::default() };
        self.shake_hands(step::REJECT, &parameters, |connector| connector.reject(private_data))
    }

    fn shake_hands(
        &self,
        step: Step,
        parameters: &ConnectionParameters,
        send: impl FnOnce(&dyn Connector) -> Result<()>,
    ) -> Result<()> {
        let (attachment, verb) = (self.attachment.lock(), step.verb);
        self.reporter.advance(verb, &[step.from], step.to, || {
            let (connector, context) = attachment.on_device().ok_or_else(|| self.refusal(verb))?;
            step.check(parameters, context)?;
            let is_rejection = step.to == Stage::Ended;
            if !is_rejection && !attachment.has_queue_pair {
                return Err(Error::wrong_state(verb, "the connection id has no queue pair"));
            }
            send(connector)
        })
    }

    /// Ends the connection (`rdma_disconnect`): both sides flush their requests and get `Disconnected`.
    ///
    /// It does nothing if there is no connection. To abandon an attempt to connect, drop the id.
    pub fn disconnect(&self) -> Result<()> {
        let attachment = self.attachment.lock();
        match (self.stage(), attachment.connector()) {
            (Stage::Connected | Stage::Accepting, Some(connector)) => connector.disconnect(),
            _ => Ok(()),
        }
    }

    fn stage(&self) -> Stage {
        self.reporter.stage()
    }

    fn refusal(&self, verb: &'static str) -> Error {
        wrong_stage(verb, self.stage())
    }
}

impl Drop for ConnectionId {
    fn drop(&mut self) {
        self.reporter.destroy();
    }
}

debug_by!(ConnectionId: stage, peer_address);

/// The device that an id which names none would take to reach `destination`. Nothing is sent.
pub fn device_for(destination: SocketAddr) -> Result<Context> {
    let (_, destination) = endpoints("resolve address", None, destination)?;
    Context::open(&settings::device().map_or_else(|| registry::device_for(destination), Ok)?)
}
