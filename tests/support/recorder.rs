// A recorder for the `metrics` crate, which the snippet in docs/recipes.md includes. The one in
// metrics-util would turn on features of hashbrown, and so add crates to every example.
mod recorder {
    use std::collections::BTreeMap;
    use std::sync::atomic::{AtomicU64, Ordering};
    use std::sync::{Arc, Mutex};

    use metrics::{Counter, Gauge, Histogram, HistogramFn, Key, KeyName, Metadata, Recorder};
    use metrics::{SharedString, Unit};

    static VALUES: Mutex<BTreeMap<String, Arc<AtomicU64>>> = Mutex::new(BTreeMap::new());

    pub fn install() {
        metrics::set_global_recorder(InMemory).unwrap();
    }

    /// A counter's value, or the number of a histogram's samples.
    pub fn count(name: &str) -> u64 {
        VALUES.lock().unwrap()[name].load(Ordering::Acquire)
    }

    pub fn gauge(name: &str) -> f64 {
        f64::from_bits(count(name))
    }

    fn value_of(key: &Key) -> Arc<AtomicU64> {
        Arc::clone(VALUES.lock().unwrap().entry(key.name().to_owned()).or_default())
    }

    struct InMemory;

    impl Recorder for InMemory {
        fn describe_counter(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
        fn describe_gauge(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
        fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

        fn register_counter(&self, key: &Key, _: &Metadata<'_>) -> Counter {
            Counter::from_arc(value_of(key))
        }

        fn register_gauge(&self, key: &Key, _: &Metadata<'_>) -> Gauge {
            Gauge::from_arc(value_of(key))
        }

        fn register_histogram(&self, key: &Key, _: &Metadata<'_>) -> Histogram {
            Histogram::from_arc(Arc::new(Samples(value_of(key))))
        }
    }

    struct Samples(Arc<AtomicU64>);

    impl HistogramFn for Samples {
        fn record(&self, _: f64) {
            self.0.fetch_add(1, Ordering::Release);
        }
    }
}
