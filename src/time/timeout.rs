//! How long a call may block, which is in real time whatever the queue's clock.

use std::time::Duration;

use super::moment::Time;
use crate::sync::{Condvar, MutexGuard};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Timeout {
    /// The call must not block.
    Immediate,
    At(Time),
    Never,
}

impl Timeout {
    /// Neither of the two common cases reads the clock.
    pub(crate) fn after(time: Option<Duration>) -> Self {
        match time {
            None => Self::Never,
            Some(Duration::ZERO) => Self::Immediate,
            Some(time) => Self::At(Time::now() + time),
        }
    }

    pub(crate) fn has_passed(self) -> bool {
        match self {
            Self::Immediate => true,
            Self::At(moment) => moment <= Time::now(),
            Self::Never => false,
        }
    }

    /// Waits for `condvar` until this timeout. It may return for no reason, so callers loop.
    pub(crate) fn wait<T>(self, condvar: &Condvar, guard: &mut MutexGuard<'_, T>) {
        match self {
            Self::Immediate => {}
            Self::At(Time::NEVER) | Self::Never => condvar.wait(guard),
            Self::At(moment) => _ = condvar.wait_for(guard, moment.since(Time::now())),
        }
    }
}
