//! Panics in an error's `source`, which the library follows to find verdicts and causes.

use requeue::{BoxError, Failure, PoolErrorKind, ThreadPool};

use crate::scene::{INJECTED, Scene, Site, fault, scenario};
use crate::tour::Touchy;

fn error(scene: &Scene) -> BoxError {
    Touchy(scene.clone()).into()
}

/// The handler makes its failure with no fault armed, so that every panic is in the library's calls.
fn failure(scene: &Scene) -> Failure {
    scene.unarmed(|| error(scene).into())
}

#[test]
fn a_run_or_a_batch_is_retried_as_usual() {
    for in_batches in [false, true] {
        scenario(move |scene| {
            let queue = scene.queue(2);
            scene.account_for_held(&queue);
            scene.panic_at(Site::Source, |_| true);
            let result = |retries| if retries == 0 { Err(failure(scene)) } else { Ok(()) };
            let pool = ThreadPool::builder(&queue).workers(1).until_idle().stop_on_panic();
            let report = if in_batches {
                pool.batches(2).run(|_, context| result(context.context_of(0).retries()))
            } else {
                pool.run(|_, context| result(context.retries()))
            };
            let stats = report.unwrap().stats;
            assert_eq!((stats.retried, stats.succeeded), (2, 2));
            assert!(scene.logged("(unprintable)"));
        });
    }
}

#[test]
fn a_test_whose_find_panics_says_no_and_the_job_still_counts_the_key() {
    scenario(|scene| {
        let queue = scene.queue(1);
        scene.account_for_held(&queue);
        scene.panic_at(Site::Source, |_| true);
        let pool = ThreadPool::builder(&queue).workers(1).until_idle().max_retries(1);
        let pool = pool.permanent_if(|failure| failure.find::<std::io::Error>().is_none());
        let error = pool.run(|_, _| Err(failure(scene))).unwrap_err();
        assert_eq!(error.to_string(), "1 key(s) failed: (unprintable)");
        assert_eq!(queue.take_failed()[0].retries, 1);
        assert!(scene.logged(&format!("permanent_if for key 0 panicked: {INJECTED}")));
    });
}

#[test]
fn a_routines_error_is_not_taken_for_a_refusal() {
    scenario(|scene| {
        let queue = scene.queue(0);
        scene.panic_at(Site::Source, |_| true);
        let pool = ThreadPool::builder(&queue).workers(1).routine("watch", |_| {
            queue.close();
            Err(error(scene))
        });
        assert_eq!(pool.run(scene.handler()).unwrap_err().kind(), PoolErrorKind::Routine);
        assert!(scene.logged(&format!("the source of an error panicked: {INJECTED}")));
    });
}

#[test]
fn a_service_tries_an_init_again_whose_error_cannot_be_followed() {
    scenario(|scene| {
        let (queue, handler) = (scene.queue(1), scene.handler());
        scene.panic_at(Site::Source, |_| true);
        // The first run panics, which replaces the state. The first `init` after that fails.
        let init = |_| match queue.stats().retried > 0 && scene.strikes() == 0 {
            true => Err(error(scene)),
            false => Ok(()),
        };
        let report = ThreadPool::builder(&queue).workers(1).run_init(init, |(), key, context| {
            if context.retries() == 0 {
                fault();
            }
            queue.close();
            handler(key, context)
        });
        assert!(report.unwrap().is_complete() && scene.logged("the init of worker 0 failed"));
    });
}

#[test]
fn a_key_functions_error_comes_back() {
    scenario(|scene| {
        let stage = scene.clone();
        let enqueuer = scene.queue(0).enqueuer(move |(): &()| Err(error(&stage)));
        scene.panic_at(Site::Source, |_| true);
        assert!(enqueuer.enqueue(&()).is_err() && scene.strikes() > 0);
    });
}
