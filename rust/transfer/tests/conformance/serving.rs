//! A server's view of its peers: events, queues, discards and counters.

use std::process::{Command, Stdio};
use std::time::Duration;

use PeerEventKind::{Closed, Connected, Lost, Writable};
use ferroverbs::Capabilities;

use crate::fixture::assert_error;
use crate::pair::*;
use crate::strangers::hello;

#[track_caller]
fn assert_events(peer: &Peer, kinds: &[PeerEventKind]) {
    for kind in kinds {
        let event = peer.worker().next_event(PATIENCE).unwrap().unwrap();
        assert_eq!((event.kind, &event.peer), (*kind, peer), "{:?}", event.peer.failure());
    }
}

#[test]
fn peers_are_listed_and_a_close_is_told_from_a_loss() {
    on_every_device(|device| {
        let server = worker(device, |_| {});
        let (a, b) = join(device, &worker(device, |_| {}), &server);
        let (c, d) = join(device, &worker(device, |_| {}), &server);
        assert_eq!(
            (server.peers(), a.worker().peers()),
            (vec![b.clone(), d.clone()], vec![a.clone()])
        );
        assert_events(&b, &[Connected]);
        assert_events(&d, &[Connected]);
        a.start_close();
        assert!(!a.is_writable());
        assert_events(&a, &[Connected, Closed]);
        assert_events(&b, &[Closed]);
        assert!(b.failure().unwrap().detail().contains("the peer has closed it"));
        c.abort();
        assert_events(&c, &[Connected, Lost]);
        assert_events(&d, &[Lost]);
        assert!(server.peers().is_empty() && !d.is_connected());
        assert_eq!((server.counters().connected_peers, server.counters().lost_peers), (0, 1));
        server.close().unwrap();
        assert_error(server.next_event(None), ErrorKind::Closed, "the worker is closed");
    });
}

#[test]
fn a_close_is_clean_though_the_peer_has_read_no_packet() {
    on_every_device(|device| {
        let (a, b) = manual_pair(device);
        let sent = (0..).take_while(|_| a.send_within(1, b"unread", Some(MOMENT)).is_ok()).count();
        a.close().unwrap();
        assert_events(&b, &[Connected, Closed]);
        (0..sent).for_each(|_| drop(b.receive(1, NOW).unwrap()));
    });
}

#[test]
fn a_connect_that_does_not_block_ends_with_an_event() {
    on_every_device(|device| {
        let (client, server) = (worker(device, |_| {}), worker(device, |_| {}));
        let address = server.listen(device.any_port()).unwrap();
        let early = client.start_connect(address).unwrap();
        assert_events(&early, &[Connected]);
        server.stop_listening();
        let late = client.start_connect(address).unwrap();
        assert_events(&late, &[Lost]);
        assert_eq!(late.failure().unwrap().kind(), ErrorKind::Connection);
        early.send(1, b"draining").unwrap();
        assert_eq!(server.receive(1, PATIENCE).unwrap().bytes, b"draining");
    });
}

#[test]
fn a_shm0_worker_whose_events_nobody_takes_keeps_few() {
    let device = &Device::parse("shm0=127.0.0.1");
    let (client, server) = (worker(device, |_| {}), worker(device, |_| {}));
    let (known, seen) = join(device, &client, &server);
    assert_events(&seen, &[Connected]);
    known.close().unwrap();
    let address = server.listen(device.any_port()).unwrap();
    (0..1100).for_each(|_| client.connect(address).unwrap().close().unwrap());
    assert_events(&seen, &[Closed]);
    eventually(|| server.peers().is_empty().then_some(()));
    let left = std::iter::from_fn(|| server.next_event(NOW).unwrap()).count() as u64;
    assert!(left < 1000 && left + server.counters().dropped_events == 2200, "{left}");
}

#[test]
fn an_abort_ends_every_request_at_once_and_gives_the_buffers_back() {
    on_every_device(|device| {
        let (a, b) = manual_pair(device);
        b.send(1, b"never taken").unwrap();
        drive([&a, &b], || a.peek(1, NOW).unwrap().is_some());
        let (board, region) = shown(&b, &[0; LONG]);
        let registered = a.worker().counters().registered_bytes - a.counters().registered_bytes;
        a.send(2, b"reported as sent").unwrap();
        let requests = [
            a.start_send(1, shown(&a, &[1; LONG]).0, SendMode::Standard),
            a.start_send(1, vec![1; 8], SendMode::Synchronous),
            a.start_receive(2, vec![1; 8]),
            a.put(vec![1; LONG], &region, &TransferOptions::new()),
        ];
        a.abort();
        for request in requests {
            assert!(request.failure().is_some());
            assert_eq!(
                failure(request, ErrorKind::Closed, "aborted").buffer.into_vec()[..8],
                [1; 8]
            );
        }
        let after = a.worker().counters();
        assert_eq!((after.queued_requests, after.queued_bytes, after.unexpected_bytes), (0, 0, 0));
        assert!(after.registered_bytes == registered || !device.has(Capabilities::EMBEDDED));
        assert!(a.worker().peek(ANY_TAG, NOW).unwrap().is_none());
        a.worker().close().unwrap();
        drop(board);
    });
}

