//! Wireshark's dissectors are an independent reading of the RFCs.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use ferroverbs::cm::{Connection, EventKind, Listener};
use ferroverbs::*;
use rustix::process::{Pid, Signal, kill_process};

use crate::fixture::*;

/// Every message that `tcp0` sends, one at a time.
fn converse(device: &Device) {
    let (mut client, mut server) = Connection::pair("tcp0", &device.options()).unwrap();
    let board = server.domain.allocate(100_000, OPEN | Access::REMOTE_ATOMIC).unwrap().into_slice();
    let at = board.remote();
    for (len, flags) in [(5, SendFlags::empty()), (100_000, SendFlags::SOLICITED)] {
        server.expect_message(len);
        client.run(SendRequest::send(client.blank(len, LOCAL)).flags(flags | SendFlags::SIGNALED));
        server.success();
        client.run(SendRequest::write(client.blank(len, LOCAL), at));
        client.run(SendRequest::read(client.blank(len, LOCAL), at));
    }
    client.run(SendRequest::fetch_and_add(client.blank(8, LOCAL), at, 77));
    client.run(SendRequest::compare_and_swap(client.blank(8, LOCAL), at, 77, 78));
    client.post(SendRequest::write(client.blank(8, LOCAL), at.offset(100_000)));
    expect(&client.events, EventKind::Disconnected);

    let (client, server) = Connection::pair("tcp0", &device.options()).unwrap();
    server.expect_message(1);
    client.post(SendRequest::send(client.blank(2, LOCAL)));
    expect(&client.events, EventKind::Disconnected);

    let listener = Listener::bind(device.any_port(), &device.options()).unwrap();
    let refused = Connection::prepare(listener.local_address(), &device.options()).unwrap();
    refused.id.connect(&Default::default()).unwrap();
    drop(listener.prepare(PATIENCE));
    expect(&refused.events, EventKind::Rejected);
}

fn tshark(capture: &Path, arguments: &[&str]) -> String {
    // Payloads are not the protocols that would otherwise be guessed at, nor ports those of others.
    let plain =
        "--disable-protocol rpcordma --disable-protocol smb_direct -o tcp.try_heuristic_first:TRUE";
    let mut command = Command::new("tshark");
    let output = command.arg("-r").arg(capture).args(plain.split(' ')).args(arguments).output();
    String::from_utf8(output.expect("tshark").stdout).unwrap()
}

fn values(capture: &Path, field: &str) -> BTreeSet<String> {
    let printed = tshark(capture, &["-T", "fields", "-E", "aggregator=/s", "-e", field]);
    printed.split_whitespace().map(str::to_owned).collect()
}

#[test]
fn wireshark_decodes_every_message_and_finds_nothing_malformed() {
    within_time_limit(|| {
        let device = Device::parse("tcp0=127.0.0.1");
        let folder = tempfile::tempdir().unwrap();
        let capture = &folder.path().join("capture");
        let mut dumpcap = Command::new("dumpcap");
        dumpcap.args(["-i", "lo", "-B", "64", "-a", "duration:100", "-w"]).arg(capture);
        let mut dumpcap = dumpcap.stderr(Stdio::piped()).spawn().expect("dumpcap");
        let mut lines = BufReader::new(dumpcap.stderr.take().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap().starts_with("File:")));
        for crc in ["on", "off"] {
            settings::set("tcp.crc", crc).unwrap();
            converse(&device);
        }
        let rejections = || tshark(capture, &["-Y", "iwarp_mpa.rej_flag == 1"]).lines().count();
        eventually(|| (rejections() == 2).then_some(()));
        kill_process(Pid::from_child(&dumpcap), Signal::TERM).unwrap();
        dumpcap.wait().unwrap();

        assert_eq!(tshark(capture, &["-Y", "_ws.malformed || _ws.expert.severity == error"]), "");
        let opcodes = [0, 1, 2, 3, 5, 7, 10, 11].map(|opcode| format!("{opcode:#04x}"));
        assert_eq!(values(capture, "iwarp_rdma.opcode"), opcodes.into());
        let details = tshark(capture, &["-O", "iwarp_mpa,iwarp_ddp_rdmap"]);
        for words in [
            "Good CRC32",
            "Add Data: 77",
            "Swap Data: 78",
            "Base or bounds violation",
            "DDP Message too long",
        ] {
            assert!(details.contains(words), "no {words}");
        }
        assert!(!details.contains("Bad CRC32"));
    });
}
