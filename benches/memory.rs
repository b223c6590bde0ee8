//! Heap bytes, from a counting allocator. This is a program of its own, so that the counting does
//! not slow the rivals in `speed` that allocate for every key.

#[path = "support/table.rs"]
mod table;

use std::alloc::System;
use std::time::Duration;

use cap::Cap;
use requeue::{AddOptions, Queue, QueueBuilder};

#[global_allocator]
static HEAP: Cap<System> = Cap::new(System, usize::MAX);

const KEYS: u64 = 1_000_000;
const HOUR: Duration = Duration::from_secs(3600);

fn main() {
    table::run(&[
        ("ready memory", ready),
        ("delayed memory", delayed),
        ("memory of retries", retrying),
        ("memory after a burst", after_a_burst),
        ("memory with a moved deadline", moved_deadline),
        ("memory with controls", controls),
    ]);
}

fn ready() {
    let plain = |_| AddOptions::new();
    per_key("ready memory", Queue::builder(), plain);
    per_key_of(KEYS + KEYS / 10, "ready memory, 1.1M keys", Queue::builder(), plain);
}

fn delayed() {
    let in_one_to_two_hours = |_| AddOptions::new().after(HOUR.mul_f64(1.0 + fastrand::f64()));
    per_key("delayed memory", Queue::builder(), in_one_to_two_hours);
}

fn controls() {
    let plain = |_| AddOptions::new();
    let unreached = Queue::builder().capacity(2 * KEYS as usize);
    per_key("memory, with a capacity", unreached, plain);
    let priority = |key| AddOptions::new().priority(key as i32);
    per_key("memory, a priority per key", Queue::builder(), priority);
    per_key("memory, serving the oldest", Queue::builder().serve_oldest_every(8), plain);
    per_key("memory, 100 groups", Queue::builder().fair_by(|key| key % 100), plain);
    per_key("memory, a group per key", Queue::builder().fair_by(|key| *key), plain);
    per_key("memory, timed waits", Queue::builder().time_waits(), plain);
    per_key("memory, debounced", Queue::builder().debounce(HOUR, HOUR), plain);
}

fn per_key(name: &str, builder: QueueBuilder<u64>, options: fn(u64) -> AddOptions) {
    per_key_of(KEYS, name, builder, options);
}

fn per_key_of(keys: u64, name: &str, builder: QueueBuilder<u64>, options: fn(u64) -> AddOptions) {
    let before = HEAP.allocated();
    let queue = builder.build().unwrap();
    for key in 0..keys {
        queue.add_with(key, options(key)).unwrap();
    }
    let bytes = (HEAP.allocated() - before) as f64 / keys as f64;
    assert_eq!(queue.stats().ready + queue.stats().delayed, keys as usize);
    table::row(name, &format!("{bytes:.1} B a key"), "", "");
}

fn retrying() {
    let before = HEAP.allocated();
    let queue = Queue::new();
    for key in 0..KEYS {
        queue.add(key).unwrap();
        queue.try_take().unwrap().retry_after(HOUR);
    }
    let bytes = (HEAP.allocated() - before) as f64 / KEYS as f64;
    assert_eq!(queue.stats().delayed, KEYS as usize);
    table::row("waiting for a retry", &format!("{bytes:.1} B a key"), "", "");
}

fn after_a_burst() {
    let before = HEAP.allocated();
    let queue = Queue::new();
    (0..KEYS).try_for_each(|key| queue.add(key).map(drop)).unwrap();
    queue.add_after(KEYS, HOUR).unwrap();
    while let Ok(task) = queue.try_take() {
        task.done();
    }
    let bytes = HEAP.allocated() - before;
    assert_eq!((queue.stats().succeeded, queue.stats().delayed), (KEYS, 1));
    table::row("after a burst", &format!("{:.1} kB", bytes as f64 / 1e3), "", "");
}

fn moved_deadline() {
    let queue = Queue::new();
    queue.add_after(0, 1000 * HOUR).unwrap();
    // The delay thread allocates a little as it first goes to sleep.
    std::thread::sleep(Duration::from_millis(50));
    let before = HEAP.allocated();
    for step in 1..=KEYS {
        queue.add_after(0, 1000 * HOUR - Duration::from_secs(step)).unwrap();
    }
    let growth = HEAP.allocated().saturating_sub(before);
    assert!(queue.snapshot()[0].due_in <= 1000 * HOUR - Duration::from_secs(KEYS));
    table::row("moved deadline", &format!("{growth} B more"), "", "");
}
