//! Chooses, window by window, how the bytes of two layouts cross. It does no I/O.

use std::fmt;

use super::{Block, Cursor, Layout, Window, next_request};

/// The most work requests in a window, which is posted whole.
pub(crate) const MOST_REQUESTS: u32 = 64;

/// Which way a transfer's bytes go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// To the peer's memory.
    Put,
    /// From the peer's memory.
    Get,
}

/// How a window's bytes cross. One work request covers one contiguous remote range.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Strategy {
    /// A request for each remote block, which scatters to or gathers from several local ones.
    Lists,
    /// A request for each piece that is contiguous on both sides.
    Blocks,
    /// One request for the whole span, holes included, through an intermediate buffer.
    Sieve,
}

/// What the device, the worker and the caller allow.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Rules {
    pub(crate) direction: Direction,
    pub(crate) forced: Option<Strategy>,
    /// Whether the bytes between the remote blocks may be read, and for a put written back.
    pub(crate) may_cross_holes: bool,
    /// Whether the device can reach the local memory. Otherwise everything is staged.
    pub(crate) registered: bool,
    pub(crate) elements: u32,
    pub(crate) chunk: u64,
    pub(crate) buffer_size: u64,
    /// How many bytes could be moved in the time that one more work request takes.
    pub(crate) request_cost: u64,
}

impl Rules {
    /// Whether sieving a further block, behind a hole, costs less than a request of its own.
    #[inline]
    fn is_worth_sieving(&self, hole: u64, len: u64) -> bool {
        // A copy out of the cache takes about half as long as moving the bytes.
        let copy = if self.registered { len / 2 } else { 0 };
        let waste = match self.direction {
            Direction::Get => hole,
            Direction::Put => hole.saturating_mul(2).saturating_add(len),
        };
        self.may_cross_holes
            && (self.forced.is_some() || waste.saturating_add(copy) <= self.request_cost)
    }
}

/// Yields a transfer's windows.
#[derive(Clone, Debug)]
pub(crate) struct Planner {
    local: Cursor,
    remote: Cursor,
    pub(crate) rules: Rules,
}

impl Planner {
    /// The layouts are of one size.
    #[inline]
    pub(crate) fn new(local: Layout, remote: Layout, rules: Rules) -> Self {
        Self { local: Cursor::new(local), remote: Cursor::new(remote), rules }
    }

    #[inline]
    fn sieve_pays(&mut self) -> bool {
        let (rules, here) = (&self.rules, self.remote.place);
        let first = self.remote.take(rules.buffer_size);
        let second = self.remote.peek();
        self.remote.place = here;
        let is_near = |next: Block| {
            next.offset > first.end()
                && next.offset - first.offset < rules.buffer_size
                && rules.is_worth_sieving(next.offset - first.end(), next.len.max(first.len))
        };
        // Packing small local pieces beats several requests with a list each.
        let is_crumb = |piece: Block| {
            piece.len < rules.request_cost / 2 && piece.len * u64::from(rules.elements) < first.len
        };
        second.is_some_and(is_near) || (rules.registered && self.local.peek().is_some_and(is_crumb))
    }

    fn sieve(&mut self, window: &mut Window) {
        let first = self.remote.take(self.rules.buffer_size);
        let (mut end, limit) = (first.end(), first.offset + self.rules.buffer_size);
        while let Some(next) = self.remote.peek().filter(|next| (end..limit).contains(&next.offset))
        {
            let hole = next.offset - end;
            if hole > 0 && !self.rules.is_worth_sieving(hole, next.len) {
                break;
            }
            end = self
                .remote
                .pass_run(hole, limit)
                .unwrap_or_else(|| self.remote.take(limit - next.offset).end());
        }
        window.span = end - first.offset;
        window.wanted.end = self.remote.position();
        window.requests = 1;
        self.local.skip(window.len());
    }

    #[inline]
    fn direct(&mut self, window: &mut Window) {
        let rules = self.rules;
        let mut room = if rules.registered { rules.chunk } else { rules.buffer_size };
        let (mut end, mut pieces) = (0, 0);
        while room > 0 && window.requests < MOST_REQUESTS && self.remote.peek().is_some() {
            if window.requests > 0 && rules.forced.is_none() && self.sieve_pays() {
                break;
            }
            let range = if rules.registered {
                next_request(&mut self.local, &mut self.remote, room, window.elements, |_| {
                    pieces += 1
                })
            } else {
                let range = self.remote.take(room);
                self.local.skip(range.len);
                range
            };
            (window.remote_offset, end) =
                (window.remote_offset.min(range.offset), range.end().max(end));
            window.requests += 1;
            room -= range.len;
        }
        window.span = end - window.remote_offset;
        window.wanted.end = self.remote.position();
        if rules.forced.is_none() && pieces <= window.requests {
            window.strategy = Strategy::Blocks;
        }
    }
}

impl Iterator for Planner {
    type Item = Window;

    #[inline]
    fn next(&mut self) -> Option<Window> {
        let (first, position) = (self.remote.peek()?, self.remote.position());
        let forced = self.rules.forced;
        let strategy = forced
            .unwrap_or_else(|| if self.sieve_pays() { Strategy::Sieve } else { Strategy::Lists });
        let mut window = Window {
            strategy,
            remote_offset: first.offset,
            span: 0,
            wanted: position..position,
            requests: 0,
            staged: strategy == Strategy::Sieve || !self.rules.registered,
            elements: if strategy == Strategy::Lists { self.rules.elements } else { 1 },
            local: self.local.clone(),
            remote: self.remote.clone(),
        };
        if strategy == Strategy::Sieve {
            self.sieve(&mut window)
        } else {
            self.direct(&mut window)
        }
        Some(window)
    }
}

/// How a put or get would be carried out. `Display` sums it up. `Send` and `Sync`.
#[derive(Clone, Debug)]
pub struct Plan {
    pub(crate) planner: Planner,
    pub(crate) displacement: u64,
}

impl Plan {
    /// Which way the bytes go.
    pub fn direction(&self) -> Direction {
        self.planner.rules.direction
    }

    /// Where in the remote region the remote layout starts. Windows count their offsets from there.
    pub fn displacement(&self) -> u64 {
        self.displacement
    }

    /// The size of the intermediate buffer, which bounds a staged window.
    pub fn buffer_size(&self) -> u64 {
        self.planner.rules.buffer_size
    }

    /// Its windows in order. Each is worked out when it is asked for.
    pub fn windows(&self) -> impl Iterator<Item = Window> + use<> {
        self.planner.clone()
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut totals =
            [Strategy::Sieve, Strategy::Lists, Strategy::Blocks].map(|it| (it, [0; 4]));
        for window in self.windows() {
            let trips = 1 + u64::from(window.must_read_first(self.direction()));
            let own =
                [1, u64::from(window.requests) * trips, window.len(), window.wire_len() * trips];
            for (_, sums) in totals.iter_mut().filter(|(strategy, _)| *strategy == window.strategy)
            {
                *sums = std::array::from_fn(|index| own[index].saturating_add(sums[index]));
            }
        }
        write!(f, "{:?} at displacement {}", self.direction(), self.displacement)?;
        write!(f, ", with an intermediate buffer of {} bytes", self.buffer_size())?;
        for (strategy, [windows, requests, wanted, moved]) in totals {
            if windows > 0 {
                write!(f, "\n  {strategy:?}: {wanted} bytes wanted, {moved} moved")?;
                write!(f, "; windows: {windows}; work requests: {requests}")?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
#[path = "plan_tests.rs"]
mod tests;
