//! Timeouts of blocking calls, which are in real time whatever the queue's clock.

use std::time::Duration;

use crate::sync;
use crate::time::Time;

/// The moment when a timeout ends. Neither of the two common cases reads the clock.
#[inline]
pub(super) fn deadline(timeout: Option<Duration>) -> Time {
    match timeout {
        None => Time::NEVER,
        Some(Duration::ZERO) => Time::ZERO,
        Some(timeout) => sync::now() + timeout,
    }
}

#[inline]
pub(super) fn has_passed(deadline: Time) -> bool {
    deadline == Time::ZERO || (deadline != Time::NEVER && deadline <= sync::now())
}
