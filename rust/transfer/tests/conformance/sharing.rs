//! A key opens what its owner meant it to, and for as long.

use ferroverbs::{RemoteAddress, SendRequest};

use crate::fixture::{SINK, Shorthand, assert_error, payload};
use crate::pair::*;
use crate::strangers::stranger;

const BLOCK: usize = 1000;
const BOTH: Access = Access::REMOTE_READ.union(Access::REMOTE_WRITE);

/// Three blocks, with remote rights of their own or without.
fn pools(server: &Worker) -> [Slice; 2] {
    [server.allocate_private(3 * BLOCK), server.allocate(3 * BLOCK)].map(|pool| {
        let mut pool = pool.unwrap();
        pool.write(0, &pattern(3 * BLOCK, 1));
        pool
    })
}

/// As a client would that edits its 24 bytes: all rights, and an address so much further on.
fn edited(remote: RemoteRegion, shift: i64) -> RemoteRegion {
    let mut bytes = remote.to_bytes();
    bytes[1] = BOTH.bits() as u8;
    bytes[8..16].copy_from_slice(&remote.address().wrapping_add_signed(shift).to_le_bytes());
    RemoteRegion::from_bytes(&bytes).unwrap()
}

/// Each attempt has a new connection, which has used `first` as an honest client would.
#[track_caller]
fn assert_shut(
    device: &Device,
    server: &Worker,
    first: Option<RemoteRegion>,
    remote: RemoteRegion,
    directions: &[Direction],
) {
    for direction in directions {
        let (a, b) = join(device, &worker(device, |_| {}), server);
        first.inspect(|it| drop(finish(a.get(vec![0; 8], it, &TransferOptions::new()))));
        let told = TransferOptions::new().remote_id(1);
        let request = match direction {
            Direction::Get => a.get(vec![0xee; BLOCK], &remote, &told),
            _ => a.put(vec![0xee; BLOCK], &remote, &told),
        };
        // On iWARP a put is done once it has left.
        let buffer = request.finish().map_or_else(|it| it.completion.buffer, |it| it.buffer);
        assert_eq!(buffer.into_vec(), [0xee; BLOCK]);
        assert_error(b.probe(PATIENCE), ErrorKind::Connection, "has ended");
        a.abort();
    }
}

#[test]
fn a_share_serves_its_range_and_an_edited_descriptor_gets_no_byte() {
    on_every_device(|device| {
        let server = worker(device, |_| {});
        for mut pool in pools(&server) {
            let share = pool.share(BLOCK..2 * BLOCK, BOTH).unwrap();
            let remote = RemoteRegion::from(&share);
            for shift in [-(BLOCK as i64), 1] {
                assert_shut(
                    device,
                    &server,
                    Some(remote),
                    edited(remote, shift),
                    &[Direction::Get, Direction::Put],
                );
                // Adapters may place the first packets of a write that runs past the end.
                assert!(
                    pool.to_vec()[..BLOCK] == pattern(BLOCK, 1)
                        && pool.to_vec()[2 * BLOCK..] == pattern(3 * BLOCK, 1)[2 * BLOCK..]
                );
            }
            let (a, b) = join(device, &worker(device, |_| {}), &server);
            finish(a.put(vec![7; BLOCK], &remote, &TransferOptions::new().remote_id(1)));
            notice(&b);
            assert_eq!(pool.to_vec()[BLOCK..2 * BLOCK], [7; BLOCK]);
            assert_eq!(
                finish(a.get(vec![0; BLOCK], &remote, &TransferOptions::new())).buffer.into_vec(),
                [7; BLOCK]
            );
            a.close().unwrap();
        }
    });
}

#[test]
fn the_device_enforces_the_rights_of_a_share_and_of_private_memory() {
    on_every_device(|device| {
        let server = worker(device, |_| {});
        let [mut private, mut open] = pools(&server);
        let readable = open.share(..BLOCK, Access::REMOTE_READ).unwrap();
        let writable = private.share(..BLOCK, Access::REMOTE_WRITE).unwrap();
        assert_shut(device, &server, None, edited((&readable).into(), 0), &[Direction::Put]);
        assert_shut(device, &server, None, edited((&writable).into(), 0), &[Direction::Get]);
        assert_shut(
            device,
            &server,
            None,
            edited((&private).into(), 0),
            &[Direction::Get, Direction::Put],
        );
        assert!([private, open].iter().all(|it| it.to_vec() == pattern(3 * BLOCK, 1)));
    });
}

