//! A request as Java describes it.
#![allow(unsafe_code)]

use ferroverbs::raw::is_mapped_file;
use ferroverbs_transfer::binding::{Binding, OnMatch, StartOptions, Started, Work};
use ferroverbs_transfer::{
    Buffer, Direction, Id, Layout, Peer, RemoteRegion, SendMode, Strategy, TransferOptions,
};
use jni::Env;
use jni::objects::{JByteArray, JLongArray, JObjectArray};
use jni::refs::IntoAuto;

use super::heap_array::HeapArray;
use crate::convert::{Record, narrow, numbers};
use crate::failure::{Failure, Result};
use crate::handles;
use crate::records::{ABSENT, Part, optional};
use crate::region::Region;

/// A number that is not given is `ABSENT`, and a handle zero.
#[repr(C)]
pub(crate) struct Order {
    pub(crate) job: i64,
    pub(crate) mode: i64,
    /// Where Java keeps the request.
    pub(crate) slot: i64,
    /// Whether the starter takes the outcome, if there is one at once.
    pub(crate) is_prompt: i64,
    pub(crate) group: i64,
    pub(crate) tag: i64,
    pub(crate) claim: i64,
    /// The longest message that a blocking receive can hand over.
    pub(crate) longest: i64,
    pub(crate) region: i64,
    /// An offset into the region or the array. With neither, it is an address.
    pub(crate) start: i64,
    pub(crate) length: i64,
    /// For memory by its address: whether Java has mapped it from a file.
    pub(crate) maps_file: i64,
    pub(crate) local_layout: i64,
    pub(crate) remote_layout: i64,
    pub(crate) displacement: i64,
    pub(crate) strategy: i64,
    pub(crate) exclusive: i64,
    pub(crate) local_id_length: i64,
    pub(crate) remote_id_length: i64,
    pub(crate) has_remote: i64,
    pub(crate) remote: [u8; RemoteRegion::BYTES],
    pub(crate) local_id: [u8; Id::MAX_LEN],
    pub(crate) remote_id: [u8; Id::MAX_LEN],
}

/// What an order asks for. The last three have no memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Job {
    Put,
    Get,
    Send,
    RevocableSend,
    Receive,
    ReceiveClaimed,
    ReceiveWhole,
    Claim,
    Peek,
}

impl Order {
    #[inline]
    fn job(&self) -> Job {
        variant!(self.job, Job [Put, Get, Send, RevocableSend, Receive, ReceiveClaimed, ReceiveWhole, Claim])
            .unwrap_or(Job::Peek)
    }

    pub(crate) fn direction(&self) -> Direction {
        if self.job() == Job::Put { Direction::Put } else { Direction::Get }
    }

