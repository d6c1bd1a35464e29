//! What a worker counts, for itself and for each peer.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// A number that changes only under the worker's lock, and so needs no atomic addition.
#[derive(Debug, Default)]
pub(crate) struct Meter(AtomicU64);

impl Meter {
    #[inline]
    pub(crate) fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }

    /// A negated amount subtracts.
    #[inline]
    pub(crate) fn add(&self, amount: u64) {
        self.0.store(self.get().wrapping_add(amount), Relaxed);
    }
}

macro_rules! counters {
    ($($(#[$doc:meta])+ $name:ident,)+) => {
        /// A worker's or a peer's figures at one moment. A worker's totals include its departed peers.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        #[non_exhaustive]
        pub struct Counters {
            $($(#[$doc])+ pub $name: u64,)+
        }

        impl Counters {
            /// Each figure with its field's name, for a system of metrics.
            pub fn named(&self) -> impl Iterator<Item = (&'static str, u64)> + use<> {
                [$((stringify!($name), self.$name)),+].into_iter()
            }
        }

        #[derive(Debug, Default)]
        pub(crate) struct Meters {
            $(pub(crate) $name: Meter,)+
        }

        impl Meters {
            pub(crate) fn read(&self) -> Counters {
                Counters { $($name: self.$name.get()),+ }
            }
        }
    };
}

counters! {
    /// The sends that have succeeded.
    messages_sent,
    /// Their bytes.
    bytes_sent,
    /// The messages that the program has received.
    messages_received,
    /// Their bytes.
    bytes_received,
    /// The bytes of this side's puts that have succeeded.
    bytes_put,
    /// The bytes of this side's gets that have succeeded.
    bytes_got,
    /// The bytes that peers have written here. No adapter tells of those, nor `shm0` where a peer has
    /// mapped a whole region.
    bytes_written_by_peers,
    /// The same for reads: gets, messages that were read in place, and a byte for each check of life.
    bytes_read_by_peers,
    /// The requests with a peer that have failed, or that a full queue has refused. Cancelled ones do not count.
    failed_requests,
    /// The sends, puts and gets that are open now.
    queued_requests,
    /// The bytes of those sends.
    queued_bytes,
    /// The bytes that it holds now of messages that no receive has taken.
    unexpected_bytes,
    /// The messages that were dropped for their tags.
    discarded_messages,
    /// The bytes that are registered now: all of a worker's protection domain, or a peer's packets.
    registered_bytes,
    /// The peers that are connected now.
    connected_peers,
    /// The peers whose connections have ended with no orderly close.
    lost_peers,
    /// The clients that a worker has refused, denied or dropped before they were peers.
    refused_clients,
    /// The peers' events that a worker has dropped, as nobody took them.
    dropped_events,
}
