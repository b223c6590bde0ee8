//! What `retry_group` does to a group, or to a queue without groups.

use super::pacing::backoff;
use super::{FOREVER, Nanos, Reference};
use crate::script::{GroupName, Key};

#[derive(Default)]
pub struct Breaker {
    pub streak: u32,
    pub paused_until: Nanos,
    /// How many runs had started at its last failure.
    runs_before: u64,
}

impl Reference {
    pub(super) fn breaker_of(&self, key: Key) -> &Breaker {
        &self.groups[self.group_of(key) as usize].breaker
    }

    /// Whether the group's streak has used up the retries of this running key.
    pub(super) fn is_given_up_with_group(&self, key: Key, max_retries: u32) -> bool {
        let streak = self.breaker_of(key).streak;
        streak > 0 && streak >= max_retries && self.is_fresh(key) && self.held[&key].predates_streak
    }

    pub(super) fn host_failed(&mut self, key: Key, pauses: bool) {
        if !self.is_fresh(key) {
            return;
        }
        let (name, streak) = (self.group_of(key), self.breaker_of(key).streak);
        if streak == 0 {
            let count = self.settings.group_count();
            let of_group = self.held.iter_mut().filter(|(other, _)| *other % count == name);
            of_group.for_each(|(_, held)| held.predates_streak = true);
        }
        let end = self.now + backoff(self.settings.backoff, streak).as_nanos();
        let (end, runs) = (if self.is_closed() { FOREVER } else { end }, self.totals.started);
        self.edit_group(name, |group| {
            group.breaker.runs_before = runs;
            if pauses {
                (group.breaker.streak, group.breaker.paused_until) = (streak + 1, end);
            }
        });
    }

    pub(super) fn host_answered(&mut self, key: Key) {
        if self.is_fresh(key) {
            let name = self.group_of(key);
            self.groups[name as usize].breaker.streak = 0;
        }
    }

    pub(super) fn reset_breaker(&mut self, name: GroupName) {
        let breaker = &mut self.groups[name as usize].breaker;
        (breaker.streak, breaker.paused_until) = (0, 0);
    }

    /// At a close. The groups start again in the order in which their pauses would have ended.
    pub(super) fn end_breaker_pauses(&mut self) {
        self.groups.iter_mut().for_each(|group| group.breaker.paused_until = 0);
        let mut timers = self.group_timers.clone();
        timers.sort_by_key(|&(at, _)| at);
        timers.into_iter().for_each(|(_, name)| self.review(name));
    }

    pub(super) fn end_unused_streaks(&mut self) {
        for name in 0..self.settings.group_count() {
            let is_paused =
                if self.has_groups() { self.is_group_paused(name) } else { self.is_paused() };
            if self.groups[name as usize].keys == 0 && !is_paused {
                self.reset_breaker(name);
            }
        }
    }

    /// Whether the key's run began after its group's last failure.
    fn is_fresh(&self, key: Key) -> bool {
        let run = self.held[&key].run.as_ref().expect("the key is running");
        run.number >= self.breaker_of(key).runs_before
    }
}
