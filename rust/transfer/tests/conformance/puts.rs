use crate::pair::*;

#[test]
fn any_size_and_alignment_crosses_from_and_to_any_memory() {
    on_every_device(|device| {
        let (a, b) = pair(device);
        let (board, region) = shown(&b, &[0; LONG + 9]);
        for (seed, kind) in KINDS.into_iter().enumerate() {
            for len in [0, 1, 4097, LONG] {
                let (bytes, at) = (pattern(len, seed as u8), TransferOptions::new().at(7));
                assert_eq!(
                    finish(a.put(kind(&a, &bytes), &region, &at.clone().remote_id(1))).len,
                    len as u64
                );
                assert_eq!(notice(&b), (NoticeKind::RemotePut, 1));
                assert!(board.to_vec()[7..][..len] == bytes);
                assert!(
                    finish(a.get(kind(&a, &vec![0; len]), &region, &at)).buffer.into_vec() == bytes
                );
            }
        }
        assert_eq!([board.to_vec()[6], board.to_vec()[LONG + 7]], [0, 0]);
    });
}

#[test]
fn a_get_has_its_data_even_if_a_later_put_finishes_first() {
    on_every_device(|device| {
        let (a, b) = pair(device);
        let ((_source, from), (_sink, to)) = (shown(&b, &pattern(LONG, 1)), shown(&b, &[0]));
        for _ in 0..10 {
            let get = a.get(vec![0; LONG], &from, &TransferOptions::new());
            let put = a.put(vec![1], &to, &TransferOptions::new());
            assert!(finish(get).buffer.into_vec() == pattern(LONG, 1));
            finish(put);
        }
    });
}

#[test]
fn each_id_comes_once_and_says_what_is_done() {
    on_every_device(|device| {
        let (a, b) = pair(device);
        let (board, region) = shown(&b, &[0; LONG]);
        let longest = Id::new(&[9; 64]).unwrap();
        let put = a.put(
            pattern(LONG, 1),
            &region,
            &TransferOptions::new().local_id(1).remote_id(longest),
        );
        assert_eq!(b.probe(PATIENCE).unwrap().unwrap().id, longest);
        assert!(board.to_vec() == pattern(LONG, 1));
        assert_eq!(notice(&a), (NoticeKind::LocalPut, 1));
        assert_eq!(put.details().state, RequestState::Succeeded);

        let get = a.get(vec![0; LONG], &region, &TransferOptions::new().local_id(3).remote_id(4));
        assert_eq!(notice(&b), (NoticeKind::RemoteGet, 4));
        drop(board);
        assert_eq!(notice(&a), (NoticeKind::LocalGet, 3));
        assert!(finish(get).buffer.into_vec() == pattern(LONG, 1));
        assert!([a, b].iter().all(|end| end.worker().probe(Some(MOMENT)).unwrap().is_none()));
        assert_eq!(Id::new(&[0; 65]).unwrap_err().kind(), ErrorKind::InvalidArgument);
    });
}

#[test]
fn remote_ids_arrive_in_the_order_of_their_puts() {
    on_every_device(|device| {
        let (a, b) = pair(device);
        let (_board, region) = shown(&b, &[0; LONG]);
        let sparse =
            TransferOptions::new().remote_layout(Layout::strided(1000, 8, 64).unwrap()).exclusive();
        for id in 0..600 {
            match id % 50 {
                0 => a.put(vec![1; LONG], &region, &TransferOptions::new().remote_id(id)),
                1 => a.put(vec![1; 8000], &region, &sparse.clone().remote_id(id)),
                2..25 => a.notify(id),
                _ => a.put(vec![1], &region, &TransferOptions::new().remote_id(id)),
            }
            .detach();
        }
        (0..600).for_each(|id| assert_eq!(notice(&b), (NoticeKind::RemotePut, id)));
    });
}

#[test]
fn a_probe_takes_one_peers_ids_or_anys_and_drives_the_worker() {
    on_every_device(|device| {
        let hub = worker(device, |options| options.progress_thread = false);
        let [(a, from_a), (b, from_b)] =
            [0; 2].map(|_| join(device, &worker(device, |_| {}), &hub));
        finish(a.notify(1));
        finish(b.notify(2));
        assert_eq!(notice(&from_b), (NoticeKind::RemotePut, 2));
        assert_eq!(hub.probe(PATIENCE).unwrap().unwrap().peer, from_a);
        assert!(hub.probe(NOW).unwrap().is_none());
    });
}

