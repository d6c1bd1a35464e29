//! Decides which clients become peers. One that has not passed has no queue pair, and so can neither send
//! nor reach memory.
//!
//! A client proves the secret, is judged by the program's hook, and then waits for a place.

use std::collections::VecDeque;
use std::fmt::Display;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ferroverbs::cm::{ConnectionId, Event};

use super::connections::carrying;
use super::{Engine, PeerState};
use crate::link::{Connection, Phase};
use crate::protocol::{Identity, Origin};
use crate::types::handshake::{self, Hello, Nonce, Proof, Rejection};
use crate::types::secret::{Claimant, is_same_proof, new_nonce};
use crate::types::{Error, ErrorKind, Secret};

/// Beyond so many unanswered challenges, the oldest is forgotten.
const MOST_CHALLENGES: usize = 4096;
/// How many clients may wait for the hook or for a place.
const MOST_APPLICANTS: usize = 4096;
/// How many clients may have a queue pair, and have yet to speak.
const MOST_SILENT: usize = 64;
/// One that has been silent for so long gives way to one that waits.
const GRACE: Duration = Duration::from_secs(1);

/// Strangers must not fill the log. Further refusals in a second are only counted.
const MOST_WARNINGS: usize = 16;

/// A call that is not answered yet.
pub(crate) struct Applicant {
    id: ConnectionId,
    pub(crate) address: SocketAddr,
    pub(crate) introduction: Vec<u8>,
    answer: Option<Proof>,
    deadline: Instant,
}

/// It can be answered once.
struct Challenge {
    theirs: Nonce,
    own: Nonce,
    answer: Proof,
    deadline: Instant,
}

#[derive(Default)]
pub(crate) struct Admission {
    pub(crate) has_hook: bool,
    /// Whether a thread is running the hook, with the lock let go.
    pub(crate) is_judging: bool,
    pub(crate) unjudged: VecDeque<Applicant>,
    admitted: VecDeque<Applicant>,
    challenges: VecDeque<Challenge>,
    silent: VecDeque<(Arc<Identity>, Instant)>,
    /// When the latest refusals were logged.
    warnings: VecDeque<Instant>,
}

/// What a client is told, and what this side logs.
struct Objection(Rejection, String);

fn refused(for_client: &str, for_log: impl Display) -> Objection {
    Objection(Rejection::Refused(for_client.to_owned()), for_log.to_string())
}

fn denied(for_client: &str, for_log: impl Display) -> Objection {
    Objection(Rejection::Denied(for_client.to_owned()), for_log.to_string())
}

fn not_listening() -> Objection {
    refused("the worker there has stopped listening", "this worker has stopped listening")
}

impl Admission {
    pub(super) fn new(has_hook: bool) -> Self {
        Self { has_hook, ..Self::default() }
    }

    #[inline]
    pub(crate) fn awaits_judge(&self) -> bool {
        !self.unjudged.is_empty() && !self.is_judging
    }

    fn challenge(
        &mut self,
        secret: &Secret,
        (knock, theirs): (&Proof, &Nonce),
        deadline: Instant,
    ) -> Result<Rejection, Objection> {
        if !is_same_proof(knock, &secret.prove(Claimant::Knocker(theirs))) {
            return Err(denied("the worker there has another secret", "it has another secret"));
        }
        // A knock that is replayed must not push out the challenges of others.
        let open = self.challenges.iter().find(|it| it.theirs == *theirs).map(|it| it.own);
        let nonce = open
            .map_or_else(new_nonce, Ok)
            .map_err(|cause| refused("the worker there has failed", cause))?;
        if open.is_none() {
            if self.challenges.len() == MOST_CHALLENGES {
                self.challenges.pop_front();
            }
            let answer = secret.prove(Claimant::Client(theirs, &nonce));
            self.challenges.push_back(Challenge { theirs: *theirs, own: nonce, answer, deadline });
        }
        Ok(Rejection::Challenge { proof: secret.prove(Claimant::Server(theirs, &nonce)), nonce })
    }

