//! `shm0`'s names are open to every user of the host, so each end checks who is at the other.

use std::io::Read;
use std::net::SocketAddr;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use ferroverbs::ErrorKind;
use ferroverbs::cm::{Connection, Listener};
use rustix::process::{Uid, geteuid};
use socket2::{Domain, SockAddr, Socket, Type};

use crate::fixture::*;

const NOBODY: u32 = 65534;

fn as_nobody<T: Send>(action: impl FnOnce() -> T + Send) -> T {
    let other = || {
        rustix::thread::set_thread_uid(Uid::from_raw(NOBODY)).expect("only root can change user");
        action()
    };
    std::thread::scope(|scope| scope.spawn(other).join().unwrap())
}

fn socket_for(port: SocketAddr) -> (Socket, SockAddr) {
    let socket = Socket::new(Domain::UNIX, Type::SEQPACKET, None).unwrap();
    socket.set_read_timeout(PATIENCE).unwrap();
    let name = format!("\0ferroverbs/shm0/{}/port/{port}", geteuid().as_raw());
    (socket, SockAddr::unix(name).unwrap())
}

#[test]
#[ignore = "it needs root"]
fn another_user_cannot_map_memory_connect_or_pose_as_a_listener() {
    within_time_limit(|| {
        let device = Device::parse("shm0=127.0.0.1");
        let (client, _server) = device.pair();
        let _shared = client.domain.allocate(4096, OPEN).unwrap();
        let open = std::fs::read_dir(format!("/proc/{}/fd", std::process::id())).unwrap();
        let files = Vec::from_iter(open.map(|entry| entry.unwrap().path()).filter(|path| {
            path.read_link().is_ok_and(|file| file.to_string_lossy().contains("ferroverbs"))
        }));
        assert!(!files.is_empty());
        for file in files {
            let can_read = |user| {
                let mut cat = Command::new("cat");
                cat.arg(&file).uid(user).stdout(Stdio::null()).output().unwrap().status.success()
            };
            assert_eq!([geteuid().as_raw(), NOBODY].map(can_read), [true, false]);
        }

        let listener = Listener::bind(device.any_port(), &device.options()).unwrap();
        let (mut intruder, name) = socket_for(listener.local_address());
        as_nobody(|| intruder.connect(&name)).unwrap();
        assert_eq!(intruder.read(&mut [0]).unwrap(), 0, "it is dropped before it can greet");

        let address = listener.local_address();
        drop(listener);
        let (impostor, name) = socket_for(address);
        eventually(|| as_nobody(|| impostor.bind(&name).and_then(|()| impostor.listen(1))).ok());
        let called = Connection::connect(address, &device.options());
        assert_error(called, ErrorKind::Connection, "runs as user 65534");
        assert_eq!(impostor.accept().unwrap().0.read(&mut [0]).unwrap(), 0, "it is sent nothing");
    });
}
