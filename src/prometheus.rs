//! Metrics for Prometheus, under the names that Kubernetes dashboards expect.
//!
//! ```
//! use prometheus_client::{encoding::prometheus_text, registry::Registry};
//! use requeue::{Queue, prometheus::Collector};
//!
//! let (collector, mut registry) = (Collector::new(), Registry::default());
//! registry.register_collector(Box::new(collector.clone()));
//!
//! let queue = Queue::builder().name("pods").build()?;
//! collector.watch(&queue);
//! queue.add("default/web")?;
//!
//! let mut page = String::new();
//! prometheus_text::encode(&mut page, &registry)?;
//! assert!(page.contains(r#"workqueue_depth{name="pods"} 1"#));
//! # Ok::<(), requeue::BoxError>(())
//! ```
//!
//! The manual's page `docs/metrics-and-logs.md` lists the metrics.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Weak};
use std::time::Duration;

use prometheus_client::collector;
use prometheus_client::encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;

use crate::queue::{Queue, Shared};
use crate::state::{BUCKETS, Histogram, Reading};
use crate::sync::Mutex;

/// Exports the metrics of any number of queues. Clones share one set of queues.
///
/// It computes them at scrape time, has no thread, and keeps no queue alive. Register it with a
/// `prometheus_client` 0.26 registry, as the [module's example](self) shows.
#[derive(Clone, Default)]
pub struct Collector(Arc<Mutex<Vec<Weak<dyn Source>>>>);

impl Collector {
    /// Creates a collector that watches nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Exports `queue` from now until it is dropped, and starts its histograms.
    ///
    /// Watching a queue again changes nothing. Queues with the same name are added together.
    pub fn watch<K: Send + 'static>(&self, queue: &Queue<K>) {
        // The first reading starts the histograms.
        queue.shared().sample();
        let source: Weak<dyn Source> = Arc::<Shared<K>>::downgrade(queue.shared());
        let mut sources = self.0.lock();
        sources.retain(|other| other.strong_count() > 0 && !other.ptr_eq(&source));
        sources.push(source);
    }

    fn samples_by_name(&self) -> BTreeMap<String, Vec<Sample>> {
        let sources = self.0.lock().clone();
        let mut samples = BTreeMap::<_, Vec<_>>::new();
        for source in sources.iter().filter_map(Weak::upgrade) {
            samples.entry(source.name().to_owned()).or_default().push(source.sample());
        }
        samples
    }
}

impl fmt::Debug for Collector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Collector").field("queues", &self.samples_by_name().keys()).finish()
    }
}

/// A queue, whatever its key.
trait Source: Send + Sync {
    fn name(&self) -> &str;
    fn sample(&self) -> Sample;
}

struct Sample {
    reading: Reading,
    workers: usize,
}

impl<K: Send> Source for Shared<K> {
    fn name(&self) -> &str {
        &self.name
    }

    fn sample(&self) -> Sample {
        let mut locked = self.lock();
        let reading = locked.state.reading(self.clock.now());
        Sample { reading, workers: locked.workers }
    }
}

/// How a metric is read from one queue.
enum Value {
    Gauge(fn(&Sample) -> usize),
    Counter(fn(&Reading) -> u64),
    Histogram(fn(&Reading) -> &Histogram),
    /// Folds the ages of running keys.
    Ages(fn(f64, f64) -> f64),
    RunsByResult,
}

