//! What holds hand-outs back until some time: pauses, a rate and the breaker. The queue has one gate, and
//! so can each group.

use std::time::Duration;

use super::breaker::Breaker;
use crate::state::key::Tally;
use crate::time::{Bucket, Now, Rate, Time};

/// A change takes effect at the next [`review`](Self::review). No pause ends once the queue has closed,
/// which is why some methods ask for `closed_at`.
#[derive(Default)]
pub(crate) struct Gate {
    /// The end of the pause that `pause` and `pause_for` began.
    paused_until: Time,
    /// The end of the pause that `postpone_group` began. The host asked for it, so `resume` leaves it.
    postponed_until: Time,
    pub breaker: Breaker,
    bucket: Option<Bucket>,
    /// What the last review found, and when that was.
    is_paused: bool,
    is_shut: bool,
    reviewed_at: Time,
}

impl Gate {
    pub fn new(rate: Option<Rate>) -> Self {
        Self { bucket: rate.map(Bucket::new), ..Self::default() }
    }

    pub fn is_paused(&self) -> bool {
        self.is_paused
    }

    pub fn is_open(&self) -> bool {
        !self.is_shut
    }

    /// Whether its host is in doubt, so that each hand-out is a probe.
    pub fn is_probing(&self) -> bool {
        self.breaker.failures() > 0
    }

    pub fn has_rate(&self) -> bool {
        self.bucket.is_some()
    }

    /// For so long, or until it is resumed. Of two pauses, the longer holds.
    pub fn pause(&mut self, time: Option<Duration>, now: Time) {
        self.paused_until =
            self.paused_until.max(time.map_or(Time::NEVER, |time| end_of(time, now)));
    }

    pub fn postpone(&mut self, time: Duration, now: Time) {
        self.postponed_until = self.postponed_until.max(end_of(time, now));
    }

    pub fn resume(&mut self) {
        self.paused_until = Time::ZERO;
        self.breaker.end_streak();
    }

    /// Tokens that are left carry over.
    pub fn set_rate(&mut self, rate: Option<Rate>, now: Time) {
        self.bucket = rate.map(|rate| match &self.bucket {
            Some(old) => old.with_rate(rate, now),
            None => Bucket::new(rate),
        });
    }

    /// Spends a token on a hand-out, which is the probe if the host is in doubt.
    pub fn pass(&mut self, handout: u64, now: Time) {
        self.bucket.iter_mut().for_each(|bucket| bucket.spend(now));
        if self.is_probing() {
            self.breaker.begin_probe(handout, now);
        }
    }

    /// A [`review`](Self::review), if time or the keys can have changed anything.
    #[inline]
    pub(super) fn follow(&mut self, keys: Tally, closed_at: Time, now: &Now<'_>) {
        if self.is_shut || self.is_probing() {
            self.review(keys, closed_at, now.get());
        }
    }

    pub(super) fn review(&mut self, keys: Tally, closed_at: Time, now: Time) {
        // What is overdue takes effect as of its own time, which must not shut the gate again.
        let now = now.max(self.reviewed_at);
        self.breaker.review(keys, self.pause_end(closed_at), now);
        let lacks_token = self.bucket.as_ref().is_some_and(|bucket| !bucket.has_token(now));
        self.is_paused = self.pause_end(closed_at) > now;
        self.is_shut = self.is_paused || lacks_token || self.breaker.probe_ends_at() > now;
        self.reviewed_at = now;
    }

    /// When all its pauses are over, which may be past.
    pub fn pause_end(&self, closed_at: Time) -> Time {
        let end = self.paused_until.max(self.postponed_until).max(self.breaker.paused_until);
        if end > closed_at { Time::NEVER } else { end }
    }

    /// When the next review is due. A token or a probe matters only if a key waits for it.
    pub fn next_change(&self, has_ready_key: bool, closed_at: Time) -> Option<Time> {
        if self.is_paused {
            return Some(self.pause_end(closed_at)).filter(|&end| end != Time::NEVER);
        }
        let token = || self.bucket.as_ref().map_or(Time::ZERO, Bucket::next_token);
        (self.is_shut && has_ready_key).then(|| token().max(self.breaker.probe_ends_at()))
    }

    /// When the bucket is as good as a new one, if it is not yet.
    pub fn refilled_at(&self, now: &Now<'_>) -> Option<Time> {
        self.bucket.as_ref().map(Bucket::full_at).filter(|&at| at > now.get())
    }
}

/// A pause of zero is none, even after a close.
fn end_of(pause: Duration, now: Time) -> Time {
    if pause.is_zero() { Time::ZERO } else { now + pause }
}
