//! Faults in a batch's handler, in its keys and in its failures.

use parking_lot::Mutex;
use requeue::{BatchContext, Failure, PoolErrorKind, Stats, ThreadPool};

use crate::failures::Fragile;
use crate::key::Key;
use crate::scene::{INJECTED, Scene, Site, fault, scenario};

/// Runs four keys on one worker. `first` handles the first batch, and later ones succeed.
/// Returns the keys of each batch, the stats, and how often the worker's state was built.
fn run(
    scene: &Scene,
    first: impl Fn(&BatchContext<Key>) -> Result<(), Failure> + Send + Sync,
) -> (Vec<Vec<u32>>, Stats, usize) {
    let queue = scene.unarmed(|| scene.queue(4));
    let (batches, inits) = (Mutex::new(Vec::new()), Mutex::new(0));
    let init = |_| {
        *inits.lock() += 1;
        Ok(())
    };
    let pool = ThreadPool::builder(&queue).workers(1).feed(|_| Ok(())).allow_failures();
    let pool = pool.on_finish(|run| scene.account_for(run.key)).batches(4);
    let report = pool.run_init(init, |(), keys, context| {
        batches.lock().push(keys.iter().map(|key| key.id).collect::<Vec<_>>());
        if batches.lock().len() == 1 { first(context) } else { Ok(()) }
    });
    let report = report.unwrap();
    assert!(report.unfinished.is_empty());
    let stats = report.stats;
    scene.discard(report);
    (batches.into_inner(), stats, inits.into_inner())
}

/// The keys that ran after the first batch, in order of id.
fn later(batches: &[Vec<u32>]) -> Vec<u32> {
    let mut keys = batches[1..].concat();
    keys.sort_unstable();
    keys
}

#[test]
fn a_handlers_panic_halves_every_key_that_it_had_not_failed() {
    scenario(|scene| {
        let (batches, stats, inits) = run(scene, |context| {
            context.fail(1, Failure::permanent("refused"));
            fault()
        });
        assert_eq!(later(&batches), [0, 2, 3]);
        assert_eq!((stats.retried, stats.given_up, stats.succeeded, inits), (0, 1, 3, 2));
        assert!(scene.logged(INJECTED));
    });
}

#[test]
fn a_handlers_panic_that_stops_the_pool_loses_no_key() {
    scenario(|scene| {
        let queue = scene.queue(6);
        let pool = ThreadPool::builder(&queue).workers(1).stop_on_panic().batches(4);
        assert_eq!(pool.run(|_, _| fault()).unwrap_err().kind(), PoolErrorKind::Panic);
        assert_eq!(scene.account_for_held(&queue), [0, 1, 2, 3, 4, 5]);
        assert_eq!((queue.stats().started, queue.stats().running), (4, 0));
    });
}

#[test]
fn a_bad_index_is_the_handlers_panic_and_loses_no_key() {
    type Misuse = fn(&BatchContext<Key>, usize);
    let misuses: [Misuse; 2] = [
        |context, index| context.fail(index, "no"),
        |context, index| _ = context.context_of(index),
    ];
    for (misuse, index) in misuses.map(|misuse| [(misuse, 4), (misuse, usize::MAX)]).concat() {
        scenario(move |scene| {
            let (batches, stats, inits) = run(scene, |context| {
                misuse(context, index);
                Ok(())
            });
            assert_eq!(later(&batches), [0, 1, 2, 3]);
            assert_eq!((stats.retried, stats.succeeded, inits), (0, 4, 2));
            assert!(scene.logged(&format!("no index {index} in a batch of 4")));
        });
    }
}

#[test]
fn a_key_whose_clone_panics_fails_alone_and_ends_its_batch() {
    for bad in 1..4 {
        scenario(move |scene| {
            scene.panic_at(Site::Clone, move |call| call == bad as usize);
            let (batches, stats, _) = run(scene, |context| {
                context.fail(0, "refused");
                Ok(())
            });
            assert_eq!(batches[0], Vec::from_iter(0..bad));
            assert_eq!(later(&batches), Vec::from_iter([0].into_iter().chain(bad..4)));
            assert_eq!((stats.retried, stats.succeeded), (2, 4));
        });
    }
}

#[test]
fn the_handler_gets_no_empty_batch_when_every_clone_panics() {
    scenario(|scene| {
        scene.panic_at(Site::Clone, |call| call < 4);
        let (batches, stats, _) = run(scene, |_| Ok(()));
        assert!(batches.iter().all(|batch| !batch.is_empty()));
        assert_eq!((stats.retried, stats.succeeded), (4, 4));
    });
}

#[test]
fn a_batch_ends_as_usual_when_every_drop_or_debug_or_log_line_panics() {
    for site in [Site::Drop, Site::FailureDrop, Site::Debug, Site::Logger] {
        scenario(move |scene| {
            scene.panic_at(site, |_| true);
            let (batches, stats, inits) = run(scene, |context| {
                context.fail(0, Fragile::new(scene));
                context.fail(3, Failure::permanent(Fragile::new(scene)));
                Err(Failure::permanent(Fragile::new(scene)))
            });
            assert_eq!(later(&batches), [0, 1, 2]);
            assert_eq!((stats.retried, stats.given_up, stats.succeeded, inits), (1, 1, 3, 1));
            assert!(scene.strikes() > 0);
        });
    }
}

#[test]
fn a_hook_that_panics_for_one_key_is_still_called_for_the_others() {
    scenario(|scene| {
        let (queue, seen) = (scene.queue(4), Mutex::new(Vec::new()));
        let pool = ThreadPool::builder(&queue).workers(1).feed(|_| Ok(())).on_finish(|run| {
            scene.account_for(run.key);
            seen.lock().push(run.key.id);
            if run.key.id == 1 {
                fault();
            }
        });
        assert_eq!(pool.batches(4).run(|_, _| Ok(())).unwrap().stats.succeeded, 4);
        assert_eq!(*seen.lock(), [0, 1, 2, 3]);
    });
}
