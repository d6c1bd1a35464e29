//! A peer that is plain verbs, and can say anything.

use ferroverbs::SendRequest;
use ferroverbs::cm::{Connection, EventKind};

use crate::fixture::{LOCAL, Shorthand, assert_error, expect};
use crate::pair::*;

fn hello(version: u8) -> Vec<u8> {
    [&b"FVTL"[..], &[version, 0], &100_000u32.to_le_bytes()].concat()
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
        options.parameters.private_data = hello(2);
        let client = Connection::prepare(own.listen(device.any_port()).unwrap(), &options).unwrap();
        client.id.connect(&options.parameters).unwrap();
        assert!(
            expect(&client.events, EventKind::Rejected).private_data().starts_with(b"FVTL\x01\x00")
        );

        for (answer, words) in [
            (hello(2), "version 2 of the transfer protocol, and this side version 1"),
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
        let others = seen.start_send(1, vec![0; 8], Mode::Synchronous);
        let (address, mut options) = (own.listen(device.any_port()).unwrap(), device.options());
        options.parameters.private_data = hello(1);
        for (bytes, words) in [
            (vec![0; 3], "too short"),
            (vec![9; 8], "never got"),
            (packet(&frame(1, &[0, 0], b"abc")[..22]), "passes the end"),
            (packet(&frame(99, &[], &[])), "no known form"),
            (packet(&frame(3, &[], &[0; 65])), "no known form"),
            (packet(&frame(3, &[], &[]).repeat(257)), "overspent"),
            (packet(&frame(1, &[9, 0], &[]).repeat(40)), "overspent"),
            (packet(&frame(5, &[others.id().number()], &[])), "names no request"),
            (packet(&frame(8, &[12_345, 8, 0, 0], &[])), "names no request"),
            (packet(&frame(9, &[], &[])), "never had"),
        ] {
            let stranger = Connection::prepare(address, &options).unwrap();
            (0..4).for_each(|_| stranger.expect_message(5000));
            stranger.establish().unwrap();
            device.let_settle();
            stranger.post(SendRequest::send(stranger.holding(&packet(&[]), LOCAL)));
            let peer = own.accept(PATIENCE).unwrap().unwrap();
            stranger.post(SendRequest::send(stranger.holding(&bytes, LOCAL)));
            assert_error(peer.receive(7, PATIENCE), ErrorKind::Connection, words);
            peer.close().unwrap();
        }
        bystander.receive(1, PATIENCE).unwrap();
        finish(others);
    });
}
