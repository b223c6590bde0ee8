//! Where a key is, and the steps from one place to the next that the rules are made of.

use super::ready::{Lanes, Ready};
use super::store::{Id, Table};
use super::{GroupId, RunId, State};
use crate::time::Now;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Phase {
    /// In its lane.
    Ready,
    /// In `schedule`.
    Delayed,
    /// In `schedule`, and only a `reschedule` changes its time: a postponement, a retry under
    /// `strict_backoff`, or the wait for a cooldown.
    Fixed,
    /// In `runs`.
    Running(NextRun),
    /// Not held. Only `cooldowns` remembers it.
    Cooling,
}

/// What has been asked for a key since its run began.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum NextRun {
    NotAsked,
    /// The key was removed, so it must not come back, whatever the verdict.
    Removed,
    /// Another run, whose requests are in `schedule`.
    Later,
    /// Another run, as soon as this one ends.
    Due,
}

/// Zero for most keys, so it is kept apart from their entries.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct KeyData {
    /// The priority of the key's next run.
    pub priority: i32,
    pub retries: u32,
}

impl<K> State<K> {
    pub(super) fn edit_data(&mut self, id: Id, edit: impl FnOnce(&mut KeyData)) {
        let mut data = self.data.value(id);
        edit(&mut data);
        self.data.set_sparsely(id, data);
    }

    pub(super) fn run_of(&self, id: Id) -> Option<RunId> {
        matches!(self.keys[id].phase, Phase::Running(_)).then(|| RunId(self.run_of[id]))
    }

    /// Makes a key ready, or its next run due if it is running. That settles all its requests.
    pub(super) fn make_due(&mut self, id: Id, now: &Now<'_>) {
        self.schedule.cancel(id);
        if let Phase::Running(next) = &mut self.keys[id].phase {
            debug_assert_eq!(*next, NextRun::Later);
            *next = NextRun::Due;
            self.meter.became_due(id, now);
            self.count_rerun(id, 1, now);
        } else if !self.wait_out_cooldown(id, now) {
            self.meter.became_due(id, now);
            self.enqueue(id, now);
        }
    }

    /// If a key that is due has run too lately, delays it, and returns true.
    pub(super) fn wait_out_cooldown(&mut self, id: Id, now: &Now<'_>) -> bool {
        let cooldown = self.cooldowns.get(id).filter(|_| !self.is_closed());
        let Some(end) = cooldown.map(|cooldown| cooldown.at).filter(|&end| end > now.get()) else {
            return false;
        };
        self.keys[id].phase = Phase::Fixed;
        self.schedule.set_cooldown(id, end);
        true
    }

    pub(super) fn enqueue(&mut self, id: Id, now: &Now<'_>) {
        debug_assert!(self.schedule.soonest(id).is_none(), "a ready key has no request");
        self.keys[id].phase = Phase::Ready;
        self.push(id, self.group_of(id), self.data.value(id).priority, now);
    }

    /// Puts a ready key at the end of its lane.
    pub(super) fn push(&mut self, id: Id, group: Option<GroupId>, priority: i32, now: &Now<'_>) {
        match group {
            None => self.ready.push(&mut self.lanes, id, priority, now),
            Some(group) => self.push_in_group(group, id, priority, now),
        }
    }

    /// Takes back a key's next run, whether due or not. The caller gives it a new one, or evicts it.
    pub(super) fn withdraw(&mut self, id: Id, now: &Now<'_>) {
        self.schedule.cancel(id);
        let was = self.keys[id].phase;
        self.keys[id].phase = match was {
            Phase::Running(_) => Phase::Running(NextRun::Later),
            _ => Phase::Delayed,
        };
        if was == Phase::Ready {
            let priority = self.data.value(id).priority;
            self.edit_lanes(id, now, |ready, lanes| ready.remove(lanes, id, priority));
        } else if was == Phase::Running(NextRun::Due) {
            self.count_rerun(id, -1, now);
        }
    }

    pub(super) fn count_rerun(&mut self, id: Id, change: i8, now: &Now<'_>) {
        self.reruns_due = self.reruns_due.wrapping_add_signed(change.into());
        if let Some(group) = self.group_of(id) {
            let reruns = &mut self.groups[group].reruns_due;
            *reruns = reruns.wrapping_add_signed(change.into());
            self.update_group(group, now);
        }
    }

    /// Changes the lanes that a key belongs to: its group's, or the queue's.
    pub(super) fn edit_lanes(
        &mut self,
        id: Id,
        now: &Now<'_>,
        edit: impl FnOnce(&mut Ready, &mut Lanes),
    ) {
        let group = self.group_of(id);
        let lanes = group.map_or(&mut self.lanes, |group| &mut self.groups[group].lanes);
        edit(&mut self.ready, lanes);
        if let Some(group) = group {
            self.update_group(group, now);
        }
    }

    /// Stops holding a key that is not ready or running, and has no request.
    pub(super) fn evict(&mut self, id: Id, group: Option<GroupId>, now: &Now<'_>) {
        debug_assert!(self.schedule.soonest(id).is_none() && !self.tickets.contains_key(&id));
        if let Some(group) = group {
            self.leave_group(group, now);
        }
        if self.settings.cooldown.is_some() && self.cooldowns.get(id).is_some() {
            self.keys[id].phase = Phase::Cooling;
            self.cooling += 1;
        } else {
            self.forget(id);
        }
        self.close_if_finished(now);
    }

    /// Takes a key out of the table. Other keys may have new ids afterwards.
    pub(super) fn forget(&mut self, id: Id) {
        let key = self.keys.remove(id);
        self.outbox.drop_key(key);
        if self.keys.needs_compacting() {
            self.compact_a_little();
        }
    }

    /// Gives memory back after a burst, by moving the keys that are left to the lowest ids.
    fn compact_a_little(&mut self) {
        for _ in 0..Table::<K, Phase>::STEPS_PER_REMOVAL {
            if !self.keys.needs_compacting() {
                break;
            }
            if let Some((from, to)) = self.keys.compact_step() {
                self.renumber(from, to);
            }
        }
        let end = self.keys.end();
        self.data.truncate(end);
        self.run_of.truncate(end);
        self.ready.truncate(end);
        self.schedule.truncate(end);
        self.cooldowns.truncate(end);
        self.groups.of_key.truncate(end);
        self.meter.truncate(end);
    }

    /// Tells everything that refers to a key that the table has moved it.
    fn renumber(&mut self, from: Id, to: Id) {
        self.data.renumber(from, to);
        self.groups.of_key.renumber(from, to);
        self.meter.renumber(from, to);
        self.cooldowns.renumber(from, to);
        if let Some(tickets) = self.tickets.remove(&from) {
            self.tickets.insert(to, tickets);
        }
        match self.keys[to].phase {
            Phase::Ready => {
                let group = self.group_of(to);
                let lanes = group.map_or(&mut self.lanes, |group| &mut self.groups[group].lanes);
                self.ready.renumber(lanes, from, to, self.data.value(to).priority);
            }
            Phase::Running(_) => {
                self.run_of.renumber(from, to);
                self.runs[self.run_of[to]].id = to;
                self.schedule.renumber(from, to);
            }
            Phase::Delayed | Phase::Fixed => self.schedule.renumber(from, to),
            Phase::Cooling => {}
        }
    }
}
