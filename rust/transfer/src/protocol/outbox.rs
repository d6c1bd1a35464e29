//! Turns what waits for one peer into frames, as far as the credits go.
//!
//! A send is done once its last frame is posted. Until its last piece is packed it can be taken back,
//! whatever the receiver is doing.

use super::session::Session;
use super::{Entry, Kind, Packets, PeerKey, Protocol, Queue, Requests};
use crate::types::wire::{EAGER, Frame, Garbled, Payload, SLOTS};
use crate::types::{Direction, Error, PeerReport, RequestKey, RequestState, Result};

/// A piece does not begin where its packet has less room than this.
const LEAST_PIECE: u64 = 128;
/// Long messages leave the other slots to the rest of the traffic.
const MOST_LONG_PACKETS: usize = SLOTS / 2;
/// Each byte that they have under way stays resident, in a packet and in a device's ring. They
/// must fill at least the quarter of the slots that it takes for any to come back.
const MOST_LONG_BYTES: usize = 128 << 10;

impl Protocol {
    /// Packs a standard message with no request, if it takes one frame and nothing holds it back.
    #[inline(always)]
    pub(crate) fn try_pack(
        &mut self,
        peer: PeerKey,
        packets: &mut impl Packets,
        (tag, len): (u64, usize),
        fill: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Option<Result<()>> {
        let (session, frame) = (self.sessions.get(peer)?, Frame::Message { tag, cookie: 0 });
        let is_next = session.first(Queue::Unsent).is_none() && session.credits.envelopes.has(1);
        if !(is_next && session.can_pay(len as u64) && session.fits(frame, len as u64)) {
            return None;
        }
        Some(session.put(packets, frame, len..=len, fill)?.map(|_| {
            session.pay(len as u64);
            session.tally.messages += 1;
            session.followers.note_message(tag);
        }))
    }

    /// Has a new request stand for the message that `try_pack` took, until that is posted.
    #[inline]
    pub(crate) fn await_post(&mut self, peer: PeerKey, request: RequestKey) {
        let entry = &mut self.requests.table[request];
        (entry.state, entry.remaining) = (RequestState::Moving, 0);
        self.tie(peer, request).into_iter().for_each(|session| session.packed.push(request));
    }

    /// Packs all that the credits allow.
    #[inline(never)]
    pub(crate) fn pack(&mut self, peer: PeerKey, packets: &mut impl Packets) {
        if let Some(session) = self.sessions.get(peer) {
            session.pack(packets, &mut self.requests);
        }
    }

    /// Every packet that the session has filled is posted.
    #[inline]
    pub(crate) fn note_posted(&mut self, peer: PeerKey) {
        let Some(session) = self.sessions.get(peer) else { return };
        session.note_posted();
        for request in session.packed.drain(..) {
            // The receiver may have refused a message before its last piece.
            let open = self.requests.table.get_mut(request).filter(|entry| !entry.has_ended());
            match open {
                Some(entry) if entry.kind != Kind::Send => {
                    entry.extra().owes_notice = false;
                    self.requests.settle(request);
                }
                Some(entry) if entry.is_synchronous() => entry.state = RequestState::AwaitingPeer,
                Some(_) => self.requests.end(request, None),
                None => {}
            }
        }
    }
}

/// Whether a send has been offered, and the receiver cannot have all of it.
pub(super) fn is_revocable(entry: &Entry) -> bool {
    let is_offered = entry.kind == Kind::Send && entry.state != RequestState::Waiting;
    is_offered && entry.remaining > 0 && entry.remote().is_none()
}

impl Session {
    #[inline]
    fn can_pay(&self, len: u64) -> bool {
        len <= EAGER && self.credits.budget.has(len)
    }

    #[inline]
    fn pay(&mut self, len: u64) {
        self.credits.envelopes.spend(1);
        self.credits.budget.spend(len);
    }

    /// Sends a put's or get's remote id, if it has one.
    #[inline]
    pub(crate) fn announce(&mut self, request: RequestKey, requests: &mut Requests) {
        let extra = requests.table[request].extra();
        extra.is_planned = true;
        let queue = extra.owes_notice.then_some(Queue::Notice);
        self.place(request, queue, requests);
    }

