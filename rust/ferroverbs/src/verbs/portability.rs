//! Warnings, once in a process, of what works on some devices and fails on others.

use std::os::fd::BorrowedFd;
use std::sync::Once;

use super::Context;
use crate::types::{Capabilities, WRITABLE_FILES};

/// Warns of a read into memory that lacks [`Access::REMOTE_WRITE`](crate::Access::REMOTE_WRITE), if the
/// device rejects that or stands in for one that may. The safe calls do this themselves.
#[cold]
pub fn warn_of_private_sink(device: Context) {
    static WARNING: Once = Once::new();
    if device.supports(Capabilities::EMBEDDED)
        || !device.supports(Capabilities::READS_INTO_PRIVATE_MEMORY)
    {
        WARNING.call_once(|| {
            tracing::warn!(
                "a read on {} goes into memory without remote write access, which iWARP adapters reject. \
                 Give such memory that right",
                device.name()
            )
        });
    }
}

/// For a file that peers may write.
pub(crate) fn warn_if_on_disk(device: Context, file: BorrowedFd<'_>) {
    static WARNING: Once = Once::new();
    const IN_MEMORY: [u32; 2] = [libc::TMPFS_MAGIC as u32, libc::HUGETLBFS_MAGIC as u32];
    if device.supports(Capabilities::EMBEDDED)
        && rustix::fs::fstatfs(file).is_ok_and(|it| !IN_MEMORY.contains(&(it.f_type as u32)))
    {
        WARNING.call_once(|| {
            tracing::warn!(
                "a file on a disk is mapped for writing on {}. {WRITABLE_FILES}",
                device.name()
            )
        });
    }
}
