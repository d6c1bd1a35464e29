//! Reads and writes streams, and selects, without the cost of a JNI environment.
//!
//! Every address is that of direct memory, which Java keeps for the length that comes with it until the call
//! returns. Other Java threads may change it meanwhile.
#![allow(unsafe_code)]

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ferroverbs::raw;
use ferroverbs_transfer::stream::Stream;
use jni::EnvUnowned;
use jni::objects::JClass;

use super::fast_path::{catch, fail_with};
use crate::bindings::io::ferroverbs::internal::{FastStreamsAPI, FastStreamsNativeInterface};
use crate::failure::{Failure, Result};
use crate::handles::{self, Resource};
use crate::resources::BoundSelector;
use crate::transfer::timeout;

/// There is no byte to read, no room to write, or nothing selected.
pub(crate) const WOULD_BLOCK: i32 = -2;

/// Runs a read or a write, and gives its count.
#[inline]
pub(super) fn moved(
    stream: i64,
    call: impl FnOnce(&Stream) -> ferroverbs::Result<Option<usize>>,
) -> Result<i32> {
    let count = handles::with(stream, call).ok_or(Failure::Closed(Stream::NAME))??;
    Ok(count.map_or(WOULD_BLOCK, |it| it as i32))
}

#[inline]
fn run(call: impl FnOnce() -> Result<i32>) -> i32 {
    catch(|| call().unwrap_or_else(|cause| fail_with(|| cause)))
}

impl FastStreamsNativeInterface for FastStreamsAPI {
    type Error = Failure;

    fn read<'local>(
        _: EnvUnowned<'local>,
        _: JClass<'local>,
        stream: i64,
        address: i64,
        length: i32,
        maps_file: bool,
    ) -> i32 {
        let take = |at: usize, bytes: &[u8]| {
            let to = (address as usize + at) as *mut u8;
            // SAFETY: see above. The pieces lie within the length.
            unsafe {
                if maps_file {
                    return raw::write_mapped(to, bytes);
                }
                raw::copy(bytes.as_ptr(), to, bytes.len());
            }
            Ok(())
        };
        run(|| moved(stream, |it| it.read_with(length as usize, take)))
    }

    fn write<'local>(
        _: EnvUnowned<'local>,
        _: JClass<'local>,
        stream: i64,
        address: i64,
        length: i32,
        maps_file: bool,
        has_more: bool,
    ) -> i32 {
        let fill = |at: usize, room: &mut [u8]| {
            let from = (address as usize + at) as *const u8;
            // SAFETY: see above. The pieces lie within the length.
            unsafe {
                if maps_file {
                    return raw::read_mapped(from, room);
                }
                raw::copy(from, room.as_mut_ptr(), room.len());
            }
            Ok(())
        };
        run(|| moved(stream, |it| it.write_with(length as usize, has_more, fill)))
    }

    fn select<'local>(
        _: EnvUnowned<'local>,
        _: JClass<'local>,
        selector: i64,
        nanos: i64,
        will_park: bool,
        address: i64,
        most: i32,
    ) -> i32 {
        run(|| {
            let held = handles::get::<BoundSelector>(selector)?;
            let (selector, events) = (&held.0, &mut *held.1.lock());
            if !will_park {
                selector.select(events, timeout(nanos))?;
            } else if !selector.select_or_arm(events) {
                return Ok(WOULD_BLOCK);
            }
            // SAFETY: see above. It is aligned, and has two words for each of `most` events.
            let words = unsafe {
                std::slice::from_raw_parts(address as *const [AtomicU64; 2], most as usize)
            };
            for ([token, ready], event) in words.iter().zip(&*events) {
                token.store(event.token, Relaxed);
                ready.store(event.ready.bits().into(), Relaxed);
            }
            Ok(most.min(events.len() as i32))
        })
    }
}
