//! Adding a key, and merging an add into a key that is held.

use std::time::Duration;

use super::ready::Lane;
use super::table::Entry;
use super::{Group, Id, Phase, Sequel, State};
use crate::limits::MAX_KEYS;
use crate::time::Time;

/// What an accepted add did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Added {
    /// No run of the key was waiting. The key may have been running.
    New,
    /// A run of the key was already waiting, and serves this add too.
    Merged,
}

#[derive(Clone, Copy)]
pub(crate) struct Request {
    pub when: When,
    pub priority: i32,
    pub retries: u32,
    pub reschedule: bool,
}

#[derive(Clone, Copy)]
pub(crate) enum When {
    /// At once, or after the debounce if the queue has one.
    Soon,
    After(Duration),
    /// After this delay, and once the retry rate allows.
    RateLimited(Duration),
}

impl When {
    /// Whether the caller asked for a wait.
    fn is_delay(self) -> bool {
        !matches!(self, Self::Soon | Self::After(Duration::ZERO))
    }
}

impl<K> State<K> {
    /// Whether a new key fits the capacity.
    pub fn has_room(&self) -> bool {
        self.len() < self.capacity
    }

    /// Whether a new key cannot be held even if it ignores the capacity.
    pub fn is_at_limit(&self) -> bool {
        self.len() == MAX_KEYS
    }

    pub fn retries(&self, id: Id) -> u32 {
        self.keys[id].retries
    }

    /// The group that a new key with this label joins.
    pub fn resolve(&self, label: &Group) -> Group {
        self.groups.resolve(label)
    }

    /// Adds a key that is not held.
    #[inline]
    pub fn insert(
        &mut self,
        key: K,
        hash: u32,
        group: Option<Group>,
        request: &Request,
        now: impl Fn() -> Time,
    ) {
        let Request { priority, retries, .. } = *request;
        let id = self.keys.insert(Entry { key, hash, retries, priority, phase: Phase::Delayed });
        if let Some(group) = group {
            self.groups.join(id, group);
        }
        self.meter.stats.added += 1;
        if self.is_immediate(request.when) {
            self.meter.became_due(id, now);
            self.enqueue(id);
        } else {
            self.delay(id, request.when, now());
        }
    }

    /// Adds a key that is held.
    #[inline]
    pub fn merge(&mut self, id: Id, request: &Request, now: impl Fn() -> Time) -> Added {
        let entry = &mut self.keys[id];
        if request.retries > entry.retries {
            entry.retries = request.retries;
        }
        let added = if let Phase::Running(Sequel::Nothing | Sequel::Removed) = entry.phase {
            entry.phase = Phase::Running(Sequel::Later);
            entry.priority = request.priority;
            self.meter.stats.added += 1;
            Added::New
        } else {
            if request.priority > entry.priority {
                self.raise(id, request.priority);
            }
            self.meter.stats.merged += 1;
            Added::Merged
        };

        let (already_due, absorbs) = match self.keys[id].phase {
            Phase::Ready | Phase::Running(Sequel::Due) => (true, true),
            Phase::Postponed => (false, true),
            Phase::Delayed | Phase::Running(_) => (false, false),
        };
        // A closed queue has promised to run what is due.
        let may_withdraw = !already_due || (request.when.is_delay() && !self.is_closed());
        if request.reschedule && may_withdraw {
            self.withdraw(id);
        } else if absorbs {
            return added;
        }
        if self.is_immediate(request.when) {
            self.make_due(id, now);
        } else {
            self.delay(id, request.when, now());
        }
        added
    }

    fn raise(&mut self, id: Id, priority: i32) {
        if self.keys[id].phase == Phase::Ready {
            let lane = self.lane(id);
            self.ready.change_lane(id, lane, Lane { priority, ..lane });
        }
        self.keys[id].priority = priority;
    }

    /// Whether a request is due without a look at the clock.
    #[inline]
    fn is_immediate(&self, when: When) -> bool {
        let debounced = matches!(when, When::Soon) && self.debounce.is_some();
        !(when.is_delay() || debounced || self.is_closed())
    }

    fn delay(&mut self, id: Id, when: When, now: Time) {
        match (when, self.debounce) {
            (When::Soon, Some(debounce)) if !self.is_closed() => {
                self.schedule.set_debounce(id, now, debounce);
            }
            (When::Soon, _) => self.schedule.set_timer(id, now),
            (When::After(delay), _) => self.schedule.set_timer(id, now + delay),
            (When::RateLimited(delay), _) => {
                self.schedule.set_rate_limited(id, now + delay);
                self.expire_if_zero(delay, now);
            }
        }
    }
}
