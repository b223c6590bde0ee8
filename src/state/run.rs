//! Handing keys out, and all that the end of a run does.

use std::num::NonZero;
use std::time::Duration;

use super::State;
use super::failed::Failed;
use super::key::{GroupId, History, KeyData, KeyRef, NextRun, Phase};
use super::ready::{Gate, Move};
use super::runs::{Doom, Handout, HandoutId, OutcomeKind, RunInfo, RunNote, RunResult};
use super::schedule::{Hold, Periodic, Schedule};
use super::stage::Stage;
use super::store::Id;
use crate::failure::{StopReason, Verdict};
use crate::time::{Now, Time};
use crate::util::limits::KEYS_PER_LOCK;

/// After a failure, an add makes the key wait for no longer than this. So adds cannot make it spin, and a
/// real change is still seen soon.
const LONGEST_HOLD: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub(crate) struct BatchSize {
    pub max_keys: usize,
    /// Whether the keys are of one group, and count once for it.
    pub per_group: bool,
}

impl BatchSize {
    pub const ONE: Self = Self { max_keys: 1, per_group: false };
}

/// A hand-out as its taker sees it.
#[derive(Clone, Copy)]
pub(crate) struct Started {
    pub handout: HandoutId,
    /// How many runs had been interrupted before it began.
    pub interruptions: u64,
}

/// A run that is ending, with what its hand-out knows.
#[derive(Clone, Copy)]
struct RunToEnd {
    key: KeyRef,
    since: Time,
    how: Move,
}

impl<K> State<K> {
    /// Whether [`start`](Self::start) would hand out a key.
    #[inline]
    pub fn can_start(&self) -> bool {
        self.ready.has_startable_key() && self.ready.gate.is_open() && self.stage() != Stage::Halted
    }

    /// Hands out the next key or batch, for one token of the run rate.
    ///
    /// `receive` gets each key before anything changes for it, and says whether it can take another.
    #[inline(always)]
    pub fn start(
        &mut self,
        size: BatchSize,
        mut receive: impl FnMut(&K, RunInfo) -> bool,
        now: &Now<'_>,
    ) -> Option<Started> {
        self.ready.follow_gate(now);
        let first = self.can_start().then(|| self.ready.next_key())??;
        let (number, is_oldest_first) = (self.runs.handouts, self.ready.is_turn_of_oldest());
        let how = Move { handout: number, ..Move::default() };
        let wants_more = self.hand_out(first, how, &mut receive, now);
        let started = self.begin_handout(first, if size.per_group { 1 } else { u32::MAX }, now);
        if wants_more && size.max_keys > 1 {
            let group = self.keys.group(first).filter(|_| size.per_group);
            let next = |state: &Self| match group {
                Some(group) => state.ready.next_key_of(group, is_oldest_first),
                None => state.ready.next_key(),
            };
            let how = Move { is_uncounted: size.per_group, ..how };
            self.fill_batch(started.handout, size.max_keys, next, how, receive, now);
        }
        if self.ready.gate.has_rate() || self.ready.gate.is_probing() {
            self.change_gate(None, now, |gate| gate.pass(number, now.get()));
        }
        Some(started)
    }

    /// Hands out some of the keys that are given up with a probe. They get no call, so nothing holds them
    /// back. A close or the end of the streak spares those that are left.
    pub fn start_doomed(
        &mut self,
        Doom { group, age }: Doom,
        mut receive: impl FnMut(&K, RunInfo) -> bool,
        now: &Now<'_>,
    ) -> Option<Started> {
        let next = |state: &Self| state.ready.key_older_than(group, age);
        let first = next(self).filter(|_| !self.is_closed() && self.is_probing(group))?;
        let how = Move { is_uncounted: true, ..Move::default() };
        let wants_more = self.hand_out(first, how, &mut receive, now);
        let started = self.begin_handout(first, 0, now);
        if wants_more {
            self.fill_batch(started.handout, KEYS_PER_LOCK, next, how, receive, now);
        }
        Some(started)
    }

    #[inline(always)]
    fn begin_handout(&mut self, first: Id, counted: u32, now: &Now<'_>) -> Started {
        // The age of a run may be a little too long, unless runs are timed.
        let since = if self.meter.is_timing() { now.get() } else { now.coarse() };
        Started {
            handout: self.runs.begin(first, counted, since),
            interruptions: self.runs.interruptions,
        }
    }

