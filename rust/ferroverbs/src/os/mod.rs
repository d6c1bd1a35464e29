//! What the devices need from Linux: descriptors to wait on, mappings, locks, and one background thread.

mod alarm;
mod copy;
mod ending;
mod fifo;
mod interfaces;
mod kernel_copy;
mod lock;
mod mailbox;
mod mapping;
mod poller;
mod reactor;
mod route;
mod signal;
mod socket;
mod span;

pub(crate) use alarm::Alarm;
pub use copy::copy;
pub(crate) use ending::close_at_unload;
pub use ending::{InUse, at_exit, unload};
pub(crate) use fifo::Fifo;
pub(crate) use interfaces::{host_addresses, is_link_local};
pub(crate) use kernel_copy::{count, kernel_copy};
pub(crate) use lock::{Guard, Lock};
pub(crate) use mailbox::Mailbox;
pub use mapping::release_pages;
pub(crate) use mapping::{Mapping, check_mapped, check_sealed, sealed_file};
pub(crate) use poller::{Dispatcher, Poller, Watch};
pub(crate) use reactor::{Deadline, Lease, Reactor, weakly};
pub(crate) use route::{is_routed_locally, source_for};
pub(crate) use signal::{Signal, sleep};
pub(crate) use socket::{has_hung_up, peer_user, unacknowledged_bytes};
pub(crate) use span::{Source, Span, message};

/// Starts a thread that serves the whole process. Whoever happens to start it may be pinned to a
/// processor and spin there, so it takes the affinity of the process's first thread.
pub fn spawn_shared(name: &str, run: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
    use rustix::thread::{sched_getaffinity, sched_setaffinity};

    let unpinned = || {
        // Where this is forbidden, the thread only stays where it is.
        let _ = sched_getaffinity(Some(rustix::process::getpid()))
            .and_then(|processors| sched_setaffinity(None, &processors));
        run();
    };
    std::thread::Builder::new().name(name.into()).spawn(unpinned).map(drop)
}

/// A number that a peer cannot predict.
pub(crate) fn random() -> std::io::Result<u32> {
    let mut bytes = [0; 4];
    rustix::io::retry_on_intr(|| {
        rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty())
    })?;
    Ok(u32::from_ne_bytes(bytes))
}
