//! Connection ids.

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::limits::Step;
use super::reporter::{Reporter, Stage, wrong_stage};
use super::{ConnectionParameters, EventChannel};
use crate::provider::registry::{self, Family};
use crate::provider::{Connector, Reporter as _};
use crate::types::{
    Error, ErrorKind, QueuePairType, ResourceId, Result, checked, endpoints, settings,
};
use crate::verbs::{Context, ProtectionDomain, QueuePair, QueuePairOptions};

/// One end of a connection, or a listener (`rdma_cm_id`). No call blocks; outcomes come as events.
///
/// Dropping it ends its connection, and withdraws its events. `Send` and `Sync`.
pub struct ConnectionId {
    reporter: Arc<Reporter>,
    attachment: Mutex<Attachment>,
}

#[derive(Default)]
struct Attachment {
    /// None at first, and several only while bound to a wildcard.
    connectors: Vec<(Family, Box<dyn Connector>)>,
    type_of_service: Option<u8>,
    has_queue_pair: bool,
}

impl Attachment {
    fn connector(&self) -> Option<&dyn Connector> {
        match &self.connectors[..] {
            [(_, only)] => Some(&**only),
            _ => None,
        }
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
        Self {
            reporter: Reporter::new(&channel.events, Some(device)),
            attachment: Mutex::default(),
        }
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
        self.reporter.named.or_else(|| context_of(self.attachment.lock().connector()?))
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
        attachment
            .connectors
            .iter()
            .try_for_each(|(_, connector)| connector.set_type_of_service(value))?;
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
            let mut bound = self.bind_each(&attachment, &families, address);
            for _ in 1..ATTEMPTS {
                if address.port() == 0
                    && bound.as_ref().is_err_and(|error| error.errno() == libc::EADDRINUSE)
                {
                    bound = self.bind_each(&attachment, &families, address);
                }
            }
            attachment.connectors = bound.map_err(|error| error.about(address))?;
            Ok(())
        })
    }

    fn bind_each(
        &self,
        attachment: &Attachment,
        families: &[Family],
        mut address: SocketAddr,
    ) -> Result<Vec<(Family, Box<dyn Connector>)>> {
        let bind = |&family| {
            let connector = self.new_connector(attachment, family)?;
            connector.bind(address)?;
            address = connector.local_address().unwrap_or(address);
            Ok((family, connector))
        };
        families.iter().map(bind).collect()
    }

    fn new_connector(&self, attachment: &Attachment, family: Family) -> Result<Box<dyn Connector>> {
        family.device().map(Context::open).transpose()?;
        let connector = family.connector(&(Arc::clone(&self.reporter) as _))?;
        attachment.type_of_service.map(|value| connector.set_type_of_service(value)).transpose()?;
        Ok(connector)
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
                return self.attached(&attachment, VERB)?.resolve_address(
                    None,
                    destination,
                    timeout,
                );
            }
            let connector = self.new_connector(&attachment, family)?;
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
            self.attached(&attachment, VERB)?.resolve_route(timeout)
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
        if let stage @ (Stage::Listening | Stage::ResolvingAddress | Stage::Ended) =
            self.reporter.stage()
        {
            return Err(wrong_stage(VERB, stage));
        }
        if attachment.has_queue_pair {
            return Err(Error::new(
                ErrorKind::WrongState,
                VERB,
                "the connection id has had its queue pair",
            ));
        }
        let (connector, context) = self.on_one_device(&attachment, VERB)?;
        context.require_own(VERB, "protection domain", domain.context())?;
        if options.kind != QueuePairType::Reliable {
            return Err(Error::unsupported(
                VERB,
                context.name(),
                "a datagram queue pair with a connection id",
            ));
        }
        let made = QueuePair::create(domain, options, |plan| {
            connector.create_queue_pair(domain.provider(), plan)
        })?;
        attachment.has_queue_pair = true;
        Ok(made)
    }

    /// Asks the resolved peer for a connection (`rdma_connect`), and reports `Established` or why not.
    pub fn connect(&self, parameters: &ConnectionParameters) -> Result<()> {
        self.shake_hands(
            Step::Connect,
            Stage::RouteResolved,
            Stage::Connecting,
            parameters,
            |connector| connector.connect(parameters),
        )
    }

    /// Accepts the request that this id came as (`rdma_accept`), and reports `Established`.
    pub fn accept(&self, parameters: &ConnectionParameters) -> Result<()> {
        self.shake_hands(
            Step::Accept,
            Stage::Requested,
            Stage::Accepting,
            parameters,
            |connector| connector.accept(parameters),
        )
    }

    fn shake_hands(
        &self,
        step: Step,
        from: Stage,
        to: Stage,
        parameters: &ConnectionParameters,
        send: impl FnOnce(&dyn Connector) -> Result<()>,
    ) -> Result<()> {
        let attachment = self.attachment.lock();
        self.reporter.advance(step.verb(), &[from], to, || {
            let (connector, context) = self.on_one_device(&attachment, step.verb())?;
            parameters.check(step, context)?;
            if !attachment.has_queue_pair {
                return Err(Error::new(
                    ErrorKind::WrongState,
                    step.verb(),
                    "the connection id has no queue pair",
                ));
            }
            send(connector)
        })
    }

    /// Refuses the request that this id came as (`rdma_reject`), with up to 148 bytes for the peer.
    pub fn reject(&self, private_data: &[u8]) -> Result<()> {
        let (attachment, verb) = (self.attachment.lock(), Step::Reject.verb());
        self.reporter.advance(verb, &[Stage::Requested], Stage::Ended, || {
            let (connector, context) = self.on_one_device(&attachment, verb)?;
            Step::Reject.check_private_data(context, private_data)?;
            connector.reject(private_data)
        })
    }

    /// Ends the connection (`rdma_disconnect`): both sides flush their requests and get `Disconnected`.
    ///
    /// It does nothing if there is no connection. To abandon an attempt to connect, drop the id.
    pub fn disconnect(&self) -> Result<()> {
        let attachment = self.attachment.lock();
        match self.reporter.stage() {
            Stage::Connected | Stage::Accepting => {
                self.attached(&attachment, "disconnect")?.disconnect()
            }
            _ => Ok(()),
        }
    }

    fn attached<'a>(
        &self,
        attachment: &'a Attachment,
        verb: &'static str,
    ) -> Result<&'a dyn Connector> {
        attachment.connector().ok_or_else(|| wrong_stage(verb, self.reporter.stage()))
    }

    fn on_one_device<'a>(
        &self,
        attachment: &'a Attachment,
        verb: &'static str,
    ) -> Result<(&'a dyn Connector, Context)> {
        let connector = self.attached(attachment, verb)?;
        Ok((
            connector,
            context_of(connector).ok_or_else(|| wrong_stage(verb, self.reporter.stage()))?,
        ))
    }
}

impl Drop for ConnectionId {
    fn drop(&mut self) {
        self.reporter.destroy();
    }
}

impl fmt::Debug for ConnectionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ConnectionId")
            .field("stage", &self.reporter.stage())
            .field("peer", &self.peer_address())
            .finish_non_exhaustive()
    }
}

/// The device that an id which names none would take to reach `destination`. Nothing is sent.
pub fn device_for(destination: SocketAddr) -> Result<Context> {
    let (_, destination) = endpoints("resolve address", None, destination)?;
    Context::open(&settings::device().map_or_else(|| registry::device_for(destination), Ok)?)
}

fn context_of(connector: &dyn Connector) -> Option<Context> {
    Context::open(&connector.device_name()?).inspect_err(|error| tracing::warn!("{error}")).ok()
}
