//! The settings of a pool whose handler takes many keys at once.

use std::fmt::{self, Debug};
use std::hash::Hash;
use std::time::Duration;

use super::batch_context::BatchContext;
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
/// In a mixed batch, a group's limits count keys too, so `max_running(2)` allows two of its keys in
/// all batches together. Keys that a limit keeps out still count towards a full batch, so such a limit
/// also defeats [`linger`](Self::linger). To limit calls, use `per_group`.
///
/// A key marked by [`BatchContext::fail`] gets that failure. Every other key gets the handler's result,
/// or its panic. So a [`postpone_group`](Failure::postpone_group) that the handler returns pauses the
/// groups of all those keys. A failure of the whole batch is logged once.
///
/// # Halving
///
/// No key is given up for a failure that it shared. A batch of several keys is halved if its failure is
/// permanent or a panic, would use up the retries of a key, or passes [`bisect_if`](Self::bisect_if). Its keys go
/// back to the front of the queue, and are handed out in batches of half that size. One bad key in 512 takes 19
/// calls on one worker, and 512 bad keys take 1,023.
///
/// - Each half is an ordinary hand-out. It obeys pauses, rates, turns and priorities, but does not linger.
/// - Halving uses up no retry, and starts no cooldown. Each key gets one verdict, one count in the stats and one
///   call of each hook.
/// - A postponement, `retry_group`, and [`Stopped`](crate::Stopped) by anything but `run_timeout` are never halved.
/// - So that a dead sink is spared, once 32 halves in a row have failed, used-up retries halve nothing until a
///   call succeeds. Under `per_group`, each group has its own count.
/// - Under `retry_forever`, a plain failure halves from the 15th retry of a key on, so that good keys get through.
/// - So does one from the third retry on, if a [drain](crate::ThreadPool#a-drain) has time left, but not enough
///   for the next retry.
/// - With `max_retries(0)` only `bisect_if` halves, and with `stop_on_panic` no panic is halved.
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
    /// assert_eq!(pool.finish().unwrap_err().to_string(), "1 key(s) failed: 13: refused");
    /// assert_eq!(queue.stats().succeeded, 999);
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

    /// [Halves](Self#halving) a batch at once if the handler returns a failure that passes `test`, and not only
    /// when the retries of its keys are used up. The test should pass only what a key can be to blame for. The
    /// key that is found gets the failure, and so is retried unless that is permanent.
    ///
    /// The test sees a failure after [`permanent_if`](PoolBuilder::permanent_if). It is not asked about a panic,
    /// or a failure that is never halved, or one that passes [`reinit_if`](PoolBuilder::reinit_if) and is not
    /// permanent. Of several tests, one must pass. A test that panics is logged, and says no.
    ///
    /// ```
    /// use std::num::ParseIntError;
    /// use requeue::{Queue, ThreadPool};
    ///
    /// let queue = Queue::new();
    /// queue.add_all(["1", "2", "three", "4"])?;
    /// let pool = ThreadPool::builder(&queue).max_retries(0).batches(512);
    /// let pool = pool.bisect_if(|failure| failure.find::<ParseIntError>().is_some());
    /// let pool = pool.spawn(|rows: &[&str], _| {
    ///     rows.iter().try_for_each(|row| row.parse::<u32>().map(drop))?;
    ///     Ok(())
    /// })?;
    /// assert!(pool.finish().is_err());
    /// assert_eq!((queue.stats().succeeded, queue.take_failed()[0].key), (3, "three"));
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    #[doc(alias = "split", alias = "halve", alias = "poison")]
    pub fn bisect_if(mut self, test: impl Fn(&Failure) -> bool + Send + Sync + 'a) -> Self {
        self.pool.setup.policy.bisect_if.push(Contained::new(Box::new(test)));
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
        Self { pool: self.pool.without_init(), ..self }
            .run_init(|_| Ok(()), move |(), keys, ctx| handler(keys, ctx))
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
            worker.serve(|keys, ctx| handler(state, keys, ctx));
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
        Self { pool: self.pool.without_init(), ..self }
            .spawn_init(|_| Ok(()), move |(), keys, ctx| handler(keys, ctx))
    }

    /// Like [`PoolBuilder::spawn_init`], for batches.
    ///
    /// # Errors
    ///
    /// As for [`PoolBuilder::spawn_init`].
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
            worker.serve(|keys, ctx| handler(state, keys, ctx));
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
