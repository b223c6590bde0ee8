//! Handing keys out, alone or in batches, and what each verdict does.

use std::time::Duration;

use requeue::TakeError;

use super::pacing::backoff;
use super::{Kind, Reference, Run};
use crate::script::{GroupName, Key, Verdict};
use crate::view::{Answer, Handout};

/// How a run ends, once a pool has applied its retry limit.
pub struct End {
    key: Key,
    verdict: Verdict,
    repeat: Option<Duration>,
    /// Whether the retries are used up, and whether those are the group's.
    is_used_up: bool,
    is_with_group: bool,
}

impl Reference {
    /// Hands out up to `most` keys, for one token of the run rate.
    pub fn take(&mut self, most: usize, per_group: bool) -> Result<Vec<Handout>, TakeError> {
        if self.is_exhausted() {
            return Err(TakeError::Closed);
        }
        let now = self.now;
        let lacks_token = self.run_bucket.as_ref().is_some_and(|bucket| bucket.token_at(now) > now);
        let is_probing = !self.has_groups() && self.groups[0].breaker.streak > 0;
        if lacks_token || self.is_paused() || (is_probing && self.running() > 0) {
            return Err(TakeError::Empty);
        }
        let (first, is_oldest_first) = (self.next_key(), self.is_turn_of_oldest());
        let mut batch = vec![self.hand_out(first.ok_or(TakeError::Empty)?, true)];
        let group = self.group_of(batch[0].key);
        while batch.len() < most {
            let next =
                if per_group { self.next_of(group, is_oldest_first) } else { self.next_key() };
            let Some(key) = next else { break };
            batch.push(self.hand_out(key, !per_group));
        }
        if let Some(bucket) = &mut self.run_bucket {
            bucket.spend(now);
        }
        Ok(batch)
    }

    /// What a pool with a retry limit makes of its handler's result.
    pub fn judge(
        &self,
        key: Key,
        verdict: Verdict,
        repeat: Option<Duration>,
        max_retries: u32,
    ) -> End {
        let run = self.run_of(key);
        let is_failure = matches!(
            verdict,
            Verdict::Retry
                | Verdict::RetryAfter(_)
                | Verdict::RetryGroup
                | Verdict::Dropped
                | Verdict::Stopped
        );
        let counts =
            is_failure && !(run.removed || self.is_excused(run, verdict) || self.is_closed());
        let is_with_group = counts
            && matches!(verdict, Verdict::RetryGroup)
            && self.is_given_up_with_group(key, max_retries);
        let is_used_up = is_with_group || (counts && run.handout.retries >= max_retries);
        End { key, verdict, repeat, is_used_up, is_with_group }
    }

    /// Ends the run of a task.
    pub fn end(&mut self, key: Key, verdict: Verdict) {
        self.end_all(&[End {
            key,
            verdict,
            repeat: None,
            is_used_up: false,
            is_with_group: false,
        }]);
    }

    /// Ends a batch. A group has failed if any of its keys has, and pauses if any of those pauses it.
    pub fn end_all(&mut self, ends: &[End]) {
        for pauses in [true, false] {
            for end in ends.iter().filter(|end| end.is_with_group != pauses) {
                if matches!(end.verdict, Verdict::RetryGroup)
                    && !self.is_excused(self.run_of(end.key), end.verdict)
                {
                    self.host_failed(end.key, pauses);
                }
            }
        }
        ends.iter().for_each(|end| self.end_one(end));
    }

    fn run_of(&self, key: Key) -> &Run {
        self.held[&key].run.as_ref().expect("the key is running")
    }

    fn end_one(&mut self, &End { key, verdict, repeat, is_used_up, .. }: &End) {
        let run = self.run_of(key);
        let says_nothing = match verdict {
            Verdict::RetryGroup => true,
            Verdict::Stopped if self.halted => true,
            _ => self.is_excused(run, verdict),
        };
        let is_dropped = matches!(verdict, Verdict::GiveUp) || run.removed || run.cancelled;
        if let Some(period) = repeat.filter(|_| !is_dropped) {
            self.raise(key, run.priority);
            self.request(key, Kind::Timer, period);
        }
        if !says_nothing {
            self.host_answered(key);
        }
        let verdict = if is_used_up { Verdict::GiveUp } else { verdict };
        let run = self.held_mut(key).run.take().expect("the key is running");
        self.last_ended.insert(key, self.now);
        let answer = match verdict {
            Verdict::Done | Verdict::RequeueAfter(_) => Some(Answer::Succeeded),
            Verdict::GiveUp => Some(Answer::GaveUp),
            _ => run.removed.then_some(Answer::Removed),
        };
        self.tickets.run_ended(key, answer);
        self.count(&run, verdict);

        let group = self.group_of(key);
        self.groups[group as usize].running -= 1;
        self.groups[group as usize].handouts -= usize::from(run.counts);
        if let Verdict::PostponeGroup(time) = verdict {
            self.extend_pause_for(key, time);
        }
        self.review(group);

        if !run.removed {
            self.put_back(key, &run, verdict);
        }
        if !self.is_wanted(key) {
            self.release(key);
        }
        self.settle();
    }

