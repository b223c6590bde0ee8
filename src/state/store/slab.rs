//! Records whose ids never change.

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut};

use super::column::{Column, Id, bad_id};
use super::ids::{Ids, WORD};

/// The pages for so many ids stay when they are empty, so that a small queue need not allocate.
const KEPT: Id = 2 * WORD as Id;

/// A page with no more records than this is given back.
const FEW: u32 = 4;

/// The records are in pages. After a burst, a few that stay must not keep all those pages alive, and
/// they cannot take other ids. So they move to a tree.
pub(crate) struct Slab<T> {
    pages: Column<Option<T>, WORD>,
    stragglers: BTreeMap<Id, T>,
    ids: Ids,
}

impl<T> Slab<T> {
    /// In no particular order.
    pub fn iter(&self) -> impl Iterator<Item = (Id, &T)> {
        let in_pages = self.pages.iter().filter_map(|(id, record)| Some((id, record.as_ref()?)));
        in_pages.chain(self.stragglers.iter().map(|(&id, record)| (id, record)))
    }

    pub fn get(&self, id: Id) -> Option<&T> {
        self.pages.get(id).and_then(Option::as_ref).or_else(|| self.stragglers.get(&id))
    }

    #[inline(always)]
    pub fn insert(&mut self, record: T) -> Id {
        let id = self.ids.take_lowest();
        self.pages.set(id, Some(record));
        id
    }

    #[inline(always)]
    pub fn remove(&mut self, id: Id) -> T {
        let record = match self.pages.get_mut(id).and_then(Option::take) {
            Some(record) => record,
            None => self.stragglers.remove(&id).unwrap_or_else(|| bad_id()),
        };
        let neighbours = self.ids.give_back(id);
        if id >= KEPT {
            self.give_up_page_if_thin(id, neighbours);
        }
        record
    }

    #[inline(never)]
    fn give_up_page_if_thin(&mut self, id: Id, in_use: u64) {
        if in_use.count_ones() > FEW {
            return;
        }
        let records = self.pages.take_page_of(id);
        self.stragglers.extend(records.filter_map(|(id, record)| Some((id, record?))));
        let after_stragglers = self.stragglers.last_key_value().map_or(0, |(last, _)| last + 1);
        self.ids.truncate(self.pages.end().max(after_stragglers));
    }
}

impl<T> Default for Slab<T> {
    fn default() -> Self {
        Self { pages: Column::default(), stragglers: BTreeMap::new(), ids: Ids::default() }
    }
}

impl<T> Index<Id> for Slab<T> {
    type Output = T;

    fn index(&self, id: Id) -> &T {
        self.get(id).unwrap_or_else(|| bad_id())
    }
}

impl<T> IndexMut<Id> for Slab<T> {
    fn index_mut(&mut self, id: Id) -> &mut T {
        let in_page = self.pages.get_mut(id).and_then(Option::as_mut);
        in_page.or_else(|| self.stragglers.get_mut(&id)).unwrap_or_else(|| bad_id())
    }
}
