//! Groups taking turns for the tokens of the retry rate.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use crate::state::key::GroupId;
use crate::state::store::{ByKey, Deadline, Id};
use crate::time::Time;

/// A group that has requests here.
struct Contender {
    /// `None` while it is skipped.
    turn: Option<u64>,
    /// When it last stopped being skipped. It has no claim to the tokens from before that.
    eligible_from: Time,
}

/// The requests whose backoff is over, and that wait for a token.
#[derive(Default)]
pub(crate) struct RetryTurns {
    by_key: BTreeMap<Id, (GroupId, Deadline)>,
    /// Each group's requests, with the earliest deadline first.
    by_group: BTreeMap<(GroupId, (Time, u64)), Id>,
    contenders: BTreeMap<GroupId, Contender>,
    turns: BTreeMap<u64, GroupId>,
    serial: u64,
}

impl RetryTurns {
    /// The group and the key that get the next token, and since when that key has wanted one.
    pub fn next(&self) -> Option<(GroupId, Id, Time)> {
        let (_, &group) = self.turns.first_key_value()?;
        let (_, request) = self.by_key[&self.first_of(group)?];
        Some((group, request.id, request.at.max(self.contenders[&group].eligible_from)))
    }

    pub fn insert(&mut self, group: GroupId, request: Deadline, is_skipped: bool) {
        self.by_group.insert((group, request.order()), request.id);
        self.by_key.insert(request.id, (group, request));
        if let Entry::Vacant(place) = self.contenders.entry(group) {
            place.insert(Contender { turn: None, eligible_from: Time::ZERO });
            if !is_skipped {
                self.end_turn(group);
            }
        }
    }

    pub fn remove(&mut self, id: Id) {
        let Some((group, request)) = self.by_key.remove(&id) else { return };
        self.by_group.remove(&(group, request.order()));
        if self.first_of(group).is_none() {
            self.skip(group);
            self.contenders.remove(&group);
        }
    }

    /// Sends a group to the back of the turns.
    pub fn end_turn(&mut self, group: GroupId) {
        self.skip(group);
        if let Some(contender) = self.contenders.get_mut(&group) {
            self.serial += 1;
            contender.turn = Some(self.serial);
            self.turns.insert(self.serial, group);
        }
    }

    pub fn skip(&mut self, group: GroupId) {
        if let Some(turn) =
            self.contenders.get_mut(&group).and_then(|contender| contender.turn.take())
        {
            self.turns.remove(&turn);
        }
    }

    pub fn stop_skipping(&mut self, group: GroupId, from: Time) {
        if let Some(contender) = self.contenders.get_mut(&group) {
            contender.eligible_from = from;
            self.end_turn(group);
        }
    }

    fn first_of(&self, group: GroupId) -> Option<Id> {
        let (&(found, _), &id) = self.by_group.range((group, (Time::ZERO, 0))..).next()?;
        (found == group).then_some(id)
    }
}

impl ByKey for RetryTurns {
    fn renumber(&mut self, from: Id, to: Id) {
        if let Some((group, request)) = self.by_key.remove(&from) {
            self.by_group.insert((group, request.order()), to);
            self.by_key.insert(to, (group, Deadline { id: to, ..request }));
        }
    }

    /// B-trees give their memory back by themselves.
    fn truncate(&mut self, _end: Id) {}
}
