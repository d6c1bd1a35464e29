//! Whatever the bytes, a remote region that is accepted can be written back the same, and divided.
#![no_main]

use ferroverbs_transfer::RemoteRegion;

libfuzzer_sys::fuzz_target!(|input: (u64, u64, &[u8])| {
    let (offset, len, bytes) = input;
    let Ok(region) = RemoteRegion::from_bytes(bytes) else { return };
    assert_eq!(RemoteRegion::from_bytes(&region.to_bytes()).unwrap(), region);
    let fits = u128::from(offset) + u128::from(len) <= region.size().into();
    assert_eq!(region.part(offset, len).ok().map(|part| part.size()), fits.then_some(len));
});
