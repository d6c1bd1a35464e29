//! MPA's request and reply.

use iwarp::*;

fn offering(signals: Option<ReadySignals>) -> Greeting {
    let mut request = Greeting::request(false, 4, 8);
    request.enhancement.as_mut().unwrap().peer_to_peer = signals;
    request
}

fn whole(from: Role, bytes: &[u8]) -> Greeting {
    match Greeting::parse(from, bytes).unwrap() {
        Parsed::Whole(greeting) => greeting,
        needs => panic!("{needs:?}"),
    }
}

#[test]
fn a_request_has_rfc_6581s_layout_and_is_never_read_past() {
    let mut request = Greeting::request(true, 1, 2);
    request.private_data = b"hi".to_vec();
    let bytes = request.to_bytes();
    assert_eq!(bytes, b"MPA ID Req Frame\x50\x02\x00\x06\x80\x01\x80\x02hi");
    assert_eq!(whole(Role::Initiator, &bytes), request);
    for len in 0..bytes.len() {
        let parsed = Greeting::parse(Role::Initiator, &bytes[..len]);
        assert!(matches!(parsed, Ok(Parsed::Needs(more @ 1..)) if len + more <= bytes.len()));
    }
}

#[test]
fn an_acceptance_issues_no_more_reads_than_are_served_and_follows_a_wish_for_crcs() {
    let reply = Greeting::request(true, 4, 8).acceptance(false, 16, 16);
    let agreed = reply.enhancement.unwrap();
    assert_eq!((reply.crc, agreed.inbound_reads, agreed.outbound_reads), (true, Some(16), Some(4)));
    assert_eq!(
        [reply.check_acceptance(4), reply.check_acceptance(3)],
        [Ok(()), Err(Cause::READ_DEPTH)]
    );
}

#[test]
fn depths_that_are_left_to_the_programs_stay_so() {
    let request = whole(Role::Initiator, b"MPA ID Req Frame\x10\x02\x00\x04\x3f\xff\x3f\xff");
    assert_eq!(
        request.acceptance(false, 1, 1).to_bytes(),
        b"MPA ID Rep Frame\x10\x02\x00\x04\x3f\xff\x3f\xff"
    );
}

#[test]
fn an_acceptance_picks_one_ready_signal() {
    use ReadySignals as S;
    for (offered, chosen) in [
        (Some(S::all()), Some(S::WRITE)),
        (Some(S::SEND | S::READ), Some(S::READ)),
        (Some(S::SEND), Some(S::WRITE)),
        (None, None),
    ] {
        let reply = offering(offered).acceptance(false, 1, 1);
        assert_eq!(reply.enhancement.unwrap().peer_to_peer, chosen);
        assert_eq!(
            reply.check_acceptance(1).err(),
            (chosen == Some(S::READ)).then_some(Cause::NO_READY_SIGNAL)
        );
    }
}

#[test]
fn revision_1_is_answered_in_kind() {
    let request = whole(Role::Initiator, b"MPA ID Req Frame\x90\x01\x00\x04data");
    assert!(request.markers && request.enhancement.is_none() && request.private_data == b"data");
    assert_eq!(request.rejection().to_bytes(), b"MPA ID Rep Frame\x20\x01\x00\x00");
}

#[test]
fn what_is_no_greeting_is_named_at_once() {
    for (bytes, complaint) in [
        (&b"G"[..], BadGreeting::NotIwarp),
        (b"MPA ID Rep", BadGreeting::NotIwarp),
        (b"MPA ID Req Frame\x00\x03\x00\x00", BadGreeting::Revision(3)),
        (b"MPA ID Req Frame\x00\x01\x02\x01", BadGreeting::Length(513)),
        (b"MPA ID Req Frame\x10\x02\x00\x03", BadGreeting::Length(3)),
    ] {
        assert_eq!(Greeting::parse(Role::Initiator, bytes), Err(complaint));
    }
}
