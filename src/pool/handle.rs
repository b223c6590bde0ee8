//! The handle on a pool that runs in the background.

use std::fmt::{self, Debug};
use std::hash::Hash;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::control::{Control, Event};
use super::error::{PoolError, PoolErrorKind};
use super::report::{PoolStatus, Report};
use crate::queue::Queue;
use crate::signal::StopToken;
use crate::time::{Time, Timeout};
use crate::util::limits::MAX_WORKERS;
use crate::util::logging::{Text, emit};
use crate::util::panic::catch;
use crate::util::setting::{InvalidSetting, require};
use crate::util::thread_name::thread_name;

/// How long `shutdown_timeout` waits for a last step that is quick unless user code blocks.
const MOMENT: Duration = Duration::from_millis(20);

/// Worker threads that run a [`Queue`]'s keys through a handler, and retry the failures.
///
/// # Jobs and services
///
/// A pool is a *job* if it has [`until_idle`](crate::PoolBuilder::until_idle), a
/// [feed](crate::PoolBuilder::feed) or [`collect`](crate::PoolBuilder::collect), or once
/// [`finish`](Self::finish) or [`finish_timeout`](Self::finish_timeout) is called. Any other is a *service*.
///
/// | When | A job ends, and fails aloud | A service heals |
/// |---|---|---|
/// | keys are given up | it returns [`KeysFailed`](crate::PoolErrorKind::KeysFailed) | it logs and [keeps](Queue::take_failed) them |
/// | a [periodic](crate::RunContext::repeat_every) key is given up | that is final | the key comes back |
/// | a host [stays down](crate::Failure::retry_group) | its keys are given up | they wait for it |
/// | a worker's [state](crate::PoolBuilder::spawn_init) keeps failing | it is kept, unless keys repeat | it is replaced |
///
/// # Ending
///
/// Every way of ending closes the queue, and what is left is in the [`Report`].
///
/// | Ends by | Ready keys | Running handlers |
/// |---|---|---|
/// | [`finish`](Self::finish), [`until_idle`](crate::PoolBuilder::until_idle), or a [feed](crate::PoolBuilder::feed) | run, with retries and new adds, until idle | finish |
/// | [`shutdown`](Self::shutdown), drop, [`Queue::close`] | [drain](#a-drain) | finish |
/// | [`shutdown_now`](Self::shutdown_now), drop in a panic, [`Queue::close_now`], an error | are left | are told to stop |
/// | a [token](crate::PoolBuilder::stop_on) | drain for the [grace period](crate::PoolBuilder::grace_period), if any | then are told to stop |
/// | [`finish_timeout`](Self::finish_timeout) | run, with retries and new adds, for most of the time | then are told to stop |
/// | [`shutdown_timeout`](Self::shutdown_timeout) | drain for most of the time | then are told to stop |
///
/// So dropping a pool takes as long as its backlog does, and `let _ = builder.spawn(..)?` closes the queue on
/// the spot. To quit at once, call `shutdown_now`.
///
/// A handler that waits for room in another queue is not woken by any of these: close that queue too.
///
/// Each of these joins every thread, unless it times out. On one of the pool's own threads that
/// would deadlock, so there the shutdown only begins, and the error is
/// [`WouldDeadlock`](crate::PoolErrorKind::WouldDeadlock).
///
/// # A drain
///
/// A drain finishes what is under way. It refuses outside adds, and leaves timers and repeats. But retries,
/// postponements, timed pauses, reconnects and handlers' adds go on, until the grace period or the time of
/// `shutdown_timeout` is over.
///
/// Without either, they go on for 2 s of real time. Those begin once as many runs have ended as keys were ready
/// or running at the close, or once no key runs or is ready outside a pause.
///
/// - It waits for nothing that would come due later than that, nor for a manual clock. Then what is ready runs,
///   and the rest is reported.
/// - It gives no key up for its retries. One that has used them up is listed as unfinished.
///
/// ```
/// use requeue::{Queue, ThreadPool};
///
/// let queue = Queue::new();
/// let pool = ThreadPool::builder(&queue).workers(2).spawn(|_: &&str, ctx| match ctx.retries() {
///     0 => Err("not this time".into()),
///     _ => Ok(()),
/// })?;
/// queue.add("flaky")?;
///
/// let stats = pool.finish()?.stats;
/// assert_eq!((stats.retried, stats.succeeded), (1, 1));
/// # Ok::<(), requeue::BoxError>(())
/// ```
#[must_use = "dropping a pool shuts it down; to let it run on, call `detach`"]
pub struct ThreadPool<K> {
    control: Arc<Control<K>>,
    /// `None` once joined or detached.
    supervisor: Option<JoinHandle<()>>,
}

