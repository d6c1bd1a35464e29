use std::os::unix::fs::FileExt;

use ferroverbs::cm::Connection;
use ferroverbs::*;

use crate::fixture::*;

fn file_holding(bytes: &[u8]) -> std::fs::File {
    // The guest's overlay file system cannot pin pages for writing; a memory file system can.
    let file = tempfile::tempfile_in("/dev/shm").unwrap();
    file.write_all_at(bytes, 0).unwrap();
    file
}

#[test]
fn any_range_of_a_file_can_be_read_and_written() {
    on_every_device(|device| {
        let (mut client, server) = device.pair();
        let mut bytes = pattern(300_000, 9);
        let file = file_holding(&bytes);
        let window = server.domain.map_file(&file, 4099, 200_000, OPEN).unwrap().into_slice();
        let read = client.run(SendRequest::read(client.blank(200_000, SINK), window.remote()));
        assert!(read.slices()[0].to_vec() == bytes[4099..204_099]);

        client
            .run(SendRequest::write(client.holding(b"patched", LOCAL), window.remote().offset(1)));
        client.run(SendRequest::read(client.blank(1, SINK), window.remote()));
        bytes[4100..4107].copy_from_slice(b"patched");
        let mut stored = vec![0; 300_000];
        file.read_exact_at(&mut stored, 0).unwrap();
        assert!(stored == bytes);
        assert_error(
            server.domain.map_file(&file, 299_999, 2, OPEN),
            ErrorKind::InvalidArgument,
            "end at 300000",
        );
    });
}

#[test]
fn a_read_only_file_can_be_sent_but_not_written() {
    on_every_device(|device| {
        let (mut client, mut server) = device.pair();
        let stored = file_holding(b"0123456789");
        let file = std::fs::File::open(format!(
            "/proc/self/fd/{}",
            std::os::fd::AsRawFd::as_raw_fd(&stored)
        ))
        .unwrap();
        assert_error(
            client.domain.map_file(&file, 0, 10, LOCAL),
            ErrorKind::InvalidArgument,
            "open to read and write",
        );
        server.expect_message(10);
        client.run(SendRequest::send(
            client.domain.map_file(&file, 3, 4, Access::REMOTE_READ).unwrap().into_slice(),
        ));
        assert_eq!(payload(&server.success()), b"3456");
    });
}

#[test]
fn a_truncated_file_fails_the_request_and_not_the_process() {
    // An adapter has pinned the pages, and goes on using them.
    on_devices_with(Capabilities::EMBEDDED, |device| {
        let (mut client, server) = device.pair();
        let file = file_holding(&[1; 100_000]);
        let window = server.domain.map_file(&file, 0, 100_000, OPEN).unwrap().into_slice();
        file.set_len(10).unwrap();
        client.post(SendRequest::read(client.blank(100_000, SINK), window.remote()));
        assert_ne!(client.outcome().status(), Status::Success);
    });
}

#[test]
fn an_inline_send_from_a_truncated_file_fails_too() {
    on_devices_with(Capabilities::EMBEDDED, |device| {
        let (mut client, mut server) = device.pair();
        let file = file_holding(&[1; 100_000]);
        let send = |client: &Connection| {
            let window = client.domain.map_file(&file, 90_000, 16, LOCAL).unwrap().into_slice();
            SendRequest::send(window).flags(SendFlags::INLINE | SendFlags::SIGNALED)
        };
        let (whole, cut) = (send(&client), send(&client));
        server.expect_message(16);
        client.run(whole);
        assert_eq!(server.success().slices()[0].to_vec(), [1; 16]);
        file.set_len(10).unwrap();
        client.post(cut);
        assert_eq!(client.outcome().status(), Status::LocalProtectionError);
    });
}

#[test]
fn a_slice_of_a_truncated_file_refuses_copies_and_an_empty_file_maps() {
    on_every_device(|device| {
        let (mut client, mut server) = device.pair();
        let file = file_holding(&[1; 100]);
        let mut window = client.domain.map_file(&file, 0, 100, LOCAL).unwrap().into_slice();
        window.try_write(90, &[2; 10]).unwrap();
        file.set_len(95).unwrap();
        assert_error(window.try_read(90, &mut [0; 10]), ErrorKind::System, "truncated");
        file.set_len(0).unwrap();
        assert_error(window.try_write(0, &[3]), ErrorKind::System, "truncated");
        assert_eq!(file.metadata().unwrap().len(), 0, "the write does not grow it again");
        let load = || window.atomic(0).load(std::sync::atomic::Ordering::Relaxed);
        assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(load)).is_err());

        server.expect_message(1);
        let empty = client.domain.map_file(&file, 0, 0, OPEN).unwrap();
        client.run(SendRequest::send(empty.into_slice()));
        assert_eq!(payload(&server.success()), []);
    });
}

#[test]
fn a_transfer_crosses_the_4_gib_mark_of_a_sparse_region() {
    // An adapter would pin all 5 GiB.
    on_devices_with(Capabilities::EMBEDDED, |device| {
        let (mut client, server) = device.pair();
        let region = server.domain.allocate(5 << 30, OPEN).unwrap().into_slice();
        for round in 0..3 {
            let (bytes, offset) = (pattern(200_000, round), (4 << 30) - 100_000);
            let at = region.remote().offset(offset as u64);
            client.run(SendRequest::write(client.holding(&bytes, LOCAL), at));
            assert!(
                client.run(SendRequest::read(client.blank(200_000, SINK), at)).slices()[0].to_vec()
                    == bytes
            );
            let mut placed = vec![0; 200_000];
            region.read(offset, &mut placed);
            assert!(placed == bytes);
        }
    });
}

#[test]
fn a_registration_that_cannot_work_says_why() {
    on_every_device(|device| {
        let domain = device.context.create_protection_domain().unwrap();
        assert_error(
            domain.allocate(8, Access::REMOTE_WRITE),
            ErrorKind::InvalidArgument,
            "need local write",
        );
        assert_error(domain.allocate(0, LOCAL), ErrorKind::InvalidArgument, "empty");
        assert_error(
            domain.allocate(8, Access::from_bits_retain(1 << 30)),
            ErrorKind::InvalidArgument,
            "0x40000000",
        );
        assert!(
            domain
                .allocate(usize::MAX / 2, LOCAL)
                .unwrap_err()
                .to_string()
                .contains("9223372036854775807 bytes")
        );
        match domain.allocate(8, LOCAL | Access::ON_DEMAND) {
            Ok(_) => assert!(device.has(Capabilities::ON_DEMAND_PAGING)),
            refused => device.assert_unsupported(refused),
        }
    });
}

#[test]
fn slices_split_join_and_lend_only_private_bytes() {
    on_every_device(|device| {
        let domain = device.context.create_protection_domain().unwrap();
        let mut back = holding(&domain, b"abcdef", LOCAL);
        let mut front = back.split_to(2);
        front.as_bytes_mut().unwrap()[0] = b'A';
        back.set_len(3);
        let mut front = back.join(front).unwrap_err();
        front.join(back).unwrap();
        assert_eq!((front.as_bytes().unwrap(), front.capacity()), (&b"Abcde"[..], 6));
        assert_eq!(holding(&domain, b"abc", OPEN).as_bytes(), None);
        assert_eq!(RemoteAddress::from_bytes(front.remote().to_bytes()), front.remote());
    });
}
