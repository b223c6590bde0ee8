//! The thread pool: a client of the queue, which imports nothing from here.

mod announce;
mod builder;
mod context;
mod control;
mod crew;
mod error;
mod failure;
mod report;
mod routine;
mod supervisor;
mod worker;

use std::fmt::{self, Debug};
use std::hash::Hash;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError};

pub use self::builder::PoolBuilder;
use self::builder::validate_workers;
pub use self::context::{RunContext, Stopped};
use self::control::{Control, Event};
pub use self::error::{PoolError, PoolErrorKind};
pub use self::failure::Failure;
pub use self::report::{Outcome, Report, Run};
use crate::contain::catch;
use crate::logging::{Text, emit};
use crate::queue::Queue;
use crate::stop::StopToken;
use crate::sync;
use crate::thread_name::thread_name;

/// Worker threads that run a [`Queue`]'s keys through a handler, and retry the failures.
///
/// # Ending
///
/// Every way of ending closes the queue, and what is left is in the [`Report`].
///
/// | Ends by | Ready keys | Running handlers |
/// |---|---|---|
/// | [`finish`](Self::finish), or a [feed](PoolBuilder::feed) | run, with retries and new adds, until idle | finish |
/// | [`shutdown`](Self::shutdown), drop, [`Queue::close`] | run | finish |
/// | [`shutdown_now`](Self::shutdown_now), drop in a panic, [`Queue::close_now`], an error | are left | are told to stop |
/// | a [token](PoolBuilder::stop_on) | run for the [grace period](PoolBuilder::grace_period), if any | then are told to stop |
/// | [`shutdown_timeout`](Self::shutdown_timeout) | run for most of the time | then are told to stop |
///
/// Each of these joins every thread, unless it times out. On one of the pool's own threads that
/// would deadlock, so there the shutdown only begins, and the error is
/// [`WouldDeadlock`](PoolErrorKind::WouldDeadlock).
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
    /// Tells whether the pool started, and disconnects when it has ended.
    status: Receiver<Result<(), PoolError>>,
}

impl<K: Hash + Eq + Clone + Debug + Send + Sync + 'static> ThreadPool<K> {
    /// Starts the settings of a pool for `queue`.
    pub fn builder<'a>(queue: &Queue<K>) -> PoolBuilder<'a, K> {
        PoolBuilder::new(queue)
    }

    /// Changes the number of workers. Surplus ones finish their run, and take no other key.
    ///
    /// It blocks until new threads exist, but not until surplus ones have ended. Once no key can run
    /// any more, it does nothing.
    ///
    /// # Errors
    ///
    /// If `workers` is not from 1 to 10,000, a thread is refused, or the caller is one of the pool's
    /// own checks. The pool then runs on as it was.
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
    /// closes the queue in the step that finds it so. A key that always requeues itself keeps it
    /// from returning. A token or a close ends it sooner.
    ///
    /// # Errors
    ///
    /// The error that stopped the pool, if any: see [`PoolErrorKind`].
    pub fn finish(self) -> Result<Report<K>, PoolError> {
        self.control.send(Event::Finish);
        self.join()
    }

    /// [Closes](Queue::close) the queue, and blocks until the ready keys have run. Delayed keys and
    /// retries are not waited for, but reported.
    ///
    /// # Errors
    ///
    /// As for [`finish`](Self::finish).
    pub fn shutdown(self) -> Result<Report<K>, PoolError> {
        self.queue().close();
        self.join()
    }

    /// Hands out no more keys, tells running handlers to [stop](RunContext::should_stop), and blocks
    /// until they have returned.
    ///
    /// # Errors
    ///
    /// As for [`finish`](Self::finish).
    pub fn shutdown_now(self) -> Result<Report<K>, PoolError> {
        self.queue().close_now();
        self.join()
    }

    /// Like [`shutdown`](Self::shutdown), but returns within `timeout`.
    ///
    /// Ready keys run for nine tenths of it, or for the [grace period](PoolBuilder::grace_period) if
    /// that is shorter, and then handlers are told to stop. If some have not returned in time, the
    /// report has [`timed_out`](Report::timed_out) and lists their keys as running, and their
    /// threads are detached. Listing a large backlog for the report takes time on top.
    ///
    /// # Errors
    ///
    /// As for [`finish`](Self::finish).
    pub fn shutdown_timeout(mut self, timeout: Duration) -> Result<Report<K>, PoolError> {
        let start = sync::now();
        let drain = (timeout - timeout / 10).min(self.control.grace_period.unwrap_or(timeout));
        self.queue().close();
        self.control.send(Event::HaltAt(start + drain));
        if self.control.owns_thread() {
            return self.join();
        }
        let left = (start + timeout).since(sync::now());
        if let Err(RecvTimeoutError::Disconnected) = self.status.recv_timeout(left) {
            return self.join();
        }
        self.queue().close_now();
        self.supervisor = None;
        let queue = Text(self.queue().name());
        emit!(Warn, queue:%; "{queue}: threads are still running after {timeout:?}, and are detached");
        self.control.report(true)
    }

    /// Blocks until something else ends the pool: a token, its feeds, a close or an error.
    ///
    /// # Errors
    ///
    /// As for [`finish`](Self::finish).
    pub fn join(mut self) -> Result<Report<K>, PoolError> {
        if self.control.owns_thread() {
            return Err(PoolError::would_deadlock());
        }
        self.join_supervisor();
        self.control.report(false)
    }

    /// Runs `supervise` on a thread of its own, and waits to hear whether the pool started.
    fn start(
        control: Control<K>,
        supervise: impl FnOnce(&Control<K>, &dyn Fn()) -> Result<(), PoolError> + Send + 'static,
    ) -> Result<Self, PoolError> {
        let control = Arc::new(control);
        let (tell, status) = crossbeam_channel::bounded(1);
        let thread = thread::Builder::new().name(thread_name(control.queue.name(), "pool"));
        let supervisor = thread.spawn({
            let control = Arc::clone(&control);
            move || {
                control.adopt_thread();
                match catch(|| supervise(&control, &|| drop(tell.send(Ok(()))))) {
                    Ok(Ok(())) => {}
                    Ok(Err(refused)) => drop(tell.send(Err(refused))),
                    Err(panic) => control.fail(PoolError::panic("the supervisor", &panic)),
                }
            }
        });
        let mut pool =
            Self { control, supervisor: Some(supervisor.map_err(PoolError::spawn)?), status };
        if let Ok(Err(refused)) = pool.status.recv() {
            pool.join_supervisor();
            return Err(refused);
        }
        Ok(pool)
    }
}

impl<K> ThreadPool<K> {
    /// The queue that this pool works on.
    pub fn queue(&self) -> &Queue<K> {
        &self.control.queue
    }

    /// Fires when any shutdown begins. Firing it yourself begins one, like [`Queue::close`].
    pub fn stopping(&self) -> &StopToken {
        &self.queue().shared().closed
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
        if !self.control.owns_thread() {
            self.join_supervisor();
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
