//! The circuit breaker of `retry_group`.
//!
//! A failure pauses the group, and begins a *streak*. After each pause one hand-out, the *probe*, tries the
//! host while the other keys wait. Any answer from the host ends the streak.
//!
//! Hand-outs are given by their numbers, which count the hand-outs before them.

use std::time::Duration;

use crate::state::key::Tally;
use crate::time::Time;

/// A probe that hangs holds the others back for no longer than this.
const LONGEST_PROBE: Duration = Duration::from_secs(30);

/// A streak says nothing about a host that nobody has tried for so long.
const LONGEST_SILENCE: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub(crate) struct Breaker {
    /// The length of the streak.
    failures: u32,
    pub paused_until: Time,
    /// The hand-out that failed last. Each key of that batch shares the one failure.
    last_failed: Option<u64>,
    /// Earlier hand-outs began before that failure, and so say nothing new.
    first_fresh: u64,
    /// The probe that is running, and when it stops holding the others back.
    probe: Option<(u64, Time)>,
    /// Since when the group has had no ready or running key.
    silent_since: Option<Time>,
}

impl Breaker {
    pub fn failures(&self) -> u32 {
        self.failures
    }

    /// Until when the probe holds the other keys back.
    pub fn probe_ends_at(&self) -> Time {
        self.probe.map_or(Time::ZERO, |(_, end)| end)
    }

    pub fn begin_probe(&mut self, handout: u64, now: Time) {
        self.probe = Some((handout, now + LONGEST_PROBE));
    }

    /// Notes that a hand-out found the host down, and returns how many failures in a row came before.
    /// It returns `None` if the hand-out is stale, so that workers which fail together count once.
    pub fn fail(&mut self, handout: u64, next_handout: u64, pause_until: Time) -> Option<u32> {
        if handout >= self.first_fresh {
            (self.last_failed, self.first_fresh, self.probe) = (Some(handout), next_handout, None);
            self.failures = self.failures.saturating_add(1);
            self.paused_until = pause_until;
        }
        (self.last_failed == Some(handout)).then(|| self.failures - 1)
    }

    pub fn run_ended(&mut self, handout: u64, has_host_answered: bool) {
        self.probe.take_if(|(probe, _)| *probe == handout);
        if has_host_answered && handout >= self.first_fresh {
            self.end_streak();
        }
    }

    pub fn end_streak(&mut self) {
        *self = Self { first_fresh: self.first_fresh, ..Self::default() };
    }

    /// Whether the streak is over with no answer: the group has no keys and no pause, or was long silent.
    pub(super) fn has_lapsed(&self, keys: Tally, pause_end: Time, now: Time) -> bool {
        let is_long = |since: Time| since.max(pause_end) + LONGEST_SILENCE <= now;
        (keys.held == 0 && pause_end <= now) || self.silent_since.is_some_and(is_long)
    }

    /// Call this after each change of the group, and when its pause ends.
    pub(super) fn review(&mut self, keys: Tally, pause_end: Time, now: Time) {
        if self.has_lapsed(keys, pause_end, now) {
            self.end_streak();
        }
        let is_silent = self.failures > 0 && keys.ready + keys.running == 0;
        self.silent_since = is_silent.then(|| self.silent_since.unwrap_or(now));
    }
}