impl<K: Hash + Eq + Clone + Debug + Send + Sync + 'static> ThreadPool<K> {
    /// Changes the number of workers. Surplus ones finish their run, and take no other key.
    ///
    /// It blocks until new threads exist, but not until surplus ones have ended. Once no key can run
    /// any more, it does nothing.
    ///
    /// # Errors
    ///
    /// If `workers` is not from 1 to 10,000, a thread is refused, or the caller is one of the pool's
    /// own checks. The pool then runs on as it was.
    ///
    /// ```
    /// # use requeue::{Queue, ThreadPool};
    /// let (queue, both) = (Queue::new(), std::sync::Barrier::new(2));
    /// let pool = ThreadPool::builder(&queue).workers(1).spawn(move |_, _| {
    ///     both.wait(); // This returns only if two keys run at once.
    ///     Ok(())
    /// })?;
    /// queue.add_all(["a", "b"])?;
    /// pool.set_workers(2)?;
    /// assert_eq!(pool.finish()?.stats.succeeded, 2);
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    #[doc(alias = "resize", alias = "set_num_threads")]
    pub fn set_workers(&self, workers: usize) -> Result<(), PoolError> {
        validate_workers(workers, "set_workers").map_err(PoolError::setting)?;
        if self.supervisor.as_ref().is_some_and(|s| s.thread().id() == thread::current().id()) {
            return Err(PoolError::would_deadlock());
        }
        let (answer, answered) = crossbeam_channel::bounded(1);
        self.control.send(Event::Resize(workers, answer));
        answered.recv().unwrap_or(Ok(()))
    }

    /// Runs until no key is held, retries and new adds included, and then ends the pool.
    ///
    /// It blocks until every feed has returned, every check has passed and the queue is idle, and
    /// closes the queue in the step that finds it so. A key that is paused, or always requeues
    /// or repeats itself, keeps it from returning. A token or a close ends it sooner.
    ///
    /// # Errors
    ///
    /// [`KeysFailed`](PoolErrorKind::KeysFailed) if the work is over and keys were given up, unless the pool
    /// [allows that](crate::PoolBuilder::allow_failures). Or the error that stopped the pool: see
    /// [`PoolErrorKind`].
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use requeue::{Queue, ThreadPool};
    /// let queue = Queue::new();
    /// let pool = ThreadPool::builder(&queue).spawn(|_, _| Ok(()))?;
    /// queue.add_after("soon", Duration::from_millis(5))?;
    /// assert_eq!(pool.finish()?.stats.succeeded, 1);
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    pub fn finish(self) -> Result<Report<K>, PoolError> {
        self.control.become_job();
        self.control.send(Event::Finish);
        self.join()
    }

    /// Like [`finish`](Self::finish), but returns within `timeout`.
    ///
    /// The queue stays open for nine tenths of it, unless it is idle sooner, so retries and new adds still
    /// run. Then handlers are told to stop, and those that hang are listed and detached, as by
    /// [`shutdown_timeout`](Self::shutdown_timeout). A token or a close ends it sooner, and the deadline
    /// still holds. [`Report::is_complete`] says whether all work was done, and keys that
    /// failed are in the report.
    ///
    /// # Errors
    ///
    /// The error that stopped the pool, if any: see [`PoolErrorKind`].
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use requeue::{Queue, ThreadPool};
    /// let queue = Queue::new();
    /// let pool = ThreadPool::builder(&queue).spawn(|_, _| Ok(()))?;
    /// queue.add_after("tomorrow", Duration::from_secs(86_400))?;
    /// let report = pool.finish_timeout(Duration::from_millis(50))?;
    /// assert_eq!(report.unfinished[0].key, "tomorrow");
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    pub fn finish_timeout(self, timeout: Duration) -> Result<Report<K>, PoolError> {
        self.control.become_job();
        self.end_within(timeout, timeout - timeout / 10, |control, _| control.send(Event::Finish))
    }

    /// [Closes](Queue::close) the queue, and blocks until it has [drained](Self#a-drain). Timers, repeats,
    /// paused keys and late retries are not waited for, but reported.
    ///
    /// # Errors
    ///
    /// The error that stopped the pool, if any: see [`PoolErrorKind`].
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use requeue::{Queue, ThreadPool};
    /// let queue = Queue::new();
    /// let pool = ThreadPool::builder(&queue).spawn(|_, _| Ok(()))?;
    /// queue.add("now")?;
    /// queue.add_after("tomorrow", Duration::from_secs(86_400))?;
    /// let report = pool.shutdown()?;
    /// assert_eq!((report.stats.succeeded, report.unfinished[0].key), (1, "tomorrow"));
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    #[doc(alias = "ShutDownWithDrain", alias = "drain")]
    pub fn shutdown(self) -> Result<Report<K>, PoolError> {
        self.queue().close();
        self.join_and(|control| control.report(false))
    }

    /// Hands out no more keys, tells running handlers to [stop](crate::RunContext::should_stop), and blocks
    /// until they have returned.
    ///
    /// # Errors
    ///
    /// The error that stopped the pool, if any: see [`PoolErrorKind`].
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use requeue::{Queue, ThreadPool};
    /// let queue = Queue::new();
    /// let pool = ThreadPool::builder(&queue).spawn(|_, ctx| Ok(ctx.sleep(Duration::MAX)?))?;
    /// queue.add("endless")?;
    /// assert_eq!(pool.shutdown_now()?.unfinished[0].key, "endless");
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    #[doc(alias = "cancel", alias = "abort")]
    pub fn shutdown_now(self) -> Result<Report<K>, PoolError> {
        self.queue().close_now();
        self.join_and(|control| control.report(false))
    }

    /// Like [`shutdown`](Self::shutdown), but returns within `timeout`.
    ///
    /// The queue drains for up to nine tenths of it, or for the [grace period](crate::PoolBuilder::grace_period) if
    /// that is shorter, and then handlers are told to stop. If some have not returned in time, the
    /// report has [`timed_out`](Report::timed_out) and lists their keys as running, and their
    /// threads are detached. Listing a large backlog for the report takes time on top.
    ///
    /// # Errors
    ///
    /// The error that stopped the pool, if any: see [`PoolErrorKind`].
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use std::sync::mpsc;
    /// # use requeue::{KeyState, Queue, ThreadPool};
    /// let (queue, (began, has_begun)) = (Queue::new(), mpsc::channel());
    /// let pool = ThreadPool::builder(&queue).spawn(move |_, _| {
    ///     began.send(())?;
    ///     std::thread::sleep(Duration::from_secs(3600)); // It never looks at `should_stop`.
    ///     Ok(())
    /// })?;
    /// queue.add("stuck")?;
    /// has_begun.recv()?;
    ///
    /// let report = pool.shutdown_timeout(Duration::from_millis(50))?;
    /// assert!(report.timed_out);
    /// assert_eq!(report.unfinished[0].state, KeyState::Running);
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    pub fn shutdown_timeout(self, timeout: Duration) -> Result<Report<K>, PoolError> {
        let drain =
            (timeout - timeout / 10).min(self.control.shutdown.grace_period.unwrap_or(timeout));
        self.end_within(timeout, drain, |control, time| {
            let deadline = Time::now() + time;
            control.queue().drain_until(deadline, Timeout::At(deadline));
        })
    }

    /// Calls `begin`, which must be back within the time that it is given. Then it halts the queue after
    /// `drain`, and returns after `timeout`, unless the pool ends sooner.
    fn end_within(
        mut self,
        timeout: Duration,
        drain: Duration,
        begin: impl FnOnce(&Control<K>, Duration),
    ) -> Result<Report<K>, PoolError> {
        let start = Time::now();
        let left_of = |time| (start + time).since(Time::now());
        let Control { shutdown, dispatcher, ended, .. } = &*self.control;
        if dispatcher.owns_thread() {
            shutdown.drain_for(drain);
            return Err(PoolError::would_deadlock());
        }
        // This thread keeps both deadlines, so it leaves joining and logging to others.
        begin(&self.control, left_of(drain));
        if !ended.wait_timeout(left_of(drain)) {
            self.queue().close_now();
        }
        let supervisor = self.supervisor.take().expect("the pool is not detached");
        let join = move || drop(supervisor.join());
        if ended.wait_timeout(left_of(timeout))
            && self.run_aside("join", left_of(timeout).max(MOMENT), join) != Some(false)
        {
            return self.control.report(false);
        }
        let queue = self.queue().clone();
        self.run_aside("log", MOMENT, move || {
            let queue = Text(queue.name());
            emit!(Warn, queue:%; "{queue}: threads are still running after {timeout:?}, and are detached");
        });
        self.control.report(true)
    }

    /// Runs `work` on another thread, and returns whether it ended within `time`. If that thread is
    /// refused, the work is not done.
    fn run_aside(
        &self,
        role: &str,
        time: Duration,
        work: impl FnOnce() + Send + 'static,
    ) -> Option<bool> {
        let (done, is_done) = crossbeam_channel::bounded(1);
        let builder = thread::Builder::new().name(thread_name(self.queue().name(), role));
        let work_and_tell = move || {
            work();
            done.send(())
        };
        builder.spawn(work_and_tell).ok()?;
        Some(is_done.recv_timeout(time).is_ok())
    }

    /// Blocks until something else ends the pool: a token, its feeds, a close or an error.
    ///
    /// # Errors
    ///
    /// As for [`finish`](Self::finish), if the pool is a job. Otherwise the error that stopped it, if any.
    ///
    /// ```
    /// # use requeue::{Queue, ThreadPool};
    /// let queue = Queue::new();
    /// let pool = ThreadPool::builder(&queue).spawn(|_, ctx| Ok(ctx.queue().close()))?;
    /// queue.add("quit")?;
    /// assert_eq!(pool.join()?.stats.succeeded, 1);
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    pub fn join(self) -> Result<Report<K>, PoolError> {
        self.join_and(Control::report_or_failed_keys)
    }

    fn join_and(
        mut self,
        report: fn(&Control<K>) -> Result<Report<K>, PoolError>,
    ) -> Result<Report<K>, PoolError> {
        if self.control.dispatcher.owns_thread() {
            return Err(PoolError::would_deadlock());
        }
        self.join_supervisor();
        report(&self.control)
    }

    /// Waits until one worker has its state. If none gets one, this ends the pool and returns the cause.
    pub(super) fn wait_for_state(self) -> Result<Self, PoolError> {
        let Control { has_state, ended, .. } = &*self.control;
        crossbeam_channel::select! {
            recv(has_state.receiver()) -> _ => {}
            recv(self.queue().halted().receiver()) -> _ => {}
            recv(ended.receiver()) -> _ => {}
        }
        if !has_state.is_stopped() && self.status() == PoolStatus::Failed(PoolErrorKind::Init) {
            return Err(self.join().expect_err("the pool has failed"));
        }
        Ok(self)
    }

    /// Runs `supervise` on a thread of its own, and waits to hear whether the pool started.
    pub(super) fn start(
        control: Control<K>,
        supervise: impl FnOnce(&Control<K>, &dyn Fn()) -> Result<(), PoolError> + Send + 'static,
    ) -> Result<Self, PoolError> {
        let control = Arc::new(control);
        let (tell, has_started) = crossbeam_channel::bounded(1);
        let thread = thread::Builder::new().name(thread_name(control.queue().name(), "pool"));
        let supervisor = thread.spawn({
            let control = Arc::clone(&control);
            move || {
                control.dispatcher.adopt_thread();
                match catch(|| supervise(&control, &|| drop(tell.send(Ok(()))))) {
                    Ok(Ok(())) => {}
                    Ok(Err(refused)) => drop(tell.send(Err(refused))),
                    Err(panic) => control.fail(PoolError::panic("the supervisor", &panic)),
                }
                control.ended.stop();
            }
        });
        let mut pool = Self { control, supervisor: Some(supervisor.map_err(PoolError::spawn)?) };
        if let Ok(Err(refused)) = has_started.recv() {
            pool.join_supervisor();
            return Err(refused);
        }
        Ok(pool)
    }
}

