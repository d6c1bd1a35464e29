//! Injects faults into a protection domain.

use std::time::Duration;

use ferroverbs::{Fault, Status};
use jni::Env;
use jni::objects::JClass;

use crate::bindings::io::ferroverbs::internal::{NativeFaultsAPI, NativeFaultsNativeInterface};
use crate::convert::narrow;
use crate::failure::{Failure, Result};
use crate::handles;
use crate::resources::Domain;

fn inject(domain: i64, fault: Fault) -> Result<()> {
    Ok(handles::get::<Domain>(domain)?.domain.inject(fault)?)
}

impl NativeFaultsNativeInterface for NativeFaultsAPI {
    type Error = Failure;

    fn fail_request<'local>(
        _: &mut Env<'local>,
        _: JClass<'local>,
        domain: i64,
        nth: i64,
        status: i32,
    ) -> Result<()> {
        let status = Status::from_code(status as u32).unwrap_or(Status::GeneralError);
        inject(domain, Fault::FailRequest { nth: narrow("the request's number", nth)?, status })
    }

    fn reject_connection<'local>(
        _: &mut Env<'local>,
        _: JClass<'local>,
        domain: i64,
    ) -> Result<()> {
        inject(domain, Fault::RejectConnection)
    }

    fn drop_connections<'local>(_: &mut Env<'local>, _: JClass<'local>, domain: i64) -> Result<()> {
        inject(domain, Fault::DropConnections)
    }

    fn delay_completions<'local>(
        _: &mut Env<'local>,
        _: JClass<'local>,
        domain: i64,
        nanos: i64,
    ) -> Result<()> {
        let delay = Duration::from_nanos(narrow("the delay in nanoseconds", nanos)?);
        inject(domain, Fault::DelayCompletions(delay))
    }
}
