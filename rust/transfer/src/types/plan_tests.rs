//! Holds layouts to their definition, and plans to a copy made byte by byte.

use proptest::collection::vec;
use proptest::prelude::{
    Just, Strategy as Generator, any, prop_assert, prop_assert_eq, prop_oneof, proptest,
};
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::types::Part;

/// A layout, and the offset of each of its bytes.
type Spelled = (Layout, Vec<u64>);

fn layouts() -> impl Generator<Value = Spelled> {
    let indexed = vec((0..90u64, 0..9u64), 0..5).prop_map(|blocks| {
        let bytes = blocks.iter().flat_map(|(offset, len)| *offset..offset + len).collect();
        (Layout::indexed(blocks).unwrap(), bytes)
    });
    let block = (0..40u64).prop_map(|len| (Layout::contiguous(len), (0..len).collect()));
    prop_oneof![block, indexed].prop_recursive(3, 8, 3, |inner| {
        let repeated = (inner.clone(), 0..9u64, 0..30u64, any::<bool>()).prop_map(
            |((layout, bytes), count, gap, apart): (Spelled, _, _, _)| {
                let stride = gap + if apart { layout.extent().end } else { 0 };
                let all =
                    (0..count).flat_map(|n| bytes.iter().map(move |at| at + n * stride)).collect();
                (layout.repeated(count, stride).unwrap(), all)
            },
        );
        let sequence = (vec((inner, 0..20u64), 0..4), any::<bool>()).prop_map(|(parts, apart)| {
            let (mut placed, mut all, mut end) = (vec![], vec![], 0);
            for ((layout, bytes), gap) in parts {
                let offset = gap + if apart { end } else { 0 };
                end = offset + layout.extent().end;
                all.extend(bytes.iter().map(|at| at + offset));
                placed.push(layout.at(offset).unwrap());
            }
            (Layout::sequence(placed).unwrap(), all)
        });
        prop_oneof![2 => repeated, 1 => sequence]
    })
}

fn rules() -> impl Generator<Value = Rules> {
    let forced = prop_oneof![
        Just(None),
        Just(Some(Strategy::Lists)),
        Just(Some(Strategy::Blocks)),
        Just(Some(Strategy::Sieve))
    ];
    (any::<[bool; 3]>(), forced, 1..5u32, 1..300u64, 1..300u64, 0..80u64).prop_map(
        |([put, exclusive, registered], forced, elements, chunk, buffer_size, request_cost)| {
            Rules {
                direction: if put { Direction::Put } else { Direction::Get },
                forced,
                may_cross_holes: exclusive || !put,
                registered,
                elements,
                chunk,
                buffer_size,
                request_cost,
            }
        },
    )
}

/// A local layout of `size` bytes that does not overlap itself.
fn local_layout(size: u64, len: u64, gap: u64, backwards: bool) -> Spelled {
    let mut blocks: Vec<_> = (0..size)
        .step_by(len as usize)
        .map(|at| (at / len * (len + gap), len.min(size - at)))
        .collect();
    if backwards {
        blocks.reverse();
    }
    let bytes = blocks.iter().flat_map(|(offset, len)| *offset..offset + len).collect();
    (Layout::indexed(blocks).unwrap(), bytes)
}

/// Does what a device would for a window's requests, and returns the remote bytes that it touched.
fn transfer(window: &Window, direction: Direction, near: &mut [u32], far: &mut [u32]) -> Vec<u64> {
    let (mut pieces, mut touched, mut requests) = (vec![], vec![], 0);
    window.describe(|part| match part {
        Part::Piece(piece) => pieces.push(piece),
        Part::Request(offset) => {
            assert!((1..=window.elements as usize).contains(&pieces.len()));
            requests += 1;
            for (here, there) in pieces.drain(..).flat_map(|it| it.offset..it.end()).zip(offset..) {
                assert!(
                    (window.remote_offset..window.remote_offset + window.span).contains(&there)
                );
                touched.push(there);
                match direction {
                    Direction::Put => far[there as usize] = near[here as usize],
                    Direction::Get => near[here as usize] = far[there as usize],
                }
            }
        }
    });
    assert_eq!((requests, touched.len() as u64), (window.requests, window.wire_len()));
    touched
}

fn replay(window: &Window, mut copy: impl FnMut(usize, usize)) {
    window
        .replay(|at, run| {
            for byte in 0..run.count * run.len {
                copy(at + byte, run.start + byte / run.len * run.stride + byte % run.len);
            }
            Ok(())
        })
        .unwrap();
}

fn carry_out(window: &Window, rules: &Rules, near: &mut [u32], far: &mut [u32]) -> Vec<u64> {
    if !window.staged {
        assert!(rules.registered && window.len() <= rules.chunk);
        return transfer(window, rules.direction, near, far);
    }
    let staging = &mut vec![0; rules.buffer_size as usize];
    if rules.direction == Direction::Get {
        let touched = transfer(window, Direction::Get, staging, far);
        replay(window, |here, staged| near[here] = staging[staged]);
        return touched;
    } else if window.must_read_first(Direction::Put) {
        transfer(window, Direction::Get, staging, far);
    }
    replay(window, |here, staged| staging[staged] = near[here]);
    transfer(window, Direction::Put, staging, far)
}

proptest! {
    #![proptest_config(Config { cases: 4000, rng_seed: RngSeed::Fixed(1999), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_layout_has_the_bytes_of_its_definition((layout, bytes) in layouts()) {
        prop_assert_eq!(&Vec::from_iter(layout.blocks().flat_map(|it| it.offset..it.end())), &bytes);
        prop_assert_eq!(layout.size(), bytes.len() as u64);
        prop_assert_eq!(layout.ascends(), bytes.is_sorted_by(|a, b| a < b));
        if let (Some(lowest), Some(highest)) = (bytes.iter().min(), bytes.iter().max()) {
            prop_assert_eq!(layout.extent(), *lowest..highest + 1);
        }
    }

    #[test]
    fn every_plan_has_the_effect_of_a_copy_byte_by_byte(
        (remote, theirs) in layouts(), mut rules in rules(), len in 1..60u64, gap in 0..3u64, backwards: bool,
    ) {
        if !remote.ascends() {
            (rules.direction, rules.may_cross_holes) = (Direction::Get, true);
        }
        let (local, ours) = local_layout(remote.size(), len, gap, backwards);
        let mut near = Vec::from_iter((0..local.extent().end as u32).map(|at| at + 1));
        let mut far = Vec::from_iter((0..remote.extent().end as u32).map(|at| !at));
        let (mut expected_near, mut expected_far) = (near.clone(), far.clone());
        for (here, there) in ours.iter().zip(&theirs) {
            match rules.direction {
                Direction::Put => expected_far[*there as usize] = near[*here as usize],
                Direction::Get => expected_near[*here as usize] = far[*there as usize],
            }
        }
        let (mut position, mut touched) = (0, vec![]);
        for window in Planner::new(local, remote, rules) {
            prop_assert!(window.wanted.start == position && window.len() > 0 && window.requests <= MOST_REQUESTS);
            prop_assert!(rules.forced.is_none_or(|forced| forced == window.strategy));
            let replayed = Vec::from_iter(window.blocks().flat_map(|it| it.offset..it.end()));
            prop_assert_eq!(&replayed[..], &theirs[position as usize..window.wanted.end as usize]);
            position = window.wanted.end;
            touched.extend(carry_out(&window, &rules, &mut near, &mut far));
        }
        prop_assert!(near == expected_near && far == expected_far);
        prop_assert!(rules.may_cross_holes || touched == theirs, "a hole was written");
    }
}
