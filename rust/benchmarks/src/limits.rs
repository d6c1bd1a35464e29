//! What the machine can do with no library in the way.

use std::hint::black_box;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Instant;

use anyhow::{Result, ensure};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use crate::{MEASURE, Messenger, Side, measure, ping_pong};

#[derive(Default)]
#[repr(align(128))]
struct Line(AtomicU64);

/// As in any transport, each side writes a line of its own and watches the other's.
struct Lines<'a> {
    own: &'a Line,
    theirs: &'a Line,
    seen: u64,
}

impl Messenger for Lines<'_> {
    fn send(&mut self, number: u64) -> Result<()> {
        self.own.0.store(number, Release);
        Ok(())
    }

    fn receive(&mut self) -> Result<u64> {
        let before = self.seen;
        while self.seen == before {
            self.seen = self.theirs.0.load(Acquire);
        }
        Ok(self.seen)
    }
}

/// Between the first two cores that this process may use. It is brief, as it runs beside every sample.
pub(crate) fn hand_over() -> Result<()> {
    let (allowed, lines) = (sched_getaffinity(None)?, <[Line; 2]>::default());
    let cores = Vec::from_iter((0..CpuSet::MAX_CPU).filter(|core| allowed.is_set(*core)));
    ensure!(cores.len() >= 2, "it takes two cores");
    let play = |side: usize| {
        let mut core = CpuSet::new();
        core.set(cores[side]);
        sched_setaffinity(None, &core)?;
        ping_pong(
            MEASURE / 20,
            side == 0,
            &mut Lines { own: &lines[side], theirs: &lines[1 - side], seen: 0 },
        )
    };
    std::thread::scope(|scope| {
        scope.spawn(|| play(0));
        play(1)
    })
}

pub(crate) fn memcpy(size: usize) -> Result<()> {
    // Aligned to a page, as the allocator's memory is.
    fn aligned(bytes: &mut [u8], size: usize) -> &mut [u8] {
        let skew = bytes.as_ptr().align_offset(4096);
        &mut bytes[skew..][..size]
    }
    let (mut from, mut to) = (vec![1; size + 4096], vec![0; size + 4096]);
    let (from, to) = (aligned(&mut from, size), aligned(&mut to, size));
    measure(MEASURE, 1, || {
        black_box(&mut *to).copy_from_slice(from);
        Ok(())
    })
}

/// One pass over memory whose pages exist, 1 MiB at a time.
pub(crate) fn memcpy_once(size: usize) -> Result<()> {
    let (from, mut to) = (vec![1_u8; size], vec![2; size]);
    println!("warming up");
    let start = Instant::now();
    for (from, to) in black_box(&from).chunks(1 << 20).zip(black_box(&mut to).chunks_mut(1 << 20)) {
        black_box(to).copy_from_slice(from);
    }
    println!("ns={}", start.elapsed().as_nanos());
    Ok(())
}

/// A socket that spins, as a poller does.
struct Spinning(TcpStream);

fn spin(mut call: impl FnMut() -> io::Result<usize>) -> io::Result<usize> {
    loop {
        match call() {
            Err(cause) if cause.kind() == ErrorKind::WouldBlock => {}
            result => return result,
        }
    }
}

impl Read for Spinning {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        spin(|| self.0.read(into))
    }
}

impl Write for Spinning {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        spin(|| self.0.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Messenger for Spinning {
    fn send(&mut self, number: u64) -> Result<()> {
        Ok(self.write_all(&number.to_ne_bytes())?)
    }

    fn receive(&mut self) -> Result<u64> {
        let mut bytes = [0; 8];
        self.read_exact(&mut bytes)?;
        Ok(u64::from_ne_bytes(bytes))
    }
}

fn connect(side: &Side) -> Result<Spinning> {
    let socket = if side.is_server {
        let listener = TcpListener::bind(side.address)?;
        println!("listening");
        listener.accept()?.0
    } else {
        TcpStream::connect(side.address)?
    };
    socket.set_nodelay(true)?;
    socket.set_nonblocking(true)?;
    Ok(Spinning(socket))
}

pub(crate) fn tcp_latency(side: &Side) -> Result<()> {
    ping_pong(MEASURE, side.is_server, &mut connect(side)?)
}

/// An operation is one write of `size` bytes.
pub(crate) fn tcp_stream(side: &Side, blocking: bool) -> Result<()> {
    let (mut socket, mut bytes) = (connect(side)?, vec![1; side.size.max(1 << 20)]);
    socket.0.set_nonblocking(!blocking)?;
    if side.is_server {
        while socket.read(&mut bytes)? > 0 {}
        return Ok(());
    }
    measure(MEASURE, 1, || Ok(socket.write_all(&bytes[..side.size])?))
}
