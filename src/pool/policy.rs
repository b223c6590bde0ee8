//! What a pool's settings make of a failure.

use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use super::announce::{Announcer, Hook, Subject};
use crate::failure::{Failure, StopReason, Verdict, own_link};
use crate::state::{Halving, RetryPolicy};
use crate::util::contain::Contained;
use crate::util::panic::{Panic, catch};

const DEFAULT_RETRIES: u32 = 15;

pub(super) type Test<'a> = Contained<Box<dyn Fn(&Failure) -> bool + Send + Sync + 'a>>;
pub(super) type OnGiveUp<'a, K> = Box<dyn Fn(Option<&K>, &Arc<Failure>) + Send + Sync + 'a>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum MaxRetries {
    Default,
    Set(u32),
    Unlimited,
}

pub(super) struct Policy<'a, K> {
    pub max_retries: MaxRetries,
    pub permanent_if: Vec<Test<'a>>,
    pub reinit_if: Vec<Test<'a>>,
    pub bisect_if: Vec<Test<'a>>,
    pub run_timeout: Option<Duration>,
    pub stop_on_panic: bool,
    pub takes_batches: bool,
    /// Whether the workers have a state of the user's, and whether a service is to keep one that fails.
    pub has_init: bool,
    pub keep_state: bool,
    pub on_finish: Vec<Hook<'a, K>>,
    /// For `collect`, which needs the failure itself and not a reference.
    pub on_give_up: Option<OnGiveUp<'a, K>>,
}

impl<K: Debug> Policy<'_, K> {
    pub fn new() -> Self {
        Self {
            max_retries: MaxRetries::Default,
            permanent_if: Vec::new(),
            reinit_if: Vec::new(),
            bisect_if: Vec::new(),
            run_timeout: None,
            stop_on_panic: false,
            takes_batches: false,
            has_init: true,
            keep_state: false,
            on_finish: Vec::new(),
            on_give_up: None,
        }
    }

    fn retry_limit(&self) -> Option<u32> {
        match self.max_retries {
            MaxRetries::Default => Some(DEFAULT_RETRIES),
            MaxRetries::Set(retries) => Some(retries),
            MaxRetries::Unlimited => None,
        }
    }

    pub fn for_judge(&self, is_job: bool, workers: usize, halving: Halving) -> RetryPolicy {
        // A service has nobody to tell, so it waits for its host unless it was told not to.
        let gives_up_groups = is_job || self.max_retries != MaxRetries::Default;
        RetryPolicy {
            max_retries: self.retry_limit(),
            gives_up_groups,
            free_retries: workers as u32,
            halving,
        }
    }

    /// Decides whether a failure is permanent.
    pub fn examine(
        &self,
        mut failure: Failure,
        log: &Announcer<'_, K>,
        subject: Subject<'_, K>,
    ) -> Contained<Arc<Failure>> {
        let passes_test = || passes("permanent_if", &self.permanent_if, &failure, log, subject);
        failure.verdict = match (stopped_by(&failure), failure.verdict) {
            (None, verdict) if verdict.is_plain_failure() && passes_test() => Verdict::GiveUp,
            // `map_err(Failure::permanent)` takes in a stop too, which says nothing about the key.
            (Some(StopReason::Pool | StopReason::Interrupted), Verdict::GiveUp) => Verdict::Retry,
            (_, verdict) => verdict,
        };
        Contained::new(Arc::new(failure))
    }

    /// Whether the failure that a handler returned is the fault of its worker's state.
    pub fn blames_state(
        &self,
        failure: &Failure,
        log: &Announcer<'_, K>,
        subject: Subject<'_, K>,
    ) -> bool {
        let may_ask = stopped_by(failure).is_none() && !failure.is_panic();
        may_ask && passes("reinit_if", &self.reinit_if, failure, log, subject)
    }

    /// Whether the failure of a whole call may be the fault of only some of its keys.
    pub fn halving(
        &self,
        failure: &Failure,
        is_state_fault: bool,
        log: &Announcer<'_, K>,
        keys: usize,
    ) -> Halving {
        let may_be_one_key = match failure.verdict {
            Verdict::Panic => !self.stop_on_panic,
            Verdict::Retry | Verdict::RetryAfter(_) | Verdict::GiveUp => {
                stopped_by(failure).is_none_or(|reason| reason == StopReason::Timeout)
            }
            _ => false,
        };
        let may_ask =
            keys > 1 && !failure.is_panic() && (failure.is_permanent() || !is_state_fault);
        if !self.takes_batches || !may_be_one_key {
            Halving::Never
        } else if may_ask
            && passes("bisect_if", &self.bisect_if, failure, log, Subject::Batch(keys))
        {
            Halving::Always
        } else if self.max_retries == MaxRetries::Set(0) {
            // The user wants no key in a second call.
            Halving::Never
        } else if failure.is_permanent() || failure.is_panic() {
            Halving::Always
        } else {
            // Even with no limit, good keys must not wait behind a bad one for ever.
            Halving::After(self.retry_limit().unwrap_or(DEFAULT_RETRIES))
        }
    }
}

/// Why the run was told to stop, if this failure is `Stopped`.
pub(super) fn stopped_by(failure: &Failure) -> Option<StopReason> {
    catch(|| own_link::<StopReason>(failure.error()).copied()).ok()?
}

/// Whether a failure passes any of the tests of one setting. A test that panics says no.
fn passes<K: Debug>(
    setting: &str,
    tests: &[Test<'_>],
    failure: &Failure,
    log: &Announcer<'_, K>,
    subject: Subject<'_, K>,
) -> bool {
    let log = |panic: &Panic| log.log_panic(setting, subject, panic);
    tests.iter().any(|test| catch(|| test(failure)).inspect_err(log).unwrap_or(false))
}
