//! Defaults fit the device and 8 MiB of locked memory. Numbers are granted or refused.

use ferroverbs::cm::{Connection, ConnectionParameters};
use ferroverbs::*;
use ferroverbs_transfer::{Peer, RemoteRegion, SendMode, TransferOptions, Worker};

use crate::fixture::*;
use crate::strict::*;

fn every_profile() -> Vec<&'static str> {
    [&INFINIBAND[..], &IWARP].concat()
}

#[test]
fn a_default_worker_pins_next_to_nothing_until_peers_come() {
    under(&every_profile(), || {
        let server = worker();
        let address = server.listen(adapter().any_port()).unwrap();
        assert!(pinned() <= 512 << 10, "{}", pinned());
        let (to_server, to_client) = join(&worker(), &server, address);
        assert!(pinned() <= 5 << 19, "{}", pinned());

        let bytes = pattern(300_000, 1);
        let sent = to_server.start_send(1, bytes.clone(), SendMode::Standard);
        assert_eq!(to_client.receive(1, PATIENCE).unwrap().bytes, bytes);
        sent.wait(PATIENCE).unwrap();
    });
}

/// Each end is in this process, so one limit holds both ends of each connection.
#[test]
fn at_the_limit_a_new_peer_is_refused_and_the_others_go_on() {
    under(&["rxe0=mlx5"], || {
        let (client, server) = (worker(), worker());
        let address = server.listen(adapter().any_port()).unwrap();
        let bytes = pattern(400_000, 2);
        let mut shown = server.allocate(bytes.len()).unwrap();
        shown.write(0, &bytes);
        let mut peers = Vec::new();
        let refusal = loop {
            match client.connect(address) {
                Ok(peer) => peers.push(peer),
                Err(refusal) => break refusal,
            }
        };
        assert!(peers.len() >= 7, "{}", peers.len());
        assert!(refusal.to_string().contains("locked"), "{refusal}");

        let _rest = Vec::from_iter(std::iter::from_fn(|| server.allocate(4096).ok()));
        let region = RemoteRegion::from(&shown);
        let get = |peer: &Peer| peer.get(vec![0; bytes.len()], &region, &TransferOptions::new());
        for request in Vec::from_iter(peers.iter().map(get)) {
            request.wait(PATIENCE).unwrap();
            assert!(request.finish().unwrap().buffer.into_vec() == bytes);
        }
    });
}

#[test]
fn a_close_waits_for_transfers_that_wait_for_a_staging_buffer() {
    under(&["rxe0=mlx5"], || {
        let (client, server) = (Worker::new().unwrap(), worker());
        let address = server.listen(adapter().any_port()).unwrap();
        let peers = [0; 3].map(|_| client.connect(address).unwrap());
        let mut shown = server.allocate(3 * 100_000).unwrap();
        let _rest = Vec::from_iter(std::iter::from_fn(|| server.allocate(4096).ok()));
        let region = RemoteRegion::from(&shown);
        let put = |(peer, part): (&Peer, u8)| {
            peer.put(
                vec![part + 1; 100_000],
                &region,
                &TransferOptions::new().at(u64::from(part) * 100_000),
            )
        };
        let puts = Vec::from_iter(peers.iter().zip(0..).map(put));
        client.close().unwrap();
        puts.iter().for_each(|put| put.wait(NOW).unwrap());
        assert!((1..=3).all(|part| shown.split_to(100_000).to_vec() == [part; 100_000]));
    });
}

#[test]
fn default_sizes_fit_every_adapter() {
    under(&every_profile(), || {
        let (mut client, mut server) = adapter().pair();
        let inline = client.queue_pair.limits().inline_bytes as usize;
        assert_eq!(inline, if has_profile("x722") { 48 } else { 64 });
        server.expect_message(inline);
        let message = SendRequest::send(client.holding(&pattern(inline, 3), LOCAL));
        client.run(message.flags(SendFlags::INLINE | SendFlags::SIGNALED));
        assert_eq!(payload(&server.success()), pattern(inline, 3));
    });
}

#[test]
fn a_number_that_the_adapter_lacks_is_refused_and_not_trimmed() {
    under(&["siw0=x722", "siw0=erdma", "rxe0=bnxt_re"], || {
        let attempt = |adjust: fn(&mut QueueLimits)| {
            let mut options = adapter().options();
            adjust(&mut options.limits);
            Connection::prepare((adapter().ip, 1).into(), &options).map(drop)
        };
        attempt(|_| {}).unwrap();
        assert_error(attempt(|it| it.inline_bytes = 128), ErrorKind::System, "less inline data");
        if has_profile("x722") {
            assert_error(attempt(|it| it.inline_bytes = 64), ErrorKind::System, "less inline data");
        }
        if !has_profile("bnxt_re") {
            let refused = attempt(|it| it.receive_elements = 4);
            assert_error(refused, ErrorKind::InvalidArgument, "receive elements is 4");
        }
    });
}

#[test]
fn a_queue_past_the_locked_memory_limit_names_that() {
    under(&["rxe0=mlx5", "siw0=erdma"], || {
        let huge = adapter().context.create_completion_queue(CompletionQueueOptions::new(500_000));
        assert_error(huge, ErrorKind::System, "8388608");
    });
}

#[test]
fn chelsio_keeps_some_of_the_private_data() {
    under(&["siw0=cxgb4"], || {
        let mut parameters = ConnectionParameters::default();
        parameters.private_data = vec![1; 253];
        let client = Connection::prepare((adapter().ip, 1).into(), &adapter().options()).unwrap();
        assert_error(client.id.connect(&parameters), ErrorKind::InvalidArgument, "limit of 252");
    });
}

#[test]
fn a_file_that_cannot_be_pinned_for_writing_is_explained() {
    under(&["rxe0=mlx5"], || {
        let domain = adapter().context.create_protection_domain().unwrap();
        let file = tempfile::tempfile().unwrap();
        file.set_len(4096).unwrap();
        // As Linux's mm/gup.c, writable_file_mapping_allowed, has it for ext4 and XFS.
        fail(c"ibv_reg_mr", libc::EFAULT);
        assert_error(domain.map_file(&file, 0, 4096, OPEN), ErrorKind::System, "tmpfs");
    });
}
