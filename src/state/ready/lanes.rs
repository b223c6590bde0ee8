//! The order of ready keys within one group, or within a queue that has no groups.

use std::collections::BTreeMap;

use crate::state::keys::KeyRef;
use crate::state::phase::{NextRun, Phase};
use crate::state::store::{ByKey, Column, Id, Link, Links, List, columns};
use crate::time::{Now, Time};

/// Keys of one group and one priority, which run first in, first out.
#[derive(Default)]
struct Lane {
    keys: List,
    /// Its place among other groups' lanes of this priority. The lowest is served next.
    turn: u64,
    /// How many hand-outs it has had in this turn.
    served: u32,
}

/// The lanes of one group. None but `top` is ever empty, and `top` only if there is no other.
#[derive(Default)]
pub(super) struct Lanes {
    /// The priority of `top`, which is the highest. Most keys go there, and need no look-up.
    priority: i32,
    top: Lane,
    lower: BTreeMap<i32, Lane>,
    /// All the keys, oldest first. It is empty until somebody needs that order.
    by_age: List,
    /// How many of the keys were [flushed](Order::flush) while they were running.
    flushed: u32,
}

impl Lanes {
    pub fn first(&self) -> Option<Id> {
        self.top.keys.first()
    }

    /// The key that has been ready longest, if the keys are [listed by age](Order::list_by_age).
    pub fn oldest(&self) -> Option<Id> {
        self.by_age.first()
    }

    /// The key to hand out. While a host is in doubt that is the oldest, so that one bad key of a high
    /// priority cannot be every probe.
    pub fn next(&self, is_probing: bool) -> Option<Id> {
        if is_probing { self.oldest() } else { self.first() }
    }

    /// The priority and turn of the lane that [`first`](Self::first) is in.
    pub fn top(&self) -> (i32, u64) {
        (self.priority, self.top.turn)
    }

    pub fn has_flushed_key(&self) -> bool {
        self.flushed > 0
    }

    pub fn served_in_turn(&self) -> u32 {
        self.top.served
    }

    #[inline]
    fn lane(&mut self, priority: i32) -> &mut Lane {
        if priority == self.priority {
            return &mut self.top;
        }
        self.lower.get_mut(&priority).expect("a ready key has a lane")
    }

    /// The lane of this priority. A new one gets `turn`.
    #[inline]
    fn open(&mut self, priority: i32, turn: u64) -> &mut Lane {
        let new = Lane { turn, ..Lane::default() };
        if self.first().is_none() {
            (self.priority, self.top) = (priority, new);
        } else if priority < self.priority {
            return self.lower.entry(priority).or_insert(new);
        } else if priority > self.priority {
            self.lower.insert(self.priority, std::mem::replace(&mut self.top, new));
            self.priority = priority;
        }
        &mut self.top
    }

