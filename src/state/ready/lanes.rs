//! The order of ready keys within one group, or within a queue that has no groups.

use std::collections::BTreeMap;

use crate::state::key::{KeyRef, Phase};
use crate::state::store::{ByKey, Column, Id, Link, Links, List, columns};
use crate::time::{Now, Time};
use crate::util::limits::KEYS_PER_LOCK;

/// Ages count up from here, and those of keys that go to the front count down.
const FIRST_AGE: u64 = 1 << 62;

/// How a key moves from one phase to another.
#[derive(Clone, Copy, Default)]
pub(crate) struct Move {
    /// The number of the hand-out that it starts in.
    pub handout: u64,
    /// Whether its run is left out of its group's limits, rate and turn. Under `per_group`, the first key
    /// of a batch counts for all of them.
    pub is_uncounted: bool,
    /// Whether it must not linger once it is ready.
    pub is_urgent: bool,
    /// Whether it goes to the front of its lane.
    pub to_front: bool,
}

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
pub(crate) struct Lanes {
    /// The priority of `top`, which is the highest. Most keys go there, and need no look-up.
    priority: i32,
    top: Lane,
    lower: BTreeMap<i32, Lane>,
    /// All the keys, oldest first, if somebody needs that order.
    by_age: List,
    /// How many of the keys must not linger.
    urgent: u32,
}

impl Lanes {
    pub fn first(&self) -> Option<Id> {
        self.top.keys.first()
    }

    /// The key that has been ready longest, if the keys are [listed by age](Order::list_by_age).
    pub fn oldest(&self) -> Option<Id> {
        self.by_age.first()
    }

    /// The priority and turn of the lane that [`first`](Self::first) is in.
    pub fn top(&self) -> (i32, u64) {
        (self.priority, self.top.turn)
    }

    pub fn has_urgent_key(&self) -> bool {
        self.urgent > 0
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
    #[inline(always)]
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
        is_urgent: Column<bool>,
    }
}

/// What all [`Lanes`] share: the links between their keys, and the count that numbers ages and turns.
pub(crate) struct Order {
    serial: u64,
    /// The age of the last key that went to the front.
    front: u64,
    columns: Columns,
    /// Whether all lanes list their keys by age, for `serve_oldest_every` or for lingering.
    lists_ages: bool,
    lingering_pools: usize,
    /// The serial at the last flush.
    flushed_at: u64,
}

impl Order {
    pub fn new(lists_ages: bool) -> Self {
        let (serial, front, columns) = (FIRST_AGE, FIRST_AGE, Columns::default());
        Self { serial, front, columns, lists_ages, lingering_pools: 0, flushed_at: 0 }
    }

    /// Lower for a key that has been ready longer. A key keeps it until it is ready again.
    pub fn age(&self, id: Id) -> u64 {
        self.columns.in_lane[id].age
    }

    /// The age of a key that would become ready now.
    pub fn next_age(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    /// When a key became ready, or `ZERO` if no pool lingered then.
    pub fn since(&self, id: Id) -> Time {
        self.columns.since.value(id)
    }

    pub fn lingering_pools(&self) -> usize {
        self.lingering_pools
    }

    /// For the first such pool, the caller goes on to [list](Self::list_by_age) all lanes.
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

    /// Ends the lingering of all work that has come due so far, in one step.
    pub fn flush(&mut self) {
        self.flushed_at = self.serial;
    }

    pub fn is_flushed(&self, age: u64) -> bool {
        age <= self.flushed_at
    }

    /// The oldest of the keys that are first in a lane. Of very many lanes, it looks at only some.
    pub(super) fn oldest_head(&self, lanes: &Lanes) -> Option<Id> {
        let lower = lanes.lower.values().take(KEYS_PER_LOCK).filter_map(|lane| lane.keys.first());
        lower.chain(lanes.first()).min_by_key(|&id| self.age(id))
    }

    /// Puts a key that becomes ready into its lane, and takes one that stops being so out.
    #[inline(always)]
    pub(super) fn shift(
        &mut self,
        lanes: &mut Lanes,
        key: KeyRef,
        (from, to): (Phase, Phase),
        how: Move,
        now: &Now<'_>,
    ) {
        if from == Phase::Ready {
            if lanes.has_urgent_key() {
                lanes.urgent -= u32::from(self.columns.is_urgent.take(key.id));
            }
            if self.lists_ages {
                lanes.by_age.remove(&mut self.columns.by_age, key.id);
            }
            self.leave(lanes, key.id, key.priority);
        } else if to == Phase::Ready {
            self.join(lanes, key, how.to_front);
            if how.is_urgent {
                lanes.urgent += 1;
                self.columns.is_urgent.set(key.id, true);
            }
            if self.lingering_pools > 0 {
                self.columns.since.set(key.id, now.get());
            }
        }
    }

    /// Moves a key to the end of another lane. It keeps its age.
    pub(super) fn change_lane(&mut self, lanes: &mut Lanes, key: KeyRef, priority: i32) {
        self.leave(lanes, key.id, key.priority);
        lanes.open(priority, self.next_age()).keys.push(&mut self.columns.in_lane, key.id);
    }

    /// Lists the keys by age, unless they are already. This visits each of them.
    pub fn list_by_age(&mut self, lanes: &mut Lanes) {
        if lanes.oldest().is_none() {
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
    pub(super) fn serve(&mut self, lanes: &mut Lanes, priority: i32, weight: u32) {
        let lane = lanes.lane(priority);
        lane.served += 1;
        if lane.served >= weight {
            (lane.turn, lane.served) = (self.next_age(), 0);
        }
    }

    /// Sends the top lane to the back of the turns.
    pub(super) fn end_turn(&mut self, lanes: &mut Lanes) {
        (lanes.top.turn, lanes.top.served) = (self.next_age(), 0);
    }

    pub fn columns(&mut self) -> &mut dyn ByKey {
        &mut self.columns
    }

    /// Tells a key's neighbours that it has a new id.
    pub(super) fn relink(&mut self, lanes: &mut Lanes, old_id: Id, key: KeyRef) {
        lanes.lane(key.priority).keys.relink(&mut self.columns.in_lane, old_id, key.id);
        if self.lists_ages {
            lanes.by_age.relink(&mut self.columns.by_age, old_id, key.id);
        }
    }

    /// A new lane gets the latest serial as its turn, and so is the last.
    #[inline(always)]
    fn join(&mut self, lanes: &mut Lanes, key: KeyRef, to_front: bool) {
        let serial = self.next_age();
        self.front -= u64::from(to_front);
        let Columns { in_lane, by_age, .. } = &mut self.columns;
        in_lane.get_or_insert(key.id).age = if to_front { self.front } else { serial };
        lanes.open(key.priority, serial).keys.insert(in_lane, key.id, to_front);
        if self.lists_ages {
            lanes.by_age.insert(by_age, key.id, to_front);
        }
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
