//! Rates, and the token bucket that enforces one.

use std::time::Duration;

use super::moment::Time;
use crate::util::setting::{InvalidSetting, require};

/// A pace, as a token bucket that starts full.
///
/// Give it to [`run_rate`](crate::QueueBuilder::run_rate), [a group](crate::GroupLimits::rate) or
/// [`retry_rate`](crate::QueueBuilder::retry_rate).
///
/// ```
/// # use std::time::Duration;
/// # use requeue::{Queue, Rate};
/// let queue = Queue::builder().run_rate(Rate::new(1, Duration::from_secs(3600))).build()?;
/// queue.add_all(["a", "b"])?;
/// queue.try_take()?.done();
/// assert!(queue.try_take().is_err()); // The next token comes in an hour.
/// # Ok::<(), requeue::BoxError>(())
/// ```
#[doc(alias = "throttle", alias = "token_bucket", alias = "qps")]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rate {
    count: u32,
    per: Duration,
    burst: u32,
}

impl Rate {
    /// `count` events every `per`, evenly spaced. Neither may be zero.
    pub fn new(count: u32, per: Duration) -> Self {
        Self { count, per, burst: 1 }
    }

    /// `count` events a second, evenly spaced. It may not be zero.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use requeue::Rate;
    /// assert_eq!(Rate::per_second(50), Rate::new(50, Duration::from_secs(1)));
    /// ```
    pub fn per_second(count: u32) -> Self {
        Self::new(count, Duration::from_secs(1))
    }

    /// Lets unused tokens build up to `burst`, to be spent at once. The default is 1.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use requeue::{Queue, Rate};
    /// let rate = Rate::new(1, Duration::from_secs(3600)).burst(3);
    /// let queue = Queue::builder().run_rate(rate).build()?;
    /// queue.add_all(0..10)?;
    /// while let Ok(task) = queue.try_take() {
    ///     task.done();
    /// }
    /// assert_eq!(queue.stats().succeeded, 3);
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    #[must_use]
    pub fn burst(self, burst: u32) -> Self {
        Self { burst, ..self }
    }

    pub(crate) fn validate(self, setting: &'static str) -> Result<(), InvalidSetting> {
        require(self.count > 0, setting, "the count must be at least 1")?;
        require(!self.per.is_zero(), setting, "the period must be longer than zero")?;
        require(self.burst > 0, setting, "the burst must be at least 1")
    }
}

/// A token bucket, kept as the moment when it will be full again.
///
/// It counts in ticks of `1 / count` nanoseconds. One token then takes a whole number of ticks to
/// refill, so no rounding error adds up.
pub(crate) struct Bucket {
    ticks_per_nano: u32,
    burst: u32,
    /// The ticks that one token takes.
    token: u128,
    /// The ticks that all tokens but one take.
    reserve: u128,
    full_at: u128,
}

impl Bucket {
    pub(crate) fn new(rate: Rate) -> Self {
        let token = rate.per.as_nanos();
        let reserve = token * u128::from(rate.burst - 1);
        Self { ticks_per_nano: rate.count, burst: rate.burst, token, reserve, full_at: 0 }
    }

    /// The moment from which there is a token.
    pub(crate) fn next_token(&self) -> Time {
        self.moment(self.full_at.saturating_sub(self.reserve))
    }

    /// The moment from which this bucket is like a new one.
    pub(crate) fn full_at(&self) -> Time {
        self.moment(self.full_at)
    }

    /// Compares `now` with [`next_token`](Self::next_token), without its slow division.
    pub(crate) fn has_token(&self, now: Time) -> bool {
        self.full_at.saturating_sub(self.reserve) <= self.tick(now)
    }

    /// Spends the first token that there is from `wanted_at` on.
    pub(crate) fn spend(&mut self, wanted_at: Time) {
        self.full_at = self.full_at.max(self.tick(wanted_at)).saturating_add(self.token);
    }

    /// A bucket of another rate, with the tokens that this one has `now`, up to the new burst.
    pub(crate) fn with_rate(&self, rate: Rate, now: Time) -> Self {
        let mut new = Self::new(rate);
        let missing = self.full_at.saturating_sub(self.tick(now));
        let left = (self.reserve + self.token).saturating_sub(missing);
        let (whole, part) = (left / self.token, left % self.token);
        // A part of a token is rounded down. Only periods of centuries can overflow here.
        let part = part.checked_mul(new.token).map_or(0, |product| product / self.token);
        let missing =
            (u128::from(new.burst).saturating_sub(whole) * new.token).saturating_sub(part);
        new.full_at = new.tick(now).saturating_add(missing);
        new
    }

    fn tick(&self, moment: Time) -> u128 {
        moment.0.saturating_mul(self.ticks_per_nano.into())
    }

    fn moment(&self, tick: u128) -> Time {
        Time(tick.div_ceil(self.ticks_per_nano.into()))
    }
}
