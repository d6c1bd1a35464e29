//! Measures a worker's resident memory for each of 64 peers, which live in a second process.
//!
//! Exits with 1 if that is above its target.

use std::process::{Command, ExitCode};
use std::time::Duration;

use ferroverbs::Context;
use ferroverbs_transfer::*;

const PEERS: usize = 64;
const LONG: usize = 1 << 20;
const PATIENCE: Option<Duration> = Some(Duration::from_secs(20));

/// Long enough for `shm0` to give back the pages of an idle connection's rings.
const REST: Duration = Duration::from_secs(4);

/// In KiB for each peer: after short messages, right after long ones from unregistered memory, and after a
/// rest. A busy connection on `shm0` may have touched all 4 MiB of the ring for each direction.
const TARGETS: [(&str, [usize; 3]); 2] =
    [("shm0", [1280, 1280 + 2 * 4096, 1280]), ("tcp0", [384, 1024, 1024])];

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

/// Returns whether the targets hold.
fn measure(device: &str, targets: [usize; 3]) -> Result<bool, Box<dyn std::error::Error>> {
    let own = worker(device)?;
    let (address, before) = (own.listen("127.0.0.1:0".parse()?)?.to_string(), resident_kib());
    let mut clients =
        Command::new(std::env::current_exe()?).args(["--echo", device, &address]).spawn()?;
    let peers = (0..PEERS)
        .map(|_| own.accept(PATIENCE))
        .collect::<Result<Option<Vec<_>>>>()?
        .ok_or("too few came")?;
    let mut met = true;
    let mut report = |after: &str, target: usize| {
        let each = (resident_kib() - before) / PEERS;
        println!("{device}: {each} KiB for each peer after {after} (target: {target})");
        met &= each <= target;
    };
    for ((len, count), target) in [(4096, 100), (LONG, 3)].into_iter().zip(targets) {
        for peer in peers.iter().flat_map(|peer| std::iter::repeat_n(peer, count)) {
            peer.send(0, &vec![7; len])?;
            assert!(peer.receive(0, PATIENCE)?.bytes == vec![7; len]);
        }
        report(&format!("messages of {len} bytes"), target);
    }
    own.accept(Some(REST))?;
    report("a rest", targets[2]);
    peers[0].send(1, &[])?;
    Ok(clients.wait()?.success() && met)
}

fn main() -> Result<ExitCode, Box<dyn std::error::Error>> {
    let mut met = true;
    match &Vec::from_iter(std::env::args())[..] {
        [_, role, device, address] if role == "--echo" => echo(device, address)?,
        _ => TARGETS
            .into_iter()
            .try_for_each(|(device, targets)| measure(device, targets).map(|own| met &= own))?,
    }
    Ok(if met { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
