//! What a completion proves, on the devices where it means that the peer has placed the data.

use ferroverbs::cm::EventKind;
use ferroverbs::*;

use crate::fixture::*;

const PLACED: Capabilities = Capabilities::COMPLETION_MEANS_PLACED;

#[test]
fn a_send_completes_only_once_it_has_its_receive() {
    on_devices_with(PLACED, |device| {
        let (mut client, mut server) = device.pair();
        (0..3).for_each(|id| client.post(SendRequest::send(client.blank(8, LOCAL)).id(id)));
        for id in 0..3 {
            client.assert_quiet();
            server.expect_message(8);
            assert_eq!(client.success().id(), id);
            server.success();
        }
    });
}

#[test]
fn no_completed_send_is_lost_when_its_sender_disconnects_from_a_late_receiver() {
    on_devices_with(PLACED | Capabilities::EMBEDDED, |device| {
        let (mut client, mut server) = device.pair();
        (0..100).for_each(|_| client.expect_message(8));
        std::thread::scope(|scope| {
            scope.spawn(move || {
                for seed in 0..100 {
                    client.post(SendRequest::send(client.holding(&[seed; 1024], LOCAL)));
                    while client.success().opcode() != CompletionOpcode::Send {}
                }
                client.id.disconnect().unwrap();
            });
            std::thread::sleep(MOMENT);
            for seed in 0..100 {
                server.expect_message(1024);
                assert_eq!(payload(&server.success()), [seed; 1024]);
                server.post(SendRequest::send(server.blank(8, LOCAL)).flags(UNSIGNALED));
            }
        });
    });
}

#[test]
fn a_send_that_had_no_receive_at_the_disconnect_is_flushed() {
    on_devices_with(PLACED | Capabilities::EMBEDDED, |device| {
        let (mut client, mut server) = device.pair();
        server.expect_message(8);
        client.post(SendRequest::send(client.blank(8, LOCAL)).flags(UNSIGNALED).id(1));
        client.post(SendRequest::send(client.blank(8, LOCAL)).id(2));
        server.success();
        client.assert_quiet();
        client.id.disconnect().unwrap();
        let flushed = client.outcome();
        assert_eq!((flushed.id(), flushed.status()), (2, Status::Flushed));
        assert_eq!(expect(&server.events, EventKind::Disconnected).status(), 0);
    });
}

#[test]
fn of_a_list_only_the_refused_request_fails() {
    const LONG: usize = 16 << 20;
    on_devices_with(PLACED | Capabilities::EMBEDDED, |device| {
        let (mut client, server) = device.pair();
        let (target, stale) = (server.blank(LONG, OPEN), server.blank(8, OPEN).remote());
        let write = |at| SendRequest::write(client.holding(&[7; 8], LOCAL), at);
        let mut list = vec![
            write(target.remote()).flags(UNSIGNALED).id(1),
            SendRequest::read(client.blank(LONG, SINK), target.remote()).id(2),
            write(target.remote().offset(8)).id(3),
            write(stale).flags(UNSIGNALED).id(4),
            write(target.remote().offset(16)).id(5),
        ];
        client.queue_pair.post_sends(&mut list).unwrap();
        let outcomes = [0; 4].map(|_| client.outcome()).map(|it| (it.id(), it.status()));
        use Status::*;
        assert_eq!(outcomes, [(2, Success), (3, Success), (4, RemoteAccessError), (5, Flushed)]);
        assert_eq!(target.to_vec()[..24], [[7; 8], [7; 8], [0; 8]].concat());
    });
}

#[test]
fn a_long_send_without_a_receive_holds_up_nothing_in_the_other_direction() {
    const LONG: usize = 32 << 20;
    on_devices_with(PLACED | Capabilities::EMBEDDED, |device| {
        let (mut client, mut server) = device.pair();
        client.expect_message(8);
        client.post(SendRequest::send(client.holding(&pattern(LONG, 1), LOCAL)));
        client.assert_quiet();
        server.run(SendRequest::send(server.blank(8, LOCAL)));
        server.expect_message(LONG);
        assert!(payload(&server.success()) == pattern(LONG, 1));
    });
}

#[test]
fn the_last_message_of_a_ping_pong_completes_although_nobody_answers_or_polls() {
    on_devices_with(PLACED, |device| {
        let (mut from, mut to) = device.pair();
        for count in 0..100 {
            to.expect_message(1);
            from.post(SendRequest::send([]));
            (0..1 + count.min(1)).for_each(|_| drop(to.success()));
            std::mem::swap(&mut from, &mut to);
        }
        assert_eq!(to.success().opcode(), CompletionOpcode::Send);
    });
}
