//! Faults in the keys on the list of failed keys, and in their failures.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread;

use requeue::{Added, Failure, PoolErrorKind, Queue, ThreadPool};

use crate::failures::Fragile;
use crate::key::Key;
use crate::scene::{INJECTED, Scene, Site, scenario};
use crate::tour::Touchy;

/// Starts a pool that gives up every key.
fn giving_up(scene: &Scene, queue: &Queue<Key>) -> ThreadPool<Key> {
    let stage = scene.clone();
    let pool = ThreadPool::builder(queue).workers(1);
    pool.spawn(move |_, _| Err(Failure::permanent(Fragile::new(&stage)))).unwrap()
}

/// A pool whose queue is paused, and has the keys from 0 to 2 on its list.
fn with_three_failed(scene: &Scene) -> ThreadPool<Key> {
    let queue = scene.queue(0);
    queue.add_all((0..3).map(|id| scene.key(id))).unwrap();
    let pool = giving_up(scene, &queue);
    queue.wait_idle().unwrap();
    queue.pause();
    pool
}

/// The worker may still be dropping the last key that it ran.
fn is_the_caller() -> bool {
    thread::current().name().is_some_and(|name| !name.contains('-'))
}

fn take_failed(scene: &Scene, queue: &Queue<Key>) -> Vec<u32> {
    let failed = queue.take_failed();
    scene.unarmed(|| failed.into_iter().map(|failed| failed.key.id).collect())
}

#[test]
fn a_panic_in_the_eq_of_a_failed_key_reaches_the_caller_and_changes_nothing() {
    // Key 1 has the hash of key 0, so it is compared with both.
    for nth in 0..2 {
        scenario(move |scene| {
            let pool = with_three_failed(scene);
            let (queue, before) = (pool.queue(), pool.queue().stats());
            scene.panic_at(Site::Eq, move |call| call == nth);
            let panic = catch_unwind(AssertUnwindSafe(|| queue.add(scene.key(1)))).unwrap_err();
            assert_eq!((panic.downcast_ref(), queue.stats()), (Some(&INJECTED), before));
            assert_eq!(take_failed(scene, queue), [0, 1, 2]);
        });
    }
}

#[test]
fn an_add_catches_a_panic_in_dropping_what_it_takes_off_the_list() {
    for site in [Site::Drop, Site::FailureDrop] {
        scenario(move |scene| {
            let pool = with_three_failed(scene);
            scene.panic_at(site, |_| is_the_caller());
            assert_eq!(pool.queue().add(scene.key(1)).unwrap(), Added::New);
            assert_eq!((scene.strikes(), take_failed(scene, pool.queue())), (1, vec![0, 2]));
            assert!(scene.logged(INJECTED));
        });
    }
}

#[test]
fn what_an_add_takes_off_the_list_may_call_the_queue_from_its_drop() {
    for site in [Site::Drop, Site::FailureDrop] {
        scenario(move |scene| {
            let pool = with_three_failed(scene);
            let queue = pool.queue().clone();
            scene.at(site, move || {
                if is_the_caller() {
                    drop(queue.take_failed());
                }
            });
            pool.queue().add(scene.key(1)).unwrap();
            assert_eq!(take_failed(scene, pool.queue()), [0; 0]);
        });
    }
}

#[test]
fn a_queue_is_dropped_whole_when_the_drop_of_every_failed_key_or_failure_panics() {
    for site in [Site::Drop, Site::FailureDrop] {
        scenario(move |scene| {
            let queue = with_three_failed(scene).queue().clone();
            scene.panic_at(site, |_| true);
            drop(queue);
            assert_eq!(scene.strikes(), 3);
        });
    }
}

#[test]
fn a_panicking_clone_of_a_failed_key_makes_the_report_an_error_and_the_list_stays() {
    scenario(|scene| {
        let pool = with_three_failed(scene);
        let queue = pool.queue().clone();
        scene.panic_at(Site::Clone, |call| call > 0);
        assert_eq!(pool.shutdown().unwrap_err().kind(), PoolErrorKind::Panic);
        assert_eq!(take_failed(scene, &queue), [0, 1, 2]);
    });
}

/// Some keys fall off the list, and the others are cloned for a report that the error replaces.
#[test]
fn a_job_counts_its_failed_keys_though_every_drop_panics() {
    for site in [Site::Drop, Site::FailureDrop] {
        scenario(move |scene| {
            let queue = scene.builder().keep_failed(2).build().unwrap();
            queue.add_all((0..5).map(|id| scene.key(id))).unwrap();
            scene.panic_at(site, |_| true);
            let error = giving_up(scene, &queue).finish().unwrap_err();
            assert!(error.to_string().starts_with("5 key(s) failed"), "{error}");
            assert!(scene.logged(INJECTED));
            assert_eq!(take_failed(scene, &queue), [3, 4]);
        });
    }
}

#[test]
fn a_job_counts_its_failed_keys_though_they_cannot_be_printed() {
    for site in [Site::Debug, Site::Display] {
        scenario(move |scene| {
            let queue = scene.queue(0);
            queue.add(scene.key(0)).unwrap();
            scene.panic_at(site, |_| true);
            let pool = ThreadPool::builder(&queue).workers(1).until_idle();
            let error =
                pool.run(|_, _| Err(Failure::permanent(Touchy(scene.clone())))).unwrap_err();
            assert_eq!(error.kind(), PoolErrorKind::KeysFailed);
            assert_eq!(error.to_string(), "1 key(s) failed: (unprintable)");
        });
    }
}
