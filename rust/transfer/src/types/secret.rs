//! The secret that peers share, and the proofs that they have it.

use std::fmt;

use hmac::{Hmac, KeyInit, Mac};
use rustix::rand::{GetRandomFlags, getrandom};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::handshake::{Nonce, Proof};
use super::{Error, ErrorKind, Result, invalid};

/// Bytes that two workers, or a stream and its listener, must both have to be connected. They are never sent or shown.
///
/// Whoever sees a handshake can test guesses against it, so take 16 or more random bytes. `Send` and
/// `Sync`.
#[derive(Clone)]
pub struct Secret(Hmac<Sha256>);

/// Which step of the handshake a proof is for. None can stand in for another.
#[derive(Clone, Copy)]
pub(crate) enum Claimant<'a> {
    /// A client that asks for a challenge. This can be replayed, and only keeps strangers from getting
    /// proofs to guess against.
    Knocker(&'a Nonce),
    /// These two have the client's nonce, and then the server's.
    Server(&'a Nonce, &'a Nonce),
    Client(&'a Nonce, &'a Nonce),
    /// The server again, as it accepts the call that has this answer.
    Acceptor(&'a Proof),
}

impl Secret {
    /// It is an error if there are no bytes, as when a variable was not set.
    pub fn new(bytes: impl AsRef<[u8]>) -> Result<Self> {
        if bytes.as_ref().is_empty() {
            return Err(invalid("set the secret", "it is empty"));
        }
        // HMAC pads a short key with zeroes, so that two secrets could otherwise be one key.
        let key = Sha256::digest(bytes);
        Ok(Self(Hmac::new_from_slice(&key).expect("HMAC takes a key of any length")))
    }

    pub(crate) fn prove(&self, claimant: Claimant<'_>) -> Proof {
        let (label, first, second): (&[u8], _, _) = match claimant {
            Claimant::Knocker(client) => (b"ferroverbs knock", client, &Nonce::default()),
            Claimant::Server(client, server) => (b"ferroverbs server", client, server),
            Claimant::Client(client, server) => (b"ferroverbs client", client, server),
            Claimant::Acceptor(answer) => (b"ferroverbs accept", answer, &Nonce::default()),
        };
        let mac = self.0.clone().chain_update(label).chain_update(first).chain_update(second);
        *mac.finalize().into_bytes().first_chunk().expect("a proof is half of a digest")
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Secret").finish_non_exhaustive()
    }
}

/// Takes the same time wherever they differ.
pub(crate) fn is_same_proof(given: &Proof, expected: &Proof) -> bool {
    u128::from_ne_bytes(*given).ct_eq(&u128::from_ne_bytes(*expected)).into()
}

pub(crate) fn new_nonce() -> Result<Nonce> {
    let mut nonce = Nonce::default();
    // The kernel never cuts so short a read short.
    let drawn = rustix::io::retry_on_intr(|| getrandom(&mut nonce, GetRandomFlags::empty()));
    drawn.map(|_| nonce).map_err(|errno| Error::new(ErrorKind::System, "draw a nonce", errno))
}
