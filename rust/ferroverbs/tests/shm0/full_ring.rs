//! A read completes on its response, so acknowledgements that lag can fill a ring with nothing in flight.

use std::os::unix::fs::FileExt;

use ferroverbs::*;

use crate::fixture::*;
use crate::segment::*;

/// After so many reads both ends are polled, and the background thread leaves them alone.
const WARM_UP: u64 = 64;

/// Returns whether the ring was full. It is not if the background thread has passed a count on.
fn write_behind_unacknowledged_reads(device: &Device) -> bool {
    let (([mut client, mut server], segment), memory) = (connect(device), own_memory());
    let acknowledge = |count: u64| memory.write_all_at(&count.to_ne_bytes(), segment + STATUSES);
    let (plain, mapped) =
        (server.blank(8, OPEN), server.domain.allocate(8, OPEN).unwrap().into_slice());
    server.expect_message(1);
    // The peer answers this first frame with an offer, and later writes go directly.
    client.run(SendRequest::write(client.blank(8, LOCAL), mapped.remote()));
    std::thread::sleep(MOMENT);

    let mut into = client.blank(8, LOCAL);
    for round in 0..WARM_UP + SLOTS {
        assert!(client.completions.poll_one().unwrap().is_none());
        client.post(SendRequest::read(into, plain.remote()));
        assert!(server.completions.poll_one().unwrap().is_none());
        if round >= WARM_UP {
            acknowledge(1 + WARM_UP).unwrap();
        }
        into = next(&mut client.completions).into_slices().pop().unwrap();
    }
    client.post(SendRequest::write_with_immediate(
        client.holding(b"directly", LOCAL),
        mapped.remote(),
        7,
    ));
    let early = server.completions.poll_one().unwrap();
    let was_full = early.is_none() && mapped.to_vec() == b"directly";
    acknowledge(1 + WARM_UP + SLOTS).unwrap();

    let notice = early.unwrap_or_else(|| {
        eventually(|| {
            client.completions.poll_one().unwrap();
            server.completions.poll_one().unwrap()
        })
    });
    assert_eq!((notice.immediate(), notice.byte_len()), (Some(7), 8));
    was_full
}

#[test]
fn a_direct_write_keeps_its_immediate_data_until_the_ring_has_room() {
    let device = Device::parse("shm0=127.0.0.1");
    within_time_limit(|| eventually(|| write_behind_unacknowledged_reads(&device).then_some(())));
}
