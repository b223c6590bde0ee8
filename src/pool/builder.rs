//! A pool's settings.

use std::fmt::{self, Debug};
use std::hash::Hash;
use std::num::NonZeroUsize;
use std::time::Duration;

use super::context::RunContext;
use super::control::Control;
use super::error::PoolError;
use super::handle::{ThreadPool, validate_workers};
use super::policy::{MaxRetries, Policy};
use super::report::{Report, Run};
use super::routine::Routine;
use super::shutdown::Shutdown;
use super::supervisor::{Check, Setup, supervise};
use super::worker::Worker;
use crate::failure::{BoxError, Failure};
use crate::queue::{Batches, Dispatcher, Queue};
use crate::signal::StopToken;
use crate::util::contain::Contained;
use crate::util::setting::{InvalidSetting, require, require_name};

/// The settings of a pool, from [`ThreadPool::builder`].
///
/// [`spawn`](Self::spawn) starts it in the background. [`run`](Self::run) blocks until it ends, so
/// its closures may borrow for `'a`.
#[must_use = "a pool starts with `spawn` or `run`"]
pub struct PoolBuilder<'a, K> {
    queue: Queue<K>,
    stop_on: Vec<StopToken>,
    grace_period: Option<Duration>,
    allow_failures: bool,
    pub(super) setup: Setup<'a, K>,
}

impl<K: Hash + Eq + Clone + Debug + Send + Sync + 'static> ThreadPool<K> {
    /// Starts the settings of a pool for `queue`.
    pub fn builder<'a>(queue: &Queue<K>) -> PoolBuilder<'a, K> {
        PoolBuilder::new(queue)
    }
}

