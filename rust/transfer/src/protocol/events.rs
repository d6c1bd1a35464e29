//! The peers' comings and goings, until the program takes them.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::Identity;
use crate::types::PeerEventKind;

#[derive(Default)]
pub(crate) struct Events {
    queue: VecDeque<(PeerEventKind, Arc<Identity>)>,
    most: usize,
    /// Whether the program has asked for one since it was last warned.
    is_wanted: bool,
}

impl Events {
    /// Each live peer has at most two, and one that the program has heard of leaves two more.
    pub(super) fn new(max_peers: usize) -> Self {
        Self { most: 8 * max_peers.max(256), ..Self::default() }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    pub(super) fn push(&mut self, kind: PeerEventKind, peer: &Arc<Identity>) {
        if kind == PeerEventKind::Writable && peer.has_writable_event.swap(true, Relaxed) {
            return;
        }
        self.queue.push_back((kind, Arc::clone(peer)));
        if self.queue.len() > self.most {
            // A program that never asks must not collect its past clients.
            self.queue.retain(|(_, it)| it.ended.get().is_none() || it.is_announced.load(Relaxed));
            let dropped = self.most + 1 - self.queue.len();
            peer.totals.dropped_events.add(dropped as u64);
            if std::mem::take(&mut self.is_wanted) {
                tracing::warn!(
                    "{dropped} events were dropped, of peers that came and went before the program \
                     heard of them. Take events sooner"
                );
            }
        }
    }

    pub(crate) fn take(&mut self) -> Option<(PeerEventKind, Arc<Identity>)> {
        self.is_wanted = true;
        self.queue.pop_front().inspect(|(kind, peer)| match kind {
            PeerEventKind::Writable => peer.has_writable_event.store(false, Relaxed),
            _ => peer.is_announced.store(true, Relaxed),
        })
    }
}
