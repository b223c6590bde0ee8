//! What happens as time passes.

use std::time::Duration;

use super::keys::GroupId;
use super::ready::{GroupChange, Urgency};
use super::rules::Plan;
use super::timers::Due;
use super::transition::Cause;
use super::{Stage, State};
use crate::time::{Now, Time};
use crate::util::limits::KEYS_PER_LOCK;

/// What only takes memory once it has lapsed is swept at multiples of this, and so in bulk.
const SWEEP_INTERVAL: Duration = Duration::from_millis(500);

/// What has lapsed and is still there after this long, the delay thread has not got to.
const SWEEP_IS_LATE: Duration = Duration::from_millis(600);

/// After so many calls, the caller looks whether time has fallen behind.
const CALLS_PER_LOOK: u64 = 64;

/// More steps than one call can leave for later: a delay, a turn at the tokens, and a cooldown.
const STEPS_PER_CALL: u64 = 4;

impl<K> State<K> {
    /// Whether anything waits for a time. Every unlock asks, and in many queues nothing does.
    pub fn has_deadlines(&self) -> bool {
        !(self.timers.is_empty() && self.ready.is_timeless())
    }

    /// The next moment at which [`catch_up`](Self::catch_up) has something to do.
    pub fn next_deadline(&self) -> Time {
        let or_never = |at: Option<Time>| at.unwrap_or(Time::NEVER);
        let mut next = if self.is_closed() { Time::NEVER } else { self.timers.next_at() };
        let mut lapsed = or_never(self.timers.first_cooldown().map(|cooldown| cooldown.at));
        if !self.ready.is_timeless() {
            let group = or_never(self.next_group().map(|(at, _)| at));
            let gate = or_never(self.ready.next_change().filter(|_| self.stage != Stage::Halted));
            let unused = self.ready.groups().timers().next(Urgency::Sweep).map(|(at, _)| at);
            (next, lapsed) = (next.min(group).min(gate), lapsed.min(or_never(unused)));
        }
        next.min(lapsed.round_up(SWEEP_INTERVAL))
    }

    /// Does some of what is due by `now`, and returns whether there may be more.
    pub fn catch_up(&mut self, now: &Now<'_>) -> bool {
        // Both, so that the sweep does not wait for timers that never run out.
        self.expire(KEYS_PER_LOCK, now) | self.sweep(KEYS_PER_LOCK, Duration::ZERO, now)
    }

    /// Does the callers' share of what is overdue.
    ///
    /// The delay thread gets no more of the lock than any other thread, so many busy threads could
    /// make timed work faster than it retires it. With this, each call pays for more than it makes.
    pub fn keep_up(&mut self, now: &Now<'_>) {
        let steps = ((self.meter.calls() - self.calls_paid_for) * STEPS_PER_CALL) as usize;
        self.calls_paid_for = self.meter.calls();
        self.expire(steps, now);
        self.sweep(steps, SWEEP_IS_LATE, now);
    }

    pub fn is_time_to_keep_up(&self) -> bool {
        self.meter.calls() - self.calls_paid_for >= CALLS_PER_LOOK
    }

    /// Ends delays, pauses and waits for tokens, and returns whether it stopped at `most` of them.
    ///
    /// They take effect in the order of their times, each as of its own time. So the result is the
    /// same however late this is called. No key leaves, so no id changes and no user code is due.
    pub fn expire(&mut self, most: usize, now: &Now<'_>) -> bool {
        self.ready.catch_up(now);
        for _ in 0..most {
            let due = self.next_request().filter(|due| due.at <= now.get());
            // At equal times, a group comes before a request.
            let limit = due.map_or(now.get(), |due| due.at);
            if let Some((at, group)) = self.next_group().filter(|&(at, _)| at <= limit) {
                self.change_group(group, GroupChange::CatchUp, &now.as_of(at));
            } else if let Some(due) = due {
                self.step(&due, &now.as_of(due.at));
            } else {
                return false;
            }
        }
        true
    }

    fn step(&mut self, due: &Due, now: &Now<'_>) {
        let (id, group) = (due.request.id, self.keys.group(due.request.id));
        if self.timers.step(due, group, self.ready.is_group_paused(group)) {
            // A retry counts only when it comes due, so one that an add overtakes does not.
            if self.timers.counts_as_retry(&due.request) {
                self.keys.edit_data(id, |data| data.retries = data.retries.saturating_add(1));
            }
            self.apply(id, Plan::Due, Cause::Time, now);
        }
    }

    /// Forgets the cooldowns and groups that lapsed at least `ago`, and returns whether it stopped at
    /// `most` of them.
    fn sweep(&mut self, most: usize, ago: Duration, now: &Now<'_>) -> bool {
        let has_lapsed = |at: Time| at + ago <= now.get();
        for _ in 0..most {
            let cooldown = self.timers.first_cooldown().filter(|first| has_lapsed(first.at));
            let group = self.ready.groups().timers().next(Urgency::Sweep);
            if let Some(id) = cooldown.map(|cooldown| cooldown.id) {
                self.timers.forget_cooldown(id);
                if !self.keys.phase(id).is_held() {
                    self.forget(id);
                }
            } else if let Some((_, group)) = group.filter(|&(at, _)| has_lapsed(at)) {
                self.change_group(group, GroupChange::CatchUp, now);
            } else {
                return false;
            }
        }
        true
    }

    fn next_request(&self) -> Option<Due> {
        if self.is_closed() { None } else { self.timers.next() }
    }

    /// The next group whose keys stop waiting for a pause, a token or a fuller batch.
    fn next_group(&self) -> Option<(Time, GroupId)> {
        let gate = self.ready.groups().timers().next(Urgency::Prompt);
        let next = gate.into_iter().chain(self.ready.next_to_stop_lingering()).min();
        next.filter(|_| self.stage != Stage::Halted)
    }
}
