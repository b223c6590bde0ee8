//! Limits, rates and pauses.

use std::time::Duration;

use super::breaker::Breaker;
use super::pacing::Bucket;
use super::{FOREVER, Nanos, Reference};
use crate::reach::Rule;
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
    /// The end of what `postpone_group` asked for, which `resume` leaves.
    postponed_until: Nanos,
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
            postponed_until: 0,
            was_paused: false,
            was_held_back: false,
        }
    }

    pub fn is_full(&self) -> bool {
        self.keys >= self.capacity
    }

    fn pause_end(&self) -> Nanos {
        self.paused_until.max(self.postponed_until).max(self.breaker.paused_until)
    }
}

impl Reference {
    pub fn is_paused(&self) -> bool {
        self.lasts(if self.has_groups() { self.paused_until } else { self.own_pause_end(0) })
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
                self.resume_group(0);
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
            GroupStep::Resume => self.resume_group(group),
        }
        self.settle();
    }

    pub(super) fn postpone_group(&mut self, name: GroupName, time: Duration) {
        let end = self.end_of_pause(time);
        self.edit_group(name, |group| group.postponed_until = group.postponed_until.max(end));
    }

    /// When the pauses of a group are over. In a queue without groups, the queue's own is one of them.
    pub(super) fn own_pause_end(&self, name: GroupName) -> Nanos {
        let of_queue = if self.has_groups() { 0 } else { self.paused_until };
        let end = self.groups[name as usize].pause_end().max(of_queue);
        if self.frozen_at.is_some_and(|frozen_at| end > frozen_at) { FOREVER } else { end }
    }

    pub(super) fn is_under_pause(&self, key: Key) -> bool {
        self.is_paused() || self.is_group_paused(self.group_of(key))
    }

    /// For a closed queue, where `resume` does nothing.
    pub(super) fn is_paused_for_good(&self, key: Key) -> bool {
        self.paused_until.max(self.own_pause_end(self.group_of(key))) == FOREVER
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
        let (is_open, has_groups) = (self.frozen_at.is_none(), self.has_groups());
        let group = &mut self.groups[name as usize];
        let token_at = group.bucket.as_ref().map_or(now, |bucket| bucket.token_at(now));
        let opens_at = if has_groups { token_at.max(group.breaker.probe_end()) } else { token_at };
        let is_held_back = is_paused || opens_at > now || group.handouts >= group.max_running;
        if group.running > 0 {
            group.breaker.busy_at = now;
        }
        match (group.was_paused, is_paused) {
            (false, true) => self.waiting.pause(name),
            (true, false) => self.waiting.resume(name, now),
            _ => {}
        }
        if group.was_held_back && !is_held_back {
            self.ready.end_turn_after(name, 0);
        }
        (group.was_paused, group.was_held_back) = (is_paused, is_held_back);

        let timer = if is_paused {
            (group.keys > 0 && is_open).then_some((group.pause_end(), name))
        } else {
            (opens_at > now && self.ready.has_key_of(name)).then_some((opens_at, name))
        };
        if timer.is_none_or(|timer| !self.group_timers.contains(&timer)) {
            self.group_timers.retain(|&(_, other)| other != name);
            self.group_timers.extend(timer);
        }
    }

    fn resume_group(&mut self, name: GroupName) {
        let is_postponed = self.groups[name as usize].postponed_until > self.now;
        self.reached.note_if(is_postponed, Rule::ResumeLeavesPostponement);
        self.edit_group(name, |group| {
            group.paused_until = 0;
            group.breaker.reset();
        });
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

    /// Whether a pause with this end still holds. For pauses, time stops at the close, or after its drain.
    fn lasts(&self, end: Nanos) -> bool {
        end > self.frozen_at.unwrap_or(self.now)
    }
}
