//! Prometheus takes a counter that falls for a restart, so none falls while its name is exported.

use std::thread;
use std::time::Duration;

use requeue::{Failure, Queue, ThreadPool};

use crate::watchdog::Watchdog;
use crate::{Rig, SECOND};

/// The lines of all counters and histograms.
fn totals(rig: &Rig) -> Vec<String> {
    let is_total = |line: &&str| {
        ["_total{", "_bucket{", "_sum{", "_count{"].iter().any(|end| line.contains(end))
    };
    rig.scrape().lines().filter(is_total).map(str::to_owned).collect()
}

/// Moves every counter, and leaves keys behind.
fn use_every_counter(rig: &Rig, queue: &Queue<u32>) {
    queue.add_all([0, 0, 1, 2, 3, 4]).unwrap();
    rig.clock.advance(SECOND);
    let clock = rig.clock.clone();
    let pool = ThreadPool::builder(queue).workers(1).max_retries(1).run_timeout(Duration::ZERO);
    let _pool = pool.batches(1).spawn(move |keys, ctx| {
        clock.advance(SECOND);
        match keys[0] {
            0 => Ok(()),
            1 => Err(Failure::permanent("gone")),
            2 => Err(Failure::postpone("busy", 100 * SECOND)),
            3 => panic!("boom"),
            key => Err(format!("cancelled: {}", ctx.queue().cancel(&key)).into()),
        }
    });
    queue.wait_settled().unwrap();
}

#[test]
fn a_dropped_queues_totals_stay_and_its_gauges_go() {
    for is_scraped_first in [true, false] {
        let (_watchdog, rig, twin) = (Watchdog::start(), Rig::new(), Rig::new());
        let (_stays, dropped, kept) = (rig.watched("q"), rig.watched("q"), twin.watched("q"));
        use_every_counter(&rig, &dropped);
        use_every_counter(&twin, &kept);
        let expected = totals(&twin);
        let is_unused = |line: &&String| line.ends_with(" 0") && !line.contains("_bucket");
        assert_eq!(expected.iter().find(is_unused), None);
        if is_scraped_first {
            assert_eq!(rig.value("requeue_delayed_keys", ""), 1.0);
        }
        drop(dropped);
        for _ in 0..2 {
            assert_eq!(totals(&rig), expected);
        }
        assert_eq!(rig.value("requeue_delayed_keys", ""), 0.0);
    }
}

#[test]
fn no_scrape_sees_a_fall_while_queues_come_and_go() {
    let (_watchdog, rig) = (Watchdog::start(), Rig::new());
    let _stays = rig.watched("q");
    thread::scope(|scope| {
        let churn = scope.spawn(|| (0..500).for_each(|key| _ = rig.watched("q").add(key).unwrap()));
        let mut highest = 0.0;
        while !churn.is_finished() {
            let adds = rig.value("workqueue_adds_total", "");
            assert!(adds >= highest, "{adds} after {highest}");
            highest = adds;
        }
    });
    assert_eq!(rig.value("workqueue_adds_total", ""), 500.0);
}

#[test]
fn a_name_that_had_no_queue_left_starts_again_from_zero() {
    let rig = Rig::new();
    rig.watched("q").add(1).unwrap();
    assert_eq!(totals(&rig), [""; 0]);
    let _again = rig.watched("q");
    assert_eq!(rig.value("workqueue_adds_total", ""), 0.0);
}
