//! The order of ready keys within one group, or within a queue that has no groups.

use std::collections::BTreeMap;

use super::store::{Column, Id, Link, Links, List};
use crate::time::{Now, Time};

/// Keys of one group and one priority, which run first in, first out.
#[derive(Default)]
struct Lane {
    keys: List,
    /// Its place among other groups' lanes of this priority. The lowest is served next.
    turn: u64,
    /// How many keys it has had in this turn.
    served: u32,
}

/// The lanes of one group. None but `top` is ever empty, and `top` only if there is no other.
#[derive(Default)]
pub(super) struct Lanes {
    len: u32,
    /// The priority of `top`, which is the highest. Most keys go there, and need no look-up.
    priority: i32,
    top: Lane,
    lower: BTreeMap<i32, Lane>,
    /// The keys that became ready while ages were listed, oldest first, and how many those are.
    by_age: List,
    listed: u32,
}

impl Lanes {
    pub fn len(&self) -> u32 {
        self.len
    }

    pub fn listed(&self) -> u32 {
        self.listed
    }

    pub fn first(&self) -> Option<Id> {
        self.top.keys.first()
    }

    pub fn oldest_listed(&self) -> Option<Id> {
        self.by_age.first()
    }

    /// The priority and turn of the lane that [`first`](Self::first) is in.
    pub fn top(&self) -> (i32, u64) {
        (self.priority, self.top.turn)
    }

    pub fn served_in_turn(&self) -> u32 {
        self.top.served
    }

    fn lane(&mut self, priority: i32) -> &mut Lane {
        if priority == self.priority { &mut self.top } else { self.lower_lane(priority) }
    }

    fn lower_lane(&mut self, priority: i32) -> &mut Lane {
        self.lower.get_mut(&priority).expect("a ready key has a lane")
    }

    /// The lane of this priority. A new one gets `turn`.
    fn open(&mut self, priority: i32, turn: u64) -> &mut Lane {
        if self.first().is_none() {
            (self.priority, self.top) = (priority, Lane { turn, ..Lane::default() });
        }
        if priority == self.priority { &mut self.top } else { self.open_another(priority, turn) }
    }

    fn open_another(&mut self, priority: i32, turn: u64) -> &mut Lane {
        let new = Lane { turn, ..Lane::default() };
        if priority < self.priority {
            return self.lower.entry(priority).or_insert(new);
        }
        self.lower.insert(self.priority, std::mem::replace(&mut self.top, new));
        self.priority = priority;
        &mut self.top
    }

    /// Forgets a lane that has become empty, when it is not the only one.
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
    fn link(&mut self, id: Id) -> &mut Link {
        &mut self[id].link
    }
}

impl Links for Column<Link> {
    fn link(&mut self, id: Id) -> &mut Link {
        &mut self[id]
    }
}

/// What all [`Lanes`] share.
#[derive(Default)]
pub(super) struct Ready {
    len: usize,
    /// Numbers both ages and turns.
    serial: u64,
    nodes: Column<Node>,
    /// Keys of this age or later are also listed by age, for `serve_oldest_every` and lingering.
    listed_from: u64,
    listed: usize,
    age_links: Column<Link>,
    /// How many pools linger. While any does, `since` has the time when each key became ready.
    lingering_pools: usize,
    since: Column<Time>,
}

