//! The ids that wait for a probe, in their order of arrival, overall and for each peer.

use std::sync::Arc;

use slotmap::SlotMap;

use super::{Identity, PeerKey};
use crate::types::list::{List, Lists, Neighbours};
use crate::types::{Error, Id, NoticeKind};

slotmap::new_key_type! {
    pub(super) struct NoticeKey;
}

pub(crate) struct Arrived {
    pub(crate) kind: NoticeKind,
    pub(crate) id: Id,
    pub(crate) peer: Arc<Identity>,
    pub(crate) error: Option<Error>,
}

#[derive(Default)]
pub(super) struct Notices {
    slots: SlotMap<NoticeKey, Arrived>,
    all: List<NoticeKey>,
    links: Neighbours<NoticeKey>,
    by_peer: Lists<PeerKey, NoticeKey>,
}

impl Notices {
    #[inline]
    pub(super) fn push(&mut self, notice: Arrived) {
        let (peer, key) = (notice.peer.key, self.slots.insert(notice));
        self.links.push(&mut self.all, key);
        self.by_peer.push(peer, key);
    }

    #[inline]
    pub(super) fn first(&self, from: PeerKey) -> Option<NoticeKey> {
        let oldest = self.all.first()?;
        let fits = from == PeerKey::ANY || self.slots[oldest].peer.key == from;
        if fits { Some(oldest) } else { self.by_peer.first(from) }
    }

    #[inline]
    pub(super) fn remove(&mut self, key: NoticeKey) -> Option<Arrived> {
        let notice = self.slots.remove(key)?;
        self.links.remove(&mut self.all, key);
        self.by_peer.remove(notice.peer.key, key);
        Some(notice)
    }

    pub(super) fn remote_ids_of(&self, peer: PeerKey) -> Vec<NoticeKey> {
        self.by_peer.iter(peer).filter(|key| self.slots[*key].kind.is_remote()).collect()
    }
}