    fn may_warn(&mut self) -> bool {
        self.warnings.retain(|it| it.elapsed() < Duration::from_secs(1));
        let has_room = self.warnings.len() < MOST_WARNINGS;
        self.warnings.extend(has_room.then(Instant::now));
        has_room
    }

    fn redeem(&mut self, answer: &Proof) -> Result<(), Objection> {
        let now = Instant::now();
        self.challenges.retain(|it| now < it.deadline);
        let place = self.challenges.iter().position(|it| is_same_proof(answer, &it.answer));
        // An honest client gets here if it was slow, or if the server has restarted meanwhile.
        let why = "its proof of the secret answers no open challenge";
        place.and_then(|it| self.challenges.remove(it)).map(drop).ok_or_else(|| refused(why, why))
    }
}

impl Engine {
    pub(super) fn hear_call(&mut self, id: ConnectionId, request: &Event) {
        let address = request.peer_address().expect("a request has a source");
        let (introduction, deadline) = (Vec::new(), self.deadline(None));
        let mut applicant = Applicant { id, address, introduction, answer: None, deadline };
        match self.screen(&mut applicant, request.private_data()) {
            Err(objection) => self.turn_away(&applicant, objection),
            // The client may have gone.
            Ok(Some(challenge)) => drop(applicant.id.reject(&challenge.to_bytes())),
            Ok(None) if self.admission.has_hook => self.admission.unjudged.push_back(applicant),
            Ok(None) => self.hear_verdict(applicant, Ok(())),
        }
    }

    /// Gives the challenge for a knock, and `None` for a call that has passed.
    fn screen(
        &mut self,
        applicant: &mut Applicant,
        hello: &[u8],
    ) -> Result<Option<Rejection>, Objection> {
        let hello = Hello::from_bytes(hello).map_err(|why| refused("the hello is garbled", why))?;
        if applicant.id.context() != Some(self.context()) {
            let why = self.whereabouts();
            return Err(refused(&why, format_args!("it came through another device: {why}")));
        }
        let admission = &mut self.admission;
        let introduction = match (hello, &self.connections.secret) {
            (Hello::Call { proof: None, introduction }, None) => introduction,
            (Hello::Call { proof: Some(proof), introduction }, Some(_)) => {
                applicant.answer = Some(proof);
                admission.redeem(&proof).map(|()| introduction)?
            }
            (Hello::Knock { proof, nonce }, Some(secret)) => {
                return admission.challenge(secret, (&proof, &nonce), applicant.deadline).map(Some);
            }
            (_, Some(_)) => {
                return Err(denied("the worker there needs a secret", "it has no secret"));
            }
            (_, None) => {
                let for_log = "it asks for a secret, and this worker has none";
                return Err(denied("the worker there has no secret", for_log));
            }
        };
        applicant.introduction = introduction.to_vec();
        if admission.unjudged.len() + admission.admitted.len() >= MOST_APPLICANTS {
            let for_log = format_args!("{MOST_APPLICANTS} clients wait to be admitted already");
            return Err(refused("too many clients wait to be admitted there", for_log));
        }
        Ok(None)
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
                self.turn_away(&applicant, denied(&why, &why));
            }
        }
    }

    fn turn_away(&mut self, applicant: &Applicant, Objection(rejection, why): Objection) {
        // The client may have gone.
        let _ = applicant.id.reject(&rejection.to_bytes());
        self.note_refusal(applicant.address, why);
    }

    fn note_refusal(&mut self, address: SocketAddr, why: impl Display) {
        self.protocol.totals.refused_clients.add(1);
        if self.admission.may_warn() {
            tracing::warn!("a client was refused: {address}: {why}");
        }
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
        let mut link = Box::new(Connection::new(endpoint, applicant.id, peer, self.deadline(None)));
        let proof = self.connections.proof_of_acceptance(applicant.answer);
        if let Err(cause) = link.id.accept(&carrying(handshake::acceptance(proof))) {
            return self.note_refusal(applicant.address, cause);
        }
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
