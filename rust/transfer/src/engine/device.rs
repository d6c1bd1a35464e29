//! A worker's device: its choice, and the completion queues on it, which grow as peers come.

use std::net::SocketAddr;
use std::os::fd::{AsFd, OwnedFd};

use ferroverbs::cm::{self, ConnectionId};
use ferroverbs::{
    Capabilities, CompletionChannel, CompletionQueue, CompletionQueueOptions, Context,
    MemoryRegion, Notify, ProtectionDomain,
};
use rustix::event::epoll;

use super::Engine;
use crate::link::{MOST_COMPLETIONS, Resources, Staging};
use crate::types::{Error, ErrorKind, Limits, Result, WorkerOptions, buffer};

/// An adapter pins a completion queue whole, and most round it up to a power of two less one. Some
/// cannot resize one safely, so each further queue is twice the size of the one before.
const FIRST_QUEUE_ON_ADAPTER: u64 = 4096;

/// What a worker has on its device, whatever its peers.
pub(crate) struct Device {
    pub(super) domain: ProtectionDomain,
    pub(crate) channel: CompletionChannel,
    /// Each with the number of peers that it and those before it serve.
    pub(super) queues: Vec<(CompletionQueue, usize)>,
    whereabouts: Option<String>,
    _address_space: Option<MemoryRegion>,
}

/// How a worker has come by its device.
pub(crate) enum Choice {
    Named,
    /// It has the default one for now, and with these options may take another.
    Open(Box<WorkerOptions>),
    Made,
}

impl Device {
    /// Has the epoll instance `descriptor` watch its channel.
    pub(super) fn new(
        domain: ProtectionDomain,
        options: &WorkerOptions,
        descriptor: &OwnedFd,
    ) -> Result<(Self, Resources)> {
        let mut limits = Limits::new(options, domain.context())?;
        let channel = domain.context().create_completion_channel()?;
        watch(descriptor, &channel)?;
        let _address_space = buffer::address_space(&domain)?;
        limits.any_memory = _address_space.as_ref().map(MemoryRegion::local_key);
        let staging = Staging::new(&domain, limits.sink_access, limits.buffer_size as usize);
        Ok((
            Self { domain, channel, queues: Vec::new(), whereabouts: None, _address_space },
            Resources { staging, limits },
        ))
    }

    pub(super) fn arm(&self) -> Result<()> {
        self.queues.iter().try_for_each(|(queue, _)| queue.arm(Notify::Next))
    }

    /// Makes the completion queue for a peer's index, unless that exists, and returns its place.
    pub(super) fn queue_for(&mut self, index: usize, max_peers: usize) -> Result<usize> {
        let device = self.domain.context();
        loop {
            if let Some(place) = self.queues.iter().position(|(_, peers)| index < *peers) {
                return Ok(place);
            }
            let served = self.queues.last().map_or(0, |(_, peers)| *peers);
            let step = match device.supports(Capabilities::EMBEDDED) {
                true => u64::MAX,
                false => (FIRST_QUEUE_ON_ADAPTER << self.queues.len().min(32)) - 1,
            };
            let room = step.min(device.attributes().max_completions.into()) as u32;
            // The completions of a link that has just ended may still be there beside its successor's.
            let peers =
                (room / MOST_COMPLETIONS).saturating_sub(1).clamp(1, (max_peers - served) as u32);
            let options = CompletionQueueOptions::new((peers + 1) * MOST_COMPLETIONS);
            let queue = device.create_completion_queue(options.with_channel(&self.channel))?;
            queue.never_yield();
            self.queues.push((queue, served + peers as usize));
        }
    }
}

impl Engine {
    /// Keeps the worker on its present device from now on.
    pub(crate) fn keep_device(&mut self) -> &ProtectionDomain {
        if matches!(self.choice, Choice::Open(_)) {
            self.choice = Choice::Made;
        }
        &self.device.domain
    }

    pub(crate) fn context(&self) -> Context {
        self.device.domain.context()
    }

    /// Until its choice is made, a worker has no peers, and nothing registered that anybody knows of.
    fn choose(&mut self, device: Context) -> Result<()> {
        if let Choice::Open(options) = &self.choice
            && device != self.context()
        {
            (self.device, self.resources) =
                Device::new(device.create_protection_domain()?, options, &self.descriptor)?;
            self.protocol.bounds = self.resources.limits.bounds;
            // A sleeper has the other device's channel.
            self.connections.watch_clock();
        }
        self.keep_device();
        Ok(())
    }

    pub(super) fn id_for_connecting(&mut self, address: SocketAddr) -> Result<ConnectionId> {
        if matches!(self.choice, Choice::Open(_)) {
            self.choose(cm::device_for(address)?)?;
        }
        Ok(ConnectionId::on_device(&self.connections.events, self.context()))
    }

    /// A wildcard hears clients on all devices, unless one was named, so that it can tell them where to go.
    pub(super) fn listening_id(&mut self, address: SocketAddr) -> Result<ConnectionId> {
        let id = match (&self.choice, address.ip().is_unspecified()) {
            (Choice::Named, _) | (Choice::Made, false) => {
                ConnectionId::on_device(&self.connections.events, self.context())
            }
            _ => ConnectionId::new(&self.connections.events)?,
        };
        id.bind(address)?;
        id.listen(0)?;
        self.choose(id.context().unwrap_or(self.context()))?;
        Ok(id)
    }

    /// For a client that has come through another device. It is found out once, as clients retry.
    pub(super) fn whereabouts(&mut self) -> String {
        let device = self.context();
        let describe = || match device
            .addresses()
            .first()
            .filter(|_| !device.supports(Capabilities::EMBEDDED))
        {
            Some(own) => format!("the listening worker is on {}, at {}", device.name(), own.ip()),
            None => format!("the listening worker is on {} alone", device.name()),
        };
        self.device.whereabouts.get_or_insert_with(describe).clone()
    }
}

pub(crate) fn creation_failure(errno: rustix::io::Errno) -> Error {
    Error::new(ErrorKind::System, "create worker", errno).with_errno(errno.raw_os_error())
}

pub(crate) fn watch(epoll: &OwnedFd, source: impl AsFd) -> Result<()> {
    epoll::add(epoll, source, epoll::EventData::new_u64(0), epoll::EventFlags::IN)
        .map_err(creation_failure)
}
