//! Whether a worker's state, such as a connection, is still of use.

use std::time::Duration;

use crate::time::Time;

/// A service replaces a state after so many failures in a row, if they have also lasted for a while.
const FAILURES: u32 = 3;
const LEAST_PATIENCE: Duration = Duration::from_secs(1);
const MOST_PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Condition {
    /// No run has ended with it yet.
    #[default]
    New,
    Used,
    /// It is to be replaced at once.
    Spoilt,
    /// Its very first run spoilt it, as that of a connection which is made lazily does. So the worker waits
    /// before it makes another.
    DeadOnArrival,
}

#[derive(Default)]
pub(super) struct Health {
    pub condition: Condition,
    /// How many runs in a row have asked for a retry, and when the first did.
    failures: u32,
    failing_since: Time,
    /// How many states were replaced for that since a run last succeeded.
    replaced: u32,
    /// The hash of the first key of the last call that `reinit_if` blamed on the state.
    last_suspect: Option<u32>,
}

impl Health {
    #[inline]
    pub fn is_usable(&self) -> bool {
        matches!(self.condition, Condition::New | Condition::Used)
    }

    pub fn renew(&mut self) {
        (self.condition, self.failures) = (Condition::New, 0);
    }

    #[inline]
    pub fn succeeded(&mut self) {
        (self.condition, self.failures, self.replaced) = (Condition::Used, 0, 0);
    }

    /// After a failure that asks for no retry.
    pub fn answered(&mut self) {
        (self.condition, self.failures) = (Condition::Used, 0);
    }

    /// After a run that asks for a retry. If the state `may_be_replaced` and now is to be, this returns how
    /// many runs have failed, and for how long.
    pub fn failed(&mut self, may_be_replaced: bool) -> Option<(u32, Duration)> {
        let now = Time::now();
        if self.failures == 0 {
            self.failing_since = now;
        }
        (self.condition, self.failures) = (Condition::Used, self.failures.saturating_add(1));
        // The fault may be the keys', so each new state that fails too gets longer.
        let patience =
            LEAST_PATIENCE.saturating_mul(2_u32.saturating_pow(self.replaced)).min(MOST_PATIENCE);
        let time = now.since(self.failing_since);
        (may_be_replaced && self.failures >= FAILURES && time >= patience).then(|| {
            (self.condition, self.replaced) = (Condition::Spoilt, self.replaced.saturating_add(1));
            (self.failures, time)
        })
    }

    /// After a failure that passes `reinit_if`. If the same key spoilt the last state too, it may spoil every
    /// one. A wait would then only hold up the other keys, if any `are_waiting`.
    pub fn lost(&mut self, suspect: u32, are_waiting: impl FnOnce() -> bool) {
        let is_suspect_again = self.last_suspect.replace(suspect) == Some(suspect);
        let waits = self.condition == Condition::New && !(is_suspect_again && are_waiting());
        self.condition = if waits { Condition::DeadOnArrival } else { Condition::Spoilt };
    }
}
