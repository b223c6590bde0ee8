//! Counts what happens to keys, and times it if someone has asked for that.

// Without the feature, nothing reads what only the collector exports.
#![cfg_attr(not(feature = "prometheus"), allow(dead_code))]

use std::time::Duration;

use super::key::Tally;
use super::runs::OutcomeKind;
use super::store::{ByKey, Column, Id, columns};
use crate::time::{Now, Time};

const BUCKETS: usize = 12;

/// The upper bounds of the buckets for times: powers of ten from 10 ns to 1000 s.
pub(crate) const TIME_BUCKETS: [f64; BUCKETS] =
    [1e-8, 1e-7, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1e0, 1e1, 1e2, 1e3];

/// The upper bounds of the buckets for the sizes of batches.
pub(crate) const BATCH_BUCKETS: [f64; BUCKETS] =
    [1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0, 128.0, 256.0, 512.0, 1024.0, 2048.0];

/// A queue's gauges and counters at one moment, from [`Queue::stats`](crate::Queue::stats).
///
/// Each held key is in exactly one of `ready`, `delayed` and `running`. Each ended run is in
/// exactly one of `succeeded`, `retried`, `given_up`, `postponed` and `cancelled`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Keys waiting for a worker, including those that a limit or a pause holds back.
    pub ready: usize,
    /// Keys waiting for a delay, a retry, the debounce or their cooldown.
    pub delayed: usize,
    /// Keys that have been handed out and have no verdict yet.
    pub running: usize,
    /// Adds that returned [`Added::New`](crate::Added::New).
    pub added: u64,
    /// Adds that returned [`Added::Merged`](crate::Added::Merged).
    pub merged: u64,
    /// Runs begun. All the calls that [halving](crate::BatchBuilder#halving) takes are one run of a key.
    pub started: u64,
    /// Runs that succeeded, with or without a requeue.
    pub succeeded: u64,
    /// Runs that failed and kept their key.
    pub retried: u64,
    /// Runs that failed for good: permanently, or with their retries used up.
    pub given_up: u64,
    /// Runs that put their key off until later.
    pub postponed: u64,
    /// Runs that failed because they were interrupted, and runs that would have been retried or
    /// postponed had their key not been removed meanwhile. A hook sees them as `Outcome::Interrupted`
    /// and `Outcome::Removed`.
    pub cancelled: u64,
    /// Calls of [`remove`](crate::Queue::remove) and [`cancel`](crate::Queue::cancel) that found their
    /// key.
    pub removed: u64,
}

/// Something about so many runs that their verdicts do not tell.
#[derive(Clone, Copy)]
pub(crate) enum Incident {
    Panic(usize),
    Timeout(usize),
    /// They were handed out as one batch.
    Batch(usize),
}

/// The counters that `Stats` does not have.
#[derive(Clone, Copy, Default)]
pub(crate) struct Counts {
    /// How often a key has become ready, or its next run due.
    pub became_due: u64,
    pub panics: u64,
    pub timeouts: u64,
    pub retries_used_up: u64,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Histogram {
    /// One count for each bucket, and one for larger values.
    pub counts: [u64; BUCKETS + 1],
    /// In nanoseconds, or in keys.
    pub sum: u128,
}

impl Histogram {
    pub fn add(&mut self, other: &Self) {
        self.counts.iter_mut().zip(other.counts).for_each(|(count, more)| *count += more);
        self.sum = self.sum.saturating_add(other.sum);
    }

    fn observe_time(&mut self, time: Duration) {
        let nanos = u64::try_from(time.as_nanos()).unwrap_or(u64::MAX);
        self.observe(nanos.saturating_sub(1).checked_ilog10().unwrap_or(0), time.as_nanos());
    }

