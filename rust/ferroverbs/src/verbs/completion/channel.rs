//! Waiting for completions without spinning.

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::time::Duration;

use crate::os::Signal;
use crate::provider;
use crate::types::{During, ResourceId, Result};
use crate::verbs::Context;

/// Announces completions on the queues that were created with it and armed (`ibv_comp_channel`).
///
/// Its descriptor is readable while a notification waits. Clones refer to the same channel.
/// `Send` and `Sync`.
#[derive(Clone)]
pub struct CompletionChannel(Arc<Channel>);

struct Channel {
    provider: Box<dyn provider::Channel>,
    woken: Signal,
    context: Context,
}

impl Context {
    /// Creates a completion channel (`ibv_create_comp_channel`).
    pub fn create_completion_channel(&self) -> Result<CompletionChannel> {
        let woken = Signal::new().during("create completion channel")?;
        let provider = self.device().create_channel()?;
        Ok(CompletionChannel(Arc::new(Channel { provider, woken, context: *self })))
    }
}

impl CompletionChannel {
    /// The device that it belongs to.
    pub fn context(&self) -> Context {
        self.0.context
    }

    /// Takes and acknowledges one notification, and names its queue (`ibv_get_cq_event`).
    ///
    /// Gives `None` after `timeout` or a [`wake`](Self::wake). Arm the queue again before polling
    /// it empty, or a completion can slip between the two.
    pub fn wait(&self, timeout: Option<Duration>) -> Result<Option<ResourceId>> {
        let Channel { provider, woken, .. } = &*self.0;
        let sleep = |other: BorrowedFd<'_>, left| provider.sleep(other, left);
        woken
            .wait_by(sleep, timeout, || provider.take().transpose())
            .during("wait for an event")?
            .transpose()
    }

    /// Sleeps until a notification waits, `other` is readable or time is up, and perhaps for less. Takes
    /// nothing, and returns whether `other` is readable.
    ///
    /// On an embedded device this is faster than watching the descriptor, since the peer then wakes this
    /// thread and not the background one.
    pub fn sleep(&self, other: BorrowedFd<'_>, timeout: Option<Duration>) -> Result<bool> {
        self.0.provider.sleep(other, timeout).during("wait for a completion")
    }

    /// Ends one wait that is under way, or else the next that would block.
    pub fn wake(&self) {
        self.0.woken.raise();
    }

    pub(super) fn provider(&self) -> &dyn provider::Channel {
        &*self.0.provider
    }
}

impl AsFd for CompletionChannel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.provider.descriptor()
    }
}

debug_by!(CompletionChannel: as_fd);