    fn is_turn_of_oldest(&self) -> bool {
        self.settings.serve_oldest_every.is_some_and(|n| (self.handouts + 1) % u64::from(n) == 0)
    }

    fn next_key(&self) -> Option<Key> {
        let is_due = |group| self.can_start(group) && !self.lingers(group);
        if self.is_turn_of_oldest() {
            return self.startable().find(|&key| is_due(self.group_of(key)));
        }
        self.next_of(self.group_of(self.ready.next_in_turn(is_due)?), false)
    }

    fn next_of(&self, group: GroupName, is_oldest_first: bool) -> Option<Key> {
        if is_oldest_first || self.groups[group as usize].breaker.streak > 0 {
            self.ready.oldest_first().iter().copied().find(|&key| self.group_of(key) == group)
        } else {
            self.ready.next_in_turn(|other| other == group)
        }
    }

    fn hand_out(&mut self, key: Key, counts: bool) -> Handout {
        let (number, started) = (self.totals.started, self.now);
        let held = self.held_mut(key);
        let priority = held.priority.take().expect("a ready key was asked for");
        let handout = Handout { key, retries: held.retries, priority };
        (held.ready_since, held.flushed) = (None, false);
        held.run = Some(Run {
            handout,
            number,
            started,
            counts,
            priority,
            rerun_due: false,
            removed: false,
            interrupted: false,
            cancelled: false,
            added_again: false,
            rescheduled: None,
        });
        self.start_in_group(key, counts);
        self.handouts += u64::from(counts);
        self.tickets.run_began(key);
        self.totals.started += 1;
        handout
    }

    /// Whether the run failed, and an interruption excuses that.
    fn is_excused(&self, run: &Run, verdict: Verdict) -> bool {
        run.interrupted
            && match verdict {
                Verdict::Stopped => true,
                Verdict::Retry
                | Verdict::RetryAfter(_)
                | Verdict::RetryGroup
                | Verdict::Dropped => {
                    !self.settings.strict_backoff || (run.cancelled && !run.removed)
                }
                _ => false,
            }
    }

    fn count(&mut self, run: &Run, verdict: Verdict) {
        *match verdict {
            Verdict::Done | Verdict::RequeueAfter(_) => &mut self.totals.succeeded,
            Verdict::GiveUp => &mut self.totals.given_up,
            _ if run.removed || self.is_excused(run, verdict) => &mut self.totals.cancelled,
            Verdict::Postpone(_) | Verdict::PostponeGroup(_) => &mut self.totals.postponed,
            _ => &mut self.totals.retried,
        } += 1;
    }

    /// Weighs the verdict against what was asked for during the run.
    fn put_back(&mut self, key: Key, run: &Run, verdict: Verdict) {
        if let Verdict::Done | Verdict::RequeueAfter(_) | Verdict::GiveUp = verdict {
            self.held_mut(key).retries = 0;
        }
        if !matches!(verdict, Verdict::Done | Verdict::GiveUp) {
            self.raise(key, run.priority);
        }
        let backoff = |retries| backoff(self.settings.backoff, retries);
        let is_strict = self.settings.strict_backoff && !run.cancelled;
        let again = match verdict {
            _ if self.is_excused(run, verdict) => None,
            Verdict::GiveUp if is_strict && self.is_wanted_within(key, run, backoff(0)) => {
                return self.back_off_strictly(key, run, Kind::Postponement, backoff(0));
            }
            Verdict::Done | Verdict::GiveUp => None,
            Verdict::Postpone(delay) | Verdict::PostponeGroup(delay) => {
                self.withdraw(key);
                return self.request(key, Kind::Postponement, delay);
            }
            Verdict::RequeueAfter(delay) => Some((Kind::Timer, delay)),
            Verdict::RetryAfter(delay) => Some((Kind::Retry, delay)),
            Verdict::Retry | Verdict::RetryGroup | Verdict::Dropped | Verdict::Stopped => {
                Some((Kind::Retry, backoff(run.handout.retries)))
            }
        };
        match again {
            Some((Kind::Retry, delay)) if is_strict => {
                self.back_off_strictly(key, run, Kind::Retry, delay);
            }
            _ if run.rerun_due => self.make_due(key),
            Some((kind, delay)) => {
                if kind == Kind::Retry {
                    self.requests.cancel(key, Kind::RateLimited);
                }
                self.request(key, kind, delay);
            }
            None => {}
        }
    }

    /// Replaces what was asked for during the run. Only a `reschedule` keeps its time.
    fn back_off_strictly(&mut self, key: Key, run: &Run, kind: Kind, delay: Duration) {
        self.withdraw(key);
        self.request(key, kind, delay);
        match run.rescheduled {
            Some(at) if at <= self.now && (run.rerun_due || !self.is_closed()) => {
                self.make_due(key)
            }
            Some(at) => self.set_request(key, Kind::Timer, at),
            None => {}
        }
    }

    fn is_wanted_within(&self, key: Key, run: &Run, time: Duration) -> bool {
        let end = self.now + time.as_nanos();
        let requests = self.requests.soonest_first();
        run.rerun_due
            || requests.iter().any(|request| request.key == key && request.deadline <= end)
    }
}
