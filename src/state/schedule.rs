//! When a key runs: at the later of two times.
//!
//! One is the time at which it is *wanted*. Adds, timers, repeats and retries set that, and the earliest
//! holds. The other is the time *before which it may not run*. Failures, postponements and cooldowns set it.

use std::time::Duration;

use crate::time::Time;

/// What a delayed key waits for, in [`KeyInfo::delayed_by`](crate::KeyInfo::delayed_by).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub enum DelayReason {
    /// An add with a delay, a requeue, a repeat, or an add that came too late for a drain.
    Timer,
    /// The queue's [debounce](crate::QueueBuilder::debounce).
    Debounce,
    /// A [rate-limited add](crate::Queue::add_rate_limited).
    RateLimit,
    /// The retry of a run that failed.
    Retry,
    /// A [postponement](crate::Task::postpone), which adds do not overtake.
    Postponed,
    /// The rest of its [cooldown](crate::QueueBuilder::cooldown), or of the second after it was given up.
    Cooldown,
}

/// The two times of a key that waits. Each way of wanting it keeps its own time, since each has a rule
/// of its own: a debounce moves, a retry is counted, and a close leaves timers.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Schedule {
    pub timer: Time,
    /// An add without a delay of its own: its time, or the end of its debounce.
    pub added: Time,
    /// The latest time to which a debounce may move `added`.
    pub debounce_limit: Time,
    pub retry: Option<Retry>,
    pub not_before: Time,
    pub hold: Hold,
}

/// A retry or a rate-limited add. If it is all that wants the key, it needs a token of the retry rate.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Retry {
    pub at: Time,
    pub kind: RetryKind,
    pub waits_for_token: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum RetryKind {
    /// It raises the retry count, if its own delay is over when the key comes due.
    Counted,
    /// The failure was not the key's fault.
    Free,
    /// The key used up its retries during a drain, and stays only to be reported.
    PastLimit,
    RateLimitedAdd,
}

/// Why a key has its `not_before`.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Hold {
    /// It failed, and adds must not make it spin.
    Brief,
    Cooldown,
    /// Somebody asked for this time, so not even a close lifts it.
    Firm,
}

/// What a close does to a waiting key.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum AtClose {
    /// It was added, and waits only to spare runs. A drain has to include the last edit.
    Runs,
    /// It is under way, so a pool's drain waits for it.
    GoesOn,
    IsLeft,
}

impl Schedule {
    /// Nothing wants the key, and nothing holds it.
    pub const NONE: Self = Self {
        timer: Time::NEVER,
        added: Time::NEVER,
        debounce_limit: Time::NEVER,
        retry: None,
        not_before: Time::ZERO,
        hold: Hold::Brief,
    };

    pub fn added_at(at: Time) -> Self {
        Self { added: at, debounce_limit: at, ..Self::NONE }
    }

    pub fn postponed_until(at: Time) -> Self {
        Self { timer: at, not_before: at, hold: Hold::Firm, ..Self::NONE }
    }

    /// When it is wanted, whatever the retry rate.
    pub fn wanted(&self) -> Time {
        self.timer.min(self.added).min(self.retry.map_or(Time::NEVER, |retry| retry.at))
    }

    /// When it comes due, or begins to wait for a token.
    pub fn deadline(&self) -> Time {
        let retry = self.retry.filter(|retry| !retry.waits_for_token);
        Self { retry, ..*self }.wanted().max(self.not_before)
    }

    pub fn add_timer(&mut self, at: Time) {
        self.timer = self.timer.min(at);
    }

    /// Each add moves the debounce, up to the limit that the first one set. Without one, both are zero.
    pub fn add(&mut self, now: Time, quiet: Duration, max_wait: Duration) {
        if self.not_before <= now {
            (self.not_before, self.hold) = (Time::ZERO, Hold::Brief);
        }
        self.debounce_limit = self.debounce_limit.min(now + max_wait);
        self.added = self.debounce_limit.min(now + quiet);
    }

    /// Of two rate-limited adds the earlier holds, and neither overtakes a retry.
    pub fn add_retry(&mut self, at: Time, kind: RetryKind) {
        let is_moot = self.has_failed() || self.retry.is_some_and(|old| old.at <= at);
        if kind != RetryKind::RateLimitedAdd || !is_moot {
            self.retry = Some(Retry { at, kind, waits_for_token: false });
        }
    }

    /// Whether it waits for a retry that nothing may hasten, so that every add merges into that.
    pub fn is_firm_retry(&self) -> bool {
        self.hold == Hold::Firm && self.has_failed()
    }

    pub fn at_close(&self) -> AtClose {
        let (is_added, is_firm) = (self.added != Time::NEVER, self.hold == Hold::Firm);
        match self.retry.map(|retry| retry.kind) {
            _ if is_added && !is_firm => AtClose::Runs,
            Some(RetryKind::PastLimit) => AtClose::IsLeft,
            Some(_) => AtClose::GoesOn,
            None if is_added || (is_firm && self.timer <= self.not_before) => AtClose::GoesOn,
            None => AtClose::IsLeft,
        }
    }

    pub fn reason(&self) -> DelayReason {
        let wanted = self.wanted();
        let is_retry_first = self.retry.is_some_and(|retry| retry.at == wanted);
        match self.hold {
            Hold::Cooldown => DelayReason::Cooldown,
            Hold::Firm if !self.has_failed() && wanted <= self.not_before => DelayReason::Postponed,
            _ if self.has_failed() && (is_retry_first || wanted < self.not_before) => {
                DelayReason::Retry
            }
            _ if wanted < self.not_before => DelayReason::Cooldown,
            _ if is_retry_first => DelayReason::RateLimit,
            _ if self.added == wanted => DelayReason::Debounce,
            _ => DelayReason::Timer,
        }
    }

    fn has_failed(&self) -> bool {
        self.retry.is_some_and(|retry| retry.kind != RetryKind::RateLimitedAdd)
    }
}

/// What a run has asked for its key, apart from its result.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Periodic {
    /// The delay of `requeue_after`.
    pub requeue: Option<Duration>,
    /// The period of `repeat_every`, and the time from which its slots are counted.
    pub repeat: Option<(Duration, Time)>,
}

impl Periodic {
    /// What stands after a run that asked for this. A period that has not changed keeps its slots, and a
    /// run that failed may not have got as far as asking.
    pub(super) fn after(self, earlier: Self, has_succeeded: bool) -> Self {
        let keep_slots =
            |new: (Duration, Time)| earlier.repeat.filter(|old| old.0 == new.0).unwrap_or(new);
        let kept = if has_succeeded { Self::default() } else { earlier };
        Self {
            requeue: self.requeue.or(kept.requeue),
            repeat: self.repeat.map(keep_slots).or(kept.repeat),
        }
    }

    /// The first slot that a run from `began` until `now` has neither served nor missed.
    pub(super) fn next_slot(&self, began: Time, now: Time) -> Time {
        let Some((period, origin)) = self.repeat else { return Time::NEVER };
        if period.is_zero() {
            return now;
        }
        let earliest = now.max(began.max(origin) + Duration::from_nanos(1));
        Time(origin.0 + (earliest.0 - origin.0).next_multiple_of(period.as_nanos()))
    }
}
