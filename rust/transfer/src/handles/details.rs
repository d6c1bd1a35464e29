//! What can be seen of a request while it lives.

use super::Peer;
use crate::engine::Engine;
use crate::protocol::Kind;
use crate::types::{
    CompletedBy, Direction, Id, MessageStatus, Operation, PeerReport, RequestFlags, RequestId,
    RequestKey, RequestState, Window,
};

/// A request at one moment.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Details {
    /// Its name within its worker.
    pub id: RequestId,
    /// The other end. A receive from any peer has none until it matches.
    pub peer: Option<Peer>,
    /// A message's tag.
    pub tag: u64,
    /// What it does.
    pub operation: Operation,
    /// How far it has come.
    pub state: RequestState,
    /// How it was asked for.
    pub flags: RequestFlags,
    /// The caller's own number.
    pub attachment: u64,
    /// What ends it.
    pub completed_by: CompletedBy,
    /// How many bytes were asked for. Once a receive has matched, that is the message's length.
    pub size: u64,
    /// How many of them have yet to cross.
    pub remaining: u64,
    /// How many of its bytes have crossed so far. A put or get counts holes and its remote id too.
    pub wire_bytes: u64,
    /// The group that it belongs to.
    pub group: Option<u32>,
    /// Where its buffer is, or zero for external memory.
    pub local_address: u64,
    /// The id for this side's probe.
    pub local_id: Option<Id>,
    /// The peer's memory that it writes or reads.
    pub remote_address: Option<u64>,
    /// The id for the peer's probe.
    pub remote_id: Option<Id>,
    /// How many work completions it awaits.
    pub completions_owed: u32,
    /// What the receiver has said.
    pub report: Option<PeerReport>,
    /// The id of its latest read or write, or zero.
    pub work_id: u64,
    /// The staging buffer of its oldest window in flight, if that has one.
    pub staging_address: Option<u64>,
    /// Its oldest window in flight.
    pub window: Option<Window>,
    /// For a send or a receive.
    pub message: Option<MessageStatus>,
}

impl Details {
    /// Its peer is left for the caller to fill in.
    pub(super) fn of(engine: &Engine, request: RequestKey) -> Option<Self> {
        let entry = engine.protocol.requests.table.get(request)?;
        let posted = engine.oldest_window_of(request);
        let extra = entry.extra.as_deref();
        let moves = extra.filter(|_| entry.kind != Kind::Send);
        let mut flags = entry.flags;
        let is_source = matches!(entry.kind, Kind::Put | Kind::Send);
        let direction = if is_source { Direction::Put } else { Direction::Get };
        flags.set(
            RequestFlags::REGISTERED,
            engine.resources.limits.key(direction, &entry.buffer).is_some(),
        );
        Some(Self {
            id: RequestId(request),
            peer: None,
            tag: entry.tag,
            operation: entry.operation(),
            state: entry.state,
            flags,
            attachment: entry.attachment,
            completed_by: entry.completed_by(),
            size: entry.size,
            remaining: entry.remaining,
            wire_bytes: moves.map_or(entry.size - entry.remaining, |it| it.wire_bytes),
            group: entry.group,
            local_address: entry.buffer.address(),
            local_id: extra.and_then(|it| it.local_id),
            remote_address: moves.and_then(|it| it.remote).map(|it| it.address),
            remote_id: extra.and_then(|it| it.remote_id),
            completions_owed: extra.map_or(0, |it| it.completions_owed),
            report: entry.report,
            work_id: extra.map_or(0, |it| it.work_id),
            staging_address: posted
                .and_then(|it| it.staging.as_ref())
                .map(|it| it.remote().address),
            window: posted.map(|posted| posted.window.clone()),
            message: entry.message_status(),
        })
    }
}
