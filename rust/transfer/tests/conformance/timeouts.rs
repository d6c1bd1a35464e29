//! Every timeout holds, and leaves nothing behind.

use std::pin::Pin;
use std::task::{Context, Waker};
use std::time::Duration;

use crate::fixture::assert_error;
use crate::pair::*;

/// A worker that drives itself, and both views of a connection to one that moves only when made to.
fn hub_with_idler(device: &Device) -> (Worker, Peer, Peer) {
    let hub = worker(device, |_| {});
    let (idler, seen) = join(device, &worker(device, |it| it.progress_thread = false), &hub);
    (hub, idler, seen)
}

#[test]
fn an_idle_sender_neither_delays_a_receive_nor_loses_its_message() {
    on_every_device(|device| {
        let (hub, idler, seen) = hub_with_idler(device);
        let (busy, _) = join(device, &worker(device, |_| {}), &hub);
        let send = idler.start_send(1, KINDS[3](&idler, &pattern(LONG, 1)), SendMode::Standard);
        hub.peek(1, PATIENCE).unwrap().unwrap();
        assert_error(hub.receive(1, Some(MOMENT)), ErrorKind::TimedOut, "within");
        assert_error(seen.receive(1, Some(MOMENT)), ErrorKind::TimedOut, "within");

        let posted = hub.start_receive(1, vec![0; LONG]);
        (0..2).for_each(|_| busy.start_send(1, pattern(LONG, 2), SendMode::Standard).detach());
        assert!(finish(posted).buffer.into_vec() == pattern(LONG, 2));
        assert!(hub.receive(1, PATIENCE).unwrap().bytes == pattern(LONG, 2));

        finish(send);
        assert!(hub.receive(1, PATIENCE).unwrap().bytes == pattern(LONG, 1));
    });
}

#[test]
fn a_sender_that_leaves_in_mid_message_fails_no_receive_on_the_worker() {
    on_every_device(|device| {
        let (hub, idler, seen) = hub_with_idler(device);
        let posted = hub.start_receive(1, vec![0; LONG]);
        idler.start_send(1, KINDS[3](&idler, &[1; LONG]), SendMode::Standard).detach();
        assert_pending(&posted);
        idler.close().unwrap();
        eventually(|| seen.failure());
        join(device, &worker(device, |_| {}), &hub).0.send(1, b"other").unwrap();
        assert_eq!(finish(posted).len, 5);
    });
}

#[test]
fn a_send_that_times_out_is_never_received() {
    on_every_device(|device| {
        let (a, b) = pair(device);
        assert_error(a.send_within(1, &[1; LONG], Some(MOMENT)), ErrorKind::TimedOut, "within");
        a.send(2, b"behind it").unwrap();
        b.receive(2, PATIENCE).unwrap();
        assert!(b.peek(1, NOW).unwrap().is_none());
    });
}

#[test]
fn a_receive_whose_message_is_taken_back_gets_the_next_unless_it_was_given_up() {
    on_every_device(|device| {
        let (_hub, idler, seen) = hub_with_idler(device);
        let receive = seen.start_receive(1, vec![0; LONG]);
        let send = idler.start_send(1, KINDS[3](&idler, &[1; LONG]), SendMode::Standard);
        eventually(|| (receive.details().state == RequestState::Moving).then_some(()));
        assert!(send.cancel());
        idler.send(1, b"next").unwrap();
        assert_eq!(finish(receive).len, 4);

        let unwanted = seen.start_receive(1, vec![0; LONG]);
        let send = idler.start_send(1, KINDS[3](&idler, &[1; LONG]), SendMode::Standard);
        eventually(|| (unwanted.details().state == RequestState::Moving).then_some(()));
        assert!(!unwanted.cancel() && send.cancel());
        failure(unwanted, ErrorKind::Cancelled, "taken its message back");
    });
}

#[test]
fn a_claim_holds_after_a_timeout() {
    on_every_device(|device| {
        let (hub, idler, _) = hub_with_idler(device);
        let send = idler.start_send(1, KINDS[3](&idler, &pattern(LONG, 1)), SendMode::Standard);
        let claim = hub.claim(1, PATIENCE).unwrap().unwrap();
        assert_error(claim.receive_within(Some(MOMENT)), ErrorKind::TimedOut, "within");
        finish(send);
        assert!(claim.receive_within(PATIENCE).unwrap().bytes == pattern(LONG, 1));
    });
}

#[test]
fn connecting_and_closing_take_a_timeout_of_their_own() {
    on_every_device(|device| {
        let patient = |it: &mut WorkerOptions| it.timeout = Duration::from_secs(3600);
        let idle = worker(device, |options| options.progress_thread = false);
        let address = idle.listen(device.any_port()).unwrap();
        assert_error(
            worker(device, patient).connect_within(address, MOMENT),
            ErrorKind::TimedOut,
            "did not answer",
        );

        let (a, _b) = pair_with(device, patient);
        a.worker().attach_send_space(LONG).unwrap();
        finish(a.start_send(1, vec![0; LONG], SendMode::Buffered));
        assert_error(a.close_within(MOMENT), ErrorKind::TimedOut, "1 buffered message");
        a.worker().close().expect("the loss has been told");
    });
}

#[test]
fn an_idle_sender_of_a_huge_message_does_not_slow_the_others() {
    on_every_device(|device| {
        let (hub, idler, _) = hub_with_idler(device);
        let (busy, _) = join(device, &worker(device, |_| {}), &hub);
        // One fills the room for fetched messages, and one is beyond it.
        for (tag, len) in [(1, 16 << 20), (2, 17 << 20)] {
            idler.start_send(tag, KINDS[3](&idler, &vec![0; len]), SendMode::Standard).detach();
            hub.peek(tag, PATIENCE).unwrap().unwrap();
            assert_error(hub.receive(tag, Some(MOMENT)), ErrorKind::TimedOut, "within");
        }
        // If each waited for the stall to show again, they would outlast the test's limit.
        for _ in 0..if device.has(ferroverbs::Capabilities::EMBEDDED) { 7000 } else { 10 } {
            busy.start_send(3, vec![0; 65_537], SendMode::Standard).detach();
            hub.receive(3, PATIENCE).unwrap();
        }
    });
}

#[test]
fn a_close_that_has_delivered_all_succeeds_whoever_was_idle() {
    on_every_device(|device| {
        let timeout = Duration::from_secs(2);
        let (a, b) = pair_with(device, |it| (it.progress_thread, it.timeout) = (false, timeout));
        (0..29).for_each(|tag| a.send(tag, b"short").unwrap());
        // Its offer takes the last slot that is not kept back, and so it cannot be taken back.
        assert_error(a.send_within(0, &[0; LONG], NOW), ErrorKind::TimedOut, "within");
        a.start_close();
        std::thread::sleep(timeout + MOMENT);
        a.close().unwrap();
        (0..29).for_each(|tag| drop(b.receive(tag, PATIENCE).unwrap()));
    });
}

#[test]
fn dropping_a_pending_future_cancels_its_request() {
    on_every_device(|device| {
        let (a, b) = pair(device);
        let mut receive = b.start_receive(1, vec![0; 8]);
        assert!(Pin::new(&mut receive).poll(&mut Context::from_waker(Waker::noop())).is_pending());
        drop(receive);
        a.send(1, b"kept").unwrap();
        assert_eq!(b.receive(1, PATIENCE).unwrap().bytes, b"kept");
    });
}
