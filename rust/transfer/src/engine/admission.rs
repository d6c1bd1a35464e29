//! Decides which clients become peers. One that has not passed has no queue pair, and so can neither send
//! nor reach memory.
//!
//! A client proves the secret, is judged by the program's hook, and then waits for a place.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ferroverbs::cm::{ConnectionId, Event};

use super::{Engine, PeerState};
use crate::link::{Applicant, Connection, Gate, Objection, Phase, refused};
use crate::protocol::{Identity, Origin};
use crate::types::handshake::{self, Rejection, Service};
use crate::types::{Error, ErrorKind, WorkerOptions};

/// How many clients may have a queue pair, and have yet to speak.
const MOST_SILENT: usize = 64;
/// One that has been silent for so long gives way to one that waits.
const GRACE: Duration = Duration::from_secs(1);

pub(crate) struct Admission {
    gate: Gate,
    pub(crate) has_hook: bool,
    /// Whether a thread is running the hook, with the lock let go.
    pub(crate) is_judging: bool,
    pub(crate) unjudged: VecDeque<Applicant>,
    admitted: VecDeque<Applicant>,
    silent: VecDeque<(Arc<Identity>, Instant)>,
}

fn not_listening() -> Objection {
    refused("the worker there has stopped listening", "this worker has stopped listening")
}

impl Admission {
    pub(super) fn new(options: &WorkerOptions) -> Self {
        Self {
            gate: Gate::new(Service::WORKER, options.secret.clone()),
            has_hook: options.admission.is_some(),
            is_judging: false,
            unjudged: VecDeque::new(),
            admitted: VecDeque::new(),
            silent: VecDeque::new(),
        }
    }

    #[inline]
    pub(crate) fn awaits_judge(&self) -> bool {
        !self.unjudged.is_empty() && !self.is_judging
    }
}

impl Engine {
    pub(super) fn hear_call(&mut self, id: ConnectionId, request: &Event) {
        let mut applicant = Applicant::new(id, request, self.deadline(None));
        match self.screen(&mut applicant, request.private_data()) {
            Err(objection) => self.turn_away(&applicant, objection),
            Ok(false) => {}
            Ok(true) if self.admission.has_hook => self.admission.unjudged.push_back(applicant),
            Ok(true) => self.hear_verdict(applicant, Ok(())),
        }
    }

    /// As [`Gate::screen`].
    fn screen(&mut self, applicant: &mut Applicant, hello: &[u8]) -> Result<bool, Objection> {
        let hello = self.admission.gate.read_hello(hello)?;
        if applicant.id.context() != Some(self.context()) {
            let why = self.whereabouts();
            return Err(refused(&why, format_args!("it came through another device: {why}")));
        }
        let Admission { gate, unjudged, admitted, .. } = &mut self.admission;
        gate.screen(applicant, hello, unjudged.len() + admitted.len())
    }

    /// The hook's error is its reason, which the client is told.
    pub(crate) fn hear_verdict(&mut self, applicant: Applicant, verdict: Result<(), String>) {
        match verdict {
            Ok(()) => {
                self.admission.admitted.push_back(applicant);
                self.seat_admitted();
            }
            Err(why) => {
                let why = handshake::printable(why.as_bytes());
                self.turn_away(&applicant, Objection(Rejection::Denied(why.clone()), why));
            }
        }
    }

    fn turn_away(&mut self, applicant: &Applicant, objection: Objection) {
        self.protocol.totals.refused_clients.add(1);
        self.admission.gate.turn_away(applicant, objection);
    }

    /// Frees the ports, and refuses the clients that are not accepted yet.
    pub(crate) fn stop_listening(&mut self) {
        let Admission { unjudged, admitted, .. } = &mut self.admission;
        for applicant in Vec::from_iter(unjudged.drain(..).chain(admitted.drain(..))) {
            self.turn_away(&applicant, not_listening());
        }
        self.connections.listeners.clear();
    }

    /// Links that are silent keep the clock watched, so this is called again while clients wait for them.
    pub(super) fn seat_admitted(&mut self) {
        while !self.admission.admitted.is_empty()
            && self.make_room()
            && let Some(applicant) = self.admission.admitted.pop_front()
        {
            self.seat(applicant);
        }
    }

    /// Returns false while silent clients fill the places, and may yet speak.
    fn make_room(&mut self) -> bool {
        let is_full = |it: &Self| it.connections.count == it.resources.limits.max_peers;
        // A peer that has just left may still have its index, and a greeting may have come.
        if is_full(self) || self.admission.silent.len() >= MOST_SILENT {
            self.drain_completions();
            self.flush(false);
        }
        let silent = &mut self.admission.silent;
        silent.retain(|(it, _)| it.opened.get().is_none() && it.ended.get().is_none());
        let (is_crowded, oldest) = (silent.len() >= MOST_SILENT, silent.front().cloned());
        let Some((peer, since)) = oldest.filter(|_| is_crowded || is_full(self)) else {
            return true;
        };
        let gives_way = since.elapsed() >= GRACE;
        if gives_way {
            let detail =
                format_args!("{} was silent, and another client needed its place", peer.address);
            self.end_link(peer.key.index(), Error::new(ErrorKind::TimedOut, "connect", detail));
        }
        gives_way
    }

    fn seat(&mut self, applicant: Applicant) {
        let equipped = self.new_client(&applicant).and_then(|peer| {
            let why = "the worker there lacks the locked memory or the queues for one more peer";
            Ok((self.new_queues(&applicant.id, &peer).map_err(|it| refused(why, it))?, peer))
        });
        let (endpoint, peer) = match equipped {
            Ok(equipped) => equipped,
            Err(objection) => return self.turn_away(&applicant, objection),
        };
        if let Err(objection) = self.admission.gate.accept(&applicant, &[]) {
            return self.turn_away(&applicant, objection);
        }
        let mut link = Box::new(Connection::new(endpoint, applicant.id, peer, self.deadline(None)));
        // The client's greeting may overtake the event that says that the connection is up.
        link.phase = Phase::Greeting;
        self.protocol.open(&link.peer);
        self.admission.silent.push_back((Arc::clone(&link.peer), Instant::now()));
        self.set_state(link.peer.key.index(), PeerState::Linked(link));
    }

    fn new_client(&mut self, applicant: &Applicant) -> Result<Arc<Identity>, Objection> {
        let leftovers = self.protocol.leftovers;
        if self.connections.listeners.is_empty() {
            return Err(not_listening());
        } else if Instant::now() > applicant.deadline {
            let why = "it could not be admitted within the timeout";
            return Err(refused(why, why));
        } else if leftovers >= self.resources.limits.most_leftovers {
            return Err(refused(
                "the worker there has yet to take what its departed peers have left",
                format_args!(
                    "departed peers have left {leftovers} bytes here. Receive their messages and \
                     probe for their ids, or close those peers"
                ),
            ));
        }
        let origin = Origin::Client(applicant.introduction.clone());
        self.new_peer(applicant.address, origin)
            .map_err(|cause| refused("the worker there has all the peers that it may have", cause))
    }
}
