use std::process::{Command, Stdio};
use std::time::Duration;

use crate::fixture::assert_error;
use crate::pair::*;

#[test]
fn what_was_sent_before_a_close_can_be_received_after_it() {
    on_every_device(|device| {
        let (a, b) =
            join(device, &worker(device, |_| {}), &worker(device, |it| it.progress_thread = false));
        (0..20).for_each(|tag| a.send(tag, b"parting").unwrap());
        finish(a.notify(1));
        a.start_send(20, vec![0; LONG], SendMode::Standard).detach();
        drop(a);
        eventually(|| (b.worker().progress(), b.failure()).1);
        (0..20).for_each(|tag| assert_eq!(b.receive(tag, NOW).unwrap().bytes, b"parting"));
        assert_eq!(notice(&b).1, 1);
        assert_error(b.receive(20, NOW), ErrorKind::Connection, "has ended");
        assert_error(b.receive(ANY_TAG, None), ErrorKind::Connection, "has ended");
        assert_error(b.send(0, b""), ErrorKind::Connection, &b.address().to_string());
    });
}

#[test]
fn a_close_waits_for_buffered_messages_and_fails_other_requests() {
    on_every_device(|device| {
        let (a, b) = pair(device);
        a.worker().attach_send_space(LONG).unwrap();
        finish(a.start_send(1, pattern(LONG, 1), SendMode::Buffered));
        let (open, anys) = (a.start_receive(1, vec![]), a.worker().start_receive(1, vec![]));
        a.start_close();
        assert_error(a.send(2, b""), ErrorKind::Closed, "has closed");
        assert!(b.receive(1, PATIENCE).unwrap().bytes == pattern(LONG, 1));
        a.close().unwrap();
        failure(open, ErrorKind::Closed, "has closed");
        assert_pending(&anys);
        std::thread::scope(|scope| {
            let waiter = scope.spawn(|| a.worker().probe(None));
            std::thread::sleep(MOMENT);
            a.worker().close().unwrap();
            assert_error(waiter.join().unwrap(), ErrorKind::Closed, "the worker is closed");
        });
        failure(anys, ErrorKind::Closed, "the worker is closed");
    });
}

#[test]
fn a_close_ends_a_call_that_is_still_being_made() {
    on_every_device(|device| {
        let (a, b) = manual_pair(device);
        let other = worker(device, |_| {});
        let pending = a.worker().start_connect(other.listen(device.any_port()).unwrap()).unwrap();
        a.worker().try_close();
        assert_eq!(pending.failure().unwrap().kind(), ErrorKind::Closed);
        drive([&a, &b], || a.worker().try_close());
    });
}

#[test]
fn a_receive_that_finishes_during_a_close_releases_its_sender() {
    on_every_device(|device| {
        let (a, b) = manual_pair(device);
        let send = a.start_send(1, shown(&a, &[7; 5000]).0, SendMode::Standard);
        drive([&a, &b], || b.peek(1, NOW).unwrap().is_some());
        let receive = b.start_receive(1, vec![0; 5000]);
        b.start_close();
        drive([&a, &b], || send.test() && receive.test());
        assert_eq!(finish(receive).buffer.into_vec(), [7; 5000]);
        finish(send);
    });
}

#[test]
fn connecting_fails_with_its_cause() {
    on_every_device(|device| {
        let client = worker(device, |options| options.timeout = Duration::from_secs(1));
        let idle = worker(device, |options| options.progress_thread = false);
        let address = idle.listen(device.any_port()).unwrap();
        let early = client.start_connect(address).unwrap();
        assert_error(early.send(0, b""), ErrorKind::WrongState, "still connecting");
        assert_error(early.wait_connected(None), ErrorKind::TimedOut, "progress thread");
        drop(idle);
        assert_error(client.connect(address), ErrorKind::Connection, "Rejected");
        let mut options = options(device);
        options.message_budget = 10;
        assert_error(
            Worker::with_options(&options),
            ErrorKind::InvalidArgument,
            "message budget is 10",
        );
    });
}