#[test]
fn a_full_queue_refuses_and_says_when_it_is_writable_again() {
    on_every_device(|device| {
        let (a, b) =
            pair_with(device, |it| (it.max_queued_bytes, it.max_queued_requests) = (4 * LONG, 10));
        let send = |len| a.start_send(1, vec![0; len], SendMode::Synchronous);
        let receive = |count| (0..count).for_each(|_| drop(b.receive(1, PATIENCE).unwrap()));
        assert_events(&a, &[Connected]);
        (0..4).for_each(|_| send(LONG).detach());
        assert!(!a.is_writable() && a.queued_bytes() == 4 * LONG as u64);
        failure(send(LONG), ErrorKind::NoSpace, "400012 bytes wait, and its limit is 400012");
        finish(a.notify(1));
        receive(1);
        assert!(a.worker().next_event(Some(MOMENT)).unwrap().is_none() && !a.is_writable());
        receive(1);
        assert_events(&a, &[Writable]);
        assert!(a.is_writable());

        (0..8).for_each(|_| send(0).detach());
        failure(send(0), ErrorKind::NoSpace, "10 requests wait");
        failure(a.notify(2), ErrorKind::NoSpace, "maximum of queued requests");
        assert_eq!(a.counters().failed_requests, 3);
        a.send(2, b"a send that blocks is never refused").unwrap();
        receive(10);
        assert_events(&a, &[Writable]);
        let alone = send(10 * LONG);
        receive(1);
        finish(alone);
    });
}

#[test]
fn sends_to_a_peer_that_does_not_read_are_bounded_by_default() {
    on_every_device(|device| {
        let (a, _b) = manual_pair(device);
        let refusal =
            (0..200_000).find_map(|_| a.start_send(1, vec![0; 8], SendMode::Standard).failure());
        assert_error::<()>(Err(refusal.unwrap()), ErrorKind::NoSpace, "65536 requests wait");
        assert_eq!(a.queued_bytes(), 8 << 16);
        a.abort();
    });
}

#[test]
fn a_discarded_tag_drops_what_is_there_and_what_comes() {
    on_every_device(|device| {
        for is_for_all in [false, true] {
            let (a, b) = pair(device);
            let late = || {
                [8, 20_000, LONG].map(|len| a.start_send(1, vec![0; len], SendMode::Synchronous))
            };
            let present = late();
            a.send(2, b"kept").unwrap();
            b.peek(2, PATIENCE).unwrap().unwrap();
            if is_for_all { b.worker().discard(1) } else { b.discard(1) }.unwrap();
            assert_eq!(b.receive(ANY_TAG, NOW).unwrap().tag, 2);
            let any = b.start_receive(ANY_TAG, vec![0; 8]);
            a.send(1, b"late").unwrap();
            present.into_iter().chain(late()).for_each(|it| drop(finish(it)));
            assert!(!any.test() && any.cancel());
            assert_eq!((b.counters().discarded_messages, b.counters().unexpected_bytes), (7, 0));

            let wanted = b.start_receive(1, vec![0; 8]);
            (0..2).for_each(|_| a.send(1, b"again").unwrap());
            assert_eq!((finish(wanted).len, b.receive(1, PATIENCE).unwrap().bytes.len()), (5, 5));
            assert_error(b.discard(ANY_TAG), ErrorKind::InvalidArgument, "ANY_TAG");
        }
    });
}

#[test]
fn a_discard_spares_other_peers_and_open_receives_and_the_oldest_lapses() {
    on_every_device(|device| {
        let (a, b) = pair(device);
        let (other, _) = join(device, &worker(device, |_| {}), b.worker());
        let open = b.start_receive(2, vec![0; 8]);
        (0..=1 << 16).for_each(|tag| b.discard(tag).unwrap());
        [1, 2, 2, 0].into_iter().for_each(|tag| a.send(tag, b"").unwrap());
        finish(open);
        assert_eq!(b.receive(ANY_TAG, PATIENCE).unwrap().tag, 0);
        other.send(1, b"").unwrap();
        assert_eq!(b.worker().receive(ANY_TAG, PATIENCE).unwrap().tag, 1);
        assert!(b.worker().receive(3, NOW).is_err());
        a.send(3, b"").unwrap();
        assert_eq!(b.receive(ANY_TAG, PATIENCE).unwrap().tag, 3);
    });
}

