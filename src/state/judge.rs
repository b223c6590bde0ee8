//! What is to become of a key whose run has failed.
//!
//! This is decided ahead of the run's end, so that a pool can tell its hooks while the key is still running.

use std::time::Duration;

use super::State;
use super::key::{NextRun, Phase};
use super::runs::{Doom, HandoutId, OutcomeKind, RunId, RunResult};
use super::schedule::RetryKind;
use super::stage::Stage;
use super::store::Id;
use crate::failure::Verdict;
use crate::time::{Now, Time};

/// After so many failed halves in a row, the sink is taken to be down, and not the keys to be bad.
const MOST_FAILED_HALVES: u32 = 32;

/// A batch that has had so many retries is not just unlucky, so a drain halves it rather than leave it.
const RETRIES_BEFORE_DRAIN_HALVES: u32 = 3;

/// How much a taker forgives. The default is a `Task`, which has no limit.
#[derive(Clone, Copy, Default)]
pub(crate) struct RetryPolicy {
    pub max_retries: Option<u32>,
    /// Whether a streak of `retry_group` that reaches `max_retries` gives keys up.
    pub gives_up_groups: bool,
    /// How many failures of a key in a row may be put down to a worker's state.
    pub free_retries: u32,
    pub halving: Halving,
}

/// Whether the failure of a whole batch halves it.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Halving {
    #[default]
    Never,
    /// If a key has had so many retries.
    After(u32),
    Always,
}

impl<K> State<K> {
    /// How many times in a row the group of a run has failed, which decides its next pause.
    pub fn group_failures(&self, run: RunId) -> u32 {
        let gate = self.ready.gate_of(self.keys.group(self.runs.key_of(run)));
        gate.map_or(0, |gate| gate.breaker.failures())
    }

    /// The time since a hand-out, which may be a few milliseconds too long.
    pub fn running_for(&self, handout: HandoutId, now: &Now<'_>) -> Duration {
        now.get().since(self.runs[handout].since)
    }

    /// Tells most hand-outs of other keys from this one.
    pub fn hash_of_first_key(&self, handout: HandoutId) -> u32 {
        self.keys[self.runs[handout].key(0)].hash
    }

    /// Sets the outcome of each result. It tells the breaker at once, so that of workers which fail together,
    /// exactly one begins the streak.
    pub fn judge(
        &mut self,
        handout: HandoutId,
        results: &mut [RunResult<K>],
        policy: &RetryPolicy,
        now: &Now<'_>,
    ) {
        for result in results.iter_mut().filter(|result| result.verdict != Verdict::Done) {
            self.judge_one(handout, result, policy, now);
        }
        if self.halves(handout, results, policy.halving, now) {
            for result in results.iter_mut().filter(|result| result.is_shared) {
                let note = self.runs.read_note(self.runs[handout].key(result.index));
                let is_over = result.outcome == OutcomeKind::Interrupted
                    || note.is_some_and(|note| note.was_removed);
                result.outcome =
                    if is_over { OutcomeKind::Interrupted } else { OutcomeKind::Halved };
            }
        }
    }

    fn judge_one(
        &mut self,
        handout: HandoutId,
        result: &mut RunResult<K>,
        policy: &RetryPolicy,
        now: &Now<'_>,
    ) {
        let id = self.runs[handout].key(result.index);
        let note = self.runs.read_note(id).unwrap_or_default();
        result.is_removed = self.keys.phase(id) == Phase::Running(NextRun::Removed);
        let is_excused = (note.was_removed && !result.is_removed)
            || (note.is_interrupted
                && (result.stopped_by.is_some() || !self.settings.strict_backoff));
        result.outcome = match result.verdict {
            Verdict::GiveUp => OutcomeKind::Permanent,
            Verdict::Postpone(_) | Verdict::PostponeGroup(_) => OutcomeKind::Postponed,
            verdict if is_excused && verdict.is_plain_failure() => OutcomeKind::Interrupted,
            _ => {
                let kind = self.retry_kind(handout, id, result, policy, now);
                // A key that was taken away from this run is not this run's to give up.
                result.retry_kind = if note.was_removed { RetryKind::Free } else { kind };
                let is_past_limit = result.retry_kind == RetryKind::PastLimit;
                match self.stage() {
                    Stage::Open if is_past_limit => OutcomeKind::RetriesUsedUp,
                    Stage::Open => OutcomeKind::Retrying,
                    Stage::Draining
                        if !is_past_limit
                            && self.closing.drain_waits_for(now.get() + result.delay, now) =>
                    {
                        OutcomeKind::Retrying
                    }
                    _ => OutcomeKind::Unfinished,
                }
            }
        };
    }

