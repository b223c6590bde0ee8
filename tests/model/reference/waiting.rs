//! The keys whose next run is not yet due, and the turns that groups take for the retry rate.

use std::collections::BTreeSet;

use super::Nanos;
use super::pacing::Bucket;
use super::wait::Wait;
use crate::script::{GroupName, Key, Pace};

/// Of two at the same moment, an alarm goes first.
#[derive(Clone, Copy)]
pub enum Event {
    Alarm(Key),
    Token(Key),
}

pub struct Waiting {
    /// In the order in which their alarms were set, which breaks every tie.
    waits: Vec<(Key, Wait)>,
    bucket: Option<Bucket>,
    groups: u32,
    /// The keys that wait for a token, in the order in which they began to.
    line: Vec<Key>,
    /// Their groups, in the order of their turns.
    turns: Vec<GroupName>,
    paused: BTreeSet<GroupName>,
}

impl Waiting {
    pub fn new(retry_rate: Option<Pace>, groups: u32) -> Self {
        Self {
            waits: Vec::new(),
            bucket: retry_rate.map(Bucket::new),
            groups,
            line: Vec::new(),
            turns: Vec::new(),
            paused: BTreeSet::new(),
        }
    }

    pub fn of(&self, key: Key) -> Option<Wait> {
        self.place_of(key).map(|place| self.waits[place].1)
    }

    pub fn soonest_first(&self) -> Vec<(Key, Wait)> {
        let mut waits = self.waits.clone();
        waits.sort_by_key(|(_, wait)| wait.end());
        waits
    }

    /// The keys that a close makes ready, in that order.
    pub fn last_edits(&self) -> Vec<Key> {
        let mut waits = Vec::from_iter(self.waits.iter().filter(|(_, wait)| wait.is_last_edit()));
        waits.sort_by_key(|(_, wait)| wait.alarm());
        waits.into_iter().map(|&(key, _)| key).collect()
    }

    pub fn set(&mut self, key: Key, wait: Wait) {
        match self.place_of(key) {
            Some(place) if self.waits[place].1.alarm() == wait.alarm() => {
                self.waits[place].1 = wait;
            }
            place => {
                place.into_iter().for_each(|place| _ = self.waits.remove(place));
                self.waits.push((key, wait));
            }
        }
        if wait.wants_token().is_none() {
            self.leave_line(key);
        }
    }

    pub fn cancel(&mut self, key: Key) {
        self.waits.retain(|&(other, _)| other != key);
        self.leave_line(key);
    }

    /// Whether a key whose time has come is wanted only by what needs a token.
    pub fn needs_token(&self, wait: &Wait, now: Nanos) -> bool {
        self.bucket.is_some() && wait.asked_for().is_none_or(|at| at > now)
    }

    pub fn join_line(&mut self, key: Key, now: Nanos) {
        let mut wait = self.of(key).expect("the key waits");
        wait.retry.as_mut().expect("it has a retry").wants_token = Some(now);
        self.set(key, wait);
        self.line.push(key);
        if !self.turns.contains(&(key % self.groups)) {
            self.turns.push(key % self.groups);
        }
    }

    pub fn spend_token(&mut self, key: Key) {
        let since = self.of(key).and_then(|wait| wait.wants_token()).expect("it wants one");
        self.bucket.as_mut().expect("there is a retry rate").spend(since);
        self.go_to_back(key % self.groups);
    }

    pub fn pause(&mut self, group: GroupName) {
        self.paused.insert(group);
    }

    /// The group gets no token from the time of its pause. The rules do not say where it is in
    /// the turns afterwards; the queue puts it at the back.
    pub fn resume(&mut self, group: GroupName, now: Nanos) {
        self.paused.remove(&group);
        if self.turns.contains(&group) {
            self.go_to_back(group);
        }
        let of_group = self.waits.iter_mut().filter(|(key, _)| key % self.groups == group);
        for retry in of_group.filter_map(|(_, wait)| wait.retry.as_mut()) {
            retry.wants_token = retry.wants_token.map(|_| now);
        }
    }

    /// What happens next to one of the waits that go on.
    pub fn next_event(&self, goes_on: impl Fn(&Wait) -> bool) -> Option<(Nanos, Event)> {
        let waits = self.waits.iter().filter(|(_, wait)| goes_on(wait));
        let alarms = waits.filter_map(|&(key, wait)| Some((wait.alarm()?, Event::Alarm(key))));
        alarms.chain(self.next_token()).min_by_key(|&(at, _)| at)
    }

    /// The next token goes to the group whose turn it is, and there to the first in the line.
    fn next_token(&self) -> Option<(Nanos, Event)> {
        let group = *self.turns.iter().find(|group| !self.paused.contains(group))?;
        let key = *self.line.iter().find(|&key| key % self.groups == group)?;
        Some((self.bucket.as_ref()?.token_at(self.of(key)?.wants_token()?), Event::Token(key)))
    }

    fn place_of(&self, key: Key) -> Option<usize> {
        self.waits.iter().position(|&(other, _)| other == key)
    }

    fn go_to_back(&mut self, group: GroupName) {
        self.turns.retain(|&other| other != group);
        self.turns.push(group);
    }

    fn leave_line(&mut self, key: Key) {
        let group = key % self.groups;
        self.line.retain(|&other| other != key);
        if self.line.iter().all(|other| other % self.groups != group) {
            self.turns.retain(|&other| other != group);
        }
    }
}
