//! Ending runs.

use std::sync::Arc;
use std::time::Duration;

use super::State;
use super::phase::{NextRun, Phase};
use super::ready::GateChange;
use super::rules::{
    DelayReason, Ending, OutcomeKind, Plan, RunFacts, has_host_answered, judge, plan_ending,
    repeats,
};
use super::runs::{RunId, RunRecord};
use super::transition::Cause;
use crate::failure::{Failure, Verdict};
use crate::time::Now;
use crate::util::limits::KEYS_PER_LOCK;

/// What a pool knows about a run that failed.
pub(crate) struct Failed<'a> {
    pub failure: &'a Arc<Failure>,
    /// Whether the error is `Stopped`.
    pub is_stopped: bool,
    /// Whether it is the fault of the worker's state, and so does not count against the key.
    pub is_free: bool,
    /// The key's retry count when the run began.
    pub retries: u32,
    pub max_retries: Option<u32>,
}

pub(crate) struct Judgement {
    pub outcome: OutcomeKind,
    /// Whether an interruption excuses the failure. The key may have been removed as well.
    pub is_excused: bool,
    /// Whether the retries that are used up are those of the key's group.
    pub is_given_up_with_group: bool,
    /// The time since the hand-out, which may be a few milliseconds too long.
    pub running_for: Duration,
}

impl<K> State<K> {
    /// Judges a failed run ahead of its [`finish`](Self::finish), so that a pool can tell its hooks
    /// while the key is still running.
    pub fn judge_ahead(&mut self, run: RunId, failed: &Failed<'_>, now: &Now<'_>) -> Judgement {
        let (verdict, limit) =
            (failed.failure.verdict, failed.max_retries.filter(|_| !failed.is_free));
        let has_group_used_up = verdict == Verdict::RetryGroup
            && limit.is_some_and(|limit| self.has_group_used_up(run, limit));
        let facts = RunFacts {
            is_stopped: failed.is_stopped,
            has_retries_left: limit.is_none_or(|limit| failed.retries < limit)
                && !has_group_used_up,
            ..self.facts_of(&self.runs[run])
        };
        let (outcome, record) = (judge(verdict, &facts), &mut self.runs[run]);
        record.judged = Some(outcome);
        record.is_given_up_with_group = has_group_used_up && outcome.is_given_up();
        if outcome.is_given_up() {
            self.tickets.keep_failure(self.keys.key_ref(record.key), failed.failure);
        }
        Judgement {
            outcome: outcome.or_removed(&facts),
            is_excused: outcome == OutcomeKind::Interrupted,
            is_given_up_with_group: record.is_given_up_with_group,
            running_for: now.get().since(record.since),
        }
    }

    /// Ends the runs of one hand-out, one after another.
    #[inline(always)]
    pub fn finish(&mut self, runs: &[(RunId, Ending)], now: &Now<'_>) {
        if runs.iter().any(|(_, ending)| ending.verdict == Verdict::RetryGroup) {
            self.tell_groups_of_failures(runs, now);
        }
        let mut is_behind = false;
        for (run, ending) in runs {
            let plan = self.finish_one(*run, ending, now);
            // A request without a delay is due in the step that makes it. But if many others are
            // overdue it comes after them, and one hold does only one share of those.
            if !is_behind
                && (plan.has_zero_delay() || ending.repeat_at.is_some_and(|at| at <= now.get()))
            {
                is_behind = self.expire(KEYS_PER_LOCK, now);
            }
        }
    }

    #[inline(always)]
    fn finish_one(&mut self, run: RunId, ending: &Ending, now: &Now<'_>) -> Plan {
        let record = self.runs.end(run);
        let (id, mut facts) = (record.key, self.facts_of(&record));
        let outcome = record.outcome(ending.verdict, &facts);
        // A repeat is a timer that was set during the run, and meets the verdict like any other.
        let repeat_at = ending.repeat_at.filter(|_| repeats(outcome, &facts));
        if let Some(at) = repeat_at.filter(|_| facts.next_run != NextRun::Due) {
            let timer = Plan::Wait(DelayReason::Timer, at.since(now.get()));
            self.apply(id, timer, Cause::Time, now);
            facts.next_run = NextRun::Later;
        }
        if facts.strict_backoff {
            facts.requested_in = self.timers.soonest(id).map(|request| request.at.since(now.get()));
            facts.rescheduled_for = record.rescheduled.as_deref().copied();
            facts.is_reschedule_due = facts.rescheduled_for.is_some_and(|at| at <= now.get());
        }
        let plan = plan_ending(ending, outcome, &facts);

        if !matches!(plan, Plan::Leave) {
            // A run that is wanted again for its own sake keeps its priority.
            let is_over = ending.verdict == Verdict::Done || outcome.is_given_up();
            let least =
                if is_over && repeat_at.is_none() { i32::MIN } else { record.retry_priority };
            self.keys.edit_data(id, |data| {
                data.retries = if outcome.is_final() { 0 } else { data.retries };
                data.priority = data.priority.max(least);
            });
        }
        if let Some(gap) = self.settings.cooldown.filter(|_| !facts.is_closed) {
            self.timers.begin_cooldown(id, now.get() + gap);
        }
        if let Verdict::PostponeGroup(time) = ending.verdict {
            self.change_gate(self.keys.group(id), GateChange::Pause(Some(time)), now);
        }
        if self.streak_of(&record).failures > 0 && has_host_answered(ending, outcome) {
            let answered = GateChange::HostAnswered { run: record.number };
            self.change_gate(self.keys.group(id), answered, now);
        }
        let cause = Cause::End(outcome.or_removed(&facts), record.since, record.share);
        self.carry_out(id, Phase::Running(facts.next_run), plan, cause, now);
        if ending.is_free && plan.is_retry() {
            self.timers.make_retry_free(id);
        }
        plan
    }

    /// What the state knows about a run. That is all there is to know about a `Task`.
    pub(super) fn facts_of(&self, record: &RunRecord) -> RunFacts {
        let Phase::Running(next_run) = self.keys.phase(record.key) else {
            unreachable!("the key of a run is running")
        };
        RunFacts {
            next_run,
            is_interrupted: record.is_interrupted,
            is_replaced: record.is_cancelled && next_run != NextRun::Removed,
            is_closed: self.is_closed(),
            strict_backoff: self.settings.strict_backoff,
            is_stopped: false,
            has_retries_left: true,
            requested_in: None,
            rescheduled_for: None,
            is_reschedule_due: false,
        }
    }
}
