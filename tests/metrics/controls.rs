//! The metrics of pauses, interruptions and batches.

use std::time::Duration;

use requeue::{AddOptions, Failure, Queue, ThreadPool};

use crate::watchdog::Watchdog;
use crate::{Rig, SECOND, assert_promtool_accepts};

#[test]
fn the_pause_gauges_follow_the_queue_and_its_groups() {
    let rig = Rig::new();
    let builder = Queue::builder().name("q").manual_clock(&rig.clock);
    let (queue, groups) = builder.build_grouped(|key: &u32| *key).unwrap();
    rig.collector.watch(&queue);
    let paused = || rig.values(["requeue_paused", "requeue_paused_groups"]);
    assert_eq!(paused(), [0.0, 0.0]);
    groups.pause(&1);
    groups.pause_for(&1, SECOND);
    groups.pause_for(&2, SECOND / 10);
    queue.add(3).unwrap();
    queue.try_take().unwrap().postpone_group(SECOND);
    assert_eq!(paused(), [0.0, 3.0]);
    queue.pause();
    rig.clock.advance(SECOND / 10);
    assert_eq!(paused(), [1.0, 2.0]);
    rig.clock.advance(SECOND);
    groups.resume(&1);
    queue.resume();
    assert_eq!(paused(), [0.0, 0.0]);
}

#[test]
fn an_interrupted_run_counts_once_however_it_ends() {
    let rig = Rig::new();
    let queue = rig.watched("q");
    let interrupt = |key| queue.add_with(key, AddOptions::new().interrupt()).unwrap();
    queue.add_all([1, 2, 3]).unwrap();
    let [twice, cancelled] = [(); 2].map(|()| queue.try_take().unwrap());
    [1, 1, 3, 4].into_iter().for_each(|key| _ = interrupt(key));
    queue.cancel(&2);
    twice.done();
    cancelled.retry();
    assert_eq!(rig.value("requeue_interrupted_runs_total", ""), 2.0);
    assert_eq!(rig.value("requeue_runs_total", ",result=\"cancelled\""), 1.0);
}

#[test]
fn batch_sizes_are_in_buckets_of_powers_of_two_and_single_keys_are_not_batches() {
    let (_watchdog, rig) = (Watchdog::start(), Rig::new());
    let queue = rig.watched("q");
    let pool = ThreadPool::builder(&queue).workers(1).batches(usize::MAX).spawn(|_, _| Ok(()));
    for keys in [1, 2, 3, 4, 5, 2048, 2049] {
        queue.pause();
        queue.add_all(0..keys).unwrap();
        queue.resume();
        queue.wait_idle().unwrap();
    }
    drop(pool);
    let singles = rig.watched("q");
    singles.add(1).unwrap();
    drop(ThreadPool::builder(&singles).spawn(|_, _| Ok(())));

    let bounds = (0..12).map(|power| f64::from(1 << power)).chain([f64::INFINITY]);
    let expected: Vec<_> = bounds.zip([1, 2, 4, 5, 5, 5, 5, 5, 5, 5, 5, 6, 7]).collect();
    assert_eq!(rig.buckets("requeue_batch_size"), expected);
    assert_eq!(rig.values(["requeue_batch_size_count", "requeue_batch_size_sum"]), [7.0, 4112.0]);
}

#[test]
fn a_batchs_panic_and_timeout_count_for_each_key_that_gets_them() {
    let (_watchdog, rig) = (Watchdog::start(), Rig::new());
    let queue = rig.watched("q");
    queue.add_all(0..6).unwrap();
    queue.close();
    let pool = ThreadPool::builder(&queue).workers(1).run_timeout(Duration::ZERO);
    let report = pool.max_retries(0).batches(6).run(|_, ctx| {
        (0..2).for_each(|index| ctx.fail(index, Failure::permanent("gone")));
        panic!("boom")
    });
    assert_eq!(report.unwrap().unfinished.len(), 4);
    assert_eq!(rig.values(["requeue_panics_total", "requeue_timeouts_total"]), [4.0, 6.0]);
}

#[test]
fn a_halved_batch_counts_once_and_so_does_each_keys_timeout_and_panic() {
    let (_watchdog, rig) = (Watchdog::start(), Rig::new());
    let queue = rig.watched("q");
    queue.add_all(0..8).unwrap();
    queue.close();
    let pool = ThreadPool::builder(&queue).workers(1).run_timeout(Duration::ZERO).batches(8);
    let report = pool.bisect_if(|_| true).run(|keys, _| match keys {
        [0, 1] => Ok(()),
        [2, ..] | [3] => panic!("boom"),
        _ => Err("refused".into()),
    });
    assert_eq!(report.unwrap().unfinished.len(), 6);
    let names = ["requeue_batch_size_count", "requeue_panics_total", "requeue_timeouts_total"];
    assert_eq!(rig.values(names), [1.0, 2.0, 8.0]);
    let once_a_key = [
        "workqueue_adds_total",
        "workqueue_queue_duration_seconds_count",
        "workqueue_work_duration_seconds_count",
    ];
    assert_eq!(rig.values(once_a_key), [8.0; 3]);
}

/// The page of a queue that has used every control, on keys and groups that start with "secret".
fn page_after_every_control() -> String {
    let (_watchdog, rig) = (Watchdog::start(), Rig::new());
    let builder = Queue::builder().name("q").manual_clock(&rig.clock).cooldown(SECOND);
    let (queue, groups) = builder.build_grouped(|key: &&str| key[..7].to_owned()).unwrap();
    rig.collector.watch(&queue);
    groups.pause("secret1");
    queue.add_all(["secret1/a", "secret2/a", "secret3/a"]).unwrap();
    let _pool = ThreadPool::builder(&queue).workers(1).batches(9).spawn(|keys, ctx| {
        ctx.queue().cancel(&keys[0]);
        Err(Failure::postpone_group("secret", SECOND))
    });
    queue.wait_settled().unwrap();
    assert_eq!(rig.values(["requeue_paused_groups", "requeue_batch_size_sum"]), [3.0, 2.0]);
    rig.scrape()
}

#[test]
fn no_label_holds_a_key_or_a_group_and_none_adds_a_series() {
    let page = page_after_every_control();
    assert!(!page.contains("secret"), "{page}");
    let rig = Rig::new();
    let _unused = rig.watched("q");
    let series = |page: &str| -> Vec<String> {
        page.lines().map(|line| line.rsplit_once(' ').unwrap().0.to_owned()).collect()
    };
    assert_eq!(series(&page), series(&rig.scrape()));
}

#[test]
#[ignore = "needs promtool on PATH"]
fn promtool_accepts_them() {
    assert_promtool_accepts(&page_after_every_control());
}
