//! The order in which ready keys are handed out.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::Id;
use super::groups::GroupId;
use super::list::{Links, List};

/// Keys of one priority and one group, which run first in, first out.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Lane {
    pub priority: i32,
    pub group: Option<GroupId>,
}

impl Lane {
    const PLAIN: Self = Self { priority: 0, group: None };
}

/// A lane's place among the others: the highest priority first, and then by turn.
type Rank = (Reverse<i32>, u64);

#[derive(Default)]
pub(super) struct Ready {
    len: usize,
    /// Numbers keys in the order they become ready, and turns in the order they are given.
    tickets: u64,
    /// The only lane of a queue without priorities or groups, kept apart so it needs no look-up.
    plain: List,
    /// The links of every lane, with each key's ticket.
    links: Links<u64>,
    /// Every other lane that has keys.
    ranked: BTreeMap<Rank, List>,
    /// The turn of each lane in `ranked` that has a group.
    turns: BTreeMap<Lane, u64>,
    seniority: Option<Box<Seniority>>,
}

/// All ready keys by age, for `serve_oldest_every`.
#[derive(Default)]
struct Seniority {
    every: u64,
    list: List,
    links: Links<()>,
}

impl Ready {
    pub fn new(serve_oldest_every: Option<u32>) -> Self {
        let seniority =
            |every: u32| Box::new(Seniority { every: every.into(), ..Default::default() });
        Self { seniority: serve_oldest_every.map(seniority), ..Self::default() }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Lower for a key that has been ready longer.
    pub fn ticket(&self, id: Id) -> u64 {
        self.links.value(id)
    }

    /// A ready key, and those behind it in its lane.
    pub fn lane_from(&self, id: Id) -> impl Iterator<Item = Id> {
        self.links.starting_at(id)
    }

    /// The key that gets the `nth` hand-out, counting from 1.
    #[inline]
    pub fn next(&self, nth: u64) -> Option<Id> {
        if let Some(seniority) = self.seniority.as_ref().filter(|s| nth % s.every == 0) {
            return seniority.list.first();
        }
        match (self.ranked.first_key_value(), self.plain.first()) {
            (Some((&(Reverse(1..), _), list)), _) | (Some((_, list)), None) => list.first(),
            (_, plain) => plain,
        }
    }

    #[inline(always)]
    pub fn push(&mut self, id: Id, lane: Lane) {
        self.len += 1;
        let ticket = self.next_ticket();
        self.edit(lane, |links, list| links.push(list, id, ticket));
        if let Some(seniority) = &mut self.seniority {
            seniority.links.push(&mut seniority.list, id, ());
        }
    }

    #[inline(always)]
    pub fn remove(&mut self, id: Id, lane: Lane) {
        self.len -= 1;
        self.edit(lane, |links, list| links.remove(list, id));
        if let Some(seniority) = &mut self.seniority {
            seniority.links.remove(&mut seniority.list, id);
        }
    }

    /// Removes a key that is handed out, which ends its group's turn.
    #[inline(always)]
    pub fn hand_out(&mut self, id: Id, lane: Lane) {
        self.remove(id, lane);
        if lane.group.is_some() {
            self.end_turn(lane);
        }
    }

    /// Moves a key to the end of another lane. It keeps its age.
    pub fn change_lane(&mut self, id: Id, from: Lane, to: Lane) {
        let ticket = self.ticket(id);
        self.edit(from, |links, list| links.remove(list, id));
        self.edit(to, |links, list| links.push(list, id, ticket));
    }

    pub fn renumber(&mut self, from: Id, to: Id, lane: Lane) {
        self.edit(lane, |links, list| links.renumber(list, from, to));
        if let Some(seniority) = &mut self.seniority {
            seniority.links.renumber(&mut seniority.list, from, to);
        }
    }

    pub fn shrink(&mut self, len: usize) {
        self.links.shrink(len);
        if let Some(seniority) = &mut self.seniority {
            seniority.links.shrink(len);
        }
    }

    #[inline]
    fn next_ticket(&mut self) -> u64 {
        self.tickets += 1;
        self.tickets
    }

    /// Changes a lane's list.
    #[inline]
    fn edit(&mut self, lane: Lane, change: impl FnOnce(&mut Links<u64>, &mut List)) {
        if lane == Lane::PLAIN {
            change(&mut self.links, &mut self.plain);
        } else {
            self.edit_ranked(lane, change);
        }
    }

    /// A new lane gets the last turn of its priority, and an emptied one is forgotten.
    #[inline(never)]
    fn edit_ranked(&mut self, lane: Lane, change: impl FnOnce(&mut Links<u64>, &mut List)) {
        let last_turn = self.next_ticket();
        let turn = lane.group.map_or(0, |_| *self.turns.entry(lane).or_insert(last_turn));
        let rank = (Reverse(lane.priority), turn);
        let list = self.ranked.entry(rank).or_default();
        change(&mut self.links, list);
        if list.first().is_none() {
            self.ranked.remove(&rank);
            self.turns.remove(&lane);
        }
    }

    fn end_turn(&mut self, lane: Lane) {
        let last_turn = self.next_ticket();
        let Some(turn) = self.turns.get_mut(&lane) else { return };
        let priority = Reverse(lane.priority);
        let list = self.ranked.remove(&(priority, *turn)).expect("a lane with a turn is ranked");
        self.ranked.insert((priority, last_turn), list);
        *turn = last_turn;
    }
}
