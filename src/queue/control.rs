//! Changing a key that is held, and pausing or flushing the queue.

use std::borrow::Borrow;
use std::hash::Hash;

use super::handle::Queue;
use crate::state::{Id, State};
use crate::time::Now;

impl<K: Hash + Eq + Clone + Send + Sync + 'static> Queue<K> {
    /// Forgets a key, and returns whether it was held.
    ///
    /// A running key finishes its run, but does not come back, whatever its verdict. To end that run early
    /// too, use [`cancel`](Self::cancel).
    ///
    /// If the key is added again before that run ends, it counts as a new key. It waits for the run, but
    /// its retry count is zero, and it does not wait for that run's retry. A postponement still holds.
    ///
    /// ```
    /// # use requeue::Queue;
    /// let queue = Queue::new();
    /// queue.add("a")?;
    /// assert!(queue.remove(&"a"));
    /// assert!(queue.try_take().is_err());
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    #[doc(alias = "delete")]
    pub fn remove<Q>(&self, key: &Q) -> bool
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        self.with_key(key, State::remove).is_some()
    }

    /// [Removes](Self::remove) a key and [interrupts](crate::AddOptions::interrupt) its run, if it has
    /// one. Returns whether it was held.
    ///
    /// ```
    /// let queue = requeue::Queue::new();
    /// queue.add("deleted")?;
    /// let task = queue.try_take()?;
    ///
    /// assert!(queue.cancel(&"deleted"));
    /// assert!(task.is_interrupted());
    /// task.retry();
    /// assert_eq!((queue.stats().cancelled, queue.info(&"deleted")), (1, None));
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    #[doc(alias = "abort")]
    pub fn cancel<Q>(&self, key: &Q) -> bool
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        self.with_key(key, State::cancel).is_some()
    }

    /// Raises or lowers a key's priority, and returns whether it was held. It never causes a run.
    ///
    /// A ready key whose priority changes joins the end of its new level. For a running key, this is
    /// the priority of its retry or next run. A later add can still raise it.
    ///
    /// ```
    /// let queue = requeue::Queue::new();
    /// queue.add_all(["hidden", "visible"])?;
    /// assert!(queue.set_priority(&"hidden", -1));
    /// assert_eq!(queue.try_take()?.key(), &"visible");
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    pub fn set_priority<Q>(&self, key: &Q, priority: i32) -> bool
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        self.with_key(key, |state, id, now| state.set_priority(id, priority, now)).is_some()
    }
}

impl<K> Queue<K> {
    /// Ends the [lingering](crate::BatchBuilder::linger) of the keys that are ready now, or are due again
    /// after their current run. Their retries do not linger either. Later keys linger as usual.
    ///
    /// It does not block, and changes no delay, debounce, limit or pause. To wait for the write, use the
    /// tickets of [`add_tracked`](Self::add_tracked), or [`wait_idle`](Self::wait_idle) and then
    /// [`take_failed`](Self::take_failed).
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use requeue::{Queue, ThreadPool};
    /// let (queue, hour) = (Queue::new(), Duration::from_secs(3600));
    /// let _pool = ThreadPool::builder(&queue).batches(100).linger(hour).spawn(|_, _| Ok(()))?;
    /// queue.add("row")?;
    /// queue.flush();
    /// queue.wait_idle()?;
    /// assert!(queue.take_failed().is_empty());
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    pub fn flush(&self) {
        self.lock().state.flush(&self.shared.clock.now());
    }

    /// Hands out no keys until [`resume`](Self::resume). It does not block.
    ///
    /// Adds are accepted, delays run out and running keys finish. To wait for those, call
    /// [`wait_settled`](Self::wait_settled) next. [`wait_idle`](Self::wait_idle) and
    /// [`finish`](crate::ThreadPool::finish) wait for the paused keys too, while a drain reports them.
    ///
    /// ```
    /// let queue = requeue::Queue::new();
    /// queue.pause();
    /// queue.add("a")?;
    /// assert!(queue.try_take().is_err());
    /// queue.resume();
    /// assert_eq!(queue.try_take()?.key(), &"a");
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    pub fn pause(&self) {
        self.lock().state.pause(None, None, &self.shared.clock.now());
    }

    /// Ends the queue's pause, unless it is closed. The pauses of groups are independent of it.
    ///
    /// In a queue without groups, it also ends a streak of [`retry_group`](crate::Failure::retry_group). It never
    /// cuts a [`postpone_group`](crate::Failure::postpone_group) short.
    pub fn resume(&self) {
        self.lock().state.resume(None, &self.shared.clock.now());
    }

    /// Whether the queue is paused: by [`pause`](Self::pause), or, if it has no groups, by
    /// [`postpone_group`](crate::Task::postpone_group) or [`retry_group`](crate::Failure::retry_group).
    pub fn is_paused(&self) -> bool {
        self.lock().state.is_paused()
    }

    /// Calls `act` under the lock, if the key is held.
    pub(super) fn with_key<Q: Hash + Eq + ?Sized, T>(
        &self,
        key: &Q,
        act: impl FnOnce(&mut State<K>, Id, &Now<'_>) -> T,
    ) -> Option<T>
    where
        K: Borrow<Q>,
    {
        let hash = self.shared.hash(key);
        let mut locked = self.lock();
        let id = locked.state.find(hash, key)?;
        Some(act(&mut locked.state, id, &self.shared.clock.now()))
    }
}
