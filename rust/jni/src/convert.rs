//! Values across the boundary.

use std::fmt::Display;
use std::net::SocketAddr;

use ferroverbs::Context;
use jni::Env;
use jni::objects::{JLongArray, JObjectArray, JString};

use crate::failure::{Failure, Result};

pub(crate) type Strings<'local> = JObjectArray<'local, JString<'local>>;

/// Java has only signed numbers, and wider ones than most fields.
pub(crate) fn narrow<T: TryFrom<i64>>(what: &str, value: impl Into<i64>) -> Result<T> {
    let value = value.into();
    let why = if value < 0 { "negative" } else { "too large" };
    T::try_from(value).map_err(|_| Failure::Argument(format!("{what} is {value}, which is {why}")))
}

pub(crate) fn known<T>(what: &str, code: i64, decode: fn(u32) -> Option<T>) -> Result<T> {
    decode(narrow(what, code)?)
        .ok_or_else(|| Failure::Argument(format!("{what} {code} is unknown")))
}

pub(crate) fn context(env: &Env<'_>, name: &JString<'_>) -> Result<Context> {
    Ok(Context::open(&name.try_to_string(env)?)?)
}

pub(crate) fn address(env: &Env<'_>, text: &JString<'_>) -> Result<SocketAddr> {
    let text = text.try_to_string(env)?;
    text.parse().map_err(|_| Failure::Argument(format!("{text:?} is not an address with a port")))
}

/// `None` becomes null.
pub(crate) fn string<'local>(
    env: &mut Env<'local>,
    text: Option<impl Display>,
) -> Result<JString<'local>> {
    Ok(text.map(|text| JString::from_str(env, text.to_string())).transpose()?.unwrap_or_default())
}

pub(crate) fn strings<'local>(
    env: &mut Env<'local>,
    texts: &[impl AsRef<str>],
) -> Result<Strings<'local>> {
    let array = Strings::new(env, texts.len(), JString::null())?;
    for (index, text) in texts.iter().enumerate() {
        let text = JString::from_str(env, text)?;
        array.set_element(env, index, &text)?;
        env.delete_local_ref(text);
    }
    Ok(array)
}

pub(crate) fn longs<'local>(env: &mut Env<'local>, numbers: &[i64]) -> Result<JLongArray<'local>> {
    let array = JLongArray::new(env, numbers.len())?;
    array.set_region(env, 0, numbers)?;
    Ok(array)
}

/// A struct of numbers that crosses as a `long[]`. Java's indices for it are generated.
pub(crate) trait Record: Sized {
    const FIELDS: &[&str];

    fn numbers(&self) -> Vec<i64>;
    fn from_numbers(numbers: &[i64]) -> Self;

    fn to_java<'local>(&self, env: &mut Env<'local>) -> Result<JLongArray<'local>> {
        longs(env, &self.numbers())
    }

    fn store(&self, env: &Env<'_>, array: &JLongArray<'_>) -> Result<()> {
        Ok(array.set_region(env, 0, &self.numbers())?)
    }

    fn load(env: &Env<'_>, array: &JLongArray<'_>) -> Result<Self> {
        let mut numbers = vec![0; Self::FIELDS.len()];
        array.get_region(env, 0, &mut numbers)?;
        Ok(Self::from_numbers(&numbers))
    }
}

pub(crate) fn numbers(env: &Env<'_>, array: &JLongArray<'_>) -> Result<Vec<i64>> {
    let mut numbers = vec![0; array.len(env)?];
    array.get_region(env, 0, &mut numbers)?;
    Ok(numbers)
}
