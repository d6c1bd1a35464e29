//! Issues this side's requests, and completes them as the peer finishes them.

use std::sync::atomic::Ordering::Acquire;
use std::sync::atomic::fence;

use zerocopy::IntoBytes;

use super::direct::{PeerRegion, PeerRegions};
use super::link::LinkError;
use super::ring::{Consumer, Corrupt, FRAGMENT, Header, Producer};
use super::segment::{Lane, SLOT_PAYLOAD, SLOTS, SideState};
use crate::os::Span;
use crate::provider::software::engine::{
    Issued, Keys, Request, SimpleRequest, Violation, WorkQueues,
};
use crate::types::{Access, Opcode, RemoteAddress, SendFlags, Status};

/// Bits of a header's flags. `PLACED` marks a write whose bytes went directly.
pub(super) const SOLICITED: u8 = 1;
pub(super) const PLACED: u8 = 2;

/// Above this size, a direct copy is worth waiting for the ring to drain.
const WORTH_WAITING: usize = 8 << 10;

const UNUSABLE_MEMORY: LinkError = LinkError::Own(Status::LocalProtectionError);

pub(super) struct Requester {
    requests: Producer,
    responses: Consumer,
    pub(super) regions: PeerRegions,
    /// How many of its frames the peer is known to have consumed.
    acknowledged: u64,
}

/// How far a request got.
enum Progress {
    Blocked,
    Partial,
    Issued,
    Done,
}

impl Requester {
    pub(super) fn new(requests: Lane, responses: Lane) -> Self {
        Self {
            requests: Producer::new(requests),
            responses: Consumer::new(responses),
            regions: PeerRegions::default(),
            acknowledged: 0,
        }
    }

    pub(super) fn published(&self) -> u64 {
        self.requests.produced()
    }

    pub(super) fn holds_bulk_pages(&self) -> bool {
        self.requests.holds_bulk_pages()
    }

    /// Returns a number that grows as the peer works on this side's requests.
    pub(super) fn tick(&mut self, queues: &mut WorkQueues) -> Result<u64, LinkError> {
        self.settle(queues, true)?;
        self.requests.release_if_idle()?;
        Ok(self.requests.consumed()? + self.responses.consumed())
    }

    pub(super) fn learn(&mut self, consumed: u64) -> Result<(), Corrupt> {
        self.requests.learn(consumed).map(|known| self.acknowledged = known)
    }

    /// Whether the oldest request is known to be finished.
    pub(super) fn can_settle(&self, queues: &mut WorkQueues) -> bool {
        queues.sends.oldest().is_some_and(|oldest| oldest.mark <= self.acknowledged)
    }

    /// Completes what the peer has finished. Unless `thorough`, it asks only if that would show, since
    /// asking makes the peer's next acknowledgement slower.
    pub(super) fn settle(
        &mut self,
        queues: &mut WorkQueues,
        thorough: bool,
    ) -> Result<bool, LinkError> {
        if queues.sends.in_flight() > 0 && (thorough || queues.sends.awaits_peer()) {
            // Read before the responses, so that every response that it covers is seen below.
            self.acknowledged = self.requests.consumed()?;
        }
        let mut moved = false;
        for _ in 0..SLOTS + queues.sends.in_flight() {
            let Some(oldest) = queues.sends.oldest() else { break };
            if oldest.opcode.fetches() {
                if !self.take_response(queues)? {
                    break;
                }
            } else if oldest.mark <= self.acknowledged {
                queues.retire(Status::Success);
            } else {
                break;
            }
            moved = true;
        }
        queues.sends.due_failure().map_or(Ok(moved), |status| Err(LinkError::Own(status)))
    }

    /// Gives the oldest request the next part of its response, and returns whether that had come.
    #[inline(never)]
    fn take_response(&mut self, queues: &mut WorkQueues) -> Result<bool, LinkError> {
        let (Some(oldest), Some((_, payload))) = (queues.sends.oldest(), self.responses.peek()?)
        else {
            return Ok(false);
        };
        if payload.len() > oldest.len - oldest.moved {
            return Err(LinkError::Corrupt);
        }
        oldest.scatter(&mut queues.keys, payload).map_err(|_| UNUSABLE_MEMORY)?;
        self.responses.advance();
        self.responses.acknowledge();
        if oldest.moved == oldest.len {
            queues.retire(Status::Success);
        }
        Ok(true)
    }

    /// `consumed` is how many of the peer's frames this side has consumed.
    pub(super) fn issue_directly(
        &mut self,
        request: &SimpleRequest<'_>,
        direct: Access,
        consumed: u64,
    ) -> Option<Issued> {
        let (&SimpleRequest { opcode, remote, .. }, payload) =
            (request, request.payload.in_memory()?);
        let len = payload.len();
        if len > WORTH_WAITING {
            return None;
        } else if opcode == Opcode::Write
            && (request.is_alone || self.acknowledged == self.requests.produced())
            && direct.contains(Access::REMOTE_WRITE)
            && let Some((_, target)) = self.regions.find(remote, len, Access::REMOTE_WRITE)
        {
            target.place(payload).ok()?;
            return Some(if request.is_alone { Issued::Done } else { Issued::Pending { mark: 0 } });
        }
        if len > SLOT_PAYLOAD {
            self.requests.end_burst();
        }
        let remote =
            if opcode.is_send() { RemoteAddress { address: consumed, key: 0 } } else { remote };
        let header =
            header(opcode, request.solicited, request.rnr_retry, len, request.immediate, remote);
        let pushed = self.requests.push(
            header,
            len,
            #[inline(always)]
            |room| room.copy_from(payload).map_err(|_| Corrupt),
        );
        pushed.ok()?.then(|| Issued::Pending { mark: self.requests.produced() })
    }

