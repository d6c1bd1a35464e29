//! Starts, explains, cancels and inspects the transfer layer's requests, and takes claimed messages.
//!
//! Every `exchange` is the address of one that the calling thread has borrowed. Java keeps a request's
//! direct memory until it has that request's report.
#![allow(unsafe_code)]

use ferroverbs_transfer::Peer;
use ferroverbs_transfer::binding::Topic;
use jni::Env;
use jni::objects::{JByteArray, JClass, JLongArray, JObjectArray};
use zerocopy::transmute_ref;

use crate::bindings::io::ferroverbs::internal::{NativeRequestsAPI, NativeRequestsNativeInterface};
use crate::convert::longs;
use crate::failure::{Failure, Result};
use crate::handles;
use crate::transfer::{BoundWorker, Cancellation, Exchange, gather, on, on_source, reports};

impl NativeRequestsNativeInterface for NativeRequestsAPI {
    type Error = Failure;

    fn start<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        worker: i64,
        peer: i64,
        exchange: i64,
        array: JByteArray<'local>,
    ) -> Result<i64> {
        // SAFETY: see above.
        let mut exchange = unsafe { Exchange::at(exchange) };
        let order = exchange.order();
        let started = on_source(worker, peer, |worker, peer| {
            order.start(peer, |work, start_options| {
                order.start_with_array(
                    (env, &array),
                    &mut exchange.bind(worker),
                    work,
                    start_options,
                )
            })
        })?;
        exchange.give_start(started)
    }

    fn start_gathered<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        worker: i64,
        peer: i64,
        exchange: i64,
        records: JLongArray<'local>,
        arrays: JObjectArray<'local, JByteArray<'local>>,
    ) -> Result<i64> {
        // SAFETY: see above.
        let (mut exchange, buffer) =
            unsafe { (Exchange::at(exchange), gather(env, &records, &arrays)?) };
        let started = on_source(worker, peer, |worker, peer| {
            exchange.order().start(peer, |work, start_options| {
                Ok(exchange.bind(worker).start(work, buffer, start_options)?)
            })
        })?;
        exchange.give_start(started)
    }

    fn explain<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        peer: i64,
        exchange: i64,
        array: JByteArray<'local>,
        records: JLongArray<'local>,
        arrays: JObjectArray<'local, JByteArray<'local>>,
    ) -> Result<i64> {
        // SAFETY: see above.
        let exchange = unsafe { Exchange::at(exchange) };
        let order = exchange.order();
        let buffer = match records.is_null() {
            true => order.buffer(env, &array)?,
            // SAFETY: a plan touches no memory.
            false => unsafe { gather(env, &records, &arrays)? },
        };
        let (remote, transfer) = (order.remote()?, order.transfer()?);
        handles::insert(on(peer, |peer: &Peer| {
            Ok(peer.explain(order.direction(), &buffer, &remote, &transfer)?)
        })?)
    }

    fn cancel<'local>(
        _: &mut Env<'local>,
        _: JClass<'local>,
        worker: i64,
        request: i64,
        wants_report: bool,
    ) -> Result<i32> {
        let cancel = |held: &BoundWorker| {
            let (mut binding, request) = (held.worker.bind(0), request as u64);
            if if wants_report { binding.cancel(request) } else { binding.withdraw(request) } {
                Cancellation::Done
            } else if binding.holds(Topic::Request(request)) {
                Cancellation::Ended
            } else {
                Cancellation::TooLate
            }
        };
        Ok(handles::with(worker, cancel).unwrap_or(Cancellation::Ended) as i32)
    }

    fn inspect<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        worker: i64,
        request: i64,
        exchange: i64,
    ) -> Result<JLongArray<'local>> {
        // SAFETY: see above.
        let mut exchange = unsafe { Exchange::at(exchange) };
        on(worker, |held: &BoundWorker| {
            let Some((details, peer)) = exchange.bind(&held.worker).details(request as u64) else {
                return Ok(JLongArray::default());
            };
            let numbers = longs(env, &reports::details(details)?)?;
            exchange.give_name(peer).map(|()| numbers)
        })
    }

    fn adopt_claim<'local>(
        _: &mut Env<'local>,
        _: JClass<'local>,
        peer: i64,
        claim: i64,
    ) -> Result<i64> {
        handles::insert(on(peer, |peer: &Peer| Ok(peer.adopt_claim(claim as u64)))?)
    }

    fn take<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        worker: i64,
        claim: i64,
        into: JByteArray<'local>,
    ) -> Result<bool> {
        let take = |held: &BoundWorker| Ok(held.worker.bind(0).take_claimed(claim as u64)?);
        let Some(bytes) = on(worker, take)? else { return Ok(false) };
        into.set_region(env, 0, transmute_ref!(&bytes[..]))?;
        Ok(true)
    }

    fn restore<'local>(
        _: &mut Env<'local>,
        _: JClass<'local>,
        worker: i64,
        claim: i64,
    ) -> Result<()> {
        on(worker, |held: &BoundWorker| Err(held.worker.bind(0).restore(claim as u64).into()))
    }
}
