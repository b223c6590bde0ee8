//! What happens as time passes.

use std::time::Duration;

use super::State;
use super::key::{GroupId, NextRun, Phase};
use super::ready::{Move, Urgency};
use super::schedule::{AtClose, Hold, RetryKind, Schedule};
use super::stage::Stage;
use super::store::{Deadline, Id};
use crate::time::{Now, Time};
use crate::util::limits::KEYS_PER_LOCK;

/// What only takes memory once it has lapsed is swept at multiples of this, and so in bulk.
const SWEEP_INTERVAL: Duration = Duration::from_millis(500);

/// What has lapsed and is still there after this long, the delay thread has not got to.
const SWEEP_IS_LATE: Duration = Duration::from_millis(600);

/// After so many calls, the caller looks whether time has fallen behind.
const CALLS_PER_LOOK: usize = 64;

/// More steps than one call can leave for later: a delay, a turn at the tokens, and a cooldown.
const STEPS_PER_CALL: usize = 4;

/// Something that happens at a time. At equal times, they happen in this order.
#[derive(Clone, Copy)]
enum TimedEvent {
    /// The queue's own pause, wait for a token or probe is over.
    Gate,
    /// The same for a group, or it has lingered long enough.
    Group(GroupId),
    Deadline(Deadline),
    /// A token of the retry rate has come for this key.
    Token(Id),
}

impl<K> State<K> {
    /// Gives a key its schedule, or makes it due if the time has come.
    pub(super) fn follow_schedule(
        &mut self,
        id: Id,
        schedule: Schedule,
        is_running: bool,
        how: Move,
        now: &Now<'_>,
    ) {
        let has_come = match self.stage() {
            Stage::Open => schedule.deadline() <= now.get(),
            Stage::Draining => {
                schedule.deadline() <= now.get() && schedule.at_close() != AtClose::IsLeft
            }
            Stage::Closed | Stage::Halted => {
                schedule.added <= now.get() && schedule.at_close() == AtClose::Runs
            }
        };
        if has_come && !self.timers.needs_token(&schedule, now.get()) {
            return self.come_due(id, schedule, is_running, how, now);
        }
        self.timers.set(id, schedule);
        self.set_phase(
            id,
            if is_running { Phase::Running(NextRun::Later) } else { Phase::Delayed },
            how,
            now,
        );
        if has_come {
            // It asks for a token, and gets it if there is one.
            self.ready.open_gate_for_keys(now);
            self.expire(2, now);
        }
    }

    /// Makes a key ready, or its next run due. If it has run too lately, it waits out its cooldown.
    pub(super) fn come_due(
        &mut self,
        id: Id,
        schedule: Schedule,
        is_running: bool,
        how: Move,
        now: &Now<'_>,
    ) {
        // A retry counts only once its own delay is over, so a burst of adds cannot use up a limit.
        let retry = schedule.retry.filter(|retry| retry.kind != RetryKind::RateLimitedAdd);
        if retry.is_some_and(|retry| retry.at <= now.get() && retry.kind != RetryKind::Free) {
            self.keys.edit_data(id, |data| data.retries = data.retries.saturating_add(1));
        }
        if let Some(not_before) = self.timers.cooldowns().end_of(id).filter(|&end| end > now.get())
        {
            let retry = retry.filter(|retry| retry.at > now.get());
            self.timers.set(
                id,
                Schedule {
                    retry,
                    not_before,
                    hold: Hold::Cooldown,
                    ..Schedule::added_at(now.get())
                },
            );
            return self.set_phase(id, Phase::Delayed, how, now);
        }
        self.timers.cancel(id);
        self.set_phase(
            id,
            if is_running { Phase::Running(NextRun::Due) } else { Phase::Ready },
            how,
            now,
        );
    }

    /// Whether an unlock has to do more than wake sleepers and drop a key. Most do not.
    #[inline]
    pub fn needs_attention(&self) -> bool {
        self.timers.has_changed
            || self.ready.may_have_deadline
            || self.unpaid_calls >= CALLS_PER_LOOK
            || self.outbox.cleanup.is_some()
    }

    /// The next moment at which [`catch_up`](Self::catch_up) has something to do.
    pub fn next_deadline(&mut self, now: &Now<'_>) -> Time {
        if self.timers.has_changed || self.ready.may_have_deadline {
            self.ready.open_gate_for_keys(now);
            // Any change can end a drain, so each unlock has to look.
            self.timers.has_changed = self.stage() == Stage::Draining;
            self.ready.may_have_deadline = !self.ready.is_timeless();
            self.deadline = self.find_deadline(now);
        }
        debug_assert_eq!(self.deadline, self.find_deadline(now));
        self.deadline
    }

    fn find_deadline(&self, now: &Now<'_>) -> Time {
        let cooldown = self.timers.cooldowns().first();
        let lapsed =
            cooldown.into_iter().chain(self.ready.groups.timers().next(Urgency::Sweep)).min();
        let sweep = lapsed.map_or(Time::NEVER, |(at, _)| at.round_up(SWEEP_INTERVAL));
        let is_draining = self.stage() == Stage::Draining && !now.is_manual();
        let drain = if is_draining { self.closing.drain_deadline() } else { Time::NEVER };
        self.next_event().map_or(Time::NEVER, |(at, _)| at).min(sweep).min(drain)
    }

