//! What `retry_group` does to a group, or to a queue without groups.

use super::judging::{End, Fate};
use super::pacing::backoff;
use super::{FOREVER, Nanos, Reference, SECOND};
use crate::reach::Rule;
use crate::script::{GroupName, Key, Verdict};

const PROBE: Nanos = 30 * SECOND;
const HOUR: Nanos = 3600 * SECOND;

#[derive(Default)]
pub struct Breaker {
    pub streak: u32,
    pub paused_until: Nanos,
    /// When the group last had a ready or a running key.
    pub busy_at: Nanos,
    /// The hand-out that failed last, and how many had begun by then.
    last_failure: Option<(u64, u64)>,
    /// The hand-out that tries the host, and when it began.
    probe: Option<(u64, Nanos)>,
}

impl Breaker {
    /// Until when the probe holds the other keys back.
    pub fn probe_end(&self) -> Nanos {
        self.probe.map_or(0, |(_, began)| began + PROBE)
    }

    pub fn run_ended(&mut self, handout: u64, has_host_answered: bool) {
        self.probe = self.probe.filter(|&(probe, _)| probe != handout);
        if has_host_answered && self.is_fresh(handout) {
            self.reset();
        }
    }

    pub fn reset(&mut self) {
        (self.streak, self.paused_until, self.probe) = (0, 0, None);
    }

    /// Whether a hand-out began after the last failure.
    fn is_fresh(&self, handout: u64) -> bool {
        self.last_failure.is_none_or(|(_, begun)| handout >= begun)
    }
}

impl Reference {
    /// Makes the hand-out that is being made the probe, if the key's host is in doubt.
    pub(super) fn begin_probe(&mut self, key: Key) {
        let name = self.group_of(key);
        let breaker = &mut self.groups[name as usize].breaker;
        if breaker.streak > 0 {
            let hung = breaker.probe.replace((self.handouts, self.now));
            let is_second = hung.is_some_and(|(hung, _)| hung != self.handouts);
            self.reached.note_if(is_second, Rule::SecondProbe);
        }
    }

    /// Returns how long the streak was before this hand-out failed, unless its news is old.
    pub(super) fn host_failed(&mut self, key: Key) -> Option<u32> {
        let (name, handout) = (self.group_of(key), self.run_of(key).number.0);
        let breaker = &mut self.groups[name as usize].breaker;
        if breaker.is_fresh(handout) {
            let end = self.now + backoff(self.settings.backoff, breaker.streak).as_nanos();
            breaker.paused_until = if self.frozen_at.is_some() { FOREVER } else { end };
            (breaker.last_failure, breaker.probe) = (Some((handout, self.handouts)), None);
            breaker.streak += 1;
        }
        let is_own = breaker.last_failure.is_some_and(|(failed, _)| failed == handout);
        let streak = is_own.then(|| breaker.streak - 1);
        self.review(name);
        streak
    }

    /// Gives up those of a group's keys that were ready when its probe failed, and returns them.
    pub(super) fn give_up_with_probe(&mut self, name: GroupName, was_ready: &[Key]) -> Vec<Key> {
        if self.is_closed() {
            return Vec::new();
        }
        let mut ends = Vec::new();
        // Their order is unspecified. The queue goes by priority, unless a newer key is in the way.
        let next = |this: &Self| {
            let heads =
                [this.ready.next_in_turn(|other| other == name), this.ready.oldest_head(name)];
            heads.into_iter().flatten().find(|key| was_ready.contains(key))
        };
        while let Some(key) = next(self) {
            self.hand_out(key, ends.len(), false);
            ends.push(End {
                fate: Fate::GivenUp,
                by_pool: true,
                ..End::new(key, Verdict::RetryGroup)
            });
            self.reached.note(Rule::GivenUpWithProbe);
        }
        let mut left = self.ready.oldest_first().iter();
        assert!(!left.any(|key| self.group_of(*key) == name && was_ready.contains(key)));
        self.handouts += 1;
        self.end_all(&ends);
        ends.into_iter().map(|end| end.key).collect()
    }

    /// At a close with no drain. The groups start again in the order in which their pauses would have ended.
    pub(super) fn end_breaker_pauses(&mut self) {
        for group in &mut self.groups {
            group.breaker.paused_until = group.breaker.paused_until.min(self.now);
        }
        let mut timers = self.group_timers.clone();
        timers.sort_by_key(|&(at, _)| at);
        timers.into_iter().for_each(|(_, name)| self.review(name));
    }

    /// Call this whenever the time has moved, before anything else happens.
    pub(super) fn end_unused_streaks(&mut self) {
        for name in 0..self.settings.group_count() {
            if self.groups[name as usize].breaker.streak == 0 {
                continue;
            }
            let pause_end = self.own_pause_end(name);
            let group = &mut self.groups[name as usize];
            if group.running > 0 || self.ready.has_key_of(name) {
                group.breaker.busy_at = self.now;
            }
            let is_silent = self.now.saturating_sub(group.breaker.busy_at.max(pause_end)) >= HOUR;
            if is_silent || (group.keys == 0 && pause_end <= self.now) {
                self.reached.note_if(group.keys > 0, Rule::StreakEndsAfterAnHour);
                group.breaker.reset();
            }
        }
    }
}
