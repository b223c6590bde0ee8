//! What the Prometheus collector exports.

#[path = "../support/watchdog.rs"]
mod watchdog;

mod controls;
mod shared_names;

use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use prometheus_client::encoding::prometheus_text::encode;
use prometheus_client::registry::Registry;
use requeue::prometheus::Collector;
use requeue::{Backoff, Failure, ManualClock, Queue, ThreadPool};
use watchdog::{Watchdog, until};

const SECOND: Duration = Duration::from_secs(1);
const AWKWARD_NAME: &str = "a\"b\\c\nd} 1";

struct Rig {
    clock: ManualClock,
    collector: Collector,
    registry: Registry,
}

impl Rig {
    fn new() -> Self {
        let (collector, mut registry) = (Collector::new(), Registry::default());
        registry.register_collector(Box::new(collector.clone()));
        Self { clock: ManualClock::new(), collector, registry }
    }

    fn unwatched(&self, name: &str) -> Queue<u32> {
        let builder = Queue::builder().name(name).backoff(Backoff::constant(Duration::ZERO));
        builder.manual_clock(&self.clock).build().unwrap()
    }

    fn watched(&self, name: &str) -> Queue<u32> {
        let queue = self.unwatched(name);
        self.collector.watch(&queue);
        queue
    }

    fn scrape(&self) -> String {
        let mut text = String::new();
        encode(&mut text, &self.registry).unwrap();
        text
    }

    /// The value of the one series of the queue `q` that has this metric and further `labels`.
    fn value(&self, metric: &str, labels: &str) -> f64 {
        let (text, series) = (self.scrape(), format!("{metric}{{name=\"q\"{labels}}} "));
        let values: Vec<_> = text.lines().filter_map(|line| line.strip_prefix(&series)).collect();
        assert_eq!(values.len(), 1, "{series} in\n{text}");
        values[0].parse().unwrap()
    }

    fn values<const N: usize>(&self, metrics: [&str; N]) -> [f64; N] {
        metrics.map(|metric| self.value(metric, ""))
    }

    /// The bounds and cumulative counts of a histogram.
    fn buckets(&self, metric: &str) -> Vec<(f64, u64)> {
        let (text, prefix) = (self.scrape(), format!("{metric}_bucket{{"));
        let buckets = text.lines().filter(|line| line.starts_with(&prefix)).map(|line| {
            let bound = line.split_once("le=\"").unwrap().1.split_once('"').unwrap().0;
            (bound.parse().unwrap(), line.rsplit_once(' ').unwrap().1.parse().unwrap())
        });
        buckets.collect()
    }
}

#[test]
fn depth_counts_ready_keys_and_due_reruns_and_adds_count_joining_it() {
    let rig = Rig::new();
    let queue = rig.watched("q");
    let metrics =
        ["workqueue_depth", "workqueue_adds_total", "requeue_delayed_keys", "requeue_merges_total"];
    for key in [1, 2, 2] {
        queue.add(key).unwrap();
    }
    queue.add_after(3, SECOND).unwrap();
    assert_eq!(rig.values(metrics), [2.0, 2.0, 1.0, 1.0]);
    let task = queue.try_take().unwrap();
    assert_eq!(rig.values(metrics), [1.0, 2.0, 1.0, 1.0]);
    queue.add(1).unwrap();
    assert_eq!(rig.values(metrics), [2.0, 3.0, 1.0, 1.0]);
    task.done();
    rig.clock.advance(SECOND);
    assert_eq!(rig.values(metrics), [3.0, 4.0, 0.0, 1.0]);
}

#[test]
fn the_ages_of_running_keys_are_worked_out_at_the_scrape() {
    let rig = Rig::new();
    let queue = rig.watched("q");
    let metrics =
        ["workqueue_unfinished_work_seconds", "workqueue_longest_running_processor_seconds"];
    let tasks = [1, 2].map(|key| {
        queue.add(key).unwrap();
        let task = queue.try_take().unwrap();
        rig.clock.advance(3 * SECOND);
        task
    });
    assert_eq!(rig.values(metrics), [9.0, 6.0]);
    tasks.into_iter().for_each(|task| task.done());
    assert_eq!(rig.values(metrics), [0.0, 0.0]);
}