#[test]
fn counters_follow_the_traffic_and_outlast_the_peer() {
    on_every_device(|device| {
        let (a, b) = pair(device);
        let before = b.worker().counters().registered_bytes;
        let mut board = b.worker().allocate_private(5000).unwrap();
        let share = board.share(..4000, Access::REMOTE_READ | Access::REMOTE_WRITE).unwrap();
        assert_eq!(b.worker().counters().registered_bytes, before + 9000);
        finish(a.put(vec![0; 3000], &(&share).into(), &TransferOptions::new()));
        finish(a.get(vec![0; 2000], &(&share).into(), &TransferOptions::new()));
        [10, 20_000, 30].into_iter().for_each(|len| a.send(len, &vec![0; len as usize]).unwrap());
        eventually(|| (b.counters().unexpected_bytes == 20_040).then_some(()));
        finish(b.start_receive(10, vec![0; 10]));
        b.receive(20_000, PATIENCE).unwrap();
        failure(b.start_receive(30, vec![0; 8]), ErrorKind::Truncated, "30 bytes");
        assert!(b.receive(1, NOW).is_err());
        a.close().unwrap();
        eventually(|| b.failure());

        let (own, theirs) = (a.counters(), b.counters());
        assert_eq!(
            [own.messages_sent, own.bytes_sent, own.bytes_put, own.bytes_got, own.failed_requests],
            [3, 20_040, 3000, 2000, 0]
        );
        assert_eq!(
            [
                theirs.messages_received,
                theirs.bytes_received,
                theirs.unexpected_bytes,
                theirs.failed_requests
            ],
            [2, 20_010, 0, 1]
        );
        let served = (theirs.bytes_written_by_peers, theirs.bytes_read_by_peers / 100);
        assert_eq!(served, if device.has(Capabilities::EMBEDDED) { (3000, 20) } else { (0, 0) });
        for peer in [&a, &b] {
            let sums = peer.worker().counters().named().zip(peer.counters().named());
            assert!(
                sums.filter(|(it, _)| it.0 != "registered_bytes").all(|(total, one)| total == one)
            );
        }
    });
}

#[test]
fn one_wait_ends_for_each_kind_of_news_and_for_nothing_else() {
    on_every_device(|device| {
        let (a, b) =
            join(device, &worker(device, |_| {}), &worker(device, |it| it.progress_thread = false));
        let own = b.worker();
        let assert_woken_by = |cause: &(dyn Fn() + Sync)| {
            while own.wait_progress(NOW).unwrap() {}
            // A loop's own looks are no news.
            assert!(own.receive(9, NOW).is_err() && own.probe(NOW).is_ok());
            assert!(!own.wait_progress(Some(MOMENT / 10)).unwrap());
            std::thread::scope(|scope| {
                scope.spawn(|| (std::thread::sleep(MOMENT / 10), cause()));
                assert!(own.wait_progress(PATIENCE).unwrap());
            });
        };
        assert_woken_by(&|| own.wake_up());
        assert_woken_by(&|| a.send(1, b"").unwrap());
        assert_woken_by(&|| a.notify(1).detach());
        let send = b.start_send(1, vec![], SendMode::Synchronous);
        assert_woken_by(&|| drop(a.receive(1, PATIENCE)));
        finish(send);

        // A long message is news when it is offered, and again when it is whole.
        a.start_send(2, pattern(LONG, 1), SendMode::Standard).detach();
        while own.receive(2, NOW).is_err() {
            assert!(own.wait_progress(PATIENCE).unwrap());
        }
        assert_woken_by(&|| a.abort());
        eventually(|| (own.progress(), own.arm().is_none_or(|it| !it.is_zero()).then_some(())).1);
        own.wake_up();
        assert_eq!(own.arm(), NOW);
        own.wake_up();
        assert!(own.wait_progress(None).unwrap());
        std::thread::scope(|scope| {
            scope.spawn(|| (std::thread::sleep(MOMENT), own.close()));
            assert_error(own.wait_progress(None), ErrorKind::Closed, "the worker is closed");
        });
    });
}

