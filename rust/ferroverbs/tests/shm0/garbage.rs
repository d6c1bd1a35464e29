//! Garbage in a connection's shared memory.

use std::fs::File;
use std::os::unix::fs::FileExt;

use fastrand::Rng;
use ferroverbs::cm::Connection;
use ferroverbs::*;

use crate::fixture::*;
use crate::segment::*;
use crate::soak;

const LEN: usize = 8192;

/// Changes a field of a frame that waits, copies a frame to another lane, or writes noise.
fn scribble(memory: &File, segment: u64, dice: &mut Rng) {
    let ring = |dice: &mut Rng| segment + STATUSES + RING * dice.u64(..4);
    let slot = 128 + SLOT * dice.u64(..6);
    let value =
        [dice.u32(..8), dice.u32(..2 * LEN as u32), dice.u32(..), u32::MAX][dice.usize(..4)];
    let (at, bytes) = match dice.u8(..10) {
        0 => (segment + 128 * dice.u64(..2) + 4 * dice.u64(..5), value.to_ne_bytes().to_vec()),
        1 => (ring(dice), value.to_ne_bytes().to_vec()),
        2 => (
            segment + 4096 * dice.u64(..4 * RING / 4096),
            Vec::from_iter((0..4096).map(|_| dice.u8(..))),
        ),
        3 | 4 => {
            let mut frame = vec![0; SLOT as usize];
            memory.read_exact_at(&mut frame, ring(dice) + slot).unwrap();
            (ring(dice) + slot, frame)
        }
        _ => (
            segment + STATUSES + RING * dice.u64(..2) + slot + 4 * dice.u64(1..10),
            value.to_ne_bytes().to_vec(),
        ),
    };
    memory.write_all_at(&bytes, at).unwrap();
}

/// Posts a send, which waits for its receive, and behind it one request of each other kind.
fn post_all_kinds(end: &Connection, target: RemoteAddress, dice: &mut Rng) -> usize {
    let mut some = || end.blank(*dice.choice(&[8, 100, 3000]).unwrap(), LOCAL);
    let requests = [
        SendRequest::send(some()),
        SendRequest::read(some(), target),
        SendRequest::write(some(), target),
        SendRequest::fetch_and_add(end.blank(8, LOCAL), target, 1),
        SendRequest::write_with_immediate(some(), target, 1),
    ];
    requests.map(|request| end.post(request)).len()
}

#[test]
fn garbage_ends_its_connection_at_most_and_reaches_no_memory_beyond_its_rights() {
    // The background thread would survive a panic.
    std::panic::set_hook(Box::new(|panic| {
        eprintln!("{panic}");
        std::process::abort();
    }));
    let device = Device::parse("shm0=127.0.0.1");
    let memory = own_memory();
    let ([mut bystander, mut its_peer], _) = connect(&device);
    let (rounds, mut failed) = (soak::count(300, 20_000), 0);
    for round in 0..rounds {
        within_time_limit(|| {
            let mut dice = soak::dice(round);
            let (mut ends, segment) = connect(&device);
            let targets = ends.each_ref().map(|end| end.blank(LEN, OPEN | Access::REMOTE_ATOMIC));
            let mut open = [0, 1]
                .map(|side| post_all_kinds(&ends[side], targets[1 - side].remote(), &mut dice));
            // Only once, since that may end the connection, and its addresses then go to other uses.
            scribble(&memory, segment, &mut dice);

            // Each receive lies between bytes of the same region that nothing may touch.
            let mut fences = Vec::new();
            for (end, open) in ends.iter().zip(&mut open) {
                let mut region = end.blank(5 * LEN, LOCAL);
                for _ in 0..2 {
                    fences.push(region.split_to(LEN));
                    end.queue_pair.post_receive(ReceiveRequest::new(region.split_to(LEN))).unwrap();
                    *open += 1;
                }
                fences.push(region);
            }
            let mut statuses = Vec::new();
            let mut poll_both = |ends: &mut [Connection; 2]| {
                for (end, open) in ends.iter_mut().zip(&mut open) {
                    while let Some(completion) = end.completions.poll_one().unwrap() {
                        *open = open.checked_sub(1).expect("no request completes twice");
                        statuses.push(completion.status());
                    }
                }
                (open == [0, 0]).then_some(())
            };
            // A frame whose stamp is spoilt never comes, and only the peer timeout would end that wait.
            (0..20).find_map(|_| poll_both(&mut ends));
            ends.iter().for_each(|end| drop(end.id.disconnect()));
            eventually(|| poll_both(&mut ends));
            failed += u64::from(
                statuses.iter().any(|it| !matches!(it, Status::Success | Status::Flushed)),
            );
            assert!(fences.iter().all(|fence| fence.to_vec() == [0; LEN]), "in round {round}");

            its_peer.expect_message(8);
            bystander.run(SendRequest::send(bystander.holding(&round.to_ne_bytes(), LOCAL)));
            assert_eq!(payload(&its_peer.success()), round.to_ne_bytes());
        });
    }
    println!(
        "shm0: {rounds} connections with garbage in their memory, of which {failed} noticed it"
    );
    assert!(failed > rounds / 20, "the garbage no longer meets the frames");
}
