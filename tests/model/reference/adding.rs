//! Asking for a run of a key, changing that, and taking it back.

use std::time::Duration;

use requeue::{AddError, Added, DelayReason};

use super::pacing::backoff;
use super::requests::Request;
use super::{Kind, Nanos, Reference};
use crate::script::{Key, Options, Saved};

impl Reference {
    pub fn add(&mut self, key: Key, options: Options) -> Result<Added, AddError<Key>> {
        let added = self.accept(key, options)?;
        let (kind, delay) = self.asked_by(key, options);
        let deadline = self.now + delay.as_nanos();
        let asks_to_wait = options.rate_limited || options.after > Some(Duration::ZERO);
        if let Some(run) = &mut self.held_mut(key).run {
            run.added_again |= !asks_to_wait;
            run.interrupted |= options.interrupt;
            if options.reschedule {
                run.rescheduled = (kind != Kind::RateLimited).then_some(deadline);
            }
        }
        // A key that is due stays so, unless it is asked to wait.
        if options.reschedule && (asks_to_wait || !self.is_due(key)) {
            self.withdraw(key);
        }
        self.request(key, kind, delay);
        self.settle();
        Ok(added)
    }

    pub fn add_all(&mut self, keys: &[Key], options: Options) -> Result<usize, AddError<Vec<Key>>> {
        let mut new = 0;
        for (place, &key) in keys.iter().enumerate() {
            match self.add(key, options) {
                Ok(added) => new += usize::from(added == Added::New),
                Err(AddError::Full(_)) => return Err(AddError::Full(keys[place..].to_vec())),
                Err(_) => return Err(AddError::Closed(keys[place..].to_vec())),
            }
        }
        Ok(new)
    }

    pub fn restore(&mut self, key: Key, saved: Saved) -> Result<Added, AddError<Key>> {
        let kind = match saved.delayed_by {
            _ if self.held.contains_key(&key) => Kind::Timer,
            Some(DelayReason::Retry) => Kind::Retry,
            Some(DelayReason::Postponed) => Kind::Postponement,
            _ => Kind::Timer,
        };
        let Saved { priority, retries, .. } = saved;
        let options = Options { priority, retries, ignore_capacity: true, ..Options::default() };
        let added = self.accept(key, options)?;
        if let Some(run) = &mut self.held_mut(key).run {
            run.added_again |=
                saved.due_in.is_zero() && saved.delayed_by != Some(DelayReason::Retry);
        }
        self.request(key, kind, saved.due_in);
        self.settle();
        Ok(added)
    }

    pub fn remove(&mut self, key: Key) -> bool {
        if !self.held.contains_key(&key) {
            return false;
        }
        self.withdraw(key);
        let held = self.held_mut(key);
        (held.priority, held.flushed) = (None, false);
        match &mut held.run {
            Some(run) => (run.removed, run.added_again, run.rescheduled) = (true, false, None),
            None => self.release(key),
        }
        self.tickets.key_removed(key);
        self.totals.removed += 1;
        self.settle();
        true
    }

    pub fn cancel(&mut self, key: Key) -> bool {
        if let Some(run) = self.held.get_mut(&key).and_then(|held| held.run.as_mut()) {
            (run.interrupted, run.cancelled) = (true, true);
        }
        self.remove(key)
    }

    pub fn set_priority(&mut self, key: Key, priority: i32) -> bool {
        let Some(held) = self.held.get_mut(&key) else {
            return false;
        };
        if let Some(run) = &mut held.run {
            run.priority = priority;
        }
        self.change_priority(key, priority);
        true
    }

    /// Merges a request into those that the key has.
    pub(super) fn request(&mut self, key: Key, kind: Kind, delay: Duration) {
        let has = |kind| self.has_request(key, kind);
        let yields_to_retry = kind == Kind::RateLimited || self.settings.strict_backoff;
        if self.is_due(key)
            || has(Kind::Postponement)
            || has(Kind::Cooldown)
            || (yields_to_retry && has(Kind::Retry))
        {
            return;
        }
        let old = self.requests.find(key, kind);
        let first_made = old.map_or(self.now, |old| old.first_made);
        let latest = match (kind, self.settings.debounce) {
            (Kind::Debounce, Some((_, max_wait))) => first_made + max_wait.as_nanos(),
            _ => old.map_or(Nanos::MAX, |old| old.deadline),
        };
        let deadline = latest.min(self.now + delay.as_nanos());
        self.requests.set(Request { key, kind, deadline, first_made, wants_token: None });
    }

    pub(super) fn raise(&mut self, key: Key, priority: i32) {
        if self.held[&key].priority < Some(priority) {
            self.change_priority(key, priority);
        }
    }

    /// Refuses an add, or does all that it does apart from asking for a time.
    fn accept(&mut self, key: Key, options: Options) -> Result<Added, AddError<Key>> {
        if self.is_closed() {
            return Err(AddError::Closed(key));
        }
        if !self.held.contains_key(&key) {
            if (self.is_full() || self.is_group_full(key)) && !options.ignore_capacity {
                return Err(AddError::Full(key));
            }
            self.hold(key);
        }
        let held = self.held_mut(key);
        if let Some(run) = &mut held.run {
            if std::mem::take(&mut run.removed) && run.cancelled {
                held.retries = 0;
            }
        }
        held.retries = held.retries.max(options.retries);
        self.raise(key, options.priority);
        if self.is_wanted(key) {
            self.totals.merged += 1;
            Ok(Added::Merged)
        } else {
            self.totals.added += 1;
            Ok(Added::New)
        }
    }

    fn asked_by(&self, key: Key, options: Options) -> (Kind, Duration) {
        if options.rate_limited {
            let backoff = backoff(self.settings.backoff, self.held[&key].retries);
            return (Kind::RateLimited, backoff.max(options.after.unwrap_or_default()));
        }
        match (options.after, self.settings.debounce) {
            (None, Some((quiet, _))) => (Kind::Debounce, quiet),
            (after, _) => (Kind::Timer, after.unwrap_or_default()),
        }
    }

    fn change_priority(&mut self, key: Key, priority: i32) {
        let held = self.held_mut(key);
        let old = held.priority.replace(priority);
        if old != Some(priority) && held.ready_since.is_some() {
            self.ready.change_level(key, priority);
        }
    }
}
