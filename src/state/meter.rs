//! Counts what happens to keys, and times it if someone has asked for that.

// Without the feature, nothing reads what only the collector exports.
#![cfg_attr(not(feature = "prometheus"), allow(dead_code))]

use std::time::Duration;

use super::store::{Column, Id};
use super::{State, Stats, Verdict};
use crate::time::{Now, Time};

const BUCKETS: usize = 12;

/// The upper bounds of the buckets for times: powers of ten from 10 ns to 1000 s.
pub(crate) const TIME_BUCKETS: [f64; BUCKETS] =
    [1e-8, 1e-7, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1e0, 1e1, 1e2, 1e3];

/// The upper bounds of the buckets for the sizes of batches.
pub(crate) const BATCH_BUCKETS: [f64; BUCKETS] =
    [1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0, 128.0, 256.0, 512.0, 1024.0, 2048.0];

/// Something about a run that its verdict does not tell.
#[derive(Clone, Copy)]
pub(crate) enum Incident {
    Panic,
    Timeout,
}

/// The counters that `Stats` does not have.
#[derive(Clone, Copy, Default)]
pub(crate) struct Counts {
    /// How often a key has become ready, or its next run due.
    pub became_due: u64,
    pub panics: u64,
    pub timeouts: u64,
    pub retries_used_up: u64,
    pub interrupted: u64,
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

#[derive(Default)]
pub(super) struct Meter {
    /// The counters. [`State::stats`] fills in the gauges.
    pub stats: Stats,
    pub counts: Counts,
    /// Whether the queue times waits, or is watched.
    is_timing: bool,
    /// When each key's next run became due, since the clock's origin, which takes half the room of an
    /// optional `Time`. Keys that were due before timing began have none.
    due_since: Column<Option<Duration>>,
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

    pub fn became_due(&mut self, id: Id, now: &Now<'_>) {
        self.counts.became_due += 1;
        if self.is_timing {
            self.due_since.set(id, Some(now.get().since(Time::ZERO)));
        }
    }

    /// Returns how long the key was due, if that is known.
    pub fn started(&mut self, id: Id, now: Time) -> Option<Duration> {
        self.stats.started += 1;
        if self.is_timing { self.time_wait(id, now) } else { None }
    }

    fn time_wait(&mut self, id: Id, now: Time) -> Option<Duration> {
        let waited = now.since(Time::ZERO + self.due_since.take(id)?);
        if let Some(histograms) = &mut self.histograms {
            histograms.waited.observe_time(waited);
        }
        Some(waited)
    }

    pub fn finished(&mut self, verdict: &Verdict, is_removed: bool, since: Time, now: &Now<'_>) {
        *match *verdict {
            Verdict::Done | Verdict::Requeue(_) => &mut self.stats.succeeded,
            Verdict::GiveUp { retries_used_up, .. } => {
                self.counts.retries_used_up += u64::from(retries_used_up);
                &mut self.stats.given_up
            }
            Verdict::Interrupted => &mut self.stats.cancelled,
            _ if is_removed => &mut self.stats.cancelled,
            Verdict::Retry(_) => &mut self.stats.retried,
            Verdict::Postpone(_) | Verdict::PostponeGroup(_) => &mut self.stats.postponed,
        } += 1;
        if let Some(histograms) = &mut self.histograms {
            histograms.worked.observe_time(now.get().since(since));
        }
    }

    pub fn renumber(&mut self, from: Id, to: Id) {
        self.due_since.renumber(from, to);
    }

    pub fn truncate(&mut self, end: Id) {
        self.due_since.truncate(end);
    }
}

/// All that a scrape needs to know about a queue.
#[derive(Clone, Default)]
pub(crate) struct Reading {
    pub stats: Stats,
    pub counts: Counts,
    pub histograms: Histograms,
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
        counts.interrupted += other.counts.interrupted;
        self.histograms.waited.add(&other.histograms.waited);
        self.histograms.worked.add(&other.histograms.worked);
        self.histograms.batches.add(&other.histograms.batches);
    }
}

impl<K> State<K> {
    pub fn count(&mut self, incident: Incident, runs: usize) {
        *match incident {
            Incident::Panic => &mut self.meter.counts.panics,
            Incident::Timeout => &mut self.meter.counts.timeouts,
        } += runs as u64;
    }

    pub fn count_batch(&mut self, keys: usize) {
        if let Some(histograms) = &mut self.meter.histograms {
            histograms.batches.observe(keys.next_power_of_two().ilog2(), keys as u128);
        }
    }

    /// Reads the meter. The first reading starts the histograms.
    pub fn reading(&mut self, now: &Now<'_>) -> Reading {
        self.meter.is_timing = true;
        let histograms = **self.meter.histograms.get_or_insert_default();
        let ages = || self.runs.iter().map(|(_, run)| now.get().since(run.since));
        Reading {
            stats: self.stats(),
            counts: self.meter.counts,
            histograms,
            depth: self.ready.len() + self.reruns_due,
            is_paused: self.is_paused(),
            paused_groups: self.groups.paused,
            running_for: ages().fold(Duration::ZERO, Duration::saturating_add),
            longest_running_for: ages().max().unwrap_or_default(),
            workers: 0,
        }
    }
}
