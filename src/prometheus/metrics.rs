//! Every metric, and how it is worked out.

use std::fmt;
use std::time::Duration;

use prometheus_client::encoding::{MetricEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;

use crate::state::{BATCH_BUCKETS, Histogram, Reading, TIME_BUCKETS};

/// How a metric is read from one queue.
pub(super) enum Value {
    Gauge(fn(&Reading) -> usize),
    Counter(Count),
    Seconds(fn(&Reading) -> &Histogram),
    BatchSizes,
    /// An age in each queue, and how to fold those.
    Age(fn(&Reading) -> Duration, fn(f64, f64) -> f64),
    RunsByResult,
}

/// Each metric's name (a counter's gets `_total`), help text and value.
#[rustfmt::skip]
pub(super) const METRICS: [(&str, &str, Value); 17] = [
    ("workqueue_depth", "Keys waiting for a worker, with the due re-runs of running keys.",
        Value::Gauge(|r| r.depth)),
    ("workqueue_adds", "Times that a key began to wait for a worker.",
        Value::Counter(|r| r.counts.became_due)),
    ("workqueue_retries", "Runs that failed and kept their key.",
        Value::Counter(|r| r.stats.retried)),
    ("workqueue_queue_duration_seconds", "Time that keys waited for a worker.",
        Value::Seconds(|r| &r.histograms.waited)),
    ("workqueue_work_duration_seconds", "Time from hand-out to verdict.",
        Value::Seconds(|r| &r.histograms.worked)),
    ("workqueue_unfinished_work_seconds", "The sum of the ages of all runs in progress.",
        Value::Age(|r| r.running_for, |sum, age| sum + age)),
    ("workqueue_longest_running_processor_seconds", "The age of the oldest run in progress.",
        Value::Age(|r| r.longest_running_for, f64::max)),
    ("requeue_delayed_keys", "Keys waiting for a delay, a retry, the debounce or a cooldown.",
        Value::Gauge(|r| r.stats.delayed)),
    ("requeue_merges", "Adds that merged into a run that was already waiting.",
        Value::Counter(|r| r.stats.merged)),
    ("requeue_workers", "Worker threads, busy or idle.",
        Value::Gauge(|r| r.workers)),
    ("requeue_runs", "Runs that have ended, by result.",
        Value::RunsByResult),
    ("requeue_panics", "Runs that panicked.",
        Value::Counter(|r| r.counts.panics)),
    ("requeue_timeouts", "Runs that ended after their deadline.",
        Value::Counter(|r| r.counts.timeouts)),
    ("requeue_interrupted_runs", "Runs that were told to stop, by an add or by a cancel.",
        Value::Counter(|r| r.interrupted)),
    ("requeue_paused", "1 while the whole queue is paused, and otherwise 0.",
        Value::Gauge(|r| r.is_paused.into())),
    ("requeue_paused_groups", "Groups that are paused.",
        Value::Gauge(|r| r.paused_groups)),
    ("requeue_batch_size", "Keys in each batch.",
        Value::BatchSizes),
];

type Count = fn(&Reading) -> u64;

const RESULTS: [(&str, Count); 6] = [
    ("success", |r| r.stats.succeeded),
    ("retry", |r| r.stats.retried),
    ("postponed", |r| r.stats.postponed),
    ("permanent", |r| r.stats.given_up - r.counts.retries_used_up),
    ("retries_used_up", |r| r.counts.retries_used_up),
    ("cancelled", |r| r.stats.cancelled),
];

impl Value {
    pub fn metric_type(&self) -> MetricType {
        match self {
            Self::Gauge(_) | Self::Age(..) => MetricType::Gauge,
            Self::Counter(_) | Self::RunsByResult => MetricType::Counter,
            Self::Seconds(_) | Self::BatchSizes => MetricType::Histogram,
        }
    }

    /// Encodes the series of all the queues that share `name`.
    pub fn encode(
        &self,
        family: &mut MetricEncoder<'_>,
        name: &str,
        readings: &[Reading],
    ) -> fmt::Result {
        let labels = [("name", name)];
        let counter = |mut series: MetricEncoder<'_>, count: Count| {
            series.encode_counter::<NoLabelSet, u64, u64>(&readings.iter().map(count).sum(), None)
        };
        let histogram = |mut series: MetricEncoder<'_>,
                         of: fn(&Reading) -> &Histogram,
                         bounds: &[f64],
                         unit: f64| {
            let mut all = Histogram::default();
            readings.iter().for_each(|reading| all.add(of(reading)));
            let bounds = bounds.iter().copied().chain([f64::INFINITY]);
            let buckets: Vec<(f64, u64)> = bounds.zip(all.counts).collect();
            let (sum, count) = (all.sum as f64 / unit, all.counts.iter().sum());
            series.encode_histogram::<NoLabelSet>(sum, count, &buckets, None)
        };
        match *self {
            Self::Gauge(gauge) => {
                let sum: usize = readings.iter().map(gauge).sum();
                family.encode_family(&labels)?.encode_gauge(&(sum as i64))
            }
            Self::Age(age, fold) => {
                let ages = readings.iter().map(|reading| age(reading).as_secs_f64());
                family.encode_family(&labels)?.encode_gauge(&ages.fold(0.0, fold))
            }
            Self::Counter(count) => counter(family.encode_family(&labels)?, count),
            Self::RunsByResult => RESULTS.iter().try_for_each(|&(result, count)| {
                counter(family.encode_family(&[("name", name), ("result", result)])?, count)
            }),
            Self::Seconds(of) => histogram(family.encode_family(&labels)?, of, &TIME_BUCKETS, 1e9),
            Self::BatchSizes => {
                let series = family.encode_family(&labels)?;
                histogram(series, |reading| &reading.histograms.batches, &BATCH_BUCKETS, 1.0)
            }
        }
    }
}
