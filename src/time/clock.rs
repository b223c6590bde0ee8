//! Where a queue reads the time.

use std::cell::Cell;
use std::fmt;
use std::sync::{Arc, Weak};
use std::time::Duration;

use super::moment::Time;
use crate::sync::{self, Mutex};

/// A clock that moves only when told to, for tests. Clones share one time.
///
/// Delays, backoff, rates, debounce, cooldowns, pauses, lingering and
/// [`KeyInfo`](crate::KeyInfo) follow it. Timeouts, grace periods and
/// [`RunContext::sleep`](crate::RunContext::sleep) stay on real time.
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
pub struct ManualClock(Arc<Mutex<Manual>>);

#[derive(Default)]
struct Manual {
    now: Time,
    listeners: Vec<Weak<dyn Listener>>,
}

/// Something to tell when a [`ManualClock`] has moved.
pub(crate) trait Listener: Send + Sync {
    fn clock_moved(&self);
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
        let listeners = {
            let mut manual = self.0.lock();
            manual.now = manual.now + by;
            manual.listeners.clone()
        };
        listeners.iter().filter_map(Weak::upgrade).for_each(|listener| listener.clock_moved());
    }

    pub(crate) fn listen(&self, listener: Weak<dyn Listener>) {
        let listeners = &mut self.0.lock().listeners;
        listeners.retain(|listener| listener.strong_count() > 0);
        listeners.push(listener);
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
    /// The time of an operation that is about to begin.
    pub(crate) fn now(&self) -> Now<'_> {
        Now { clock: self, reading: Cell::new(None) }
    }

    pub(crate) fn is_manual(&self) -> bool {
        matches!(self, Self::Manual(_))
    }

    fn read(&self) -> Time {
        match self {
            Self::Real => Time::now(),
            Self::Manual(clock) => clock.now(),
        }
    }
}

/// The time of one operation. Most need none, so the clock is read only when asked, and only once.
pub(crate) struct Now<'a> {
    clock: &'a Clock,
    reading: Cell<Option<Time>>,
}

impl Now<'_> {
    /// For an operation that takes effect as of an earlier `moment`.
    pub(crate) fn as_of(&self, moment: Time) -> Self {
        Self { clock: self.clock, reading: Cell::new(Some(moment)) }
    }

    pub(crate) fn get(&self) -> Time {
        let now = self.reading.get().unwrap_or_else(|| self.clock.read());
        self.reading.set(Some(now));
        now
    }

    pub(crate) fn is_manual(&self) -> bool {
        self.clock.is_manual()
    }

    /// A cheaper reading, which may be a few milliseconds behind.
    #[inline]
    pub(crate) fn coarse(&self) -> Time {
        match (self.reading.get(), self.clock) {
            (None, Clock::Real) => Time(sync::coarse_nanos().into()),
            _ => self.get(),
        }
    }
}
