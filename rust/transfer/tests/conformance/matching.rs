//! Random sends and receives, against MPI's rules as two plain lists.

use proptest::collection::vec;
use proptest::prelude::{Strategy as Generator, any, prop_oneof};
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::pair::*;

#[derive(Clone, Copy, Debug)]
struct Wanted {
    sender: Option<usize>,
    tag: Option<u64>,
}

#[derive(Clone, Debug)]
enum Step {
    Send { sender: usize, tag: u64, long: bool },
    Receive(Wanted),
    Peek(Wanted),
    Claim(Wanted),
    Cancel(usize),
}

/// A message's sender, tag and length. No two have one length.
type Sent = (usize, u64, u64);

impl Wanted {
    fn fits(self, (sender, tag, _): Sent) -> bool {
        self.sender.is_none_or(|it| it == sender) && self.tag.is_none_or(|it| it == tag)
    }
}

fn step() -> impl Generator<Value = Step> {
    use proptest::option::of;
    let wanted = || (of(0..2usize), of(0..3u64)).prop_map(|(sender, tag)| Wanted { sender, tag });
    prop_oneof![
        4 => (0..2usize, 0..3u64, any::<bool>()).prop_map(|(sender, tag, long)| Step::Send { sender, tag, long }),
        3 => wanted().prop_map(Step::Receive),
        1 => wanted().prop_map(Step::Peek),
        1 => wanted().prop_map(Step::Claim),
        1 => (0..4usize).prop_map(Step::Cancel),
    ]
}

fn play(hub: &Worker, ends: &[(Peer, Peer); 2], steps: Vec<Step>) {
    let (mut unexpected, mut posted) = (Vec::<Sent>::new(), Vec::<(Wanted, Request)>::new());
    let sent =
        |peer: &Peer, tag, len| (ends.iter().position(|(_, it)| it == peer).unwrap(), tag, len);
    let received = |request| {
        let Finished { peer, tag, len, .. } = finish(request);
        sent(&peer.unwrap(), tag, len)
    };
    for (number, step) in steps.into_iter().enumerate() {
        match step {
            Step::Send { sender, tag, long } => {
                let (message, (end, seen)) =
                    ((sender, tag, number as u64 + u64::from(long) * 5000), &ends[sender]);
                end.start_send(tag, vec![0; message.2 as usize], SendMode::Standard).detach();
                // The model knows the order of arrival only if each has arrived before the next leaves.
                end.notify(0).detach();
                notice(seen);
                match posted.iter().position(|(wanted, _)| wanted.fits(message)) {
                    Some(oldest) => assert_eq!(received(posted.remove(oldest).1), message),
                    None => unexpected.push(message),
                }
            }
            Step::Cancel(index) if index < posted.len() => assert!(posted.remove(index).1.cancel()),
            Step::Cancel(_) => {}
            Step::Receive(wanted) | Step::Peek(wanted) | Step::Claim(wanted) => {
                let (peer, tag) =
                    (wanted.sender.map(|it| &ends[it].1), wanted.tag.unwrap_or(ANY_TAG));
                let oldest = unexpected.iter().position(|message| wanted.fits(*message));
                if let Step::Peek(_) = step {
                    let seen =
                        peer.map_or_else(|| hub.peek(tag, NOW), |it| it.peek(tag, NOW)).unwrap();
                    assert_eq!(
                        seen.map(|it| sent(&it.peer, it.tag, it.len)),
                        oldest.map(|it| unexpected[it])
                    );
                } else if let Step::Claim(_) = step {
                    let claim =
                        peer.map_or_else(|| hub.claim(tag, NOW), |it| it.claim(tag, NOW)).unwrap();
                    let found = claim.map(|claim| received(claim.start_receive(vec![0; 6000])));
                    assert_eq!(found, oldest.map(|it| unexpected.remove(it)));
                } else {
                    let request = match peer {
                        Some(peer) => peer.start_receive(tag, vec![0; 6000]),
                        None => hub.start_receive(tag, vec![0; 6000]),
                    };
                    match oldest {
                        Some(oldest) => assert_eq!(received(request), unexpected.remove(oldest)),
                        None => posted.push((wanted, request)),
                    }
                }
            }
        }
    }
    assert!(posted.iter().all(|(_, request)| request.cancel()));
    for message in unexpected {
        assert_eq!(received(hub.start_receive(ANY_TAG, vec![0; 6000])), message);
    }
}

#[test]
fn receives_and_probes_take_what_the_model_takes() {
    on_every_device(|device| {
        let hub = worker(device, |_| {});
        let ends = [0; 2].map(|_| join(device, &worker(device, |_| {}), &hub));
        let cases = if device.has(ferroverbs::Capabilities::EMBEDDED) { 150 } else { 15 };
        let config = Config {
            cases,
            max_shrink_iters: 0,
            rng_seed: RngSeed::Fixed(1994),
            failure_persistence: None,
            ..Config::default()
        };
        let run = |steps| {
            play(&hub, &ends, steps);
            Ok(())
        };
        TestRunner::new(config).run(&vec(step(), 1..40), run).unwrap();
    });
}
