//! The groups of a queue, and the indexes that say which of them is served or looked at next.

use std::collections::BTreeSet;
use std::ops::Index;

use super::group::{Group, Label, Rank, StoredLabel};
use super::group_timers::GroupTimers;
use super::lanes::Order;
use super::limits::GroupLimits;
use super::turns::Turns;
use crate::state::keys::{GroupId, KeyRef};
use crate::state::store::{HashIndex, Id, Slab};
use crate::time::{Now, Time};

/// A change of a group that matters beyond the ready keys.
#[must_use]
pub(crate) enum GroupEvent {
    None,
    /// A group has been paused, or else the whole queue.
    Paused(Option<GroupId>),
    /// Its pause ended at this time.
    Resumed(GroupId, Time),
    Forgotten(StoredLabel),
}

/// A group's share of the indexes and sums. It is worked out before and after each change.
#[derive(Clone, Copy)]
struct Standing {
    is_held_back: bool,
    is_paused: bool,
    /// For a group that can start, its place in the turns, and the age of its oldest key.
    rank: Option<Rank>,
    oldest_age: Option<u64>,
    held_back_keys: u32,
    paused_keys: u32,
}

impl Standing {
    #[inline]
    fn of(group: &Group, order: &Order) -> Self {
        let (is_held_back, is_paused) = (group.is_held_back(), group.is_paused());
        Self {
            is_held_back,
            is_paused,
            rank: group.rank().filter(|_| !is_held_back),
            oldest_age: group.lanes.oldest().filter(|_| !is_held_back).map(|key| order.age(key)),
            held_back_keys: if is_held_back { group.tally.ready } else { 0 },
            paused_keys: if is_paused { group.tally.due } else { 0 },
        }
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct GroupSums {
    /// The ready keys of the groups that a limit, a rate or a pause holds back.
    pub held_back_keys: u32,
    /// The keys of paused groups that are ready, or whose next run is due.
    pub paused_keys: u32,
    pub paused_groups: u32,
}

#[derive(Default)]
pub(crate) struct GroupTable {
    records: Slab<Group>,
    index: HashIndex,
    turns: Turns,
    /// The groups that can start, by the age of their oldest key, if keys are listed by age.
    by_age: BTreeSet<(u64, GroupId)>,
    sums: GroupSums,
    timers: GroupTimers,
}

impl GroupTable {
    pub fn sums(&self) -> GroupSums {
        self.sums
    }

    pub fn timers(&self) -> &GroupTimers {
        &self.timers
    }

    pub fn iter(&self) -> impl Iterator<Item = (GroupId, &Group)> {
        self.records.iter()
    }

    /// This calls `matches`, which is user code.
    #[inline]
    pub fn find(&self, hash: u32, matches: impl Fn(&StoredLabel) -> bool) -> Option<GroupId> {
        self.index.find(hash, |id| {
            let group = &self.records[id];
            group.hash == hash && matches(&group.label)
        })
    }

    /// Makes a group. It is forgotten again by its next change, unless that gives it a use.
    pub fn insert(&mut self, label: &mut dyn Label, limits: GroupLimits) -> GroupId {
        let id = self.records.insert(Group::new(label.hash(), label.store(), limits));
        self.index.insert(self.records[id].hash, id, |id| self.records[id].hash);
        id
    }

    #[inline]
    pub fn next_in_turn(&self) -> Option<&Group> {
        self.turns.first(&self.records).map(|id| &self.records[id])
    }

    pub fn with_oldest_key(&self) -> Option<&Group> {
        self.by_age.first().map(|&(_, id)| &self.records[id])
    }

    /// The only way to change a group. It keeps the indexes, the sums and the timers in step, and
    /// forgets a group that nothing needs any more.
    ///
    /// Only a group's top lane is in the turns. So holding it back is one step, however many keys and
    /// priorities it has.
    #[inline(always)]
    pub(super) fn change(
        &mut self,
        id: GroupId,
        order: &mut Order,
        closed_at: Time,
        now: &Now<'_>,
        change: impl FnOnce(&mut Group, &mut Order),
    ) -> GroupEvent {
        let group = &mut self.records[id];
        let before = Standing::of(group, order);
        // Its pause and its streak may be over, and only wait for the sweep.
        if group.tally.held == 0 {
            group.catch_up(closed_at, now);
        }
        change(group, order);
        if group.is_probing() {
            order.list_by_age(&mut group.lanes);
        }
        let pause_ended = group.catch_up(closed_at, now);
        if before.is_held_back && !group.is_held_back() {
            order.end_turn(&mut group.lanes);
        }
        let after = Standing::of(group, order);
        let (timer, is_unused) = (group.wanted_timer(closed_at, now), group.is_unused());
        if let Some(current) = group.timer_mut() {
            self.timers.set(id, current, timer);
        }
        self.reindex(id, before, after);
        match pause_ended {
            _ if is_unused && timer.is_none() => GroupEvent::Forgotten(self.remove(id)),
            Some(at) => GroupEvent::Resumed(id, at),
            None if after.is_paused && !before.is_paused => GroupEvent::Paused(Some(id)),
            None => GroupEvent::None,
        }
    }

    /// See [`Order::relink`]. The key keeps its age and its lane, so no index changes.
    pub(super) fn relink(&mut self, id: GroupId, order: &mut Order, old_id: Id, key: KeyRef) {
        order.relink(&mut self.records[id].lanes, old_id, key);
    }

    #[inline(always)]
    fn reindex(&mut self, id: GroupId, before: Standing, after: Standing) {
        if before.rank != after.rank {
            if let Some(rank) = before.rank {
                self.turns.remove(&mut self.records, id, rank);
            }
            if let Some(rank) = after.rank {
                self.turns.insert(&mut self.records, id, rank);
            }
        }
        if before.oldest_age != after.oldest_age {
            if let Some(age) = before.oldest_age {
                self.by_age.remove(&(age, id));
            }
            self.by_age.extend(after.oldest_age.map(|age| (age, id)));
        }
        if !before.is_held_back && !after.is_held_back {
            return;
        }
        let GroupSums { held_back_keys, paused_keys, paused_groups } = &mut self.sums;
        *held_back_keys = *held_back_keys - before.held_back_keys + after.held_back_keys;
        *paused_keys = *paused_keys - before.paused_keys + after.paused_keys;
        *paused_groups = *paused_groups - u32::from(before.is_paused) + u32::from(after.is_paused);
    }

    fn remove(&mut self, id: GroupId) -> StoredLabel {
        let group = self.records.remove(id);
        self.index.remove(group.hash, id, |id| self.records[id].hash);
        group.label
    }
}

impl Index<GroupId> for GroupTable {
    type Output = Group;

    fn index(&self, id: GroupId) -> &Group {
        &self.records[id]
    }
}
