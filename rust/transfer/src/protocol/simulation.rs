//! Two protocols against each other, with no device: a seed decides what each program does, and when
//! each packet, read and tick happens.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use fastrand::Rng;
use ferroverbs::RemoteAddress;

use super::*;
use crate::types::wire::{EAGER, LEAST_BUDGET, Terms};
use crate::types::{ANY_TAG, Backlog, RequestFlags};

const PACKET: u16 = 2000;
const LONGEST: usize = 80_000;
const LENGTHS: [usize; 8] = [8, 8, 8, 300, 1990, 5000, EAGER as usize, LONGEST];

/// It begins with its number, so that whoever gets it knows what it must be.
fn content(number: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![number as u8; len];
    bytes[..8].copy_from_slice(&number.to_le_bytes());
    bytes
}

#[derive(Default)]
struct Wire {
    filling: Vec<u8>,
    packets: VecDeque<Vec<u8>>,
}

impl Packets for Wire {
    fn current(&mut self) -> Option<&mut [u8]> {
        self.filling.resize(PACKET.into(), 0);
        Some(&mut self.filling)
    }

    fn seal(&mut self, len: usize) {
        self.packets.push_back(self.filling[..len].to_vec());
    }
}

struct Sent {
    tag: u64,
    len: usize,
    request: Option<RequestKey>,
    outcome: Option<Result<(), ErrorKind>>,
}

/// A receive's tag, and how many were posted up to it.
type Turn = (u64, usize);

struct Side {
    protocol: Protocol,
    peer: Arc<Identity>,
    wire: Wire,
    sent: Vec<Sent>,
    /// Open receives and claims, each with the turn at which its receive was posted.
    receives: Vec<(RequestKey, Turn)>,
    claims: Vec<(MessageKey, Turn)>,
    turns: usize,
    /// By the number of the other side's message: its length, and that turn.
    received: BTreeMap<u64, (usize, Turn)>,
}

impl Side {
    fn new(budget: u32, their_budget: u32) -> Self {
        let queued = Backlog { requests: 8, bytes: 100_000 };
        let mut protocol =
            Protocol::new(Bounds { budget, packet_size: PACKET, fetched: 100_000, queued }, 1);
        let (key, address) = (PeerKey::new(1, 0), ([127, 0, 0, 1], 1).into());
        let peer = Arc::new(Identity::new(key, address, Origin::BlockingCall, &protocol.totals));
        protocol.open(&peer);
        let terms =
            Terms { budget: their_budget, packet_size: PACKET, pulse: RemoteAddress::default() };
        protocol.sessions.get(key).unwrap().hear_greeting(terms);
        let (wire, sent, receives, claims, received) = Default::default();
        Self { protocol, peer, wire, sent, receives, claims, turns: 0, received }
    }

    fn send(&mut self, dice: &mut Rng) {
        let (tag, len, is_synchronous) =
            (dice.u64(..3), LENGTHS[dice.usize(..8)], dice.u8(..6) == 0);
        self.send_as(tag, len, is_synchronous, len == LONGEST && dice.bool());
    }

    fn send_as(&mut self, tag: u64, len: usize, is_synchronous: bool, is_in_place: bool) {
        let number = self.sent.len() as u64;
        let bytes = content(number, len);
        let copy = |room: &mut [u8]| {
            room.copy_from_slice(&bytes);
            Ok(())
        };
        let key = self.peer.key;
        if !is_synchronous
            && self.protocol.try_pack(key, &mut self.wire, (tag, len), copy).is_some()
        {
            self.sent.push(Sent { tag, len, request: None, outcome: Some(Ok(())) });
            return self.flush();
        }
        let mut entry = Entry::new(Kind::Send, Some(&self.peer), tag, bytes.into());
        entry.flags.set(RequestFlags::SYNCHRONOUS, is_synchronous);
        if is_in_place {
            entry.extra().remote = Some(RemoteAddress { address: number, key: 0 });
        }
        let request = self.protocol.requests.table.insert(entry);
        self.protocol.enqueue(key, request, Queue::Unsent);
        self.sent.push(Sent { tag, len, request: Some(request), outcome: None });
    }

