//! A call of a pool's handler: what it is told, and which result each of its keys gets.

use super::Reference;
use super::closing::Stage;
use super::judging::{End, Fate};
use crate::reach::Rule;
use crate::script::{Batching, Ending, Key, Verdict};
use crate::view::Told;

/// Why a run was told to stop.
#[derive(Clone, Copy, PartialEq)]
pub enum Stop {
    Halt,
    Interruption,
    Timeout,
}

impl Reference {
    /// `should_stop` of one key's context, or else of the whole call.
    pub fn should_stop(&mut self, key: Option<Key>) -> bool {
        self.check(key).is_some()
    }

    /// Ends a call with these keys, and returns what a hook is told.
    pub fn end_call(&mut self, keys: &[Key], ending: &Ending) -> Vec<(Key, Told)> {
        let own = keys.iter().zip(&ending.own).map(|(&key, &own)| self.result_of(Some(key), own));
        let own = Vec::from_iter(own);
        let mut shared = self.result_of(None, ending.shared);

        // A halt or a timeout is about the whole call, whichever context has told of it.
        let through_keys = keys.iter().filter_map(|&key| self.run_of(key).told);
        let through_keys = through_keys.filter(|&stop| stop != Stop::Interruption);
        let told = self.call_told.into_iter().chain(through_keys).next();
        let is_ok_but_stopped = shared.is_none() && told.is_some();
        if is_ok_but_stopped {
            self.reached.note(Rule::OkCountsAsStopped);
            shared = Some((Verdict::Retry, told));
        }
        self.call_told = None;

        let mut ends = Vec::new();
        for (&key, own) in keys.iter().zip(own) {
            let run = self.run_of(key);
            let has_yielded =
                is_ok_but_stopped && told == Some(Stop::Timeout) && run.asked.requeue.is_some();
            let interrupted = (run.told == Some(Stop::Interruption) && shared.is_none())
                .then_some((Verdict::Retry, run.told));
            let (own, shared) = (own.or(interrupted), shared.filter(|_| !has_yielded));
            let (verdict, stopped) = own.or(shared).unwrap_or((Verdict::Done, None));
            let is_shared = own.is_none() && shared.is_some();
            self.reached.note_if(has_yielded && own.is_none(), Rule::TimedOutRunYields);
            ends.push(End { stopped, is_shared, by_pool: true, ..End::new(key, verdict) });
        }

        let dead_hosts = self.judge(&mut ends, Some(self.batching()));
        if let Some((verdict, stopped)) = shared {
            self.halve(&mut ends, verdict, stopped, ending.blames_a_row);
        }
        let was_ready = self.ready.oldest_first().to_vec();
        let mut told = Vec::from_iter(ends.iter().filter_map(|end| self.told_to_hook(end)));
        self.end_all(&ends);

        // A halved key is ready as well, since its run has not ended.
        let halved = ends.iter().filter(|end| end.fate == Fate::Halved).map(|end| end.key);
        let was_ready = Vec::from_iter(halved.chain(was_ready));
        for group in dead_hosts {
            let keys = self.give_up_with_probe(group, &was_ready);
            told.extend(keys.into_iter().map(|key| (key, Told::GaveUp)));
        }
        told
    }

    pub(super) fn batching(&self) -> Batching {
        self.pool.expect("there is a pool").0
    }

    /// The failure that the handler makes of a verdict, if any, and why it is `Stopped`, if it is.
    fn result_of(&mut self, key: Option<Key>, verdict: Verdict) -> Option<(Verdict, Option<Stop>)> {
        match (verdict, key) {
            (Verdict::RequeueAfter(delay), Some(key)) => {
                self.requeue_after(key, delay);
                None
            }
            (Verdict::Done | Verdict::RequeueAfter(_), _) => None,
            (Verdict::Stopped, _) => Some((Verdict::Retry, self.check(key))),
            _ => Some((verdict, None)),
        }
    }

    fn check(&mut self, key: Option<Key>) -> Option<Stop> {
        let stop = if self.stage == Stage::Halted {
            Stop::Halt
        } else if key.is_some_and(|key| self.is_interrupted(key)) {
            Stop::Interruption
        } else {
            self.batching().times_out.then_some(Stop::Timeout)?
        };
        match key {
            Some(key) => self.run_mut(key).told = Some(stop),
            None => self.call_told = Some(stop),
        }
        Some(stop)
    }

    fn told_to_hook(&self, end: &End) -> Option<(Key, Told)> {
        let told = match end.fate {
            Fate::Succeeded => Told::Succeeded,
            Fate::GivenUp => Told::GaveUp,
            Fate::Halved => return None,
            _ if self.run_of(end.key).removed => Told::Removed,
            Fate::Excused => Told::Interrupted,
            Fate::Postponed => Told::Postponed,
            Fate::Retried if self.is_retry_certain(end) => Told::Retrying,
            Fate::Retried => Told::Unfinished,
        };
        Some((end.key, told))
    }
}