/// Each metric's name (a counter's gets `_total`), help text and value.
#[rustfmt::skip]
const METRICS: [(&str, &str, Value); 13] = [
    ("workqueue_depth", "Keys waiting for a worker, with the due re-runs of running keys.",
        Value::Gauge(|s| s.reading.depth)),
    ("workqueue_adds", "Times that a key began to wait for a worker.",
        Value::Counter(|r| r.became_due)),
    ("workqueue_retries", "Runs that failed and kept their key.",
        Value::Counter(|r| r.stats.retried)),
    ("workqueue_queue_duration_seconds", "Time that keys waited for a worker.",
        Value::Histogram(|r| &r.waited)),
    ("workqueue_work_duration_seconds", "Time from hand-out to verdict.",
        Value::Histogram(|r| &r.worked)),
    ("workqueue_unfinished_work_seconds", "The sum of the ages of all runs in progress.",
        Value::Ages(|sum, age| sum + age)),
    ("workqueue_longest_running_processor_seconds", "The age of the oldest run in progress.",
        Value::Ages(f64::max)),
    ("requeue_delayed_keys", "Keys waiting for a delay, a retry or the debounce.",
        Value::Gauge(|s| s.reading.stats.delayed)),
    ("requeue_merges", "Adds that merged into a run that was already waiting.",
        Value::Counter(|r| r.stats.merged)),
    ("requeue_workers", "Worker threads, busy or idle.",
        Value::Gauge(|s| s.workers)),
    ("requeue_runs", "Runs that have ended, by result.",
        Value::RunsByResult),
    ("requeue_panics", "Runs that panicked.",
        Value::Counter(|r| r.incidents.panics)),
    ("requeue_timeouts", "Runs that ended after their deadline.",
        Value::Counter(|r| r.incidents.timeouts)),
];

type Count = fn(&Reading) -> u64;

const RESULTS: [(&str, Count); 6] = [
    ("success", |r| r.stats.succeeded),
    ("retry", |r| r.stats.retried),
    ("postponed", |r| r.stats.postponed),
    ("permanent", |r| r.stats.given_up - r.incidents.retries_used_up),
    ("retries_used_up", |r| r.incidents.retries_used_up),
    ("cancelled", |r| r.stats.cancelled),
];

impl collector::Collector for Collector {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let queues = self.samples_by_name();
        for (metric, help, value) in &METRICS {
            let mut family = encoder.encode_descriptor(metric, help, None, value.metric_type())?;
            for (name, samples) in &queues {
                value.encode(&mut family, name, samples)?;
            }
        }
        Ok(())
    }
}

impl Value {
    fn metric_type(&self) -> MetricType {
        match self {
            Self::Gauge(_) | Self::Ages(_) => MetricType::Gauge,
            Self::Counter(_) | Self::RunsByResult => MetricType::Counter,
            Self::Histogram(_) => MetricType::Histogram,
        }
    }

    /// Encodes the series of all the queues that share `name`.
    fn encode(
        &self,
        family: &mut MetricEncoder<'_>,
        name: &str,
        samples: &[Sample],
    ) -> fmt::Result {
        let labels = [("name", name)];
        let readings = || samples.iter().map(|sample| &sample.reading);
        let counter = |mut series: MetricEncoder<'_>, count: Count| {
            series.encode_counter::<NoLabelSet, u64, u64>(&readings().map(count).sum(), None)
        };
        match *self {
            Self::Gauge(gauge) => {
                let sum: usize = samples.iter().map(gauge).sum();
                family.encode_family(&labels)?.encode_gauge(&(sum as i64))
            }
            Self::Ages(fold) => {
                let ages = readings().flat_map(|r| &r.running_for).map(Duration::as_secs_f64);
                family.encode_family(&labels)?.encode_gauge(&ages.fold(0.0, fold))
            }
            Self::Counter(count) => counter(family.encode_family(&labels)?, count),
            Self::RunsByResult => RESULTS.iter().try_for_each(|&(result, count)| {
                counter(family.encode_family(&[("name", name), ("result", result)])?, count)
            }),
            Self::Histogram(histogram) => {
                let parts = || readings().map(histogram);
                let bounds = BUCKETS.into_iter().chain([f64::INFINITY]).enumerate();
                let buckets: Vec<(f64, u64)> = bounds
                    .map(|(i, bound)| (bound, parts().map(|part| part.counts[i]).sum()))
                    .collect();
                let sum = parts().map(|part| part.sum.as_secs_f64()).sum();
                let count = buckets.iter().map(|(_, count)| count).sum();
                family
                    .encode_family(&labels)?
                    .encode_histogram::<NoLabelSet>(sum, count, &buckets, None)
            }
        }
    }
}
