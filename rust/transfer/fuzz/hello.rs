//! Whatever the private data, a hello that is accepted can be written back the same.
#![no_main]

#[allow(dead_code, reason = "each target has a part of it")]
#[path = "../src/wire.rs"]
mod wire;

use ferroverbs_transfer::*;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let start = &wire::hello(0, RemoteRegion::default())[..6];
    for bytes in [bytes, &[start, bytes].concat()] {
        if let Ok((budget, pulse)) = wire::read_hello(bytes) {
            assert!(wire::is_hello(bytes) && budget >= wire::MOST_COST);
            assert_eq!(wire::read_hello(&wire::hello(budget, pulse)), Ok((budget, pulse)));
        }
    }
});
