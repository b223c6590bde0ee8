//! One run of one key.

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::time::Duration;

use super::lock::{Locked, RunHandle, Shared, ask_backoff};
use crate::failure::Verdict;
use crate::state::{Incident, Periodic, RetryPolicy, RunInfo, RunResult, Started};
use crate::util::contain::Contained;
use crate::util::logging::{Text, emit};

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
    run: RunHandle,
    has_verdict: bool,
    retries: u32,
    priority: i32,
}

impl<K> Task<K> {
    #[inline]
    pub(super) fn new(queue: Arc<Shared<K>>, key: K, info: RunInfo, started: Started) -> Self {
        let (RunInfo { retries, priority, .. }, run) = (info, RunHandle::new(started, 0));
        Self { key: Contained::new(key), queue, run, has_verdict: false, retries, priority }
    }

    /// The key to work on.
    pub fn key(&self) -> &K {
        &self.key
    }

    /// How many retries have come due since the key last succeeded: 0 on a first run.
    ///
    /// A retry counts only if its own delay is over when the key comes due, so a burst of adds cannot use up
    /// a limit.
    pub fn retries(&self) -> u32 {
        self.retries
    }

    /// The priority at which the key was handed out.
    pub fn priority(&self) -> i32 {
        self.priority
    }

    /// Whether an add has [interrupted](crate::AddOptions::interrupt) this run, or its key was
    /// [cancelled](crate::Queue::cancel).
    ///
    /// A [`retry`](Self::retry) then counts as cancelled, and the key runs again as that add asked.
    /// Under [`strict_backoff`](crate::QueueBuilder::strict_backoff), or in a panic, it is a retry
    /// like any other.
    pub fn is_interrupted(&self) -> bool {
        self.run.is_interrupted(&self.queue)
    }

    /// Success. Resets the retry count.
    #[doc(alias = "Forget")]
    #[inline]
    pub fn done(mut self) {
        self.has_verdict = true;
        Locked::new(&self.queue).state.finish(
            self.run.id.handout,
            &mut [],
            &self.queue.clock.now(),
        );
    }

    /// Success, and the key runs again after `delay`. Resets the retry count.
    pub fn requeue_after(mut self, delay: Duration) {
        self.end_with(Verdict::Done, Periodic { requeue: Some(delay), repeat: None });
    }

    /// Failure. The key runs again after its backoff.
    pub fn retry(mut self) {
        self.end(Verdict::Retry);
    }

    /// Failure. The key runs again after `delay`, instead of its backoff, and no add makes that sooner.
    pub fn retry_after(mut self, delay: Duration) {
        self.end(Verdict::RetryAfter(delay));
    }

    /// Failure, because what is behind the key's group is down: see
    /// [`Failure::retry_group`](crate::Failure::retry_group). A task has no retry limit, so no key is
    /// given up for it.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use requeue::{ManualClock, Queue};
    /// let clock = ManualClock::new();
    /// let queue = Queue::builder().manual_clock(&clock).build()?;
    /// queue.add_all(["a", "b", "c"])?;
    /// queue.try_take()?.retry_group();
    /// assert!(queue.try_take().is_err()); // Everything waits for the backoff,
    /// clock.advance(Duration::from_millis(5));
    /// let probe = queue.try_take()?;
    /// assert!(queue.try_take().is_err()); // and then one key tries the service.
    /// probe.done();
    /// let _both = (queue.try_take()?, queue.try_take()?);
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    pub fn retry_group(mut self) {
        self.end(Verdict::RetryGroup);
    }

    /// Failure, for good. Resets the retry count.
    ///
    /// It is counted in [`Stats::given_up`](crate::Stats::given_up). Only you know the cause, so
    /// logging and keeping the key are up to you.
    pub fn give_up(mut self) {
        self.end(Verdict::GiveUp);
    }

    /// Neither success nor failure, but "not now", as after HTTP 429. The key runs again after
    /// `delay`, with the same retry count.
    ///
    /// Every other request for the key merges into that run. Only an add that
    /// [reschedules](crate::AddOptions::reschedule) makes it sooner.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use requeue::Queue;
    /// let queue = Queue::new();
    /// queue.add("a")?;
    /// queue.try_take()?.postpone(Duration::from_secs(3600));
    /// queue.add("a")?;
    /// assert!(queue.try_take().is_err());
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    pub fn postpone(mut self, delay: Duration) {
        self.end(Verdict::Postpone(delay));
    }

    /// Like [`postpone`](Self::postpone), and in the same step [pauses](crate::Groups::pause_for) the
    /// key's group for as long. In a queue without groups, it [pauses](crate::Queue::pause) the queue.
    ///
    /// ```
    /// # use std::time::Duration;
    /// let queue = requeue::Queue::builder().fair_by(|(host, _): &(&str, u32)| *host).build()?;
    /// queue.add_all([("busy", 1), ("busy", 2)])?;
    /// queue.try_take()?.postpone_group(Duration::from_secs(30)); // It answered 429.
    /// assert!(queue.try_take().is_err());
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    pub fn postpone_group(mut self, delay: Duration) {
        self.end(Verdict::PostponeGroup(delay));
    }

    fn end(&mut self, verdict: Verdict) {
        self.end_with(verdict, Periodic::default());
    }

    fn end_with(&mut self, verdict: Verdict, periodic: Periodic) {
        let (handout, queue) = (self.run.id.handout, &self.queue);
        let mut results = [RunResult::new(0, verdict, self.retries)];
        results[0].periodic = periodic;
        ask_backoff(queue, handout, &mut results);
        self.has_verdict = true;
        let (mut locked, now) = (Locked::new(queue), queue.clock.now());
        locked.state.judge(handout, &mut results, &RetryPolicy::default(), &now);
        locked.state.finish(handout, &mut results, &now);
    }
}

impl<K> Drop for Task<K> {
    #[inline]
    fn drop(&mut self) {
        if !self.has_verdict {
            self.retry_unasked();
        }
    }
}

impl<K> Task<K> {
    #[cold]
    fn retry_unasked(&mut self) {
        let verdict = if std::thread::panicking() { Verdict::Panic } else { Verdict::Retry };
        if verdict == Verdict::Panic {
            Locked::new(&self.queue).state.count(Incident::Panic(1));
        }
        let (queue, retries) = (Text(&self.queue.name), self.retries);
        emit!(Warn, queue:%, retries; "{queue}: a task was dropped without a verdict, and will be retried");
        self.end(verdict);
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
