//! The server's side of the handshake: has clients prove the secret, and answers their calls.

use std::collections::VecDeque;
use std::fmt::Display;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use ferroverbs::cm::{ConnectionId, Event};

use super::call::carrying;
use crate::types::Secret;
use crate::types::handshake::{Hello, Nonce, Proof, Rejection, Service};
use crate::types::secret::{Claimant, is_same_proof, new_nonce};

/// Beyond so many unanswered challenges, the oldest is forgotten.
const MOST_CHALLENGES: usize = 4096;
/// How many clients may wait to be admitted.
const MOST_APPLICANTS: usize = 4096;
/// Strangers must not fill the log. Further refusals in a second are left out.
const MOST_WARNINGS: usize = 16;

/// A call that is not answered yet.
pub(crate) struct Applicant {
    pub(crate) id: ConnectionId,
    pub(crate) address: SocketAddr,
    pub(crate) introduction: Vec<u8>,
    pub(crate) deadline: Instant,
    answer: Option<Proof>,
}

impl Applicant {
    pub(crate) fn new(id: ConnectionId, request: &Event, deadline: Instant) -> Self {
        let address = request.peer_address().expect("a request has a source");
        Self { id, address, introduction: Vec::new(), deadline, answer: None }
    }
}

/// What a client is told, and what this side logs.
pub(crate) struct Objection(pub(crate) Rejection, pub(crate) String);

pub(crate) fn refused(for_client: impl Display, for_log: impl Display) -> Objection {
    Objection(Rejection::Refused(for_client.to_string()), for_log.to_string())
}

/// It can be answered once.
struct Challenge {
    theirs: Nonce,
    own: Nonce,
    answer: Proof,
    deadline: Instant,
}

pub(crate) struct Gate {
    service: Service,
    secret: Option<Secret>,
    challenges: VecDeque<Challenge>,
    /// When the latest refusals were logged.
    warnings: VecDeque<Instant>,
}

impl Gate {
    pub(crate) fn new(service: Service, secret: Option<Secret>) -> Self {
        Self { service, secret, challenges: VecDeque::new(), warnings: VecDeque::new() }
    }

    pub(crate) fn read_hello<'a>(&self, bytes: &'a [u8]) -> Result<Hello<'a>, Objection> {
        Hello::from_bytes(self.service, bytes).map_err(|why| refused("the hello is garbled", why))
    }

    /// Returns whether the call has passed, and may join the `waiting`. A knock does not, and has its answer.
    pub(crate) fn screen(
        &mut self,
        applicant: &mut Applicant,
        hello: Hello<'_>,
        waiting: usize,
    ) -> Result<bool, Objection> {
        let introduction = match (hello, self.secret.clone()) {
            (Hello::Call { proof: None, introduction }, None) => introduction,
            (Hello::Call { proof: Some(proof), introduction }, Some(_)) => {
                applicant.answer = Some(proof);
                self.redeem(&proof).map(|()| introduction)?
            }
            (Hello::Knock { proof, nonce }, Some(secret)) => {
                let challenge = self.challenge(&secret, (&proof, &nonce), applicant.deadline)?;
                self.reject(applicant, &challenge);
                return Ok(false);
            }
            (_, Some(_)) => return Err(self.denied("needs a secret", "it has no secret")),
            (_, None) => {
                let server = self.service.server;
                let for_log = format_args!("it asks for a secret, and this {server} has none");
                return Err(self.denied("has no secret", for_log));
            }
        };
        applicant.introduction = introduction.to_vec();
        if waiting >= MOST_APPLICANTS {
            let for_log = format_args!("{MOST_APPLICANTS} clients wait to be admitted already");
            return Err(refused("too many clients wait to be admitted there", for_log));
        }
        Ok(true)
    }

    /// The applicant's id has its queue pair.
    pub(crate) fn accept(&self, applicant: &Applicant, terms: &[u8]) -> Result<(), Objection> {
        let proof = (self.secret.as_ref().zip(applicant.answer))
            .map(|(secret, answer)| secret.prove(Claimant::Acceptor(&answer)));
        let acceptance = carrying(self.service.acceptance(proof, terms));
        applicant.id.accept(&acceptance).map_err(|cause| self.failed(cause))
    }

    pub(crate) fn turn_away(
        &mut self,
        applicant: &Applicant,
        Objection(rejection, why): Objection,
    ) {
        self.reject(applicant, &rejection);
        self.warnings.retain(|it| it.elapsed() < Duration::from_secs(1));
        if self.warnings.len() < MOST_WARNINGS {
            self.warnings.push_back(Instant::now());
            tracing::warn!("a client was refused: {}: {why}", applicant.address);
        }
    }

    fn reject(&self, applicant: &Applicant, rejection: &Rejection) {
        // The client may have gone.
        let _ = applicant.id.reject(&rejection.to_bytes(self.service));
    }

    fn denied(&self, predicate: &str, for_log: impl Display) -> Objection {
        let for_client = format!("the {} there {predicate}", self.service.server);
        Objection(Rejection::Denied(for_client), for_log.to_string())
    }

    fn failed(&self, cause: impl Display) -> Objection {
        refused(format_args!("the {} there has failed", self.service.server), cause)
    }

    fn challenge(
        &mut self,
        secret: &Secret,
        (knock, theirs): (&Proof, &Nonce),
        deadline: Instant,
    ) -> Result<Rejection, Objection> {
        if !is_same_proof(knock, &secret.prove(Claimant::Knocker(theirs))) {
            return Err(self.denied("has another secret", "it has another secret"));
        }
        // A knock that is replayed must not push out the challenges of others.
        let open = self.challenges.iter().find(|it| it.theirs == *theirs).map(|it| it.own);
        let nonce = open.map_or_else(new_nonce, Ok).map_err(|cause| self.failed(cause))?;
        if open.is_none() {
            if self.challenges.len() == MOST_CHALLENGES {
                self.challenges.pop_front();
            }
            let answer = secret.prove(Claimant::Client(theirs, &nonce));
            self.challenges.push_back(Challenge { theirs: *theirs, own: nonce, answer, deadline });
        }
        Ok(Rejection::Challenge { proof: secret.prove(Claimant::Server(theirs, &nonce)), nonce })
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
