//! Why a connection cannot go on, and who is told what.

use std::fmt::Display;

use iwarp::{Cause, Frame, Terminate};

use super::control::VERSION;
use crate::provider::software::engine::Violation;
use crate::types::{Access, AsyncEventKind, Status};

pub(super) type Outcome<T = ()> = Result<T, Box<LinkError>>;

pub(super) struct LinkError {
    /// For the peer. Without one the connection is reset.
    pub(super) terminate: Option<Terminate>,
    /// For the oldest request of the send queue.
    pub(super) request: Status,
    /// For the receive that is being filled.
    pub(super) receive: Status,
    pub(super) event: Option<(AsyncEventKind, String)>,
    /// Whether it is one request of the peer's that fails, so that those before it can still be answered.
    pub(super) is_refusal: bool,
}

impl LinkError {
    #[cold]
    fn new(terminate: Option<Terminate>, event: Option<(AsyncEventKind, String)>) -> Box<Self> {
        let (request, receive) = (Status::Flushed, Status::Flushed);
        Box::new(Self { terminate, request, receive, event, is_refusal: false })
    }

    fn refusal(terminate: Terminate, event: Option<(AsyncEventKind, String)>) -> Box<Self> {
        Box::new(Self { is_refusal: true, ..*Self::new(Some(terminate), event) })
    }

    fn failing(mut self: Box<Self>, request: Status) -> Box<Self> {
        self.request = request;
        self
    }

    /// This side's oldest request fails for a reason of its own.
    pub(super) fn own(status: Status) -> Box<Self> {
        Self::new(Some(Cause::LOCAL_FAILURE.into()), None).failing(status)
    }

    /// Memory was deregistered while a frame of it was leaving, so that frame can never be finished.
    /// If that frame was a response, no request of this side is to blame.
    pub(super) fn torn(lent_with: Access) -> Box<Self> {
        let is_response = lent_with == Access::REMOTE_READ;
        let status = if is_response { Status::Flushed } else { Status::LocalProtectionError };
        let cause = "a region was deregistered while its bytes were being sent".to_owned();
        Self::new(None, Some((AsyncEventKind::QueuePairFatal, cause))).failing(status)
    }

    /// The peer's bytes break the protocol.
    pub(super) fn garbled(terminate: Terminate) -> Box<Self> {
        let cause = format!("the peer broke the protocol: {terminate}");
        Self::new(Some(terminate), Some((AsyncEventKind::QueuePairFatal, cause)))
    }

    pub(super) fn other_version(theirs: u8) -> Box<Self> {
        let cause = format!(
            "the peer speaks version {theirs} of tcp0's protocol and this library version {VERSION}; \
             use one release on both sides"
        );
        tracing::warn!("{cause}");
        Self::new(Some(Cause::LOCAL_FAILURE.into()), Some((AsyncEventKind::QueuePairFatal, cause)))
    }

    /// The peer's response fits no request.
    pub(super) fn bad_response(frame: &Frame, cause: Cause) -> Box<Self> {
        Self::garbled(frame.refuse(cause)).failing(Status::BadResponse)
    }

    /// The peer's request is well formed, but cannot be served.
    pub(super) fn invalid(terminate: Terminate, why: impl Display) -> Box<Self> {
        Self::refusal(terminate, Some((AsyncEventKind::QueuePairRequestError, why.to_string())))
    }

    /// The peer's request names memory that it may not use.
    pub(super) fn forbidden(
        terminate: impl FnOnce(Cause) -> Terminate,
        is_write: bool,
        request: impl Display,
        violation: Violation,
    ) -> Box<Self> {
        let cause = match (violation, is_write) {
            (Violation::NoRight, _) => Cause::ACCESS_RIGHTS,
            (Violation::UnknownKey, true) => Cause::SINK_KEY,
            (Violation::UnknownKey, false) => Cause::SOURCE_KEY,
            (Violation::OutOfBounds | Violation::File, true) => Cause::SINK_BOUNDS,
            (Violation::OutOfBounds | Violation::File, false) => Cause::SOURCE_BOUNDS,
        };
        let event = (AsyncEventKind::QueuePairAccessError, format!("{request}: {violation}"));
        Self::refusal(terminate(cause), Some(event))
    }

    /// The receive that is being filled cannot take the peer's message.
    pub(super) fn bad_receive(terminate: Terminate, status: Status) -> Box<Self> {
        let mut error = Self::refusal(terminate, None);
        error.receive = status;
        error
    }

    pub(super) fn terminated(cause: Cause) -> Box<Self> {
        let status = match cause {
            _ if cause.is_access_violation() => Status::RemoteAccessError,
            Cause::NO_RECEIVE => Status::ReceiverNotReady,
            Cause::TOO_LONG | Cause::BAD_OPERATION | Cause::UNEXPECTED_OPCODE => {
                Status::RemoteInvalidRequest
            }
            _ => Status::RemoteOperationError,
        };
        let cause = format!("the peer sent a Terminate: {cause}");
        Self::new(None, Some((AsyncEventKind::QueuePairFatal, cause))).failing(status)
    }
}
