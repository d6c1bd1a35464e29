//! Takes whole connections, with blocking calls.

use std::net::SocketAddr;
use std::time::Duration;

use super::{Connection, ConnectionId, ConnectionOptions, Event, EventChannel, EventKind};
use crate::types::Result;

/// Takes [`Connection`]s on one address. `Send` and `Sync`.
#[derive(Debug)]
pub struct Listener {
    id: ConnectionId,
    events: EventChannel,
    options: ConnectionOptions,
}

impl Listener {
    /// Listens on `address`, whose port may be 0.
    pub fn bind(address: SocketAddr, options: &ConnectionOptions) -> Result<Self> {
        let events = EventChannel::new()?;
        let id = options.create_id(&events)?;
        id.bind(address)?;
        id.listen(0)?;
        Ok(Self { id, events, options: options.clone() })
    }

    /// The address that it listens on.
    pub fn local_address(&self) -> SocketAddr {
        self.id.local_address().expect("a listener is bound")
    }

    /// Waits for a client, and accepts it.
    pub fn accept(&self, timeout: Option<Duration>) -> Result<Connection> {
        let (connection, _) = self.prepare(timeout)?;
        connection.establish()?;
        Ok(connection)
    }

    /// Waits for a client, and leaves it to the caller to [`establish`](Connection::establish) the
    /// connection, or to drop it. The event holds what the client sent.
    pub fn prepare(&self, timeout: Option<Duration>) -> Result<(Connection, Event)> {
        let events = EventChannel::new()?;
        loop {
            let mut event = self.events.expect("accept", timeout)?;
            if let Some(id) = event.take_request() {
                id.migrate(&events);
                return Ok((Connection::build(id, events, &self.options, true)?, event));
            } else if event.kind() == EventKind::DeviceRemoval {
                return Err(event.to_error());
            }
        }
    }
}