    /// Does some of what is due by `now`, and returns whether there may be more.
    pub fn catch_up(&mut self, now: &Now<'_>) -> bool {
        // Both, so that the sweep does not wait for timers that never run out.
        self.expire(KEYS_PER_LOCK, now) | self.sweep(KEYS_PER_LOCK, Duration::ZERO, now)
    }

    pub fn is_time_to_keep_up(&self) -> bool {
        self.unpaid_calls >= CALLS_PER_LOOK
    }

    /// Does the callers' share of what is overdue.
    ///
    /// The delay thread gets no more of the lock than any other thread, so many busy threads could
    /// make timed work faster than it retires it. With this, each call pays for more than it makes.
    pub fn keep_up(&mut self, now: &Now<'_>) {
        let steps = std::mem::take(&mut self.unpaid_calls) * STEPS_PER_CALL;
        self.expire(steps, now);
        self.sweep(steps, SWEEP_IS_LATE, now);
    }

    /// Ends delays, pauses and waits for tokens, and returns whether it stopped at `most` of them.
    ///
    /// They take effect in the order of their times, each as of its own time. So the result is the
    /// same however late this is called. No key leaves, so no id changes.
    pub fn expire(&mut self, most: usize, now: &Now<'_>) -> bool {
        for _ in 0..most {
            let Some((at, event)) = self.next_event().filter(|&(at, _)| at <= now.get()) else {
                return false;
            };
            let now = &now.as_of(at);
            let id = match event {
                TimedEvent::Gate => {
                    self.ready.follow_gate(now);
                    continue;
                }
                TimedEvent::Group(group) => {
                    self.change_group(group, now, |_, _| {});
                    continue;
                }
                TimedEvent::Deadline(deadline)
                    if self.timers.needs_token(&self.timers.get(deadline.id), at) =>
                {
                    let group = self.keys.group(deadline.id);
                    let is_paused = group.is_some_and(|group| self.ready.groups[group].is_paused());
                    self.timers.wait_for_token(deadline, group, is_paused);
                    continue;
                }
                TimedEvent::Deadline(deadline) => deadline.id,
                TimedEvent::Token(id) => {
                    self.timers.spend_next_token();
                    id
                }
            };
            self.come_due(
                id,
                self.timers.get(id),
                self.keys.phase(id).is_running(),
                Move::default(),
                now,
            );
        }
        true
    }

    fn next_event(&self) -> Option<(Time, TimedEvent)> {
        let kinds: &[AtClose] = match self.stage() {
            Stage::Open => &[AtClose::Runs, AtClose::GoesOn, AtClose::IsLeft],
            Stage::Draining => &[AtClose::Runs, AtClose::GoesOn],
            Stage::Closed => &[],
            Stage::Halted => return None,
        };
        let mut next: Option<(Time, TimedEvent)> = None;
        let mut consider = |at: Time, event| {
            if next.is_none_or(|(soonest, _)| at < soonest) && at != Time::NEVER {
                next = Some((at, event));
            }
        };
        let ready = &self.ready;
        if !ready.is_timeless() {
            let gate = ready.gate.next_change(ready.has_startable_key(), ready.closed_at);
            gate.into_iter().for_each(|at| consider(at, TimedEvent::Gate));
            let groups = ready
                .groups
                .timers()
                .next(Urgency::Prompt)
                .into_iter()
                .chain(ready.next_to_stop_lingering());
            groups.min().into_iter().for_each(|(at, group)| consider(at, TimedEvent::Group(group)));
        }
        let first = kinds
            .iter()
            .filter_map(|&kind| self.timers.heap(kind).first())
            .min_by_key(|first| first.order());
        first.into_iter().for_each(|first| consider(first.at, TimedEvent::Deadline(*first)));
        let token = self.timers.next_token().filter(|_| !kinds.is_empty());
        token.into_iter().for_each(|(at, id)| consider(at, TimedEvent::Token(id)));
        next
    }

    /// Forgets the cooldowns and groups that lapsed at least `ago`, and returns whether it stopped at
    /// `most` of them.
    fn sweep(&mut self, most: usize, ago: Duration, now: &Now<'_>) -> bool {
        let has_lapsed = |&(at, _): &(Time, Id)| at + ago <= now.get();
        for _ in 0..most {
            if let Some((_, id)) = self.timers.cooldowns().first().filter(has_lapsed) {
                self.timers.cooldowns_mut().forget(id);
                if !self.keys.phase(id).is_held() {
                    self.forget(id);
                }
            } else if let Some((_, group)) =
                self.ready.groups.timers().next(Urgency::Sweep).filter(has_lapsed)
            {
                self.change_group(group, now, |_, _| {});
            } else {
                return false;
            }
        }
        true
    }
}
