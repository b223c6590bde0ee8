//! What an add does to a key.

use std::time::Duration;

use super::{DelayReason, Plan};
use crate::state::phase::Phase;

/// What an accepted add did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Added {
    /// No run of the key was waiting. The key may have been running.
    New,
    /// A run of the key was already waiting, and serves this add too.
    Merged,
}

/// What an add asks for. The default is a plain add.
#[derive(Clone, Copy, Default)]
pub(crate) struct AddRequest {
    /// `None` is at once, or after the debounce if the queue has one. A retry or a postponement
    /// here is one that is being restored.
    pub delay: Option<(DelayReason, Duration)>,
    pub priority: i32,
    pub retries: u32,
    pub reschedule: bool,
    pub interrupt: bool,
    pub ignore_capacity: bool,
}

impl AddRequest {
    pub fn asks_to_wait(&self) -> bool {
        // These two wait for a token of the retry rate, even with no delay.
        let needs_token = |reason| matches!(reason, DelayReason::RateLimit | DelayReason::Retry);
        self.delay.is_some_and(|(reason, delay)| needs_token(reason) || !delay.is_zero())
    }
}

pub(crate) struct AddFacts {
    pub(in crate::state) phase: Phase,
    /// Whether the key's next run is due, or a close is about to make it so.
    pub is_due: bool,
    pub is_closed: bool,
    pub strict_backoff: bool,
    /// The quiet time of the queue's debounce.
    pub debounce: Option<Duration>,
}

#[inline]
pub(in crate::state) fn plan_add(request: &AddRequest, facts: &AddFacts) -> Plan {
    use DelayReason::{Debounce, Postponed, Retry, Timer};

    // A key that is due stays so unless it is asked to wait. A closed queue has promised to run it.
    let replaces =
        request.reschedule && (!facts.is_due || (request.asks_to_wait() && !facts.is_closed));
    if !replaces && (facts.is_due || facts.phase == Phase::Fixed) {
        return Plan::Keep;
    }
    let (reason, delay) = match (request.delay, facts.debounce) {
        (None, Some(quiet)) if !facts.is_closed => (Debounce, quiet),
        (None, _) => (Timer, Duration::ZERO),
        // What is restored into a held key must not hold back the requests that it has.
        (Some((Retry | Postponed, delay)), _) if facts.phase.is_held() => (Timer, delay),
        (Some(asked), _) => asked,
    };
    match reason {
        // In a closed queue the request is kept instead, for the report.
        Timer | Postponed if delay.is_zero() && !facts.is_closed => Plan::Due,
        Postponed => Plan::WaitFixed { reason, delay, timer: None },
        Retry if facts.strict_backoff => Plan::WaitFixed { reason, delay, timer: None },
        _ if replaces => Plan::WaitInstead(reason, delay),
        _ => Plan::Wait(reason, delay),
    }
}
