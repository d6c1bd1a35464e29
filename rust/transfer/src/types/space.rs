//! The space that is attached for buffered sends.

use std::collections::BTreeMap;
use std::ops::Range;

use zerocopy::FromZeros;

use super::{Error, ErrorKind, Result};

pub(crate) struct Space {
    pub(crate) bytes: Vec<u8>,
    /// The end of each free range, by its start. No two touch.
    free: BTreeMap<usize, usize>,
    /// How many messages are in it.
    pub(crate) messages: usize,
    /// Why the first message that never left did not.
    pub(crate) failure: Option<Error>,
}

/// Zeroed bytes, or an error where a plain allocation would end the process. They are not touched,
/// since the length may be only a peer's claim.
pub(crate) fn allocate(verb: &'static str, len: u64) -> Result<Vec<u8>> {
    let detail = format_args!("{len} bytes: memory allocation failed");
    u8::new_vec_zeroed(usize::try_from(len).unwrap_or(usize::MAX))
        .map_err(|_| Error::new(ErrorKind::System, verb, detail))
}

impl Space {
    pub(crate) fn new(bytes: Vec<u8>) -> Self {
        Self { free: BTreeMap::from([(0, bytes.len())]), bytes, messages: 0, failure: None }
    }

    /// Takes the first range that is long enough. An empty message takes a byte, so that it counts.
    pub(crate) fn take(&mut self, len: usize) -> Result<usize> {
        let needed = len.max(1);
        let Some((&start, &end)) = self.free.iter().find(|(start, end)| *end - *start >= needed)
        else {
            let (size, free) = (self.bytes.len(), self.free.iter().map(|(start, end)| end - start));
            let longest = free.max().unwrap_or(0);
            let detail =
                format!("{len} bytes do not fit: the attached {size} have {longest} free in a row");
            return Err(Error::new(ErrorKind::NoSpace, "send", detail)
                .with_remedy("Attach more space, or let earlier messages leave"));
        };
        self.free.remove(&start);
        if start + needed < end {
            self.free.insert(start + needed, end);
        }
        self.messages += 1;
        Ok(start)
    }

    pub(crate) fn give_back(&mut self, Range { start, end }: Range<usize>) {
        let end = end.max(start + 1);
        let end = self.free.remove(&end).unwrap_or(end);
        let before = self.free.range(..start).next_back().filter(|(_, end)| **end == start);
        self.free.insert(before.map_or(start, |(start, _)| *start), end);
        self.messages -= 1;
    }
}
