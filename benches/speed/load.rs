//! How long a producer or a timer waits while other threads keep the lock busy.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use requeue::{AddOptions, Queue, StopToken, ThreadPool};

use crate::measure::{as_long, compare, median, percentile, race, time_each};
use crate::pool::beside;
use crate::textbook::Textbook;
use crate::work::Work;

const MILLISECOND: Duration = Duration::from_millis(1);

/// More keys than the workers can run while the bursts last.
const BACKLOG: u64 = 2_000_000;
const BURSTS: u64 = 300;
const BURST: u64 = 200;

/// Adds a burst each millisecond, and returns the 99th percentile of a burst's time.
fn bursts(add: impl Fn(u64)) -> f64 {
    let burst = |number| {
        thread::sleep(MILLISECOND);
        let first = BACKLOG + number * BURST;
        time_each(1, || (first..first + BURST).for_each(&add))
    };
    percentile(99, (0..BURSTS).map(burst))
}

pub fn burst() {
    let work = Work::of(0.5);
    for workers in [2, 4] {
        let ours = || {
            let queue = Queue::new();
            queue.add_all(0..BACKLOG).unwrap();
            let handler = move |key: &u64, _: &_| {
                work.on(*key);
                Ok(())
            };
            let _pool = ThreadPool::builder(&queue).workers(workers).spawn(handler).unwrap();
            let time = bursts(|key| _ = queue.add(key).unwrap());
            queue.close_now();
            assert_eq!(queue.stats().added, BACKLOG + BURSTS * BURST);
            assert!(queue.stats().succeeded > 0);
            time
        };
        let textbook = || {
            let queue = Textbook::<u64>::default();
            (0..BACKLOG).for_each(|key| queue.add(&key));
            let produce = || {
                let time = bursts(|key| queue.add(&key));
                queue.abandon();
                time
            };
            beside(workers, || queue.work(|key| work.on(*key)), produce)
        };
        let [ours, textbook] = race([&ours, &textbook]);
        as_long(&format!("burst, {workers} workers"), ours, ("textbook", textbook));
    }
}

/// How late an urgent timer runs, after seconds in which every add has made timed work.
pub fn flood() {
    const URGENT: u64 = u64::MAX;
    let round = |_| {
        let queue = Queue::builder().debounce(MILLISECOND, MILLISECOND).build().unwrap();
        let (ran, has_run) = mpsc::channel();
        let handler = move |key: &u64, _: &_| match *key {
            URGENT => Ok(ran.send(Instant::now())?),
            _ => Ok(()),
        };
        let _pool = ThreadPool::builder(&queue).workers(16).spawn(handler).unwrap();
        let (next, stop) = (AtomicU64::new(0), StopToken::new());
        let produce = || {
            while !stop.is_stopped() {
                queue.add(next.fetch_add(1, Relaxed)).unwrap();
            }
        };
        let wait = beside(4, produce, || {
            thread::sleep(Duration::from_secs(5));
            let asked = Instant::now();
            queue.add_with(URGENT, AddOptions::new().priority(9).after(MILLISECOND)).unwrap();
            let ran = has_run.recv().unwrap();
            stop.stop();
            ran - asked
        });
        queue.close_now();
        wait.as_nanos() as f64
    };
    let wait = median((0..7).map(round));
    compare("flood", wait.into(), ("its delay", 1e6.into()), "");
}
