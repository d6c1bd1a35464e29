use std::process::Command;
use std::time::Duration;

use ferroverbs::settings;

use crate::fixture::*;
use crate::soak::{count, dice};
use crate::traffic;
use crate::workers::worker;

#[test]
#[ignore = "it needs the namespaces of `./run test-network`"]
fn both_ends_finish_every_request_when_the_link_is_cut_under_them() {
    on_every_device(|device| {
        // Without its address, this side drops every packet and tells nobody.
        let set_address = |action| {
            let address = format!("{}/24", device.ip);
            let mut ip = Command::new("ip");
            assert!(
                ip.args(["address", action, &address, "dev", "near"]).status().unwrap().success()
            );
        };
        settings::set("peer.timeout", "1s").unwrap();
        let (rounds, mut checked) = (count(1, 10), 0);
        for round in 0..rounds {
            let (mut client, mut server) = device.pair();
            let shown = [&client, &server].map(|end| traffic::show(&end.domain));
            let [near, far] = [0, 1].map(|end| [0, 1].map(|kind| shown[end][kind].remote()));
            let [caller, listener] = [0; 2].map(|_| worker(device, Duration::from_secs(1)));
            let address = listener.listen(device.any_port()).unwrap();
            checked += std::thread::scope(|scope| {
                let accepted = scope.spawn(|| listener.accept(PATIENCE).unwrap().unwrap());
                let peers =
                    [as_client(|| caller.connect(address).unwrap()), accepted.join().unwrap()];
                let [one, other] = peers
                    .map(|peer| scope.spawn(move || traffic::on_worker(&peer, round % 2 == 1)));
                let ends = [
                    scope.spawn(|| traffic::on_verbs(&mut client, far)),
                    scope.spawn(|| traffic::on_verbs(&mut server, near)),
                    one,
                    other,
                ];
                std::thread::sleep(Duration::from_millis(dice(round).u64(100..200)));
                set_address("del");
                ends.into_iter().map(|end| end.join().unwrap()).sum::<u64>()
            });
            set_address("add");
        }
        assert!(checked > 0);
        println!("{}: {rounds} cuts of the link, {checked} transfers checked", device.name());
    });
}
