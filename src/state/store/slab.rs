//! Records whose ids never change.

use std::collections::BTreeSet;
use std::ops::{Index, IndexMut};

use super::column::{Id, bad_id, new_page, trim};

const PAGE: usize = u64::BITS as usize;

/// So many pages stay when they are empty, so that a small queue need not allocate.
const KEPT_PAGES: usize = 2;

struct Page<T> {
    /// One bit for each record.
    used: u64,
    /// `None` while the page is given back.
    records: Option<Box<[Option<T>; PAGE]>>,
}

/// A record gets the lowest free id, so that later pages empty, and are given back.
pub(crate) struct Slab<T> {
    pages: Vec<Page<T>>,
    len: usize,
    /// The first page with room, or the number of pages if none has.
    first_open: usize,
    /// The other pages with room.
    open: BTreeSet<usize>,
}

impl<T> Slab<T> {
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn iter(&self) -> impl Iterator<Item = (Id, &T)> {
        let pages = self.pages.iter().enumerate();
        let pages = pages.filter_map(|(number, page)| Some((number, page.records.as_ref()?)));
        pages.flat_map(|(number, records)| {
            let records = (number * PAGE..).zip(records.iter());
            records.filter_map(|(id, record)| Some((id as Id, record.as_ref()?)))
        })
    }

    #[inline]
    pub fn insert(&mut self, record: T) -> Id {
        let number = self.first_open;
        if number == self.pages.len() {
            self.pages.push(Page { used: 0, records: None });
        }
        let page = &mut self.pages[number];
        let place = page.used.trailing_ones() as usize % PAGE;
        page.records.get_or_insert_with(new_page)[place] = Some(record);
        page.used |= 1 << place;
        if page.used == u64::MAX {
            self.first_open = self.open.pop_first().unwrap_or(self.pages.len());
        }
        self.len += 1;
        (number * PAGE + place) as Id
    }

    #[inline]
    pub fn remove(&mut self, id: Id) -> T {
        let (number, place) = (id as usize / PAGE, id as usize % PAGE);
        let page = &mut self.pages[number];
        let record = page.records.as_mut().and_then(|records| records[place].take());
        let Some(record) = record else { bad_id() };
        let was_full = page.used == u64::MAX;
        page.used &= !(1 << place);
        if was_full {
            self.reopen(number);
        } else if number >= KEPT_PAGES && page.used == 0 {
            self.give_back(number);
        }
        self.len -= 1;
        record
    }

    #[cold]
    fn reopen(&mut self, number: usize) {
        let later = self.first_open.max(number);
        self.first_open = self.first_open.min(number);
        if later < self.pages.len() {
            self.open.insert(later);
        }
    }

    #[cold]
    fn give_back(&mut self, number: usize) {
        self.pages[number].records = None;
        if number + 1 == self.pages.len() {
            let last = self.pages.iter().rposition(|page| page.records.is_some());
            let pages = last.map_or(0, |last| last + 1);
            self.pages.truncate(pages);
            trim(&mut self.pages);
            self.open.split_off(&pages);
            self.first_open = self.first_open.min(pages);
        }
    }
}

impl<T> Default for Slab<T> {
    fn default() -> Self {
        Self { pages: Vec::new(), len: 0, first_open: 0, open: BTreeSet::new() }
    }
}

impl<T> Index<Id> for Slab<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, id: Id) -> &T {
        let records = self.pages.get(id as usize / PAGE).and_then(|page| page.records.as_ref());
        records.and_then(|records| records[id as usize % PAGE].as_ref()).unwrap_or_else(|| bad_id())
    }
}

impl<T> IndexMut<Id> for Slab<T> {
    #[inline(always)]
    fn index_mut(&mut self, id: Id) -> &mut T {
        let records = self.pages.get_mut(id as usize / PAGE).and_then(|page| page.records.as_mut());
        records.and_then(|records| records[id as usize % PAGE].as_mut()).unwrap_or_else(|| bad_id())
    }
}
