//! Calls a worker that listens, and makes a link of the call.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ferroverbs::cm::Event;

use super::{Engine, PeerState};
use crate::link::{Call, Connection};
use crate::protocol::{Identity, Origin};
use crate::types::Result;
use crate::types::handshake::Service;

pub(super) struct Calling {
    pub(super) state: Call,
    pub(super) peer: Arc<Identity>,
    pub(super) deadline: Instant,
}

impl Engine {
    pub(crate) fn call(
        &mut self,
        address: SocketAddr,
        timeout: Option<Duration>,
        origin: Origin,
    ) -> Result<Arc<Identity>> {
        self.protocol.check_source(None)?;
        let (id, secret) = (self.id_for_connecting(address)?, self.connections.secret.clone());
        let patience = self.resources.limits.timeout;
        let state = Call::start(id, (None, address), Service::WORKER, secret, patience)?;
        let peer = self.new_peer(address, origin)?;
        let call = Calling { state, peer: Arc::clone(&peer), deadline: self.deadline(timeout) };
        self.set_state(peer.key.index(), PeerState::Calling(Box::new(call)));
        Ok(peer)
    }

    /// An error ends the call.
    pub(super) fn advance_call(&mut self, index: usize, event: &Event) -> Result<()> {
        let PeerState::Calling(call) = &mut self.peers[index] else { return Ok(()) };
        let Some(id) = call.state.advance(event, &self.connections.events)? else { return Ok(()) };
        let (peer, deadline) = (Arc::clone(&call.peer), call.deadline);
        let mut link = Box::new(Connection::new(self.new_queues(&id, &peer)?, id, peer, deadline));
        if let PeerState::Calling(call) = &self.peers[index] {
            link.reply = Some(call.state.connect(&link.id, &self.connections.introduction)?);
        }
        self.peers[index] = PeerState::Linked(link);
        Ok(())
    }
}
