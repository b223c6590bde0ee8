//! The record of one group.

use std::any::Any;
use std::cmp::Reverse;

use super::gate::Gate;
use super::group_timers::{Timer, TimerSlot, Urgency};
use super::lanes::{Lanes, Move, Order};
use crate::state::key::{KeyRef, Phase, Tally};
use crate::state::limits::{GroupLimits, Quotas};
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
    /// is above zero, one key at a time tries its host.
    pub failures: u32,
}

/// A place in the turns: the highest priority first, and then the lowest turn.
pub(super) type Rank = (Reverse<i32>, u64);

pub(crate) struct Group {
    pub label: StoredLabel,
    pub hash: u32,
    pub(super) tally: Tally,
    pub lanes: Lanes,
    /// Its neighbours in the turns.
    pub link: Link,
    /// Whether it could start, but waits for a fuller batch. Only its table sets this.
    pub(super) is_lingering: bool,
    /// Its running keys that count for its limits.
    handouts: u32,
    limits: Quotas,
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
            limits: limits.quotas(),
            controls: limits.rate.map(controls),
        }
    }

    pub fn is_paused(&self) -> bool {
        self.gate().is_some_and(Gate::is_paused)
    }

    /// Whether a limit, a rate or a pause keeps its keys from starting.
    #[inline]
    pub fn is_held_back(&self) -> bool {
        self.handouts >= self.limits.max_running || self.gate().is_some_and(|gate| !gate.is_open())
    }

    pub fn is_full(&self) -> bool {
        self.tally.held >= self.limits.capacity
    }

    /// Whether its keys must not linger, however young they are.
    pub fn is_in_a_hurry(&self) -> bool {
        self.is_full() || self.lanes.has_urgent_key()
    }

    /// Whether producers wait for room in it.
    pub fn is_awaited(&self) -> bool {
        self.controls.as_ref().is_some_and(|controls| controls.waiting_producers > 0)
    }

    /// Where it belongs in the turns, if it has a ready key.
    pub fn rank(&self) -> Option<Rank> {
        let (priority, turn) = self.lanes.top();
        self.lanes.first().map(|_| (Reverse(priority), turn))
    }

    pub fn stats(&self, closed_at: Time, now: &Now<'_>) -> GroupStats {
        let Tally { ready, running, .. } = self.tally;
        let (ready, delayed, running) =
            (ready as usize, self.tally.delayed() as usize, running as usize);
        let mut stats = GroupStats { ready, delayed, running, ..GroupStats::default() };
        // Its pause and its streak may be over, and not have been looked at since.
        if let Some(gate) = self.gate() {
            let pause_end = gate.pause_end(closed_at);
            stats.paused = pause_end > now.get();
            if !gate.breaker.has_lapsed(self.tally, pause_end, now.get()) {
                stats.failures = gate.breaker.failures();
            }
        }
        stats
    }

    /// Follows one of its keys from one phase to another.
    #[inline(always)]
    pub(super) fn shift(
        &mut self,
        order: &mut Order,
        key: KeyRef,
        (from, to): (Phase, Phase),
        how: Move,
        now: &Now<'_>,
    ) {
        let was_held_back = self.is_held_back();
        self.tally.shift(from, to);
        if !how.is_uncounted {
            self.handouts =
                self.handouts + u32::from(to.is_running()) - u32::from(from.is_running());
            if from == Phase::Ready && to.is_running() {
                debug_assert!(!was_held_back);
                order.serve(&mut self.lanes, key.priority, self.limits.weight);
                if self.gate().is_some_and(|gate| gate.has_rate() || gate.is_probing()) {
                    // Its gate is open, so it has no pause that a close could keep from ending.
                    self.change_gate(Time::NEVER, now.get(), |gate| {
                        gate.pass(how.handout, now.get())
                    });
                }
            }
        }
        // A run that ends frees the group before its key can open another lane.
        if was_held_back && !self.is_held_back() {
            order.end_turn(&mut self.lanes);
        }
        order.shift(&mut self.lanes, key, (from, to), how, now);
    }

    /// The caller goes on to set the rate.
    pub(super) fn set_limits(
        &mut self,
        order: &mut Order,
        own: GroupLimits,
        defaults: GroupLimits,
    ) {
        self.limits = own.or(defaults).quotas();
        if self.lanes.served_in_turn() >= self.limits.weight {
            order.end_turn(&mut self.lanes);
        }
        self.controls.get_or_insert_default().has_own_limits = own != GroupLimits::new();
    }

    pub fn waiting_producers(&mut self) -> &mut u32 {
        &mut self.controls.get_or_insert_default().waiting_producers
    }

    pub(super) fn change_gate(
        &mut self,
        closed_at: Time,
        now: Time,
        change: impl FnOnce(&mut Gate),
    ) {
        let gate = &mut self.controls.get_or_insert_default().gate;
        change(gate);
        gate.review(self.tally, closed_at, now);
    }

    /// See [`Gate::follow`].
    #[inline]
    pub(super) fn follow_gate(&mut self, closed_at: Time, now: &Now<'_>) {
        if let Some(controls) = &mut self.controls {
            controls.gate.follow(self.tally, closed_at, now);
        }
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

    pub fn gate(&self) -> Option<&Gate> {
        self.controls.as_ref().map(|controls| &controls.gate)
    }
}
