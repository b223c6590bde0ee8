//! Whether an add is accepted, and what it does.

use std::borrow::Borrow;
use std::time::Duration;

use super::State;
use super::key::{GroupId, KeyData, KeyRef, NextRun, Phase, Status};
use super::ready::{Label, Move};
use super::schedule::{AtClose, DelayReason, Hold, RetryKind, Schedule};
use super::stage::Stage;
use super::store::{Entry, Id};
use super::tickets::TicketLatch;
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

/// What an add asks for.
#[derive(Clone, Copy)]
pub(crate) struct AddRequest {
    /// `None` is at once, or after the debounce if the queue has one. A retry or a postponement here is one
    /// that is being restored.
    pub delay: Option<(DelayReason, Duration)>,
    pub priority: i32,
    pub retries: u32,
    pub reschedule: bool,
    pub interrupt: bool,
    pub ignore_capacity: bool,
    /// Whether the key is older than an equal one that is held.
    pub is_restored: bool,
    /// Whether a closed queue has refused the key, and keeps it only to report it.
    pub was_refused: bool,
}

impl AddRequest {
    pub const PLAIN: Self = Self {
        delay: None,
        priority: 0,
        retries: 0,
        reschedule: false,
        interrupt: false,
        ignore_capacity: false,
        is_restored: false,
        was_refused: false,
    };

