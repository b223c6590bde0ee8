//! What a group may take.

use crate::time::Rate;
use crate::util::setting::{InvalidSetting, require};

/// How much of the workers and of the queue one group may take, and how fast.
///
/// [`QueueBuilder::group_limits`](crate::QueueBuilder::group_limits) sets them for each group, and
/// [`Groups::set_limits`](crate::Groups::set_limits) for one. A ready key that they hold back keeps
/// its place within its group, and takes no worker. Other groups' keys pass it, whatever their
/// priority.
///
/// ```
/// use requeue::{GroupLimits, Queue};
///
/// let queue = Queue::builder()
///     .fair_by(|(host, _path): &(&str, &str)| *host)
///     .group_limits(GroupLimits::new().max_running(1))
///     .build()?;
/// queue.add_all([("slow", "/1"), ("slow", "/2"), ("quick", "/1")])?;
///
/// let (slow, quick) = (queue.try_take()?, queue.try_take()?);
/// assert_eq!((slow.key().0, quick.key().0), ("slow", "quick"));
/// assert!(queue.try_take().is_err()); // The second page of "slow" waits for the first.
/// # Ok::<(), requeue::BoxError>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct GroupLimits {
    max_running: Option<usize>,
    pub(crate) rate: Option<Rate>,
    weight: Option<u32>,
    capacity: Option<usize>,
}

impl GroupLimits {
    /// Limits with nothing set.
    pub fn new() -> Self {
        Self::default()
    }

    /// Lets at most so many of the group's keys run at once, or so many of its batches under
    /// [`per_group`](crate::BatchBuilder::per_group). It must be at least 1.
    ///
    /// ```
    /// # use requeue::{GroupLimits, Queue};
    /// let queue = Queue::builder()
    ///     .fair_by(|(host, _): &(&str, u32)| *host)
    ///     .group_limits(GroupLimits::new().max_running(2))
    ///     .build()?;
    /// queue.add_all([("a", 1), ("a", 2), ("a", 3)])?;
    /// let _running = (queue.try_take()?, queue.try_take()?);
    /// assert!(queue.try_take().is_err());
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    #[doc(alias = "semaphore", alias = "concurrency")]
    pub fn max_running(self, keys: usize) -> Self {
        Self { max_running: Some(keys), ..self }
    }

    /// Paces the group's hand-outs, retries included. Only a hand-out spends a token.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use requeue::{GroupLimits, Queue, Rate};
    /// let queue = Queue::builder()
    ///     .fair_by(|(host, _): &(&str, u32)| *host)
    ///     .group_limits(GroupLimits::new().rate(Rate::new(1, Duration::from_secs(3600))))
    ///     .build()?;
    /// queue.add_all([("a", 1), ("a", 2), ("b", 1)])?;
    /// queue.try_take()?.done();
    /// assert_eq!(queue.try_take()?.key(), &("b", 1));
    /// assert!(queue.try_take().is_err());
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    #[doc(alias = "throttle")]
    pub fn rate(self, rate: Rate) -> Self {
        Self { rate: Some(rate), ..self }
    }

    /// Gives the group up to so many keys in each of its turns. It must be at least 1, the default.
    ///
    /// Being held back by a limit or a pause ends a turn. When the group can start again, it joins
    /// the back of the turns at its highest ready priority.
    ///
    /// ```
    /// # use requeue::{GroupLimits, Queue};
    /// let (queue, tenants) = Queue::builder().build_grouped(|(tenant, _): &(char, u32)| *tenant)?;
    /// tenants.set_limits(&'a', GroupLimits::new().weight(2))?;
    /// queue.add_all((0..3).flat_map(|n| [('a', n), ('b', n)]))?;
    ///
    /// let mut order = String::new();
    /// while let Ok(task) = queue.try_take() {
    ///     order.push(task.key().0);
    ///     task.done();
    /// }
    /// assert_eq!(order, "aababb");
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    pub fn weight(self, weight: u32) -> Self {
        Self { weight: Some(weight), ..self }
    }

    /// Bounds the keys that the group holds, so that one group cannot fill the queue. It must be at
    /// least 1.
    ///
    /// The rules are those of the [queue's capacity](crate::QueueBuilder::capacity), which applies too:
    /// the same adds wait or get `Full`, and the same ones are exempt. Only this group's producers wait.
    /// Lowering it removes no key.
    ///
    /// An add that waits holds up its thread, and `add_all` stops at the first full group. So a producer
    /// that serves several groups uses [`try_add`](crate::Queue::try_add).
    ///
    /// ```
    /// # use requeue::{AddError, GroupLimits, Queue};
    /// let queue = Queue::builder()
    ///     .fair_by(|&(tenant, _row): &(&str, u32)| tenant)
    ///     .group_limits(GroupLimits::new().capacity(2))
    ///     .build()?;
    /// let mut refused = Vec::new();
    /// for row in [("noisy", 1), ("noisy", 2), ("noisy", 3), ("quiet", 1)] {
    ///     match queue.try_add(row) {
    ///         Err(AddError::Full(row)) => refused.push(row), // Tell that tenant to slow down.
    ///         other => _ = other?,
    ///     }
    /// }
    /// assert_eq!(refused, [("noisy", 3)]);
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    #[doc(alias = "quota")]
    pub fn capacity(self, keys: usize) -> Self {
        Self { capacity: Some(keys), ..self }
    }

    pub(crate) fn validate(self) -> Result<(), InvalidSetting> {
        require(self.capacity != Some(0), "capacity", "must be at least 1 for a group")?;
        require(self.max_running != Some(0), "max_running", "must be at least 1")?;
        require(self.weight != Some(0), "weight", "must be at least 1")?;
        self.rate.map_or(Ok(()), |rate| rate.validate("rate"))
    }

    /// These limits, with what they leave unset taken from `defaults`.
    pub(crate) fn or(self, defaults: Self) -> Self {
        Self {
            max_running: self.max_running.or(defaults.max_running),
            rate: self.rate.or(defaults.rate),
            weight: self.weight.or(defaults.weight),
            capacity: self.capacity.or(defaults.capacity),
        }
    }

    pub(super) fn quotas(self) -> Quotas {
        let or_any =
            |keys: Option<usize>| keys.and_then(|keys| keys.try_into().ok()).unwrap_or(u32::MAX);
        Quotas {
            max_running: or_any(self.max_running),
            capacity: or_any(self.capacity),
            weight: self.weight.unwrap_or(1),
        }
    }
}

/// The limits other than the rate, as each group keeps them.
#[derive(Clone, Copy)]
pub(super) struct Quotas {
    pub max_running: u32,
    pub capacity: u32,
    pub weight: u32,
}
