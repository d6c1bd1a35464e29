//! Workers and their peers.
//!
//! Every `exchange` is the address of one that the calling thread has borrowed.
#![allow(unsafe_code)]

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use ferroverbs_transfer::binding::PeerKey;
use ferroverbs_transfer::{Error, Peer, Secret, Worker, WorkerOptions};
use jni::Env;
use jni::objects::{JByteArray, JClass, JLongArray, JString};

use crate::bindings::io::ferroverbs::internal::{NativeWorkersAPI, NativeWorkersNativeInterface};
use crate::convert::{Record, address, narrow, string};
use crate::failure::{Failure, Result};
use crate::handles;
use crate::records::{ABSENT, Tuning, optional};
use crate::resources::Domain;
use crate::transfer::{BoundWorker, Exchange, on, reports, timeout};

/// Java does the waiting, so that it can be interrupted and does not pin a carrier.
const NOW: Option<Duration> = Some(Duration::ZERO);

impl NativeWorkersNativeInterface for NativeWorkersAPI {
    type Error = Failure;

    fn create<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        domain: i64,
        tuning: JLongArray<'local>,
        secret: JByteArray<'local>,
        introduction: JByteArray<'local>,
    ) -> Result<i64> {
        let (tuning, mut it) = (Tuning::load(env, &tuning)?, WorkerOptions::default());
        let domain = handles::get_optional::<Domain>(domain)?;
        it.domain = domain.as_ref().map(|it| it.domain.clone());
        it.max_peers = optional("the maximum of peers", tuning.max_peers)?;
        it.message_budget =
            optional("the budget", tuning.message_budget)?.unwrap_or(it.message_budget);
        it.chunk_size = optional("the chunk size", tuning.chunk_size)?.unwrap_or(it.chunk_size);
        it.staging_size =
            optional("the staging size", tuning.staging_size)?.unwrap_or(it.staging_size);
        it.packet_size = optional("the packet size", tuning.packet_size)?;
        it.hole_limit = optional("the hole limit", tuning.hole_limit)?;
        it.timeout =
            optional("the timeout", tuning.timeout)?.map_or(it.timeout, Duration::from_nanos);
        it.max_queued_requests =
            optional("the maximum of queued requests", tuning.max_queued_requests)?
                .unwrap_or(it.max_queued_requests);
        it.max_queued_bytes = optional("the maximum of queued bytes", tuning.max_queued_bytes)?
            .unwrap_or(it.max_queued_bytes);
        it.introduction = env.convert_byte_array(&introduction)?;
        if !secret.is_null() {
            it.secret = Some(Secret::new(env.convert_byte_array(&secret)?)?);
        }
        let worker = BoundWorker::new(Worker::with_options(&it)?);
        if tuning.has_admission != ABSENT {
            worker.worker.bind(0).require_verdicts();
        }
        handles::insert(worker)
            .inspect(|handle| domain.iter().for_each(|it| it.add_worker(*handle)))
    }

    fn device<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        worker: i64,
    ) -> Result<JString<'local>> {
        string(
            env,
            handles::with(worker, |held: &BoundWorker| held.worker.domain().context().name()),
        )
    }

    fn domain<'local>(_: &mut Env<'local>, _: JClass<'local>, worker: i64) -> Result<i64> {
        let Some(domain) = handles::with(worker, |held: &BoundWorker| held.worker.domain().clone())
        else {
            return Ok(0);
        };
        let domain = Domain::new(domain);
        domain.add_worker(worker);
        handles::insert(domain)
    }

    fn interrupt_sleep<'local>(_: &mut Env<'local>, _: JClass<'local>, worker: i64) -> Result<()> {
        handles::with(worker, |held: &BoundWorker| {
            held.interrupts.fetch_add(1, SeqCst);
            held.worker.interrupt_sleep();
        });
        Ok(())
    }

    fn enrol<'local>(_: &mut Env<'local>, _: JClass<'local>, worker: i64, key: i64) -> Result<i64> {
        let enrol = |held: &BoundWorker| held.worker.bind(0).enrol(PeerKey(key as u64)) as i64;
        Ok(handles::with(worker, enrol).unwrap_or(0))
    }

    fn start_close<'local>(
        _: &mut Env<'local>,
        _: JClass<'local>,
        worker: i64,
        nanos: i64,
    ) -> Result<()> {
        handles::with(worker, |held: &BoundWorker| held.worker.bind(0).start_close(timeout(nanos)));
        Ok(())
    }

    fn finish_close<'local>(_: &mut Env<'local>, _: JClass<'local>, worker: i64) -> Result<()> {
        let finish = |held: &BoundWorker| held.worker.bind(0).finish_close();
        Ok(handles::with(worker, finish).unwrap_or(Ok(()))?)
    }

    fn try_close<'local>(_: &mut Env<'local>, _: JClass<'local>, worker: i64) -> Result<bool> {
        on(worker, |held: &BoundWorker| Ok(held.worker.try_close()))
    }

    fn listen<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        worker: i64,
        text: JString<'local>,
    ) -> Result<JString<'local>> {
        let wanted = address(env, &text)?;
        string(env, Some(on(worker, |held: &BoundWorker| Ok(held.worker.listen(wanted)?))?))
    }

    fn accept<'local>(
        _: &mut Env<'local>,
        _: JClass<'local>,
        worker: i64,
        exchange: i64,
    ) -> Result<bool> {
        on(worker, |held: &BoundWorker| {
            let Some(peer) = held.worker.accept(NOW)? else { return Ok(false) };
            // SAFETY: see above.
            let mut exchange = unsafe { Exchange::at(exchange) };
            let name = exchange.bind(&held.worker).name(Some(&peer));
            exchange.give_name(name).map(|()| true)
        })
    }

    fn connect<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        worker: i64,
        text: JString<'local>,
        nanos: i64,
        will_wait: bool,
        exchange: i64,
    ) -> Result<()> {
        let wanted = address(env, &text)?;
        on(worker, |held: &BoundWorker| {
            // SAFETY: see above.
            let mut exchange = unsafe { Exchange::at(exchange) };
            let name =
                exchange.bind(&held.worker).start_connect(wanted, timeout(nanos), will_wait)?;
            exchange.give_name(name)
        })
    }

    fn test_group<'local>(
        _: &mut Env<'local>,
        _: JClass<'local>,
        worker: i64,
        group: i32,
    ) -> Result<bool> {
        on(worker, |held: &BoundWorker| Ok(held.worker.test_group(narrow("the group", group)?)?))
    }

    fn attach<'local>(
        _: &mut Env<'local>,
        _: JClass<'local>,
        worker: i64,
        bytes: i64,
    ) -> Result<()> {
        on(worker, |held: &BoundWorker| {
            Ok(held.worker.attach_send_space(narrow("the size", bytes)?)?)
        })
    }

    fn try_detach<'local>(_: &mut Env<'local>, _: JClass<'local>, worker: i64) -> Result<bool> {
        on(worker, |held: &BoundWorker| Ok(held.worker.detach_send_space(NOW)?))
    }

    fn address<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        peer: i64,
    ) -> Result<JString<'local>> {
        string(env, Some(on(peer, |peer: &Peer| Ok(peer.address()))?))
    }

    fn test_connected<'local>(_: &mut Env<'local>, _: JClass<'local>, peer: i64) -> Result<bool> {
        on(peer, |peer: &Peer| Ok(peer.wait_connected(NOW)?))
    }

    fn start_closing_peer<'local>(
        _: &mut Env<'local>,
        _: JClass<'local>,
        peer: i64,
        nanos: i64,
    ) -> Result<()> {
        handles::with(peer, |it: &Peer| it.worker().bind(0).start_closing_peer(it, timeout(nanos)));
        Ok(())
    }

    fn finish_closing_peer<'local>(
        _: &mut Env<'local>,
        _: JClass<'local>,
        peer: i64,
    ) -> Result<()> {
        Ok(handles::with(peer, Peer::close_outcome).unwrap_or(Ok(()))?)
    }

    fn failure<'local>(_: &mut Env<'local>, _: JClass<'local>, peer: i64) -> Result<i64> {
        on(peer, |peer: &Peer| reports::failure(peer.failure()))
    }

    fn raise<'local>(_: &mut Env<'local>, _: JClass<'local>, failure: i64) -> Result<()> {
        let error = handles::get::<Error>(failure)?;
        handles::release(failure);
        Err(Error::clone(&error).into())
    }
}
