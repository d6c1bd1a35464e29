//! Whatever the packet, each frame that is accepted is within its limits, and can be written back the same.
#![no_main]

#[allow(dead_code, reason = "the target has a part of it")]
#[path = "../src/types/wire.rs"]
mod wire;

use ferroverbs_transfer::*;

libfuzzer_sys::fuzz_target!(|packet: &[u8]| {
    let Ok((_, mut frames)) = wire::read_grant(packet) else { return };
    while let Ok((frame, payload)) = wire::Frame::read(&mut frames) {
        assert!(!matches!(frame, wire::Frame::Notice(_)) || Id::new(payload).is_ok());
        let mut bytes = vec![0; frame.head_len() + payload.len()];
        frame.write(&mut bytes).copy_from_slice(payload);
        let again = &mut &bytes[..];
        assert_eq!((wire::Frame::read(again), again.len()), (Ok((frame, payload)), 0));
    }
});
