//! What a handler is told about its run.

use std::fmt;
use std::time::{Duration, Instant};

use crate::failure::StopReason;
use crate::queue::{Queue, RunHandle};
use crate::signal::StopToken;
use crate::state::{Periodic, RunInfo, Started};
use crate::sync::Mutex;

/// A handler's view of its run and its pool.
pub struct RunContext<K> {
    queue: Queue<K>,
    worker: usize,
    retries: u32,
    priority: i32,
    deadline: Option<Instant>,
    /// `None` until the handler asks for anything.
    asked: Mutex<Option<Asked>>,
    /// `None` in a test, and for a batch as a whole.
    run: Option<RunHandle>,
}

/// What has passed between a handler and its context.
#[derive(Clone, Copy, Default)]
pub(super) struct Asked {
    pub periodic: Periodic,
    /// Why it was last told to stop, if it was.
    pub told: Option<StopReason>,
}

impl Asked {
    /// Whether the run has made room when its time was up, and asks to go on later. It has done its part then.
    pub fn has_yielded(&self, told: StopReason) -> bool {
        let is_only_late = told == StopReason::Timeout && self.told.is_none_or(|own| own == told);
        is_only_late && self.periodic.requeue.is_some()
    }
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
        Self::new(queue, 0, retries)
    }

    /// The pool's queue. Adds from the handler's own thread never wait for room, and are accepted even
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

    /// Runs the key again, `delay` after the end of this run. Of several calls, the soonest holds.
    ///
    /// If the run fails, the backoff rules while the key is retried. If its retries are used up, it is given up
    /// as usual, and a service still runs it again after `delay`. So a poller outlives any outage: see
    /// [`repeat_every`](Self::repeat_every) for what ends it.
    ///
    /// This is also how a handler asks for its own key again. An add would replace a newer
    /// [value](crate::Keyed).
    pub fn requeue_after(&self, delay: Duration) {
        let mut asked = self.asked.lock();
        let requeue = &mut asked.get_or_insert_default().periodic.requeue;
        *requeue = Some(requeue.map_or(delay, |earlier| earlier.min(delay)));
    }

    /// The delay that [`requeue_after`](Self::requeue_after) has asked for.
    pub fn requeue_requested(&self) -> Option<Duration> {
        self.asked.lock().as_ref()?.periodic.requeue
    }

    /// Runs the key again in its next slot. The slots are `period` apart, and counted from the call that first
    /// asked for this period. Lateness, retries and adds do not move them, and those that were missed are
    /// skipped.
    ///
    /// Periodic work ends when a run succeeds without asking again, fails
    /// [permanently](crate::Failure::permanent), or is [removed](Queue::remove). A run that fails before it asks
    /// keeps what the key's last run asked for. There is no such run at first, nor after a
    /// [`restore`](Queue::restore), so make this call the handler's first line.
    ///
    /// - A slot is a timer at the run's priority. An add, a [`requeue_after`](Self::requeue_after) or a retry
    ///   that is due sooner runs the key sooner. Of several calls in one run, the last holds.
    /// - A slot that overtakes a retry uses none up. So with a short period a service never gives a failing key
    ///   up, and its [tickets](crate::Ticket) wait.
    /// - In a [job](crate::ThreadPool#jobs-and-services), a failing key has only its retries, and does not come
    ///   back once it is given up. One that succeeds and repeats keeps the job from ending.
    /// - A postponement, a cooldown, a pause and [`strict_backoff`](crate::QueueBuilder::strict_backoff) put
    ///   it off.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use requeue::{ManualClock, Queue, ThreadPool};
    /// let (clock, minute) = (ManualClock::new(), Duration::from_secs(60));
    /// let queue = Queue::builder().manual_clock(&clock).build()?;
    /// let _pool = ThreadPool::builder(&queue).max_retries(0).spawn(move |_device, ctx| {
    ///     ctx.repeat_every(minute);
    ///     Err("no answer".into())
    /// })?;
    /// queue.add("thermometer")?;
    /// queue.wait_settled()?;
    /// clock.advance(minute);
    /// queue.wait_settled()?;
    /// assert_eq!((queue.stats().given_up, queue.stats().delayed), (2, 1));
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    #[doc(alias = "interval", alias = "periodic", alias = "poll", alias = "cron")]
    pub fn repeat_every(&self, period: Duration) {
        let now = self.queue.now();
        self.asked.lock().get_or_insert_default().periodic.repeat = Some((period, now));
    }

    /// The period that [`repeat_every`](Self::repeat_every) has asked for.
    pub fn repeat_requested(&self) -> Option<Duration> {
        self.asked.lock().as_ref()?.periodic.repeat.map(|(period, _)| period)
    }

    /// Whether the handler should return soon, because the pool is stopping now, or the run has timed
    /// out or is [interrupted](crate::AddOptions::interrupt).
    ///
    /// Once this has said yes, the run has not succeeded: its `Ok` counts as [`Stopped`]. The exception is a run
    /// that has timed out and asks for [`requeue_after`](Self::requeue_after), to do the rest later.
    #[doc(alias = "is_cancelled")]
    pub fn should_stop(&self) -> bool {
        self.check().is_err()
    }

    /// Fails if the handler [should stop](Self::should_stop). Write `ctx.check()?` between the steps of a
    /// long run.
    ///
    /// # Errors
    ///
    /// [`Stopped`]. After a timeout, it counts towards the retry limit like any other error. After a halt
    /// it does not, and the key is reported as ready.
    ///
    /// ```
    /// # use requeue::{Queue, RunContext};
    /// let queue = Queue::<u32>::new();
    /// let ctx = RunContext::for_test(&queue, 0);
    /// assert!(ctx.check().is_ok());
    /// queue.close_now();
    /// assert!(ctx.check().is_err());
    /// ```
    pub fn check(&self) -> Result<(), Stopped> {
        let Some(reason) = self.reason_to_stop() else { return Ok(()) };
        self.asked.lock().get_or_insert_default().told = Some(reason);
        Err(Stopped(reason))
    }

    /// Whether an add has [interrupted](crate::AddOptions::interrupt) this run, or its key was
    /// [cancelled](Queue::cancel). A timeout or a shutdown does not show here.
    pub fn is_interrupted(&self) -> bool {
        self.run.as_ref().is_some_and(|run| self.queue.is_interrupted(run))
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
        self.check()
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

    pub(super) fn new(queue: &Queue<K>, worker: usize, retries: u32) -> Self {
        let (queue, asked) = (queue.clone(), Mutex::default());
        Self { queue, worker, retries, priority: 0, deadline: None, asked, run: None }
    }

    /// Makes this the context of a new call. That is of one key, if there is a `run`.
    #[inline]
    pub(super) fn begin(
        &mut self,
        run: Option<(Started, usize, RunInfo)>,
        deadline: Option<Instant>,
    ) {
        if let Some((started, index, info)) = run {
            (self.retries, self.priority) = (info.retries, info.priority);
            self.run = Some(RunHandle::new(started, index as u32));
        }
        (self.deadline, *self.asked.get_mut()) = (deadline, None);
    }

    #[inline]
    pub(super) fn asked(&mut self) -> &Option<Asked> {
        self.asked.get_mut()
    }

    /// Whether an `Ok` from the handler would count as `Stopped`.
    pub(super) fn counts_as_stopped(&self) -> bool {
        self.asked
            .lock()
            .is_some_and(|asked| asked.told.is_some_and(|reason| !asked.has_yielded(reason)))
    }

    fn reason_to_stop(&self) -> Option<StopReason> {
        if self.stop_token().is_stopped() {
            Some(StopReason::Pool)
        } else if self.is_interrupted() {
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

/// A run that was told to stop, from [`RunContext::check`] or [`RunContext::sleep`].
///
/// Its source says why, as text. Code can tell by [`RunContext::stop_token`],
/// [`RunContext::is_interrupted`] and [`RunContext::deadline`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the run was stopped")]
pub struct Stopped(#[source] pub(super) StopReason);
