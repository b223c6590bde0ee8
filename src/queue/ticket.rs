//! Waiting for one key.

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::time::Duration;

use super::identity::{Identity, ThisThread};
use crate::failure::TicketError;
use crate::state::TicketLatch;
use crate::time::Timeout;

/// Waits for the run that serves an add, from [`Queue::add_tracked`](crate::Queue::add_tracked) or
/// [`Queue::track`](crate::Queue::track).
///
/// It is answered by the first run that begins after the add and ends in success or in giving up.
/// So it waits through retries, postponements and interruptions. By then the run's hooks have
/// returned, and `stats` shows it. A run that succeeds answers it even if its key was removed
/// meanwhile.
///
/// Clones get the same answer. A ticket does not keep the queue alive, and dropping one cancels
/// nothing. The tickets that wait for one run share their memory.
#[doc(alias = "future", alias = "promise", alias = "JoinHandle")]
#[derive(Clone)]
pub struct Ticket {
    latch: TicketLatch,
    queue: Identity,
}

impl Ticket {
    pub(super) fn new(latch: TicketLatch, queue: Identity) -> Self {
        Self { latch, queue }
    }

    /// Blocks until the ticket is answered, and returns `Ok` if the run succeeded.
    ///
    /// A close ends the wait as soon as no such run can come. A run that has begun still answers,
    /// however long its handler takes.
    ///
    /// # Errors
    ///
    /// See [`TicketError`].
    ///
    /// ```
    /// use requeue::{AddOptions, Queue, ThreadPool};
    ///
    /// let queue = Queue::new();
    /// let _pool = ThreadPool::builder(&queue).spawn(|_, ctx| match ctx.retries() {
    ///     0 => Err("not yet".into()),
    ///     _ => Ok(()),
    /// })?;
    /// queue.add_tracked("report", AddOptions::new())?.wait()?;
    /// assert_eq!((queue.stats().retried, queue.stats().succeeded), (1, 1));
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    pub fn wait(&self) -> Result<(), TicketError> {
        self.wait_until(Timeout::Never)
    }

    /// Like [`wait`](Self::wait), but blocks for at most `timeout` of real time. Zero only looks.
    ///
    /// # Errors
    ///
    /// As for [`wait`](Self::wait), and [`TicketError::Timeout`].
    ///
    /// ```
    /// use std::time::Duration;
    /// use requeue::{AddOptions, Queue, TicketError};
    ///
    /// let queue = Queue::new();
    /// let ticket = queue.add_tracked("report", AddOptions::new())?;
    /// assert!(matches!(ticket.wait_timeout(Duration::ZERO), Err(TicketError::Timeout)));
    /// queue.try_take()?.done();
    /// assert!(ticket.wait_timeout(Duration::ZERO).is_ok());
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    pub fn wait_timeout(&self, timeout: Duration) -> Result<(), TicketError> {
        self.wait_until(Timeout::after(Some(timeout)))
    }

    fn wait_until(&self, timeout: Timeout) -> Result<(), TicketError> {
        let would_block = timeout != Timeout::Immediate && self.latch.get().is_none();
        if would_block && ThisThread::is_worker_of(self.queue) {
            return Err(TicketError::WouldDeadlock);
        }
        match self.latch.wait(timeout).cloned().unwrap_or(Err(TicketError::Timeout)) {
            Err(TicketError::Closed) => Err(ThisThread::closed(self.queue, TicketError::Closed)),
            answer => answer,
        }
    }
}

impl fmt::Debug for Ticket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ticket").field("answered", &self.latch.get().is_some()).finish()
    }
}

// Its answer is set once, so a panic cannot leave it half changed.
impl UnwindSafe for Ticket {}
impl RefUnwindSafe for Ticket {}
