//! The longest that one call keeps the lock from everyone else.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use requeue::{ManualClock, Queue, Task};

use crate::measure::{as_long, race, report, time_each};

const MILLION: u64 = 1_000_000;

/// Times calls that follow each other, and keeps the longest.
struct Slowest {
    last_end: Instant,
    longest: Duration,
}

impl Slowest {
    fn new() -> Self {
        Self { last_end: Instant::now(), longest: Duration::ZERO }
    }

    fn after<T>(&mut self, result: T) -> T {
        let start = std::mem::replace(&mut self.last_end, Instant::now());
        self.longest = self.longest.max(self.last_end - start);
        result
    }

    fn nanos(&self) -> f64 {
        self.longest.as_nanos() as f64
    }
}

/// The slowest add, take or verdict while a queue grows to so many keys and drains.
fn slowest_call(keys: u64, is_delayed: fn(u64) -> bool) -> f64 {
    let clock = ManualClock::new();
    let queue = Queue::builder().manual_clock(&clock).build().unwrap();
    let mut slowest = Slowest::new();
    for key in 0..keys {
        let delay = Duration::from_micros(if is_delayed(key) { key + 1 } else { 0 });
        slowest.after(queue.add_after(key, delay).unwrap());
    }
    clock.advance(Duration::from_micros(keys));
    slowest.last_end = Instant::now();
    for _ in 0..keys {
        let task = slowest.after(queue.try_take().unwrap());
        task.done();
        slowest.after(());
    }
    assert_eq!(queue.stats().succeeded, keys);
    slowest.nanos()
}

fn slowest_insert() -> f64 {
    let (mut set, mut slowest) = (HashSet::new(), Slowest::new());
    (0..MILLION).for_each(|key| assert!(slowest.after(set.insert(key))));
    slowest.nanos()
}

pub fn stall() {
    let contenders: [fn() -> f64; 4] = [
        slowest_insert,
        || slowest_call(MILLION, |_| false),
        || slowest_call(MILLION, |_| true),
        || slowest_call(10 * MILLION, |key| key % 2 == 0),
    ];
    // The machine stalls threads too, so the calmest round says most about the code.
    let rounds = [(); 5].map(|()| contenders.map(|run| run()));
    let [set, ready, delayed, ten_million] =
        [0, 1, 2, 3].map(|n| rounds.iter().map(|round| round[n]).fold(f64::MAX, f64::min).into());
    as_long("stall, 1M ready", ready, ("HashSet", set));
    as_long("stall, 1M delayed", delayed, ("HashSet", set));
    as_long("stall, 10M of both", ten_million, ("HashSet", set));
}

/// The one call in which a control first meets a large queue. It must not look at each key.
pub fn controls() {
    let first_failure = || {
        let queue = Queue::builder().manual_clock(&ManualClock::new()).build().unwrap();
        queue.add_all(0..2 * MILLION).unwrap();
        let task = queue.try_take().unwrap();
        let time = time_each(1, || task.retry_group());
        assert!(queue.is_paused());
        time
    };
    let flush = || {
        let queue = Queue::new();
        queue.add_all(0..100_000).unwrap();
        let tasks: Vec<_> = std::iter::from_fn(|| queue.try_take().ok()).collect();
        assert_eq!(queue.add_all(0..100_000), Ok(100_000));
        let time = time_each(1, || queue.flush());
        tasks.into_iter().for_each(Task::done);
        time
    };
    let [first_failure, flush] = race([&first_failure, &flush]);
    report("the first `retry_group`, with 2M ready", first_failure);
    report("`flush`, with 100,000 running", flush);
}

/// How long another thread waits for the lock.
pub fn snapshot() {
    let queue = Queue::new();
    queue.add_all(0..MILLION).unwrap();
    let longest_wait = || {
        let is_done = AtomicBool::new(false);
        thread::scope(|scope| {
            let mut slowest = Slowest::new();
            scope.spawn(|| {
                let keys = queue.snapshot().len() as u64;
                is_done.store(true, Relaxed);
                assert_eq!(keys, MILLION);
            });
            while !is_done.load(Relaxed) {
                slowest.after(queue.stats());
            }
            slowest.nanos()
        })
    };
    let [held] = race([&longest_wait]);
    report("snapshot of 1M keys, lock held", held);
}
