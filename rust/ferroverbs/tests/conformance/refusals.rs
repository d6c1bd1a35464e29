use ferroverbs::cm::{Connection, Listener};
use ferroverbs::*;

use crate::fixture::*;

#[track_caller]
fn refusal(side: &Connection, request: SendRequest) -> Refusal {
    side.queue_pair.post_send(request).unwrap_err().reason
}

#[test]
fn a_full_receive_queue_gives_the_request_back() {
    on_every_device(|device| {
        let (client, _server) = device.pair_with(|options| options.limits.receive_depth = 8);
        (0..client.queue_pair.limits().receive_depth).for_each(|_| client.expect_message(1));
        let refused = client
            .queue_pair
            .post_receive(ReceiveRequest::new(client.holding(b"mine", LOCAL)))
            .unwrap_err();
        assert_eq!(refused.reason, Refusal::QueueFull);
        assert_eq!(refused.request.into_slices()[0].to_vec(), b"mine");
    });
}

#[test]
fn a_full_send_queue_frees_a_place_with_each_polled_completion() {
    on_every_device(|device| {
        let (mut client, server) = device.pair_with(|options| options.limits.send_depth = 8);
        let (target, depth) =
            (server.blank(8, OPEN), client.queue_pair.limits().send_depth as usize);
        let write = || SendRequest::write([], target.remote());
        let mut list: Vec<_> = (0..4 * depth).map(|_| write()).collect();
        assert_eq!(client.queue_pair.post_sends(&mut list).unwrap_err().reason, Refusal::QueueFull);
        assert_eq!(list.len(), 3 * depth);
        for _ in 0..3 * depth {
            client.success();
            client.post(write());
        }
    });
}

#[test]
fn unsignalled_requests_keep_their_places() {
    // The kernel's software drivers free them early; adapters and the embedded devices do not.
    on_devices_with(Capabilities::EMBEDDED, |device| {
        let (mut client, server) = device.pair_with(|options| options.limits.send_depth = 4);
        let write = || SendRequest::write([], server.blank(1, OPEN).remote()).flags(UNSIGNALED);
        (0..4).for_each(|_| client.post(write()));
        client.assert_quiet();
        assert_eq!(refusal(&client, write()), Refusal::QueueFull);
    });
}

#[test]
fn a_list_stops_at_its_first_bad_request() {
    on_every_device(|device| {
        let (mut client, server) = device.pair();
        let (target, most) = (server.blank(64, OPEN), client.queue_pair.limits().send_elements);
        let too_many: Vec<_> = (0..=most).map(|_| client.blank(1, LOCAL)).collect();
        let write = |id| SendRequest::write(client.blank(1, LOCAL), target.remote()).id(id);
        let mut list =
            vec![write(0), write(1), SendRequest::write(too_many, target.remote()), write(3)];
        assert_eq!(
            client.queue_pair.post_sends(&mut list).unwrap_err().reason,
            Refusal::TooManyElements
        );
        assert_eq!((list.len(), client.success().id(), client.success().id()), (2, 0, 1));
        client.assert_quiet();
    });
}

#[test]
fn a_malformed_request_is_refused_with_its_reason() {
    on_every_device(|device| {
        let (client, server) = device.pair();
        let (at, limit) =
            (RemoteAddress::default(), client.queue_pair.limits().inline_bytes as usize);
        assert_eq!(
            refusal(
                &client,
                SendRequest::send(client.blank(limit + 1, LOCAL)).flags(SendFlags::INLINE)
            ),
            Refusal::InlineTooLong
        );
        assert_eq!(
            refusal(&client, SendRequest::read(client.blank(8, SINK), at).flags(SendFlags::INLINE)),
            Refusal::Malformed
        );
        assert_eq!(
            refusal(&client, SendRequest::send(server.blank(8, LOCAL))),
            Refusal::ForeignDomain
        );
        let expected = if device.has(Capabilities::ATOMICS) {
            Refusal::Malformed
        } else {
            Refusal::Unsupported
        };
        assert_eq!(
            refusal(&client, SendRequest::fetch_and_add(client.blank(4, LOCAL), at, 1)),
            expected
        );
    });
}

#[test]
fn an_unconnected_queue_pair_takes_receives_but_no_sends() {
    on_every_device(|device| {
        let listener = Listener::bind(device.any_port(), &device.options()).unwrap();
        let client = Connection::prepare(listener.local_address(), &device.options()).unwrap();
        client.expect_message(1);
        assert_eq!(refusal(&client, SendRequest::send([])), Refusal::WrongState);
    });
}

#[test]
fn depths_of_zero_are_legal() {
    on_every_device(|device| {
        let none = QueueLimits {
            send_depth: 0,
            receive_depth: 0,
            send_elements: 0,
            receive_elements: 0,
            inline_bytes: 0,
        };
        let (client, _server) = device.pair_with(|options| options.limits = none);
        assert_eq!(client.queue_pair.state().unwrap(), QueuePairState::ReadyToSend);
    });
}

#[test]
fn a_size_beyond_the_device_is_named() {
    on_every_device(|device| {
        let listener = Listener::bind(device.any_port(), &device.options()).unwrap();
        let mut options = device.options();
        options.limits.send_elements = 1000;
        assert_error(
            Connection::prepare(listener.local_address(), &options),
            ErrorKind::InvalidArgument,
            "send elements is 1000",
        );
        let huge = device.context.create_completion_queue(CompletionQueueOptions::new(u32::MAX));
        assert_error(huge, ErrorKind::InvalidArgument, "capacity is 4294967295");
    });
}
