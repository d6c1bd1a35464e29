//! Whatever the bytes, a remote region that is accepted can be written back the same.
#![no_main]

use ferroverbs_transfer::RemoteRegion;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(region) = RemoteRegion::from_bytes(bytes) else { return };
    assert_eq!(RemoteRegion::from_bytes(&region.to_bytes()).unwrap(), region);
});
