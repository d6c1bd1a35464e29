//! What a worker tells Java, in structs that Java reads in place.

use ferroverbs_transfer::binding::{self, Report};
use ferroverbs_transfer::{Details, Error, Id, Window};

use crate::convert::Record;
use crate::failure::Result;
use crate::handles;
use crate::records::{self, ABSENT, or_absent};

/// Which peer. A key of zero is none. The handle is zero if the caller's table of peers has it.
#[repr(C)]
pub(crate) struct Name {
    pub(crate) key: i64,
    pub(crate) handle: i64,
}

#[repr(C)]
pub(crate) struct Finished {
    pub(crate) peer: Name,
    pub(crate) slot: i64,
    pub(crate) request: i64,
    pub(crate) length: i64,
    pub(crate) tag: i64,
    pub(crate) claim: i64,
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

impl Name {
    #[inline]
    pub(crate) fn new(name: binding::Name) -> Result<Self> {
        Ok(Self { key: name.key.0 as i64, handle: name.fresh.map_or(Ok(0), handles::insert)? })
    }
}

impl Finished {
    #[inline]
    pub(super) fn new(report: Report) -> Result<Self> {
        Ok(Self {
            peer: Name::new(report.peer)?,
            slot: report.slot as i64,
            request: report.request as i64,
            length: report.len as i64,
            tag: report.tag as i64,
            claim: report.claim as i64,
            failure: failure(report.error)?,
        })
    }
}

impl Arrival {
    #[inline]
    pub(super) fn new(
        binding::Arrival { kind, id: bytes, peer, error }: binding::Arrival,
    ) -> Result<Self> {
        let mut id = [0; Id::MAX_LEN];
        id[..bytes.len()].copy_from_slice(&bytes);
        let (peer, failure) = (Name::new(peer)?, failure(error)?);
        Ok(Self { peer, kind: kind as i64, failure, id_length: bytes.len() as i64, id })
    }
}

#[inline]
pub(crate) fn failure(error: Option<Error>) -> Result<i64> {
    error.map_or(Ok(0), handles::insert)
}

/// The request's numbers, then one for each byte of its two ids, then those of its window if it has one.
pub(crate) fn details(details: Details) -> Result<Vec<i64>> {
    let ids = [details.local_id, details.remote_id];
    let [local_id_length, remote_id_length] = ids.map(|id| id.map_or(ABSENT, |id| id.len() as i64));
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
        local_id_length,
        remote_id_length,
    };
    let mut numbers = own.numbers();
    numbers.extend(ids.iter().flatten().flat_map(|id| id.iter()).map(|byte| i64::from(*byte)));
    numbers.extend(details.window.map(window).transpose()?.iter().flat_map(Record::numbers));
    Ok(numbers)
}

/// Java keeps the window by its handle, to replay its blocks.
pub(crate) fn window(window: Window) -> Result<records::Window> {
    Ok(records::Window {
        strategy: window.strategy as i64,
        remote_offset: window.remote_offset as i64,
        span: window.span as i64,
        wanted_start: window.wanted.start as i64,
        wanted_end: window.wanted.end as i64,
        requests: window.requests.into(),
        staged: window.staged.into(),
        handle: handles::insert(window)?,
    })
}
