use std::net::Shutdown;

use ferroverbs::cm::EventKind;
use ferroverbs::*;
use iwarp::{AtomicRequest, Cause, Operation, ReadRequest, Segment, Tagged};

use crate::fixture::*;
use crate::raw_peer::*;
use crate::with_settings;

#[test]
fn a_bad_frame_places_nothing_and_ends_only_its_own_connection() {
    type Build = fn(&mut RawPeer, Tagged) -> Vec<u8>;
    fn write(peer: &mut RawPeer, to: Tagged, len: usize) -> Vec<u8> {
        peer.encode(Segment::Write { to, last: true }, &vec![7; len])
    }
    let cases: [(Build, Cause); 11] = [
        (|peer, at| write(peer, Tagged { key: !at.key, ..at }, 8), Cause::SINK_KEY),
        (|peer, at| write(peer, at, 16_385), Cause::SINK_BOUNDS),
        (|peer, at| write(peer, Tagged { address: u64::MAX, ..at }, 8), Cause::SINK_BOUNDS),
        (|peer, at| peer.encode(read(at, u32::MAX), &[]), Cause::SOURCE_BOUNDS),
        (|peer, at| peer.encode(read(Tagged { key: 0, ..at }, 1), &[]), Cause::SOURCE_KEY),
        (
            |peer, at| (0..129).flat_map(|_| peer.encode(read(at, 1), &[])).collect(),
            Cause::BAD_OPERATION,
        ),
        (|peer, _| peer.encode(SEND, &[7; 9]), Cause::TOO_LONG),
        (
            |peer, to| peer.encode(Segment::ReadResponse { to, last: true }, &[7; 8]),
            Cause::UNEXPECTED_OPCODE,
        ),
        (
            |peer, _| peer.encode(Segment::AtomicResponse { id: 0, original: 7 }, &[]),
            Cause::UNEXPECTED_OPCODE,
        ),
        (
            |peer, target| {
                let operation = Operation::fetch_add(7);
                peer.encode(Segment::AtomicRequest(AtomicRequest { id: 0, target, operation }), &[])
            },
            Cause::ACCESS_RIGHTS,
        ),
        (|_, _| vec![0xff; 64], Cause::TAGGED_VERSION),
    ];
    with_settings(&[], |device| {
        let (mut bystander, other) = device.pair();
        let word = other.blank(8, OPEN);
        for (build, cause) in cases {
            let (mut peer, mut victim) = RawPeer::server(device);
            let memory = victim.blank(16_384, OPEN);
            victim.expect_message(8);
            let bytes = build(&mut peer, tagged(memory.remote()));
            peer.write(&bytes);
            peer.assert_terminated(cause);
            assert_ne!(expect(&victim.events, EventKind::Disconnected).status(), 0);
            assert_eq!(victim.outcome().slices()[0].to_vec(), [0; 8]);
            assert_eq!(memory.to_vec(), [0; 16_384]);
            bystander.run(SendRequest::read(bystander.blank(8, LOCAL), word.remote()));
        }
    });
}

#[test]
fn a_frame_with_a_wrong_crc_places_nothing() {
    with_settings(&[("tcp.crc", "on")], |device| {
        let (mut peer, victim) = RawPeer::server(device);
        let memory = victim.blank(60_000, OPEN);
        let to = tagged(memory.remote());
        let mut bytes = peer.encode(Segment::Write { to, last: true }, &[7; 60_000]);
        bytes[59_000] ^= 1;
        peer.write(&bytes);
        peer.assert_terminated(Cause::CRC);
        assert_eq!(memory.to_vec(), [0; 60_000]);
    });
}

#[test]
fn a_response_that_does_not_fit_its_read_fails_it() {
    with_settings(&[], |device| {
        for (len, shift, key, cause) in [
            (9, 0, 0, Cause::SINK_BOUNDS),
            (7, 0, 0, Cause::SINK_BOUNDS),
            (8, 1, 0, Cause::SINK_BOUNDS),
            (8, 0, 1, Cause::SINK_KEY),
        ] {
            let (mut peer, mut client) = RawPeer::server(device);
            let into = client.blank(8, LOCAL);
            let secret = into.remote().key;
            client.post(SendRequest::read(into, RemoteAddress { address: 64, key: 5 }));
            let Segment::ReadRequest(ReadRequest { sink, .. }) = peer.message().0 else { panic!() };
            assert_ne!(sink.key, secret, "the local key is also the remote one");
            let to = Tagged { key: sink.key + key, ..sink.offset(shift) };
            peer.send(Segment::ReadResponse { to, last: true }, &vec![7; len]);
            peer.assert_terminated(cause);
            let failed = client.outcome();
            assert_eq!(
                (failed.status(), failed.slices()[0].to_vec()),
                (Status::BadResponse, vec![0; 8])
            );
        }
    });
}

