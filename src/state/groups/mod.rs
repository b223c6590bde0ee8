//! The groups of a queue, and the order in which those that can start are served.

mod group;
mod limits;
mod turns;

use std::collections::BTreeSet;
use std::num::NonZeroU64;
use std::ops::{Index, IndexMut};

pub use self::group::GroupStats;
pub(super) use self::group::{Group, HeldBack, Timer, Urgency};
pub(crate) use self::group::{GroupId, Label, LabelValue, StoredLabel};
pub use self::limits::GroupLimits;
use self::turns::Turns;
use super::ready::Ready;
use super::store::{Column, HashIndex, Slab};
use crate::time::Time;

pub(super) struct Groups {
    /// The group of each held key.
    pub of_key: Column<GroupId>,
    records: Slab<Group>,
    index: HashIndex,
    turns: Turns,
    held_back: HeldBack,
    /// The groups that can start, by the age of their oldest key, if ages are listed.
    by_age: BTreeSet<(NonZeroU64, GroupId)>,
    /// One set for each [`Urgency`], by time and then by serial.
    timers: [BTreeSet<(Time, u64, GroupId)>; 2],
    serial: u64,
    /// How many groups are paused.
    pub paused: usize,
    pub defaults: GroupLimits,
}

impl Groups {
    pub fn new(defaults: GroupLimits) -> Self {
        Self {
            of_key: Column::default(),
            records: Slab::default(),
            index: HashIndex::default(),
            turns: Turns::default(),
            held_back: HeldBack::default(),
            by_age: BTreeSet::new(),
            timers: Default::default(),
            serial: 0,
            paused: 0,
            defaults,
        }
    }

    pub fn held_back(&self) -> &HeldBack {
        &self.held_back
    }

    pub fn has_default_rate(&self) -> bool {
        self.defaults.rate.is_some()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Group> {
        self.records.iter().map(|(_, group)| group)
    }

    /// This calls `matches`, which is user code, and changes nothing.
    pub fn find(&self, hash: u32, matches: impl Fn(&StoredLabel) -> bool) -> Option<GroupId> {
        self.index.find(hash, |id| {
            let group = &self.records[id];
            group.hash == hash && matches(&group.label)
        })
    }

    pub fn insert(&mut self, hash: u32, label: StoredLabel) -> GroupId {
        let id = self.records.insert(Group::new(hash, label, self.defaults));
        self.index.insert(hash, id, |id| self.records[id].hash);
        id
    }

    /// Forgets a group that has no keys and no timer.
    pub fn remove(&mut self, id: GroupId) -> StoredLabel {
        let group = self.records.remove(id);
        debug_assert!(group.keys == 0 && group.controls.is_none() && group.rank.is_none());
        self.index.remove(group.hash, id, |id| self.records[id].hash);
        group.label
    }

    pub fn next_in_turn(&self) -> Option<&Group> {
        self.turns.first(&self.records)
    }

    pub fn with_oldest_key(&self) -> Option<&Group> {
        self.by_age.first().map(|&(_, id)| &self.records[id])
    }

    /// Brings the turns and the sums in line with a group that has changed.
    ///
    /// Only a group's top lane is in the turns, so holding it back is one step, however many keys
    /// and priorities it has.
    pub fn refresh(&mut self, id: GroupId, ready: &mut Ready) {
        let group = &mut self.records[id];
        let is_held_back = group.must_wait();
        if is_held_back || group.was_held_back {
            if !is_held_back {
                ready.end_turn(&mut group.lanes);
            }
            group.was_held_back = is_held_back;
            group.recount(&mut self.held_back);
        }
        if ready.lists_ages() {
            relist(&mut self.by_age, id, group, ready);
        }
        let rank = group.rank_of_top_lane().filter(|_| !is_held_back);
        if rank != group.rank {
            self.turns.place(&mut self.records, id, rank);
        }
    }

    pub fn next_timer(&self, urgency: Urgency) -> Option<(Time, GroupId)> {
        self.timers[urgency as usize].first().map(|&(at, _, id)| (at, id))
    }

    /// Sets or clears the one timer of a group that has controls. Returns whether that is a change.
    pub fn set_timer(&mut self, id: GroupId, new: Option<(Time, Urgency)>) -> bool {
        let timer = &mut self.records[id].controls_mut().timer;
        if timer.map(|timer| (timer.at, timer.urgency)) == new {
            return false;
        }
        if let Some(Timer { at, urgency, serial }) = timer.take() {
            self.timers[urgency as usize].remove(&(at, serial, id));
        }
        if let Some((at, urgency)) = new {
            self.serial += 1;
            *timer = Some(Timer { at, urgency, serial: self.serial });
            self.timers[urgency as usize].insert((at, self.serial, id));
        }
        true
    }
}

/// Keeps a group in `by_age` for as long as it can start.
fn relist(
    by_age: &mut BTreeSet<(NonZeroU64, GroupId)>,
    id: GroupId,
    group: &mut Group,
    ready: &Ready,
) {
    let oldest = group.lanes.oldest_listed().filter(|_| !group.was_held_back);
    let age = oldest.and_then(|key| NonZeroU64::new(ready.age(key)));
    if age != group.listed_age {
        if let Some(old) = std::mem::replace(&mut group.listed_age, age) {
            by_age.remove(&(old, id));
        }
        by_age.extend(age.map(|age| (age, id)));
    }
}

impl Index<GroupId> for Groups {
    type Output = Group;

    fn index(&self, id: GroupId) -> &Group {
        &self.records[id]
    }
}

impl IndexMut<GroupId> for Groups {
    fn index_mut(&mut self, id: GroupId) -> &mut Group {
        &mut self.records[id]
    }
}
