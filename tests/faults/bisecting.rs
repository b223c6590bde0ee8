//! Faults in `bisect_if`, and in the halves of a batch.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use requeue::ThreadPool;

use crate::key::Key;
use crate::scene::{INJECTED, fault, scenario};

#[test]
fn a_test_that_panics_says_no_and_the_next_is_still_asked() {
    for (second_passes, given_up) in [(false, 4), (true, 1)] {
        scenario(move |scene| {
            let queue = scene.queue(4);
            let pool = ThreadPool::builder(&queue)
                .workers(1)
                .until_idle()
                .max_retries(0)
                .allow_failures()
                .on_finish(|run| scene.account_for(run.key));
            let pool = pool.batches(4).bisect_if(|_| fault()).bisect_if(|_| second_passes);
            let report = pool.run(|keys: &[Key], _| {
                if keys.iter().any(|key| key.id == 2) {
                    return Err("refused".into());
                }
                Ok(())
            });
            assert_eq!(report.unwrap().stats.given_up, given_up);
            assert!(scene.logged(INJECTED));
        });
    }
}

#[test]
fn a_panic_in_one_half_halves_it_again_and_loses_no_key() {
    scenario(|scene| {
        let (queue, handler, calls) = (scene.queue(4), scene.handler(), AtomicUsize::new(0));
        let pool = ThreadPool::builder(&queue).workers(1).until_idle().batches(4);
        let report = pool.bisect_if(|_| true).run(|keys, ctx| match calls.fetch_add(1, SeqCst) {
            0 => Err("refused".into()),
            1 => fault(),
            _ => keys.iter().enumerate().try_for_each(|(at, key)| handler(key, ctx.context_of(at))),
        });
        let stats = report.unwrap().stats;
        assert_eq!((stats.retried, stats.succeeded), (0, 4));
        assert_eq!(calls.into_inner(), 5);
    });
}
