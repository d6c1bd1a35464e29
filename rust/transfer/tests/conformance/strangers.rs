//! A peer that is plain verbs, and can say anything.

use std::net::SocketAddr;
use std::time::Duration;

use ferroverbs::cm::{Connection, EventKind};
use ferroverbs::{RemoteAddress, SendRequest};

use crate::fixture::{LOCAL, OPEN, Shorthand, assert_error, expect};
use crate::pair::*;
use crate::soak::{count, dice};

/// A call with no secret and no introduction.
pub(crate) fn hello(version: u8) -> Vec<u8> {
    [&b"FVTL"[..], &[version], &[0; 19]].concat()
}

/// Connects and greets. Gives the worker's view of it too.
pub(crate) fn stranger(device: &Device, own: &Worker, address: SocketAddr) -> (Connection, Peer) {
    let mut options = device.options();
    options.parameters.private_data = hello(3);
    std::thread::scope(|scope| {
        let accepted = scope.spawn(|| own.accept(PATIENCE).unwrap().unwrap());
        let stranger = Connection::prepare(address, &options).unwrap();
        (0..32).for_each(|_| stranger.expect_message(5000));
        stranger.establish().unwrap();

        device.let_settle();
        let terms = frame(12, &[100_000, 5000, 0, 0], &[]);
        stranger.post(SendRequest::send(stranger.holding(&packet(&terms), LOCAL)));
        (stranger, accepted.join().unwrap())
    })
}

fn frame(kind: u8, words: &[u64], payload: &[u8]) -> Vec<u8> {
    let head = [kind, words.len() as u8, payload.len() as u8, (payload.len() >> 8) as u8];
    head.into_iter()
        .chain(words.iter().flat_map(|word| word.to_le_bytes()))
        .chain(payload.to_vec())
        .collect()
}

fn packet(frames: &[u8]) -> Vec<u8> {
    [&[0; 8], frames].concat()
}

#[test]
fn another_version_or_program_is_refused_by_name() {
    on_every_device(|device| {
        let (own, mut options) = (worker(device, |_| {}), device.options());
        options.parameters.private_data = hello(4);
        let client = Connection::prepare(own.listen(device.any_port()).unwrap(), &options).unwrap();
        client.id.connect(&options.parameters).unwrap();
        assert!(
            expect(&client.events, EventKind::Rejected).private_data().starts_with(b"FVTL\x03\x00")
        );

        for (answer, words) in [
            (hello(4), "version 4 of the transfer protocol, and this side version 3"),
            (vec![], "not a transfer worker"),
        ] {
            options.parameters.private_data = answer;
            let listener = ferroverbs::cm::Listener::bind(device.any_port(), &options).unwrap();
            let peer = own.start_connect(listener.local_address()).unwrap();
            let (server, _) = listener.prepare(PATIENCE).unwrap();
            server.id.accept(&options.parameters).unwrap();
            assert_error(peer.wait_connected(None), ErrorKind::Connection, words);
        }
    });
}

#[test]
fn a_bad_frame_ends_only_its_own_connection() {
    on_every_device(|device| {
        let own = worker(device, |options| options.message_budget = 5000);
        let (bystander, seen) = join(device, &worker(device, |_| {}), &own);
        let others = seen.start_send(1, vec![0; 8], SendMode::Synchronous);
        let address = own.listen(device.any_port()).unwrap();
        for (bytes, words) in [
            (vec![0; 3], "too short"),
            (vec![9; 8], "never got"),
            (packet(&frame(1, &[0, 0], b"abc")[..22]), "passes the end"),
            (packet(&frame(99, &[], &[])), "no known form"),
            (packet(&frame(12, &[100_000, 8, 0, 0], &[])), "leave no room"),
            (packet(&frame(3, &[], &[0; 65])), "no known form"),
            (packet(&frame(3, &[], &[]).repeat(257)), "overspent"),
            (packet(&frame(1, &[9], &[]).repeat(313)), "overspent"),
            (packet(&frame(2, &[9, 1, 5001, 2], &[])), "overspent"),
            (packet(&frame(2, &[9, 1, 8, 0], &[]).repeat(2)), "offered a message twice"),
            (
                packet(&[frame(2, &[9, 1, 8, 0], &[]), frame(8, &[1], &[0])].concat()),
                "nobody asked",
            ),
            (
                packet(&[frame(2, &[9, 1, 8, 2], &[]), frame(8, &[1], &[0; 9])].concat()),
                "nobody asked",
            ),
            (
                packet(&[frame(2, &[9, 1, 8, 0, 1, 1], &[]), frame(10, &[1], &[])].concat()),
                "revoked",
            ),
            (packet(&frame(5, &[others.id().number()], &[])), "names no request"),
            (packet(&frame(7, &[others.id().number()], &[])), "names no request"),
        ] {
            let (stranger, peer) = stranger(device, &own, address);
            stranger.post(SendRequest::send(stranger.holding(&bytes, LOCAL)));
            assert_error(peer.receive(7, PATIENCE), ErrorKind::Connection, words);
            peer.close().unwrap();
        }
        bystander.receive(1, PATIENCE).unwrap();
        finish(others);
    });
}

