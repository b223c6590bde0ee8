//! Pausing and closing the whole queue, and the conditions that threads wait for.

use std::time::Duration;

use super::State;
use crate::time::{Now, Time};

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

    pub fn is_paused(&self) -> bool {
        self.paused_until.is_some()
    }

    pub fn is_idle(&self) -> bool {
        self.len() == 0
    }

    pub fn is_settled(&self) -> bool {
        self.runs.len() == 0 && !self.has_unpaused_key_due()
    }

    /// Whether no key will ever be handed out again.
    pub fn is_drained(&self) -> bool {
        match self.stage {
            Stage::Open => false,
            Stage::Closed => !self.has_unpaused_key_due(),
            Stage::Halted => true,
        }
    }

    /// Whether nothing runs, and nothing ever will.
    pub fn is_over(&self) -> bool {
        self.is_drained() && self.runs.len() == 0
    }

    fn has_unpaused_key_due(&self) -> bool {
        !self.is_paused() && self.ready.len() + self.reruns_due > self.groups.held_back().paused_due
    }

    /// Pauses the queue for `time`, or until it is resumed. Of two pauses, the longer holds.
    pub fn pause(&mut self, time: Option<Duration>, now: &Now<'_>) {
        let Some(end) = pause_end(time, now) else { return };
        let was_paused = self.is_paused();
        self.paused_until = self.paused_until.max(Some(end));
        self.outbox.has_news = true;
        if !was_paused {
            self.close_all_tickets();
        }
    }

    pub fn resume(&mut self) {
        if !self.is_closed() {
            self.paused_until = None;
            self.outbox.has_news = true;
        }
    }

    /// Whether a pause is over by `now`. None ends after a close.
    pub(super) fn has_lapsed(&self, paused_until: Time, now: &Now<'_>) -> bool {
        self.will_end(paused_until) && paused_until <= now.get()
    }

    /// Whether a pause ends by itself.
    pub(super) fn will_end(&self, paused_until: Time) -> bool {
        paused_until != Time::NEVER && paused_until <= self.closed_at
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
        if stage == Stage::Closed {
            // These keys wait only to spare runs, and a drain has to include the last edit.
            while let Some(id) = self.schedule.first_debounced_or_cooling() {
                self.make_due(id, now);
            }
        }
        self.close_all_tickets();
    }

    /// The last handle is gone, so nobody can take a key any more.
    pub fn abandon(&mut self, now: &Now<'_>) {
        self.enter(Stage::Halted, now);
        self.close_all_tickets();
    }

    /// Closes the queue in the step that leaves it idle, which may be this one.
    pub fn close_when_idle(&mut self, now: &Now<'_>) {
        self.close_when_idle = true;
        self.close_if_finished(now);
    }

    pub(super) fn close_if_finished(&mut self, now: &Now<'_>) {
        if self.close_when_idle && self.is_idle() && !self.is_closed() {
            self.enter(Stage::Closed, now);
        }
    }

    fn enter(&mut self, stage: Stage, now: &Now<'_>) {
        self.stage = stage;
        self.closed_at = self.closed_at.min(now.get());
        self.outbox.has_news = true;
    }
}

/// When a pause of this length ends, or `None` if it is no pause at all.
pub(super) fn pause_end(time: Option<Duration>, now: &Now<'_>) -> Option<Time> {
    match time {
        None => Some(Time::NEVER),
        Some(Duration::ZERO) => None,
        Some(time) => Some(now.get() + time),
    }
}
