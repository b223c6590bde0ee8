//! The questions that change nothing.

use std::collections::BTreeMap;
use std::time::Duration;

use requeue::{DelayReason, GroupStats, KeyState, Stats, WaitError};

use super::{Held, Kind, Nanos, Reference, Run};
use crate::script::{GroupName, Key};
use crate::view::Row;

impl Reference {
    pub fn is_closed(&self) -> bool {
        self.closed_at.is_some()
    }

    pub fn wait_idle(&self) -> Result<(), WaitError> {
        self.wait_for(self.held.is_empty())
    }

    pub fn wait_settled(&self) -> Result<(), WaitError> {
        let mut ready = self.ready.oldest_first().iter();
        self.wait_for(self.running() == 0 && ready.all(|&key| self.is_under_pause(key)))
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
        for request in self.requests.soonest_first() {
            let key = request.key;
            if rows.iter().all(|row| row.key != key) {
                rows.push(Row {
                    due_in: duration(request.deadline.saturating_sub(self.now)),
                    delayed_by: Some(reason(request.kind)),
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

    /// Whether another run of the key has been asked for.
    pub(super) fn is_wanted(&self, key: Key) -> bool {
        self.is_due(key) || self.requests.any_for(key)
    }

    pub(super) fn is_group_full(&self, key: Key) -> bool {
        self.groups[self.group_of(key) as usize].is_full()
    }

    pub(super) fn is_full(&self) -> bool {
        self.held.len() >= self.settings.capacity.unwrap_or(usize::MAX)
    }

    /// Whether no key will ever be handed out again.
    pub(super) fn is_exhausted(&self) -> bool {
        self.is_closed() && !self.held.keys().any(|&key| self.runs_in_drain(key))
    }

    pub(super) fn runs_in_drain(&self, key: Key) -> bool {
        self.is_due(key) && !self.is_under_pause(key) && !self.halted
    }

    pub(super) fn next_priority(&self, key: Key) -> i32 {
        self.held[&key].priority.expect("a run was asked for")
    }

    fn is_under_pause(&self, key: Key) -> bool {
        self.is_paused() || self.is_group_paused(self.group_of(key))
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

fn reason(kind: Kind) -> DelayReason {
    match kind {
        Kind::Timer => DelayReason::Timer,
        Kind::Debounce => DelayReason::Debounce,
        Kind::RateLimited => DelayReason::RateLimit,
        Kind::Retry => DelayReason::Retry,
        Kind::Postponement => DelayReason::Postponed,
        Kind::Cooldown => DelayReason::Cooldown,
    }
}

/// The nearest `Duration`: a run can be older than the longest one.
fn duration(nanos: Nanos) -> Duration {
    const SECOND: Nanos = 1_000_000_000;
    u64::try_from(nanos / SECOND)
        .map_or(Duration::MAX, |seconds| Duration::new(seconds, (nanos % SECOND) as u32))
}
