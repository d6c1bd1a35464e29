//! Streams, their listeners and selectors. A member is a stream or a listener.

use std::net::Shutdown;
use std::time::Duration;

use ferroverbs_transfer::Secret;
use ferroverbs_transfer::stream::{
    Listener, Ready, Selectable, Selector, Source, Stream, StreamOptions,
};
use jni::Env;
use jni::objects::{JByteArray, JClass, JLongArray, JString};
use zerocopy::{transmute_mut, transmute_ref};

use super::fast_streams::moved;
use crate::bindings::io::ferroverbs::internal::{NativeStreamsAPI, NativeStreamsNativeInterface};
use crate::convert::{Record, Strings, address, context, string, strings};
use crate::failure::{Failure, Result};
use crate::handles::{self, Resource};
use crate::records::{Streaming, optional};
use crate::resources::{BoundSelector, Channel};

const WITHIN_BOUNDS: &str = "a copy within an array's bounds cannot fail";

fn on<T: Resource, R>(handle: i64, call: impl FnOnce(&T) -> R) -> Result<R> {
    handles::with(handle, call).ok_or(Failure::Closed(T::NAME))
}

fn source(member: i64) -> Result<Source> {
    on(member, Stream::source).or_else(|_| on(member, Listener::source))
}

fn interest(bits: i32) -> Ready {
    Ready::from_bits_truncate(bits as u8)
}

