//! One side of one measurement: `contestant WORK server|client PORT SIZE`.
//!
//! A server prints a line once it listens. A client prints one once it is at work, and then `ns=` and the time of one operation.

mod limits;
mod stand_in;
mod transfer;
mod verbs;

use std::net::{Ipv4Addr, SocketAddr};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

const MEASURE: Duration = Duration::from_millis(400);
/// So many steps pass between two looks at the clock.
const BATCH: u32 = 64;
const LINGER: Duration = Duration::from_millis(30);
/// In place of a message's number: there are no more.
const STOP: u64 = u64::MAX;

struct Side {
    is_server: bool,
    address: SocketAddr,
    size: usize,
}

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [work, role, port, size] = &arguments[..] else {
        bail!("usage: contestant WORK server|client PORT SIZE")
    };
    let address = (Ipv4Addr::LOCALHOST, port.parse()?).into();
    let side = Side { is_server: role == "server", address, size: size.parse()? };
    match work.as_str() {
        "hand-over" => limits::hand_over(),
        "memcpy" => limits::memcpy(side.size),
        "memcpy-once" => limits::memcpy_once(side.size),
        "tcp-latency" => limits::tcp_latency(&side),
        "tcp-stream" => limits::tcp_stream(&side, false),
        "tcp-blocking-stream" => limits::tcp_stream(&side, true),
        "stand-in" => stand_in::post_and_poll(),
        "send-latency" => verbs::send_latency(&side, verbs::SIGNAL_EVERY),
        "signalled-latency" => verbs::send_latency(&side, 1),
        "message-latency" => transfer::message_latency(&side),
        "put-latency" => transfer::put_latency(&side),
        _ => bail!("there is no work {work:?}"),
    }?;
    // The core stays busy, and so in its place, until the driver has taken over.
    let start = Instant::now();
    while work != "hand-over" && start.elapsed() < LINGER {}
    Ok(())
}

/// Repeats `step`, which does so many `operations`, and prints the mean time of one.
fn measure(time: Duration, operations: u32, mut step: impl FnMut() -> Result<()>) -> Result<()> {
    println!("warming up");
    mean_time(time / 4, &mut step)?;
    println!("ns={}", mean_time(time, &mut step)? / f64::from(operations));
    Ok(())
}

fn mean_time(time: Duration, step: &mut impl FnMut() -> Result<()>) -> Result<f64> {
    let (start, mut steps) = (Instant::now(), 0);
    while start.elapsed() < time {
        (0..BATCH).try_for_each(|_| step())?;
        steps += BATCH;
    }
    Ok(start.elapsed().as_nanos() as f64 / f64::from(steps))
}

/// Passes numbers to the peer and back.
trait Messenger {
    fn send(&mut self, number: u64) -> Result<()>;
    fn receive(&mut self) -> Result<u64>;
}

/// Measures the time one way.
fn ping_pong(time: Duration, is_server: bool, link: &mut impl Messenger) -> Result<()> {
    let mut number = 0;
    if is_server {
        while number != STOP {
            number = link.receive()?;
            link.send(number)?;
        }
        return Ok(());
    }
    let mut exchange = |number| {
        link.send(number)?;
        let echo = link.receive()?;
        anyhow::ensure!(echo == number, "{number} came back as {echo}");
        Ok(())
    };
    measure(time, 2, || {
        number += 1;
        exchange(number)
    })?;
    exchange(STOP)
}
