//! The questions that change nothing.

use std::collections::BTreeMap;
use std::time::Duration;

use requeue::{DelayReason, GroupStats, KeyState, Stats, WaitError};

use super::{Held, Nanos, Reference, Run, SECOND};
use crate::script::{GroupName, Key};
use crate::view::Row;

impl Reference {
    pub fn wait_idle(&self) -> Result<(), WaitError> {
        self.wait_for(self.held.is_empty())
    }

    pub fn wait_settled(&self) -> Result<(), WaitError> {
        self.wait_for(self.is_settled())
    }

    pub fn stats(&self) -> Stats {
        let mut stats = self.totals;
        stats.ready = self.ready.oldest_first().len();
        stats.running = self.running();
        stats.delayed = self.held.len() - stats.ready - stats.running;
        stats
    }

    /// The groups that have keys or are paused.
    pub fn group_snapshot(&self) -> BTreeMap<GroupName, GroupStats> {
        let mut groups = BTreeMap::<_, GroupStats>::new();
        for (&key, held) in &self.held {
            let stats = groups.entry(self.group_of(key)).or_default();
            *match held {
                Held { run: Some(_), .. } => &mut stats.running,
                Held { ready_since: Some(_), .. } => &mut stats.ready,
                _ => &mut stats.delayed,
            } += 1;
        }
        for group in (0..self.settings.group_count()).filter(|&group| self.is_group_paused(group)) {
            groups.entry(group).or_default().paused = true;
        }
        for (&group, stats) in &mut groups {
            stats.failures = self.groups[group as usize].breaker.streak;
        }
        groups
    }

    /// Running keys, longest first; then ready keys, oldest first; then the others, soonest first.
    pub fn snapshot(&self) -> Vec<Row> {
        let row = |key, state, priority| Row {
            key,
            value: self.whole_value(key),
            state,
            priority,
            retries: self.held[&key].retries,
            due_in: Duration::ZERO,
            delayed_by: None,
            running_for: Duration::ZERO,
        };
        let mut rows = Vec::new();
        let mut runs: Vec<_> = self.held.values().filter_map(|held| held.run.as_ref()).collect();
        runs.sort_by_key(|run| run.number);
        for run in runs {
            rows.push(Row {
                running_for: duration(self.now - run.started),
                ..row(run.handout.key, KeyState::Running, run.handout.priority)
            });
        }
        for &key in self.ready.oldest_first() {
            rows.push(row(key, KeyState::Ready, self.next_priority(key)));
        }
        for (key, wait) in self.waiting.soonest_first() {
            if self.held[&key].run.is_none() {
                rows.push(Row {
                    due_in: duration(wait.end().saturating_sub(self.now)),
                    delayed_by: Some(wait.reason()),
                    ..row(key, KeyState::Delayed, self.next_priority(key))
                });
            }
        }
        rows
    }

    /// What the key's next run waits for, even if the key is running.
    pub fn waits_for(&self, key: Key) -> Option<DelayReason> {
        self.waiting.of(key).map(|wait| wait.reason())
    }

    /// Whether the key is ready, or runs with a re-run due.
    pub fn is_due(&self, key: Key) -> bool {
        let Some(held) = self.held.get(&key) else {
            return false;
        };
        held.ready_since.is_some() || held.run.as_ref().is_some_and(|run| run.rerun_due)
    }

    pub fn is_interrupted(&self, key: Key) -> bool {
        matches!(self.held[&key].run, Some(Run { interrupted: true, .. }))
    }

    /// Whether a key that could start is waiting, while a delay, a pause or a group's wait for a
    /// token ends within this time.
    pub fn has_key_and_event_within(&self, time: Duration) -> bool {
        self.startable().next().is_some()
            && self.next_event().is_some_and(|moment| moment <= self.now + time.as_nanos())
    }

    pub(super) fn is_group_full(&self, key: Key) -> bool {
        self.groups[self.group_of(key) as usize].is_full()
    }

    pub(super) fn is_full(&self) -> bool {
        self.held.len() >= self.settings.capacity.unwrap_or(usize::MAX)
    }

    pub(super) fn next_priority(&self, key: Key) -> i32 {
        self.held[&key].priority.expect("a run was asked for")
    }

    pub(super) fn running(&self) -> usize {
        self.groups.iter().map(|group| group.running).sum()
    }

    fn wait_for(&self, condition: bool) -> Result<(), WaitError> {
        if condition {
            Ok(())
        } else if self.is_exhausted() && self.running() == 0 {
            Err(WaitError::Closed)
        } else {
            Err(WaitError::Timeout)
        }
    }
}

/// The nearest `Duration`: a run can be older than the longest one.
fn duration(nanos: Nanos) -> Duration {
    u64::try_from(nanos / SECOND)
        .map_or(Duration::MAX, |seconds| Duration::new(seconds, (nanos % SECOND) as u32))
}
