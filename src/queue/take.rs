//! Handing keys out.

use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use super::error::TakeError;
use super::handle::Queue;
use super::identity::{Identity, ThisThread};
use super::lock::{Locked, WaitFor};
use super::task::Task;
use crate::state::{Linger, Started};
use crate::time::Timeout;

impl<K: Hash + Eq + Clone + Send + Sync + 'static> Queue<K> {
    /// Hands out the next ready key, as a [`Task`] that takes the verdict.
    ///
    /// Blocks until there is one. Returns `None` once the queue is closed and no key can run any
    /// more.
    ///
    /// ```
    /// let queue = requeue::Queue::new();
    /// queue.add(1)?;
    /// queue.add(2)?;
    /// queue.close();
    ///
    /// let mut sum = 0;
    /// while let Some(task) = queue.take() {
    ///     sum += task.key();
    ///     task.done();
    /// }
    /// assert_eq!(sum, 3);
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    #[doc(alias = "Get")]
    #[inline]
    pub fn take(&self) -> Option<Task<K>> {
        let started = self.start(Timeout::Never).ok()?;
        Some(Task::new(Arc::clone(&self.shared), started))
    }

    /// Like [`take`](Self::take), but never blocks.
    ///
    /// # Errors
    ///
    /// [`TakeError::Empty`] where that would block, and [`TakeError::Closed`] where it would return
    /// `None`.
    pub fn try_take(&self) -> Result<Task<K>, TakeError> {
        self.take_timeout(Duration::ZERO)
    }

    /// Like [`take`](Self::take), but blocks for at most `timeout` of real time.
    ///
    /// # Errors
    ///
    /// As for [`try_take`](Self::try_take).
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use requeue::{Queue, TakeError};
    /// let (queue, timeout) = (Queue::new(), Duration::from_millis(1));
    /// assert_eq!(queue.take_timeout(timeout).unwrap_err(), TakeError::Empty);
    /// queue.add("a")?;
    /// assert_eq!(queue.take_timeout(timeout)?.key(), &"a");
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    pub fn take_timeout(&self, timeout: Duration) -> Result<Task<K>, TakeError> {
        let started = self.start(Timeout::after(Some(timeout))).map_err(|error| match error {
            TakeError::Closed => ThisThread::closed(self.shared.identity, error),
            TakeError::Empty => error,
        })?;
        Ok(Task::new(Arc::clone(&self.shared), started))
    }

    #[inline]
    fn start(&self, timeout: Timeout) -> Result<Started<K>, TakeError> {
        let wait_for = WaitFor::Keys(Identity::NONE, 0);
        let taker = Taker { wait_for, max_keys: 1, per_group: false, linger: None, timeout };
        let mut started = None;
        taker.take(&mut self.lock(), || true, K::clone, |run| started = Some(run))?;
        Ok(started.expect("a key was taken"))
    }
}

/// A caller of `take`, or a worker of a pool.
pub(super) struct Taker<'a> {
    pub wait_for: WaitFor,
    pub max_keys: usize,
    pub per_group: bool,
    pub linger: Option<&'a Linger>,
    pub timeout: Timeout,
}

impl Taker<'_> {
    /// Waits for at least one key, for as long as keys are `wanted`. Returns how many it got.
    #[inline]
    pub fn take<K, T>(
        &self,
        locked: &mut Locked<'_, K>,
        wanted: impl Fn() -> bool,
        copy: impl Fn(&K) -> T,
        mut receive: impl FnMut(Started<T>),
    ) -> Result<usize, TakeError> {
        while wanted() {
            let (now, state) = (locked.shared.clock.now(), &mut locked.state);
            if self.linger.is_none_or(|linger| state.batch_due_at(linger) <= now.get()) {
                let count = state.start(self.max_keys, self.per_group, &copy, &mut receive, &now);
                if count > 0 {
                    return Ok(count);
                }
            }
            if state.is_drained() {
                return Err(TakeError::Closed);
            }
            if self.timeout.has_passed() {
                break;
            }
            locked.sleep(self.wait_for, self.timeout);
        }
        Err(TakeError::Empty)
    }
}