    fn observe(&mut self, bucket: u32, value: u128) {
        self.counts[BUCKETS.min(bucket as usize)] += 1;
        self.sum = self.sum.saturating_add(value);
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Histograms {
    pub waited: Histogram,
    pub worked: Histogram,
    pub batches: Histogram,
}

columns! {
    struct Columns {
        /// When each key's next run became due, since the clock's origin, which takes half the room
        /// of an optional `Time`. Keys that were due before timing began have none.
        due_since: Column<Option<Duration>>,
    }
}

#[derive(Default)]
pub(super) struct Meter {
    /// Only the counters. The gauges come from a tally.
    pub stats: Stats,
    counts: Counts,
    /// Whether the queue times waits, or is watched.
    is_timing: bool,
    columns: Columns,
    /// Only for a queue that is watched.
    histograms: Option<Box<Histograms>>,
}

impl Meter {
    pub fn new(is_timing: bool) -> Self {
        Self { is_timing, ..Self::default() }
    }

    pub fn is_timing(&self) -> bool {
        self.is_timing
    }

    pub fn runs_ended(&self) -> u64 {
        let Stats { succeeded, retried, given_up, postponed, cancelled, .. } = self.stats;
        succeeded + retried + given_up + postponed + cancelled
    }

    pub fn stats(&self, tally: Tally) -> Stats {
        let (ready, running) = (tally.ready as usize, tally.running as usize);
        Stats { ready, running, delayed: tally.delayed() as usize, ..self.stats }
    }

    /// The meter's own part of a reading. The first one starts the histograms.
    pub fn read(&mut self, tally: Tally) -> Reading {
        self.is_timing = true;
        Reading {
            stats: self.stats(tally),
            counts: self.counts,
            histograms: **self.histograms.get_or_insert_default(),
            depth: tally.due as usize,
            ..Reading::default()
        }
    }

    /// How long a key has been due, if that is known.
    #[inline]
    pub fn waited(&self, id: Id, now: &Now<'_>) -> Option<Duration> {
        self.columns.due_since.value(id).map(|since| now.get().since(Time::ZERO + since))
    }

    #[inline(always)]
    pub fn became_due(&mut self, id: Id, now: &Now<'_>) {
        self.counts.became_due += 1;
        if self.is_timing {
            self.columns.due_since.set(id, Some(now.get().since(Time::ZERO)));
        }
    }

    #[inline]
    pub fn started(&mut self, waited: Option<Duration>) {
        self.stats.started += 1;
        if let (Some(waited), Some(histograms)) = (waited, &mut self.histograms) {
            histograms.waited.observe_time(waited);
        }
    }

    #[inline]
    pub fn ended(&mut self, outcome: OutcomeKind, since: Time, now: &Now<'_>) {
        match outcome {
            OutcomeKind::Succeeded => self.stats.succeeded += 1,
            OutcomeKind::Permanent => self.stats.given_up += 1,
            OutcomeKind::RetriesUsedUp => {
                self.stats.given_up += 1;
                self.counts.retries_used_up += 1;
            }
            OutcomeKind::Removed | OutcomeKind::Interrupted => self.stats.cancelled += 1,
            OutcomeKind::Retrying | OutcomeKind::Unfinished => self.stats.retried += 1,
            OutcomeKind::Postponed => self.stats.postponed += 1,
            OutcomeKind::Halved => return,
        }
        if let Some(histograms) = &mut self.histograms {
            histograms.worked.observe_time(now.get().since(since));
        }
    }

    pub fn count(&mut self, incident: Incident) {
        match (incident, &mut self.histograms) {
            (Incident::Panic(runs), _) => self.counts.panics += runs as u64,
            (Incident::Timeout(runs), _) => self.counts.timeouts += runs as u64,
            (Incident::Batch(keys), Some(histograms)) => {
                histograms.batches.observe(keys.next_power_of_two().ilog2(), keys as u128);
            }
            (Incident::Batch(_), None) => {}
        }
    }

    pub fn columns(&mut self) -> &mut dyn ByKey {
        &mut self.columns
    }
}

/// All that a scrape needs to know about a queue.
#[derive(Clone, Default)]
pub(crate) struct Reading {
    pub stats: Stats,
    pub counts: Counts,
    pub histograms: Histograms,
    pub interrupted: u64,
    /// Ready keys, and running keys whose next run is due.
    pub depth: usize,
    pub is_paused: bool,
    pub paused_groups: usize,
    /// The sum of the ages of all runs, and the greatest of them.
    pub running_for: Duration,
    pub longest_running_for: Duration,
    /// Filled in by the queue, since the state knows no threads.
    pub workers: usize,
}

impl Reading {
    /// Adds the counters and histograms that a scrape exports, but not the gauges.
    pub fn add_totals(&mut self, other: &Self) {
        let (stats, counts) = (&mut self.stats, &mut self.counts);
        stats.merged += other.stats.merged;
        stats.succeeded += other.stats.succeeded;
        stats.retried += other.stats.retried;
        stats.given_up += other.stats.given_up;
        stats.postponed += other.stats.postponed;
        stats.cancelled += other.stats.cancelled;
        counts.became_due += other.counts.became_due;
        counts.panics += other.counts.panics;
        counts.timeouts += other.counts.timeouts;
        counts.retries_used_up += other.counts.retries_used_up;
        self.interrupted += other.interrupted;
        self.histograms.waited.add(&other.histograms.waited);
        self.histograms.worked.add(&other.histograms.worked);
        self.histograms.batches.add(&other.histograms.batches);
    }
}