    fn receive(&mut self, on_match: OnMatch, from_any: bool, tag: u64) {
        let buffer = vec![0; if on_match == OnMatch::Fill { LONGEST } else { 0 }];
        let peer = Some(&self.peer).filter(|_| !from_any);
        let mut entry = Entry::new(Kind::Receive(on_match), peer, tag, buffer.into());
        entry.size = LONGEST as u64;
        let request = self.protocol.requests.table.insert(entry);
        if let Err(cause) = self.protocol.receive(request) {
            self.protocol.requests.end(request, Some(cause));
        }
        self.turns += 1;
        self.receives.push((request, (tag, self.turns)));
    }

    fn flush(&mut self) {
        self.protocol.pack(self.peer.key, &mut self.wire);
        self.protocol.sessions.get(self.peer.key).unwrap().close_packets(&mut self.wire);
        self.protocol.note_posted(self.peer.key);
    }

    fn hear(&mut self, other: &mut Self) -> bool {
        let Some(packet) = other.wire.packets.pop_front() else { return false };
        self.protocol.read_packet(&self.peer, &packet).unwrap();
        self.protocol.sessions.get(self.peer.key).unwrap().free_slots(1);
        true
    }

    /// Does what a device would, for a message that is read in place.
    fn read(&mut self, other: &Self) -> bool {
        let Protocol { sessions, requests, .. } = &mut self.protocol;
        let session = sessions.get(self.peer.key).unwrap();
        let Some(request) = session.first(Queue::Job) else { return false };
        session.place(request, None, requests);
        let entry = &mut requests.table[request];
        let number = entry.remote().unwrap().address;
        let source =
            other.sent[number as usize].request.map(|it| &other.protocol.requests.table[it]);
        assert!(source.is_some_and(|it| !it.has_ended()), "its memory was closed under the read");
        entry.buffer.write(0, &content(number, LONGEST)).unwrap();
        entry.remaining = 0;
        self.protocol.note_moved(request, LONGEST as u64);
        true
    }

    fn note(&mut self, bytes: &[u8], turn: Turn) {
        let number = u64::from_le_bytes(bytes[..8].try_into().unwrap());
        assert!(bytes == content(number, bytes.len()), "message {number} is garbled");
        assert!(self.received.insert(number, (bytes.len(), turn)).is_none(), "{number} came twice");
    }

    /// Takes the outcomes, as a program would.
    fn reap(&mut self) {
        let table = &mut self.protocol.requests.table;
        for sent in &mut self.sent {
            if let Some(request) = sent.request.take_if(|it| table[*it].is_finished) {
                sent.outcome =
                    Some(table.remove(request).unwrap().error.map_or(Ok(()), |it| Err(it.kind())));
            }
        }
        for (request, turn) in std::mem::take(&mut self.receives) {
            if !self.protocol.requests.table[request].is_finished {
                self.receives.push((request, turn));
                continue;
            }
            match self.protocol.requests.table.remove(request).unwrap() {
                Entry { error: Some(_), .. } => {}
                Entry { kind: Kind::Receive(OnMatch::Fill), buffer, size, .. } => {
                    self.note(&buffer.into_vec()[..size as usize], turn)
                }
                entry => self.claims.push((entry.message, turn)),
            }
        }
        for (claim, turn) in std::mem::take(&mut self.claims) {
            match self.protocol.take_claimed(claim) {
                Ok(Some(bytes)) => self.note(&bytes, turn),
                Ok(None) => self.claims.push((claim, turn)),
                Err(_) => self.protocol.discard(claim),
            }
        }
        self.protocol.requests.news.clear();
    }

