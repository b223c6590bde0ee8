//! The runs in progress.

use std::ops::{Index, IndexMut};

use super::ready::Share;
use super::rules::{OutcomeKind, RunFacts, judge};
use super::store::{ByKey, Column, Id, Slab, columns};
use crate::failure::Verdict;
use crate::time::Time;

/// Names a run from its hand-out to its verdict. After that, another run may get the same id.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct RunId(pub(crate) Id);

#[derive(Default)]
pub(super) struct RunRecord {
    pub key: Id,
    /// How many runs began before it.
    pub number: u64,
    pub since: Time,
    pub share: Share,
    pub priority: i32,
    /// The least priority of the key's retry or requeue.
    pub retry_priority: i32,
    /// Whether `set_priority` was called during this run.
    pub has_chosen_priority: bool,
    /// Whether its key has been added since it began, other than with a delay.
    pub is_stale: bool,
    pub is_interrupted: bool,
    /// Whether its key was cancelled. If that key is added again, it counts as a new one.
    pub is_cancelled: bool,
    /// Under `strict_backoff`, the time that a `reschedule` asked for. Boxed, since few runs have one.
    pub rescheduled: Option<Box<Time>>,
    /// What a pool has told its log and its hooks. The verdict keeps to that.
    pub judged: Option<OutcomeKind>,
    /// Whether that was to give the key up for the failures of its group.
    pub is_given_up_with_group: bool,
}

impl RunRecord {
    /// How the run counts, if it ends with this verdict.
    #[inline]
    pub fn outcome(&self, verdict: Verdict, facts: &RunFacts) -> OutcomeKind {
        self.judged.unwrap_or_else(|| judge(verdict, facts))
    }
}

columns! {
    struct Columns {
        /// The run of each running key.
        run: Column<RunId>,
    }
}

#[derive(Default)]
pub(super) struct Runs {
    records: Slab<RunRecord>,
    columns: Columns,
    /// How many runs have ever been interrupted.
    interruptions: u64,
}

impl Runs {
    pub fn iter(&self) -> impl Iterator<Item = &RunRecord> {
        self.records.iter().map(|(_, record)| record)
    }

    /// The key must be running.
    pub fn of_key(&self, key: Id) -> RunId {
        self.columns.run[key]
    }

    #[inline(always)]
    pub fn begin(&mut self, record: RunRecord) -> RunId {
        let key = record.key;
        let run = RunId(self.records.insert(record));
        self.columns.run.set(key, run);
        run
    }

    #[inline(always)]
    pub fn end(&mut self, run: RunId) -> RunRecord {
        self.records.remove(run.0)
    }

    /// Returns false if the run was interrupted already.
    pub fn interrupt(&mut self, run: RunId) -> bool {
        let is_new = !std::mem::replace(&mut self[run].is_interrupted, true);
        self.interruptions += u64::from(is_new);
        is_new
    }

    pub fn interruptions(&self) -> u64 {
        self.interruptions
    }

    pub fn columns(&mut self) -> &mut dyn ByKey {
        &mut self.columns
    }

    /// Tells a run that its key has a new id.
    pub fn relink(&mut self, key: Id) {
        self.records[self.columns.run[key].0].key = key;
    }
}

impl Index<RunId> for Runs {
    type Output = RunRecord;

    fn index(&self, run: RunId) -> &RunRecord {
        &self.records[run.0]
    }
}

impl IndexMut<RunId> for Runs {
    fn index_mut(&mut self, run: RunId) -> &mut RunRecord {
        &mut self.records[run.0]
    }
}
