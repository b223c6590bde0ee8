//! The settings of a pool whose handler takes many keys at once.

use std::fmt::{self, Debug};
use std::hash::Hash;
use std::time::Duration;

use super::batch_context::BatchContext;
use super::batch_loop::run_batches;
use super::builder::PoolBuilder;
use super::error::PoolError;
use super::handle::ThreadPool;
use super::report::Report;
use crate::failure::{BoxError, Failure};
use crate::queue::Batches;
use crate::util::contain::Contained;

/// The settings of a pool that runs batches, from [`PoolBuilder::batches`].
///
/// A batch is the next keys that single takes would get: at least one, no key twice, and of any
/// groups, unless it is [`per_group`](Self::per_group). It is one hand-out for
/// [`run_rate`](crate::QueueBuilder::run_rate) and one run for
/// [`run_timeout`](PoolBuilder::run_timeout). Stats, retries, hooks and tickets count keys.
///
/// **In a mixed batch, a group's limits count keys too**, so `max_running(2)` allows two of its keys in
/// all batches together. Keys that a limit keeps out still count towards a full batch, so such a limit
/// also defeats [`linger`](Self::linger). To limit calls, use `per_group`.
///
/// A key marked by [`BatchContext::fail`] gets that failure. Every other key gets the handler's result,
/// or its panic. So a [`postpone_group`](Failure::postpone_group) that the handler returns pauses the
/// groups of all those keys. A failure of the whole batch is logged once.
///
/// [`bisect_if`](Self::bisect_if) finds the keys that spoil a batch, if the service does not say.
#[must_use = "a pool starts with `spawn` or `run`"]
pub struct BatchBuilder<'a, K> {
    pool: PoolBuilder<'a, K>,
    batches: Batches,
}

impl<'a, K: Hash + Eq + Clone + Debug + Send + Sync + 'static> PoolBuilder<'a, K> {
    /// Gives the handler up to `max_keys` keys a call. That must be at least 1. Call this after the
    /// other settings.
    ///
    /// ```
    /// use requeue::{Failure, Queue, ThreadPool};
    ///
    /// let queue = Queue::new();
    /// queue.add_all(1..=1000)?;
    /// let pool = ThreadPool::builder(&queue).workers(2).batches(500).spawn(|ids: &[u32], ctx| {
    ///     assert_eq!(ids.len(), 500);
    ///     if let Some(index) = ids.iter().position(|&id| id == 13) {
    ///         ctx.fail(index, Failure::permanent("refused"));
    ///     }
    ///     Ok(())
    /// })?;
    /// let stats = pool.finish()?.stats;
    /// assert_eq!((stats.succeeded, stats.given_up), (999, 1));
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    #[doc(alias = "bulk", alias = "chunks")]
    pub fn batches(self, max_keys: usize) -> BatchBuilder<'a, K> {
        let batches = Batches { max_keys, linger: Duration::ZERO, per_group: false };
        BatchBuilder { pool: self, batches }
    }
}

