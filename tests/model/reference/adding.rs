//! Asking for a run of a key, changing that, and taking it back.

use std::time::Duration;

use requeue::{AddError, Added, DelayReason};

use super::pacing::backoff;
use super::wait::{Cost, Edit, Hold, Wait};
use super::{FOREVER, Nanos, Reference};
use crate::reach::Rule;
use crate::script::{Key, Options, Saved, Source, Value};

/// What an add asks for.
#[derive(Clone, Copy)]
enum Ask {
    /// As soon as possible, with the debounce or without it.
    Edit(Option<(Duration, Duration)>),
    Timer(Duration),
    RateLimited(Duration),
}

impl Ask {
    fn after(delay: Duration) -> Self {
        if delay.is_zero() { Self::Edit(None) } else { Self::Timer(delay) }
    }
}

type Answer = Result<Added, AddError<Key>>;

impl Reference {
    pub fn add(&mut self, key: Key, value: Value, options: Options, source: Source) -> Answer {
        let added = self.accept(key, value, options, source)?;
        let (ask, is_open) = (self.asked_by(key, options), !self.is_closed());
        let asks_to_wait = !matches!(ask, Ask::Edit(_));
        let alone = self.with_ask(Wait::default(), ask);
        if let Some(run) = &mut self.held_mut(key).run {
            run.added_again |= !asks_to_wait;
            run.interrupted |= options.interrupt && is_open;
            if options.reschedule && is_open {
                run.rescheduled = alone.asked_for();
            }
        }
        // A key that is due stays so, unless it is asked to wait. A closed queue takes no run back.
        let is_fixed = if is_open {
            self.is_due(key) && !asks_to_wait
        } else {
            self.is_due(key) || self.waiting.of(key).is_some_and(|wait| wait.is_last_edit())
        };
        match (is_fixed, options.reschedule) {
            (true, _) => {}
            (false, true) => self.set_wait(key, alone),
            (false, false) => self.merge(key, ask),
        }
        self.reached.note_if(!is_open, Rule::HandlerAddsInDrain);
        self.settle();
        Ok(added)
    }

    /// Stops at the first key that is refused.
    pub fn add_all(
        &mut self,
        keys: impl IntoIterator<Item = (Key, Value)>,
        options: Options,
    ) -> Result<usize, AddError<Key>> {
        let mut new = 0;
        for (key, value) in keys {
            new += usize::from(self.add(key, value, options, Source::Producer)? == Added::New);
        }
        Ok(new)
    }

    pub fn restore(&mut self, key: Key, value: Value, saved: Saved) -> Answer {
        let Saved { priority, retries, due_in, delayed_by } = saved;
        let options = Options { priority, retries, ignore_capacity: true, ..Options::default() };
        let (is_new, at) = (!self.held.contains_key(&key), self.now + due_in.as_nanos());
        let added = self.accept(key, value, options, Source::Saved)?;
        if let Some(run) = &mut self.held_mut(key).run {
            run.added_again |= due_in.is_zero() && delayed_by != Some(DelayReason::Retry);
        }
        match delayed_by.filter(|_| is_new) {
            Some(DelayReason::Retry) => {
                let hold = self.settings.strict_backoff.then_some((Hold::Promise, at));
                let mut wait = Wait { hold, ..Wait::default() };
                wait.retry_at(at, Some(Cost::OneRetry));
                self.set_wait(key, wait);
            }
            Some(DelayReason::Postponed) => self.set_wait(key, Wait::postponed_to(at)),
            _ => self.merge(key, Ask::after(due_in)),
        }
        self.settle();
        Ok(added)
    }

    pub fn remove(&mut self, key: Key) -> bool {
        if !self.held.contains_key(&key) {
            return false;
        }
        self.waiting.cancel(key);
        self.undo_due(key);
        self.remove_value(key);
        let held = self.held_mut(key);
        held.priority = None;
        match &mut held.run {
            Some(run) => {
                (run.removed, run.disowned) = (true, true);
                (run.added_again, run.rescheduled) = (false, None);
            }
            None => self.release(key),
        }
        self.tickets.key_removed(key);
        self.totals.removed += 1;
        self.settle();
        true
    }

