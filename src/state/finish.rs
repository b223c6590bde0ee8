//! Judging a run that failed, and ending a run.

use std::sync::Arc;
use std::time::Duration;

use super::phase::{NextRun, Phase};
use super::start::Run;
use super::store::{Deadline, Id};
use super::{RunId, State};
use crate::failure::{Failure, Remedy};
use crate::time::{Now, Time};

#[derive(Clone, Copy)]
pub(crate) enum Verdict {
    Done,
    Requeue(Duration),
    Retry(Duration),
    Postpone(Duration),
    PostponeGroup(Duration),
    /// A failure that an interruption excuses.
    Interrupted,
    GiveUp {
        retries_used_up: bool,
        /// Under `strict_backoff`, how long an add that was made during the run has to wait.
        rest: Option<Duration>,
    },
}

/// What a pool knows about a run that failed.
pub(crate) struct Failed<'a> {
    pub failure: &'a Arc<Failure>,
    /// Whether the error is `Stopped`.
    pub is_stopped: bool,
    pub has_retries_left: bool,
}

/// What becomes of the key of a run that failed. Of these, the first that applies holds.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fate {
    Permanent,
    Removed,
    Postponed,
    Interrupted,
    Unfinished,
    RetriesUsedUp,
    Retrying,
}

pub(crate) struct Judgement {
    pub fate: Fate,
    /// Whether an interruption excuses the failure. The key may have been removed as well.
    pub is_excused: bool,
    /// The time since the hand-out, which may be a few milliseconds too long.
    pub running_for: Duration,
}

impl<K> State<K> {
    /// Decides the fate of a failed run. The key stays running, so that hooks can be told first.
    pub fn judge(&mut self, run: RunId, failed: &Failed<'_>, now: &Now<'_>) -> Judgement {
        let Run { id, since, .. } = self.runs[run.0];
        let remedy = failed.failure.remedy;
        let is_excused = self.is_excused(run, remedy, failed.is_stopped);
        let fate = match remedy {
            Remedy::GiveUp => Fate::Permanent,
            _ if self.keys[id].phase == Phase::Running(NextRun::Removed) => Fate::Removed,
            Remedy::Postpone(_) | Remedy::PostponeGroup(_) => Fate::Postponed,
            _ if is_excused => Fate::Interrupted,
            _ if self.is_closed() => Fate::Unfinished,
            _ if !failed.has_retries_left => Fate::RetriesUsedUp,
            _ => Fate::Retrying,
        };
        if let Fate::Permanent | Fate::RetriesUsedUp = fate {
            self.keep_failure_for_tickets(id, failed.failure);
        }
        Judgement { fate, is_excused, running_for: now.get().since(since) }
    }

    /// Whether a failure does not count, because its run was interrupted.
    pub fn is_excused(&self, run: RunId, remedy: Remedy, is_stopped: bool) -> bool {
        self.is_interrupted(run)
            && matches!(remedy, Remedy::Retry | Remedy::RetryAfter(_))
            && (is_stopped || !self.settings.strict_backoff)
    }

    /// Ends a run.
    pub fn finish(&mut self, run_id: RunId, verdict: &Verdict, now: &Now<'_>) {
        let Run { id, since, retry_priority, .. } = self.runs.remove(run_id.0);
        let Phase::Running(next) = self.keys[id].phase else {
            unreachable!("the key of a run is running")
        };
        let is_removed = next == NextRun::Removed;
        self.meter.finished(verdict, is_removed, since, now);
        let group = self.group_of(id);
        if let Some(group) = group {
            // Both `evict` and `keep` go on to update the group.
            self.groups[group].running -= 1;
        }
        if !self.tickets.is_empty() {
            self.tell_tickets_of_verdict(id, *verdict, is_removed);
        }
        if let Some(gap) = self.settings.cooldown {
            self.begin_cooldown(id, gap, now);
        }
        if let Verdict::PostponeGroup(delay) = *verdict {
            self.pause_group_of(id, delay, now);
        }
        match (next, verdict) {
            (NextRun::Removed, _) | (NextRun::NotAsked, Verdict::Done | Verdict::GiveUp { .. }) => {
                self.evict(id, group, now);
            }
            _ => self.keep((run_id, id, retry_priority), next == NextRun::Due, *verdict, now),
        }
    }

