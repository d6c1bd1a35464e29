//! Which device is chosen, and what is said when none serves.

use std::net::{Ipv4Addr, SocketAddr};

use ferroverbs::cm::*;
use ferroverbs::*;
use ferroverbs_transfer::{Worker, WorkerOptions};

use crate::fixture::*;
use crate::log::warnings;
use crate::strict::*;

const TWINS: [&str; 1] = ["rxe1=mlx5 rxe2=mlx5"];

fn device_of(worker: &Worker) -> &'static str {
    worker.domain().context().name()
}

fn at(host: &str, port: u16) -> SocketAddr {
    SocketAddr::new(address_of(host).ip(), port)
}

#[test]
fn the_default_device_is_the_first_that_can_be_used() {
    let hosts = [
        "rxe1=mlx5,down rxe0=mlx5",
        "rxe1=mlx5,init rxe2=mlx5,armed rxe0=mlx5",
        "rxe1=mlx5,forbidden rxe0=mlx5",
        "rxe1=efa rxe0=mlx5",
        "rxe1=mlx5,zero-guid rxe0=mlx5",
        "rxe0=mlx5,second-port-down rxe1=mlx5",
    ];
    under(&hosts, || {
        assert_eq!(Context::open_default().unwrap().name(), "rxe0");
        assert_eq!(device_of(&worker()), "rxe0");
    });
}

#[test]
fn an_adapter_that_cannot_be_used_does_not_displace_shm0() {
    under(&["rxe0=efa", "rxe0=mlx5,down", "rxe0=mlx5,forbidden"], || {
        assert_eq!(Context::open_default().unwrap().name(), "shm0");
        assert_eq!(warnings("rxe0").len(), 1);
    });
}

#[test]
fn efa_does_not_pass_for_infiniband() {
    under(&["rxe0=efa"], || {
        let efa = adapter();
        assert_ne!(efa.context.attributes().transport, Transport::InfiniBand);
        assert!(efa.has(Capabilities::DATAGRAMS) && !efa.has(Capabilities::WRITE_WITH_IMMEDIATE));
        let domain = efa.context.create_protection_domain().unwrap();
        efa.assert_unsupported(domain.create_queue_pair(QueuePairOptions::new(&efa.queue(8))));
        let mut options = WorkerOptions::default();
        options.domain = Some(domain);
        efa.assert_unsupported(Worker::with_options(&options));
    });
}

#[test]
fn a_worker_takes_the_device_that_serves_its_first_address() {
    under(&TWINS, || {
        for (host, expected) in [("rxe1", "rxe1"), ("rxe2", "rxe2"), ("127.0.0.1", "shm0")] {
            let (client, server) = (worker(), worker());
            let early = server.start_receive(7, vec![0; 2]);
            let (peer, _) = join(&client, &server, server.listen(address_of(host)).unwrap());
            peer.send(7, b"hi").unwrap();
            early.wait(PATIENCE).unwrap();
            assert_eq!([&client, &server].map(device_of), [expected; 2]);
        }
    });
}

#[test]
fn a_worker_that_has_given_out_memory_stays_on_its_device() {
    under(&TWINS, || {
        let worker = worker();
        let _memory = worker.allocate(8).unwrap();
        assert_error(worker.listen(address_of("rxe2")), ErrorKind::NoDevice, "198.51.100.1");
        assert_error(worker.listen(address_of("127.0.0.1")), ErrorKind::NoDevice, "rxe1");
        assert_eq!(device_of(&worker), "rxe1");
    });
}

#[test]
fn a_listen_that_fails_chooses_nothing() {
    under(&TWINS, || {
        let (first, second) = (worker(), worker());
        let taken = first.listen(address_of("127.0.0.1")).unwrap();
        second.listen(taken).unwrap_err();
        second.listen(address_of("rxe2")).unwrap();
        assert_eq!(device_of(&second), "rxe2");
    });
}

#[test]
fn either_of_two_adapters_reaches_their_subnet() {
    under(&TWINS, || {
        for name in ["rxe1", "rxe2"] {
            let (events, id) = device(name).id();
            id.resolve_address(None, at("198.51.100.77", 7471), PATIENCE.unwrap()).unwrap();
            expect(&events, EventKind::AddressResolved);
            assert_eq!(id.local_address().unwrap().ip(), address_of(name).ip());
        }
    });
}

#[test]
fn a_client_that_comes_through_another_device_is_told_where_the_worker_is() {
    under(&TWINS, || {
        let server = worker();
        let port = server.listen((Ipv4Addr::UNSPECIFIED, 0).into()).unwrap().port();
        for host in ["rxe2", "127.0.0.1"] {
            assert_error(worker().connect(at(host, port)), ErrorKind::Connection, "198.51.100.1");
        }
        assert_eq!(warnings("a client was refused").len(), 2);
        join(&worker(), &server, at("rxe1", port));
    });
}

#[test]
fn an_address_that_no_adapter_serves_is_named_beside_those_that_are_served() {
    under(&TWINS, || {
        let names_both = |text: &str| {
            ["rxe1", "198.51.100.1", "rxe2", "198.51.100.2"].iter().all(|it| text.contains(it))
        };
        let options = ConnectionOptions::default();
        let _listener = Listener::bind(address_of(MANAGEMENT), &options).unwrap();
        assert!(names_both(&warnings(MANAGEMENT).concat()));
        let error = Connection::connect(at("10.77.0.77", 7471), &options).unwrap_err();
        assert!(names_both(&error.to_string()), "{error}");
        let error = worker().connect(at("10.77.0.77", 7471)).unwrap_err();
        assert!(names_both(&error.to_string()), "{error}");
    });
}

#[test]
fn an_adapter_with_no_guid_is_refused_and_the_others_work() {
    under(&["rxe0=mlx5,zero-guid rxe1=mlx5"], || {
        let (unnamed, named) = (ConnectionOptions::default(), device("rxe0").options());
        for options in [&unnamed, &named] {
            assert_error(Listener::bind(address_of("rxe0"), options), ErrorKind::NoDevice, "GUID");
            assert_error(Connection::connect(at("rxe0", 1), options), ErrorKind::NoDevice, "GUID");
        }
        let loopback = Connection::connect(at("127.0.0.1", 1), &named);
        assert_error(loopback, ErrorKind::NoDevice, "GUID");
        device("rxe1").pair();
    });
}

#[test]
fn a_library_that_lacks_the_extended_query_still_opens_its_device() {
    under(&["rxe0=mlx5"], || {
        fail(c"ibv_query_device_ex", libc::ENOSYS);
        assert_eq!(adapter().context.attributes().vendor, 0x02c9);
    });
}