    /// Forgets a lane that has become empty, unless it is the only one.
    #[inline]
    fn close(&mut self, priority: i32) {
        if priority != self.priority {
            self.lower.remove(&priority);
        } else if let Some(next) = self.lower.pop_last() {
            (self.priority, self.top) = next;
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Node {
    link: Link,
    /// Lower for a key that has been ready longer.
    age: u64,
}

impl Links for Column<Node> {
    #[inline]
    fn link(&mut self, id: Id) -> &mut Link {
        &mut self[id].link
    }
}

columns! {
    struct Columns {
        in_lane: Column<Node>,
        by_age: Column<Link>,
        /// When each key became ready. It is kept only while a pool lingers.
        since: Column<Time>,
        /// Set by a flush for a running key, until that key has been ready once more.
        is_flushed: Column<bool>,
    }
}

/// What all [`Lanes`] share: the links between their keys, and the count that numbers ages and turns.
#[derive(Default)]
pub(super) struct Order {
    serial: u64,
    columns: Columns,
    /// Whether all lanes list their keys by age, for `serve_oldest_every` or for lingering.
    lists_ages: bool,
    lingering_pools: usize,
    /// The serial at the last flush.
    flushed_at: u64,
    /// How many keys have `is_flushed`.
    flushed_keys: usize,
}

impl Order {
    pub fn new(lists_ages: bool) -> Self {
        Self { lists_ages, ..Self::default() }
    }

    pub fn lists_ages(&self) -> bool {
        self.lists_ages
    }

    pub fn age(&self, id: Id) -> u64 {
        self.columns.in_lane[id].age
    }

    /// When a key became ready, or `ZERO` if no pool lingered then.
    pub fn since(&self, id: Id) -> Time {
        self.columns.since.value(id)
    }

    pub fn lingering_pools(&self) -> usize {
        self.lingering_pools
    }

    pub fn add_lingering_pool(&mut self) {
        self.lists_ages = true;
        self.lingering_pools += 1;
    }

    pub fn remove_lingering_pool(&mut self) {
        self.lingering_pools -= 1;
        if self.lingering_pools == 0 {
            self.columns.since = Column::default();
        }
    }

    /// Marks the keys that are ready as flushed, which takes one step, and these running ones.
    pub fn flush(&mut self, running: impl Iterator<Item = Id>) {
        self.flushed_at = self.serial;
        for id in running {
            self.flushed_keys += usize::from(!self.columns.is_flushed.value(id));
            self.columns.is_flushed.set(id, true);
        }
    }

    pub fn was_ready_at_flush(&self, id: Id) -> bool {
        self.age(id) <= self.flushed_at
    }

    /// Puts a key that becomes ready at the end of its lane, and takes one that stops being so out.
    #[inline(always)]
    pub fn shift(&mut self, lanes: &mut Lanes, key: KeyRef, from: Phase, to: Phase, now: &Now<'_>) {
        if self.flushed_keys > 0 && self.columns.is_flushed.value(key.id) {
            self.shift_flushed(lanes, key.id, from, to);
        }
        if from == Phase::Ready {
            if lanes.oldest().is_some() {
                lanes.by_age.remove(&mut self.columns.by_age, key.id);
            }
            self.leave(lanes, key.id, key.priority);
        } else if to == Phase::Ready {
            self.columns.in_lane.get_or_insert(key.id).age = self.next_serial();
            self.join(lanes, key.id, key.priority);
            if self.lists_ages || lanes.oldest().is_some() {
                lanes.by_age.push(&mut self.columns.by_age, key.id);
            }
            if self.lingering_pools > 0 {
                self.columns.since.set(key.id, now.get());
            }
        }
    }

    /// Moves a key to the end of another lane. It keeps its age.
    pub fn change_lane(&mut self, lanes: &mut Lanes, key: KeyRef, priority: i32) {
        self.leave(lanes, key.id, key.priority);
        self.next_serial();
        self.join(lanes, key.id, priority);
    }

    /// Lists the keys by age, unless they are already. This visits each of them, but only once: the
    /// list is kept up until the lanes are empty.
    pub fn list_by_age(&mut self, lanes: &mut Lanes) {
        if lanes.oldest().is_none() && lanes.first().is_some() {
            let next = |&id: &Id| self.columns.in_lane[id].link.next();
            let all = lanes.lower.values().chain([&lanes.top]);
            let mut ids: Vec<Id> =
                all.flat_map(|lane| std::iter::successors(lane.keys.first(), next)).collect();
            ids.sort_by_key(|&id| self.age(id));
            ids.into_iter().for_each(|id| lanes.by_age.push(&mut self.columns.by_age, id));
        }
    }

    /// Counts a hand-out towards a lane's turn, which ends after `weight` of them.
    #[inline]
    pub fn serve(&mut self, lanes: &mut Lanes, priority: i32, weight: u32) {
        let lane = lanes.lane(priority);
        lane.served += 1;
        if lane.served >= weight {
            (lane.turn, lane.served) = (self.next_serial(), 0);
        }
    }

    /// Sends the top lane to the back of the turns.
    pub fn end_turn(&mut self, lanes: &mut Lanes) {
        (lanes.top.turn, lanes.top.served) = (self.next_serial(), 0);
    }

    pub fn columns(&mut self) -> &mut dyn ByKey {
        &mut self.columns
    }

    /// Tells a key's neighbours that it has a new id.
    pub fn relink(&mut self, lanes: &mut Lanes, old_id: Id, key: KeyRef) {
        lanes.lane(key.priority).keys.relink(&mut self.columns.in_lane, old_id, key.id);
        if lanes.oldest().is_some() {
            lanes.by_age.relink(&mut self.columns.by_age, old_id, key.id);
        }
    }

    fn shift_flushed(&mut self, lanes: &mut Lanes, id: Id, from: Phase, to: Phase) {
        lanes.flushed =
            lanes.flushed + u32::from(to == Phase::Ready) - u32::from(from == Phase::Ready);
        if from == Phase::Ready || matches!(to, Phase::NotHeld | Phase::Running(NextRun::Removed)) {
            self.columns.is_flushed.set(id, false);
            self.flushed_keys -= 1;
        }
    }

    fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    /// A new lane gets the latest serial as its turn, and so is the last.
    #[inline(always)]
    fn join(&mut self, lanes: &mut Lanes, id: Id, priority: i32) {
        lanes.open(priority, self.serial).keys.push(&mut self.columns.in_lane, id);
    }

    #[inline(always)]
    fn leave(&mut self, lanes: &mut Lanes, id: Id, priority: i32) {
        let keys = &mut lanes.lane(priority).keys;
        keys.remove(&mut self.columns.in_lane, id);
        if keys.first().is_none() {
            lanes.close(priority);
        }
    }
}
