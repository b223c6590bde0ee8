//! Handing keys out.

use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use super::error::TakeError;
use super::handle::Queue;
use super::identity::{Identity, ThisThread};
use super::lock::{Locked, WaitFor};
use super::task::Task;
use crate::state::{BatchSize, Linger, RunInfo, Started};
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
        self.start(Timeout::Never).ok()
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
        self.start(Timeout::after(Some(timeout))).map_err(|error| match error {
            TakeError::Closed => ThisThread::closed(self.shared.identity, error),
            TakeError::Empty => error,
        })
    }

    #[inline]
    fn start(&self, timeout: Timeout) -> Result<Task<K>, TakeError> {
        let wait_for = WaitFor::Keys(Identity::NONE, 0);
        let taker = Taker { wait_for, size: BatchSize::ONE, linger: None, timeout };
        let mut taken = None;
        let receive = |key: &K, info| {
            taken = Some((key.clone(), info));
            false
        };
        let started = taker.take(&mut self.lock(), || true, receive)?;
        let (key, info) = taken.expect("a key was taken");
        Ok(Task::new(Arc::clone(&self.shared), key, info, started))
    }
}

/// A caller of `take`, or a worker of a pool.
pub(super) struct Taker<'a> {
    pub wait_for: WaitFor,
    pub size: BatchSize,
    pub linger: Option<&'a Linger>,
    pub timeout: Timeout,
}

impl Taker<'_> {
    /// Waits for a hand-out, for as long as keys are `wanted`.
    #[inline(always)]
    pub fn take<K>(
        &self,
        locked: &mut Locked<'_, K>,
        wanted: impl Fn() -> bool,
        mut receive: impl FnMut(&K, RunInfo) -> bool,
    ) -> Result<Started, TakeError> {
        while wanted() {
            let (now, state) = (locked.shared.clock.now(), &mut locked.state);
            if self.linger.is_none_or(|linger| state.batch_due_at(linger) <= now.get()) {
                if let Some(started) = state.start(self.size, &mut receive, &now) {
                    return Ok(started);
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
