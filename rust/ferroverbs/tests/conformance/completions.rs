use std::os::fd::AsFd;

use ferroverbs::*;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::fixture::*;

fn is_readable(source: &impl AsFd) -> bool {
    poll(&mut [PollFd::new(source, PollFlags::IN)], Some(&Timespec::default())).unwrap() == 1
}

#[test]
fn a_channel_reports_once_for_each_arming() {
    on_every_device(|device| {
        let (mut client, mut server) = device.pair();
        let channel = server.completions.channel().unwrap().clone();
        (0..3).for_each(|_| server.expect_message(1));
        client.run(SendRequest::send([]));
        next(&mut server.completions);
        assert_eq!(channel.wait(Some(MOMENT)).unwrap(), None);

        server.completions.arm(Notify::Next).unwrap();
        assert!(!is_readable(&channel));
        client.run(SendRequest::send([]));
        eventually(|| is_readable(&channel).then_some(()));
        assert_eq!(channel.wait(NOW).unwrap(), Some(server.completions.id()));

        client.run(SendRequest::send([]));
        assert_eq!(channel.wait(Some(MOMENT)).unwrap(), None);
    });
}

#[test]
fn solicited_only_sleeps_through_ordinary_messages() {
    on_every_device(|device| {
        let (mut client, mut server) = device.pair();
        let channel = server.completions.channel().unwrap().clone();
        (0..2).for_each(|_| server.expect_message(1));
        server.completions.arm(Notify::Solicited).unwrap();
        client.run(SendRequest::send([]));
        assert_eq!(channel.wait(Some(MOMENT)).unwrap(), None);
        if device.is("siw") {
            // It never passes the solicited flag on to the completion queue.
            return;
        }
        client.run(SendRequest::send([]).flags(SendFlags::SOLICITED | SendFlags::SIGNALED));
        assert_eq!(channel.wait(PATIENCE).unwrap(), Some(server.completions.id()));
        assert_eq!(server.completions.poll(&mut Vec::new()).unwrap(), 2);
    });
}

#[test]
fn a_send_completes_for_a_sender_that_sleeps() {
    on_every_device(|device| {
        let (mut client, server) = device.pair();
        let target = server.blank(6 << 20, OPEN);
        client.completions.arm(Notify::Next).unwrap();
        client.post(SendRequest::write(client.blank(6 << 20, LOCAL), target.remote()));
        assert!(client.completions.channel().unwrap().wait(PATIENCE).unwrap().is_some());
        client.completions.poll_one().unwrap().unwrap().check().unwrap();
    });
}

#[test]
fn a_request_goes_on_when_its_sender_stops_polling() {
    on_every_device(|device| {
        let (mut client, mut server) = device.pair();
        let target = server.blank(8, OPEN);
        client.run(SendRequest::read(client.blank(8, SINK), target.remote()));
        server.expect_message(12 << 20);
        let request = SendRequest::send(client.holding(&pattern(12 << 20, 1), LOCAL));
        assert!(client.completions.poll_one().unwrap().is_none());
        client.post(request);
        assert!(payload(&server.success()) == pattern(12 << 20, 1));
    });
}

#[test]
fn a_wake_ends_a_wait_without_limit() {
    on_every_device(|device| {
        let channel = device.context.create_completion_channel().unwrap();
        let (events, _id) = device.id();
        std::thread::scope(|scope| {
            let waits = [
                scope.spawn(|| channel.wait(None).unwrap().is_none()),
                scope.spawn(|| events.wait(None).unwrap().is_none()),
            ];
            channel.wake();
            events.wake();
            assert!(waits.into_iter().all(|wait| wait.join().unwrap()));
        });
    });
}

#[test]
fn unsignalled_slices_come_back_with_a_later_completion() {
    on_every_device(|device| {
        let (mut client, server) = device.pair();
        let target = server.blank(8, OPEN);
        for byte in 1..=3 {
            client.post(
                SendRequest::write(client.holding(&[byte], LOCAL), target.remote())
                    .flags(UNSIGNALED),
            );
        }
        let mut last =
            client.run(SendRequest::write(client.holding(&[4], LOCAL), target.remote()).id(4));
        assert_eq!(
            last.take_unsignalled().iter().flat_map(Slice::to_vec).collect::<Vec<_>>(),
            [1, 2, 3]
        );
        assert_eq!((last.id(), last.into_slices()[0].to_vec()), (4, vec![4]));
        client.assert_quiet();
    });
}