    pub fn cancel(&mut self, key: Key) -> bool {
        if let Some(run) = self.held.get_mut(&key).and_then(|held| held.run.as_mut()) {
            run.interrupted = true;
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

    pub(super) fn raise(&mut self, key: Key, priority: i32) {
        if self.held[&key].priority < Some(priority) {
            self.change_priority(key, priority);
        }
    }

    /// Refuses an add, or does all that it does apart from asking for a time.
    fn accept(&mut self, key: Key, value: Value, options: Options, source: Source) -> Answer {
        if self.is_closed() && source != Source::Handler {
            return Err(AddError::Closed(key));
        }
        let mut is_new_key = !self.held.contains_key(&key);
        if is_new_key {
            let needs_room = !options.ignore_capacity && source != Source::Handler;
            if needs_room && (self.is_full() || self.is_group_full(key)) {
                return Err(AddError::Full(key));
            }
            self.hold(key);
            self.take_off_failed_list(key);
        }
        let held = self.held_mut(key);
        if held.run.as_mut().is_some_and(|run| std::mem::take(&mut run.removed)) {
            (held.retries, is_new_key) = (0, true);
        }
        held.retries = held.retries.max(options.retries);
        self.add_value(key, value, source, is_new_key);
        self.raise(key, options.priority);
        if self.is_due(key) || self.waiting.of(key).is_some() {
            self.totals.merged += 1;
            Ok(Added::Merged)
        } else {
            self.totals.added += 1;
            Ok(Added::New)
        }
    }

    fn asked_by(&self, key: Key, options: Options) -> Ask {
        if options.rate_limited {
            let backoff = backoff(self.settings.backoff, self.held[&key].retries);
            return Ask::RateLimited(backoff.max(options.after.unwrap_or_default()));
        }
        let debounce = self.settings.debounce.filter(|_| !self.is_closed());
        options.after.map_or(Ask::Edit(debounce), Ask::after)
    }

    /// A key that is due needs nothing more, and a retry at a promised time serves every add.
    fn merge(&mut self, key: Key, ask: Ask) {
        let wait = self.waiting.of(key).unwrap_or_default();
        if !(self.is_due(key) || (wait.has_failed() && wait.is_promised())) {
            self.set_wait(key, self.with_ask(wait, ask));
        }
    }

    fn with_ask(&self, mut wait: Wait, ask: Ask) -> Wait {
        let after = |delay: Duration| -> Nanos { self.now + delay.as_nanos() };
        match ask {
            // What a handler adds after the drain is only kept for the report.
            Ask::Edit(_) if self.frozen_at.is_some() => wait.want_at(self.now),
            Ask::RateLimited(delay) if self.frozen_at.is_some() => wait.want_at(after(delay)),
            Ask::Timer(delay) => wait.want_at(after(delay)),
            Ask::RateLimited(delay) => {
                if !wait.has_failed() && wait.retry.is_none_or(|old| after(delay) < old.at) {
                    wait.retry_at(after(delay), None);
                }
            }
            Ask::Edit(debounce) => {
                let (quiet, max_wait) = debounce.unwrap_or_default();
                let latest = wait.edit.map_or(FOREVER, |old| old.latest).min(after(max_wait));
                wait.edit = Some(Edit { at: latest.min(after(quiet)), latest });
                wait.hold = wait.hold.filter(|&(_, end)| end > self.now);
            }
        }
        wait
    }

    fn change_priority(&mut self, key: Key, priority: i32) {
        let held = self.held_mut(key);
        let old = held.priority.replace(priority);
        if old != Some(priority) && held.ready_since.is_some() {
            self.ready.change_level(key, priority);
        }
    }
}