impl Ready {
    pub fn new(lists_ages: bool) -> Self {
        Self { listed_from: if lists_ages { 0 } else { u64::MAX }, ..Self::default() }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// How many keys are listed by age.
    pub fn listed(&self) -> usize {
        self.listed
    }

    pub fn lists_ages(&self) -> bool {
        self.listed_from != u64::MAX
    }

    pub fn age(&self, id: Id) -> u64 {
        self.nodes[id].age
    }

    /// When a key became ready, or `ZERO` if no pool lingered then.
    pub fn since(&self, id: Id) -> Time {
        self.since.value(id)
    }

    /// A ready key, and those behind it in its lane.
    pub fn lane_from(&self, id: Id) -> impl Iterator<Item = Id> {
        std::iter::successors(Some(id), |&id| self.nodes[id].link.next())
    }

    pub fn keys_in(&self, lanes: &Lanes) -> impl Iterator<Item = Id> {
        let firsts = lanes.lower.values().chain([&lanes.top]).filter_map(|lane| lane.keys.first());
        firsts.flat_map(|first| self.lane_from(first))
    }

    /// Keys that are ready already stay unlisted, so that this visits none of them.
    pub fn add_lingering_pool(&mut self) {
        self.listed_from = self.listed_from.min(self.serial + 1);
        self.lingering_pools += 1;
    }

    pub fn remove_lingering_pool(&mut self) {
        self.lingering_pools -= 1;
        if self.lingering_pools == 0 {
            self.since = Column::default();
        }
    }

    pub fn push(&mut self, lanes: &mut Lanes, id: Id, priority: i32, now: &Now<'_>) {
        let age = self.next_serial();
        self.join(lanes, id, priority, age);
        self.len += 1;
        lanes.len += 1;
        if age >= self.listed_from {
            self.list_by_age(lanes, id, now);
        }
    }

    pub fn remove(&mut self, lanes: &mut Lanes, id: Id, priority: i32) {
        if lanes.listed > 0 {
            self.unlist_by_age(lanes, id);
        }
        self.leave(lanes, id, priority);
        self.len -= 1;
        lanes.len -= 1;
    }

    /// Moves a key to the end of another lane. It keeps its age.
    pub fn change_lane(&mut self, lanes: &mut Lanes, id: Id, from: i32, to: i32) {
        let age = self.age(id);
        self.leave(lanes, id, from);
        self.next_serial();
        self.join(lanes, id, to, age);
    }

    /// Counts a hand-out towards a lane's turn, which ends after `weight` of them.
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

    pub fn renumber(&mut self, lanes: &mut Lanes, from: Id, to: Id, priority: i32) {
        self.nodes.renumber(from, to);
        lanes.lane(priority).keys.relink(&mut self.nodes, from, to);
        if self.age(to) >= self.listed_from {
            self.age_links.renumber(from, to);
            lanes.by_age.relink(&mut self.age_links, from, to);
        }
        self.since.renumber(from, to);
    }

    pub fn truncate(&mut self, end: Id) {
        self.nodes.truncate(end);
        self.age_links.truncate(end);
        self.since.truncate(end);
    }

    fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    /// A new lane gets the latest serial as its turn, which is the last one.
    fn join(&mut self, lanes: &mut Lanes, id: Id, priority: i32, age: u64) {
        let link = lanes.open(priority, self.serial).keys.push(&mut self.nodes, id);
        self.nodes.set(id, Node { link, age });
    }

    fn leave(&mut self, lanes: &mut Lanes, id: Id, priority: i32) {
        let keys = &mut lanes.lane(priority).keys;
        let link = self.nodes[id].link;
        keys.remove(&mut self.nodes, id, link);
        if keys.first().is_none() && !lanes.lower.is_empty() {
            lanes.close(priority);
        }
    }

    fn unlist_by_age(&mut self, lanes: &mut Lanes, id: Id) {
        if self.age(id) >= self.listed_from {
            let link = self.age_links[id];
            lanes.by_age.remove(&mut self.age_links, id, link);
            lanes.listed -= 1;
            self.listed -= 1;
        }
    }

    fn list_by_age(&mut self, lanes: &mut Lanes, id: Id, now: &Now<'_>) {
        let link = lanes.by_age.push(&mut self.age_links, id);
        self.age_links.set(id, link);
        lanes.listed += 1;
        self.listed += 1;
        if self.lingering_pools > 0 {
            self.since.set(id, now.get());
        }
    }
}
