//! How streams and listeners are set up.

use std::time::Duration;

use ferroverbs::cm::{ConnectionId, EventChannel};
use ferroverbs::{Capabilities, Context};

use super::wire::{PAYLOADS, WINDOW};
use crate::types::{LONGEST, Result, Secret, invalid};

/// How to create a [`Stream`](super::Stream), or a [`Listener`](super::Listener) and the streams that it accepts.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StreamOptions {
    /// `None` has one chosen for each connection, as for a [`ConnectionId`].
    pub device: Option<Context>,
    /// What the peer must prove that it has. The default is none.
    pub secret: Option<Secret>,
    /// How long connecting may take. The default is 10 s.
    pub timeout: Duration,
    /// For how long a closed stream waits for its peer to read a quarter of a buffer, while it has more to send. The default is 2 minutes.
    pub linger: Duration,
    /// The bytes that a stream holds for each direction, from 32 KiB to 64 MiB. `None` is 1 MiB on an embedded
    /// device, and 128 KiB on an adapter, which pins them.
    pub buffer_size: Option<usize>,
    /// How many connected streams a listener holds for `accept`. Further clients wait. The default is 1,024.
    pub backlog: usize,
}

impl Default for StreamOptions {
    fn default() -> Self {
        Self {
            device: None,
            secret: None,
            timeout: Duration::from_secs(10),
            linger: Duration::from_secs(120),
            buffer_size: None,
            backlog: 1024,
        }
    }
}

impl StreamOptions {
    pub(super) fn checked(&self, verb: &'static str) -> Result<Self> {
        let (least, most) = (PAYLOADS.start() * WINDOW, PAYLOADS.end() * WINDOW);
        if let Some(size) = self.buffer_size.filter(|it| !(least..=most).contains(it)) {
            let detail =
                format!("the buffer size is {size}, outside the range from {least} to {most}");
            return Err(invalid(verb, detail));
        } else if self.backlog == 0 || self.timeout.is_zero() {
            return Err(invalid(verb, "neither the backlog nor the timeout may be zero"));
        }
        let (timeout, linger) = (self.timeout.min(LONGEST), self.linger.min(LONGEST));
        Ok(Self { timeout, linger, ..self.clone() })
    }

    /// The most bytes in one packet.
    pub(super) fn payload(&self, device: Context) -> usize {
        let default = if device.supports(Capabilities::EMBEDDED) { 1 << 20 } else { 128 << 10 };
        self.buffer_size.unwrap_or(default) / WINDOW
    }

    pub(super) fn new_id(&self, events: &EventChannel) -> Result<ConnectionId> {
        match self.device {
            Some(device) => Ok(ConnectionId::on_device(events, device)),
            None => ConnectionId::new(events),
        }
    }
}
