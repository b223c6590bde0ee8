//! Metrics for Prometheus, under the names that Kubernetes' work queues use.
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

mod metrics;
mod series;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use prometheus_client::collector;
use prometheus_client::encoding::DescriptorEncoder;

use self::metrics::METRICS;
use self::series::Series;
use crate::queue::{Monitor, Queue};
use crate::state::Reading;
use crate::sync::Mutex;

/// Exports the metrics of any number of queues. Clones share one set of queues.
///
/// It computes them at scrape time, has no thread, and keeps no queue alive. Register it with a
/// `prometheus_client` 0.26 registry, as the [module's example](self) shows. A registry takes one
/// collector only, since two would write each metric twice.
#[derive(Clone, Default)]
pub struct Collector(Arc<Mutex<BTreeMap<String, Series>>>);

impl Collector {
    /// Creates a collector that watches nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Exports `queue` from now until it is dropped, and starts its histograms.
    ///
    /// Watching a queue again changes nothing. Queues with the same name are added together, and
    /// the counts of one that is dropped stay for as long as another has that name.
    pub fn watch<K: Send + 'static>(&self, queue: &Queue<K>) {
        let monitor = Monitor::new(queue);
        let mut names = self.0.lock();
        names.entry(queue.name().to_owned()).or_default().watch(monitor);
        names.retain(|_, series| series.is_exported());
    }

    fn read(&self) -> Vec<(String, Vec<Reading>)> {
        // Declared before the guard, so that no queue is dropped under this lock.
        let mut in_use = Vec::new();
        let mut names = self.0.lock();
        names.retain(|_, series| series.is_exported());
        names.iter_mut().map(|(name, series)| (name.clone(), series.read(&mut in_use))).collect()
    }
}

impl fmt::Debug for Collector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.read().into_iter().map(|(name, _)| name).collect();
        f.debug_struct("Collector").field("queues", &names).finish()
    }
}

impl collector::Collector for Collector {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let queues = self.read();
        for (metric, help, value) in &METRICS {
            let mut family = encoder.encode_descriptor(metric, help, None, value.metric_type())?;
            for (name, readings) in &queues {
                value.encode(&mut family, name, readings)?;
            }
        }
        Ok(())
    }
}