impl<'a, K: Hash + Eq + Clone + Debug + Send + Sync + 'static> BatchBuilder<'a, K> {
    /// Makes a free worker wait until a whole batch is ready, or one key has been ready for `at_most`.
    /// The default is zero.
    ///
    /// Until then the keys stay in the queue, where adds still merge, so many idle workers make one
    /// batch and not many small ones. Keys of groups that are held back do not count. Keys that were
    /// ready before the pool started count from its start. Nothing lingers in a queue that is at its
    /// capacity, finishing or closed, nor while a group that can start is at
    /// [its own](crate::GroupLimits::capacity). [`Queue::flush`](crate::Queue::flush) ends it for the keys
    /// that are ready.
    ///
    /// ```
    /// use std::time::Duration;
    /// use requeue::{ManualClock, Queue, ThreadPool};
    ///
    /// let (clock, second) = (ManualClock::new(), Duration::from_secs(1));
    /// let queue = Queue::builder().manual_clock(&clock).build()?;
    /// let (sizes, seen) = std::sync::mpsc::channel();
    /// let pool = ThreadPool::builder(&queue).batches(100).linger(second);
    /// let _pool = pool.spawn(move |keys, _| Ok(sizes.send(keys.len())?))?;
    ///
    /// queue.add("a")?;
    /// queue.add("b")?;
    /// clock.advance(second);
    /// assert_eq!(seen.recv()?, 2);
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    pub fn linger(mut self, at_most: Duration) -> Self {
        self.batches.linger = at_most;
        self
    }

    /// Gives each batch the keys of one group: its next ready keys, in the order of their priorities.
    /// The queue must have groups.
    ///
    /// Such a batch counts once for the group's `max_running`, `rate` and `weight`, so `max_running(1)`
    /// means one call at a time for each tenant. It also counts once for `serve_oldest_every`, whose
    /// batch has the group's keys oldest first.
    ///
    /// Each group [lingers](Self::linger) by itself, and holds up no other: until it has a whole batch
    /// ready, one of its keys has been ready for that long, or it is at its capacity. While the whole
    /// queue is full, the group with the oldest key that can start is due too.
    ///
    /// This pool sets how the queue hands out. So a second pool on that queue must have the same batch
    /// settings, and [`take`](crate::Queue::take) may have to wait out the linger.
    ///
    /// ```
    /// use requeue::{GroupLimits, Queue, ThreadPool};
    ///
    /// let queue = Queue::builder()
    ///     .fair_by(|&(tenant, _row): &(char, u32)| tenant)
    ///     .group_limits(GroupLimits::new().max_running(1))
    ///     .build()?;
    /// queue.add_all((0..50).flat_map(|row| [('a', row), ('b', row)]))?;
    ///
    /// let pool = ThreadPool::builder(&queue).batches(100).per_group().spawn(|rows, _| {
    ///     let (tenant, _) = rows[0];
    ///     assert!(rows.len() == 50 && rows.iter().all(|row| row.0 == tenant));
    ///     Ok(())
    /// })?;
    /// assert_eq!(pool.finish()?.stats.succeeded, 100);
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    #[doc(alias = "partition", alias = "tenant")]
    pub fn per_group(mut self) -> Self {
        self.batches.per_group = true;
        self
    }

    /// Finds the keys that spoil a batch. If the handler returns a failure that passes `test`, for more
    /// than one key, it is called again with each half, the first half first.
    ///
    /// A key is decided by a call that succeeds, by [`BatchContext::fail`], or by a passing failure of a
    /// call in which it was alone. It is then in no later call. **One bad key in 512 takes 19 calls, and
    /// 512 bad keys take 1,023**, so the test should pass only what a key can be to blame for. The key
    /// that is found gets the failure, and so is retried unless that is permanent.
    ///
    /// - The test sees a failure after [`permanent_if`](PoolBuilder::permanent_if). It is not asked about
    ///   [`Stopped`](crate::Stopped), a panic, a postponement, `retry_group`, or a failure that passes
    ///   [`reinit_if`](PoolBuilder::reinit_if). Those, and a failure that does not pass, end the halving
    ///   and go to all undecided keys. At a halt, those keys get `Stopped`.
    /// - So the failure of a key that is alone must pass too. To give that key an error in other words,
    ///   use `fail`.
    /// - Each call has its own [`BatchContext`] and its own `run_timeout`. `repeat_every` from any call
    ///   stands, and `requeue_after` only from the one that succeeded.
    /// - All the calls are one hand-out for `max_running` and the stats. But each first waits for a token
    ///   of `run_rate` and, under [`per_group`](Self::per_group), of the group's `rate`. That token keeps
    ///   its time if the rate changes meanwhile. With both rates, two halved batches of one group can call
    ///   closer together than its rate says, which `max_running(1)` rules out.
    /// - Of several tests, one must pass. A test that panics is logged, and says no.
    ///
    /// `failure.error().is::<T>()` is false for an error that went through anyhow: see
    /// [`permanent_if`](PoolBuilder::permanent_if).
    ///
    /// ```
    /// use requeue::{Failure, Queue, ThreadPool};
    ///
    /// let queue = Queue::new();
    /// queue.add_all(0..512)?;
    /// let pool = ThreadPool::builder(&queue).batches(512).bisect_if(Failure::is_permanent);
    /// let pool = pool.spawn(|ids: &[u32], _| match ids.contains(&13) {
    ///     true => Err(Failure::permanent("some row is malformed")),
    ///     false => Ok(()),
    /// })?;
    /// let stats = pool.finish()?.stats;
    /// assert_eq!((stats.succeeded, stats.given_up), (511, 1));
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    #[doc(alias = "split", alias = "halve", alias = "poison")]
    pub fn bisect_if(mut self, test: impl Fn(&Failure) -> bool + Send + Sync + 'a) -> Self {
        self.pool.plan.policy.bisect_if.push(Contained::new(Box::new(test)));
        self
    }

    /// Like [`PoolBuilder::run`], for batches.
    ///
    /// # Errors
    ///
    /// See [`PoolErrorKind`](crate::PoolErrorKind).
    ///
    /// ```
    /// # use requeue::{Queue, ThreadPool};
    /// let (queue, table) = (Queue::new(), std::sync::Mutex::new(Vec::new()));
    /// queue.add_all(0..1000)?;
    /// let report = ThreadPool::builder(&queue)
    ///     .until_idle()
    ///     .batches(100)
    ///     .run(|ids: &[u32], _| Ok(table.lock().unwrap().extend_from_slice(ids)))?;
    /// assert!(report.is_complete());
    /// assert_eq!(table.lock().unwrap().len(), 1000);
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    pub fn run<H>(self, handler: H) -> Result<Report<K>, PoolError>
    where
        H: Fn(&[K], &BatchContext<K>) -> Result<(), Failure> + Send + Sync,
    {
        self.run_init(|_| Ok(()), move |(), keys, ctx| handler(keys, ctx))
    }

    /// Like [`PoolBuilder::run_init`], for batches.
    ///
    /// # Errors
    ///
    /// See [`PoolErrorKind`](crate::PoolErrorKind).
    ///
    /// ```
    /// # use requeue::{Queue, ThreadPool};
    /// let queue = Queue::new();
    /// queue.add_all(["a", "b"])?;
    /// let report = ThreadPool::builder(&queue).until_idle().batches(100).run_init(
    ///     |_worker| Ok(String::new()),
    ///     |request, names, _| {
    ///         *request = names.join(",");
    ///         assert_eq!(request, "a,b");
    ///         Ok(())
    ///     },
    /// )?;
    /// assert!(report.is_complete());
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    pub fn run_init<S, I, H>(self, init: I, handler: H) -> Result<Report<K>, PoolError>
    where
        I: Fn(usize) -> Result<S, BoxError> + Send + Sync,
        H: Fn(&mut S, &[K], &BatchContext<K>) -> Result<(), Failure> + Send + Sync,
    {
        self.pool.run_workers(Some(self.batches), init, move |worker, state| {
            run_batches(worker, |keys, ctx| handler(state, keys, ctx));
        })
    }
}

