use crate::pair::*;

#[test]
fn a_stalled_receiver_takes_only_its_budget_and_blocks_neither_ids_nor_acknowledgements() {
    on_every_device(|device| {
        let (a, b) = pair_with(device, |options| options.message_budget = 11_280);
        let sends: Vec<_> =
            (0..100).map(|byte| a.start_send(1, vec![byte; 1000], SendMode::Standard)).collect();
        finish(a.notify(5));
        assert_eq!(notice(&b), (NoticeKind::RemotePut, 5));
        let answered = b.start_send(2, vec![0; LONG], SendMode::Synchronous);
        a.receive(2, PATIENCE).unwrap();
        finish(answered);
        assert_eq!(sends.iter().filter(|send| send.test()).count(), 10);
        assert_eq!(b.receive(1, NOW).unwrap().bytes[0], 0);
        sends[10].wait(PATIENCE).unwrap();
        (1..100).for_each(|byte| assert_eq!(b.receive(1, PATIENCE).unwrap().bytes, [byte; 1000]));
    });
}

#[test]
fn ids_that_nobody_probes_hold_up_their_senders_and_no_message() {
    on_every_device(|device| {
        let (a, b) = pair(device);
        let notices: Vec<_> = (0..300).map(|id| a.notify(id)).collect();
        notices[255].wait(PATIENCE).unwrap();
        a.send(1, b"past").unwrap();
        b.receive(1, PATIENCE).unwrap();
        assert_pending(&notices[256]);
        (0..300).for_each(|id| assert_eq!(notice(&b).1, id));
    });
}

#[test]
fn two_peers_that_flood_each_other_both_finish() {
    on_every_device(|device| {
        let count: u64 = if device.has(ferroverbs::Capabilities::EMBEDDED) { 6000 } else { 600 };
        let ends = <[_; 2]>::from(pair_with(device, |it| {
            (it.progress_thread, it.message_budget) = (false, 9000)
        }));
        let boards = [1, 0].map(|other| shown(&ends[other], &[0; 20_000]));
        let message = |n: u64| pattern([8, 4096, 0, 20_000, 300][n as usize % 5], n as u8);
        std::thread::scope(|scope| {
            for (end, (_, region)) in ends.iter().zip(&boards) {
                scope.spawn(move || {
                    for n in 0..count {
                        let mode =
                            if n % 7 == 0 { SendMode::Synchronous } else { SendMode::Standard };
                        end.start_send(n, message(n), mode).in_group(1).detach();
                        end.put(message(n + 1), region, &TransferOptions::new().remote_id(n))
                            .in_group(1)
                            .detach();
                    }
                    for n in 0..count {
                        let received = end.receive(ANY_TAG, PATIENCE).unwrap();
                        assert!((received.tag, received.bytes) == (n, message(n)));
                        assert_eq!(notice(end).1, n);
                    }
                    end.worker().wait_group(1, PATIENCE).unwrap();
                    end.close().unwrap();
                });
            }
        });
    });
}

#[test]
fn threads_that_share_a_worker_each_get_their_own_answers() {
    on_every_device(|device| {
        let (a, b) = manual_pair(device);
        let (a, b) = (&a, &b);
        std::thread::scope(|scope| {
            for tag in 0..4 {
                scope.spawn(move || {
                    (0..50).for_each(|_| {
                        b.send(tag, &b.receive(tag, PATIENCE).unwrap().bytes).unwrap()
                    })
                });
                scope.spawn(move || {
                    for round in 0..50 {
                        let question = vec![round; 200 * usize::from(round)];
                        a.send(tag, &question).unwrap();
                        assert!(a.receive(tag, PATIENCE).unwrap().bytes == question);
                    }
                });
            }
        });
    });
}

#[test]
fn one_worker_serves_64_peers_and_refuses_more_than_its_maximum() {
    on_every_device(|device| {
        let hub = worker(device, |options| options.max_peers = Some(64));
        let (address, clients) =
            (hub.listen(device.any_port()).unwrap(), worker(device, |it| it.max_peers = Some(65)));
        let ends: Vec<_> = (0..64).map(|_| clients.connect(address).unwrap()).collect();
        crate::fixture::assert_error(
            clients.connect(address),
            ErrorKind::Connection,
            "all the peers that it may have",
        );
        for (tag, end) in ends.iter().enumerate() {
            end.start_send(tag as u64, pattern(9000, tag as u8), SendMode::Standard).detach();
        }
        for _ in &ends {
            let message = hub.receive(ANY_TAG, PATIENCE).unwrap();
            message.peer.send(message.tag, &message.bytes[..100]).unwrap();
        }
        for (tag, end) in ends.iter().enumerate() {
            assert_eq!(end.receive(tag as u64, PATIENCE).unwrap().bytes, pattern(100, tag as u8));
        }
        ends[0].close().unwrap();
        eventually(|| clients.connect(address).ok());
    });
}