fn options(
    env: &mut Env<'_>,
    (device, numbers, secret): (&JString<'_>, &JLongArray<'_>, &JByteArray<'_>),
) -> Result<StreamOptions> {
    let (given, mut it) = (Streaming::load(env, numbers)?, StreamOptions::default());
    it.device = (!device.is_null()).then(|| context(env, device)).transpose()?;
    if !secret.is_null() {
        it.secret = Some(Secret::new(env.convert_byte_array(secret)?)?);
    }
    it.timeout = optional("the timeout", given.timeout)?.map_or(it.timeout, Duration::from_nanos);
    it.linger = optional("the linger", given.linger)?.map_or(it.linger, Duration::from_nanos);
    it.buffer_size = optional("the buffer size", given.buffer_size)?;
    it.backlog = optional("the backlog", given.backlog)?.unwrap_or(it.backlog);
    Ok(it)
}

impl NativeStreamsNativeInterface for NativeStreamsAPI {
    type Error = Failure;

    fn listen<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        own: JString<'local>,
        device: JString<'local>,
        numbers: JLongArray<'local>,
        secret: JByteArray<'local>,
    ) -> Result<i64> {
        let options = options(env, (&device, &numbers, &secret))?;
        handles::insert(Listener::bind(address(env, &own)?, &options)?)
    }

    fn listening_address<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        listener: i64,
    ) -> Result<JString<'local>> {
        string(env, Some(on(listener, Listener::local_address)?))
    }

    fn accept<'local>(_: &mut Env<'local>, _: JClass<'local>, listener: i64) -> Result<i64> {
        on(listener, Listener::try_accept)??.map_or(Ok(0), handles::insert)
    }

    fn connect<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        own: JString<'local>,
        peer: JString<'local>,
        device: JString<'local>,
        numbers: JLongArray<'local>,
        secret: JByteArray<'local>,
    ) -> Result<i64> {
        let options = options(env, (&device, &numbers, &secret))?;
        let own = (!own.is_null()).then(|| address(env, &own)).transpose()?;
        handles::insert(Stream::start_connect(own, address(env, &peer)?, &options)?)
    }

    fn describe<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        stream: i64,
    ) -> Result<Strings<'local>> {
        let describe = |it: &Stream| {
            let own = it.finish_connect()?.then(|| it.local_address().zip(it.device())).flatten();
            Result::<_>::Ok(own.map(|(own, device)| {
                [own.to_string(), it.peer_address().to_string(), device.name().into()]
            }))
        };
        on(stream, describe)??.map_or(Ok(Strings::default()), |texts| strings(env, &texts))
    }

    fn check<'local>(_: &mut Env<'local>, _: JClass<'local>, stream: i64) -> Result<()> {
        Ok(on(stream, Stream::failure)?.map_or(Ok(()), Err)?)
    }

    fn read<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        stream: i64,
        array: JByteArray<'local>,
        start: i32,
        length: i32,
    ) -> Result<i32> {
        let take = |at: usize, bytes: &[u8]| {
            array.set_region(env, start + at as i32, transmute_ref!(bytes)).expect(WITHIN_BOUNDS);
            Ok(())
        };
        moved(stream, |it| it.read_with(length as usize, take))
    }

    fn write<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        stream: i64,
        array: JByteArray<'local>,
        start: i32,
        length: i32,
        has_more: bool,
    ) -> Result<i32> {
        let fill = |at: usize, room: &mut [u8]| {
            array.get_region(env, start + at as i32, transmute_mut!(room)).expect(WITHIN_BOUNDS);
            Ok(())
        };
        moved(stream, |it| it.write_with(length as usize, has_more, fill))
    }

    fn shut_down<'local>(
        _: &mut Env<'local>,
        _: JClass<'local>,
        stream: i64,
        is_input: bool,
    ) -> Result<()> {
        let how = if is_input { Shutdown::Read } else { Shutdown::Write };
        Ok(on(stream, |it: &Stream| it.shutdown(how))??)
    }

    fn try_close<'local>(_: &mut Env<'local>, _: JClass<'local>, stream: i64) -> Result<bool> {
        let close = |it: &Stream| {
            it.close();
            it.delivery()
        };
        Ok(on(stream, close)?.transpose()?.is_some())
    }

    fn reset<'local>(_: &mut Env<'local>, _: JClass<'local>, stream: i64) -> Result<()> {
        handles::with(stream, Stream::reset);
        Ok(())
    }

    fn poll<'local>(
        _: &mut Env<'local>,
        _: JClass<'local>,
        member: i64,
        bits: i32,
        spins: bool,
    ) -> Result<bool> {
        source(member)
            .map(|it| if spins { it.spin(interest(bits)) } else { it.poll(interest(bits)) })
    }

    fn channel<'local>(_: &mut Env<'local>, _: JClass<'local>, member: i64) -> Result<i64> {
        handles::insert(Channel::Streams(source(member)?.wait_set()?))
    }

    fn arm<'local>(_: &mut Env<'local>, _: JClass<'local>, member: i64, bits: i32) -> Result<bool> {
        Ok(source(member)?.arm(interest(bits)))
    }

    fn create_selector<'local>(_: &mut Env<'local>, _: JClass<'local>) -> Result<i64> {
        handles::insert(BoundSelector(Selector::new()?, Default::default()))
    }

    fn selector_channel<'local>(
        _: &mut Env<'local>,
        _: JClass<'local>,
        selector: i64,
    ) -> Result<i64> {
        handles::insert(Channel::Streams(
            handles::get::<BoundSelector>(selector)?.0.wait_set().clone(),
        ))
    }

    fn register<'local>(
        _: &mut Env<'local>,
        _: JClass<'local>,
        selector: i64,
        member: i64,
        token: i64,
        bits: i32,
    ) -> Result<()> {
        let held = handles::get::<BoundSelector>(selector)?;
        Ok(held.0.register(&source(member)?, token as u64, interest(bits))?)
    }

    fn deregister<'local>(
        _: &mut Env<'local>,
        _: JClass<'local>,
        selector: i64,
        member: i64,
    ) -> Result<()> {
        let held = handles::get::<BoundSelector>(selector)?;
        Ok(source(member).map_or(Ok(()), |it| held.0.deregister(&it))?)
    }

    fn wake<'local>(_: &mut Env<'local>, _: JClass<'local>, selector: i64) -> Result<()> {
        // One that is closed has no wait to end.
        handles::get::<BoundSelector>(selector).iter().for_each(|held| held.0.wake());
        Ok(())
    }
}
