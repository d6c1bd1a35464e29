//! Starts and polls the transfer layer's requests, without the cost of a JNI environment.
//!
//! Every `order` and `into` is the address of a block that the Java worker keeps, with room for what is
//! asked for, and uses only under the lock that it holds now.
#![allow(unsafe_code)]

use std::time::Duration;

use ferroverbs_transfer::Peer;
use jni::EnvUnowned;
use jni::objects::JClass;

use super::fast_path::{FAILED, catch, fail_with};
use crate::bindings::io::ferroverbs::internal::{FastTransfersAPI, FastTransfersNativeInterface};
use crate::failure::{Failure, Result};
use crate::transfer::{HeldWorker, Order, Reporter, on, on_source};

const QUIET: i32 = FAILED - 1;

#[inline]
fn run<T: From<i32>>(call: impl FnOnce() -> Result<T>) -> T {
    catch(|| call().unwrap_or_else(|cause| fail_with(|| cause).into()))
}

impl FastTransfersNativeInterface for FastTransfersAPI {
    type Error = Failure;

    fn start<'local>(
        _: EnvUnowned<'local>,
        _: JClass<'local>,
        worker: i64,
        peer: i64,
        order: i64,
    ) -> i64 {
        // SAFETY: see above. Java keeps a request's direct memory until the request has been polled.
        let order = unsafe { Order::at(order) };
        run(|| order.start(worker, peer, order.off_heap_buffer()?))
    }

    fn poll<'local>(
        _: EnvUnowned<'local>,
        _: JClass<'local>,
        worker: i64,
        into: i64,
        most: i32,
    ) -> i32 {
        let poll = |held: &HeldWorker| {
            let mut outcomes = held.outcomes.lock();
            let busy = held.worker.poll(&mut outcomes, most as usize);
            let count = outcomes.len() as i32;
            if count == 0 {
                return Ok(if busy { 0 } else { QUIET });
            }
            let mut reporter = held.reporter.lock();
            for (index, outcome) in outcomes.drain(..).enumerate() {
                // SAFETY: see above.
                unsafe { Reporter::store(into, index, reporter.finished(outcome)?) };
            }
            Ok(count)
        };
        run(|| on(worker, poll))
    }

    fn probe<'local>(
        _: EnvUnowned<'local>,
        _: JClass<'local>,
        worker: i64,
        peer: i64,
        into: i64,
        most: i32,
    ) -> i32 {
        const NOW: Option<Duration> = Some(Duration::ZERO);
        let probe = |held: &HeldWorker, peer: Option<&Peer>| {
            for count in 0..most {
                let notice =
                    match peer.map_or_else(|| held.worker.probe(NOW), |peer| peer.probe(NOW)) {
                        Ok(Some(notice)) => notice,
                        // A source that has ended says so again on the next call.
                        Err(cause) if count == 0 => return Err(cause.into()),
                        _ => return Ok(count),
                    };
                let arrival = held.reporter.lock().arrival(notice)?;
                // SAFETY: see above.
                unsafe { Reporter::store(into, count as usize, arrival) };
            }
            Ok(most)
        };
        run(|| on_source(worker, peer, probe))
    }
}
