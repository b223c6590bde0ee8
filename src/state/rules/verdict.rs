//! What a verdict does, for a `Task`, a key of a pool and a key of a batch alike.

use std::time::Duration;

use super::{DelayReason, Plan};
use crate::failure::Verdict;
use crate::state::phase::NextRun;
use crate::time::Time;

/// How a run ends.
#[derive(Clone, Copy)]
pub(crate) struct Ending {
    pub verdict: Verdict,
    /// The backoff is user code, so it is asked before the lock is taken. For a retry this is the
    /// delay of that retry. For a key that is given up, it is the first delay.
    pub backoff: Duration,
    /// For `retry_group`, how long the group is to pause.
    pub group_backoff: Duration,
    /// The time that `repeat_every` asked for.
    pub repeat_at: Option<Time>,
    /// Whether the error is `Stopped`.
    pub is_stopped: bool,
    /// Whether the failure is the fault of the worker's state, so that its retry does not count.
    pub is_free: bool,
}

impl Ending {
    /// For a verdict that needs no backoff.
    pub fn of(verdict: Verdict) -> Self {
        Self {
            verdict,
            backoff: Duration::ZERO,
            group_backoff: Duration::ZERO,
            repeat_at: None,
            is_stopped: false,
            is_free: false,
        }
    }
}

/// How a run counts. A hook sees it as an `Outcome`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum OutcomeKind {
    Succeeded,
    Permanent,
    Removed,
    Postponed,
    Interrupted,
    Unfinished,
    RetriesUsedUp,
    Retrying,
}

impl OutcomeKind {
    pub fn is_given_up(self) -> bool {
        matches!(self, Self::Permanent | Self::RetriesUsedUp)
    }

    /// Whether the run has settled what it was asked for, so that the retry count starts again.
    pub fn is_final(self) -> bool {
        self == Self::Succeeded || self.is_given_up()
    }

    /// A removal comes on top of a judgement, because it can happen or be undone while hooks run.
    pub(in crate::state) fn or_removed(self, facts: &RunFacts) -> Self {
        if facts.next_run == NextRun::Removed && !self.is_final() { Self::Removed } else { self }
    }
}

/// What is known about a run that is ending.
pub(in crate::state) struct RunFacts {
    pub next_run: NextRun,
    pub is_interrupted: bool,
    /// Whether its key was cancelled and added again. A failure of this run is not that new key's.
    pub is_replaced: bool,
    pub is_closed: bool,
    pub strict_backoff: bool,
    /// Whether the error is `Stopped`. Only a pool knows this and the next.
    pub is_stopped: bool,
    pub has_retries_left: bool,
    /// Under `strict_backoff`, in how long the key's soonest request is due.
    pub requested_in: Option<Duration>,
    /// Under `strict_backoff`, the time that a `reschedule` during the run asked for.
    pub rescheduled_for: Option<Time>,
    pub is_reschedule_due: bool,
}

pub(in crate::state) fn judge(verdict: Verdict, facts: &RunFacts) -> OutcomeKind {
    let is_excused =
        facts.is_replaced || (facts.is_interrupted && (facts.is_stopped || !facts.strict_backoff));
    // A key that was taken away from this run is not this run's to give up.
    let is_spared = facts.is_replaced || facts.next_run == NextRun::Removed;
    match verdict {
        Verdict::Done | Verdict::RequeueAfter(_) => OutcomeKind::Succeeded,
        Verdict::GiveUp => OutcomeKind::Permanent,
        Verdict::Postpone(_) | Verdict::PostponeGroup(_) => OutcomeKind::Postponed,
        _ if is_excused && verdict.is_plain_failure() => OutcomeKind::Interrupted,
        _ if facts.is_closed => OutcomeKind::Unfinished,
        _ if facts.has_retries_left || is_spared => OutcomeKind::Retrying,
        _ => OutcomeKind::RetriesUsedUp,
    }
}

/// Whether a request of `repeat_every` stands.
pub(in crate::state) fn repeats(outcome: OutcomeKind, facts: &RunFacts) -> bool {
    outcome != OutcomeKind::Permanent && facts.next_run != NextRun::Removed && !facts.is_replaced
}

/// Whether the run shows that the host behind its group is up, which ends a streak of `retry_group`.
pub(in crate::state) fn has_host_answered(ending: &Ending, outcome: OutcomeKind) -> bool {
    let says_nothing = ending.is_stopped
        || ending.verdict == Verdict::Panic
        || outcome == OutcomeKind::Interrupted;
    !says_nothing && ending.verdict != Verdict::RetryGroup
}

/// Weighs what the run asks for against what was asked for during the run.
#[inline(always)]
pub(in crate::state) fn plan_ending(
    ending: &Ending,
    outcome: OutcomeKind,
    facts: &RunFacts,
) -> Plan {
    let is_due = facts.next_run == NextRun::Due;
    let is_retry =
        matches!(outcome, OutcomeKind::Retrying | OutcomeKind::Unfinished) && !facts.is_replaced;
    let is_given_up = outcome.is_given_up() && !facts.is_replaced;
    let delay = match ending.verdict {
        Verdict::RetryAfter(delay) if is_retry => delay,
        _ => ending.backoff,
    };
    let is_wanted_soon = is_due || facts.requested_in.is_some_and(|time| time <= delay);
    match ending.verdict {
        _ if facts.next_run == NextRun::Removed => Plan::Leave,
        Verdict::Postpone(delay) | Verdict::PostponeGroup(delay) => {
            Plan::WaitFixed { reason: DelayReason::Postponed, delay, timer: None }
        }
        _ if facts.strict_backoff && is_retry => {
            back_off_strictly(DelayReason::Retry, delay, facts)
        }
        // Or a handler that triggers itself would start again at once, with a count of zero.
        _ if facts.strict_backoff && is_given_up && is_wanted_soon => {
            back_off_strictly(DelayReason::Postponed, delay, facts)
        }
        // An add that is due overtakes a retry or a requeue.
        _ if is_due => Plan::Due,
        _ if is_retry => Plan::Wait(DelayReason::Retry, delay),
        Verdict::RequeueAfter(delay) => Plan::Wait(DelayReason::Timer, delay),
        _ if facts.next_run == NextRun::NotAsked => Plan::Leave,
        _ => Plan::Keep,
    }
}

/// Of all that was asked for during the run, only a `reschedule` keeps its time.
fn back_off_strictly(reason: DelayReason, delay: Duration, facts: &RunFacts) -> Plan {
    if facts.is_reschedule_due && (facts.next_run == NextRun::Due || !facts.is_closed) {
        return Plan::Due;
    }
    Plan::WaitFixed { reason, delay, timer: facts.rescheduled_for }
}
