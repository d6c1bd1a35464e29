//! Lists a worker's peers, and reads its counters.

use std::sync::Arc;

use super::{Engine, PeerState};
use crate::protocol::Identity;
use crate::types::Counters;

impl Engine {
    /// Those that are connected, by index.
    pub(crate) fn connected_peers(&self) -> Vec<Arc<Identity>> {
        self.peers
            .iter()
            .filter_map(PeerState::peer)
            .filter(|it| it.is_connected())
            .cloned()
            .collect()
    }

    pub(crate) fn counters(&self) -> Counters {
        self.peers.iter().for_each(PeerState::count_served);
        let registered_bytes = self.device.domain.registered_bytes();
        Counters { registered_bytes, ..self.protocol.totals.read() }
    }

    pub(crate) fn counters_of(&self, peer: &Identity) -> Counters {
        self.peers[peer.key.index()].count_served();
        let packets = self.resources.limits.bounds.packet_memory() as u64;
        let registered_bytes = if peer.is_connected() { packets } else { 0 };
        Counters { registered_bytes, ..peer.meters.read() }
    }
}

impl PeerState {
    fn count_served(&self) {
        if let Self::Linked(link) = self {
            link.count_served();
        }
    }
}
