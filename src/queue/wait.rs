//! Waiting for a queue to run out of work.

use std::time::Duration;

use super::error::WaitError;
use super::handle::Queue;
use super::identity::ThisThread;
use super::lock::{Goal, WaitFor};
use crate::time::Timeout;

impl<K> Queue<K> {
    /// Blocks until no key is held at all, not even a delayed or paused one.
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
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use requeue::{Queue, WaitError};
    /// let queue = Queue::new();
    /// queue.add("nobody takes this")?;
    /// assert_eq!(queue.wait_idle_timeout(Duration::from_millis(1)), Err(WaitError::Timeout));
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    pub fn wait_idle_timeout(&self, timeout: Duration) -> Result<(), WaitError> {
        self.wait(Goal::Idle, Some(timeout))
    }

    /// Like [`wait_idle`](Self::wait_idle), but blocks only until no key is ready or running.
    ///
    /// Delayed keys do not count, so it does not wait for debounced ones. Nor do keys that a pause
    /// holds back. It does wait for those that a limit, a rate or lingering holds back.
    ///
    /// # Errors
    ///
    /// As for [`wait_idle`](Self::wait_idle).
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use requeue::{Queue, ThreadPool};
    /// let queue = Queue::new();
    /// let _pool = ThreadPool::builder(&queue).spawn(|_, _| Ok(()))?;
    /// queue.add("now")?;
    /// queue.add_after("tomorrow", Duration::from_secs(86_400))?;
    /// queue.wait_settled()?;
    /// assert_eq!((queue.stats().succeeded, queue.stats().delayed), (1, 1));
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    pub fn wait_settled(&self) -> Result<(), WaitError> {
        self.wait(Goal::Settled, None)
    }

    /// Like [`wait_settled`](Self::wait_settled), but blocks for at most `timeout` of real time.
    ///
    /// # Errors
    ///
    /// As for [`wait_idle`](Self::wait_idle), and [`WaitError::Timeout`].
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use requeue::{Queue, WaitError};
    /// let (queue, timeout) = (Queue::new(), Duration::from_millis(1));
    /// queue.add("nobody takes this")?;
    /// assert_eq!(queue.wait_settled_timeout(timeout), Err(WaitError::Timeout));
    /// queue.pause();
    /// assert_eq!(queue.wait_settled_timeout(timeout), Ok(()));
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    pub fn wait_settled_timeout(&self, timeout: Duration) -> Result<(), WaitError> {
        self.wait(Goal::Settled, Some(timeout))
    }

    fn wait(&self, goal: Goal, timeout: Option<Duration>) -> Result<(), WaitError> {
        if ThisThread::is_worker_of(self.shared.identity) {
            return Err(WaitError::WouldDeadlock);
        }
        let timeout = Timeout::after(timeout);
        let mut locked = self.lock();
        let times_held = locked.waiters.times_held(goal);
        while !goal.holds(&locked.state) && locked.waiters.times_held(goal) == times_held {
            if locked.state.is_over() {
                drop(locked);
                return Err(ThisThread::closed(self.shared.identity, WaitError::Closed));
            }
            if timeout.has_passed() {
                return Err(WaitError::Timeout);
            }
            locked.sleep(WaitFor::Goal(goal), timeout);
        }
        Ok(())
    }
}
