use ferroverbs::*;

use crate::fixture::*;

/// Each side of every size at which a device changes its method.
const SIZES: [usize; 12] =
    [1, 8, 32, 33, 2048, 2049, 4097, 9000, 65536, 65537, 1 << 20, (5 << 20) + 3];

#[test]
fn messages_of_every_size_arrive_whole() {
    on_every_device(|device| {
        let (mut client, mut server) = device.pair();
        for (index, len) in SIZES.into_iter().enumerate() {
            let bytes = pattern(len, index as u8);
            server
                .queue_pair
                .post_receive(ReceiveRequest::new(server.blank(len + 5, LOCAL)).id(70))
                .unwrap();
            let sent = client.run(SendRequest::send(client.holding(&bytes, Access::empty())).id(7));
            assert_eq!((sent.id(), sent.opcode()), (7, CompletionOpcode::Send));
            assert_eq!(sent.queue_pair(), client.queue_pair.number());
            let received = server.success();
            assert_eq!(
                (received.id(), received.opcode(), received.immediate()),
                (70, CompletionOpcode::Receive, None)
            );
            assert!(payload(&received) == bytes, "{len} bytes");
        }
    });
}

#[test]
fn writes_and_reads_need_no_call_from_their_target() {
    on_every_device(|device| {
        let (mut client, server) = device.pair();
        for len in SIZES {
            // The allocator's memory takes another path from its second request on.
            for target in [
                server.blank(len + 2, OPEN),
                server.domain.allocate(len + 2, OPEN).unwrap().into_slice(),
            ] {
                for round in 0..3 {
                    let (bytes, at) = (pattern(len, round), target.remote().offset(1));
                    let written =
                        client.run(SendRequest::write(client.holding(&bytes, Access::empty()), at));
                    let read = client.run(SendRequest::read(client.blank(len, SINK), at));
                    assert_eq!(
                        (written.opcode(), read.opcode()),
                        (CompletionOpcode::Write, CompletionOpcode::Read)
                    );
                    assert!(read.slices()[0].to_vec() == bytes, "{len} bytes");
                    assert!(target.to_vec() == [&[0], &bytes[..], &[0]].concat(), "{len} bytes");
                }
            }
        }
    });
}

#[test]
fn lists_of_elements_are_gathered_and_scattered() {
    on_every_device(|device| {
        let (mut client, mut server) = device.pair();
        let bytes = pattern(200_000, 3);
        let pieces = |mut whole: Slice, a, b| [whole.split_to(a), whole.split_to(b), whole];
        if device.context.attributes().max_elements < 3 {
            let refused = client.queue_pair.post_send(SendRequest::send(pieces(
                client.blank(3, LOCAL),
                1,
                1,
            )));
            return assert_eq!(refused.unwrap_err().reason, Refusal::TooManyElements);
        }
        server
            .queue_pair
            .post_receive(ReceiveRequest::new(pieces(server.blank(200_000, LOCAL), 70_000, 1)))
            .unwrap();
        client.run(SendRequest::send(pieces(client.holding(&bytes, LOCAL), 3, 130_000)));
        assert!(payload(&server.success()) == bytes);

        let target = server.blank(200_000, OPEN);
        client.run(SendRequest::write(
            pieces(client.holding(&bytes, LOCAL), 65_537, 9),
            target.remote(),
        ));
        let read =
            SendRequest::read(pieces(client.blank(200_000, SINK), 5, 100_000), target.remote());
        if device.context.attributes().max_read_elements < 3 {
            assert_eq!(
                client.queue_pair.post_send(read).unwrap_err().reason,
                Refusal::TooManyElements
            );
        } else {
            assert!(client.run(read).slices().iter().flat_map(Slice::to_vec).eq(bytes));
        }
    });
}

#[test]
fn empty_requests_check_no_key() {
    on_every_device(|device| {
        let (mut client, mut server) = device.pair();
        let nowhere = RemoteAddress { address: 0xdead, key: 0xbeef };
        server.queue_pair.post_receive(ReceiveRequest::new([])).unwrap();
        client.run(SendRequest::write([], nowhere));
        client.run(SendRequest::read([], nowhere));
        client.run(SendRequest::send([]));
        assert_eq!(server.success().byte_len(), 0);
    });
}

