//! Finds a connection's shared memory.

use std::collections::BTreeMap;
use std::fs::File;
use std::sync::Mutex;

use ferroverbs::cm::Connection;

use crate::fixture::Device;

/// The layout: two statuses, and then four rings. Each has a counter, and then its slots.
pub(crate) const STATUSES: u64 = 256;
pub(crate) const RING: u64 = 128 + 2 * (16 << 10);
pub(crate) const SLOT: u64 = 64;
pub(crate) const SLOTS: u64 = 256;

/// Where each connection's memory is mapped, by its inode.
fn segments() -> BTreeMap<u64, u64> {
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    let ours = maps.lines().filter(|line| line.contains("ferroverbs-connection"));
    let parse = |line: &str| {
        let start = u64::from_str_radix(line.split('-').next().unwrap(), 16).unwrap();
        (line.split_whitespace().nth(4).unwrap().parse().unwrap(), start)
    };
    ours.map(parse).collect()
}

/// A client and its server, and the address of their memory. The first ring has the client's requests.
pub(crate) fn connect(device: &Device) -> ([Connection; 2], u64) {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _alone = ONE_AT_A_TIME.lock().unwrap();
    let (known, ends) = (segments(), device.pair());
    let (_, segment) =
        segments().into_iter().find(|(inode, _)| !known.contains_key(inode)).unwrap();
    (ends.into(), segment)
}

pub(crate) fn own_memory() -> File {
    File::options().read(true).write(true).open("/proc/self/mem").unwrap()
}
