//! Calls a worker that listens, and has it prove the secret first.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ferroverbs::cm::{ConnectionId, Event, EventKind};
use ferroverbs::{CompletionQueueOptions, QueueLimits, QueuePair, QueuePairOptions};

use super::connections::{carrying, refusal};
use super::{Engine, PeerState};
use crate::link::Connection;
use crate::protocol::{Identity, Origin};
use crate::types::handshake::{self, Hello, Nonce, Proof, Rejection};
use crate::types::secret::{Claimant, is_same_proof, new_nonce};
use crate::types::{Error, ErrorKind, Result};

/// A call that has no link yet.
pub(super) struct Call {
    knock: Option<(Nonce, QueuePair)>,
    /// `None` only while a link is being made of it.
    pub(super) id: Option<ConnectionId>,
    /// The answer to the server's challenge.
    proof: Option<Proof>,
    pub(super) peer: Arc<Identity>,
    pub(super) deadline: Instant,
}

fn denial(address: SocketAddr, why: &str) -> Error {
    Error::new(ErrorKind::Denied, "connect", format_args!("{address}: {why}"))
}

fn unproven(address: SocketAddr) -> Error {
    denial(address, "the server has not proved that it has the secret")
}

/// The error that a rejection means, unless it is a challenge that was asked for.
pub(super) fn rejection_error(address: SocketAddr, event: &Event) -> Error {
    match Rejection::from_bytes(event.private_data()) {
        Some(Rejection::Refused(why)) => refusal(address, why),
        Some(Rejection::Denied(why)) => denial(address, &why),
        Some(Rejection::Challenge { .. }) | None => event.to_error(),
    }
}

pub(super) fn check_acceptance(link: &Connection, event: &Event) -> Result<()> {
    let address = link.peer.address;
    let given =
        handshake::read_acceptance(event.private_data()).map_err(|why| refusal(address, why))?;
    let is_proved = link.expected_proof.is_none_or(|expected| is_same_proof(&given, &expected));
    is_proved.then_some(()).ok_or_else(|| unproven(address))
}

/// Whoever answers a knock may accept it, so its queue pair is in a domain that has no memory.
fn queue_pair_for_knock(id: &ConnectionId, device: ferroverbs::Context) -> Result<QueuePair> {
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

impl Engine {
    pub(crate) fn call(
        &mut self,
        address: SocketAddr,
        timeout: Option<Duration>,
        origin: Origin,
    ) -> Result<Arc<Identity>> {
        self.protocol.check_source(None)?;
        let (id, peer) = (Some(self.resolve(address)?), self.new_peer(address, origin)?);
        let deadline = self.deadline(timeout);
        let call = Call { knock: None, id, proof: None, peer: Arc::clone(&peer), deadline };
        self.set_state(peer.key.index(), PeerState::Calling(Box::new(call)));
        Ok(peer)
    }

    fn resolve(&mut self, address: SocketAddr) -> Result<ConnectionId> {
        let id = self.id_for_connecting(address)?;
        id.resolve_address(None, address, self.resources.limits.timeout).map(|()| id)
    }

    /// An error ends the call.
    pub(super) fn advance_call(&mut self, index: usize, event: &Event) -> Result<()> {
        let device = self.context();
        let PeerState::Calling(call) = &mut self.peers[index] else { return Ok(()) };
        let (Some(id), address) = (&call.id, call.peer.address) else { return Ok(()) };
        let secret = self.connections.secret.as_ref().filter(|_| call.proof.is_none());
        match (event.kind(), secret, &call.knock) {
            (EventKind::AddressResolved, ..) => id.resolve_route(self.resources.limits.timeout),
            (EventKind::RouteResolved, None, _) => self.connect(index),
            (EventKind::RouteResolved, Some(secret), _) => {
                let nonce = new_nonce()?;
                call.knock = Some((nonce, queue_pair_for_knock(id, device)?));
                let proof = secret.prove(Claimant::Knocker(&nonce));
                id.connect(&carrying(Hello::Knock { proof, nonce }.to_bytes()))
            }
            (EventKind::Rejected, Some(secret), Some((own, _))) => {
                let Some(Rejection::Challenge { proof, nonce }) =
                    Rejection::from_bytes(event.private_data())
                else {
                    return Err(rejection_error(address, event));
                };
                if !is_same_proof(&proof, &secret.prove(Claimant::Server(own, &nonce))) {
                    return Err(unproven(address));
                }
                call.proof = Some(secret.prove(Claimant::Client(own, &nonce)));
                (call.knock, call.id) = (None, None);
                let id = self.resolve(address)?;
                if let PeerState::Calling(call) = &mut self.peers[index] {
                    call.id = Some(id);
                }
                Ok(())
            }
            (EventKind::Established, ..) => Err(unproven(address)),
            (EventKind::AddressChange, ..) => Ok(()),
            _ => Err(event.to_error()),
        }
    }

    fn connect(&mut self, index: usize) -> Result<()> {
        let PeerState::Calling(call) = &mut self.peers[index] else { return Ok(()) };
        let Some(id) = call.id.take() else { return Ok(()) };
        let (peer, proof, deadline) = (Arc::clone(&call.peer), call.proof, call.deadline);
        let mut link = Box::new(Connection::new(self.new_queues(&id, &peer)?, id, peer, deadline));
        link.expected_proof = self.connections.proof_of_acceptance(proof);
        let hello = Hello::Call { proof, introduction: &self.connections.introduction };
        link.id.connect(&carrying(hello.to_bytes()))?;
        self.peers[index] = PeerState::Linked(link);
        Ok(())
    }
}