pub(super) fn validate_workers(
    workers: usize,
    setting: &'static str,
) -> Result<(), InvalidSetting> {
    let rule = format!("must be from 1 to {MAX_WORKERS}, not {workers}");
    require((1..=MAX_WORKERS).contains(&workers), setting, &rule)
}

impl<K> ThreadPool<K> {
    /// The queue that this pool works on.
    pub fn queue(&self) -> &Queue<K> {
        self.control.queue()
    }

    /// Where the pool is in its life, for a readiness or liveness check. It never waits for the queue.
    ///
    /// ```
    /// use requeue::{PoolStatus, Queue, ThreadPool};
    ///
    /// let queue = Queue::<u32>::new();
    /// let pool = ThreadPool::builder(&queue).wait_for("cache", || false).spawn(|_, _| Ok(()))?;
    /// assert_eq!(pool.status(), PoolStatus::Starting);
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    #[doc(alias = "health", alias = "readiness", alias = "liveness")]
    pub fn status(&self) -> PoolStatus {
        self.control.status()
    }

    /// Fires when any shutdown begins. Firing it yourself begins one, like [`Queue::close`].
    pub fn stopping(&self) -> &StopToken {
        self.queue().closed()
    }

    /// Lets the pool run on without this handle, until its token, its feeds or its queue end it.
    ///
    /// There is no report then, and an error is only logged.
    pub fn detach(mut self) {
        self.supervisor = None;
    }

    fn join_supervisor(&mut self) {
        if let Some(supervisor) = self.supervisor.take() {
            // It has caught its own panics.
            let _ = supervisor.join();
        }
    }
}

impl<K> Drop for ThreadPool<K> {
    fn drop(&mut self) {
        if self.supervisor.is_none() {
            return;
        }
        if thread::panicking() {
            self.queue().close_now();
        } else {
            self.queue().close();
        }
        if !self.control.dispatcher.owns_thread() {
            self.join_supervisor();
            self.control.dispatcher.log_unreported();
        }
    }
}

impl<K> Debug for ThreadPool<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ThreadPool")
            .field("queue", self.queue())
            .field("workers", &self.control.workers)
            .finish_non_exhaustive()
    }
}
