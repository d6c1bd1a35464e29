//! Whose driver an adapter has, where that matters. `tests/adapters/profiles.c` cites the sources.

use crate::types::{Capabilities, Transport};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Vendor {
    Alibaba,
    Chelsio,
    Intel,
    Mellanox,
    SoftIwarp,
    Other,
}

impl Vendor {
    pub(super) fn of(number: u32) -> Self {
        match number {
            0x1ded => Self::Alibaba,
            0x1425 => Self::Chelsio,
            0x8086 => Self::Intel,
            0x02c9 => Self::Mellanox,
            0x62_6d74 => Self::SoftIwarp,
            _ => Self::Other,
        }
    }

    /// Those that no attribute of libibverbs shows.
    pub(super) fn capabilities(self, transport: Transport, max_elements: u32) -> Capabilities {
        use Capabilities as Has;
        /// The X722, which has no immediate data, shares its driver with the E810.
        const X722_ELEMENTS: u32 = 3;
        let immediates = Has::SEND_WITH_IMMEDIATE | Has::WRITE_WITH_IMMEDIATE;
        let datagrams = Has::DATAGRAMS | Has::MANUAL_CONNECTION | Has::SEND_WITH_IMMEDIATE;
        match (transport, self) {
            (Transport::Unspecified, _) => datagrams,
            (Transport::InfiniBand, _) => {
                let reliable = Has::RELIABLE_CONNECTIONS
                    | Has::RECEIVER_NOT_READY
                    | Has::COMPLETION_MEANS_PLACED
                    | Has::READS_INTO_PRIVATE_MEMORY
                    | Has::OWN_PORT_SPACE;
                reliable | datagrams | immediates
            }
            (Transport::Iwarp, vendor) => Has::RELIABLE_CONNECTIONS.union(match vendor {
                Self::Alibaba => immediates,
                Self::Chelsio => Has::WRITE_WITH_IMMEDIATE,
                Self::Intel if max_elements > X722_ELEMENTS => Has::WRITE_WITH_IMMEDIATE,
                Self::SoftIwarp => Has::READS_INTO_PRIVATE_MEMORY,
                _ => Has::empty(),
            }),
        }
    }

    /// Chelsio's driver counts the read depths, which MPA sends in front, against its own limit.
    pub(super) fn iwarp_private_data(self) -> u8 {
        if self == Self::Chelsio { 252 } else { u8::MAX }
    }
}
