//! What a worker does about a run's result, whether for one key or for a batch.

use std::fmt::Debug;
use std::sync::Arc;
use std::time::{Duration, Instant};

use log::Level;

use super::announce::{Announcer, EndedRun, Hook, Subject};
use super::control::Control;
use super::error::PoolError;
use super::report::Outcome;
use crate::failure::{Failure, StopReason, Verdict, own_link};
use crate::state::{Ending, Failed, Incident, Judgement};
use crate::util::contain::Contained;
use crate::util::logging::{self, Text};
use crate::util::panic::{Panic, catch};

pub(super) type Test<'a> = Contained<Box<dyn Fn(&Failure) -> bool + Send + Sync + 'a>>;

/// What workers do about a run's result.
pub(super) struct Policy<'a, K> {
    pub max_retries: Option<u32>,
    pub permanent_if: Vec<Test<'a>>,
    pub reinit_if: Vec<Test<'a>>,
    pub bisect_if: Vec<Test<'a>>,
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

impl Stopwatch {
    #[inline]
    pub fn elapsed(&self) -> Option<Duration> {
        self.start.map(|start| start.elapsed())
    }

    #[inline]
    pub fn is_overdue(&self) -> bool {
        self.deadline.is_some_and(|deadline| deadline <= Instant::now())
    }
}

/// A failure that the policy has looked at.
pub(super) struct Examined {
    pub failure: Contained<Arc<Failure>>,
    is_stopped: bool,
    /// Whether it has passed a test of `reinit_if`.
    is_free: bool,
}

/// What is known of a worker's state.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum StateIs {
    /// No run has ended with it yet.
    New,
    Used,
    /// A panic may have left it half changed, or a failure has passed `reinit_if`.
    Spoilt,
    /// Its very first run failed so, as that of a connection which is made lazily does.
    DeadOnArrival,
}

pub(super) struct Worker<'w, K> {
    pub control: &'w Control<K>,
    pub number: usize,
    pub announcer: Announcer<'w, K>,
    pub policy: &'w Policy<'w, K>,
    pub state: StateIs,
}

impl<'w, K: Clone + Debug> Worker<'w, K> {
    pub fn new(control: &'w Control<K>, policy: &'w Policy<'w, K>, number: usize) -> Self {
        let (queue, hooks) = (control.queue().name(), &policy.on_finish);
        let announcer = Announcer { queue, worker: number, hooks };
        Self { control, number, announcer, policy, state: StateIs::New }
    }

    /// Whether it is not surplus.
    pub fn is_needed(&self) -> bool {
        self.number < self.control.workers()
    }

    #[inline]
    pub fn wants_keys(&self) -> bool {
        self.is_needed() && matches!(self.state, StateIs::New | StateIs::Used)
    }

    /// Notes that a call of the handler, and all that follows from its result, is over.
    pub fn end_call(&mut self) {
        if self.state == StateIs::New {
            self.state = StateIs::Used;
        }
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

    /// Makes a failure of a panic that so many `runs` will get.
    pub fn panicked(&mut self, subject: Subject<'_, K>, runs: usize, panic: Panic) -> Failure {
        self.state = StateIs::Spoilt;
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
    #[cold]
    pub fn fail(&self, run: &EndedRun<'_, K>, examined: &Examined) -> Ending {
        let (judgement, ending) = self.judge(run, examined);
        self.announcer.log_failure(run, &judgement, &examined.failure);
        self.announcer.call_hooks(run, Outcome::of(judgement.outcome, &examined.failure));
        ending
    }

    /// Makes a failure permanent if the policy says so.
    pub fn examine(&self, subject: Subject<'_, K>, mut failure: Failure) -> Examined {
        let is_stopped =
            catch(|| own_link::<StopReason>(failure.error()).is_some()).unwrap_or(false);
        let may_ask = !is_stopped && failure.verdict.is_plain_failure();
        if may_ask && self.passes("permanent_if", &self.policy.permanent_if, subject, &failure) {
            failure.verdict = Verdict::GiveUp;
        }
        Examined { failure: Contained::new(Arc::new(failure)), is_stopped, is_free: false }
    }

    /// The same for a failure that the handler returned, which may also condemn the worker's state.
    pub fn examine_result(&mut self, subject: Subject<'_, K>, failure: Failure) -> Examined {
        let mut examined = self.examine(subject, failure);
        let may_ask = !examined.is_stopped && !examined.failure.is_panic();
        if may_ask && self.passes("reinit_if", &self.policy.reinit_if, subject, &examined.failure) {
            let is_first_run = self.state == StateIs::New;
            self.state = if is_first_run { StateIs::DeadOnArrival } else { StateIs::Spoilt };
            examined.is_free = true;
        }
        examined
    }

    /// Whether a failure that a batch handler returned may be the fault of some of its keys.
    pub fn should_bisect(&self, subject: Subject<'_, K>, examined: &Examined) -> bool {
        let failure = &examined.failure;
        matches!(failure.verdict, Verdict::Retry | Verdict::RetryAfter(_) | Verdict::GiveUp)
            && !(examined.is_stopped || examined.is_free)
            && self.passes("bisect_if", &self.policy.bisect_if, subject, failure)
    }

    /// Whether a failure passes any of the tests of one setting. A test that panics says no.
    fn passes(
        &self,
        setting: &str,
        tests: &[Test<'_>],
        subject: Subject<'_, K>,
        failure: &Failure,
    ) -> bool {
        let log = |panic: &Panic| self.announcer.log_panic(setting, subject, panic);
        tests.iter().any(|test| catch(|| test(failure)).inspect_err(log).unwrap_or(false))
    }

    pub fn judge(&self, run: &EndedRun<'_, K>, examined: &Examined) -> (Judgement, Ending) {
        self.control.shutdown.catch_up();
        let failed = Failed {
            failure: &examined.failure,
            is_stopped: examined.is_stopped,
            is_free: examined.is_free,
            retries: run.retries,
            max_retries: self.policy.max_retries,
        };
        self.control.dispatcher.judge(run.id, &failed)
    }
}
