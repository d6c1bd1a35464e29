//! Measures a worker's resident memory for each of 64 peers, which live in a second process.
//!
//! Exits with 1 if that is above what the manual states.

use std::process::{Command, ExitCode};
use std::time::Duration;

use ferroverbs::Context;
use ferroverbs_transfer::*;

const PEERS: usize = 64;
const LONG: usize = 1 << 20;
const PATIENCE: Option<Duration> = Some(Duration::from_secs(20));

/// In KiB for each peer: after short messages, and after long ones from unregistered memory too.
const STATED: [(&str, [usize; 2]); 2] = [("shm0", [1280, 2048]), ("tcp0", [384, 1024])];

fn worker(device: &str) -> Result<Worker> {
    let mut options = WorkerOptions::default();
    options.domain = Some(Context::open(device)?.create_protection_domain()?);
    Worker::with_options(&options)
}

fn resident_kib() -> usize {
    let status = std::fs::read_to_string("/proc/self/status").expect("Linux has it");
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.strip_suffix("kB"));
    line.and_then(|size| size.trim().parse().ok()).expect("it has the resident size")
}

/// Connects 64 times, and returns every message to its sender.
fn echo(device: &str, address: &str) -> Result<()> {
    let own = worker(device)?;
    (0..PEERS).try_for_each(|_| own.connect(address.parse().expect("an address")).map(drop))?;
    while let Message { peer, tag: 0, bytes, .. } = own.receive(ANY_TAG, PATIENCE)? {
        peer.send(0, &bytes)?;
    }
    Ok(())
}

/// Returns whether the stated figures hold.
fn measure(device: &str, stated: [usize; 2]) -> Result<bool, Box<dyn std::error::Error>> {
    let own = worker(device)?;
    let (address, before) = (own.listen("127.0.0.1:0".parse()?)?.to_string(), resident_kib());
    let mut clients =
        Command::new(std::env::current_exe()?).args(["--echo", device, &address]).spawn()?;
    let peers = (0..PEERS)
        .map(|_| own.accept(PATIENCE))
        .collect::<Result<Option<Vec<_>>>>()?
        .ok_or("too few came")?;
    let mut met = true;
    for ((len, count), stated) in [(4096, 100), (LONG, 3)].into_iter().zip(stated) {
        for peer in peers.iter().flat_map(|peer| std::iter::repeat_n(peer, count)) {
            peer.send(0, &vec![7; len])?;
            assert!(peer.receive(0, PATIENCE)?.bytes == vec![7; len]);
        }
        let each = (resident_kib() - before) / PEERS;
        println!(
            "{device}: {each} KiB for each peer after messages of {len} bytes (stated: {stated})"
        );
        met &= each <= stated;
    }
    peers[0].send(1, &[])?;
    Ok(clients.wait()?.success() && met)
}

fn main() -> Result<ExitCode, Box<dyn std::error::Error>> {
    let mut met = true;
    match &Vec::from_iter(std::env::args())[..] {
        [_, role, device, address] if role == "--echo" => echo(device, address)?,
        _ => STATED
            .into_iter()
            .try_for_each(|(device, stated)| measure(device, stated).map(|own| met &= own))?,
    }
    Ok(if met { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
