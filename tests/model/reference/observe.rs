//! The questions that change nothing.

use std::time::Duration;

use requeue::{KeyState, Stats, WaitError};

use super::{Kind, Nanos, Phase, Reference};
use crate::script::Key;
use crate::view::Row;

impl Reference {
    pub fn is_closed(&self) -> bool {
        self.phase != Phase::Open
    }

    pub fn wait_idle(&self) -> Result<(), WaitError> {
        self.wait_for(self.held.is_empty())
    }

    pub fn wait_settled(&self) -> Result<(), WaitError> {
        self.wait_for(self.runs.is_empty() && self.ready.oldest_first().is_empty())
    }

    pub fn stats(&self) -> Stats {
        let mut stats = self.totals;
        stats.ready = self.ready.oldest_first().len();
        stats.running = self.runs.len();
        stats.delayed = self.held.len() - stats.ready - stats.running;
        stats
    }

    pub fn snapshot(&self) -> Vec<Row> {
        let row = |key, state, priority| Row {
            key,
            state,
            priority,
            retries: self.held[&key].retries,
            due_in: Duration::ZERO,
            running_for: Duration::ZERO,
        };
        let mut rows = Vec::new();
        for run in &self.runs {
            rows.push(Row {
                running_for: duration(self.now - run.started),
                ..row(run.handout.key, KeyState::Running, run.handout.priority)
            });
        }
        for &key in self.ready.oldest_first() {
            rows.push(row(key, KeyState::Ready, self.next_priority(key)));
        }
        for request in self.requests.soonest_first() {
            let key = request.key;
            if rows.iter().all(|row| row.key != key) {
                rows.push(Row {
                    due_in: duration(request.deadline.saturating_sub(self.now)),
                    ..row(key, KeyState::Delayed, self.next_priority(key))
                });
            }
        }
        rows
    }

    pub fn has_request(&self, key: Key, kind: Kind) -> bool {
        self.requests.find(key, kind).is_some()
    }

    /// Whether the key is ready, or runs with a re-run due.
    pub fn is_due(&self, key: Key) -> bool {
        let mut runs = self.runs.iter();
        self.ready.contains(key) || runs.any(|run| run.handout.key == key && run.rerun_due)
    }

    /// Whether no key will ever be handed out again.
    pub(super) fn is_exhausted(&self) -> bool {
        match self.phase {
            Phase::Open => false,
            Phase::Draining => !self.held.keys().any(|&key| self.is_due(key)),
            Phase::Halted => true,
        }
    }

    pub(super) fn next_priority(&self, key: Key) -> i32 {
        self.held[&key].priority.expect("a run was asked for")
    }

    fn wait_for(&self, condition: bool) -> Result<(), WaitError> {
        if condition {
            Ok(())
        } else if self.is_exhausted() && self.runs.is_empty() {
            Err(WaitError::Closed)
        } else {
            Err(WaitError::Timeout)
        }
    }
}

/// The nearest `Duration`: a run can be older than the longest one.
fn duration(nanos: Nanos) -> Duration {
    const SECOND: Nanos = 1_000_000_000;
    u64::try_from(nanos / SECOND)
        .map_or(Duration::MAX, |seconds| Duration::new(seconds, (nanos % SECOND) as u32))
}
