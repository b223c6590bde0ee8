//! Limits, rates and pauses.

use std::time::Duration;

use super::breaker::Breaker;
use super::pacing::Bucket;
use super::{FOREVER, Nanos, Reference};
use crate::script::{GroupName, GroupStep, Key, Limits};

/// Every group has one of these all the time, so none can lose a token or a pause.
pub struct Group {
    pub keys: usize,
    pub running: usize,
    /// The running keys that count.
    pub handouts: usize,
    capacity: usize,
    pub breaker: Breaker,
    max_running: usize,
    weight: u32,
    bucket: Option<Bucket>,
    paused_until: Nanos,
    /// How it stood at its last review.
    was_paused: bool,
    was_held_back: bool,
}

impl Group {
    pub fn new(limits: Limits) -> Self {
        Self {
            keys: 0,
            running: 0,
            handouts: 0,
            capacity: limits.capacity.unwrap_or(usize::MAX),
            breaker: Breaker::default(),
            max_running: limits.max_running.unwrap_or(usize::MAX),
            weight: limits.weight.unwrap_or(1),
            bucket: limits.rate.map(Bucket::new),
            paused_until: 0,
            was_paused: false,
            was_held_back: false,
        }
    }

    pub fn is_full(&self) -> bool {
        self.keys >= self.capacity
    }

    fn pause_end(&self) -> Nanos {
        self.paused_until.max(self.breaker.paused_until)
    }
}

impl Reference {
    pub fn is_paused(&self) -> bool {
        let is_broken = !self.has_groups() && self.lasts(self.groups[0].breaker.paused_until);
        self.lasts(self.paused_until) || is_broken
    }

    pub(super) fn has_groups(&self) -> bool {
        self.settings.groups.is_some()
    }

    pub fn pause(&mut self) {
        self.paused_until = FOREVER;
        self.settle();
    }

    pub fn resume(&mut self) {
        if !self.is_closed() {
            self.paused_until = 0;
            if !self.has_groups() {
                self.reset_breaker(0);
            }
            self.settle();
        }
    }

    pub fn change_group(&mut self, group: GroupName, step: GroupStep) {
        match step {
            GroupStep::SetLimits(limits) => self.set_limits(group, limits),
            GroupStep::Pause => self.extend_pause(group, FOREVER),
            GroupStep::PauseFor(time) => self.extend_pause(group, self.end_of_pause(time)),
            GroupStep::Resume if self.is_closed() => {}
            GroupStep::Resume => {
                self.reset_breaker(group);
                self.edit_group(group, |group| group.paused_until = 0);
            }
        }
        self.settle();
    }

    /// Pauses the key's group, or the queue if it has no groups.
    pub(super) fn extend_pause_for(&mut self, key: Key, time: Duration) {
        let end = self.end_of_pause(time);
        match self.settings.groups {
            Some(_) => self.extend_pause(self.group_of(key), end),
            None => self.paused_until = self.paused_until.max(end),
        }
    }

    pub fn group_of(&self, key: Key) -> GroupName {
        key % self.settings.group_count()
    }

    pub(super) fn is_group_paused(&self, group: GroupName) -> bool {
        self.has_groups() && self.lasts(self.groups[group as usize].pause_end())
    }

    pub(super) fn can_start(&self, group: GroupName) -> bool {
        !self.groups[group as usize].was_held_back
    }

    /// The ready keys of groups that are not held back, oldest first.
    pub(super) fn startable(&self) -> impl Iterator<Item = Key> {
        self.ready.oldest_first().iter().copied().filter(|&key| self.can_start(self.group_of(key)))
    }

    pub(super) fn start_in_group(&mut self, key: Key, counts: bool) {
        let (name, now) = (self.group_of(key), self.now);
        if !counts {
            self.ready.remove(key);
            return self.edit_group(name, |group| group.running += 1);
        }
        self.ready.hand_out(key, self.groups[name as usize].weight);
        self.edit_group(name, |group| {
            group.running += 1;
            group.handouts += 1;
            if let Some(bucket) = &mut group.bucket {
                bucket.spend(now);
            }
        });
    }

    pub(super) fn edit_group(&mut self, name: GroupName, edit: impl FnOnce(&mut Group)) {
        edit(&mut self.groups[name as usize]);
        self.review(name);
    }

    /// Notices that a group is held back, or no longer is, and notes when time will change that.
    pub(super) fn review(&mut self, name: GroupName) {
        let (now, is_paused) = (self.now, self.is_group_paused(name));
        let (is_open, has_groups) = (!self.is_closed(), self.has_groups());
        let group = &mut self.groups[name as usize];
        let token_at = group.bucket.as_ref().map_or(now, |bucket| bucket.token_at(now));
        let limit = if has_groups && group.breaker.streak > 0 { 1 } else { group.max_running };
        let is_held_back = is_paused || token_at > now || group.handouts >= limit;
        match (group.was_paused, is_paused) {
            (false, true) => self.requests.pause(name),
            (true, false) => self.requests.resume(name, now),
            _ => {}
        }
        if group.was_held_back && !is_held_back {
            self.ready.end_turn_after(name, 0);
        }
        (group.was_paused, group.was_held_back) = (is_paused, is_held_back);

        let timer = if is_paused {
            (group.keys > 0 && is_open).then_some((group.pause_end(), name))
        } else {
            (token_at > now && self.ready.has_key_of(name)).then_some((token_at, name))
        };
        if timer.is_none_or(|timer| !self.group_timers.contains(&timer)) {
            self.group_timers.retain(|&(_, other)| other != name);
            self.group_timers.extend(timer);
        }
    }

    fn set_limits(&mut self, name: GroupName, own: Limits) {
        let defaults = self.settings.group_limits.unwrap_or_default();
        let new = Group::new(Limits {
            max_running: own.max_running.or(defaults.max_running),
            rate: own.rate.or(defaults.rate),
            weight: own.weight.or(defaults.weight),
            capacity: own.capacity.or(defaults.capacity),
        });
        self.ready.end_turn_after(name, new.weight);
        let now = self.now;
        self.edit_group(name, |group| {
            (group.max_running, group.weight) = (new.max_running, new.weight);
            group.capacity = new.capacity;
            let old = std::mem::replace(&mut group.bucket, new.bucket);
            if let (Some(bucket), Some(old)) = (&mut group.bucket, old) {
                bucket.fill_from(&old, now);
            }
        });
    }

    fn extend_pause(&mut self, name: GroupName, end: Nanos) {
        self.edit_group(name, |group| group.paused_until = group.paused_until.max(end));
    }

    /// A pause of zero is none, even after a close.
    fn end_of_pause(&self, time: Duration) -> Nanos {
        if time.is_zero() { 0 } else { self.now + time.as_nanos() }
    }

    /// Whether a pause with this end still holds. For pauses, time stops at the close.
    fn lasts(&self, end: Nanos) -> bool {
        end > self.closed_at.unwrap_or(self.now)
    }
}
