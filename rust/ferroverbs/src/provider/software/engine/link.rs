//! What the engine needs from the medium below it.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use super::{QueuePair, WorkQueues};
use crate::os::{Span, Watch};
use crate::types::{Opcode, RemoteAddress};

/// How often `Link::tick` runs while there is something to time.
pub(crate) const TICK: Duration = Duration::from_millis(100);

/// Whether a send that has waited so many ticks for a receive has used up its `retries`.
pub(crate) fn has_starved(ticks: u32, retries: u8) -> bool {
    // InfiniBand's longest pause between retries, and librdmacm's choice.
    const PAUSE: Duration = Duration::from_millis(655);
    const FOREVER: u8 = 7;
    retries < FOREVER && TICK * ticks >= PAUSE * retries.into()
}

/// A send or write of one piece of checked memory, with nothing ahead of it that is not issued.
pub(crate) struct SimpleRequest<'a> {
    pub(crate) opcode: Opcode,
    pub(crate) solicited: bool,
    /// In network byte order.
    pub(crate) immediate: u32,
    pub(crate) remote: RemoteAddress,
    pub(crate) payload: Span<'a>,
    /// Whether every earlier request is complete.
    pub(crate) is_alone: bool,
    pub(crate) rnr_retry: u8,
}

/// A request that a link has issued directly.
pub(crate) enum Issued {
    /// It is complete once the peer has got as far as `mark`.
    Pending {
        mark: u64,
    },
    Done,
}

/// Carries one connection. Every method runs under the queue pair's lock, and none blocks.
pub(crate) trait Link: Send {
    /// So many requests, more than one, are about to be posted. `transmit` follows.
    fn begin_list(&mut self, _: usize) {}

    /// Issues a request whole, while it is being posted, or leaves it alone. `transmit` follows.
    fn issue_directly(&mut self, _: &SimpleRequest<'_>) -> Option<Issued> {
        None
    }

    /// Starts the requests that were just posted.
    fn transmit(&mut self, queues: &mut WorkQueues);

    /// Does a bounded amount of whatever can be done, and returns whether there was any.
    fn drive(&mut self, queues: &mut WorkQueues) -> bool;

    /// Arranges for its descriptor to be ready when there is work. The engine then drives once more, to find
    /// work that came just before.
    fn park(&mut self, queues: &WorkQueues);

    fn unpark(&mut self);

    /// The queue pair's rights or negotiated limits were set.
    fn reconfigure(&mut self, queues: &WorkQueues);

    /// `None` once its descriptor has ended.
    fn watch(&mut self) -> Option<&mut Watch>;

    /// The link's descriptor may be ready.
    fn attend(&mut self, queues: &mut WorkQueues);

    /// Completes what the peer has finished, and tells it that this side takes no more.
    fn stop(&mut self, queues: &mut WorkQueues, disconnecting: bool);

    /// Whether it holds back an acknowledgement, for the next frame to carry. Driving it ends that soon.
    fn delays_acknowledgement(&self) -> bool {
        false
    }

    /// Sends such an acknowledgement now.
    fn acknowledge(&mut self, _: &mut WorkQueues) {}

    /// It is about to be dropped, and the peer is to take that for a crash.
    fn sever(&mut self) {}

    fn needs_tick(&self) -> bool;

    /// Returns whether the peer has shown life since the last tick.
    fn tick(&mut self, queues: &mut WorkQueues) -> bool;
}

/// Finds the peer of a queue pair that is connected by hand.
pub(crate) trait Rendezvous: Send + Sync {
    /// The number by which peers find it.
    fn number(&self) -> u32;

    /// Attaches a link to `queue_pair` once `peer` seeks it too.
    fn seek(&self, queue_pair: &Arc<QueuePair>, peer: u32) -> io::Result<()>;

    fn cancel(&self);
}
