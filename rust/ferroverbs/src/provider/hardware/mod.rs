//! Adapters, through libibverbs and librdmacm. Both are opened at run time, and may be absent.
#![allow(unsafe_code)]

mod addresses;
mod completion;
mod connector;
mod device;
mod domain;
mod manager;
mod mlx5;
mod post;
mod queue_pair;
mod vendor;

use std::ffi::c_int;
use std::io;
use std::mem::offset_of;
use std::os::fd::{AsFd, BorrowedFd, RawFd};
use std::ptr::NonNull;

pub(crate) use addresses::{owner, survey};
pub(crate) use connector::Connector;
pub(crate) use device::{Device, device_names};
pub(crate) use manager::manages_connections;
use rdma_sys as sys;

use crate::types::{During, Error, Result, raw};

/// A pointer to an object of the C libraries, whose calls are safe from any thread.
struct Native<T>(NonNull<T>);

// SAFETY: libibverbs locks each object itself, and `manager` serialises all use of librdmacm.
unsafe impl<T> Send for Native<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Native<T> {}

impl<T> Native<T> {
    /// For calls that return null and set `errno`.
    fn new(verb: &'static str, created: *mut T) -> Result<Self> {
        NonNull::new(created).map(Self).ok_or_else(io::Error::last_os_error).during(verb)
    }

    fn get(&self) -> *mut T {
        self.0.as_ptr()
    }
}

/// An object that is destroyed on drop. The public layer has dropped its children by then.
struct Owned<T> {
    native: Native<T>,
    destroy: (&'static str, unsafe extern "C" fn(*mut T) -> c_int),
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: the object exists, and that is its own destructor.
        released(self.destroy.0, unsafe { self.destroy.1(self.native.get()) });
    }
}

/// As `Native::new`, for a call that may leave `errno` as it was when it refuses its arguments.
fn create<T>(verb: &'static str, call: impl FnOnce() -> *mut T) -> Result<Native<T>> {
    // SAFETY: it is this thread's own.
    unsafe { *libc::__errno_location() = libc::EINVAL };
    Native::new(verb, call())
}

/// Most verbs return the error number; librdmacm and a few verbs return -1 and set `errno`.
fn check(verb: &'static str, returned: c_int) -> Result<()> {
    match returned {
        0 => Ok(()),
        -1 => Err(Error::system(verb, io::Error::last_os_error())),
        errno => Err(Error::system(verb, io::Error::from_raw_os_error(errno.abs()))),
    }
}

/// After a call that takes an event has failed: none waits, or the descriptor is broken.
fn nothing_yet<T>(verb: &'static str) -> Result<Option<T>> {
    let cause = io::Error::last_os_error();
    match cause.kind() {
        io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted => Ok(None),
        _ => Err(Error::system(verb, cause)),
    }
}

/// For a call that destroys. The kernel answers `EIO` once the adapter is gone, with all that it had. But
/// so do some drivers for a command that firmware refuses, and then the adapter still answers a query.
///
/// # Safety
/// The context is open.
unsafe fn destroyed(
    verb: &'static str,
    context: *mut sys::ibv_context,
    destroy: impl FnOnce() -> c_int,
) -> Result<()> {
    // SAFETY: the caller's promise, and the attributes are plain data.
    let is_gone = || unsafe { sys::ibv_query_device(context, &mut blank()) != 0 };
    check(verb, destroy())
        .or_else(|error| if error.errno() == libc::EIO && is_gone() { Ok(()) } else { Err(error) })
}

/// A failed release cannot be reported to anybody, and only leaks.
fn released(verb: &'static str, returned: c_int) {
    if let Err(error) = check(verb, returned) {
        tracing::warn!("{error}");
    }
}

/// A C structure with nothing set.
///
/// # Safety
/// All zeroes is a valid `T`.
unsafe fn blank<T>() -> T {
    // SAFETY: the caller's promise.
    unsafe { std::mem::zeroed() }
}

/// A descriptor that the C libraries own, made non-blocking.
struct Descriptor(RawFd);

impl Descriptor {
    /// # Safety
    /// `fd` stays open for as long as the result lives.
    unsafe fn new(verb: &'static str, fd: RawFd) -> Result<Self> {
        let descriptor = Self(fd);
        rustix::io::ioctl_fionbio(&descriptor, true).during(verb)?;
        Ok(descriptor)
    }
}

impl AsFd for Descriptor {
    fn as_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: the promise to `new`.
        unsafe { BorrowedFd::borrow_raw(self.0) }
    }
}

/// The raw types reach the driver by a pointer cast, so they must match C field for field.
macro_rules! same_layout {
    ($($ours:ty = $theirs:ty { $($field:ident = $c_field:ident),+ })+) => {
        $(const _: () = {
            assert!(size_of::<$ours>() == size_of::<$theirs>());
            $(assert!(offset_of!($ours, $field) == offset_of!($theirs, $c_field));)+
        };)+
    };
}

same_layout! {
    raw::Element = sys::ibv_sge { address = addr, length = length, key = lkey }
    raw::ReceiveRequest = sys::ibv_recv_wr {
        id = wr_id, next = next, elements = sg_list, element_count = num_sge
    }
    raw::SendRequest = sys::ibv_send_wr {
        id = wr_id, next = next, elements = sg_list, element_count = num_sge, opcode = opcode,
        flags = send_flags, immediate = imm_data_invalidated_rkey_union, target = wr, reserved = qp_type
    }
    raw::Completion = sys::ibv_wc {
        id = wr_id, status = status, opcode = opcode, vendor_error = vendor_err, byte_len = byte_len,
        immediate = imm_data_invalidated_rkey_union, queue_pair = qp_num, source_queue_pair = src_qp,
        flags = wc_flags, partition_index = pkey_index, source_lid = slid, service_level = sl,
        path_bits = dlid_path_bits
    }
}
