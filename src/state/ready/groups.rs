//! The groups of a queue, and the indexes that say which of them is served or looked at next.

use std::collections::BTreeSet;
use std::ops::Bound::{Excluded, Unbounded};
use std::ops::Index;

use super::group::{Group, Label, Rank, StoredLabel};
use super::group_timers::GroupTimers;
use super::lanes::Order;
use super::linger::Linger;
use super::turns::Turns;
use crate::state::key::{GroupId, KeyRef};
use crate::state::limits::GroupLimits;
use crate::state::store::{HashIndex, Id, Slab};
use crate::time::{Now, Time};

/// A change of a group that matters beyond the ready keys.
pub(crate) enum GroupEvent {
    Paused(GroupId),
    Resumed(GroupId),
    Forgotten(GroupId, StoredLabel),
}

/// What the indexes and sums hold for one group. It is worked out before and after each change.
#[derive(Clone, Copy, Default)]
struct Indexed {
    is_held_back: bool,
    /// For a group that can start and does not linger, its place in the turns.
    rank: Option<Rank>,
    /// For a group that can start, whether it lingers, and the age of its oldest key.
    oldest: Option<(bool, u64)>,
    sums: GroupSums,
    has_room_for_producer: bool,
}

impl Indexed {
    #[inline(always)]
    fn of(group: &Group, order: &Order) -> Self {
        let mut indexed = Self { is_held_back: group.is_held_back(), ..Self::default() };
        if indexed.is_held_back || group.is_lingering {
            indexed.sums.waiting_keys = group.tally.ready;
        } else {
            indexed.rank = group.rank();
        }
        if let Some(oldest) = group.lanes.oldest().filter(|_| !indexed.is_held_back) {
            indexed.oldest = Some((group.is_lingering, order.age(oldest)));
            indexed.sums.in_a_hurry = group.is_in_a_hurry().into();
        }
        if group.is_paused() {
            (indexed.sums.paused_groups, indexed.sums.paused_keys) = (1, group.tally.due);
        }
        indexed.has_room_for_producer = group.is_awaited() && !group.is_full();
        indexed
    }

    /// Whether it has a part in nothing but the turns, as most groups do.
    #[inline]
    fn is_plain(&self) -> bool {
        !self.is_held_back && self.oldest.is_none() && !self.has_room_for_producer
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct GroupSums {
    /// The ready keys of the groups that linger, or that a limit, a rate or a pause holds back.
    pub waiting_keys: u32,
    /// The keys of paused groups that are ready, or whose next run is due.
    pub paused_keys: u32,
    pub paused_groups: u32,
    /// The groups that can start, and that a mixed batch must not keep waiting.
    pub in_a_hurry: u32,
}

impl GroupSums {
    #[inline]
    fn replace(&mut self, old: Self, new: Self) {
        self.waiting_keys = self.waiting_keys - old.waiting_keys + new.waiting_keys;
        self.paused_keys = self.paused_keys - old.paused_keys + new.paused_keys;
        self.paused_groups = self.paused_groups - old.paused_groups + new.paused_groups;
        self.in_a_hurry = self.in_a_hurry - old.in_a_hurry + new.in_a_hurry;
    }
}

#[derive(Default)]
pub(crate) struct GroupTable {
    records: Slab<Group>,
    index: HashIndex,
    turns: Turns,
    /// The groups that can start, by the age of their oldest key, if keys are listed by age.
    /// Those that linger are in the second set.
    by_age: [BTreeSet<(u64, GroupId)>; 2],
    /// The groups that have room, and producers that wait for it.
    with_room: BTreeSet<GroupId>,
    /// How each group lingers, under `per_group`.
    pub linger: Option<Linger>,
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

    pub fn get(&self, id: GroupId) -> Option<&Group> {
        self.records.get(id)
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

    /// The age of the oldest key of the groups in the turns, and its group.
    pub fn oldest_due(&self) -> Option<(u64, GroupId)> {
        self.by_age[0].first().copied()
    }

    /// The same for the groups that linger.
    pub fn oldest_lingering(&self) -> Option<(u64, GroupId)> {
        self.by_age[1].first().copied()
    }

    #[inline]
    pub fn is_any_lingering(&self) -> bool {
        !self.by_age[1].is_empty()
    }

    /// The next such group after `last`, going round, so that they share the room of a full queue.
    pub fn awaited_with_room(&self, last: GroupId) -> Option<GroupId> {
        self.with_room.range((Excluded(last), Unbounded)).next().or(self.with_room.first()).copied()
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
    ) -> Option<GroupEvent> {
        let group = &mut self.records[id];
        let before = Indexed::of(group, order);
        // Its pause and its streak may be over, and only wait for the sweep.
        if group.tally.ready + group.tally.running == 0 {
            group.follow_gate(closed_at, now);
        }
        change(group, order);
        group.follow_gate(closed_at, now);
        if before.is_held_back && !group.is_held_back() {
            order.end_turn(&mut group.lanes);
        }
        group.is_lingering = self.linger.as_ref().is_some_and(|linger| {
            !group.is_held_back() && linger.group_due_at(group, order) > now.get()
        });
        let after = Indexed::of(group, order);
        let (timer, is_unused) = (group.wanted_timer(closed_at, now), group.is_unused());
        if let Some(current) = group.timer_mut() {
            self.timers.set(id, current, timer);
        }
        self.reindex(id, before, after);
        match (before.sums.paused_groups, after.sums.paused_groups) {
            _ if is_unused && timer.is_none() => Some(GroupEvent::Forgotten(id, self.remove(id))),
            (0, 1) => Some(GroupEvent::Paused(id)),
            (1, 0) => Some(GroupEvent::Resumed(id)),
            _ => None,
        }
    }

    /// See [`Order::relink`]. The key keeps its age and its lane, so no index changes.
    pub(super) fn relink(&mut self, id: GroupId, order: &mut Order, old_id: Id, key: KeyRef) {
        order.relink(&mut self.records[id].lanes, old_id, key);
    }

    #[inline(always)]
    fn reindex(&mut self, id: GroupId, before: Indexed, after: Indexed) {
        if before.rank != after.rank {
            if let Some(rank) = before.rank {
                self.turns.remove(&mut self.records, id, rank);
            }
            if let Some(rank) = after.rank {
                self.turns.insert(&mut self.records, id, rank);
            }
        }
        if before.is_plain() && after.is_plain() {
            return;
        }
        if before.oldest != after.oldest {
            if let Some((is_lingering, age)) = before.oldest {
                self.by_age[usize::from(is_lingering)].remove(&(age, id));
            }
            if let Some((is_lingering, age)) = after.oldest {
                self.by_age[usize::from(is_lingering)].insert((age, id));
            }
        }
        match (before.has_room_for_producer, after.has_room_for_producer) {
            (false, true) => _ = self.with_room.insert(id),
            (true, false) => _ = self.with_room.remove(&id),
            _ => {}
        }
        self.sums.replace(before.sums, after.sums);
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
