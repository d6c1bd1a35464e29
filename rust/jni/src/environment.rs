//! The one setting of a driver that only the environment can make.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char};
use std::ptr::null;
use std::sync::Once;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};

unsafe extern "C" {
    static environ: AtomicPtr<*const c_char>;
}

/// Has the queue pairs that `mlx5` makes from now on place every byte through its key.
///
/// That driver otherwise copies a small message with the CPU during the poll, to whatever address the
/// request named: a wrong one, or one that was deregistered and freed meanwhile. A variable that the
/// user has set is left alone.
pub(crate) fn forbid_copies_in_polls() {
    static DONE: Once = Once::new();
    DONE.call_once(|| {
        if std::env::var_os("MLX5_SCATTER_TO_CQE").is_none_or(|value| value.is_empty()) {
            prepend(c"MLX5_SCATTER_TO_CQE=0");
        }
    });
}

/// `setenv` frees the old list, under any thread of the JVM that is reading it. This frees nothing.
fn prepend(entry: &'static CStr) {
    // SAFETY: `environ` is null or a list that ends with null, and so is the new one, which lasts.
    unsafe {
        let old = environ.load(Acquire);
        let entries = (0..).map_while(|index| (!old.is_null()).then(|| *old.add(index)));
        let kept = entries.take_while(|entry| !entry.is_null());
        let new = Vec::from_iter([entry.as_ptr()].into_iter().chain(kept).chain([null()]));
        environ.store(new.leak().as_mut_ptr(), Release);
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_variable_is_added_and_the_others_stay() {
        let before = Vec::from_iter(std::env::vars_os());
        super::prepend(c"FERROVERBS_TEST_ADDED=0");
        assert_eq!(std::env::var("FERROVERBS_TEST_ADDED").as_deref(), Ok("0"));
        assert_eq!(Vec::from_iter(std::env::vars_os().skip(1)), before);
    }
}
