//! What a pool keeps of the threads that it no longer needs.

use std::fs;
use std::sync::Arc;
use std::time::Duration;

use requeue::{Queue, ThreadPool};

use crate::watchdog::{Watchdog, until};

/// No other test has stacks of this size, and the C library keeps none so large for later.
const STACK: u64 = 47 << 20;

/// A thread's stack stays mapped until the thread is joined.
fn stacks() -> usize {
    let size = |line: &str| {
        let (start, end) = line.split_once(" rw")?.0.split_once('-')?;
        Some(u64::from_str_radix(end, 16).ok()? - u64::from_str_radix(start, 16).ok()?)
    };
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    maps.lines().filter_map(size).filter(|size| size.abs_diff(STACK) < 4 << 20).count()
}

#[test]
fn threads_that_end_during_a_drain_are_joined_before_it_is_over() {
    let (_watchdog, queue, state) = (Watchdog::start(), Queue::new(), Arc::new(()));
    let weak = Arc::downgrade(&state);
    let workers = || Arc::strong_count(&state) - 1;
    let pool = ThreadPool::builder(&queue).workers(1).stack_size(STACK as usize);
    let pool =
        pool.spawn_init(move |_| Ok(weak.upgrade()), |_, _, ctx| Ok(ctx.sleep(Duration::MAX)?));
    let pool = pool.unwrap();
    queue.add("endless").unwrap();
    until(|| queue.stats().running == 1);
    queue.close();

    for _ in 0..50 {
        pool.set_workers(4).unwrap();
        until(|| workers() == 4 && stacks() >= 4);
        pool.set_workers(1).unwrap();
        until(|| workers() == 1);
    }
    // Of 150 that have ended, the C library may keep the last.
    until(|| stacks() <= 2);
    assert_eq!(pool.shutdown_now().unwrap().unfinished.len(), 1);
}
