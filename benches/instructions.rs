//! Instructions for each key, counted by Valgrind's callgrind. Unlike a time, that count is the same on a
//! busy machine.
//!
//! This program starts itself under `valgrind` once for each workload, and counts the whole process.

#[path = "support/table.rs"]
mod table;
#[path = "support/textbook.rs"]
#[expect(dead_code, reason = "only its cycle is counted")]
mod textbook;

use std::fmt::Debug;
use std::hash::{BuildHasher, Hash};
use std::hint::black_box;
use std::process::Command;
use std::sync::Arc;

use requeue::{Queue, ThreadPool};

use crate::textbook::{Textbook, TextbookWithAhash};

const ROUNDS: u64 = 50;
const KEYS: u64 = 1024;

/// Names the workload that a process under `valgrind` is to run.
const WORKLOAD: &str = "REQUEUE_WORKLOAD";

const WORKLOADS: [(&str, fn()); 8] = [
    ("cycle", || cycle(&Vec::from_iter(0..KEYS))),
    ("cycle, string keys", || cycle(&Vec::from_iter((0..KEYS).map(name)))),
    ("pool", || fill_and_run(false)),
    ("batches", || fill_and_run(true)),
    ("textbook's cycle", || textbook(Textbook::<u64>::default(), &Vec::from_iter(0..KEYS))),
    ("the same with ahash", || textbook(TextbookWithAhash::default(), &Vec::from_iter(0..KEYS))),
    ("textbook's cycle, string keys", || {
        textbook(Textbook::<Arc<str>>::default(), &Vec::from_iter((0..KEYS).map(name)))
    }),
    ("the same with ahash, string keys", || {
        textbook(TextbookWithAhash::default(), &Vec::from_iter((0..KEYS).map(name)))
    }),
];

fn main() {
    match std::env::var(WORKLOAD) {
        Ok(wanted) => {
            WORKLOADS.iter().filter(|(name, _)| *name == wanted).for_each(|(_, run)| run())
        }
        Err(_) => table::run(&[("instructions", count_each)]),
    }
}

fn count_each() {
    for (name, _) in WORKLOADS {
        let each = count(name) / (ROUNDS * KEYS);
        table::row(name, &format!("{each} instructions a key"), "", "");
    }
}

fn count(workload: &str) -> u64 {
    let profile = tempfile::NamedTempFile::new().unwrap();
    let status = Command::new("valgrind")
        .args(["--quiet", "--tool=callgrind"])
        .arg(format!("--callgrind-out-file={}", profile.path().display()))
        .arg(std::env::current_exe().unwrap())
        .env(WORKLOAD, workload)
        .status()
        .expect("this benchmark needs `valgrind`");
    assert!(status.success());
    let profile = std::fs::read_to_string(profile).unwrap();
    profile.lines().find_map(|line| line.strip_prefix("summary: ")).unwrap().parse().unwrap()
}

/// A key of 26 bytes.
fn name(number: u64) -> Arc<str> {
    format!("namespace/object-{number:09}").into()
}

/// `add`, `take` and `done`, on one thread.
fn cycle<K: Hash + Eq + Clone + Debug + Send + Sync + 'static>(keys: &[K]) {
    let queue = Queue::new();
    for _ in 0..ROUNDS {
        keys.iter().for_each(|key| _ = queue.add(key.clone()).unwrap());
        for _ in keys {
            let task = queue.take().unwrap();
            black_box(task.key());
            task.done();
        }
    }
    assert_eq!(queue.stats().succeeded, ROUNDS * KEYS);
}

fn textbook<K: Hash + Eq + Clone + Default, S: BuildHasher + Default>(
    queue: Textbook<K, S>,
    keys: &[K],
) {
    for _ in 0..ROUNDS {
        keys.iter().for_each(|key| queue.add(key));
        keys.iter().for_each(|_| queue.done(black_box(queue.take().unwrap())));
    }
}

/// One worker and an empty handler. The queue is full before they start, so nobody waits for the lock.
fn fill_and_run(in_batches: bool) {
    for _ in 0..ROUNDS {
        let queue = Queue::new();
        (0..KEYS).for_each(|key| _ = queue.add(key).unwrap());
        let pool = ThreadPool::builder(&queue).workers(1).until_idle();
        let report =
            if in_batches { pool.batches(256).run(|_, _| Ok(())) } else { pool.run(|_, _| Ok(())) };
        assert_eq!(report.unwrap().stats.succeeded, KEYS);
    }
}
