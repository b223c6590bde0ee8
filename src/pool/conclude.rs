//! What a worker does after a call that was more than a plain success.

use std::fmt::Debug;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use super::announce::{EndedRun, Subject};
use super::batch_context::BatchContext;
use super::context::Stopped;
use super::error::PoolError;
use super::health::Condition;
use super::policy::stopped_by;
use super::report::Outcome;
use super::worker::{Call, Worker};
use crate::failure::{Failure, StopReason, Verdict};
use crate::state::{Doom, Halving, HandoutId, Incident, OutcomeKind, Periodic, RunInfo, RunResult};
use crate::util::contain::Contained;
use crate::util::logging::{Text, emit};
use crate::util::panic::Panic;

/// A failure is the user's, so its last reference is dropped with care.
type SharedFailure = Contained<Arc<Failure>>;

impl<K: Clone + Debug> Worker<'_, K> {
    /// Gives each key its result, and tells the log and the hooks. Returns the hand-out that is to be ended.
    #[inline(never)]
    pub fn conclude(&mut self, call: Call, context: &mut BatchContext<K>) -> Option<HandoutId> {
        let Call { handout, result, elapsed, is_overdue } = call;
        let (policy, dispatcher) = (self.policy, &self.control.dispatcher);
        let returned = match result {
            Ok(result) => {
                result.err().map(|failure| policy.examine(failure, &self.announcer, self.subject()))
            }
            Err(panic) => Some(self.panicked(self.subject(), panic)),
        };
        let is_state_fault = returned
            .iter()
            .any(|failure| policy.blames_state(failure, &self.announcer, self.subject()));
        // A run that was told to stop has not succeeded, whatever it returns.
        let told = context.told_to_stop().filter(|_| returned.is_none());
        let shared = returned.or_else(|| told.map(stopped));
        let failures = self.gather_results(context, shared.as_ref(), told, is_state_fault);

        let (mut running_for, mut suspect) = (Duration::ZERO, 0);
        if failures.iter().any(Option::is_some) || is_state_fault {
            let halving = shared.as_ref().map_or(Halving::Never, |failure| {
                policy.halving(failure, is_state_fault, &self.announcer, self.taken.keys.len())
            });
            let limits = policy.for_judge(self.control.is_job(), self.control.workers(), halving);
            self.control.shutdown.begin_if_fired();
            (running_for, suspect) = dispatcher.judge(handout, &mut self.results, &limits);
        }
        self.count_incidents(is_overdue);
        self.announce(&failures, shared.as_ref(), elapsed, running_for);
        let has_panicked = shared.iter().any(|failure| failure.is_panic());
        self.review_state(has_panicked, is_state_fault.then_some(suspect));
        self.give_up_doomed(handout, failures)
    }

    /// Makes a result for each key that has more than a plain success, and returns the failure of each result.
    fn gather_results(
        &mut self,
        context: &mut BatchContext<K>,
        shared: Option<&SharedFailure>,
        told: Option<StopReason>,
        is_state_fault: bool,
    ) -> Vec<Option<SharedFailure>> {
        let (mut marked, mut failures) = (context.take_marks(), Vec::new());
        for index in 0..self.taken.runs.len() {
            let (key, asked) = (self.taken.keys.get(index), context.asked_for(index));
            let own = if key.is_none() {
                let panic = self
                    .taken
                    .clone_panic
                    .take()
                    .expect("a key that is missing could not be cloned");
                Some(self.panicked(Subject::Key(None), panic.into()))
            } else if let Some(failure) = marked.remove(&index) {
                Some(self.policy.examine(failure.into_inner(), &self.announcer, Subject::Key(key)))
            } else {
                asked
                    .told
                    .filter(|&reason| reason == StopReason::Interrupted && shared.is_none())
                    .map(stopped)
            };
            let has_yielded = told.is_some_and(|reason| asked.has_yielded(reason));
            let is_shared = own.is_none() && shared.is_some() && !has_yielded;
            let failure = own.or_else(|| shared.filter(|_| is_shared).map(share));
            if failure.is_some() || asked.periodic != Periodic::default() {
                let mut result = self.result_of(index, failure.as_ref());
                (result.periodic, result.is_shared) = (asked.periodic, is_shared);
                result.is_state_fault = is_shared && is_state_fault;
                self.results.push(result);
                failures.push(failure);
            }
        }
        failures
    }

    fn result_of(&self, index: usize, failure: Option<&SharedFailure>) -> RunResult<K> {
        let verdict = failure.map_or(Verdict::Done, |failure| failure.verdict);
        let mut result = RunResult::new(index as u32, verdict, self.taken.runs[index].retries);
        result.stopped_by = failure.and_then(|failure| stopped_by(failure));
        result
    }

    fn panicked(&self, subject: Subject<'_, K>, panic: Panic) -> SharedFailure {
        if self.policy.stop_on_panic {
            self.control.fail(PoolError::panic(&format!("the run of {}", Text(subject)), &panic));
        }
        Contained::new(Arc::new(Failure::panic(panic)))
    }

    /// A key that is halved has not ended its run, and so counts for nothing yet.
    fn count_incidents(&self, is_overdue: bool) {
        let ended = || self.results.iter().filter(|result| result.outcome != OutcomeKind::Halved);
        let panics = ended().filter(|result| result.verdict == Verdict::Panic).count();
        if panics > 0 {
            self.control.dispatcher.count(Incident::Panic(panics));
        }
        if is_overdue {
            let halved = self.results.len() - ended().count();
            self.control.dispatcher.count(Incident::Timeout(self.taken.runs.len() - halved));
        }
    }

    /// Tells the log and the hooks, and moves each key that is given up into its result. A failure that a whole
    /// batch has `shared` is logged once.
    fn announce(
        &mut self,
        failures: &[Option<SharedFailure>],
        shared: Option<&SharedFailure>,
        elapsed: Option<Duration>,
        running_for: Duration,
    ) {
        let (log, shared) = (&self.announcer, shared.filter(|_| self.policy.takes_batches));
        let mut results = self.results.iter().zip(failures).peekable();
        let mut in_one_line = Vec::new();
        for (index, &RunInfo { retries, waited, .. }) in self.taken.runs.iter().enumerate() {
            let elapsed = elapsed.unwrap_or(running_for);
            let run = EndedRun { key: self.taken.keys.get(index), retries, waited, elapsed };
            let Some((result, Some(failure))) =
                results.next_if(|(result, _)| result.index as usize == index)
            else {
                log.log_success(&run);
                log.call_hooks(&run, Outcome::Succeeded);
                continue;
            };
            if result.is_shared && shared.is_some() {
                in_one_line.push((run, result));
            } else {
                log.log_failure(&run, result, failure);
            }
            Outcome::of(result.counts_as(), failure)
                .into_iter()
                .for_each(|outcome| log.call_hooks(&run, outcome));
        }
        shared.into_iter().for_each(|failure| log.log_batch_failure(&in_one_line, failure));

        if self.results.iter().any(|result| result.outcome.is_given_up()) {
            let mut keys: Vec<_> =
                self.taken.keys.drain(..).map(|key| Some(Contained::new(key))).collect();
            for (result, failure) in self.results.iter_mut().zip(failures) {
                let Some(failure) = failure.as_ref().filter(|_| result.outcome.is_given_up())
                else {
                    continue;
                };
                let key = keys.get_mut(result.index as usize).and_then(Option::take);
                self.policy.on_give_up.iter().for_each(|hook| hook(key.as_deref(), failure));
                result.given_up = Some((Arc::clone(failure), key.map(Contained::into_inner)));
            }
        }
    }

    /// Decides whether the worker goes on with its state. `suspect` is there if `reinit_if` has said no.
    fn review_state(&mut self, has_panicked: bool, suspect: Option<u32>) {
        let failed = || self.results.iter().filter(|result| result.verdict != Verdict::Done);
        // A timeout may be a connection that hangs. Any other stop says nothing about the state.
        let asks_for_retry = |result: &RunResult<K>| {
            result.verdict.is_plain_failure()
                && result.stopped_by.is_none_or(|reason| reason == StopReason::Timeout)
        };
        if self.results.iter().any(|result| result.periodic.repeat.is_some()) {
            self.control.has_repeats.store(true, Ordering::Relaxed);
        }
        if has_panicked {
            // It may be half changed.
            self.health.condition = Condition::Spoilt;
        } else if let Some(suspect) = suspect {
            let is_halved = failed().any(|result| result.outcome == OutcomeKind::Halved);
            self.health.lost(suspect, || is_halved || self.control.queue().stats().ready > 0);
        } else if failed().count() < self.taken.runs.len() {
            self.health.succeeded();
        } else if !failed().any(asks_for_retry) {
            self.health.answered();
        } else {
            // The states of a job may hold its results. But one whose keys repeat is a poller, and has no end.
            let ends = self.control.is_job() && !self.control.has_repeats.load(Ordering::Relaxed);
            let may_be_replaced = self.policy.has_init && !self.policy.keep_state && !ends;
            if let Some((runs, time)) = self.health.failed(may_be_replaced) {
                let (queue, worker) = (Text(self.announcer.queue), self.number);
                emit!(Warn, queue:%, worker; "{queue}: worker {worker} has failed {runs} runs in a row, over {time:.1?}, and replaces its state");
            }
        }
    }

    /// Gives each key that is doomed by a probe of this call that probe's failure. Returns the hand-out that is
    /// still to be ended.
    fn give_up_doomed(
        &mut self,
        handout: HandoutId,
        failures: Vec<Option<SharedFailure>>,
    ) -> Option<HandoutId> {
        let mut dooms: Vec<(Doom, SharedFailure)> = Vec::new();
        for (doom, failure) in self
            .results
            .iter()
            .zip(failures)
            .filter_map(|(result, failure)| result.doom.zip(failure))
        {
            if !dooms.iter().any(|(other, _)| other.is_of_same_group(doom)) {
                dooms.push((doom, failure));
            }
        }
        let (dispatcher, mut ended) = (&self.control.dispatcher, Some(handout));
        for (doom, failure) in dooms {
            loop {
                self.taken.clear();
                let results = std::mem::take(&mut self.results);
                ended = dispatcher
                    .exchange_for_doomed(ended, results, doom, &mut self.taken)
                    .map(|next| next.handout);
                let Some(handout) = ended else { break };
                self.taken.clone_panic.take().map(Panic::from);
                for index in 0..self.taken.runs.len() {
                    let mut result = self.result_of(index, Some(&failure));
                    (result.outcome, result.doom, result.is_shared) =
                        (OutcomeKind::RetriesUsedUp, Some(doom), true);
                    self.results.push(result);
                }
                dispatcher.ask_backoff(handout, &mut self.results);
                let failures: Vec<_> = self.results.iter().map(|_| Some(share(&failure))).collect();
                self.announce(&failures, Some(&failure), None, Duration::ZERO);
            }
        }
        ended
    }
}

fn share(failure: &SharedFailure) -> SharedFailure {
    Contained::new(Arc::clone(failure))
}

fn stopped(reason: StopReason) -> SharedFailure {
    Contained::new(Arc::new(Stopped(reason).into()))
}
