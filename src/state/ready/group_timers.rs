//! When groups have to be looked at again. A group has one such timer at most.

use std::collections::BTreeSet;

use crate::state::key::GroupId;
use crate::time::Time;

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Timer {
    pub at: Time,
    pub urgency: Urgency,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Urgency {
    /// Keys wait for it.
    Prompt,
    /// It only gives the group's memory back.
    Sweep,
}

/// Where a group keeps its timer and that timer's serial, so that the timer can be found again.
#[derive(Default)]
pub(super) struct TimerSlot(Option<(Timer, u64)>);

#[derive(Default)]
pub(crate) struct GroupTimers {
    /// One set for each [`Urgency`], by time and then by serial.
    sets: [BTreeSet<(Time, u64, GroupId)>; 2],
    serial: u64,
}

impl GroupTimers {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.sets.iter().all(BTreeSet::is_empty)
    }

    pub fn next(&self, urgency: Urgency) -> Option<(Time, GroupId)> {
        self.sets[urgency as usize].first().map(|&(at, _, id)| (at, id))
    }

    /// The groups that have a timer: first those with keys, soonest first.
    pub fn groups(&self) -> impl Iterator<Item = GroupId> {
        self.sets.iter().flatten().map(|&(_, _, id)| id)
    }

    pub(super) fn set(&mut self, id: GroupId, slot: &mut TimerSlot, wanted: Option<Timer>) {
        if slot.0.map(|(timer, _)| timer) == wanted {
            return;
        }
        if let Some((old, serial)) = slot.0.take() {
            self.sets[old.urgency as usize].remove(&(old.at, serial, id));
        }
        if let Some(new) = wanted {
            self.serial += 1;
            slot.0 = Some((new, self.serial));
            self.sets[new.urgency as usize].insert((new.at, self.serial, id));
        }
    }
}
