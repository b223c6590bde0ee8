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

/// The settings of a pool that runs batches, from [`PoolBuilder::batches`].
///
/// A batch is the next keys that single takes would get: at least one, no key twice, and of any
/// groups. It is one hand-out for [`run_rate`](crate::QueueBuilder::run_rate) and one run for
/// [`run_timeout`](PoolBuilder::run_timeout). All else counts keys: limits, weights, stats, retries,
/// hooks and tickets.
///
/// A key marked by [`BatchContext::fail`] gets that failure. Every other key gets the handler's result,
/// or its panic. So a [`postpone_group`](Failure::postpone_group) that the handler returns pauses the
/// groups of all those keys. A failure of the whole batch is logged once.
///
/// The manual's page `docs/recipes.md` shows how to halve a refused batch, to find the one bad key.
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
        BatchBuilder { pool: self, batches: Batches { max_keys, linger: Duration::ZERO } }
    }
}

impl<K: Hash + Eq + Clone + Debug + Send + Sync + 'static> BatchBuilder<'_, K> {
    /// Makes a free worker wait until a whole batch is ready, or one key has been ready for `at_most`.
    /// The default is zero.
    ///
    /// Until then the keys stay in the queue, where adds still merge, so many idle workers make one
    /// batch and not many small ones. Keys of groups that are held back do not count. Keys that were
    /// ready before the pool started count from its start. Nothing lingers in a queue that is at its
    /// capacity, finishing or closed.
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
            .finish()
    }
}
