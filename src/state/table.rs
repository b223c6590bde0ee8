//! The keys held: one entry each, found by key or by id.

use std::borrow::Borrow;
use std::ops::{Index, IndexMut};

use hashbrown::HashTable;
use slab::Slab;

use super::{Id, Phase};

/// A table with room for no more keys than this stays in the cache, and is not worth
/// compacting.
const SMALL: usize = 2048;

/// What every key needs. The rest is in columns, indexed by the entry's id.
pub(super) struct Entry<K> {
    pub key: K,
    /// Kept, so that growing the table or removing the key calls no user code.
    pub hash: u32,
    pub retries: u32,
    /// The priority of the key's next run.
    pub priority: i32,
    pub phase: Phase,
}

pub(super) struct Table<K> {
    entries: Slab<Entry<K>>,
    index: HashTable<Id>,
}

impl<K> Table<K> {
    pub fn new() -> Self {
        Self { entries: Slab::new(), index: HashTable::new() }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = (Id, &Entry<K>)> {
        self.entries.iter().map(|(id, entry)| (id as Id, entry))
    }

    pub fn drain(&mut self) -> impl Iterator<Item = K> {
        self.index.clear();
        self.entries.drain().map(|entry| entry.key)
    }

    #[inline]
    pub fn find<Q: Eq + ?Sized>(&self, hash: u32, key: &Q) -> Option<Id>
    where
        K: Borrow<Q>,
    {
        let matches = |&id: &Id| self[id].hash == hash && self[id].key.borrow() == key;
        self.index.find(widen(hash), matches).copied()
    }

    /// Inserts a key that is not in the table.
    #[inline]
    pub fn insert(&mut self, entry: Entry<K>) -> Id {
        if self.index.len() == self.index.capacity() {
            self.reindex();
        }
        let hash = widen(entry.hash);
        let id = self.entries.insert(entry) as Id;
        self.index.insert_unique(hash, id, |&id| widen(self.entries[id as usize].hash));
        id
    }

    #[inline]
    pub fn remove(&mut self, id: Id) -> K {
        let entry = self.entries.remove(id as usize);
        let slot = self.index.find_entry(widen(entry.hash), |&other| other == id);
        slot.expect("every entry is indexed").remove();
        entry.key
    }

    /// Reads the index slot of each id, so that removing it soon after does not miss the cache.
    pub fn warm(&self, ids: impl Iterator<Item = Id>) {
        if self.entries.capacity() <= SMALL {
            return;
        }
        for id in ids {
            std::hint::black_box(self.index.find(widen(self[id].hash), |&other| other == id));
        }
    }

    /// Whether so many keys have left that [`compact`](Self::compact) pays for itself.
    #[inline]
    pub fn is_sparse(&self) -> bool {
        self.entries.capacity() > SMALL.max(self.len() * 16)
    }

    /// Moves the entries to the lowest ids, telling `moved` of each, and frees the rest.
    pub fn compact(&mut self, mut moved: impl FnMut(&Entry<K>, Id, Id)) {
        self.entries.compact(|entry, from, to| {
            moved(entry, from as Id, to as Id);
            true
        });
        self.reindex();
    }

    /// Builds the index anew, with room to grow. Left to itself, it would grow by visiting the
    /// entries in hash order, with a cache miss for each.
    #[cold]
    fn reindex(&mut self) {
        let mut index = HashTable::with_capacity(self.len() + self.len() / 2 + 1);
        for (id, entry) in self.iter() {
            index.insert_unique(widen(entry.hash), id, |&id| widen(self[id].hash));
        }
        self.index = index;
    }
}

/// The index picks a bucket by the low bits of a hash and tags it with the high ones.
#[inline]
fn widen(hash: u32) -> u64 {
    u64::from(hash) * 0x1_0000_0001
}

impl<K> Index<Id> for Table<K> {
    type Output = Entry<K>;

    #[inline]
    fn index(&self, id: Id) -> &Entry<K> {
        &self.entries[id as usize]
    }
}

impl<K> IndexMut<Id> for Table<K> {
    #[inline]
    fn index_mut(&mut self, id: Id) -> &mut Entry<K> {
        &mut self.entries[id as usize]
    }
}
