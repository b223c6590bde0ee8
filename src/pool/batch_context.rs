//! What a batch handler is told, and how it fails single keys.

use std::collections::BTreeMap;
use std::fmt;
use std::panic::UnwindSafe;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use super::context::{Asked, RunContext, Stopped};
use crate::failure::{Failure, StopReason};
use crate::queue::Queue;
use crate::state::{RunInfo, Started};
use crate::sync::Mutex;
use crate::util::contain::Contained;

/// A batch handler's view of its batch and its pool. An index is a place in the slice of keys.
pub struct BatchContext<K> {
    /// In a pool of single keys, this is the key's own context, and the rest is not used.
    pub(super) whole: RunContext<K>,
    is_batch: bool,
    /// `None` in a test.
    started: Option<Started>,
    runs: Vec<RunInfo>,
    /// The context of each key. Most handlers ask for none, so they are made on demand.
    each: OnceLock<Vec<RunContext<K>>>,
    failures: Mutex<BTreeMap<usize, Contained<Failure>>>,
}

impl<K> BatchContext<K> {
    /// Makes a context with which a test can call a handler without a pool. `retries` has one count
    /// for each key.
    ///
    /// ```
    /// use requeue::{BatchContext, Failure, Queue};
    ///
    /// fn write(ids: &[i64], ctx: &BatchContext<i64>) -> Result<(), Failure> {
    ///     for (index, _) in ids.iter().enumerate().filter(|(_, id)| **id < 0) {
    ///         ctx.fail(index, Failure::permanent("a negative id"));
    ///     }
    ///     Ok(())
    /// }
    ///
    /// let ctx = BatchContext::for_test(&Queue::new(), &[0, 0]);
    /// assert!(write(&[7, -1], &ctx).is_ok());
    /// assert!(matches!(ctx.take_failures()[..], [(1, _)]));
    /// ```
    pub fn for_test(queue: &Queue<K>, retries: &[u32]) -> Self {
        let runs =
            retries.iter().map(|&retries| RunInfo { retries, ..RunInfo::default() }).collect();
        Self { runs, ..Self::new(queue, 0, true) }
    }

    /// Gives one key this failure, whatever the handler returns. Of several calls, the last holds.
    ///
    /// # Panics
    ///
    /// If there is no key at `index`. That is the handler's panic, so no key is lost.
    #[track_caller]
    pub fn fail(&self, index: usize, failure: impl Into<Failure>) {
        self.assert_has(index);
        let failure = Contained::new(failure.into());
        let earlier = self.failures.lock().insert(index, failure);
        // A failure is the user's, so it is made and dropped outside the lock.
        drop(earlier);
    }

    /// The context of one key: for its retries, a requeue or a repeat, and whether it is interrupted.
    ///
    /// # Panics
    ///
    /// If there is no key at `index`.
    #[track_caller]
    pub fn context_of(&self, index: usize) -> &RunContext<K> {
        self.assert_has(index);
        let make = |(index, &run): (usize, &RunInfo)| {
            let mut context = RunContext::new(self.queue(), self.worker(), run.retries);
            context.begin(self.started.map(|started| (started, index, run)), self.whole.deadline());
            context
        };
        &self.each.get_or_init(|| self.runs.iter().enumerate().map(make).collect())[index]
    }

    /// The pool's queue: see [`RunContext::queue`].
    pub fn queue(&self) -> &Queue<K> {
        self.whole.queue()
    }

    /// The worker's number, from 0.
    pub fn worker(&self) -> usize {
        self.whole.worker()
    }

    /// Whether the handler should return soon, because the pool is stopping now or the batch has timed
    /// out. The interruption of one key shows only in [its context](Self::context_of).
    ///
    /// Once this has said yes, the handler's `Ok` counts as [`Stopped`]: see [`RunContext::should_stop`].
    pub fn should_stop(&self) -> bool {
        self.whole.should_stop()
    }

