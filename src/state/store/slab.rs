//! Records whose ids never change.

use std::ops::{Index, IndexMut};

use super::column::{Column, Id, bad_id};
use super::ids::{Ids, WORD};

/// The pages for so many ids stay when they are empty, so that a small queue need not allocate.
const KEPT: Id = 2 * WORD as Id;

/// Each page after the first few is given back as soon as it has no record.
pub(crate) struct Slab<T> {
    records: Column<Option<T>, WORD>,
    ids: Ids,
}

impl<T> Slab<T> {
    pub fn iter(&self) -> impl Iterator<Item = (Id, &T)> {
        self.records.iter().filter_map(|(id, record)| Some((id, record.as_ref()?)))
    }

    pub fn insert(&mut self, record: T) -> Id {
        let id = self.ids.take_lowest();
        self.records.set(id, Some(record));
        id
    }

    pub fn remove(&mut self, id: Id) -> T {
        let record = self.records[id].take().unwrap_or_else(|| bad_id());
        if self.ids.give_back(id) && id >= KEPT {
            self.drop_page_of(id);
        }
        record
    }

    fn drop_page_of(&mut self, id: Id) {
        self.records.drop_page_of(id);
        self.ids.truncate(self.records.end());
    }
}

impl<T> Default for Slab<T> {
    fn default() -> Self {
        Self { records: Column::default(), ids: Ids::default() }
    }
}

impl<T> Index<Id> for Slab<T> {
    type Output = T;

    fn index(&self, id: Id) -> &T {
        self.records[id].as_ref().unwrap_or_else(|| bad_id())
    }
}

impl<T> IndexMut<Id> for Slab<T> {
    fn index_mut(&mut self, id: Id) -> &mut T {
        self.records[id].as_mut().unwrap_or_else(|| bad_id())
    }
}
