//! Frames against the RFCs' own figures, and against streams that are cut or damaged.

use iwarp::*;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

type Message = (Segment, Vec<u8>);

const HERE: Tagged = Tagged { key: 0x0102_0304, address: 0x1112_1314_1516_1718 };
const SEND: Segment = Segment::Send { offset: 0, last: true, solicited: false };

fn encode(crc: bool, messages: &[Message]) -> Vec<u8> {
    let (mut encoder, mut wire) = (Encoder::new(crc), Vec::new());
    for (segment, payload) in messages {
        let frame = encoder.begin(segment, payload.len(), &mut wire);
        wire.extend(payload);
        frame.close(&mut wire);
    }
    wire
}

/// Shows the decoder only as much as has "arrived", which grows by each of `cuts` in turn.
fn decode(crc: bool, wire: &[u8], cuts: &[usize]) -> Result<Vec<Message>, Terminate> {
    let (mut decoder, mut messages, mut cuts) =
        (Decoder::new(crc), Vec::new(), cuts.iter().cycle());
    let (mut at, mut arrived) = (0, 0);
    loop {
        if let Some(frame) = decoder.decode(&wire[at.min(arrived)..arrived])? {
            let payload = wire.iter().skip(at + frame.head_len()).take(frame.payload_len());
            messages.push((frame.segment, payload.copied().collect()));
            at += frame.head_len() + frame.payload_len() + frame.trailer_len();
        } else if arrived == wire.len() {
            return Ok(messages);
        } else {
            arrived = wire.len().min(arrived + cuts.next().unwrap());
        }
    }
}

fn hex(text: &str) -> Vec<u8> {
    let digits: Vec<_> = text.chars().filter_map(|digit| digit.to_digit(16)).collect();
    digits.chunks(2).map(|pair| (pair[0] << 4 | pair[1]) as u8).collect()
}

#[test]
fn a_send_has_the_bytes_and_the_crc_of_rfc_5044s_figure_5() {
    let wire = encode(true, &[(SEND, vec![0; 24])]);
    let (covered, crc) = wire.split_at(44);
    assert_eq!(
        covered,
        [hex("002a 4143 00000000 00000000 00000001 00000000"), vec![0; 24]].concat()
    );
    assert_eq!(crc, crc32c::crc32c(covered).to_le_bytes());
    // The figure's frame begins with a marker of four zeroes, which its CRC covers.
    assert_eq!(crc32c::crc32c(&[&[0; 4], covered].concat()).to_le_bytes(), *hex("52239983"));
}

#[test]
fn each_message_has_its_layout() {
    let read = ReadRequest { source: HERE, sink: Tagged { key: 7, address: 8 }, len: 9 };
    let atomic =
        |operation| Segment::AtomicRequest(AtomicRequest { id: 5, target: HERE, operation });
    let cases = [
        (Segment::Write { to: HERE, last: false }, "000e 8140 01020304 1112131415161718"),
        (Segment::ReadResponse { to: HERE, last: true }, "000e c142 01020304 1112131415161718"),
        (
            Segment::ReadRequest(read),
            "002e 4141 00000000 00000001 00000001 00000000
             00000007 0000000000000008 00000009 01020304 1112131415161718",
        ),
        (
            Segment::Immediate { data: *b"12345678", solicited: true },
            "001a 4149 00000000 00000000 00000001 00000000 3132333435363738",
        ),
        (
            atomic(Operation::compare_swap(2, 3)),
            "0046 414a 00000000 00000001 00000001 00000000 00000002 00000005 01020304 1112131415161718
             0000000000000003 ffffffffffffffff 0000000000000002 ffffffffffffffff",
        ),
        (
            Segment::AtomicResponse { id: 5, original: 6 },
            "001e 414b 00000000 00000003 00000001 00000000 00000005 0000000000000006",
        ),
        (Segment::Terminate(Cause::CRC), "0016 4147 00000000 00000002 00000001 00000000 2002 0000"),
    ];
    for (segment, bytes) in cases {
        assert_eq!(
            encode(false, &[(segment, vec![])]),
            [hex(bytes), vec![0; 4]].concat(),
            "{segment:?}"
        );
    }
}

#[test]
fn a_terminate_quotes_the_header_that_it_objects_to() {
    let read = Segment::ReadRequest(ReadRequest { source: HERE, sink: HERE, len: 9 });
    let write = Segment::Write { to: HERE, last: true };
    for (segment, cause, flags, quoted) in [
        (write, Cause::SINK_KEY, 0xc0, 16),
        (SEND, Cause::TOO_LONG, 0xc0, 20),
        (read, Cause::SOURCE_BOUNDS, 0xe0, 48),
        (SEND, Cause::LOCAL_FAILURE, 0, 0),
    ] {
        let (culprit, mut wire) = (encode(false, &[(segment, vec![])]), Vec::new());
        let frame = Decoder::new(false).decode(&culprit).unwrap().unwrap();
        Encoder::new(true).terminate(&frame.refuse(cause), &mut wire);
        let expected = (Segment::Terminate(cause), culprit[..quoted].to_vec());
        assert_eq!((decode(true, &wire, &[1]).unwrap(), wire[22]), (vec![expected], flags));
    }
}

