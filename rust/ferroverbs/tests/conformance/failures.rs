use ferroverbs::cm::Connection;
use ferroverbs::*;

use crate::fixture::*;

/// Checks how a request that the peer must refuse ends, and that the queue pair has failed.
#[track_caller]
fn assert_refused(device: &Device, client: &mut Connection, request: SendRequest, status: Status) {
    client.post(request.id(9));
    let outcome = client.outcome();
    assert_eq!(outcome.id(), 9);
    if device.has(Capabilities::COMPLETION_MEANS_PLACED) {
        assert_eq!(outcome.status(), status);
    } else if outcome.opcode() == CompletionOpcode::Read {
        assert_ne!(outcome.status(), Status::Success);
    }
    eventually(|| (client.queue_pair.state().unwrap() == QueuePairState::Error).then_some(()));
}

#[test]
fn a_peer_reaches_only_what_its_key_allows() {
    on_every_device(|device| {
        type Attempt = fn(Slice, RemoteAddress) -> SendRequest;
        let attempts: [(Access, Attempt); 6] = [
            (OPEN, |bytes, at| {
                SendRequest::write(bytes, RemoteAddress { key: at.key ^ 0x5500, ..at })
            }),
            (OPEN, |bytes, at| SendRequest::write(bytes, at.offset(1))),
            (OPEN, |bytes, at| {
                SendRequest::write(bytes, RemoteAddress { address: at.address - 1, ..at })
            }),
            (OPEN, |bytes, at| {
                SendRequest::read(bytes, RemoteAddress { address: u64::MAX - 3, ..at })
            }),
            (LOCAL | Access::REMOTE_READ, |bytes, at| SendRequest::write(bytes, at)),
            (LOCAL | Access::REMOTE_WRITE, |bytes, at| SendRequest::read(bytes, at)),
        ];
        for (rights, attempt) in attempts {
            let (mut client, server) = device.pair();
            let target = server.domain.allocate(64, rights).unwrap().into_slice();
            // A request that succeeds first opens the direct path, which must check as much.
            let allowed = if rights.contains(Access::REMOTE_READ) {
                SendRequest::read
            } else {
                SendRequest::write
            };
            client.run(allowed(client.blank(64, SINK), target.remote()));
            std::thread::sleep(std::time::Duration::from_millis(5));
            let request = attempt(client.holding(&[7; 64], SINK), target.remote());
            assert_refused(device, &mut client, request, Status::RemoteAccessError);
            assert_eq!(target.to_vec(), [0; 64]);
        }
    });
}

#[test]
fn a_key_is_valid_only_in_its_own_domain() {
    on_every_device(|device| {
        let (mut client, _server) = device.pair();
        let elsewhere = holding(&device.context.create_protection_domain().unwrap(), &[0; 8], OPEN);
        let request = SendRequest::write(client.holding(&[7; 8], LOCAL), elsewhere.remote());
        assert_refused(device, &mut client, request, Status::RemoteAccessError);
        assert_eq!(elsewhere.to_vec(), [0; 8]);
    });
}

#[test]
fn a_deregistered_region_is_out_of_reach() {
    on_every_device(|device| {
        for allocated in [false, true] {
            let (mut client, server) = device.pair();
            let target = if allocated {
                server.domain.allocate(8, OPEN).unwrap().into_slice()
            } else {
                server.blank(8, OPEN)
            };
            let at = target.remote();
            for _ in 0..3 {
                client.run(SendRequest::read(client.blank(8, SINK), at));
                std::thread::sleep(std::time::Duration::from_millis(5));
            }
            drop(target);
            let request = SendRequest::read(client.blank(8, SINK), at);
            assert_refused(device, &mut client, request, Status::RemoteAccessError);
        }
    });
}

#[test]
fn a_refused_access_raises_an_event_at_its_target() {
    // Soft-RoCE raises none, and Soft-iWARP only ends the connection.
    on_devices_with(Capabilities::EMBEDDED, |device| {
        let (client, server) = device.pair();
        client.post(SendRequest::write(
            client.blank(8, LOCAL),
            RemoteAddress { address: 0x1000, key: 5 },
        ));
        let event = expect_async(
            device.context,
            server.queue_pair.id(),
            AsyncEventKind::QueuePairAccessError,
        );
        assert!(
            event.to_string().contains("no region of the protection domain has that key"),
            "{event}"
        );
    });
}

