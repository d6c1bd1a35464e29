//! Keys, bounds and rights.
//!
//! A queue pair looks a key up afresh for every copy, in a cache under its own lock. Deregistration
//! takes the lock of each that has used the key, to evict it, so once it returns no copy is under way or can start.
#![allow(unsafe_code)]

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ops::Range;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::QueuePair;
use crate::os::{self, Span};
use crate::provider;
use crate::types::raw::Element;
use crate::types::{Access, During, Memory, ResourceId, Result};

const CACHED: usize = 8;

/// Why memory may not be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Violation {
    #[error("no region of the protection domain has that key")]
    UnknownKey,
    #[error("the range lies outside the key's region")]
    OutOfBounds,
    #[error("the region or the queue pair lacks the right")]
    NoRight,
    #[error("the file behind the region was truncated, or could not be used")]
    File,
}

/// What a key allows.
#[derive(Clone)]
pub(crate) struct Grant {
    pub(crate) key: u32,
    pub(crate) access: Access,
    pub(crate) memory: Memory,
}

/// The queue pairs that have used a key, so that a region for one request is cheap to end among many.
#[derive(Clone, Copy)]
enum Users {
    None,
    One(ResourceId),
    Several,
}

/// One protection domain's regions, and the queue pairs that may have cached them.
#[derive(Default)]
pub(super) struct KeyTable {
    grants: Mutex<HashMap<u32, (Grant, Users)>>,
    pub(super) queue_pairs: Mutex<HashMap<ResourceId, Weak<QueuePair>>>,
}

impl KeyTable {
    pub(super) fn queue_pairs(&self) -> Vec<Arc<QueuePair>> {
        self.queue_pairs.lock().values().filter_map(Weak::upgrade).collect()
    }

    /// # Safety
    /// `memory` stays valid for `access` until the result is dropped.
    pub(super) unsafe fn register(
        self: &Arc<Self>,
        memory: &Memory,
        access: Access,
    ) -> Result<Registration> {
        loop {
            let key = os::random().during("register memory")?;
            // Zero is what a forgotten key looks like.
            if let Entry::Vacant(vacant) = self.grants.lock().entry(key)
                && key != 0
            {
                vacant.insert((Grant { key, access, memory: memory.clone() }, Users::None));
                return Ok(Registration { table: Arc::clone(self), key });
            }
        }
    }
}

pub(super) struct Registration {
    table: Arc<KeyTable>,
    key: u32,
}

impl provider::Region for Registration {
    fn keys(&self) -> (u32, u32) {
        (self.key, self.key)
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        let removed = self.table.grants.lock().remove(&self.key);
        let users = match removed {
            Some((_, Users::One(id))) => {
                Vec::from_iter(self.table.queue_pairs.lock().get(&id).and_then(Weak::upgrade))
            }
            Some((_, Users::Several)) => self.table.queue_pairs(),
            Some((_, Users::None)) | None => return,
        };
        for queue_pair in users {
            queue_pair.lock().queues.keys.cached.retain(|grant| grant.key != self.key);
        }
    }
}

/// One queue pair's view of its domain's keys.
pub(crate) struct Keys {
    pub(super) table: Arc<KeyTable>,
    owner: ResourceId,
    cached: Vec<Grant>,
    misses: usize,
}

impl Keys {
    pub(super) fn new(table: &Arc<KeyTable>, owner: ResourceId) -> Self {
        Self { table: Arc::clone(table), owner, cached: Vec::new(), misses: 0 }
    }

    pub(crate) fn grant(&mut self, key: u32) -> Result<&Grant, Violation> {
        let index = match self.cached.iter().position(|grant| grant.key == key) {
            Some(index) => index,
            None => self.fetch(key)?,
        };
        Ok(&self.cached[index])
    }

    #[cold]
    fn fetch(&mut self, key: u32) -> Result<usize, Violation> {
        let mut grants = self.table.grants.lock();
        let (grant, users) = grants.get_mut(&key).ok_or(Violation::UnknownKey)?;
        *users = match *users {
            Users::None => Users::One(self.owner),
            Users::One(id) if id == self.owner => Users::One(id),
            _ => Users::Several,
        };
        self.misses += 1;
        if self.cached.len() == CACHED {
            self.cached.swap_remove(self.misses % CACHED);
        }
        self.cached.push(grant.clone());
        Ok(self.cached.len() - 1)
    }

    /// The memory that `key` names, if it allows `needed`. An empty range checks nothing.
    #[inline(always)]
    pub(crate) fn span(
        &mut self,
        key: u32,
        address: u64,
        len: usize,
        needed: Access,
    ) -> Result<Span<'_>, Violation> {
        if len == 0 {
            return Ok(Span::EMPTY);
        }
        let Grant { access, memory, .. } = self.grant(key)?;
        let offset = address.wrapping_sub(memory.address as u64) as usize;
        if offset > memory.len || len > memory.len - offset {
            return Err(Violation::OutOfBounds);
        }
        if !access.contains(needed) {
            return Err(Violation::NoRight);
        }
        // SAFETY: the range lies in a registered region with the right that the caller will use, and
        // deregistration waits for the lock that `self` is borrowed under.
        Ok(unsafe { Span::new(address as *mut u8, len, memory.source(offset)) })
    }

    pub(crate) fn check(&mut self, elements: &[Element], needed: Access) -> Result<(), Violation> {
        elements
            .iter()
            .try_for_each(|it| self.span(it.key, it.address, it.length as usize, needed).map(drop))
    }

    /// The `wanted` bytes of the list of `elements`, up to the end of the element where they start.
    #[inline(always)]
    pub(crate) fn piece(
        &mut self,
        elements: &[Element],
        wanted: Range<usize>,
        needed: Access,
    ) -> Result<Span<'_>, Violation> {
        let (Element { address, length, key }, skipped) = locate(elements, wanted.start)?;
        let whole = self.span(key, address, length as usize, needed)?;
        Ok(whole.part(skipped, wanted.len().min(whole.len() - skipped)))
    }

    /// Copies to `offset` bytes into the list of `elements`, which must be long enough.
    #[inline(always)]
    pub(crate) fn scatter(
        &mut self,
        to: &[Element],
        offset: usize,
        from: Span<'_>,
    ) -> Result<(), Violation> {
        self.each_piece(to, offset, from, Access::LOCAL_WRITE, |to, from| to.copy_from(from))
    }

    /// Calls `copy` with each piece of `elements` from `offset` on, and the matching piece of `other`.
    #[inline(always)]
    pub(super) fn each_piece(
        &mut self,
        elements: &[Element],
        offset: usize,
        other: Span<'_>,
        needed: Access,
        copy: impl Fn(Span<'_>, Span<'_>) -> std::io::Result<()>,
    ) -> Result<(), Violation> {
        let mut done = 0;
        while done < other.len() {
            let local = self.piece(elements, offset + done..offset + other.len(), needed)?;
            copy(local, other.part(done, local.len())).map_err(|_| Violation::File)?;
            done += local.len();
        }
        Ok(())
    }
}

/// The element that holds byte `offset` of a list, and how far into that element the byte is.
pub(crate) fn locate(
    elements: &[Element],
    mut offset: usize,
) -> Result<(Element, usize), Violation> {
    for element in elements {
        match offset.checked_sub(element.length as usize) {
            Some(beyond) => offset = beyond,
            None => return Ok((*element, offset)),
        }
    }
    Err(Violation::OutOfBounds)
}
