//! The keys: one entry each, found by key or by id.

use std::borrow::Borrow;
use std::ops::{Index, IndexMut};

use super::column::{Column, Id, NONE, bad_id};
use super::index::HashIndex;

/// A table with no more slots than this stays in the cache, and is not worth compacting.
const SMALL: Id = 2048;

/// Compacting begins when less than one slot in so many is in use.
const SPARSE: usize = 16;

/// What every key needs. The rest is in columns, by the entry's id.
pub(crate) struct Entry<K, P> {
    pub key: K,
    /// Kept, so that moving or removing the key calls no user code.
    pub hash: u32,
    pub phase: P,
}

enum Slot<T> {
    /// With the next slot of the free list, if it is on that list.
    Free(Id),
    Used(T),
}

impl<T> Default for Slot<T> {
    fn default() -> Self {
        Self::Free(NONE)
    }
}

type Slots<K, P> = Column<Slot<Entry<K, P>>>;

/// After a burst, it is compacted in steps: a scan goes up from the bottom to find free slots, and
/// the topmost entries move into them, until the two meet.
pub(crate) struct Table<K, P> {
    slots: Slots<K, P>,
    index: HashIndex,
    /// No slot from here on is in use.
    end: Id,
    /// The first slot of the free list.
    free: Id,
    /// The free slots below this, and no others, are on the free list. `NONE` unless compacting.
    scanned: Id,
}

impl<K, P> Table<K, P> {
    /// So many steps for each removal end a compaction while most of the entries are still there.
    pub const STEPS_PER_REMOVAL: usize = 4 * SPARSE;

    pub fn new() -> Self {
        let (slots, index) = Default::default();
        Self { slots, index, end: 0, free: NONE, scanned: NONE }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.index.len()
    }

    /// Every id in use is below this.
    pub fn end(&self) -> Id {
        self.end
    }

    pub fn iter(&self) -> impl Iterator<Item = (Id, &Entry<K, P>)> {
        (0..self.end).filter(|&id| self.is_used(id)).map(|id| (id, &self[id]))
    }

    pub fn into_keys(mut self) -> impl Iterator<Item = K> {
        (0..self.end).filter_map(move |id| match self.slots.take(id) {
            Slot::Used(entry) => Some(entry.key),
            Slot::Free(_) => None,
        })
    }

    #[inline(always)]
    pub fn find<Q: Eq + ?Sized>(&self, hash: u32, key: &Q) -> Option<Id>
    where
        K: Borrow<Q>,
    {
        self.index.find(hash, |id| self[id].hash == hash && self[id].key.borrow() == key)
    }

    /// Inserts a key that is not in the table.
    #[inline(always)]
    pub fn insert(&mut self, new: Entry<K, P>) -> Id {
        let hash = new.hash;
        let id = self.occupy(new);
        self.index.insert(hash, id, |id| entry(&self.slots, id).hash);
        id
    }

    #[inline(always)]
    pub fn remove(&mut self, id: Id) -> K {
        let removed = self.vacate(id);
        self.index.remove(removed.hash, id, |id| entry(&self.slots, id).hash);
        removed.key
    }

    /// Whether the table is too large to stay in the cache.
    #[inline]
    pub fn is_large(&self) -> bool {
        self.end > SMALL
    }

    /// Makes it quick to find, insert or remove keys with these hashes soon after.
    pub fn warm(&self, hashes: &[u32]) {
        self.index.warm(hashes);
    }

    /// Whether [`compact_step`](Self::compact_step) has work to do.
    #[inline]
    pub fn needs_compacting(&self) -> bool {
        self.scanned != NONE || (self.is_large() && self.end as usize / SPARSE > self.len())
    }

    /// Does a little of the compacting. If that moves an entry, returns its old id and its new one.
    pub fn compact_step(&mut self) -> Option<(Id, Id)> {
        if self.scanned == NONE {
            // The list is built anew by the scan, so that it has the lowest slots only.
            (self.scanned, self.free) = (0, NONE);
        }
        let (last, mut moved) = (self.end - 1, None);
        if !self.is_used(last) {
            self.end = last;
        } else if self.free != NONE {
            let entry = self.vacate(last);
            let hash = entry.hash;
            let to = self.occupy(entry);
            self.index.renumber(hash, last, to);
            (self.end, moved) = (last, Some((last, to)));
        } else {
            if !self.is_used(self.scanned) {
                self.free = self.scanned;
                self.slots[self.free] = Slot::Free(NONE);
            }
            self.scanned += 1;
        }
        if self.scanned == self.end {
            self.scanned = NONE;
        }
        self.slots.truncate(self.end);
        moved
    }

    fn is_used(&self, id: Id) -> bool {
        matches!(self.slots[id], Slot::Used(_))
    }

    #[inline(always)]
    fn occupy(&mut self, entry: Entry<K, P>) -> Id {
        if self.free == NONE {
            self.slots.set(self.end, Slot::Free(NONE));
            (self.free, self.end) = (self.end, self.end + 1);
        }
        let id = self.free;
        let slot = &mut self.slots[id];
        let Slot::Free(next) = *slot else { bad_id() };
        (*slot, self.free) = (Slot::Used(entry), next);
        id
    }

    #[inline(always)]
    fn vacate(&mut self, id: Id) -> Entry<K, P> {
        let slot = std::mem::replace(&mut self.slots[id], Slot::Free(self.free));
        if id < self.scanned {
            self.free = id;
        }
        let Slot::Used(entry) = slot else { bad_id() };
        entry
    }
}

#[inline]
fn entry<K, P>(slots: &Slots<K, P>, id: Id) -> &Entry<K, P> {
    let Slot::Used(entry) = &slots[id] else { bad_id() };
    entry
}

impl<K, P> Index<Id> for Table<K, P> {
    type Output = Entry<K, P>;

    #[inline]
    fn index(&self, id: Id) -> &Entry<K, P> {
        entry(&self.slots, id)
    }
}

impl<K, P> IndexMut<Id> for Table<K, P> {
    #[inline]
    fn index_mut(&mut self, id: Id) -> &mut Entry<K, P> {
        let Slot::Used(entry) = &mut self.slots[id] else { bad_id() };
        entry
    }
}
