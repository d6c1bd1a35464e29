use std::time::{Duration, Instant};

use ferroverbs::cm::*;
use ferroverbs::*;

use crate::fixture::*;

/// An adapter must refuse, and an embedded device pass the test.
fn where_offered(test: impl Fn(&Device)) {
    on_every_device(|device| {
        if device.has(Capabilities::EMBEDDED) {
            return test(device);
        }
        let domain = device.context.create_protection_domain().unwrap();
        device.assert_unsupported(domain.inject(Fault::DropConnections));
    });
}

#[test]
fn the_nth_request_fails_after_those_before_it_and_is_not_carried_out() {
    where_offered(|device| {
        let ((mut client, server), (mut other, other_server)) = (device.pair(), device.pair());
        let (target, status) = (server.blank(4, OPEN), Status::RemoteAccessError);
        client.domain.inject(Fault::FailRequest { nth: 3, status }).unwrap();
        other_server.expect_message(8);
        other.run(SendRequest::send([]));
        for index in 0..4 {
            let byte = client.holding(&[7], LOCAL);
            client.post(SendRequest::write(byte, target.remote().offset(index)).id(index));
        }
        let outcomes = [(); 4].map(|()| client.outcome()).map(|it| (it.id(), it.status()));
        let success = Status::Success;
        assert_eq!(outcomes, [(0, success), (1, success), (2, status), (3, Status::Flushed)]);
        assert_eq!(client.queue_pair.state().unwrap(), QueuePairState::Error);
        drop(client);
        expect(&server.events, EventKind::Disconnected);
        assert_eq!(target.to_vec(), [7, 7, 0, 0]);
    });
}

#[test]
fn a_fault_that_cannot_happen_is_refused() {
    where_offered(|device| {
        let domain = device.context.create_protection_domain().unwrap();
        for (nth, status, words) in [(0, Status::Fatal, "from 1"), (1, Status::Success, "success")]
        {
            let injected = domain.inject(Fault::FailRequest { nth, status });
            assert_error(injected, ErrorKind::InvalidArgument, words);
        }
    });
}

#[test]
fn a_rejection_flushes_the_client_and_never_reaches_the_listener() {
    where_offered(|device| {
        let listener = Listener::bind(device.any_port(), &device.options()).unwrap();
        let prepare = || Connection::prepare(listener.local_address(), &device.options());
        let mut client = as_client(prepare).unwrap();
        client.expect_message(8);
        client.domain.inject(Fault::RejectConnection).unwrap();
        assert_error(client.establish(), ErrorKind::Connection, "injected");
        assert_eq!(client.outcome().status(), Status::Flushed);
        assert_eq!(listener.accept(Some(MOMENT)).unwrap_err().kind(), ErrorKind::TimedOut);
    });
}

#[test]
fn a_dropped_connection_is_a_reset_at_both_ends() {
    where_offered(|device| {
        let (client, server) = device.pair();
        [&client, &server].into_iter().for_each(|end| end.expect_message(8));
        client.domain.inject(Fault::DropConnections).unwrap();
        for mut end in [client, server] {
            assert_eq!(expect(&end.events, EventKind::Disconnected).status(), -libc::ECONNRESET);
            assert_eq!(end.outcome().status(), Status::Flushed);
        }
    });
}

#[test]
fn delayed_completions_come_late_and_in_order() {
    where_offered(|device| {
        let (mut client, mut server) = device.pair();
        (0..3).for_each(|_| server.expect_message(8));
        client.domain.inject(Fault::DelayCompletions(Duration::MAX)).unwrap();
        (0..2).for_each(|id| client.post(SendRequest::send([]).id(id)));
        (0..2).for_each(|_| drop(server.success()));
        client.assert_quiet();
        client.domain.inject(Fault::DelayCompletions(Duration::ZERO)).unwrap();
        assert_eq!([client.success().id(), client.success().id()], [0, 1]);

        client.domain.inject(Fault::DelayCompletions(MOMENT)).unwrap();
        let start = Instant::now();
        client.run(SendRequest::send([]));
        assert!(start.elapsed() >= MOMENT);
    });
}
