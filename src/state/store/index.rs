//! A hash index that grows and shrinks in small steps.
//!
//! It is a row of small hash tables, and a hash picks one of them. To grow, one table is split in
//! two; to shrink, the last is merged back. This is known as linear hashing.

use hashbrown::HashTable;

use super::column::{Id, bad_id, trim};

/// The ids in an average table. One that is next to be split has twice as many, and so still fits
/// the 3,584 that a table of 4,096 buckets can hold.
const AVERAGE: usize = 1770;

/// A table with fewer ids grows fourfold. That costs little memory, and spares most of the rehashing.
const SMALL: usize = 512;

/// Finds ids by their hash. It keeps no hashes, so some methods ask for them through `hash_of`.
pub(crate) struct HashIndex {
    /// Never empty.
    tables: Vec<HashTable<Id>>,
    /// One less than the number of tables rounded up to a power of two.
    mask: usize,
    len: usize,
}

impl HashIndex {
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub fn find(&self, hash: u32, mut matches: impl FnMut(Id) -> bool) -> Option<Id> {
        self.tables[self.table_of(hash)].find(widen(hash), |&id| matches(id)).copied()
    }

    #[inline(always)]
    pub fn insert(&mut self, hash: u32, id: Id, hash_of: impl Fn(Id) -> u32) {
        self.put(hash, id, &hash_of);
        self.len += 1;
        if self.len > self.tables.len() * AVERAGE {
            self.split(&hash_of);
        }
    }

    #[inline(always)]
    pub fn remove(&mut self, hash: u32, id: Id, hash_of: impl Fn(Id) -> u32) {
        let entry = self.table_mut(hash).find_entry(widen(hash), |&other| other == id);
        entry.unwrap_or_else(|_| bad_id()).remove();
        self.len -= 1;
        if self.len < (self.tables.len() - 1) * (AVERAGE / 2) {
            self.merge(&hash_of);
        }
    }

    pub fn renumber(&mut self, hash: u32, from: Id, to: Id) {
        let id = self.table_mut(hash).find_mut(widen(hash), |&id| id == from);
        *id.unwrap_or_else(|| bad_id()) = to;
    }

    fn table_of(&self, hash: u32) -> usize {
        if self.mask == 0 {
            return 0;
        }
        // The low bits pick the bucket within a table, so other bits pick the table.
        let table = hash.rotate_right(12) as usize & self.mask;
        // A table that does not exist yet is still part of the one it will be split from.
        if table < self.tables.len() { table } else { table & (self.mask >> 1) }
    }

    fn table_mut(&mut self, hash: u32) -> &mut HashTable<Id> {
        let table = self.table_of(hash);
        &mut self.tables[table]
    }

    #[inline(always)]
    fn put(&mut self, hash: u32, id: Id, hash_of: &impl Fn(Id) -> u32) {
        let (table, rehash) = (self.table_mut(hash), |&id: &Id| widen(hash_of(id)));
        if table.len() == table.capacity() && table.len() < SMALL {
            table.reserve(3 * table.len().max(8), rehash);
        }
        table.insert_unique(widen(hash), id, rehash);
    }

    #[cold]
    fn split(&mut self, hash_of: &impl Fn(Id) -> u32) {
        let (new, empty) = (self.tables.len(), || HashTable::with_capacity(2 * AVERAGE));
        self.tables.push(empty());
        self.mask = self.tables.len().next_power_of_two() - 1;
        let old = std::mem::replace(&mut self.tables[new & (self.mask >> 1)], empty());
        self.put_all(old, hash_of);
    }

    #[cold]
    fn merge(&mut self, hash_of: &impl Fn(Id) -> u32) {
        let last = self.tables.pop().expect("there are several tables");
        trim(&mut self.tables);
        self.mask = self.tables.len().next_power_of_two() - 1;
        self.put_all(last, hash_of);
    }

    fn put_all(&mut self, ids: HashTable<Id>, hash_of: &impl Fn(Id) -> u32) {
        // Each hash is a cache miss. In a loop of their own, the processor waits for many together.
        let hashed: Vec<(u32, Id)> = ids.into_iter().map(|id| (hash_of(id), id)).collect();
        hashed.into_iter().for_each(|(hash, id)| self.put(hash, id, hash_of));
    }
}

impl Default for HashIndex {
    fn default() -> Self {
        Self { tables: vec![HashTable::new()], mask: 0, len: 0 }
    }
}

/// A table picks a bucket by the low bits of a hash, and tags it with the high ones.
fn widen(hash: u32) -> u64 {
    u64::from(hash).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}
