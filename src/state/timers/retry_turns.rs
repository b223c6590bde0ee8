//! Groups taking turns for the tokens of the retry rate.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use crate::state::keys::GroupId;
use crate::state::rules::DelayReason;
use crate::state::store::{ByKey, Deadline, Id};
use crate::time::Time;

type Request = Deadline<DelayReason>;

/// A group that has requests here.
struct Member {
    /// `None` while it is skipped.
    turn: Option<u64>,
    /// When it last stopped being skipped. It has no claim to the tokens from before that.
    eligible_from: Time,
}

/// The requests whose backoff is over, and that wait for a token.
#[derive(Default)]
pub(super) struct RetryTurns {
    by_key: BTreeMap<Id, (GroupId, Request)>,
    /// Each group's requests, with the earliest deadline first.
    by_group: BTreeMap<(GroupId, (Time, u64)), Id>,
    members: BTreeMap<GroupId, Member>,
    turns: BTreeMap<u64, GroupId>,
    serial: u64,
}

impl RetryTurns {
    pub fn is_empty(&self) -> bool {
        self.by_key.is_empty()
    }

    pub fn get(&self, id: Id) -> Option<&Request> {
        self.by_key.get(&id).map(|(_, request)| request)
    }

    /// The request that gets the next token, and since when it has wanted one.
    pub fn next(&self) -> Option<(&Request, Time)> {
        let (_, &group) = self.turns.first_key_value()?;
        let request = self.get(self.first_of(group)?)?;
        Some((request, request.at.max(self.members[&group].eligible_from)))
    }

    pub fn insert(&mut self, group: GroupId, request: Request, is_skipped: bool) {
        self.by_group.insert((group, request.order()), request.id);
        self.by_key.insert(request.id, (group, request));
        if let Entry::Vacant(place) = self.members.entry(group) {
            place.insert(Member { turn: None, eligible_from: Time::ZERO });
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
            self.members.remove(&group);
        }
    }

    /// Sends a group to the back of the turns.
    pub fn end_turn(&mut self, group: GroupId) {
        self.skip(group);
        if let Some(member) = self.members.get_mut(&group) {
            self.serial += 1;
            member.turn = Some(self.serial);
            self.turns.insert(self.serial, group);
        }
    }

    pub fn skip(&mut self, group: GroupId) {
        if let Some(turn) = self.members.get_mut(&group).and_then(|member| member.turn.take()) {
            self.turns.remove(&turn);
        }
    }

    pub fn stop_skipping(&mut self, group: GroupId, from: Time) {
        if let Some(member) = self.members.get_mut(&group) {
            member.eligible_from = from;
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
