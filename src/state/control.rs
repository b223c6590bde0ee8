//! Changing one held key: removing it, interrupting its run, and setting its priority.

use super::phase::{NextRun, Phase};
use super::store::Id;
use super::{RunId, State};
use crate::time::Now;

impl<K> State<K> {
    /// Forgets a waiting key, or marks a running one not to come back.
    pub fn remove(&mut self, id: Id, now: &Now<'_>) {
        self.meter.stats.removed += 1;
        self.withdraw(id, now);
        self.tell_tickets_of_removal(id);
        let Some(run) = self.run_of(id) else { return self.evict(id, self.group_of(id), now) };
        self.keys[id].phase = Phase::Running(NextRun::Removed);
        self.runs[run.0].has_chosen_priority = false;
        self.rescheduled.remove(&run);
    }

    /// Tells the key's run to stop, if it has one.
    pub fn interrupt(&mut self, id: Id) {
        let Some(run) = self.run_of(id).filter(|&run| !self.is_interrupted(run)) else { return };
        self.runs[run.0].is_interrupted = true;
        self.meter.counts.interrupted += 1;
        self.outbox.interrupted.push(run);
        self.outbox.has_news = true;
    }

    /// How many runs have ever been interrupted.
    pub fn interruptions(&self) -> u64 {
        self.meter.counts.interrupted
    }

    pub fn is_interrupted(&self, run: RunId) -> bool {
        self.runs[run.0].is_interrupted
    }

    pub fn set_priority(&mut self, id: Id, priority: i32, now: &Now<'_>) {
        if let Some(run) = self.run_of(id) {
            let run = &mut self.runs[run.0];
            (run.retry_priority, run.has_chosen_priority) = (priority, true);
        }
        self.change_priority(id, priority, now);
    }

    /// Sets the priority of a key's next run.
    pub(super) fn change_priority(&mut self, id: Id, priority: i32, now: &Now<'_>) {
        let old = self.data.value(id).priority;
        self.edit_data(id, |data| data.priority = priority);
        if priority != old && self.keys[id].phase == Phase::Ready {
            self.edit_lanes(id, now, |ready, lanes| ready.change_lane(lanes, id, old, priority));
        }
    }
}
