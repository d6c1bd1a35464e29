//! Workers and their peers.
//!
//! Every `into` is the address of a block that the Java worker keeps, with room for what is asked for.
//! That worker's lock is held, so nothing else uses the block.
#![allow(unsafe_code)]

use std::time::Duration;

use ferroverbs_transfer::{Error, Peer, Worker, WorkerOptions};
use jni::Env;
use jni::objects::{JClass, JLongArray, JString};

use crate::bindings::io::ferroverbs::internal::{NativeWorkersAPI, NativeWorkersNativeInterface};
use crate::convert::{Record, address, narrow, string};
use crate::failure::{Failure, Result};
use crate::handles;
use crate::records::{Tuning, optional};
use crate::resources::{Channel, Domain};
use crate::transfer::{HeldWorker, Reporter, on, on_source};

/// Java does the waiting, so that it can be interrupted and does not pin a carrier.
const NOW: Option<Duration> = Some(Duration::ZERO);

impl NativeWorkersNativeInterface for NativeWorkersAPI {
    type Error = Failure;

    fn create<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        domain: i64,
        tuning: JLongArray<'local>,
    ) -> Result<i64> {
        let (tuning, mut it) = (Tuning::load(env, &tuning)?, WorkerOptions::default());
        let domain = handles::get::<Domain>(domain)?;
        it.domain = Some(domain.domain.clone());
        it.max_peers = optional("the maximum of peers", tuning.max_peers)?;
        it.message_budget =
            optional("the budget", tuning.message_budget)?.unwrap_or(it.message_budget);
        it.chunk_size = optional("the chunk size", tuning.chunk_size)?.unwrap_or(it.chunk_size);
        it.staging_size =
            optional("the staging size", tuning.staging_size)?.unwrap_or(it.staging_size);
        it.hole_limit = optional("the hole limit", tuning.hole_limit)?;
        it.timeout =
            optional("the timeout", tuning.timeout)?.map_or(it.timeout, Duration::from_nanos);
        let worker = HeldWorker::new(Worker::with_options(&it)?);
        handles::insert(worker).inspect(|handle| domain.add_worker(*handle))
    }

    fn create_channel<'local>(_: &mut Env<'local>, _: JClass<'local>, worker: i64) -> Result<i64> {
        handles::insert(Channel::Worker(handles::get::<HeldWorker>(worker)?.worker.clone()))
    }

    fn arm<'local>(_: &mut Env<'local>, _: JClass<'local>, worker: i64) -> Result<i64> {
        on(worker, |held: &HeldWorker| Ok(held.worker.arm().map_or(-1, |it| it.as_nanos() as i64)))
    }

    fn try_close<'local>(_: &mut Env<'local>, _: JClass<'local>, worker: i64) -> Result<bool> {
        on(worker, |held: &HeldWorker| Ok(held.worker.try_close()))
    }

    fn listen<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        worker: i64,
        text: JString<'local>,
    ) -> Result<JString<'local>> {
        let wanted = address(env, &text)?;
        string(env, Some(on(worker, |held: &HeldWorker| Ok(held.worker.listen(wanted)?))?))
    }

    fn accept<'local>(
        _: &mut Env<'local>,
        _: JClass<'local>,
        worker: i64,
        into: i64,
    ) -> Result<bool> {
        on(worker, |held: &HeldWorker| {
            let Some(peer) = held.worker.accept(NOW)? else { return Ok(false) };
            let name = held.reporter.lock().name(Some(peer))?;
            // SAFETY: see above.
            unsafe { Reporter::store(into, 0, name) };
            Ok(true)
        })
    }

    fn connect<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        worker: i64,
        text: JString<'local>,
        into: i64,
    ) -> Result<()> {
        let wanted = address(env, &text)?;
        on(worker, |held: &HeldWorker| {
            let name = held.reporter.lock().name(Some(held.worker.start_connect(wanted)?))?;
            // SAFETY: see above.
            unsafe { Reporter::store(into, 0, name) };
            Ok(())
        })
    }

    fn test_group<'local>(
        _: &mut Env<'local>,
        _: JClass<'local>,
        worker: i64,
        group: i32,
    ) -> Result<bool> {
        on(worker, |held: &HeldWorker| Ok(held.worker.test_group(narrow("the group", group)?)?))
    }

    fn attach<'local>(
        _: &mut Env<'local>,
        _: JClass<'local>,
        worker: i64,
        bytes: i64,
    ) -> Result<()> {
        on(worker, |held: &HeldWorker| {
            Ok(held.worker.attach_send_space(narrow("the size", bytes)?)?)
        })
    }

    fn try_detach<'local>(_: &mut Env<'local>, _: JClass<'local>, worker: i64) -> Result<bool> {
        on(worker, |held: &HeldWorker| Ok(held.worker.detach_send_space(NOW)?))
    }

    fn peek<'local>(
        _: &mut Env<'local>,
        _: JClass<'local>,
        worker: i64,
        peer: i64,
        tag: i64,
        into: i64,
        claim: bool,
    ) -> Result<bool> {
        on_source(worker, peer, |held, peer| {
            let (worker, tag) = (&held.worker, tag as u64);
            let (seen, claim) = if claim {
                let claim =
                    peer.map_or_else(|| worker.claim(tag, NOW), |peer| peer.claim(tag, NOW))?;
                (claim.as_ref().map(|claim| claim.envelope().clone()), claim)
            } else {
                (peer.map_or_else(|| worker.peek(tag, NOW), |peer| peer.peek(tag, NOW))?, None)
            };
            let Some(seen) = seen else { return Ok(false) };
            // SAFETY: see above.
            unsafe { Reporter::store(into, 0, held.reporter.lock().envelope(seen, claim)?) };
            Ok(true)
        })
    }

    fn address<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        peer: i64,
    ) -> Result<JString<'local>> {
        string(env, Some(on(peer, |peer: &Peer| Ok(peer.address()))?))
    }

    fn is_connected<'local>(_: &mut Env<'local>, _: JClass<'local>, peer: i64) -> Result<bool> {
        on(peer, |peer: &Peer| Ok(peer.wait_connected(NOW)?))
    }

    fn start_close<'local>(_: &mut Env<'local>, _: JClass<'local>, peer: i64) -> Result<()> {
        handles::with(peer, Peer::start_close);
        Ok(())
    }

    fn failure<'local>(_: &mut Env<'local>, _: JClass<'local>, peer: i64) -> Result<i64> {
        on(peer, |peer: &Peer| Reporter::failure(peer.failure()))
    }

    fn raise<'local>(_: &mut Env<'local>, _: JClass<'local>, failure: i64) -> Result<()> {
        let error = handles::get::<Error>(failure)?;
        handles::release(failure);
        Err(Error::clone(&error).into())
    }
}
