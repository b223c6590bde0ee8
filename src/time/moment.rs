//! A moment in time.

use std::ops::Add;
use std::time::Duration;

use crate::sync;

/// A moment, in nanoseconds since a clock's origin.
///
/// Unlike an `Instant`, it has room for any `Duration` to be added.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Time(pub(crate) u128);

impl Time {
    /// A clock's origin, which no reading is before.
    pub(crate) const ZERO: Self = Self(0);
    /// Later than any clock gets: the deadline of what has none.
    pub(crate) const NEVER: Self = Self(u128::MAX);

    /// The real time.
    pub(crate) fn now() -> Self {
        Self(sync::nanos().into())
    }

    /// The first multiple of `step` from this moment on.
    pub(crate) fn round_up(self, step: Duration) -> Self {
        // Dividing 128-bit numbers is slow.
        if self == Self::NEVER {
            return self;
        }
        self.0.checked_next_multiple_of(step.as_nanos()).map_or(Self::NEVER, Self)
    }

    /// The time from `earlier` until this moment, or zero if that is not earlier.
    pub(crate) fn since(self, earlier: Self) -> Duration {
        from_nanos(self.0.saturating_sub(earlier.0))
    }
}

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(duration.as_nanos()))
    }
}

/// The `Duration` of so many nanoseconds, or the longest there is.
pub(super) fn from_nanos(nanos: u128) -> Duration {
    const SECOND: u128 = 1_000_000_000;
    // Dividing 128-bit numbers is slow, and needed only beyond 584 years.
    u64::try_from(nanos).map(Duration::from_nanos).unwrap_or_else(|_| {
        u64::try_from(nanos / SECOND)
            .map_or(Duration::MAX, |seconds| Duration::new(seconds, (nanos % SECOND) as u32))
    })
}
