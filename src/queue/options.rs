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
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct AddOptions {
    pub(super) after: Option<Duration>,
    pub(super) rate_limited: bool,
    pub(super) priority: i32,
    pub(super) reschedule: bool,
    pub(super) retries: u32,
    pub(super) wait_for_room: Option<Duration>,
    pub(super) ignore_capacity: bool,
}

impl AddOptions {
    /// The options of a plain add.
    #[inline]
    pub fn new() -> Self {
        Self::default()
    }

    /// Makes the key ready after `delay`, unless something makes it ready sooner. Such an add is
    /// not debounced, even if `delay` is zero.
    pub fn after(self, delay: Duration) -> Self {
        Self { after: Some(delay), ..self }
    }

    /// Delays the key as [`Queue::add_rate_limited`](crate::Queue::add_rate_limited) does. With
    /// [`after`](Self::after) as well, the longer delay holds.
    pub fn rate_limited(self) -> Self {
        Self { rate_limited: true, ..self }
    }

    /// Higher runs first, and the default is 0.
    ///
    /// A merge keeps the higher priority, and a ready key that is raised joins the end of its new
    /// level. Retries and requeues keep the priority.
    pub fn priority(self, priority: i32) -> Self {
        Self { priority, ..self }
    }

    /// Replaces the key's due time with this add's, even if that is later.
    ///
    /// It replaces a pending retry or postponement too, and with a delay it takes back a key that
    /// is already ready.
    pub fn reschedule(self) -> Self {
        Self { reschedule: true, ..self }
    }

    /// Raises the key's retry count to `retries`, to restore a key that was saved at shutdown.
    ///
    /// A retry that was still pending then is not in the saved count, so that run is not counted.
    ///
    /// ```
    /// # use requeue::{AddOptions, Queue};
    /// # let (old, queue) = (Queue::new(), Queue::new());
    /// # old.add_with("a", AddOptions::new().priority(3).retries(2))?;
    /// # let unfinished = old.snapshot();
    /// for saved in unfinished {
    ///     let options = AddOptions::new().after(saved.due_in).priority(saved.priority);
    ///     queue.add_with(saved.key, options.retries(saved.retries))?;
    /// }
    /// # assert_eq!(queue.snapshot(), old.snapshot());
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    pub fn retries(self, retries: u32) -> Self {
        Self { retries, ..self }
    }

    /// Waits `at_most` for room in a full queue, instead of without limit.
    pub fn wait_for_room(self, at_most: Duration) -> Self {
        Self { wait_for_room: Some(at_most), ..self }
    }

    /// Adds the key at once, even to a full queue.
    pub fn ignore_capacity(self) -> Self {
        Self { ignore_capacity: true, ..self }
    }
}