#[test]
fn an_inline_message_arrives() {
    on_every_device(|device| {
        let (mut client, mut server) = device.pair();
        let limits = client.queue_pair.limits();
        let sent = pattern(limits.inline_bytes as usize, 1);
        server.expect_message(sent.len());
        let mut bytes = client.holding(&sent, Access::empty());
        let first = (limits.send_elements > 1).then(|| bytes.split_to(20));
        let request = SendRequest::send(Slices::from_iter(first.into_iter().chain([bytes])));
        client.run(request.flags(SendFlags::INLINE | SendFlags::SIGNALED));
        assert_eq!(payload(&server.success()), sent);
    });
}

#[test]
fn a_send_does_not_overtake_a_write() {
    on_every_device(|device| {
        let (mut client, mut server) = device.pair();
        let target = server.domain.allocate(1 << 20, OPEN).unwrap().into_slice();
        for round in 0..5 {
            server.expect_message(1);
            client.post(
                SendRequest::write(
                    client.holding(&pattern(1 << 20, round), LOCAL),
                    target.remote(),
                )
                .flags(UNSIGNALED),
            );
            client.run(SendRequest::send([]));
            server.success();
            assert!(target.to_vec() == pattern(1 << 20, round));
        }
    });
}

#[test]
fn a_fenced_write_waits_for_the_read_before_it() {
    on_every_device(|device| {
        let (mut client, server) = device.pair();
        let target = server.holding(&pattern(1 << 20, 1), OPEN);
        client.post(SendRequest::read(client.blank(1 << 20, SINK), target.remote()));
        let last = target.remote().offset((1 << 20) - 8);
        client.post(
            SendRequest::write(client.blank(8, LOCAL), last)
                .flags(SendFlags::FENCE | SendFlags::SIGNALED),
        );
        assert!(client.success().slices()[0].to_vec() == pattern(1 << 20, 1));
        client.success();
    });
}

#[test]
fn a_write_completes_after_the_read_before_it() {
    on_every_device(|device| {
        let (mut client, server) = device.pair();
        let (source, sink) = (server.holding(&pattern(1 << 20, 1), OPEN), server.blank(8, OPEN));
        client.post(SendRequest::read(client.blank(1 << 20, SINK), source.remote()).id(1));
        client.post(SendRequest::write(client.blank(8, LOCAL), sink.remote()).id(2));
        assert_eq!([client.success().id(), client.success().id()], [1, 2]);
    });
}

#[test]
fn reads_beyond_the_depth_wait_their_turn() {
    on_every_device(|device| {
        let (mut client, server) = device.pair_with(|options| {
            (options.parameters.initiator_depth, options.parameters.responder_resources) =
                (Some(1), Some(1));
        });
        let source = server.holding(&pattern(100 * 64, 0), OPEN);
        let mut room = client.blank(100 * 64, SINK);
        let read = |index| {
            SendRequest::read(room.split_to(64), source.remote().offset(index * 64)).id(index)
        };
        let mut reads: Vec<_> = (0..100).map(read).collect();
        client.queue_pair.post_sends(&mut reads).unwrap();
        assert!(reads.is_empty());
        for (index, expected) in pattern(100 * 64, 0).chunks(64).enumerate() {
            let read = client.success();
            assert_eq!((read.id(), &read.slices()[0].to_vec()[..]), (index as u64, expected));
        }
    });
}

#[test]
fn both_sides_stream_at_once_and_in_order() {
    on_every_device(|device| {
        const COUNT: u64 = 120;
        let (client, server) = device.pair();
        let len = |index: u64| 1 + (index as usize * 7919) % 90_000;
        for side in [&client, &server] {
            let mut receives = (0..COUNT)
                .map(|id| ReceiveRequest::new(side.blank(len(id), LOCAL)).id(id))
                .collect();
            side.queue_pair.post_receives(&mut receives).unwrap();
        }
        for index in 0..COUNT {
            for side in [&client, &server] {
                side.post(
                    SendRequest::send(side.holding(&pattern(len(index), index as u8), LOCAL))
                        .id(index),
                );
            }
        }
        let mut sides = [client, server];
        for side in &mut sides {
            let (received, sent): (Vec<_>, Vec<_>) = (0..2 * COUNT)
                .map(|_| side.success())
                .partition(|done| done.opcode() == CompletionOpcode::Receive);
            assert!(sent.iter().map(Completion::id).eq(0..COUNT));
            assert!(
                (0..COUNT)
                    .zip(&received)
                    .all(|(index, done)| payload(done) == pattern(len(index), index as u8))
            );
        }
    });
}

