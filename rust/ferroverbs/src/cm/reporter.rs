//! An id's stage, and the way by which devices advance it.

use std::net::SocketAddr;
use std::sync::Arc;

use parking_lot::Mutex;

use super::{ConnectionId, Event, EventKind, Report};
use crate::os::Mailbox;
use crate::provider::Connector;
use crate::{Context, Error, ErrorKind, ResourceId, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    New,
    Bound,
    Listening,
    ResolvingAddress,
    AddressResolved,
    ResolvingRoute,
    RouteResolved,
    Connecting,
    Requested,
    Accepting,
    Connected,
    Ended,
    Destroyed,
}

impl Stage {
    fn describe(self) -> &'static str {
        match self {
            Self::New => "is neither bound nor resolved",
            Self::Bound => "is only bound",
            Self::Listening => "is listening",
            Self::ResolvingAddress => "is still resolving its address",
            Self::AddressResolved => "has resolved its address, but not its route",
            Self::ResolvingRoute => "is still resolving its route",
            Self::RouteResolved => "has resolved its route already",
            Self::Connecting | Self::Accepting => "is in the middle of connecting",
            Self::Requested => "is a connection request, to be accepted or rejected",
            Self::Connected => "is connected",
            Self::Ended | Self::Destroyed => "has ended, and cannot be used again",
        }
    }

    /// `None` if the event is stale.
    fn after(self, event: EventKind) -> Option<Self> {
        Some(match (self, event) {
            (Self::Ended | Self::Destroyed, _) => return None,
            (_, EventKind::ConnectRequest | EventKind::AddressChange) => self,
            (_, EventKind::AddressResolved) => Self::AddressResolved,
            (_, EventKind::RouteResolved) => Self::RouteResolved,
            (_, EventKind::Established) => Self::Connected,
            (_, EventKind::RouteError) => Self::AddressResolved,
            _ => Self::Ended,
        })
    }
}

/// Turns a device's reports into events. Its lock is never held while a device is called.
pub(crate) struct Reporter {
    pub(super) id: ResourceId,
    /// The device that code or a setting named.
    pub(crate) named: Option<Context>,
    state: Mutex<State>,
}

struct State {
    stage: Stage,
    peer: Option<SocketAddr>,
    events: Arc<Mailbox<Event>>,
}

impl Reporter {
    pub(super) fn new(events: &Arc<Mailbox<Event>>, named: Option<Context>) -> Arc<Self> {
        let state = State { stage: Stage::New, peer: None, events: Arc::clone(events) };
        Arc::new(Self { id: ResourceId::next(), named, state: Mutex::new(state) })
    }

    /// Whether the id may use this device.
    #[cfg(feature = "hardware")]
    pub(crate) fn allows(&self, device: Option<&str>) -> bool {
        self.named.is_none_or(|named| Some(named.name()) == device)
    }

    /// Returns whether the id was still there to hear it.
    pub(crate) fn report(&self, report: Report) -> bool {
        let mut state = self.state.lock();
        let Some(stage) = state.stage.after(report.kind) else { return false };
        state.stage = stage;
        let event = Event { report, id: self.id, listener: None, peer: state.peer, request: None };
        tracing::debug!("{event}");
        state.events.push(event);
        true
    }

    /// The reporter for a request that has come to this listener.
    pub(crate) fn for_request(&self, peer: Option<SocketAddr>) -> Arc<Self> {
        let request = Self::new(&self.state.lock().events, self.named);
        request.set_peer(peer);
        request.state.lock().stage = Stage::Requested;
        request
    }

    /// Announces a request to this listener, or rejects it if the listener is gone.
    pub(crate) fn announce(
        &self,
        request: Arc<Self>,
        connector: Box<dyn Connector>,
        report: Report,
    ) {
        let (id, peer) = (request.id, request.peer());
        let request = Some(ConnectionId::requested(request, connector));
        let event = Event { report, id, listener: Some(self.id), peer, request };
        let state = self.state.lock();
        if state.stage != Stage::Destroyed {
            tracing::debug!("{event}");
            state.events.push(event);
        }
    }

    pub(super) fn stage(&self) -> Stage {
        self.state.lock().stage
    }

    pub(super) fn peer(&self) -> Option<SocketAddr> {
        self.state.lock().peer
    }

    pub(super) fn set_peer(&self, peer: Option<SocketAddr>) {
        self.state.lock().peer = peer;
    }

    /// Moves from one of the stages `from` to `to`, and back if `action` fails.
    ///
    /// The move comes first, because the device may report the outcome before `action` returns.
    pub(super) fn advance(
        &self,
        verb: &'static str,
        from: &[Stage],
        to: Stage,
        action: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let mut state = self.state.lock();
        let before = state.stage;
        if !from.contains(&before) {
            return Err(wrong_stage(verb, before));
        }
        state.stage = to;
        drop(state);
        action().inspect_err(|_| {
            let mut state = self.state.lock();
            if state.stage == to {
                state.stage = before;
            }
        })
    }

    pub(super) fn migrate(&self, events: &Arc<Mailbox<Event>>) {
        let mut state = self.state.lock();
        for event in state.events.extract(|event| self.owns(event)) {
            events.push(event);
        }
        state.events = Arc::clone(events);
    }

    /// Silences the id, and withdraws the events that nobody has taken.
    pub(super) fn destroy(&self) {
        let mut state = self.state.lock();
        state.stage = Stage::Destroyed;
        let withdrawn = state.events.extract(|event| self.owns(event));
        drop(state);
        drop(withdrawn);
    }

    fn owns(&self, event: &Event) -> bool {
        event.id == self.id || event.listener == Some(self.id)
    }
}

pub(super) fn wrong_stage(verb: &'static str, stage: Stage) -> Error {
    Error::new(ErrorKind::WrongState, verb, format!("the connection id {}", stage.describe()))
}
