//! Runs a test in a process of its own, on the strict libibverbs.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int};
use std::net::SocketAddr;
use std::process::Command;

use ferroverbs_transfer::{Peer, Worker, WorkerOptions};

use crate::fixture::{Device, PATIENCE, within_time_limit};

pub(crate) const MANAGEMENT: &str = "10.77.0.1";
pub(crate) const INFINIBAND: [&str; 3] = ["rxe0=mlx5", "rxe0=bnxt_re", "rxe0=e810-roce"];
pub(crate) const IWARP: [&str; 4] = ["siw0=e810-iwarp", "siw0=x722", "siw0=cxgb4", "siw0=erdma"];

/// Runs `test` once for each value of `STRICT_ADAPTERS`, as a user with the kernel's default of 8 MiB
/// of locked memory.
pub(crate) fn under(hosts: &[&str], test: impl FnOnce()) {
    if std::env::var_os("STRICT_ADAPTERS").is_some() {
        crate::log::warnings("");
        return within_time_limit(test);
    }
    let failed = hosts.iter().filter_map(|adapters| {
        let output = Command::new("prlimit")
            .args(["--memlock=8388608", "setpriv", "--bounding-set=-ipc_lock"])
            .arg(std::env::current_exe().unwrap())
            .args(["--exact", "--nocapture", std::thread::current().name().unwrap()])
            .env("LD_PRELOAD", std::env::var_os("STRICT_LIBRARY").expect("the strict library"))
            .env("STRICT_ADAPTERS", adapters)
            .output()
            .unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        let has_passed = String::from_utf8_lossy(&output.stdout).contains("1 passed");
        (!has_passed).then(|| format!("{adapters}: {}{said}", output.status))
    });
    let failed = Vec::from_iter(failed);
    assert!(failed.is_empty(), "{}", failed.join("\n"));
}

pub(crate) fn has_profile(name: &str) -> bool {
    std::env::var("STRICT_ADAPTERS").unwrap().contains(name)
}

pub(crate) fn address_of(device: &str) -> SocketAddr {
    let ip = match device {
        "rxe0" => "192.0.2.1",
        "siw0" => "192.0.2.9",
        "rxe1" => "198.51.100.1",
        "rxe2" => "198.51.100.2",
        other => other,
    };
    SocketAddr::new(ip.parse().unwrap(), 0)
}

pub(crate) fn device(name: &str) -> Device {
    Device::parse(&format!("{name}={}", address_of(name).ip()))
}

/// The first that is shown.
pub(crate) fn adapter() -> Device {
    device(&ferroverbs::device_names()[0])
}

/// A default worker, but for its thread.
pub(crate) fn worker() -> Worker {
    let mut options = WorkerOptions::default();
    options.progress_thread = true;
    Worker::with_options(&options).unwrap()
}

/// The client's view of the server, and the server's of the client.
pub(crate) fn join(client: &Worker, server: &Worker, address: SocketAddr) -> (Peer, Peer) {
    (client.connect(address).unwrap(), server.accept(PATIENCE).unwrap().unwrap())
}

/// # Safety
/// `F` is the type of the library's function of that name.
unsafe fn function<F: Copy>(name: &CStr) -> F {
    // SAFETY: the caller's promise.
    unsafe {
        let found = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
        assert!(!found.is_null(), "the strict library is not loaded");
        std::mem::transmute_copy(&found)
    }
}

/// Has a call fail from now on, or work again if `errno` is zero.
pub(crate) fn fail(call: &CStr, errno: c_int) {
    // SAFETY: that is its type.
    let fail = unsafe { function::<extern "C" fn(*const c_char, c_int)>(c"strict_fail") };
    fail(call.as_ptr(), errno);
}

pub(crate) fn pinned() -> usize {
    // SAFETY: that is its type.
    unsafe { function::<extern "C" fn() -> usize>(c"strict_pinned")() }
}

pub(crate) fn negotiations() -> u32 {
    // SAFETY: that is its type.
    unsafe { function::<extern "C" fn() -> u32>(c"strict_negotiations")() }
}
