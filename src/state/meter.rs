//! Counts what happens to keys, and times it for a queue that is watched.

// Without the feature, nothing reads what only the collector exports.
#![cfg_attr(not(feature = "prometheus"), allow(dead_code))]

use std::time::Duration;

use super::column::Column;
use super::{Id, State, Stats, Verdict};
use crate::time::Time;

/// The upper bounds of a histogram's buckets: powers of ten from 10 ns to 1000 s.
pub(crate) const BUCKETS: [f64; 12] =
    [1e-8, 1e-7, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1e0, 1e1, 1e2, 1e3];

/// Something about a run that its verdict does not tell.
#[derive(Clone, Copy)]
pub(crate) enum Incident {
    Panic,
    Timeout,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Incidents {
    pub panics: u64,
    pub timeouts: u64,
    pub retries_used_up: u64,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Histogram {
    /// One count for each of [`BUCKETS`], and one for longer times.
    pub counts: [u64; BUCKETS.len() + 1],
    pub sum: Duration,
}

impl Histogram {
    #[inline(never)]
    fn observe(&mut self, time: Duration) {
        let nanos = u64::try_from(time.as_nanos()).unwrap_or(u64::MAX);
        let bucket = nanos.saturating_sub(1).checked_ilog10().unwrap_or(0) as usize;
        self.counts[bucket.min(BUCKETS.len())] += 1;
        self.sum = self.sum.saturating_add(time);
    }
}

#[derive(Default)]
struct Timings {
    /// When each key's next run became due. Keys that were due before timing began have none.
    due_since: Column<Option<Duration>>,
    waited: Histogram,
    worked: Histogram,
}

#[derive(Default)]
pub(super) struct Meter {
    /// The counters. [`State::stats`] fills in the gauges.
    pub stats: Stats,
    became_due: u64,
    timings: Option<Box<Timings>>,
    incidents: Incidents,
}

impl Meter {
    #[inline]
    pub fn is_timing(&self) -> bool {
        self.timings.is_some()
    }

    #[inline]
    pub fn became_due(&mut self, id: Id, now: impl Fn() -> Time) {
        self.became_due += 1;
        if let Some(timings) = &mut self.timings {
            timings.due_since.set(id, Some(now().since(Time::ZERO)));
        }
    }

    #[inline]
    pub fn started(&mut self, id: Id, now: Time) {
        self.stats.started += 1;
        let Some(timings) = &mut self.timings else { return };
        if let Some(due) = timings.due_since.take(id) {
            timings.waited.observe(now.since(Time::ZERO + due));
        }
    }

    #[inline]
    pub fn finished(
        &mut self,
        verdict: Verdict,
        removed: bool,
        since: Time,
        now: impl Fn() -> Time,
    ) {
        *match verdict {
            Verdict::Done | Verdict::Requeue(_) => &mut self.stats.succeeded,
            Verdict::GiveUp => &mut self.stats.given_up,
            Verdict::RetriesUsedUp => {
                self.incidents.retries_used_up += 1;
                &mut self.stats.given_up
            }
            _ if removed => &mut self.stats.cancelled,
            Verdict::Retry(_) => &mut self.stats.retried,
            Verdict::Postpone(_) => &mut self.stats.postponed,
        } += 1;
        if let Some(timings) = &mut self.timings {
            timings.worked.observe(now().since(since));
        }
    }

    pub fn renumber(&mut self, from: Id, to: Id) {
        if let Some(timings) = &mut self.timings {
            timings.due_since.renumber(from, to);
        }
    }

    pub fn shrink(&mut self, len: usize) {
        if let Some(timings) = &mut self.timings {
            timings.due_since.shrink(len);
        }
    }
}

/// All that a scrape needs to know about a queue.
pub(crate) struct Reading {
    pub stats: Stats,
    /// Ready keys, and running keys whose next run is due.
    pub depth: usize,
    /// How often a key has joined `depth`.
    pub became_due: u64,
    pub incidents: Incidents,
    pub running_for: Vec<Duration>,
    pub waited: Histogram,
    pub worked: Histogram,
}

impl<K> State<K> {
    pub fn count(&mut self, incident: Incident) {
        let incidents = &mut self.meter.incidents;
        *match incident {
            Incident::Panic => &mut incidents.panics,
            Incident::Timeout => &mut incidents.timeouts,
        } += 1;
    }

    /// Reads the meter. The first reading starts the histograms.
    pub fn reading(&mut self, now: Time) -> Reading {
        let Timings { waited, worked, .. } = **self.meter.timings.get_or_insert_default();
        Reading {
            stats: self.stats(),
            depth: self.ready.len() + self.reruns_due,
            became_due: self.meter.became_due,
            incidents: self.meter.incidents,
            running_for: self.runs.iter().map(|(_, run)| now.since(run.since)).collect(),
            waited,
            worked,
        }
    }
}
