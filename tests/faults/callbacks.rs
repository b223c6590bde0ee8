//! Panics in handlers, hooks, checks, routines, `init`, `permanent_if` and `from_fn`.

use std::panic::resume_unwind;
use std::sync::Barrier;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use requeue::{
    Backoff, BoxError, Failure, ManualClock, PoolBuilder, PoolError, PoolErrorKind, Queue, Report,
    RunContext, ThreadPool,
};

use crate::key::Key;
use crate::scene::{INJECTED, Scene, fault, scenario};

/// A pool that finishes once its queue is idle.
fn batch<'a>(queue: &Queue<Key>, workers: usize) -> PoolBuilder<'a, Key> {
    ThreadPool::builder(queue).workers(workers).feed(|_| Ok(()))
}

fn fail_once(_: &Key, context: &RunContext<Key>) -> Result<(), Failure> {
    match context.retries() {
        0 => Err("the first run fails".into()),
        _ => Ok(()),
    }
}

/// Checks that the panic stopped the pool, and returns the keys that it left.
fn stopped_by_fault(
    scene: &Scene,
    queue: &Queue<Key>,
    ended: Result<Report<Key>, PoolError>,
    kind: PoolErrorKind,
) -> Vec<u32> {
    let error = ended.unwrap_err();
    assert_eq!(error.kind(), kind);
    let message = format!("{:#}", anyhow::Error::new(error));
    assert!(message.contains(INJECTED), "{message}");
    assert!(queue.is_closed());
    scene.account_for_held(queue)
}

#[test]
fn every_worker_survives_a_panic_in_its_handler() {
    scenario(|scene| {
        let queue = scene.queue(3);
        // Both the first runs and the retries need all three workers at once.
        let all_workers = Barrier::new(3);
        let handler = scene.handler_after(|_, context| {
            all_workers.wait();
            if context.retries() == 0 {
                fault();
            }
            Ok(())
        });
        let stats = batch(&queue, 3).run(handler).unwrap().stats;
        assert_eq!((stats.retried, stats.succeeded), (3, 3));
        assert!(scene.logged(INJECTED));
    });
}

#[test]
fn a_worker_survives_a_panic_whose_payload_panics_when_dropped() {
    struct Payload;
    impl Drop for Payload {
        fn drop(&mut self) {
            fault();
        }
    }

    scenario(|scene| {
        let queue = scene.queue(2);
        let handler = scene.handler_after(|_, context| match context.retries() {
            0 => resume_unwind(Box::new(Payload)),
            _ => Ok(()),
        });
        assert!(batch(&queue, 1).run(handler).unwrap().is_complete());
    });
}

#[test]
fn stop_on_panic_keeps_the_key_that_panicked() {
    scenario(|scene| {
        let queue = scene.queue(3);
        let handler = scene.handler_after(|key, _| if key.id == 1 { fault() } else { Ok(()) });
        let ended = batch(&queue, 1).stop_on_panic().run(handler);
        let left = stopped_by_fault(scene, &queue, ended, PoolErrorKind::Panic);
        assert_eq!(left, [1, 2]);
    });
}

#[test]
fn a_panicking_hook_changes_no_verdict_and_skips_no_other_hook() {
    scenario(|scene| {
        let queue = scene.queue(3);
        let seen = AtomicUsize::new(0);
        let pool =
            batch(&queue, 2).on_finish(|_| fault()).on_finish(|_| _ = seen.fetch_add(1, SeqCst));
        let stats = pool.run(scene.handler_after(fail_once)).unwrap().stats;
        assert_eq!((stats.retried, stats.succeeded), (3, 3));
        assert_eq!(seen.into_inner(), 6);
        assert!(scene.logged(INJECTED));
    });
}

#[test]
fn a_failure_is_retried_when_permanent_if_panics() {
    scenario(|scene| {
        let queue = scene.queue(3);
        let pool = batch(&queue, 2).permanent_if(|_| fault());
        let stats = pool.run(scene.handler_after(fail_once)).unwrap().stats;
        assert_eq!((stats.retried, stats.succeeded), (3, 3));
        assert!(scene.logged(INJECTED));
    });
}

#[test]
fn a_panicking_check_stops_the_pool_before_any_run() {
    scenario(|scene| {
        let queue = scene.queue(3);
        let pool = batch(&queue, 2).wait_for("cache", || fault());
        let ended = pool.run(scene.handler());
        let left = stopped_by_fault(scene, &queue, ended, PoolErrorKind::Panic);
        assert_eq!(left, [0, 1, 2]);
    });
}

#[test]
fn a_panicking_routine_stops_the_pool_and_the_other_routines() {
    scenario(|scene| {
        let queue = scene.queue(20);
        let pool = ThreadPool::builder(&queue)
            .routine("calm", |stopping| {
                stopping.wait();
                Ok(())
            })
            .routine("faulty", |_| fault());
        let ended = pool.spawn(scene.handler()).unwrap().join();
        stopped_by_fault(scene, &queue, ended, PoolErrorKind::Routine);
    });
}

#[test]
fn a_panicking_feed_stops_the_pool() {
    scenario(|scene| {
        let queue = scene.queue(0);
        let pool = ThreadPool::builder(&queue).feed(|_| {
            (0..20).for_each(|id| scene.add(&queue, id));
            fault()
        });
        let ended = pool.run(scene.handler());
        stopped_by_fault(scene, &queue, ended, PoolErrorKind::Routine);
    });
}

#[test]
fn a_panicking_init_is_the_error_of_spawn_init() {
    scenario(|scene| {
        let queue = scene.queue(3);
        let init = |_| -> Result<(), BoxError> { fault() };
        let pool = ThreadPool::builder(&queue).workers(2);
        let ended = pool.spawn_init(init, |(), _, _| Ok(())).map(|_| panic!("it started"));
        let left = stopped_by_fault(scene, &queue, ended, PoolErrorKind::Init);
        assert_eq!(left, [0, 1, 2]);
    });
}

#[test]
fn an_init_that_panics_after_a_handler_did_stops_the_pool() {
    scenario(|scene| {
        let queue = scene.queue(3);
        let inits = AtomicUsize::new(0);
        let init = |_| match inits.fetch_add(1, SeqCst) {
            0 => Ok(scene.key(99)),
            _ => fault(),
        };
        let ended = batch(&queue, 1).run_init(init, |_, _, _| fault());
        let left = stopped_by_fault(scene, &queue, ended, PoolErrorKind::Init);
        assert_eq!(left, [0, 1, 2]);
    });
}

#[test]
fn the_default_backoff_serves_when_from_fn_panics() {
    scenario(|scene| {
        let builder = scene.builder().manual_clock(&ManualClock::new());
        let backoff = Backoff::from_fn(|_| fault());
        let queue = builder.backoff(backoff).build().unwrap();
        scene.add(&queue, 0);
        queue.take().unwrap().retry();
        queue.add_rate_limited(scene.key(1)).unwrap();

        let delays: Vec<_> = queue.snapshot().iter().map(|info| info.due_in).collect();
        assert_eq!(delays, [Duration::from_millis(5); 2]);
        assert_eq!(scene.account_for_held(&queue), [0, 1]);
    });
}

#[test]
fn a_pool_retries_when_from_fn_panics() {
    scenario(|scene| {
        let backoff = Backoff::from_fn(|_| fault());
        let queue = scene.builder().backoff(backoff).build().unwrap();
        scene.add(&queue, 0);
        let report = batch(&queue, 1).run(scene.handler_after(fail_once));
        assert!(report.unwrap().is_complete());
    });
}
