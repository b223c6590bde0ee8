//! Whether an add is accepted, and what it does to a new key or to one that is held.

use std::borrow::Borrow;
use std::time::Duration;

use super::phase::{KeyData, NextRun, Phase};
use super::store::{Entry, Id};
use super::{GroupId, State};
use crate::time::Now;
use crate::util::limits::MAX_KEYS;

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
    pub interrupt: bool,
    pub ignore_capacity: bool,
    pub wants_ticket: bool,
}

impl Request {
    pub const PLAIN: Self = Self {
        when: When::Soon,
        priority: 0,
        retries: 0,
        reschedule: false,
        interrupt: false,
        ignore_capacity: false,
        wants_ticket: false,
    };
}

#[derive(Clone, Copy)]
pub(crate) enum When {
    /// At once, or after the debounce if the queue has one.
    Soon,
    After(Duration),
    /// After this delay, and once the retry rate allows.
    RateLimited(Duration),
    /// A retry that is being restored.
    Retry(Duration),
    /// A postponement that is being restored.
    Postponed(Duration),
}

impl When {
    /// Whether the caller asked for a wait.
    fn is_delay(self) -> bool {
        !matches!(self, Self::Soon | Self::After(Duration::ZERO) | Self::Postponed(Duration::ZERO))
    }
}

/// Where an accepted add goes.
#[derive(Clone, Copy)]
pub(crate) enum Place {
    Held(Id),
    /// A new key that still has an entry, for its cooldown.
    Cooling(Id),
    New,
}

pub(crate) enum Refusal {
    Closed,
    /// The queue is at its capacity, so the add may wait.
    NoRoom,
    /// The queue has as many keys as any can.
    AtLimit,
}

impl<K> State<K> {
    /// The id of a held key. This calls its `Eq`.
    pub fn find<Q: Eq + ?Sized>(&self, hash: u32, key: &Q) -> Option<Id>
    where
        K: Borrow<Q>,
    {
        self.keys.find(hash, key).filter(|&id| self.keys[id].phase != Phase::Cooling)
    }

    pub fn retries(&self, id: Id) -> u32 {
        self.data.value(id).retries
    }

    /// Decides whether an add is accepted. This calls the key's `Eq`, and changes nothing.
    ///
    /// An add `by_worker` is accepted after a close, so that a handler's fan-out is not lost. It
    /// does not wait for room either, since only workers make room.
    pub fn admit<Q: Eq + ?Sized>(
        &self,
        hash: u32,
        key: &Q,
        request: &Request,
        by_worker: impl Fn() -> bool,
    ) -> Result<Place, Refusal>
    where
        K: Borrow<Q>,
    {
        if self.is_closed() && !by_worker() {
            return Err(Refusal::Closed);
        }
        match self.keys.find(hash, key) {
            Some(id) if self.keys[id].phase != Phase::Cooling => Ok(Place::Held(id)),
            None if self.keys.len() == MAX_KEYS => Err(Refusal::AtLimit),
            id if self.has_room() || request.ignore_capacity || by_worker() => {
                Ok(id.map_or(Place::New, Place::Cooling))
            }
            _ => Err(Refusal::NoRoom),
        }
    }

    /// Whether any producer may add a new key.
    pub fn has_room(&self) -> bool {
        self.len() < self.capacity || self.capacity_lifts > 0
    }

    /// Lets every add ignore the capacity, until [`lower_capacity`](Self::lower_capacity).
    pub fn lift_capacity(&mut self) {
        self.capacity_lifts += 1;
    }

    pub fn lower_capacity(&mut self) {
        self.capacity_lifts -= 1;
    }

    /// Adds a key that [`admit`](Self::admit) found to be new.
    pub fn insert(
        &mut self,
        (key, hash): (K, u32),
        cooling: Option<Id>,
        group: Option<GroupId>,
        request: &Request,
        now: &Now<'_>,
    ) -> Id {
        let is_ready = cooling.is_none() && self.is_immediate(request.when);
        let phase = if is_ready { Phase::Ready } else { Phase::Delayed };
        let id = match cooling {
            None => self.keys.insert(Entry { key, hash, phase }),
            Some(id) => {
                let old = std::mem::replace(&mut self.keys[id].key, key);
                self.keys[id].phase = phase;
                self.outbox.drop_key(old);
                self.cooling -= 1;
                id
            }
        };
        let Request { priority, retries, .. } = *request;
        self.data.set_sparsely(id, KeyData { priority, retries });
        if let Some(group) = group {
            self.groups.of_key.set(id, group);
            self.groups[group].keys += 1;
        }
        self.meter.stats.added += 1;
        if is_ready {
            self.meter.became_due(id, now);
            self.push(id, group, priority, now);
        } else {
            self.update_group_of(id, now);
            self.ask(id, request.when, now);
        }
        id
    }

