//! Changing one held key, one group, or the pause of the whole queue.

use std::time::Duration;

use super::State;
use super::key::{GroupId, NextRun, Phase};
use super::limits::GroupLimits;
use super::ready::{Gate, Group, Label, Move, Order, StoredLabel};
use super::runs::RunId;
use super::store::Id;
use crate::failure::TicketError;
use crate::time::Now;

impl<K> State<K> {
    /// Forgets a waiting key, or marks a running one not to come back.
    pub fn remove(&mut self, id: Id, now: &Now<'_>) {
        let (key, phase) = (self.keys.key_ref(id), self.keys.phase(id));
        self.meter.stats.removed += 1;
        self.timers.cancel(id);
        self.tickets.refuse_waiting(key, TicketError::Removed, |ticket| self.outbox.wake(ticket));
        if phase.is_running() {
            let note = self.runs.note(id, self.keys.data(id));
            (note.was_removed, note.is_priority_open, note.is_stale) = (true, true, false);
            self.values.remove(id, &mut self.outbox);
            self.set_phase(id, Phase::Running(NextRun::Removed), Move::default(), now);
        } else {
            self.keys.clear_history(id);
            self.leave(key, phase, Move::default(), now);
        }
    }

    /// Removes a key, and tells its run to stop if it has one.
    pub fn cancel(&mut self, id: Id, now: &Now<'_>) {
        if self.keys.phase(id).is_running() {
            self.interrupt(id);
        }
        self.remove(id, now);
    }

    pub(super) fn interrupt(&mut self, id: Id) {
        if !std::mem::replace(&mut self.runs.note(id, self.keys.data(id)).is_interrupted, true) {
            self.runs.interruptions += 1;
            self.outbox.cleanup().interrupted.push(self.runs.of_key(id));
        }
    }

    /// How many runs have ever been interrupted.
    pub fn interruptions(&self) -> u64 {
        self.runs.interruptions
    }

    pub fn is_interrupted(&self, run: RunId) -> bool {
        self.runs.read_note(self.runs.key_of(run)).is_some_and(|note| note.is_interrupted)
    }

    pub fn set_priority(&mut self, id: Id, priority: i32, now: &Now<'_>) {
        if self.keys.phase(id).is_running() {
            let note = self.runs.note(id, self.keys.data(id));
            (note.chosen_priority, note.is_priority_open) = (Some(priority), false);
        }
        self.change_priority(id, priority, now);
    }

    /// Sets the priority of a key's next run.
    pub(super) fn change_priority(&mut self, id: Id, priority: i32, now: &Now<'_>) {
        let key = self.keys.key_ref(id);
        self.keys.edit_data(id, |data| data.priority = priority);
        if priority != key.priority && self.keys.phase(id) == Phase::Ready {
            let event = self.ready.change_lane(key, priority, now);
            event.into_iter().for_each(|event| self.follow_group(event, now));
        }
    }

    /// This calls `matches`, which is user code.
    pub fn find_group(&self, hash: u32, matches: impl Fn(&StoredLabel) -> bool) -> Option<GroupId> {
        self.ready.groups.find(hash, matches)
    }

    /// A group that need not be known yet, which the caller goes on to change. This calls its `Eq`.
    pub fn group_to_change(&mut self, label: &mut dyn Label) -> GroupId {
        self.unpaid_calls += 1;
        self.ready.find_group(label).unwrap_or_else(|| self.ready.make_group(label))
    }

    pub fn set_limits(&mut self, group: GroupId, limits: GroupLimits, now: &Now<'_>) {
        let event = self.ready.set_limits(group, limits, now);
        event.into_iter().for_each(|event| self.follow_group(event, now));
    }

    /// A group knows of its sleeping producers, so that it keeps its id and says when it has room.
    pub fn count_waiting_producers(&mut self, group: GroupId, more: i32, now: &Now<'_>) {
        self.change_group(group, now, |group, _| {
            *group.waiting_producers() = group.waiting_producers().wrapping_add_signed(more);
        });
    }

    pub fn is_paused(&self) -> bool {
        self.ready.gate.is_paused()
    }

    /// Pauses a group, or else the whole queue: for so long, or until it is resumed.
    pub fn pause(&mut self, group: Option<GroupId>, time: Option<Duration>, now: &Now<'_>) {
        self.change_gate(group, now, |gate| gate.pause(time, now.get()));
    }

    pub fn resume(&mut self, group: Option<GroupId>, now: &Now<'_>) {
        if !self.is_closed() {
            self.change_gate(group, now, Gate::resume);
        }
    }

    pub(super) fn change_group(
        &mut self,
        group: GroupId,
        now: &Now<'_>,
        change: impl FnOnce(&mut Group, &mut Order),
    ) {
        let event = self.ready.change_group(group, now, change);
        event.into_iter().for_each(|event| self.follow_group(event, now));
    }

    /// Changes the gate of a group, or else of the whole queue.
    pub(super) fn change_gate(
        &mut self,
        group: Option<GroupId>,
        now: &Now<'_>,
        change: impl FnOnce(&mut Gate),
    ) {
        let was_paused_for_good = self.is_paused_for_good(group);
        let event = self.ready.change_gate(group, now, change);
        event.into_iter().for_each(|event| self.follow_group(event, now));
        if self.is_paused_for_good(group) && !was_paused_for_good {
            self.refuse_late_tickets(group);
        }
    }
}