#[test]
fn queue_time_runs_from_joining_the_depth_and_work_time_until_the_verdict() {
    let rig = Rig::new();
    let queue = rig.watched("q");
    queue.add_after(1, 100 * SECOND).unwrap();
    rig.clock.advance(102 * SECOND);
    let task = queue.try_take().unwrap();
    queue.add(1).unwrap();
    rig.clock.advance(5 * SECOND);
    task.done();
    queue.try_take().unwrap().done();
    let (waited, worked) = ("workqueue_queue_duration_seconds", "workqueue_work_duration_seconds");
    let totals = |metric| rig.values([&format!("{metric}_count"), &format!("{metric}_sum")]);
    assert_eq!((totals(waited), totals(worked)), ([2.0, 7.0], [2.0, 5.0]));
}

#[test]
fn buckets_are_powers_of_ten_that_include_their_bound() {
    let rig = Rig::new();
    let queue = rig.watched("q");
    let nanos = [0, 10, 11, 1_000_000, 1_000_001, 1_000_000_000_000, 1_000_000_000_001];
    for time in nanos.map(Duration::from_nanos).into_iter().chain([Duration::MAX]) {
        queue.add(1).unwrap();
        let task = queue.try_take().unwrap();
        rig.clock.advance(time);
        task.done();
    }
    let bounds =
        [1e-8, 1e-7, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 0.1, 1.0, 10.0, 100.0, 1e3, f64::INFINITY];
    let expected: Vec<_> =
        bounds.into_iter().zip([2, 3, 3, 3, 3, 4, 5, 5, 5, 5, 5, 6, 8]).collect();
    assert_eq!(rig.buckets("workqueue_work_duration_seconds"), expected);
}

#[test]
fn on_the_real_clock_no_run_seems_longer_than_it_was() {
    let (rig, queue) = (Rig::new(), Queue::builder().name("q").build().unwrap());
    rig.collector.watch(&queue);
    let start = Instant::now();
    for _ in 0..100 {
        queue.add(1).unwrap();
        queue.try_take().unwrap().done();
    }
    let all_runs = start.elapsed().as_secs_f64();
    assert!(rig.value("workqueue_work_duration_seconds_sum", "") <= all_runs);
}

#[test]
fn a_key_keeps_its_waiting_time_when_a_burst_drains() {
    let rig = Rig::new();
    let queue = rig.watched("q");
    (0..3000).for_each(|key| _ = queue.add(key).unwrap());
    rig.clock.advance(SECOND);
    queue.add(3000).unwrap();
    (0..3000).for_each(|key| assert!(queue.remove(&key)));
    rig.clock.advance(2 * SECOND);
    queue.try_take().unwrap().done();
    assert_eq!(rig.value("workqueue_queue_duration_seconds_sum", ""), 2.0);
}

#[test]
fn counters_cover_the_time_before_the_watch_and_histograms_do_not() {
    let rig = Rig::new();
    let queue = rig.unwatched("q");
    queue.add(1).unwrap();
    queue.try_take().unwrap().retry();
    rig.collector.watch(&queue);
    queue.try_take().unwrap().done();
    let metrics = [
        "workqueue_retries_total",
        "workqueue_queue_duration_seconds_count",
        "workqueue_work_duration_seconds_count",
    ];
    assert_eq!(rig.values(metrics), [1.0, 0.0, 1.0]);
}