/// Frames that are often right, so that the wrong ones meet every state. The `cookies` are of the
/// worker's requests, and the stranger's own messages have a few small ones.
fn random_frame(cookies: &[u64], source: RemoteAddress, dice: &mut fastrand::Rng) -> Vec<u8> {
    let (theirs, own, tag) = (*dice.choice(cookies).unwrap(), dice.u64(1..4), dice.u64(..3));
    let len = *dice.choice(&[200, 200, 5000, LONG as u64, 1 << 34, u64::MAX]).unwrap();
    let (bits, address, key) = (dice.u64(..4), source.address, source.key.into());
    let mut bytes = match dice.u8(..22) {
        0..3 => frame(1, &[tag, own][..dice.usize(1..=2)], &[7; 100]),
        kind @ (3 | 4) => frame(kind, &[], &[7; 8]),
        kind @ 5..=7 => frame(kind, &[theirs], &[]),
        9 => frame(9, &[own, len], &[]),
        10 => frame(10, &[own], &[]),
        8..14 => frame(8, &[own], &[7; 100]),
        14..17 => frame(2, &[tag, own, len, bits, address, key], &[]),
        _ => frame(2, &[tag, own, len, bits], &[]),
    };
    if dice.u8(..16) == 0 {
        let at = dice.usize(..bytes.len());
        bytes[at] = dice.u8(..);
    }
    bytes
}

#[test]
fn random_frames_end_only_their_own_connection() {
    on_every_device(|device| {
        let own = worker(device, |options| options.progress_thread = false);
        let (bystander, seen) = join(device, &worker(device, |_| {}), &own);
        let address = own.listen(device.any_port()).unwrap();
        let (rounds, mut packets) = (count(8, 5000), 0);
        for round in 0..rounds {
            let others = seen.start_send(9, vec![7; 8], SendMode::Synchronous);
            let (stranger, peer) = stranger(device, &own, address);
            let (source, dice) = (stranger.blank(LONG, OPEN), &mut dice(round));
            let requests = [
                peer.start_send(0, vec![0; 8], SendMode::Synchronous),
                peer.start_send(0, vec![0; LONG], SendMode::Standard),
                peer.start_send(0, shown(&peer, &[0; 5000]).0, SendMode::Standard),
                peer.start_receive(0, vec![0; LONG]),
                peer.start_receive(1, shown(&peer, &[0; 5000]).0),
            ];
            let cookies =
                Vec::from_iter(requests.iter().chain([&others]).map(|it| it.id().number()));
            for _ in 0..8 {
                let frames =
                    (0..dice.u8(1..3)).map(|_| random_frame(&cookies, source.remote(), dice));
                let bytes = packet(&Vec::from_iter(frames.flatten()));
                stranger.post(SendRequest::send(stranger.holding(&bytes, LOCAL)));
                packets += 1;
                if peer.peek(ANY_TAG - 1, Some(Duration::from_micros(100))).is_err() {
                    break;
                }
            }
            drop(stranger);
            for outcome in requests.map(|request| request.wait(PATIENCE)) {
                assert!(
                    outcome.is_ok() || outcome.is_err_and(|it| it.kind() != ErrorKind::TimedOut)
                );
            }
            // The length that it claimed for a message costs nothing.
            while peer.peek(ANY_TAG, PATIENCE).is_ok() {
                drop(peer.receive(ANY_TAG, NOW));
            }
            // What it had asked for may have been on its way.
            assert!(
                peer.close().err().is_none_or(|it| it.detail().contains("may not have reached"))
            );
            assert!(!others.test(), "round {round}");
            assert_eq!(bystander.receive(9, PATIENCE).unwrap().bytes, [7; 8]);
            finish(others);
        }
        println!(
            "{}, transfer layer: {packets} random packets on {rounds} connections",
            device.name()
        );
    });
}