    fn begin_cooldown(&mut self, id: Id, gap: Duration, now: &Now<'_>) {
        if !self.is_closed() {
            self.cooldowns.set(Deadline { at: now.get() + gap, serial: 0, id, detail: () });
            self.outbox.has_news = true;
        }
    }

    /// Puts back a key that its verdict, or an add during its run, wants run again.
    fn keep(
        &mut self,
        (run_id, id, retry_priority): (RunId, Id, i32),
        is_due: bool,
        verdict: Verdict,
        now: &Now<'_>,
    ) {
        self.keys[id].phase = Phase::Delayed;
        self.count_rerun(id, -i8::from(is_due), now);
        self.edit_data(id, |data| {
            if let Verdict::Done | Verdict::Requeue(_) | Verdict::GiveUp { .. } = verdict {
                data.retries = 0;
            }
            // A run that is wanted again for its own sake keeps its priority.
            if !matches!(verdict, Verdict::Done | Verdict::GiveUp { .. }) {
                data.priority = data.priority.max(retry_priority);
            }
        });

        let rescheduled = self.rescheduled.remove(&run_id);
        let is_wanted_within = |time| {
            is_due || self.schedule.soonest(id).is_some_and(|next| next.at <= now.get() + time)
        };
        let delay = match verdict {
            Verdict::Postpone(delay) | Verdict::PostponeGroup(delay) => {
                self.postpone(id, now.get() + delay);
                Some(delay)
            }
            Verdict::Retry(delay) if self.settings.strict_backoff => {
                self.retry(id, now.get() + delay);
                self.hasten(id, rescheduled, is_due, now);
                Some(delay)
            }
            Verdict::GiveUp { rest: Some(rest), .. } if is_wanted_within(rest) => {
                self.postpone(id, now.get() + rest);
                self.hasten(id, rescheduled, is_due, now);
                Some(rest)
            }
            // An add that is due overtakes a retry or a requeue.
            _ if is_due => {
                self.rerun(id, now);
                None
            }
            Verdict::Retry(delay) => {
                self.retry(id, now.get() + delay);
                Some(delay)
            }
            Verdict::Requeue(delay) => {
                self.schedule.set_timer(id, now.get() + delay);
                Some(delay)
            }
            // The requests that were made during the run stand.
            Verdict::Done | Verdict::GiveUp { .. } | Verdict::Interrupted => None,
        };
        if let Some(delay) = delay {
            self.expire_if_zero(delay, now);
        }
        self.close_tickets_of(id);
    }

    /// Puts back a key that came due during its run.
    fn rerun(&mut self, id: Id, now: &Now<'_>) {
        if !self.wait_out_cooldown(id, now) {
            self.enqueue(id, now);
        }
    }

    /// Lets a `reschedule` that was made during the run bring a fixed time forward.
    fn hasten(&mut self, id: Id, rescheduled: Option<Time>, is_due: bool, now: &Now<'_>) {
        let Some(at) = rescheduled else { return };
        if is_due && at <= now.get() {
            self.schedule.cancel(id);
            self.rerun(id, now);
        } else {
            self.schedule.set_timer(id, at);
        }
    }

    pub(super) fn postpone(&mut self, id: Id, until: Time) {
        self.keys[id].phase = Phase::Fixed;
        self.schedule.cancel(id);
        self.schedule.set_postponed(id, until);
    }

    pub(super) fn retry(&mut self, id: Id, at: Time) {
        if self.settings.strict_backoff {
            self.keys[id].phase = Phase::Fixed;
            self.schedule.cancel(id);
        }
        self.schedule.set_retry(id, at);
    }
}
