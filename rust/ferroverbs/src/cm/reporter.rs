//! An id's stage, and the way by which devices advance it.

use std::net::SocketAddr;
use std::sync::Arc;

use parking_lot::Mutex;

use super::{ConnectionId, Event};
use crate::os::Mailbox;
use crate::provider::{self, Connector};
use crate::types::{Error, EventKind, Report, ResourceId, Result};
use crate::verbs::Context;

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
pub(super) struct Reporter {
    pub(super) id: ResourceId,
    /// The device that code or a setting named.
    pub(super) named: Option<Context>,
    state: Mutex<State>,
}

struct State {
    stage: Stage,
    peer: Option<SocketAddr>,
    events: Arc<Mailbox<Event>>,
    /// The listener of a request that is yet to be announced.
    listener: Option<Arc<Reporter>>,
}

impl Reporter {
    pub(super) fn new(events: &Arc<Mailbox<Event>>, named: Option<Context>) -> Arc<Self> {
        let state =
            State { stage: Stage::New, peer: None, events: Arc::clone(events), listener: None };
        Arc::new(Self { id: ResourceId::next(), named, state: Mutex::new(state) })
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

impl provider::Reporter for Reporter {
    fn named_device(&self) -> Option<&'static str> {
        self.named.map(|context| context.name())
    }

    fn report(&self, report: Report) {
        let mut state = self.state.lock();
        let Some(stage) = state.stage.after(report.kind) else { return };
        state.stage = stage;
        let event = Event { report, id: self.id, listener: None, peer: state.peer, request: None };
        tracing::debug!("{event}");
        state.events.push(event);
    }

    fn for_request(self: Arc<Self>, peer: Option<SocketAddr>) -> Arc<dyn provider::Reporter> {
        let request = Self::new(&self.state.lock().events, self.named);
        let mut state = request.state.lock();
        (state.stage, state.peer, state.listener) = (Stage::Requested, peer, Some(self));
        drop(state);
        request
    }

    fn announce(self: Arc<Self>, connector: Box<dyn Connector>, report: Report) {
        let Some(listener) = self.state.lock().listener.take() else { return };
        let (id, peer) = (self.id, self.peer());
        let request = Some(ConnectionId::requested(self, connector));
        let event = Event { report, id, listener: Some(listener.id), peer, request };
        let state = listener.state.lock();
        if state.stage != Stage::Destroyed {
            tracing::debug!("{event}");
            state.events.push(event);
        }
    }
}

pub(super) fn wrong_stage(verb: &'static str, stage: Stage) -> Error {
    Error::wrong_state(verb, format!("the connection id {}", stage.describe()))
}
