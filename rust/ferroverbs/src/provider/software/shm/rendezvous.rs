//! Joins two queue pairs that are connected by hand.
//!
//! Each listens under its number. The one with the lower number calls the other, whose backlog
//! holds the call until it is ready to receive too.

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;

use parking_lot::Mutex;
use zerocopy::IntoBytes;

use super::Shm;
use super::handshake::Request;
use super::link::ShmLink;
use super::segment::{Segment, Side};
use super::socket::Socket;
use super::wire::{Greeting, PAIR};
use crate::os;
use crate::provider::software::engine::{FIRST_MANUAL_NUMBER, QueuePair, Rendezvous};
use crate::provider::software::handshake::Handshake;
use crate::provider::software::listener::{Client, Listener};

struct ByNumber {
    listener: Arc<Socket>,
    number: u32,
    accepting: Mutex<Option<Listener<Shm>>>,
}

fn name(number: u32) -> String {
    format!("queue-pair/{number}")
}

pub(super) fn open() -> io::Result<Box<dyn Rendezvous>> {
    let number = |random: u32| FIRST_MANUAL_NUMBER + random % (FIRST_MANUAL_NUMBER - 1);
    let listener = Socket::new()?;
    let number = listener.bind_any(|random| Ok(name(number(random)))).map(number)?;
    listener.listen()?;
    Ok(Box::new(ByNumber { listener: Arc::new(listener), number, accepting: Mutex::new(None) }))
}

impl Rendezvous for ByNumber {
    fn number(&self) -> u32 {
        self.number
    }

    fn seek(&self, queue_pair: &Arc<QueuePair>, peer: u32) -> io::Result<()> {
        if peer == self.number {
            return queue_pair.attach(peer, || ShmLink::looped(queue_pair));
        }
        if peer < self.number {
            let queue_pair = Arc::downgrade(queue_pair);
            let on_request = move |client| {
                queue_pair.upgrade().map_or((), |queue_pair| admit(&queue_pair, client))
            };
            *self.accepting.lock() =
                Some(Listener::start(Shm::from_settings()?, &self.listener, on_request)?);
            return Ok(());
        }
        // If there is no such peer, requests time out, as they would on a fabric.
        let socket = Arc::new(Socket::new()?);
        if socket.connect(&name(peer))? {
            let (segment, file) = Segment::create()?;
            let greeting = Greeting::new(PAIR, self.number, &Default::default());
            socket.send(greeting.as_bytes(), Some(file.as_fd()))?;
            queue_pair.attach(peer, || ShmLink::open(queue_pair, socket, segment, Side::Client))?;
        }
        Ok(())
    }

    fn cancel(&self) {
        *self.accepting.lock() = None;
    }
}

fn admit(queue_pair: &Arc<QueuePair>, client: Client<Shm>) {
    let Client { socket, request: Request { greeting, segment }, .. } = client;
    // A call that was given up may still be in the backlog, ahead of the one that counts.
    if greeting.kind == PAIR
        && !os::has_hung_up(&socket)
        && let Err(cause) = queue_pair
            .attach(greeting.number, || ShmLink::open(queue_pair, socket, segment, Side::Server))
    {
        tracing::warn!("queue pair {} could not be joined to its peer: {cause}", queue_pair.number);
    }
}