    /// Has `start` start it. `peer` is `None` for a receive from any.
    #[inline]
    pub(crate) fn start<R>(
        &self,
        peer: Option<&Peer>,
        start: impl FnOnce(Work<'_>, StartOptions) -> Result<R>,
    ) -> Result<R> {
        let (tag, group) = (self.tag as u64, optional("the group", self.group)?);
        let (remote, transfer);
        let work = match (self.job(), peer) {
            (Job::Put | Job::Get, Some(peer)) => {
                (remote, transfer) = (self.remote()?, self.transfer()?);
                Work::Transfer(self.direction(), peer, &remote, &transfer)
            }
            (Job::Send, Some(peer)) => {
                let mode = variant!(self.mode, SendMode [Synchronous, Buffered]);
                Work::Send(peer, tag, mode.unwrap_or_default())
            }
            (Job::RevocableSend, Some(peer)) => Work::RevocableSend(peer, tag),
            (Job::Receive, _) => Work::Receive(peer, tag),
            (Job::ReceiveClaimed, _) => Work::ReceiveClaimed(self.claim as u64),
            (Job::ReceiveWhole, _) => Work::Look(peer, tag, OnMatch::Whole, self.longest as u64),
            (Job::Claim, _) => Work::Look(peer, tag, OnMatch::Claim, u64::MAX),
            (Job::Peek, _) => Work::Look(peer, tag, OnMatch::Peek, u64::MAX),
            (_, None) => return Err(Failure::Argument("the request needs a peer".into())),
        };
        start(work, StartOptions { slot: self.slot as u64, group, is_prompt: self.is_prompt != 0 })
    }

    /// Starts a request whose memory is an array. A short message is copied straight to its packet.
    pub(crate) fn start_with_array(
        &self,
        (env, array): (&Env<'_>, &JByteArray<'_>),
        binding: &mut Binding<'_>,
        work: Work<'_>,
        start_options: StartOptions,
    ) -> Result<Started> {
        let (start, len) = self.range(array.len(env)?)?;
        let copy = |room: &mut [u8]| {
            HeapArray::copy_out(env, array, start, room);
            Ok(())
        };
        match binding.try_send(work, len, start_options, copy) {
            Some(started) => Ok(started),
            None => Ok(binding.start(
                work,
                HeapArray::buffer(env, array, start, len)?,
                start_options,
            )?),
        }
    }

    #[inline]
    fn range(&self, size: usize) -> Result<(usize, usize)> {
        range(self.start, self.length, size)
    }

    pub(crate) fn buffer(&self, env: &Env<'_>, array: &JByteArray<'_>) -> Result<Buffer> {
        if array.is_null() {
            return self.off_heap_buffer();
        }
        let (start, len) = self.range(array.len(env)?)?;
        HeapArray::buffer(env, array, start, len)
    }

    #[inline]
    pub(crate) fn off_heap_buffer(&self) -> Result<Buffer> {
        if let Some(held) = handles::get_optional::<Region>(self.region)? {
            let (start, len) = self.range(held.region.size())?;
            let address = held.region.address() as usize + start;
            // SAFETY: the range was just checked. The request holds the region, and Java the buffer that it
            // registers, and a request that writes is refused unless the region is writable.
            Ok(unsafe { Buffer::from_raw(address as *mut u8, len, Some(held)) })
        } else {
            // SAFETY: the promise to `Exchange::at`.
            unsafe { by_address(self.start, self.length, self.maps_file) }
        }
    }

    #[inline]
    pub(crate) fn remote(&self) -> Result<RemoteRegion> {
        Ok(if self.has_remote == 0 {
            RemoteRegion::default()
        } else {
            RemoteRegion::from_bytes(&self.remote)?
        })
    }

    #[inline]
    pub(crate) fn transfer(&self) -> Result<TransferOptions> {
        let mut it = TransferOptions::new().at(narrow("the displacement", self.displacement)?);
        if self.local_id_length != ABSENT {
            it = it.local_id(Id::new(&self.local_id[..self.local_id_length as usize])?);
        }
        if self.remote_id_length != ABSENT {
            it = it.remote_id(Id::new(&self.remote_id[..self.remote_id_length as usize])?);
        }
        if let Some(layout) = handles::get_optional::<Layout>(self.local_layout)? {
            it = it.local_layout(Layout::clone(&layout));
        }
        if let Some(layout) = handles::get_optional::<Layout>(self.remote_layout)? {
            it = it.remote_layout(Layout::clone(&layout));
        }
        if let Some(strategy) = variant!(self.strategy, Strategy [Lists, Blocks, Sieve]) {
            it = it.strategy(strategy);
        }
        Ok(if self.exclusive == 0 { it } else { it.exclusive() })
    }
}

#[inline]
fn range(start: i64, length: i64, size: usize) -> Result<(usize, usize)> {
    let (start, len): (usize, usize) =
        (narrow("the offset", start)?, narrow("the length", length)?);
    let complaint = || format!("{len} bytes from offset {start} pass the memory's end at {size}");
    (start + len <= size).then_some((start, len)).ok_or_else(|| Failure::Argument(complaint()))
}

/// # Safety
/// The range is valid, and writable if need be, until its request's report.
#[inline]
unsafe fn by_address(start: i64, length: i64, maps_file: i64) -> Result<Buffer> {
    let (start, len @ 1..) = range(start, length, usize::MAX)? else {
        return Ok(Buffer::default());
    };
    let address = start as *mut u8;
    // SAFETY: the caller's promise.
    Ok(unsafe {
        match maps_file != 0 || is_mapped_file(address, len) {
            true => Buffer::from_raw_mapping(address, len),
            false => Buffer::from_raw(address, len, None),
        }
    })
}

/// Makes one buffer of part records, and their arrays.
///
/// # Safety
/// As for `by_address`, for each part that has no array.
pub(crate) unsafe fn gather(
    env: &mut Env<'_>,
    records: &JLongArray<'_>,
    arrays: &JObjectArray<'_, JByteArray<'_>>,
) -> Result<Buffer> {
    let records = numbers(env, records)?;
    let buffer = |(index, Part { start, length, maps_file })| {
        let array = arrays.get_element(env, index)?.auto();
        if array.is_null() {
            // SAFETY: the caller's promise.
            return unsafe { by_address(start, length, maps_file) };
        }
        let (start, len) = range(start, length, array.len(env)?)?;
        HeapArray::buffer(env, &array, start, len)
    };
    let parts = records.chunks(Part::FIELDS.len()).map(Part::from_numbers).enumerate();
    Result::<Vec<_>>::from_iter(parts.map(buffer)).map(Buffer::gather)
}
