//! The settings that an id takes when it is created.

use std::net::SocketAddr;
use std::time::Duration;

use super::control::FRAME_COST;
use crate::types::{Result, settings};

#[derive(Clone, Copy)]
pub(crate) struct Tcp {
    pub(super) crc: bool,
    /// At least what one reservation costs.
    pub(super) hold_budget: usize,
    pub(super) peer_timeout: Duration,
    port_offset: i32,
}

impl Tcp {
    pub(super) fn read() -> Result<Self> {
        Ok(Self {
            crc: settings::tcp_crc()?,
            hold_budget: settings::tcp_hold_budget()?.max(FRAME_COST),
            peer_timeout: settings::peer_timeout()?,
            port_offset: settings::tcp_port_offset()?,
        })
    }

    /// The TCP address for one of the program's.
    pub(super) fn on_wire(&self, address: SocketAddr) -> SocketAddr {
        shift(address, self.port_offset)
    }

    /// The program's address for one of TCP's.
    pub(super) fn for_program(&self, address: SocketAddr) -> SocketAddr {
        shift(crate::types::canonical(address), -self.port_offset)
    }
}

/// Ports wrap around, so that whichever one the kernel picks has a number for the program. Zero
/// still means "any".
fn shift(mut address: SocketAddr, offset: i32) -> SocketAddr {
    if let port @ 1.. = i32::from(address.port()) {
        address.set_port(1 + (port - 1 + offset).rem_euclid(u16::MAX.into()) as u16);
    }
    address
}
