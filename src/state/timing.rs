//! What happens as time passes.

use std::time::Duration;

use super::{Stage, State};
use crate::time::{Bucket, Rate, Time};

/// The limit that `run_rate` puts on hand-outs.
pub(super) struct Pace {
    bucket: Bucket,
    /// Whether there was no token when the time was last seen.
    pub waiting: bool,
}

impl Pace {
    pub fn new(rate: Rate) -> Self {
        Self { bucket: Bucket::new(rate), waiting: false }
    }

    pub fn spend(&mut self, now: Time) {
        self.bucket.spend(now);
        self.update(now);
    }

    pub fn update(&mut self, now: Time) {
        self.waiting = now < self.bucket.next_token();
    }
}

impl<K> State<K> {
    /// The next moment at which [`expire`](Self::expire) has something to do.
    pub fn next_deadline(&self) -> Time {
        let request = if self.is_closed() { Time::NEVER } else { self.schedule.next_at() };
        match &self.pace {
            Some(pace) if pace.waiting && self.ready.len() > 0 && self.stage != Stage::Halted => {
                request.min(pace.bucket.next_token())
            }
            _ => request,
        }
    }

    /// Whether [`next_deadline`](Self::next_deadline) may have changed since this was last asked.
    #[inline]
    pub fn take_deadline_news(&mut self) -> bool {
        // Written only if set, so that other cores can keep their copy of this cache line.
        let changed = self.schedule.changed && std::mem::take(&mut self.schedule.changed);
        changed || self.pace.is_some() || self.is_closed()
    }

    /// Does all that is due by `now`.
    pub fn expire(&mut self, now: Time) {
        self.expire_at_most(usize::MAX, now);
    }

    /// Does what is due by `now`, in deadline order, but for no more than so many `keys`.
    pub fn expire_at_most(&mut self, keys: usize, now: Time) {
        if let Some(pace) = &mut self.pace {
            pace.update(now);
        }
        if self.is_closed() {
            return;
        }
        for _ in 0..keys {
            let Some(due) = self.schedule.fire(now) else { break };
            if due.is_retry() {
                let entry = &mut self.keys[due.id];
                entry.retries = entry.retries.saturating_add(1);
            }
            self.make_due(due.id, || due.at);
        }
    }

    /// A request without a delay is due in the step that makes it.
    pub(super) fn expire_if_zero(&mut self, delay: Duration, now: Time) {
        if delay.is_zero() {
            self.expire(now);
        }
    }
}
