//! Whatever a peer sends, the parsers neither panic nor accept what cannot be written back the same.
#![no_main]

use iwarp::{
    Cause, Decoder, Encoder, Greeting, MAX_FRAME, MAX_PAYLOAD, Parsed, Role, Segment, Terminate,
};

libfuzzer_sys::fuzz_target!(|input: (bool, &[u8])| {
    let (crc, bytes) = input;
    for (role, key) in
        [(Role::Initiator, b"MPA ID Req Frame"), (Role::Responder, b"MPA ID Rep Frame")]
    {
        greeting(role, bytes);
        greeting(role, &[key, bytes].concat());
    }
    frames(crc, bytes);
});

fn greeting(role: Role, bytes: &[u8]) {
    let Ok(Parsed::Whole(greeting)) = Greeting::parse(role, bytes) else { return };
    let _ = greeting.check_acceptance(128);
    for sent in [greeting.acceptance(true, 128, 128), greeting.rejection(), greeting] {
        assert_eq!(Greeting::parse(sent.from, &sent.to_bytes()), Ok(Parsed::Whole(sent)));
    }
}

fn frames(crc: bool, mut bytes: &[u8]) {
    let (mut decoder, mut encoder, mut again) =
        (Decoder::new(crc), Encoder::new(true), Decoder::new(true));
    loop {
        let frame = match decoder.decode(bytes) {
            Ok(Some(frame)) => frame,
            Ok(None) => return,
            Err(refusal) => return terminate(refusal),
        };
        terminate(frame.refuse(Cause::ACCESS_RIGHTS));
        let len = frame.head_len() + frame.payload_len() + frame.trailer_len();
        assert!(len <= MAX_FRAME && len.is_multiple_of(4));
        if len > bytes.len() || frame.payload_len() > MAX_PAYLOAD {
            return;
        }
        let mut wire = Vec::new();
        let open = encoder.begin(&frame.segment, frame.payload_len(), &mut wire);
        wire.extend(&bytes[frame.head_len()..][..frame.payload_len()]);
        open.close(&mut wire);
        assert_eq!(
            (again.decode(&wire).unwrap().unwrap().segment, wire.len()),
            (frame.segment, len)
        );
        bytes = &bytes[len..];
    }
}

fn terminate(refusal: Terminate) {
    let mut wire = Vec::new();
    Encoder::new(true).terminate(&refusal, &mut wire);
    let frame = Decoder::new(true).decode(&wire).unwrap().unwrap();
    assert_eq!(frame.segment, Segment::Terminate(refusal.cause));
}
