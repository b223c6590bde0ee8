//! What a batch handler is told, and how it fails single keys.

use std::collections::BTreeMap;
use std::fmt;
use std::panic::UnwindSafe;
use std::time::{Duration, Instant};

use super::context::{Asked, RunContext, Stopped};
use crate::failure::Failure;
use crate::queue::Queue;
use crate::state::Started;
use crate::sync::Mutex;

/// A batch handler's view of its batch and its pool. An index is a place in the slice of keys.
pub struct BatchContext<K> {
    whole: RunContext<K>,
    /// The first `len` are this batch's. The rest are kept for later ones.
    keys: Vec<RunContext<K>>,
    len: usize,
    failures: Mutex<BTreeMap<usize, Failure>>,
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
        let keys = retries.iter().map(|&retries| RunContext::for_test(queue, retries)).collect();
        Self { keys, len: retries.len(), ..Self::new(queue, 0) }
    }

    /// Gives one key this failure, whatever the handler returns. Of several calls, the last holds.
    ///
    /// # Panics
    ///
    /// If there is no key at `index`. That is the handler's panic, so no key is lost.
    #[track_caller]
    pub fn fail(&self, index: usize, failure: impl Into<Failure>) {
        self.assert_has(index);
        let failure = failure.into();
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
        &self.keys[index]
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

    /// Takes back what [`fail`](Self::fail) was given, in the order of the keys. It is only for
    /// [tests](Self::for_test): in a real handler it erases the marks, and those keys count as written.
    pub fn take_failures(&self) -> Vec<(usize, Failure)> {
        std::mem::take(&mut *self.failures.lock()).into_iter().collect()
    }

    pub(super) fn new(queue: &Queue<K>, worker: usize) -> Self {
        let whole = RunContext::new(queue, worker);
        Self { whole, keys: Vec::new(), len: 0, failures: Mutex::default() }
    }

    /// Makes this the context of a new call.
    pub(super) fn begin<'r>(
        &mut self,
        runs: impl ExactSizeIterator<Item = &'r Started<()>>,
        deadline: Option<Instant>,
    ) {
        self.whole.set_deadline(deadline);
        self.len = runs.len();
        while self.keys.len() < self.len {
            self.keys.push(RunContext::new(self.queue(), self.worker()));
        }
        self.keys.iter_mut().zip(runs).for_each(|(context, run)| context.begin(run, deadline));
    }

    /// What the handler has asked for each key.
    pub(super) fn asked(&mut self) -> impl Iterator<Item = Asked> {
        self.keys[..self.len].iter_mut().map(|context| *context.asked())
    }

    pub(super) fn shrink_to(&mut self, keys: usize) {
        self.keys.truncate(keys);
        self.keys.shrink_to(keys);
    }

    #[track_caller]
    fn assert_has(&self, index: usize) {
        assert!(index < self.len, "there is no index {index} in a batch of {} key(s)", self.len);
    }
}

impl<K> fmt::Debug for BatchContext<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BatchContext")
            .field("queue", &self.queue().name())
            .field("worker", &self.worker())
            .field("keys", &self.len)
            .finish_non_exhaustive()
    }
}

// Like `RunContext`. A failure is stored whole or not at all.
impl<K> UnwindSafe for BatchContext<K> {}
