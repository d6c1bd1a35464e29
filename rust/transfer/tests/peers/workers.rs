use std::time::Duration;

use ferroverbs_transfer::{ErrorKind, Worker, WorkerOptions};

use crate::fixture::*;
use crate::traffic;
use crate::victim::{TIMEOUT, play};

pub(crate) fn worker(device: &Device, timeout: Duration) -> Worker {
    let mut options = WorkerOptions::default();
    options.domain = Some(device.context.create_protection_domain().unwrap());
    (options.timeout, options.max_peers) = (timeout, Some(1));
    Worker::with_options(&options).unwrap()
}

#[test]
fn every_wait_ends_with_a_cause_whenever_the_peer_is_killed_or_stopped() {
    play(
        "transfer layer",
        |round, victim_serves| {
            let (own, gets) = (worker(round.device, TIMEOUT), round.number % 3 == 0);
            if !victim_serves {
                let victim = round.start(Some(own.listen(round.device.any_port()).unwrap()));
                let peer = victim.unless_struck(|| own.accept(NOW).unwrap());
                return peer.map_or(0, |peer| traffic::on_worker(&peer, gets));
            }
            let mut victim = round.start(None);
            let peer = own.start_connect(victim.address()).unwrap();
            own.progress();
            victim.note_call();
            match peer.wait_connected(PATIENCE) {
                Ok(true) => traffic::on_worker(&peer, gets),
                Err(cause)
                    if matches!(cause.kind(), ErrorKind::Connection | ErrorKind::TimedOut) =>
                {
                    0
                }
                other => panic!("{other:?}"),
            }
        },
        |round, server| {
            let own = worker(round.device, PATIENCE.unwrap());
            let called = server.map(|address| own.start_connect(address).unwrap());
            if called.is_none() {
                round.await_call(own.listen(round.device.any_port()).unwrap());
            }
            // Each turn takes the handshake one step further, once the survivor has answered.
            for stage in 0..3 {
                round.reach(stage);
                own.progress();
                std::thread::sleep(Duration::from_millis(2));
            }
            let peer = match called {
                Some(peer) => peer.wait_connected(None).ok().map(|_| peer),
                None => own.accept(PATIENCE).unwrap(),
            };
            round.reach(3);
            round.reach(4);
            if let Some(peer) = peer {
                traffic::on_worker(&peer, round.number % 3 == 0);
            }
        },
    );
}
