//! Who becomes a peer: the secret, the hook, and clients that stay silent.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use ferroverbs::cm::{Connection, ConnectionParameters, Event, EventKind, Listener};
use ferroverbs::{RemoteAddress, SendRequest};

use crate::fixture::{SINK, Shorthand, assert_error};
use crate::pair::*;
use crate::strangers::hello;

const SECRET: &[u8] = b"correct horse battery staple";

fn with_secret(device: &Device, secret: &[u8]) -> Worker {
    worker(device, |it| it.secret = Some(Secret::new(secret).unwrap()))
}

fn carrying(bytes: &[u8]) -> ConnectionParameters {
    let mut parameters = ConnectionParameters::default();
    parameters.private_data = bytes.to_vec();
    parameters
}

/// Calls as plain verbs, and gives the answer.
fn call(device: &Device, address: SocketAddr, hello: &[u8]) -> (Connection, Event) {
    let client = Connection::prepare(address, &device.options()).unwrap();
    client.id.connect(&carrying(hello)).unwrap();
    let answer = client.events.wait(PATIENCE).unwrap().unwrap();
    (client, answer)
}

#[test]
fn only_workers_with_the_same_secret_are_connected() {
    on_every_device(|device| {
        let (server, open) = (with_secret(device, SECRET), worker(device, |_| {}));
        let [guarded, unguarded] = [&server, &open].map(|it| it.listen(device.any_port()).unwrap());
        for (client, address, words) in [
            (worker(device, |_| {}), guarded, "needs a secret"),
            (with_secret(device, b"a guess"), guarded, "has another secret"),
            (with_secret(device, &[SECRET, &[0]].concat()), guarded, "has another secret"),
            (with_secret(device, SECRET), unguarded, "has no secret"),
        ] {
            assert_error(client.connect(address), ErrorKind::Denied, words);
            assert!(client.next_event(NOW).unwrap().is_none());
        }
        assert!(server.next_event(NOW).unwrap().is_none() && open.peers().is_empty());
        eventually(|| (server.counters().refused_clients == 3).then_some(()));

        let (a, b) = join(device, &with_secret(device, SECRET), &server);
        a.send(1, b"in").unwrap();
        assert_eq!(b.receive(1, PATIENCE).unwrap().bytes, b"in");
    });
}

#[test]
fn an_empty_secret_is_refused_and_none_is_shown() {
    assert_error(Secret::new(""), ErrorKind::InvalidArgument, "empty");
    let mut options = WorkerOptions::default();
    options.secret = Secret::new(SECRET).ok();
    assert!(format!("{options:?}").contains("secret: Some(Secret(..))"));
}

#[test]
fn a_replayed_handshake_opens_neither_side() {
    on_every_device(|device| {
        let (client, server) = (with_secret(device, SECRET), with_secret(device, SECRET));
        let address = server.listen(device.any_port()).unwrap();
        // It passes one handshake on, and so has what a listener on the wire would.
        let tap = Listener::bind(device.any_port(), &device.options()).unwrap();
        let first = client.start_connect(tap.local_address()).unwrap();
        let (tapped, knock) = tap.prepare(PATIENCE).unwrap();
        let [challenge, same] = [0, 1].map(|_| call(device, address, knock.private_data()).1);
        assert_eq!(challenge.private_data(), same.private_data());
        tapped.id.reject(challenge.private_data()).unwrap();
        let (tapped, answer) = tap.prepare(PATIENCE).unwrap();
        let (passed, accepted) = call(device, address, answer.private_data());
        assert_eq!(accepted.kind(), EventKind::Established);
        // Whoever has the port by the second call must prove the secret too.
        tapped.id.accept(&carrying(&hello(3))).unwrap();
        assert_error(first.wait_connected(PATIENCE), ErrorKind::Denied, "has not proved");
        drop((tapped, passed));
        for said in [&knock, &challenge, &answer, &accepted] {
            assert!(
                said.private_data().windows(4).all(|it| !SECRET.windows(4).any(|own| own == it))
            );
        }

        let again = call(device, address, knock.private_data()).1;
        assert!(
            again.kind() == EventKind::Rejected && again.private_data() != challenge.private_data()
        );
        // The server's own proof, sent back as an answer, is none either.
        let reflected = [&answer.private_data()[..8], &again.private_data()[7..23]].concat();
        for replayed in [answer.private_data(), &reflected] {
            let refusal = call(device, address, replayed).1;
            assert_eq!(refusal.kind(), EventKind::Rejected);
            assert!(String::from_utf8_lossy(refusal.private_data()).contains("no open challenge"));
        }
        assert!(server.next_event(NOW).unwrap().is_none());

        let second = client.start_connect(tap.local_address()).unwrap();
        tap.prepare(PATIENCE).unwrap().0.id.reject(challenge.private_data()).unwrap();
        assert_error(second.wait_connected(PATIENCE), ErrorKind::Denied, "has not proved");
    });
}