#[test]
fn a_send_carries_immediate_data() {
    on_every_device(|device| {
        let (mut client, mut server) = device.pair();
        server.expect_message(8);
        let request = SendRequest::send_with_immediate(client.holding(b"abc", LOCAL), 0x0102_0304);
        if !device.has(Capabilities::SEND_WITH_IMMEDIATE) {
            return device.assert_unsupported(client.queue_pair.post_send(request));
        }
        client.run(request);
        let received = server.success();
        assert_eq!(
            (received.immediate(), payload(&received)),
            (Some(0x0102_0304), b"abc".to_vec())
        );
        assert_eq!(received.as_raw().immediate.to_ne_bytes(), [1, 2, 3, 4]);
    });
}

#[test]
fn a_write_with_immediate_data_consumes_a_receive() {
    on_every_device(|device| {
        let (mut client, mut server) = device.pair();
        let target = server.domain.allocate(100_000, OPEN).unwrap().into_slice();
        for round in 0..4 {
            server.queue_pair.post_receive(ReceiveRequest::new([])).unwrap();
            let bytes = pattern(100_000, round);
            let request = SendRequest::write_with_immediate(
                client.holding(&bytes, LOCAL),
                target.remote(),
                round.into(),
            );
            if !device.has(Capabilities::WRITE_WITH_IMMEDIATE) {
                return device.assert_unsupported(client.queue_pair.post_send(request));
            }
            assert_eq!(client.run(request).opcode(), CompletionOpcode::Write);
            let notice = server.success();
            assert_eq!(
                (notice.opcode(), notice.immediate()),
                (CompletionOpcode::ReceiveWriteImmediate, Some(round.into()))
            );
            assert_eq!(notice.byte_len(), 100_000);
            assert!(target.to_vec() == bytes);
        }
    });
}

#[test]
fn atomics_return_the_earlier_value() {
    on_every_device(|device| {
        let (mut client, server) = device.pair();
        let rights = OPEN | Access::REMOTE_ATOMIC;
        if !device.has(Capabilities::ATOMICS) {
            let request =
                SendRequest::fetch_and_add(client.blank(8, LOCAL), RemoteAddress::default(), 1);
            return device.assert_unsupported(client.queue_pair.post_send(request));
        }
        for mut word in
            [server.blank(8, rights), server.domain.allocate(8, rights).unwrap().into_slice()]
        {
            let at = word.remote();
            let old = || client.blank(8, LOCAL);
            let steps = [
                (SendRequest::fetch_and_add(old(), at, 5), CompletionOpcode::FetchAndAdd, 0),
                (
                    SendRequest::compare_and_swap(old(), at, 4, 99),
                    CompletionOpcode::CompareAndSwap,
                    5,
                ),
                (
                    SendRequest::compare_and_swap(old(), at, 5, u64::MAX),
                    CompletionOpcode::CompareAndSwap,
                    5,
                ),
                (SendRequest::fetch_and_add(old(), at, 3), CompletionOpcode::FetchAndAdd, u64::MAX),
            ];
            for (request, opcode, earlier) in steps {
                let done = client.run(request);
                assert_eq!(
                    (done.opcode(), done.slices()[0].to_vec()),
                    (opcode, earlier.to_ne_bytes().to_vec())
                );
            }
            assert_eq!(word.atomic(0).load(std::sync::atomic::Ordering::Acquire), 2);
        }
    });
}

#[test]
fn a_send_may_come_before_its_receive() {
    on_every_device(|device| {
        let (mut client, mut server) = device.pair();
        client.post(SendRequest::send(client.holding(b"early", LOCAL)));
        if !device.has(Capabilities::RECEIVER_NOT_READY) {
            expect(&server.events, cm::EventKind::Disconnected);
            return;
        }
        server.assert_quiet();
        server.expect_message(8);
        assert_eq!(payload(&server.success()), b"early");
        client.success();
    });
}

#[test]
fn a_read_is_answered_while_a_send_the_other_way_waits() {
    on_devices_with(Capabilities::RECEIVER_NOT_READY, |device| {
        let (mut client, mut server) = device.pair();
        let source = server.holding(b"passes", OPEN);
        server.post(SendRequest::send(server.holding(b"waits", LOCAL)));
        assert_eq!(
            client.run(SendRequest::read(client.blank(6, SINK), source.remote())).slices()[0]
                .to_vec(),
            b"passes"
        );
        client.expect_message(5);
        assert_eq!(payload(&client.success()), b"waits");
        server.success();
    });
}
