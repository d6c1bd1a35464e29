//! What belongs to the library as a whole.

use jni::Env;
use jni::objects::{JClass, JString};

use crate::bindings::io::ferroverbs::internal::{NativeRuntimeAPI, NativeRuntimeNativeInterface};
use crate::convert::{Strings, string, strings};
use crate::failure::{Failure, Result};
use crate::natives::fast_path;
use crate::region::Region;
use crate::{handles, log};

impl NativeRuntimeNativeInterface for NativeRuntimeAPI {
    type Error = Failure;

    fn start<'local>(env: &mut Env<'local>, _: JClass<'local>) -> Result<JString<'local>> {
        log::start();
        string(env, Some(env!("CARGO_PKG_VERSION")))
    }

    fn configure<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        name: JString<'local>,
        value: JString<'local>,
    ) -> Result<()> {
        Ok(ferroverbs::settings::set(&name.try_to_string(env)?, &value.try_to_string(env)?)?)
    }

    fn release<'local>(_: &mut Env<'local>, _: JClass<'local>, handle: i64) -> Result<bool> {
        let region = handles::get::<Region>(handle);
        handles::release(handle);
        Ok(region.into_iter().all(Region::close))
    }

    fn pass_log<'local>(_: &mut Env<'local>, _: JClass<'local>) -> Result<i64> {
        Ok(log::pass())
    }

    fn next_log_line<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        turn: i64,
    ) -> Result<Strings<'local>> {
        log::next(turn)
            .map_or(Ok(Strings::default()), |line| strings(env, &[line.level.as_str(), &line.text]))
    }

    fn throw_last_failure<'local>(_: &mut Env<'local>, _: JClass<'local>) -> Result<()> {
        fast_path::take_failure().map_or(Ok(()), Err)
    }
}
