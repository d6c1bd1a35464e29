//! Whole connections, made with blocking calls.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::{Duration, Instant};

use super::{ConnectionId, ConnectionParameters, Event, EventChannel, EventKind, Listener};
use crate::types::{Error, Notify, QueueLimits, Result};
use crate::verbs::{
    Completion, CompletionChannel, CompletionQueue, CompletionQueueOptions, Context,
    ProtectionDomain, QueuePair, QueuePairOptions,
};

/// How to make a [`Connection`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ConnectionOptions {
    /// The device to use. `None` has it chosen.
    pub device: Option<Context>,
    /// The sizes of the queue pair.
    pub limits: QueueLimits,
    /// What this side asks of the connection.
    pub parameters: ConnectionParameters,
    /// How long each step of connecting may take. The default is 10 s.
    pub timeout: Duration,
}

impl Default for ConnectionOptions {
    fn default() -> Self {
        let timeout = Duration::from_secs(10);
        Self { device: None, limits: Default::default(), parameters: Default::default(), timeout }
    }
}

impl ConnectionOptions {
    pub(super) fn create_id(&self, events: &EventChannel) -> Result<ConnectionId> {
        let Some(device) = self.device else { return ConnectionId::new(events) };
        Ok(ConnectionId::on_device(events, device))
    }
}

/// A queue pair with everything that it needs, all its own. The parts may be moved out. `Send` and `Sync`.
#[derive(Debug)]
#[non_exhaustive]
pub struct Connection {
    /// Where to post.
    pub queue_pair: QueuePair,
    /// Where all its requests complete. It has a channel.
    pub completions: CompletionQueue,
    /// Where to register memory.
    pub domain: ProtectionDomain,
    /// Keeps the connection open, and can end it.
    pub id: ConnectionId,
    /// Reports the end of the connection.
    pub events: EventChannel,
    channel: CompletionChannel,
    options: ConnectionOptions,
    accepting: bool,
}

impl Connection {
    /// Connects to a listener.
    pub fn connect(address: SocketAddr, options: &ConnectionOptions) -> Result<Self> {
        let connection = Self::prepare(address, options)?;
        connection.establish()?;
        Ok(connection)
    }

    /// Does all but [`establish`](Self::establish), so that receives can be posted before the peer may send.
    pub fn prepare(address: SocketAddr, options: &ConnectionOptions) -> Result<Self> {
        let events = EventChannel::new()?;
        let id = options.create_id(&events)?;
        id.resolve_address(None, address, options.timeout)?;
        events.expect("connect", Some(options.timeout))?.require(EventKind::AddressResolved)?;
        id.resolve_route(options.timeout)?;
        events.expect("connect", Some(options.timeout))?.require(EventKind::RouteResolved)?;
        Self::build(id, events, options, false)
    }

    /// Connects or accepts a prepared connection. The event holds what an accepting peer sent.
    pub fn establish(&self) -> Result<Event> {
        self.begin()?;
        self.finish()
    }

    /// A client and a server, connected over the embedded device of this name, for tests.
    ///
    /// They use a port of their own, so tests that run beside each other do not meet.
    pub fn pair(device: &str, options: &ConnectionOptions) -> Result<(Self, Self)> {
        let options = ConnectionOptions { device: Some(Context::open(device)?), ..options.clone() };
        let listener = Listener::bind((Ipv4Addr::LOCALHOST, 0).into(), &options)?;
        let client = Self::prepare(listener.local_address(), &options)?;
        client.begin()?;
        let (server, _) = listener.prepare(Some(options.timeout))?;
        server.establish()?;
        client.finish()?;
        Ok((client, server))
    }

    /// Waits for the next completion: spinning for a moment, then sleeping.
    pub fn next_completion(&mut self, timeout: Option<Duration>) -> Result<Completion> {
        // About as long as it takes to sleep and be woken.
        const SPIN: Duration = Duration::from_micros(50);
        let start = Instant::now();
        let mut armed = false;
        loop {
            if let Some(completion) = self.completions.poll_one()? {
                return Ok(completion);
            }
            let waited = start.elapsed();
            if let Some(timeout) = timeout.filter(|timeout| waited >= *timeout) {
                return Err(Error::timed_out("wait for a completion", timeout));
            } else if armed {
                armed = self.channel.wait(timeout.map(|timeout| timeout - waited))?.is_none();
            } else if waited >= SPIN {
                self.completions.arm(Notify::Next)?;
                armed = true;
            }
        }
    }

    pub(super) fn build(
        id: ConnectionId,
        events: EventChannel,
        options: &ConnectionOptions,
        accepting: bool,
    ) -> Result<Self> {
        let context = id.context().expect("a resolved or requested id has its device");
        let domain = context.create_protection_domain()?;
        let channel = context.create_completion_channel()?;
        let limits = options.limits;
        // Adapters round depths up, and every request that fits must be able to complete.
        let depth = |size| QueueLimits::fit(size, context.attributes().max_queue_depth);
        let capacity =
            depth(limits.send_depth).saturating_add(depth(limits.receive_depth)).saturating_mul(2);
        let capacity = capacity.min(context.attributes().max_completions);
        let plan = CompletionQueueOptions::new(capacity).with_channel(&channel);
        let completions = context.create_completion_queue(plan)?;
        let plan = QueuePairOptions { limits, ..QueuePairOptions::new(&completions) };
        let (queue_pair, options) = (id.create_queue_pair(&domain, plan)?, options.clone());
        Ok(Self { queue_pair, completions, domain, id, events, channel, options, accepting })
    }

    fn begin(&self) -> Result<()> {
        let parameters = &self.options.parameters;
        if self.accepting { self.id.accept(parameters) } else { self.id.connect(parameters) }
    }

    fn finish(&self) -> Result<Event> {
        self.events.expect("connect", Some(self.options.timeout))?.require(EventKind::Established)
    }
}
