//! Handing keys out.

use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use super::error::TakeError;
use super::handle::Queue;
use super::identity::{Identity, ThisThread};
use super::lock::Locked;
use super::task::Task;
use super::waiters::Wish;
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
    pub fn take(&self) -> Option<Task<K>> {
        self.take_until(Timeout::Never).ok()
    }

    /// Like [`take`](Self::take), but never blocks.
    ///
    /// # Errors
    ///
    /// [`TakeError::Empty`] where that would block, and [`TakeError::Closed`] where it would return
    /// `None`.
    pub fn try_take(&self) -> Result<Task<K>, TakeError> {
        self.take_until(Timeout::Immediate).map_err(|error| self.note(error))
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
        self.take_until(Timeout::after(Some(timeout))).map_err(|error| self.note(error))
    }

    fn take_until(&self, timeout: Timeout) -> Result<Task<K>, TakeError> {
        let demand = Demand::one(Wish::Keys(Identity::NONE, 0), timeout);
        let (mut locked, mut started) = (self.lock(), None);
        take(&mut locked, &demand, || true, K::clone, |run| started = Some(run))?;
        drop(locked);
        Ok(Task::new(Arc::clone(&self.shared), started.expect("a key was taken")))
    }

    fn note(&self, error: TakeError) -> TakeError {
        match error {
            TakeError::Closed => ThisThread::closed(self.shared.identity, error),
            TakeError::Empty => error,
        }
    }
}

/// What a taker asks for.
pub(super) struct Demand<'a> {
    pub wish: Wish,
    pub most: usize,
    pub linger: Option<&'a Linger>,
    pub timeout: Timeout,
}

impl Demand<'_> {
    pub fn one(wish: Wish, timeout: Timeout) -> Self {
        Self { wish, most: 1, linger: None, timeout }
    }
}

/// Waits for at least one key, for as long as keys are `wanted`.
pub(super) fn take<K, T>(
    locked: &mut Locked<'_, K>,
    demand: &Demand<'_>,
    wanted: impl Fn() -> bool,
    copy: impl Fn(&K) -> T,
    mut receive: impl FnMut(Started<T>),
) -> Result<(), TakeError> {
    while wanted() {
        let now = locked.shared.clock.now();
        let is_due =
            demand.linger.is_none_or(|linger| locked.state.batch_due_at(linger) <= now.get());
        if is_due && locked.state.start(demand.most, &copy, &mut receive, &now) {
            return Ok(());
        }
        if locked.state.is_drained() {
            return Err(TakeError::Closed);
        }
        if demand.timeout.has_passed() {
            break;
        }
        locked.sleep(demand.wish, demand.timeout);
    }
    Err(TakeError::Empty)
}
