//! Which key starts next, and what holds ready keys back: lanes, groups, limits, rates and pauses.

mod gate;
mod group;
mod group_timers;
mod groups;
mod lanes;
mod limits;
mod turns;

use self::gate::Gate;
pub(crate) use self::gate::GateChange;
pub(super) use self::gate::Streak;
use self::group::Group;
pub use self::group::GroupStats;
pub(crate) use self::group::{Label, StoredLabel};
pub(super) use self::group_timers::Urgency;
pub(super) use self::groups::GroupEvent;
use self::groups::GroupTable;
use self::lanes::{Lanes, Order};
pub use self::limits::GroupLimits;
use super::Settings;
use super::keys::{GroupId, KeyRef};
use super::phase::{Phase, Tally};
use super::store::{ByKey, Id};
use crate::time::{Now, Time};

/// What a caller can do to a group.
#[derive(Clone, Copy)]
pub(crate) enum GroupChange {
    SetLimits(GroupLimits),
    Gate(GateChange),
    /// Only lets time take effect.
    CatchUp,
}

pub(super) struct Ready {
    tally: Tally,
    order: Order,
    /// The ready keys of a queue without groups. Otherwise each group has its own.
    lanes: Lanes,
    /// The pause of the whole queue, and its run rate.
    gate: Gate,
    groups: GroupTable,
    default_limits: GroupLimits,
    serve_oldest_every: Option<u32>,
    /// `NEVER` while the queue is open.
    closed_at: Time,
    /// Whether any verdict has ever been `retry_group`.
    has_had_streak: bool,
}

impl Ready {
    pub fn new(settings: &Settings) -> Self {
        Self {
            tally: Tally::default(),
            order: Order::new(settings.serve_oldest_every.is_some()),
            lanes: Lanes::default(),
            gate: Gate::new(settings.run_rate),
            groups: GroupTable::default(),
            default_limits: settings.group_limits.unwrap_or_default(),
            serve_oldest_every: settings.serve_oldest_every,
            closed_at: Time::NEVER,
            has_had_streak: false,
        }
    }

    pub fn tally(&self) -> Tally {
        self.tally
    }

    /// Follows a key from one phase to another.
    #[inline(always)]
    pub fn shift(&mut self, key: KeyRef, from: Phase, to: Phase, now: &Now<'_>) -> GroupEvent {
        self.tally.shift(from, to);
        let Some(group) = key.group else {
            self.order.shift(&mut self.lanes, key, from, to, now);
            if self.gate.is_probing() {
                self.catch_up(now);
                self.order.list_by_age(&mut self.lanes);
            }
            return GroupEvent::None;
        };
        self.edit_group(
            group,
            now,
            #[inline(always)]
            |group, order| group.shift(order, key, from, to, now),
        )
    }

    /// Moves a ready key to the end of the lane of another priority.
    pub fn change_lane(&mut self, key: KeyRef, priority: i32, now: &Now<'_>) -> GroupEvent {
        let Some(group) = key.group else {
            self.order.change_lane(&mut self.lanes, key, priority);
            return GroupEvent::None;
        };
        self.edit_group(group, now, |group, order| {
            order.change_lane(&mut group.lanes, key, priority)
        })
    }

    /// How many ready keys are in groups that nothing holds back.
    pub fn startable(&self) -> usize {
        (self.tally.ready - self.groups.sums().held_back_keys) as usize
    }

    pub fn can_start(&self) -> bool {
        let is_probe_running = self.gate.is_probing() && self.tally.running > 0;
        self.startable() > 0 && self.gate.is_open() && !is_probe_running
    }

    /// The key that is next, after so many hand-outs.
    #[inline]
    pub fn next_key(&self, handouts: u64) -> Option<Id> {
        match self.serve_oldest_every {
            Some(every) if (handouts + 1) % u64::from(every) == 0 => self.oldest_startable(),
            _ if self.lanes.first().is_some() => self.lanes.next(self.gate.is_probing()),
            _ => self.groups.next_in_turn().and_then(|group| group.lanes.next(group.is_probing())),
        }
    }

    #[inline]
    pub fn spend_run_token(&mut self, now: &Now<'_>) {
        self.gate.spend_token(now);
    }

    /// Lower for a key that has been ready longer.
    pub fn age(&self, id: Id) -> u64 {
        self.order.age(id)
    }

    /// Since when a key that can start has been ready. Only a lingering pool may ask.
    pub fn startable_since(&self) -> Option<Time> {
        self.oldest_startable().map(|id| self.order.since(id))
    }

    /// The caller goes on to let each group [catch up](GroupChange::CatchUp), which lists its keys.
    pub fn add_lingering_pool(&mut self) {
        self.order.add_lingering_pool();
        self.order.list_by_age(&mut self.lanes);
    }

