//! The one table of requests, and who learns of their ends.

use std::collections::VecDeque;
use std::sync::Arc;

use foldhash::HashMap;
use slotmap::SlotMap;

use super::events::Events;
use super::notices::Notices;
use super::{Arrived, Entry, Identity, Kind, MessageKey, News, Owner, PeerKey, Topic};
use crate::types::list::{List, Neighbours, reach};
use crate::types::space::Space;
use crate::types::{Backlog, Error, NoticeKind, PeerEventKind, RequestKey, RequestState, Result};

#[derive(Default)]
struct Group {
    unfinished: usize,
    failure: Option<Error>,
}

#[derive(Default)]
pub(crate) struct Requests {
    pub(crate) table: SlotMap<RequestKey, Entry>,
    /// The finished requests that were handed to the worker's queue.
    pub(crate) finished: VecDeque<RequestKey>,
    pub(crate) space: Option<Space>,
    /// What has happened since the waiting threads were last told.
    pub(crate) news: Vec<News>,
    /// Whether there may be something new for the program since its last wait for progress.
    pub(crate) is_stirred: bool,
    /// How many bytes of sends are registered for their receivers to read.
    pub(crate) opened: u64,
    pub(crate) events: Events,
    pub(crate) most_queued: Backlog,
    pub(super) notices: Notices,
    /// For the sessions' queues.
    pub(super) queued: Neighbours<RequestKey>,
    /// By a peer's index: the requests that end with its connection, and how many are buffered sends.
    tied: Vec<(List<RequestKey>, u32)>,
    ties: Neighbours<RequestKey>,
    groups: HashMap<u32, Group>,
}

impl Requests {
    pub(super) fn new(most_queued: Backlog, max_peers: usize) -> Self {
        Self { most_queued, events: Events::new(max_peers), ..Self::default() }
    }

    /// Ends a wait for progress, or the next.
    #[inline]
    pub(crate) fn stir(&mut self) {
        if !std::mem::replace(&mut self.is_stirred, true) {
            self.news.push(News::All(Topic::Progress));
        }
    }

    /// A claimed message is whole, or never will be.
    pub(super) fn settle_claim(&mut self, claim: MessageKey) {
        self.news.push(News::All(Topic::Claim(claim.number())));
        self.stir();
    }

    pub(crate) fn tell(&mut self, kind: PeerEventKind, peer: &Arc<Identity>) {
        self.events.push(kind, peer);
        self.news.push(News::One(Topic::Event));
        self.stir();
    }

    /// Has an open request end with its peer's connection.
    #[inline(always)]
    pub(super) fn tie(&mut self, request: RequestKey) {
        let entry = &mut self.table[request];
        if let (Some(peer), false) = (&entry.peer, entry.is_tied) {
            let index = peer.key.index();
            reach(&mut self.tied, index, Default::default);
            self.ties.push(&mut self.tied[index].0, request);
            self.tied[index].1 += u32::from(entry.space_offset().is_some());
            entry.queued_bytes().inspect(|bytes| self.most_queued.note_queued(peer, *bytes));
            entry.is_tied = true;
        }
    }

    #[inline]
    pub(super) fn untie(&mut self, request: RequestKey) {
        let entry = &mut self.table[request];
        if let (true, Some(peer)) = (std::mem::take(&mut entry.is_tied), &entry.peer) {
            let (list, buffered) = &mut self.tied[peer.key.index()];
            self.ties.remove(list, request);
            *buffered -= u32::from(entry.space_offset().is_some());
            if entry.queued_bytes().is_some_and(|bytes| self.most_queued.note_left(peer, bytes)) {
                let peer = Arc::clone(peer);
                self.tell(PeerEventKind::Writable, &peer);
            }
        }
    }

    pub(super) fn first_tied_to(&self, peer: PeerKey) -> Option<RequestKey> {
        self.tied.get(peer.index())?.0.first()
    }

    /// How many buffered messages have yet to leave for a peer that is connected.
    pub(crate) fn buffered_for(&self, peer: PeerKey) -> u32 {
        self.tied.get(peer.index()).map_or(0, |(_, buffered)| *buffered)
    }

    /// Ends a put or get, if nothing of it is left.
    #[inline]
    pub(crate) fn settle(&mut self, request: RequestKey) {
        let entry = &mut self.table[request];
        if entry.remaining == 0 && entry.extra().is_planned && !entry.extra().owes_notice {
            self.end(request, None);
        }
    }

    /// No queue, and no device, has anything to do with the request any more.
    #[inline]
    pub(crate) fn end(&mut self, request: RequestKey, error: Option<Error>) {
        self.untie(request);
        let entry = &mut self.table[request];
        entry.state = if error.is_some() { RequestState::Failed } else { RequestState::Succeeded };
        if let Some(extra) = &mut entry.extra {
            self.opened -= extra.opening.take().map_or(0, |_| entry.size);
            (extra.planner, extra.completions_owed) = (None, 0);
            if let (Some(start), Some(space)) = (extra.space_offset, &mut self.space) {
                space.give_back(start..start + entry.size as usize);
                space.failure = space.failure.take().or_else(|| error.clone());
                self.news.extend((space.messages == 0).then_some(News::All(Topic::Space)));
            }
        }
        entry.error = error;
        entry.count();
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
        self.news.push(News::All(Topic::Request(request.number())));
        if entry.is_news() {
            self.stir();
        }
        let entry = &self.table[request];
        let local_id = entry.extra.as_ref().and_then(|extra| extra.local_id.as_ref());
        if let (Some(&id), Some(peer)) = (local_id, &entry.peer) {
            let kind =
                if entry.kind == Kind::Put { NoticeKind::LocalPut } else { NoticeKind::LocalGet };
            let notice = Arrived { kind, id, peer: Arc::clone(peer), error: entry.error.clone() };
            self.announce(notice);
        }
        let entry = &self.table[request];
        if let Some(number) = entry.group {
            self.change_group(number, -1, entry.failure());
        }
        self.hand_over(request);
    }

    #[inline]
    pub(super) fn announce(&mut self, notice: Arrived) {
        self.news.extend([notice.peer.key, PeerKey::ANY].map(|it| News::One(Topic::Notice(it))));
        self.notices.push(notice);
        self.stir();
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
            Owner::Queue => self.finished.push_back(request),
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
        if group.unfinished == 0 {
            self.news.push(News::All(Topic::Group(number)));
            if group.failure.is_none() {
                self.groups.remove(&number);
            }
        }
    }

    pub(crate) fn is_group_finished(&self, number: u32) -> bool {
        self.groups.get(&number).is_none_or(|group| group.unfinished == 0)
    }

    /// `None` while a member is unfinished. A failure is given once.
    pub(crate) fn group_outcome(&mut self, number: u32) -> Option<Result<()>> {
        let failure =
            self.is_group_finished(number).then(|| self.groups.remove(&number)?.failure)?;
        Some(failure.map_or(Ok(()), Err))
    }
}