    pub(super) fn begin_list(&mut self, count: usize) -> Result<(), Corrupt> {
        if self.requests.produced() + count as u64 > self.acknowledged + SLOTS as u64 {
            self.acknowledged = self.requests.consumed()?;
        }
        self.requests.begin_burst(count);
        Ok(())
    }

    /// Shows the peer the requests of a list that were issued directly.
    pub(super) fn end_list(&mut self) {
        self.requests.end_burst();
    }

    /// Issues what it can, up to one ring's worth.
    #[inline(never)]
    pub(super) fn issue(
        &mut self,
        queues: &mut WorkQueues,
        peer: &SideState,
    ) -> Result<bool, LinkError> {
        let mut moved = false;
        for _ in 0..SLOTS {
            let (alone, rnr_retry) = (queues.sends.in_flight() == 0, queues.negotiated.rnr_retry);
            let Some(request) = queues.sends.next() else { break };
            match self.step(request, &mut queues.keys, peer, alone, rnr_retry) {
                Ok(Progress::Blocked) => break,
                Ok(Progress::Partial) => {}
                Ok(Progress::Issued) => queues.sends.mark_issued(),
                Ok(Progress::Done) => queues.retire(Status::Success),
                Err(LinkError::Own(status)) => queues.sends.mark_failed(status),
                Err(error) => return Err(error),
            }
            moved = true;
        }
        queues.sends.due_failure().map_or(Ok(moved), |status| Err(LinkError::Own(status)))
    }

    /// A request may go directly only when it is `alone`, or it would overtake those in the ring.
    fn step(
        &mut self,
        request: &mut Request,
        keys: &mut Keys,
        peer: &SideState,
        alone: bool,
        rnr_retry: u8,
    ) -> Result<Progress, LinkError> {
        let Request { opcode, len, immediate, remote, .. } = *request;
        let solicited = request.flags.contains(SendFlags::SOLICITED);
        let mut header = header(opcode, solicited, rnr_retry, len, immediate, remote);
        let (starting, needed) = (request.moved == 0, request.opcode.remote_access());
        if starting && (request.len > FRAGMENT || request.opcode.fetches()) {
            request.check(keys).map_err(|_| UNUSABLE_MEMORY)?;
        }
        if starting
            && peer.direct_access().intersects(needed)
            && let Some((region, target)) = self.regions.find(request.remote, request.len, needed)
        {
            if !alone && request.len > WORTH_WAITING {
                return Ok(Progress::Blocked);
            }
            if alone && copy_directly(request, keys, region, target)? {
                // A peer that has ended the connection may have reused the memory during the copy.
                fence(Acquire);
                if opcode == Opcode::Read && !peer.direct_access().contains(needed) {
                    return Err(LinkError::Own(Status::RetriesExceeded));
                }
                if !request.opcode.has_immediate() {
                    return Ok(Progress::Done);
                }
                header.flags |= PLACED;
            }
        }
        // Its bytes went directly, and the ring then had no room to say so.
        if !starting && request.moved == request.len {
            header.flags |= PLACED;
        }
        self.push(request, keys, header)
    }

    fn push(
        &mut self,
        request: &mut Request,
        keys: &mut Keys,
        header: Header,
    ) -> Result<Progress, LinkError> {
        let pushed = if request.opcode.fetches() {
            let mut operands = request.operands;
            let operands = Span::of(operands.as_mut_bytes());
            self.requests.push(header, operands.len(), |room| {
                room.copy_from(operands).map_err(|_| LinkError::Corrupt)
            })?
        } else {
            let len = FRAGMENT.min(request.len - request.moved);
            self.requests
                .push(header, len, |room| request.gather(keys, room).map_err(|_| UNUSABLE_MEMORY))?
        };
        request.mark = self.requests.produced();
        Ok(match (pushed, request.opcode.fetches() || request.moved == request.len) {
            (false, _) => Progress::Blocked,
            (true, false) => Progress::Partial,
            (true, true) => Progress::Issued,
        })
    }
}

fn header(
    opcode: Opcode,
    solicited: bool,
    rnr_retry: u8,
    total: usize,
    immediate: u32,
    remote: RemoteAddress,
) -> Header {
    Header {
        opcode: opcode.code() as u8,
        flags: if solicited { SOLICITED } else { 0 },
        rnr_retry: rnr_retry.into(),
        total: total as u32,
        immediate,
        key: remote.key,
        address: remote.address,
        ..Header::default()
    }
}

/// Returns `false` if the request is one for the peer to refuse.
fn copy_directly(
    request: &mut Request,
    keys: &mut Keys,
    region: &PeerRegion,
    target: Span<'_>,
) -> Result<bool, LinkError> {
    let copied: Result<(), Violation> = match request.opcode {
        Opcode::Read => request.scatter(keys, target),
        opcode if opcode.is_atomic() && !target.is_aligned_word() => return Ok(false),
        opcode if opcode.is_atomic() => {
            let operated = target.operate(|word| opcode.apply(word, request.operands));
            request
                .scatter(keys, Span::of(operated.map_err(|_| LinkError::Corrupt)?.as_mut_bytes()))
        }
        _ => {
            target.fault_in();
            request.place(keys, target)
        }
    };
    copied.map_err(|_| UNUSABLE_MEMORY)?;
    // A target that watches its memory may close it the moment that a write lands.
    let stale = request.opcode.fetches() && !region.is_live();
    if stale { Err(LinkError::Own(Status::RemoteAccessError)) } else { Ok(true) }
}
