//! The public handles. They check arguments, and keep each parent alive for longer than its children.

mod address_handle;
mod completion;
mod context;
mod default_device;
mod domain;
mod memory;
mod portability;
mod queue_pair;
mod shared_receive_queue;

use std::time::Duration;

pub use address_handle::AddressHandle;
pub use completion::{
    Completion, CompletionChannel, CompletionQueue, CompletionQueueOptions, WaitSet,
};
pub use context::{Context, EventWatch};
pub use domain::ProtectionDomain;
pub use memory::{MemoryRegion, Pages, Share, Slice, Slices};
pub use portability::warn_of_private_sink;
pub(crate) use queue_pair::check_ranges;
pub use queue_pair::{QueuePair, QueuePairOptions, ReceiveRequest, SendRequest};
pub use shared_receive_queue::SharedReceiveQueue;

use crate::os::Reactor;
use crate::types::{During, Result};

/// Has the library's background thread run `job` once `delay` has passed, which it counts in whole
/// milliseconds. The job must not block.
pub fn defer(delay: Duration, job: impl FnOnce() + Send + 'static) -> Result<()> {
    Reactor::defer(delay, job).during("defer a job")
}
