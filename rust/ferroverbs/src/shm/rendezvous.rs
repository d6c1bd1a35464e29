//! Joins two queue pairs that are connected by hand.
//!
//! Each listens under its number. The one with the lower number calls the other, whose backlog
//! holds the call until it is ready to receive too.

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use zerocopy::IntoBytes;

use super::greeter::{Greeter, Visitor};
use super::link::ShmLink;
use super::segment::{Segment, Side};
use super::socket::Socket;
use super::wire::{Greeting, PAIR};
use crate::engine::{FIRST_MANUAL_NUMBER, QueuePair, Rendezvous};

struct Meeting {
    listener: Arc<Socket>,
    number: u32,
    greeter: Mutex<Option<Arc<Greeter>>>,
}

fn name(number: u32) -> String {
    format!("queue-pair/{number}")
}

pub(super) fn open() -> io::Result<Box<dyn Rendezvous>> {
    let number = |random: u32| FIRST_MANUAL_NUMBER + random % (FIRST_MANUAL_NUMBER - 1);
    let listener = Socket::new()?;
    let number = listener.bind_any(|random| Ok(name(number(random)))).map(number)?;
    listener.listen()?;
    Ok(Box::new(Meeting { listener: Arc::new(listener), number, greeter: Mutex::new(None) }))
}

impl Rendezvous for Meeting {
    fn number(&self) -> u32 {
        self.number
    }

    fn seek(&self, queue_pair: &Arc<QueuePair>, peer: u32) -> io::Result<()> {
        if peer == self.number {
            let (segment, _) = Segment::create()?;
            return queue_pair.attach(peer, || ShmLink::looped(queue_pair, segment));
        }
        if peer < self.number {
            let queue_pair = Arc::downgrade(queue_pair);
            let welcome = move |visitor| {
                queue_pair.upgrade().map_or((), |queue_pair| admit(&queue_pair, visitor))
            };
            *self.greeter.lock() = Some(Greeter::start(&self.listener, welcome)?);
            return Ok(());
        }
        // If there is no such peer, requests time out, as they would on a fabric.
        let socket = Arc::new(Socket::new()?);
        if socket.connect(&name(peer))? {
            let (segment, file) = Segment::create()?;
            socket.send(
                Greeting::new(PAIR, self.number, &Default::default()).as_bytes(),
                Some(file.as_fd()),
            )?;
            queue_pair.attach(peer, || ShmLink::open(queue_pair, socket, segment, Side::Caller))?;
        }
        Ok(())
    }

    fn cancel(&self) {
        *self.greeter.lock() = None;
    }
}

fn admit(queue_pair: &Arc<QueuePair>, Visitor { socket, greeting, segment }: Visitor) {
    // A call that was given up may still be in the backlog, ahead of the one that counts.
    let hung_up =
        poll(&mut [PollFd::new(&socket, PollFlags::RDHUP)], Some(&Timespec::default())) == Ok(1);
    if greeting.kind == PAIR
        && !hung_up
        && let Err(cause) = queue_pair
            .attach(greeting.number, || ShmLink::open(queue_pair, socket, segment, Side::Callee))
    {
        tracing::warn!("queue pair {} could not be joined to its peer: {cause}", queue_pair.number);
    }
}
