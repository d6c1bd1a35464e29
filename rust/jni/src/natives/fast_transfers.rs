//! Starts the transfer layer's requests and waits for them, without the cost of a JNI environment.
//!
//! Every `exchange` is the address of one that the calling thread has borrowed. Java keeps a request's
//! direct memory until it has that request's report.
#![allow(unsafe_code)]

use ferroverbs_transfer::binding::Step;
use jni::EnvUnowned;
use jni::objects::JClass;

use super::fast_path::{catch, fail_with};
use crate::bindings::io::ferroverbs::internal::{FastTransfersAPI, FastTransfersNativeInterface};
use crate::failure::{Failure, Result};
use crate::handles;
use crate::transfer::{BoundWorker, Exchange, on, on_source, timeout};

/// # Safety
/// `exchange` is as the module describes.
#[inline]
unsafe fn run<T: From<i32>>(exchange: i64, call: impl FnOnce(&mut Exchange) -> Result<T>) -> T {
    // SAFETY: the caller's promise.
    let exchange = &mut unsafe { Exchange::at(exchange) };
    catch(|| call(exchange).unwrap_or_else(|cause| fail_with(|| cause).into()))
}

impl FastTransfersNativeInterface for FastTransfersAPI {
    type Error = Failure;

    fn start<'local>(
        _: EnvUnowned<'local>,
        _: JClass<'local>,
        worker: i64,
        peer: i64,
        exchange: i64,
    ) -> i64 {
        let start = |exchange: &mut Exchange| {
            let order = exchange.order();
            let buffer = order.off_heap_buffer()?;
            let started = on_source(worker, peer, |worker, peer| {
                order.start(peer, |work, start_options| {
                    Ok(exchange.bind(worker).start(work, buffer, start_options)?)
                })
            })?;
            exchange.give_start(started)
        };
        // SAFETY: see above.
        unsafe { run(exchange, start) }
    }

    fn collect<'local>(
        _: EnvUnowned<'local>,
        _: JClass<'local>,
        worker: i64,
        what: i32,
        exchange: i64,
    ) -> i32 {
        let collect =
            |it: &mut Exchange| on(worker, |held: &BoundWorker| it.collect(&held.worker, what));
        // SAFETY: see above.
        unsafe { run(exchange, collect) }
    }

    fn advance<'local>(
        _: EnvUnowned<'local>,
        _: JClass<'local>,
        worker: i64,
        nanos: i64,
        exchange: i64,
    ) -> i32 {
        let advance = |exchange: &mut Exchange| match exchange.step() {
            Step::Sleep => exchange.advance(&*handles::get(worker)?, timeout(nanos)),
            _ => on(worker, |held| exchange.advance(held, timeout(nanos))),
        };
        // SAFETY: see above.
        unsafe { run(exchange, advance) }
    }

    fn probe<'local>(
        _: EnvUnowned<'local>,
        _: JClass<'local>,
        worker: i64,
        peer: i64,
        most: i32,
        drives: bool,
        exchange: i64,
    ) -> i32 {
        let probe = |exchange: &mut Exchange| {
            on_source(worker, peer, |worker, peer| {
                let binding = &mut exchange.bind(worker);
                if drives {
                    binding.progress();
                }
                exchange.probe(binding, peer, most as usize)
            })
        };
        // SAFETY: see above.
        unsafe { run(exchange, probe) }
    }
}
