//! Sends between two processes, through the safe API.

use anyhow::{Context as _, Result};
use ferroverbs::cm::{Connection, ConnectionOptions, Listener};
use ferroverbs::{Access, CompletionOpcode, ReceiveRequest, SendFlags, SendRequest, Slice, Slices};

use crate::{MEASURE, Messenger, Side, ping_pong};

/// Unsignalled sends need a completion now and then, to free their places.
pub(crate) const SIGNAL_EVERY: u64 = 32;
const SLICES: usize = 128;
const RECEIVES: usize = 16;

struct Sends {
    connection: Connection,
    free: Vec<Slice>,
    /// Posted again only once the answer has left.
    received: Option<Slices>,
    sent: u64,
    signal_every: u64,
}

impl Messenger for Sends {
    fn send(&mut self, number: u64) -> Result<()> {
        let mut slice = self.free.pop().context("no send has completed")?;
        slice.write(0, &number.to_ne_bytes());
        self.sent += 1;
        let mut flags = SendFlags::empty();
        flags.set(SendFlags::SIGNALED, self.sent & (self.signal_every - 1) == 0);
        let queue_pair = &self.connection.queue_pair;
        queue_pair.post_send(SendRequest::send(slice).flags(flags))?;
        if let Some(slices) = self.received.take() {
            queue_pair.post_receive(ReceiveRequest::new(slices))?;
        }
        Ok(())
    }

    fn receive(&mut self) -> Result<u64> {
        loop {
            let Some(mut completion) = self.connection.completions.poll_one()? else { continue };
            completion.check()?;
            if completion.opcode() == CompletionOpcode::Receive {
                let mut bytes = [0; 8];
                completion.slices()[0].read(0, &mut bytes);
                self.received = Some(completion.into_slices());
                return Ok(u64::from_ne_bytes(bytes));
            }
            self.free.extend(completion.take_unsignalled());
            self.free.extend(completion.into_slices().pop());
        }
    }
}

/// `signal_every` is a power of two.
pub(crate) fn send_latency(side: &Side, signal_every: u64) -> Result<()> {
    let options = ConnectionOptions::default();
    let connection = if side.is_server {
        let listener = Listener::bind(side.address, &options)?;
        println!("listening");
        listener.prepare(None)?.0
    } else {
        Connection::prepare(side.address, &options)?
    };
    let mut memory = connection.domain.allocate(8 * SLICES, Access::LOCAL_WRITE)?.into_slice();
    let mut free = Vec::from_iter((0..SLICES).map(|_| memory.split_to(8)));
    for slice in free.drain(..RECEIVES) {
        connection.queue_pair.post_receive(ReceiveRequest::new(slice))?;
    }
    connection.establish()?;
    ping_pong(
        MEASURE,
        side.is_server,
        &mut Sends { connection, free, received: None, sent: 0, signal_every },
    )
}
