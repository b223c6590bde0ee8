//! Real threads and real time, with a ledger that checks Exclusive, Fresh and Accounted for.
//! The accounts in `mixed` also check limits, rates, pauses, cooldowns, interruptions and tickets.
//! `sums` checks that `merge_with` loses no amount, and `jobs` checks the results of `collect`.
//!
//! `REQUEUE_SOAK_OPS` sets the number of calls that producers make; the runs come on top.
//! `--nocapture` shows the live heap bytes as the test goes.

#[path = "../support/watchdog.rs"]
mod watchdog;

mod broken;
mod jobs;
mod ledger;
mod memory;
mod mixed;
mod restarts;
mod rounds;
mod saturated;
mod seen;
#[path = "../support/setting.rs"]
mod setting;
mod sums;
mod traffic;
mod workload;

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use requeue::{AddOptions, ThreadPool};

use crate::ledger::Key;
use crate::mixed::{Mixed, Settings};
use crate::rounds::{ENDINGS, round};
use crate::setting::setting;
use crate::sums::Sums;
use crate::traffic::{Traffic, controls};
use crate::watchdog::Watchdog;
use crate::workload::{Builder, PRODUCERS, Workload};

const DEFAULT_OPERATIONS: u64 = 150_000;

/// A short-lived pool mostly waits, so this many run side by side.
const ROUNDS_AT_ONCE: usize = 4;

/// One test, since the parts would disturb each other's heap samples if they ran at once.
#[test]
fn the_promises_hold_and_memory_stays_flat() {
    let operations: u64 = setting("REQUEUE_SOAK_OPS", DEFAULT_OPERATIONS);
    let percent = |share: u64| (operations * share).div_ceil(100);
    long_life("plain pool", &Traffic::new(controls(|| false).capacity(64)), percent(14));
    long_life("pool with every control", &Traffic::new(controls(|| true)), percent(14));
    short_lives("short-lived pools", percent(15), || Traffic::new(controls(fastrand::bool)));

    long_mixed_lives("mixed pools", percent(15));
    let any_mix = || Mixed::new(Settings::chosen_by(fastrand::bool));
    short_lives("short-lived mixed pools", percent(15), any_mix);

    long_life("pool of sums", &Sums::new(|| true), percent(4));
    short_lives("short-lived pools of sums", percent(10), || Sums::new(fastrand::bool));
    memory::assert_flat("jobs", percent(3), jobs::job);
    restarts::only_a_service_replaces_its_states();
    saturated::timed_work_stays_bounded(percent(10));

    if operations >= DEFAULT_OPERATIONS {
        seen::assert_all();
    }
}

/// One pool works through ever new keys, so whatever it keeps of a key adds up.
fn long_life<W: Workload>(name: &str, workload: &Arc<W>, operations: u64) {
    let pool = workload.spawn(Builder::allow_failures, ());
    // The queue is never empty, so it cannot stay small by starting afresh.
    workload.add_with(Key::MAX, AddOptions::new().after(Duration::MAX));

    let batch = batch_for(operations);
    memory::assert_flat(name, operations, || {
        let _watchdog = Watchdog::start();
        workload.alongside(batch, || workload.produce(batch, Some(&pool)));
        workload.queue().wait_settled().expect("it is open");
        workload.take_failed();
        batch * PRODUCERS
    });

    workload.add_with(Key::MAX, AddOptions::new().ignore_capacity());
    finish(&**workload, pool);
}

/// Like [`long_life`], for three pools side by side, since they mostly wait for their rates. Cooldowns and
/// tokens outlast their keys, so the heap is judged at the end.
fn long_mixed_lives(name: &str, operations: u64) {
    let per_group = Settings::chosen_by(|| true);
    let batches = Settings { per_group: false, run_timeout: None, ..per_group };
    let single_keys = Settings { per_group: false, batches: None, ..per_group };
    let lives = [single_keys, batches, per_group].map(|settings| {
        let mixed = Mixed::new(settings);
        (mixed.spawn(Builder::allow_failures, ()), mixed)
    });

    let batch = batch_for(operations / lives.len() as u64);
    memory::assert_given_back(name, operations, lives.len(), || {
        side_by_side(lives.iter().enumerate(), |(pool, mixed)| {
            let _watchdog = Watchdog::start();
            mixed.alongside(batch, || mixed.produce(batch, Some(pool)));
            mixed.queue().wait_idle().expect("it is open");
            mixed.take_failed();
            mixed.tidy();
            batch * PRODUCERS
        })
    });
    lives.into_iter().for_each(|(pool, mixed)| finish(&*mixed, pool));
}

/// Pools come and go, so whatever one leaves behind adds up.
fn short_lives<W: Workload>(name: &str, operations: u64, workload: fn() -> Arc<W>) {
    let mut endings = ENDINGS.into_iter().cycle();
    memory::assert_flat(name, operations, || {
        let next = endings.by_ref().take(ROUNDS_AT_ONCE).map(|ending| (ending, ending));
        side_by_side(next, |ending| round(ending, &workload()))
    });
}

/// How many calls each producer makes between two pauses for a look at the heap.
fn batch_for(operations: u64) -> u64 {
    (operations / memory::SAMPLES / PRODUCERS).clamp(1, 2000)
}

fn finish<W: Workload>(workload: &W, pool: ThreadPool<W::Key>) {
    let _watchdog = Watchdog::start();
    workload.become_job();
    let report = workload.alongside(0, || pool.finish()).0.expect("nothing stops the pool");
    assert_eq!(report.unfinished, []);
    assert_eq!(report.failed, workload.take_failed());
    workload.audit(&report.unfinished, &report.stats);
}

/// Gives each part a thread with its name, so that a failure or a hang says which it was. Returns the sum
/// of their operations.
fn side_by_side<T: Send>(
    parts: impl Iterator<Item = (impl std::fmt::Debug, T)>,
    work: impl Fn(T) -> u64 + Sync,
) -> u64 {
    thread::scope(|scope| {
        let start = |(name, part)| {
            let named = thread::Builder::new().name(format!("part {name:?}"));
            named.spawn_scoped(scope, || work(part)).expect("the thread starts")
        };
        let threads: Vec<_> = parts.map(start).collect();
        threads.into_iter().map(|thread| thread.join().expect("the part passes")).sum()
    })
}
