//! The one place where a key changes its phase.

use std::time::Duration;

use super::State;
use super::keys::GroupId;
use super::phase::{NextRun, Phase};
use super::ready::{GroupEvent, Share};
use super::rules::{Added, DelayReason, OutcomeKind, Plan};
use super::store::Id;
use super::tickets::TicketError;
use crate::time::{Now, Time};

/// A key's phase. Any part can read it, but only this file can write it.
#[derive(Default)]
pub(super) struct PhaseCell(Phase);

impl PhaseCell {
    pub fn get(&self) -> Phase {
        self.0
    }
}

/// Why a key changes its phase.
#[derive(Clone, Copy)]
pub(super) enum Cause {
    Add(Added),
    /// Its time has come, the queue has closed, or its run asks to be repeated.
    Time,
    Start(Share),
    /// The end of a run that began at this time.
    End(OutcomeKind, Time, Share),
    Remove,
}

impl<K> State<K> {
    /// Carries out a rule's plan: sets the key's requests, and moves it to the phase that follows.
    #[inline(always)]
    pub(super) fn carry_out(
        &mut self,
        id: Id,
        from: Phase,
        plan: Plan,
        cause: Cause,
        now: &Now<'_>,
    ) {
        let stays_running = from.is_running() && !matches!(cause, Cause::End(..));
        let either = |next_run, phase| if stays_running { Phase::Running(next_run) } else { phase };
        if from.has_requests() && !matches!(plan, Plan::Keep | Plan::Wait(..)) {
            self.timers.cancel(id);
        }
        let to = match plan {
            Plan::Leave => either(NextRun::Removed, Phase::NotHeld),
            Plan::Keep if from.is_running() && !stays_running => Phase::Delayed,
            Plan::Keep => from,
            Plan::Due if stays_running => Phase::Running(NextRun::Due),
            Plan::Due => self.ready_or_cooldown(id, now),
            Plan::Wait(reason, delay) | Plan::WaitInstead(reason, delay) => {
                self.timers.request(id, reason, now.get(), delay);
                either(NextRun::Later, Phase::Delayed)
            }
            Plan::WaitFixed { reason, delay, timer } => {
                self.timers.request(id, reason, now.get(), delay);
                if let Some(at) = timer {
                    self.timers.request(id, DelayReason::Timer, at, Duration::ZERO);
                }
                Phase::Fixed
            }
        };
        self.transition(id, from, to, cause, now);
    }

    /// [`carry_out`](Self::carry_out), for the less frequent operations, which need no copy of it inlined.
    pub(super) fn apply(&mut self, id: Id, plan: Plan, cause: Cause, now: &Now<'_>) {
        self.carry_out(id, self.keys.phase(id), plan, cause, now);
    }

    /// Moves a key to another phase, and tells the lanes, its group, the meter and its tickets.
    ///
    /// If the key leaves, other keys may have new ids afterwards.
    #[inline(always)]
    pub(super) fn transition(
        &mut self,
        id: Id,
        from: Phase,
        to: Phase,
        cause: Cause,
        now: &Now<'_>,
    ) {
        debug_assert_eq!(self.keys.phase(id), from);
        if from != to {
            self.keys[id].phase.0 = to;
            let share = match cause {
                Cause::Start(share) | Cause::End(.., share) => share,
                _ => Share::Own,
            };
            let event = self.ready.shift(self.keys.key_ref(id), from, to, share, now);
            self.follow_group(event);
        }
        if to.is_due() && !from.is_due() {
            self.meter.became_due(id, now);
        }
        match cause {
            Cause::Add(added) => self.meter.added(added),
            Cause::Time => {}
            Cause::Start(_) => self.meter.started(id, now),
            Cause::End(outcome, since, _) => self.meter.ended(outcome, since, now),
            Cause::Remove => self.meter.removed(),
        }
        if !self.tickets.is_empty() {
            self.tell_tickets(id, cause);
        }
        if to == Phase::NotHeld {
            if self.timers.cooldown_end(id).is_none() {
                self.forget(id);
            }
            self.close_if_finished(now);
        }
    }

    fn tell_tickets(&mut self, id: Id, cause: Cause) {
        let (key, wake) = (self.keys.key_ref(id), |ticket| self.outbox.wake_ticket(ticket));
        match cause {
            Cause::Add(_) | Cause::Time => {}
            Cause::Start(_) => self.tickets.run_began(key),
            Cause::End(outcome, ..) => self.tickets.run_ended(key, outcome, wake),
            Cause::Remove => self.tickets.refuse_waiting(key, TicketError::Removed, wake),
        }
        self.close_tickets_of(id);
    }

    /// Passes on what a change of a group means for the other parts.
    #[inline]
    pub(super) fn follow_group(&mut self, event: GroupEvent) {
        match event {
            GroupEvent::None => {}
            GroupEvent::Paused(group) => {
                if let Some(group) = group {
                    self.timers.skip_group(group);
                }
                self.close_tickets(group);
            }
            GroupEvent::Resumed(group, at) => self.timers.stop_skipping_group(group, at),
            GroupEvent::Forgotten(label) => self.outbox.drop_label(label),
        }
    }

    /// In a closed queue, answers the tickets that wait for a run which cannot come: those of one
    /// group, or else all.
    pub(super) fn close_tickets(&mut self, group: Option<GroupId>) {
        if self.is_closed() {
            self.tickets.keys(group).into_iter().for_each(|id| self.close_tickets_of(id));
        }
    }

    pub(super) fn close_tickets_of(&mut self, id: Id) {
        if self.is_closed() && !self.runs_in_drain(id) {
            let key = self.keys.key_ref(id);
            self.tickets
                .refuse_waiting(key, TicketError::Closed, |ticket| self.outbox.wake_ticket(ticket));
        }
    }

    /// The phase of a key that has come due. If it has run too lately, it waits out its cooldown.
    #[inline]
    fn ready_or_cooldown(&mut self, id: Id, now: &Now<'_>) -> Phase {
        match self.timers.cooldown_end(id) {
            Some(end) if !self.is_closed() && end > now.get() => {
                self.timers.request(id, DelayReason::Cooldown, now.get(), end.since(now.get()));
                Phase::Fixed
            }
            _ => Phase::Ready,
        }
    }
}
