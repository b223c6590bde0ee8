//! What a queue tells about itself.

use std::time::Duration;

use super::State;
use super::key::{GroupId, KeyData, Phase};
use super::meter::{Incident, Reading, Stats};
use super::ready::{GroupStats, StoredLabel};
use super::runs::HandoutId;
use super::schedule::DelayReason;
use super::store::Id;
use crate::time::{Now, Time};

/// Where a held key is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub enum KeyState {
    /// Waiting for a worker, or held back by a limit or a pause.
    Ready,
    /// Waiting for a [reason](DelayReason), or kept without a run because the queue closed.
    Delayed,
    /// Handed out, with no verdict yet.
    Running,
}

/// A held key, from [`Queue::info`](crate::Queue::info), a snapshot or a [`Report`](crate::Report).
///
/// [`Queue::restore`](crate::Queue::restore) brings it back. With the `serde` feature it can be
/// saved, and later releases read what was saved as JSON. Only `key` is required.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct KeyInfo<K> {
    /// The key.
    pub key: K,
    /// Where it is.
    #[cfg_attr(feature = "serde", serde(default = "ready"))]
    pub state: KeyState,
    /// How many retries have come due since it last succeeded.
    #[cfg_attr(feature = "serde", serde(default))]
    pub retries: u32,
    /// The priority of its current run, or else of its next.
    #[cfg_attr(feature = "serde", serde(default))]
    pub priority: i32,
    /// For a delayed key, what is left of its delay, not counting any wait for the retry rate or a
    /// cooldown that follows. Otherwise zero.
    #[cfg_attr(feature = "serde", serde(default))]
    pub due_in: Duration,
    /// For a delayed key, what `due_in` waits for. Otherwise `None`.
    #[cfg_attr(feature = "serde", serde(default))]
    pub delayed_by: Option<DelayReason>,
    /// For a running key, the time since it was handed out, which may be a few milliseconds too
    /// long. Otherwise zero.
    #[cfg_attr(feature = "serde", serde(default))]
    pub running_for: Duration,
}

fn ready() -> KeyState {
    KeyState::Ready
}

impl<K> KeyInfo<K> {
    /// A ready key, with no retries and priority 0. Set the fields that you saved, and
    /// [`restore`](crate::Queue::restore) it.
    pub fn new(key: K) -> Self {
        Self {
            key,
            state: ready(),
            retries: 0,
            priority: 0,
            due_in: Duration::ZERO,
            delayed_by: None,
            running_for: Duration::ZERO,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum SortKey {
    Running(u64, u32),
    Ready(u64),
    Delayed(Time, u64),
}

/// A snapshot in the making, so that it can be sorted outside the lock.
pub(crate) struct Listing<K>(Vec<(SortKey, KeyInfo<K>)>);

impl<K> Listing<K> {
    pub fn new() -> Self {
        Self(Vec::new())
    }

    pub fn sorted(mut self) -> Vec<KeyInfo<K>> {
        self.0.sort_unstable_by_key(|(order, _)| *order);
        self.0.into_iter().map(|(_, info)| info).collect()
    }
}

impl<K> State<K> {
    pub fn stats(&self) -> Stats {
        self.meter.stats(self.ready.tally)
    }

    pub fn group_stats(&self, group: GroupId, now: &Now<'_>) -> GroupStats {
        self.ready.groups[group].stats(self.ready.closed_at, now)
    }

    /// The groups that have keys or are paused.
    pub fn list_groups(&self, now: &Now<'_>) -> impl Iterator<Item = (&StoredLabel, GroupStats)> {
        let groups =
            self.ready.groups.iter().map(|(id, group)| (&group.label, self.group_stats(id, now)));
        groups.filter(|(_, stats)| *stats != GroupStats::default())
    }

    /// A half is a part of a batch that has been counted.
    pub fn count_batch(&mut self, handout: HandoutId) {
        let record = &self.runs[handout];
        if self.keys.history(record.key(0)).largest_batch.is_none() {
            self.meter.count(Incident::Batch(record.len() as usize));
        }
    }

    pub fn count(&mut self, incident: Incident) {
        self.meter.count(incident);
    }

    /// Reads the meter. The first reading starts the histograms.
    pub fn reading(&mut self, now: &Now<'_>) -> Reading {
        let ages = || self.runs.iter().map(|(_, handout)| now.get().since(handout.since));
        Reading {
            interrupted: self.runs.interruptions,
            is_paused: self.is_paused(),
            paused_groups: self.ready.groups.sums().paused_groups as usize,
            running_for: ages().fold(Duration::ZERO, Duration::saturating_add),
            longest_running_for: ages().max().unwrap_or_default(),
            ..self.meter.read(self.ready.tally)
        }
    }
}

/// These clone keys. A listing belongs to the caller, so that after a panic in a `Clone` the other
/// clones are dropped outside the lock.
impl<K: Clone> State<K> {
    pub fn info(&self, id: Id, now: &Now<'_>) -> KeyInfo<K> {
        self.describe(id, now).1
    }

    pub fn list(&self, Listing(listing): &mut Listing<K>, now: &Now<'_>) {
        listing.reserve(self.len());
        let held = self.keys.iter().map(|(id, _)| id).filter(|&id| self.keys.phase(id).is_held());
        listing.extend(held.map(|id| self.describe(id, now)));
    }

    pub fn list_running(&self, Listing(listing): &mut Listing<K>, now: &Now<'_>) {
        listing.extend(self.runs.iter().map(|(id, _)| self.describe(id, now)));
    }

    /// The first key of a hand-out, and how many it has.
    pub fn first_key_of(&self, handout: HandoutId) -> (K, usize) {
        let record = &self.runs[handout];
        (self.keys[record.key(0)].key.clone(), record.len() as usize)
    }

    fn describe(&self, id: Id, now: &Now<'_>) -> (SortKey, KeyInfo<K>) {
        let (KeyData { priority, retries }, note) = (self.keys.data(id), self.runs.read_note(id));
        let key =
            self.values.clone_whole(id, &self.keys[id], note.is_some_and(|note| note.was_removed));
        let info = KeyInfo { retries, priority, ..KeyInfo::new(key) };
        match self.keys.phase(id) {
            Phase::Ready => (SortKey::Ready(self.ready.order.age(id)), info),
            Phase::Running(_) => {
                let run = self.runs.of_key(id);
                let (priority, running_for) = (
                    note.map_or(priority, |note| note.priority),
                    self.running_for(run.handout, now),
                );
                let info = KeyInfo { state: KeyState::Running, priority, running_for, ..info };
                (SortKey::Running(self.runs[run.handout].number, run.index), info)
            }
            Phase::Delayed | Phase::NotHeld => {
                let (schedule, (_, deadline)) =
                    (self.timers.get(id), self.timers.deadline(id).expect("it waits"));
                let at = schedule.wanted().max(schedule.not_before);
                let (due_in, delayed_by) = (at.since(now.get()), Some(schedule.reason()));
                (
                    SortKey::Delayed(at, deadline.serial),
                    KeyInfo { state: KeyState::Delayed, due_in, delayed_by, ..info },
                )
            }
        }
    }
}
