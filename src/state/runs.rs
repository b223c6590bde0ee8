//! The runs in progress, and what their takers are told and tell.
//!
//! A *hand-out* is what one taker gets at once: a key or a batch. It has one record. Each of its keys has a
//! *run*, which needs a note of its own only if something happens to that key meanwhile.

use std::ops::Index;
use std::sync::Arc;
use std::time::Duration;

use super::key::{GroupId, KeyData};
use super::schedule::{Periodic, RetryKind};
use super::store::{ByKey, Column, Id, Slab, Sparse, columns};
use crate::failure::{Failure, StopReason, Verdict};
use crate::time::Time;

/// Names a hand-out until its verdicts. After that, another may get the same id.
pub(crate) type HandoutId = Id;

/// A hand-out, and the place of one key in it.
#[derive(Clone, Copy, Default)]
pub(crate) struct RunId {
    pub handout: HandoutId,
    pub index: u32,
}

/// What a taker is told about each key.
#[derive(Clone, Copy, Default)]
pub(crate) struct RunInfo {
    pub retries: u32,
    pub priority: i32,
    /// How long the key was due, if the queue times that.
    pub waited: Option<Duration>,
}

/// How one run ended. A plain success needs none.
pub(crate) struct RunResult<K> {
    pub index: u32,
    pub verdict: Verdict,
    pub periodic: Periodic,
    /// The key's retry count when the run began.
    pub retries: u32,
    /// The backoff is user code, so it is asked before the lock is taken. This is the delay of a retry.
    pub delay: Duration,
    /// The backoff's first delay, under `strict_backoff`.
    pub first_delay: Duration,
    /// For `retry_group`, how long the group is to pause.
    pub group_pause: Duration,
    /// Why the run was told to stop, if the failure is `Stopped`.
    pub stopped_by: Option<StopReason>,
    /// Whether the failure has passed a test of `reinit_if`.
    pub is_state_fault: bool,
    /// Whether it is the failure of the whole call, and not of this key alone.
    pub is_shared: bool,
    /// What the judge makes of it.
    pub outcome: OutcomeKind,
    pub(super) retry_kind: RetryKind,
    /// Whether the key was removed when it was judged.
    pub is_removed: bool,
    pub doom: Option<Doom>,
    /// What a pool that gives the key up leaves for the tickets and the list of failed keys. There is no
    /// key if its `Clone` panicked.
    pub given_up: Option<(Arc<Failure>, Option<K>)>,
}

impl<K> RunResult<K> {
    pub fn new(index: u32, verdict: Verdict, retries: u32) -> Self {
        Self {
            index,
            verdict,
            periodic: Periodic::default(),
            retries,
            delay: Duration::ZERO,
            first_delay: Duration::ZERO,
            group_pause: Duration::ZERO,
            stopped_by: None,
            is_state_fault: false,
            is_shared: false,
            outcome: OutcomeKind::Succeeded,
            retry_kind: RetryKind::Counted,
            is_removed: false,
            doom: None,
            given_up: None,
        }
    }

    /// The outcome as it counts. A removal comes on top, because it can happen or be undone while hooks run.
    pub fn counts_as(&self) -> OutcomeKind {
        if self.is_removed && !self.outcome.is_final() {
            OutcomeKind::Removed
        } else {
            self.outcome
        }
    }
}

/// The keys that are given up with a probe: those of its group that were ready before this age.
#[derive(Clone, Copy)]
pub(crate) struct Doom {
    pub(super) group: Option<GroupId>,
    pub(super) age: u64,
}

impl Doom {
    pub fn is_of_same_group(self, other: Self) -> bool {
        self.group == other.group
    }
}

/// How a run counts. A hook sees it as an `Outcome`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum OutcomeKind {
    Succeeded,
    Permanent,
    Removed,
    Postponed,
    Interrupted,
    Unfinished,
    RetriesUsedUp,
    Retrying,
    /// It does not count, and no hook hears of it. The key goes into a smaller batch.
    Halved,
}

impl OutcomeKind {
    pub fn is_given_up(self) -> bool {
        matches!(self, Self::Permanent | Self::RetriesUsedUp)
    }

    /// Whether the run has settled what it was asked for, so that the retry count starts again.
    pub fn is_final(self) -> bool {
        self == Self::Succeeded || self.is_given_up()
    }
}

