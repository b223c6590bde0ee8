//! Starting a run, and ending it.

use std::sync::Arc;
use std::time::Duration;

use super::keys::KeyData;
use super::phase::{NextRun, Phase};
use super::ready::GroupChange;
use super::rules::{Ending, OutcomeKind, Plan, RunFacts, judge, plan_ending};
use super::runs::{RunId, RunRecord};
use super::store::Id;
use super::transition::Cause;
use super::{Stage, State};
use crate::failure::{Failure, Verdict};
use crate::time::{Now, Time};
use crate::util::limits::KEYS_PER_LOCK;

/// A run as its taker sees it.
pub(crate) struct Started<T> {
    pub run: RunId,
    pub key: T,
    pub retries: u32,
    pub priority: i32,
    /// How long the key was due, if the queue times that.
    pub waited: Option<Duration>,
    /// How many runs had been interrupted before this one began.
    pub interruptions: u64,
}

/// What a pool knows about a run that failed.
pub(crate) struct Failed<'a> {
    pub failure: &'a Arc<Failure>,
    /// Whether the error is `Stopped`.
    pub is_stopped: bool,
    pub has_retries_left: bool,
}

pub(crate) struct Judgement {
    pub outcome: OutcomeKind,
    /// Whether an interruption excuses the failure. The key may have been removed as well.
    pub is_excused: bool,
    /// The time since the hand-out, which may be a few milliseconds too long.
    pub running_for: Duration,
}

impl<K> State<K> {
    /// Whether [`start`](Self::start) would hand out a key.
    pub fn can_start(&self) -> bool {
        self.ready.can_start() && self.stage != Stage::Halted
    }

    /// Hands out up to `most` keys, as `copy` copies them, and returns how many. Together they take
    /// one token of the run rate.
    #[inline]
    pub fn start<T>(
        &mut self,
        most: usize,
        copy: impl Fn(&K) -> T,
        mut receive: impl FnMut(Started<T>),
        now: &Now<'_>,
    ) -> usize {
        self.ready.catch_up(now);
        if !self.can_start() {
            return 0;
        }
        // Only `running_for` needs this, unless runs are timed, and it may be a little too long.
        let since = if self.meter.is_timing() { now.get() } else { now.coarse() };
        let mut count = 0;
        while count < most {
            let Some(id) = self.ready.next_key(self.meter.runs_started()) else { break };
            let key = copy(&self.keys[id].key);
            receive(self.hand_out(id, key, since, now));
            count += 1;
        }
        self.ready.spend_run_token(now);
        count
    }

    #[inline(always)]
    fn hand_out<T>(&mut self, id: Id, key: T, since: Time, now: &Now<'_>) -> Started<T> {
        let KeyData { priority, retries } = self.keys.data(id);
        let run = self.runs.begin(RunRecord {
            key: id,
            number: self.meter.runs_started(),
            since,
            priority,
            retry_priority: priority,
            ..RunRecord::default()
        });
        self.transition(id, Phase::Ready, Phase::Running(NextRun::NotAsked), Cause::Start, now);
        let (waited, interruptions) = (self.meter.waited(id, now), self.interruptions());
        Started { run, key, retries, priority, waited, interruptions }
    }

    /// Judges a failed run ahead of its [`finish`](Self::finish), so that a pool can tell its hooks
    /// while the key is still running.
    pub fn judge_ahead(&mut self, run: RunId, failed: &Failed<'_>, now: &Now<'_>) -> Judgement {
        let Failed { failure, is_stopped, has_retries_left } = *failed;
        let record = &self.runs[run];
        let facts = RunFacts { is_stopped, has_retries_left, ..self.facts_of(record) };
        let (id, running_for) = (record.key, now.get().since(record.since));
        let outcome = judge(failure.verdict, &facts);
        self.runs[run].judged = Some(outcome);
        if outcome.is_given_up() {
            self.tickets.keep_failure(self.keys.key_ref(id), failure);
        }
        let is_excused = outcome == OutcomeKind::Interrupted;
        Judgement { outcome: outcome.or_removed(&facts), is_excused, running_for }
    }

    /// Ends runs, one after another.
    #[inline(always)]
    pub fn finish(&mut self, runs: impl IntoIterator<Item = (RunId, Ending)>, now: &Now<'_>) {
        let mut is_behind = false;
        for (run, ending) in runs {
            // A request without a delay is due in the step that makes it. But if many others are
            // overdue it comes after them, and one hold does only one share of those.
            if self.finish_one(run, &ending, now).has_zero_delay() && !is_behind {
                is_behind = self.expire(KEYS_PER_LOCK, now);
            }
        }
    }

    #[inline(always)]
    fn finish_one(&mut self, run: RunId, ending: &Ending, now: &Now<'_>) -> Plan {
        let record = self.runs.end(run);
        let (id, mut facts) = (record.key, self.facts_of(&record));
        if facts.strict_backoff {
            facts.requested_in = self.timers.soonest(id).map(|request| request.at.since(now.get()));
            facts.rescheduled_in = record.rescheduled.as_ref().map(|at| at.since(now.get()));
        }
        let outcome = record.judged.unwrap_or_else(|| judge(ending.verdict, &facts));
        let plan = plan_ending(ending, outcome, &facts);

        if !matches!(plan, Plan::Leave) {
            self.keys.edit_data(id, |data| {
                data.retries = if outcome.is_final() { 0 } else { data.retries };
                // A run that is wanted again for its own sake keeps its priority.
                if ending.verdict != Verdict::Done && !outcome.is_given_up() {
                    data.priority = data.priority.max(record.retry_priority);
                }
            });
        }
        if let Some(gap) = self.settings.cooldown.filter(|_| !facts.is_closed) {
            self.timers.begin_cooldown(id, now.get() + gap);
        }
        if let Verdict::PostponeGroup(time) = ending.verdict {
            match self.keys.group(id) {
                Some(group) => self.change_group(group, GroupChange::Pause(Some(time)), now),
                None => self.pause(Some(time), now),
            }
        }
        let cause = Cause::End(outcome.or_removed(&facts), record.since);
        self.carry_out(id, Phase::Running(facts.next_run), plan, cause, now);
        plan
    }

    /// What the state knows about a run. That is all there is to know about a `Task`.
    fn facts_of(&self, record: &RunRecord) -> RunFacts {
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
            rescheduled_in: None,
        }
    }
}
