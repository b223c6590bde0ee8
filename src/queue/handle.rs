//! The handle on a queue.

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

use super::lock::{Locked, Owner, Shared};
use crate::state::Stats;
use crate::time::Timeout;

/// A set of keys that need attention, each handed to one thread at a time.
///
/// This is a handle: clones are cheap and share one queue. Run the keys on a
/// [`ThreadPool`](crate::ThreadPool), or [`take`](Self::take) them in a loop of your own. When the
/// last handle drops, the delay thread is joined, and keys that no [`Report`](crate::Report) listed
/// are counted in an error in the log.
///
/// The `Eq` and `Clone` of a key run under the queue's lock, so they must not call the queue. `Clone`
/// runs once for each hand-out: `Arc<str>` is a cheaper key than a long `String`.
///
/// A forked child cannot use a queue that it inherits. On Linux, delays do not run while the machine is
/// suspended.
///
/// ```
/// use requeue::{Added, Queue};
///
/// let queue = Queue::new();
/// assert_eq!(queue.add("a")?, Added::New);
/// assert_eq!(queue.add("a")?, Added::Merged);
///
/// let task = queue.try_take()?;
/// queue.add("a")?; // It changed again while it runs,
/// assert!(queue.try_take().is_err()); // so it waits for that run to end,
/// task.done();
/// queue.try_take()?.done(); // and then runs once more.
/// # Ok::<(), requeue::BoxError>(())
/// ```
#[doc(alias = "workqueue", alias = "RateLimitingInterface")]
pub struct Queue<K> {
    /// Declared first, so that the delay thread has let go of `shared` before the last handle does.
    pub(super) owner: Arc<Owner<K>>,
    pub(super) shared: Arc<Shared<K>>,
}

impl<K> Queue<K> {
    /// The name given to [`QueueBuilder::name`](crate::QueueBuilder::name).
    pub fn name(&self) -> &str {
        &self.shared.name
    }

    /// The gauges and counters of one consistent moment, in constant time.
    #[doc(alias = "Len", alias = "depth")]
    pub fn stats(&self) -> Stats {
        self.lock().state.stats()
    }

    /// How many keys are held: ready, delayed and running. [`stats`](Self::stats) tells them apart.
    ///
    /// ```
    /// let queue = requeue::Queue::new();
    /// queue.add_all(["a", "b", "a"])?;
    /// let _running = queue.try_take()?;
    /// assert_eq!((queue.len(), queue.is_empty()), (2, false));
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    pub fn len(&self) -> usize {
        self.lock().state.len()
    }

    /// Whether no key is held, not even a delayed or a running one.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Refuses further adds, and lets what is ready drain. It does not block.
    ///
    /// Ready keys still run, as do re-runs that are already due, and keys that were added and wait for the
    /// debounce, a cooldown or the second after a failure. Limits and rates still apply. Timers, repeats and
    /// paused keys stay in the [`snapshot`](Self::snapshot).
    ///
    /// A pool also [finishes what is under way](crate::ThreadPool#a-drain). Without a pool, retries and
    /// postponements are left too, and no pause ends but one of [`retry_group`](crate::Failure::retry_group).
    ///
    /// Debounced keys are made ready a few hundred at a time, and workers run the first meanwhile. Open
    /// tickets, and delays that are overdue, are looked at in one hold of the lock.
    ///
    /// ```
    /// # use requeue::{AddError, Queue};
    /// let queue = Queue::new();
    /// queue.add("a")?;
    /// queue.close();
    /// assert_eq!(queue.add("b"), Err(AddError::Closed("b")));
    /// assert_eq!(queue.try_take()?.key(), &"a");
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    #[doc(alias = "ShutDown")]
    pub fn close(&self) {
        self.lock().close(Timeout::Never);
    }

    /// Refuses further adds, and hands out nothing more. It does not block.
    ///
    /// Handlers are told to [stop](crate::RunContext::should_stop), whatever the grace period. Runs
    /// that have begun can still give their verdict, and the keys that are left stay in the
    /// [`snapshot`](Self::snapshot).
    ///
    /// ```
    /// # use requeue::Queue;
    /// let queue = Queue::new();
    /// queue.add("a")?;
    /// queue.close_now();
    /// assert!(queue.take().is_none());
    /// assert_eq!(queue.snapshot()[0].key, "a");
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    #[doc(alias = "halt")]
    pub fn close_now(&self) {
        self.lock().halt();
    }

    /// Whether the queue has been closed, in either way.
    #[doc(alias = "ShuttingDown")]
    pub fn is_closed(&self) -> bool {
        self.lock().state.is_closed()
    }

    #[inline]
    pub(super) fn lock(&self) -> Locked<'_, K> {
        Locked::new(&self.shared)
    }
}

impl<K> Clone for Queue<K> {
    fn clone(&self) -> Self {
        Self { owner: Arc::clone(&self.owner), shared: Arc::clone(&self.shared) }
    }
}

impl<K> fmt::Debug for Queue<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Stats { ready, delayed, running, .. } = self.stats();
        f.debug_struct("Queue")
            .field("name", &self.name())
            .field("ready", &ready)
            .field("delayed", &delayed)
            .field("running", &running)
            .field("closed", &self.is_closed())
            .finish()
    }
}

// User code runs only outside the lock or before the state changes, so a panic leaves it whole.
impl<K> UnwindSafe for Queue<K> {}
impl<K> RefUnwindSafe for Queue<K> {}