#[test]
fn a_pool_adds_its_workers_results_panics_and_timeouts() {
    let (_watchdog, rig) = (Watchdog::start(), Rig::new());
    let queue = rig.watched("q");
    let builder = ThreadPool::builder(&queue).workers(3).max_retries(2).run_timeout(Duration::ZERO);
    let pool = builder.spawn(|key, ctx| match key {
        0..4 => Ok(()),
        4..7 => Err(Failure::permanent("gone")),
        7 => panic!("boom"),
        8 => Err(Failure::postpone("busy", SECOND)),
        _ => {
            ctx.queue().remove(key);
            Err("cancelled".into())
        }
    });
    let pool = pool.unwrap();
    (0..14).for_each(|key| _ = queue.add(key).unwrap());
    queue.wait_settled().unwrap();
    let results = ["success", "retry", "postponed", "permanent", "retries_used_up", "cancelled"];
    let runs =
        results.map(|result| rig.value("requeue_runs_total", &format!(",result=\"{result}\"")));
    assert_eq!(runs, [4.0, 2.0, 1.0, 3.0, 1.0, 5.0]);
    assert_eq!(rig.values(["requeue_panics_total", "requeue_timeouts_total"]), [3.0, 16.0]);

    until(|| rig.value("requeue_workers", "") == 3.0);
    pool.set_workers(1).unwrap();
    until(|| rig.value("requeue_workers", "") == 1.0);
    drop(pool);
    assert_eq!(rig.value("requeue_workers", ""), 0.0);
}

#[test]
fn a_task_dropped_in_a_panic_counts_as_one() {
    let rig = Rig::new();
    let queue = rig.watched("q");
    queue.add(1).unwrap();
    drop(queue.try_take());
    assert_eq!(rig.value("requeue_panics_total", ""), 0.0);
    let panicked = std::panic::catch_unwind(|| {
        let _task = queue.try_take();
        panic!("boom");
    });
    assert!(panicked.is_err());
    assert_eq!(rig.values(["workqueue_retries_total", "requeue_panics_total"]), [2.0, 1.0]);
}

#[test]
fn queues_of_one_name_add_up_and_none_counts_twice() {
    let rig = Rig::new();
    let queues = ["q", "q", "other"].map(|name| rig.watched(name));
    rig.collector.watch(&queues[0].clone());
    queues.iter().for_each(|queue| _ = queue.add(1).unwrap());
    assert_eq!(rig.values(["workqueue_depth", "workqueue_adds_total"]), [2.0, 2.0]);
    assert!(rig.scrape().contains("workqueue_depth{name=\"other\"} 1\n"));
}

#[test]
fn a_watched_queue_can_be_dropped_and_its_series_go() {
    let (rig, key) = (Rig::new(), Arc::new(1));
    let queue = Queue::builder().name("q").build().unwrap();
    rig.collector.watch(&queue);
    queue.add(Arc::clone(&key)).unwrap();
    assert_eq!(format!("{:?}", rig.collector), "Collector { queues: [\"q\"] }");
    drop(queue);
    assert_eq!(Arc::strong_count(&key), 1);
    assert!(!rig.scrape().contains("name="));
}

#[test]
fn any_name_stays_one_label_value() {
    let rig = Rig::new();
    let _queue = rig.watched(AWKWARD_NAME);
    assert!(rig.scrape().contains("\nworkqueue_depth{name=\"a\\\"b\\\\c\\nd} 1\"} 0\n"));
}

#[test]
#[ignore = "needs promtool on PATH"]
fn promtool_accepts_the_output() {
    let rig = Rig::new();
    let queues = ["q", "", AWKWARD_NAME].map(|name| rig.watched(name));
    for queue in &queues {
        queue.add(1).unwrap();
        queue.try_take().unwrap().retry();
    }
    assert_promtool_accepts(&rig.scrape());
}

#[track_caller]
fn assert_promtool_accepts(page: &str) {
    let mut promtool =
        Command::new("promtool").args(["check", "metrics"]).stdin(Stdio::piped()).spawn().unwrap();
    promtool.stdin.take().unwrap().write_all(page.as_bytes()).unwrap();
    assert!(promtool.wait().unwrap().success());
}
