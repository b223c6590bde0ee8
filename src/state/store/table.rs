//! The keys: one entry each, found by key or by id.

use std::borrow::Borrow;
use std::ops::{Index, IndexMut};

use super::column::{Column, Id, bad_id};
use super::ids::Ids;
use super::index::HashIndex;

/// A table with no more slots than this is not worth compacting.
const SMALL: Id = 2048;

/// Compacting begins when less than one slot in so many is in use.
const SPARSE: usize = 16;

/// What every key needs. The rest is in columns, by the entry's id.
pub(crate) struct Entry<K, P> {
    pub key: K,
    /// Kept, so that moving or removing the key calls no user code.
    pub hash: u32,
    pub status: P,
}

type Slots<K, P> = Column<Option<Entry<K, P>>>;

/// After a burst, it is compacted in steps: the topmost entries move to the lowest free slots, until
/// none is left between them.
pub(crate) struct Table<K, P> {
    slots: Slots<K, P>,
    ids: Ids,
    index: HashIndex,
    /// No slot from here on is in use.
    end: Id,
    is_compacting: bool,
}

impl<K, P> Table<K, P> {
    pub fn new() -> Self {
        let (slots, ids, index) = Default::default();
        Self { slots, ids, index, end: 0, is_compacting: false }
    }

    pub fn len(&self) -> usize {
        self.index.len()
    }

    /// Every id in use is below this.
    pub fn end(&self) -> Id {
        self.end
    }

    pub fn iter(&self) -> impl Iterator<Item = (Id, &Entry<K, P>)> {
        self.slots.iter().filter_map(|(id, slot)| Some((id, slot.as_ref()?)))
    }

    pub fn into_keys(mut self) -> impl Iterator<Item = K> {
        let len = self.len();
        (0..self.end).filter_map(move |id| Some(self.slots.take(id)?.key)).take(len)
    }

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

    /// Whether [`compact`](Self::compact) has work to do.
    pub fn needs_compacting(&self) -> bool {
        self.is_compacting || (self.end > SMALL && self.end as usize / SPARSE > self.len())
    }

    /// Does a little of the compacting, and returns the old and the new id of each entry that moved.
    ///
    /// With one call for each removal, a compaction ends while most of the entries are still there.
    pub fn compact(&mut self) -> Vec<(Id, Id)> {
        let steps = (0..SPARSE).map_while(|_| self.needs_compacting().then(|| self.compact_step()));
        steps.flatten().collect()
    }

    fn compact_step(&mut self) -> Option<(Id, Id)> {
        let (last, mut moved) = (self.end - 1, None);
        if self.slots[last].is_none() {
            self.end = self.ids.lower_end(self.end);
        } else if self.end as usize > self.len() {
            let entry = self.vacate(last);
            let hash = entry.hash;
            let to = self.occupy(entry);
            self.index.renumber(hash, last, to);
            (self.end, moved) = (last, Some((last, to)));
        }
        self.is_compacting = self.end as usize > self.len();
        self.slots.drop_pages_from(self.end);
        self.ids.truncate(self.end);
        moved
    }

    #[inline(always)]
    fn occupy(&mut self, entry: Entry<K, P>) -> Id {
        let id = self.ids.take_lowest();
        self.end = self.end.max(id + 1);
        self.slots.set(id, Some(entry));
        id
    }

    #[inline]
    fn vacate(&mut self, id: Id) -> Entry<K, P> {
        let entry = self.slots[id].take().unwrap_or_else(|| bad_id());
        self.ids.give_back(id);
        entry
    }
}

fn entry<K, P>(slots: &Slots<K, P>, id: Id) -> &Entry<K, P> {
    slots[id].as_ref().unwrap_or_else(|| bad_id())
}

impl<K, P> Index<Id> for Table<K, P> {
    type Output = Entry<K, P>;

    fn index(&self, id: Id) -> &Entry<K, P> {
        entry(&self.slots, id)
    }
}

impl<K, P> IndexMut<Id> for Table<K, P> {
    #[inline(always)]
    fn index_mut(&mut self, id: Id) -> &mut Entry<K, P> {
        self.slots[id].as_mut().unwrap_or_else(|| bad_id())
    }
}
