//! Devices, and their asynchronous events.

use std::time::Duration;

use ferroverbs::{Context, GidEntry, GidType, raw};
use jni::Env;
use jni::objects::{JByteArray, JClass, JLongArray, JString};

use crate::bindings::io::ferroverbs::internal::{NativeDevicesAPI, NativeDevicesNativeInterface};
use crate::convert::{Record, Strings, context, narrow, string, strings};
use crate::failure::{Failure, Result};
use crate::handles;
use crate::records::{Device, Notice, Port, or_absent};
use crate::resources::Channel;

impl NativeDevicesNativeInterface for NativeDevicesAPI {
    type Error = Failure;

    fn names<'local>(env: &mut Env<'local>, _: JClass<'local>) -> Result<Strings<'local>> {
        strings(env, &ferroverbs::device_names())
    }

    fn open<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        name: JString<'local>,
    ) -> Result<JString<'local>> {
        let opened = if name.is_null() { Context::open_default()? } else { context(env, &name)? };
        string(env, Some(opened.name()))
    }

    fn attributes<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        device: JString<'local>,
    ) -> Result<JLongArray<'local>> {
        Device::from(context(env, &device)?.attributes()).to_java(env)
    }

    fn firmware<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        device: JString<'local>,
    ) -> Result<JString<'local>> {
        let attributes = context(env, &device)?.attributes();
        string(env, Some(&attributes.firmware))
    }

    fn locked_memory_limit<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        device: JString<'local>,
    ) -> Result<i64> {
        let limit = context(env, &device)?.locked_memory_limit();
        Ok(limit.and_then(|it| it.try_into().ok()).unwrap_or(i64::MAX))
    }

    fn query_port<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        device: JString<'local>,
        port: i32,
    ) -> Result<JLongArray<'local>> {
        Port::from(context(env, &device)?.query_port(narrow("the port", port)?)?).to_java(env)
    }

    fn query_gid<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        device: JString<'local>,
        port: i32,
        index: i32,
    ) -> Result<JByteArray<'local>> {
        let gid = context(env, &device)?
            .query_gid(narrow("the port", port)?, narrow("the index", index)?)?;
        Ok(env.byte_array_from_slice(&gid.0)?)
    }

    fn query_gid_type<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        device: JString<'local>,
        port: i32,
        index: i32,
    ) -> Result<i32> {
        Ok(or_absent(gid_entry(env, &device, port, index)?.kind.map(GidType::code)) as i32)
    }

    fn query_gid_interface<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        device: JString<'local>,
        port: i32,
        index: i32,
    ) -> Result<JString<'local>> {
        let entry = gid_entry(env, &device, port, index)?;
        string(env, entry.interface)
    }

    fn addresses<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        device: JString<'local>,
    ) -> Result<Strings<'local>> {
        let addresses = context(env, &device)?.addresses();
        strings(env, &Vec::from_iter(addresses.iter().map(ToString::to_string)))
    }

    fn warn_of_private_sink<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        device: JString<'local>,
    ) -> Result<()> {
        context(env, &device).map(raw::warn_of_private_sink)
    }

    fn open_events<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        device: JString<'local>,
    ) -> Result<i64> {
        handles::insert(Channel::Device(context(env, &device)?.watch_events()?))
    }

    fn take_event<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        channel: i64,
        notice: JLongArray<'local>,
    ) -> Result<JString<'local>> {
        let Channel::Device(watch) = &*handles::get(channel)? else {
            return Err(Failure::Closed("channel"));
        };
        let event = watch.events.wait(Some(Duration::ZERO))?;
        if let Some(event) = &event {
            let resource = event.resource.map_or(0, u64::from) as i64;
            Notice { kind: event.kind.code().into(), resource, port: or_absent(event.port) }
                .store(env, &notice)?;
        }
        string(env, event)
    }
}

fn gid_entry(env: &mut Env<'_>, device: &JString<'_>, port: i32, index: i32) -> Result<GidEntry> {
    Ok(context(env, device)?
        .query_gid_entry(narrow("the port", port)?, narrow("the index", index)?)?)
}
