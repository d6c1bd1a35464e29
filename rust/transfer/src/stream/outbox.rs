//! Where a stream's outgoing packets lie in their ring. It touches no memory.
//!
//! A packet takes only the room that it needs. While it waits for a credit, later bytes join it, so a writer of
//! short pieces gets as far ahead of its reader as a writer of long ones.

use std::collections::VecDeque;
use std::ops::Range;

use super::wire::HEADER;

const CACHE_LINE: usize = 64;

pub(super) struct Outbox {
    capacity: usize,
    /// The most bytes in a packet, with its header.
    longest: usize,
    packets: VecDeque<Range<usize>>,
    /// How many of the first have been posted.
    posted: usize,
    /// How many have been dropped before their credits came back.
    forgotten: usize,
}

/// The room that a packet with so many bytes takes.
pub(super) fn stride(payload: usize) -> usize {
    (HEADER + payload).next_multiple_of(CACHE_LINE)
}

impl Outbox {
    pub(super) fn new(capacity: usize, payload: usize) -> Self {
        let (longest, packets) = (HEADER + payload, VecDeque::new());
        Self { capacity, longest, packets, posted: 0, forgotten: 0 }
    }

    /// Where the next bytes go, unless it is full.
    #[inline]
    pub(super) fn room(&self) -> Option<Range<usize>> {
        let (Some(first), Some(last)) = (self.packets.front(), self.packets.back()) else {
            return Some(HEADER..self.longest);
        };
        if self.has_unposted() && last.len() < self.longest {
            return Some(last.end..last.start + self.longest);
        }
        let next = last.end.next_multiple_of(CACHE_LINE);
        let (start, limit) = match last.start < first.start {
            true => (next, first.start),
            false if next + self.longest <= self.capacity => (next, self.capacity),
            false => (0, first.start),
        };
        (start + self.longest <= limit).then(|| start + HEADER..start + self.longest)
    }

    /// The front of what `room` has given is filled.
    #[inline]
    pub(super) fn commit(&mut self, filled: Range<usize>) {
        match self.packets.back_mut() {
            Some(last) if last.end == filled.start => last.end = filled.end,
            _ => self.packets.push_back(filled.start - HEADER..filled.end),
        }
    }

    #[inline]
    pub(super) fn has_unposted(&self) -> bool {
        self.posted < self.packets.len()
    }

    /// The next packet to post, with room for its header.
    #[inline]
    pub(super) fn take_unposted(&mut self) -> Option<Range<usize>> {
        self.packets.get(self.posted).cloned().inspect(|_| self.posted += 1)
    }

    /// The peer has read so many packets.
    #[inline]
    pub(super) fn reclaim(&mut self, count: usize) {
        let known = count.saturating_sub(self.forgotten);
        self.forgotten -= count - known;
        self.packets.drain(..known);
        self.posted -= known;
    }

    pub(super) fn is_empty(&self) -> bool {
        self.packets.is_empty()
    }

    /// Drops the posted packets, which the device has finished with.
    pub(super) fn forget_posted(&mut self) {
        self.packets.drain(..self.posted);
        self.forgotten += std::mem::take(&mut self.posted);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PAYLOAD: usize = 200;
    const FULL_PACKETS: usize = 6;

    proptest::proptest! {
        /// A step writes, posts, has the peer read, or forgets.
        #[test]
        fn what_is_posted_is_what_was_written_and_stays_until_it_is_read(
            steps in proptest::collection::vec((0..7_u8, 1..300_usize), 0..400),
        ) {
            let mut ring = vec![0; (FULL_PACKETS + 1) * stride(PAYLOAD)];
            let mut outbox = Outbox::new(ring.len(), PAYLOAD);
            let (mut written, mut read, mut unread) = (0_u32.., 0_u32.., VecDeque::new());
            for (step, len) in steps {
                match (step, outbox.room()) {
                    (0..3, Some(room)) => {
                        let filled = room.start..room.end.min(room.start + len);
                        ring[filled.clone()].fill_with(|| written.next().unwrap());
                        outbox.commit(filled);
                    }
                    (0..3, None) => assert!(outbox.packets.len() >= FULL_PACKETS),
                    (3..5, _) => unread.extend(outbox.take_unposted().map(|packet| {
                        ring[packet.start..][..HEADER].fill(u32::MAX);
                        Ok(packet.start + HEADER..packet.end)
                    })),
                    (5, _) if !unread.is_empty() => {
                        let bytes = unread.pop_front().unwrap().map_or_else(|it| it, |at| ring[at].to_vec());
                        assert!(bytes.len() <= PAYLOAD && bytes.iter().all(|it| Some(*it) == read.next()));
                        outbox.reclaim(1);
                    }
                    (6, _) if len < 30 => {
                        for packet in &mut unread {
                            *packet = packet.clone().and_then(|at| Err(ring[at].to_vec()));
                        }
                        outbox.forget_posted();
                    }
                    _ => {}
                }
            }
        }
    }
}
