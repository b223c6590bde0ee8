//! `set_workers`.

use std::sync::{Arc, Barrier};

use crossbeam_channel::{Sender, bounded};
use requeue::{PoolErrorKind, ThreadPool};

use crate::kit::*;

/// A pool in which a run ends when the test sends to it, and all do once the sender is dropped.
fn stepped(q: &Rig, workers: usize, journal: &Journal) -> (ThreadPool<Key>, Sender<()>) {
    let (step, steps) = bounded(0);
    let journal = journal.clone();
    let init = move |_| {
        journal.note_at_exit("exit");
        Ok(())
    };
    let pool = ThreadPool::builder(q).workers(workers);
    let pool = pool.spawn_init(init, move |(), _, _| {
        let _ = steps.recv();
        Ok(())
    });
    (pool.unwrap(), step)
}

#[test]
fn new_workers_get_new_numbers_and_state_and_are_joined() {
    let (q, journal) = (Rig::new(), Journal::default());
    let (notes, together) = (journal.clone(), Arc::new(Barrier::new(3)));
    q.put("a b c");
    let pool = solo(&q).spawn_init(Ok, move |number, _, ctx| {
        together.wait();
        notes.note(format!("{number}={}", ctx.worker()));
        notes.note_at_exit("exit");
        Ok(())
    });
    let pool = pool.unwrap();
    pool.set_workers(3).unwrap();
    assert_eq!(left(pool.finish()), "");
    assert_eq!(journal.sorted(), "0=0, 1=1, 2=2, exit, exit, exit");
}

#[test]
fn surplus_workers_finish_their_run_and_take_no_other_key() {
    let (q, journal) = (Rig::new(), Journal::default());
    q.put("a b c d e f");
    let (pool, step) = stepped(&q, 3, &journal);
    until(|| q.stats().running == 3);
    pool.set_workers(1).unwrap();
    (0..3).for_each(|_| step.send(()).unwrap());
    until(|| journal.text() == "exit, exit" && q.stats().started > 3);
    assert_eq!(q.held(), "d running, e ready, f ready");
    drop(step);
    assert!(pool.finish().unwrap().is_complete());
}

#[test]
fn idle_surplus_workers_leave_without_a_key() {
    let (q, journal) = (Rig::new(), Journal::default());
    let (pool, step) = stepped(&q, 3, &journal);
    q.put("a b c");
    until(|| q.stats().running == 3);
    (0..3).for_each(|_| step.send(()).unwrap());
    q.wait_idle().unwrap();

    pool.set_workers(1).unwrap();
    q.put("d e f");
    until(|| journal.text() == "exit, exit" && q.stats().running > 0);
    assert_eq!(q.held(), "d running, e ready, f ready");
    drop(step);
    assert!(pool.finish().unwrap().is_complete());
}

#[test]
fn shrinking_and_growing_again_gives_the_last_number() {
    let (q, journal) = (Rig::new(), Journal::default());
    q.put("a b c d e f");
    let (pool, step) = stepped(&q, 2, &journal);
    until(|| q.stats().running == 2);
    for workers in [1, 2, 1, 3, 3] {
        pool.set_workers(workers).unwrap();
    }
    until(|| q.stats().running >= 3);
    assert!(!pool.stopping().wait_timeout(ms(10)));
    assert_eq!(q.stats().running, 3);
    drop(step);
    assert!(pool.finish().unwrap().is_complete());
}

#[test]
fn new_workers_wait_for_the_checks_too() {
    let q = Rig::new();
    q.put("a");
    let pool = solo(&q).wait_for("cache", || false);
    let pool = pool.spawn(succeed).unwrap();
    pool.set_workers(3).unwrap();
    assert_eq!(q.wait_settled_timeout(ms(10)).ok(), None);
    assert_error(pool.shutdown(), PoolErrorKind::NotReady, &["cache"]);
    assert_eq!(q.held(), "a ready");
}

#[test]
fn a_senseless_number_is_refused_and_the_pool_works_on() {
    let q = Rig::new();
    let pool = solo(&q).spawn(succeed).unwrap();
    for workers in [0, 10_001, usize::MAX] {
        let refused = pool.set_workers(workers);
        assert_error(refused, PoolErrorKind::InvalidSetting, &["workers"]);
    }
    q.put("a");
    assert!(pool.finish().unwrap().is_complete());
}

#[test]
fn resizing_a_pool_that_has_ended_does_no_harm() {
    let q = Rig::new();
    let pool = solo(&q).feed(nothing_more).spawn(succeed).unwrap();
    pool.stopping().wait();
    pool.set_workers(4).unwrap();
    assert!(pool.join().unwrap().is_complete());
}
