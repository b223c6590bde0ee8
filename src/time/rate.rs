//! Rates, and the token bucket that enforces one.

use std::time::Duration;

use super::Time;
use crate::setting::{InvalidSetting, require};

/// A pace, as a token bucket that starts full.
///
/// Give it to [`retry_rate`](crate::QueueBuilder::retry_rate) or
/// [`run_rate`](crate::QueueBuilder::run_rate).
///
/// ```
/// # use std::time::Duration;
/// // Up to 100 at once, and ten a second after that.
/// let rate = requeue::Rate::new(10, Duration::from_secs(1)).burst(100);
/// ```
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

    /// Lets unused tokens build up to `burst`, to be spent at once. The default is 1.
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
pub(crate) struct Bucket {
    rate: Rate,
    /// In units of `1 / count` nanoseconds. One token then takes exactly `per`, so no rounding
    /// error adds up.
    full_at: u128,
    next_token: Time,
}

impl Bucket {
    pub(crate) fn new(rate: Rate) -> Self {
        Self { rate, full_at: 0, next_token: Time::ZERO }
    }

    /// The moment from which there is a token.
    pub(crate) fn next_token(&self) -> Time {
        self.next_token
    }

    /// Spends the first token that there is from `wanted_at` on.
    pub(crate) fn spend(&mut self, wanted_at: Time) {
        let (count, token) = (u128::from(self.rate.count), self.rate.per.as_nanos());
        self.full_at = self.full_at.max(wanted_at.0.saturating_mul(count)).saturating_add(token);
        let all_but_one = token * u128::from(self.rate.burst - 1);
        self.next_token = Time(self.full_at.saturating_sub(all_but_one).div_ceil(count));
    }
}
