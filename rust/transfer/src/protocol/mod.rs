//! Matching, credits and framing: packets and time in, packets and outcomes out.
//!
//! Nothing here does I/O or reads a clock, so that `simulation` can run two of them against each other.
//! A read or write waits in its session's [`Queue::Job`], for whoever has a device.

mod backlog;
mod credits;
mod delivery;
mod discards;
mod entry;
mod events;
mod fetches;
mod followers;
mod identity;
mod inbox;
mod matcher;
mod message;
mod notices;
mod outbox;
mod receives;
mod requests;
mod session;
#[cfg(test)]
mod simulation;
mod topic;

use std::sync::Arc;

pub(crate) use credits::Account;
use discards::Discards;
pub use entry::OnMatch;
pub(crate) use entry::{Entry, Kind, Owner};
use fetches::Fetches;
use foldhash::HashMap;
pub use identity::PeerKey;
pub(crate) use identity::{Identity, Origin, Tally};
use matcher::Matcher;
pub(crate) use message::MessageKey;
use message::{Holder, Message};
pub(crate) use notices::Arrived;
pub(crate) use requests::Requests;
pub(crate) use session::{Packets, Queue, Session, Sessions};
use slotmap::SlotMap;
pub(crate) use topic::News;
pub use topic::Topic;

use crate::types::{
    Bounds, Error, ErrorKind, Meters, PeerReport, RequestKey, RequestState, Result,
};

/// About what it costs to keep a departed peer's message or id, beyond its bytes.
const LEFTOVER_COST: u64 = 256;

pub(crate) struct Protocol {
    pub(crate) requests: Requests,
    pub(crate) sessions: Sessions,
    /// Why the worker takes no more.
    pub(crate) closed: Option<Error>,
    /// How many bytes departed peers have left for the program.
    pub(crate) leftovers: u64,
    pub(crate) bounds: Bounds,
    pub(crate) totals: Arc<Meters>,
    matcher: Matcher,
    discards: Discards,
    messages: SlotMap<MessageKey, Message>,
    /// Held messages that may now match.
    changed: Vec<MessageKey>,
    fetches: Fetches,
}

impl Protocol {
    pub(crate) fn new(bounds: Bounds, max_peers: usize) -> Self {
        Self {
            requests: Requests::new(bounds.queued, max_peers),
            sessions: Sessions::default(),
            closed: None,
            leftovers: 0,
            bounds,
            totals: Arc::default(),
            matcher: Matcher::default(),
            discards: Discards::default(),
            messages: SlotMap::with_key(),
            changed: Vec::new(),
            fetches: Fetches::new(bounds.fetched),
        }
    }

    pub(crate) fn open(&mut self, peer: &Arc<Identity>) {
        self.sessions.insert(Session::new(Arc::clone(peer), &self.bounds));
    }

    /// Whether more can still come from this peer, or from any.
    #[inline]
    pub(crate) fn check_source(&self, peer: Option<&Identity>) -> Result<()> {
        peer.and_then(|peer| peer.ended.get()).or(self.closed.as_ref()).cloned().map_or(Ok(()), Err)
    }

    /// Has a new request end with its peer's connection, and that peer's link be flushed.
    #[inline]
    pub(crate) fn tie(&mut self, peer: PeerKey, request: RequestKey) -> Option<&mut Session> {
        self.requests.tie(request);
        self.sessions.list(peer)
    }

    /// As `tie`, for one that waits its turn.
    #[inline]
    pub(crate) fn enqueue(&mut self, peer: PeerKey, request: RequestKey, queue: Queue) {
        self.requests.tie(request);
        if let Some(session) = self.sessions.list(peer) {
            session.place(request, Some(queue), &mut self.requests);
        }
    }

    /// Whether nothing of a request can have taken effect, or can do so without its help.
    pub(crate) fn is_cancellable(&self, request: RequestKey) -> bool {
        self.requests.table.get(request).is_some_and(|entry| {
            !entry.is_finished
                && (entry.state == RequestState::Waiting || outbox::is_revocable(entry))
        })
    }

    /// Fails a request if it is cancellable, and returns whether so.
    pub(crate) fn cancel(&mut self, request: RequestKey) -> bool {
        let cause = || Error::new(ErrorKind::Cancelled, "transfer", "the request was cancelled");
        self.requests.table.get_mut(request).into_iter().for_each(|entry| entry.is_unwanted = true);
        self.is_cancellable(request).then(|| self.fail(request, cause())).is_some()
    }

