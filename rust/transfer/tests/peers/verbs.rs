use ferroverbs::cm::{Connection, ConnectionParameters, Event, EventKind, Listener};
use ferroverbs::{ErrorKind, RemoteAddress, Slice};

use crate::fixture::*;
use crate::traffic;
use crate::victim::play;

fn telling_of(shown: &[Slice; 2]) -> ConnectionParameters {
    let mut parameters = ConnectionParameters::default();
    parameters.private_data = shown.iter().flat_map(|memory| memory.remote().to_bytes()).collect();
    parameters
}

fn told(event: &Event) -> [RemoteAddress; 2] {
    [0, 12]
        .map(|at| RemoteAddress::from_bytes(event.private_data()[at..][..12].try_into().unwrap()))
}

/// The attempt to connect always ends with an event.
fn established(end: &Connection) -> Option<Event> {
    let event = end.events.wait(PATIENCE).unwrap().expect("no event ended the attempt");
    assert!(event.kind() == EventKind::Established || event.status() != 0, "{event}");
    event.require(EventKind::Established).ok()
}

#[test]
fn every_request_completes_once_whenever_the_peer_is_killed_or_stopped() {
    play(
        "verbs",
        |round, victim_serves| {
            let options = round.device.options();
            if victim_serves {
                let mut victim = round.start(None);
                let mut end = Connection::prepare(victim.address(), &options).unwrap();
                let shown = traffic::show(&end.domain);
                end.id.connect(&telling_of(&shown)).unwrap();
                victim.note_call();
                return established(&end).map_or(0, |it| traffic::on_verbs(&mut end, told(&it)));
            }
            let listener = Listener::bind(round.device.any_port(), &options).unwrap();
            let victim = round.start(Some(listener.local_address()));
            let request = victim.unless_struck(|| listener.prepare(NOW).ok());
            let Some((mut end, request)) = request else { return 0 };
            let shown = traffic::show(&end.domain);
            if let Err(cause) = end.id.accept(&telling_of(&shown)) {
                assert!(cause.kind() != ErrorKind::InvalidArgument, "{cause}");
                return 0;
            }
            established(&end).map_or(0, |_| traffic::on_verbs(&mut end, told(&request)))
        },
        |round, server| {
            let options = round.device.options();
            let (mut end, request) = match server {
                Some(address) => {
                    let end = Connection::prepare(address, &options).unwrap();
                    round.reach(0);
                    (end, None)
                }
                None => {
                    let listener = Listener::bind(round.device.any_port(), &options).unwrap();
                    round.await_call(listener.local_address());
                    round.reach(0);
                    listener.prepare(PATIENCE).map(|(end, request)| (end, Some(request))).unwrap()
                }
            };
            let shown = traffic::show(&end.domain);
            round.reach(1);
            let begun = match request {
                Some(_) => end.id.accept(&telling_of(&shown)),
                None => end.id.connect(&telling_of(&shown)),
            };
            round.reach(2);
            let answer = begun.ok().and_then(|()| established(&end));
            round.reach(3);
            round.reach(4);
            if let Some(answer) = answer {
                traffic::on_verbs(&mut end, told(&request.unwrap_or(answer)));
            }
        },
    );
}
