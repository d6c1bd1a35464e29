//! Queues of slot map keys, from which any member leaves in constant time.

use std::collections::hash_map::Entry;
use std::hash::Hash;

use foldhash::HashMap;
use slotmap::Key;

/// Declares a key that also travels as a number, which is never zero.
macro_rules! numbered_key {
    ($name:ident) => {
        slotmap::new_key_type! {
            pub(crate) struct $name;
        }

        impl $name {
            #[inline]
            pub(crate) fn number(self) -> u64 {
                slotmap::Key::data(&self).as_ffi()
            }

            #[inline]
            pub(crate) fn from_number(number: u64) -> Self {
                slotmap::KeyData::from_ffi(number).into()
            }
        }
    };
}

/// A key's place in its slot map.
#[inline]
pub(crate) fn index_of(key: impl Key) -> usize {
    key.data().as_ffi() as u32 as usize
}

/// Grows a table until it has this index.
#[inline(always)]
pub(crate) fn reach<T>(table: &mut Vec<T>, index: usize, fill: impl FnMut() -> T) {
    #[cold]
    fn grow<T>(table: &mut Vec<T>, index: usize, fill: impl FnMut() -> T) {
        table.resize_with(index + 1, fill);
    }
    if table.len() <= index {
        grow(table, index, fill);
    }
}

/// One queue's ends. What lies between them is in a [`Neighbours`].
#[derive(Clone, Copy, Default)]
pub(crate) struct List<K> {
    first: K,
    last: K,
}

impl<K: Key> List<K> {
    #[inline]
    pub(crate) fn first(&self) -> Option<K> {
        Some(self.first).filter(|key| !key.is_null())
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.first.is_null()
    }
}

/// Each key's neighbours, for any number of lists that have no member in common.
#[derive(Default)]
pub(crate) struct Neighbours<K>(Vec<(K, K)>);

impl<K: Key> Neighbours<K> {
    #[inline]
    pub(crate) fn push(&mut self, list: &mut List<K>, key: K) {
        self.insert(list, key, None);
    }

    /// Puts it in front of `next`, or else at the end.
    #[inline(always)]
    fn insert(&mut self, list: &mut List<K>, key: K, next: Option<K>) {
        reach(&mut self.0, index_of(key), Default::default);
        let behind = next.map_or(&mut list.last, |next| &mut self.0[index_of(next)].0);
        let previous = std::mem::replace(behind, key);
        *if previous.is_null() { &mut list.first } else { &mut self.0[index_of(previous)].1 } = key;
        self.0[index_of(key)] = (previous, next.unwrap_or_default());
    }

    /// The key is a member.
    #[inline]
    pub(crate) fn remove(&mut self, list: &mut List<K>, key: K) {
        let (previous, next) = self.0[index_of(key)];
        *if previous.is_null() { &mut list.first } else { &mut self.0[index_of(previous)].1 } =
            next;
        *if next.is_null() { &mut list.last } else { &mut self.0[index_of(next)].0 } = previous;
    }

    pub(crate) fn iter(&self, list: List<K>) -> impl Iterator<Item = K> {
        std::iter::successors(list.first(), |key| {
            Some(self.0[index_of(*key)].1).filter(|next| !next.is_null())
        })
    }
}

/// A list for each name that has members. Peers choose tags, so the hash is seeded.
pub(crate) struct Lists<Name, K> {
    lists: HashMap<Name, List<K>>,
    links: Neighbours<K>,
}

impl<Name, K: Key> Default for Lists<Name, K> {
    fn default() -> Self {
        Self { lists: HashMap::default(), links: Neighbours::default() }
    }
}

impl<Name: Hash + Eq, K: Key> Lists<Name, K> {
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.lists.is_empty()
    }

    #[inline]
    pub(crate) fn first(&self, name: Name) -> Option<K> {
        self.lists.get(&name)?.first()
    }

    pub(crate) fn iter(&self, name: Name) -> impl Iterator<Item = K> {
        self.links.iter(self.lists.get(&name).copied().unwrap_or_default())
    }

    #[inline]
    pub(crate) fn push(&mut self, name: Name, key: K) {
        self.links.push(self.lists.entry(name).or_default(), key);
    }

    /// Puts it in front of the first member that `is_later`.
    pub(crate) fn insert(&mut self, name: Name, key: K, is_later: impl Fn(K) -> bool) {
        let list = self.lists.entry(name).or_default();
        let next = self.links.iter(*list).find(|other| is_later(*other));
        self.links.insert(list, key, next);
    }

    /// Returns the list's first member afterwards.
    #[inline]
    pub(crate) fn remove(&mut self, name: Name, key: K) -> Option<K> {
        let Entry::Occupied(mut list) = self.lists.entry(name) else { return None };
        self.links.remove(list.get_mut(), key);
        list.get().first().or_else(|| list.remove().first())
    }
}
