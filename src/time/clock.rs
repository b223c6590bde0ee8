//! Where a queue reads the time.

use std::fmt;
use std::sync::{Arc, Weak};
use std::time::Duration;

use super::Time;
use crate::sync::{self, Mutex};

/// A clock that moves only when told to, for tests. Clones share one time.
///
/// Delays, backoff, rates, debounce and [`KeyInfo`](crate::KeyInfo) follow it. Timeouts, grace
/// periods and [`RunContext::sleep`](crate::RunContext::sleep) stay on real time.
///
/// ```
/// use std::time::Duration;
/// use requeue::{ManualClock, Queue};
///
/// let clock = ManualClock::new();
/// let queue = Queue::builder().manual_clock(&clock).build()?;
/// queue.add_after("backup", Duration::from_secs(3600))?;
/// clock.advance(Duration::from_secs(3600));
/// assert_eq!(queue.stats().ready, 1);
/// # Ok::<(), requeue::BoxError>(())
/// ```
#[derive(Clone, Default)]
pub struct ManualClock(Arc<Mutex<Dial>>);

#[derive(Default)]
struct Dial {
    now: Time,
    followers: Vec<Weak<dyn Follower>>,
}

/// Something to tell when a [`ManualClock`] has moved.
pub(crate) trait Follower: Send + Sync {
    fn catch_up(&self);
}

impl ManualClock {
    /// Creates a clock that stands still.
    pub fn new() -> Self {
        Self::default()
    }

    /// Moves the time forward. When this returns, what became due is ready, in every queue that
    /// uses this clock.
    pub fn advance(&self, by: Duration) {
        // Queues read the clock under their own lock, so they are told outside the clock's.
        let followers = {
            let mut dial = self.0.lock();
            dial.now = dial.now + by;
            dial.followers.clone()
        };
        followers.iter().filter_map(Weak::upgrade).for_each(|follower| follower.catch_up());
    }

    pub(crate) fn lead(&self, follower: Weak<dyn Follower>) {
        let followers = &mut self.0.lock().followers;
        followers.retain(|follower| follower.strong_count() > 0);
        followers.push(follower);
    }

    fn now(&self) -> Time {
        self.0.lock().now
    }
}

impl fmt::Debug for ManualClock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ManualClock").field("elapsed", &self.now().since(Time::ZERO)).finish()
    }
}

#[derive(Debug)]
pub(crate) enum Clock {
    Real,
    Manual(ManualClock),
}

impl Clock {
    #[inline]
    pub(crate) fn now(&self) -> Time {
        match self {
            Self::Real => sync::now(),
            Self::Manual(clock) => clock.now(),
        }
    }

    /// A cheaper reading, which may be a few milliseconds behind.
    #[inline]
    pub(crate) fn coarse_now(&self) -> Time {
        match self {
            Self::Real => sync::coarse_now(),
            Self::Manual(clock) => clock.now(),
        }
    }
}