    fn retry_kind(
        &mut self,
        handout: HandoutId,
        id: Id,
        result: &mut RunResult<K>,
        policy: &RetryPolicy,
        now: &Now<'_>,
    ) -> RetryKind {
        let has_reached_limit = |count| policy.max_retries.is_some_and(|limit| count >= limit);
        if result.verdict == Verdict::RetryGroup {
            // Only the failure that begins a streak is the key's own.
            match self.fail_group(handout, id, result.group_pause, now) {
                Some(0) => {}
                Some(streak) if policy.gives_up_groups && has_reached_limit(streak) => {
                    result.doom =
                        Some(Doom { group: self.keys.group(id), age: self.ready.order.next_age() });
                    return RetryKind::PastLimit;
                }
                _ => return RetryKind::Free,
            }
        }
        if result.is_state_fault && self.keys.history(id).free_retries < policy.free_retries {
            RetryKind::Free
        } else if has_reached_limit(result.retries) {
            RetryKind::PastLimit
        } else {
            RetryKind::Counted
        }
    }

    /// Pauses the group of a key, and returns how many of its failures in a row came before, unless the
    /// hand-out began before the last of them.
    fn fail_group(
        &mut self,
        handout: HandoutId,
        id: Id,
        pause: Duration,
        now: &Now<'_>,
    ) -> Option<u32> {
        let until = if self.stage() > Stage::Draining { Time::NEVER } else { now.get() + pause };
        let (number, next, mut streak) = (self.runs[handout].number, self.runs.handouts, None);
        self.change_gate(self.keys.group(id), now, |gate| {
            streak = gate.breaker.fail(number, next, until)
        });
        streak
    }

    /// Counts a half that has failed, and returns whether its keys, or those of a whole batch, are halved.
    fn halves(
        &mut self,
        handout: HandoutId,
        results: &[RunResult<K>],
        halving: Halving,
        now: &Now<'_>,
    ) -> bool {
        let record = &self.runs[handout];
        let sink = self.keys.group(record.key(0)).filter(|_| record.counted == 1);
        if halving != Halving::Never && self.keys.history(record.key(0)).largest_batch.is_some() {
            *self.failed_halves.entry(sink).or_default() += 1;
        }
        let is_sink_down =
            self.failed_halves.get(&sink).is_some_and(|&count| count >= MOST_FAILED_HALVES);
        let counts = |result: &&RunResult<K>| {
            result.is_shared
                && result.retry_kind != RetryKind::Free
                && result.outcome != OutcomeKind::Interrupted
        };
        let is_left = |result: &RunResult<K>| {
            (result.outcome, result.verdict) == (OutcomeKind::Unfinished, Verdict::Retry)
                && result.retries >= RETRIES_BEFORE_DRAIN_HALVES
        };
        let shared = || results.iter().filter(counts);
        match halving {
            _ if record.len() == 1 => false,
            Halving::Never => false,
            Halving::After(_) if is_sink_down => false,
            Halving::After(limit) => {
                shared().any(|result| result.retries >= limit)
                    || (shared().any(is_left) && self.closing.spend_time_on(record.len(), now))
            }
            Halving::Always => true,
        }
    }
}
