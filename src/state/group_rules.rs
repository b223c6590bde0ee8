//! What limits, rates and pauses do to a group.
//!
//! Whatever changes a group goes on to call [`State::update_group`], which draws all conclusions. The
//! three steps that every key takes (`push_in_group`, `start_in_group` and `leave_group`) do only as much
//! of that as they can have made necessary.

use std::time::Duration;

use super::close::pause_end;
use super::groups::{Group, Urgency};
use super::store::Id;
use super::{GroupId, GroupLimits, GroupStats, Label, State, StoredLabel};
use crate::time::{Bucket, Now, Time};

impl<K> State<K> {
    pub(super) fn group_of(&self, id: Id) -> Option<GroupId> {
        self.settings.has_groups.then(|| self.groups.of_key[id])
    }

    /// This calls `matches`, which is user code, and changes nothing.
    pub fn find_group(&self, hash: u32, matches: impl Fn(&StoredLabel) -> bool) -> Option<GroupId> {
        self.groups.find(hash, matches)
    }

    /// Finds a group, which calls user code, or else makes it. The caller goes on to change it.
    pub fn group_for(&mut self, Label { hash, value }: Label<'_>) -> GroupId {
        let known = self.groups.find(hash, |stored| value.matches(stored));
        known.unwrap_or_else(|| self.groups.insert(hash, value.store()))
    }

    pub fn set_limits(&mut self, id: GroupId, own: GroupLimits, now: &Now<'_>) {
        let limits = own.or(self.groups.defaults);
        let group = &mut self.groups[id];
        group.max_running = limits.effective_max_running();
        group.weight = limits.effective_weight();
        if group.lanes.served_in_turn() >= group.weight {
            self.ready.end_turn(&mut group.lanes);
        }
        let controls = group.controls_mut();
        controls.has_own_limits = own != GroupLimits::new();
        controls.bucket = limits.rate.map(|rate| match &controls.bucket {
            Some(old) => old.with_rate(rate, now.get()),
            None => Bucket::new(rate),
        });
        group.lacks_token = controls.bucket.as_ref().is_some_and(|new| !new.has_token(now.get()));
        self.update_group(id, now);
    }

    /// Pauses a group for `time`, or until it is resumed. Of two pauses, the longer holds.
    pub fn pause_group(&mut self, id: GroupId, time: Option<Duration>, now: &Now<'_>) {
        if let Some(end) = pause_end(time, now) {
            let group = &mut self.groups[id];
            let was_paused = std::mem::replace(&mut group.is_paused, true);
            let until = &mut group.controls_mut().paused_until;
            *until = if was_paused { end.max(*until) } else { end };
            if !was_paused {
                self.groups.paused += 1;
                self.schedule.skip_group(id);
                self.close_tickets_of_group(id);
            }
        }
        self.update_group(id, now);
    }

    /// Pauses a key's group, or the whole queue if it has no groups.
    pub(super) fn pause_group_of(&mut self, key: Id, time: Duration, now: &Now<'_>) {
        match self.group_of(key) {
            Some(group) => self.pause_group(group, Some(time), now),
            None => self.pause(Some(time), now),
        }
    }

    pub fn resume_group(&mut self, id: GroupId, now: &Now<'_>) {
        if self.groups[id].is_paused && !self.is_closed() {
            self.end_pause(id, now.get());
            self.update_group(id, now);
        }
    }

    pub fn group_stats(&self, id: GroupId, now: &Now<'_>) -> GroupStats {
        self.stats_of(&self.groups[id], now)
    }

    /// The groups that have keys or are paused.
    pub fn list_groups(&self, now: &Now<'_>) -> impl Iterator<Item = (&StoredLabel, GroupStats)> {
        let groups = self.groups.iter().map(|group| (&group.label, self.stats_of(group, now)));
        groups.filter(|(_, stats)| *stats != GroupStats::default())
    }

    fn stats_of(&self, group: &Group, now: &Now<'_>) -> GroupStats {
        let (ready, running) = (group.lanes.len() as usize, group.running as usize);
        // The pause of a group without keys may have lapsed and not been swept yet.
        let pause = group.controls.as_ref().filter(|_| group.is_paused);
        let paused = pause.is_some_and(|controls| !self.has_lapsed(controls.paused_until, now));
        GroupStats { ready, running, delayed: group.keys as usize - ready - running, paused }
    }

