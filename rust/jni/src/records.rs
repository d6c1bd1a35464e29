//! The structs that cross as arrays of numbers, and their translation.

use ferroverbs::{
    Access, AddressVector, DeviceAttributes, Gid, GlobalRoute, MemoryRegion, Mtu, PortAttributes,
    QueueLimits, QueuePairAttributes, QueuePairState,
};

use crate::convert::{Record, known, narrow};
use crate::failure::Result;

/// Stands for a number that is not given.
pub(crate) const ABSENT: i64 = -1;

macro_rules! records {
    ($($(#[$doc:meta])* $name:ident { $($field:ident),+ })+) => {
        $(
            $(#[$doc])*
            #[derive(Default)]
            pub(crate) struct $name {
                $(pub(crate) $field: i64,)+
            }

            impl Record for $name {
                const FIELDS: &[&str] = &[$(stringify!($field)),+];

                fn numbers(&self) -> Vec<i64> {
                    vec![$(self.$field),+]
                }

                fn from_numbers(numbers: &[i64]) -> Self {
                    let mut numbers = numbers.iter().copied();
                    Self { $($field: numbers.next().unwrap_or(ABSENT)),+ }
                }
            }
        )+

        #[cfg(test)]
        pub(crate) const ALL: &[(&str, &[&str])] = &[$((stringify!($name), $name::FIELDS)),+];
    };
}

records! {
    Device {
        transport, capabilities, guid, vendor, ports, completion_vectors, max_region_size, max_queue_pairs,
        max_queue_depth, max_elements, max_read_elements, max_completions, max_responder_resources,
        max_initiator_depth, max_shared_queue_depth, max_shared_queue_elements, reliable_paging, datagram_paging
    }
    Port { state, link_layer, max_mtu, active_mtu, lid, gid_table_len, max_message_size }
    Region { handle, address, size, local_key, remote_key }
    /// A queue that was created. Its `id` is how events name it.
    Queue { handle, id, number, capacity }
    Limits { send_depth, receive_depth, send_elements, receive_elements, inline_bytes }
    SharedQueue { depth, elements, limit }
    /// The parts of a queue pair to be made, as handles. Zero is none.
    Plan { domain, connection, send_queue, receive_queue, shared_queue, kind, signal_all }
    /// Without a route, `source_index` is absent. Without an address, `port` is.
    Address { port, lid, service_level, gid_high, gid_low, source_index, hop_limit, traffic_class, flow_label }
    Attribute {
        state, port, partition_index, access, queue_key, path_mtu, destination_queue_pair, receive_psn, send_psn,
        responder_resources, initiator_depth, min_rnr_timer, timeout, retry_count, rnr_retry_count
    }
    Parameter { responder_resources, initiator_depth, retry_count, rnr_retry_count }
    /// A connection event. `request` is the handle of a request's new id.
    Report { kind, status, errno, id, listener, request, responder_resources, initiator_depth, private_len }
    /// An asynchronous event.
    Notice { kind, resource, port }
    /// A worker's options. The timeout is in nanoseconds.
    Tuning {
        max_peers, message_budget, chunk_size, staging_size, packet_size, hole_limit, timeout,
        max_queued_requests, max_queued_bytes, has_admission
    }
    /// A stream's options. The times are in nanoseconds.
    Streaming { timeout, linger, buffer_size, backlog }
    /// One of a request's buffers. Its start is an offset into its array or, with none, an address.
    Part { start, length, maps_file }
    /// A layout that was made.
    Shape { handle, size, start, end }
    Remote { address, size, access }
    Window { handle, strategy, remote_offset, span, wanted_start, wanted_end, requests, staged }
    /// A request of the transfer layer.
    Detail {
        tag, operation, state, flags, completed_by, size, remaining, wire_bytes, group, local_address,
        remote_address, completions_owed, report, work_id, staging_address, space_offset, message_bits,
        local_id_length, remote_id_length
    }
}

pub(crate) fn optional<T: TryFrom<i64>>(what: &str, value: i64) -> Result<Option<T>> {
    (value != ABSENT).then(|| narrow(what, value)).transpose()
}

pub(crate) fn or_absent(value: Option<impl Into<i64>>) -> i64 {
    value.map_or(ABSENT, Into::into)
}

impl From<&DeviceAttributes> for Device {
    fn from(it: &DeviceAttributes) -> Self {
        Self {
            transport: it.transport.code().into(),
            capabilities: it.capabilities.bits().into(),
            guid: it.guid as i64,
            vendor: it.vendor.into(),
            ports: it.ports.into(),
            completion_vectors: it.completion_vectors.into(),
            max_region_size: it.max_region_size.try_into().unwrap_or(i64::MAX),
            max_queue_pairs: it.max_queue_pairs.into(),
            max_queue_depth: it.max_queue_depth.into(),
            max_elements: it.max_elements.into(),
            max_read_elements: it.max_read_elements.into(),
            max_completions: it.max_completions.into(),
            max_responder_resources: it.max_responder_resources.into(),
            max_initiator_depth: it.max_initiator_depth.into(),
            max_shared_queue_depth: it.max_shared_queue_depth.into(),
            max_shared_queue_elements: it.max_shared_queue_elements.into(),
            reliable_paging: it.reliable_paging.bits().into(),
            datagram_paging: it.datagram_paging.bits().into(),
        }
    }
}

impl From<PortAttributes> for Port {
    fn from(it: PortAttributes) -> Self {
        Self {
            state: it.state.code().into(),
            link_layer: it.link_layer.code().into(),
            max_mtu: it.max_mtu.code().into(),
            active_mtu: it.active_mtu.code().into(),
            lid: it.lid.into(),
            gid_table_len: it.gid_table_len.into(),
            max_message_size: it.max_message_size.into(),
        }
    }
}

impl From<&MemoryRegion> for Region {
    fn from(it: &MemoryRegion) -> Self {
        let (local_key, remote_key) = (it.local_key().into(), it.remote_key().into());
        Self {
            handle: 0,
            address: it.address() as i64,
            size: it.size() as i64,
            local_key,
            remote_key,
        }
    }
}

impl From<QueueLimits> for Limits {
    fn from(it: QueueLimits) -> Self {
        Self {
            send_depth: it.send_depth.into(),
            receive_depth: it.receive_depth.into(),
            send_elements: it.send_elements.into(),
            receive_elements: it.receive_elements.into(),
            inline_bytes: it.inline_bytes.into(),
        }
    }
}

impl Limits {
    pub(crate) fn decode(&self) -> Result<QueueLimits> {
        Ok(QueueLimits {
            send_depth: narrow("the send depth", self.send_depth)?,
            receive_depth: narrow("the receive depth", self.receive_depth)?,
            send_elements: narrow("the number of send elements", self.send_elements)?,
            receive_elements: narrow("the number of receive elements", self.receive_elements)?,
            inline_bytes: narrow("the inline size", self.inline_bytes)?,
        })
    }
}

impl From<Option<AddressVector>> for Address {
    fn from(address: Option<AddressVector>) -> Self {
        let mut record = Self { port: ABSENT, source_index: ABSENT, ..Self::default() };
        if let Some(it) = address {
            (record.port, record.lid, record.service_level) =
                (it.port.into(), it.lid.into(), it.service_level.into());
        }
        if let Some(it) = address.and_then(|address| address.route) {
            let gid = i128::from_be_bytes(it.destination.0);
            (record.gid_high, record.gid_low, record.source_index) =
                ((gid >> 64) as i64, gid as i64, it.source_index.into());
            (record.hop_limit, record.traffic_class) =
                (it.hop_limit.into(), it.traffic_class.into());
            record.flow_label = it.flow_label.into();
        }
        record
    }
}

impl Address {
    pub(crate) fn decode(&self) -> Result<AddressVector> {
        let gid = Gid((u128::from(self.gid_high as u64) << 64 | u128::from(self.gid_low as u64))
            .to_be_bytes());
        let mut route =
            optional("the GID index", self.source_index)?.map(|index| GlobalRoute::new(gid, index));
        if let Some(route) = &mut route {
            route.hop_limit = narrow("the hop limit", self.hop_limit)?;
            route.traffic_class = narrow("the traffic class", self.traffic_class)?;
            route.flow_label = narrow("the flow label", self.flow_label)?;
        }
        let mut address =
            AddressVector::new(narrow("the port", self.port)?, narrow("the LID", self.lid)?, route);
        address.service_level = narrow("the service level", self.service_level)?;
        Ok(address)
    }
}

/// Pairs each plain number with its field once, for both directions.
macro_rules! attribute_numbers {
    ($($field:ident),+) => {
        impl From<&QueuePairAttributes> for Attribute {
            fn from(it: &QueuePairAttributes) -> Self {
                Self {
                    state: or_absent(it.state.map(QueuePairState::code)),
                    access: or_absent(it.access.map(|access| access.bits())),
                    path_mtu: or_absent(it.path_mtu.map(Mtu::code)),
                    $($field: or_absent(it.$field),)+
                }
            }
        }

        impl Attribute {
            pub(crate) fn decode(&self, address: &Address) -> Result<QueuePairAttributes> {
                let mut it = QueuePairAttributes::default();
                it.state = (self.state != ABSENT).then(|| known("the state", self.state, QueuePairState::from_code)).transpose()?;
                it.path_mtu = (self.path_mtu != ABSENT).then(|| known("the MTU", self.path_mtu, Mtu::from_code)).transpose()?;
                it.access = optional("the access flags", self.access)?.map(Access::from_bits_retain);
                it.address = (address.port != ABSENT).then(|| address.decode()).transpose()?;
                $(it.$field = optional(&stringify!($field).replace('_', " "), self.$field)?;)+
                Ok(it)
            }
        }
    };
}

attribute_numbers!(
    port,
    partition_index,
    queue_key,
    destination_queue_pair,
    receive_psn,
    send_psn,
    responder_resources,
    initiator_depth,
    min_rnr_timer,
    timeout,
    retry_count,
    rnr_retry_count
);
