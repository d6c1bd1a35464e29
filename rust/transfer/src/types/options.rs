//! How a worker is set up.

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use ferroverbs::{Capabilities, Context, ProtectionDomain, Transport};

use super::{Access, Buffer, Direction, Error, ErrorKind, Result, Rules, Secret, invalid};
use crate::types::handshake::LONGEST_INTRODUCTION;
use crate::types::wire::{LEAST_BUDGET, SLOTS};

/// A timeout that the clock can add.
pub(crate) const LONGEST: Duration = Duration::from_secs(365 * 24 * 3600);

/// Small transfers get small buffers, so that many can be in flight.
pub(crate) const SMALL: usize = 4096;

/// Each use of memory that can do with less takes one part in so many of the locked-memory limit.
pub(crate) const SHARE_OF_LIMIT: u64 = 16;

/// How to create a [`Worker`](crate::Worker).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct WorkerOptions {
    /// Where its memory is registered, and so its device. `None` has [one chosen](crate::Worker::new).
    pub domain: Option<ProtectionDomain>,
    /// Whether a thread of its own drives it. Futures need one, and buffered sends leave sooner.
    pub progress_thread: bool,
    /// The most peers at once. `None` is 256.
    pub max_peers: Option<usize>,
    /// How many bytes of unexpected messages it holds for each peer, which also bounds their number.
    /// The default is 1 MiB.
    pub message_budget: usize,
    /// The most bytes in a window of registered memory. The default is 1 MiB.
    pub chunk_size: usize,
    /// The size of a staging buffer, which is the most that one sieve spans. The default is 128 KiB.
    pub staging_size: usize,
    /// The payload of a packet, from 1 to 16 KiB. Each peer takes 64 packets of registered memory.
    /// `None` is 16 KiB on the embedded devices and 4 KiB on an adapter.
    pub packet_size: Option<usize>,
    /// About the longest hole that a get sieves across. `None` is a value that suits the device.
    pub hole_limit: Option<usize>,
    /// How long connecting and closing may take. The default is 10 s.
    pub timeout: Duration,
    /// What each peer must prove that it has, whichever side calls. The default is none.
    pub secret: Option<Secret>,
    /// Judges each client that has proved the secret. By default all are admitted.
    pub admission: Option<Admission>,
    /// Up to 32 bytes for the hooks of the servers that it calls. They are sent as they are.
    pub introduction: Vec<u8>,
    /// How many sends, puts and gets may be open with one peer. The default is 65,536.
    pub max_queued_requests: usize,
    /// The bytes of open sends at which one peer takes no more. The default is 1 GiB.
    pub max_queued_bytes: usize,
}

type Hook = dyn Fn(SocketAddr, &[u8]) -> Result<(), String> + Send + Sync;

/// A hook that may reject a client. `Send` and `Sync`.
#[derive(Clone)]
pub struct Admission(Arc<Hook>);

impl Admission {
    /// The hook gets a client's address and introduction. Its error is a reason, of which the client is told
    /// up to 141 bytes. A panic rejects the client too.
    ///
    /// It runs for one client at a time, on whichever thread drives the worker, and may use the worker. If it
    /// holds that, [close](crate::Worker::close) the worker, which then lets go of the hook.
    pub fn new(
        hook: impl Fn(SocketAddr, &[u8]) -> Result<(), String> + Send + Sync + 'static,
    ) -> Self {
        Self(Arc::new(hook))
    }

    pub(crate) fn judge(&self, address: SocketAddr, introduction: &[u8]) -> Result<(), String> {
        self.0(address, introduction)
    }
}

impl fmt::Debug for Admission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Admission").finish_non_exhaustive()
    }
}

impl Default for WorkerOptions {
    fn default() -> Self {
        Self {
            domain: None,
            progress_thread: false,
            max_peers: None,
            message_budget: 1 << 20,
            chunk_size: 1 << 20,
            staging_size: 128 << 10,
            packet_size: None,
            hole_limit: None,
            timeout: Duration::from_secs(10),
            secret: None,
            admission: None,
            introduction: Vec::new(),
            max_queued_requests: 1 << 16,
            max_queued_bytes: 1 << 30,
        }
    }
}

/// The options, checked, with what the device adds.
#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub(crate) max_peers: usize,
    pub(crate) bounds: Bounds,
    /// How many bytes departed peers may leave before new clients are refused.
    pub(crate) most_leftovers: u64,
    /// The local key for all of the process's memory, where there is one.
    pub(crate) any_memory: Option<u32>,
    /// The rights that memory needs for the device to read into it.
    pub(crate) sink_access: Access,
    pub(crate) is_embedded: bool,
    /// Whether peers map allocated regions, and so read those faster with the regions' own keys.
    pub(crate) maps_regions: bool,
    /// The most bytes of messages that are registered for their receivers to read.
    pub(crate) most_opened: u64,
    pub(crate) buffer_size: u64,
    pub(crate) timeout: Duration,
    chunk: u64,
    /// These are each for a put and for a get.
    pub(crate) elements: [u32; 2],
    request_costs: [u64; 2],
}

