//! What belongs to the library as a whole.

use jni::Env;
use jni::objects::{JClass, JLongArray, JString};
use rustix::io::Errno;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use crate::bindings::io::ferroverbs::internal::{NativeRuntimeAPI, NativeRuntimeNativeInterface};
use crate::convert::{Strings, longs, numbers, string, strings};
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

    fn affinity<'local>(env: &mut Env<'local>, _: JClass<'local>) -> Result<JLongArray<'local>> {
        let allowed = sched_getaffinity(None).map_err(Failure::system("get affinity"))?;
        let mut words = [0; CpuSet::MAX_CPU / 64];
        for cpu in (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu)) {
            words[cpu / 64] |= 1 << (cpu % 64);
        }
        longs(env, &words)
    }

    fn set_affinity<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        processors: JLongArray<'local>,
    ) -> Result<()> {
        let (words, mut wanted) = (numbers(env, &processors)?, CpuSet::new());
        (0..CpuSet::MAX_CPU.min(64 * words.len()))
            .filter(|cpu| words[cpu / 64] >> (cpu % 64) & 1 != 0)
            .for_each(|cpu| wanted.set(cpu));
        sched_setaffinity(None, &wanted).map_err(|cause| match cause {
            Errno::INVAL => {
                Failure::Argument("the process may use none of those processors".into())
            }
            _ => Failure::system("set affinity")(cause),
        })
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
