//! The table of keys, and what every key has: a phase, a priority, a retry count and a group.

use std::num::NonZero;
use std::ops::{Deref, DerefMut};

use super::schedule::Periodic;
use super::store::{ByKey, Column, Id, Sparse, Table, columns};

/// A group's place in its table. It stays the same for as long as the group is known.
pub(crate) type GroupId = Id;

/// Where a key is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Phase {
    /// It is about to be added, or only its cooldown remembers it.
    NotHeld,
    /// It has a schedule in the timers.
    Delayed,
    /// It is in its lane.
    Ready,
    Running(NextRun),
}

/// What has been asked for a key since its run began.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum NextRun {
    NotAsked,
    /// The key was removed, so it must not come back, whatever the verdict.
    Removed,
    /// Another run, whose schedule is in the timers.
    Later,
    /// Another run, as soon as this one ends.
    Due,
}

impl Phase {
    pub fn is_held(self) -> bool {
        self != Self::NotHeld
    }

    pub fn is_running(self) -> bool {
        matches!(self, Self::Running(_))
    }

    /// Whether its next run waits for no time.
    pub fn is_due(self) -> bool {
        matches!(self, Self::Ready | Self::Running(NextRun::Due))
    }
}

/// How many keys of the queue, or of one group, are in each phase.
#[derive(Clone, Copy, Default)]
pub(super) struct Tally {
    pub held: u32,
    pub ready: u32,
    pub running: u32,
    /// Ready keys, and running keys whose next run is due.
    pub due: u32,
}

impl Tally {
    #[inline]
    pub fn shift(&mut self, from: Phase, to: Phase) {
        let change = |test: fn(Phase) -> bool| i32::from(test(to)) - i32::from(test(from));
        self.held = self.held.wrapping_add_signed(change(Phase::is_held));
        self.ready = self.ready.wrapping_add_signed(change(|phase| phase == Phase::Ready));
        self.running = self.running.wrapping_add_signed(change(Phase::is_running));
        self.due = self.due.wrapping_add_signed(change(Phase::is_due));
    }

    pub fn delayed(self) -> u32 {
        self.held - self.ready - self.running
    }
}

/// What is in a key's entry, beside the key and its hash. It says which columns are worth a look.
#[derive(Clone, Copy)]
pub(super) struct Status {
    pub phase: Phase,
    /// Whether its [`KeyData`] is other than zero.
    has_data: bool,
    /// Whether it has a [`History`], or periodic work.
    pub has_history: bool,
    /// Under `merge_with`: whether a run has dealt with its value, so that an add starts afresh.
    pub is_value_spent: bool,
}

impl Status {
    pub fn new(phase: Phase) -> Self {
        Self { phase, has_data: false, has_history: false, is_value_spent: false }
    }
}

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

/// What a key keeps from the runs that have left its work open.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct History {
    /// Its age in the lanes when that work came due. A later flush covers that work.
    pub first_age: Option<NonZero<u64>>,
    /// The mark of halving: no batch that has this key is larger.
    pub largest_batch: Option<NonZero<u32>>,
    /// How many of its failures in a row were put down to a worker's state.
    pub free_retries: u32,
}

columns! {
    struct Columns {
        data: Column<KeyData>,
        group: Column<GroupId>,
        history: Column<History>,
        /// What its last run asked for, in case the next one fails before it asks.
        periodic: Sparse<Periodic>,
    }
}

/// The table, with the columns beside it. A key's id is its place in the table. It changes only when the
/// table is compacted.
pub(super) struct Keys<K> {
    table: Table<K, Status>,
    columns: Columns,
    has_groups: bool,
}

impl<K> Keys<K> {
    pub fn new(has_groups: bool) -> Self {
        Self { table: Table::new(), columns: Columns::default(), has_groups }
    }

    pub fn phase(&self, id: Id) -> Phase {
        self.table[id].status.phase
    }

    #[inline]
    pub fn key_ref(&self, id: Id) -> KeyRef {
        KeyRef { id, group: self.group(id), priority: self.data(id).priority }
    }

    /// Shows a key to `look`, which is user code, and then makes it running. It fetches the entry once.
    #[inline(always)]
    pub fn start<T>(&mut self, id: Id, look: impl FnOnce(&K, KeyData) -> T) -> (T, KeyRef, Status) {
        let entry = &mut self.table[id];
        let data = if entry.status.has_data { self.columns.data[id] } else { KeyData::default() };
        let seen = look(&entry.key, data);
        entry.status.phase = Phase::Running(NextRun::NotAsked);
        let status = entry.status;
        (seen, KeyRef { id, group: self.group(id), priority: data.priority }, status)
    }

    pub fn group(&self, id: Id) -> Option<GroupId> {
        self.has_groups.then(|| self.columns.group[id])
    }

    pub fn set_group(&mut self, id: Id, group: GroupId) {
        self.columns.group.set(id, group);
    }

    #[inline]
    pub fn data(&self, id: Id) -> KeyData {
        if self.table[id].status.has_data { self.columns.data[id] } else { KeyData::default() }
    }

    pub fn edit_data(&mut self, id: Id, edit: impl FnOnce(&mut KeyData)) {
        let mut data = self.data(id);
        edit(&mut data);
        self.table[id].status.has_data = data != KeyData::default();
        if data != KeyData::default() {
            self.columns.data.set(id, data);
        }
    }

    #[inline]
    pub fn history(&self, id: Id) -> History {
        self.columns.history.value(id)
    }

    pub fn periodic(&self, id: Id) -> Periodic {
        self.columns.periodic.get(id).copied().unwrap_or_default()
    }

    pub fn set_history(&mut self, id: Id, history: History, periodic: Periodic) {
        self.clear_history(id);
        self.table[id].status.has_history = (history, periodic) != Default::default();
        if history != History::default() {
            self.columns.history.set(id, history);
        }
        if periodic != Periodic::default() {
            self.columns.periodic.set(id, periodic);
        }
    }

    pub fn clear_history(&mut self, id: Id) {
        self.columns.history.take(id);
        self.columns.periodic.take(id);
    }

    pub fn columns(&mut self) -> &mut dyn ByKey {
        &mut self.columns
    }
}

impl<K> Deref for Keys<K> {
    type Target = Table<K, Status>;

    fn deref(&self) -> &Self::Target {
        &self.table
    }
}

impl<K> DerefMut for Keys<K> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.table
    }
}
