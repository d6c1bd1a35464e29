use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::pair::*;

const STRATEGIES: [Option<Strategy>; 4] =
    [None, Some(Strategy::Lists), Some(Strategy::Blocks), Some(Strategy::Sieve)];

fn using(strategy: Option<Strategy>, transfer: TransferOptions) -> TransferOptions {
    strategy.into_iter().fold(transfer, TransferOptions::strategy)
}

fn offsets(layout: &Layout) -> impl Iterator<Item = usize> + use<> {
    layout.blocks().flat_map(|block| block.offset as usize..block.end() as usize)
}

fn copied(from: &[u8], source: &Layout, mut into: Vec<u8>, destination: &Layout) -> Vec<u8> {
    offsets(source).zip(offsets(destination)).for_each(|(here, there)| into[there] = from[here]);
    into
}

#[test]
fn every_kind_of_layout_crosses_both_ways_under_every_strategy() {
    on_every_device(|device| {
        let (a, b) = pair(device);
        let tile = Layout::strided(10, 30, 100).unwrap().repeated(20, 3000).unwrap().at(5).unwrap();
        let indexed =
            Layout::indexed([(3, 1), (4, 2999), (9000, 0), (50_000, 2000), (52_010, 1000)])
                .unwrap();
        let (whole, strided) = (Layout::contiguous(6000), Layout::strided(250, 24, 40).unwrap());
        for (local, remote) in
            [(&whole, &tile), (&strided, &whole), (&indexed, &strided), (&tile, &indexed)]
        {
            for (strategy, kind) in
                STRATEGIES.into_iter().flat_map(|it| [(it, KINDS[0]), (it, KINDS[2])])
            {
                let (ours, theirs) = (pattern(64_000, 1), pattern(64_001, 2));
                let (board, region) = shown(&b, &theirs);
                let transfer = using(strategy, TransferOptions::new().at(1).exclusive());
                let transfer = transfer.local_layout(local.clone()).remote_layout(remote.clone());
                let remote = remote.at(1).unwrap();
                let got = finish(a.get(kind(&a, &ours), &region, &transfer)).buffer.into_vec();
                assert!(got == copied(&theirs, &remote, ours.clone(), local));
                finish(a.put(kind(&a, &ours), &region, &transfer.remote_id(0)));
                notice(&b);
                assert!(board.to_vec() == copied(&ours, local, theirs, &remote));
            }
        }
    });
}

#[test]
fn the_remote_side_may_be_a_mapped_file() {
    on_every_device(|device| {
        let (a, b) = pair(device);
        let mut file = tempfile::NamedTempFile::new_in("/dev/shm").unwrap();
        file.write_all(&pattern(LONG, 1)).unwrap();
        let rights = Access::LOCAL_WRITE | Access::REMOTE_READ | Access::REMOTE_WRITE;
        let mapped = b.worker().domain().map_file(file.as_file(), 0, LONG, rights).unwrap();
        let (column, packed) = (Layout::strided(1500, 8, 64).unwrap(), Layout::contiguous(12_000));
        let transfer = TransferOptions::new().remote_layout(column.clone()).exclusive();
        let got = finish(a.get(vec![0; 12_000], &(&mapped).into(), &transfer)).buffer.into_vec();
        assert!(got == copied(&pattern(LONG, 1), &column, vec![0; 12_000], &packed));
        finish(a.put(vec![7; 12_000], &(&mapped).into(), &transfer.remote_id(0)));
        notice(&b);
        assert!(
            std::fs::read(file.path()).unwrap()
                == copied(&[7; 12_000], &packed, pattern(LONG, 1), &column)
        );
    });
}

#[test]
fn the_plan_sieves_small_holes_only_and_a_put_only_if_it_is_exclusive() {
    on_every_device(|device| {
        let (a, b) = pair(device);
        let ((_board, region), buffer) = (shown(&b, &vec![0; 1 << 20]), KINDS[0](&a, &[0; LONG]));
        let remote = |count, len, stride| {
            TransferOptions::new().remote_layout(Layout::strided(count, len, stride).unwrap())
        };
        let halves = Layout::strided(20, 2000, 3000).unwrap();
        let has_lists = device.context.attributes().max_elements > 1;
        let lists = if has_lists { Strategy::Lists } else { Strategy::Blocks };
        for (direction, transfer, expected) in [
            (Direction::Get, remote(1000, 8, 64), Strategy::Sieve),
            (Direction::Get, remote(100, 8, 10_000), Strategy::Blocks),
            (Direction::Put, remote(1000, 8, 64), Strategy::Blocks),
            (Direction::Put, remote(1000, 8, 64).exclusive(), Strategy::Sieve),
            (Direction::Put, remote(10, 4000, 20_000).local_layout(halves), lists),
            (Direction::Get, remote(1000, 8, 64).strategy(Strategy::Blocks), Strategy::Blocks),
        ] {
            let plan = a.explain(direction, &buffer, &region, &transfer).unwrap();
            assert!(plan.windows().all(|window| window.strategy == expected), "{plan}");
            assert!(plan.to_string().contains(&format!("{expected:?}: ")), "{plan}");
        }
    });
}

#[test]
fn a_concurrent_writers_bytes_in_the_holes_survive() {
    const BLOCKS: usize = 300;
    on_every_device(|device| {
        let (a, b) = pair(device);
        let (mut board, region) = shown(&b, &[0; 16 * BLOCKS]);
        let (even, stop) = (Layout::strided(BLOCKS as u64, 8, 16).unwrap(), AtomicBool::new(false));
        let rounds = std::thread::scope(|scope| {
            let writer = scope.spawn(|| {
                let mut rounds = 0;
                while !stop.load(Ordering::Relaxed) {
                    (0..BLOCKS).for_each(|hole| {
                        _ = board.atomic(16 * hole + 8).fetch_add(1, Ordering::Relaxed)
                    });
                    rounds += 1;
                }
                rounds
            });
            for (strategy, kind) in
                STRATEGIES[..3].iter().flat_map(|it| KINDS.map(|kind| (*it, kind)))
            {
                let transfer = using(
                    strategy,
                    TransferOptions::new().remote_layout(even.clone()).remote_id(0),
                );
                finish(a.put(kind(&a, &[0xff; 8 * BLOCKS]), &region, &transfer));
                notice(&b);
            }
            stop.store(true, Ordering::Relaxed);
            writer.join().unwrap()
        });
        assert!(board.to_vec() == [[0xff; 8], u64::to_ne_bytes(rounds)].concat().repeat(BLOCKS));
    });
}

#[test]
fn a_layout_that_cannot_be_is_refused() {
    let deep = (0..40).try_fold(Layout::contiguous(1), |layout, _| {
        Layout::sequence([layout.at(2)?, Layout::contiguous(1)])
    });
    assert!(deep.unwrap_err().to_string().contains("nested more than 32"));
    for refused in [
        Layout::strided(u64::MAX, 2, 2),
        Layout::strided(3, 1, 1 << 62),
        Layout::indexed([(u64::MAX, 1)]),
    ] {
        assert!(refused.unwrap_err().to_string().contains("beyond 2^63"));
    }
}
