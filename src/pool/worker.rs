//! A worker's life, and what it does about a run's result, whether for one key or for a batch.

use std::fmt::Debug;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use log::Level;

use super::announce::{Announcer, EndedRun, Hook, Subject};
use super::control::Control;
use super::error::{PoolError, PoolErrorKind};
use super::report::Outcome;
use crate::failure::{BoxError, Failure, StopReason, Verdict, has_link};
use crate::state::{Ending, Failed, Incident, Judgement};
use crate::util::contain::{Contained, discard};
use crate::util::logging::{self, Text};
use crate::util::panic::{Panic, catch};

type Test<'a> = Contained<Box<dyn Fn(&Failure) -> bool + Send + Sync + 'a>>;

/// What workers do about a run's result.
pub(super) struct Policy<'a, K> {
    pub max_retries: Option<u32>,
    pub permanent_if: Vec<Test<'a>>,
    pub run_timeout: Option<Duration>,
    pub stop_on_panic: bool,
    pub on_finish: Vec<Hook<'a, K>>,
}

/// The clock of one call of a handler.
pub(super) struct Stopwatch {
    /// `None` unless a hook or the debug log may ask for the time of a run that succeeds.
    start: Option<Instant>,
    pub deadline: Option<Instant>,
}

/// A failure that the policy has looked at.
pub(super) struct Examined {
    pub failure: Contained<Arc<Failure>>,
    is_stopped: bool,
}

pub(super) struct Worker<'w, K> {
    pub control: &'w Control<K>,
    pub number: usize,
    pub announcer: Announcer<'w, K>,
    policy: &'w Policy<'w, K>,
    /// Whether a run has panicked since the worker's state was built.
    has_panicked: bool,
}

impl<'w, K: Clone + Debug> Worker<'w, K> {
    pub fn new(control: &'w Control<K>, policy: &'w Policy<'w, K>, number: usize) -> Self {
        let (queue, hooks) = (control.queue().name(), &policy.on_finish);
        let announcer = Announcer { queue, worker: number, hooks };
        Self { control, number, announcer, policy, has_panicked: false }
    }

    /// Works until the queue is drained, this worker is surplus, or `init` fails.
    ///
    /// `serve` runs keys for as long as the worker [wants them](Self::wants_keys).
    pub fn work<S>(
        mut self,
        init: &impl Fn(usize) -> Result<S, BoxError>,
        serve: &impl Fn(&mut Self, &mut S),
    ) {
        let control = self.control;
        control.dispatcher.as_worker(|| {
            while self.wants_keys() && !control.queue().halted().is_stopped() {
                let Some(mut state) = self.build(init) else { break };
                serve(&mut self, &mut state);
                discard(state);
                // A panic may have left the state half changed, so the worker goes on with a new one.
                if !std::mem::take(&mut self.has_panicked) || control.dispatcher.is_drained() {
                    break;
                }
            }
        });
    }

    pub fn wants_keys(&self) -> bool {
        self.number < self.control.workers.load(Ordering::Relaxed) && !self.has_panicked
    }

    fn build<S>(&self, init: &impl Fn(usize) -> Result<S, BoxError>) -> Option<S> {
        let state = catch(|| init(self.number)).unwrap_or_else(|panic| Err(panic.into()));
        let fail = |error| {
            let what = format!("the init of worker {} failed", self.number);
            self.control.fail(PoolError::caused(PoolErrorKind::Init, &what, error));
        };
        state.map_err(fail).ok()
    }

    /// Reading the clock is a large part of a short run, so it is done only if someone may ask.
    pub fn start_stopwatch(&self) -> Stopwatch {
        let is_observed = !self.policy.on_finish.is_empty() || logging::enabled(Level::Debug);
        let deadline = |timeout| Instant::now().checked_add(timeout);
        Stopwatch {
            start: is_observed.then(Instant::now),
            deadline: self.policy.run_timeout.and_then(deadline),
        }
    }

    /// Counts the `runs` of a handler that took too long, and returns its time if that was measured.
    pub fn stop_stopwatch(&self, stopwatch: &Stopwatch, runs: usize) -> Option<Duration> {
        if stopwatch.deadline.is_some_and(|deadline| deadline <= Instant::now()) {
            self.control.dispatcher.count(Incident::Timeout(runs));
        }
        stopwatch.start.map(|start| start.elapsed())
    }

    /// Makes a failure of a panic that so many `runs` will get.
    pub fn panicked(&mut self, subject: Subject<'_, K>, runs: usize, panic: Panic) -> Failure {
        self.has_panicked = true;
        self.control.dispatcher.count(Incident::Panic(runs));
        if self.policy.stop_on_panic {
            self.control.fail(PoolError::panic(&format!("the run of {}", Text(subject)), &panic));
        }
        Failure::panic(panic)
    }

    pub fn succeed(&self, run: &EndedRun<'_, K>, requeue: Option<Duration>) -> Ending {
        if let Some(elapsed) = run.elapsed {
            self.announcer.log_success(run, elapsed);
            self.announcer.call_hooks(run, Outcome::Succeeded);
        }
        Ending::of(requeue.map_or(Verdict::Done, Verdict::RequeueAfter))
    }

    /// Logs the failure of one run, tells the hooks, and returns how the run ends.
    pub fn fail(&self, run: &EndedRun<'_, K>, failure: Failure) -> Ending {
        let examined = self.examine(Subject::Key(run.key), failure);
        let (judgement, ending) = self.judge(run, &examined);
        self.announcer.log_failure(run, &judgement, &examined.failure);
        self.announcer.call_hooks(run, Outcome::of(judgement.outcome, &examined.failure));
        ending
    }

    /// Makes a failure permanent if the policy says so.
    pub fn examine(&self, subject: Subject<'_, K>, mut failure: Failure) -> Examined {
        let is_stopped = catch(|| has_link::<StopReason>(failure.error())).unwrap_or(false);
        let passes = |test: &Test<'_>| {
            let answer = catch(|| test(&failure));
            answer
                .inspect_err(|panic| self.announcer.log_panic("permanent_if", subject, panic))
                .unwrap_or(false)
        };
        let may_ask =
            !is_stopped && matches!(failure.verdict, Verdict::Retry | Verdict::RetryAfter(_));
        if may_ask && self.policy.permanent_if.iter().any(passes) {
            failure.verdict = Verdict::GiveUp;
        }
        Examined { failure: Contained::new(Arc::new(failure)), is_stopped }
    }

    pub fn judge(&self, run: &EndedRun<'_, K>, examined: &Examined) -> (Judgement, Ending) {
        self.control.shutdown.catch_up();
        let failed = Failed {
            failure: &examined.failure,
            is_stopped: examined.is_stopped,
            has_retries_left: self.policy.max_retries.is_none_or(|max| run.retries < max),
        };
        self.control.dispatcher.judge(run.id, run.retries, &failed)
    }
}