    /// Adds keys to a hand-out that has its first. It grows no larger than the mark of any key in it.
    #[inline(never)]
    fn fill_batch(
        &mut self,
        handout: HandoutId,
        max_keys: usize,
        next: impl Fn(&Self) -> Option<Id>,
        how: Move,
        mut receive: impl FnMut(&K, RunInfo) -> bool,
        now: &Now<'_>,
    ) {
        let mark = |state: &Self, id| {
            state.keys.history(id).largest_batch.map_or(usize::MAX, |most| most.get() as usize)
        };
        let mut most = max_keys.min(mark(self, self.runs[handout].key(0)));
        for len in 1.. {
            let Some(id) = next(self) else { return };
            most = most.min(mark(self, id));
            if len >= most {
                return;
            }
            let wants_more = self.hand_out(id, how, &mut receive, now);
            self.runs.join(handout, id);
            if !wants_more {
                return;
            }
        }
    }

    #[inline(always)]
    fn hand_out(
        &mut self,
        id: Id,
        how: Move,
        receive: impl FnOnce(&K, RunInfo) -> bool,
        now: &Now<'_>,
    ) -> bool {
        let waited = self.meter.waited(id, now);
        let (wants_more, key, status) =
            self.keys.start(id, |key, KeyData { priority, retries }| {
                receive(key, RunInfo { retries, priority, waited })
            });
        self.move_key(key, (Phase::Ready, Phase::Running(NextRun::NotAsked)), how, now);
        // All the calls that halving takes are one run.
        if !status.has_history || self.keys.history(id).largest_batch.is_none() {
            self.meter.started(waited);
        }
        self.tickets.run_began(key);
        self.unpaid_calls += 1;
        wants_more
    }

    /// Ends the runs of a hand-out. `results` are in the order of its keys, and a failure among them has been
    /// [judged](Self::judge). A key that has none has succeeded.
    #[inline(always)]
    pub fn finish(&mut self, handout: HandoutId, results: &mut [RunResult<K>], now: &Now<'_>) {
        let (len, first) = (self.runs[handout].len(), self.run_to_end(handout, 0));
        if len == 1 && results.is_empty() && self.is_plain(first) {
            self.succeed(first, now);
        } else {
            self.end_each_run(handout, results, now);
        }
        self.runs.end(handout);
    }

    #[inline(never)]
    fn end_each_run(&mut self, handout: HandoutId, results: &mut [RunResult<K>], now: &Now<'_>) {
        let len = self.runs[handout].len();
        let (mut results, mut halved) = (results.iter_mut().peekable(), Vec::new());
        for index in 0..len {
            let run = self.run_to_end(handout, index);
            match results.next_if(|result| result.index == index) {
                Some(result) if result.outcome == OutcomeKind::Halved => halved.push(result),
                Some(result) => self.end_run(run, result, len, now),
                None if self.is_plain(run) => self.succeed(run, now),
                None => self.end_run(run, &mut RunResult::new(index, Verdict::Done, 0), len, now),
            }
        }
        // Each goes to the front of its lane, so the last goes first.
        for result in halved.into_iter().rev() {
            self.end_run(self.run_to_end(handout, result.index), result, len, now);
        }
    }

    #[inline(always)]
    fn run_to_end(&self, handout: HandoutId, index: u32) -> RunToEnd {
        let record @ &Handout { number, since, counted, .. } = &self.runs[handout];
        let how = Move { handout: number, is_uncounted: index >= counted, ..Move::default() };
        RunToEnd { key: self.keys.key_ref(record.key(index)), since, how }
    }

    /// Whether nothing has happened to a key during its run, or before it.
    #[inline(always)]
    fn is_plain(&self, run: RunToEnd) -> bool {
        !self.keys[run.key.id].status.has_history && self.runs.read_note(run.key.id).is_none()
    }

    /// The end of most runs: the success of a [plain](Self::is_plain) key, which then leaves.
    #[inline(always)]
    fn succeed(&mut self, run: RunToEnd, now: &Now<'_>) {
        self.record_end(run, OutcomeKind::Succeeded, true, now);
        self.tickets
            .run_ended(run.key, OutcomeKind::Succeeded, None, |ticket| self.outbox.wake(ticket));
        self.leave(run.key, Phase::Running(NextRun::NotAsked), run.how, now);
    }

