//! Closing the queue, and the conditions that threads wait for.

use super::State;
use super::rules::Plan;
use super::store::Id;
use super::transition::Cause;
use crate::time::Now;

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
        self.ready.tally().running == 0 && !self.ready.has_unpaused_key_due()
    }

    /// Whether no key will ever be handed out again.
    pub fn is_drained(&self) -> bool {
        match self.stage {
            Stage::Open => false,
            Stage::Closed => !self.ready.has_unpaused_key_due(),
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
        self.stage = stage;
        self.ready.close(now);
        while let Some(id) = self.timers.first_sparing().filter(|_| stage == Stage::Closed) {
            self.carry_out(id, Plan::Due, Cause::Time, now);
        }
        self.close_tickets(None);
    }

    /// Closes the queue in the step that leaves it idle, which may be this one.
    pub fn close_when_idle(&mut self, now: &Now<'_>) {
        self.close_when_idle = true;
        self.close_if_finished(now);
    }

    pub(super) fn close_if_finished(&mut self, now: &Now<'_>) {
        if self.close_when_idle && self.is_idle() {
            self.close(Stage::Closed, now);
        }
    }

    /// Whether a closed queue will still start a run of the key.
    pub(super) fn runs_in_drain(&self, id: Id) -> bool {
        let is_paused = || self.is_paused() || self.ready.is_group_paused(self.keys.group(id));
        self.keys.phase(id).is_due() && !is_paused() && self.stage != Stage::Halted
    }
}