    fn act(&mut self, other: &mut Self, dice: &mut Rng, revokes: bool) {
        match dice.u8(..20) {
            0..3 => self.send(dice),
            3..6 => {
                let on_match =
                    [OnMatch::Fill, OnMatch::Fill, OnMatch::Whole, OnMatch::Claim][dice.usize(..4)];
                self.receive(on_match, dice.bool(), [0, 1, 2, ANY_TAG][dice.usize(..4)]);
            }
            // A timeout, an interrupt and a cancellation are the same here.
            6 => drop(dice.choice(&self.receives).map(|(it, _)| self.protocol.cancel(*it))),
            7 if revokes => {
                let open = Vec::from_iter(self.sent.iter().filter_map(|it| it.request));
                dice.choice(open).map(|it| self.protocol.cancel(it));
            }
            8 => drop(self.read(other)),
            9 => self.reap(),
            10..14 => self.flush(),
            _ => drop((0..dice.u8(1..12)).all(|_| self.hear(other))),
        }
    }

    fn cancel_receives(&mut self) {
        for (request, _) in &self.receives {
            self.protocol.cancel(*request);
        }
        self.reap();
    }

    /// Receives until nothing more comes at once.
    fn take_all(&mut self) {
        while self.receives.is_empty() {
            self.receive(OnMatch::Whole, true, ANY_TAG);
            self.reap();
        }
    }

    /// Checks that what came of each tag, once the connection had ended, has no gap before it.
    fn assert_no_gap(&self, receiver: &Self, before_the_end: &[u64]) {
        let mut gaps = Vec::new();
        for (number, sent) in (0..).zip(&self.sent) {
            if !receiver.received.contains_key(&number) {
                let is_cancelled = sent.outcome == Some(Err(ErrorKind::Cancelled));
                gaps.extend((!is_cancelled).then_some(sent.tag));
            } else if !before_the_end.contains(&number) {
                assert!(!gaps.contains(&sent.tag), "{number} came after a gap");
            }
        }
    }

    /// Returns how many of its sends were done and never received.
    fn account(&self, receiver: &Self, is_ordered: bool) -> u32 {
        let (mut last_turns, mut lost) = (BTreeMap::new(), 0);
        for (number, sent) in self.sent.iter().enumerate() {
            match (
                sent.outcome.expect("every send has ended"),
                receiver.received.get(&(number as u64)),
            ) {
                (Err(ErrorKind::Cancelled), Some(_)) => {
                    panic!("{number} was cancelled and received")
                }
                (_, Some(&(len, (tag, turn)))) => {
                    let last = last_turns.insert(tag, turn).unwrap_or(0);
                    assert!(
                        len == sent.len
                            && [sent.tag, ANY_TAG].contains(&tag)
                            && (!is_ordered || last < turn),
                        "{number} has overtaken"
                    );
                }
                (outcome, None) => lost += u32::from(outcome.is_ok()),
            }
        }
        lost
    }
}

/// Returns how many messages were received, cancelled and lost.
fn play(seed: u64) -> [usize; 3] {
    let dice = &mut Rng::with_seed(seed);
    let [own, theirs] = [0; 2].map(|_| [LEAST_BUDGET, 20_000, 256 << 10][dice.usize(..3)]);
    let (mut a, mut b) = (Side::new(own, theirs), Side::new(theirs, own));
    let (revokes, is_cut, mut now) = (dice.bool(), dice.u8(..4) == 0, Instant::now());
    for _ in 0..dice.usize(..3000) {
        if dice.u8(..4) == 0 {
            std::mem::swap(&mut a, &mut b);
        }
        now += Duration::from_micros(dice.u64(..2000));
        a.protocol.tick(now);
        a.act(&mut b, dice, revokes);
    }
    let (mut quiet, mut told) = (0, [0; 2]);
    while !is_cut && quiet < 6 {
        std::mem::swap(&mut a, &mut b);
        now += Duration::from_millis(20);
        a.protocol.tick(now);
        a.cancel_receives();
        a.take_all();
        a.flush();
        let busy = std::iter::from_fn(|| (a.hear(&mut b) | a.read(&b)).then_some(())).count() > 0;
        quiet = if busy { 0 } else { quiet + 1 };
    }
    let before_the_end = [&mut a, &mut b].map(|side| {
        side.reap();
        Vec::from_iter(side.received.keys().copied())
    });
    for (side, told) in [&mut a, &mut b].into_iter().zip(&mut told) {
        let cause =
            side.peer.ended.get_or_init(|| Error::new(ErrorKind::Connection, "test", "cut"));
        assert!(is_cut || side.sent.iter().all(|it| it.outcome.is_some()), "a send is stuck");
        *told = side.protocol.part(&side.peer, cause, side.wire.packets.len()).messages;
        side.cancel_receives();
        side.take_all();
        side.cancel_receives();
        let Protocol { requests, messages, leftovers, .. } = &side.protocol;
        assert_eq!((requests.table.len(), messages.len(), *leftovers), (0, 0, 0));
        let it = side.protocol.totals.read();
        assert_eq!((it.queued_requests, it.queued_bytes, it.unexpected_bytes), (0, 0, 0));
        assert_eq!(it.messages_received, side.received.len() as u64);
    }
    let lost = [a.account(&b, !revokes && !is_cut), b.account(&a, !revokes && !is_cut)];
    let is_told = lost[0] <= told[0] && lost[1] <= told[1] && (is_cut || told == [0; 2]);
    assert!(is_told, "{lost:?} messages were done and lost, and a close tells of {told:?}");
    a.assert_no_gap(&b, &before_the_end[1]);
    b.assert_no_gap(&a, &before_the_end[0]);
    let cancelled = a.sent.iter().filter(|it| it.outcome == Some(Err(ErrorKind::Cancelled)));
    [a.received.len(), cancelled.count(), lost[0] as usize]
}