    /// Takes a key that is being handed out from its group's lanes.
    pub(super) fn start_in_group(&mut self, id: GroupId, key: Id, priority: i32, now: &Now<'_>) {
        let group = &mut self.groups[id];
        debug_assert!(!group.is_paused && !group.lacks_token && group.running < group.max_running);
        self.ready.serve(&mut group.lanes, priority, group.weight);
        self.ready.remove(&mut group.lanes, key, priority);
        group.running += 1;
        if let Some(bucket) = group.controls.as_mut().and_then(|c| c.bucket.as_mut()) {
            bucket.spend(now.get());
            group.lacks_token = !bucket.has_token(now.get());
        }
        if group.depends_on_time() {
            self.update_controls(id, now);
        }
        self.groups.refresh(id, &mut self.ready);
    }

    /// Puts a ready key at the end of its lane in a group.
    pub(super) fn push_in_group(&mut self, id: GroupId, key: Id, priority: i32, now: &Now<'_>) {
        let group = &mut self.groups[id];
        let joins_known_lane = group.lanes.len() > 0 && priority <= group.lanes.top().0;
        self.ready.push(&mut group.lanes, key, priority, now);
        // Otherwise the group's place is as it was, and nothing else counts its keys.
        if !joins_known_lane || group.was_held_back || self.ready.lists_ages() {
            self.update_group(id, now);
        }
    }

    /// Counts a key out of its group, and so ends its run there if it had one.
    pub(super) fn leave_group(&mut self, id: GroupId, now: &Now<'_>) {
        let group = &mut self.groups[id];
        group.keys -= 1;
        // Otherwise one key fewer changes nothing.
        if group.keys == 0 || group.was_held_back {
            self.update_group(id, now);
        }
    }

    pub(super) fn update_group_of(&mut self, key: Id, now: &Now<'_>) {
        if let Some(group) = self.group_of(key) {
            self.update_group(group, now);
        }
    }

    /// Decides whether a group can start and when to look at it again, or forgets it.
    pub(super) fn update_group(&mut self, id: GroupId, now: &Now<'_>) {
        let group = &self.groups[id];
        debug_assert!(group.lanes.len() + group.running <= group.keys);
        let is_empty = group.keys == 0;
        if group.controls.is_some() && (is_empty || group.depends_on_time()) {
            self.update_controls(id, now);
        }
        self.groups.refresh(id, &mut self.ready);
        if is_empty && self.groups[id].controls.is_none() {
            let label = self.groups.remove(id);
            self.outbox.drop_label(label);
        }
    }

    fn update_controls(&mut self, id: GroupId, now: &Now<'_>) {
        let paused_until = self.groups[id].controls_mut().paused_until;
        if self.groups[id].is_paused && self.has_lapsed(paused_until, now) {
            self.end_pause(id, paused_until);
        }
        let pause_will_end = self.will_end(paused_until);
        let group = &mut self.groups[id];
        let controls = group.controls.as_ref().expect("the group has controls");
        let bucket = controls.bucket.as_ref();
        group.lacks_token = group.lacks_token && bucket.is_some_and(|b| !b.has_token(now.get()));

        let is_unused = group.keys == 0 && !group.is_paused && !controls.has_own_limits;
        let timer = if group.is_paused {
            let urgency = if group.keys > 0 { Urgency::Prompt } else { Urgency::Sweep };
            pause_will_end.then_some((paused_until, urgency))
        } else if is_unused {
            // Until its bucket is full, forgetting the group would give it tokens too early.
            let full_at = bucket.map(Bucket::full_at).filter(|&full_at| full_at > now.get());
            full_at.map(|full_at| (full_at, Urgency::Sweep))
        } else {
            let awaited = bucket.filter(|_| group.lacks_token && group.lanes.len() > 0);
            awaited.map(|bucket| (bucket.next_token(), Urgency::Prompt))
        };
        self.outbox.has_news |= self.groups.set_timer(id, timer);
        if is_unused && timer.is_none() {
            self.groups[id].controls = None;
        }
    }

    fn end_pause(&mut self, id: GroupId, at: Time) {
        self.groups[id].is_paused = false;
        self.groups.paused -= 1;
        self.schedule.stop_skipping_group(id, at);
    }
}
