use std::time::Duration;

use ferroverbs::cm::EventKind;
use ferroverbs::*;

use crate::fixture::*;
use crate::with_settings;

#[test]
fn requests_wait_behind_an_early_send_while_responses_pass() {
    with_settings(&[], |device| {
        let (mut client, mut server) = device.pair();
        let (theirs, ours) = (server.blank(5, OPEN), client.holding(b"shown", OPEN));
        client.run(SendRequest::send(client.holding(&pattern(200_000, 1), LOCAL)));
        client.run(SendRequest::write(client.holding(b"later", LOCAL), theirs.remote()));
        assert_eq!(
            payload(&server.run(SendRequest::read(server.blank(5, LOCAL), ours.remote()))),
            b"shown"
        );
        assert_eq!(theirs.to_vec(), [0; 5]);
        server.expect_message(200_000);
        assert_eq!(payload(&server.success()), pattern(200_000, 1));
        eventually(|| (theirs.to_vec() == b"later").then_some(()));
    });
}

#[test]
fn beyond_the_budget_nothing_is_read_and_nothing_is_lost() {
    for budget in ["0", "100k", " 1 MiB "] {
        with_settings(&[("tcp.hold.budget", budget)], |device| {
            let (mut client, mut server) = device.pair();
            let shown = client.blank(1, OPEN);
            let message = |seed| pattern(400_000, seed);
            (0..3).for_each(|seed| {
                client.post(SendRequest::send(client.holding(&message(seed), LOCAL)))
            });
            // Its response comes behind more than the budget.
            std::thread::sleep(MOMENT);
            server.post(SendRequest::read(server.blank(1, LOCAL), shown.remote()));
            server.assert_quiet();
            (0..3).for_each(|_| server.expect_message(400_000));
            let mut arrived: Vec<_> = (0..4).map(|_| payload(&server.success())).collect();
            arrived.retain(|bytes| bytes.len() > 1);
            assert!(arrived == [0, 1, 2].map(message));
            (0..3).for_each(|_| drop(client.success()));
        });
    }
}

#[test]
fn a_send_that_never_finds_a_receive_ends_the_connection_with_that_cause() {
    for budget in ["0", ""] {
        with_settings(&[("tcp.hold.budget", budget)], |device| {
            let (mut client, server) = device.pair_with(|it| it.parameters.rnr_retry_count = 1);
            client.run(SendRequest::send([]));
            client.post(SendRequest::read([], RemoteAddress::default()));
            assert_eq!(client.outcome().status(), Status::ReceiverNotReady);
            expect(&server.events, EventKind::Disconnected);
        });
    }
}

#[test]
fn a_read_behind_a_held_send_outlasts_the_peer_timeout() {
    with_settings(&[("peer.timeout", "1s")], |device| {
        let (mut client, server) = device.pair();
        client.run(SendRequest::send([]));
        client.post(SendRequest::read([], RemoteAddress::default()));
        std::thread::sleep(Duration::from_millis(1500));
        server.expect_message(1);
        client.success();
    });
}

#[test]
fn sends_that_completed_arrive_although_their_sender_closes_at_once() {
    for budget in ["0", ""] {
        with_settings(&[("tcp.hold.budget", budget)], |device| {
            let (mut client, mut server) = device.pair();
            (0..3).for_each(|seed| {
                drop(client.run(SendRequest::send(client.holding(&[seed; 9], LOCAL))))
            });
            drop(client);
            std::thread::sleep(2 * MOMENT);
            for seed in 0..3 {
                server.expect_message(9);
                assert_eq!(payload(&server.success()), [seed; 9]);
            }
            assert_eq!(expect(&server.events, EventKind::Disconnected).status(), 0);
        });
    }
}

#[test]
fn a_closed_peers_held_sends_are_given_up_after_the_peer_timeout() {
    for budget in ["0", ""] {
        with_settings(&[("peer.timeout", "300ms"), ("tcp.hold.budget", budget)], |device| {
            let (mut client, server) = device.pair();
            client.run(SendRequest::send([]));
            drop(client);
            assert_ne!(expect(&server.events, EventKind::Disconnected).status(), 0);
        });
    }
}

#[test]
fn two_ends_that_flood_each_other_with_reads_and_writes_both_finish() {
    const LEN: usize = 3 << 20;
    with_settings(&[], |device| {
        let mut ends = <[_; 2]>::from(device.pair());
        let shown = [0, 1].map(|side| ends[side].holding(&pattern(LEN, side as u8), OPEN));
        for (end, side) in ends.iter().zip([1, 0]) {
            for _ in 0..4 {
                let at = shown[side].remote();
                end.post(SendRequest::read(end.blank(LEN, LOCAL), at));
                end.post(SendRequest::write(end.holding(&pattern(LEN, side as u8), LOCAL), at));
            }
        }
        for (end, side) in ends.iter_mut().zip([1, 0]) {
            (0..8).for_each(|_| assert!(end.success().slices()[0].to_vec() == pattern(LEN, side)));
        }
    });
}