    pub fn remove_lingering_pool(&mut self) {
        self.order.remove_lingering_pool();
    }

    /// Whether the whole queue is paused.
    pub fn is_paused(&self) -> bool {
        self.gate.is_paused()
    }

    /// Whether a key is due that no pause holds back.
    pub fn has_unpaused_key_due(&self) -> bool {
        !self.is_paused() && self.tally.due > self.groups.sums().paused_keys
    }

    /// Changes the gate of a group, or else of the whole queue.
    pub fn change_gate(
        &mut self,
        group: Option<GroupId>,
        change: GateChange,
        now: &Now<'_>,
    ) -> GroupEvent {
        self.has_had_streak |= matches!(change, GateChange::HostFailed { .. });
        if let Some(group) = group {
            return self.change_group(group, GroupChange::Gate(change), now);
        }
        let was_paused = self.is_paused();
        self.gate.change(change, self.closed_at, now.get());
        self.catch_up(now);
        if self.gate.is_probing() {
            self.order.list_by_age(&mut self.lanes);
        }
        if self.is_paused() && !was_paused { GroupEvent::Paused(None) } else { GroupEvent::None }
    }

    /// The streak of a group, or else of a queue without groups.
    #[inline]
    pub fn streak(&self, group: Option<GroupId>) -> Streak {
        match group {
            _ if !self.has_had_streak => Streak::default(),
            Some(id) => self.groups[id].streak(),
            None => self.gate.streak(),
        }
    }

    /// From now on, no pause ends. Returns the gates that have yet to hear of the close.
    pub fn close(&mut self, now: &Now<'_>) -> Vec<Option<GroupId>> {
        let was_open = self.closed_at == Time::NEVER;
        self.closed_at = self.closed_at.min(now.get());
        if !(was_open && self.has_had_streak) {
            return Vec::new();
        }
        let probing = self.groups.timers().groups().filter(|&id| self.groups[id].is_probing());
        probing.map(Some).chain([None]).collect()
    }

    /// Lets time take effect on the queue's own pause and rate.
    #[inline]
    pub fn catch_up(&mut self, now: &Now<'_>) {
        self.gate.catch_up(self.tally.held > 0, self.closed_at, now);
    }

    /// Whether no pause, token or group waits for a time.
    #[inline]
    pub fn is_timeless(&self) -> bool {
        self.gate.is_open() && self.groups.timers().is_empty()
    }

    /// When the queue's own pause or rate next changes anything.
    pub fn next_change(&self) -> Option<Time> {
        self.gate.next_change(self.startable() > 0, self.closed_at)
    }

    pub fn columns(&mut self) -> &mut dyn ByKey {
        self.order.columns()
    }

    /// Tells a ready key's neighbours that it has a new id.
    pub fn relink(&mut self, old_id: Id, key: KeyRef) {
        match key.group {
            Some(group) => self.groups.relink(group, &mut self.order, old_id, key),
            None => self.order.relink(&mut self.lanes, old_id, key),
        }
    }

    fn oldest_startable(&self) -> Option<Id> {
        self.lanes.oldest().or_else(|| self.groups.with_oldest_key()?.lanes.oldest())
    }

    pub fn groups(&self) -> &GroupTable {
        &self.groups
    }

    /// Finds a group, which calls user code, or else makes it. The caller goes on to change it.
    #[inline]
    pub fn group_for(&mut self, label: &mut dyn Label) -> GroupId {
        let known = self.groups.find(label.hash(), |stored| label.matches(stored));
        known.unwrap_or_else(|| self.groups.insert(label, self.default_limits))
    }

    pub fn change_group(&mut self, id: GroupId, change: GroupChange, now: &Now<'_>) -> GroupEvent {
        let (defaults, closed_at) = (self.default_limits, self.closed_at);
        self.edit_group(id, now, |group, order| match change {
            GroupChange::SetLimits(own) => group.set_limits(order, own, defaults, now.get()),
            GroupChange::Gate(change) => group.gate_mut().change(change, closed_at, now.get()),
            GroupChange::CatchUp if order.lists_ages() => order.list_by_age(&mut group.lanes),
            GroupChange::CatchUp => {}
        })
    }

    pub fn is_group_paused(&self, group: Option<GroupId>) -> bool {
        group.is_some_and(|id| self.groups[id].is_paused())
    }

    pub fn group_stats(&self, id: GroupId, now: &Now<'_>) -> GroupStats {
        self.groups[id].stats(self.closed_at, now)
    }

    #[inline(always)]
    fn edit_group(
        &mut self,
        id: GroupId,
        now: &Now<'_>,
        edit: impl FnOnce(&mut Group, &mut Order),
    ) -> GroupEvent {
        self.groups.change(id, &mut self.order, self.closed_at, now, edit)
    }
}
