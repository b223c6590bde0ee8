//! A pause and a rate: what holds hand-outs back until some time. The queue has one gate, and so can
//! each group.

use crate::time::{Bucket, Now, Rate, Time};

/// It knows only the time that it was last told. No pause ends after the queue has closed, which is
/// why some methods ask for `closed_at`.
#[derive(Default)]
pub(super) struct Gate {
    paused_until: Option<Time>,
    bucket: Option<Bucket>,
    lacks_token: bool,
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

    /// Of two pauses, the longer holds.
    pub fn pause(&mut self, until: Time) {
        self.paused_until = self.paused_until.max(Some(until));
    }

    /// Makes a pause lapse `now`, for [`catch_up`](Self::catch_up) to end it.
    pub fn resume(&mut self, now: Time) {
        self.paused_until = self.paused_until.map(|_| now);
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
        if let Some(bucket) = &mut self.bucket {
            bucket.spend(now.get());
            self.lacks_token = !bucket.has_token(now.get());
        }
    }

    /// Notices a token that has come, and a pause that is over. Returns when that pause ended.
    #[inline]
    pub fn catch_up(&mut self, closed_at: Time, now: &Now<'_>) -> Option<Time> {
        if self.lacks_token {
            self.lacks_token = self.bucket.as_ref().is_some_and(|b| !b.has_token(now.get()));
        }
        self.pause_end(closed_at).filter(|&end| end <= now.get())?;
        self.paused_until.take()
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
}
