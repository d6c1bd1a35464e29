//! Ends connections, and accounts for what was lost with them.

use std::ptr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ferroverbs::MemoryRegion;

use super::{Engine, PeerState};
use crate::link::Phase;
use crate::protocol::{Entry, Identity, News, Topic};
use crate::types::{Buffer, Error, ErrorKind, Result};

/// How many peers the error of a worker's close names.
const MOST_NAMED: usize = 8;
/// Other peers may keep the completion queue from ever being empty.
const MOST_DRAINING_POLLS: usize = 4096;

/// The peers with whose connections something was lost.
#[derive(Default)]
pub(super) struct Losses {
    named: Vec<Arc<Identity>>,
    more: usize,
}

/// Tells of what was lost with a peer's connection, once.
fn tell_loss(peer: &Identity) -> Option<String> {
    let (loss, cause) = (std::mem::take(&mut *peer.loss.lock()), peer.ended.get()?);
    let verb = if loss.messages + loss.ids > 0 { "may not have reached" } else { "never left for" };
    (!loss.is_empty())
        .then(|| format!("{loss}, reported as sent, {verb} {}: {}", peer.address, cause.detail()))
}

fn close_error(like: &Error, detail: String) -> Error {
    let kind = if like.kind() == ErrorKind::TimedOut { like.kind() } else { ErrorKind::Connection };
    like.remedy().into_iter().fold(Error::new(kind, "close", detail), Error::with_remedy)
}

impl Identity {
    /// How a close of its connection, which has ended, has gone.
    pub(crate) fn close_outcome(&self) -> Result<()> {
        match (self.ended.get(), tell_loss(self)) {
            (Some(cause), Some(loss)) => Err(close_error(cause, loss)),
            (Some(cause), None) if cause.kind() == ErrorKind::TimedOut => Err(cause.clone()),
            _ => Ok(()),
        }
    }
}

impl Engine {
    /// Discards what the peer sent that still waits, and lets what was sent to it arrive in time.
    pub(crate) fn begin_close(&mut self, peer: &Identity, timeout: Option<Duration>) {
        self.protocol.discard_from(peer.key);
        let (index, deadline) = (peer.key.index(), self.deadline(timeout));
        match &mut self.peers[index] {
            state if state.peer().is_none_or(|own| own.key != peer.key) => {}
            PeerState::Linked(link) if link.is_closing() => {
                link.deadline = link.deadline.min(deadline)
            }
            PeerState::Linked(link) if link.phase == Phase::Open => {
                (link.phase, link.deadline) = (Phase::Closing, deadline);
                self.protocol.sessions.list(peer.key);
            }
            _ => self.end_link(index, peer.closed()),
        }
        self.connections.watch_clock();
        self.flush(false);
    }

    /// Takes no more, and closes every link as `begin_close` does.
    pub(crate) fn begin_closing_all(&mut self, timeout: Option<Duration>) {
        self.take_no_more(Error::new(ErrorKind::Closed, "transfer", "the worker is closed"));
        for peer in Vec::from_iter(self.peers.iter().filter_map(PeerState::peer).cloned()) {
            self.begin_close(&peer, timeout);
        }
        self.fail_rest_if_closed();
    }

    fn fail_rest_if_closed(&mut self) {
        if let (Some(cause), 0) = (self.protocol.closed.clone(), self.connections.count) {
            self.protocol.fail_all(&cause);
            self.protocol.requests.news.push(News::All(Topic::Closed));
        }
    }

    fn take_no_more(&mut self, cause: Error) {
        self.protocol.closed.get_or_insert(cause);
        self.protocol.requests.news.push(News::Closing);
        self.connections.stop_listening();
    }

    /// Ends every link and request at once.
    pub(crate) fn shut_down(&mut self, cause: &Error) {
        self.take_no_more(cause.clone());
        (0..self.peers.len()).for_each(|index| self.end_link(index, cause.clone()));
        self.fail_rest_if_closed();
    }

    /// How a worker's close has gone, once its links have ended: the losses that nobody has been told of.
    pub(crate) fn finish_close(&mut self) -> Result<()> {
        let Losses { named, more } = std::mem::take(&mut self.losses);
        let mut told = Vec::from_iter(named.iter().filter_map(|peer| tell_loss(peer)));
        told.extend((more > 0).then(|| format!("the log tells of {more} more such peers")));
        match named.last().and_then(|peer| peer.ended.get()) {
            Some(cause) if !told.is_empty() => Err(close_error(cause, told.join("; "))),
            _ => Ok(()),
        }
    }