    /// Fails if the handler [should stop](Self::should_stop). Pass that on with `?`.
    ///
    /// # Errors
    ///
    /// [`Stopped`], as for [`RunContext::check`].
    pub fn check(&self) -> Result<(), Stopped> {
        self.whole.check()
    }

    /// Blocks for `time`, in real time, or until [`should_stop`](Self::should_stop).
    ///
    /// # Errors
    ///
    /// [`Stopped`] if it ended early. Pass that on with `?`.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use requeue::{BatchContext, Queue};
    /// let queue = Queue::<u32>::new();
    /// let ctx = BatchContext::for_test(&queue, &[0]);
    /// queue.close_now();
    /// assert!(ctx.sleep(Duration::from_secs(3600)).is_err());
    /// ```
    pub fn sleep(&self, time: Duration) -> Result<(), Stopped> {
        self.whole.sleep(time)
    }

    /// Takes back what [`fail`](Self::fail) was given, in the order of the keys.
    ///
    /// # Panics
    ///
    /// Unless the context is from [`for_test`](Self::for_test). In a pool, those keys would count as written.
    #[track_caller]
    pub fn take_failures(&self) -> Vec<(usize, Failure)> {
        assert!(self.started.is_none(), "`take_failures` is only for a context from `for_test`");
        let failures = std::mem::take(&mut *self.failures.lock());
        failures.into_iter().map(|(index, failure)| (index, failure.into_inner())).collect()
    }

    pub(super) fn new(queue: &Queue<K>, worker: usize, is_batch: bool) -> Self {
        let (runs, each, failures) = Default::default();
        Self {
            whole: RunContext::new(queue, worker, 0),
            is_batch,
            started: None,
            runs,
            each,
            failures,
        }
    }

    /// Makes this the context of a new call.
    #[inline]
    pub(super) fn begin(&mut self, started: Started, runs: &[RunInfo], deadline: Option<Instant>) {
        if self.is_batch {
            (self.started, self.runs) = (Some(started), runs.to_vec());
        }
        self.whole
            .begin(runs.first().filter(|_| !self.is_batch).map(|&run| (started, 0, run)), deadline);
    }

    /// Lets go of what a batch needed.
    pub(super) fn clear(&mut self) {
        (self.runs, self.each) = Default::default();
    }

    /// Whether the handler may have asked for anything, or been told to stop.
    #[inline]
    pub(super) fn is_touched(&mut self) -> bool {
        self.whole.asked().is_some()
            || (self.is_batch && (self.each.get().is_some() || !self.failures.get_mut().is_empty()))
    }

    /// Why the whole call was told to stop. A handler that learns of a halt or a timeout through one key's
    /// context may have left the others undone too.
    pub(super) fn told_to_stop(&mut self) -> Option<StopReason> {
        let through_keys = self
            .each
            .get_mut()
            .into_iter()
            .flatten()
            .filter_map(|context| context.asked().as_ref()?.told);
        let mut through_keys = through_keys.filter(|&reason| reason != StopReason::Interrupted);
        self.whole.asked().and_then(|asked| asked.told).or_else(|| through_keys.next())
    }

    pub(super) fn asked_for(&mut self, index: usize) -> Asked {
        let context = if self.is_batch {
            self.each.get_mut().and_then(|each| each.get_mut(index))
        } else {
            Some(&mut self.whole)
        };
        context.and_then(|context| *context.asked()).unwrap_or_default()
    }

    pub(super) fn take_marks(&mut self) -> BTreeMap<usize, Contained<Failure>> {
        std::mem::take(self.failures.get_mut())
    }

    #[track_caller]
    fn assert_has(&self, index: usize) {
        let keys = self.runs.len();
        assert!(index < keys, "there is no index {index} in a batch of {keys} key(s)");
    }
}

impl<K> fmt::Debug for BatchContext<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BatchContext")
            .field("queue", &self.queue().name())
            .field("worker", &self.worker())
            .field("keys", &self.runs.len())
            .finish_non_exhaustive()
    }
}

// Like `RunContext`. A failure is stored whole or not at all.
impl<K> UnwindSafe for BatchContext<K> {}
