//! Checked traffic, the same at both ends, that goes on until the connection ends.

use std::collections::HashMap;
use std::sync::LazyLock;

use ferroverbs::cm::{Connection, EventKind};
use ferroverbs::{ProtectionDomain, ReceiveRequest, RemoteAddress, SendRequest, Status};
use ferroverbs_transfer::{
    Buffer, Error, ErrorKind, Peer, RemoteRegion, SendMode, Slice, TransferOptions,
};

use crate::fixture::*;

const LONGEST: usize = 300_000;
/// What is shown to the peer. It writes only behind this.
static BYTES: LazyLock<Vec<u8>> = LazyLock::new(|| pattern(2 * LONGEST, 0));

/// The offset and the bytes of the n-th message or read.
fn piece(number: u64) -> (u64, &'static [u8]) {
    let (offset, len) = (number * 7919 % LONGEST as u64, [1, 100, 5000, 8, LONGEST]);
    (offset, &BYTES[offset as usize..][..len[number as usize % len.len()]])
}

/// Both kinds of memory, since `shm0` reaches them in different ways.
pub(crate) fn show(domain: &ProtectionDomain) -> [Slice; 2] {
    let regions = [domain.register(vec![0; 3 * LONGEST], OPEN), domain.allocate(3 * LONGEST, OPEN)];
    regions.map(|region| {
        let mut memory = region.unwrap().into_slice();
        memory.write(0, &BYTES);
        memory
    })
}

/// Returns how many receives and reads it has checked. Each request has completed exactly once.
pub(crate) fn on_verbs(end: &mut Connection, theirs: [RemoteAddress; 2]) -> u64 {
    const RECEIVES: u64 = 1 << 32;
    // What each open request must bring.
    let mut open = HashMap::<u64, Option<&[u8]>>::new();
    let mut due = Vec::from_iter((0..4).chain(RECEIVES..RECEIVES + 4));
    let (mut checked, mut has_failed) = (0, false);
    loop {
        for id in due.drain(..) {
            let (round, is_receive) = (id % RECEIVES / 4, id >= RECEIVES);
            let (offset, bytes) = piece(if is_receive { id - RECEIVES } else { round });
            if is_receive {
                let receive = ReceiveRequest::new(end.blank(LONGEST, LOCAL)).id(id);
                end.queue_pair.post_receive(receive).unwrap();
            } else {
                let (from, blank) =
                    (|| end.holding(bytes, LOCAL), || end.blank(bytes.len(), LOCAL));
                let behind = theirs[round as usize % 2].offset(BYTES.len() as u64);
                let request = match id % 4 {
                    kind @ (0 | 1) => {
                        SendRequest::read(blank(), theirs[kind as usize].offset(offset))
                    }
                    2 => SendRequest::send(from()),
                    _ => SendRequest::write(from(), behind),
                };
                end.post(request.id(id));
            }
            open.insert(id, (is_receive || id % 4 < 2).then_some(bytes));
        }
        if open.is_empty() {
            break;
        }
        let done = end.outcome();
        let wanted = open.remove(&done.id()).expect("a request completed twice");
        has_failed |= done.status() != Status::Success;
        if let (Some(bytes), Status::Success) = (wanted, done.status()) {
            assert!(payload(&done) == bytes, "request {} brought wrong bytes", done.id());
            checked += 1;
        }
        due.extend((!has_failed).then_some(done.id() + 4));
    }
    // On InfiniBand a queue pair that has given up leaves it to the program to disconnect.
    end.id.disconnect().unwrap();
    expect(&end.events, EventKind::Disconnected);
    assert!(end.completions.poll_one().unwrap().is_none());
    checked
}

/// Returns how many messages and gets it has checked. Without `gets`, it mostly waits for a frame.
pub(crate) fn on_worker(peer: &Peer, gets: bool) -> u64 {
    let (shown, mut checked) = (show(peer.worker().domain()), 0);
    let mut exchange = || -> Result<(), Error> {
        let mut theirs = Vec::new();
        for memory in &shown {
            peer.send(0, &RemoteRegion::from(memory).to_bytes())?;
            theirs.push(RemoteRegion::from_bytes(&peer.receive(0, PATIENCE)?.bytes)?);
        }
        for round in 0.. {
            let ((offset, bytes), region) = (piece(round), &theirs[round as usize % 2]);
            let message: Buffer = match round % 2 {
                0 => bytes.to_vec().into(),
                _ => holding(peer.worker().domain(), bytes, OPEN).into(),
            };
            let mut requests = vec![
                (peer.start_receive(1, vec![0; bytes.len()]), true),
                (peer.start_send(1, message, SendMode::Synchronous), false),
            ];
            if gets {
                let (at, behind) = (|it| TransferOptions::new().at(it), BYTES.len() as u64);
                requests.push((peer.put(bytes.to_vec(), region, &at(behind)), false));
                requests.push((peer.get(vec![0; bytes.len()], region, &at(offset)), true));
            }
            let mut outcome = Ok(());
            for (request, brings) in requests {
                match request.wait(PATIENCE) {
                    Ok(()) if brings => {
                        assert!(request.finish().unwrap().buffer.into_vec() == bytes);
                        checked += 1;
                    }
                    Ok(()) => {}
                    Err(cause) => outcome = Err(assert_lost(cause)),
                }
            }
            outcome?;
        }
        Ok(())
    };
    assert_lost(exchange().unwrap_err());
    assert_lost(peer.probe(PATIENCE).unwrap_err());
    checked
}

#[track_caller]
fn assert_lost(cause: Error) -> Error {
    assert_eq!(cause.kind(), ErrorKind::Connection, "{cause}");
    cause
}
