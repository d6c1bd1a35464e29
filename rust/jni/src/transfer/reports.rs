//! What a worker tells Java, in structs that Java reads in place.
#![allow(unsafe_code)]

use ferroverbs_transfer::{
    self as transfer, Claim, Details, Error, Id, Notice, Outcome, Peer, Window,
};

use super::HeldClaim;
use crate::failure::Result;
use crate::handles;
use crate::records::{self, ABSENT, or_absent};

/// Which peer. An id of zero is none. The handle is zero unless Java has another peer at that index.
#[derive(Default)]
#[repr(C)]
pub(crate) struct Name {
    pub(crate) id: i64,
    pub(crate) index: i64,
    pub(crate) handle: i64,
}

#[repr(C)]
pub(crate) struct Finished {
    pub(crate) peer: Name,
    pub(crate) slot: i64,
    pub(crate) length: i64,
    pub(crate) tag: i64,
    pub(crate) failure: i64,
}

#[repr(C)]
pub(crate) struct Arrival {
    pub(crate) peer: Name,
    pub(crate) kind: i64,
    pub(crate) failure: i64,
    pub(crate) id_length: i64,
    pub(crate) id: [u8; Id::MAX_LEN],
}

#[repr(C)]
pub(crate) struct Envelope {
    pub(crate) peer: Name,
    pub(crate) length: i64,
    pub(crate) tag: i64,
    pub(crate) claim: i64,
}

/// Fills those structs. It knows the id of the peer that Java has at each index.
#[derive(Default)]
pub(crate) struct Reporter(Vec<u64>);

impl Reporter {
    /// # Safety
    /// `into` is the aligned address of more than `index` structs of that type, which nothing else uses.
    #[inline]
    pub(crate) unsafe fn store<T>(into: i64, index: usize, report: T) {
        // SAFETY: the caller's promise.
        unsafe { (into as *mut T).add(index).write(report) }
    }

    #[inline]
    pub(crate) fn name(&mut self, peer: Option<Peer>) -> Result<Name> {
        let Some(peer) = peer else { return Ok(Name::default()) };
        let (id, index) = (peer.id(), peer.index());
        self.0.resize(self.0.len().max(index + 1), 0);
        let handle = if self.0[index] == id { 0 } else { handles::insert(peer)? };
        self.0[index] = id;
        Ok(Name { id: id as i64, index: index as i64, handle })
    }

    #[inline]
    pub(crate) fn finished(&mut self, outcome: Outcome) -> Result<Finished> {
        let (done, error) = match outcome {
            Ok(completion) => (completion, None),
            Err(failed) => (failed.completion, Some(failed.error)),
        };
        Ok(Finished {
            peer: self.name(done.peer)?,
            slot: done.attachment as i64,
            length: done.len as i64,
            tag: done.tag as i64,
            failure: Self::failure(error)?,
        })
    }

    #[inline]
    pub(crate) fn arrival(&mut self, notice: Notice) -> Result<Arrival> {
        let mut id = [0; Id::MAX_LEN];
        id[..notice.id.len()].copy_from_slice(&notice.id);
        Ok(Arrival {
            peer: self.name(Some(notice.peer))?,
            kind: notice.kind as i64,
            failure: Self::failure(notice.error)?,
            id_length: notice.id.len() as i64,
            id,
        })
    }

    pub(crate) fn envelope(
        &mut self,
        seen: transfer::Envelope,
        claim: Option<Claim>,
    ) -> Result<Envelope> {
        Ok(Envelope {
            peer: self.name(Some(seen.peer))?,
            length: seen.len as i64,
            tag: seen.tag as i64,
            claim: claim.map_or(Ok(0), |claim| handles::insert(HeldClaim(Some(claim).into())))?,
        })
    }

    #[inline]
    pub(crate) fn failure(error: Option<Error>) -> Result<i64> {
        error.map_or(Ok(0), handles::insert)
    }

    /// The request's numbers, followed by those of its window if it has one.
    pub(crate) fn details(details: &Details) -> Vec<i64> {
        use crate::convert::Record;

        let number = |value: Option<u64>| value.map_or(ABSENT, |value| value as i64);
        let own = records::Detail {
            tag: details.tag as i64,
            operation: details.operation as i64,
            state: details.state as i64,
            flags: details.flags.bits().into(),
            completed_by: details.completed_by as i64,
            size: details.size as i64,
            remaining: details.remaining as i64,
            wire_bytes: details.wire_bytes as i64,
            group: or_absent(details.group),
            local_address: details.local_address as i64,
            remote_address: number(details.remote_address),
            completions_owed: details.completions_owed.into(),
            report: details.report.map_or(ABSENT, |report| report as i64),
            work_id: details.work_id as i64,
            staging_address: number(details.staging_address),
            space_offset: number(details.message.and_then(|status| status.offset)),
            message_bits: details.message.map_or(0, |status| status.bits().into()),
        };
        [own.numbers(), details.window.iter().flat_map(|it| window(it).numbers()).collect()]
            .concat()
    }
}

pub(crate) fn window(window: &Window) -> records::Window {
    records::Window {
        strategy: window.strategy as i64,
        remote_offset: window.remote_offset as i64,
        span: window.span as i64,
        wanted_start: window.wanted.start as i64,
        wanted_end: window.wanted.end as i64,
        requests: window.requests.into(),
        staged: window.staged.into(),
    }
}