#[test]
fn a_group_finishes_as_a_whole_and_gives_its_failure_once() {
    on_every_device(|device| {
        let (a, b) = pair(device);
        let ((_board, region), worker) = (shown(&b, &[0; LONG]), a.worker());
        let puts =
            [0; 3].map(|_| a.put(vec![1; LONG], &region, &TransferOptions::new()).in_group(1));
        a.start_receive(0, vec![0]).in_group(1).in_group(2).detach();
        worker.wait_group(1, PATIENCE).unwrap();
        assert!(puts.iter().all(|put| put.details().state == RequestState::Succeeded));
        assert!(!worker.test_group(2).unwrap());
        assert_eq!(worker.wait_group(2, Some(MOMENT)).unwrap_err().kind(), ErrorKind::TimedOut);
        b.send(0, b"too long").unwrap();
        assert_eq!(worker.wait_group(2, PATIENCE).unwrap_err().kind(), ErrorKind::Truncated);
        assert!(worker.test_group(2).unwrap());
    });
}

#[test]
fn bad_arguments_fail_only_their_own_request_and_return_its_buffer() {
    on_every_device(|device| {
        let (a, b) = pair(device);
        let ((_board, region), plain) = (shown(&b, &[0; 100]), TransferOptions::new());
        let read_only =
            |peer: &Peer| peer.worker().domain().register(vec![5; 8], Access::REMOTE_READ).unwrap();
        let (sealed, backwards) = (read_only(&b), Layout::indexed([(8, 4), (0, 4)]).unwrap());
        let holes = plain.clone().remote_layout(Layout::strided(2, 4, 8).unwrap());
        for (to, transfer, words) in [
            (region, plain.clone().at(93), "byte 101 of a remote region of 100"),
            (region, plain.clone().at(u64::MAX), "remote region of 100"),
            (region, plain.clone().local_layout(Layout::contiguous(9)), "byte 9 of a buffer of 8"),
            (
                region,
                holes.clone().local_layout(Layout::contiguous(7)),
                "7 bytes, and the remote one 8",
            ),
            (region, plain.clone().remote_layout(backwards), "must ascend"),
            (
                region,
                plain.clone().remote_layout(Layout::strided(2, 4, 3).unwrap()),
                "without overlap",
            ),
            (region, holes.strategy(Strategy::Sieve), "exclusive use"),
            ((&sealed).into(), plain.clone(), "lacks the right to write"),
        ] {
            let put = a.put(vec![5; 8], &to, &transfer.local_id(1).remote_id(2));
            assert_eq!(failure(put, ErrorKind::InvalidArgument, words).buffer.into_vec(), [5; 8]);
            assert!(a.probe(NOW).unwrap().unwrap().error.is_some());
        }
        failure(
            a.get(read_only(&a).into_slice(), &region, &plain),
            ErrorKind::InvalidArgument,
            "local write",
        );
        failure(
            a.put(read_only(&b).into_slice(), &region, &plain),
            ErrorKind::Foreign,
            "another protection domain",
        );
        finish(a.notify(3));
        assert_eq!(notice(&b), (NoticeKind::RemotePut, 3));
        assert!(RemoteRegion::from_bytes(&[1; 23]).is_err());
        assert!(RemoteRegion::from_bytes(&[7; 24]).unwrap_err().to_string().contains("version 7"));
    });
}

#[test]
fn a_stale_descriptor_ends_the_connection_and_delivers_no_remote_id() {
    on_every_device(|device| {
        let (a, b) = pair(device);
        let region = shown(&b, &[0; 8]).1;
        a.put(vec![1; 8], &region, &TransferOptions::new().remote_id(1)).detach();
        failure(a.start_receive(0, vec![]), ErrorKind::Connection, "has ended");
        assert_eq!(b.probe(PATIENCE).unwrap_err().kind(), ErrorKind::Connection);
    });
}

#[test]
fn outcomes_can_be_queued_or_awaited() {
    use std::task::{Context, Poll, Wake};
    struct Unpark(std::thread::Thread);
    impl Wake for Unpark {
        fn wake(self: std::sync::Arc<Self>) {
            self.0.unpark();
        }
    }
    on_every_device(|device| {
        let (a, b) = pair(device);
        let queued =
            [10, 11].map(|attachment| a.start_receive(attachment, vec![0]).queue(attachment));
        assert!(a.worker().cancel(queued[0]));
        b.send(11, b"x").unwrap();
        let mut outcomes = Vec::new();
        eventually(|| (a.worker().poll(&mut outcomes, 8), outcomes.len() == 2).1.then_some(()));
        assert_eq!(outcomes[0].as_ref().unwrap_err().completion.attachment, 10);
        assert_eq!(outcomes[1].as_ref().unwrap().attachment, 11);
        assert!(a.worker().details(queued[1]).is_none());

        let waker = std::sync::Arc::new(Unpark(std::thread::current())).into();
        let mut future = std::pin::pin!(a.start_receive(1, vec![0]));
        let mut poll = || future.as_mut().poll(&mut Context::from_waker(&waker));
        assert!(poll().is_pending());
        b.send(1, b"y").unwrap();
        let outcome = loop {
            std::thread::park();
            if let Poll::Ready(outcome) = poll() {
                break outcome;
            }
        };
        assert_eq!(outcome.unwrap().buffer.into_vec(), b"y");
    });
}
