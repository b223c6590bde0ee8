//! All that the end of a run does.

use super::calling::Stop;
use super::judging::{End, Fate};
use super::pacing::backoff;
use super::ready::Ready;
use super::wait::{Hold, Wait};
use super::{Nanos, Reference, Run, SECOND};
use crate::reach::Rule;
use crate::script::{Key, Verdict};
use crate::view::{Answer, Loss};

impl Reference {
    /// Ends the run of a task.
    pub fn end(&mut self, key: Key, verdict: Verdict) {
        if let Verdict::RequeueAfter(delay) = verdict {
            self.requeue_after(key, delay);
        }
        let mut ends = [End::new(key, verdict)];
        self.judge(&mut ends, None);
        self.end_all(&ends);
    }

    /// Ends a hand-out. Its halved keys go to the front, in the order that they had.
    pub(super) fn end_all(&mut self, ends: &[End]) {
        let (halved, others): (Vec<_>, Vec<_>) = ends.iter().partition(|e| e.fate == Fate::Halved);
        for end in others.into_iter().chain(halved.into_iter().rev()) {
            self.end_one(end, ends.len());
        }
    }

    fn end_one(&mut self, end: &End, batch: usize) {
        let End { key, verdict, fate, .. } = *end;
        self.settle_value(key, fate);
        let run = self.held_mut(key).run.take().expect("the key is running");
        self.count(&run, fate);
        let answer = match fate {
            Fate::Succeeded => Some(Answer::Succeeded),
            Fate::GivenUp => Some(Answer::GaveUp),
            _ => run.removed.then_some(Answer::Removed),
        };
        self.tickets.run_ended(key, answer);
        self.end_in_group(end, &run);

        // A run that a close has overtaken starts no cooldown, so that the last edit runs at once.
        let cools = fate != Fate::Halved && run.stage == self.stage;
        if let Some(gap) = self.settings.cooldown.filter(|_| cools) {
            self.cooldown_ends.insert(key, self.now + gap.as_nanos());
        }
        if fate == Fate::Succeeded {
            let group = self.group_of(key);
            self.failed_halves.retain(|&sink, _| sink.is_some_and(|other| other != group));
        }

        let is_permanent = matches!(verdict, Verdict::GiveUp);
        let again = self.go_on_repeating(key, &run, fate, is_permanent);
        let wait = self.wait_after(end, &run, again);
        let stays = !run.removed && wait.wanted().is_some();
        if fate == Fate::GivenUp && !end.by_pool {
            self.failed.has_task_given_up = true;
        } else if fate == Fate::GivenUp && (self.settings.merges || !(stays || run.disowned)) {
            let (value, retries) = (run.handout.value, run.handout.retries);
            self.list_as_failed(Loss { key, value, retries, is_permanent });
        }
        if stays {
            if !run.disowned && (!fate.is_final() || again.is_some()) {
                self.raise(key, run.priority);
            }
            self.put_back(end, &run, wait, batch);
        } else {
            self.release(key);
        }
        self.settle();
    }

    fn count(&mut self, run: &Run, fate: Fate) {
        *match fate {
            Fate::Halved => return,
            Fate::Succeeded => &mut self.totals.succeeded,
            Fate::GivenUp => &mut self.totals.given_up,
            _ if run.removed => &mut self.totals.cancelled,
            Fate::Excused => &mut self.totals.cancelled,
            Fate::Postponed => &mut self.totals.postponed,
            Fate::Retried => &mut self.totals.retried,
        } += 1;
    }

    fn end_in_group(&mut self, end: &End, run: &Run) {
        let name = self.group_of(end.key);
        if let Verdict::PostponeGroup(time) = end.verdict {
            self.postpone_group(name, time);
        }
        let says_nothing = end.stopped.is_some()
            || end.fate == Fate::Excused
            || matches!(end.verdict, Verdict::RetryGroup | Verdict::Panic);
        self.edit_group(name, |group| {
            group.breaker.run_ended(run.number.0, !says_nothing);
            group.running -= 1;
            group.handouts -= usize::from(run.counts);
        });
    }

    fn put_back(&mut self, end: &End, run: &Run, wait: Wait, batch: usize) {
        let (key, is_halved) = (end.key, end.fate == Fate::Halved);
        let is_halted = end.stopped == Some(Stop::Halt) && end.fate == Fate::Retried;
        let held = self.held_mut(key);
        held.mark = is_halved.then_some(batch.div_ceil(2));
        if end.fate.is_final() {
            held.retries = 0;
        }
        (held.has_open_work, held.flushed) = if end.fate.is_final() || run.disowned {
            (run.rerun_due, run.rerun_flushed)
        } else {
            (true, held.flushed)
        };
        if is_halved || is_halted {
            self.reached.note_if(is_halted, Rule::HaltedRunIsReady);
            self.waiting.cancel(key);
            self.make_ready(key, if is_halved { Ready::push_front } else { Ready::push });
        } else {
            self.set_wait(key, wait);
        }
    }

    /// The key's two times, from how its run ended and what was asked for during it.
    fn wait_after(&self, end: &End, run: &Run, again: Option<Nanos>) -> Wait {
        let (now, is_strict) = (self.now, self.settings.strict_backoff);
        let mut wait = if run.rerun_due || end.fate == Fate::Halved {
            Wait::edited_at(now)
        } else {
            self.waiting.of(end.key).unwrap_or_default()
        };
        again.into_iter().for_each(|at| wait.want_at(at));

        let slots = self.held[&end.key].periodic.slots;
        let second = slots.map_or(SECOND, |slots| slots.period.min(SECOND));
        let (hold, time) = match (end.fate, end.verdict) {
            (_, Verdict::Postpone(delay) | Verdict::PostponeGroup(delay)) => {
                return Wait::postponed_to(now + delay.as_nanos());
            }
            _ if run.disowned => return wait,
            (Fate::Retried, verdict) => {
                let delay = self.retry_delay(end, run.handout.retries);
                wait.retry_at(now + delay, Some(end.cost));
                if is_strict || matches!(verdict, Verdict::RetryAfter(_)) {
                    (Hold::Promise, delay)
                } else {
                    (Hold::Failure, delay.min(second))
                }
            }
            (Fate::GivenUp, _) if is_strict => {
                let delay = backoff(self.settings.backoff, 0).as_nanos();
                // An edit that only its debounce holds back is still the last edit at a close.
                let is_debounced = wait.edit.is_some() && wait.wanted() > Some(now + delay);
                (if is_debounced { Hold::Failure } else { Hold::Promise }, delay)
            }
            (Fate::GivenUp, _) => (Hold::Failure, second),
            _ => return wait,
        };

        // A `reschedule` during the run holds against its failure.
        if run.rerun_due && run.rescheduled.is_some_and(|at| at <= now) {
            return Wait { hold: Some((Hold::Failure, now)), ..wait };
        }
        let not_before = run.rescheduled.map_or(now + time, |at| at.min(now + time));
        wait.hold = Some((hold, not_before));
        if hold == Hold::Promise && wait.has_failed() {
            (wait.timer, wait.edit) = (run.rescheduled, None);
        }
        if let Some(retry) = wait.retry.as_mut().filter(|_| not_before > now) {
            retry.wants_token = None;
        }
        wait
    }
}
