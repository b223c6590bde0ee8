//! The ways to add a key.

use std::time::Duration;

/// How [`Queue::add_with`](crate::Queue::add_with) adds a key. The default is a plain
/// [`add`](crate::Queue::add).
///
/// ```
/// use std::time::Duration;
/// use requeue::{AddOptions, Queue};
///
/// let queue = Queue::new();
/// queue.add_with("resync", AddOptions::new().priority(-1))?;
/// queue.add_with("reminder", AddOptions::new().after(Duration::from_secs(60)))?;
/// queue.add("edit")?;
/// assert_eq!(queue.try_take()?.key(), &"edit");
/// # Ok::<(), requeue::BoxError>(())
/// ```
#[doc(alias = "AddOpts")]
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct AddOptions {
    pub(super) after: Option<Duration>,
    pub(super) rate_limited: bool,
    pub(super) priority: i32,
    pub(super) reschedule: bool,
    pub(super) interrupt: bool,
    pub(super) retries: u32,
    pub(super) wait_for_room: Option<Duration>,
    pub(super) ignore_capacity: bool,
}

impl AddOptions {
    /// The options of a plain add.
    pub fn new() -> Self {
        Self::default()
    }

    /// Makes the key ready after `delay`, unless something makes it ready sooner. Such an add is
    /// not debounced, even if `delay` is zero.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use requeue::{AddOptions, Queue};
    /// let queue = Queue::new();
    /// queue.add_with("a", AddOptions::new().after(Duration::from_secs(3600)))?;
    /// assert!(queue.try_take().is_err());
    /// queue.add("a")?; // This is sooner.
    /// assert_eq!(queue.try_take()?.key(), &"a");
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    #[doc(alias = "AddAfter", alias = "delay")]
    pub fn after(self, delay: Duration) -> Self {
        Self { after: Some(delay), ..self }
    }

    /// Delays the key as [`Queue::add_rate_limited`](crate::Queue::add_rate_limited) does. With
    /// [`after`](Self::after) as well, the longer delay holds.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use requeue::{AddOptions, ManualClock, Queue};
    /// let queue = Queue::builder().manual_clock(&ManualClock::new()).build()?;
    /// queue.add_with("a", AddOptions::new().rate_limited())?;
    /// assert_eq!(queue.info(&"a").unwrap().due_in, Duration::from_millis(5));
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    #[doc(alias = "AddRateLimited")]
    pub fn rate_limited(self) -> Self {
        Self { rate_limited: true, ..self }
    }

    /// Higher runs first, and the default is 0.
    ///
    /// A merge keeps the higher priority, and a ready key that is raised joins the end of its new
    /// level. Retries and requeues keep the priority.
    ///
    /// ```
    /// # use requeue::{AddOptions, Queue};
    /// let queue = Queue::new();
    /// queue.add_all(["a", "b"])?;
    /// queue.add_with("b", AddOptions::new().priority(1))?;
    /// assert_eq!(queue.try_take()?.key(), &"b");
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    pub fn priority(self, priority: i32) -> Self {
        Self { priority, ..self }
    }

    /// Replaces the key's due time with this add's, even if that is later.
    ///
    /// It replaces a pending retry or postponement too, and one made during a run holds against that run's
    /// retry. With a delay it takes back a key that
    /// is already ready. It does not shorten a [cooldown](crate::QueueBuilder::cooldown).
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use requeue::{AddOptions, Queue};
    /// let queue = Queue::new();
    /// queue.add("a")?;
    /// queue.add_with("a", AddOptions::new().after(Duration::from_secs(3600)).reschedule())?;
    /// assert_eq!((queue.stats().ready, queue.stats().delayed), (0, 1));
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    #[doc(alias = "snooze")]
    pub fn reschedule(self) -> Self {
        Self { reschedule: true, ..self }
    }

    /// Also tells the key's current run, if it has one, to stop: it sees
    /// [`should_stop`](crate::RunContext::should_stop), and its [`sleep`](crate::RunContext::sleep) ends.
    /// No later run is affected, and after a close this does nothing.
    ///
    /// If that run then fails, it counts as [`cancelled`](crate::Stats::cancelled) and changes no retry
    /// count. The key runs again as this add asks, at the higher of the two priorities. Success and a
    /// panic count as usual, and under [`strict_backoff`](crate::QueueBuilder::strict_backoff) so does
    /// every failure but [`Stopped`](crate::Stopped). A permanent failure and a postponement always hold.
    ///
    /// ```
    /// use requeue::{AddOptions, Queue};
    ///
    /// let queue = Queue::new();
    /// queue.add("main.rs")?;
    /// let task = queue.try_take()?;
    /// queue.add_with("main.rs", AddOptions::new().interrupt())?; // It was edited again.
    ///
    /// assert!(task.is_interrupted());
    /// task.retry();
    /// assert_eq!(queue.try_take()?.retries(), 0);
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    #[doc(alias = "cancel", alias = "restart")]
    pub fn interrupt(self) -> Self {
        Self { interrupt: true, ..self }
    }

    /// Raises the key's retry count to `retries`. To bring back all that was saved of a key, use
    /// [`Queue::restore`](crate::Queue::restore).
    ///
    /// ```
    /// # use requeue::{AddOptions, Queue};
    /// let queue = Queue::new();
    /// queue.add_with("a", AddOptions::new().retries(3))?;
    /// assert_eq!(queue.try_take()?.retries(), 3);
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    pub fn retries(self, retries: u32) -> Self {
        Self { retries, ..self }
    }

    /// Waits `at_most` for room in a full queue, instead of without limit. This is real time.
    /// In [`add_all_with`](crate::Queue::add_all_with) it applies to each key.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use requeue::{AddError, AddOptions, Queue};
    /// let queue = Queue::builder().capacity(1).build()?;
    /// queue.add("a")?;
    /// let briefly = AddOptions::new().wait_for_room(Duration::from_millis(1));
    /// assert_eq!(queue.add_with("b", briefly), Err(AddError::Full("b")));
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    pub fn wait_for_room(self, at_most: Duration) -> Self {
        Self { wait_for_room: Some(at_most), ..self }
    }

    /// Adds the key at once, even to a full queue. Use it where a run waits for the thread that adds:
    /// see [`capacity`](crate::QueueBuilder::capacity).
    ///
    /// ```
    /// # use requeue::{AddOptions, Queue};
    /// let queue = Queue::builder().capacity(1).build()?;
    /// queue.add("folder")?;
    /// let task = queue.try_take()?;
    /// queue.add_with("file", AddOptions::new().ignore_capacity())?; // `add` would wait for ever.
    /// task.done();
    /// assert_eq!(queue.stats().ready, 1);
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    pub fn ignore_capacity(self) -> Self {
        Self { ignore_capacity: true, ..self }
    }
}
