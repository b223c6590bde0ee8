//! Panics in a key's `Hash`, `Eq`, `Clone` and `Drop`, and in `fair_by`.

use std::time::Duration;

use requeue::{PoolErrorKind, ThreadPool};

use crate::each_call::{Toured, make_calls, panic_in_each_call};
use crate::scene::{INJECTED, Scene, Site, scenario};
use crate::tour::{CALLS, Manual, tour_pool};

fn tour(scene: &Scene) -> Toured {
    make_calls(Manual::new(scene), CALLS, Manual::state)
}

#[test]
fn a_panic_in_any_hash_reaches_the_caller_and_changes_nothing() {
    panic_in_each_call(tour, Site::Hash, 1);
}

#[test]
fn a_panic_in_any_eq_reaches_the_caller_and_changes_nothing() {
    panic_in_each_call(tour, Site::Eq, 1);
}

#[test]
fn a_panic_in_any_clone_reaches_the_caller_and_changes_nothing() {
    panic_in_each_call(tour, Site::Clone, 1);
}

#[test]
fn a_panic_in_any_fair_by_reaches_the_caller_and_changes_nothing() {
    panic_in_each_call(tour, Site::FairBy, 1);
}

#[test]
fn a_panic_in_any_drop_is_caught() {
    panic_in_each_call(tour, Site::Drop, 0);
}

#[test]
fn a_queue_is_dropped_whole_when_every_drop_panics() {
    scenario(|scene| {
        let queue = scene.queue(5);
        assert_eq!(scene.account_for_held(&queue).len(), 5);
        scene.panic_at(Site::Drop, |_| true);
        drop(queue);
        assert_eq!(scene.strikes(), 5);
    });
}

#[test]
fn a_pool_works_on_when_every_drop_panics() {
    scenario(|scene| {
        scene.panic_at(Site::Drop, |_| true);
        tour_pool(scene, &scene.queue(0));
        assert!(scene.strikes() > 0);
        assert!(scene.logged(INJECTED));
    });
}

/// The table grows and shrinks under these keys, which must not ask them for anything.
#[test]
fn a_backlog_drains_though_hash_and_eq_have_begun_to_panic() {
    for site in [Site::Hash, Site::Eq] {
        scenario(move |scene| {
            let queue = scene.queue(2500);
            scene.panic_at(site, |_| true);
            while let Ok(task) = queue.try_take() {
                scene.account_for(task.key());
                task.done();
            }
            assert_eq!(queue.stats().succeeded, 2500);
        });
    }
}

#[test]
fn a_panicking_clone_on_a_worker_is_a_retried_run() {
    scenario(|scene| {
        let queue = scene.queue(4);
        scene.panic_at(Site::Clone, |call| call < 3);
        let pool = ThreadPool::builder(&queue).workers(1);
        let report = pool.spawn(scene.handler()).unwrap().finish().unwrap();
        assert!(report.is_complete());
        assert_eq!((report.stats.succeeded, report.stats.retried), (4, 3));
    });
}

#[test]
fn a_key_that_can_never_be_cloned_is_given_up_aloud() {
    scenario(|scene| {
        let queue = scene.queue(1);
        scene.account_for_held(&queue);
        scene.panic_at(Site::Clone, |_| true);
        let pool = ThreadPool::builder(&queue).workers(1).max_retries(2);
        let error = pool.spawn(scene.handler()).unwrap().finish().unwrap_err();
        assert_eq!(error.to_string(), "1 key(s) failed");
        assert_eq!((queue.stats().retried, queue.stats().given_up), (2, 1));
        assert!(scene.logged(INJECTED));
    });
}

#[test]
fn a_panicking_clone_in_the_report_is_an_error_and_the_keys_stay() {
    scenario(|scene| {
        let queue = scene.queue(0);
        for id in 0..3 {
            queue.add_after(scene.key(id), Duration::MAX).unwrap();
        }
        let pool = ThreadPool::builder(&queue).spawn(scene.handler()).unwrap();
        scene.panic_at(Site::Clone, |call| call == 1);
        assert_eq!(pool.shutdown().unwrap_err().kind(), PoolErrorKind::Panic);
        assert_eq!(scene.account_for_held(&queue), [0, 1, 2]);
    });
}
