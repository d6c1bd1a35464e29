//! Registered buffers for bytes that cannot cross in place. The pool grows as far as it is used, and as
//! the locked-memory limit allows. Past that, peers take turns.
//!
//! On an iWARP adapter a read shows the peer a key with which it can write the buffer, then or later. So
//! there each buffer has a key of its own, and serves one peer for its whole life.
#![allow(unsafe_code)]

use std::time::{Duration, Instant};

use ferroverbs::ProtectionDomain;

use crate::protocol::{PeerKey, Protocol};
use crate::types::{Access, Result, SHARE_OF_LIMIT, SMALL, Slice};

const SMALL_PER_REGION: usize = 64;
const MOST_IDLE_LARGE: usize = 16;
/// Of each size, where buffers belong to peers. Each costs a registration to replace.
const MOST_IDLE_OWNED: usize = 256;
/// How long a pool does without more, after it could not grow.
const RETRY: Duration = Duration::from_secs(1);

pub(crate) struct Staging {
    domain: ProtectionDomain,
    access: Access,
    small: Pool,
    large: Pool,
    /// The peers that wait for a buffer, in the order in which they came.
    waiting: Vec<PeerKey>,
    /// Whether one has come back since.
    is_wake_due: bool,
}

/// The buffers of one size.
struct Pool {
    size: usize,
    per_region: usize,
    /// Each with the one peer that it may serve, or `ANY`. The latest to come back is the last.
    idle: Vec<(Slice, PeerKey)>,
    lent: usize,
    most_lent: usize,
    failed: Option<Instant>,
}

impl Pool {
    fn new(size: usize, per_region: usize, limit: Option<u64>) -> Self {
        let most_lent = limit.map_or(usize::MAX, |it| (it / SHARE_OF_LIMIT) as usize / size).max(1);
        Self { size, per_region, idle: Vec::new(), lent: 0, most_lent, failed: None }
    }

    fn grow(&mut self, domain: &ProtectionDomain, access: Access) -> Result<()> {
        let mut region = domain.allocate(self.size * self.per_region, access)?.into_slice();
        self.idle.extend((0..self.per_region).map(|_| (region.split_to(self.size), PeerKey::ANY)));
        Ok(())
    }

    /// Adds a buffer if it can, at need in place of another peer's. It is an error if it never will have one.
    fn replenish(&mut self, domain: &ProtectionDomain, access: Access) -> Result<()> {
        let has_room = self.lent + self.idle.len() < self.most_lent;
        let mut grown = None;
        if has_room && (self.lent == 0 || self.failed.is_none_or(|it| it.elapsed() > RETRY)) {
            self.failed = grown.insert(self.grow(domain, access)).is_err().then(Instant::now);
        }
        if !matches!(grown, Some(Ok(()))) && !self.idle.is_empty() {
            self.idle.remove(0);
            grown = Some(self.grow(domain, access));
        }
        grown.filter(|_| self.lent == 0).unwrap_or(Ok(()))
    }

    #[inline]
    fn take_idle(&mut self, peer: PeerKey) -> Option<Slice> {
        let place =
            self.idle.iter().rposition(|(_, owner)| [PeerKey::ANY, peer].contains(owner))?;
        self.lent += 1;
        Some(self.idle.remove(place).0)
    }
}

impl Staging {
    /// With `access`, the device can read into a buffer.
    pub(crate) fn new(domain: &ProtectionDomain, access: Access, large_size: usize) -> Self {
        let limit = domain.context().locked_memory_limit();
        let per_region = if access.contains(Access::REMOTE_WRITE) { 1 } else { SMALL_PER_REGION };
        let (small, large) = (Pool::new(SMALL, per_region, limit), Pool::new(large_size, 1, limit));
        Self {
            domain: domain.clone(),
            access,
            small,
            large,
            waiting: Vec::new(),
            is_wake_due: false,
        }
    }

