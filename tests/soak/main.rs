//! Real threads and real time, with a ledger that checks Exclusive, Fresh and Accounted for.
//! The accounts in `mixed` also check limits, rates, pauses, cooldowns, interruptions and tickets.
//!
//! `REQUEUE_SOAK_OPS` sets the number of calls that producers make; the runs come on top.
//! `--nocapture` shows the live heap bytes as the test goes.

#[path = "../support/watchdog.rs"]
mod watchdog;

mod ledger;
mod memory;
mod mixed;
mod rounds;
mod saturated;
#[path = "../support/setting.rs"]
mod setting;
mod traffic;
mod workload;

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use requeue::QueueBuilder;

use crate::ledger::Key;
use crate::mixed::{Mixed, Settings};
use crate::rounds::{ENDINGS, round};
use crate::setting::setting;
use crate::traffic::{Traffic, controls};
use crate::watchdog::Watchdog;
use crate::workload::{PRODUCERS, Workload};

/// One test, since the parts would disturb each other's heap samples if they ran at once.
#[test]
fn the_promises_hold_and_memory_stays_flat() {
    let operations: u64 = setting("REQUEUE_SOAK_OPS", 150_000);
    let share = operations.div_ceil(5);
    long_life("plain pool", controls(|| false).capacity(64), share);
    long_life("pool with every control", controls(|| true), share);
    short_lives("short-lived pools", share, || Traffic::new(controls(fastrand::bool)));

    let everything = Settings::chosen_by(|| true);
    let mixed_batches = Settings { per_group: false, ..everything };
    long_mixed_life("mixed pool", Settings { batches: None, ..mixed_batches }, share / 4);
    long_mixed_life("mixed pool with batches", mixed_batches, share / 4);
    long_mixed_life("mixed pool with batches per group", everything, share / 4);
    let any_mix = || Mixed::new(Settings::chosen_by(fastrand::bool));
    short_lives("short-lived mixed pools", share * 3 / 4, any_mix);
    saturated::timed_work_stays_bounded(share / 2);
}

/// One pool works through ever new keys, so whatever it keeps of a key adds up.
fn long_life(name: &str, builder: QueueBuilder<Key>, operations: u64) {
    let traffic = Traffic::new(builder);
    let pool = traffic.spawn(|pool| pool, ());
    // The queue is never empty, so it cannot stay small by starting afresh.
    let resident = || traffic.queue.add_after(Key::MAX, Duration::MAX);
    traffic.ledger.add(Key::MAX, resident).expect("it is open");

    let batch = (operations / memory::SAMPLES / PRODUCERS).clamp(1, 2000);
    memory::assert_flat(name, operations, || {
        let _watchdog = Watchdog::start();
        traffic.alongside(batch, || traffic.produce(batch, Some(&pool)));
        traffic.queue.wait_settled().expect("it is open");
        batch * PRODUCERS
    });

    assert!(traffic.queue.remove(&Key::MAX));
    traffic.ledger.removed(Key::MAX);
    let _watchdog = Watchdog::start();
    let report = pool.finish().expect("nothing stops the pool");
    assert_eq!(report.unfinished, []);
    traffic.ledger.audit(&report.unfinished, &report.stats);
}

/// Like [`long_life`]. Cooldowns and tokens outlast their keys, so the heap is judged at the end.
fn long_mixed_life(name: &str, settings: Settings, operations: u64) {
    let mixed = Mixed::new(settings);
    let pool = mixed.spawn(|pool| pool, ());
    let batch = (operations / memory::SAMPLES / PRODUCERS).clamp(1, 2000);
    memory::assert_given_back(name, operations, || {
        let _watchdog = Watchdog::start();
        mixed.alongside(batch, || mixed.produce(batch, Some(&pool)));
        mixed.queue().wait_idle().expect("it is open");
        mixed.tidy();
        batch * PRODUCERS
    });

    let _watchdog = Watchdog::start();
    let report = pool.finish().expect("nothing stops the pool");
    assert_eq!(report.unfinished, []);
    mixed.audit(&report.unfinished, &report.stats);
}

/// Pools come and go, so whatever one leaves behind adds up.
fn short_lives<W: Workload + 'static>(name: &str, operations: u64, workload: fn() -> Arc<W>) {
    let mut endings = ENDINGS.into_iter().cycle();
    memory::assert_flat(name, operations, || {
        let ending = endings.next().expect("a cycle has no end");
        // On a thread named for the ending, so that a failure or a hang says which it was.
        let named = thread::Builder::new().name(format!("{ending:?}"));
        let round = named.spawn(move || round(ending, &workload())).expect("the thread starts");
        round.join().expect("the round passes")
    });
}
