//! How long a failed key waits.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::clock::Clock;
use super::moment::from_nanos;
use crate::util::contain::catch_and_log;
use crate::util::setting::{InvalidSetting, require};

/// The delay before each retry of a key.
///
/// A backoff holds no state, since each key carries its own retry count, so queues can share one.
///
/// The default doubles from 5 ms to 81.92 s. A queue on the real clock gives it a
/// [`jitter`](Self::jitter) of 0.2, so that keys which failed together spread out.
///
/// ```
/// use std::time::Duration;
/// use requeue::Backoff;
///
/// let backoff = Backoff::exponential(Duration::from_secs(1), Duration::from_secs(5));
/// assert_eq!([0, 1, 2, 3].map(|retries| backoff.delay(retries).as_secs()), [1, 2, 4, 5]);
/// ```
#[doc(alias = "RateLimiter")]
#[derive(Clone, Debug)]
pub struct Backoff {
    curve: Curve,
    /// `None` leaves it to the queue, as only the default does.
    jitter: Option<f64>,
}

#[derive(Clone, Debug)]
enum Curve {
    Exponential { base: Duration, max: Duration },
    FastSlow { fast: Duration, slow: Duration, fast_retries: u32 },
    Custom(Function),
}

#[derive(Clone)]
struct Function(Arc<dyn Fn(u32) -> Duration + Send + Sync>);

impl Backoff {
    /// Waits `base`, and twice as long for each further retry, but at most `max`.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use requeue::Backoff;
    /// let second = Duration::from_secs(1);
    /// let backoff = Backoff::exponential(second, 60 * second);
    /// assert_eq!([0, 3, 10].map(|retries| backoff.delay(retries).as_secs()), [1, 8, 60]);
    /// ```
    #[doc(alias = "ItemExponentialFailureRateLimiter")]
    pub fn exponential(base: Duration, max: Duration) -> Self {
        Self::of(Curve::Exponential { base, max })
    }

    /// Always waits `delay`.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use requeue::Backoff;
    /// let second = Duration::from_secs(1);
    /// assert_eq!(Backoff::constant(second).delay(10), second);
    /// ```
    pub fn constant(delay: Duration) -> Self {
        Self::exponential(delay, delay)
    }

    /// Waits `fast` before each of the first `fast_retries` retries, and `slow` from then on.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use requeue::Backoff;
    /// let second = Duration::from_secs(1);
    /// let backoff = Backoff::fast_slow(second, 60 * second, 2);
    /// assert_eq!([0, 1, 2].map(|retries| backoff.delay(retries).as_secs()), [1, 1, 60]);
    /// ```
    #[doc(alias = "ItemFastSlowRateLimiter")]
    pub fn fast_slow(fast: Duration, slow: Duration, fast_retries: u32) -> Self {
        Self::of(Curve::FastSlow { fast, slow, fast_retries })
    }

    /// Asks `delay`, which is given the number of retries so far.
    ///
    /// If it panics, the panic is logged and the default backoff serves.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use requeue::Backoff;
    /// let linear = Backoff::from_fn(|retries| Duration::from_secs(u64::from(retries) + 1));
    /// assert_eq!(linear.delay(2), Duration::from_secs(3));
    /// ```
    pub fn from_fn(delay: impl Fn(u32) -> Duration + Send + Sync + 'static) -> Self {
        Self::of(Curve::Custom(Function(Arc::new(delay))))
    }

    /// Shortens each delay by a random part of it, up to `fraction` (0 to 1), so that keys which
    /// failed together do not retry together. The keys of one batch share a draw, and so stay a batch.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use requeue::Backoff;
    /// let second = Duration::from_secs(1);
    /// let delay = Backoff::constant(10 * second).jitter(0.2).delay(0);
    /// assert!(8 * second <= delay && delay <= 10 * second);
    /// ```
    #[must_use]
    pub fn jitter(self, fraction: f64) -> Self {
        Self { jitter: Some(fraction), ..self }
    }

    /// The delay after `retries` retries: `delay(0)` comes before the first. Never panics.
    pub fn delay(&self, retries: u32) -> Duration {
        self.delay_with(retries, fastrand::f64())
    }

    /// The delay for a random `draw` from 0 to 1. Keys that share a draw stay together.
    pub(crate) fn delay_with(&self, retries: u32, draw: f64) -> Duration {
        let full = match &self.curve {
            Curve::Exponential { base, max } => {
                let factor = 2u128.saturating_pow(retries);
                from_nanos(base.as_nanos().saturating_mul(factor)).min(*max)
            }
            Curve::FastSlow { fast, fast_retries, .. } if retries < *fast_retries => *fast,
            Curve::FastSlow { slow, .. } => *slow,
            Curve::Custom(Function(delay)) => {
                catch_and_log("the backoff function", || delay(retries))
                    .unwrap_or_else(|| Self::default().delay(retries))
            }
        };
        let cut = full.as_nanos() as f64 * self.jitter.unwrap_or(0.0) * draw;
        full.saturating_sub(from_nanos(cut as u128))
    }

    /// This backoff as a queue on `clock` uses it. A test with a manual clock needs exact times.
    pub(crate) fn on(self, clock: &Clock) -> Self {
        Self { jitter: self.jitter.or((!clock.is_manual()).then_some(0.2)), ..self }
    }

    pub(crate) fn validate(&self) -> Result<(), InvalidSetting> {
        if let Curve::Exponential { base, max } = self.curve {
            require(base <= max, "backoff", "base must not be above max")?;
        }
        let is_fraction = self.jitter.is_none_or(|jitter| (0.0..=1.0).contains(&jitter));
        require(is_fraction, "backoff", "jitter must be from 0 to 1")
    }

    fn of(curve: Curve) -> Self {
        Self { curve, jitter: Some(0.0) }
    }
}

impl Default for Backoff {
    fn default() -> Self {
        // The longest delay is that of the last of the 15 default retries.
        let (base, max) = (Duration::from_millis(5), Duration::from_millis(81_920));
        Self { curve: Curve::Exponential { base, max }, jitter: None }
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}