    /// Sees to it that there is a buffer of each size, so that no transfer fails for want of one.
    pub(crate) fn reserve(&mut self) -> Result<()> {
        let mut empty = [&mut self.small, &mut self.large]
            .into_iter()
            .filter(|it| it.lent + it.idle.len() == 0);
        empty.try_for_each(|pool| pool.grow(&self.domain, self.access))
    }

    /// For a peer that has so many of that size already. `None` if it must wait: for one of its own to
    /// come back, or for `wake`.
    pub(crate) fn take(&mut self, len: usize, peer: PeerKey, held: u32) -> Result<Option<Slice>> {
        let pool = if len > SMALL { &mut self.large } else { &mut self.small };
        // A peer that falls silent must not keep them all.
        if held as usize >= pool.most_lent.div_ceil(2) {
            return Ok(None);
        }
        let mut buffer = pool.take_idle(peer);
        if buffer.is_none() {
            pool.replenish(&self.domain, self.access)?;
            buffer = pool.take_idle(peer);
        }
        if buffer.is_none() && !self.waiting.contains(&peer) {
            self.waiting.push(peer);
        }
        Ok(buffer)
    }

    pub(crate) fn give_back(&mut self, buffer: Slice, peer: PeerKey) {
        let pool = if buffer.len() > SMALL { &mut self.large } else { &mut self.small };
        pool.lent -= 1;
        self.is_wake_due = !self.waiting.is_empty();
        if self.access.contains(Access::REMOTE_WRITE) {
            if pool.idle.len() == MOST_IDLE_OWNED {
                pool.idle.remove(0);
            }
            pool.idle.push((buffer, peer));
        } else if buffer.len() == SMALL || pool.idle.len() < MOST_IDLE_LARGE {
            pool.idle.push((buffer, PeerKey::ANY));
        }
    }

    /// Frees the buffers that only a departed peer could use, but for what `reserve` has promised.
    pub(crate) fn forget(&mut self, peer: PeerKey) {
        for pool in [&mut self.small, &mut self.large] {
            let oldest = pool.idle.len().min(1);
            pool.idle.extract_if(oldest.., |(_, owner)| *owner == peer).for_each(drop);
        }
    }

    /// Has the peers that wait try again. The last to be listed is served first.
    #[inline]
    pub(crate) fn wake(&mut self, protocol: &mut Protocol) {
        if std::mem::take(&mut self.is_wake_due) {
            for peer in self.waiting.drain(..).rev() {
                protocol.sessions.list(peer);
            }
        }
    }
}

/// The bytes of a staging buffer that no work request is using.
pub(crate) fn staged_bytes(buffer: &mut Slice) -> &mut [u8] {
    // SAFETY: the slice owns the range, which is writable. An iWARP adapter needs it open to remote
    // writes, by which its one peer could garble the bytes, but those are only copied and never interpreted.
    unsafe { std::slice::from_raw_parts_mut(buffer.remote().address as *mut u8, buffer.len()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_buffer_that_peers_can_write_never_serves_a_second_one() -> Result<()> {
        let domain = ferroverbs::Context::open("tcp0")?.create_protection_domain()?;
        let mut staging =
            Staging::new(&domain, Access::LOCAL_WRITE | Access::REMOTE_WRITE, 2 * SMALL);
        (staging.small.most_lent, staging.large.most_lent) = (2, 2);
        staging.reserve()?;
        let mut owners = std::collections::HashMap::new();
        for (serial, len) in
            [1, 1, 2, 1, 3, 2].into_iter().flat_map(|it| [(it, 1), (it, SMALL + 1)])
        {
            let peer = PeerKey::new(serial, 0);
            let buffer = staging.take(len, peer, 0)?.expect("none is lent");
            assert_eq!(*owners.entry(buffer.remote().key).or_insert(peer), peer);
            staging.give_back(buffer, peer);
            assert!(domain.registered_bytes() <= 6 * SMALL as u64);
        }
        // A peer gets its own again, unless another has needed the room.
        assert_eq!(owners.len(), 8);
        staging.forget(PeerKey::new(2, 0));
        assert_eq!(domain.registered_bytes(), 3 * SMALL as u64);
        Ok(())
    }
}