pub(super) struct Handout {
    /// How many began before it.
    pub number: u64,
    pub since: Time,
    /// How many of its keys, from the first, count for their groups' limits.
    pub counted: u32,
    /// The first key is apart, so that a single one needs no allocation.
    first: Id,
    others: Vec<Id>,
}

impl Handout {
    pub fn len(&self) -> u32 {
        1 + self.others.len() as u32
    }

    #[inline]
    pub fn key(&self, index: u32) -> Id {
        index.checked_sub(1).map_or(self.first, |index| self.others[index as usize])
    }
}

/// What has happened to a key during its run.
#[derive(Clone, Copy, Default)]
pub(super) struct RunNote {
    /// The priority at which it was handed out.
    pub priority: i32,
    /// What `set_priority` chose. It replaces that as the least priority of a retry or requeue.
    pub chosen_priority: Option<i32>,
    /// Whether the first add brings its own priority, which may be lower than the run's.
    pub is_priority_open: bool,
    /// Whether it has been added, other than with a delay.
    pub is_stale: bool,
    pub is_interrupted: bool,
    /// Whether it was removed. If it is added again, it counts as a new key.
    pub was_removed: bool,
    /// The time that the last `reschedule` asked for.
    pub rescheduled: Option<Time>,
    /// Its age in the lanes, had it become ready when its next run came due.
    pub next_age: Option<u64>,
}

columns! {
    struct Columns {
        run: Column<RunId>,
        notes: Sparse<RunNote>,
    }
}

#[derive(Default)]
pub(super) struct Runs {
    records: Slab<Handout>,
    columns: Columns,
    /// How many hand-outs there have been, and how many runs have been interrupted.
    pub handouts: u64,
    pub interruptions: u64,
}

impl Runs {
    /// The running keys, with their hand-outs.
    pub fn iter(&self) -> impl Iterator<Item = (Id, &Handout)> {
        self.records
            .iter()
            .flat_map(|(_, record)| (0..record.len()).map(move |index| (record.key(index), record)))
    }

    /// The key must be running.
    pub fn of_key(&self, key: Id) -> RunId {
        self.columns.run[key]
    }

    pub fn key_of(&self, run: RunId) -> Id {
        self[run.handout].key(run.index)
    }

    #[inline(always)]
    pub fn begin(&mut self, first: Id, counted: u32, since: Time) -> HandoutId {
        let record = Handout { number: self.handouts, since, counted, first, others: Vec::new() };
        let handout = self.records.insert(record);
        self.handouts += 1;
        self.columns.run.set(first, RunId { handout, index: 0 });
        handout
    }

    #[inline]
    pub fn join(&mut self, handout: HandoutId, key: Id) {
        let record = &mut self.records[handout];
        self.columns.run.set(key, RunId { handout, index: record.len() });
        record.others.push(key);
    }

    #[inline(always)]
    pub fn end(&mut self, handout: HandoutId) {
        self.records.remove(handout);
    }

    /// The note of a running key, to write to. Call this before its `data` changes.
    pub fn note(&mut self, key: Id, data: KeyData) -> &mut RunNote {
        let blank =
            || RunNote { priority: data.priority, is_priority_open: true, ..RunNote::default() };
        self.columns.notes.get_or_insert_with(key, blank)
    }

    #[inline]
    pub fn read_note(&self, key: Id) -> Option<RunNote> {
        self.columns.notes.get(key).copied()
    }

    #[inline]
    pub fn take_note(&mut self, key: Id) -> Option<RunNote> {
        self.columns.notes.take(key)
    }

    pub fn columns(&mut self) -> &mut dyn ByKey {
        &mut self.columns
    }

    /// Tells a hand-out that one of its keys has a new id.
    pub fn relink(&mut self, key: Id) {
        let RunId { handout, index } = self.of_key(key);
        let Handout { first, others, .. } = &mut self.records[handout];
        *index.checked_sub(1).map_or(first, |index| &mut others[index as usize]) = key;
    }
}

impl Index<HandoutId> for Runs {
    type Output = Handout;

    #[inline(always)]
    fn index(&self, handout: HandoutId) -> &Handout {
        &self.records[handout]
    }
}
