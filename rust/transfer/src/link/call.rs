//! The client's side of the handshake: finds the way to a server, and has it prove the secret first.

use std::fmt::Display;
use std::net::SocketAddr;
use std::time::Duration;

use ferroverbs::cm::{ConnectionId, ConnectionParameters, Event, EventChannel, EventKind};
use ferroverbs::{CompletionQueueOptions, QueueLimits, QueuePair, QueuePairOptions, ResourceId};

use crate::types::handshake::{Hello, Nonce, Proof, Rejection, Service};
use crate::types::secret::{Claimant, is_same_proof, new_nonce};
use crate::types::{Error, ErrorKind, Result, Secret};

/// A call that has no link yet.
pub(crate) struct Call {
    knock: Option<(Nonce, QueuePair)>,
    /// `None` once it has been handed over, or could not be replaced.
    id: Option<ConnectionId>,
    /// The answer to the server's challenge.
    proof: Option<Proof>,
    secret: Option<Secret>,
    source: Option<SocketAddr>,
    timeout: Duration,
    reply: Reply,
}

/// What a call expects of the server.
#[derive(Clone, Copy)]
pub(crate) struct Reply {
    service: Service,
    address: SocketAddr,
    proof: Option<Proof>,
}

pub(super) fn carrying(private_data: Vec<u8>) -> ConnectionParameters {
    let mut parameters = ConnectionParameters::default();
    parameters.private_data = private_data;
    parameters
}

pub(crate) fn refusal(address: SocketAddr, why: impl Display) -> Error {
    Error::new(ErrorKind::Connection, "connect", format_args!("{address}: {why}"))
}

/// Whoever answers a knock may accept it, so its queue pair is in a domain that has no memory.
fn queue_pair_for_knock(id: &ConnectionId) -> Result<QueuePair> {
    let device = id.context().expect("its address is resolved");
    let completions = device.create_completion_queue(CompletionQueueOptions::new(2))?;
    let mut options = QueuePairOptions::new(&completions);
    options.limits = QueueLimits {
        send_depth: 1,
        receive_depth: 1,
        send_elements: 1,
        receive_elements: 1,
        inline_bytes: 0,
    };
    id.create_queue_pair(&device.create_protection_domain()?, options)
}

impl Reply {
    /// Gives the server's terms, if the event is its acceptance.
    pub(crate) fn read<'a>(&self, event: &'a Event) -> Result<&'a [u8]> {
        if event.kind() != EventKind::Established {
            return Err(self.rejection(event));
        }
        let (given, terms) = (self.service.read_acceptance(event.private_data()))
            .map_err(|why| refusal(self.address, why))?;
        let is_proved = self.proof.is_none_or(|expected| is_same_proof(given, &expected));
        is_proved.then_some(terms).ok_or_else(|| self.unproven())
    }

    fn rejection(&self, event: &Event) -> Error {
        match Rejection::from_bytes(self.service, event.private_data()) {
            Some(Rejection::Refused(why)) => refusal(self.address, why),
            Some(Rejection::Denied(why)) => self.denial(&why),
            Some(Rejection::Challenge { .. }) | None => event.to_error(),
        }
    }

    fn denial(&self, why: &str) -> Error {
        Error::new(ErrorKind::Denied, "connect", format_args!("{}: {why}", self.address))
    }

    fn unproven(&self) -> Error {
        self.denial("the server has not proved that it has the secret")
    }
}

impl Call {
    pub(crate) fn start(
        id: ConnectionId,
        (source, address): (Option<SocketAddr>, SocketAddr),
        service: Service,
        secret: Option<Secret>,
        timeout: Duration,
    ) -> Result<Self> {
        id.resolve_address(source, address, timeout)?;
        let reply = Reply { service, address, proof: None };
        Ok(Self { knock: None, id: Some(id), proof: None, secret, source, timeout, reply })
    }

    /// How events name it, which changes after a knock.
    pub(crate) fn id(&self) -> Option<ResourceId> {
        self.id.as_ref().map(ConnectionId::id)
    }

    /// Gives the id once that is ready for its queue pair, and then for `connect`. An error ends the call.
    pub(crate) fn advance(
        &mut self,
        event: &Event,
        events: &EventChannel,
    ) -> Result<Option<ConnectionId>> {
        let (Some(id), Reply { service, address, .. }) = (&self.id, self.reply) else {
            return Ok(None);
        };
        let secret = self.secret.as_ref().filter(|_| self.proof.is_none());
        match (event.kind(), secret, &self.knock) {
            (EventKind::AddressResolved, ..) => id.resolve_route(self.timeout)?,
            (EventKind::RouteResolved, None, _) => return Ok(self.id.take()),
            (EventKind::RouteResolved, Some(secret), _) => {
                let nonce = new_nonce()?;
                self.knock = Some((nonce, queue_pair_for_knock(id)?));
                let proof = secret.prove(Claimant::Knocker(&nonce));
                id.connect(&carrying(Hello::Knock { proof, nonce }.to_bytes(service)))?;
            }
            (EventKind::Rejected, Some(secret), Some((own, _))) => {
                let Some(Rejection::Challenge { proof, nonce }) =
                    Rejection::from_bytes(service, event.private_data())
                else {
                    return Err(self.reply.rejection(event));
                };
                if !is_same_proof(&proof, &secret.prove(Claimant::Server(own, &nonce))) {
                    return Err(self.reply.unproven());
                }
                let answer = secret.prove(Claimant::Client(own, &nonce));
                self.reply.proof = Some(secret.prove(Claimant::Acceptor(&answer)));
                let next = ConnectionId::on_device(events, id.context().expect("it has knocked"));
                (self.proof, self.knock, self.id) = (Some(answer), None, None);
                next.resolve_address(self.source, address, self.timeout)?;
                self.id = Some(next);
            }
            (EventKind::Established, ..) => return Err(self.reply.unproven()),
            (EventKind::AddressChange, ..) => {}
            _ => return Err(event.to_error()),
        }
        Ok(None)
    }

    pub(crate) fn connect(&self, id: &ConnectionId, introduction: &[u8]) -> Result<Reply> {
        let hello = Hello::Call { proof: self.proof, introduction };
        id.connect(&carrying(hello.to_bytes(self.reply.service))).map(|()| self.reply)
    }
}