#[test]
fn several_buffers_are_gathered_and_scattered() {
    on_every_device(|device| {
        let (a, b) = pair(device);
        let gather = |peer: &Peer, bytes: &[u8], cut: usize| {
            let parts = [&bytes[..cut], &[], &bytes[cut..cut + 1], &bytes[cut + 1..]];
            Buffer::gather(parts.iter().zip(KINDS).map(|(part, kind)| kind(peer, part)))
        };
        for len in [30, 20_000, LONG] {
            let send = a.start_send(1, gather(&a, &pattern(len, 1), 3), SendMode::Standard);
            let parts =
                finish(b.start_receive(1, gather(&b, &vec![0; len], len / 2))).buffer.into_parts();
            assert_eq!((parts.len(), finish(send).len), (4, len as u64));
            assert!(
                Vec::from_iter(parts.into_iter().flat_map(Buffer::into_vec)) == pattern(len, 1)
            );
        }
        let (_board, region) = shown(&b, &[0; LONG]);
        finish(a.put(gather(&a, &pattern(LONG, 2), 9), &region, &TransferOptions::new()));
        let got = finish(a.get(gather(&a, &[0; LONG], 50_000), &region, &TransferOptions::new()));
        assert!(got.buffer.into_vec() == pattern(LONG, 2));
        let read_only =
            a.worker().domain().register(vec![0], Access::empty()).unwrap().into_slice();
        failure(
            a.start_receive(1, Buffer::gather([read_only.into()])),
            ErrorKind::InvalidArgument,
            "local write",
        );
    });
}

/// Answers each message with a long one, and aborts a client whose queue is full.
fn serve(server: &Worker, departures: &mut Vec<(Vec<u8>, PeerEventKind)>) {
    while departures.iter().all(|(name, _)| name != b"healthy") {
        assert!(server.wait_progress(PATIENCE).unwrap());
        while let Ok(Message { peer, tag, .. }) = server.receive(ANY_TAG, NOW) {
            match peer.is_writable() {
                true => peer.start_send(tag, pattern(LONG, tag as u8), SendMode::Standard).detach(),
                false => peer.abort(),
            }
        }
        while let Some(PeerEvent { kind, peer, .. }) = server.next_event(NOW).unwrap() {
            departures.extend(
                matches!(kind, Closed | Lost).then(|| (peer.introduction().to_vec(), kind)),
            );
        }
    }
}

#[test]
fn a_slow_a_silent_and_a_crashing_client_leave_a_healthy_one_served() {
    const TASK: &str = "FERROVERBS_TEST_TASK";
    on_every_device(|device| {
        let client = |name: &str, address| {
            worker(device, |it| it.introduction = name.into()).connect(address).unwrap()
        };
        if let Ok(address) = std::env::var(TASK) {
            let peer = client("crashing", address.parse().unwrap());
            return (0..1 << 20)
                .for_each(|tag| drop((peer.send(tag, b""), peer.receive(tag, PATIENCE))));
        }
        let server =
            worker(device, |it| (it.progress_thread, it.max_queued_bytes) = (false, 8 * LONG));
        let (address, mut departures) = (server.listen(device.any_port()).unwrap(), Vec::new());
        std::thread::scope(|scope| {
            scope.spawn(|| serve(&server, &mut departures));
            let mut options = device.options();
            (options.parameters.private_data, options.timeout) =
                (hello(3), Duration::from_secs(60));
            let _silent = ferroverbs::cm::Connection::connect(address, &options).unwrap();
            let mut child = Command::new(std::env::current_exe().unwrap());
            child.args(["--exact", std::thread::current().name().unwrap()]).stdout(Stdio::null());
            child.env("FERROVERBS_TEST_DEVICES", format!("{}={}", device.name(), device.ip));
            let mut child = child.env(TASK, address.to_string()).spawn().unwrap();
            let (slow, healthy) = (client("slow", address), client("healthy", address));
            let call = |tag| {
                healthy.send(tag, b"").unwrap();
                assert!(healthy.receive(tag, PATIENCE).unwrap().bytes == pattern(LONG, tag as u8));
            };
            let is_busy =
                |it: &Peer| it.introduction() == b"crashing" && it.counters().messages_sent > 0;
            eventually(|| server.peers().into_iter().find(is_busy));
            for tag in 0..12 {
                let _ = slow.send(tag, b"");
                call(tag);
            }
            child.kill().and_then(|()| child.wait()).unwrap();
            eventually(|| (call(99), (server.peers().len() == 1).then_some(())).1);
            healthy.close().unwrap();
        });
        departures.sort_by(|one, other| one.0.cmp(&other.0));
        assert_eq!(
            departures,
            [(b"crashing".into(), Lost), (b"healthy".into(), Closed), (b"slow".into(), Lost)]
        );
        assert_eq!(server.counters().queued_bytes, 0);
    });
}
