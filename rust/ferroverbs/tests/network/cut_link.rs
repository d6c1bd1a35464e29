use std::process::Command;

use ferroverbs::cm::{Connection, EventKind};
use ferroverbs::*;

use crate::fixture::*;

/// Drops every packet that arrives on this side's interface, and tells nobody.
fn set_cut(cut: bool) {
    let action = if cut { "del" } else { "add" };
    let address = format!("{}/24", Device::all()[0].ip);
    let status = Command::new("ip").args(["address", action, &address, "dev", "near"]).status();
    assert!(status.unwrap().success());
}

#[test]
fn both_ends_notice_a_cut_link_whether_idle_or_busy() {
    on_every_device(|device| {
        settings::set("peer.timeout", "4s").unwrap();
        let [idle, sent, mut reading] = [0; 3].map(|_| device.pair());
        let shown = reading.1.blank(8, OPEN);
        let read = |client: &Connection| SendRequest::read(client.blank(8, LOCAL), shown.remote());
        reading.0.run(read(&reading.0));
        set_cut(true);
        sent.0.post(SendRequest::write([], RemoteAddress::default()));
        reading.0.post(read(&reading.0));
        assert_eq!(reading.0.outcome().status(), Status::RetriesExceeded);
        for end in [idle, sent, reading].into_iter().flat_map(<[_; 2]>::from) {
            assert_ne!(expect(&end.events, EventKind::Disconnected).status(), 0);
        }
        set_cut(false);
    });
}
