//! What a server needs: its peers' comings and goings, their queues and figures, and one wait for all of it.

use std::time::Duration;

use super::{Peer, Worker};
use crate::engine::Engine;
use crate::protocol::{PeerKey, Topic};
use crate::types::{Counters, PeerEventKind, Result};

/// Something that has happened to a peer.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PeerEvent {
    /// What.
    pub kind: PeerEventKind,
    /// To whom. Once it has left, [`Peer::failure`] gives the cause.
    pub peer: Peer,
}

impl Worker {
    /// The peers that are connected now, whichever side has called.
    pub fn peers(&self) -> Vec<Peer> {
        let peers = self.core().lock().connected_peers();
        peers.into_iter().map(|it| self.peer(it)).collect()
    }

    /// The next event of any peer, or `None` after `timeout`. It is an error if the worker is closed and
    /// none is left.
    ///
    /// Once thousands wait, those of peers that have come and gone unheard of are dropped.
    pub fn next_event(&self, timeout: Option<Duration>) -> Result<Option<PeerEvent>> {
        let event = self.core().lock().wait_for(Topic::Event, timeout, Engine::take_event);
        Ok(event.transpose()?.map(|(kind, peer)| PeerEvent { kind, peer: self.peer(peer) }))
    }

    /// Frees every port that it listens on, and refuses the clients that are not accepted yet. Its peers go on.
    pub fn stop_listening(&self) {
        self.core().lock().stop_listening();
    }

    /// Makes progress until there may be something new for the program: a finished request, a message, an id,
    /// an event or a [wake-up](Self::wake_up). Returns `false` after `timeout`.
    ///
    /// What has happened since it last returned counts, so a loop that takes all there is after each return
    /// misses nothing. It is an error once the worker is closed.
    pub fn wait_progress(&self, timeout: Option<Duration>) -> Result<bool> {
        let mut engine = self.core().lock();
        engine.poll();
        Ok(engine.wait_for(Topic::Progress, timeout, Engine::take_progress).transpose()?.is_some())
    }

    /// Ends a [`wait_progress`](Self::wait_progress) on another thread, or else the next. It does the same for
    /// a loop that [arms](Self::arm) the worker.
    pub fn wake_up(&self) {
        self.core().lock().wake_up();
    }

    /// Drops every peer's messages with this tag, now and as they come, and releases their senders.
    ///
    /// That holds until a new receive names the tag, or for the worker's latest 65,536 discards. An open
    /// receive that names the tag still gets its message.
    pub fn discard(&self, tag: u64) -> Result<()> {
        self.discard_from(PeerKey::ANY, tag)
    }

    fn discard_from(&self, peer: PeerKey, tag: u64) -> Result<()> {
        let mut engine = self.core().lock();
        engine.protocol.discard_tag(peer, tag).inspect(|()| engine.flush(false))
    }

    /// Its figures now.
    pub fn counters(&self) -> Counters {
        self.core().lock().counters()
    }
}

impl Peer {
    /// What it has said of itself when it called. That is nothing if this side has called.
    pub fn introduction(&self) -> &[u8] {
        self.identity.introduction()
    }

    /// Whether its connection has been made, and is not known to have ended. This makes no progress.
    pub fn is_connected(&self) -> bool {
        self.identity.is_connected()
    }

    /// Whether it takes a send, put or get. Once its queue is full this is `false` until half has left, and
    /// then [`PeerEventKind::Writable`] comes.
    pub fn is_writable(&self) -> bool {
        self.identity.is_writable()
    }

    /// The bytes of its open sends.
    pub fn queued_bytes(&self) -> u64 {
        self.identity.meters.queued_bytes.get()
    }

    /// Ends the connection at once. Its open requests have failed on return, and their buffers are free.
    ///
    /// What had not reached the peer is lost, and no close reports that. What it sent and the program has
    /// not taken is discarded, even if it had left already.
    pub fn abort(&self) {
        self.worker.core().lock().abort(&self.identity);
    }

    /// As [`Worker::discard`], from this peer only.
    pub fn discard(&self, tag: u64) -> Result<()> {
        self.worker.discard_from(self.identity.key, tag)
    }

    /// Its figures now. They outlast the connection.
    pub fn counters(&self) -> Counters {
        self.worker.core().lock().counters_of(&self.identity)
    }
}
