//! What a caller can say about a put or get.

use super::{
    Access, Buffer, Direction, Id, Layout, Limits, Planner, RemoteRegion, Result, Strategy,
    check_writable, invalid,
};

/// Above this, the time to plan no longer shows.
const SMALL_PIECE: u64 = 4096;

/// The particulars of a put or get. By default the whole buffer goes with the start of the remote
/// region, and no id is delivered. `Send` and `Sync`.
#[derive(Clone, Debug, Default)]
pub struct TransferOptions {
    pub(crate) local_id: Option<Id>,
    pub(crate) remote_id: Option<Id>,
    pub(crate) displacement: u64,
    pub(crate) exclusive: bool,
    local: Option<Layout>,
    remote: Option<Layout>,
    forced: Option<Strategy>,
}

impl TransferOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Has this side's probe give `id` once the request has finished, or failed.
    #[must_use]
    pub fn local_id(self, id: impl Into<Id>) -> Self {
        Self { local_id: Some(id.into()), ..self }
    }

    /// Has the peer's probe give `id` once all of a put is in place there, or all of a get here.
    #[must_use]
    pub fn remote_id(self, id: impl Into<Id>) -> Self {
        Self { remote_id: Some(id.into()), ..self }
    }

    /// Starts so many bytes into the remote region.
    #[must_use]
    pub fn at(self, displacement: u64) -> Self {
        Self { displacement, ..self }
    }

    /// Which bytes of the buffer. By default they are its first, as many as the remote layout has.
    #[must_use]
    pub fn local_layout(self, layout: Layout) -> Self {
        Self { local: Some(layout), ..self }
    }

    /// Which bytes of the remote region. For a put they must ascend, without overlap.
    #[must_use]
    pub fn remote_layout(self, layout: Layout) -> Self {
        Self { remote: Some(layout), ..self }
    }

    /// Uses one strategy throughout, in place of the planner's choice.
    #[must_use]
    pub fn strategy(self, strategy: Strategy) -> Self {
        Self { forced: Some(strategy), ..self }
    }

    /// Declares that nobody else writes anywhere in the remote layout's span meanwhile. Only then may a
    /// put be sieved, which reads the holes and writes them back.
    #[must_use]
    pub fn exclusive(self) -> Self {
        Self { exclusive: true, ..self }
    }

    /// Whether it is sound, and so simple that it needs no plan.
    #[inline]
    pub(crate) fn is_one_small_piece(
        &self,
        direction: Direction,
        buffer: &Buffer,
        region: &RemoteRegion,
        limits: &Limits,
    ) -> bool {
        let (size, rules) = (buffer.len() as u64, limits.rules(direction, buffer));
        let has_rights = match direction {
            Direction::Put => region.access().contains(Access::REMOTE_WRITE),
            Direction::Get => region.access().contains(Access::REMOTE_READ) && buffer.is_writable(),
        };
        matches!(self, Self { local: None, remote: None, forced: None, .. })
            && rules.registered
            && (1..=rules.chunk.min(SMALL_PIECE)).contains(&size)
            && self.displacement.saturating_add(size) <= region.size()
            && has_rights
    }

    /// Checks everything, and returns the planner and the number of bytes.
    #[inline]
    pub(crate) fn plan(
        &self,
        direction: Direction,
        buffer: &Buffer,
        region: &RemoteRegion,
        limits: &Limits,
    ) -> Result<(Planner, u64)> {
        let (verb, right) = match direction {
            Direction::Put => ("put", Access::REMOTE_WRITE),
            Direction::Get => ("get", Access::REMOTE_READ),
        };
        let size =
            self.local.as_ref().or(self.remote.as_ref()).map_or(buffer.len() as u64, Layout::size);
        let [local, remote] =
            [&self.local, &self.remote].map(|it| it.clone().unwrap_or(Layout::contiguous(size)));
        let (own_end, their_end) =
            (local.extent().end, remote.extent().end.saturating_add(self.displacement));
        let mut rules = limits.rules(direction, buffer);
        rules.may_cross_holes |= self.exclusive && region.access().contains(Access::REMOTE_READ);
        rules.forced = self.forced;
        let has_holes = remote.extent().end - remote.extent().start > size;
        let complaint = if remote.size() != size {
            format!("the local layout has {size} bytes, and the remote one {}", remote.size())
        } else if size == 0 {
            return Ok((Planner::new(local, remote, rules), 0));
        } else if own_end > buffer.len() as u64 {
            format!("it reaches to byte {own_end} of a buffer of {}", buffer.len())
        } else if their_end > region.size() {
            format!("it reaches to byte {their_end} of a remote region of {}", region.size())
        } else if !region.access().contains(right) {
            let verb = if direction == Direction::Put { "write" } else { "read" };
            format!(
                "the remote region lacks the right to {verb}, which its owner must give when it shares it"
            )
        } else if direction == Direction::Put && !remote.ascends() {
            "the remote layout must ascend without overlap".to_owned()
        } else if self.forced == Some(Strategy::Sieve) && has_holes && !rules.may_cross_holes {
            "sieving rewrites the holes, so it needs exclusive use declared, and the right to read"
                .to_owned()
        } else {
            if direction == Direction::Get {
                check_writable(buffer)?;
            }
            return Ok((Planner::new(local, remote, rules), size));
        };
        Err(invalid(verb, complaint))
    }
}
