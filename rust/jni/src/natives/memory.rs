//! Protection domains, and what they register.
#![allow(unsafe_code)]

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::sync::Arc;

use ferroverbs::{Access, MemoryRegion, ProtectionDomain};
use jni::errors::Error::NullPtr;
use jni::objects::{JByteArray, JByteBuffer, JClass, JLongArray, JObject, JString};
use jni::{Env, jni_sig, jni_str};
use rustix::fs::OFlags;
use zerocopy::IntoBytes;

use crate::bindings::io::ferroverbs::internal::{NativeMemoryAPI, NativeMemoryNativeInterface};
use crate::convert::{Record, context, narrow};
use crate::failure::{Failure, Result};
use crate::region::Region;
use crate::resources::Domain;
use crate::{handles, records};

impl NativeMemoryNativeInterface for NativeMemoryAPI {
    type Error = Failure;

    fn create_domain<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        device: JString<'local>,
    ) -> Result<i64> {
        let domain = context(env, &device)?.create_protection_domain()?;
        handles::insert(Domain::new(domain))
    }

    fn address_of<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        buffer: JByteBuffer<'local>,
    ) -> Result<i64> {
        match env.get_direct_buffer_address(&buffer) {
            // The mapping of an empty file has none.
            Err(NullPtr(_)) if env.get_direct_buffer_capacity(&buffer)? == 0 => Ok(0),
            address => Ok(address? as i64),
        }
    }

    fn read<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        address: i64,
        into: JByteArray<'local>,
    ) -> Result<()> {
        let mut bytes = vec![0_i8; into.len(env)?];
        ferroverbs::raw::read_anywhere(address as usize, bytes.as_mut_bytes())?;
        Ok(into.set_region(env, 0, &bytes)?)
    }

    fn make_accessible<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        member: JObject<'local>,
    ) -> Result<()> {
        Ok(env.set_field(member, jni_str!("override"), jni_sig!(jboolean), true.into())?)
    }

    fn register<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        domain: i64,
        address: i64,
        length: i64,
        access: i32,
        maps_file: bool,
    ) -> Result<JLongArray<'local>> {
        adopt(env, domain, length, access, |domain, len, access| {
            // SAFETY: Java passes a direct buffer that it keeps until the region is released, having checked
            // that it is writable if need be, or else the range that a user of its unsafe method vouches for.
            Ok(unsafe {
                match maps_file {
                    true => domain.register_raw_mapping(address as *mut u8, len, access),
                    false => domain.register_raw(address as *mut u8, len, access),
                }
            }?)
        })
    }

    fn allocate<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        domain: i64,
        length: i64,
        access: i32,
    ) -> Result<JLongArray<'local>> {
        adopt(env, domain, length, access, |domain, len, access| Ok(domain.allocate(len, access)?))
    }

    fn map_file<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        domain: i64,
        path: JString<'local>,
        offset: i64,
        length: i64,
        access: i32,
    ) -> Result<JLongArray<'local>> {
        let path = path.try_to_string(env)?;
        adopt(env, domain, length, access, |domain, len, access| {
            let mut options = File::options();
            // Opening a named pipe would otherwise wait for its other end.
            options
                .read(true)
                .write(access.contains(Access::LOCAL_WRITE))
                .custom_flags(OFlags::NONBLOCK.bits() as i32);
            let file = options.open(&path).map_err(|cause| Failure::File { path, cause })?;
            Ok(domain.map_file(file, narrow("the offset", offset)?, len, access)?)
        })
    }

    fn hold_pages<'local>(_: &mut Env<'local>, _: JClass<'local>, region: i64) -> Result<i64> {
        let pages = handles::get::<Region>(region)?.region.pages();
        handles::insert(pages.ok_or_else(|| {
            Failure::Argument("the library does not own the region's memory".into())
        })?)
    }

    fn view<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        address: i64,
        length: i32,
    ) -> Result<JByteBuffer<'local>> {
        // SAFETY: Java passes a range within pages that it holds for as long as the buffer is reachable.
        Ok(unsafe {
            env.new_direct_byte_buffer(address as *mut u8, narrow("the length", length)?)
        }?)
    }

    fn create_address_handle<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        domain: i64,
        address: JLongArray<'local>,
    ) -> Result<i64> {
        let address = records::Address::load(env, &address)?.decode()?;
        handles::insert(handles::get::<Domain>(domain)?.domain.create_address_handle(&address)?)
    }
}

fn adopt<'local>(
    env: &mut Env<'local>,
    domain: i64,
    length: i64,
    access: i32,
    make: impl FnOnce(&ProtectionDomain, usize, Access) -> Result<MemoryRegion>,
) -> Result<JLongArray<'local>> {
    let domain: Arc<Domain> = handles::get(domain)?;
    let region = make(
        &domain.domain,
        narrow("the length", length)?,
        Access::from_bits_retain(access as u32),
    )?;
    let record = records::Region::from(&region);
    let handle = handles::insert(Region::new(region, domain))?;
    records::Region { handle, ..record }.to_java(env).inspect_err(|_| handles::release(handle))
}
