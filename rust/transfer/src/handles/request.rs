//! Requests, and their outcomes.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use super::{Details, Peer, Worker};
use crate::engine::{Engine, Work};
use crate::handles::worker::timed_out;
use crate::protocol::{Owner, Topic};
use crate::types::{Buffer, Error, MessageStatus, RequestId, RequestKey, Result};

/// How a request ended. Either way, its buffer comes back.
pub type Outcome = Result<Finished, Box<Failed>>;

/// A request that has finished.
#[derive(Debug)]
#[non_exhaustive]
pub struct Finished {
    /// The memory that it was given.
    pub buffer: Buffer,
    /// How many bytes it was for. For a receive, that is the message's true length.
    pub len: u64,
    /// A message's tag.
    pub tag: u64,
    /// The other end, unless a receive from any peer never matched.
    pub peer: Option<Peer>,
    /// The caller's own number.
    pub attachment: u64,
    /// For a send or a receive.
    pub status: Option<MessageStatus>,
}

/// A request that has failed. `?` turns it into its error.
#[derive(Debug, thiserror::Error)]
#[error("{error}")]
#[non_exhaustive]
pub struct Failed {
    /// Why.
    pub error: Error,
    /// What it would have given otherwise.
    pub completion: Finished,
}

impl From<Box<Failed>> for Error {
    fn from(failed: Box<Failed>) -> Self {
        failed.error
    }
}

/// An operation that has been started. One with bad arguments has failed already.
///
/// Dropping it lets the operation go on, and discards its outcome and then its buffer.
///
/// As a future it needs something else to drive the worker, such as its progress thread. Dropping one that
/// is pending, as a timeout does, [cancels](Self::cancel) it where that can still be done. To keep an outcome
/// that comes just then, await a reference to it. Once it has given its outcome, its methods panic. `Send`
/// and `Sync`.
#[must_use = "its outcome is discarded otherwise"]
pub struct Request {
    worker: Worker,
    id: RequestKey,
    /// Whether the table has been told that this no longer owns the request.
    is_disowned: bool,
    /// Whether it has been polled as a future.
    is_awaited: bool,
}

impl Request {
    #[inline(always)]
    pub(crate) fn start(worker: &Worker, work: Work<'_, Peer>, buffer: Buffer) -> Self {
        let id = worker.core().lock().start_or_fail(work, buffer);
        Self { id, worker: worker.clone(), is_disowned: false, is_awaited: false }
    }

    #[inline]
    fn topic(&self) -> Topic {
        Topic::Request(self.id.number())
    }

    /// Its name within its worker.
    pub fn id(&self) -> RequestId {
        RequestId(self.id)
    }

    /// Makes it a member of a group, which can be [waited for](Worker::wait_group) as a whole.
    pub fn in_group(self, group: u32) -> Self {
        self.worker.core().lock().protocol.requests.join_group(self.id, group);
        self
    }

    /// Gives it a number of the caller's, which comes back in its completion.
    pub fn with_attachment(self, attachment: u64) -> Self {
        self.worker.core().lock().protocol.requests.table[self.id].attachment = attachment;
        self
    }

    /// Lets it go on alone. Its local id or its group can still tell of its end.
    pub fn detach(mut self) {
        self.is_awaited = false;
    }

    /// Has [`Worker::poll`] give its outcome, with `attachment`.
    #[inline]
    pub fn queue(mut self, attachment: u64) -> RequestId {
        let mut engine = self.worker.core().lock();
        engine.protocol.requests.table[self.id].attachment = attachment;
        engine.protocol.requests.disown(self.id, Owner::Queue);
        drop(engine);
        self.is_disowned = true;
        RequestId(self.id)
    }

    /// Makes progress, and tells whether it has finished, well or not.
    #[inline]
    pub fn test(&self) -> bool {
        self.outcome(Some(Duration::ZERO)).is_some()
    }

    /// Why it has failed, if it has. This makes no progress.
    #[inline]
    pub fn failure(&self) -> Option<Error> {
        self.worker.core().lock().protocol.requests.table[self.id].failure()
    }

    /// Waits for it to finish. After a timeout it goes on, and keeps its buffer.
    #[inline]
    pub fn wait(&self, timeout: Option<Duration>) -> Result<()> {
        self.outcome(timeout).unwrap_or_else(|| Err(timed_out("wait for a request", timeout)))
    }

    #[inline]
    fn outcome(&self, timeout: Option<Duration>) -> Option<Result<()>> {
        self.worker.core().lock().wait_for(self.topic(), timeout, |engine| {
            let entry = &engine.protocol.requests.table[self.id];
            entry.is_finished.then(|| entry.failure().map_or(Ok(()), Err))
        })
    }

    /// Waits for it to finish, however long that takes, and gives its buffer back.
    #[inline]
    pub fn finish(mut self) -> Outcome {
        self.is_disowned = true;
        let mut engine = self.worker.core().lock();
        engine.wait_until(self.topic(), None);
        self.worker.take_outcome(&mut engine, self.id)
    }

    /// Fails it, and returns whether so. That can be done to a receive that has not matched, to a put or get
    /// of which nothing is posted, and to a send of which the receiver cannot have all.
    pub fn cancel(&self) -> bool {
        self.worker.cancel(self.id())
    }

    /// What can be seen of it now.
    pub fn details(&self) -> Details {
        self.worker
            .details(self.id())
            .expect("a request stays in the table while it has its handle")
    }
}

impl Worker {
    /// The request has finished, and has no owner afterwards.
    #[inline(always)]
    pub(crate) fn take_outcome(&self, engine: &mut Engine, request: RequestKey) -> Outcome {
        let entry = &mut engine.protocol.requests.table[request];
        let (error, status) = (entry.failure(), entry.message_status());
        let (len, tag, attachment) = (entry.size, entry.tag, entry.attachment);
        let peer = entry.part_with_peer();
        let (buffer, peer) =
            (std::mem::take(&mut entry.buffer), peer.map(|identity| self.peer(identity)));
        engine.protocol.requests.disown(request, Owner::Nobody);
        let completion = Finished { buffer, len, tag, peer, attachment, status };
        match error {
            None => Ok(completion),
            Some(error) => Err(Box::new(Failed { error, completion })),
        }
    }
}

impl Future for Request {
    type Output = Outcome;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Outcome> {
        let mut engine = self.worker.core().lock();
        if !engine.protocol.requests.table[self.id].is_finished {
            let replaced =
                engine.state.waiters.register_task(self.topic(), context.waker().clone());
            drop((engine, replaced));
            self.is_awaited = true;
            return Poll::Pending;
        }
        let outcome = self.worker.take_outcome(&mut engine, self.id);
        drop(engine);
        self.is_disowned = true;
        Poll::Ready(outcome)
    }
}

impl Drop for Request {
    #[inline]
    fn drop(&mut self) {
        if !self.is_disowned {
            let mut engine = self.worker.core().lock();
            engine.protocol.requests.disown(self.id, Owner::Nobody);
            if self.is_awaited {
                engine.cancel(self.id);
            }
        }
    }
}

impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Request").field(&self.id).finish()
    }
}
