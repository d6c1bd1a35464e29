//! Registered buffers for bytes that cannot cross in place. The pool grows as far as it is used.

use ferroverbs::ProtectionDomain;

use crate::{Access, Result, Slice};

/// Small transfers get small buffers, so that many can be in flight.
pub(crate) const SMALL: usize = 4096;
const SMALL_PER_REGION: usize = 64;
const MOST_IDLE_LARGE: usize = 16;

pub(crate) struct Staging {
    domain: ProtectionDomain,
    large_size: usize,
    small: Vec<Slice>,
    large: Vec<Slice>,
}

impl Staging {
    pub(crate) fn new(domain: &ProtectionDomain, large_size: usize) -> Self {
        Self { domain: domain.clone(), large_size, small: Vec::new(), large: Vec::new() }
    }

    pub(crate) fn take(&mut self, len: usize) -> Result<Slice> {
        let allocate = |len| Ok(self.domain.allocate(len, Access::LOCAL_WRITE)?.into_slice());
        if len > SMALL {
            return self.large.pop().map_or_else(|| allocate(self.large_size), Ok);
        } else if let Some(buffer) = self.small.pop() {
            return Ok(buffer);
        }
        let mut region = allocate(SMALL * SMALL_PER_REGION)?;
        self.small.extend((1..SMALL_PER_REGION).map(|_| region.split_to(SMALL)));
        Ok(region)
    }

    pub(crate) fn give_back(&mut self, buffer: Slice) {
        if buffer.len() == SMALL {
            self.small.push(buffer);
        } else if self.large.len() < MOST_IDLE_LARGE {
            self.large.push(buffer);
        }
    }
}

/// The bytes of a buffer that no peer can reach, and that no work request is using.
#[inline]
pub(crate) fn bytes_of(buffer: &mut Slice) -> &mut [u8] {
    buffer.as_bytes_mut().expect("the region has no remote rights")
}
