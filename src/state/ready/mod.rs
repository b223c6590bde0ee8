//! Which key starts next, and what holds ready keys back: lanes, groups, limits, rates and pauses.

mod breaker;
mod gate;
mod group;
mod group_timers;
mod groups;
mod lanes;
mod linger;
mod turns;

pub(super) use self::gate::Gate;
pub(super) use self::group::Group;
pub use self::group::GroupStats;
pub(crate) use self::group::{Label, StoredLabel};
pub(super) use self::group_timers::Urgency;
pub(super) use self::groups::GroupEvent;
use self::groups::GroupTable;
use self::lanes::Lanes;
pub(super) use self::lanes::{Move, Order};
pub(crate) use self::linger::Linger;
use super::key::{GroupId, KeyRef, Phase, Tally};
use super::limits::GroupLimits;
use super::settings::Settings;
use super::store::Id;
use crate::time::{Now, Time};

pub(super) struct Ready {
    pub tally: Tally,
    pub order: Order,
    /// The ready keys of a queue without groups. Otherwise each group has its own.
    pub lanes: Lanes,
    /// The pause of the whole queue, and its run rate.
    pub gate: Gate,
    pub groups: GroupTable,
    /// The time at which pauses stopped ending. `NEVER` until then.
    pub closed_at: Time,
    /// False only if no pause, token or group waits for a time. An unlock clears it.
    pub may_have_deadline: bool,
    default_limits: GroupLimits,
    capacity: usize,
    serve_oldest_every: Option<u32>,
    /// How many runs have counted for `serve_oldest_every`.
    served: u64,
}

impl Ready {
    pub fn new(settings: &Settings) -> Self {
        Self {
            tally: Tally::default(),
            order: Order::new(settings.serve_oldest_every.is_some()),
            lanes: Lanes::default(),
            gate: Gate::new(settings.run_rate),
            groups: GroupTable::default(),
            closed_at: Time::NEVER,
            may_have_deadline: false,
            default_limits: settings.group_limits.unwrap_or_default(),
            capacity: settings.capacity.unwrap_or(usize::MAX),
            serve_oldest_every: settings.serve_oldest_every,
            served: 0,
        }
    }

    /// Follows a key from one phase to another.
    #[inline(always)]
    pub fn shift(
        &mut self,
        key: KeyRef,
        (from, to): (Phase, Phase),
        how: Move,
        now: &Now<'_>,
    ) -> Option<GroupEvent> {
        self.tally.shift(from, to);
        self.served += u64::from(from == Phase::Ready && to.is_running() && !how.is_uncounted);
        let Some(group) = key.group else {
            self.order.shift(&mut self.lanes, key, (from, to), how, now);
            if self.gate.is_probing() {
                self.follow_gate(now);
            }
            return None;
        };
        self.change_group(
            group,
            now,
            #[inline(always)]
            |group, order| group.shift(order, key, (from, to), how, now),
        )
    }

    /// Moves a ready key to the end of the lane of another priority.
    pub fn change_lane(&mut self, key: KeyRef, priority: i32, now: &Now<'_>) -> Option<GroupEvent> {
        let Some(group) = key.group else {
            self.order.change_lane(&mut self.lanes, key, priority);
            return None;
        };
        self.change_group(group, now, |group, order| {
            order.change_lane(&mut group.lanes, key, priority)
        })
    }

    /// Tells a ready key's neighbours that it has a new id.
    pub fn relink(&mut self, old_id: Id, key: KeyRef) {
        match key.group {
            Some(group) => self.groups.relink(group, &mut self.order, old_id, key),
            None => self.order.relink(&mut self.lanes, old_id, key),
        }
    }

    /// Whether the whole queue is at its capacity.
    pub fn is_full(&self) -> bool {
        self.tally.held as usize >= self.capacity
    }

    /// Whether a key could start, but for the queue's own gate.
    #[inline]
    pub fn has_startable_key(&self) -> bool {
        self.startable() > 0 || (self.is_full() && self.groups.is_any_lingering())
    }

    /// Whether a key is due that no pause holds back.
    pub fn has_unpaused_key_due(&self) -> bool {
        !self.gate.is_paused() && self.tally.due > self.groups.sums().paused_keys
    }

    /// Whether `serve_oldest_every` decides the next hand-out.
    #[inline]
    pub fn is_turn_of_oldest(&self) -> bool {
        self.serve_oldest_every.is_some_and(|every| (self.served + 1) % u64::from(every) == 0)
    }

    #[inline(always)]
    pub fn next_key(&self) -> Option<Id> {
        if self.is_turn_of_oldest() {
            return self.oldest_startable();
        }
        if self.lanes.first().is_some() {
            return self.next_in(&self.lanes, self.gate.is_probing());
        }
        let group = match (self.groups.next_in_turn(), self.group_that_makes_room()) {
            (Some(one), Some(other)) => std::cmp::min_by_key(one, other, |group| group.rank()),
            (one, other) => one.or(other)?,
        };
        self.next_in(&group.lanes, group.gate().is_some_and(Gate::is_probing))
    }