#[test]
fn a_revoked_share_gets_no_byte_and_its_neighbour_goes_on() {
    on_every_device(|device| {
        let server = worker(device, |_| {});
        for mut pool in pools(&server) {
            let [revoked, kept] = [0, 1].map(|_| pool.share(..BLOCK, BOTH).unwrap());
            let (stale, live) = (RemoteRegion::from(&revoked), RemoteRegion::from(&kept));
            let (a, _b) = join(device, &worker(device, |_| {}), &server);
            (0..2)
                .for_each(|_| drop(finish(a.get(vec![0; BLOCK], &stale, &TransferOptions::new()))));
            revoked.revoke().unwrap();
            let late = failure(
                a.get(vec![0; BLOCK], &stale, &TransferOptions::new()),
                ErrorKind::Connection,
                "has ended",
            );
            assert_eq!(late.buffer.into_vec(), [0; BLOCK]);
            assert_shut(device, &server, Some(live), stale, &[Direction::Put]);
            assert!(pool.to_vec() == pattern(3 * BLOCK, 1));
        }
    });
}

#[test]
fn a_share_of_a_file_starts_at_its_offset() {
    on_every_device(|device| {
        let (a, b) = pair(device);
        let mut file = tempfile::tempfile().unwrap();
        std::io::Write::write_all(&mut file, &pattern(LONG, 1)).unwrap();
        let mut mapped =
            b.worker().domain().map_file(&file, 5, LONG - 5, Access::empty()).unwrap().into_slice();
        assert_error(mapped.share(.., BOTH), ErrorKind::InvalidArgument, "local write");
        drop(mapped.split_to(10));
        let share = mapped.share(5000..6000, Access::REMOTE_READ).unwrap();
        drop(mapped);
        let got = finish(a.get(vec![0; 1000], &(&share).into(), &TransferOptions::new()));
        assert!(got.buffer.into_vec() == pattern(LONG, 1)[5015..6015]);
    });
}

#[test]
fn sharing_checks_its_arguments_and_keeps_references_away() {
    on_every_device(|device| {
        let [mut private, mut open] = pools(&worker(device, |_| {}));
        assert_error(
            private.share(1..=3 * BLOCK, BOTH),
            ErrorKind::InvalidArgument,
            "no range within",
        );
        assert_error(private.share(.., Access::LOCAL_WRITE), ErrorKind::InvalidArgument, "rights");
        assert_eq!(RemoteRegion::from(&private.share(3 * BLOCK.., BOTH).unwrap()).size(), 0);
        let share = private.share(..1, BOTH).unwrap();
        assert!(private.as_bytes().is_none());
        drop(share);
        assert!(private.as_bytes_mut().is_some());

        open.set_len(BLOCK);
        let cut = RemoteRegion::from(&open);
        assert!(cut.access().is_empty() && cut.to_bytes()[4..8] == [0; 4]);
    });
}

/// On `shm0` an open region's own key is shown, so that the receiver maps it.
#[test]
fn a_long_message_opens_only_itself_to_its_receiver() {
    on_every_device(|device| {
        let own = worker(device, |_| {});
        let (mut stranger, peer) = stranger(device, &own, own.listen(device.any_port()).unwrap());
        let pool =
            if device.is("shm") { own.allocate_private(2 * LONG) } else { own.allocate(2 * LONG) };
        let mut rest = pool.unwrap();
        rest.write(0, &pattern(2 * LONG, 1));
        let _send = peer.start_send(1, rest.split_to(LONG), SendMode::Standard);
        // An offer is of kind 2, and its last two words say where to read.
        let offer =
            eventually(|| Some(payload(&stranger.success())).filter(|it| it.get(8) == Some(&2)));
        let word = |at: usize| u64::from_le_bytes(offer[12 + 8 * at..][..8].try_into().unwrap());
        let source = RemoteAddress { address: word(4), key: word(5) as u32 };
        stranger.post(SendRequest::read(stranger.blank(8, SINK), source));
        let read = eventually(|| Some(stranger.success()).filter(|it| it.slices()[0].len() == 8));
        assert_eq!(read.slices()[0].to_vec(), pattern(8, 1));
        stranger.post(SendRequest::read(stranger.blank(8, SINK), source.offset(LONG as u64)));
        let beyond = eventually(|| Some(stranger.outcome()).filter(|it| it.slices()[0].len() == 8));
        assert!(beyond.check().is_err());
    });
}
