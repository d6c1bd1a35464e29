//! Has the kernel copy within this process, so that a page of a truncated file is an error and no signal.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::AsRawFd;

use rustix::fs::{MemfdFlags, memfd_create};
use rustix::io::{Errno, retry_on_intr};

/// Fails with `EFAULT` at a page that is gone, having perhaps copied what came before.
///
/// # Safety
/// The target is the caller's to write, and does not overlap the source.
pub(crate) unsafe fn kernel_copy(from: *const u8, to: *mut u8, len: usize) -> io::Result<()> {
    let mut done = 0;
    while done < len {
        let (from, to, left) = (from.wrapping_add(done), to.wrapping_add(done), len - done);
        // SAFETY: the caller's promise.
        let moved = unsafe {
            match directly(from, to, left) {
                // Some sandboxes forbid that call, along with ptrace.
                Err(Errno::NOSYS | Errno::PERM | Errno::ACCESS) => through_a_file(from, to, left),
                moved => moved,
            }
        };
        done += Some(moved?).filter(|moved| *moved > 0).ok_or(Errno::FAULT)?;
    }
    Ok(())
}

/// # Safety
/// As `kernel_copy`.
unsafe fn directly(from: *const u8, to: *mut u8, len: usize) -> rustix::io::Result<usize> {
    let [from, to] =
        [from.cast_mut(), to].map(|at| libc::iovec { iov_base: at.cast(), iov_len: len });
    // A thread's id names its memory even after the process's first thread has ended.
    let own = rustix::thread::gettid().as_raw_pid();
    // SAFETY: the caller's promise.
    count(unsafe { libc::process_vm_readv(own, &to, 1, &from, 1, 0) })
}

/// What a call of libc's has returned. Those take addresses, where `rustix` would need references.
pub(crate) fn count(returned: isize) -> rustix::io::Result<usize> {
    let failure = || Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::IO);
    returned.try_into().map_err(|_| failure())
}

/// # Safety
/// As `kernel_copy`.
unsafe fn through_a_file(from: *const u8, to: *mut u8, len: usize) -> rustix::io::Result<usize> {
    const MOST_BYTES: usize = 1 << 20;
    let file = memfd_create("ferroverbs-copy", MemfdFlags::CLOEXEC)?;
    // SAFETY: the caller's promise.
    retry_on_intr(|| unsafe {
        let taken = count(libc::pwrite(file.as_raw_fd(), from.cast(), len.min(MOST_BYTES), 0))?;
        count(libc::pread(file.as_raw_fd(), to.cast(), taken, 0))
    })
}

#[cfg(test)]
mod tests {
    use std::os::fd::AsFd;

    use super::*;
    use crate::os::Mapping;

    #[test]
    fn either_way_copies_and_then_refuses_a_page_that_is_gone() {
        for copy in [directly, through_a_file] {
            let file = tempfile::tempfile().unwrap();
            file.set_len(8).unwrap();
            let mapping = Mapping::file(file.as_fd(), 0, 8, true).unwrap();
            let (mapped, mut back) = (mapping.at(0, 8), [0; 8]);
            // SAFETY: the ranges are this test's own.
            let mut there_and_back = || unsafe {
                [copy(b"12345678".as_ptr(), mapped, 8), copy(mapped, back.as_mut_ptr(), 8)]
            };
            assert_eq!(there_and_back(), [Ok(8); 2]);
            file.set_len(0).unwrap();
            assert_eq!(there_and_back(), [Err(Errno::FAULT); 2]);
            assert_eq!(&back, b"12345678");
        }
    }
}