impl<'a, K: Hash + Eq + Clone + Debug + Send + Sync + 'static> PoolBuilder<'a, K> {
    fn new(queue: &Queue<K>) -> Self {
        let setup = Setup {
            workers: std::thread::available_parallelism().map_or(1, NonZeroUsize::get).max(4),
            stack_size: None,
            until_idle: false,
            checks: Vec::new(),
            routines: Vec::new(),
            policy: Policy::new(),
        };
        Self {
            queue: queue.clone(),
            stop_on: Vec::new(),
            grace_period: None,
            allow_failures: false,
            setup,
        }
    }

    /// Sets the number of worker threads, from 1 to 10,000. The default is one for each core, and at
    /// least four, since handlers wait.
    ///
    /// ```
    /// # use requeue::{Queue, ThreadPool};
    /// let (queue, both) = (Queue::new(), std::sync::Barrier::new(2));
    /// let pool = ThreadPool::builder(&queue).workers(2).spawn(move |_, _| {
    ///     both.wait(); // This returns only if two keys run at once.
    ///     Ok(())
    /// })?;
    /// queue.add_all(["a", "b"])?;
    /// assert_eq!(pool.finish()?.stats.succeeded, 2);
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    #[doc(alias = "num_threads", alias = "MaxConcurrentReconciles")]
    pub fn workers(mut self, workers: usize) -> Self {
        self.setup.workers = workers;
        self
    }

    /// Sets the stack size of workers and routines. The default is the standard library's.
    ///
    /// ```
    /// # use requeue::{Queue, ThreadPool};
    /// let queue = Queue::new();
    /// let pool = ThreadPool::builder(&queue).workers(1).stack_size(32 << 20).spawn(|_, _| {
    ///     std::hint::black_box(&mut [0_u8; 4 << 20]); // Too large for the default stack.
    ///     Ok(())
    /// })?;
    /// queue.add("a")?;
    /// assert!(pool.finish()?.is_complete());
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    pub fn stack_size(mut self, bytes: usize) -> Self {
        self.setup.stack_size = Some(bytes);
        self
    }

    /// Gives a key up when it fails after this many retries. The default is 15, so 16 runs, and 0
    /// means no retry.
    ///
    /// A key that is given up is logged as an error, told to [`on_finish`](Self::on_finish), and
    /// [kept](Queue::take_failed). Setting this also lets a service give up on a
    /// [host that stays down](Failure::retry_group).
    ///
    /// ```
    /// # use requeue::{Queue, ThreadPool};
    /// let queue = Queue::new();
    /// let pool = ThreadPool::builder(&queue).max_retries(2).spawn(|_, _| Err("down".into()))?;
    /// queue.add("a")?;
    /// assert_eq!(pool.finish().unwrap_err().to_string(), r#"1 key(s) failed: "a": down"#);
    /// assert_eq!(queue.stats().started, 3);
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    #[doc(alias = "max_attempts")]
    pub fn max_retries(mut self, retries: u32) -> Self {
        self.setup.policy.max_retries = MaxRetries::Set(retries);
        self
    }

    /// Gives a key up only for a permanent failure.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use requeue::{Backoff, Queue, ThreadPool};
    /// let queue = Queue::builder().backoff(Backoff::constant(Duration::ZERO)).build()?;
    /// let pool = ThreadPool::builder(&queue).retry_forever().spawn(|_, ctx| match ctx.retries() {
    ///     100 => Ok(()),
    ///     _ => Err("down".into()),
    /// })?;
    /// queue.add("a")?;
    /// assert_eq!(pool.finish()?.stats.retried, 100);
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    pub fn retry_forever(mut self) -> Self {
        self.setup.policy.max_retries = MaxRetries::Unlimited;
        self
    }

    /// Makes a [job](ThreadPool#jobs-and-services) return its report although keys have failed, in place of a
    /// [`KeysFailed`](crate::PoolErrorKind::KeysFailed) error.
    ///
    /// ```
    /// # use requeue::{Failure, Queue, ThreadPool};
    /// let queue = Queue::new();
    /// queue.add("broken link")?;
    /// let pool = ThreadPool::builder(&queue).allow_failures().until_idle();
    /// let report = pool.run(|_, _| Err(Failure::permanent("404")))?;
    /// assert_eq!((report.failed[0].key, report.is_complete()), ("broken link", false));
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    pub fn allow_failures(mut self) -> Self {
        self.allow_failures = true;
        self
    }

    /// Treats the failures that pass `test` as [permanent](Failure::permanent). If there are several
    /// tests, any one will do.
    ///
    /// It is not asked about [`Stopped`](crate::Stopped), a postponement or a panic. A test that panics
    /// is logged, and says no.
    ///
    /// ```
    /// # use requeue::{Queue, ThreadPool};
    /// let queue = Queue::new();
    /// let pool = ThreadPool::builder(&queue)
    ///     .permanent_if(|failure| failure.find::<std::num::ParseIntError>().is_some())
    ///     .spawn(|text: &&str, _| {
    ///         println!("{}", text.parse::<u32>()?);
    ///         Ok(())
    ///     })?;
    /// queue.add("seventeen")?;
    /// assert!(pool.finish().is_err());
    /// assert_eq!((queue.stats().retried, queue.stats().given_up), (0, 1));
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    pub fn permanent_if(mut self, test: impl Fn(&Failure) -> bool + Send + Sync + 'a) -> Self {
        self.setup.policy.permanent_if.push(Contained::new(Box::new(test)));
        self
    }

    /// Replaces a worker's [state](Self::spawn_init), such as a connection that has died, as soon as its handler
    /// returns a failure that passes `test`. If there are several tests, any one will do. A service also does
    /// that by itself, but only after a second of failures.
    ///
    /// The worker drops its state, and runs `init` before it takes another key. If the state failed on its first
    /// run, it waits as after a failed `init`. With this setting, a job too tries a failed `init` again.
    ///
    /// The failure is the state's fault, so the key waits for its backoff, but its retry count stays. A key gets
    /// as many such free retries in a row as the pool has workers. So one that kills every connection is given
    /// up in the end.
    ///
    /// The test is not asked about [`Stopped`](crate::Stopped), a panic, or a key that was marked by
    /// [`BatchContext::fail`](crate::BatchContext::fail). A test that panics is logged, and says no.
    ///
    /// ```
    /// use std::io::{Error, ErrorKind};
    /// use requeue::{Queue, ThreadPool};
    ///
    /// // Only the connection's own errors, or one broken key would make the workers reconnect.
    /// let is_lost = |error: &Error| error.kind() == ErrorKind::BrokenPipe;
    /// let queue = Queue::new();
    /// queue.add_all(0..10)?;
    /// let report = ThreadPool::builder(&queue)
    ///     .workers(1)
    ///     .max_retries(0)
    ///     .reinit_if(|failure| failure.find().is_some_and(is_lost))
    ///     .until_idle()
    ///     .run_init(
    ///         |_worker| Ok(4), // This connection dies after four writes.
    ///         |writes_left: &mut u32, _row, _| {
    ///             *writes_left = writes_left.checked_sub(1).ok_or(Error::from(ErrorKind::BrokenPipe))?;
    ///             Ok(())
    ///         },
    ///     )?;
    /// assert_eq!((report.stats.succeeded, report.stats.given_up), (10, 0));
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    #[doc(alias = "reconnect")]
    pub fn reinit_if(mut self, test: impl Fn(&Failure) -> bool + Send + Sync + 'a) -> Self {
        self.setup.policy.reinit_if.push(Contained::new(Box::new(test)));
        self
    }

    /// Keeps a service from replacing a worker's [state](Self::spawn_init) that keeps failing. Use it if the
    /// state holds something that must not be lost, such as a buffer. A panic and
    /// [`reinit_if`](Self::reinit_if) still replace it.
    ///
    /// ```
    /// # use std::sync::mpsc;
    /// # use requeue::{Queue, ThreadPool};
    /// let (queue, (totals, seen)) = (Queue::new(), mpsc::channel());
    /// let _pool = ThreadPool::builder(&queue).workers(1).keep_state().spawn_init(
    ///     |_worker| Ok(0),
    ///     move |total, bytes: &u32, _| {
    ///         *total += bytes;
    ///         Ok(totals.send(*total)?)
    ///     },
    /// )?;
    /// queue.add_all([1, 2])?;
    /// assert_eq!((seen.recv()?, seen.recv()?), (1, 3));
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    pub fn keep_state(mut self) -> Self {
        self.setup.policy.keep_state = true;
        self
    }

    /// Makes [`RunContext::should_stop`] true once a run has taken this long, and logs a warning with its key.
    ///
    /// A thread cannot be killed, so the handler has to look. If it never does, what it returns still counts.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use requeue::{Queue, ThreadPool};
    /// let queue = Queue::new();
    /// let pool = ThreadPool::builder(&queue)
    ///     .run_timeout(Duration::from_millis(1))
    ///     .max_retries(0)
    ///     .spawn(|_, ctx| Ok(ctx.sleep(Duration::MAX)?))?;
    /// queue.add("endless")?;
    /// assert!(pool.finish().unwrap_err().to_string().ends_with("it timed out"));
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    #[doc(alias = "ReconciliationTimeout")]
    pub fn run_timeout(mut self, timeout: Duration) -> Self {
        self.setup.policy.run_timeout = Some(timeout);
        self
    }

    /// Stops the pool when `token` fires: at once, or after the [grace period](Self::grace_period).
    /// If there are several tokens, any one will do.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use requeue::{Queue, StopToken, ThreadPool};
    /// let (queue, stop) = (Queue::new(), StopToken::new());
    /// let pool = ThreadPool::builder(&queue)
    ///     .stop_on(&stop)
    ///     .spawn(|_, ctx| Ok(ctx.sleep(Duration::MAX)?))?;
    /// queue.add("endless")?;
    /// stop.stop();
    /// assert_eq!(pool.join()?.unfinished[0].key, "endless");
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    #[doc(alias = "signal", alias = "ctrlc")]
    pub fn stop_on(mut self, token: &StopToken) -> Self {
        self.stop_on.push(token.clone());
        self
    }

    /// Lets the queue [drain](ThreadPool#a-drain) for up to this long after a [`stop_on`](Self::stop_on) token fires, before
    /// handlers are told to stop. It also bounds the drain of [`ThreadPool::shutdown_timeout`].
    ///
    /// It applies to every token. Where no further run may begin, as when a leader loses its lease,
    /// call [`Queue::close_now`] instead.
    ///
    /// It ends with this pool, so it may not stop the handlers of another pool on the same queue.
    /// Give each pool the token and the period.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use requeue::{Queue, StopToken, ThreadPool};
    /// let (queue, stop) = (Queue::new(), StopToken::new());
    /// let pool = ThreadPool::builder(&queue)
    ///     .stop_on(&stop)
    ///     .grace_period(Duration::from_secs(60))
    ///     .spawn(|_, _| Ok(()))?;
    /// queue.add_all(0..100)?;
    /// stop.stop();
    /// assert_eq!(pool.join()?.stats.succeeded, 100);
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    #[doc(alias = "graceful")]
    pub fn grace_period(mut self, drain_for: Duration) -> Self {
        self.grace_period = Some(drain_for);
        self
    }

    /// Makes a handler's panic stop the pool, with the panic's message as its error. The key is
    /// kept. By default a panic is retried like any failure.
    ///
    /// ```
    /// # use requeue::{PoolErrorKind, Queue, ThreadPool};
    /// let queue = Queue::new();
    /// let pool = ThreadPool::builder(&queue).stop_on_panic().spawn(|_, _| panic!("a bug"))?;
    /// queue.add("a")?;
    /// assert_eq!(pool.join().unwrap_err().kind(), PoolErrorKind::Panic);
    /// assert_eq!(queue.snapshot()[0].key, "a");
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    #[doc(alias = "RecoverPanic")]
    pub fn stop_on_panic(mut self) -> Self {
        self.setup.policy.stop_on_panic = true;
        self
    }

    /// Holds the workers back until `ready` has returned true, as for a cache that must fill first.
    ///
    /// It is asked every 100 ms, and should not block. Routines run and keys pile up meanwhile. At a
    /// shutdown it is asked once more, and otherwise the pool ends with a
    /// [`NotReady`](crate::PoolErrorKind::NotReady) error that gives its `name`.
    ///
    /// ```
    /// # use std::sync::mpsc;
    /// # use requeue::{PoolStatus, Queue, ThreadPool};
    /// let (queue, (filled, is_filled)) = (Queue::new(), mpsc::channel());
    /// let pool = ThreadPool::builder(&queue)
    ///     .wait_for("cache", move || is_filled.try_recv().is_ok())
    ///     .spawn(|_, _| Ok(()))?;
    /// queue.add("a")?;
    /// assert_eq!((pool.status(), queue.stats().started), (PoolStatus::Starting, 0));
    /// filled.send(())?;
    /// assert_eq!(pool.finish()?.stats.succeeded, 1);
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    #[doc(alias = "WaitForCacheSync", alias = "HasSynced")]
    pub fn wait_for(
        mut self,
        name: impl Into<String>,
        ready: impl FnMut() -> bool + Send + 'a,
    ) -> Self {
        self.setup.checks.push(Check { name: name.into(), ready: Contained::new(Box::new(ready)) });
        self
    }

    /// Calls `hook` after every run, on the worker, before the key is released. Hooks run in the
    /// order they were given, and one that panics is logged.
    ///
    /// The run's `outcome` is a forecast: if the key is removed after it, the stats count that. To wait
    /// for the run that serves one add, use [`Queue::add_tracked`] and not a hook.
    ///
    /// ```
    /// # use std::sync::mpsc;
    /// # use requeue::{Failure, Outcome, Queue, ThreadPool};
    /// let (queue, (dead_letter, dead_letters)) = (Queue::new(), mpsc::channel());
    /// let _pool = ThreadPool::builder(&queue)
    ///     .on_finish(move |run| {
    ///         if let Outcome::GaveUp(failure) = run.outcome {
    ///             dead_letter.send(format!("{}: {failure}", run.key)).unwrap();
    ///         }
    ///     })
    ///     .spawn(|_: &u32, _| Err(Failure::permanent("no such user")))?;
    /// queue.add(7)?;
    /// assert_eq!(dead_letters.recv()?, "7: no such user");
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    #[doc(alias = "callback")]
    pub fn on_finish(mut self, hook: impl Fn(&Run<'_, K>) + Send + Sync + 'a) -> Self {
        self.setup.policy.on_finish.push(Contained::new(Box::new(hook)));
        self
    }

    /// Runs `routine`, such as a watcher or a ticker, on a thread that starts with the pool and is
    /// joined with it.
    ///
    /// It should return when its token, the pool's [`stopping`](ThreadPool::stopping), fires. If it
    /// fails or panics, the pool stops with its error, unless that is the queue's own `Closed`. The
    /// queue then keeps the key that it refused, so that the report lists it.
    ///
    /// A `Closed` does not say which queue it is from. So it counts as that of the queue that last gave
    /// the routine's own thread one, and as this queue's if none did.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use requeue::{Queue, ThreadPool};
    /// let queue = Queue::new();
    /// let report = ThreadPool::builder(&queue)
    ///     .routine("resync", |stopping| {
    ///         while !stopping.wait_timeout(Duration::from_millis(10)) {
    ///             queue.add("everything")?;
    ///         }
    ///         Ok(())
    ///     })
    ///     .run(|_, _| Ok(queue.close()))?; // The first run ends this example.
    /// assert!(report.stats.succeeded >= 1);
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    #[doc(alias = "Runnable", alias = "ticker")]
    pub fn routine<R>(self, name: impl Into<String>, routine: R) -> Self
    where
        R: FnOnce(&StopToken) -> Result<(), BoxError> + Send + 'a,
    {
        self.with(Routine {
            name: name.into(),
            is_feed: false,
            body: Contained::new(Box::new(routine)),
        })
    }

    /// Runs `producer` as a [routine](Self::routine), and [finishes](ThreadPool::finish) the pool
    /// once every feed has returned. This is how a batch job ends.
    ///
    /// A pool knows only its own feeds, and closes the queue without waiting for those of another. With
    /// several pools on one queue, give all the feeds to one of them.
    ///
    /// ```
    /// # use requeue::{Queue, ThreadPool};
    /// let queue = Queue::new();
    /// let report = ThreadPool::builder(&queue)
    ///     .feed(|_| {
    ///         for id in 0..100 {
    ///             queue.add(id)?; // At a shutdown this fails, which ends the feed.
    ///         }
    ///         Ok(())
    ///     })
    ///     .run(|_: &u32, _| Ok(()))?;
    /// assert_eq!(report.stats.succeeded, 100);
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    #[doc(alias = "producer")]
    pub fn feed<R>(self, producer: R) -> Self
    where
        R: FnOnce(&StopToken) -> Result<(), BoxError> + Send + 'a,
    {
        self.with(Routine {
            name: "feed".to_owned(),
            is_feed: true,
            body: Contained::new(Box::new(producer)),
        })
    }

    /// Makes [`run`](Self::run) finish the keys that are queued, with their retries and all that they add,
    /// and then return. [Feeds](Self::feed) are waited for too.
    ///
    /// With [`spawn`](Self::spawn) it would race your first add, so there it is an error. Call
    /// [`finish`](ThreadPool::finish) instead.
    ///
    /// ```
    /// # use requeue::{Queue, ThreadPool};
    /// let queue = Queue::new();
    /// queue.add_all(0..100)?;
    /// let report = ThreadPool::builder(&queue).until_idle().run(|_: &u32, _| Ok(()))?;
    /// assert_eq!(report.stats.succeeded, 100);
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    pub fn until_idle(mut self) -> Self {
        self.setup.until_idle = true;
        self
    }

    /// Runs the pool, and returns once it has ended and all its threads are joined.
    ///
    /// It blocks until a [token](Self::stop_on) fires, the queue is closed or there is an error. With
    /// [`until_idle`](Self::until_idle) or a [feed](Self::feed), it also returns once the work is done.
    /// Its queue is closed then.
    ///
    /// # Errors
    ///
    /// [`KeysFailed`](crate::PoolErrorKind::KeysFailed) if the work is over and keys were given up, unless the
    /// pool [allows that](Self::allow_failures). For the others, see [`PoolErrorKind`](crate::PoolErrorKind).
    ///
    /// ```
    /// use std::sync::atomic::{AtomicU32, Ordering};
    /// use requeue::{Queue, ThreadPool};
    ///
    /// let (queue, sum) = (Queue::new(), AtomicU32::new(0));
    /// queue.add_all(1..=10)?;
    /// let report = ThreadPool::builder(&queue).until_idle().run(|n: &u32, _| {
    ///     sum.fetch_add(*n, Ordering::Relaxed);
    ///     Ok(())
    /// })?;
    /// assert!(report.is_complete());
    /// assert_eq!(sum.into_inner(), 55);
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    pub fn run<H>(self, handler: H) -> Result<Report<K>, PoolError>
    where
        H: Fn(&K, &RunContext<K>) -> Result<(), Failure> + Send + Sync,
    {
        self.without_init().run_init(|_| Ok(()), move |(), key, ctx| handler(key, ctx))
    }

    /// Like [`run`](Self::run), with a state for each worker: see [`spawn_init`](Self::spawn_init).
    ///
    /// # Errors
    ///
    /// See [`PoolErrorKind`](crate::PoolErrorKind).
    ///
    /// ```
    /// # use requeue::{Queue, ThreadPool};
    /// let (queue, prefix) = (Queue::new(), String::from("worker"));
    /// queue.add("a")?;
    /// let report = ThreadPool::builder(&queue).workers(1).until_idle().run_init(
    ///     |worker| Ok(format!("{prefix} {worker}")),
    ///     |name, _key, _| Ok(assert_eq!(name, "worker 0")),
    /// )?;
    /// assert!(report.is_complete());
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    pub fn run_init<S, I, H>(self, init: I, handler: H) -> Result<Report<K>, PoolError>
    where
        I: Fn(usize) -> Result<S, BoxError> + Send + Sync,
        H: Fn(&mut S, &K, &RunContext<K>) -> Result<(), Failure> + Send + Sync,
    {
        self.run_workers(None, init, move |worker, state| {
            worker.serve(|keys, ctx| handler(state, &keys[0], &ctx.whole));
        })
    }

    pub(super) fn run_workers<S>(
        self,
        batches: Option<Batches>,
        init: impl Fn(usize) -> Result<S, BoxError> + Sync,
        serve: impl Fn(&mut Worker<'_, K>, &mut S) + Sync,
    ) -> Result<Report<K>, PoolError> {
        let (init, serve) = (Contained::new(init), Contained::new(serve));
        let (control, setup) = self.prepare(batches)?;
        supervise(&control, setup, init, serve, || {})?;
        control.report_or_failed_keys()
    }

    pub(super) fn without_init(mut self) -> Self {
        self.setup.policy.has_init = false;
        self
    }

    fn with(mut self, routine: Routine<'a>) -> Self {
        self.setup.routines.push(routine);
        self
    }

    fn prepare(
        mut self,
        batches: Option<Batches>,
    ) -> Result<(Control<K>, Setup<'a, K>), PoolError> {
        self.validate(batches).map_err(PoolError::setting)?;
        self.setup.policy.takes_batches = batches.is_some();
        let feeds = self.setup.routines.iter().filter(|routine| routine.is_feed).count();
        let dispatcher =
            Dispatcher::new(self.queue.clone(), batches).map_err(PoolError::setting)?;
        let shutdown = Shutdown::new(self.queue, self.stop_on, self.grace_period);
        Ok((
            Control::new(dispatcher, shutdown, feeds, self.setup.checks.len(), self.allow_failures),
            self.setup,
        ))
    }

    fn validate(&self, batches: Option<Batches>) -> Result<(), InvalidSetting> {
        validate_workers(self.setup.workers, "workers")?;
        let has_room = batches.is_none_or(|batches| batches.max_keys > 0);
        require(has_room, "batches", "`max_keys` must be at least 1")?;
        require(self.setup.stack_size != Some(0), "stack_size", "must be at least 1")?;
        self.setup.checks.iter().try_for_each(|check| require_name(&check.name, "wait_for"))?;
        self.setup.routines.iter().try_for_each(|routine| require_name(&routine.name, "routine"))
    }
}

impl<K: Hash + Eq + Clone + Debug + Send + Sync + 'static> PoolBuilder<'static, K> {
    /// Starts the pool, and returns once all its threads exist.
    ///
    /// `handler` is called for each run of each key. An error or a panic is retried with backoff:
    /// see [`Failure`] for the other choices.
    ///
    /// # Errors
    ///
    /// If a setting is senseless or a thread is refused. No user code has run then, no thread is
    /// left, and the queue stays open.
    ///
    /// ```
    /// # use std::sync::mpsc;
    /// # use requeue::{Queue, ThreadPool};
    /// let queue = Queue::new();
    /// let (squares, seen) = mpsc::channel();
    /// let _pool = ThreadPool::builder(&queue).spawn(move |n: &u32, _| Ok(squares.send(n * n)?))?;
    /// queue.add(7)?;
    /// assert_eq!(seen.recv()?, 49);
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    #[doc(alias = "processNextWorkItem", alias = "Reconcile")]
    pub fn spawn<H>(self, handler: H) -> Result<ThreadPool<K>, PoolError>
    where
        H: Fn(&K, &RunContext<K>) -> Result<(), Failure> + Send + Sync + 'static,
    {
        self.without_init().spawn_init(|_| Ok(()), move |(), key, ctx| handler(key, ctx))
    }

    /// Like [`spawn`](Self::spawn), with a state for each worker, such as a connection.
    ///
    /// `init` is given the worker's number and runs on the worker's thread, so the state need not
    /// be `Send`. It runs once the [checks](Self::wait_for) have passed, and again after a handler
    /// panics.
    ///
    /// This call returns once one worker has its state, unless the pool has checks.
    ///
    /// # A state that keeps failing
    ///
    /// When a worker's runs have asked for a retry three times in a row, over at least 1 s of real time, a
    /// [service](ThreadPool#jobs-and-services) logs a warning, drops that state and runs `init`. Until one of the
    /// worker's runs succeeds, that second doubles, up to 30 s. [`keep_state`](Self::keep_state) turns this off.
    ///
    /// A job keeps its states, since they may hold its results. There a dead connection ends in
    /// [`KeysFailed`](crate::PoolErrorKind::KeysFailed), or is mended by [`reinit_if`](Self::reinit_if).
    /// But once a run has called [`repeat_every`](RunContext::repeat_every), a job replaces them too.
    ///
    /// # When `init` fails
    ///
    /// A service logs a warning, and tries again. The wait doubles from 50 ms to 5 s of real time, and the worker
    /// takes no key meanwhile. While every worker waits so, the [status](ThreadPool::status) is `Starting`. A
    /// worker for which a [drain](ThreadPool#a-drain) has no more time leaves. When no worker of any pool is left,
    /// the queue halts, and the report lists its keys.
    ///
    /// The pool stops with an [`Init`](crate::PoolErrorKind::Init) error in these cases:
    ///
    /// - the error is [permanent](Failure::permanent), through [`into_error`](Failure::into_error);
    /// - every worker's first `init` has failed, so that a wrong password is not waited for;
    /// - the pool is a job, and has no `reinit_if`.
    ///
    /// # Errors
    ///
    /// As for [`spawn`](Self::spawn), and the `Init` error if no worker gets a state. The queue is closed then.
    ///
    /// ```
    /// use requeue::{Queue, ThreadPool};
    ///
    /// let queue = Queue::<String>::new();
    /// let pool = ThreadPool::builder(&queue).spawn_init(
    ///     |_worker| Ok(Vec::<u8>::with_capacity(1 << 16)),
    ///     |buffer, key, _| {
    ///         buffer.clear();
    ///         buffer.extend(key.bytes());
    ///         Ok(())
    ///     },
    /// )?;
    /// queue.add_ref("a")?;
    /// assert!(pool.finish()?.is_complete());
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    pub fn spawn_init<S, I, H>(self, init: I, handler: H) -> Result<ThreadPool<K>, PoolError>
    where
        I: Fn(usize) -> Result<S, BoxError> + Send + Sync + 'static,
        H: Fn(&mut S, &K, &RunContext<K>) -> Result<(), Failure> + Send + Sync + 'static,
    {
        self.spawn_workers(None, init, move |worker, state| {
            worker.serve(|keys, ctx| handler(state, &keys[0], &ctx.whole));
        })
    }

    pub(super) fn spawn_workers<S>(
        self,
        batches: Option<Batches>,
        init: impl Fn(usize) -> Result<S, BoxError> + Send + Sync + 'static,
        serve: impl Fn(&mut Worker<'_, K>, &mut S) + Send + Sync + 'static,
    ) -> Result<ThreadPool<K>, PoolError> {
        let (init, serve) = (Contained::new(init), Contained::new(serve));
        let rule = "is for `run`; a spawned pool would race the first add, so call `finish` on it";
        require(!self.setup.until_idle, "until_idle", rule).map_err(PoolError::setting)?;
        let (control, setup) = self.prepare(batches)?;
        let waits = setup.policy.has_init && setup.checks.is_empty();
        let pool = ThreadPool::start(control, move |control, started| {
            supervise(control, setup, init, serve, started)
        })?;
        if waits { pool.wait_for_state() } else { Ok(pool) }
    }
}

impl<K> Debug for PoolBuilder<'_, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PoolBuilder")
            .field("queue", &self.queue.name())
            .field("workers", &self.setup.workers)
            .field("max_retries", &self.setup.policy.max_retries)
            .finish_non_exhaustive()
    }
}
