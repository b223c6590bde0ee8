//! Panics on the way to the log: in a key's `Debug`, an error's `Display` and the logger itself.

use std::panic::catch_unwind;

use requeue::{PoolErrorKind, ThreadPool};

use crate::scene::{Site, fault, scenario};
use crate::tour::{CALLS, Manual, Touchy, tour_pool};

fn pool_works_on_despite(site: Site) {
    scenario(move |scene| {
        scene.panic_at(site, |_| true);
        tour_pool(scene, &scene.queue(0));
        assert!(scene.strikes() > 0);
    });
}

#[test]
fn a_pool_works_on_when_a_keys_debug_panics() {
    pool_works_on_despite(Site::Debug);
}

#[test]
fn a_pool_works_on_when_an_errors_display_panics() {
    pool_works_on_despite(Site::Display);
}

#[test]
fn a_pool_works_on_when_the_logger_panics() {
    pool_works_on_despite(Site::Logger);
}

#[test]
fn a_queue_works_on_when_the_logger_panics() {
    let final_state = |logger_panics| {
        scenario(move |scene| {
            scene.panic_at(Site::Logger, move |_| logger_panics);
            let mut manual = Manual::new(scene);
            CALLS.iter().for_each(|call| call(&mut manual));
            assert_eq!(scene.strikes() > 0, logger_panics);
            manual.state()
        })
    };
    assert_eq!(final_state(true), final_state(false));
}

/// A second panic that escaped from the task's `Drop` would abort the process.
#[test]
fn a_task_dropped_by_a_panic_is_retried_though_the_logger_panics_too() {
    scenario(|scene| {
        let queue = scene.queue(1);
        scene.panic_at(Site::Logger, |_| true);
        let task = queue.take();
        let unwound = catch_unwind(move || {
            let _task = task;
            fault()
        });
        assert!(unwound.is_err() && scene.strikes() > 0);

        let task = queue.take().unwrap();
        assert_eq!(task.retries(), 1);
        scene.account_for(task.key());
        task.done();
    });
}

#[test]
fn a_key_functions_error_comes_back_though_its_display_panics() {
    scenario(|scene| {
        let queue = scene.queue(1);
        let stage = scene.clone();
        let enqueuer = queue.enqueuer(move |(): &()| Err(Touchy(stage.clone()).into()));
        scene.panic_at(Site::Display, |_| true);
        assert!(enqueuer.enqueue(&()).is_err() && scene.strikes() > 0);
        assert_eq!(scene.account_for_held(&queue), [0]);
    });
}

#[test]
fn a_routines_error_stops_the_pool_though_its_display_panics() {
    scenario(|scene| {
        let queue = scene.queue(3);
        scene.panic_at(Site::Display, |_| true);
        let error = Touchy(scene.clone());
        let pool = ThreadPool::builder(&queue).routine("watch", |_| Err(error.into()));
        let error = pool.run(scene.handler()).unwrap_err();
        assert_eq!(error.kind(), PoolErrorKind::Routine);
        scene.account_for_held(&queue);
    });
}
