use std::net::{SocketAddr, TcpListener, TcpStream};

use ferroverbs::cm::{Connection, ConnectionOptions, Listener};
use ferroverbs::*;

use crate::fixture::*;
use crate::with_settings;

#[test]
fn a_port_offset_leaves_the_programs_own_port_to_it() {
    with_settings(&[], |device| {
        let own = TcpListener::bind(device.any_port()).unwrap();
        let address = own.local_addr().unwrap();
        assert_error(
            Listener::bind(address, &device.options()),
            ErrorKind::System,
            "FERROVERBS_TCP_PORT_OFFSET",
        );

        let free = TcpListener::bind(device.any_port()).unwrap().local_addr().unwrap();
        let offset = i32::from(free.port()) - i32::from(address.port());
        settings::set("tcp.port.offset", &format!(" {offset:+} ")).unwrap();
        let listener = Listener::bind(address, &device.options()).unwrap();
        assert_eq!(listener.local_address(), address);
        TcpStream::connect(free).unwrap();
        std::thread::scope(|scope| {
            let server = scope.spawn(|| listener.accept(PATIENCE).unwrap());
            let client = Connection::connect(address, &device.options()).unwrap();
            assert_eq!(server.join().unwrap().id.peer_address(), client.id.local_address());
        });
    });
}

#[test]
fn a_port_that_the_kernel_picks_has_a_number_under_any_offset() {
    for offset in ["65534", "-65534", "50000"] {
        with_settings(&[("tcp.port.offset", offset)], |device| {
            device.pair().0.run(SendRequest::write([], RemoteAddress::default()));
        });
    }
}

#[test]
fn a_value_that_makes_no_sense_is_named() {
    for (name, value) in
        [("tcp.crc", "maybe"), ("tcp.hold.budget", "lots"), ("tcp.port.offset", "70000")]
    {
        with_settings(&[(name, value)], |device| {
            let variable = name.replace('.', "_").to_uppercase();
            let words = format!("(FERROVERBS_{variable}) is {value:?}");
            assert_error(
                Listener::bind(device.any_port(), &device.options()),
                ErrorKind::InvalidArgument,
                &words,
            );
        });
    }
}

#[test]
fn the_device_setting_chooses_it_and_an_ipv6_wildcard_serves_both_families() {
    with_settings(&[("device", "TCP0")], |device| {
        let unnamed = ConnectionOptions::default();
        let listener = Listener::bind("[::]:0".parse().unwrap(), &unnamed).unwrap();
        for ip in ["127.0.0.1", "::1"] {
            let address = SocketAddr::new(ip.parse().unwrap(), listener.local_address().port());
            std::thread::scope(|scope| {
                let server = scope.spawn(|| listener.accept(PATIENCE).unwrap());
                let client = Connection::connect(address, &unnamed).unwrap();
                assert_eq!(client.domain.context(), device.context);
                assert_eq!(server.join().unwrap().id.local_address(), Some(address));
            });
        }
    });
}

#[test]
fn an_id_that_is_only_bound_holds_its_port() {
    with_settings(&[], |device| {
        let ((_, first), (_, second)) = (device.id(), device.id());
        first.bind(device.any_port()).unwrap();
        assert_eq!(
            second.bind(first.local_address().unwrap()).unwrap_err().errno(),
            libc::EADDRINUSE
        );
    });
}
