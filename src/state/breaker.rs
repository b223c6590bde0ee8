//! What `retry_group` does to a group, or to a queue without groups. A `Gate` keeps the streak.

use super::State;
use super::ready::{GateChange, Streak};
use super::rules::{Ending, OutcomeKind};
use super::runs::{RunId, RunRecord};
use crate::failure::Verdict;
use crate::time::Now;

impl<K> State<K> {
    /// How many times in a row the group of a run has failed, which decides its next pause.
    pub fn group_failures(&self, run: RunId) -> u32 {
        self.streak_of(&self.runs[run]).failures
    }

    /// Whether a run that says `retry_group` is its key's last, because the group has used up the
    /// retries of all the keys that it held when its streak began.
    pub(super) fn has_group_used_up(&self, run: RunId, max_retries: u32) -> bool {
        let record = &self.runs[run];
        let streak = self.streak_of(record);
        streak.failures >= max_retries.max(1)
            && record.number >= streak.first_fresh_run
            && self.keys.streak_joined(record.key) != streak.id
    }

    /// Tells the groups of the runs that say `retry_group`, before any of these runs is finished.
    ///
    /// Of a group's runs in one batch, the first to be told decides. So the failures that pause the group
    /// go first, and its other keys' successes come too late to end the streak.
    pub(super) fn tell_groups_of_failures(&mut self, runs: &[(RunId, Ending)], now: &Now<'_>) {
        let failed = runs.iter().filter(|(_, ending)| ending.verdict == Verdict::RetryGroup);
        let (without_pause, with_pause): (Vec<&_>, Vec<&_>) =
            failed.partition(|(run, _)| self.runs[*run].is_given_up_with_group);
        for (run, ending) in with_pause.into_iter().chain(without_pause) {
            let record = &self.runs[*run];
            if record.outcome(ending.verdict, &self.facts_of(record)) != OutcomeKind::Interrupted {
                let change = GateChange::HostFailed {
                    run: record.number,
                    pause: (!record.is_given_up_with_group).then_some(ending.group_backoff),
                    runs_started: self.meter.runs_started(),
                };
                self.change_gate(self.keys.group(record.key), change, now);
            }
        }
    }

    #[inline]
    pub(super) fn streak_of(&self, record: &RunRecord) -> Streak {
        self.ready.streak(self.keys.group(record.key))
    }
}
