//! Whatever the private data, a hello or a rejection that is accepted can be written back the same.
#![no_main]

#[allow(dead_code, reason = "the target has a part of it")]
#[path = "../src/types/handshake.rs"]
mod handshake;

use handshake::{Hello, Rejection, Service};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let service = if bytes.len().is_multiple_of(2) { Service::WORKER } else { Service::STREAM };
    for bytes in [bytes, &[&service.acceptance(None, &[])[..6], bytes].concat()] {
        if let Ok(hello) = Hello::from_bytes(service, bytes) {
            assert!(hello.to_bytes(service).len() <= 56);
            assert_eq!(Hello::from_bytes(service, &hello.to_bytes(service)), Ok(hello));
        }
        match Rejection::from_bytes(service, bytes) {
            Some(Rejection::Refused(why) | Rejection::Denied(why)) => {
                assert!(!why.contains(char::is_control))
            }
            Some(challenge) => {
                assert_eq!(
                    Rejection::from_bytes(service, &challenge.to_bytes(service)),
                    Some(challenge)
                )
            }
            None => {}
        }
    }
});
