//! The table of keys, and what every key has: a phase, a priority, a retry count and a group.

use std::ops::{Deref, DerefMut};

use super::phase::Phase;
use super::store::{ByKey, Column, Id, Table, columns};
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
        /// The id of the streak that its group had when the key was added.
        streak_joined: Column<u64>,
    }
}

/// The table, with the columns beside it. A key's id is its place in the table. It changes only when the table is compacted.
pub(super) struct Keys<K> {
    table: Table<K, PhaseCell>,
    columns: Columns,
    has_groups: bool,
}

impl<K> Keys<K> {
    pub fn new(has_groups: bool) -> Self {
        Self { table: Table::new(), columns: Columns::default(), has_groups }
    }

    pub fn phase(&self, id: Id) -> Phase {
        self.table[id].phase.get()
    }

    pub fn key_ref(&self, id: Id) -> KeyRef {
        KeyRef { id, group: self.group(id), priority: self.data(id).priority }
    }

    pub fn group(&self, id: Id) -> Option<GroupId> {
        self.has_groups.then(|| self.columns.group[id])
    }

    pub fn set_group(&mut self, id: Id, group: GroupId) {
        self.columns.group.set(id, group);
    }

    pub fn data(&self, id: Id) -> KeyData {
        self.columns.data.value(id)
    }

    pub fn set_data(&mut self, id: Id, data: KeyData) {
        self.columns.data.set_sparsely(id, data);
    }

    pub fn edit_data(&mut self, id: Id, edit: impl FnOnce(&mut KeyData)) {
        let mut data = self.data(id);
        edit(&mut data);
        self.set_data(id, data);
    }

    pub fn streak_joined(&self, id: Id) -> u64 {
        self.columns.streak_joined.value(id)
    }

    #[inline]
    pub fn set_streak_joined(&mut self, id: Id, streak: u64) {
        self.columns.streak_joined.set_sparsely(id, streak);
    }

    pub fn columns(&mut self) -> &mut dyn ByKey {
        &mut self.columns
    }
}

impl<K> Deref for Keys<K> {
    type Target = Table<K, PhaseCell>;

    fn deref(&self) -> &Self::Target {
        &self.table
    }
}

impl<K> DerefMut for Keys<K> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.table
    }
}
