//! Times each strategy and the planner's own choice over a grid of block and hole sizes.
//!
//! The memory belongs to a second process. Exits with 1 if a target is missed.

use std::process::{Command, ExitCode};
use std::time::{Duration, Instant};

use ferroverbs::Context;
use ferroverbs_transfer::*;

const SPAN: u64 = 8 << 20;
const MOST_BLOCKS: u64 = 16_384;
const BLOCKS: [u64; 6] = [8, 64, 256, 1024, 4096, 32_768];
const HOLES: [u64; 6] = [8, 56, 256, 1024, 4096, 32_768];
const PLANS: [Option<Strategy>; 4] =
    [None, Some(Strategy::Sieve), Some(Strategy::Lists), Some(Strategy::Blocks)];
const ROUNDS: usize = 15;

fn worker(device: &str) -> Result<Worker> {
    let mut options = WorkerOptions::default();
    options.domain = Some(Context::open(device)?.create_protection_domain()?);
    Worker::with_options(&options)
}

fn pattern() -> Vec<u8> {
    (0..SPAN).map(|index| (index % 251) as u8).collect()
}

/// Shows its memory, and polls until the benchmark has gone.
fn serve(device: &str, address: &str) -> Result<()> {
    let peer = worker(device)?.connect(address.parse().expect("an address"))?;
    let mut board = peer.worker().allocate(SPAN as usize)?;
    board.write(0, &pattern());
    peer.send(0, &RemoteRegion::from(&board).to_bytes())?;
    while peer.failure().is_none() {
        peer.worker().progress();
    }
    Ok(())
}

/// The median time of each plan, taken in turns. A put counts until a get behind it has returned.
fn measure(
    peer: &Peer,
    region: &RemoteRegion,
    direction: Direction,
    layout: &Layout,
) -> Result<[Duration; 4]> {
    let (board, mut times) = (pattern(), [const { Vec::new() }; 4]);
    let expected: Vec<u8> = layout
        .blocks()
        .flat_map(|it| &board[it.offset as usize..it.end() as usize])
        .copied()
        .collect();
    let mut memory = peer.worker().allocate(expected.len())?;
    if direction == Direction::Put {
        memory.write(0, &expected);
    }
    for round in 0..ROUNDS {
        // Each runs twice and counts the second time, so that none pays for the caches of the one before.
        for (index, counts) in (0..PLANS.len()).flat_map(|index| [(index, false), (index, true)]) {
            let transfer = TransferOptions::new().remote_layout(layout.clone()).exclusive();
            let transfer = PLANS[index].into_iter().fold(transfer, TransferOptions::strategy);
            let start = Instant::now();
            let done = match direction {
                Direction::Get => peer.get(memory, region, &transfer).finish()?,
                Direction::Put => peer.put(memory, region, &transfer).finish()?,
            };
            if direction == Direction::Put {
                peer.get(vec![0], region, &TransferOptions::new()).wait(None)?;
            }
            times[index].extend(counts.then(|| start.elapsed()));
            memory = done.buffer.into_slice().expect("it was given a slice");
            if round == 0 && direction == Direction::Get {
                assert!(memory.to_vec() == expected);
                memory.write(0, &vec![0; expected.len()]);
            }
        }
    }
    assert!(
        peer.get(vec![0; board.len()], region, &TransferOptions::new()).finish()?.buffer.into_vec()
            == board
    );
    Ok(times.map(|mut times| *times.select_nth_unstable(ROUNDS / 2).1))
}

/// Returns whether the targets hold.
fn grid(device: &str, peer: &Peer, region: &RemoteRegion, direction: Direction) -> Result<bool> {
    println!(
        "\n{device}, {direction:?}: ns per block\n block   hole      auto     sieve     lists    blocks  auto/best"
    );
    let (mut ratios, mut gain) = (Vec::new(), 0.0);
    for (block, hole) in BLOCKS.into_iter().flat_map(|block| HOLES.map(|hole| (block, hole))) {
        let count = MOST_BLOCKS.min(SPAN / (block + hole));
        let times =
            measure(peer, region, direction, &Layout::strided(count, block, block + hole)?)?;
        let [auto, sieve, lists, blocks] = times.map(|time| time.as_nanos() as f64 / count as f64);
        let ratio = auto / sieve.min(lists).min(blocks);
        println!("{block:6} {hole:6} {auto:9.1} {sieve:9.1} {lists:9.1} {blocks:9.1} {ratio:10.2}");
        ratios.push(ratio);
        gain = if (block, hole) == (8, 56) { blocks / sieve } else { gain };
    }
    let mean = (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp();
    let worst = ratios.into_iter().fold(0.0, f64::max);
    println!(
        "{device}, {direction:?}: auto/best {mean:.3} by geometric mean, {worst:.2} at worst; 8 of 64 bytes {gain:.1} times faster sieved"
    );
    Ok(mean <= 1.15
        && worst < 2.0
        && (gain >= 10.0 || (device, direction) != ("tcp0", Direction::Get)))
}

fn main() -> Result<ExitCode, Box<dyn std::error::Error>> {
    if let [_, role, device, address] = &Vec::from_iter(std::env::args())[..]
        && role == "--serve"
    {
        return Ok(serve(device, address).map(|()| ExitCode::SUCCESS)?);
    }
    let mut met = true;
    for device in ["shm0", "tcp0"] {
        let own = worker(device)?;
        let address = own.listen("127.0.0.1:0".parse()?)?.to_string();
        let mut server =
            Command::new(std::env::current_exe()?).args(["--serve", device, &address]).spawn()?;
        let Message { peer, bytes, .. } = own.receive(0, Some(Duration::from_secs(10)))?;
        for direction in [Direction::Get, Direction::Put] {
            met &= grid(device, &peer, &RemoteRegion::from_bytes(&bytes)?, direction)?;
        }
        peer.close()?;
        server.wait()?;
    }
    println!("\n{}", if met { "The targets hold." } else { "A target is missed." });
    Ok(if met { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
