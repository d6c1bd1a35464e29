//! The other process: this same test, started again with a plan for its own end.

use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use ferroverbs::{Capabilities, settings};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, getpid, kill_process, waitid};

use crate::fixture::*;
use crate::soak::{count, dice};

const ROUND: &str = "FERROVERBS_TEST_ROUND";
const SERVER: &str = "FERROVERBS_TEST_SERVER";
/// The last of them is the transfer.
const STAGES: u64 = 5;
/// How long the survivor waits for a silent peer.
pub(crate) const TIMEOUT: Duration = Duration::from_millis(400);

/// Each round has another combination of stage, role and signal, and a random delay.
#[derive(Clone, Copy)]
pub(crate) struct Round<'a> {
    pub(crate) device: &'a Device,
    pub(crate) number: u64,
    test: &'a str,
}

impl Round<'_> {
    fn victim_serves(self) -> bool {
        self.number.is_multiple_of(2)
    }

    /// An adapter goes on answering for a stopped process.
    fn signal(self) -> Signal {
        let stops = self.number % 4 < 2 && self.device.has(Capabilities::EMBEDDED);
        if stops { Signal::STOP } else { Signal::KILL }
    }

    /// In the victim: if the round ends at this stage, it ends now or a moment later.
    pub(crate) fn reach(self, stage: u64) {
        const IN_TRANSFER: u64 = 3;
        if stage != (self.number / 4 % (STAGES + IN_TRANSFER - 1)).min(STAGES - 1) {
            return;
        }
        let (signal, mut dice) = (self.signal(), dice(self.number));
        let longest = if stage == STAGES - 1 { 50_000 } else { 500 * dice.u64(..2) };
        let delay = Duration::from_micros(dice.u64(..=longest));
        let strike = std::thread::spawn(move || {
            std::thread::sleep(delay);
            kill_process(getpid(), signal).unwrap();
        });
        if delay.is_zero() {
            strike.join().unwrap();
        }
    }

    /// In the victim: names its port, and keeps it until it has been called.
    pub(crate) fn await_call(self, address: SocketAddr) {
        println!("\nlistening on {address}");
        std::io::stdin().lines().count();
    }

    /// The victim calls `server`, or else listens.
    pub(crate) fn start(self, server: Option<SocketAddr>) -> Victim {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["--exact", "--nocapture", self.test]).env(ROUND, self.number.to_string());
        command
            .env("FERROVERBS_TEST_DEVICES", format!("{}={}", self.device.name(), self.device.ip));
        command.envs(server.map(|address| (SERVER, address.to_string())));
        Victim(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap())
    }
}

/// Killed when dropped.
pub(crate) struct Victim(Child);

impl Victim {
    pub(crate) fn address(&mut self) -> SocketAddr {
        let lines = BufReader::new(self.0.stdout.as_mut().unwrap()).lines();
        let address = |line: String| line.strip_prefix("listening on ")?.parse().ok();
        lines.map(Result::unwrap).find_map(address).unwrap()
    }

    pub(crate) fn note_call(&mut self) {
        self.0.stdin = None;
    }

    /// Tries for something that the victim brings, unless it is struck first.
    pub(crate) fn unless_struck<T>(&self, mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
        use WaitIdOptions as Options;
        let options = Options::EXITED | Options::STOPPED | Options::NOHANG | Options::NOWAIT;
        eventually(|| {
            let status = waitid(WaitId::Pid(Pid::from_child(&self.0)), options).unwrap();
            assert!(
                status.is_none_or(|status| !status.exited()),
                "the victim has failed by itself"
            );
            attempt().map(Some).or(status.map(|_| None))
        })
    }
}

impl Drop for Victim {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// Plays the rounds. `survive` is told whether the victim serves, and returns how many transfers it
/// checked. `perish` is the victim, and is given the address to call unless it serves.
pub(crate) fn play(
    layer: &str,
    survive: impl Fn(Round<'_>, bool) -> u64 + Sync,
    perish: impl Fn(Round<'_>, Option<SocketAddr>),
) {
    /// Rounds that are played at once, since most of a round is waiting.
    const LANES: usize = 6;
    let test = &std::thread::current().name().unwrap().to_owned();
    on_every_device(|device| {
        if let Ok(number) = std::env::var(ROUND) {
            let server = std::env::var(SERVER).ok().map(|address| address.parse().unwrap());
            perish(Round { device, number: number.parse().unwrap(), test }, server);
            return std::thread::sleep(PATIENCE.unwrap());
        }
        settings::set("peer.timeout", &format!("{}ms", TIMEOUT.as_millis())).unwrap();
        let (rounds, next, checked) = (count(28, 500), AtomicU64::new(0), AtomicU64::new(0));
        let lane = || {
            while let Some(number) = Some(next.fetch_add(1, Relaxed)).filter(|it| *it < rounds) {
                let round = Round { device, number, test };
                checked.fetch_add(survive(round, round.victim_serves()), Relaxed);
            }
        };
        std::thread::scope(|scope| (0..LANES).for_each(|_| drop(scope.spawn(lane))));
        let checked = checked.into_inner();
        assert!(checked > 0, "no round got as far as a transfer");
        println!(
            "{}, {layer}: {rounds} peers killed or stopped, {checked} transfers checked",
            device.name()
        );
    });
}
