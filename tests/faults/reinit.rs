//! Faults in `reinit_if`, and in the `init` and the state of a pool that has it.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use requeue::{Backoff, Failure, PoolBuilder, PoolErrorKind, Queue, ThreadPool};

use crate::key::Key;
use crate::scene::{INJECTED, fault, scenario};

fn solo<'a>(queue: &Queue<Key>) -> PoolBuilder<'a, Key> {
    ThreadPool::builder(queue).workers(1).until_idle()
}

#[test]
fn a_test_that_panics_says_no_and_the_next_is_still_asked() {
    for (second_passes, inits_expected) in [(false, 1), (true, 2)] {
        scenario(move |scene| {
            let (queue, inits, runs) = (scene.queue(2), AtomicUsize::new(0), AtomicUsize::new(0));
            let handler = scene.handler_after(|_, _| match runs.fetch_add(1, SeqCst) {
                1 => Err("lost".into()),
                _ => Ok(()),
            });
            let pool = solo(&queue).reinit_if(|_| fault()).reinit_if(|_| second_passes);
            let report =
                pool.run_init(|_| Ok(inits.fetch_add(1, SeqCst)), |_, key, ctx| handler(key, ctx));
            assert!(report.unwrap().is_complete() && scene.logged(INJECTED));
            assert_eq!(inits.into_inner(), inits_expected);
        });
    }
}

#[test]
fn an_init_that_panics_is_tried_again_and_a_state_may_panic_as_it_is_dropped() {
    struct Connection(usize);
    impl Drop for Connection {
        fn drop(&mut self) {
            fault();
        }
    }

    scenario(|scene| {
        let (queue, inits, handler) = (scene.queue(2), AtomicUsize::new(0), scene.handler());
        let init = |_| match inits.fetch_add(1, SeqCst) {
            1 => fault(),
            number => Ok(Connection(number)),
        };
        let report = solo(&queue).reinit_if(|_| true).run_init(init, |connection, key, ctx| {
            if connection.0 == 0 && key.id == 1 { Err("lost".into()) } else { handler(key, ctx) }
        });
        assert!(report.unwrap().is_complete() && scene.logged(INJECTED));
        assert_eq!(inits.into_inner(), 3);
    });
}

#[test]
fn a_first_init_that_panics_on_every_worker_stops_the_pool() {
    scenario(|scene| {
        let queue = scene.queue(2);
        let pool = solo(&queue).workers(3).reinit_if(|_| true);
        let error = pool.run_init(|_| fault(), |(): &mut (), _, _| Ok(())).unwrap_err();
        assert_eq!(
            (error.kind(), scene.account_for_held(&queue)),
            (PoolErrorKind::Init, vec![0, 1])
        );
    });
}

#[test]
fn a_backoff_that_panics_still_lets_a_group_recover() {
    scenario(|scene| {
        let queue = scene.builder().backoff(Backoff::from_fn(|_| fault())).build().unwrap();
        scene.add(&queue, 0);
        let handler = scene.handler_after(|_, ctx| match ctx.retries() {
            0 => Err(Failure::retry_group("down")),
            _ => Ok(()),
        });
        assert!(solo(&queue).run(handler).unwrap().is_complete() && scene.logged(INJECTED));
    });
}