#[test]
fn each_defect_has_its_cause() {
    let immediate = Segment::Immediate { data: [0; 8], solicited: false };
    let write = Segment::Write { to: HERE, last: true };
    for (segment, index, byte, cause) in [
        (SEND, 1, 17, Cause::BAD_OPERATION),
        (SEND, 2, 0x42, Cause::UNTAGGED_VERSION),
        (write, 2, 0xc0, Cause::TAGGED_VERSION),
        (SEND, 3, 0x83, Cause::RDMAP_VERSION),
        (SEND, 3, 0x4f, Cause::UNEXPECTED_OPCODE),
        (SEND, 3, 0x40, Cause::UNEXPECTED_OPCODE),
        (write, 3, 0x43, Cause::UNEXPECTED_OPCODE),
        (SEND, 3, 0x44, Cause::CANNOT_INVALIDATE),
        (SEND, 11, 1, Cause::QUEUE_NUMBER),
        (SEND, 15, 2, Cause::SEQUENCE_NUMBER),
        (SEND, 19, 1, Cause::MESSAGE_OFFSET),
        (immediate, 1, 27, Cause::BAD_OPERATION),
        (immediate, 2, 0x01, Cause::BAD_OPERATION),
    ] {
        let mut wire = encode(false, &[(segment, vec![])]);
        wire[index] = byte;
        assert_eq!(
            decode(false, &wire, &[3]).unwrap_err().cause,
            cause,
            "byte {index} as {byte:#x}"
        );
    }
}

#[test]
fn masks_keep_an_atomic_operation_within_its_fields() {
    let halves = Operation::FetchAdd { add: 0x1_0000_0002, boundaries: 1 << 31 | 1 << 63 };
    assert_eq!(halves.apply(0x5_ffff_ffff), 0x6_0000_0001);
    assert_eq!(Operation::fetch_add(2).apply(u64::MAX), 1);
    let low =
        Operation::CompareSwap { compare: 0x01, compare_mask: 0x0f, swap: 0xaaa, swap_mask: 0xf0 };
    assert_eq!([low.apply(0x731), low.apply(0x732)], [0x7a1, 0x732]);
}

fn message() -> impl Strategy<Value = Vec<Message>> {
    let payload = || prop_oneof![9 => vec(any::<u8>(), 0..70), 1 => Just(vec![7; MAX_PAYLOAD])];
    let place = || any::<(u32, u64)>().prop_map(|(key, address)| Tagged { key, address });
    let send = (vec(payload(), 1..4), any::<bool>()).prop_map(|(parts, solicited)| {
        let (mut offset, count) = (0, parts.len());
        let segment = |(index, part): (usize, Vec<u8>)| {
            let segment = Segment::Send { offset, last: index + 1 == count, solicited };
            offset += part.len() as u32;
            (segment, part)
        };
        parts.into_iter().enumerate().map(segment).collect()
    });
    let tagged =
        (place(), any::<(bool, bool)>(), payload()).prop_map(|(to, (write, last), bytes)| {
            vec![(
                if write {
                    Segment::Write { to, last }
                } else {
                    Segment::ReadResponse { to, last }
                },
                bytes,
            )]
        });
    let operation = prop_oneof![
        any::<[u64; 2]>().prop_map(|[add, boundaries]| Operation::FetchAdd { add, boundaries }),
        any::<[u64; 4]>().prop_map(|[compare, compare_mask, swap, swap_mask]| {
            Operation::CompareSwap { compare, compare_mask, swap, swap_mask }
        }),
    ];
    let bare = prop_oneof![
        (place(), place(), any::<u32>()).prop_map(|(source, sink, len)| Segment::ReadRequest(
            ReadRequest { source, sink, len }
        )),
        any::<([u8; 8], bool)>()
            .prop_map(|(data, solicited)| Segment::Immediate { data, solicited }),
        (any::<u32>(), place(), operation).prop_map(|(id, target, operation)| {
            Segment::AtomicRequest(AtomicRequest { id, target, operation })
        }),
        any::<(u32, u64)>().prop_map(|(id, original)| Segment::AtomicResponse { id, original }),
    ];
    prop_oneof![send, tagged, bare.prop_map(|segment| vec![(segment, vec![])])]
}

fn stream() -> impl Strategy<Value = Vec<Message>> {
    vec(message(), 1..12).prop_map(|messages| messages.concat())
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(5044), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_stream_means_the_same_wherever_it_is_cut(messages in stream(), crc: bool, cuts in vec(1..90usize, 1..9)) {
        prop_assert_eq!(decode(crc, &encode(crc, &messages), &cuts), Ok(messages));
    }

    #[test]
    fn a_flipped_bit_never_passes_a_crc(messages in stream(), at: prop::sample::Index, bit in 0..8u8) {
        let mut wire = encode(true, &messages);
        *at.get_mut(&mut wire) ^= 1u8 << bit;
        match decode(true, &wire, &[4096]) {
            Err(terminate) => prop_assert_eq!(terminate.cause, Cause::CRC),
            Ok(before) => prop_assert!(before.len() < messages.len() && messages.starts_with(&before)),
        }
    }

    #[test]
    fn damage_has_the_same_outcome_wherever_it_is_cut(
        messages in stream(), at in 0..200usize, byte: u8, cuts in vec(1..90usize, 1..9),
    ) {
        let mut wire = encode(false, &messages);
        let at = at % wire.len();
        wire[at] = byte;
        prop_assert_eq!(decode(false, &wire, &cuts), decode(false, &wire, &[wire.len()]));
    }
}