#[test]
fn a_server_without_the_secret_that_accepts_gets_no_byte() {
    on_every_device(|device| {
        let client = worker(device, |it| {
            (it.secret, it.progress_thread) = (Secret::new(SECRET).ok(), false)
        });
        let mut memory = client.allocate(8).unwrap();
        memory.write(0, b"precious");
        let impostor = Listener::bind(device.any_port(), &device.options()).unwrap();
        let peer = client.start_connect(impostor.local_address()).unwrap();
        let (mut end, _) = eventually(|| (client.progress(), impostor.prepare(NOW).ok()).1);
        end.id.accept(&carrying(&hello(3))).unwrap();
        // The client's worker is not driven, so only its device answers. On iWARP the read may never leave.
        assert_eq!(end.events.wait(PATIENCE).unwrap().unwrap().kind(), EventKind::Established);
        let known: RemoteAddress = memory.remote();
        end.post(SendRequest::read(end.blank(8, SINK), known));
        std::thread::sleep(MOMENT);
        assert_error(peer.wait_connected(PATIENCE), ErrorKind::Denied, "has not proved");
        let outcome = end.outcome();
        assert!(outcome.check().is_err() && outcome.slices()[0].to_vec() == [0; 8]);
    });
}

#[test]
fn the_hook_sees_each_client_and_may_reject_it_with_a_reason() {
    on_every_device(|device| {
        let (seen, own) = (Arc::new(Mutex::new(Vec::new())), Arc::new(OnceLock::<Peer>::new()));
        let (noted, known) = (Arc::clone(&seen), Arc::clone(&own));
        let hook = Admission::new(move |address, introduction| {
            noted.lock().unwrap().push((address, introduction.to_vec()));
            match introduction {
                b"panic" => panic!("as the test asks"),
                b"long" => Err("x".repeat(1000)),
                // It may use the worker.
                b"second" if known.get().unwrap().worker().peers().len() == 1 => {
                    Err("one is\nenough".into())
                }
                _ => Ok(()),
            }
        });
        let secret = Secret::new(SECRET).ok();
        let server = worker(device, |it| (it.secret, it.admission) = (secret.clone(), Some(hook)));
        let client = |name: &[u8]| {
            worker(device, |it| (it.secret, it.introduction) = (secret.clone(), name.to_vec()))
        };
        let (a, b) = join(device, &client(&[7; 32]), &server);
        assert!(b.introduction() == [7; 32] && a.introduction().is_empty());
        assert_eq!(*seen.lock().unwrap(), [(b.address(), vec![7; 32])]);
        own.set(b).unwrap();

        let address = server.listen(device.any_port()).unwrap();
        assert_error(client(b"second").connect(address), ErrorKind::Denied, ": one isenough");
        assert_error(client(b"long").connect(address), ErrorKind::Denied, &"x".repeat(141));
        assert_error(client(b"panic").connect(address), ErrorKind::Denied, "hook has failed");
        assert_error(with_secret(device, b"wrong").connect(address), ErrorKind::Denied, "secret");
        assert_eq!((seen.lock().unwrap().len(), server.peers().len()), (4, 1));
        // The hook holds a peer, and so its own worker.
        server.close().unwrap();
        eventually(|| (Arc::strong_count(&own) == 1).then_some(()));

        let mut options = options(device);
        options.introduction = vec![0; 33];
        assert_error(
            Worker::with_options(&options),
            ErrorKind::InvalidArgument,
            "introduction is 33",
        );
    });
}

#[test]
fn nothing_is_connected_while_the_hook_decides() {
    on_every_device(|device| {
        let (verdicts, waiting) = std::sync::mpsc::channel::<()>();
        let waiting = Mutex::new(waiting);
        let hook =
            Admission::new(move |_, _| waiting.lock().unwrap().recv().map_err(|it| it.to_string()));
        let server = worker(device, |it| it.admission = Some(hook));
        let peer = worker(device, |_| {})
            .start_connect(server.listen(device.any_port()).unwrap())
            .unwrap();
        assert!(!peer.wait_connected(Some(2 * MOMENT)).unwrap());
        assert_eq!(server.counters().registered_bytes, 0);
        verdicts.send(()).unwrap();
        assert!(peer.wait_connected(PATIENCE).unwrap());
    });
}

#[test]
fn silent_clients_give_way_to_one_that_speaks() {
    on_every_device(|device| {
        // The first has few places, and the second reaches the cap on silent clients.
        let is_embedded = device.has(ferroverbs::Capabilities::EMBEDDED);
        for (places, count) in [(2, 2), (256, 64)].into_iter().take(1 + usize::from(is_embedded)) {
            let server = worker(device, |it| it.max_peers = Some(places));
            let address = server.listen(device.any_port()).unwrap();
            let silent = Vec::from_iter((0..count).map(|_| call(device, address, &hello(3))));
            assert!(silent.iter().all(|(_, answer)| answer.kind() == EventKind::Established));
            worker(device, |_| {}).connect(address).unwrap().send(1, b"served").unwrap();
            assert_eq!(server.receive(1, PATIENCE).unwrap().bytes, b"served");
            assert_eq!(server.counters().refused_clients, 1);
            assert_eq!(
                silent[0].0.events.wait(PATIENCE).unwrap().unwrap().kind(),
                EventKind::Disconnected
            );
        }
    });
}

#[test]
fn a_silent_client_is_dropped_after_the_timeout() {
    on_every_device(|device| {
        let server = worker(device, |it| it.timeout = Duration::from_secs(1));
        let (silent, _) = call(device, server.listen(device.any_port()).unwrap(), &hello(3));
        assert_eq!(silent.events.wait(PATIENCE).unwrap().unwrap().kind(), EventKind::Disconnected);
        eventually(|| (server.counters().refused_clients == 1).then_some(()));
        assert!(server.next_event(NOW).unwrap().is_none());
    });
}
