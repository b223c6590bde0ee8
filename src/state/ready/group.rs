//! The record of one group.

use std::any::Any;
use std::cmp::Reverse;

use super::gate::{Gate, Streak};
use super::group_timers::{Timer, TimerSlot, Urgency};
use super::lanes::{Lanes, Order};
use super::limits::{Counts, GroupLimits};
use crate::state::keys::KeyRef;
use crate::state::phase::{Phase, Tally};
use crate::state::store::Link;
use crate::time::{Now, Time};

/// What a `fair_by` function returned, with its type erased. Dropping it runs user code.
pub(crate) type StoredLabel = Box<dyn Any + Send + Sync>;

/// A `fair_by` value that its caller still owns, so that a known group costs no allocation.
pub(crate) trait Label {
    fn hash(&self) -> u32;
    /// This calls user code.
    fn matches(&self, stored: &StoredLabel) -> bool;
    /// Moves the value to the heap. It is the last call.
    fn store(&mut self) -> StoredLabel;
}

/// A group's keys at one moment, from [`Groups::stats`](crate::Groups::stats).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct GroupStats {
    /// Keys that are due, including those that a limit or a pause holds back.
    pub ready: usize,
    /// Keys waiting for a delay, a retry, the debounce or their cooldown.
    pub delayed: usize,
    /// Keys that have been handed out and have no verdict yet.
    pub running: usize,
    /// Whether the group is paused. A pause of the whole queue does not show here.
    pub paused: bool,
    /// How many times in a row it has failed by [`retry_group`](crate::Failure::retry_group). While this
    /// is above zero, it runs one key at a time.
    pub failures: u32,
}

/// What a run counts for in its group's limits, rate and turn.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Share {
    #[default]
    Own,
    /// Nothing. It is in a `per_group` batch, whose first key counts for all of them.
    Rider,
}

/// A place in the turns: the highest priority first, and then the lowest turn.
pub(super) type Rank = (Reverse<i32>, u64);

pub(crate) struct Group {
    pub label: StoredLabel,
    pub hash: u32,
    pub(super) tally: Tally,
    pub(super) lanes: Lanes,
    /// Its neighbours in the turns.
    pub link: Link,
    /// Whether it could start, but waits for a fuller batch. Only its table sets this.
    pub(super) is_lingering: bool,
    /// Its running keys that are not riders.
    handouts: u32,
    limits: Counts,
    controls: Option<Box<Controls>>,
}

/// What only a group with a pause, a rate, limits of its own or waiting producers needs.
#[derive(Default)]
struct Controls {
    gate: Gate,
    has_own_limits: bool,
    waiting_producers: u32,
    timer: TimerSlot,
}

impl Group {
    pub fn new(hash: u32, label: StoredLabel, limits: GroupLimits) -> Self {
        let controls =
            |rate| Box::new(Controls { gate: Gate::new(Some(rate)), ..Controls::default() });
        Self {
            label,
            hash,
            tally: Tally::default(),
            lanes: Lanes::default(),
            link: Link::default(),
            is_lingering: false,
            handouts: 0,
            limits: limits.counts(),
            controls: limits.rate.map(controls),
        }
    }

    pub fn is_paused(&self) -> bool {
        self.gate().is_some_and(Gate::is_paused)
    }

    pub fn streak(&self) -> Streak {
        self.gate().map(Gate::streak).unwrap_or_default()
    }

    pub fn is_probing(&self) -> bool {
        self.gate().is_some_and(Gate::is_probing)
    }

    /// Whether a limit, a rate or a pause keeps its keys from starting.
    #[inline]
    pub fn is_held_back(&self) -> bool {
        let running = self.handouts;
        let is_shut = |gate: &Gate| !gate.is_open() || (gate.is_probing() && running > 0);
        running >= self.limits.max_running || self.gate().is_some_and(is_shut)
    }

    pub fn is_full(&self) -> bool {
        self.tally.held >= self.limits.capacity
    }

    /// Whether its keys must not linger, however young they are.
    pub fn is_in_a_hurry(&self) -> bool {
        self.is_full() || self.lanes.has_flushed_key()
    }

    /// Whether producers wait for room in it.
    pub fn is_awaited(&self) -> bool {
        self.controls.as_ref().is_some_and(|controls| controls.waiting_producers > 0)
    }

