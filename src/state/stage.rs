//! How far a queue has closed, and how long its drain may last.

use std::time::Duration;

use crate::time::{Now, Time};

/// How long a drain that has no deadline goes on, once the keys from before the close have had their run.
const DRAIN_TIME: Duration = Duration::from_secs(2);

/// It never goes back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stage {
    #[default]
    Open,
    /// Outside adds are refused and timers are left, but a pool finishes what is under way.
    Draining,
    /// Nothing comes due and no pause ends, but what is ready still runs.
    Closed,
    /// Nothing is handed out.
    Halted,
}

#[derive(Default)]
pub(crate) struct Closing {
    pub(super) stage: Stage,
    /// Whether one of the pools is a job, so that the work has to end.
    pub is_job: bool,
    pub(super) when_idle: bool,
    /// Whether it closed because it was idle.
    pub has_finished: bool,
    /// How many keys the close has yet to make ready.
    pub(super) unreleased: usize,
    /// The number of the first hand-out after the close.
    pub(super) first_handout: u64,
    /// When so many runs have ended, the keys from before the close have had theirs.
    pub(super) runs_to_end: u64,
    /// The end of the drain, in real time: as a caller set it, or else by `DRAIN_TIME`.
    deadline: Option<Time>,
    default_deadline: Option<Time>,
}

impl Closing {
    /// Gives the drain a deadline in real time, in place of its own. Of several, the first holds.
    pub fn limit_drain(&mut self, deadline: Time) {
        self.deadline = Some(self.deadline.map_or(deadline, |old| old.min(deadline)));
    }

    pub(super) fn begin_drain_time(&mut self) {
        self.default_deadline.get_or_insert_with(|| Time::now() + DRAIN_TIME);
    }

    /// When the drain ends at the latest, in real time.
    pub fn drain_deadline(&self) -> Time {
        self.deadline.or(self.default_deadline).unwrap_or(Time::NEVER)
    }

    /// Whether the drain is sure to last until this time of the queue's clock. It does not wait for a manual one.
    pub(super) fn drain_waits_for(&self, at: Time, now: &Now<'_>) -> bool {
        let end = self.deadline.or(self.default_deadline).unwrap_or(now.get() + DRAIN_TIME);
        at != Time::NEVER && at <= if now.is_manual() { now.get() } else { end }
    }

    /// Whether a drain has time for further calls of so many keys that it was about to leave. They count as
    /// having had their runs, so that those calls cannot put its end off. On a manual clock, it has no time.
    pub(super) fn spend_time_on(&mut self, keys: u32, now: &Now<'_>) -> bool {
        let has_time = self.stage == Stage::Draining
            && !now.is_manual()
            && self.drain_waits_for(now.get(), now);
        if has_time {
            self.runs_to_end = self.runs_to_end.saturating_sub(keys.into());
        }
        has_time
    }

    pub(super) fn expects_more_keys(&self) -> bool {
        !self.when_idle && self.stage == Stage::Open
    }

    /// A run that was under way at the close has none, so that an add during it runs at once. Later runs
    /// do, or a handler that adds its own key would spin until the drain is over.
    pub(super) fn begins_cooldown(&self, handout: u64) -> bool {
        self.stage <= Stage::Draining && handout >= self.first_handout
    }
}
