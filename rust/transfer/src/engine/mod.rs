//! A worker's state, and its progress. Nothing here blocks, and all of it runs under one lock.

mod common;
mod connections;
mod entry;
mod operations;

use std::sync::Arc;

pub(crate) use common::{Arrived, Common};
use connections::Connections;
pub(crate) use entry::{Entry, Owner};
use ferroverbs::cm::EventChannel;
use ferroverbs::{
    CompletionChannel, CompletionQueue, CompletionQueueOptions, Notify, ProtectionDomain, raw,
};
pub(crate) use operations::check_writable;

use crate::link::{Identity, Link, MOST_COMPLETIONS, Phase, WorkId};
use crate::options::Limits;
use crate::{Error, Result};

const BATCH: usize = 64;
/// Connection events are rare, and a lost peer shows in the completion queue too.
const POLLS_PER_GLANCE: u32 = 64;

/// A peer's place. It stays taken while anything that the peer sent waits, which bounds that memory.
enum Seat {
    Free,
    Calling(connections::Call),
    Linked(Box<Link>),
    Left { peer: Arc<Identity>, held: usize },
}

pub(crate) struct Engine {
    // Declared first, so that the queue pairs go before the requests' buffers do.
    seats: Vec<Seat>,
    pub(crate) common: Common,
    connections: Connections,
    completions: CompletionQueue,
    batch: Box<[raw::Completion; BATCH]>,
    /// The seats whose links may have something to post.
    listed: Vec<usize>,
    polls: u32,
    /// Why the worker takes no more.
    pub(crate) closed: Option<Error>,
}

impl Engine {
    pub(crate) fn new(
        domain: ProtectionDomain,
        limits: Limits,
        channel: &CompletionChannel,
        events: EventChannel,
    ) -> Result<Self> {
        // The completions of a link that has just ended may still be there beside its successor's.
        let capacity = (limits.max_peers as u32 + 1) * MOST_COMPLETIONS;
        let options = CompletionQueueOptions::new(capacity).with_channel(channel);
        Ok(Self {
            seats: Vec::new(),
            completions: domain.context().create_completion_queue(options)?,
            common: Common::new(domain, limits),
            connections: Connections::new(events),
            batch: Box::new([Default::default(); BATCH]),
            listed: Vec::new(),
            polls: 0,
            closed: None,
        })
    }

    /// Does a bounded amount of work, and returns whether there was any.
    #[inline]
    pub(crate) fn progress(&mut self) -> bool {
        self.polls = self.polls.wrapping_add(1);
        let glance = self.polls.is_multiple_of(POLLS_PER_GLANCE) || self.connections.is_changing;
        let busy = (glance && self.attend_to_connections()) | self.poll();
        self.common.has_news |= busy;
        busy
    }

    /// Asks for the completion channel to announce the next completion. Returns whether all is quiet.
    pub(crate) fn arm(&mut self) -> Result<bool> {
        self.completions.arm(Notify::Next)?;
        self.look_at_connections();
        Ok(!self.progress())
    }

    /// Has the next progress take connection events, whether their turn has come or not.
    pub(crate) fn look_at_connections(&mut self) {
        self.connections.is_changing = true;
    }

    #[inline]
    fn poll(&mut self) -> bool {
        let count = match self.completions.poll_raw(&mut self.batch[..]) {
            Ok(count) => count,
            Err(_) if self.closed.is_some() => 0,
            Err(error) => {
                self.shut_down(&error);
                return true;
            }
        };
        for index in 0..count {
            let completion = &self.batch[index];
            let work = WorkId(completion.id);
            let Some(Seat::Linked(link)) = self.seats.get_mut(work.link()) else { continue };
            if !link.queues.owns(work) {
                continue;
            } else if let Err(cause) = link.complete(completion, &mut self.common) {
                self.end_link(work.link(), cause);
            } else if !std::mem::replace(&mut link.is_listed, true) {
                self.listed.push(work.link());
            }
        }
        while let Some(index) = self.listed.pop() {
            self.flush(index);
        }
        count > 0
    }

    #[inline]
    fn flush(&mut self, index: usize) {
        let Seat::Linked(link) = &mut self.seats[index] else { return };
        link.is_listed = false;
        if let Err(cause) = link.flush(&mut self.common) {
            self.end_link(index, cause);
        }
    }

    /// Fails each of the peer's open requests, once the device has let go of their memory.
    #[cold]
    fn end_link(&mut self, index: usize, cause: Error) {
        let (peer, held) = match std::mem::replace(&mut self.seats[index], Seat::Free) {
            Seat::Linked(link) if matches!(link.phase, Phase::Closing | Phase::SayingFarewell) => {
                self.common.discard_from(&link.peer);
                (Arc::clone(&link.peer), 0)
            }
            Seat::Linked(link) => (Arc::clone(&link.peer), link.traffic.held),
            Seat::Calling(call) => (call.peer, 0),
            other => return self.seats[index] = other,
        };
        tracing::debug!("{cause}");
        let cause = peer.ended.get_or_init(|| cause);
        let common = &mut self.common;
        common.matcher.withdraw_receives_from(peer.serial);
        let open = common.table.iter().filter(|(_, entry)| entry.is_open_with(&peer));
        for request in Vec::from_iter(open.map(|(request, _)| request)) {
            common.end(request, Some(cause.clone()));
        }
        common.has_news = true;
        self.vacate(peer, held);
    }

    fn vacate(&mut self, peer: Arc<Identity>, held: usize) {
        let index = peer.index;

        self.seats[index] = if held > 0 { Seat::Left { peer, held } } else { Seat::Free };
    }

    /// Ends every link and request at once.
    pub(crate) fn shut_down(&mut self, cause: &Error) {
        self.closed.get_or_insert_with(|| cause.clone());
        self.connections.stop_listening();
        (0..self.seats.len()).for_each(|index| self.end_link(index, cause.clone()));
        let open = self.common.table.iter().filter(|(_, entry)| !entry.has_ended());
        for request in Vec::from_iter(open.map(|(request, _)| request)) {
            self.common.matcher.withdraw(&request);
            self.common.end(request, Some(cause.clone()));
        }
        self.common.has_news = true;
    }
}

/// The peer's link, unless that has ended.
#[inline]
fn link_of<'a>(seats: &'a mut [Seat], peer: &Identity) -> Option<&'a mut Link> {
    match &mut seats[peer.index] {
        Seat::Linked(link) if link.peer.serial == peer.serial => Some(link),
        _ => None,
    }
}