#[test]
fn a_message_too_long_fails_both_sides() {
    on_every_device(|device| {
        let (mut client, mut server) = device.pair();
        server.expect_message(16);
        server.expect_message(64);
        let request = SendRequest::send(client.blank(17, LOCAL));
        let status = if device.is("rxe") {
            Status::RemoteOperationError
        } else {
            Status::RemoteInvalidRequest
        };
        assert_refused(device, &mut client, request, status);
        let failed = server.outcome();
        assert_eq!(failed.opcode(), CompletionOpcode::Receive);
        if device.is("rxe") {
            assert_eq!(failed.status(), Status::LocalOperationError);
        } else {
            assert_eq!(failed.status(), Status::LocalLengthError);
            assert!(failed.check().unwrap_err().to_string().contains("longer than the receive"));
        }
        assert_eq!(server.outcome().status(), Status::Flushed);
        let late = SendRequest::read(client.blank(1, SINK), RemoteAddress::default());
        if device.is("siw") {
            // Until the connection's end is known, it takes a request and never completes that.
            expect(&client.events, cm::EventKind::Disconnected);
        }
        if let Err(refused) = client.queue_pair.post_send(late.flags(UNSIGNALED)) {
            assert!(refused.reason == Refusal::Ended && !device.has(Capabilities::EMBEDDED));
            return;
        }
        let later = client.outcome();
        assert_eq!(
            (later.status(), later.opcode(), later.slices().len()),
            (Status::Flushed, CompletionOpcode::Read, 1)
        );
    });
}

#[test]
fn a_receive_needs_local_write_access() {
    on_every_device(|device| {
        let (mut client, mut server) = device.pair();
        server
            .queue_pair
            .post_receive(ReceiveRequest::new(server.blank(8, Access::empty())))
            .unwrap();
        let request = SendRequest::send(client.holding(b"x", LOCAL));
        assert_refused(device, &mut client, request, Status::RemoteOperationError);
        let failed = server.outcome();
        assert_ne!(failed.status(), Status::Success);
        assert_eq!(failed.slices()[0].to_vec(), [0; 8]);
    });
}

#[test]
fn a_read_needs_local_write_access() {
    on_every_device(|device| {
        let (mut client, server) = device.pair();
        let source = server.holding(&[7; 8], OPEN);
        client.post(SendRequest::read(client.blank(8, SINK), source.remote()).id(1));
        client.post(SendRequest::read(client.blank(8, Access::empty()), source.remote()).id(2));
        assert_eq!(client.success().id(), 1);
        let failed = client.outcome();
        assert_ne!(failed.status(), Status::Success);
        assert!(
            failed.status() == Status::LocalProtectionError || !device.has(Capabilities::EMBEDDED)
        );
        assert_eq!(failed.slices()[0].to_vec(), [0; 8]);
    });
}

#[test]
fn an_atomic_needs_alignment_and_its_own_right() {
    on_every_device(|device| {
        for (rights, offset, status) in [
            (OPEN | Access::REMOTE_ATOMIC, 4, Status::RemoteInvalidRequest),
            (OPEN, 0, Status::RemoteAccessError),
        ] {
            let (mut client, server) = device.pair();
            let target = server.domain.allocate(16, rights).unwrap().into_slice();
            let request = SendRequest::fetch_and_add(
                client.blank(8, LOCAL),
                target.remote().offset(offset),
                1,
            );
            match client.queue_pair.post_send(request) {
                // Soft-RoCE checks the alignment while the request is posted.
                Err(refused) => assert!(!device.has(Capabilities::EMBEDDED), "{refused}"),
                Ok(()) if device.has(Capabilities::EMBEDDED) => {
                    assert_eq!(client.outcome().status(), status);
                }
                Ok(()) => assert_ne!(client.outcome().status(), Status::Success),
            }
            assert_eq!(target.to_vec(), [0; 16]);
        }
    });
}

#[test]
fn a_send_gives_up_on_a_receiver_that_is_never_ready() {
    on_every_device(|device| {
        let (mut client, _server) =
            device.pair_with(|options| options.parameters.rnr_retry_count = 1);
        let request = SendRequest::send(client.blank(8, LOCAL));
        assert_refused(device, &mut client, request, Status::ReceiverNotReady);
    });
}

#[test]
fn entering_the_error_state_flushes_every_receive_in_order() {
    on_every_device(|device| {
        let (_client, mut server) = device.pair();
        for id in 0..10 {
            server
                .queue_pair
                .post_receive(ReceiveRequest::new(server.blank(8, LOCAL)).id(id))
                .unwrap();
        }
        server.queue_pair.modify(&QueuePairAttributes::for_state(QueuePairState::Error)).unwrap();
        for id in 0..10 {
            let flushed = server.outcome();
            assert_eq!(
                (flushed.id(), flushed.status(), flushed.slices().len()),
                (id, Status::Flushed, 1)
            );
        }
    });
}
