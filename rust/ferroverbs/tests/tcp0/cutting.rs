//! Random requests through a relay that cuts both streams at random bytes, held to a simple model.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::time::Duration;

use ferroverbs::cm::{Connection, Listener};
use ferroverbs::*;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::fixture::*;
use crate::with_settings;

const BOARD: usize = 160_000;

#[derive(Clone, Copy, Debug)]
enum Kind {
    Send,
    Write,
    WriteWithImmediate,
    Read,
    Add,
}

#[derive(Clone, Debug)]
struct Step {
    kind: Kind,
    at: usize,
    /// The lengths of its elements.
    parts: Vec<usize>,
}

fn step() -> impl Strategy<Value = Step> {
    use Kind::*;
    let kind = prop::sample::select(&[Send, Write, WriteWithImmediate, Read, Add]);
    let part = prop_oneof![4 => 0..20usize, 1 => 2000..9000usize, 1 => 30_000..50_000usize];
    (kind, 0..9000usize, vec(part, 0..4)).prop_map(|(kind, at, parts)| Step { kind, at, parts })
}

/// The pause lets the receiver read each piece by itself.
fn relay(mut from: &TcpStream, mut to: &TcpStream, cuts: &[usize]) {
    to.set_nodelay(true).unwrap();
    for cut in cuts.iter().cycle() {
        let mut piece = vec![0; *cut];
        let len = from.read(&mut piece).unwrap_or(0);
        if len == 0 || to.write_all(&piece[..len]).is_err() {
            break;
        }
        std::thread::sleep(Duration::from_micros(20));
    }
    let _ = to.shutdown(Shutdown::Write);
}

fn split(end: &Connection, bytes: &[u8], parts: &[usize]) -> Slices {
    let mut whole = end.holding(&[bytes, &[0]].concat(), LOCAL);
    parts.iter().map(|len| whole.split_to(*len)).collect()
}

fn play(mut client: Connection, mut server: Connection, steps: &[Step], receives_first: bool) {
    let mut model = pattern(BOARD, 99);
    let mut board =
        server.domain.allocate(BOARD, OPEN | Access::REMOTE_ATOMIC).unwrap().into_slice();
    board.write(0, &model);
    let (mut requests, mut receives, mut fetched, mut received) = (vec![], vec![], vec![], vec![]);
    for (index, Step { kind, at, parts }) in steps.iter().enumerate() {
        let bytes = pattern(parts.iter().sum(), index as u8);
        let (local, remote) = (split(&client, &bytes, parts), board.remote().offset(*at as u64));
        let range = *at..at + bytes.len();
        let (request, result) = match kind {
            Kind::Send => {
                let backwards: Vec<_> = parts.iter().rev().copied().collect();
                receives.push(ReceiveRequest::new(split(
                    &server,
                    &vec![0; bytes.len()],
                    &backwards,
                )));
                received.push((bytes.len(), None, bytes));
                (SendRequest::send(local), None)
            }
            Kind::Write => {
                model[range].copy_from_slice(&bytes);
                (SendRequest::write(local, remote), None)
            }
            Kind::WriteWithImmediate => {
                model[range].copy_from_slice(&bytes);
                receives.push(ReceiveRequest::new([]));
                received.push((bytes.len(), Some(*at as u32), vec![]));
                (SendRequest::write_with_immediate(local, remote, *at as u32), None)
            }
            Kind::Read => (SendRequest::read(local, remote), Some(model[range].to_vec())),
            Kind::Add => {
                let word = model[at & !7..].first_chunk_mut().unwrap();
                let old = std::mem::replace(
                    word,
                    u64::from_ne_bytes(*word).wrapping_add(3).to_ne_bytes(),
                );
                let word = board.remote().offset(*at as u64 & !7);
                (SendRequest::fetch_and_add(client.blank(8, LOCAL), word, 3), Some(old.to_vec()))
            }
        };
        // Without the fence, a read could see the write that follows it.
        requests.push(request.flags(SendFlags::SIGNALED | SendFlags::FENCE));
        fetched.push(result);
    }
    if receives_first {
        server.queue_pair.post_receives(&mut receives).unwrap();
    }
    client.queue_pair.post_sends(&mut requests).unwrap();
    for receive in receives {
        std::thread::sleep(Duration::from_millis(1));
        server.queue_pair.post_receive(receive).unwrap();
    }
    for expected in received {
        let found = server.success();
        assert!((found.byte_len(), found.immediate(), payload(&found)) == expected);
    }
    for expected in fetched {
        let found = payload(&client.success());
        assert!(expected.is_none_or(|expected| found == expected));
    }
    client.run(SendRequest::read([], RemoteAddress::default()));
    assert!(board.to_vec() == model);
}

proptest! {
    #![proptest_config(Config {
        cases: 96, max_shrink_time: 20_000, rng_seed: RngSeed::Fixed(5040), failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn requests_mean_the_same_wherever_the_streams_are_cut(
        steps in vec(step(), 1..10),
        mut cuts in vec(prop_oneof![3 => 1..30usize, 1 => 30..6000usize], 1..12),
        crc in prop::sample::select(&["on", "off"]),
        budget in prop::sample::select(&["0", "20k", "4m"]),
        receives_first: bool,
    ) {
        // One long piece in each round keeps a case short.
        cuts.push(9001);
        with_settings(&[("tcp.crc", crc), ("tcp.hold.budget", budget)], |device| {
            let listener = Listener::bind(device.any_port(), &device.options()).unwrap();
            let entrance = TcpListener::bind(device.any_port()).unwrap();
            std::thread::scope(|scope| {
                scope.spawn(|| {
                    let near = entrance.accept().unwrap().0;
                    let far = TcpStream::connect(listener.local_address()).unwrap();
                    std::thread::scope(|scope| {
                        scope.spawn(|| relay(&far, &near, &cuts));
                        relay(&near, &far, &cuts);
                    });
                });
                let server = scope.spawn(|| listener.accept(PATIENCE).unwrap());
                let client = Connection::connect(entrance.local_addr().unwrap(), &device.options());
                play(client.unwrap(), server.join().unwrap(), &steps, receives_first);
            });
        });
    }
}
