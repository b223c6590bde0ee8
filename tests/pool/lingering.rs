//! How long a pool waits for a full batch.

use std::time::{Duration, Instant};

use requeue::{GroupLimits, Queue, ThreadPool, WaitError};

use crate::kit::*;

/// Four workers that want three keys.
fn lingering(q: &Queue<Key>, at_most: Duration) -> (ThreadPool<Key>, Journal) {
    let journal = Journal::default();
    let pool = ThreadPool::builder(q).workers(4).batches(3).linger(at_most);
    (pool.spawn(journal.batches()).unwrap(), journal)
}

/// Gives the workers a moment to take the keys, and checks that they do not.
#[track_caller]
fn assert_lingers(q: &Rig) {
    let started = q.stats().started;
    assert_eq!(q.wait_settled_timeout(ms(10)), Err(WaitError::Timeout));
    assert_eq!(q.stats().started, started);
}

#[test]
fn without_a_linger_a_single_key_is_a_batch() {
    let (q, journal) = (Rig::new(), Journal::default());
    let _pool = solo(&q).batches(100).spawn(journal.batches()).unwrap();
    q.put("a");
    journal.wait_for("a");
}

#[test]
fn idle_workers_make_one_batch_when_the_oldest_key_has_waited_and_adds_merge_meanwhile() {
    let q = Rig::new();
    let (_pool, journal) = lingering(&q, secs(1));
    q.pass(HOUR);
    q.put("a");
    q.pass(secs(1) - NANO);
    q.put_with("b", priority(1));
    assert_lingers(&q);
    assert_eq!(q.put("a"), requeue::Added::Merged);
    q.pass(NANO);
    q.wait_settled().unwrap();
    assert_eq!(journal.text(), "b a");
}

#[test]
fn a_full_batch_goes_at_once_and_the_rest_lingers_from_its_own_time() {
    let q = Rig::new();
    let (_pool, journal) = lingering(&q, secs(1));
    q.put("a b");
    q.pass(ms(600));
    q.add_all(["c", "d"]).unwrap();
    journal.wait_for("a b c");
    q.pass(secs(1) - NANO);
    assert_lingers(&q);
    q.pass(NANO);
    journal.wait_for("d");
}

#[test]
fn the_time_runs_from_being_ready_and_not_from_the_add_or_a_key_that_left() {
    let q = Rig::new();
    let (_pool, journal) = lingering(&q, secs(1));
    q.put("removed");
    q.put_with("a", after(500));
    q.pass(ms(700));
    q.remove(&"removed");
    q.pass(ms(800) - NANO);
    assert_lingers(&q);
    q.pass(NANO);
    journal.wait_for("a");
}

#[test]
fn keys_that_were_ready_before_the_pool_count_from_its_start() {
    let q = Rig::new();
    q.put("a");
    q.pass(HOUR);
    let (_pool, journal) = lingering(&q, secs(1));
    q.pass(secs(1) - NANO);
    q.put("b");
    assert_lingers(&q);
    q.pass(NANO);
    journal.wait_for("a b");
}

#[test]
fn keys_of_groups_that_are_held_back_count_neither_by_number_nor_by_age() {
    let (q, groups) = grouped(|q| q);
    groups.pause(&'a');
    groups.set_limits(&'b', GroupLimits::new().max_running(1)).unwrap();
    let task = q.start("b0");
    let (_pool, journal) = lingering(&q, secs(1));
    q.put("a1 a2 b1 b2 b3");
    q.pass(HOUR);
    q.put("c1");
    assert_lingers(&q);
    groups.resume(&'a');
    until(|| q.stats().succeeded == 3);
    assert_eq!(journal.text(), "c1 a1 a2");
    task.done();
}

#[test]
fn nothing_lingers_in_a_queue_that_is_full_finishing_or_closed() {
    let q = Rig::with(|q| q.capacity(2));
    let (_pool, journal) = lingering(&q, Duration::MAX);
    q.put("a");
    assert_lingers(&q);
    q.put_with("later", after(10));
    journal.wait_for("a");

    for end in [ThreadPool::finish, ThreadPool::shutdown] {
        let q = Rig::new();
        let (pool, journal) = lingering(&q, Duration::MAX);
        q.put("a b");
        assert_lingers(&q);
        assert_eq!((left(end(pool)), journal.text()), ("".into(), "a b".into()));
    }
}

#[test]
fn a_stop_reports_the_keys_that_linger() {
    let q = Rig::new();
    let (pool, _) = lingering(&q, HOUR);
    q.put("a b");
    assert_eq!(left(pool.shutdown_now()), "a ready, b ready");
}

#[test]
fn another_taker_does_not_wait_for_a_pool_that_lingers() {
    let (q, singles) = (Rig::new(), Journal::default());
    let (_pool, batches) = lingering(&q, HOUR);
    q.start("a").done();
    let _other = solo(&q).spawn(singles.keys()).unwrap();
    q.put("b");
    singles.wait_for("b");
    assert_eq!(batches.text(), "");
}

#[test]
fn on_the_real_clock_the_batch_comes_by_itself_and_not_early() {
    let (_watchdog, queue) = (Watchdog::start(), Queue::new());
    let (_pool, _) = lingering(&queue, ms(20));
    for key in ["a", "b"] {
        let start = Instant::now();
        queue.add_tracked(key, plain()).unwrap().wait().unwrap();
        assert!(start.elapsed() >= ms(20));
    }
}
