//! Whether an add is accepted, and carrying it out.

use std::borrow::Borrow;
use std::time::Duration;

use super::State;
use super::keys::{GroupId, KeyData};
use super::phase::{NextRun, Phase};
use super::ready::Label;
use super::rules::{AddFacts, AddRequest, Added, DelayReason, plan_add};
use super::runs::RunId;
use super::store::{Entry, Id};
use super::tickets::TicketLatch;
use super::transition::{Cause, PhaseCell};
use crate::time::{Now, Time};
use crate::util::limits::{KEYS_PER_LOCK, MAX_KEYS};

/// Where an accepted add goes.
#[derive(Clone, Copy)]
pub(crate) enum Place {
    Held(Id),
    /// A key that is not held. It still has an `entry` if it has a cooldown.
    New {
        entry: Option<Id>,
        group: Option<GroupId>,
    },
}

pub(crate) enum Refusal {
    Closed,
    /// The queue is at its capacity, so the add may wait.
    NoRoom,
    /// The key's group is.
    NoRoomIn(GroupId),
    /// The queue has as many keys as any can.
    AtLimit,
}

impl<K> State<K> {
    /// The id of a held key. This calls its `Eq`.
    pub fn find<Q: Eq + ?Sized>(&self, hash: u32, key: &Q) -> Option<Id>
    where
        K: Borrow<Q>,
    {
        self.keys.find(hash, key).filter(|&id| self.keys.phase(id).is_held())
    }

    /// The retry count that an add of a held key finds. For a key that was cancelled, that is zero.
    pub fn retries(&self, id: Id) -> u32 {
        let is_removed = self.keys.phase(id) == Phase::Running(NextRun::Removed);
        if is_removed && self.runs[self.runs.of_key(id)].is_cancelled {
            0
        } else {
            self.keys.data(id).retries
        }
    }

