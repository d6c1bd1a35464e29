//! What peers leave behind, and what is lost with them.

use crate::fixture::{as_client, assert_error};
use crate::pair::*;

#[test]
fn departed_peers_take_no_place_and_what_they_left_can_be_taken() {
    on_every_device(|device| {
        let (hub, clients) = (worker(device, |it| it.max_peers = Some(2)), worker(device, |_| {}));
        let address = hub.listen(device.any_port()).unwrap();
        for n in 0..12 {
            let peer = as_client(|| clients.connect(address)).unwrap();
            peer.send(n, b"left").unwrap();
            finish(peer.notify(n));
            peer.close().unwrap();
        }
        for n in 0..12 {
            assert_eq!(hub.receive(n, PATIENCE).unwrap().bytes, b"left");
            assert_eq!(hub.probe(PATIENCE).unwrap().unwrap().id.to_u64(), Some(n));
        }
    });
}

#[test]
fn once_departed_peers_have_left_too_much_clients_are_refused_until_it_is_taken() {
    on_every_device(|device| {
        let (hub, clients) =
            (worker(device, |it| it.message_budget = 4096), worker(device, |_| {}));
        let address = hub.listen(device.any_port()).unwrap();
        let mut sent = 0;
        let refusal = loop {
            let peer = match as_client(|| clients.connect(address)) {
                Ok(peer) if sent < 10_000 => peer,
                other => break other,
            };
            (0..250).for_each(|_| peer.send(1, &[0; 16]).unwrap());
            sent += 250;
            peer.close().unwrap();
        };
        assert_error(refusal, ErrorKind::Connection, "what its departed peers have left");
        (0..sent).for_each(|_| drop(hub.receive(1, PATIENCE).unwrap()));
        as_client(|| clients.connect(address)).unwrap();
    });
}

#[test]
fn a_worker_that_closes_tells_what_it_could_not_deliver() {
    on_every_device(|device| {
        let (a, _b) = pair(device);
        a.worker().attach_send_space(2 * LONG).unwrap();
        (0..2).for_each(|_| drop(finish(a.start_send(1, vec![0; LONG], SendMode::Buffered))));
        let words =
            format!("2 buffered messages, reported as sent, never left for {}", a.address());
        assert_error(a.worker().close_within(MOMENT), ErrorKind::TimedOut, &words);
        a.worker().close().unwrap();
    });
}

#[test]
fn a_close_tells_what_was_lost_with_a_peer_that_had_gone() {
    on_every_device(|device| {
        let (a, b) = pair(device);
        a.worker().attach_send_space(LONG).unwrap();
        finish(a.start_send(1, vec![0; LONG], SendMode::Buffered));
        b.close().unwrap();
        eventually(|| a.failure());
        assert_error(a.worker().close(), ErrorKind::Connection, "1 buffered message");
    });
}

#[test]
fn a_lost_message_takes_the_later_ones_with_its_tag_along_and_their_sender_is_told() {
    on_every_device(|device| {
        for kind in KINDS {
            let (a, b) = pair(device);
            a.send(1, b"before").unwrap();
            let long = a.start_send(1, kind(&a, &pattern(LONG, 1)), SendMode::Standard);
            a.send(1, b"after").unwrap();
            a.send(2, b"another tag").unwrap();
            assert_error(a.close(), ErrorKind::Connection, "1 message, reported as sent");
            assert!(long.finish().is_err());
            eventually(|| b.failure());
            assert_eq!(b.receive(ANY_TAG, PATIENCE).unwrap().bytes, b"before");
            assert_eq!(b.receive(ANY_TAG, PATIENCE).unwrap().bytes, b"another tag");
            assert!(b.receive(ANY_TAG, PATIENCE).is_err());
        }
    });
}

#[test]
fn a_message_that_was_taken_back_takes_no_other_along() {
    on_every_device(|device| {
        let (a, b) = pair(device);
        let [.., never_in_place] = KINDS;
        let long = a.start_send(1, never_in_place(&a, &[0; LONG]), SendMode::Standard);
        a.send(1, b"after").unwrap();
        assert!(long.cancel());
        a.close().unwrap();
        eventually(|| b.failure());
        assert_eq!(b.receive(1, PATIENCE).unwrap().bytes, b"after");
    });
}

#[test]
fn a_close_waits_for_room_to_say_that_a_message_with_followers_was_taken_back() {
    on_every_device(|device| {
        let idle = worker(device, |it| it.progress_thread = false);
        let (a, b) = join(device, &worker(device, |_| {}), &idle);
        let [.., never_in_place] = KINDS;
        let long = a.start_send(1, never_in_place(&a, &[0; LONG]), SendMode::Standard);
        let fills = || {
            let send = a.start_send(1, vec![7], SendMode::Standard);
            send.wait(Some(MOMENT)).is_ok() || !send.cancel()
        };
        let sent = (0..).take_while(|_| fills()).count();
        assert!(long.cancel());
        std::thread::scope(|scope| {
            let close = scope.spawn(|| a.close());
            std::thread::sleep(MOMENT);
            drive([&b, &b], || b.failure().is_some());
            close.join().unwrap().unwrap();
        });
        assert_eq!(std::iter::from_fn(|| b.receive(1, NOW).ok()).count(), sent);
    });
}
