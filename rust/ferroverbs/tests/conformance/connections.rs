use std::net::{SocketAddr, TcpListener};

use ferroverbs::cm::*;
use ferroverbs::*;

use crate::fixture::*;

fn carrying(device: &Device, private_data: &[u8]) -> ConnectionOptions {
    let mut options = device.options();
    options.parameters.private_data = private_data.to_vec();
    options
}

fn listening(device: &Device) -> (EventChannel, ConnectionId, SocketAddr) {
    let (events, id) = device.id();
    id.bind(device.any_port()).unwrap();
    id.listen(0).unwrap();
    let address = id.local_address().unwrap();
    (events, id, address)
}

fn calling(address: SocketAddr, options: &ConnectionOptions) -> Connection {
    let client = as_client(|| Connection::prepare(address, options).unwrap());
    client.id.connect(&options.parameters).unwrap();
    client
}

#[test]
fn private_data_travels_both_ways_and_each_side_knows_the_other() {
    on_every_device(|device| {
        let listener = Listener::bind(device.any_port(), &carrying(device, b"welcome")).unwrap();
        assert_ne!(listener.local_address().port(), 0);
        let client = calling(listener.local_address(), &carrying(device, b"knock"));
        let (server, request) = listener.prepare(PATIENCE).unwrap();
        assert!(request.private_data().starts_with(b"knock"));
        server.establish().unwrap();
        assert!(
            expect(&client.events, EventKind::Established).private_data().starts_with(b"welcome")
        );
        assert_eq!(server.id.peer_address(), client.id.local_address());
        assert_eq!(client.id.peer_address(), server.id.local_address());
    });
}

#[test]
fn a_rejection_carries_private_data_and_explains_itself() {
    on_every_device(|device| {
        let (events, listener, address) = listening(device);
        let client = calling(address, &device.options());
        let mut request = expect(&events, EventKind::ConnectRequest);
        assert_eq!(request.listener(), Some(listener.id()));
        request.take_request().unwrap().reject(b"busy").unwrap();
        let rejected = expect(&client.events, EventKind::Rejected);
        assert!(rejected.private_data().starts_with(b"busy") && rejected.status() != 0);
        let text = rejected.to_error().to_string();
        assert!(text.contains("Rejected, status") && text.contains(&address.to_string()), "{text}");
    });
}

#[test]
fn a_request_that_is_dropped_is_rejected() {
    on_every_device(|device| {
        let (events, _listener, address) = listening(device);
        let client = calling(address, &device.options());
        drop(expect(&events, EventKind::ConnectRequest));
        expect(&client.events, EventKind::Rejected);
    });
}

#[test]
fn nobody_listening_is_a_rejection() {
    on_every_device(|device| {
        let (_, _, address) = listening(device);
        let error = as_client(|| Connection::connect(address, &device.options()).unwrap_err());
        assert_eq!(
            (error.kind(), error.errno()),
            (ErrorKind::Connection, libc::ECONNREFUSED),
            "{error}"
        );
    });
}

#[test]
fn both_sides_hear_of_a_disconnect_once() {
    on_every_device(|device| {
        for both in [false, true] {
            let (mut client, mut server) = device.pair();
            client.expect_message(1);
            server.expect_message(1);
            client.id.disconnect().unwrap();
            if both {
                server.id.disconnect().unwrap();
            }
            for side in [&mut client, &mut server] {
                expect(&side.events, EventKind::Disconnected);
                assert_eq!(side.outcome().status(), Status::Flushed);
                side.id.disconnect().unwrap();
                assert!(side.events.wait(Some(MOMENT)).unwrap().is_none());
            }
        }
    });
}

#[test]
fn a_message_received_just_before_a_disconnect_succeeds_at_its_sender() {
    on_every_device(|device| {
        for _ in 0..10 {
            let (mut client, mut server) = device.pair();
            server.expect_message(1);
            client.post(SendRequest::send([]));
            server.success();
            server.id.disconnect().unwrap();
            // On Soft-RoCE the disconnect can overtake the acknowledgement.
            let status = client.outcome().status();
            assert!(status == Status::Success || device.is("rxe") && status == Status::Flushed);
        }
    });
}

#[test]
fn dropping_an_id_or_a_queue_pair_disconnects() {
    on_every_device(|device| {
        let (client, server) = device.pair();
        drop(client.id);
        expect(&server.events, EventKind::Disconnected);
        let (client, server) = device.pair();
        drop(server.queue_pair);
        expect(&client.events, EventKind::Disconnected);
    });
}

#[test]
fn a_port_has_one_listener_until_that_is_dropped() {
    on_every_device(|device| {
        let (_events, listener, address) = listening(device);
        assert_eq!(listener.context(), Some(device.context));
        assert_eq!(
            Listener::bind(address, &device.options()).unwrap_err().errno(),
            libc::EADDRINUSE
        );
        assert_eq!(TcpListener::bind(address).is_ok(), device.has(Capabilities::OWN_PORT_SPACE));
        drop(listener);
        Listener::bind(address, &device.options()).unwrap();
    });
}

