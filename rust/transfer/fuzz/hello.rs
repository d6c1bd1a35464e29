//! Whatever the private data, a hello or a rejection that is accepted can be written back the same.
#![no_main]

#[allow(dead_code, reason = "the target has a part of it")]
#[path = "../src/types/handshake.rs"]
mod handshake;

use handshake::{Hello, Rejection};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for bytes in [bytes, &[&handshake::acceptance(None)[..6], bytes].concat()] {
        if let Ok(hello) = Hello::from_bytes(bytes) {
            assert!(hello.to_bytes().len() <= 56);
            assert_eq!(Hello::from_bytes(&hello.to_bytes()), Ok(hello));
        }
        match Rejection::from_bytes(bytes) {
            Some(Rejection::Refused(why) | Rejection::Denied(why)) => {
                assert!(!why.contains(char::is_control))
            }
            Some(challenge) => {
                assert_eq!(Rejection::from_bytes(&challenge.to_bytes()), Some(challenge))
            }
            None => {}
        }
    }
});