    /// The first half of an add, which calls the `Eq` of the key and of its group. If the add is
    /// accepted, the caller must go on to [`add`](Self::add).
    ///
    /// An add `by_worker` is accepted after a close, so that a handler's fan-out is not lost. It
    /// does not wait for room either, since only workers make room.
    #[inline(always)]
    pub fn admit(
        &mut self,
        hash: u32,
        key: &K,
        label: Option<&mut (dyn Label + 'static)>,
        request: &AddRequest,
        by_worker: impl Fn() -> bool,
    ) -> Result<Place, Refusal>
    where
        K: Eq,
    {
        if self.is_closed() && !by_worker() {
            return Err(Refusal::Closed);
        }
        let entry = match self.keys.find(hash, key) {
            Some(id) if self.keys.phase(id).is_held() => return Ok(Place::Held(id)),
            None if self.keys.len() == MAX_KEYS => return Err(Refusal::AtLimit),
            entry => entry,
        };
        let known = label.as_deref().and_then(|label| self.ready.find_group(label));
        let refusal = match known {
            Some(group) if self.ready.groups()[group].is_full() => Some(Refusal::NoRoomIn(group)),
            _ => self.ready.is_full().then_some(Refusal::NoRoom),
        };
        let is_exempt = || self.is_capacity_lifted() || request.ignore_capacity || by_worker();
        if let Some(refusal) = refusal.filter(|_| !is_exempt()) {
            return Err(refusal);
        }
        let group = known.or_else(|| label.map(|label| self.ready.make_group(label)));
        Ok(Place::New { entry, group })
    }

    /// The second half of an add, which calls no user code.
    #[inline(always)]
    pub fn add(
        &mut self,
        hash: u32,
        key: K,
        place: Place,
        request: &AddRequest,
        now: &Now<'_>,
    ) -> (Id, Added) {
        let (entry, group) = match place {
            Place::New { entry, group } => (entry, group),
            Place::Held(id) => {
                self.outbox.drop_key(key);
                return (id, self.merge(id, request, now));
            }
        };
        let id = match entry {
            None => self.keys.insert(Entry { key, hash, phase: PhaseCell::default() }),
            Some(id) => {
                self.outbox.drop_key(std::mem::replace(&mut self.keys[id].key, key));
                id
            }
        };
        self.keys.set_data(id, KeyData { priority: request.priority, retries: request.retries });
        if let Some(group) = group {
            self.keys.set_group(id, group);
        }
        self.keys.set_streak_joined(id, self.ready.streak(group).id);
        self.ask(id, Phase::NotHeld, request, Added::New, now);
        (id, Added::New)
    }

    /// Adds a key that is held.
    pub fn merge(&mut self, id: Id, request: &AddRequest, now: &Now<'_>) -> Added {
        let phase = self.keys.phase(id);
        let is_first = matches!(phase, Phase::Running(NextRun::NotAsked | NextRun::Removed));
        let retries = self.retries(id).max(request.retries);
        self.keys.edit_data(id, |data| data.retries = retries);
        // The first add during a run brings its own priority, which may be lower than the run's. It can
        // only raise one that `set_priority` chose.
        let sets_priority = is_first && !self.runs[self.runs.of_key(id)].has_chosen_priority;
        if sets_priority || request.priority > self.keys.data(id).priority {
            self.change_priority(id, request.priority, now);
        }
        if phase.is_running() {
            self.tell_run(self.runs.of_key(id), request, now);
        }
        let added = if is_first { Added::New } else { Added::Merged };
        self.ask(id, phase, request, added, now);
        added
    }

    /// Asks for a run of a key, when the request says.
    #[inline(always)]
    fn ask(&mut self, id: Id, phase: Phase, request: &AddRequest, added: Added, now: &Now<'_>) {
        let facts = AddFacts {
            phase,
            is_due: self.counts_as_due(id, phase),
            is_closed: self.is_closed(),
            strict_backoff: self.settings.strict_backoff,
            debounce: self.settings.debounce.map(|debounce| debounce.quiet),
        };
        let plan = plan_add(request, &facts);
        self.carry_out(id, phase, plan, Cause::Add(added), now);
        if plan.has_zero_delay() {
            self.expire(KEYS_PER_LOCK, now);
        }
    }

    /// A ticket for the work that has been asked for a held key, if it has any.
    pub fn track(&mut self, id: Id) -> Option<TicketLatch> {
        match self.keys.phase(id) {
            Phase::Running(NextRun::Removed) => None,
            Phase::Running(NextRun::NotAsked | NextRun::Later)
                if !self.runs[self.runs.of_key(id)].is_stale =>
            {
                Some(self.tickets.for_current_run(self.keys.key_ref(id)))
            }
            _ => Some(self.track_next_run(id)),
        }
    }

    /// A ticket for a key that waits for a run, as one that has just been added does.
    pub fn track_next_run(&mut self, id: Id) -> TicketLatch {
        let ticket = self.tickets.for_next_run(self.keys.key_ref(id));
        self.close_tickets_of(id);
        ticket
    }

    /// Whether a producer may add a new key, if its group has room too.
    pub fn has_room(&self) -> bool {
        !self.ready.is_full() || self.is_capacity_lifted()
    }

    /// The next group after `last` that has room, and producers that wait for it.
    pub fn awaited_group_with_room(&self, last: GroupId) -> Option<GroupId> {
        self.ready.groups().awaited_with_room(last)
    }

    pub fn is_capacity_lifted(&self) -> bool {
        self.capacity_lifts > 0
    }

    /// Lets every add ignore the capacity, until [`lower_capacity`](Self::lower_capacity).
    pub fn lift_capacity(&mut self) {
        self.capacity_lifts += 1;
    }

    pub fn lower_capacity(&mut self) {
        self.capacity_lifts -= 1;
    }

    /// What an add does to the run that its key has.
    fn tell_run(&mut self, run: RunId, request: &AddRequest, now: &Now<'_>) {
        self.runs[run].is_stale |= !request.asks_to_wait();
        if self.is_closed() {
            return;
        }
        if request.interrupt {
            self.interrupt(run);
        }
        // Only a reschedule may hasten a strict retry. Its time is kept apart, because a plain add
        // may settle its request before the run ends.
        if request.reschedule && self.settings.strict_backoff {
            self.runs[run].rescheduled = self.time_asked_by(request, now).map(Box::new);
        }
    }

    /// `None` for a rate-limited add, which never overtakes a retry.
    fn time_asked_by(&self, request: &AddRequest, now: &Now<'_>) -> Option<Time> {
        let delay = match request.delay {
            None => self.settings.debounce.map_or(Duration::ZERO, |debounce| debounce.quiet),
            Some((DelayReason::RateLimit, _)) => return None,
            Some((_, delay)) => delay,
        };
        Some(now.get() + delay)
    }
}