    /// What the end of any run means for its cooldown, its group and the meter.
    #[inline(always)]
    fn record_end(
        &mut self,
        run: RunToEnd,
        outcome: OutcomeKind,
        has_host_answered: bool,
        now: &Now<'_>,
    ) {
        let KeyRef { id, group, .. } = run.key;
        if let Some(gap) = self.settings.cooldown {
            if outcome != OutcomeKind::Halved && self.closing.begins_cooldown(run.how.handout) {
                self.timers.cooldowns_mut().begin(id, now.get() + gap);
            }
        }
        if self.is_probing(group) {
            self.change_gate(group, now, |gate| {
                gate.breaker.run_ended(run.how.handout, has_host_answered)
            });
        }
        if !self.failed_halves.is_empty() && outcome == OutcomeKind::Succeeded {
            self.failed_halves.remove(&group);
            self.failed_halves.remove(&None);
        }
        self.meter.ended(outcome, run.since, now);
    }

    /// The end of any other run, in a hand-out of `batch` keys.
    #[inline(never)]
    fn end_run(&mut self, run: RunToEnd, result: &mut RunResult<K>, batch: u32, now: &Now<'_>) {
        let (KeyRef { id, group, priority }, from) = (run.key, self.keys.phase(run.key.id));
        let note = self.runs.take_note(id).unwrap_or(RunNote { priority, ..RunNote::default() });
        result.is_removed = from == Phase::Running(NextRun::Removed);
        if note.was_removed && result.outcome == OutcomeKind::Halved {
            result.outcome = OutcomeKind::Interrupted;
        }
        let outcome = result.counts_as();
        if let Verdict::PostponeGroup(time) = result.verdict {
            self.change_gate(group, now, |gate| gate.postpone(time, now.get()));
        }
        self.record_end(run, outcome, has_host_answered(result), now);
        let failure = result.given_up.as_ref().map(|(failure, _)| failure);
        self.tickets.run_ended(run.key, outcome, failure, |ticket| self.outbox.wake(ticket));
        let dealt_with = outcome.is_final() || note.was_removed;
        self.values.end_run(id, &mut self.keys[id], dealt_with, &mut self.outbox);

        let periodic = self.periodic_after(id, result, &note);
        let own = self.periodic_timer(run.since, result, periodic, now);
        let schedule = self.schedule_after(id, own, periodic, result, &note, now);
        let stays = !result.is_removed && schedule.wanted() != Time::NEVER;
        if outcome.is_given_up() {
            self.list_as_failed(id, result, !stays && !note.was_removed);
        }
        if !stays {
            self.keys.clear_history(id);
            return self.leave(run.key, from, run.how, now);
        }
        self.keys.set_history(id, self.history_after(id, result, &note, batch), periodic);
        self.keys.edit_data(id, |data| {
            if outcome.is_final() {
                data.retries = 0;
            }
            // A run that is wanted again for its own sake keeps its priority.
            if !note.was_removed && (!outcome.is_final() || own != Time::NEVER) {
                data.priority = data.priority.max(note.chosen_priority.unwrap_or(note.priority));
            }
        });
        let is_halted =
            result.stopped_by == Some(StopReason::Pool) && self.stage() == Stage::Halted;
        if outcome == OutcomeKind::Halved || (is_halted && outcome == OutcomeKind::Unfinished) {
            self.timers.cancel(id);
            self.set_phase(
                id,
                Phase::Ready,
                Move { to_front: outcome == OutcomeKind::Halved, ..run.how },
                now,
            );
        } else {
            self.follow_schedule(id, schedule, false, run.how, now);
        }
    }

    fn history_after(&self, id: Id, result: &RunResult<K>, note: &RunNote, batch: u32) -> History {
        if note.was_removed || result.outcome.is_final() {
            let next_age = note.next_age.filter(|_| self.keys.phase(id).is_due());
            return History { first_age: next_age.and_then(NonZero::new), ..History::default() };
        }
        let (old, is_halved) = (self.keys.history(id), result.outcome == OutcomeKind::Halved);
        History {
            first_age: old.first_age.or(NonZero::new(self.ready.order.age(id))),
            largest_batch: NonZero::new(batch.div_ceil(2)).filter(|_| is_halved),
            free_retries: old
                .free_retries
                .saturating_add((result.is_state_fault && !is_halved).into()),
        }
    }

    fn periodic_after(&self, id: Id, result: &RunResult<K>, note: &RunNote) -> Periodic {
        let outcome = result.outcome;
        // In a job, a key that is given up does not come back.
        let is_over =
            outcome == OutcomeKind::Permanent || (outcome.is_given_up() && self.closing.is_job);
        if note.was_removed || is_over {
            return Periodic::default();
        }
        result.periodic.after(self.keys.periodic(id), outcome == OutcomeKind::Succeeded)
    }

