//! Starts, explains and inspects the transfer layer's requests.
//!
//! Every `order` and `into` is the address of a block that the Java worker keeps, and uses only under
//! the lock that it holds now. It keeps a request's direct memory until the request has been polled.
#![allow(unsafe_code)]

use ferroverbs_transfer::{Peer, RequestId};
use jni::Env;
use jni::objects::{JByteArray, JClass, JLongArray};

use crate::bindings::io::ferroverbs::internal::{NativeRequestsAPI, NativeRequestsNativeInterface};
use crate::convert::longs;
use crate::failure::{Failure, Result};
use crate::handles;
use crate::transfer::{HeldWorker, Order, Reporter, Work, on};

impl NativeRequestsNativeInterface for NativeRequestsAPI {
    type Error = Failure;

    fn start<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        worker: i64,
        peer: i64,
        order: i64,
        array: JByteArray<'local>,
    ) -> Result<i64> {
        // SAFETY: see above.
        let order = unsafe { Order::at(order) };
        order.start(worker, peer, order.buffer(env, &array)?)
    }

    fn explain<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        peer: i64,
        order: i64,
        array: JByteArray<'local>,
    ) -> Result<i64> {
        // SAFETY: see above.
        let order = unsafe { Order::at(order) };
        let Work::Transfer(direction) = order.work() else {
            return Err(Failure::Argument("only a put or a get has a plan".into()));
        };
        let (buffer, remote, transfer) =
            (order.buffer(env, &array)?, order.remote()?, order.transfer()?);
        handles::insert(on(peer, |peer: &Peer| {
            Ok(peer.explain(direction, &buffer, &remote, &transfer)?)
        })?)
    }

    fn cancel<'local>(
        _: &mut Env<'local>,
        _: JClass<'local>,
        worker: i64,
        request: i64,
    ) -> Result<bool> {
        on(worker, |held: &HeldWorker| {
            Ok(held.worker.cancel(RequestId::from_number(request as u64)))
        })
    }

    fn inspect<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        worker: i64,
        request: i64,
        into: i64,
    ) -> Result<JLongArray<'local>> {
        on(worker, |held: &HeldWorker| {
            let Some(details) = held.worker.details(RequestId::from_number(request as u64)) else {
                return Ok(JLongArray::default());
            };
            let numbers = longs(env, &Reporter::details(&details))?;
            // SAFETY: see above.
            unsafe { Reporter::store(into, 0, held.reporter.lock().name(details.peer)?) };
            Ok(numbers)
        })
    }
}