/// How many bytes take as long to move as a write and a read take to issue. The embedded devices' were
/// found with the `sieving` benchmark, and an adapter's is a guess.
fn request_costs(device: Context) -> [u64; 2] {
    match (device.supports(Capabilities::EMBEDDED), device.attributes().transport) {
        (true, Transport::Iwarp) => [512, 1536],
        (true, _) => [1024, 1536],
        (false, _) => [1024, 1024],
    }
}

impl Limits {
    pub(crate) fn new(options: &WorkerOptions, device: Context) -> Result<Self> {
        const GIB: usize = 1 << 30;
        let within = |what: &str, value: usize, least: usize, most: usize| {
            let detail =
                format_args!("{what} is {value}, outside the range from {least} to {most}");
            (least..=most)
                .contains(&value)
                .then_some(value as u64)
                .ok_or_else(|| invalid("create worker", detail))
        };
        let attributes = device.attributes();
        if !device.supports(Capabilities::RELIABLE_CONNECTIONS) {
            let detail = format!("{} has no reliable connections", device.name());
            return Err(Error::new(ErrorKind::Unsupported, "create worker", detail));
        }
        let most_peers = attributes.max_queue_pairs.min(u16::MAX.into()) as usize;
        let max_peers = options.max_peers.unwrap_or(most_peers.min(256));
        let elements =
            [attributes.max_elements, attributes.max_read_elements.min(attributes.max_elements)];
        let budget =
            within("the message budget", options.message_budget, LEAST_BUDGET as usize, GIB)?;
        // An adapter pins every packet's memory, whether it is used or not, and room for every element in
        // the send queue. With one element more, that queue would be twice the size on `mlx5`.
        let is_embedded = device.supports(Capabilities::EMBEDDED);
        let (payload, most_elements) = if is_embedded { (16 << 10, 16) } else { (4 << 10, 12) };
        let payload =
            within("the packet size", options.packet_size.unwrap_or(payload), 1 << 10, 16 << 10)?;
        let sink_access = match device.supports(Capabilities::READS_INTO_PRIVATE_MEMORY) {
            true => Access::LOCAL_WRITE,
            false => Access::LOCAL_WRITE | Access::REMOTE_WRITE,
        };
        within(
            "the length of the introduction",
            options.introduction.len(),
            0,
            LONGEST_INTRODUCTION,
        )?;
        let queued = Backlog {
            requests: within(
                "the maximum of queued requests",
                options.max_queued_requests,
                1,
                usize::MAX,
            )?,
            bytes: within("the maximum of queued bytes", options.max_queued_bytes, 1, usize::MAX)?,
        };
        Ok(Self {
            max_peers: within("the maximum of peers", max_peers, 1, most_peers)? as usize,
            bounds: Bounds {
                budget: budget as u32,
                packet_size: payload as u16 + 64,
                fetched: 16 << 20,
                queued,
            },
            most_leftovers: budget.saturating_mul(max_peers.max(256) as u64),
            any_memory: None,
            sink_access,
            is_embedded,
            maps_regions: is_embedded && attributes.transport != Transport::Iwarp,
            most_opened: device.locked_memory_limit().map_or(u64::MAX, |it| it / SHARE_OF_LIMIT),
            buffer_size: within("the staging size", options.staging_size, 2 * SMALL, GIB)?,
            timeout: options.timeout.min(LONGEST),
            chunk: within("the chunk size", options.chunk_size, 1, GIB)?,
            elements: elements.map(|most| most.clamp(1, most_elements)),
            request_costs: options
                .hole_limit
                .map_or(request_costs(device), |limit| [limit.min(GIB) as u64; 2]),
        })
    }

    /// The local key with which the device uses a buffer in place, if it can.
    #[inline]
    pub(crate) fn key(&self, direction: Direction, buffer: &Buffer) -> Option<u32> {
        let is_rejected = direction == Direction::Get
            && buffer.region().is_some_and(|it| !it.access().contains(self.sink_access));
        buffer.key(self.any_memory).filter(|_| !is_rejected)
    }

    /// The rules for a transfer about which the caller says nothing.
    #[inline]
    pub(crate) fn rules(&self, direction: Direction, buffer: &Buffer) -> Rules {
        Rules {
            direction,
            forced: None,
            may_cross_holes: direction == Direction::Get,
            registered: self.key(direction, buffer).is_some(),
            elements: self.elements[direction as usize],
            chunk: self.chunk,
            buffer_size: self.buffer_size,
            request_cost: self.request_costs[direction as usize],
        }
    }
}

/// The sizes that a worker's protocol keeps to.
#[derive(Clone, Copy)]
pub(crate) struct Bounds {
    pub(crate) budget: u32,
    pub(crate) packet_size: u16,
    /// How many bytes of long messages may be fetched, and not yet taken.
    pub(crate) fetched: u64,
    pub(crate) queued: Backlog,
}

impl Bounds {
    /// The bytes of one peer's packets, both ways.
    pub(crate) fn packet_memory(&self) -> usize {
        2 * SLOTS * usize::from(self.packet_size)
    }
}

/// How much may be open with one peer.
#[derive(Clone, Copy, Default)]
pub(crate) struct Backlog {
    pub(crate) requests: u64,
    pub(crate) bytes: u64,
}
