//! The two times of one key: when it is wanted, and before when it may not run.

use requeue::DelayReason;

use super::Nanos;

/// Three kinds of thing can want a key, and the earliest of them holds.
#[derive(Clone, Copy, Default)]
pub struct Wait {
    /// A delayed add, a requeue, a repeat, or the end of a postponement.
    pub timer: Option<Nanos>,
    pub edit: Option<Edit>,
    pub retry: Option<Retry>,
    pub hold: Option<(Hold, Nanos)>,
}

/// An add with no delay of its own. A debounce can move it, up to `latest`.
#[derive(Clone, Copy)]
pub struct Edit {
    pub at: Nanos,
    pub latest: Nanos,
}

/// What needs a token of the retry rate.
#[derive(Clone, Copy)]
pub struct Retry {
    pub at: Nanos,
    /// `None` for a rate-limited add.
    pub cost: Option<Cost>,
    /// Since when it has waited for its token.
    pub wants_token: Option<Nanos>,
}

/// What a failure costs its key.
#[derive(Clone, Copy, PartialEq)]
pub enum Cost {
    Nothing,
    OneRetry,
    /// A retry that the key does not have.
    TooMuch,
}

/// Why a key may not run yet.
#[derive(Clone, Copy, PartialEq)]
pub enum Hold {
    /// The second after a failure. A close lifts it for an edit.
    Failure,
    /// The same holds for a cooldown.
    Cooldown,
    /// A postponement, a `retry_after` or a strict backoff. Nothing but `reschedule` lifts it.
    Promise,
}

impl Wait {
    pub fn edited_at(at: Nanos) -> Self {
        Self { edit: Some(Edit { at, latest: at }), ..Self::default() }
    }

    pub fn postponed_to(at: Nanos) -> Self {
        Self { timer: Some(at), hold: Some((Hold::Promise, at)), ..Self::default() }
    }

    pub fn want_at(&mut self, at: Nanos) {
        self.timer = Some(self.timer.map_or(at, |old| old.min(at)));
    }

    pub fn retry_at(&mut self, at: Nanos, cost: Option<Cost>) {
        self.retry = Some(Retry { at, cost, wants_token: None });
    }

    /// When a timer or an edit wants it. Those need no token.
    pub fn asked_for(&self) -> Option<Nanos> {
        self.timer.into_iter().chain(self.edit.map(|edit| edit.at)).min()
    }

    pub fn wanted(&self) -> Option<Nanos> {
        self.asked_for().into_iter().chain(self.retry.map(|retry| retry.at)).min()
    }

    pub fn not_before(&self) -> Nanos {
        self.hold.map_or(0, |(_, end)| end)
    }

    /// The later of the two times.
    pub fn end(&self) -> Nanos {
        self.wanted().expect("something wants a key that waits").max(self.not_before())
    }

    /// When something next happens to it, other than a token.
    pub fn alarm(&self) -> Option<Nanos> {
        let wanted = if self.wants_token().is_some() { self.asked_for() } else { self.wanted() };
        wanted.map(|wanted| wanted.max(self.not_before()))
    }

    pub fn wants_token(&self) -> Option<Nanos> {
        self.retry?.wants_token
    }

    pub fn has_failed(&self) -> bool {
        self.retry.is_some_and(|retry| retry.cost.is_some())
    }

    pub fn is_promised(&self) -> bool {
        matches!(self.hold, Some((Hold::Promise, _)))
    }

    /// Whether a close makes the key ready, since a drain has to include the last edit.
    pub fn is_last_edit(&self) -> bool {
        self.edit.is_some() && !self.is_promised()
    }

    /// Whether it goes on in a pool's drain. Timers and repeats do not.
    pub fn is_under_way(&self) -> bool {
        self.is_last_edit()
            || match self.retry {
                Some(retry) => retry.cost != Some(Cost::TooMuch),
                None => self.edit.is_some() || self.is_postponed(),
            }
    }

    pub fn reason(&self) -> DelayReason {
        let is_held_back = self.wanted() < Some(self.not_before());
        let is_first = |at: Option<Nanos>| at == self.wanted();
        let is_retry_first = is_first(self.retry.map(|retry| retry.at));
        if matches!(self.hold, Some((Hold::Cooldown, _))) {
            DelayReason::Cooldown
        } else if self.has_failed() && (is_held_back || is_retry_first) {
            DelayReason::Retry
        } else if self.is_postponed() {
            DelayReason::Postponed
        } else if is_held_back {
            DelayReason::Cooldown
        } else if is_retry_first {
            DelayReason::RateLimit
        } else if is_first(self.edit.map(|edit| edit.at)) {
            DelayReason::Debounce
        } else {
            DelayReason::Timer
        }
    }

    fn is_postponed(&self) -> bool {
        self.is_promised() && !self.has_failed() && self.end() == self.not_before()
    }
}