    pub fn next_token(&self) -> Time {
        self.gate().map_or(Time::ZERO, Gate::next_token)
    }

    /// Where it belongs in the turns, if it has a ready key.
    pub fn rank(&self) -> Option<Rank> {
        let (priority, turn) = self.lanes.top();
        self.lanes.first().map(|_| (Reverse(priority), turn))
    }

    pub fn stats(&self, closed_at: Time, now: &Now<'_>) -> GroupStats {
        // The pause of a group without keys may have lapsed and not been swept yet.
        let end = self.gate().and_then(|gate| gate.pause_end(closed_at));
        let paused = self.is_paused() && end.is_none_or(|end| end > now.get());
        GroupStats {
            ready: self.tally.ready as usize,
            delayed: self.tally.delayed() as usize,
            running: self.tally.running as usize,
            paused,
            failures: if paused || self.tally.held > 0 { self.streak().failures } else { 0 },
        }
    }

    /// Follows one of its keys from one phase to another.
    #[inline(always)]
    pub(super) fn shift(
        &mut self,
        order: &mut Order,
        key: KeyRef,
        from: Phase,
        to: Phase,
        share: Share,
        now: &Now<'_>,
    ) {
        if from == Phase::Ready && to.is_running() && share == Share::Own {
            debug_assert!(!self.is_held_back());
            order.serve(&mut self.lanes, key.priority, self.limits.weight);
            self.controls.iter_mut().for_each(|controls| controls.gate.spend_token(now));
        }
        let was_held_back = self.is_held_back();
        self.tally.shift(from, to);
        if share == Share::Own {
            self.handouts =
                self.handouts + u32::from(to.is_running()) - u32::from(from.is_running());
        }
        // A run that ends frees the group before its key can open another lane.
        if was_held_back && !self.is_held_back() {
            order.end_turn(&mut self.lanes);
        }
        order.shift(&mut self.lanes, key, from, to, now);
    }

    pub(super) fn set_limits(
        &mut self,
        order: &mut Order,
        own: GroupLimits,
        defaults: GroupLimits,
        now: Time,
    ) {
        let limits = own.or(defaults);
        self.limits = limits.counts();
        if self.lanes.served_in_turn() >= self.limits.weight {
            order.end_turn(&mut self.lanes);
        }
        let controls = self.controls.get_or_insert_default();
        controls.has_own_limits = own != GroupLimits::new();
        controls.gate.set_rate(limits.rate, now);
    }

    pub(super) fn waiting_producers(&mut self) -> &mut u32 {
        &mut self.controls.get_or_insert_default().waiting_producers
    }

    pub(super) fn gate_mut(&mut self) -> &mut Gate {
        &mut self.controls.get_or_insert_default().gate
    }

    /// See [`Gate::catch_up`].
    #[inline]
    pub fn catch_up(&mut self, closed_at: Time, now: &Now<'_>) -> Option<Time> {
        self.controls.as_mut()?.gate.catch_up(self.tally.held > 0, closed_at, now)
    }

    /// Whether it has no keys, pause, producers or limits of its own. It may still have spent tokens.
    #[inline]
    pub fn is_unused(&self) -> bool {
        let is_plain = |controls: &Controls| !controls.has_own_limits && !controls.gate.is_paused();
        self.tally.held == 0 && self.controls.as_deref().is_none_or(is_plain) && !self.is_awaited()
    }

    /// The timer that it needs now.
    #[inline]
    pub(super) fn wanted_timer(&self, closed_at: Time, now: &Now<'_>) -> Option<Timer> {
        let gate = self.gate()?;
        let urgency = if self.tally.held > 0 { Urgency::Prompt } else { Urgency::Sweep };
        let at = if self.is_unused() {
            // Until its bucket is full, forgetting the group would give it tokens too early.
            gate.refilled_at(now)
        } else {
            gate.next_change(self.tally.ready > 0, closed_at)
        };
        at.map(|at| Timer { at, urgency })
    }

    /// The timer that it has. A group without controls needs none.
    pub(super) fn timer_mut(&mut self) -> Option<&mut TimerSlot> {
        self.controls.as_mut().map(|controls| &mut controls.timer)
    }

    fn gate(&self) -> Option<&Gate> {
        self.controls.as_ref().map(|controls| &controls.gate)
    }
}
