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

/// A number that a peer cannot predict.
pub(crate) fn random() -> std::io::Result<u32> {
    let mut bytes = [0; 4];
    rustix::io::retry_on_intr(|| {
        rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty())
    })?;
    Ok(u32::from_ne_bytes(bytes))
}
