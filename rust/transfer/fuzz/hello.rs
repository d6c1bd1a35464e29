//! Whatever the private data, a hello that is accepted can be written back the same.
#![no_main]

#[allow(dead_code, reason = "each target has a part of it")]
#[path = "../src/types/wire.rs"]
mod wire;

use ferroverbs_transfer::*;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for bytes in [bytes, &[b"FVTL\x02\x00", bytes].concat()] {
        if let Ok(hello) = wire::Hello::from_bytes(bytes) {
            assert!(wire::read_rejection(bytes).is_some() && hello.budget >= wire::LEAST_BUDGET);
            assert_eq!(wire::Hello::from_bytes(&hello.to_bytes()), Ok(hello));
        }
    }
});
