//! What a handler is told about its run.

use std::fmt;
use std::time::{Duration, Instant};

use crate::failure::StopReason;
use crate::queue::{Queue, RunHandle};
use crate::signal::StopToken;
use crate::state::Started;
use crate::sync::Mutex;

/// A handler's view of its run and its pool.
pub struct RunContext<K> {
    queue: Queue<K>,
    worker: usize,
    retries: u32,
    priority: i32,
    deadline: Option<Instant>,
    requeue: Mutex<Option<Duration>>,
    /// `None` in a test, and for a batch as a whole.
    run: Option<RunHandle>,
}

impl<K> RunContext<K> {
    /// Makes a context with which a test can call a handler without a pool.
    ///
    /// It is worker 0's, with no deadline, and [`Queue::close_now`] tells it to stop.
    ///
    /// ```
    /// use std::time::Duration;
    /// use requeue::{Failure, Queue, RunContext};
    ///
    /// fn poll(_feed: &u32, ctx: &RunContext<u32>) -> Result<(), Failure> {
    ///     ctx.requeue_after(Duration::from_secs(60));
    ///     Ok(())
    /// }
    ///
    /// let ctx = RunContext::for_test(&Queue::new(), 0);
    /// assert!(poll(&1, &ctx).is_ok());
    /// assert_eq!(ctx.requeue_requested(), Some(Duration::from_secs(60)));
    /// ```
    pub fn for_test(queue: &Queue<K>, retries: u32) -> Self {
        Self { retries, ..Self::new(queue, 0) }
    }

    /// The pool's queue. Adds from the handler's own thread never wait for room, and are kept even
    /// after a close. Neither holds for a thread that the handler starts, or for rayon's.
    pub fn queue(&self) -> &Queue<K> {
        &self.queue
    }

    /// The worker's number, from 0. No two of a pool's workers have the same one at a time.
    pub fn worker(&self) -> usize {
        self.worker
    }

    /// How many retries have come due since the key last succeeded: 0 on a first run.
    #[doc(alias = "NumRequeues", alias = "attempt")]
    pub fn retries(&self) -> u32 {
        self.retries
    }

    /// The priority at which the key was handed out.
    pub fn priority(&self) -> i32 {
        self.priority
    }

    /// Runs the key again after `delay`, if the handler returns `Ok`. Of several calls, the soonest
    /// holds.
    pub fn requeue_after(&self, delay: Duration) {
        let mut requeue = self.requeue.lock();
        *requeue = Some(requeue.map_or(delay, |earlier| earlier.min(delay)));
    }

    /// The delay that [`requeue_after`](Self::requeue_after) has asked for.
    pub fn requeue_requested(&self) -> Option<Duration> {
        *self.requeue.lock()
    }

    /// Whether the handler should return soon, because the pool is stopping now, or the run has timed
    /// out or is [interrupted](crate::AddOptions::interrupt).
    ///
    /// Return an error then, so that the work does not count as done: `ctx.sleep(Duration::ZERO)?` does
    /// both. After a timeout, that error counts towards the retry limit like any other.
    #[doc(alias = "is_cancelled")]
    pub fn should_stop(&self) -> bool {
        self.reason_to_stop().is_some()
    }

    /// Blocks for `time`, in real time, or until [`should_stop`](Self::should_stop).
    ///
    /// # Errors
    ///
    /// [`Stopped`] if it ended early. Pass that on with `?`.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use requeue::{Queue, RunContext};
    /// let queue = Queue::<u32>::new();
    /// let ctx = RunContext::for_test(&queue, 0);
    /// assert!(ctx.sleep(Duration::from_millis(1)).is_ok());
    /// queue.close_now();
    /// assert!(ctx.sleep(Duration::from_secs(3600)).is_err());
    /// ```
    pub fn sleep(&self, time: Duration) -> Result<(), Stopped> {
        let left = self.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let time = left.map_or(time, |left| left.min(time));
        match &self.run {
            Some(run) => self.queue.sleep_in(run, time),
            None => _ = self.stop_token().wait_timeout(time),
        }
        self.reason_to_stop().map_or(Ok(()), |reason| Err(Stopped(reason)))
    }

    /// When the run times out, if the pool has a [`run_timeout`](crate::PoolBuilder::run_timeout)
    /// that an `Instant` can express.
    pub fn deadline(&self) -> Option<Instant> {
        self.deadline
    }

    /// Fires only when the pool is stopping now. A drain, a timeout and an interruption do not fire it.
    /// Firing it yourself halts the queue, like [`Queue::close_now`].
    pub fn stop_token(&self) -> &StopToken {
        self.queue.halted()
    }

    pub(super) fn new(queue: &Queue<K>, worker: usize) -> Self {
        let (queue, requeue) = (queue.clone(), Mutex::new(None));
        Self { queue, worker, retries: 0, priority: 0, deadline: None, requeue, run: None }
    }

    /// Makes this the context of a new run.
    pub(super) fn begin<T>(&mut self, run: &Started<T>, deadline: Option<Instant>) {
        (self.retries, self.priority, self.deadline) = (run.retries, run.priority, deadline);
        self.run = Some(RunHandle::new(run));
        *self.requeue.get_mut() = None;
    }

    pub(super) fn set_deadline(&mut self, deadline: Option<Instant>) {
        self.deadline = deadline;
    }

    /// [`requeue_requested`](Self::requeue_requested), without the lock.
    pub(super) fn requeue(&mut self) -> Option<Duration> {
        *self.requeue.get_mut()
    }

    fn reason_to_stop(&self) -> Option<StopReason> {
        if self.stop_token().is_stopped() {
            Some(StopReason::Pool)
        } else if self.run.as_ref().is_some_and(|run| self.queue.is_interrupted(run)) {
            Some(StopReason::Interrupted)
        } else {
            self.deadline
                .filter(|&deadline| deadline <= Instant::now())
                .map(|_| StopReason::Timeout)
        }
    }
}

impl<K> fmt::Debug for RunContext<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RunContext")
            .field("queue", &self.queue.name())
            .field("worker", &self.worker)
            .field("retries", &self.retries)
            .field("priority", &self.priority)
            .field("deadline", &self.deadline)
            .finish_non_exhaustive()
    }
}

/// A [`RunContext::sleep`] that ended early.
///
/// Its source says why, as text. Code can tell by [`RunContext::stop_token`] and
/// [`RunContext::deadline`]: if neither has fired or passed, the run was interrupted.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the run was stopped")]
pub struct Stopped(#[source] StopReason);
