//! Backoff curves and token buckets.

use std::time::Duration;

use super::Nanos;
use crate::script::{Curve, Pace};

const DEFAULT_CURVE: Curve =
    Curve::Exponential(Duration::from_millis(5), Duration::from_millis(81_920));

pub fn backoff(curve: Option<Curve>, retries: u32) -> Duration {
    match curve.unwrap_or(DEFAULT_CURVE) {
        // A hundred doublings take even one nanosecond past the longest duration.
        Curve::Exponential(base, max) => {
            (0..retries.min(100)).fold(base, |delay, _| delay.saturating_mul(2)).min(max)
        }
        Curve::Constant(delay) => delay,
        Curve::FastSlow(fast, _, fast_retries) if retries < fast_retries => fast,
        Curve::FastSlow(_, slow, _) => slow,
        Curve::Cycle(delays) => delays[retries as usize % delays.len()],
    }
}

/// A bucket that fills by one drop a tick. With `count` ticks to the nanosecond, a token is as many
/// drops as `per` has nanoseconds, so nothing is rounded.
pub struct Bucket {
    ticks_per_nano: u128,
    token: u128,
    brim: u128,
    /// The drops left by the last spending, and the tick at which that was.
    level: u128,
    level_at: u128,
}

impl Bucket {
    pub fn new(pace: Pace) -> Self {
        let token = pace.per.as_nanos();
        let brim = token * u128::from(pace.burst);
        Self { ticks_per_nano: pace.count.into(), token, brim, level: brim, level_at: 0 }
    }

    /// Takes over what another bucket holds `now`, as far as there is room.
    pub fn fill_from(&mut self, old: &Self, now: Nanos) {
        let drops = old.brim.min(old.level + now * old.ticks_per_nano - old.level_at);
        self.level = self.brim.min(drops * self.token / old.token);
        self.level_at = now * self.ticks_per_nano;
    }

    /// The first whole nanosecond, from `wanted` on, with a token in the bucket.
    pub fn token_at(&self, wanted: Nanos) -> Nanos {
        self.token_tick(wanted).div_ceil(self.ticks_per_nano)
    }

    /// Spends the first token that there is from `wanted` on.
    pub fn spend(&mut self, wanted: Nanos) {
        let tick = self.token_tick(wanted);
        self.level = self.brim.min(self.level + (tick - self.level_at)) - self.token;
        self.level_at = tick;
    }

    fn token_tick(&self, wanted: Nanos) -> u128 {
        let missing = self.token.saturating_sub(self.level);
        (self.level_at + missing).max(wanted * self.ticks_per_nano)
    }
}
