//! An embedded device warns, once in a process, of what it does and an adapter would refuse.

#[allow(dead_code, reason = "it serves the conformance suite too")]
#[path = "../conformance/fixture.rs"]
mod fixture;
mod log;

use ferroverbs::*;
use fixture::*;
use log::warnings;

/// Does it harmlessly, and then twice as no adapter would have it.
fn assert_warns_once(words: &str, attempt: impl Fn(&Device, bool)) {
    warnings("");
    on_every_device(|device| attempt(device, false));
    assert_eq!(warnings(words), [""; 0]);
    on_every_device(|device| attempt(device, true));
    assert_eq!(warnings(words).len(), 1);
}

#[test]
fn a_read_into_memory_without_remote_write_access() {
    assert_warns_once("iWARP", |device, is_wrong| {
        let (mut client, server) = device.pair();
        let (source, sink) =
            (server.blank(8, OPEN), client.blank(8, [OPEN, LOCAL][is_wrong as usize]));
        client.run(SendRequest::read(sink, source.remote()));
    });
}

#[test]
fn a_completion_queue_fuller_than_was_asked_for() {
    assert_warns_once("completion queue", |device, is_wrong| {
        let (domain, mut queue) =
            (device.context.create_protection_domain().unwrap(), device.queue(4));
        let (_client, _id, queue_pair) = device.connect_to(&domain, QueuePairOptions::new(&queue));
        let count = 4 + usize::from(is_wrong);
        (0..count).for_each(|_| queue_pair.post_receive(ReceiveRequest::new([])).unwrap());
        queue_pair.modify(&QueuePairAttributes::for_state(QueuePairState::Error)).unwrap();
        (0..count).for_each(|_| drop(next(&mut queue)));
    });
}

#[test]
fn a_file_on_a_disk_that_is_registered_for_writing() {
    assert_warns_once("tmpfs", |device, is_wrong| {
        let folder = if is_wrong { env!("CARGO_TARGET_TMPDIR") } else { "/dev/shm" };
        let file = tempfile::tempfile_in(folder).unwrap();
        file.set_len(8).unwrap();
        let domain = device.context.create_protection_domain().unwrap();
        domain.map_file(&file, 0, 8, if is_wrong { OPEN } else { LOCAL }).unwrap();
    });
}
