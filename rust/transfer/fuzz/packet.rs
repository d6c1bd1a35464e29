//! Whatever the packet, each frame that is accepted is within its limits, and can be written back the same.
#![no_main]

#[allow(dead_code, reason = "each target has a part of it")]
#[path = "../src/wire.rs"]
mod wire;

use ferroverbs_transfer::*;

libfuzzer_sys::fuzz_target!(|packet: &[u8]| {
    let Ok((grant, mut frames)) = wire::read_grant(packet) else { return };
    while let Ok((frame, payload)) = wire::read_frame(&mut frames) {
        assert!(!matches!(frame, wire::Frame::Notice(_)) || Id::new(payload).is_ok());
        let mut bytes = [0; wire::PACKET];
        let mut writer = wire::Writer::new(&mut bytes);
        writer.push(frame, payload.len()).unwrap().copy_from_slice(payload);
        let len = writer.finish(grant);
        let (_, mut again) = wire::read_grant(&bytes[..len]).unwrap();
        assert_eq!((wire::read_frame(&mut again), again.len()), (Ok((frame, payload)), 0));
    }
});