    fn fail(&mut self, request: RequestKey, cause: Error) {
        let entry = &self.requests.table[request];
        if matches!(entry.kind, Kind::Receive(_)) && !entry.is_matched {
            self.matcher.withdraw(request);
        }
        match self.sessions.list(PeerKey::of(entry.peer.as_deref())) {
            Some(session) => session.abandon(request, cause, &mut self.requests),
            None => self.requests.end(request, Some(cause)),
        }
    }

    #[inline]
    pub(crate) fn has_notice(&self, from: PeerKey) -> bool {
        self.requests.notices.first(from).is_some()
    }

    #[inline]
    pub(crate) fn take_notice(&mut self, from: PeerKey) -> Option<Arrived> {
        let notice = self.requests.notices.remove(self.requests.notices.first(from)?)?;
        if notice.kind.is_remote() {
            self.release_notice(notice.peer.key);
        }
        Some(notice)
    }

    #[inline]
    fn release_notice(&mut self, peer: PeerKey) {
        match self.sessions.list(peer) {
            Some(session) => session.credits.notices.free(1),
            None => self.leftovers -= LEFTOVER_COST,
        }
    }

    /// Drops the peer's messages and remote ids that the program has not taken. The peer is not told.
    pub(crate) fn discard_from(&mut self, peer: PeerKey) {
        for key in self.matcher.messages_of(peer) {
            self.messages[key].owes_done = false;
            self.retire(key, PeerReport::TooLong);
        }
        for notice in self.requests.notices.remote_ids_of(peer) {
            self.requests.notices.remove(notice);
            self.release_notice(peer);
        }
        self.settle();
    }

    /// A connection has ended, and the device has let go of its requests' memory. Fails those, and keeps
    /// what had arrived whole with no gap before it. Returns what the program was told is sent, and may not have arrived, given
    /// that the last `doubtful` packets may not have.
    pub(crate) fn part(&mut self, peer: &Identity, cause: &Error, doubtful: usize) -> Tally {
        let mut lost = Tally { buffered: self.requests.buffered_for(peer.key), ..Tally::default() };
        if let Some(session) = self.sessions.remove(peer.key) {
            lost = lost + session.tally_of_loss(doubtful);
            let mut offers = Vec::from_iter(session.offers.into_values());
            offers.sort_unstable();
            self.drop_followers(peer, &offers);
            offers.into_iter().for_each(|offer| self.lose(offer, cause.clone(), false));
            for key in self.matcher.messages_of(peer.key) {
                let message = &mut self.messages[key];
                message.left = message.len + LEFTOVER_COST;
                self.leftovers += message.left;
            }
            self.leftovers +=
                LEFTOVER_COST * self.requests.notices.remote_ids_of(peer.key).len() as u64;
        }
        // A whole message may have stood behind a lost one with another tag.
        self.settle();
        while let Some(request) = self.requests.first_tied_to(peer.key) {
            self.fail(request, cause.clone());
        }
        let topics = [Topic::Notice, Topic::Connected, Topic::Ended];
        self.requests.news.extend(topics.map(|topic| News::All(topic(peer.key))));
        lost
    }

    /// Drops the whole messages that came after one of the `lost`, with its tag. To deliver them would leave
    /// a gap that the program cannot see. Their sender counts them in its `Followers`.
    fn drop_followers(&mut self, peer: &Identity, lost: &[MessageKey]) {
        let mut gaps = HashMap::default();
        for &key in lost.iter().filter(|key| self.messages[**key].holder != Holder::Nobody) {
            let arrival = self.matcher.arrival(key);
            let gap = gaps.entry(self.messages[key].tag).or_insert(arrival);
            *gap = arrival.min(*gap);
        }
        let mut followers = self.matcher.messages_of(peer.key);
        followers.retain(|&key| {
            let message = &self.messages[key];
            let gap = gaps.get(&message.tag);
            message.is_whole() && gap.is_some_and(|gap| *gap < self.matcher.arrival(key))
        });
        if !followers.is_empty() {
            let (count, from) = (followers.len(), peer.address);
            tracing::warn!(
                "{count} of the messages from {from} followed one that is lost, and are dropped"
            );
        }
        followers.into_iter().for_each(|key| drop(self.retire(key, PeerReport::TooLong)));
    }

    /// Fails the requests that are left once every connection has ended.
    pub(crate) fn fail_all(&mut self, cause: &Error) {
        let open = self.requests.table.iter().filter(|(_, entry)| !entry.has_ended());
        for request in Vec::from_iter(open.map(|(request, _)| request)) {
            self.fail(request, cause.clone());
        }
    }
}
