//! A hash index that grows and shrinks in small steps.
//!
//! It is a row of small hash tables, and a hash picks one of them. To grow, one table is split in
//! two; to shrink, the last is merged back. This is known as linear hashing.

use hashbrown::HashTable;

use super::column::{Id, bad_id, trim};

/// The ids in an average table. One that is next to be split has twice as many, and so still fits
/// the 3,584 that a table of 4,096 buckets can hold.
const AVERAGE: usize = 1770;

/// Finds ids by their hash. It keeps no hashes, so some methods ask for them through `hash_of`.
pub(crate) struct HashIndex {
    /// The first table is kept apart, so that a small index needs no look-up to find it.
    first: HashTable<Id>,
    others: Vec<HashTable<Id>>,
    /// One less than the number of tables, rounded up to a power of two.
    mask: usize,
    len: usize,
    /// The number of tables suits any `len` from the first of these to the second.
    bounds: (usize, usize),
}

impl HashIndex {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn find(&self, hash: u32, mut matches: impl FnMut(Id) -> bool) -> Option<Id> {
        self.table(hash).find(widen(hash), |&id| matches(id)).copied()
    }

    pub fn insert(&mut self, hash: u32, id: Id, hash_of: impl Fn(Id) -> u32) {
        self.put(hash, id, &hash_of);
        self.len += 1;
        if self.len > self.bounds.1 {
            self.split(&hash_of);
        }
    }

    pub fn remove(&mut self, hash: u32, id: Id, hash_of: impl Fn(Id) -> u32) {
        let entry = self.table_mut(hash).find_entry(widen(hash), |&other| other == id);
        entry.unwrap_or_else(|_| bad_id()).remove();
        self.len -= 1;
        if self.len < self.bounds.0 {
            self.merge(&hash_of);
        }
    }

    pub fn renumber(&mut self, hash: u32, from: Id, to: Id) {
        let id = self.table_mut(hash).find_mut(widen(hash), |&id| id == from);
        *id.unwrap_or_else(|| bad_id()) = to;
    }

    /// Which of `others` a hash belongs to, if any.
    fn place_of(&self, hash: u32) -> Option<usize> {
        if self.mask == 0 {
            return None;
        }
        // The low bits pick the bucket within a table, so other bits pick the table.
        let table = hash.rotate_right(12) as usize & self.mask;
        // A table that does not exist yet is still part of the one it will be split from.
        let table = if table <= self.others.len() { table } else { table & (self.mask >> 1) };
        table.checked_sub(1)
    }

    fn table(&self, hash: u32) -> &HashTable<Id> {
        self.place_of(hash).map_or(&self.first, |place| &self.others[place])
    }

    fn table_mut(&mut self, hash: u32) -> &mut HashTable<Id> {
        self.place_of(hash).map_or(&mut self.first, |place| &mut self.others[place])
    }

    fn put(&mut self, hash: u32, id: Id, hash_of: &impl Fn(Id) -> u32) {
        self.table_mut(hash).insert_unique(widen(hash), id, |&id| widen(hash_of(id)));
    }

    fn split(&mut self, hash_of: &impl Fn(Id) -> u32) {
        self.others.push(HashTable::with_capacity(2 * AVERAGE));
        self.count_tables();
        let place = (self.others.len() & (self.mask >> 1)).checked_sub(1);
        let old = place.map_or(&mut self.first, |place| &mut self.others[place]);
        let ids = with_hashes(old, hash_of);
        old.clear();
        // By chance, it may have had to grow just before its split.
        old.shrink_to(2 * AVERAGE, |&id| widen(hash_of(id)));
        self.put_all(ids, hash_of);
    }

    fn merge(&mut self, hash_of: &impl Fn(Id) -> u32) {
        let last = self.others.pop().expect("there are several tables");
        trim(&mut self.others);
        self.count_tables();
        self.put_all(with_hashes(&last, hash_of), hash_of);
    }

    fn count_tables(&mut self) {
        let tables = self.others.len() + 1;
        self.mask = tables.next_power_of_two() - 1;
        self.bounds = ((tables - 1) * (AVERAGE / 2), tables * AVERAGE);
    }

    fn put_all(&mut self, ids: Vec<(u32, Id)>, hash_of: &impl Fn(Id) -> u32) {
        ids.into_iter().for_each(|(hash, id)| self.put(hash, id, hash_of));
    }
}

/// Each hash is a cache miss. In a loop that does nothing else, many are waited for together.
fn with_hashes(table: &HashTable<Id>, hash_of: &impl Fn(Id) -> u32) -> Vec<(u32, Id)> {
    let mut ids = Vec::with_capacity(table.len());
    table.iter().for_each(|&id| ids.push((hash_of(id), id)));
    ids
}

impl Default for HashIndex {
    fn default() -> Self {
        Self { first: HashTable::new(), others: Vec::new(), mask: 0, len: 0, bounds: (0, AVERAGE) }
    }
}

/// A table picks a bucket by the low bits of a hash, and tags it with the high ones.
fn widen(hash: u32) -> u64 {
    u64::from(hash).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}
