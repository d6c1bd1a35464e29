//! What all of a worker's links share: the request table, and what waits for the program.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::task::Waker;

use ferroverbs::ProtectionDomain;
use slotmap::SlotMap;

use super::{Entry, Owner};
use crate::link::{Identity, Unexpected};
use crate::matching::Matcher;
use crate::options::Limits;
use crate::space::Space;
use crate::staging::Staging;
use crate::{Error, Id, NoticeKind, Operation, RequestKey, RequestState, Result};

/// An id that waits for a probe.
pub(crate) struct Arrived {
    pub(crate) kind: NoticeKind,
    pub(crate) id: Id,
    pub(crate) peer: Arc<Identity>,
    pub(crate) error: Option<Error>,
    /// Whose local id it is.
    pub(crate) request: Option<RequestKey>,
}

#[derive(Default)]
struct Group {
    unfinished: usize,
    failure: Option<Error>,
}

pub(crate) struct Common {
    pub(crate) table: SlotMap<RequestKey, Entry>,
    pub(crate) matcher: Matcher<RequestKey, Unexpected>,
    pub(crate) notices: VecDeque<Arrived>,
    /// The finished requests that were handed to the worker's queue.
    pub(crate) finished: VecDeque<RequestKey>,
    /// The peers that have connected, and that `accept` has not given out.
    pub(crate) newcomers: VecDeque<Arc<Identity>>,
    groups: HashMap<u32, Group>,
    pub(crate) space: Option<Space>,
    pub(crate) staging: Staging,
    pub(crate) domain: ProtectionDomain,
    pub(crate) limits: Limits,
    /// Whether anything has happened that a sleeping thread may be waiting for.
    pub(crate) has_news: bool,
    /// To be woken once the lock is let go.
    pub(crate) wakers: Vec<Waker>,
}

impl Common {
    pub(super) fn new(domain: ProtectionDomain, limits: Limits) -> Self {
        Self {
            table: SlotMap::with_key(),
            matcher: Matcher::new(),
            notices: VecDeque::new(),
            finished: VecDeque::new(),
            newcomers: VecDeque::new(),
            groups: HashMap::new(),
            space: None,
            staging: Staging::new(&domain, limits.buffer_size as usize),
            domain,
            limits,
            has_news: false,
            wakers: Vec::new(),
        }
    }

    /// Ends a request that moves data by plan, if nothing of it is left.
    #[inline]
    pub(crate) fn settle(&mut self, request: RequestKey) {
        let entry = &self.table[request];
        if entry.is_planned && entry.remaining == 0 && !entry.owes_notice {
            self.end(request, None);
        }
    }

    /// No link, and no device, has anything to do with the request any more.
    #[inline]
    pub(crate) fn end(&mut self, request: RequestKey, error: Option<Error>) {
        let entry = &mut self.table[request];
        entry.state = if error.is_some() { RequestState::Failed } else { RequestState::Succeeded };
        if let (Some(start), Some(space)) = (entry.space_offset, &mut self.space) {
            space.give_back(start..start + entry.size as usize);
            space.failure = space.failure.take().or_else(|| error.clone());
        }
        (entry.error, entry.owed) = (error, 0);
        self.has_news = true;
        if !entry.is_finished {
            self.finish(request);
        } else if entry.owner == Owner::Nobody {
            self.table.remove(request);
        }
    }

    /// Lets the program have a request's outcome.
    #[inline]
    pub(crate) fn finish(&mut self, request: RequestKey) {
        let entry = &mut self.table[request];
        entry.is_finished = true;
        self.wakers.extend(entry.waker.take());
        if let (Some(id), Some(peer)) = (entry.local_id, &entry.peer) {
            let kind = if entry.operation == Operation::Put {
                NoticeKind::LocalPut
            } else {
                NoticeKind::LocalGet
            };
            self.notices.push_back(Arrived {
                kind,
                id,
                peer: Arc::clone(peer),
                error: entry.error.clone(),
                request: Some(request),
            });
        }
        if let Some(number) = entry.group {
            let error = entry.error.clone();
            self.change_group(number, -1, error);
        }
        self.hand_over(request);
    }

    pub(crate) fn withdraw_local_id(&mut self, request: RequestKey) {
        self.table[request].local_id = None;
        self.notices.retain(|notice| notice.request != Some(request));
    }

    /// Gives a request to another owner than its handle.
    #[inline]
    pub(crate) fn disown(&mut self, request: RequestKey, owner: Owner) {
        let entry = &mut self.table[request];
        entry.owner = owner;
        if entry.is_finished {
            self.hand_over(request);
        }
    }

    #[inline]
    fn hand_over(&mut self, request: RequestKey) {
        let entry = &self.table[request];
        match entry.owner {
            Owner::Queue => {
                self.finished.push_back(request);
                self.has_news = true;
            }
            Owner::Nobody if entry.has_ended() => drop(self.table.remove(request)),
            Owner::Nobody | Owner::Handle => {}
        }
    }

    pub(crate) fn join_group(&mut self, request: RequestKey, number: u32) {
        let entry = &mut self.table[request];
        let (earlier, error) = (entry.group.replace(number), entry.failure());
        if entry.is_finished {
            return self.change_group(number, 0, error);
        }
        self.change_group(number, 1, None);
        earlier.inspect(|earlier| self.change_group(*earlier, -1, None));
    }

    fn change_group(&mut self, number: u32, unfinished: isize, error: Option<Error>) {
        let group = self.groups.entry(number).or_default();
        group.unfinished = group.unfinished.wrapping_add_signed(unfinished);
        group.failure = group.failure.take().or(error);
        if group.unfinished == 0 && group.failure.is_none() {
            self.groups.remove(&number);
        }
        self.has_news = true;
    }

    /// `None` while a member is unfinished. A failure is given once.
    pub(crate) fn group_outcome(&mut self, number: u32) -> Option<Result<()>> {
        if self.groups.get(&number).is_some_and(|group| group.unfinished > 0) {
            return None;
        }
        Some(self.groups.remove(&number).and_then(|group| group.failure).map_or(Ok(()), Err))
    }

    /// Drops the peer's messages and remote ids that the program has not taken.
    pub(crate) fn discard_from(&mut self, peer: &Identity) {
        self.matcher.discard_messages_from(peer.serial);
        self.notices.retain(|notice| !notice.kind.is_remote() || notice.peer.serial != peer.serial);
    }

    /// A server that never accepts must not collect its past clients.
    pub(crate) fn introduce(&mut self, peer: &Arc<Identity>) {
        if self.newcomers.len() >= self.limits.max_peers {
            self.newcomers.retain(|earlier| earlier.ended.get().is_none());
        }
        self.newcomers.push_back(Arc::clone(peer));
    }

    pub(crate) fn has_buffered_for(&self, peer: &Identity) -> bool {
        self.space.as_ref().is_some_and(|space| space.messages > 0)
            && self
                .table
                .values()
                .any(|entry| entry.space_offset.is_some() && entry.is_open_with(peer))
    }
}
