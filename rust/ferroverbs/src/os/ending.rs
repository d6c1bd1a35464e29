//! What is done as the process exits, or as a host such as the JVM unloads this code.
#![allow(unsafe_code)]

use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::sync::OnceLock;

use parking_lot::Mutex;

static LASTING: Mutex<Lasting> =
    Mutex::new(Lasting { descriptors: Vec::new(), users: 0, is_unloaded: false });

struct Lasting {
    descriptors: Vec<RawFd>,
    users: usize,
    is_unloaded: bool,
}

impl Lasting {
    fn close_if_unused(&mut self) {
        if self.is_unloaded && self.users == 0 {
            // SAFETY: their owners are never dropped and, by the promise to `unload`, not used again.
            self.descriptors.drain(..).for_each(|fd| unsafe { rustix::io::close(fd) });
        }
    }
}

/// Notes descriptors whose owner is never dropped.
pub(crate) fn close_at_unload<const N: usize>(descriptors: [BorrowedFd<'_>; N]) {
    LASTING.lock().descriptors.extend(descriptors.map(|fd| fd.as_raw_fd()));
}

/// Puts their closing off, for a thread of the library that may outlast the unloading.
pub struct InUse(());

impl InUse {
    /// Lasts until it is dropped.
    pub fn begin() -> Self {
        LASTING.lock().users += 1;
        Self(())
    }
}

impl Drop for InUse {
    fn drop(&mut self) {
        let mut lasting = LASTING.lock();
        lasting.users -= 1;
        lasting.close_if_unused();
    }
}

/// For bindings: closes the descriptors that otherwise last as long as the process. It does not wait
/// for the background thread, which ends by itself.
///
/// # Safety
/// Every resource has been dropped, and nothing of this crate is used again. Its code stays mapped.
#[doc(hidden)]
pub unsafe fn unload() {
    let mut lasting = LASTING.lock();
    lasting.is_unloaded = true;
    lasting.close_if_unused();
}

/// Has `action` run when this process exits, but not when a fork of it does. The latest runs first.
pub fn at_exit(action: fn()) {
    static OWNER: OnceLock<u32> = OnceLock::new();
    static ACTIONS: Mutex<Vec<fn()>> = Mutex::new(Vec::new());

    extern "C" fn run() {
        if OWNER.get() == Some(&std::process::id()) {
            let actions = std::mem::take(&mut *ACTIONS.lock());
            // A panic must not turn an exit into an abort.
            actions.into_iter().rev().for_each(|action| drop(std::panic::catch_unwind(action)));
        }
    }

    ACTIONS.lock().push(action);
    if OWNER.set(std::process::id()).is_ok() {
        // SAFETY: `run` stays mapped, or the C library runs it before unloading its code.
        unsafe { libc::atexit(run) };
    }
}