    /// Adds a key that is held.
    pub fn merge(&mut self, id: Id, request: &Request, now: &Now<'_>) -> Added {
        if request.retries > self.retries(id) {
            self.edit_data(id, |data| data.retries = request.retries);
        }
        let phase = self.keys[id].phase;
        let added = if let Phase::Running(NextRun::NotAsked | NextRun::Removed) = phase {
            // The first add during a run brings its own priority, which may be lower than the run's.
            // It can only raise one that `set_priority` chose.
            if !self.runs[self.run_of[id]].has_chosen_priority {
                self.edit_data(id, |data| data.priority = request.priority);
            }
            self.keys[id].phase = Phase::Running(NextRun::Later);
            self.meter.stats.added += 1;
            Added::New
        } else {
            self.meter.stats.merged += 1;
            Added::Merged
        };
        if request.priority > self.data.value(id).priority {
            self.change_priority(id, request.priority, now);
        }
        if request.interrupt && !self.is_closed() {
            self.interrupt(id);
        }

        let is_due = matches!(phase, Phase::Ready | Phase::Running(NextRun::Due));
        if request.reschedule {
            self.note_reschedule(id, request.when, now);
        }
        // A key that is due stays so unless it is asked to wait. A closed queue has promised to run it.
        let may_withdraw = !is_due || (request.when.is_delay() && !self.is_closed());
        if request.reschedule && may_withdraw {
            self.withdraw(id, now);
        } else if is_due || phase == Phase::Fixed {
            return added;
        }
        let when = match request.when {
            // What is restored into a held key must not hold back the requests that it has.
            When::Retry(delay) | When::Postponed(delay) => When::After(delay),
            when => when,
        };
        self.ask(id, when, now);
        added
    }

    /// Remembers when a reschedule during a run wants the key, since only that may hasten a strict
    /// retry. The request itself may be settled by a plain add before the run ends.
    fn note_reschedule(&mut self, id: Id, when: When, now: &Now<'_>) {
        let applies = self.settings.strict_backoff && !self.is_closed();
        let Some(run) = self.run_of(id).filter(|_| applies) else { return };
        let quiet = self.settings.debounce.map_or(Duration::ZERO, |debounce| debounce.quiet);
        match when {
            When::Soon => self.rescheduled.insert(run, now.get() + quiet),
            When::After(delay) => self.rescheduled.insert(run, now.get() + delay),
            // A rate-limited add never overtakes a retry.
            _ => self.rescheduled.remove(&run),
        };
    }

    /// Whether a request is due without a look at the clock.
    fn is_immediate(&self, when: When) -> bool {
        let is_debounced = matches!(when, When::Soon) && self.settings.debounce.is_some();
        !(when.is_delay() || is_debounced || self.is_closed())
    }

    /// Asks for a run of a key that is not due.
    fn ask(&mut self, id: Id, when: When, now: &Now<'_>) {
        if self.is_immediate(when) {
            return self.make_due(id, now);
        }
        match (when, self.settings.debounce) {
            (When::Soon, Some(debounce)) if !self.is_closed() => {
                self.schedule.set_debounce(id, now.get(), debounce);
            }
            (When::Soon, _) => self.schedule.set_timer(id, now.get()),
            (When::After(delay), _) => self.schedule.set_timer(id, now.get() + delay),
            (When::Postponed(delay), _) => self.postpone(id, now.get() + delay),
            (When::RateLimited(delay), _) => {
                self.schedule.set_rate_limited(id, now.get() + delay);
                self.expire_if_zero(delay, now);
            }
            (When::Retry(delay), _) => {
                self.retry(id, now.get() + delay);
                self.expire_if_zero(delay, now);
            }
        }
    }
}