#[test]
fn an_address_chooses_its_device_and_a_wildcard_serves_it() {
    on_every_device(|device| {
        let unnamed = ConnectionOptions::default();
        let wildcard = if device.ip.is_ipv4() { "0.0.0.0:0" } else { "[::]:0" };
        let listener = Listener::bind(wildcard.parse().unwrap(), &unnamed).unwrap();
        let address = SocketAddr::new(device.ip, listener.local_address().port());
        assert_eq!(Listener::bind(address, &unnamed).unwrap_err().errno(), libc::EADDRINUSE);
        let client = Connection::prepare(address, &unnamed).unwrap();
        client.id.connect(&unnamed.parameters).unwrap();
        let server = listener.accept(PATIENCE).unwrap();
        expect(&client.events, EventKind::Established);
        // tcp0 is used only when named.
        let chosen =
            if device.is("tcp0") { Context::open("shm0").unwrap() } else { device.context };
        assert_eq!([client.domain.context(), server.domain.context()], [chosen; 2]);

        let id = ConnectionId::new(&client.events).unwrap();
        assert_eq!(id.context(), None);
        id.bind(device.any_port()).unwrap();
        assert_eq!(id.context(), Some(chosen));
    });
}

#[test]
fn either_wildcard_takes_both_families_and_holds_its_port_for_both() {
    on_every_device(|device| {
        let own = std::env::var("FERROVERBS_TEST_CLIENT_NAMESPACE").is_err();
        let six = match device.has(Capabilities::EMBEDDED) {
            true => own.then(|| "::1".to_owned()),
            false => std::env::var(format!("{}_ADDR6", device.name()[..3].to_uppercase())).ok(),
        };
        for (wildcard, other) in [("0.0.0.0", "::"), ("::", "0.0.0.0")] {
            let at = |ip: &str, port| SocketAddr::new(ip.parse().unwrap(), port);
            let listener = Listener::bind(at(wildcard, 0), &device.options()).unwrap();
            let port = listener.local_address().port();
            assert_eq!(listener.local_address(), at(wildcard, port));
            let taken = Listener::bind(at(other, port), &device.options()).unwrap_err();
            assert_eq!(taken.errno(), libc::EADDRINUSE);
            for ip in six.iter().chain([&device.ip.to_string()]) {
                let client = calling(at(ip, port), &device.options());
                let server = listener.accept(PATIENCE).unwrap();
                expect(&client.events, EventKind::Established);
                assert_eq!(server.id.local_address(), Some(at(ip, port)));
            }
        }
    });
}

#[test]
fn a_link_local_address_needs_its_scope() {
    on_every_device(|device| {
        let (address, (_events, id)) = ("[fe80::1]:7".parse().unwrap(), device.id());
        assert_error(id.bind(address), ErrorKind::InvalidArgument, "has no scope");
        let resolved = id.resolve_address(None, address, MOMENT);
        assert_error(resolved, ErrorKind::InvalidArgument, "has no scope");
    });
}

#[test]
fn a_type_of_service_may_be_set_before_there_is_a_device() {
    on_every_device(|device| {
        let (_listener_events, _listener, address) = listening(device);
        let (events, id) = device.id();
        id.set_type_of_service(0x20).unwrap();
        id.resolve_address(None, address, PATIENCE.unwrap()).unwrap();
        assert_eq!(expect(&events, EventKind::AddressResolved).id(), id.id());
        id.resolve_route(PATIENCE.unwrap()).unwrap();
        expect(&events, EventKind::RouteResolved);
    });
}

#[test]
fn a_call_out_of_order_says_where_the_id_stands() {
    on_every_device(|device| {
        let (events, id) = device.id();
        assert_error(id.listen(0), ErrorKind::WrongState, "neither bound nor resolved");
        assert_error(id.accept(&Default::default()), ErrorKind::WrongState, "accept");
        assert_error(
            id.bind("203.0.113.1:1".parse().unwrap()),
            ErrorKind::InvalidArgument,
            "not an address of this host",
        );
        id.disconnect().unwrap();
        id.resolve_address(None, (device.ip, 9).into(), PATIENCE.unwrap()).unwrap();
        expect(&events, EventKind::AddressResolved);
        assert_error(id.connect(&Default::default()), ErrorKind::WrongState, "but not its route");
        id.resolve_route(PATIENCE.unwrap()).unwrap();
        expect(&events, EventKind::RouteResolved);
        assert_error(id.connect(&Default::default()), ErrorKind::WrongState, "no queue pair");
        assert_error(
            id.connect(&carrying(device, &[0; 300]).parameters),
            ErrorKind::InvalidArgument,
            "private data is 300",
        );
    });
}

#[test]
fn dropping_an_id_withdraws_its_events() {
    on_every_device(|device| {
        let (events, id) = device.id();
        id.resolve_address(None, (device.ip, 9).into(), PATIENCE.unwrap()).unwrap();
        drop(id);
        assert!(events.wait(Some(MOMENT)).unwrap().is_none());
    });
}

#[test]
fn shm0_serves_ipv6_and_all_of_the_loopback_range() {
    within_time_limit(|| {
        for entry in ["shm0=::1", "shm0=127.9.8.7"] {
            let (mut client, server) = Device::parse(entry).pair();
            assert_eq!(server.id.local_address().unwrap().ip(), Device::parse(entry).ip);
            client.run(SendRequest::write([], RemoteAddress::default()));
        }
    });
}

#[test]
fn shm0_refuses_another_host_by_name() {
    let (_events, id) = Device::parse("shm0=::1").id();
    let resolved = id.resolve_address(None, "203.0.113.1:7".parse().unwrap(), MOMENT);
    assert_error(resolved.clone(), ErrorKind::NoDevice, "203.0.113.1:7 is on another host");
    assert_error(resolved, ErrorKind::NoDevice, "FERROVERBS_DEVICE=tcp0");
}
