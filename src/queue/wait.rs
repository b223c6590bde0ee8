//! Waiting for a queue to run out of work.

use std::time::Duration;

use super::lock::Goal;
use super::timeout::{deadline, has_passed};
use super::{Queue, WaitError};

impl<K> Queue<K> {
    /// Blocks until no key is held at all, not even a delayed one.
    ///
    /// It returns `Ok` if that was so at any moment since the call, even if keys have been added
    /// again. A key that always requeues itself keeps a queue from ever being idle: see
    /// [`wait_settled`](Self::wait_settled).
    ///
    /// # Errors
    ///
    /// [`WaitError::Closed`] once the queue is closed and the keys that are left can never run, and
    /// [`WaitError::WouldDeadlock`] on a worker of one of its pools.
    ///
    /// ```
    /// # use requeue::{Queue, ThreadPool};
    /// let queue = Queue::new();
    /// let pool = ThreadPool::builder(&queue).spawn(|_: &u32, _| Ok(()))?;
    /// queue.add(7)?;
    /// queue.wait_idle()?;
    /// assert_eq!(queue.stats().succeeded, 1);
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    pub fn wait_idle(&self) -> Result<(), WaitError> {
        self.wait(Goal::Idle, None)
    }

    /// Like [`wait_idle`](Self::wait_idle), but blocks for at most `timeout` of real time.
    ///
    /// # Errors
    ///
    /// As for [`wait_idle`](Self::wait_idle), and [`WaitError::Timeout`].
    pub fn wait_idle_timeout(&self, timeout: Duration) -> Result<(), WaitError> {
        self.wait(Goal::Idle, Some(timeout))
    }

    /// Like [`wait_idle`](Self::wait_idle), but delayed keys do not count: it blocks until no key is
    /// ready or running.
    ///
    /// # Errors
    ///
    /// As for [`wait_idle`](Self::wait_idle).
    pub fn wait_settled(&self) -> Result<(), WaitError> {
        self.wait(Goal::Settled, None)
    }

    /// Like [`wait_settled`](Self::wait_settled), but blocks for at most `timeout` of real time.
    ///
    /// # Errors
    ///
    /// As for [`wait_idle`](Self::wait_idle), and [`WaitError::Timeout`].
    pub fn wait_settled_timeout(&self, timeout: Duration) -> Result<(), WaitError> {
        self.wait(Goal::Settled, Some(timeout))
    }

    fn wait(&self, goal: Goal, timeout: Option<Duration>) -> Result<(), WaitError> {
        if self.shared().is_worker_thread() {
            return Err(WaitError::WouldDeadlock);
        }
        let deadline = deadline(timeout);
        let mut locked = self.shared().lock();
        let mut held = goal.holds(&locked.state);
        while !held {
            if locked.state.is_over() {
                return Err(WaitError::Closed);
            }
            if has_passed(deadline) {
                return Err(WaitError::Timeout);
            }
            held = locked.sleep_as_watcher(goal, deadline) || goal.holds(&locked.state);
        }
        Ok(())
    }
}
