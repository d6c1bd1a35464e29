//! What devices and ports report about themselves.

use std::fmt;
use std::net::Ipv6Addr;

bitflags::bitflags! {
    /// The features and behaviours in which devices differ.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Capabilities: u32 {
        /// Sends can carry immediate data.
        const SEND_WITH_IMMEDIATE = 1;
        /// Writes can carry immediate data.
        const WRITE_WITH_IMMEDIATE = 1 << 1;
        /// Compare-and-swap and fetch-and-add.
        const ATOMICS = 1 << 2;
        /// Queue pairs can share a receive queue.
        const SHARED_RECEIVE_QUEUE = 1 << 3;
        /// Unreliable datagram queue pairs and address handles.
        const DATAGRAMS = 1 << 4;
        /// Regions can be registered without pinning them.
        const ON_DEMAND_PAGING = 1 << 5;
        /// Queue pairs can be connected without the connection manager.
        const MANUAL_CONNECTION = 1 << 6;
        /// A send that finds no receive waits for one, instead of ending the connection.
        const RECEIVER_NOT_READY = 1 << 7;
        /// A send or write completes only once the peer has placed it, so it can report the peer's refusal.
        /// On `tcp0` that takes a peer that is `tcp0` too.
        const COMPLETION_MEANS_PLACED = 1 << 8;
        /// Its port numbers are separate from TCP's.
        const OWN_PORT_SPACE = 1 << 9;
        /// It is part of this library, and needs no adapter or driver.
        const EMBEDDED = 1 << 10;
        /// Reliable queue pairs, which connection ids and workers need.
        const RELIABLE_CONNECTIONS = 1 << 11;
        /// A read may land in memory that peers have no right to write. iWARP adapters lack this.
        const READS_INTO_PRIVATE_MEMORY = 1 << 12;
    }

    /// The operations that work on regions registered for on-demand paging.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct PagingOperations: u32 {
        /// Sends.
        const SEND = 1;
        /// Receives.
        const RECEIVE = 1 << 1;
        /// Writes.
        const WRITE = 1 << 2;
        /// Reads.
        const READ = 1 << 3;
        /// Atomic operations.
        const ATOMIC = 1 << 4;
        /// Receives on a shared queue.
        const SHARED_RECEIVE = 1 << 5;
    }
}

c_enum! {
    /// The family of protocols whose rules a device follows.
    Transport {
        /// InfiniBand, which includes RoCE.
        InfiniBand = 0,
        /// iWARP.
        Iwarp = 1,
        /// A vendor's own, as on AWS's EFA.
        Unspecified = 4,
    }
}

/// A device's capabilities and limits.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DeviceAttributes {
    /// Whose rules it follows.
    pub transport: Transport,
    /// What it can do.
    pub capabilities: Capabilities,
    /// The firmware's version, or the library's for an embedded device.
    pub firmware: String,
    /// Its globally unique identifier, or zero.
    pub guid: u64,
    /// The manufacturer's number, or zero.
    pub vendor: u32,
    /// The number of ports.
    pub ports: u8,
    /// The number of interrupt vectors that completion queues can be spread over.
    pub completion_vectors: u32,
    /// The largest region, in bytes.
    pub max_region_size: u64,
    /// The most queue pairs.
    pub max_queue_pairs: u32,
    /// The most requests in one send or receive queue.
    pub max_queue_depth: u32,
    /// The most elements in one request.
    pub max_elements: u32,
    /// The most elements in one read.
    pub max_read_elements: u32,
    /// The most entries in one completion queue.
    pub max_completions: u32,
    /// The most incoming reads and atomic operations that one queue pair serves at once.
    pub max_responder_resources: u8,
    /// The most outgoing reads and atomic operations that one queue pair has in flight.
    pub max_initiator_depth: u8,
    /// The most requests in one shared receive queue.
    pub max_shared_queue_depth: u32,
    /// The most elements in one request of a shared receive queue.
    pub max_shared_queue_elements: u32,
    /// What on-demand paging covers on reliable queue pairs.
    pub reliable_paging: PagingOperations,
    /// What on-demand paging covers on datagram queue pairs.
    pub datagram_paging: PagingOperations,
    /// The most private data on iWARP, where the wire would allow more than librdmacm can describe.
    pub(crate) iwarp_private_data: u8,
}

c_enum! {
    /// The state of a port's link (`ibv_port_state`).
    PortState {
        /// Down.
        Down = 1,
        /// Up, but not yet configured by a subnet manager.
        Init = 2,
        /// Configured, but not yet active.
        Armed = 3,
        /// Active.
        Active = 4,
        /// Active, but recovering from a link error.
        ActiveDefer = 5,
    }
}

c_enum! {
    /// The most payload in one packet (`ibv_mtu`).
    Mtu {
        /// 256 bytes.
        Bytes256 = 1,
        /// 512 bytes.
        Bytes512 = 2,
        /// 1024 bytes.
        Bytes1024 = 3,
        /// 2048 bytes.
        Bytes2048 = 4,
        /// 4096 bytes.
        Bytes4096 = 5,
    }
}

c_enum! {
    /// What a port is attached to.
    LinkLayer {
        /// No physical link, or one that the driver does not name.
        Unspecified = 0,
        /// InfiniBand.
        InfiniBand = 1,
        /// Ethernet.
        Ethernet = 2,
    }
}

/// The state of one port (`ibv_port_attr`).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PortAttributes {
    /// Whether the link is up.
    pub state: PortState,
    /// What it is attached to.
    pub link_layer: LinkLayer,
    /// The largest packet payload that it could use.
    pub max_mtu: Mtu,
    /// The largest packet payload that it uses now.
    pub active_mtu: Mtu,
    /// Its InfiniBand local identifier, or zero on Ethernet.
    pub lid: u16,
    /// The number of entries in its GID table.
    pub gid_table_len: u32,
    /// The longest message, in bytes.
    pub max_message_size: u32,
}

/// A port's global address (`ibv_gid`), which is written like an IPv6 address.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Gid(pub [u8; 16]);

impl fmt::Display for Gid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Ipv6Addr::from(self.0).fmt(f)
    }
}

c_enum! {
    /// How packets from a GID travel (`ibv_gid_type`).
    GidType {
        /// InfiniBand.
        InfiniBand = 0,
        /// RoCE v1: in Ethernet frames, which no router forwards.
        RoceV1 = 1,
        /// RoCE v2: in UDP.
        RoceV2 = 2,
    }
}

/// One entry of a port's address table (`ibv_gid_entry`).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GidEntry {
    /// All zero if the entry is unused.
    pub gid: Gid,
    /// `None` if it is unused, and on iWARP and the embedded devices.
    pub kind: Option<GidType>,
    /// The network interface that it belongs to, if any.
    pub interface: Option<String>,
}
