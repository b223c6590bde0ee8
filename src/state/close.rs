//! Closing the queue, a pool's drain, and the conditions that threads wait for.

use super::State;
use super::key::GroupId;
use super::ready::{Move, Urgency};
use super::schedule::AtClose;
use super::stage::Stage;
use super::store::Id;
use crate::failure::TicketError;
use crate::time::{Now, Time};
use crate::util::limits::KEYS_PER_LOCK;

impl<K> State<K> {
    #[inline]
    pub fn stage(&self) -> Stage {
        self.closing.stage
    }

    #[inline]
    pub fn is_closed(&self) -> bool {
        self.stage() != Stage::Open
    }

    pub fn is_idle(&self) -> bool {
        self.len() == 0
    }

    pub fn is_settled(&self) -> bool {
        self.ready.tally.running == 0 && !self.has_key_to_run()
    }

    /// Whether no key will ever be handed out again.
    pub fn is_drained(&self) -> bool {
        self.stage() == Stage::Halted || (self.stage() == Stage::Closed && !self.has_key_to_run())
    }

    /// Whether nothing runs, and nothing ever will.
    pub fn is_over(&self) -> bool {
        self.is_drained() && self.ready.tally.running == 0
    }

    /// Moves on to a later `stage`. The caller goes on to [`release_some`](Self::release_some).
    pub fn close(&mut self, stage: Stage, now: &Now<'_>) {
        if self.stage() < Stage::Closed {
            self.expire(usize::MAX, now);
        }
        if self.stage() == Stage::Open && stage != Stage::Draining {
            self.end_breaker_pauses(now);
        }
        self.enter(stage, now);
    }

    /// Like [`close`](Self::close), but leaves overdue delays as they are.
    pub fn enter(&mut self, stage: Stage, now: &Now<'_>) {
        let (unreleased, tally) = (self.timers.heap(AtClose::Runs).len(), self.ready.tally);
        let closing = &mut self.closing;
        (closing.stage, closing.first_handout) = (stage, self.runs.handouts);
        closing.unreleased = if stage == Stage::Halted { 0 } else { unreleased };
        closing.runs_to_end =
            self.meter.runs_ended() + u64::from(tally.ready + tally.running) + unreleased as u64;
        if stage > Stage::Draining {
            self.ready.closed_at = self.ready.closed_at.min(now.get());
        }
        self.timers.has_changed = true;
        self.stop_groups_lingering(now);
        self.refuse_late_tickets(None);
    }

    /// With no pool to wait for a host, each group that is down gets one more try.
    fn end_breaker_pauses(&mut self, now: &Now<'_>) {
        let groups: Vec<_> = self.ready.groups.timers().groups().map(Some).chain([None]).collect();
        for group in groups {
            if self.is_probing(group) {
                self.change_gate(group, now, |gate| {
                    gate.breaker.paused_until = gate.breaker.paused_until.min(now.get());
                });
            }
        }
    }

    /// Makes some of the keys due that were added and wait only to spare runs, and returns whether there are
    /// more. A drain has to include the last edit.
    pub fn release_some(&mut self, now: &Now<'_>) -> bool {
        for _ in 0..self.closing.unreleased.min(KEYS_PER_LOCK) {
            self.closing.unreleased -= 1;
            let Some(id) = self.timers.heap(AtClose::Runs).first().map(|first| first.id) else {
                continue;
            };
            self.timers.cooldowns_mut().forget(id);
            self.come_due(
                id,
                self.timers.get(id),
                self.keys.phase(id).is_running(),
                Move::default(),
                now,
            );
        }
        self.closing.unreleased > 0
    }

    /// Closes the queue in the step that leaves it idle, which may be this one.
    pub fn close_when_idle(&mut self, now: &Now<'_>) {
        self.closing.when_idle = true;
        self.stop_groups_lingering(now);
        self.close_if_finished(now);
    }

    #[inline]
    pub(super) fn close_if_finished(&mut self, now: &Now<'_>) {
        if self.closing.when_idle && self.is_idle() && !self.is_closed() {
            self.closing.has_finished = true;
            self.enter(Stage::Closed, now);
        }
    }

    /// Says that a worker has no state. If no other is at work either, the ready keys cannot start.
    pub fn lack_worker(&mut self) {
        if self.stage() == Stage::Draining && self.ready.tally.running == 0 {
            self.closing.begin_drain_time();
        }
    }

    /// Ends the drain if its time is up, or nothing is left to wait for. Each unlock calls this meanwhile.
    pub fn review_drain(&mut self, now: &Now<'_>) {
        let is_settled = self.is_settled();
        if is_settled || self.meter.runs_ended() >= self.closing.runs_to_end {
            self.closing.begin_drain_time();
        }
        let is_done = is_settled && !self.closing.drain_waits_for(self.next_under_way(), now);
        if self.closing.unreleased == 0 && (is_done || self.closing.drain_deadline() <= Time::now())
        {
            self.close(Stage::Closed, now);
            while self.release_some(now) {}
        }
    }

    /// The next time at which a key that is under way may be able to start.
    fn next_under_way(&self) -> Time {
        let first = |kind| self.timers.heap(kind).first().map(|first| first.at);
        let token = self.timers.next_token().map(|(at, _)| at);
        let paused_keys = self.ready.groups.sums().paused_keys;
        let group = self
            .ready
            .groups
            .timers()
            .next(Urgency::Prompt)
            .filter(|_| paused_keys > 0)
            .map(|(at, _)| at);
        let due = (self.ready.tally.due > paused_keys).then_some(Time::ZERO);
        let next = [first(AtClose::Runs), first(AtClose::GoesOn), token, group, due]
            .into_iter()
            .flatten()
            .min();
        next.map_or(Time::NEVER, |next| next.max(self.ready.gate.pause_end(Time::NEVER)))
    }

    fn has_key_to_run(&self) -> bool {
        self.ready.has_unpaused_key_due() || self.closing.unreleased > 0
    }

    /// In a closed queue, answers the tickets that wait for a run which cannot come: those of one group, or
    /// else all.
    pub(super) fn refuse_late_tickets(&mut self, group: Option<GroupId>) {
        self.tickets.keys(group).into_iter().for_each(|id| self.refuse_ticket_if_too_late(id));
    }

    pub(super) fn refuse_ticket_if_too_late(&mut self, id: Id) {
        if self.is_closed() && !self.may_still_run(id) {
            self.tickets.refuse_waiting(self.keys.key_ref(id), TicketError::Closed, |ticket| {
                self.outbox.wake(ticket)
            });
        }
    }

    fn may_still_run(&self, id: Id) -> bool {
        let is_coming = match self.timers.at_close(id) {
            Some(AtClose::Runs) => true,
            Some(AtClose::GoesOn) => self.stage() == Stage::Draining,
            _ => self.keys.phase(id).is_due(),
        };
        let is_paused =
            self.is_paused_for_good(None) || self.is_paused_for_good(self.keys.group(id));
        is_coming && !is_paused && self.stage() != Stage::Halted
    }

    /// Whether a group, or else the queue, is closed and has a pause that will not end.
    pub(super) fn is_paused_for_good(&self, group: Option<GroupId>) -> bool {
        let gate = self.ready.gate_of(group).filter(|_| self.is_closed());
        gate.is_some_and(|gate| gate.pause_end(self.ready.closed_at) == Time::NEVER)
    }
}
