//! What holds hand-outs back until some time: a pause, a rate, and the circuit breaker of
//! `retry_group`. The queue has one gate, and so can each group.

use std::time::Duration;

use crate::time::{Bucket, Now, Rate, Time};

/// What a caller or a verdict can do to a gate. Runs are given by their numbers, which count the
/// hand-outs before them.
#[derive(Clone, Copy)]
pub(crate) enum GateChange {
    /// For so long, or until it is resumed.
    Pause(Option<Duration>),
    Resume,
    /// This run found the host down. With no `pause`, its key was given up for that.
    HostFailed {
        run: u64,
        pause: Option<Duration>,
        runs_started: u64,
    },
    /// This run got an answer from the host.
    HostAnswered {
        run: u64,
    },
    /// Spends a token that may not have come yet, so that nobody else gets it.
    BookToken,
    /// The call that has booked a token can begin only at this time.
    TokenUsedAt(Time),
    /// The queue has closed.
    Close,
}

/// The failures in a row of the host behind a group.
#[derive(Clone, Copy, Default)]
pub(crate) struct Streak {
    pub failures: u32,
    /// Tells it from the group's other streaks. Zero if there are no failures.
    pub id: u64,
    /// Runs with a lower number began before the last failure, and so say nothing new.
    pub first_fresh_run: u64,
}

/// It knows only the time that it was last told. No pause ends after the queue has closed, which is
/// why some methods ask for `closed_at`.
#[derive(Default)]
pub(super) struct Gate {
    /// The end of the longest pause of either kind.
    paused_until: Option<Time>,
    /// The same without the breaker's pauses, which a close ends.
    asked_until: Time,
    bucket: Option<Bucket>,
    lacks_token: bool,
    streak: Streak,
}

impl Gate {
    pub fn new(rate: Option<Rate>) -> Self {
        Self { bucket: rate.map(Bucket::new), ..Self::default() }
    }

    pub fn is_paused(&self) -> bool {
        self.paused_until.is_some()
    }

    pub fn is_open(&self) -> bool {
        !self.is_paused() && !self.lacks_token
    }

    pub fn streak(&self) -> Streak {
        self.streak
    }

    /// Whether its host is in doubt, so that one run at a time tries it.
    pub fn is_probing(&self) -> bool {
        self.streak.failures > 0
    }

    /// A pause that this ends only lapses, for [`catch_up`](Self::catch_up) to notice.
    pub fn change(&mut self, change: GateChange, closed_at: Time, now: Time) {
        let is_closed = closed_at != Time::NEVER;
        match change {
            GateChange::Pause(Some(Duration::ZERO)) => {}
            GateChange::Pause(time) => {
                self.asked_until =
                    self.asked_until.max(time.map_or(Time::NEVER, |time| now + time));
                self.pause(self.asked_until);
            }
            GateChange::Resume if is_closed => {}
            GateChange::Resume => {
                (self.paused_until, self.asked_until) =
                    (self.paused_until.map(|_| now), Time::ZERO);
                self.end_streak();
            }
            GateChange::HostFailed { run, .. } | GateChange::HostAnswered { run }
                if run < self.streak.first_fresh_run => {}
            GateChange::HostFailed { pause, runs_started, .. } => {
                self.streak.first_fresh_run = runs_started;
                let Some(pause) = pause else { return };
                if is_closed {
                    self.pause(Time::NEVER);
                } else if !pause.is_zero() {
                    self.pause(now + pause);
                }
                self.streak.id = if self.is_probing() { self.streak.id } else { runs_started };
                self.streak.failures = self.streak.failures.saturating_add(1);
            }
            GateChange::HostAnswered { .. } => self.end_streak(),
            GateChange::BookToken => self.edit_bucket(now, |bucket| bucket.spend(now)),
            GateChange::TokenUsedAt(at) => self.edit_bucket(now, |bucket| bucket.used_at(at)),
            GateChange::Close => self.paused_until = self.paused_until.map(|_| self.asked_until),
        }
    }

    /// Tokens that are left carry over.
    pub fn set_rate(&mut self, rate: Option<Rate>, now: Time) {
        self.bucket = rate.map(|rate| match &self.bucket {
            Some(old) => old.with_rate(rate, now),
            None => Bucket::new(rate),
        });
        self.lacks_token = self.bucket.as_ref().is_some_and(|bucket| !bucket.has_token(now));
    }

    #[inline]
    pub fn spend_token(&mut self, now: &Now<'_>) {
        if self.bucket.is_some() {
            self.edit_bucket(now.get(), |bucket| bucket.spend(now.get()));
        }
    }

    /// When there is a token, which may be in the past.
    pub fn next_token(&self) -> Time {
        self.bucket.as_ref().map_or(Time::ZERO, Bucket::next_token)
    }

    /// Notices a token that has come, and a pause that is over. Returns when that pause ended.
    #[inline]
    pub fn catch_up(&mut self, has_keys: bool, closed_at: Time, now: &Now<'_>) -> Option<Time> {
        if self.lacks_token {
            self.lacks_token = self.bucket.as_ref().is_some_and(|b| !b.has_token(now.get()));
        }
        let ended = self.pause_end(closed_at).filter(|&end| end <= now.get());
        if ended.is_some() {
            self.paused_until = None;
        }
        if !has_keys && !self.is_paused() {
            self.end_streak();
        }
        ended
    }

    /// When the pause ends by itself, if it does.
    #[inline]
    pub fn pause_end(&self, closed_at: Time) -> Option<Time> {
        self.paused_until.filter(|&end| end != Time::NEVER && end <= closed_at)
    }

    /// When to call [`catch_up`](Self::catch_up). A token matters only if a key waits for it.
    pub fn next_change(&self, has_ready_key: bool, closed_at: Time) -> Option<Time> {
        if self.is_paused() {
            return self.pause_end(closed_at);
        }
        self.bucket.as_ref().filter(|_| self.lacks_token && has_ready_key).map(Bucket::next_token)
    }

    /// When the bucket is as good as a new one, if it is not yet.
    pub fn refilled_at(&self, now: &Now<'_>) -> Option<Time> {
        self.bucket.as_ref().map(Bucket::full_at).filter(|&at| at > now.get())
    }

    fn edit_bucket(&mut self, now: Time, edit: impl FnOnce(&mut Bucket)) {
        if let Some(bucket) = &mut self.bucket {
            edit(bucket);
            self.lacks_token = !bucket.has_token(now);
        }
    }

    /// Of two pauses, the longer holds.
    fn pause(&mut self, until: Time) {
        self.paused_until = self.paused_until.max(Some(until));
    }

    fn end_streak(&mut self) {
        (self.streak.failures, self.streak.id) = (0, 0);
    }
}
