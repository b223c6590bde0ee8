//! Closing the queue, and the conditions that threads wait for.

use super::State;
use super::phase::Phase;
use super::ready::GateChange;
use super::rules::Plan;
use super::store::Id;
use super::transition::Cause;
use crate::time::Now;
use crate::util::limits::KEYS_PER_LOCK;

/// How far a queue has closed. It never goes back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stage {
    Open,
    /// No request comes due, but what is ready still runs.
    Closed,
    /// Nothing is handed out.
    Halted,
}

impl<K> State<K> {
    pub fn stage(&self) -> Stage {
        self.stage
    }

    pub fn is_closed(&self) -> bool {
        self.stage != Stage::Open
    }

    pub fn is_idle(&self) -> bool {
        self.len() == 0
    }

    pub fn is_settled(&self) -> bool {
        self.ready.tally().running == 0 && !self.has_key_to_run()
    }

    /// Whether no key will ever be handed out again.
    pub fn is_drained(&self) -> bool {
        match self.stage {
            Stage::Open => false,
            Stage::Closed => !self.has_key_to_run(),
            Stage::Halted => true,
        }
    }

    /// Whether nothing runs, and nothing ever will.
    pub fn is_over(&self) -> bool {
        self.is_drained() && self.ready.tally().running == 0
    }

    /// Moves on to `stage`, unless the queue is there already.
    pub fn close(&mut self, stage: Stage, now: &Now<'_>) {
        if stage <= self.stage {
            return;
        }
        if !self.is_closed() {
            self.expire(usize::MAX, now);
        }
        self.enter(stage, now);
    }

    /// Like [`close`](Self::close), but leaves overdue delays as they are.
    pub fn enter(&mut self, stage: Stage, now: &Now<'_>) {
        self.stage = stage;
        self.stop_groups_lingering(now);
        for gate in self.ready.close(now) {
            self.change_gate(gate, GateChange::Close, now);
        }
        self.close_tickets(None);
    }

    /// Makes some of the keys due that wait for a debounce or a cooldown, and returns whether there are
    /// more. They wait only to spare runs, and a drain has to include the last edit.
    ///
    /// Whoever closes the queue calls this until it is done. Those keys count as due meanwhile.
    pub fn release_for_drain(&mut self, now: &Now<'_>) -> bool {
        for _ in 0..KEYS_PER_LOCK {
            let Some(id) = self.next_to_release() else { break };
            self.apply(id, Plan::Due, Cause::Time, now);
        }
        self.next_to_release().is_some()
    }

    /// Closes the queue in the step that leaves it idle, which may be this one.
    pub fn close_when_idle(&mut self, now: &Now<'_>) {
        self.close_when_idle = true;
        self.stop_groups_lingering(now);
        self.close_if_finished(now);
    }

    #[inline]
    pub(super) fn close_if_finished(&mut self, now: &Now<'_>) {
        if self.close_when_idle && self.is_idle() && !self.is_closed() {
            self.enter(Stage::Closed, now);
        }
    }

    /// Whether a closed queue will still start a run of the key.
    pub(super) fn runs_in_drain(&self, id: Id) -> bool {
        let is_paused = || self.is_paused() || self.ready.is_group_paused(self.keys.group(id));
        self.counts_as_due(id, self.keys.phase(id)) && !is_paused() && self.stage != Stage::Halted
    }

    pub(super) fn counts_as_due(&self, id: Id, phase: Phase) -> bool {
        phase.is_due() || (self.stage == Stage::Closed && self.timers.is_sparing(id))
    }

    fn next_to_release(&self) -> Option<Id> {
        self.timers.first_sparing().filter(|_| self.stage == Stage::Closed)
    }

    fn has_key_to_run(&self) -> bool {
        self.ready.has_unpaused_key_due() || self.next_to_release().is_some()
    }
}