#[test]
fn every_message_is_received_once_or_its_sender_is_told() {
    let rounds = if std::env::var_os("FERROVERBS_TEST_SOAK").is_some_and(|it| it == "1") {
        20_000
    } else {
        300
    };
    let mut totals = [0; 3];
    for seed in 0..rounds {
        let counts =
            std::panic::catch_unwind(|| play(seed)).unwrap_or_else(|_| panic!("seed {seed}"));
        totals.iter_mut().zip(counts).for_each(|(total, count)| *total += count);
    }
    assert!(totals.iter().all(|total| *total > 0), "{totals:?}");
}

/// Two sides, of which the first has offered a long message with the tag 1.
fn with_an_offer() -> (Side, Side) {
    let [mut a, b] = [0; 2].map(|_| Side::new(256 << 10, 256 << 10));
    a.send_as(1, LONGEST, false, false);
    a.flush();
    (a, b)
}

/// How many messages a side tells of if its connection ends now, and all that it has posted has arrived.
fn told_at_a_cut(side: &mut Side) -> u32 {
    side.protocol.part(&side.peer, &Error::new(ErrorKind::Connection, "test", "cut"), 0).messages
}

#[test]
fn a_follower_that_was_read_in_place_is_told_of() {
    let (mut a, mut b) = with_an_offer();
    a.send_as(1, LONGEST, false, true);
    a.flush();
    while b.hear(&mut a) {}
    b.receive(OnMatch::Claim, false, 1);
    b.receive(OnMatch::Whole, true, 1);
    b.protocol.cancel(b.receives[1].0);
    assert!(b.read(&a));
    b.flush();
    while a.hear(&mut b) {}
    a.reap();
    assert_eq!([a.sent[0].outcome, a.sent[1].outcome], [None, Some(Ok(()))]);
    assert_eq!(told_at_a_cut(&mut a), 1);
}

#[test]
fn the_followers_of_a_message_whose_end_was_never_posted_are_told_of() {
    let (mut a, mut b) = with_an_offer();
    a.send_as(1, 8, false, false);
    b.receive(OnMatch::Fill, false, 1);
    let is_packed = (0..10).any(|_| {
        a.protocol.note_posted(a.peer.key);
        while b.hear(&mut a) {}
        b.flush();
        while a.hear(&mut b) {}
        a.protocol.pack(a.peer.key, &mut a.wire);
        let session = a.protocol.sessions.get(a.peer.key).unwrap();
        session.close_packets(&mut a.wire);
        session.is_drained() && session.unposted() > 0
    });
    assert!(is_packed);
    assert_eq!(told_at_a_cut(&mut a), 1);
}
