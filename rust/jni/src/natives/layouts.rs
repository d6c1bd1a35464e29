//! Layouts, remote regions and plans.

use ferroverbs_transfer::{Layout, Plan, RemoteRegion, Window};
use jni::Env;
use jni::objects::{JByteArray, JClass, JLongArray, JString};

use crate::bindings::io::ferroverbs::internal::{NativeLayoutsAPI, NativeLayoutsNativeInterface};
use crate::convert::{Record, longs, narrow, numbers, string};
use crate::failure::{Failure, Result};
use crate::region::Region;
use crate::transfer::Windows;
use crate::transfer::reports::window;
use crate::{handles, records};

impl NativeLayoutsNativeInterface for NativeLayoutsAPI {
    type Error = Failure;

    fn contiguous<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        length: i64,
    ) -> Result<JLongArray<'local>> {
        adopt(env, Layout::contiguous(narrow("the length", length)?))
    }

    fn indexed<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        offsets: JLongArray<'local>,
        lengths: JLongArray<'local>,
    ) -> Result<JLongArray<'local>> {
        let block = |(offset, len)| Ok((narrow("an offset", offset)?, narrow("a length", len)?));
        let blocks = numbers(env, &offsets)?.into_iter().zip(numbers(env, &lengths)?).map(block);
        adopt(env, Layout::indexed(blocks.collect::<Result<Vec<_>>>()?)?)
    }

    fn sequence<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        layouts: JLongArray<'local>,
    ) -> Result<JLongArray<'local>> {
        let part = |handle| Ok(Layout::clone(&*handles::get(handle)?));
        let parts = numbers(env, &layouts)?.into_iter().map(part).collect::<Result<Vec<_>>>()?;
        adopt(env, Layout::sequence(parts)?)
    }

    fn repeated<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        layout: i64,
        count: i64,
        stride: i64,
    ) -> Result<JLongArray<'local>> {
        let (count, stride) = (narrow("the count", count)?, narrow("the stride", stride)?);
        adopt(env, handles::get::<Layout>(layout)?.repeated(count, stride)?)
    }

    fn at<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        layout: i64,
        offset: i64,
    ) -> Result<JLongArray<'local>> {
        adopt(env, handles::get::<Layout>(layout)?.at(narrow("the offset", offset)?)?)
    }

    fn describe_region<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        region: i64,
    ) -> Result<JByteArray<'local>> {
        let remote = RemoteRegion::from(&handles::get::<Region>(region)?.region);
        Ok(env.byte_array_from_slice(&remote.to_bytes())?)
    }

    fn read_region<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        remote: JByteArray<'local>,
    ) -> Result<JLongArray<'local>> {
        let remote = RemoteRegion::from_bytes(&env.convert_byte_array(&remote)?)?;
        let (address, size) = (remote.address() as i64, remote.size() as i64);
        records::Remote { address, size, access: remote.access().bits().into() }.to_java(env)
    }

    fn plan_buffer_size<'local>(_: &mut Env<'local>, _: JClass<'local>, plan: i64) -> Result<i64> {
        Ok(handles::get::<Plan>(plan)?.buffer_size() as i64)
    }

    fn summarise<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        plan: i64,
    ) -> Result<JString<'local>> {
        string(env, Some(handles::get::<Plan>(plan)?))
    }

    fn windows<'local>(_: &mut Env<'local>, _: JClass<'local>, plan: i64) -> Result<i64> {
        handles::insert(Windows(parking_lot::Mutex::new(Box::new(
            handles::get::<Plan>(plan)?.windows(),
        ))))
    }

    fn next_window<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        windows: i64,
    ) -> Result<JLongArray<'local>> {
        let next = handles::get::<Windows>(windows)?.0.lock().next();
        next.map_or(Ok(JLongArray::default()), |next| window(next)?.to_java(env))
    }

    fn blocks<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        window: i64,
    ) -> Result<JLongArray<'local>> {
        let blocks = handles::get::<Window>(window)?.blocks();
        longs(env, &Vec::from_iter(blocks.flat_map(|it| [it.offset as i64, it.len as i64])))
    }
}

fn adopt<'local>(env: &mut Env<'local>, layout: Layout) -> Result<JLongArray<'local>> {
    let (size, extent) = (layout.size() as i64, layout.extent());
    let handle = handles::insert(layout)?;
    let shape = records::Shape { handle, size, start: extent.start as i64, end: extent.end as i64 };
    shape.to_java(env).inspect_err(|_| handles::release(handle))
}
