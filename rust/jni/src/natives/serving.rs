//! A worker's admission hook, its peers' events and figures, and shared ranges.
//!
//! Every `exchange` is the address of one that the calling thread has borrowed.
#![allow(unsafe_code)]

use std::net::SocketAddr;

use ferroverbs::Access;
use ferroverbs_transfer::binding::HOOK_FAILED;
use ferroverbs_transfer::{Peer, RemoteRegion};
use jni::objects::{JByteArray, JClass, JLongArray, JObject, JString};
use jni::{Env, jni_sig, jni_str};

use crate::bindings::io::ferroverbs::internal::{NativeServingAPI, NativeServingNativeInterface};
use crate::convert::{longs, narrow, string};
use crate::failure::{Failure, Result};
use crate::handles;
use crate::records::ABSENT;
use crate::region::Region;
use crate::transfer::reports::Name;
use crate::transfer::{BoundWorker, Exchange, on, on_source};

/// Gives the reason, if the hook rejects the client.
fn ask(
    env: &mut Env<'_>,
    hook: &JObject<'_>,
    address: SocketAddr,
    introduction: &[u8],
) -> Result<Option<String>> {
    env.with_local_frame(4, |env| {
        let (address, introduction) =
            (string(env, Some(address))?, env.byte_array_from_slice(introduction)?);
        let signature = jni_sig!((JObject, JObject) -> JObject);
        let arguments = [(&address).into(), (&introduction).into()];
        let reason = env.call_method(hook, jni_str!("apply"), signature, &arguments)?.l()?;
        let reason = env.cast_local::<JString<'_>>(reason)?;
        Ok((!reason.is_null()).then(|| reason.try_to_string(env)).transpose()?)
    })
}

impl NativeServingNativeInterface for NativeServingAPI {
    type Error = Failure;

    fn judge<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        worker: i64,
        hook: JObject<'local>,
    ) -> Result<()> {
        // The hook may call back, and even close the worker.
        let Ok(held) = handles::get::<BoundWorker>(worker) else { return Ok(()) };
        held.worker.bind(0).judge(|address, introduction| {
            let reason = ask(env, &hook, address, introduction).unwrap_or_else(|_| {
                // The thread only happens to drive the worker, and has a wait of its own to finish.
                env.exception_clear();
                Some(HOOK_FAILED.to_owned())
            });
            reason.map_or(Ok(()), Err)
        });
        Ok(())
    }

    fn stop_listening<'local>(_: &mut Env<'local>, _: JClass<'local>, worker: i64) -> Result<()> {
        handles::with(worker, |held: &BoundWorker| held.worker.stop_listening());
        Ok(())
    }

    fn peers<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        worker: i64,
        exchange: i64,
    ) -> Result<JLongArray<'local>> {
        // SAFETY: see above.
        let exchange = unsafe { Exchange::at(exchange) };
        let peers = on(worker, |held: &BoundWorker| Ok(exchange.bind(&held.worker).peers()))?;
        let names = Result::<Vec<_>>::from_iter(peers.into_iter().map(Name::new))?;
        longs(env, &Vec::from_iter(names.iter().flat_map(|it| [it.key, it.handle])))
            .inspect_err(|_| names.iter().for_each(|it| handles::release(it.handle)))
    }

    fn take_event<'local>(
        _: &mut Env<'local>,
        _: JClass<'local>,
        worker: i64,
        exchange: i64,
    ) -> Result<i32> {
        // SAFETY: see above.
        let mut exchange = unsafe { Exchange::at(exchange) };
        let event =
            on(worker, |held: &BoundWorker| Ok(exchange.bind(&held.worker).take_event()?))?;
        event.map_or(Ok(ABSENT as i32), |(kind, peer)| {
            exchange.give_name(peer).map(|()| kind as i32)
        })
    }

    fn take_progress<'local>(_: &mut Env<'local>, _: JClass<'local>, worker: i64) -> Result<bool> {
        on(worker, |held: &BoundWorker| Ok(held.worker.bind(0).take_progress()?))
    }

    fn wake_up<'local>(_: &mut Env<'local>, _: JClass<'local>, worker: i64) -> Result<()> {
        handles::with(worker, |held: &BoundWorker| held.worker.wake_up());
        Ok(())
    }

    fn discard<'local>(
        _: &mut Env<'local>,
        _: JClass<'local>,
        worker: i64,
        peer: i64,
        tag: i64,
    ) -> Result<()> {
        let tag = tag as u64;
        on_source(worker, peer, |worker, peer| {
            Ok(peer.map_or_else(|| worker.discard(tag), |it| it.discard(tag))?)
        })
    }

    fn counters<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        worker: i64,
        peer: i64,
    ) -> Result<JLongArray<'local>> {
        let counters = on_source(worker, peer, |worker, peer| {
            Ok(peer.map_or_else(|| worker.counters(), Peer::counters))
        })?;
        longs(env, &Vec::from_iter(counters.named().map(|(_, figure)| figure as i64)))
    }

    fn introduction<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        peer: i64,
    ) -> Result<JByteArray<'local>> {
        Ok(env.byte_array_from_slice(handles::get::<Peer>(peer)?.introduction())?)
    }

    fn is_connected<'local>(_: &mut Env<'local>, _: JClass<'local>, peer: i64) -> Result<bool> {
        Ok(handles::with(peer, Peer::is_connected).unwrap_or(false))
    }

    fn is_writable<'local>(_: &mut Env<'local>, _: JClass<'local>, peer: i64) -> Result<bool> {
        Ok(handles::with(peer, Peer::is_writable).unwrap_or(false))
    }

    fn queued_bytes<'local>(_: &mut Env<'local>, _: JClass<'local>, peer: i64) -> Result<i64> {
        Ok(handles::with(peer, Peer::queued_bytes).unwrap_or(0) as i64)
    }

    fn abort<'local>(_: &mut Env<'local>, _: JClass<'local>, peer: i64) -> Result<()> {
        handles::with(peer, Peer::abort);
        Ok(())
    }

    fn share<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        region: i64,
        offset: i64,
        length: i64,
        access: i32,
    ) -> Result<JByteArray<'local>> {
        let (offset, len) = (narrow("the offset", offset)?, narrow("the length", length)?);
        let region = handles::get::<Region>(region)?;
        let remote = region.share(offset, len, Access::from_bits_retain(access as u32))?;
        Ok(env.byte_array_from_slice(&remote).inspect_err(|_| drop(region.revoke(&remote)))?)
    }

    fn revoke<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        region: i64,
        remote: JByteArray<'local>,
    ) -> Result<()> {
        let remote = RemoteRegion::from_bytes(&env.convert_byte_array(&remote)?)?.to_bytes();
        Ok(handles::get::<Region>(region)?.revoke(&remote)?)
    }
}
