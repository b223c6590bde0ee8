//! Samples of the live heap, and the check that they stay flat.

use std::alloc::System;
use std::thread;
use std::time::{Duration, Instant};

use cap::Cap;

#[global_allocator]
static ALLOCATOR: Cap<System> = Cap::new(System, usize::MAX);

pub const SAMPLES: u64 = 20;

/// Room for a table that reaches its largest size late. It does not grow with the length of the
/// run, so a long run finds the smallest leak.
const SLACK: usize = 64 * 1024;

pub fn live() -> usize {
    ALLOCATOR.allocated()
}

/// Calls `work` until it has made `operations`, and fails if the heap grows meanwhile.
/// Each call returns the number of operations that it made.
pub fn assert_flat(name: &str, operations: u64, mut work: impl FnMut() -> u64) {
    let (mut done, began) = (0, Instant::now());
    let samples: [usize; SAMPLES as usize] = std::array::from_fn(|sample| {
        while done * SAMPLES < operations * (sample as u64 + 1) {
            done += work();
        }
        let live = ALLOCATOR.allocated();
        println!("{name}: {done:>11} operations, {live:>8} live heap bytes");
        live
    });

    println!("{name}: took {:.1?}", began.elapsed());

    let quarter = samples.len() / 4;
    let early = samples[..quarter].iter().max().copied();
    let late = samples[3 * quarter..].iter().min().copied();
    assert!(late <= early.map(|bytes| bytes + SLACK), "{name}: the heap grew: {samples:?}");
}

/// What an empty queue may keep: room for 2,048 keys, with every control in use.
const KEPT: usize = 256 * 1024;

/// Like [`assert_flat`], for so many `queues` whose memory comes back only some time after their work.
pub fn assert_given_back(
    name: &str,
    operations: u64,
    queues: usize,
    mut work: impl FnMut() -> u64,
) {
    let began = Instant::now();
    let mut done = work();
    let most = ALLOCATOR.allocated() + queues * KEPT;
    while done < operations {
        done += work();
    }
    let patience = Instant::now() + Duration::from_secs(30);
    while ALLOCATOR.allocated() > most && Instant::now() < patience {
        thread::sleep(Duration::from_millis(10));
    }
    let live = ALLOCATOR.allocated();
    println!("{name}: {done:>11} operations, {live:>8} live heap bytes");
    println!("{name}: took {:.1?}", began.elapsed());
    assert!(live <= most, "{name}: the heap grew to {live} bytes, beyond {most}");
}