    /// Frees the attached space once every message has left it, and gives the cause if one was lost.
    pub(crate) fn try_detach(&mut self) -> Option<Result<()>> {
        let lost =
            self.holds(Topic::Space).then(|| self.protocol.requests.space.take()?.failure)?;
        self.losses.named.iter().for_each(|peer| peer.loss.lock().buffered = 0);
        Some(lost.map_or(Ok(()), Err))
    }

    /// Ends the requests that use `region`, and lets go of it. A request that the device or the peer
    /// has begun takes its connection with it, as on a queue pair.
    pub(crate) fn abandon(&mut self, region: &MemoryRegion) {
        let uses = |entry: &Entry| entry.buffer.region().is_some_and(|it| ptr::eq(it, region));
        let users = self.protocol.requests.table.iter().filter(|(_, entry)| uses(entry));
        let users = Vec::from_iter(users.map(|(request, _)| request));
        self.release();
        for request in users {
            let open = self.protocol.requests.table.get(request).filter(|entry| !entry.is_finished);
            let peer = open.and_then(|entry| entry.peer.clone());
            if let (false, Some(peer)) = (self.protocol.cancel(request), peer) {
                let detail = format_args!(
                    "the connection to {} has ended, as a region was closed under a request",
                    peer.address
                );
                self.end_link(
                    peer.key.index(),
                    Error::new(ErrorKind::Connection, "transfer", detail),
                );
            }
            if let Some(entry) = self.protocol.requests.table.get_mut(request) {
                entry.buffer = Buffer::default();
            }
        }
        self.connections.watch_clock();
    }

    /// Has the device flush the links that have failed, which shows what they had not delivered.
    #[cold]
    pub(super) fn end_failed_links(&mut self) {
        let failed = std::mem::take(&mut self.failed);
        for &index in &failed {
            if let PeerState::Linked(link) = &self.peers[index]
                && link.failure.is_some()
            {
                // It may be disconnected already.
                let _ = link.id.disconnect();
            }
        }
        if !self.resources.limits.is_embedded {
            // On some adapters only an armed queue is sure to be empty when a poll finds nothing.
            let _ = self.device.arm();
        }
        self.drain_completions();
        for index in failed {
            if let PeerState::Linked(link) = &self.peers[index]
                && let Some(cause) = link.failure.clone()
            {
                self.end_link(index, cause);
            }
        }
    }

    pub(super) fn drain_completions(&mut self) {
        (0..MOST_DRAINING_POLLS).find(|_| self.poll() == 0);
    }

    /// Fails each of the peer's open requests, once the device has let go of their memory.
    #[cold]
    pub(super) fn end_link(&mut self, index: usize, cause: Error) {
        let (peer, was_closing, doubtful) =
            match std::mem::replace(&mut self.peers[index], PeerState::Free) {
                PeerState::Linked(link) => {
                    let doubtful = link.doubtful_packets(&mut self.protocol);
                    let ending = (Arc::clone(&link.peer), link.is_closing(), doubtful);
                    link.end(&mut self.resources);
                    self.resources.staging.wake(&mut self.protocol);
                    ending
                }
                PeerState::Calling(call) => (call.peer, false, 0),
                PeerState::Free => return,
            };
        tracing::debug!("{cause}");
        self.connections.count -= 1;
        let cause = peer.ended.get_or_init(|| cause);
        let loss = self.protocol.part(&peer, cause, doubtful);
        if was_closing {
            self.protocol.discard_from(peer.key);
        }
        self.fail_rest_if_closed();
        if !loss.is_empty() {
            tracing::warn!("{loss} for {} may be lost: {}", peer.address, cause.detail());
            *peer.loss.lock() = loss;
            self.losses.named.retain(|earlier| !earlier.loss.lock().is_empty());
            match self.losses.named.len() {
                ..MOST_NAMED => self.losses.named.push(peer),
                _ => self.losses.more += 1,
            }
        }
    }

    pub(super) fn deadline(&self, timeout: Option<Duration>) -> Instant {
        Instant::now() + timeout.unwrap_or(self.resources.limits.timeout).min(crate::types::LONGEST)
    }
}
