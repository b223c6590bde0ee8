//! What an add does to a key, and what a verdict does. These functions change nothing: each is given
//! the facts, and returns a [`Plan`] for the state machine to carry out.

mod add;
mod verdict;

use std::time::Duration;

pub(crate) use self::add::AddRequest;
pub use self::add::Added;
pub(super) use self::add::{AddFacts, plan_add};
pub(crate) use self::verdict::{Ending, OutcomeKind};
pub(super) use self::verdict::{RunFacts, has_host_answered, judge, plan_ending, repeats};
use crate::time::Time;

/// What a delayed key waits for, in [`KeyInfo::delayed_by`](crate::KeyInfo::delayed_by).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub enum DelayReason {
    /// An add with a delay, a requeue, or a worker's add after a close.
    Timer,
    /// The queue's [debounce](crate::QueueBuilder::debounce).
    Debounce,
    /// A [rate-limited add](crate::Queue::add_rate_limited).
    RateLimit,
    /// The retry of a run that failed.
    Retry,
    /// A [postponement](crate::Task::postpone), which adds do not overtake.
    Postponed,
    /// The rest of its [cooldown](crate::QueueBuilder::cooldown).
    Cooldown,
}

/// What becomes of a key's next run. A *request* is a time at which it is to come due.
#[derive(Clone, Copy)]
pub(super) enum Plan {
    /// There is none, so the key leaves.
    Leave,
    /// It stays as it was asked for.
    Keep,
    /// It is due now.
    Due,
    /// This request joins those that the key has.
    Wait(DelayReason, Duration),
    /// This request replaces those that the key has, and takes back a run that is due.
    WaitInstead(DelayReason, Duration),
    /// The same, and no add overtakes it. Only the `timer` can make the key due sooner.
    WaitFixed { reason: DelayReason, delay: Duration, timer: Option<Time> },
}

impl Plan {
    pub fn is_retry(self) -> bool {
        matches!(
            self,
            Self::Wait(DelayReason::Retry, _) | Self::WaitFixed { reason: DelayReason::Retry, .. }
        )
    }

    /// Whether it makes a request whose time has come already.
    pub fn has_zero_delay(self) -> bool {
        match self {
            Self::Leave | Self::Keep | Self::Due => false,
            Self::Wait(_, delay) | Self::WaitInstead(_, delay) | Self::WaitFixed { delay, .. } => {
                delay.is_zero()
            }
        }
    }
}
