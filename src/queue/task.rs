//! One run of one key.

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::time::Duration;

use super::shared::{Shared, discard_remains};
use crate::contain::Contained;
use crate::logging::{Text, emit};
use crate::state::{Incident, RunId, Started, Verdict};

/// One run of one key, which ends with a verdict. A task that is dropped without one, by `?` or by
/// a panic, is a [`retry`](Self::retry), with a warning.
///
/// No other thread gets the key until then. Adds made meanwhile merge into one more run, whatever
/// the verdict. A task has no retry limit: compare [`retries`](Self::retries) with your own, or use
/// a [`ThreadPool`](crate::ThreadPool).
///
/// ```
/// # fn sync(_: &str) -> std::io::Result<()> { Ok(()) }
/// # let queue = requeue::Queue::new();
/// # queue.add("a")?;
/// # queue.close();
/// while let Some(task) = queue.take() {
///     match sync(task.key()) {
///         Ok(()) => task.done(),
///         Err(_) if task.retries() < 5 => task.retry(),
///         Err(_) => task.give_up(),
///     }
/// }
/// # assert_eq!(queue.stats().succeeded, 1);
/// # Ok::<(), requeue::BoxError>(())
/// ```
#[must_use = "a task that is dropped without a verdict is retried"]
pub struct Task<K> {
    key: Contained<K>,
    queue: Arc<Shared<K>>,
    /// Taken by the verdict.
    run: Option<RunId>,
    retries: u32,
    priority: i32,
}

impl<K> Task<K> {
    #[inline]
    pub(super) fn new(queue: Arc<Shared<K>>, started: Started<K>) -> Self {
        let Started { run, key, retries, priority } = started;
        Self { key: Contained::new(key), queue, run: Some(run), retries, priority }
    }

    /// The key to work on.
    pub fn key(&self) -> &K {
        &self.key
    }

    /// How many retries have come due since the key last succeeded: 0 on a first run.
    ///
    /// A retry that an add overtakes does not count, so a burst of events cannot use up a limit.
    pub fn retries(&self) -> u32 {
        self.retries
    }

    /// The priority at which the key was handed out.
    pub fn priority(&self) -> i32 {
        self.priority
    }

    /// Success. Resets the retry count.
    pub fn done(mut self) {
        self.end(Verdict::Done);
    }

    /// Success, and the key runs again after `delay`. Resets the retry count.
    pub fn requeue_after(mut self, delay: Duration) {
        self.end(Verdict::Requeue(delay));
    }

    /// Failure. The key runs again after its backoff.
    pub fn retry(mut self) {
        self.back_off();
    }

    /// Failure. The key runs again after `delay`, instead of its backoff.
    pub fn retry_after(mut self, delay: Duration) {
        self.end(Verdict::Retry(delay));
    }

    /// Failure, for good. Resets the retry count.
    ///
    /// It is counted in [`Stats::given_up`](crate::Stats::given_up). Only you know the cause, so
    /// logging it is up to you.
    pub fn give_up(mut self) {
        self.end(Verdict::GiveUp);
    }

    /// Neither success nor failure, but "not now", as after HTTP 429. The key runs again after
    /// `delay`, with the same retry count.
    ///
    /// Every other request for the key merges into that run. Only an add that
    /// [reschedules](crate::AddOptions::reschedule) makes it sooner.
    pub fn postpone(mut self, delay: Duration) {
        self.end(Verdict::Postpone(delay));
    }

    fn back_off(&mut self) {
        self.end(Verdict::Retry(self.queue.backoff.delay(self.retries)));
    }

    #[inline]
    fn end(&mut self, verdict: Verdict) {
        let shared = &*self.queue;
        let run = self.run.take().expect("a verdict consumes the task");
        let remains = shared.lock().state.finish(run, verdict, || shared.clock.now());
        discard_remains(remains);
    }

    #[cold]
    fn end_without_verdict(&mut self) {
        if std::thread::panicking() {
            self.queue.count(Incident::Panic);
        }
        let (queue, retries) = (Text(&self.queue.name), self.retries);
        emit!(Warn, queue:%, retries; "{queue}: a task was dropped without a verdict, and will be retried");
        self.back_off();
    }
}

impl<K> Drop for Task<K> {
    #[inline]
    fn drop(&mut self) {
        if self.run.is_some() {
            self.end_without_verdict();
        }
    }
}

/// Leaves the key out, so that it need not be `Debug`.
impl<K> fmt::Debug for Task<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Task")
            .field("queue", &self.queue.name)
            .field("retries", &self.retries)
            .field("priority", &self.priority)
            .finish_non_exhaustive()
    }
}

// A key must not change while it is held, so a panic cannot leave it half changed.
impl<K> UnwindSafe for Task<K> {}
impl<K> RefUnwindSafe for Task<K> {}