#[test]
fn a_terminate_fails_the_oldest_request_and_raises_an_event_with_its_cause() {
    with_settings(&[], |device| {
        for (cause, status, words) in [
            (Cause::SINK_KEY, Status::RemoteAccessError, "invalid key"),
            (Cause::TOO_LONG, Status::RemoteInvalidRequest, "longer than the receive"),
            (Cause::NO_RECEIVE, Status::ReceiverNotReady, "no receive"),
            (Cause(0x12ff), Status::RemoteOperationError, "layer 1, error type 2, code 0xff"),
        ] {
            let (mut peer, mut client) = RawPeer::server(device);
            (0..2).for_each(|_| client.post(SendRequest::read([], RemoteAddress::default())));
            peer.send(Segment::Terminate(cause), &[]);
            assert_eq!([0, 1].map(|_| client.outcome().status()), [status, Status::Flushed]);
            let event = expect_async(
                device.context,
                client.queue_pair.id(),
                AsyncEventKind::QueuePairFatal,
            );
            assert!(event.to_string().contains(words), "{event}");
        }
    });
}

#[test]
fn a_stream_that_ends_within_a_message_completes_nothing() {
    with_settings(&[], |device| {
        let (mut peer, mut client) = RawPeer::server(device);
        client.expect_message(100);
        let bytes = peer.encode(SEND, &[7; 100]);
        peer.write(&bytes[..60]);
        peer.socket.shutdown(Shutdown::Write).unwrap();
        assert_eq!(client.outcome().status(), Status::Flushed);
        assert_eq!(expect(&client.events, EventKind::Disconnected).status(), -libc::ECONNRESET);
    });
}

#[test]
fn a_write_stops_where_its_region_is_deregistered() {
    with_settings(&[], |device| {
        let (mut peer, victim) = RawPeer::server(device);
        let memory = victim.blank(60_000, OPEN);
        let bytes =
            peer.encode(Segment::Write { to: tagged(memory.remote()), last: true }, &[7; 60_000]);
        peer.write(&bytes[..30_000]);
        eventually(|| (memory.to_vec()[29_000] == 7).then_some(()));
        drop(memory);
        peer.write(&bytes[30_000..]);
        peer.assert_terminated(Cause::SINK_KEY);
    });
}

#[test]
fn deregistration_does_not_wait_for_a_reader_that_has_stalled() {
    with_settings(&[], |device| {
        const LEN: u32 = 64 << 20;
        let (mut peer, victim) = RawPeer::server(device);
        let memory = victim.domain.allocate(LEN as usize, OPEN).unwrap().into_slice();
        peer.send(read(tagged(memory.remote()), LEN), &[]);
        peer.message();
        drop(memory);
        let mut rest = Vec::new();
        let _ = std::io::Read::read_to_end(&mut peer.socket, &mut rest);
        assert!(rest.len() < LEN as usize / 2);
        expect(&victim.events, EventKind::Disconnected);
    });
}

/// Intel's adapters refuse a longer one, as if its CRC were wrong.
#[test]
fn a_frame_for_another_make_fits_one_tcp_segment() {
    const SEGMENT: usize = 1400;
    with_settings(&[], |device| {
        let listener = std::net::TcpListener::bind(device.any_port()).unwrap();
        socket2::SockRef::from(&listener).set_tcp_mss(SEGMENT as u32).unwrap();
        let (mut peer, request, client) = RawPeer::called_at(device, listener);
        peer.write(&request.acceptance(false, 8, 8).to_bytes());
        expect(&client.events, EventKind::Established);
        let bytes = pattern(10_000, 1);
        let shown = client.holding(&bytes, OPEN);
        client.post(SendRequest::send(client.holding(&bytes, LOCAL)));
        client.post(SendRequest::write(client.holding(&bytes, LOCAL), shown.remote()));
        peer.send(read(tagged(shown.remote()), bytes.len() as u32), &[]);
        let mut arrived = Vec::new();
        while arrived.len() < 3 * bytes.len() {
            let (segment, payload) = peer.message();
            assert!(peer.encode(segment, &payload).len() <= SEGMENT, "{}", payload.len());
            arrived.extend(payload);
        }
        assert!(arrived == bytes.repeat(3));
    });
}