#[test]
fn signal_all_overrides_the_flags() {
    on_every_device(|device| {
        let (domain, mut queue) =
            (device.context.create_protection_domain().unwrap(), device.queue(8));
        let mut options = QueuePairOptions::new(&queue);
        options.signal_all = true;
        let (mut client, _id, queue_pair) = device.connect_to(&domain, options);
        client.run(SendRequest::write([], RemoteAddress::default()));
        queue_pair
            .post_send(SendRequest::write([], RemoteAddress::default()).flags(UNSIGNALED).id(3))
            .unwrap();
        assert_eq!(next(&mut queue).id(), 3);
    });
}

#[test]
fn closing_a_queue_pair_returns_its_slices_once() {
    on_every_device(|device| {
        let (mut client, mut server) = device.pair();
        (0..3).for_each(|_| server.expect_message(8));
        client.run(SendRequest::send([]));
        assert_eq!(server.queue_pair.close().len(), 3);
        assert!(server.completions.poll_one().unwrap().is_none());
    });
}

#[test]
fn queue_pairs_that_share_a_queue_are_told_apart() {
    on_every_device(|device| {
        let (domain, mut queue) =
            (device.context.create_protection_domain().unwrap(), device.queue(64));
        let mut connections: Vec<_> =
            (0..3).map(|_| device.connect_to(&domain, QueuePairOptions::new(&queue))).collect();
        for round in 0..6 {
            let (client, _, queue_pair) = &mut connections[round % 3];
            queue_pair.post_receive(ReceiveRequest::new([])).unwrap();
            client.run(SendRequest::send([]));
            assert_eq!(next(&mut queue).queue_pair(), queue_pair.number());
        }
    });
}

#[test]
fn an_overflow_is_reported() {
    on_every_device(|device| {
        let (domain, mut queue) =
            (device.context.create_protection_domain().unwrap(), device.queue(2));
        let (client, _id, queue_pair) = device.connect_to(&domain, QueuePairOptions::new(&queue));
        for _ in 0..queue.capacity() + 4 {
            queue_pair.post_receive(ReceiveRequest::new([])).unwrap();
        }
        for _ in 0..queue.capacity() + 4 {
            let refusal = client.queue_pair.post_send(SendRequest::send([])).err();
            assert!(refusal.is_none_or(|it| it.reason == Refusal::Ended));
        }
        expect_async(device.context, queue.id(), AsyncEventKind::CompletionQueueError);
        let error = eventually(|| queue.poll_one().err());
        assert_eq!(error.kind(), ErrorKind::Overflow);
    });
}

#[test]
fn a_queue_announces_to_the_wait_set_that_it_was_last_added_to() {
    on_every_device(|device| {
        let ([first, second], options) =
            ([(); 2].map(|()| WaitSet::new().unwrap()), device.options());
        assert_error(first.add(&device.queue(1), 0), ErrorKind::InvalidArgument, "not created for");
        let listener = cm::Listener::bind(device.any_port(), &options).unwrap();
        let (events, id) = device.id();
        id.resolve_address(None, listener.local_address(), PATIENCE.unwrap()).unwrap();
        expect(&events, cm::EventKind::AddressResolved);
        id.resolve_route(PATIENCE.unwrap()).unwrap();
        expect(&events, cm::EventKind::RouteResolved);
        let for_set = CompletionQueueOptions::new(64).for_wait_set();
        let mut queue = device.context.create_completion_queue(for_set).unwrap();
        let domain = device.context.create_protection_domain().unwrap();
        let queue_pair = id.create_queue_pair(&domain, QueuePairOptions::new(&queue)).unwrap();
        id.connect(&options.parameters).unwrap();
        let (server, _) = listener.prepare(PATIENCE).unwrap();
        (0..3).for_each(|_| server.expect_message(1));
        server.establish().unwrap();
        expect(&events, cm::EventKind::Established);
        device.let_settle();

        for (token, set, other) in
            [(7, &first, &second), (8, &second, &first), (9, &second, &first)]
        {
            set.add(&queue, token).unwrap();
            queue.arm(Notify::Next).unwrap();
            queue_pair.post_send(SendRequest::send(holding(&domain, b"x", LOCAL))).unwrap();
            let taken = eventually(|| set.sleep(None, Some(MOMENT)).ok().and_then(|_| set.take()));
            assert_eq!((taken, other.take()), (token, None));
            next(&mut queue).check().unwrap();
        }
        first.notify(1);
        assert!(is_readable(&first) && first.take() == Some(1) && !is_readable(&first));
    });
}
