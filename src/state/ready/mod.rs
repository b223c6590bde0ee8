//! Which key starts next, and what holds ready keys back: lanes, groups, limits, rates and pauses.

mod gate;
mod group;
mod group_timers;
mod groups;
mod lanes;
mod limits;
mod linger;
mod turns;

use self::gate::Gate;
pub(crate) use self::gate::GateChange;
pub(super) use self::gate::Streak;
use self::group::Group;
pub use self::group::GroupStats;
pub(super) use self::group::Share;
pub(crate) use self::group::{Label, StoredLabel};
pub(super) use self::group_timers::Urgency;
pub(super) use self::groups::GroupEvent;
use self::groups::GroupTable;
use self::lanes::{Lanes, Order};
pub use self::limits::GroupLimits;
pub(crate) use self::linger::Linger;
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
    /// A producer begins to wait for room in it.
    ProducerWaits,
    ProducerLeaves,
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
    capacity: usize,
    serve_oldest_every: Option<u32>,
    /// How many runs have been [riders](Share::Rider), which `serve_oldest_every` does not count.
    riders: u64,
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
            capacity: settings.capacity.unwrap_or(usize::MAX),
            serve_oldest_every: settings.serve_oldest_every,
            riders: 0,
            closed_at: Time::NEVER,
            has_had_streak: false,
        }
    }

    pub fn tally(&self) -> Tally {
        self.tally
    }

    /// Follows a key from one phase to another.
    #[inline(always)]
    pub fn shift(
        &mut self,
        key: KeyRef,
        from: Phase,
        to: Phase,
        share: Share,
        now: &Now<'_>,
    ) -> GroupEvent {
        self.tally.shift(from, to);
        let Some(group) = key.group else {
            self.order.shift(&mut self.lanes, key, from, to, now);
            if self.gate.is_probing() {
                self.catch_up(now);
                self.order.list_by_age(&mut self.lanes);
            }
            return GroupEvent::None;
        };
        self.riders += u64::from(share == Share::Rider && from == Phase::Ready);
        self.edit_group(
            group,
            now,
            #[inline(always)]
            |group, order| group.shift(order, key, from, to, share, now),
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

    /// Whether the whole queue is at its capacity.
    pub fn is_full(&self) -> bool {
        self.tally.held as usize >= self.capacity
    }

    /// How many ready keys are in groups that do not linger, and that nothing holds back.
    pub fn startable(&self) -> usize {
        (self.tally.ready - self.groups.sums().waiting_keys) as usize
    }

    pub fn can_start(&self) -> bool {
        let is_probe_running = self.gate.is_probing() && self.tally.running > 0;
        self.has_key_for_gate() && self.gate.is_open() && !is_probe_running
    }

    /// Whether `serve_oldest_every` decides the next hand-out, after so many runs.
    #[inline]
    pub fn is_turn_of_oldest(&self, runs: u64) -> bool {
        self.serve_oldest_every
            .is_some_and(|every| (runs - self.riders + 1) % u64::from(every) == 0)
    }

    /// The key that is next, after so many runs.
    #[inline(always)]
    pub fn next_key(&self, runs: u64) -> Option<Id> {
        if self.is_turn_of_oldest(runs) {
            return self.oldest_startable();
        }
        if self.lanes.first().is_some() {
            return self.lanes.next(self.gate.is_probing());
        }
        let group = match (self.groups.next_in_turn(), self.group_that_makes_room()) {
            (Some(one), Some(other)) => std::cmp::min_by_key(one, other, |group| group.rank()),
            (one, other) => one.or(other)?,
        };
        group.lanes.next(group.is_probing())
    }

    /// The next key for a batch that this group has begun.
    pub fn next_key_of(&self, group: GroupId, is_oldest_first: bool) -> Option<Id> {
        self.groups[group].lanes.next(is_oldest_first || self.groups[group].is_probing())
    }

    /// When a group has a token, or else the whole queue.
    pub fn next_token(&self, group: Option<GroupId>) -> Time {
        group.map_or_else(|| self.gate.next_token(), |id| self.groups[id].next_token())
    }

    #[inline]
    pub fn spend_run_token(&mut self, now: &Now<'_>) {
        self.gate.spend_token(now);
    }

    /// Lower for a key that has been ready longer.
    pub fn age(&self, id: Id) -> u64 {
        self.order.age(id)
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
        self.gate.is_open() && self.groups.timers().is_empty() && !self.groups.is_any_lingering()
    }

    /// When the queue's own pause or rate next changes anything.
    pub fn next_change(&self) -> Option<Time> {
        self.gate.next_change(self.has_key_for_gate(), self.closed_at)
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
        let due = || self.groups.oldest_due().map(|(_, id)| &self.groups[id]);
        self.lanes.oldest().or_else(|| self.group_that_makes_room().or_else(due)?.lanes.oldest())
    }

    /// Whether a key could start, but for the queue's own gate.
    #[inline]
    fn has_key_for_gate(&self) -> bool {
        self.startable() > 0 || (self.is_full() && self.groups.is_any_lingering())
    }

    pub fn groups(&self) -> &GroupTable {
        &self.groups
    }

    /// This calls user code.
    #[inline]
    pub fn find_group(&self, label: &dyn Label) -> Option<GroupId> {
        self.groups.find(label.hash(), |stored| label.matches(stored))
    }

    /// The caller goes on to change it.
    pub fn make_group(&mut self, label: &mut dyn Label) -> GroupId {
        self.groups.insert(label, self.default_limits)
    }

    pub fn change_group(&mut self, id: GroupId, change: GroupChange, now: &Now<'_>) -> GroupEvent {
        let (defaults, closed_at) = (self.default_limits, self.closed_at);
        self.edit_group(id, now, |group, order| match change {
            GroupChange::SetLimits(own) => group.set_limits(order, own, defaults, now.get()),
            GroupChange::Gate(change) => group.gate_mut().change(change, closed_at, now.get()),
            GroupChange::ProducerWaits => *group.waiting_producers() += 1,
            GroupChange::ProducerLeaves => *group.waiting_producers() -= 1,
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
