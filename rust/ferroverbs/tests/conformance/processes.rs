//! Tests whose peers are other processes: this same test, started again with a task.

use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use ferroverbs::cm::{Connection, EventKind, Listener};
use ferroverbs::*;
use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};

use crate::fixture::*;
use crate::manual;

const TASK: &str = "FERROVERBS_TEST_TASK";

/// Killed when dropped.
struct Peer(Child);

impl Peer {
    fn command(device: &Device, task: impl ToString) -> Command {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["--exact", "--nocapture", std::thread::current().name().unwrap()]);
        command.env("FERROVERBS_TEST_DEVICES", format!("{}={}", device.name(), device.ip));
        command.env(TASK, task.to_string()).stdout(Stdio::piped());
        command
    }

    fn start(device: &Device, task: impl ToString) -> Self {
        Self(Self::command(device, task).spawn().unwrap())
    }

    fn stop(&self) {
        kill_process(Pid::from_child(&self.0), Signal::STOP).unwrap();
        waitpid(Some(Pid::from_child(&self.0)), WaitOptions::UNTRACED).unwrap();
    }

    fn finish(mut self) {
        assert!(self.0.wait().unwrap().success());
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

fn task<T: std::str::FromStr>() -> Option<T> {
    std::env::var(TASK).ok()?.parse().ok()
}

/// Accepts a client, and tells it about memory in the private data.
fn accept_showing(
    listener: &Listener,
    memory: impl FnOnce(&Connection) -> Slice,
) -> (Connection, Slice) {
    let (server, _) = listener.prepare(PATIENCE).unwrap();
    let memory = memory(&server);
    let mut parameters = cm::ConnectionParameters::default();
    parameters.private_data = memory.remote().to_bytes().to_vec();
    server.id.accept(&parameters).unwrap();
    expect(&server.events, EventKind::Established);
    (server, memory)
}

fn connect_and_learn(device: &Device, address: SocketAddr) -> (Connection, RemoteAddress) {
    let client = as_client(|| Connection::prepare(address, &device.options()).unwrap());
    let shown = client.establish().unwrap().private_data()[..12].try_into().unwrap();
    device.let_settle();
    (client, RemoteAddress::from_bytes(shown))
}

/// A client of a server in another process, which shows it memory and then only sleeps.
fn with_sleeping_server(device: &Device, test: impl FnOnce(Peer, Connection, RemoteAddress)) {
    if task::<String>().is_some() {
        let listener = Listener::bind(device.any_port(), &device.options()).unwrap();
        println!("\nlistening on {}", listener.local_address());
        let _kept = accept_showing(&listener, |server| {
            server.domain.allocate(4096, OPEN).unwrap().into_slice()
        });
        return std::thread::sleep(Duration::from_secs(60));
    }
    let mut peer = Peer::start(device, "serve");
    let lines = BufReader::new(peer.0.stdout.as_mut().unwrap()).lines();
    let address =
        lines.map(Result::unwrap).find_map(|line| line.strip_prefix("listening on ")?.parse().ok());
    let (client, memory) = connect_and_learn(device, address.unwrap());
    test(peer, client, memory);
}

#[test]
fn four_processes_add_to_one_word_without_losing_any() {
    on_devices_with(Capabilities::ATOMICS, |device| {
        const EACH: u64 = 10_000;
        if let Some(address) = task() {
            let (mut client, word) = connect_and_learn(device, address);
            let mut results = client.blank(8 * 16, LOCAL);
            (0..16).for_each(|_| {
                client.post(SendRequest::fetch_and_add(results.split_to(8), word, 1))
            });
            for done in 0..EACH {
                let old = client.success().into_slices().pop().unwrap();
                if done + 16 < EACH {
                    client.post(SendRequest::fetch_and_add(old, word, 1));
                }
            }
            return;
        }
        let rights = OPEN | Access::REMOTE_ATOMIC;
        let (domain, queue) = (device.context.create_protection_domain().unwrap(), device.queue(1));
        for mut word in
            [holding(&domain, &[0; 8], rights), domain.allocate(8, rights).unwrap().into_slice()]
        {
            let (events, listener) = device.id();
            listener.bind(device.any_port()).unwrap();
            listener.listen(0).unwrap();
            let peers = [0; 4].map(|_| Peer::start(device, listener.local_address().unwrap()));
            let mut parameters = cm::ConnectionParameters::default();
            parameters.private_data = word.remote().to_bytes().to_vec();
            let requests =
                std::iter::repeat_with(|| events.wait(PATIENCE).unwrap().unwrap().take_request());
            let requests: Vec<_> = requests.flatten().take(4).collect();
            let accept = |id: &cm::ConnectionId| {
                let queue_pair =
                    id.create_queue_pair(&domain, QueuePairOptions::new(&queue)).unwrap();
                id.accept(&parameters).unwrap();
                queue_pair
            };
            let _queue_pairs: Vec<_> = requests.iter().map(accept).collect();
            peers.into_iter().for_each(Peer::finish);
            assert_eq!(word.atomic(0).load(Ordering::Acquire), 4 * EACH);
        }
    });
}

#[test]
fn queue_pairs_of_two_processes_are_connected_by_hand() {
    on_devices_with(Capabilities::MANUAL_CONNECTION, |device| {
        let (domain, mut queue) =
            (device.context.create_protection_domain().unwrap(), device.queue(4));
        let queue_pair = domain.create_queue_pair(QueuePairOptions::new(&queue)).unwrap();
        if let Some(parent) = task() {
            manual::connect(device, &queue_pair, parent, OPEN);
            queue_pair.post_receive(ReceiveRequest::new(holding(&domain, &[0; 8], LOCAL))).unwrap();
            println!("\nnumber {}", queue_pair.number());
            assert_eq!(payload(&next(&mut queue)), b"by hand");
            return std::thread::sleep(MOMENT);
        }
        let mut peer = Peer::start(device, queue_pair.number());
        let lines = BufReader::new(peer.0.stdout.as_mut().unwrap()).lines();
        let number =
            lines.map(Result::unwrap).find_map(|line| line.strip_prefix("number ")?.parse().ok());
        manual::connect(device, &queue_pair, number.unwrap(), OPEN);
        queue_pair.post_send(SendRequest::send(holding(&domain, b"by hand", LOCAL))).unwrap();
        next(&mut queue).check().unwrap();
        peer.finish();
    });
}

#[test]
fn a_killed_peer_ends_the_connection_and_flushes() {
    on_every_device(|device| {
        with_sleeping_server(device, |peer, mut client, memory| {
            client.run(SendRequest::read(client.blank(8, SINK), memory));
            client.expect_message(1);
            drop(peer);
            expect(&client.events, EventKind::Disconnected);
            assert_eq!(client.outcome().status(), Status::Flushed);
        });
    });
}

#[test]
fn a_message_whose_receiver_exits_on_seeing_it_succeeds_at_its_sender() {
    on_devices_with(Capabilities::EMBEDDED, |device| {
        const EXCHANGES: usize = 100;
        if let Some(address) = task() {
            let mut client = as_client(|| Connection::connect(address, &device.options()).unwrap());
            for _ in 0..EXCHANGES {
                client.expect_message(1);
                client.run(SendRequest::send([]));
                client.success();
            }
            std::process::exit(0);
        }
        let listener = Listener::bind(device.any_port(), &device.options()).unwrap();
        let peer = Peer::start(device, listener.local_address());
        let mut server = listener.accept(PATIENCE).unwrap();
        server.expect_message(1);
        for _ in 0..EXCHANGES {
            server.success();
            server.expect_message(1);
            server.run(SendRequest::send([]));
        }
        peer.finish();
    });
}

#[test]
fn shm0_reaches_allocated_memory_while_its_owner_is_stopped() {
    within_time_limit(|| {
        with_sleeping_server(&Device::parse("shm0=127.0.0.1"), |peer, mut client, memory| {
            client.run(SendRequest::read(client.blank(8, SINK), memory));
            std::thread::sleep(MOMENT);
            peer.stop();
            client.run(SendRequest::write(client.holding(b"unaided", LOCAL), memory));
            assert_eq!(
                client.run(SendRequest::read(client.blank(7, SINK), memory)).slices()[0].to_vec(),
                b"unaided"
            );
        });
    });
}

#[test]
fn a_stopped_peer_is_given_up_after_the_peer_timeout() {
    on_devices_with(Capabilities::EMBEDDED, |device| {
        // The setting is the process's, so the test runs in one of its own.
        if std::env::var_os("FERROVERBS_PEER_TIMEOUT").is_none() {
            let mut command = Peer::command(device, "");
            return Peer(
                command.env_remove(TASK).env("FERROVERBS_PEER_TIMEOUT", " 2S ").spawn().unwrap(),
            )
            .finish();
        }
        with_sleeping_server(device, |peer, mut client, memory| {
            peer.stop();
            let start = Instant::now();
            // It is more than the sockets hold.
            client.post(SendRequest::write(client.blank(64 << 20, LOCAL), memory));
            assert_eq!(client.outcome().status(), Status::RetriesExceeded);
            assert!(start.elapsed() >= Duration::from_secs(2), "it got {:?}", start.elapsed());
        });
        // What a stopped peer's kernel takes is no sign of life.
        with_sleeping_server(device, |peer, mut client, _| {
            peer.stop();
            let failed = (0..100).find_map(|_| {
                client.post(SendRequest::send(client.blank(8, LOCAL)));
                client.next_completion(Some(MOMENT)).ok()
            });
            assert_eq!(failed.unwrap().status(), Status::RetriesExceeded);
        });
        // The wait for a receive has no limit, but only while the peer runs.
        with_sleeping_server(device, |peer, mut client, memory| {
            client.post(SendRequest::send([]).flags(UNSIGNALED));
            client.post(SendRequest::read(client.blank(8, SINK), memory));
            client.assert_quiet();
            peer.stop();
            assert_eq!(client.outcome().status(), Status::RetriesExceeded);
        });
    });
}

/// Runs this test's task under strace, and counts the system calls of those kinds.
fn count_calls(device: &Device, kinds: &str) -> (u64, String) {
    let (inner, summary) =
        (Peer::command(device, "count"), tempfile::NamedTempFile::new().unwrap());
    let mut traced = Command::new("strace");
    traced.args(["-f", "-c", "-U", "calls", "-e", kinds, "-o"]).arg(summary.path());
    traced.arg(inner.get_program()).args(inner.get_args());
    Peer(traced.env(TASK, "count").stdout(Stdio::null()).spawn().expect("strace")).finish();
    let summary = std::fs::read_to_string(summary.path()).unwrap();
    let total = summary.lines().last().unwrap().split_whitespace().next().unwrap();
    (total.parse().unwrap(), summary)
}

#[test]
fn tcp0_sends_a_posted_list_with_one_system_call() {
    const LISTS: u64 = 200;
    within_time_limit(|| {
        let device = Device::parse("tcp0=127.0.0.1");
        if task::<String>().is_some() {
            let (mut client, server) = device.pair();
            let target = server.blank(4096, OPEN);
            for _ in 0..LISTS {
                let write = |len| SendRequest::write(client.blank(len, LOCAL), target.remote());
                let mut list = [8, 4096, 1, 100, 3000, 8, 8, 8].map(write).into();
                client.queue_pair.post_sends(&mut list).unwrap();
                (0..8).for_each(|_| drop(client.success()));
            }
            return;
        }
        let (calls, summary) = count_calls(&device, "sendto,sendmsg");
        // The other side acknowledges each list.
        assert!((2 * LISTS..3 * LISTS).contains(&calls), "{summary}");
    });
}

#[test]
fn tcp0_sends_a_signalled_ping_pongs_acknowledgements_with_its_messages() {
    const MESSAGES: u64 = 2000;
    within_time_limit(|| {
        let device = Device::parse("tcp0=127.0.0.1");
        if task::<String>().is_some() {
            let (mut from, mut to) = device.pair();
            for count in 0..MESSAGES {
                to.expect_message(1);
                from.post(SendRequest::send([]));
                // Its own previous send completes first.
                (0..1 + count.min(1)).for_each(|_| drop(to.success()));
                std::mem::swap(&mut from, &mut to);
            }
            return;
        }
        let (calls, summary) = count_calls(&device, "sendto,sendmsg");
        assert!((MESSAGES..MESSAGES * 3 / 2).contains(&calls), "{summary}");
    });
}

#[test]
fn shm0_makes_no_system_call_for_a_message_while_both_sides_poll() {
    const MESSAGES: u64 = 100_000;
    within_time_limit(|| {
        let device = Device::parse("shm0=127.0.0.1");
        if task::<String>().is_some() {
            // One thread polls both sides, so that the count does not depend on the scheduler.
            let (mut client, mut server) = device.pair();
            let (mut out, mut back) =
                (Slices::from(client.blank(8, LOCAL)), Slices::from(server.blank(8, LOCAL)));
            for _ in 0..MESSAGES {
                server.queue_pair.post_receive(ReceiveRequest::new(back)).unwrap();
                client.post(SendRequest::send(out));
                let spin = |queue: &mut CompletionQueue| {
                    std::iter::repeat_with(|| queue.poll_one().unwrap()).flatten().next()
                };
                back = spin(&mut server.completions).unwrap().into_slices();
                out = spin(&mut client.completions).unwrap().into_slices();
            }
            return;
        }
        let (calls, summary) = count_calls(&device, "all");
        assert!(calls < MESSAGES / 10, "{summary}");
    });
}
