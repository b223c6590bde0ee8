//! The cost of each operation as the queue grows.

use std::ops::Range;
use std::time::Duration;

use requeue::{AddOptions, Queue, QueueBuilder};

use crate::cycle::take_and_finish;
use crate::measure::{ROUNDS, as_long, median, report, time_each};

const SIZES: [u64; 3] = [10_000, 1_000_000, 10_000_000];
const OPERATIONS: [&str; 3] = ["add", "delayed add", "take and finish"];

/// A round is this many steps, each of which does a few of each operation.
const STEPS: u64 = 40;
const FEW: u64 = 1000;

pub fn plain() {
    growth("plain", Queue::builder, |_| AddOptions::new());
}

pub fn priorities() {
    // Distinct, and in no order.
    let priority = |key| AddOptions::new().priority((key as i32).wrapping_mul(0x2545_f491));
    growth("a priority per key", Queue::builder, priority);
}

pub fn groups() {
    growth("a group per key", || Queue::builder().fair_by(|key| *key), |_| AddOptions::new());
}

fn growth(kind: &str, builder: fn() -> QueueBuilder<u64>, options: fn(u64) -> AddOptions) {
    let mut backlogs = SIZES.map(|size| Backlog::new(builder(), options, size));
    let rounds: Vec<_> = (0..ROUNDS).map(|_| backlogs.each_mut().map(Backlog::round)).collect();
    for (index, operation) in OPERATIONS.iter().enumerate() {
        let [small, million, ten_million] =
            [0, 1, 2].map(|size| median(rounds.iter().map(|round| round[size][index])).into());
        let name = format!("growth, {kind}: {operation}");
        report(&format!("{name} at 10k"), small);
        as_long(&format!("{name} at 10M"), ten_million, ("at 1M", million));
    }
}

/// A queue that holds a steady number of keys, half of them ready and half delayed.
struct Backlog {
    queue: Queue<u64>,
    options: fn(u64) -> AddOptions,
    size: u64,
    next_key: u64,
}

impl Backlog {
    fn new(builder: QueueBuilder<u64>, options: fn(u64) -> AddOptions, size: u64) -> Self {
        let mut backlog = Self { queue: builder.build().unwrap(), options, size, next_key: 0 };
        backlog.add(size / 2, |options| options);
        backlog.add(size / 2, delayed);
        backlog
    }

    fn add(&mut self, count: u64, change: impl Fn(AddOptions) -> AddOptions) -> Range<u64> {
        let keys = self.next_key..self.next_key + count;
        self.next_key = keys.end;
        for key in keys.clone() {
            self.queue.add_with(key, change((self.options)(key))).unwrap();
        }
        keys
    }

    /// The time of each of the operations.
    fn round(&mut self) -> [f64; 3] {
        let (mut times, mut keys) = ([0.0; 3], 0..0);
        for _ in 0..STEPS {
            times[0] += time_each(STEPS * FEW, || _ = self.add(FEW, |options| options));
            times[1] += time_each(STEPS * FEW, || keys = self.add(FEW, delayed));
            times[2] += time_each(STEPS * FEW, || {
                for _ in 0..FEW {
                    take_and_finish(&self.queue);
                }
            });
            assert!(keys.all(|key| self.queue.remove(&key)));
        }
        let stats = self.queue.stats();
        assert_eq!((stats.ready + stats.delayed) as u64, self.size);
        times
    }
}

fn delayed(options: AddOptions) -> AddOptions {
    options.after(Duration::from_secs(3600).mul_f64(1.0 + fastrand::f64()))
}
