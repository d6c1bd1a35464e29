//! Clients that connect, and send no request.

use std::os::fd::OwnedFd;

use ferroverbs::cm::{Connection, Listener};
use rustix::net::{self, AddressFamily, RecvFlags, SocketAddrUnix, SocketType};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::fixture::*;

fn is_dropped(socket: &OwnedFd) -> bool {
    net::recv(socket, &mut [0], RecvFlags::DONTWAIT).is_ok()
}

#[test]
fn shm0_caps_silent_clients_so_that_they_do_not_lock_others_out() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();
    within_time_limit(|| {
        let device = Device::parse("shm0=127.0.0.1");
        let listener = Listener::bind(device.any_port(), &device.options()).unwrap();
        let (address, sockets) =
            (listener.local_address(), std::fs::read("/proc/net/unix").unwrap());
        let sockets = String::from_utf8_lossy(&sockets);
        let name = sockets.split_whitespace().find(|it| it.ends_with(&format!("port/{address}")));
        let name = SocketAddrUnix::new_abstract_name(&name.unwrap().as_bytes()[1..]).unwrap();
        let dial = |_| {
            let socket = net::socket(AddressFamily::UNIX, SocketType::SEQPACKET, None).unwrap();
            net::connect(&socket, &name).map(|()| socket).unwrap()
        };
        let silent = Vec::from_iter((0..520).map(dial));
        eventually(|| silent[..8].iter().all(is_dropped).then_some(()));
        assert!(!silent[9..].iter().any(is_dropped));
        std::thread::scope(|scope| {
            let accepted = scope.spawn(|| listener.accept(PATIENCE).unwrap());
            Connection::connect(address, &device.options()).unwrap();
            accepted.join().unwrap();
        });
    });
}
