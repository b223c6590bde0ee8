//! Who runs the keys.

use std::sync::Barrier;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{hint, thread};

use requeue::{Rate, ThreadPool};

use crate::kit::*;

#[test]
fn workers_run_side_by_side_and_know_their_numbers() {
    let (q, journal, together) = (Rig::new(), Journal::default(), Barrier::new(3));
    q.put("a b c");
    let pool = ThreadPool::builder(&q).workers(3).feed(nothing_more);
    let ended = pool.run(|_, ctx| {
        together.wait();
        journal.note(ctx.worker());
        Ok(())
    });
    assert_eq!(left(ended), "");
    assert_eq!(journal.sorted(), "0, 1, 2");
}

#[test]
fn there_is_a_worker_for_each_core_by_default_and_at_least_four() {
    let (q, workers) = (Rig::new(), AtomicUsize::new(0));
    let pool = ThreadPool::builder(&q).feed(nothing_more);
    let ended = pool.run_init(|_| Ok(workers.fetch_add(1, Relaxed)), |_, _, _| Ok(()));
    assert_eq!(left(ended), "");
    let cores = thread::available_parallelism().unwrap().get();
    assert_eq!(workers.into_inner(), cores.max(4));
}

#[test]
fn a_key_added_during_its_run_waits_while_other_keys_pass() {
    let (q, journal) = (Rig::new(), Journal::default());
    q.put("a");
    let pool = ThreadPool::builder(&q).workers(3).feed(nothing_more);
    let ended = pool.run(|key, _| {
        if journal.text().is_empty() && *key == "a" {
            q.put("a a b");
            journal.wait_for("b");
        }
        journal.note(key);
        Ok(())
    });
    assert_eq!(left(ended), "");
    assert_eq!(journal.text(), "b, a, a");
}

#[test]
fn a_worker_follows_the_queues_priorities_and_turns() {
    let (q, journal) = (Rig::with(|q| q.fair_by(|key| key.len())), Journal::default());
    q.put("a b cc");
    q.put_with("d", priority(7));
    let ended = solo(&q).feed(nothing_more).run(|key, ctx| {
        journal.note(format!("{key} {}", ctx.priority()));
        Ok(())
    });
    assert_eq!(left(ended), "");
    assert_eq!(journal.text(), "d 7, a 0, cc 0, b 0");
}

#[test]
fn workers_keep_to_the_run_rate_and_a_stop_does_not_wait_for_it() {
    let q = Rig::with(|q| q.run_rate(Rate::new(1, HOUR)));
    q.put("a b c");
    let pool = ThreadPool::builder(&q).workers(3).spawn(succeed).unwrap();
    until(|| q.stats().succeeded == 1);
    q.close();
    q.pass(HOUR);
    until(|| q.stats().succeeded == 2);
    assert_eq!(left(pool.shutdown_now()), "c ready");
}

#[test]
fn stack_size_makes_room_for_a_deep_handler() {
    let q = Rig::new();
    q.put("a");
    let pool = solo(&q).stack_size(32 << 20).feed(nothing_more);
    let ended = pool.run(|_, _| {
        hint::black_box(&mut [0_u8; 4 << 20]);
        Ok(())
    });
    assert!(ended.unwrap().is_complete());
}

#[test]
fn ending_one_pool_ends_another_on_the_same_queue() {
    let q = Rig::new();
    let [one, other] = [(); 2].map(|()| solo(&q).spawn(succeed).unwrap());
    q.put("a b c");
    assert_eq!(left(one.finish()), "");
    assert_eq!(left(other.join()), "");
    assert_eq!(q.totals(), "added=3 started=3 succeeded=3");
}
