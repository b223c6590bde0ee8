//! Faults in the handler of `collect`, in its keys and in its values.

use std::collections::HashMap;
use std::sync::Arc;

use requeue::{Failure, PoolErrorKind, Queue, ThreadPool};

use crate::failures::Fragile;
use crate::key::Key;
use crate::scene::{INJECTED, Scene, Site, fault, scenario};

type Entry = (Key, Result<u32, Arc<Failure>>);

fn queue(scene: &Scene, keys: u32) -> Queue<Key> {
    let queue = scene.queue(0);
    queue.add_all((0..keys).map(|id| scene.key(id))).unwrap();
    queue
}

/// As in "0: 7, 1: refused".
fn describe(scene: &Scene, results: impl IntoIterator<Item = Entry>) -> String {
    let describe = |(key, result): Entry| match result {
        Ok(value) => format!("{}: {value}", key.id),
        Err(failure) => format!("{}: {failure}", key.id),
    };
    let mut entries: Vec<_> = scene.unarmed(|| results.into_iter().map(describe).collect());
    entries.sort();
    entries.join(", ")
}

#[test]
fn a_handlers_panic_is_the_failure_of_its_key_alone() {
    scenario(|scene| {
        let pool = ThreadPool::builder(&queue(scene, 3)).workers(2).max_retries(1);
        let results = pool.collect(|key, _| if key.id == 1 { fault() } else { Ok(7) });
        assert_eq!(
            describe(scene, results.unwrap()),
            format!("0: 7, 1: panicked: {INJECTED}, 2: 7")
        );
    });
}

#[test]
fn a_panic_in_any_clone_hash_or_eq_gives_the_whole_map_or_an_error() {
    for site in [Site::Clone, Site::Hash, Site::Eq] {
        let strikes_in = |nth| {
            scenario(move |scene| {
                let pool = ThreadPool::builder(&queue(scene, 4)).workers(1);
                scene.panic_at(site, move |call| call == nth);
                let results = pool.collect(|key, _| match key.id {
                    0 | 3 => Ok(7),
                    _ => Err(Failure::permanent("no")),
                });
                match results {
                    Ok(results) => assert_eq!(
                        describe(scene, results),
                        "0: 7, 1: no, 2: no, 3: 7",
                        "after a panic in call {nth} of {site:?}"
                    ),
                    Err(error) => assert_eq!(error.kind(), PoolErrorKind::Panic),
                }
                scene.strikes()
            })
        };
        assert!((0..).take_while(|&nth| strikes_in(nth) > 0).count() > 0);
    }
}

#[test]
fn a_key_that_can_never_be_cloned_is_an_error_and_not_a_gap_in_the_map() {
    scenario(|scene| {
        let pool = ThreadPool::builder(&queue(scene, 1)).workers(1).max_retries(0);
        scene.panic_at(Site::Clone, |_| true);
        assert_eq!(pool.collect(|_, _| Ok(7)).unwrap_err().kind(), PoolErrorKind::Panic);
    });
}

#[test]
fn a_panic_in_dropping_the_key_or_the_value_of_an_earlier_run_fails_no_run() {
    for site in [Site::Drop, Site::FailureDrop] {
        scenario(move |scene| {
            let queue = queue(scene, 1);
            scene.panic_at(site, |_| true);
            let results = ThreadPool::builder(&queue).workers(1).max_retries(1).collect(|_, _| {
                let run = queue.stats().started;
                if run == 1 {
                    queue.add(scene.key(0))?;
                }
                Ok((run, Fragile::new(scene)))
            });
            let runs = |results: HashMap<_, Result<(u64, Fragile), _>>| -> Vec<_> {
                results.into_values().map(|result| result.ok().map(|(run, _)| run)).collect()
            };
            assert_eq!(scene.unarmed(|| runs(results.unwrap())), [Some(2)]);
            assert!(scene.logged(INJECTED));
        });
    }
}

#[test]
fn failed_keys_are_in_the_map_though_every_drop_panics() {
    scenario(|scene| {
        let pool = ThreadPool::builder(&queue(scene, 3)).workers(1);
        scene.panic_at(Site::Drop, |_| true);
        let results = pool.collect(|_, _| Err(Failure::permanent("no")));
        assert_eq!(describe(scene, results.unwrap()), "0: no, 1: no, 2: no");
    });
}