    /// When periodic work wants the key again.
    fn periodic_timer(
        &self,
        began: Time,
        result: &RunResult<K>,
        periodic: Periodic,
        now: &Now<'_>,
    ) -> Time {
        let slot = periodic.next_slot(began, now.get());
        if result.outcome.is_final() {
            slot.min(periodic.requeue.map_or(Time::NEVER, |delay| now.get() + delay))
        } else if self.closing.is_job || self.is_closed() {
            // A slot that overtakes a retry uses none up, so the key would keep the pool from ending.
            Time::NEVER
        } else {
            slot
        }
    }

    /// Weighs what the run asks for against what was asked for during the run.
    fn schedule_after(
        &self,
        id: Id,
        periodic_timer: Time,
        periodic: Periodic,
        result: &RunResult<K>,
        note: &RunNote,
        now: &Now<'_>,
    ) -> Schedule {
        let (now, is_strict) = (now.get(), self.settings.strict_backoff);
        let is_due = self.keys.phase(id).is_due() || result.outcome == OutcomeKind::Halved;
        let mut schedule = if is_due { Schedule::added_at(now) } else { self.timers.get(id) };
        schedule.add_timer(periodic_timer);
        let brief = periodic.repeat.map_or(LONGEST_HOLD, |(period, _)| period.min(LONGEST_HOLD));
        let (hold, time) = match (result.outcome, result.verdict) {
            (_, Verdict::Postpone(delay) | Verdict::PostponeGroup(delay)) => {
                return Schedule::postponed_until(now + delay);
            }
            // If the key was removed, this run's failure is not that of the key which has been added since.
            _ if note.was_removed => return schedule,
            (OutcomeKind::Retrying | OutcomeKind::Unfinished, verdict) => {
                schedule.add_retry(now + result.delay, result.retry_kind);
                let is_firm = is_strict || matches!(verdict, Verdict::RetryAfter(_));
                if is_firm {
                    (Hold::Firm, result.delay)
                } else {
                    (Hold::Brief, result.delay.min(brief))
                }
            }
            (outcome, _) if outcome.is_given_up() && is_strict => {
                // A debounce that outlasts the hold is the last edit, which a close must still run.
                let is_debounced =
                    schedule.added != Time::NEVER && schedule.wanted() > now + result.first_delay;
                (if is_debounced { Hold::Brief } else { Hold::Firm }, result.first_delay)
            }
            (outcome, _) if outcome.is_given_up() => (Hold::Brief, brief),
            _ => return schedule,
        };
        let rescheduled = note.rescheduled.unwrap_or(Time::NEVER);
        if rescheduled <= now && is_due {
            return schedule;
        }
        (schedule.hold, schedule.not_before) = (hold, rescheduled.min(now + time));
        if let Some(retry) = schedule.retry.as_mut().filter(|_| schedule.not_before > now) {
            // It asks for a token again when the hold is over.
            retry.waits_for_token = false;
        }
        if schedule.is_firm_retry() {
            // All else merges into the retry, and so waits for its token too.
            (schedule.timer, schedule.added) = (rescheduled, Time::NEVER);
        }
        schedule
    }

    /// Under `merge_with`, the value of a run that is given up is on the list or nowhere. Otherwise the list
    /// has only the keys that `leave` for that reason.
    fn list_as_failed(&mut self, id: Id, result: &mut RunResult<K>, leaves: bool) {
        let is_wanted = leaves || self.values.are_merged();
        match result.given_up.take() {
            None => self.failed.has_task_given_up = true,
            Some((failure, Some(key))) if is_wanted => {
                let failed = Failed { key, failure, retries: result.retries };
                self.failed.push(self.keys[id].hash, failed, &mut self.outbox);
            }
            Some((failure, key)) => {
                self.failed.unlisted += u64::from(is_wanted);
                self.outbox.cleanup().keys.extend(key);
                self.outbox.cleanup().failures.push(failure);
            }
        }
    }

    #[inline]
    pub(super) fn is_probing(&self, group: Option<GroupId>) -> bool {
        self.ready.gate_of(group).is_some_and(Gate::is_probing)
    }
}

/// Whether the run shows that the host behind its group is up, which ends a streak of `retry_group`.
fn has_host_answered<K>(result: &RunResult<K>) -> bool {
    let says_nothing = result.stopped_by.is_some() || result.outcome == OutcomeKind::Interrupted;
    !says_nothing && !matches!(result.verdict, Verdict::Panic | Verdict::RetryGroup)
}