    fn asks_to_wait(&self) -> bool {
        // These two wait for a token of the retry rate, even with no delay.
        let needs_token = |reason| matches!(reason, DelayReason::RateLimit | DelayReason::Retry);
        self.delay.is_some_and(|(reason, delay)| needs_token(reason) || !delay.is_zero())
    }
}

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

    /// Whether an add can do without its own copy of a held key.
    pub fn may_keep_key(&self, id: Id) -> bool {
        !self.values.are_merged() && self.keys.phase(id) != Phase::Running(NextRun::Removed)
    }

    /// The retry count that an add of a held key finds. For a key that was removed, that is zero.
    pub fn retries(&self, id: Id) -> u32 {
        if self.keys.phase(id) == Phase::Running(NextRun::Removed) {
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
        if self.is_closed() && !request.was_refused && !by_worker() {
            return Err(Refusal::Closed);
        }
        let entry = match self.keys.find(hash, key) {
            Some(id) if self.keys.phase(id).is_held() => return Ok(Place::Held(id)),
            None if self.keys.len() == MAX_KEYS => return Err(Refusal::AtLimit),
            entry => entry,
        };
        let known = label.as_deref().and_then(|label| self.ready.find_group(label));
        let refusal = match known {
            Some(group) if self.ready.groups[group].is_full() => Some(Refusal::NoRoomIn(group)),
            _ => self.ready.is_full().then_some(Refusal::NoRoom),
        };
        let is_exempt = || self.capacity_lifts > 0 || request.ignore_capacity || by_worker();
        if let Some(refusal) = refusal.filter(|_| !is_exempt()) {
            return Err(refusal);
        }
        if !self.values.are_merged() {
            self.failed.remove_key(hash, key, &mut self.outbox);
        }
        let group = known.or_else(|| label.map(|label| self.ready.make_group(label)));
        Ok(Place::New { entry, group })
    }

    /// The second half of an add. Its only user code is that of `merge_with`.
    #[inline(always)]
    pub fn add(
        &mut self,
        hash: u32,
        key: K,
        place: Place,
        request: &AddRequest,
        now: &Now<'_>,
    ) -> (Id, Added)
    where
        K: Clone,
    {
        let (entry, group) = match place {
            Place::New { entry, group } => (entry, group),
            Place::Held(id) => {
                self.values.add(id, &mut self.keys[id], key, request.is_restored, &mut self.outbox);
                return (id, self.merge(id, request, now));
            }
        };
        // Most keys have nothing to wait for, and go straight to their lane.
        let is_plain = request.delay.is_none() && self.settings.debounce.0.is_zero();
        let is_ready = is_plain && entry.is_none() && !self.is_closed();
        let status = Status::new(if is_ready { Phase::Ready } else { Phase::NotHeld });
        let new = Entry { key, hash, status };
        let id = match entry {
            None => self.keys.insert(new),
            Some(id) => {
                self.outbox.drop_key(std::mem::replace(&mut self.keys[id], new).key);
                id
            }
        };
        let AddRequest { priority, retries, .. } = *request;
        if (priority, retries) != (0, 0) {
            self.keys.edit_data(id, |data| *data = KeyData { priority, retries });
        }
        group.into_iter().for_each(|group| self.keys.set_group(id, group));
        self.count_add(Added::New);
        if is_ready {
            let key = KeyRef { id, group, priority };
            self.move_key(key, (Phase::NotHeld, Phase::Ready), Move::default(), now);
        } else {
            self.ask(id, Phase::NotHeld, request, now);
        }
        (id, Added::New)
    }

    /// Adds a key that is held.
    #[inline]
    pub fn merge(&mut self, id: Id, request: &AddRequest, now: &Now<'_>) -> Added {
        let (phase, data) = (self.keys.phase(id), self.keys.data(id));
        let asks_more = request.reschedule
            || request.priority > data.priority
            || request.retries > data.retries;
        // Most such adds find the key ready, and change nothing.
        let added = if phase == Phase::Ready && !asks_more {
            Added::Merged
        } else {
            self.change_held(id, request, now)
        };
        self.count_add(added);
        added
    }

    #[inline(never)]
    fn change_held(&mut self, id: Id, request: &AddRequest, now: &Now<'_>) -> Added {
        let (phase, data, retries) = (self.keys.phase(id), self.keys.data(id), self.retries(id));
        let is_first = matches!(phase, Phase::Running(NextRun::NotAsked | NextRun::Removed));
        let mut sets_priority = request.priority > data.priority;
        if phase.is_running() {
            let note = self.runs.note(id, data);
            note.is_stale |= !request.asks_to_wait();
            sets_priority |= std::mem::take(&mut note.is_priority_open);
            if request.interrupt && !self.is_closed() {
                self.interrupt(id);
            }
        }
        if retries.max(request.retries) != data.retries {
            self.keys.edit_data(id, |data| data.retries = retries.max(request.retries));
        }
        if sets_priority {
            self.change_priority(id, request.priority, now);
        }
        if request.reschedule || !phase.is_due() {
            self.ask(id, phase, request, now);
        }
        if is_first { Added::New } else { Added::Merged }
    }

    #[inline]
    fn count_add(&mut self, added: Added) {
        self.unpaid_calls += 1;
        match added {
            Added::New => self.meter.stats.added += 1,
            Added::Merged => self.meter.stats.merged += 1,
        }
    }

    /// Asks for a run of a key, when the request says.
    fn ask(&mut self, id: Id, phase: Phase, request: &AddRequest, now: &Now<'_>) {
        if request.reschedule && phase.is_running() && !self.is_closed() {
            // A rate-limited add never overtakes a retry.
            let asked = self.with_request(Schedule::NONE, phase, request, now);
            self.runs.note(id, self.keys.data(id)).rescheduled =
                asked.retry.is_none().then(|| asked.wanted());
        }
        // A key that is due stays so unless it is asked to wait. A closed queue has promised to run it.
        let is_promised = self.is_closed() && self.timers.at_close(id) == Some(AtClose::Runs);
        if is_promised || (phase.is_due() && (!request.asks_to_wait() || self.is_closed())) {
            return;
        }
        let old = if request.reschedule { Schedule::NONE } else { self.timers.get(id) };
        if !old.is_firm_retry() {
            let schedule = self.with_request(old, phase, request, now);
            self.follow_schedule(id, schedule, phase.is_running(), Move::default(), now);
        }
    }

    fn with_request(
        &self,
        mut schedule: Schedule,
        phase: Phase,
        request: &AddRequest,
        now: &Now<'_>,
    ) -> Schedule {
        let (reason, delay) = request.delay.unwrap_or((DelayReason::Debounce, Duration::ZERO));
        let (now, (quiet, max_wait)) = (now.get(), self.settings.debounce);
        let at = now + delay;
        match reason {
            // The drain is over, or is not for this key. A timer keeps it for the report.
            _ if self.stage() > Stage::Draining || request.was_refused => schedule.add_timer(at),
            DelayReason::Debounce if !self.is_closed() => schedule.add(now, quiet, max_wait),
            DelayReason::RateLimit => schedule.add_retry(at, RetryKind::RateLimitedAdd),
            // What is restored into a held key must not hold back what that key has asked for.
            DelayReason::Retry if !phase.is_held() => {
                schedule.add_retry(at, RetryKind::Counted);
                if self.settings.strict_backoff {
                    (schedule.not_before, schedule.hold) = (at, Hold::Firm);
                }
            }
            DelayReason::Postponed if !phase.is_held() => schedule = Schedule::postponed_until(at),
            _ if delay.is_zero() => schedule.add(now, Duration::ZERO, Duration::ZERO),
            _ => schedule.add_timer(at),
        }
        schedule
    }

    /// A ticket for the work that has been asked for a held key, if it has any.
    pub fn track(&mut self, id: Id) -> Option<TicketLatch> {
        let is_stale = self.runs.read_note(id).is_some_and(|note| note.is_stale);
        match self.keys.phase(id) {
            Phase::Running(NextRun::Removed) => None,
            Phase::Running(NextRun::NotAsked | NextRun::Later) if !is_stale => {
                Some(self.tickets.for_current_run(self.keys.key_ref(id)))
            }
            _ => Some(self.track_next_run(id)),
        }
    }

    /// A ticket for a key that waits for a run, as one that has just been added does.
    pub fn track_next_run(&mut self, id: Id) -> TicketLatch {
        let ticket = self.tickets.for_next_run(self.keys.key_ref(id));
        self.refuse_ticket_if_too_late(id);
        ticket
    }

    /// Whether a producer may add a new key, if its group has room too.
    pub fn has_room(&self) -> bool {
        !self.ready.is_full() || self.capacity_lifts > 0
    }

    /// The next group after `last` that has room, and producers that wait for it.
    pub fn awaited_group_with_room(&self, last: GroupId) -> Option<GroupId> {
        self.ready.groups.awaited_with_room(last)
    }
}
