//! A request as Java describes it.
#![allow(unsafe_code)]

use ferroverbs_transfer::{
    Buffer, Direction, Id, Layout, Mode, Operation, RemoteRegion, Strategy, Transfer,
};
use jni::Env;
use jni::objects::JByteArray;

use super::heap_array::HeapArray;
use crate::convert::narrow;
use crate::failure::{Failure, Result};
use crate::handles;
use crate::records::{ABSENT, optional};
use crate::resources::Region;

/// A number that is not given is `ABSENT`, and a handle zero.
#[repr(C)]
pub(crate) struct Order {
    pub(crate) operation: i64,
    pub(crate) mode: i64,
    /// Where Java keeps the request.
    pub(crate) slot: i64,
    pub(crate) group: i64,
    pub(crate) tag: i64,
    pub(crate) claim: i64,
    pub(crate) region: i64,
    /// An offset into the region or the array. With neither, it is an address.
    pub(crate) start: i64,
    pub(crate) length: i64,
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

/// What an order asks for.
pub(crate) enum Work {
    Transfer(Direction),
    Send(Mode),
    Receive,
}

/// The variant that Java knows by this number.
macro_rules! variant {
    ($code:expr, $type:ident [$($name:ident),+]) => {
        [$($type::$name),+].into_iter().find(|it| *it as i64 == $code)
    };
}

impl Order {
    /// # Safety
    /// `address` is that of an order, which does not change while the reference lives. If the order has
    /// its memory by address, that is valid, and writable if need be, until the request has been polled.
    #[inline]
    pub(crate) unsafe fn at<'a>(address: i64) -> &'a Self {
        // SAFETY: the caller's promise.
        unsafe { &*(address as *const Self) }
    }

    #[inline]
    pub(crate) fn work(&self) -> Work {
        match variant!(self.operation, Operation [Put, Get, Send]) {
            Some(Operation::Put) => Work::Transfer(Direction::Put),
            Some(Operation::Get) => Work::Transfer(Direction::Get),
            Some(_) => {
                Work::Send(variant!(self.mode, Mode [Synchronous, Buffered]).unwrap_or_default())
            }
            None => Work::Receive,
        }
    }

    #[inline]
    pub(crate) fn buffer(&self, env: &Env<'_>, array: &JByteArray<'_>) -> Result<Buffer> {
        let (start, len): (usize, usize) =
            (narrow("the offset", self.start)?, narrow("the length", self.length)?);
        let fits = |size: usize| {
            let complaint =
                || format!("{len} bytes from offset {start} pass the memory's end at {size}");
            (start + len <= size).then_some(()).ok_or_else(|| Failure::Argument(complaint()))
        };
        if let Some(held) = handles::get_optional::<Region>(self.region)? {
            fits(held.region.size())?;
            let address = held.region.address() as usize + start;
            // SAFETY: the range was just checked. The request holds the region, and Java the buffer that it
            // registers, and a request that writes is refused unless the region is writable.
            Ok(unsafe { Buffer::from_raw(address as *mut u8, len, Some(held)) })
        } else if !array.is_null() {
            fits(array.len(env)?)?;
            HeapArray::buffer(env, array, start, len)
        } else if len == 0 {
            Ok(Buffer::default())
        } else {
            // SAFETY: the promise to `at`.
            Ok(unsafe { Buffer::from_raw(start as *mut u8, len, None) })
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
    pub(crate) fn transfer(&self) -> Result<Transfer> {
        let id = |len, bytes: &[u8]| {
            (len != ABSENT).then(|| Id::new(&bytes[..len as usize])).transpose()
        };
        let layout =
            |handle| handles::get_optional::<Layout>(handle).map(|it| it.as_deref().cloned());
        let mut it = Transfer::new().at(narrow("the displacement", self.displacement)?);
        it = id(self.local_id_length, &self.local_id)?.into_iter().fold(it, Transfer::local_id);
        it = id(self.remote_id_length, &self.remote_id)?.into_iter().fold(it, Transfer::remote_id);
        it = layout(self.local_layout)?.into_iter().fold(it, Transfer::local_layout);
        it = layout(self.remote_layout)?.into_iter().fold(it, Transfer::remote_layout);
        it = variant!(self.strategy, Strategy [Lists, Blocks, Sieve])
            .into_iter()
            .fold(it, Transfer::strategy);
        Ok(if self.exclusive == 0 { it } else { it.exclusive() })
    }

    #[inline]
    pub(crate) fn group(&self) -> Result<Option<u32>> {
        optional("the group", self.group)
    }
}
