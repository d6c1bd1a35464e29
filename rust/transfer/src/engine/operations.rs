//! Starts and inspects the program's requests.
#![allow(unsafe_code)]

use std::sync::Arc;

use ferroverbs::{MemoryRegion, RemoteAddress};

use super::{Engine, PeerState, open_link, working_link};
use crate::link::{Phase, PostedWindow};
use crate::protocol::{Arrived, Entry, Identity, Kind, MessageKey, OnMatch, Owner, PeerKey, Queue};
use crate::types::wire::EAGER;
use crate::types::{
    ANY_TAG, Access, Buffer, Direction, Error, ErrorKind, RemoteRegion, RequestFlags, RequestKey,
    Result, SendMode, TransferOptions, check_writable, invalid,
};

/// What a request is to do, with a peer of the caller's type.
#[derive(Clone)]
pub enum Work<'a, P> {
    /// A put or get.
    Transfer(Direction, &'a P, &'a RemoteRegion, &'a TransferOptions),
    /// A send with this tag.
    Send(&'a P, u64, SendMode),
    /// A standard send that can be cancelled until it is done, as the peer does not read its memory.
    RevocableSend(&'a P, u64),
    /// A receive of this tag into the buffer.
    Receive(Option<&'a P>, u64),
    /// A receive of the claimed message with this number.
    ReceiveClaimed(u64),
    /// A receive with no buffer, for a message of up to so many bytes.
    Look(Option<&'a P>, u64, OnMatch, u64),
}

impl<P: Clone> Copy for Work<'_, P> {}

/// A handle of a peer.
pub(crate) trait Identified: Clone {
    fn identity(&self) -> &Arc<Identity>;
}

/// How far a short message has come that needed no request to be packed.
pub(crate) enum Sent {
    Posted,
    /// It waits for others to join it, and this request ends when it has left.
    Held(RequestKey),
}

impl Engine {
    /// Enters a request in the table. If it is refused, it is the caller's to end.
    #[inline(always)]
    pub(crate) fn start(
        &mut self,
        work: Work<'_, impl Identified>,
        buffer: Buffer,
    ) -> (RequestKey, Result<()>) {
        let (kind, peer, tag) = match work {
            Work::Transfer(Direction::Put, peer, ..) => (Kind::Put, Some(peer), 0),
            Work::Transfer(Direction::Get, peer, ..) => (Kind::Get, Some(peer), 0),
            Work::Send(peer, tag, _) | Work::RevocableSend(peer, tag) => {
                (Kind::Send, Some(peer), tag)
            }
            Work::Receive(peer, tag) => (Kind::Receive(OnMatch::Fill), peer, tag),
            Work::ReceiveClaimed(_) => (Kind::Receive(OnMatch::Fill), None, 0),
            Work::Look(peer, tag, on_match, _) => (Kind::Receive(on_match), peer, tag),
        };
        let usable = self.check_buffer(&buffer, matches!(kind, Kind::Receive(_)));
        let request = self.protocol.requests.table.insert(Entry::new(
            kind,
            peer.map(|it| it.identity()),
            tag,
            buffer,
        ));
        let started = usable.and_then(|()| self.check_room(work)).and_then(|()| match work {
            Work::Transfer(direction, peer, remote, transfer) => {
                self.transfer(request, direction, peer.identity(), remote, transfer)
            }
            Work::Send(peer, _, mode) => self.send(request, peer.identity(), mode, true),
            Work::RevocableSend(peer, _) => {
                self.send(request, peer.identity(), SendMode::Standard, false)
            }
            Work::Receive(..) => self.protocol.receive(request),
            Work::ReceiveClaimed(claim) => {
                self.protocol.receive_claimed(request, MessageKey::from_number(claim))
            }
            Work::Look(.., most) => {
                self.protocol.requests.table[request].size = most;
                self.protocol.receive(request)
            }
        });
        if started.is_ok() {
            self.flush(!matches!(work, Work::Transfer(..) | Work::RevocableSend(..)));
        }
        (request, started)
    }

    /// As `start`, where a refusal is the request's outcome.
    #[inline(always)]
    pub(crate) fn start_or_fail(
        &mut self,
        work: Work<'_, impl Identified>,
        buffer: Buffer,
    ) -> RequestKey {
        let (request, started) = self.start(work, buffer);
        started.unwrap_or_else(|cause| self.protocol.requests.end(request, Some(cause)));
        request
    }

    /// A blocking send has its thread to hold it back.
    #[inline]
    fn check_room(&self, work: Work<'_, impl Identified>) -> Result<()> {
        let most = &self.protocol.requests.most_queued;
        match work {
            Work::Transfer(_, peer, ..) => most.check_room(peer.identity(), false),
            Work::Send(peer, ..) => most.check_room(peer.identity(), true),
            _ => Ok(()),
        }
    }

    #[inline]
    pub(crate) fn check_buffer(&self, buffer: &Buffer, is_written: bool) -> Result<()> {
        if buffer.region().is_some_and(|region| *region.domain() != self.device.domain) {
            let detail = "the buffer is registered in another protection domain than the worker's";
            return Err(Error::new(ErrorKind::Foreign, "transfer", detail));
        }
        if is_written { check_writable(buffer) } else { Ok(()) }
    }

    #[inline]
    pub(super) fn transfer(
        &mut self,
        request: RequestKey,
        direction: Direction,
        peer: &Identity,
        remote: &RemoteRegion,
        transfer: &TransferOptions,
    ) -> Result<()> {
        let (entry, limits) = (&mut self.protocol.requests.table[request], &self.resources.limits);
        entry.flags.set(RequestFlags::EXCLUSIVE, transfer.exclusive);
        let extra = entry.extra();
        (extra.local_id, extra.remote_id) = (transfer.local_id, transfer.remote_id);
        extra.remote = Some(remote.start.offset(transfer.displacement));
        extra.owes_notice = transfer.remote_id.is_some();
        if transfer.is_one_small_piece(direction, &entry.buffer, remote, limits)
            && open_link(&mut self.peers, peer)?.try_post_unplanned(
                request,
                &mut self.protocol,
                limits,
            )
        {
            self.protocol.tie(peer.key, request);
            return Ok(());
        }
        let entry = &mut self.protocol.requests.table[request];
        let (planner, size) = transfer.plan(direction, &entry.buffer, remote, limits)?;
        (entry.size, entry.remaining, entry.extra().planner) =
            (size, size, Some(Box::new(planner)));
        open_link(&mut self.peers, peer)?;
        self.protocol.enqueue(peer.key, request, Queue::Job);
        Ok(())
    }

    #[inline]
    fn send(
        &mut self,
        request: RequestKey,
        peer: &Identity,
        mode: SendMode,
        may_show: bool,
    ) -> Result<()> {
        let requests = &mut self.protocol.requests;
        let entry = &mut requests.table[request];
        entry.flags.set(RequestFlags::SYNCHRONOUS, mode == SendMode::Synchronous);
        entry.flags.set(RequestFlags::BUFFERED, mode == SendMode::Buffered);
        if entry.tag == ANY_TAG {
            return Err(invalid("send", "the tag is ANY_TAG, which is only for receiving"));
        }
        open_link(&mut self.peers, peer)?;
        if mode == SendMode::Buffered {
            let unattached = || {
                Error::new(ErrorKind::NoSpace, "send", "no space is attached for buffered sends")
            };
            let space = requests.space.as_mut().ok_or_else(unattached)?;
            let offset = space.take(entry.buffer.len())?;
            let place = offset..offset + entry.buffer.len();
            let copied = entry.buffer.read(0, &mut space.bytes[place.clone()]);
            copied.inspect_err(|_| space.give_back(place))?;
            entry.extra().space_offset = Some(offset);
            requests.finish(request);
        } else if may_show && entry.size > EAGER {
            let limits = &self.resources.limits;
            // A region's own key opens all of it for good. Only `shm0`, whose peers are this user's, gains by that.
            let is_mappable = |it: &&MemoryRegion| {
                limits.maps_regions
                    && it.access().contains(Access::REMOTE_READ)
                    && it.pages().is_some()
                    && !it.is_mapped_file()
            };
            let shown = entry.buffer.region().filter(is_mappable);
            let may_pin = requests.opened + entry.size <= limits.most_opened;
            // SAFETY: the entry drops this when the request ends, and has its buffer until then.
            let opening = (shown.is_none() && may_pin)
                .then(|| unsafe { entry.buffer.open(&self.device.domain) })
                .flatten();
            requests.opened += opening.as_ref().map_or(0, |_| entry.size);
            if let Some(key) = shown.or(opening.as_ref()).map(|region| region.remote_key()) {
                let source = RemoteAddress { address: entry.buffer.address(), key };
                (entry.extra().remote, entry.extra().opening) = (Some(source), opening);
            }
        }
        self.batching.note_send();
        self.protocol.enqueue(peer.key, request, Queue::Unsent);
        Ok(())
    }

    /// Sends a standard message of `len` bytes, which `fill` writes, if it takes one frame and has credit.
    #[inline(always)]
    pub(crate) fn try_send(
        &mut self,
        peer: &Arc<Identity>,
        (tag, len): (u64, usize),
        may_hold: bool,
        fill: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Option<Sent> {
        let link = working_link(&mut self.peers, peer.key)
            .filter(|link| link.phase == Phase::Open && tag != ANY_TAG)?;
        // After a failure the caller goes the long way, and meets it again.
        self.protocol.try_pack(peer.key, &mut link.endpoint, (tag, len), fill)?.ok()?;
        self.batching.note_send();
        let may_hold =
            may_hold && self.resources.limits.is_embedded && self.batching.expects_more();
        if !may_hold {
            match link.post(&mut self.protocol) {
                Ok(()) => {
                    peer.count_sent(len as u64);
                    return Some(Sent::Posted);
                }
                Err(cause) => self.fail_link(peer.key.index(), cause),
            }
        }
        let mut entry = Entry::new(Kind::Send, Some(peer), tag, Buffer::default());
        entry.size = len as u64;
        let request = self.protocol.requests.table.insert(entry);
        self.protocol.await_post(peer.key, request);
        self.flush(may_hold);
        Some(Sent::Held(request))
    }

    pub(crate) fn cancel(&mut self, request: RequestKey) -> bool {
        let is_cancelled = self.protocol.cancel(request);
        // A send that was only held is done after this.
        self.release();
        self.flush(false);
        is_cancelled
    }

    /// As `cancel`, for a request whose outcome nobody wants then.
    pub(crate) fn withdraw(&mut self, request: RequestKey) -> bool {
        if self.protocol.is_cancellable(request) {
            self.protocol.requests.disown(request, Owner::Nobody);
        }
        self.cancel(request)
    }

    /// The next id of a peer's or of any. It is an error if none is left or can come.
    #[inline]
    pub(crate) fn take_notice(&mut self, from: Option<&Identity>) -> Option<Result<Arrived>> {
        let Some(notice) = self.protocol.take_notice(PeerKey::of(from)) else {
            return self.protocol.check_source(from).err().map(Err);
        };
        self.flush(true);
        Some(Ok(notice))
    }

    /// A claimed message's bytes. Gives `None`, and asks for them, unless they are here.
    #[inline]
    pub(crate) fn take_claimed(&mut self, claim: MessageKey) -> Option<Result<Vec<u8>>> {
        let bytes = self.protocol.take_claimed(claim).transpose();
        self.flush(true);
        bytes
    }

    /// A request's oldest window that is posted.
    pub(crate) fn oldest_window_of(&self, request: RequestKey) -> Option<&PostedWindow> {
        let peer = self.protocol.requests.table.get(request)?.peer.as_ref()?;
        match self.peers.get(peer.key.index())? {
            PeerState::Linked(link) if link.peer.key == peer.key => {
                link.one_sided.oldest_window_of(request)
            }
            _ => None,
        }
    }
}
