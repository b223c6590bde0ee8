//! The table of keys, and what every key has: a phase, a priority, a retry count and a group.

use std::borrow::Borrow;

use super::phase::Phase;
use super::store::{ByKey, Column, Entry, Id, Table, columns};
use super::transition::PhaseCell;

/// A group's place in its table. It stays the same for as long as the group is known.
pub(crate) type GroupId = Id;

/// A key, with all that it takes to find it in the lanes and the tickets.
#[derive(Clone, Copy)]
pub(super) struct KeyRef {
    pub id: Id,
    pub group: Option<GroupId>,
    pub priority: i32,
}

/// Zero for most keys, so it is kept apart from their entries.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct KeyData {
    /// The priority of the key's next run.
    pub priority: i32,
    pub retries: u32,
}

columns! {
    struct Columns {
        data: Column<KeyData>,
        group: Column<GroupId>,
    }
}

/// A key's id is its place here. It changes only when the table is compacted.
pub(super) struct Keys<K> {
    table: Table<K, PhaseCell>,
    columns: Columns,
    has_groups: bool,
}

impl<K> Keys<K> {
    pub fn new(has_groups: bool) -> Self {
        Self { table: Table::new(), columns: Columns::default(), has_groups }
    }

    /// How many keys have an entry, held or not.
    pub fn len(&self) -> usize {
        self.table.len()
    }

    pub fn ids(&self) -> impl Iterator<Item = Id> {
        self.table.iter().map(|(id, _)| id)
    }

    /// This calls the key's `Eq`.
    #[inline]
    pub fn find<Q: Eq + ?Sized>(&self, hash: u32, key: &Q) -> Option<Id>
    where
        K: Borrow<Q>,
    {
        self.table.find(hash, key)
    }

    #[inline]
    pub fn key(&self, id: Id) -> &K {
        &self.table[id].key
    }

    #[inline]
    pub fn phase(&self, id: Id) -> Phase {
        self.table[id].phase.get()
    }

    #[inline]
    pub fn phase_cell(&mut self, id: Id) -> &mut PhaseCell {
        &mut self.table[id].phase
    }

    #[inline]
    pub fn key_ref(&self, id: Id) -> KeyRef {
        KeyRef { id, group: self.group(id), priority: self.data(id).priority }
    }

    #[inline]
    pub fn group(&self, id: Id) -> Option<GroupId> {
        self.has_groups.then(|| self.columns.group[id])
    }

    #[inline]
    pub fn set_group(&mut self, id: Id, group: GroupId) {
        self.columns.group.set(id, group);
    }

    #[inline]
    pub fn data(&self, id: Id) -> KeyData {
        self.columns.data.value(id)
    }

    #[inline]
    pub fn set_data(&mut self, id: Id, data: KeyData) {
        self.columns.data.set_sparsely(id, data);
    }

    #[inline]
    pub fn edit_data(&mut self, id: Id, edit: impl FnOnce(&mut KeyData)) {
        let mut data = self.data(id);
        edit(&mut data);
        self.set_data(id, data);
    }

    /// Makes an entry for a key that has none. The key is not held yet.
    #[inline(always)]
    pub fn insert(&mut self, key: K, hash: u32) -> Id {
        self.table.insert(Entry { key, hash, phase: PhaseCell::default() })
    }

    /// Puts an equal key into an entry, and returns the old one.
    pub fn replace(&mut self, id: Id, key: K) -> K {
        std::mem::replace(&mut self.table[id].key, key)
    }

    #[inline(always)]
    pub fn remove(&mut self, id: Id) -> K {
        self.table.remove(id)
    }

    pub fn take_all(&mut self) -> impl Iterator<Item = K> {
        std::mem::replace(&mut self.table, Table::new()).into_keys()
    }

    #[inline]
    pub fn needs_compacting(&self) -> bool {
        self.table.needs_compacting()
    }

    /// Moves a few keys to lower ids. Returns the old and the new id of each, and the id from which
    /// none is in use.
    pub fn compact(&mut self) -> (Vec<(Id, Id)>, Id) {
        (self.table.compact(), self.table.end())
    }

    pub fn columns(&mut self) -> &mut dyn ByKey {
        &mut self.columns
    }
}
