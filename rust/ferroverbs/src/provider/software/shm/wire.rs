//! The messages on a connection's socket. `VERSION` covers these and the shared memory's layout.

use std::net::{SocketAddr, SocketAddrV6};

use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use crate::provider::software::engine::{MAX_READ_DEPTH, Negotiated};
use crate::types::{ConnectionParameters, EventKind, Report, canonical};

const MAGIC: [u8; 8] = *b"fvbsshm0";
const VERSION: u32 = 2;

pub(super) const CONNECT: u32 = 1;
pub(super) const ACCEPT: u32 = 2;
pub(super) const REJECT: u32 = 3;
/// Joins two queue pairs that are connected by hand.
pub(super) const PAIR: u32 = 4;

/// Wakes a parked peer.
pub(super) const DOORBELL: [u8; 1] = [0];

/// A step of the handshake. `CONNECT` and `PAIR` come with the shared memory's descriptor.
#[derive(Clone, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Greeting {
    /// Every version starts with these two fields.
    magic: [u8; 8],
    version: u32,
    pub(super) kind: u32,
    /// The sender's queue pair.
    pub(super) number: u32,
    pub(super) source: Address,
    pub(super) destination: Address,
    responder_resources: u8,
    initiator_depth: u8,
    rnr_retry_count: u8,
    private_len: u8,
    private_data: [u8; 196],
}

#[derive(Debug, thiserror::Error)]
pub(super) enum BadGreeting {
    #[error("the peer does not speak shm0's protocol")]
    Garbled,
    #[error(
        "the peer speaks version {0} of shm0's protocol and this library version {VERSION}; use one release on both sides"
    )]
    Version(u32),
}

impl Greeting {
    pub(super) fn new(kind: u32, number: u32, parameters: &ConnectionParameters) -> Self {
        let mut greeting = Self {
            magic: MAGIC,
            version: VERSION,
            kind,
            number,
            responder_resources: parameters.responder_resources.unwrap_or(MAX_READ_DEPTH),
            initiator_depth: parameters.initiator_depth.unwrap_or(MAX_READ_DEPTH),
            rnr_retry_count: parameters.rnr_retry_count,
            private_len: parameters.private_data.len() as u8,
            ..Self::new_zeroed()
        };
        greeting.private_data[..parameters.private_data.len()]
            .copy_from_slice(&parameters.private_data);
        greeting
    }

    pub(super) fn rejection(private_data: &[u8]) -> Self {
        let private_data = private_data.to_vec();
        Self::new(REJECT, 0, &ConnectionParameters { private_data, ..Default::default() })
    }

    pub(super) fn parse(bytes: &[u8]) -> Result<Self, BadGreeting> {
        let after_magic = bytes.strip_prefix(&MAGIC).ok_or(BadGreeting::Garbled)?;
        match u32::read_from_prefix(after_magic).map_err(|_| BadGreeting::Garbled)?.0 {
            VERSION => Self::read_from_bytes(bytes).map_err(|_| BadGreeting::Garbled),
            other => Err(BadGreeting::Version(other)),
        }
    }

    /// The event that this greeting causes where it arrives.
    pub(super) fn report(&self, kind: EventKind, status: i32) -> Report {
        Report {
            private_data: self.private_data.iter().copied().take(self.private_len.into()).collect(),
            responder_resources: self.initiator_depth,
            initiator_depth: self.responder_resources,
            ..Report::new(kind, status)
        }
    }

    /// What holds for the side that sent this greeting and got `theirs`.
    pub(super) fn negotiate(&self, theirs: &Self) -> Negotiated {
        Negotiated {
            peer: theirs.number,
            responder_resources: self.responder_resources,
            initiator_depth: self.initiator_depth.min(theirs.responder_resources),
            rnr_retry: theirs.rnr_retry_count.min(7),
        }
    }
}

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Address {
    ip: [u8; 16],
    port: u16,
    scope: [u8; 4],
}

impl From<SocketAddr> for Address {
    fn from(address: SocketAddr) -> Self {
        let (ip, scope) = match address {
            SocketAddr::V4(four) => (four.ip().to_ipv6_mapped(), 0),
            SocketAddr::V6(six) => (*six.ip(), six.scope_id()),
        };
        Self { ip: ip.octets(), port: address.port(), scope: scope.to_ne_bytes() }
    }
}

impl From<Address> for SocketAddr {
    fn from(Address { ip, port, scope }: Address) -> Self {
        canonical(SocketAddrV6::new(ip.into(), port, 0, u32::from_ne_bytes(scope)).into())
    }
}

/// Lets the peer map a region. It comes with the descriptor of the region's file.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Offer {
    pub(super) address: u64,
    pub(super) len: u64,
    pub(super) key: u32,
    pub(super) access: u32,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_version_is_refused_by_number() {
        let mut greeting = Greeting::rejection(b"");
        greeting.version = 7;
        let complaint = Greeting::parse(&greeting.as_bytes()[..20]).err().unwrap().to_string();
        assert!(complaint.contains("version 7") && complaint.contains("version 2"), "{complaint}");
    }

    proptest::proptest! {
        #[test]
        fn whatever_follows_the_version_stays_within_bounds(rest in proptest::collection::vec(0..=u8::MAX, 256)) {
            let own = Greeting::rejection(b"");
            let bytes = [&own.as_bytes()[..12], &rest].concat();
            let theirs = Greeting::parse(&bytes[..size_of::<Greeting>()]).unwrap();
            let (report, negotiated) = (theirs.report(EventKind::ConnectRequest, 0), own.negotiate(&theirs));
            assert!(report.private_data.len() <= 196);
            assert!(negotiated.initiator_depth <= MAX_READ_DEPTH && negotiated.rnr_retry <= 7);
        }
    }

    #[test]
    fn a_cut_greeting_is_garbled() {
        let greeting = Greeting::rejection(b"no");
        assert!(Greeting::parse(greeting.as_bytes()).is_ok());
        for len in 0..size_of::<Greeting>() {
            assert!(matches!(
                Greeting::parse(&greeting.as_bytes()[..len]),
                Err(BadGreeting::Garbled)
            ));
        }
    }
}
