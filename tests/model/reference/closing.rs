//! Closing, a pool's drain, and the end of a job.

use super::Reference;
use super::wait::Wait;
use crate::reach::Rule;
use crate::script::{Key, Purpose};

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Stage {
    Open,
    /// A pool finishes what is under way. On a manual clock, that lasts for as long as it has work.
    Draining,
    /// Only what is due still runs.
    Closed,
    Halted,
}

impl Reference {
    pub fn is_closed(&self) -> bool {
        self.stage != Stage::Open
    }

    pub fn close(&mut self) {
        if !self.is_closed() {
            self.enter(if self.pool.is_some() { Stage::Draining } else { Stage::Closed });
        }
        self.settle();
    }

    pub fn close_now(&mut self) {
        self.enter(Stage::Halted);
        self.settle();
    }

    /// Whether no key will ever be handed out again.
    pub fn is_exhausted(&self) -> bool {
        self.stage == Stage::Halted || (self.stage == Stage::Closed && !self.has_key_to_run())
    }

    pub(super) fn is_job(&self) -> bool {
        self.pool.is_some_and(|(pool, _)| pool.purpose != Purpose::Service)
    }

    pub(super) fn is_settled(&self) -> bool {
        self.running() == 0 && !self.has_key_to_run()
    }

    /// Whether time can still end this wait.
    pub(super) fn goes_on(&self, wait: &Wait) -> bool {
        self.stage == Stage::Open || (self.stage == Stage::Draining && wait.is_under_way())
    }

    /// Whether a key of a closed queue has a run ahead of it.
    pub(super) fn may_still_run(&self, key: Key) -> bool {
        let comes = |wait: Wait| wait.is_last_edit() || self.goes_on(&wait);
        (self.is_due(key) || self.waiting.of(key).is_some_and(comes))
            && !self.is_paused_for_good(key)
            && self.stage != Stage::Halted
    }

    /// Ends a job that is idle and a drain that has no work, and answers the tickets that are too late.
    pub(super) fn go_on_closing(&mut self) {
        let ends_when_idle = self.pool.is_some_and(|(pool, _)| pool.purpose == Purpose::UntilIdle);
        if self.stage == Stage::Open && ends_when_idle && self.held.is_empty() {
            (self.stage, self.frozen_at, self.has_finished) = (Stage::Closed, Some(self.now), true);
        }
        if self.stage == Stage::Draining && self.is_settled() {
            self.reached.note_if(!self.waiting.last_edits().is_empty(), Rule::EditAtEndOfDrain);
            self.enter(Stage::Closed);
        }
        if self.is_closed() {
            self.close_tickets();
        }
    }

    fn enter(&mut self, stage: Stage) {
        let was_open = std::mem::replace(&mut self.stage, stage) == Stage::Open;
        if stage != Stage::Draining {
            self.frozen_at.get_or_insert(self.now);
            if was_open {
                self.end_breaker_pauses();
            }
        }
        if stage != Stage::Halted {
            for key in self.waiting.last_edits() {
                self.cooldown_ends.remove(&key);
                self.come_due(key, self.waiting.of(key).expect("the key waits"));
            }
        }
    }

    fn has_key_to_run(&self) -> bool {
        self.held.keys().any(|&key| self.is_due(key) && !self.is_under_pause(key))
    }
}
