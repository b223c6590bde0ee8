//! The worker loop: take a key, call the handler, give the verdict.

use std::fmt::Debug;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use log::Level;

use super::announce::Key;
use super::context::StopReason;
use super::control::Control;
use super::failure::Remedy;
use super::{Failure, Outcome, PoolError, PoolErrorKind, Run, RunContext};
use crate::contain::{Contained, catch, discard};
use crate::logging::{self, Text, chain};
use crate::queue::{BoxError, Shared, Turn};
use crate::state::{Incident, RunId, Verdict};

type Test<'a> = Contained<Box<dyn Fn(&Failure) -> bool + Send + Sync + 'a>>;
type Hook<'a, K> = Contained<Box<dyn Fn(&Run<'_, K>) + Send + Sync + 'a>>;

/// What workers do about a run's result.
pub(super) struct Policy<'a, K> {
    pub max_retries: Option<u32>,
    pub permanent_if: Vec<Test<'a>>,
    pub run_timeout: Option<Duration>,
    pub stop_on_panic: bool,
    pub on_finish: Vec<Hook<'a, K>>,
}

pub(super) struct Worker<'w, K> {
    control: &'w Control<K>,
    pub queue: &'w Shared<K>,
    pub policy: &'w Policy<'w, K>,
    pub context: RunContext<K>,
    /// Whether a run has panicked since the worker's state was built.
    tainted: bool,
}

impl<'w, K: Clone + Debug> Worker<'w, K> {
    pub fn new(control: &'w Control<K>, policy: &'w Policy<'w, K>, number: usize) -> Self {
        let context = RunContext::new(&control.queue, number);
        Self { control, queue: control.queue.shared(), policy, context, tainted: false }
    }

    /// Works until the queue is drained, this worker is surplus, or `init` fails.
    pub fn work<S>(
        mut self,
        init: &impl Fn(usize) -> Result<S, BoxError>,
        handler: &impl Fn(&mut S, &K, &RunContext<K>) -> Result<(), Failure>,
    ) {
        let (control, queue, number) = (self.control, self.queue, self.context.worker());
        let needed = || number < control.workers.load(Ordering::Relaxed);
        queue.as_worker(|| {
            while needed() && !queue.halted.is_stopped() {
                let Some(mut state) = self.build(init) else { break };
                let mut last = None;
                self.tainted = false;
                while let Some(turn) = queue.next_turn(last, || needed() && !self.tainted) {
                    last = Some(self.run(turn, |key, context| handler(&mut state, key, context)));
                }
                discard(state);
                if !self.tainted || queue.lock().state.is_drained() {
                    break;
                }
            }
        });
    }

    fn build<S>(&self, init: &impl Fn(usize) -> Result<S, BoxError>) -> Option<S> {
        let number = self.context.worker();
        let state = catch(|| init(number)).unwrap_or_else(|panic| Err(panic.into()));
        let fail = |error| {
            let what = format!("the init of worker {number} failed");
            self.control.fail(PoolError::caused(PoolErrorKind::Init, &what, error));
        };
        state.map_err(fail).ok()
    }

    #[inline]
    fn run(
        &mut self,
        turn: Turn<K>,
        handler: impl FnOnce(&K, &RunContext<K>) -> Result<(), Failure>,
    ) -> (RunId, Verdict) {
        let Policy { run_timeout, on_finish, .. } = self.policy;
        // Reading the clock is a large part of a short run, so it is done only if someone may ask.
        let observed = !on_finish.is_empty() || logging::enabled(Level::Debug);
        let timed = observed || run_timeout.is_some() || logging::enabled(Level::Error);
        let start = timed.then(Instant::now);
        let deadline =
            start.zip(*run_timeout).and_then(|(start, timeout)| start.checked_add(timeout));
        self.context.begin(turn.retries, turn.priority, deadline);

        let (key, result) = match turn.key {
            Ok(key) => {
                let result = catch(|| handler(&key, &self.context));
                (Some(Contained::new(key)), result)
            }
            Err(payload) => (None, Err(payload.into())),
        };
        if self.context.has_timed_out() {
            self.queue.count(Incident::Timeout);
        }
        let key = key.as_deref();
        let elapsed = || start.map_or(Duration::ZERO, |start| start.elapsed());

        let mut failure = match result {
            Ok(Ok(())) => {
                if observed {
                    self.announce(key, elapsed(), Outcome::Succeeded);
                }
                return (turn.run, self.context.requeue().map_or(Verdict::Done, Verdict::Requeue));
            }
            Ok(Err(failure)) => failure,
            Err(panic) => {
                self.tainted = true;
                self.queue.count(Incident::Panic);
                if self.policy.stop_on_panic {
                    self.control
                        .fail(PoolError::panic(&format!("the run of {}", Text(Key(key))), &panic));
                }
                Failure::panic(panic)
            }
        };
        let elapsed = elapsed();
        let (verdict, outcome) = self.judge(&turn.run, key, &mut failure);
        self.announce(key, elapsed, outcome);
        discard(failure);
        (turn.run, verdict)
    }

    /// Decides what becomes of the key of a failed run.
    #[cold]
    fn judge<'f>(
        &self,
        run: &RunId,
        key: Option<&K>,
        failure: &'f mut Failure,
    ) -> (Verdict, Outcome<'f>) {
        if self.is_permanent_by_policy(key, failure) {
            failure.remedy = Remedy::GiveUp;
        }
        let (failure, retries) = (&*failure, self.context.retries());
        let verdict = match failure.remedy {
            Remedy::GiveUp => return (Verdict::GiveUp, Outcome::GaveUp(failure)),
            Remedy::Postpone(delay) => Verdict::Postpone(delay),
            Remedy::RetryAfter(delay) => Verdict::Retry(delay),
            Remedy::Retry | Remedy::RetryPanic => Verdict::Retry(self.queue.backoff.delay(retries)),
        };
        if self.queue.is_removed(run) {
            (verdict, Outcome::Removed(failure))
        } else if let Verdict::Postpone(_) = verdict {
            (verdict, Outcome::Postponed(failure))
        } else if self.control.is_stopping() {
            (verdict, Outcome::Unfinished(failure))
        } else if self.policy.max_retries.is_some_and(|max| retries >= max) {
            (Verdict::RetriesUsedUp, Outcome::GaveUp(failure))
        } else {
            (verdict, Outcome::Retrying(failure))
        }
    }

    fn is_permanent_by_policy(&self, key: Option<&K>, failure: &Failure) -> bool {
        let passes = |test: &Test<'_>| {
            let ask =
                || !chain(failure.error()).any(|link| link.is::<StopReason>()) && test(failure);
            catch(ask).unwrap_or_else(|panic| {
                self.log_panic("permanent_if", key, &panic);
                false
            })
        };
        matches!(failure.remedy, Remedy::Retry | Remedy::RetryAfter(_))
            && self.policy.permanent_if.iter().any(passes)
    }
}
