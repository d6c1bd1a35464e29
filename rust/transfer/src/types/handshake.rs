//! What two workers, or a stream and a listener, say in a connection's private data, before it carries anything.
//!
//! A device serves memory as soon as a queue pair is connected, so both proofs of a secret come first.
//! The client knocks, with a queue pair that reaches no memory. The server rejects that call with its
//! proof and a challenge, and the client calls again with the answer.

/// What a connection is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Service {
    magic: [u8; 4],
    /// Of the handshake and the frames together.
    version: u16,
    protocol: &'static str,
    name: &'static str,
    /// What takes its calls.
    pub(crate) server: &'static str,
}

/// What is left of the 56 bytes that InfiniBand carries in a request.
pub(crate) const LONGEST_INTRODUCTION: usize = 32;
/// What InfiniBand carries.
const LONGEST_REJECTION: usize = 148;

pub(crate) type Nonce = [u8; 16];
pub(crate) type Proof = [u8; 16];

/// What a client calls with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Hello<'a> {
    Knock { proof: Proof, nonce: Nonce },
    Call { proof: Option<Proof>, introduction: &'a [u8] },
}

/// What a server rejects a call with.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Rejection {
    /// It cannot take the client now, or not by that way.
    Refused(String),
    /// It will not have this client.
    Denied(String),
    Challenge {
        proof: Proof,
        nonce: Nonce,
    },
}

impl Service {
    pub(crate) const WORKER: Self = Self {
        magic: *b"FVTL",
        version: 3,
        protocol: "transfer",
        name: "transfer worker",
        server: "worker",
    };
    pub(crate) const STREAM: Self = Self {
        magic: *b"FVST",
        version: 1,
        protocol: "stream",
        name: "byte stream",
        server: "listener",
    };

    pub(crate) fn stranger(self) -> String {
        format!("the peer is not a {}", self.name)
    }

    fn headed(self, parts: &[&[u8]]) -> Vec<u8> {
        [&self.magic[..], &self.version.to_le_bytes(), &parts.concat()].concat()
    }

    /// `None` if the bytes are no service's.
    fn behind_version(self, bytes: &[u8]) -> Option<Result<&[u8], String>> {
        let (magic, rest) = bytes.split_first_chunk()?;
        let theirs = [Self::WORKER, Self::STREAM].into_iter().find(|it| it.magic == *magic)?;
        let (version, rest) = rest.split_first_chunk()?;
        let (version, Self { protocol, version: own, .. }) = (u16::from_le_bytes(*version), self);
        Some(if theirs != self {
            Err(format!("{}, but a {}", self.stranger(), theirs.name))
        } else if version != own {
            Err(format!(
                "the peer speaks version {version} of the {protocol} protocol, and this side version {own}"
            ))
        } else {
            Ok(rest)
        })
    }

    /// What a server accepts a call with. Its proof shows that the port has not changed hands since the knock.
    pub(crate) fn acceptance(self, proof: Option<Proof>, terms: &[u8]) -> Vec<u8> {
        self.headed(&[&proof.unwrap_or_default(), terms])
    }

    pub(crate) fn read_acceptance(self, bytes: &[u8]) -> Result<(&Proof, &[u8]), String> {
        let rest = self.behind_version(bytes).transpose()?;
        rest.and_then(<[u8]>::split_first_chunk).ok_or_else(|| self.stranger())
    }
}

impl<'a> Hello<'a> {
    pub(crate) fn to_bytes(self, service: Service) -> Vec<u8> {
        let (kind, proof, rest) = match &self {
            Self::Call { proof: None, introduction } => (0, &Proof::default(), *introduction),
            Self::Call { proof: Some(proof), introduction } => (1, proof, *introduction),
            Self::Knock { proof, nonce } => (2, proof, &nonce[..]),
        };
        // The length is given, since adapters pad private data.
        service.headed(&[&[kind, rest.len() as u8], proof, rest])
    }

    pub(crate) fn from_bytes(service: Service, bytes: &'a [u8]) -> Result<Self, String> {
        let read = |bytes: &'a [u8]| {
            let (&[kind, len], bytes) = bytes.split_first_chunk()?;
            let (&proof, bytes) = bytes.split_first_chunk()?;
            let rest = bytes.get(..len.into()).filter(|it| it.len() <= LONGEST_INTRODUCTION)?;
            match kind {
                0 | 1 => {
                    Some(Self::Call { proof: (kind == 1).then_some(proof), introduction: rest })
                }
                2 => Some(Self::Knock { proof, nonce: rest.try_into().ok()? }),
                _ => None,
            }
        };
        service.behind_version(bytes).transpose()?.and_then(read).ok_or_else(|| service.stranger())
    }
}

impl Rejection {
    /// A long reason is cut short.
    pub(crate) fn to_bytes(&self, service: Service) -> Vec<u8> {
        let mut bytes = match self {
            Self::Refused(why) => service.headed(&[&[0], why.as_bytes()]),
            Self::Denied(why) => service.headed(&[&[1], why.as_bytes()]),
            Self::Challenge { proof, nonce } => service.headed(&[&[2], proof, nonce]),
        };
        bytes.truncate(LONGEST_REJECTION);
        bytes
    }

    /// Its reason is fit for a log. `None` if no server of ours has said this.
    pub(crate) fn from_bytes(service: Service, bytes: &[u8]) -> Option<Self> {
        match service.behind_version(bytes)? {
            Err(mismatch) => Some(Self::Refused(mismatch)),
            Ok([0, why @ ..]) => Some(Self::Refused(printable(why))),
            Ok([1, why @ ..]) => Some(Self::Denied(printable(why))),
            Ok([2, rest @ ..]) => {
                let (&proof, rest) = rest.split_first_chunk()?;
                Some(Self::Challenge { proof, nonce: *rest.first_chunk()? })
            }
            Ok(_) => None,
        }
    }
}

pub(crate) fn printable(text: &[u8]) -> String {
    String::from_utf8_lossy(text).replace(char::is_control, "")
}