#[test]
fn a_peer_killed_in_mid_transfer_fails_each_open_request_once() {
    const TASK: &str = "FERROVERBS_TEST_TASK";
    const HUGE: u64 = 1 << 40;
    on_every_device(|device| {
        if let Ok(address) = std::env::var(TASK) {
            let peer = worker(device, |_| {}).connect(address.parse().unwrap()).unwrap();
            let (_board, region) = shown(&peer, &[0; LONG]);
            peer.send(0, &region.to_bytes()).unwrap();
            return std::thread::sleep(Duration::from_secs(60));
        }
        let own = worker(device, |_| {});
        let mut child = Command::new(std::env::current_exe().unwrap());
        child.args(["--exact", std::thread::current().name().unwrap()]).stdout(Stdio::null());
        child.env("FERROVERBS_TEST_DEVICES", format!("{}={}", device.name(), device.ip));
        let mut child =
            child.env(TASK, own.listen(device.any_port()).unwrap().to_string()).spawn().unwrap();
        let Message { peer, bytes, .. } = own.receive(0, PATIENCE).unwrap();
        let region = RemoteRegion::from_bytes(&bytes).unwrap();

        // The same bytes again and again, so that it cannot finish first.
        let again = Layout::contiguous(1 << 16).repeated(HUGE >> 16, 0).unwrap();
        let endless =
            TransferOptions::new().local_layout(again.clone()).remote_layout(again).local_id(0);
        own.attach_send_space(LONG).unwrap();
        finish(peer.start_send(1, vec![0; LONG], SendMode::Buffered));
        let ids = [
            peer.get(vec![0; LONG], &region, &endless),
            peer.put(vec![0; 8], &region, &TransferOptions::new().local_id(1).remote_id(1)),
            peer.start_send(1, vec![0; LONG], SendMode::Standard),
            peer.start_send(1, vec![0; 8], SendMode::Synchronous),
            peer.start_receive(1, vec![0; 8]),
        ];
        let ids: Vec<_> =
            ids.into_iter().zip(0..).map(|(request, n)| request.in_group(1).queue(n)).collect();
        eventually(|| (own.details(ids[0]).unwrap().remaining < HUGE).then_some(()));
        child.kill().and_then(|()| child.wait()).unwrap();

        assert_error(
            own.wait_group(1, PATIENCE),
            ErrorKind::Connection,
            &peer.address().to_string(),
        );
        assert_error(own.detach_send_space(PATIENCE), ErrorKind::Connection, "has ended");
        std::thread::sleep(MOMENT);
        let mut outcomes = Vec::new();
        own.poll(&mut outcomes, 99);
        let mut failed: Vec<_> =
            outcomes.into_iter().map(|it| it.unwrap_err().completion.attachment).collect();
        failed.sort();
        assert_eq!(failed, [0, 1, 2, 3, 4]);
        let notices = std::iter::from_fn(|| own.probe(NOW).unwrap());
        assert_eq!(notices.map(|it| it.error.is_some()).collect::<Vec<_>>(), [true; 2]);
    });
}

#[test]
fn shm0_and_tcp0_give_a_pair_in_one_call() {
    for device in ["shm0", "tcp0"] {
        let (a, b) = Worker::pair(device).unwrap();
        b.send(1, b"ready").unwrap();
        assert_eq!(a.receive(1, PATIENCE).unwrap().bytes, b"ready");
    }
}

#[test]
fn a_peer_that_nobody_drives_is_not_taken_for_dead() {
    on_every_device(|device| {
        let timeout = std::time::Duration::from_secs(2);
        let (client, server) = pair_with(device, |options| {
            (options.progress_thread, options.timeout) = (false, timeout)
        });
        assert!(client.probe(Some(timeout + 2 * MOMENT)).unwrap().is_none());
        client.send(1, b"still there").unwrap();
        assert_eq!(server.receive(1, PATIENCE).unwrap().bytes, b"still there");
    });
}

/// On an adapter they outgrow the first completion queue.
#[test]
fn a_sleeping_worker_hears_each_of_many_peers() {
    on_every_device(|device| {
        let [client, server] = [0, 1].map(|_| worker(device, |options| options.max_peers = None));
        let address = server.listen(device.any_port()).unwrap();
        let connect = |_| crate::fixture::as_client(|| client.connect(address).unwrap());
        for (number, peer) in (0..).zip(Vec::from_iter((0..13).map(connect))) {
            std::thread::sleep(std::time::Duration::from_millis(10));
            peer.send(1, &[number]).unwrap();
            assert_eq!(server.receive(1, PATIENCE).unwrap().bytes, [number]);
        }
    });
}
