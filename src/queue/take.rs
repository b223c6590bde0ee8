//! Handing keys out.

use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use super::lock::Locked;
use super::shared::Shared;
use super::timeout::{deadline, has_passed};
use super::{Queue, TakeError, Task};
use crate::state::Started;
use crate::time::Time;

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
    pub fn take(&self) -> Option<Task<K>> {
        self.take_until(Time::NEVER).ok()
    }

    /// Like [`take`](Self::take), but never blocks.
    ///
    /// # Errors
    ///
    /// [`TakeError::Empty`] where that would block, and [`TakeError::Closed`] where it would return
    /// `None`.
    pub fn try_take(&self) -> Result<Task<K>, TakeError> {
        self.take_until(Time::ZERO)
    }

    /// Like [`take`](Self::take), but blocks for at most `timeout` of real time.
    ///
    /// # Errors
    ///
    /// As for [`try_take`](Self::try_take).
    pub fn take_timeout(&self, timeout: Duration) -> Result<Task<K>, TakeError> {
        self.take_until(deadline(Some(timeout)))
    }

    #[inline]
    fn take_until(&self, deadline: Time) -> Result<Task<K>, TakeError> {
        let shared = self.shared();
        let started = shared.take(&mut shared.lock(), K::clone, deadline, || true)?;
        Ok(Task::new(Arc::clone(shared), started))
    }
}

impl<K> Shared<K> {
    /// Waits for a key until the deadline, for as long as it is `wanted`.
    #[inline]
    pub(super) fn take<T>(
        &self,
        locked: &mut Locked<'_, K>,
        copy: impl Fn(&K) -> T,
        deadline: Time,
        wanted: impl Fn() -> bool,
    ) -> Result<Started<T>, TakeError> {
        while wanted() {
            let exact = locked.state.needs_exact_time();
            let now = if exact { self.clock.now() } else { self.clock.coarse_now() };
            if let Some(started) = locked.state.start(&copy, now) {
                return Ok(started);
            }
            if locked.state.is_drained() {
                return Err(TakeError::Closed);
            }
            if has_passed(deadline) {
                break;
            }
            locked.sleep_as_taker(deadline);
        }
        Err(TakeError::Empty)
    }
}
