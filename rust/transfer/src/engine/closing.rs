//! Ends connections, and accounts for what was lost with them.

use std::ptr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use ferroverbs::MemoryRegion;

use super::{Engine, PeerState};
use crate::link::Phase;
use crate::protocol::{Entry, Identity, News, Origin, Tally, Topic};
use crate::types::{Buffer, Error, ErrorKind, PeerEventKind, Result};

/// How many peers the error of a worker's close names.
const MOST_NAMED: usize = 8;
/// How many such peers are kept for that, any of which the program may yet close or abort.
const MOST_KEPT: usize = 1024;
/// Other peers may keep the completion queue from ever being empty.
const MOST_DRAINING_POLLS: usize = 4096;

/// The peers with whose connections something was lost.
#[derive(Default)]
pub(super) struct Losses {
    kept: Vec<Arc<Identity>>,
    more: usize,
}

/// Tells of what was lost with a peer's connection, once.
fn tell_loss(peer: &Identity) -> Option<String> {
    let (loss, cause) = (std::mem::take(&mut *peer.loss.lock()), peer.ended.get()?);
    let verb =
        if loss.messages > 0 || loss.ids > 0 { "may not have reached" } else { "never left for" };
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
        peer.is_closing.store(true, Relaxed);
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

    /// Ends a connection at once, and forgets what it has left and what was lost with it.
    pub(crate) fn abort(&mut self, peer: &Identity) {
        if peer.ended.get().is_none() {
            let detail = format_args!("this side has aborted its connection to {}", peer.address);
            self.end_link(peer.key.index(), Error::new(ErrorKind::Closed, "transfer", detail));
        }
        self.protocol.discard_from(peer.key);
        *peer.loss.lock() = Tally::default();
        // A client may have been waiting for its place, and a peer for its staging buffers.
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
        if let (true, Some(cause)) = (self.is_closed(), self.protocol.closed.clone()) {
            self.protocol.fail_all(&cause);
            self.protocol
                .requests
                .news
                .extend([Topic::Closed, Topic::Event, Topic::Progress].map(News::All));
        }
    }

    fn take_no_more(&mut self, cause: Error) {
        self.protocol.closed.get_or_insert(cause);
        self.protocol.requests.news.push(News::Closing);
        self.stop_listening();
    }

    /// Ends every link and request at once.
    pub(crate) fn shut_down(&mut self, cause: &Error) {
        self.take_no_more(cause.clone());
        (0..self.peers.len()).for_each(|index| self.end_link(index, cause.clone()));
        self.fail_rest_if_closed();
    }

    /// How a worker's close has gone, once its links have ended: the losses that nobody has been told of.
    pub(crate) fn finish_close(&mut self) -> Result<()> {
        let Losses { mut kept, more } = std::mem::take(&mut self.losses);
        kept.retain(|peer| !peer.loss.lock().is_empty());
        let mut told = Vec::from_iter(kept.iter().filter_map(|peer| tell_loss(peer)));
        let more = more + told.split_off(told.len().min(MOST_NAMED)).len();
        told.extend((more > 0).then(|| format!("the log tells of {more} more such peers")));
        match kept.last().and_then(|peer| peer.ended.get()) {
            Some(cause) => Err(close_error(cause, told.join("; "))),
            None => Ok(()),
        }
    }

    /// Frees the attached space once every message has left it, and gives the cause if one was lost.
    pub(crate) fn try_detach(&mut self) -> Option<Result<()>> {
        let lost =
            self.holds(Topic::Space).then(|| self.protocol.requests.space.take()?.failure)?;
        self.losses.kept.iter().for_each(|peer| peer.loss.lock().buffered = 0);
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
        let (peer, was_closing, is_orderly, doubtful) =
            match std::mem::replace(&mut self.peers[index], PeerState::Free) {
                PeerState::Linked(link) => {
                    let (is_orderly, doubtful) = (
                        link.is_orderly(&mut self.protocol),
                        link.doubtful_packets(&mut self.protocol),
                    );
                    let ending = (Arc::clone(&link.peer), link.is_closing(), is_orderly, doubtful);
                    link.end(&mut self.resources);
                    self.resources.staging.wake(&mut self.protocol);
                    ending
                }
                PeerState::Calling(call) => (call.peer, false, false, 0),
                PeerState::Free => return,
            };
        self.connections.count -= 1;
        let cause = peer.ended.get_or_init(|| match cause.kind() {
            ErrorKind::Connection if is_orderly => peer.closed_by_peer(),
            _ => cause,
        });
        tracing::debug!("{cause}");
        let loss = self.protocol.part(&peer, cause, doubtful);
        self.tell_of_end(&peer, is_orderly);
        if was_closing {
            self.protocol.discard_from(peer.key);
        }
        self.fail_rest_if_closed();
        let is_aborted = cause.kind() == ErrorKind::Closed && !is_orderly;
        if !loss.is_empty() && !is_aborted {
            tracing::warn!("{loss} for {} may be lost: {}", peer.address, cause.detail());
            *peer.loss.lock() = loss;
            self.losses.kept.retain(|earlier| !earlier.loss.lock().is_empty());
            match self.losses.kept.len() {
                ..MOST_KEPT => self.losses.kept.push(peer),
                _ => self.losses.more += 1,
            }
        }
    }

    fn tell_of_end(&mut self, peer: &Arc<Identity>, is_orderly: bool) {
        if peer.opened.get().is_some() {
            peer.subtract(|it| &it.connected_peers, 1);
            peer.add(|it| &it.lost_peers, (!is_orderly).into());
        } else if peer.origin != Origin::StartedCall {
            // The program never had it.
            return self.protocol.totals.refused_clients.add(peer.is_client().into());
        }
        self.protocol
            .requests
            .tell(if is_orderly { PeerEventKind::Closed } else { PeerEventKind::Lost }, peer);
    }

    pub(super) fn deadline(&self, timeout: Option<Duration>) -> Instant {
        Instant::now() + timeout.unwrap_or(self.resources.limits.timeout).min(crate::types::LONGEST)
    }
}