    /// Stops with `None` once no packet can take more.
    #[inline]
    fn pack(&mut self, packets: &mut impl Packets, requests: &mut Requests) -> Option<()> {
        while let Some(&frame) = self.control.front() {
            self.put_bare(packets, frame).then(|| self.control.pop_front())?;
            if let Frame::Revoke { cookie } = frame {
                self.close_offer(cookie, false);
            }
        }
        while let Some(request) = self.first(Queue::Notice).filter(|_| self.credits.notices.has(1))
        {
            self.pack_notice(packets, request, requests)?;
        }
        loop {
            let unpaid = self.first(Queue::Unpaid).map(|it| (it, requests.table[it].size));
            if let Some(request) = self.first(Queue::Short) {
                self.pack_piece(packets, request, requests)?;
            } else if let Some((request, len)) = unpaid.filter(|(_, len)| self.can_pay(*len)) {
                let push = Frame::Push { cookie: request.number(), len };
                self.put_bare(packets, push).then(|| self.credits.budget.spend(len))?;
                self.begin_pieces(request, requests);
            } else if let Some(request) = self.first(Queue::Unsent)
                && self.credits.envelopes.has(1)
            {
                self.pack_envelope(packets, request, requests)?;
            } else {
                let most = || MOST_LONG_PACKETS.min(MOST_LONG_BYTES.div_ceil(self.packet_size));
                let long = self.first(Queue::Long).filter(|_| self.unread() < most())?;
                self.pack_piece(packets, long, requests)?;
            }
        }
    }

    #[inline]
    fn pack_notice(
        &mut self,
        packets: &mut impl Packets,
        request: RequestKey,
        requests: &mut Requests,
    ) -> Option<()> {
        let entry = &mut requests.table[request];
        let frame =
            Frame::Notice(if entry.kind == Kind::Put { Direction::Put } else { Direction::Get });
        let extra = entry.extra();
        let id = extra.remote_id.as_deref().unwrap_or_default();
        let copy = |room: &mut [u8]| {
            room.copy_from_slice(id);
            Ok(())
        };
        self.put(packets, frame, id.len()..=id.len(), copy)?.ok()?;
        extra.wire_bytes += (frame.head_len() + id.len()) as u64;
        entry.state = RequestState::Moving;
        self.credits.notices.spend(1);
        self.tally.ids += 1;
        self.place(request, None, requests);
        self.packed.push(request);
        Some(())
    }

    #[inline]
    fn pack_envelope(
        &mut self,
        packets: &mut impl Packets,
        request: RequestKey,
        requests: &mut Requests,
    ) -> Option<()> {
        let (entry, cookie) = (&requests.table[request], request.number());
        let (tag, len, is_synchronous) = (entry.tag, entry.size, entry.is_synchronous());
        let whole = Frame::Message { tag, cookie: if is_synchronous { cookie } else { 0 } };
        let payload = match entry.remote() {
            Some(source) => Payload::At(source),
            None if self.can_pay(len) => Payload::Follows,
            None => Payload::Waits,
        };
        if payload == Payload::Follows && self.fits(whole, len) {
            let fill = |room: &mut [u8]| entry.read_next(requests.space.as_ref(), room);
            let packed = self.put(packets, whole, len as usize..=len as usize, fill)?;
            packed.iter().for_each(|_| self.pay(len));
            if packed.is_ok() && !is_synchronous {
                self.followers.note_message(tag);
            }
            self.advance(request, packed, requests);
            return Some(());
        }
        let offer = Frame::Offer { tag, cookie, len, is_synchronous, payload };
        self.put_bare(packets, offer).then(|| self.followers.note_offer(cookie, tag))?;
        self.pay(if payload == Payload::Follows { len } else { 0 });
        if payload == Payload::Follows {
            self.begin_pieces(request, requests);
        } else {
            let is_payable =
                payload == Payload::Waits && len <= EAGER && self.credits.budget.can_have(len);
            self.place(request, is_payable.then_some(Queue::Unpaid), requests);
            requests.table[request].state = RequestState::AwaitingPeer;
        }
        Some(())
    }

