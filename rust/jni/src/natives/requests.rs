//! Starts, polls and inspects the transfer layer's requests.
//!
//! Every `order` and `into` is the address of a block that the Java worker keeps, and uses only under
//! the lock that it holds now. It keeps a request's direct memory until the request has been polled.
#![allow(unsafe_code)]

use ferroverbs_transfer::{Direction, ErrorKind, Peer, Request, RequestId};
use jni::Env;
use jni::objects::{JByteArray, JClass, JLongArray};

use crate::bindings::io::ferroverbs::internal::{NativeRequestsAPI, NativeRequestsNativeInterface};
use crate::convert::longs;
use crate::failure::{Failure, Result};
use crate::handles;
use crate::transfer::{HeldClaim, HeldWorker, Order, Reporter, Work, on};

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
        let (buffer, tag, group) = (order.buffer(env, &array)?, order.tag as u64, order.group()?);
        let queue = |request| queue(request, group, order.slot);
        if let Some(held) = handles::get_optional::<HeldClaim>(order.claim)? {
            let claim = held.0.lock().take().ok_or(Failure::Closed("claim"))?;
            return queue(claim.start_receive(buffer));
        } else if peer == 0 {
            return on(worker, |held: &HeldWorker| queue(held.worker.start_receive(tag, buffer)));
        }
        on(peer, |peer: &Peer| {
            queue(match order.work() {
                Work::Transfer(Direction::Put) => {
                    peer.put(buffer, &order.remote()?, &order.transfer()?)
                }
                Work::Transfer(Direction::Get) => {
                    peer.get(buffer, &order.remote()?, &order.transfer()?)
                }
                Work::Send(mode) => peer.start_send(tag, buffer, mode),
                Work::Receive => peer.start_receive(tag, buffer),
            })
        })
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

    fn poll<'local>(
        _: &mut Env<'local>,
        _: JClass<'local>,
        worker: i64,
        into: i64,
        most: i32,
    ) -> Result<i32> {
        on(worker, |held: &HeldWorker| {
            let mut outcomes = held.outcomes.lock();
            let busy = held.worker.poll(&mut outcomes, most as usize);
            let count = outcomes.len() as i32;
            if count == 0 {
                return Ok(if busy { 0 } else { -1 });
            }
            let mut reporter = held.reporter.lock();
            for (index, outcome) in outcomes.drain(..).enumerate() {
                // SAFETY: see above. The block has room for `most`.
                unsafe { Reporter::store(into, index, reporter.finished(outcome)?) };
            }
            Ok(count)
        })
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

/// A request that was refused for the caller's mistake throws, as its outcome may never be looked at.
#[inline]
fn queue(mut request: Request, group: Option<u32>, slot: i64) -> Result<i64> {
    use ErrorKind::{Foreign, InvalidArgument, NoSpace, WrongState};

    let is_mistake = |kind| matches!(kind, InvalidArgument | Foreign | NoSpace | WrongState);
    if let Some(mistake) = request.error().filter(|error| is_mistake(error.kind())) {
        request.dismiss();
        return Err(mistake.into());
    }
    request = group.into_iter().fold(request, Request::in_group);
    Ok(request.queue(slot as u64).number() as i64)
}