impl<K: Hash + Eq + Clone + Debug + Send + Sync + 'static> BatchBuilder<'static, K> {
    /// Like [`PoolBuilder::spawn`], for batches.
    ///
    /// # Errors
    ///
    /// As for [`PoolBuilder::spawn`].
    ///
    /// ```
    /// # use std::sync::mpsc;
    /// # use requeue::{Queue, ThreadPool};
    /// let (queue, (batches, seen)) = (Queue::new(), mpsc::channel());
    /// queue.add_all([1, 2, 3])?;
    /// let pool = ThreadPool::builder(&queue).workers(1).batches(2);
    /// let _pool = pool.spawn(move |ids: &[u32], _| Ok(batches.send(ids.to_vec())?))?;
    /// assert_eq!((seen.recv()?, seen.recv()?), (vec![1, 2], vec![3]));
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    pub fn spawn<H>(self, handler: H) -> Result<ThreadPool<K>, PoolError>
    where
        H: Fn(&[K], &BatchContext<K>) -> Result<(), Failure> + Send + Sync + 'static,
    {
        self.spawn_init(|_| Ok(()), move |(), keys, ctx| handler(keys, ctx))
    }

    /// Like [`PoolBuilder::spawn_init`], for batches.
    ///
    /// # Errors
    ///
    /// As for [`PoolBuilder::spawn`].
    ///
    /// ```
    /// # use std::sync::mpsc;
    /// # use requeue::{Queue, ThreadPool};
    /// let (queue, (requests, seen)) = (Queue::new(), mpsc::channel());
    /// queue.add_all(["a", "b"])?;
    /// let _pool = ThreadPool::builder(&queue).batches(100).spawn_init(
    ///     move |_worker| Ok(requests.clone()), // A connection for each worker.
    ///     |connection, names: &[&str], _| Ok(connection.send(names.join(","))?),
    /// )?;
    /// assert_eq!(seen.recv()?, "a,b");
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    pub fn spawn_init<S, I, H>(self, init: I, handler: H) -> Result<ThreadPool<K>, PoolError>
    where
        I: Fn(usize) -> Result<S, BoxError> + Send + Sync + 'static,
        H: Fn(&mut S, &[K], &BatchContext<K>) -> Result<(), Failure> + Send + Sync + 'static,
    {
        self.pool.spawn_workers(Some(self.batches), init, move |worker, state| {
            run_batches(worker, |keys, ctx| handler(state, keys, ctx));
        })
    }
}

impl<K> Debug for BatchBuilder<'_, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BatchBuilder")
            .field("pool", &self.pool)
            .field("max_keys", &self.batches.max_keys)
            .field("linger", &self.batches.linger)
            .field("per_group", &self.batches.per_group)
            .finish()
    }
}
