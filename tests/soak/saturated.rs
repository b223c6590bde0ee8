//! Threads that keep the lock busy with timed work, so that the delay thread gets little of it.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use requeue::{Backoff, GroupLimits, Queue, Rate, ThreadPool};

use crate::memory;
use crate::watchdog::Watchdog;

const MS: Duration = Duration::from_millis(1);

/// Producers rest while more keys than this are ready. Overdue keys do not slow them.
const BACKLOG: usize = 5000;

/// Every delay is a millisecond, so nearly all of so many delayed keys would be overdue.
const MOST_DELAYED: usize = 30_000;

/// The heap may have so much for each key of the last [`MEMORY`], beside those that are held.
const BYTES_A_KEY: usize = 600;
const MEMORY: Duration = Duration::from_secs(2);

/// Each key has a debounce, a cooldown, and a group with a rate. Every fourth has a retry too.
pub fn timed_work_stays_bounded(operations: u64) {
    let queue = Queue::builder()
        .debounce(MS, MS)
        .cooldown(MS)
        .backoff(Backoff::constant(MS))
        .fair_by(|key: &u64| *key)
        .group_limits(GroupLimits::new().rate(Rate::new(1, MS)))
        .build()
        .expect("the settings are valid");
    let pool = ThreadPool::builder(&queue).workers(16).spawn(|key, context| {
        if key % 4 == 0 && context.retries() == 0 { Err("not yet".into()) } else { Ok(()) }
    });
    let next = AtomicU64::new(0);
    let produce = || {
        let keys = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
        for key in keys.take_while(|&key| key < operations) {
            queue.add(key).expect("it is open");
            while key % 256 == 0 && queue.stats().ready > BACKLOG {
                thread::yield_now();
            }
        }
    };
    thread::scope(|scope| {
        (0..4).for_each(|_| _ = scope.spawn(produce));
        watch(&queue, operations);
    });
    let _watchdog = Watchdog::start();
    let report = pool.expect("the pool starts").finish().expect("nothing stops the pool");
    assert_eq!(report.stats.succeeded, operations);
}

fn watch(queue: &Queue<u64>, operations: u64) {
    let mut recent = VecDeque::from([(Instant::now(), 0)]);
    let (before, mut most_delayed, mut most_bytes) = (memory::live(), 0, 0);
    while queue.stats().added < operations {
        thread::sleep(10 * MS);
        let (bytes, stats) = (memory::live().saturating_sub(before), queue.stats());
        recent.push_back((Instant::now(), stats.added));
        while recent.get(1).is_some_and(|(at, _)| at.elapsed() > MEMORY) {
            recent.pop_front();
        }
        let keys = (stats.added - recent[0].1) as usize + BACKLOG + MOST_DELAYED;
        assert!(stats.delayed <= MOST_DELAYED, "timers have fallen behind: {stats:?}");
        assert!(bytes <= keys * BYTES_A_KEY, "{bytes} heap bytes for {keys} recent keys");
        (most_delayed, most_bytes) = (most_delayed.max(stats.delayed), most_bytes.max(bytes));
    }
    println!(
        "saturated: {operations} operations, at most {most_delayed} delayed keys and {most_bytes} bytes"
    );
}
