//! Changing one held key, one group, or the pause of the whole queue.

use super::State;
use super::keys::GroupId;
use super::phase::Phase;
use super::ready::{GateChange, GroupChange, Label, StoredLabel};
use super::rules::Plan;
use super::runs::RunId;
use super::store::Id;
use super::transition::Cause;
use crate::time::{Now, Time};

impl<K> State<K> {
    /// Forgets a waiting key, or marks a running one not to come back.
    pub fn remove(&mut self, id: Id, now: &Now<'_>) {
        if let Some(run) = self.run_of(id) {
            let record = &mut self.runs[run];
            (record.has_chosen_priority, record.is_stale, record.rescheduled) =
                (false, false, None);
        }
        self.apply(id, Plan::Leave, Cause::Remove, now);
    }

    /// Removes a key, and tells its run to stop if it has one.
    pub fn cancel(&mut self, id: Id, now: &Now<'_>) {
        if let Some(run) = self.run_of(id) {
            self.runs[run].is_cancelled = true;
            self.interrupt(run);
        }
        self.remove(id, now);
    }

    pub(super) fn interrupt(&mut self, run: RunId) {
        if self.runs.interrupt(run) {
            self.outbox.interrupted.push(run);
        }
    }

    /// How many runs have ever been interrupted.
    pub fn interruptions(&self) -> u64 {
        self.runs.interruptions()
    }

    pub fn is_interrupted(&self, run: RunId) -> bool {
        self.runs[run].is_interrupted
    }

    pub fn set_priority(&mut self, id: Id, priority: i32, now: &Now<'_>) {
        if let Some(run) = self.run_of(id) {
            let record = &mut self.runs[run];
            (record.retry_priority, record.has_chosen_priority) = (priority, true);
        }
        self.change_priority(id, priority, now);
    }

    /// Sets the priority of a key's next run.
    pub(super) fn change_priority(&mut self, id: Id, priority: i32, now: &Now<'_>) {
        let key = self.keys.key_ref(id);
        self.keys.edit_data(id, |data| data.priority = priority);
        if priority != key.priority && self.keys.phase(id) == Phase::Ready {
            let event = self.ready.change_lane(key, priority, now);
            self.follow_group(event);
        }
    }

    pub(super) fn run_of(&self, id: Id) -> Option<RunId> {
        self.keys.phase(id).is_running().then(|| self.runs.of_key(id))
    }

    /// This calls `matches`, which is user code.
    pub fn find_group(&self, hash: u32, matches: impl Fn(&StoredLabel) -> bool) -> Option<GroupId> {
        self.ready.groups().find(hash, matches)
    }

    /// Changes a group that need not be known yet. This calls its `Eq` first.
    pub fn change_labelled(&mut self, label: &mut dyn Label, change: GroupChange, now: &Now<'_>) {
        let group = self.ready.find_group(label).unwrap_or_else(|| self.ready.make_group(label));
        self.meter.group_changed();
        self.change_group(group, change, now);
    }

    pub fn change_group(&mut self, group: GroupId, change: GroupChange, now: &Now<'_>) {
        let event = self.ready.change_group(group, change, now);
        self.follow_group(event);
    }

    pub fn group_of_run(&self, run: RunId) -> Option<GroupId> {
        self.keys.group(self.runs[run].key)
    }

    /// Takes the next token of a group, or else of the whole queue, and returns when it may be used.
    pub fn book_token(&mut self, group: Option<GroupId>, now: &Now<'_>) -> Time {
        let at = self.ready.next_token(group).max(now.get());
        self.change_gate(group, GateChange::BookToken, now);
        at
    }

    pub fn is_paused(&self) -> bool {
        self.ready.is_paused()
    }

    /// Changes the gate of a group, or else of the whole queue.
    pub fn change_gate(&mut self, group: Option<GroupId>, change: GateChange, now: &Now<'_>) {
        let event = self.ready.change_gate(group, change, now);
        self.follow_group(event);
    }
}
