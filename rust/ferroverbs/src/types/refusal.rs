//! Why a queue did not take a request.

use std::fmt;

use super::{Error, ErrorKind};

c_enum! {
    /// Why a request was not posted. `Display` explains it.
    Refusal {
        /// The queue is full. Poll its completions first; an unsignalled request keeps its
        /// place until a later completion is polled.
        QueueFull = 1,
        /// The request has more elements than the queue, or a read on this device, allows.
        TooManyElements = 2,
        /// The inline data is longer than the queue pair allows.
        InlineTooLong = 3,
        /// The queue pair is not yet in a state to take the request. Connect it first.
        WrongState = 4,
        /// The operation is unsupported on this device or this type of queue pair.
        Unsupported = 5,
        /// The request is malformed: an inline read, an atomic operation on other than 8 bytes,
        /// a slice of 4 GiB or more, or a destination that does not suit the queue pair.
        Malformed = 6,
        /// The queue pair takes its receives from a shared queue. Post them there.
        SharedQueue = 7,
        /// The request uses a resource of another protection domain.
        ForeignDomain = 8,
        /// The driver refused the request, for a reason that it does not give.
        Driver = 9,
        /// The queue pair has failed, or its connection has ended. Some adapters then refuse a request,
        /// where other devices flush it. Completions may still wait to be polled.
        Ended = 10,
        /// The inline data does not lie in a region of its domain.
        InlineUnregistered = 11,
        /// The address handle is closed.
        AddressHandleClosed = 12,
    }
}

impl Refusal {
    /// The nearest system error number.
    pub fn errno(self) -> i32 {
        match self {
            Self::QueueFull => libc::ENOMEM,
            Self::Unsupported => libc::EOPNOTSUPP,
            Self::Ended => libc::ENOTCONN,
            _ => libc::EINVAL,
        }
    }
}

/// What was not posted, given back with the reason. `?` turns it into an [`Error`].
#[derive(thiserror::Error)]
#[error("{device} refused the request. {reason}")]
#[non_exhaustive]
pub struct Refused<T> {
    /// Why.
    pub reason: Refusal,
    /// The request, or the rest of a list from the refused one on.
    pub request: T,
    pub(crate) device: &'static str,
}

impl<T> fmt::Debug for Refused<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Refused").field(&self.reason).finish()
    }
}

impl<T> From<Refused<T>> for Error {
    fn from(refused: Refused<T>) -> Self {
        let kind = match refused.reason {
            Refusal::Unsupported => ErrorKind::Unsupported,
            Refusal::WrongState => ErrorKind::WrongState,
            Refusal::ForeignDomain => ErrorKind::Foreign,
            Refusal::Ended => ErrorKind::Connection,
            _ => ErrorKind::Request,
        };
        Self::new(kind, "post request", &refused).with_errno(refused.reason.errno())
    }
}
