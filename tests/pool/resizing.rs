//! `set_workers`.

use std::sync::{Arc, Barrier};
use std::thread;

use requeue::{PoolErrorKind, Queue, StopToken, ThreadPool};

use crate::kit::*;
use crate::watchdog::Watchdog;

/// Three workers, busy with "a", "b" and "c" until the first gate opens. Other keys wait for the
/// second gate.
fn busy(q: &Rig, journal: &Journal) -> (ThreadPool<Key>, [StopToken; 2]) {
    let gates = [StopToken::new(), StopToken::new()];
    let ([first, second], journal) = (gates.clone(), journal.clone());
    let pool = ThreadPool::builder(q).workers(3).spawn(move |key, _| {
        journal.note_at_exit("exit");
        if *key <= "c" { &first } else { &second }.wait();
        Ok(())
    });
    q.put("a b c");
    until(|| q.stats().running == 3);
    (pool.unwrap(), gates)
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
    for idle in [false, true] {
        let (q, journal) = (Rig::new(), Journal::default());
        let (pool, [first, second]) = busy(&q, &journal);
        if idle {
            first.stop();
            q.wait_idle().unwrap();
        }
        pool.set_workers(1).unwrap();
        q.put("d e f");
        first.stop();
        until(|| journal.text() == "exit, exit" && q.stats().started > 3);
        assert_eq!(q.held(), "d running, e ready, f ready");
        second.stop();
        assert!(pool.finish().unwrap().is_complete());
    }
}

#[test]
fn shrinking_and_growing_again_gives_the_last_number() {
    let q = Rig::new();
    let (pool, [first, second]) = busy(&q, &Journal::default());
    for workers in [1, 3, 2, 4, 4] {
        pool.set_workers(workers).unwrap();
    }
    q.put("d e f g h");
    first.stop();
    until(|| q.stats().succeeded == 3 && q.stats().running >= 4);
    thread::sleep(ms(10));
    assert_eq!((q.stats().running, q.stats().ready), (4, 1));
    second.stop();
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

#[test]
fn a_worker_that_is_wanted_again_while_it_leaves_is_replaced() {
    /// Fires the first token when it is dropped, and waits for the second.
    struct SlowState([StopToken; 2]);
    impl Drop for SlowState {
        fn drop(&mut self) {
            self.0[0].stop();
            self.0[1].wait();
        }
    }

    let (q, journal) = (Rig::new(), Journal::default());
    let [leaving, release] = [StopToken::new(), StopToken::new()];
    let (tokens, notes) = ([leaving.clone(), release.clone()], journal.clone());
    let init = move |worker| {
        notes.note(worker);
        Ok(SlowState(tokens.clone()))
    };
    let pool = ThreadPool::builder(&q).workers(2).spawn_init(init, |_, _, _| Ok(())).unwrap();
    until(|| journal.sorted() == "0, 1");
    pool.set_workers(1).unwrap();
    leaving.wait();
    pool.set_workers(2).unwrap();
    release.stop();
    until(|| journal.sorted() == "0, 1, 1");
}

/// A worker may be on its way out when its number is wanted again.
#[test]
fn a_pool_that_shrinks_and_grows_at_once_has_all_its_workers() {
    let (_watchdog, queue, together) = (Watchdog::start(), Queue::new(), Barrier::new(2));
    let pool = ThreadPool::builder(&queue).workers(2).spawn(move |_, _| {
        together.wait();
        Ok(())
    });
    let pool = pool.unwrap();
    for _ in 0..1000 {
        pool.set_workers(1).unwrap();
        pool.set_workers(2).unwrap();
        queue.add_all(["a", "b"]).unwrap();
        queue.wait_idle().unwrap();
    }
    assert_eq!(pool.shutdown().unwrap().stats.succeeded, 2000);
}
