//! The cost of the safe API, on a libibverbs that completes every send at once.

use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use ferroverbs::{
    Access, AddressVector, CompletionQueueOptions, Context, QueuePairAttributes, QueuePairOptions,
    SendRequest, Status,
};

use crate::mean_time;

/// For each step, so that reading the clock does not show.
const SENDS: u32 = 64;
const SLICES: usize = 150;
const SLICE: Duration = Duration::from_millis(10);

pub(crate) fn post_and_poll() -> Result<()> {
    let device = Context::open("standin0")?;
    let domain = device.create_protection_domain()?;
    let mut completions = device.create_completion_queue(CompletionQueueOptions::new(64))?;
    let queue_pair = domain.create_queue_pair(QueuePairOptions::new(&completions))?;
    let (peer, number) = (AddressVector::new(1, 1, None), queue_pair.number());
    queue_pair.modify(&QueuePairAttributes::init(1, Access::empty()))?;
    queue_pair.modify(&QueuePairAttributes::ready_to_receive(peer, number, 0))?;
    queue_pair.modify(&QueuePairAttributes::ready_to_send(0))?;

    let (mut slice, mut id) = (Some(domain.allocate(8, Access::empty())?.into_slice()), 0);
    let mut step = || {
        id += 1;
        queue_pair.post_send(SendRequest::send(slice.take().context("a lost slice")?).id(id))?;
        let done = completions.poll_one()?.context("no completion")?;
        ensure!(done.id() == id && done.status() == Status::Success, "a wrong completion");
        slice = done.into_slices().pop();
        Ok(())
    };
    let best = (0..SLICES).try_fold(f64::MAX, |best, _| {
        mean_time(SLICE, &mut || (0..SENDS).try_for_each(|_| step()))
            .map(|it| best.min(it / f64::from(SENDS)))
    })?;
    println!("ns={best}");
    Ok(())
}