    fn begin_pieces(&mut self, request: RequestKey, requests: &mut Requests) {
        let entry = &mut requests.table[request];
        entry.state = RequestState::Moving;
        let queue = if entry.size <= EAGER { Queue::Short } else { Queue::Long };
        self.place(request, Some(queue), requests);
    }

    fn pack_piece(
        &mut self,
        packets: &mut impl Packets,
        request: RequestKey,
        requests: &mut Requests,
    ) -> Option<()> {
        let (entry, cookie) = (&requests.table[request], request.number());
        let len = entry.remaining.min(LEAST_PIECE) as usize..=entry.remaining as usize;
        let fill = |room: &mut [u8]| entry.read_next(requests.space.as_ref(), room);
        let packed = self.put(packets, Frame::Piece { cookie }, len, fill)?;
        if packed.as_ref().is_ok_and(|len| *len as u64 == entry.remaining) {
            self.close_offer(cookie, !entry.is_synchronous());
        }
        self.advance(request, packed, requests);
        Some(())
    }

    /// The packet that is being filled has an offer's last frame.
    fn close_offer(&mut self, cookie: u64, is_sent: bool) {
        let followers = self.followers.close_offer(cookie, is_sent);
        self.dependants = self.dependants.saturating_add(followers);
    }

    /// So many more of a send's bytes are in a packet, or they could not be read.
    #[inline]
    fn advance(&mut self, request: RequestKey, packed: Result<usize>, requests: &mut Requests) {
        let entry = &mut requests.table[request];
        match packed {
            Ok(len) => {
                (entry.state, entry.remaining) =
                    (RequestState::Moving, entry.remaining - len as u64)
            }
            Err(cause) => return self.abandon(request, cause, requests),
        }
        if entry.remaining == 0 {
            self.tally.messages += u32::from(!entry.is_synchronous());
            self.place(request, None, requests);
            self.packed.push(request);
        }
    }

    /// Fails a request that has not begun, or a send that is revocable.
    pub(super) fn abandon(&mut self, request: RequestKey, cause: Error, requests: &mut Requests) {
        if is_revocable(&requests.table[request]) {
            self.control.push_back(Frame::Revoke { cookie: request.number() });
        }
        self.place(request, None, requests);
        requests.end(request, Some(cause));
    }

    /// The open send that a frame names, if there is one.
    fn named(&self, cookie: u64, requests: &Requests) -> Result<Option<RequestKey>, Garbled> {
        let request = RequestKey::from_number(cookie);
        let Some(entry) = requests.table.get(request).filter(|entry| !entry.has_ended()) else {
            return Ok(None);
        };
        let is_offered = entry.kind == Kind::Send && entry.state != RequestState::Waiting;
        match is_offered && PeerKey::of(entry.peer.as_deref()) == self.peer.key {
            true => Ok(Some(request)),
            false => Err(Garbled("a frame names no request that awaits it")),
        }
    }

    pub(super) fn hear_pull(
        &mut self,
        cookie: u64,
        requests: &mut Requests,
    ) -> Result<(), Garbled> {
        if let Some(request) = self.named(cookie, requests)?
            && requests.table[request].state == RequestState::AwaitingPeer
            && is_revocable(&requests.table[request])
        {
            self.begin_pieces(request, requests);
        }
        Ok(())
    }

    pub(super) fn hear_done(
        &mut self,
        cookie: u64,
        report: PeerReport,
        requests: &mut Requests,
    ) -> Result<(), Garbled> {
        if let Some(request) = self.named(cookie, requests)? {
            self.place(request, None, requests);
            let entry = &mut requests.table[request];
            // A standard send is also done once the peer's worker has read it, and it may still wait there.
            let may_wait = report == PeerReport::Received && !entry.is_synchronous();
            self.followers.close_offer(cookie, may_wait);
            entry.report = Some(report);
            if report == PeerReport::Received {
                entry.remaining = 0;
            }
            requests.end(request, None);
        }
        Ok(())
    }
}
