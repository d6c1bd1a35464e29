//! Event channels and connection ids.

use std::sync::Arc;
use std::time::Duration;

use ferroverbs::cm::{ConnectionId, ConnectionParameters, EventChannel};
use jni::Env;
use jni::objects::{JByteArray, JClass, JLongArray, JString};

use crate::bindings::io::ferroverbs::internal::{
    NativeConnectionsAPI, NativeConnectionsNativeInterface,
};
use crate::convert::{self, Record, Strings, context, narrow, string, strings};
use crate::failure::{Failure, Result};
use crate::handles;
use crate::records::{Parameter, Report, optional};
use crate::resources::Channel;

impl NativeConnectionsNativeInterface for NativeConnectionsAPI {
    type Error = Failure;

    fn create_channel<'local>(_: &mut Env<'local>, _: JClass<'local>) -> Result<i64> {
        handles::insert(Channel::Connections(EventChannel::new()?))
    }

    fn take_event<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        channel: i64,
        report: JLongArray<'local>,
        private_data: JByteArray<'local>,
    ) -> Result<Strings<'local>> {
        let Channel::Connections(channel) = &*handles::get(channel)? else {
            return Err(Failure::Closed("channel"));
        };
        let Some(mut event) = channel.wait(Some(Duration::ZERO))? else {
            return Ok(Strings::default());
        };
        let error = event.to_error();
        let bytes: Vec<i8> = event.private_data().iter().map(|byte| *byte as i8).collect();
        private_data.set_region(env, 0, &bytes)?;
        let record = Report {
            kind: event.kind().code().into(),
            status: event.status().into(),
            errno: error.errno().into(),
            id: u64::from(event.id()) as i64,
            listener: event.listener().map_or(0, u64::from) as i64,
            request: event.take_request().map_or(Ok(0), handles::insert)?,
            responder_resources: event.responder_resources().into(),
            initiator_depth: event.initiator_depth().into(),
            private_len: bytes.len() as i64,
        };
        record.store(env, &report)?;
        strings(env, &[error.detail(), error.remedy().unwrap_or("")])
    }

    fn create_id<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        channel: i64,
        device: JString<'local>,
    ) -> Result<i64> {
        let Channel::Connections(channel) = &*handles::get(channel)? else {
            return Err(Failure::Closed("channel"));
        };
        handles::insert(match device.is_null() {
            true => ConnectionId::new(channel)?,
            false => ConnectionId::on_device(channel, context(env, &device)?),
        })
    }

    fn event_name<'local>(_: &mut Env<'local>, _: JClass<'local>, id: i64) -> Result<i64> {
        Ok(u64::from(connection(id)?.id()) as i64)
    }

    fn device<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        id: i64,
    ) -> Result<JString<'local>> {
        string(env, connection(id)?.context().map(|context| context.name()))
    }

    fn local_address<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        id: i64,
    ) -> Result<JString<'local>> {
        string(env, connection(id)?.local_address())
    }

    fn peer_address<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        id: i64,
    ) -> Result<JString<'local>> {
        string(env, connection(id)?.peer_address())
    }

    fn set_type_of_service<'local>(
        _: &mut Env<'local>,
        _: JClass<'local>,
        id: i64,
        value: i32,
    ) -> Result<()> {
        Ok(connection(id)?.set_type_of_service(narrow("the type of service", value)?)?)
    }

    fn bind<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        id: i64,
        address: JString<'local>,
    ) -> Result<()> {
        Ok(connection(id)?.bind(convert::address(env, &address)?)?)
    }

    fn listen<'local>(_: &mut Env<'local>, _: JClass<'local>, id: i64, backlog: i32) -> Result<()> {
        Ok(connection(id)?.listen(narrow("the backlog", backlog)?)?)
    }

    fn resolve_address<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        id: i64,
        source: JString<'local>,
        destination: JString<'local>,
        timeout: i32,
    ) -> Result<()> {
        let source = (!source.is_null()).then(|| convert::address(env, &source)).transpose()?;
        Ok(connection(id)?.resolve_address(
            source,
            convert::address(env, &destination)?,
            duration(timeout),
        )?)
    }

    fn resolve_route<'local>(
        _: &mut Env<'local>,
        _: JClass<'local>,
        id: i64,
        timeout: i32,
    ) -> Result<()> {
        Ok(connection(id)?.resolve_route(duration(timeout))?)
    }

    fn connect<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        id: i64,
        parameter: JLongArray<'local>,
        private_data: JByteArray<'local>,
    ) -> Result<()> {
        Ok(connection(id)?.connect(&parameters(env, &parameter, &private_data)?)?)
    }

    fn accept<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        id: i64,
        parameter: JLongArray<'local>,
        private_data: JByteArray<'local>,
    ) -> Result<()> {
        Ok(connection(id)?.accept(&parameters(env, &parameter, &private_data)?)?)
    }

    fn reject<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        id: i64,
        private_data: JByteArray<'local>,
    ) -> Result<()> {
        Ok(connection(id)?.reject(&env.convert_byte_array(&private_data)?)?)
    }

    fn disconnect<'local>(_: &mut Env<'local>, _: JClass<'local>, id: i64) -> Result<()> {
        Ok(connection(id)?.disconnect()?)
    }
}

fn connection(handle: i64) -> Result<Arc<ConnectionId>> {
    handles::get(handle)
}

/// A negative number of milliseconds means no limit.
fn duration(milliseconds: i32) -> Duration {
    milliseconds.try_into().map_or(Duration::MAX, Duration::from_millis)
}

fn parameters(
    env: &Env<'_>,
    parameter: &JLongArray<'_>,
    private_data: &JByteArray<'_>,
) -> Result<ConnectionParameters> {
    let given = Parameter::load(env, parameter)?;
    let mut parameters = ConnectionParameters::default();
    parameters.responder_resources =
        optional("the responder resources", given.responder_resources)?;
    parameters.initiator_depth = optional("the initiator depth", given.initiator_depth)?;
    parameters.retry_count = narrow("the retry count", given.retry_count)?;
    parameters.rnr_retry_count = narrow("the RNR retry count", given.rnr_retry_count)?;
    parameters.private_data = env.convert_byte_array(private_data)?;
    Ok(parameters)
}
