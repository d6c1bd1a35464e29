//! `shm0`'s ring.

use loom::thread::yield_now;

use crate::os;
use crate::ring::{Consumer, Corrupt, Header, Producer};
use crate::segment::Lane;

/// Sends a frame of each length. The producer offers to give the bulk pages back whenever it could.
fn check(lengths: &'static [usize], as_burst: bool) {
    crate::model(move || {
        let lane = Lane::new();
        let mut consumer = Consumer::new(lane.clone());
        let consuming = loom::thread::spawn(move || {
            for (number, len) in (1..).zip(lengths) {
                loop {
                    if let Some((header, payload)) = consumer.peek().unwrap() {
                        assert_eq!((header.key, header.address), (number.into(), number.into()));
                        assert!(payload.len() == *len && payload.is_all(number));
                        break;
                    }
                    yield_now();
                }
                consumer.advance();
                consumer.acknowledge();
            }
        });
        let mut producer = Producer::new(lane);
        if as_burst {
            producer.begin_burst(lengths.len());
        }
        for (number, len) in (1..).zip(lengths) {
            let header = Header { key: number.into(), address: number.into(), ..Header::default() };
            let fill = |room: os::Span<'_>| {
                room.fill(number);
                Ok::<_, Corrupt>(())
            };
            while !producer.push(header, *len, fill).unwrap() {
                producer.end_burst();
                yield_now();
            }
        }
        producer.end_burst();
        (0..2).for_each(|_| producer.release_if_idle().unwrap());
        consuming.join().unwrap();
        assert_eq!(producer.consumed().unwrap(), lengths.len() as u64);
    });
}

#[test]
fn a_slot_is_used_again_only_once_it_is_consumed() {
    check(&[8, 8, 8], false);
}

#[test]
fn a_burst_shows_whole_and_in_order() {
    check(&[8, 8, 8], true);
}

#[test]
fn small_payloads_go_round_their_area_and_spill_into_the_bulk_one() {
    check(&[64, 100, 64], false);
}

#[test]
fn bulk_pages_are_neither_overwritten_nor_released_under_the_consumer() {
    check(&[3000, 3000], false);
}