    /// The next key for a batch that this group has begun.
    pub fn next_key_of(&self, group: GroupId, is_oldest_first: bool) -> Option<Id> {
        let group = &self.groups[group];
        if is_oldest_first {
            return group.lanes.oldest();
        }
        self.next_in(&group.lanes, group.gate().is_some_and(Gate::is_probing))
    }

    /// A ready key of a group, or else of the queue, that is older than `age`.
    pub fn key_older_than(&self, group: Option<GroupId>, age: u64) -> Option<Id> {
        let lanes = group.map_or(Some(&self.lanes), |id| Some(&self.groups.get(id)?.lanes))?;
        let is_older = |id: &Id| self.order.age(*id) < age;
        lanes.first().filter(is_older).or_else(|| self.order.oldest_head(lanes).filter(is_older))
    }

    /// When a batch of any groups is due. Only a lingering pool may ask.
    pub fn mixed_batch_due_at(&self, linger: &Linger) -> Time {
        let Some(oldest) = self.oldest_startable() else { return Time::NEVER };
        if self.is_full() || self.lanes.has_urgent_key() || self.groups.sums().in_a_hurry > 0 {
            return Time::ZERO;
        }
        linger.due_at(self.startable(), oldest, &self.order)
    }

    /// The group that is the next to stop lingering, and when.
    pub fn next_to_stop_lingering(&self) -> Option<(Time, GroupId)> {
        let (_, id) = self.groups.oldest_lingering()?;
        let due_at = |linger: Linger| linger.group_due_at(&self.groups[id], &self.order);
        Some((self.groups.linger.map_or(Time::ZERO, due_at), id))
    }

    /// The gate of a group, if it has one, or else of the whole queue.
    #[inline]
    pub fn gate_of(&self, group: Option<GroupId>) -> Option<&Gate> {
        group.map_or(Some(&self.gate), |id| self.groups.get(id)?.gate())
    }

    /// Changes the gate of a group, or else of the whole queue.
    pub fn change_gate(
        &mut self,
        group: Option<GroupId>,
        now: &Now<'_>,
        change: impl FnOnce(&mut Gate),
    ) -> Option<GroupEvent> {
        let closed_at = self.closed_at;
        if let Some(id) = group {
            return self
                .change_group(id, now, |group, _| group.change_gate(closed_at, now.get(), change));
        }
        self.follow_gate(now);
        change(&mut self.gate);
        self.gate.review(self.tally, closed_at, now.get());
        self.may_have_deadline |= !self.is_timeless();
        None
    }

    /// Lets time take effect on the queue's own gate.
    #[inline]
    pub fn follow_gate(&mut self, now: &Now<'_>) {
        self.gate.follow(self.tally, self.closed_at, now);
    }

    /// No deadline is kept for a token or a probe that no key waits for. So when a key comes, the gate may be
    /// shut for a reason that is over.
    pub fn open_gate_for_keys(&mut self, now: &Now<'_>) {
        if !self.gate.is_open() && self.has_startable_key() {
            self.follow_gate(now);
        }
    }

    /// Whether no pause, token or group waits for a time.
    #[inline]
    pub fn is_timeless(&self) -> bool {
        self.gate.is_open() && self.groups.timers().is_empty() && !self.groups.is_any_lingering()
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

    pub fn set_limits(
        &mut self,
        id: GroupId,
        own: GroupLimits,
        now: &Now<'_>,
    ) -> Option<GroupEvent> {
        let (defaults, closed_at) = (self.default_limits, self.closed_at);
        self.change_group(id, now, |group, order| {
            group.set_limits(order, own, defaults);
            group.change_gate(closed_at, now.get(), |gate| {
                gate.set_rate(own.or(defaults).rate, now.get())
            });
        })
    }

    #[inline(always)]
    pub fn change_group(
        &mut self,
        id: GroupId,
        now: &Now<'_>,
        change: impl FnOnce(&mut Group, &mut Order),
    ) -> Option<GroupEvent> {
        let event = self.groups.change(id, &mut self.order, self.closed_at, now, change);
        self.may_have_deadline |= !self.is_timeless();
        event
    }

    /// While a host is in doubt the oldest key goes first, so that one bad key of a high priority cannot be
    /// every probe.
    #[inline]
    fn next_in(&self, lanes: &Lanes, is_probing: bool) -> Option<Id> {
        if is_probing { self.order.oldest_head(lanes) } else { lanes.first() }
    }

    /// How many ready keys are in groups that do not linger, and that nothing holds back.
    fn startable(&self) -> usize {
        (self.tally.ready - self.groups.sums().waiting_keys) as usize
    }

    fn oldest_startable(&self) -> Option<Id> {
        let due = || self.groups.oldest_due().map(|(_, id)| &self.groups[id]);
        self.lanes.oldest().or_else(|| self.group_that_makes_room().or_else(due)?.lanes.oldest())
    }

    /// A lingering group that is due all the same, because it has the oldest key of a full queue.
    #[inline]
    fn group_that_makes_room(&self) -> Option<&Group> {
        let lingering = self.is_full().then(|| self.groups.oldest_lingering())??;
        let is_oldest = self.groups.oldest_due().is_none_or(|due| lingering < due);
        is_oldest.then(|| &self.groups[lingering.1])
    }
}
